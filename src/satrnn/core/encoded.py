"""Data as everything below the public calls sees it: inputs, targets and starts."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from satrnn._kernels.sequence_batch import SequenceBatch
from satrnn._util.arrays import Codes, Indices, Mask
from satrnn._util.spelling import Symbols
from satrnn.core._sequences import pick_sequences
from satrnn.core.text import blocks
from satrnn.core.vocabulary import Vocabulary


@dataclasses.dataclass(eq=False)
class Encoded:
    """Position t reads the symbol inputs[t] and should predict the output targets[t], unless -1.

    A part of some data may begin in mid-sequence; starts[0] is then negative.
    """

    inputs: Codes
    targets: Codes
    starts: Indices
    vocabulary: Vocabulary
    outputs: Vocabulary
    predicts_next: bool  # the targets are the next symbols
    unit: str = ""  # what one sequence is called; nothing, if the data came as a text
    why_unscored: str = ""
    origin: int = 0  # of a part: its first position and its first sequence in the whole
    first_sequence: int = 0

    def __post_init__(self) -> None:
        self.tape = SequenceBatch(self.inputs, self.targets, self.starts)
        self.is_text = self.predicts_next and len(self.starts) == 1
        self._first_start = self.starts.item(0)
        self.last_pass: Callable[[], Any] | None = None  # a weak reference; see `trajectory`

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoded, tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def noun(self) -> str:
        return "byte" if self.outputs.is_bytes and not self.unit else "symbol"

    @functools.cached_property
    def scored(self) -> range | Indices:
        """The positions that have a target."""
        return range(len(self) - 1) if self.is_text else np.flatnonzero(self.targets >= 0)

    @functools.cached_property
    def ends(self) -> Indices:
        """Where each sequence stops."""
        return np.append(self.starts[1:], len(self))

    @functools.cached_property
    def longest(self) -> int:
        return int((self.ends - self.starts).max())

    @functools.cached_property
    def counts(self) -> Indices:
        """How often each symbol is read."""
        return tally(self.inputs, len(self.vocabulary))

    @property
    def awaits_labels(self) -> bool:
        """Whether a classifier was given data without labels."""
        return not self.predicts_next and not len(self.scored)

    def sequences_of(self, positions: Indices | int) -> Indices:
        return self.starts.searchsorted(np.asarray(positions), "right") - 1

    def steps(self, positions: Indices) -> Indices:
        """How far into its sequence each position is."""
        if len(self.starts) == 1:
            return positions - self._first_start
        return positions - self.starts[self.sequences_of(positions)]

    def step(self, t: int) -> int:
        return t - self.starts.item(self.sequences_of(t) if len(self.starts) > 1 else 0)

    def lags(self, t: int, depth: int) -> int:
        return min(depth, (t - self._first_start if self.is_text else self.step(t)) + 1)

    def having(self, positions: Indices, depth: int) -> Indices:
        """[lag]: how many of the positions have that lag."""
        reached = np.bincount(self.steps(positions).clip(max=depth - 1), minlength=depth)
        return np.cumsum(reached[::-1])[::-1].copy()

    def is_followed(self, positions: Indices) -> Mask:
        """Whether each position's sequence goes on after it."""
        return positions + 1 < self.ends[self.sequences_of(positions)]

    def context(self, t: int, lags: int) -> Symbols:
        return self.vocabulary.symbols(self.inputs[t + 1 - lags : t + 1])

    def where(self, t: int) -> str:
        """ "42" in a text, and "57 (word 12, step 3)" among sequences."""
        if not self.unit:
            return str(self.origin + t)
        sequence = self.first_sequence + self.sequences_of(t)
        return f"{self.origin + t} ({self.unit} {sequence}, step {self.step(t)})"

    def part(self, start: int, stop: int) -> Encoded:
        first, last = int(self.sequences_of(start)), int(self.sequences_of(stop - 1))
        return dataclasses.replace(
            self,
            inputs=self.inputs[start:stop],
            targets=self.targets[start:stop],
            starts=self.starts[first : last + 1] - start,
            origin=self.origin + start,
            first_sequence=self.first_sequence + first,
        )

    def opening(self, length: int) -> Encoded:
        """The first `length` positions, or more if none of those is scored."""
        if not self.predicts_next and len(self.scored):
            length = max(length, int(self.scored[0]) + 1)
        if length >= len(self):
            return self
        part = self.part(0, length)
        if not self.predicts_next:
            return part
        return dataclasses.replace(part, targets=np.append(part.targets[:-1], np.int32(-1)))

    def sample(self, length: int) -> Encoded:
        """About `length` positions, in sequences from all over: a file is often sorted by label."""
        if length >= len(self) or len(self.starts) == 1:
            return self.opening(length)
        usable = np.unique(
            self.sequences_of(np.asarray(self.scored) if len(self.scored) else self.starts)
        )
        count = min(max(len(self.starts) * length // len(self), 1), len(usable))
        picked = np.sort(np.random.default_rng(0).choice(usable, count, replace=False))
        kept, starts = pick_sequences(self.starts, len(self), picked)
        columns = {"inputs": self.inputs[kept], "targets": self.targets[kept], "starts": starts}
        return dataclasses.replace(self, **columns).opening(2 * length)  # type: ignore[arg-type]


def tally(codes: Codes, size: int) -> Indices:
    """How often each index occurs, in flat memory; -1 is not counted."""
    counts = np.zeros(size + 1, np.int64)
    for _, piece in blocks(codes):
        counts += np.bincount(piece + 1, minlength=size + 1)
    return counts[1:]
