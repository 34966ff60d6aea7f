"""Pointwise mutual information."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from satrnn._util.arrays import F64, Bytes, Indices
from satrnn._util.progress import watched
from satrnn.core.encoding import Data
from satrnn.core.result import Result
from satrnn.core.text import byte_counts
from satrnn.counting._ngram import skipgram
from satrnn.counting.levels import checked_offsets, countable

if TYPE_CHECKING:
    from satrnn.display.view import View


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Pmi(Result):
    """The pointwise mutual information (PMI) of every pair of bytes at one offset.

    Attributes
    ----------
    offset : int
        The distance from the earlier byte a to the target y.
    table : ndarray of shape (256, 256)
        As ``[a, y]``: ``log2(P(a, y) / (P(a) P(y)))``, in bits, or -inf for an unseen pair.
    counts : ndarray of shape (256, 256)
        How often each pair occurs.
    in_sample, online, heldout : float
        The bits a prediction that knowing a saves, measured as for `Counts`.
    """

    offset: int
    table: F64
    counts: Indices
    in_sample: float
    online: float
    heldout: float

    def _view(self) -> View:
        from satrnn.display.views.counting import pmi_view

        return pmi_view(self)


def pair_counts(text: Bytes, offset: int) -> Indices:
    keys = text[:-offset].astype(np.int32) << 8 | text[offset:]
    return np.bincount(keys, minlength=65536).reshape(256, 256)


def pointwise(pairs: Indices, firsts: Indices, seconds: Indices, length: int, offset: int) -> F64:
    """PMI in bits from the counts of pairs and of their two bytes."""
    with np.errstate(divide="ignore"):
        return np.log2(pairs * (length**2 / (length - offset)) / np.maximum(firsts * seconds, 1))


def savings(text: Bytes, offsets: Sequence[int], split: int | None) -> F64:
    """Bits saved in sample, online and held out, against knowing no context."""
    scores = skipgram(text, offsets, split=split).by_level
    return scores[0] - scores[-1]


@watched("counting")
def pmi(data: Data, *, offset: int = 1, split: int | None = None) -> Pmi:
    """Measure how much likelier each byte is, given the byte at some offset before it.

    The log2 of that factor is the pair's pointwise mutual information (PMI).
    The command is ``satrnn count pmi``.

    Parameters
    ----------
    data : bytes, path or ndarray
        One text of bytes, of at most 100 MB. A `str` is a path.
    offset : int, default=1
        The distance before the target; 1 is the previous byte.
    split : int, optional
        The held-out score is fitted on the bytes before this position, and taken on the targets
        after it. By default the middle.

    Returns
    -------
    Pmi
        The `table` of all pairs, and the bits that the offset saves.

    See Also
    --------
    satrnn.analysis.alignment : Whether a network uses the pairs of high PMI.

    Examples
    --------
    >>> found = satrnn.counting.pmi(satrnn.load().data)
    >>> round(float(found.table[ord("<"), ord("/")]), 1)  # bits, for "/" just after "<"
    4.5
    """
    text = countable(data)
    (offset,) = checked_offsets([offset], len(text))
    pairs, singles = pair_counts(text, offset), byte_counts(text)
    table = pointwise(pairs, singles[:, None], singles, len(text), offset)
    return Pmi(offset, table, pairs, *savings(text, [offset], split).tolist())
