"""`redux`: the patterns that the network really uses."""

from __future__ import annotations

import bisect
import dataclasses
import functools
import math
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from satrnn import um
from satrnn._kernels import BACKEND
from satrnn._util import checks
from satrnn._util.arrays import F64, Indices
from satrnn._util.errors import InputError
from satrnn._util.messages import Parameter
from satrnn._util.progress import progress_bar, watched
from satrnn.analysis import pruning
from satrnn.analysis._neurons import predictions, readout_knockouts
from satrnn.analysis._sparsity import sparsity
from satrnn.analysis.pruning import first, joined, keeping, ranked
from satrnn.attribution._sweep import sweep
from satrnn.core._bpc import bpc
from satrnn.core._model import Model, carrying, encoded_for
from satrnn.core.controls import mirror
from satrnn.core.encoding import Data
from satrnn.core.needs import byte_text, is_byte_text
from satrnn.core.positions import Chosen, need_predictions
from satrnn.core.result import UNLISTED, Result
from satrnn.core.sampling import Sample, sampled, usual_size
from satrnn.core.trajectory import trajectory
from satrnn.counting._greedy_offsets import usual_offsets, usual_reach
from satrnn.training.judging import cost_of
from satrnn.training.masks import READOUT_NEURONS, READOUT_SHARE, readout_masks, top
from satrnn.um._from_model import Export

if TYPE_CHECKING:
    from satrnn.display.view import View

ReduxMethod = Literal["attribution", "magnitude", "random", "readout", "mask"]
METHODS = get_args(ReduxMethod)
_TOLERANCE = 0.05  # bpc
_CURVE_POINTS = 17

Curve = dict[int, float]  # bpc by the number of weights


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Redux(Result):
    """A model with fewer weights, what it costs, and the curve of bpc against size that led to it.

    On long data the ranking of the weights and the skip-gram figures come from a `sample`; every
    bpc is that of all the data. Those figures are 0 unless the data is one text of bytes.

    Attributes
    ----------
    method : str
        How the weights were chosen: one of the call's methods, or "gradual pruning".
    refit : bool
        Whether they were retrained. If not, they are a subset of the original's, unchanged.
    tolerance : float or None
        The bpc that it was allowed to add, if it was sought within a tolerance.
    astray : bool
        Whether a mask search lost the model's trajectory on a stretch of the text, in every
        attempt.
    n_weights, full_n_weights : int
        The non-zero entries of Wx, Wh and Wy, in the smaller model and in the original.
    bpc, full_bpc : float
        The in-sample cost of each, in bits.
    magnitude_bpc, random_bpc : float
        Controls: the cost with as many weights kept by magnitude, and at random.
    curve_n_weights : ndarray of int
        The sizes that were tried, in ascending order.
    curve_bpc : ndarray of float
        The cost at each of those sizes.
    input_patterns : int
        How many of its input weights serve any prediction.
    skipgram_matches : int
        How many of those do so most strongly from one of the text's greedy offsets, where a
        skip-gram pattern reads the same byte for the same prediction.
    skipgram_chance : float
        A control: how many would match at random offsets.
    sample : Sample or None
        How many of the positions were used, if not all.
    backend : str
        The back end that computed it.
    model : Model
        The smaller model.
    """

    method: str
    refit: bool
    tolerance: float | None
    astray: bool
    n_weights: int
    bpc: float
    full_n_weights: int
    full_bpc: float
    magnitude_bpc: float
    random_bpc: float
    curve_n_weights: Indices
    curve_bpc: F64
    input_patterns: int
    skipgram_matches: int
    skipgram_chance: float
    sample: Sample | None
    backend: str
    model: Model = dataclasses.field(metadata=UNLISTED)

    _derived = ("lost",)

    @property
    def lost(self) -> float:
        """The bpc that it adds to the original's."""
        return self.bpc - self.full_bpc

    def write_sn(self, folder: str | os.PathLike[str], rounded: bool = False) -> Export:
        """Write the smaller model as SN, the text files of a Universal Model. It must use tanh.

        Parameters
        ----------
        folder : path
            Where to write events.sn and patterns.sn. It is made if need be.
        rounded : bool, default=False
            Write whole strengths and no biases, as the authors do. By default nothing is lost.

        Returns
        -------
        Export
            What was written.
        """
        return um.from_model(self.model).write_sn(folder, rounded)

    def _view(self) -> View:
        from satrnn.display.views.analysis import redux_view

        return redux_view(self)


@watched("seeking a redux")
def redux(
    model: Model,
    data: Data | None = None,
    *,
    method: ReduxMethod | None = None,
    tolerance: float | None = None,
    threshold: float | None = None,
    budget: int | None = None,
    refit: bool = False,
    neurons: int | None = None,
    share: float | None = None,
    depth: int = 50,
    seed: int = 0,
    progress: bool | None = None,
) -> Redux:
    """Cut a model down to the weights that it really uses.

    This smaller model, the redux, keeps some entries of Wx, Wh and Wy, and all the biases. By
    default it is the smallest one found, by attribution or by magnitude, that adds at most 0.05 to
    the bpc. Give at most one of `tolerance`, `threshold` and `budget`.
    The command is ``satrnn redux``.

    Parameters
    ----------
    model : Model
        The network.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    method : {"attribution", "magnitude", "random", "readout", "mask"}, optional
        How to choose the weights. "attribution" ranks them by their highest score in
        `satrnn.analysis.sparsity`, "magnitude" by size and "random" by lot. "readout" goes by
        `neurons` and `share` alone. "mask" learns which `budget` to keep. By default the better
        of the first two, or with a threshold or a budget the first.
    tolerance : float, optional
        The most bpc that it may add. By default 0.05, unless the size is set otherwise.
    threshold : float, optional
        Keep all the weights whose attribution score, or magnitude, is above this.
    budget : int, optional
        Keep the best so many weights.
    refit : bool, default=False
        Instead prune gradually to the size that those options give, and retrain on the way. The
        result is a different model. Under a tolerance it is taken only if it costs no more.
    neurons : int, optional
        For "readout": how many of the best columns of Wy to keep. By default 20.
    share : float, optional
        For "readout": the share of Wh to keep, the largest entries first. By default 0.36.
    depth : int, default=50
        How many symbols back to look: lags 0 to ``depth - 1``. At most 1,000.
    seed : int, default=0
        Fixes every random choice.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Redux
        The smaller `model`, its `n_weights`, `bpc` and the bpc `lost`, and the curve by size.

    Examples
    --------
    >>> small = satrnn.redux(satrnn.load())
    >>> small.full_n_weights, small.model.n_weights < 2500
    (3499, True)
    >>> small.lost <= 0.05, small.random_bpc > 5  # as many random weights are of no use
    (True, True)
    """
    model = carrying(model, data)
    need_predictions(data := encoded_for(model, None))
    chosen, sample = sampled(data.scored, None, usual_size(model.hidden))
    seed = checks.whole("seed", seed, 0)
    _check_size(method, tolerance, threshold, budget)
    if method != "readout":
        checks.only_with(t"{Parameter('method', 'readout')}", neurons=neurons, share=share)
    if method != "readout" and tolerance is threshold is budget is None:
        tolerance = _TOLERANCE
    sizes, full_bpc = np.abs(joined(model)), bpc(model, progress=progress)
    lots = (1 - np.random.default_rng(seed).random(len(sizes))) * (sizes > 0)

    def scores(name: str) -> F64:
        if name == "attribution":
            return joined(sparsity(model, depth=depth, thresholds=[1], positions=chosen).peaks)
        return sizes if name == "magnitude" else lots

    curve: Curve = {}
    if tolerance is not None:
        names: list[ReduxMethod] = [method] if method else ["attribution", "magnitude"]
        orders = {name: ranked(model, scores(name) * ~pruning.unread(model)) for name in names}
        method, small, curve = _smallest(model, orders, tolerance, progress)
    elif method == "readout":
        steps = _readout_steps(
            model,
            chosen,
            READOUT_NEURONS if neurons is None else neurons,
            READOUT_SHARE if share is None else share,
        )
        small, curve = _scored(steps, progress)
    elif budget is None or not (refit or method == "mask"):
        ranks = scores(method := method or "attribution")
        order = ranked(model, ranks)[: np.count_nonzero(ranks)]
        counts = [*_spread(len(order)), budget or int(np.sum(ranks > (threshold or 0)))]
        small, curve = _scored((first(model, order, count) for count in counts), progress)
    if refit or method == "mask":
        search = pruning.prune_and_retrain if refit else pruning.learn_mask
        stages = pruning.STAGES + 1 if refit else pruning.MASK_STAGES
        with progress_bar("pruning", stages, progress) as advance:
            steps = list(search(model, budget or max(small.n_weights, 1), seed, advance))
        retrained, costs = _scored(steps, progress)
        if tolerance is None or costs[retrained.n_weights] <= curve[small.n_weights]:
            small, curve = retrained, costs
        else:
            refit = False  # retraining did not beat the weights as they are

    finite = math.isfinite(curve[small.n_weights])
    patterns, matches, chance = _skipgram_matches(small, chosen) if finite else (0, 0, 0.0)
    return Redux(
        method="gradual pruning" if refit else str(method),
        refit=bool(refit),
        tolerance=tolerance,
        astray=method == "mask" and not refit and pruning.gone_astray(model, small),
        n_weights=small.n_weights,
        bpc=curve[small.n_weights],
        full_n_weights=model.n_weights,
        full_bpc=full_bpc,
        magnitude_bpc=cost_of(keeping(model, top(sizes, small.n_weights)), None, progress),
        random_bpc=cost_of(keeping(model, top(lots, small.n_weights)), None, progress),
        curve_n_weights=np.array(sorted(curve)),
        curve_bpc=np.array([curve[size] for size in sorted(curve)]),
        input_patterns=patterns,
        skipgram_matches=matches,
        skipgram_chance=chance,
        sample=sample,
        backend=BACKEND,
        model=small,
    )


def _check_size(
    method: str | None, tolerance: float | None, threshold: float | None, budget: int | None
) -> None:
    if method is not None:
        checks.one_of("method", method, METHODS)
    if budget is not None:
        checks.whole("budget", budget, 1)
    sizes = {"tolerance": tolerance, "threshold": threshold, "budget": budget}
    given = [name for name, value in sizes.items() if value is not None]
    for name in given:
        checks.positive(name, sizes[name], or_zero=True)
    fitting, needed = {
        "random": (given in ([], ["tolerance"], ["budget"]), "a tolerance or a budget"),
        "mask": (given == ["budget"], "a budget alone"),
        "readout": (not given, "neurons and share, but no tolerance, threshold or budget"),
    }.get(str(method), (len(given) < 2, "only one of tolerance, threshold and budget"))
    if not fitting:
        raise InputError(f"{f'method {method!r}' if method else 'redux'} takes {needed}")


def _spread(most: int) -> list[int]:
    return np.unique(np.linspace(0, most, _CURVE_POINTS).astype(int)).tolist()


def _scored(steps: Iterable[Model], progress: bool | None) -> tuple[Model, Curve]:
    """The last model, and the costs of all."""
    curve = {}
    for step in steps:
        curve[step.n_weights] = cost_of(step, None, progress)
    return step, curve


def _smallest(
    model: Model, orders: dict[ReduxMethod, Indices], tolerance: float, progress: bool | None
) -> tuple[ReduxMethod, Model, Curve]:
    """The shortest start of any order that was found to stay within the tolerance.

    It must do so under two roundings, so that a lucky trajectory cannot win. All of an order is
    the model itself, so there always is one.
    """
    limit, mirrored_limit = (bpc(m, progress=progress) + tolerance for m in (model, mirror(model)))
    curves: dict[str, Curve] = {name: {} for name in orders}

    def suffices(name: ReduxMethod, count: int) -> bool:
        small = first(model, orders[name], count)
        cost = curves[name][count] = cost_of(small, None, progress)
        return cost <= limit and cost_of(mirror(small), None, progress) <= mirrored_limit

    best, fewest = next(iter(orders)), model.n_weights
    for name in orders:
        if name != best and not (fewest and suffices(name, fewest - 1)):
            continue
        # Cost need not fall steadily with size, so a coarse scan comes before the bisection.
        counts = _spread(fewest - (name != best))
        at = next(i for i, count in enumerate(counts) if suffices(name, count))
        between = range(counts[at], counts[max(at - 1, 0)], -max(counts[at] // 200, 1))[::-1]
        failing = bisect.bisect(between[:-1], False, key=functools.partial(suffices, name))
        best, fewest = name, between[failing] if between else 0
    curves[best].setdefault(model.n_weights, bpc(model, progress=progress))
    return best, first(model, orders[best], fewest), curves[best]


def _readout_steps(model: Model, chosen: Chosen, neurons: int, share: float) -> list[Model]:
    """Models with ever more of Wh, and last the one asked for."""
    neurons = checks.whole("neurons", neurons, 0)
    if checks.positive("share", share, or_zero=True) > 1:
        raise InputError(f"share must be between 0 and 1, not {share}")
    worth = readout_knockouts(model, *predictions(trajectory(model, None), model, chosen))
    masks = (readout_masks(model, worth, neurons, s) for s in [*np.linspace(0, 1, 11), share])
    return [model.replace(Wh=model.Wh * mask["Wh"], Wy=model.Wy * mask["Wy"]) for mask in masks]


def _skipgram_matches(model: Model, chosen: Chosen) -> tuple[int, int, float]:
    """Input patterns in use, those strongest at a greedy offset, and the number by chance."""
    data = encoded_for(model, None)
    if not is_byte_text(data):
        return 0, 0, 0.0
    text, reach = data.inputs, usual_reach(len(data))
    lags = np.array(usual_offsets(byte_text(data, ""))) - 1
    peaks = np.zeros((reach, len(model.vocab) * model.hidden))
    for start in range(0, len(chosen), 512):
        found = sweep(model, depth=reach, positions=chosen[start : start + 512], per_neuron=True)
        assert found.per_neuron is not None
        for lag, peak in enumerate(peaks):
            # Rows that reach before the text are zero, whichever byte they are filed under.
            cells = text[found.positions - lag, None] * np.int64(model.hidden) + range(model.hidden)
            np.maximum.at(peak, cells.ravel(), np.abs(found.per_neuron[:, lag]).ravel())
    used = peaks.any(0)
    matches = int(np.isin(peaks.argmax(0)[used], lags).sum())
    return int(used.sum()), matches, float(used.sum() * len(lags) / reach)
