"""The contexts of a text, numbered one offset at a time, and the scores that follow from them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from satrnn._kernels import counts as kernel
from satrnn._util import checks
from satrnn._util.arrays import Bytes
from satrnn._util.errors import InputError, InputTypeError, LimitError
from satrnn.core.encoding import Data
from satrnn.core.needs import byte_text
from satrnn.core.text import too_short

MAX_TEXT = 100_000_000  # counting holds about 60 bytes of memory for each byte of text
MAX_OFFSETS = 64

Ids = NDArray[np.int32]


def countable(data: Data) -> Bytes:
    text = byte_text(data, "counting")
    if len(text) < 2:
        raise InputError(too_short(len(text)))
    if len(text) > MAX_TEXT:
        raise LimitError(
            f"the text has {len(text):,} bytes, above the limit of {MAX_TEXT:,} for counting; "
            "pass a part of it"
        )
    return text


def checked_offsets(offsets: Sequence[int], length: int) -> tuple[int, ...]:
    if not hasattr(offsets, "__len__"):
        raise InputTypeError(f"offsets must be a list of whole numbers, not {offsets!r:.60}")
    checks.whole("the number of offsets", len(offsets), most=MAX_OFFSETS)
    listed = tuple(checks.whole("an offset", offset, 1) for offset in offsets)
    if len(set(listed)) < len(listed):
        raise InputError(f"offsets must differ from one another, but they are {listed}")
    if max(listed, default=0) >= length:
        raise InputError(f"offset {max(listed)} reaches before a text of {length} bytes")
    return listed


class Level(NamedTuple):
    """The contexts made of some offsets, for the targets from `start` on."""

    start: int
    contexts: Ids  # each target's context number
    context_rows: Ids  # the first row that has each number
    pairs: Ids  # the same for (context, target)
    pair_rows: Ids


def levels(text: Bytes, offsets: Sequence[int]) -> Iterator[Level]:
    """The empty context, then each longer prefix of `offsets`."""
    start, contexts, rows = 1, np.zeros(len(text) - 1, np.int32), np.zeros(1, np.int32)
    for offset in (None, *offsets):
        if offset is not None:
            contexts, start = contexts[max(offset - start, 0) :], max(start, offset)
            contexts, rows = kernel.refine(contexts, text[start - offset : -offset], len(rows))
        yield Level(start, contexts, rows, *kernel.refine(contexts, text[start:], len(rows)))


def in_sample_bits(level: Level, rows: slice = slice(None)) -> float:
    """The summed cost of the targets under their own relative frequencies."""
    pair_counts = np.bincount(level.pairs)[level.pairs[rows]]
    return float(np.log2(np.bincount(level.contexts)[level.contexts[rows]] / pair_counts).sum())


class Scores(NamedTuple):
    in_sample: float
    online: float
    heldout: float


class Smoothed:
    """Interpolated Witten-Bell probabilities of the targets, refined level by level."""

    def __init__(self, length: int, split: int) -> None:
        self._split = split
        self._online, self._heldout = np.full((2, length), 1 / 256)

    def add(self, level: Level) -> Scores:
        start = level.start
        kernel.witten_bell(level.contexts, level.pairs, len(level.pairs), self._online[start:])
        kernel.witten_bell(level.contexts, level.pairs, self._split - start, self._heldout[start:])
        unseen = self._heldout[self._split + 1 :]
        return Scores(
            in_sample_bits(level) / len(level.pairs),
            float(-np.log2(self._online[1:]).mean()),
            float(-np.log2(unseen).mean()) if len(unseen) else float("nan"),
        )
