"""`bpc` and `hardest`: the costs of all predictions, in flat memory."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable

import numpy as np

from satrnn._kernels.forward_scores import score_batch
from satrnn._util import checks
from satrnn._util.arrays import F64, Indices
from satrnn._util.progress import progress_bar
from satrnn._util.threads import for_each
from satrnn.core._model import Model
from satrnn.core.encoded import Encoded
from satrnn.core.encoding import Data
from satrnn.core.goal import OWN_TARGET, goal_of
from satrnn.core.network import start_state
from satrnn.core.positions import (
    Chosen,
    Positions,
    each_once,
)
from satrnn.core.readout import chunk_bits
from satrnn.core.rerun import rerun
from satrnn.core.trajectory import PIECE_WORK, Chunk, Trajectory, trajectory


def _bits_on_the_way(model: Model, data: Encoded, positions: Indices) -> F64:
    """Each sequence is run only as far as it is scored, and no state is kept."""
    sequences = slice(data.sequences_of(positions[0]), data.sequences_of(positions[-1]) + 1)
    stops = positions.searchsorted(data.ends[sequences])
    counts = np.diff(stops, prepend=0)
    firsts = data.starts[sequences][counts > 0]
    lengths = positions[stops[counts > 0] - 1] + 1 - firsts
    slots = positions + (np.cumsum(lengths) - lengths - firsts).repeat(counts[counts > 0])
    scored = np.zeros(lengths.sum(), bool)
    scored[slots] = True
    with rerun(model, data, firsts, lengths, start_state(model)[None]) as rows:
        return score_batch(rows, goal_of(OWN_TARGET), scored, -math.log(2))[0][slots]


def _score_chunks(
    model: Model,
    path: Trajectory,
    chosen: Chosen,
    progress: bool | None,
    take: Callable[[Indices, F64], object],
) -> None:
    """Call take(positions, their bits) for every chunk, in any order and from any thread."""
    # Enough chunks to share out evenly, each large enough to outweigh its hand-over.
    most = 2048
    if path.has_short_sequences:  # no states are kept, so only time limits a chunk
        most = PIECE_WORK // ((model.hidden + 128) * (model.hidden + len(model.by) + 128))
    size = path.chunk_size(max(288, min(len(chosen) // 32, most)))
    with progress_bar("scoring", len(chosen), progress) as advance:

        def work(chunk: Chunk) -> None:
            if path.has_short_sequences:
                take(chunk.positions, _bits_on_the_way(model, path.data, chunk.positions))
            else:
                take(chunk.positions, chunk_bits(path, chunk))
            advance(len(chunk.positions))

        for_each(work, path.chunks(chosen, size), math.ceil(len(chosen) / size))


def bpc(
    model: Model,
    data: Data | None = None,
    *,
    positions: Positions | None = None,
    progress: bool | None = None,
) -> float:
    """Measure the mean cost of a prediction, in bits.

    It takes flat memory, however long the data is.

    Parameters
    ----------
    model : Model
        The network.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    positions : list of int, mask, range or slice, optional
        The predictions to use. By default all.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    float
        The mean of ``-log2 P(target)`` over the scored predictions. A repeat counts once.

    See Also
    --------
    run : The cost of each prediction, and the states.
    hardest : The costliest positions.

    Examples
    --------
    >>> model = satrnn.load()
    >>> round(satrnn.bpc(model), 2)
    0.27
    >>> round(satrnn.bpc(model, b"Quite another kind of text."), 1)
    10.0
    """
    path = trajectory(model, data)
    chosen = each_once(positions, path.data)
    sums: list[float] = []  # unlike an array.array, a list can be appended to without the GIL
    _score_chunks(model, path, chosen, progress, lambda _, bits: sums.append(bits.sum()))
    # fsum is exact, so the order in which the threads finished does not matter.
    return math.fsum(sums) / len(chosen)


def costliest(positions: Indices, bits: F64, k: int) -> tuple[Indices, F64]:
    """The k positions of most bits, the earlier first among equals, and their bits."""
    order = np.lexsort((positions, -bits))[:k]
    return positions[order], bits[order]


def hardest(
    model: Model,
    data: Data | None = None,
    *,
    k: int = 10,
    positions: Positions | None = None,
    progress: bool | None = None,
) -> Indices:
    """Find the positions whose predictions cost the most bits.

    Parameters
    ----------
    model : Model
        The network.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    k : int, default=10
        How many to find.
    positions : list of int, mask, range or slice, optional
        The predictions to use. By default all.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    ndarray of int, of shape (k,)
        The positions, hardest first, and the earlier first among equals. There are fewer if
        there are not `k` predictions.

    See Also
    --------
    explain : Why the model predicted as it did there.

    Examples
    --------
    >>> model = satrnn.load()
    >>> worst = satrnn.hardest(model, k=3)
    >>> worst
    array([699, 309, 358])
    >>> satrnn.run(model).bits[worst].round(1)
    array([5.2, 5.1, 5.1])
    """
    path = trajectory(model, data)
    chosen = each_once(positions, path.data)
    k = checks.whole("k", k, 1)
    leaders, lock = (np.empty(0, np.int64), np.empty(0)), threading.Lock()

    def take(some: Indices, bits: F64) -> None:
        nonlocal leaders
        with lock:
            leaders = costliest(np.append(leaders[0], some), np.append(leaders[1], bits), k)

    _score_chunks(model, path, chosen, progress, take)
    return leaders[0]
