"""`neurons`: which neurons carry the signal?"""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import TYPE_CHECKING

import numpy as np

from satrnn._kernels import BACKEND
from satrnn._kernels.forward_scores import score_batch
from satrnn._util import checks
from satrnn._util.arrays import F32, F64, Codes, Indices
from satrnn._util.progress import progress_bar, watched
from satrnn._util.threads import for_each
from satrnn.analysis._census import census
from satrnn.core._model import Model
from satrnn.core._run import Run, run
from satrnn.core.constancy import constant_neurons
from satrnn.core.controls import LEAST_GAIN
from satrnn.core.encoding import Data
from satrnn.core.goal import OWN_TARGET, goal_of
from satrnn.core.positions import Chosen, Positions, each_once, stretches
from satrnn.core.readout import readout_bits, shift_costs
from satrnn.core.rerun import Holds, rerun
from satrnn.core.result import Result
from satrnn.core.sampling import Sample, check_size, sampled, usual_size
from satrnn.core.trajectory import Trajectory, trajectory

if TYPE_CHECKING:
    from satrnn.display.view import View


_KNOCKED_TOGETHER = 66  # neurons in a task: whole tiles, and two tasks for the papers' 128
_KNOCKED_STEPS = 256  # between looks at the progress bar and Ctrl-C
_RUN_UP = 1024  # steps without a neuron before anything is scored, so that its loss can spread
_USUAL_POSITIONS, _SHORTEST_STRETCH = 16_384, 1024
_KNOCKOUT_WORK = 1 << 38  # multiply-adds: some seconds


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Neurons(Result):
    """What each neuron is worth.

    The three curves start at k = 0, the bias alone. The constant neurons count as part of that.

    Attributes
    ----------
    bpc : float
        The whole model's cost at these positions, in bits.
    effective_neurons : ndarray of shape (depth,)
        How many equal neurons would be as concentrated as the mean gradient is at each lag.
    readout_knockout : ndarray of shape (H,)
        The rise in bpc when the readout alone loses each neuron.
    dynamics_knockout : ndarray of shape (H,)
        The bpc itself when each neuron is held at 0, from 1024 steps before the chosen positions
        or from the start of their sequence.
    ranking : ndarray of shape (H,)
        The neurons by `readout_knockout`, the highest first and the constant ones last.
    k : ndarray of int
        The numbers of neurons at which the curves are taken.
    keep_top : ndarray of shape (len(k),)
        The bpc when the readout has only the first ``k[i]`` neurons of `ranking`.
    keep_top_mean : ndarray of shape (len(k),)
        The same, with the others at their means over these predictions.
    keep_random : ndarray of shape (len(k),)
        A control: the bpc when it has ``k[i]`` random neurons.
    constant : ndarray of int
        The neurons whose variation is small and has no effect, so that they act as biases.
    sample : Sample or None
        How many of the positions were used, if not all.
    backend : str
        The back end that computed it.
    """

    bpc: float
    effective_neurons: F64
    readout_knockout: F64
    dynamics_knockout: F64
    ranking: Indices
    k: Indices
    keep_top: F64
    keep_top_mean: F64
    keep_random: F64
    constant: Indices
    sample: Sample | None
    backend: str

    _derived = ("gap_closed",)

    @property
    def gap_closed(self) -> F64:
        """For each of `k`, the share of the way from the bias alone to the whole model.

        It is NaN where there is no such way: the gap is slight, or less than the curve's swings.
        """
        gap, gained = self.keep_top[0] - self.bpc, self.keep_top[0] - self.keep_top
        swing = max(-gained.min(), gained.max() - gap)
        return gained / (gap if gap > max(LEAST_GAIN, swing) else np.nan)

    def _view(self) -> View:
        from satrnn.display.views.analysis import neurons_view

        return neurons_view(self)


def predictions(path: Trajectory, model: Model, chosen: Chosen) -> tuple[Run, Codes]:
    """The states at the chosen predictions, and their targets."""
    states = run(model, path.data, positions=chosen)
    return states, path.data.targets[states.positions]


def readout_width(model: Model) -> int:
    """A stand-in for the hidden size, where each neuron is tried in a readout of many outputs."""
    return model.hidden * max(len(model.by) // 256, 1)


def mean_shift_costs(model: Model, h: F32, factor: float, targets: Codes) -> F64:
    """[row, j]: the extra bits when h[row, j] alone changes by `factor` times itself."""
    costs, starts = np.empty(h.shape), range(0, len(h), 128)

    def work(start: int) -> None:
        rows = slice(start, start + 128)
        costs[rows] = shift_costs(model, h[rows], np.float32(factor) * h[rows], targets[rows])

    for_each(work, starts, len(starts))
    return costs


def readout_knockouts(model: Model, states: Run, targets: Codes) -> F64:
    return mean_shift_costs(model, states.h, -1, targets).mean(0)


def _dynamics_knockouts(
    model: Model, path: Trajectory, positions: Indices, progress: bool | None
) -> F64:
    """[j]: the bpc when neuron j is held at 0."""
    data, totals = path.data, np.zeros(model.hidden)
    states = np.empty((model.hidden, model.hidden), np.float32)
    scored = np.zeros(int(positions[-1]) + 1, bool)
    scored[positions] = True
    groups = np.array_split(np.arange(model.hidden), math.ceil(model.hidden / _KNOCKED_TOGETHER))

    def work(first: int, steps: int, group: Indices) -> None:
        firsts, lengths = np.full((2, len(group)), [[first], [steps]])
        rows, at = np.divmod(np.arange(len(group) * steps), steps)
        nothing = np.zeros(len(rows), np.float32)
        holds = Holds(rows, at, group[rows], nothing, nothing)
        with rerun(model, data, firsts, lengths, states[group], holds=holds) as without:
            wanted = np.tile(scored[first : first + steps], len(group))
            bits, states[group] = score_batch(without, goal_of(OWN_TARGET), wanted, -math.log(2))
        totals[group] += bits.reshape(len(group), steps).sum(1)

    spans = [
        (first - min(data.step(first), _RUN_UP), last + 1)
        for first, last in stretches(positions, _RUN_UP)
    ]
    with progress_bar("knocking out", sum(b - a for a, b in spans), progress) as advance:
        for first, stop in spans:
            states[:] = path.state_before(first)
            while first < stop:
                t = int(positions[positions.searchsorted(first)])
                start = max(first, t - data.step(t))  # past the sequences with nothing to score
                steps = min(_KNOCKED_STEPS, stop - start)
                for_each(functools.partial(work, start, steps), groups, len(groups))
                advance(start + steps - first)
                first = start + steps
    return totals / len(positions)


@watched("ranking neurons")
def neurons(
    model: Model,
    data: Data | None = None,
    *,
    depth: int = 50,
    positions: Positions | None = None,
    max_positions: int | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> Neurons:
    """Rank the neurons by what it costs to lose them.

    Each is knocked out of the readout, and out of the dynamics; then the readout keeps only the
    best k. The ranking is by cost, so a neuron also counts for holding a rival output down.
    The command is ``satrnn analyse neurons``.

    Parameters
    ----------
    model : Model
        The network.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    depth : int, default=50
        How many symbols back to look: lags 0 to ``depth - 1``. At most 1,000.
    positions : list of int, mask, range or slice, optional
        The predictions to use. By default all.
    max_positions : int, optional
        Beyond so many positions, even stretches of them are used, and `sample` says so.
        By default 16,384, or fewer for a wide model.
    seed : int, default=0
        Fixes every random choice.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Neurons
        The `ranking`, the knockouts, the keep-k curves, and how concentrated the gradient is.

    See Also
    --------
    describe : What each neuron responds to.

    Examples
    --------
    >>> found = satrnn.analysis.neurons(satrnn.load(), positions=range(300))
    >>> best = found.ranking[:3]
    >>> best.tolist(), found.readout_knockout[best].round(2).tolist()  # bpc lost without each
    ([90, 97, 113], [0.12, 0.11, 0.09])
    """
    path, hidden = trajectory(model, data), model.hidden
    data, usual = (
        path.data,
        usual_size(readout_width(model), min(_USUAL_POSITIONS, _KNOCKOUT_WORK // hidden**3)),
    )
    chosen, sample = sampled(each_once(positions, data), max_positions, usual, _SHORTEST_STRETCH)
    check_size("the knockouts", len(chosen), 20 * hidden)
    states, targets = predictions(path, model, chosen)
    mass = census(model, data, depth=depth, positions=states.positions, progress=progress)
    shares = mass.gradient_mass / np.maximum(mass.gradient_mass.max(1, keepdims=True), 1e-300)
    knockouts = readout_knockouts(model, states, targets)
    constant = constant_neurons(model, path, states.positions)
    ranking, moving = np.lexsort((-knockouts, constant)), int(np.sum(~constant))
    sixteenths = moving * np.array([6, 8, 10, 12, 14, 15, 16]) // 16
    sizes = np.unique(np.minimum([0, 1, 2, 3, 5, 10, 15, 20, 30, *sixteenths], moving))

    def curve(order: Indices, filler: F32) -> F64:
        kept = (np.argsort(order) < sizes[:, None]) | constant
        costs = [readout_bits(model, np.where(k, states.h, filler), targets).mean() for k in kept]
        return np.array(costs)

    zeros = np.zeros(hidden, np.float32)
    shuffled = np.random.default_rng(checks.whole("seed", seed, 0)).permutation(hidden)
    shuffled = shuffled[np.argsort(constant[shuffled], kind="stable")]
    return Neurons(
        bpc=states.bpc,
        effective_neurons=shares.sum(1) ** 2 / np.maximum((shares**2).sum(1), 1),
        readout_knockout=knockouts,
        dynamics_knockout=_dynamics_knockouts(model, path, states.positions, progress),
        ranking=ranking,
        k=sizes,
        keep_top=curve(ranking, zeros),
        keep_top_mean=curve(ranking, states.h.mean(0, np.float64).astype(np.float32)),
        keep_random=curve(shuffled, zeros),
        constant=np.flatnonzero(constant),
        sample=sample,
        backend=BACKEND,
    )
