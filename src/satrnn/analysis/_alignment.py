"""`alignment`: do the bytes that the network uses have a high PMI with the target?"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from satrnn._kernels import BACKEND
from satrnn._util import checks
from satrnn._util.arrays import F64, Mask
from satrnn._util.progress import watched
from satrnn._util.statistics import spearman
from satrnn.attribution._sweep import sweep
from satrnn.core._model import Model, encoded_for
from satrnn.core.encoding import Data
from satrnn.core.needs import model_text
from satrnn.core.positions import Positions, as_indices, each_once
from satrnn.core.result import Result
from satrnn.core.sampling import Sample, check_size, sampled, usual_size
from satrnn.core.text import byte_counts
from satrnn.counting._pmi import pair_counts, pointwise
from satrnn.counting.levels import countable

if TYPE_CHECKING:
    from satrnn.display.view import View

_ALIGNED_BITS = 0.5


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Alignment(Result):
    """How much of the erasure effects falls on (byte, target) pairs that the text associates.

    A pair is aligned if its pointwise mutual information (PMI) is above 0.5 bits.

    Attributes
    ----------
    aligned : float
        The share of the erasure effects, by size, that falls on aligned pairs.
    base_rate : float
        A control: that share with every pair weighed alike, which involves no model.
    shuffled : float
        A control: that share with the effects moved to other positions.
    left_out, left_out_base_rate : float
        Controls: `aligned` and `base_rate` with each pair taken out of its own counts.
    by_offset, base_by_offset : ndarray of shape (depth,)
        `aligned` and `base_rate` at each offset, starting at offset 1, which is lag 0.
    correlation : float
        Spearman's correlation of an effect's size with its pair's PMI.
    sample : Sample or None
        How many of the positions were used, if not all.
    backend : str
        The back end that computed it.
    """

    aligned: float
    base_rate: float
    shuffled: float
    left_out: float
    left_out_base_rate: float
    by_offset: F64
    base_by_offset: F64
    correlation: float
    sample: Sample | None
    backend: str

    def _view(self) -> View:
        from satrnn.display.views.analysis import alignment_view

        return alignment_view(self)


def _share(weights: F64, hits: Mask, axis: int | None = None) -> F64:
    total = weights.sum(axis)
    return (weights * hits).sum(axis) / np.where(total > 0, total, np.nan)


@watched("measuring alignment")
def alignment(
    model: Model,
    data: Data | None = None,
    *,
    depth: int = 20,
    positions: Positions | None = None,
    max_positions: int | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> Alignment:
    """Compare the effect of erasing each byte with how well that byte predicts the target.

    The latter is their pointwise mutual information (PMI) in the text: log2 of how much more often
    the two occur at that distance than by chance. Only the positions that have every lag are used.
    The command is ``satrnn analyse alignment``.

    Parameters
    ----------
    model : Model
        The network, which must read bytes and predict the next one.
    data : bytes, path or ndarray, optional
        One text of bytes. By default the model's own data. A `str` is a path.
    depth : int, default=20
        How many symbols back to look: lags 0 to ``depth - 1``. At most 1,000.
    positions : list of int, mask, range or slice, optional
        The predictions to use. By default all.
    max_positions : int, optional
        Beyond so many positions, even stretches of them are used, and `sample` says so.
        By default 32,768, or fewer for a wide model or a great depth.
    seed : int, default=0
        Fixes every random choice.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Alignment
        The share of the effects that falls on pairs of high PMI, beside its controls.

    See Also
    --------
    satrnn.counting.pmi : The PMI of every pair of bytes.

    Examples
    --------
    >>> found = satrnn.analysis.alignment(satrnn.load(), depth=5)
    >>> round(found.aligned, 2), round(found.base_rate, 2)  # hardly more than without a model
    (0.81, 0.8)
    """
    text, data = countable(model_text(model, data, "alignment")), encoded_for(model, data)
    t = as_indices(each_once(positions, data))
    depth = min(checks.whole("depth", depth, 1, 1000), int(t.max()) + 1)
    some, sample = sampled(
        t[t >= depth - 1], max_positions, usual_size(max(model.hidden, 4 * depth))
    )
    check_size("the effects", len(t := as_indices(some)), 130 * depth)
    erased = sweep(model, data, depth=depth, positions=t, method="occlusion", progress=progress)
    weights, singles = np.abs(erased.alpha), byte_counts(text)
    pmi, unseen = np.empty((2, *weights.shape))
    for lag in range(depth):
        a, y = text[t - lag], text[t + 1]
        pairs = pair_counts(text, lag + 1)[a, y]
        pmi[:, lag] = pointwise(pairs, singles[a], singles[y], len(text), lag + 1)
        unseen[:, lag] = pointwise(pairs - 1, singles[a] - 1, singles[y] - 1, len(text), lag + 1)
    hits, hits_left_out = pmi > _ALIGNED_BITS, unseen > _ALIGNED_BITS
    moved = np.random.default_rng(checks.whole("seed", seed, 0)).permutation(weights)
    return Alignment(
        aligned=float(_share(weights, hits)),
        base_rate=float(hits.mean()),
        shuffled=float(_share(moved, hits)),
        left_out=float(_share(weights, hits_left_out)),
        left_out_base_rate=float(hits_left_out.mean()),
        by_offset=_share(weights, hits, 0),
        base_by_offset=hits.mean(0),
        correlation=spearman(weights, pmi),
        sample=sample,
        backend=BACKEND,
    )
