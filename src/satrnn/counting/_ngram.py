"""UMs that count: contiguous n-grams and skip-k-grams."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from satrnn._util import checks
from satrnn._util.arrays import F64, Bytes, Indices
from satrnn._util.progress import watched
from satrnn.core.encoding import Data
from satrnn.core.result import Result
from satrnn.core.text import split_point
from satrnn.counting.levels import (
    MAX_OFFSETS,
    Ids,
    Level,
    Smoothed,
    checked_offsets,
    countable,
    in_sample_bits,
    levels,
)

if TYPE_CHECKING:
    from satrnn.display.view import View


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Counts(Result):
    """A counted model, with its scores in bits a prediction.

    `online` and `heldout` use Witten-Bell smoothing along the offsets.

    Attributes
    ----------
    offsets : tuple of int
        The distances before the target that make a context; offset 1 is the previous byte.
    contiguous : bool
        True for an n-gram, and False for a skip-gram.
    in_sample : float
        The unsmoothed cost of the counted text, which measures memorisation.
    online : float
        The cost when each byte is predicted and then counted, so a real code length.
    heldout : float
        The cost of the targets after `split`, from counts of the bytes before it.
    n_patterns : int
        The number of distinct (context, byte) pairs that `patterns` gives.
    split : int
        The position that divides the counted bytes from the held-out ones.
    by_level : ndarray of shape (len(offsets) + 1, 3)
        Row k has the in-sample, online and held-out cost for the first k offsets.
    patterns_by_level : ndarray of shape (len(offsets) + 1,)
        Entry k is the number of distinct (context, byte) pairs for the first k offsets.
    """

    offsets: tuple[int, ...]
    contiguous: bool
    in_sample: float
    online: float
    heldout: float
    n_patterns: int
    split: int
    by_level: F64
    patterns_by_level: Indices
    _text: Bytes

    def patterns(self) -> Iterator[tuple[bytes, int, int]]:
        """List what was counted, in order of first appearance and shorter contexts first.

        A contiguous model has patterns of every length, and a skip-gram only of the full one.

        Yields
        ------
        context : bytes
            The context's bytes, in the order of `offsets`: for an n-gram, the latest first.
        byte : int
            The next byte.
        count : int
            How often it followed that context.
        """
        for size, level in self._levels():
            if self.contiguous or size == len(self.offsets):
                targets = level.start + level.pair_rows
                columns = self._text[targets].tolist(), np.bincount(level.pairs).tolist()
                yield from zip(self._contexts(targets, size), *columns, strict=True)

    def context_counts(self) -> dict[bytes, int]:
        """Count how often each context, of each length, comes before a target.

        Returns
        -------
        dict of bytes to int
            The counts. A context lists its bytes in the order of `offsets`.
        """
        totals: dict[bytes, int] = {}
        for size, level in self._levels():
            contexts = self._contexts(level.start + level.context_rows, size)
            totals.update(zip(contexts, np.bincount(level.contexts).tolist(), strict=True))
        return totals

    def _levels(self) -> Iterator[tuple[int, Level]]:
        return (pair for pair in enumerate(levels(self._text, self.offsets)) if pair[0])

    def _contexts(self, targets: Ids, size: int) -> Iterator[bytes]:
        return map(bytes, self._text[targets[:, None] - np.array(self.offsets[:size])])

    def _view(self) -> View:
        from satrnn.display.views.counting import counts_view

        return counts_view(self)


@watched("counting")
def _count(text: Bytes, offsets: tuple[int, ...], split: int | None, contiguous: bool) -> Counts:
    split = split_point(split, len(text))
    smoothed, scores, sizes = Smoothed(len(text), split), [], []
    opening = 0.0  # the cost of the first targets, which have only shorter contexts
    for size, level in enumerate(levels(text, offsets)):
        scores.append(smoothed.add(level))
        sizes.append(len(level.pair_rows))
        if contiguous and 0 < size < len(offsets):
            opening += in_sample_bits(level, slice(1))
    in_sample, online, heldout = scores[-1]
    if contiguous:
        in_sample = (opening + in_sample * len(level.pairs)) / (len(text) - 1)
    n_patterns = sum(sizes[1:]) if contiguous else sizes[-1]
    tables = np.array(scores), np.array(sizes)
    return Counts(offsets, contiguous, in_sample, online, heldout, n_patterns, split, *tables, text)


def ngram(data: Data, *, order: int = 12, split: int | None = None) -> Counts:
    """Count an n-gram model, which scores each byte in its longest context.

    The command is ``satrnn count ngram``.

    Parameters
    ----------
    data : bytes, path or ndarray
        One text of bytes, of at most 100 MB. A `str` is a path.
    order : int, default=12
        The most bytes in a context, up to 64.
    split : int, optional
        The held-out score is fitted on the bytes before this position, and taken on the targets
        after it. By default the middle.

    Returns
    -------
    Counts
        The in-sample, online and held-out bpc, and the `patterns`.

    See Also
    --------
    skipgram : Contexts with gaps.
    satrnn.um.write_counts : Export the patterns.

    Examples
    --------
    >>> counts = satrnn.counting.ngram(satrnn.load().data, order=3)
    >>> round(counts.in_sample, 2), round(counts.online, 2), round(counts.heldout, 2)
    (0.37, 3.24, 2.88)
    """
    text = countable(data)
    order = min(checks.whole("order", order, 1, MAX_OFFSETS), len(text) - 1)
    return _count(text, tuple(range(1, order + 1)), split, True)


def skipgram(data: Data, offsets: Sequence[int], *, split: int | None = None) -> Counts:
    """Count a skip-gram model, whose contexts are the bytes at chosen offsets.

    The command is ``satrnn count skipgram``.

    Parameters
    ----------
    data : bytes, path or ndarray
        One text of bytes, of at most 100 MB. A `str` is a path.
    offsets : sequence of int
        Up to 64 different distances before the target; offset 1 is the previous byte. Smoothing
        falls back on the first ones.
    split : int, optional
        The held-out score is fitted on the bytes before this position, and taken on the targets
        after it. By default the middle.

    Returns
    -------
    Counts
        The in-sample, online and held-out bpc, and the `patterns`.

    See Also
    --------
    greedy_offsets : Choose the offsets.
    satrnn.um.write_counts : Export the patterns.

    Examples
    --------
    >>> counts = satrnn.counting.skipgram(b"abcabcabd", [1, 3])
    >>> [(context, chr(byte), count) for context, byte, count in counts.patterns()]
    [(b'ca', 'a', 2), (b'ab', 'b', 2), (b'bc', 'c', 1), (b'bc', 'd', 1)]
    """
    text = countable(data)
    return _count(text, checked_offsets(offsets, len(text)), split, False)
