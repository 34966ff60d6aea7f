"""Greedy choice of the offsets that say most about the next byte."""

from __future__ import annotations

import numpy as np

from satrnn._kernels import counts as kernel
from satrnn._util import checks
from satrnn._util.arrays import Bytes
from satrnn._util.progress import watched
from satrnn._util.threads import for_each
from satrnn.core.encoding import Data
from satrnn.counting.levels import MAX_OFFSETS, Ids, countable

USUAL_REACH = 30


def usual_reach(length: int, most: int = USUAL_REACH) -> int:
    """How far back calls look by default. At least half of a text's targets must reach so far."""
    return max(min(USUAL_REACH, most, length // 2), 1)


def usual_offsets(text: Bytes, most: int = USUAL_REACH) -> tuple[int, ...]:
    return greedy_offsets(text, max_offset=usual_reach(len(text), most))


@watched("choosing offsets")
def greedy_offsets(data: Data, *, k: int = 8, max_offset: int = USUAL_REACH) -> tuple[int, ...]:
    """Choose the offsets that say most about the next byte, one by one.

    An offset is a distance before the target: 1 is the previous byte. Each step adds the one that
    leaves the least in-sample entropy, and the smallest on a tie.
    ``satrnn count skipgram`` uses these by default.

    Parameters
    ----------
    data : bytes, path or ndarray
        One text of bytes, of at most 100 MB. A `str` is a path.
    k : int, default=8
        How many to choose, up to 64. A short text gets as many as it has.
    max_offset : int, default=30
        The farthest offset to consider.

    Returns
    -------
    tuple of int
        The offsets, in the order chosen.

    See Also
    --------
    skipgram : Count a model on them.

    Examples
    --------
    >>> satrnn.counting.greedy_offsets(satrnn.load().data, k=3)
    (1, 8, 29)
    """
    text = countable(data)
    reach = min(checks.whole("max_offset", max_offset, 1, checks.MAX_DEPTH), len(text) - 1)
    positions = np.argsort(text, kind="stable").astype(np.int32)
    bounds = np.array([0, len(text)], np.int32)
    chosen: list[int] = []
    for _ in range(min(checks.whole("k", k, 1, MAX_OFFSETS), reach)):
        if chosen:
            positions, bounds = kernel.regroup(text, positions, bounds, chosen[-1])
        chosen.append(_best_offset(text, positions, bounds, chosen, reach))
    return tuple(chosen)


def _best_offset(text: Bytes, positions: Ids, bounds: Ids, chosen: list[int], reach: int) -> int:
    entropies, targets = np.full(reach + 1, np.inf), text[positions]

    def work(offset: int) -> None:
        bits = kernel.conditional_bits(text, positions, targets, bounds, offset)
        entropies[offset] = bits / (len(text) - max([offset, *chosen]))

    candidates = [offset for offset in range(1, reach + 1) if offset not in chosen]
    for_each(work, candidates, len(candidates) if len(positions) > 20_000 else 1)
    # Sums taken in different orders must still count as tied.
    return int(np.argmax(entropies <= entropies.min() + 1e-10))
