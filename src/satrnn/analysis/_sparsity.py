"""`sparsity`: how many patterns does a prediction use?"""

from __future__ import annotations

import dataclasses
import math
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from satrnn._kernels import BACKEND
from satrnn._kernels.weight_saliency import SaliencyMaxima, count_salient_weights
from satrnn._util import checks
from satrnn._util.arrays import F32, F64, Indices
from satrnn._util.progress import progress_bar, watched
from satrnn._util.statistics import spearman
from satrnn._util.threads import for_each
from satrnn.attribution.gradient import fill_gradients
from satrnn.attribution.question import ask
from satrnn.core._model import Model
from satrnn.core.encoding import Data
from satrnn.core.network import unstacked
from satrnn.core.positions import Positions, as_indices, each_once
from satrnn.core.readout import chunk_bits
from satrnn.core.result import UNLISTED, Result
from satrnn.core.sampling import Sample, check_size, sampled, usual_size
from satrnn.core.trajectory import Chunk

if TYPE_CHECKING:
    from satrnn.display.view import View

THRESHOLDS = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)
_TOGETHER = 24  # positions whose float64 gradients still fit the cache


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Sparsity(Result):
    """How many weights each prediction uses.

    A weight's score is ``|weight * derivative of ln P|``, in nats, at its strongest single use in
    the window. The three classes of weights are Wx, Wh and Wy, in that order.

    Attributes
    ----------
    positions : ndarray of shape (n,)
        The position of each row.
    thresholds : ndarray of shape (levels,)
        The scores above which a weight is active, in nats.
    active : ndarray of shape (n, 3, levels)
        The number of active weights, as ``[row, class, level]``.
    relative : ndarray of shape (n, 3, levels)
        A control: every score scales with ``1 - P(y)``, so this counts with that divided out.
    ever_active : ndarray of shape (3, levels)
        The number of weights that are active in any prediction.
    surprise_correlation : ndarray of shape (levels,)
        Spearman's correlation of a prediction's count with its cost.
    n_weights : int
        The model's non-zero entries of Wx, Wh and Wy.
    sample : Sample or None
        How many of the positions were used, if not all.
    backend : str
        The back end that computed it.
    peaks : dict of str to ndarray
        Each weight's largest score over the data, under "Wx", "Wh" and "Wy" and in their shapes.
    """

    positions: Indices
    thresholds: F64
    active: Indices
    relative: Indices
    ever_active: Indices
    surprise_correlation: F64
    n_weights: int
    sample: Sample | None
    backend: str
    peaks: dict[str, F32] = dataclasses.field(metadata=UNLISTED)

    def _view(self) -> View:
        from satrnn.display.views.analysis import sparsity_view

        return sparsity_view(self)


@watched("measuring sparsity")
def sparsity(
    model: Model,
    data: Data | None = None,
    *,
    depth: int = 50,
    thresholds: Sequence[float] = THRESHOLDS,
    positions: Positions | None = None,
    max_positions: int | None = None,
    progress: bool | None = None,
) -> Sparsity:
    """Count the weights that are active in each prediction, by class and threshold.

    A weight is active if its size times the derivative of ln P, at its strongest single use, is
    above the threshold. The command is ``satrnn analyse sparsity``.

    Parameters
    ----------
    model : Model
        The network.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    depth : int, default=50
        How many symbols back to look: lags 0 to ``depth - 1``. At most 1,000.
    thresholds : sequence of float, default=(1e-5, 1e-4, 1e-3, 0.01, 0.1, 1.0)
        Up to 100 thresholds, in nats.
    positions : list of int, mask, range or slice, optional
        The predictions to use. By default all.
    max_positions : int, optional
        Beyond so many positions, even stretches of them are used, and `sample` says so.
        By default 32,768, or fewer for a wide model.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Sparsity
        The counts for each prediction, and each weight's highest score.

    See Also
    --------
    satrnn.redux : Drop the weights that never score highly.

    Examples
    --------
    >>> found = satrnn.analysis.sparsity(satrnn.load(), thresholds=[0.001, 0.1])
    >>> found.active.shape
    (1023, 3, 2)
    >>> found.n_weights, found.active.sum(axis=1).mean(axis=0).round().tolist()  # a prediction's
    (3499, [489.0, 26.0])
    """
    question = ask(model, data, checks.whole("depth", depth, 1, 1000))
    path = question.path
    levels = np.array([checks.positive("a threshold", level) for level in np.ravel(thresholds)])
    checks.whole("the number of thresholds", len(levels), 1, 100)
    usual = usual_size(model.hidden)
    chosen, sample = sampled(each_once(positions, path.data), max_positions, usual)
    check_size("the counts", len(chosen), 56 * len(levels) + 100)
    counts, bits = np.zeros((len(chosen), 3, 2 * len(levels)), np.int64), np.empty(len(chosen))
    peaks: dict[int, SaliencyMaxima] = {}  # by thread; a maximum does not depend on the order
    with progress_bar("scoring weights", len(chosen), progress) as advance:

        def work(chunk: Chunk) -> None:
            shape = len(chunk.positions), question.depth
            gradient = np.zeros((*shape, model.hidden))
            fill_gradients(question, chunk.states, chunk.positions, np.zeros(shape), gradient)
            bits[chunk.rows] = chunk_bits(path, chunk)
            doubt = -np.expm1(-np.log(2) * bits[chunk.rows, None])
            bars = np.hstack([levels + 0 * doubt, levels * doubt]).clip(0, 1e38).astype(np.float32)
            if (thread := threading.get_ident()) not in peaks:
                peaks[thread] = SaliencyMaxima(path.network)
            count_salient_weights(
                chunk.states,
                chunk.positions,
                gradient,
                bars,
                counts[chunk.rows],
                peaks[thread],
            )
            advance(len(chunk.positions))

        chunks = path.chunks(chosen, _TOGETHER, question.depth - 1, gates=True)
        for_each(work, chunks, math.ceil(len(chosen) / _TOGETHER))
    by_name = unstacked(model, np.max([each.stacked for each in peaks.values()], axis=0))
    del by_name["bh"]
    active, relative = np.split(counts, 2, axis=2)
    return Sparsity(
        positions=as_indices(chosen),
        thresholds=levels,
        active=active,
        relative=relative,
        ever_active=np.array([[np.sum(p > level) for level in levels] for p in by_name.values()]),
        surprise_correlation=np.array([spearman(total, bits) for total in active.sum(1).T]),
        n_weights=model.n_weights,
        sample=sample,
        backend=BACKEND,
        peaks=by_name,
    )
