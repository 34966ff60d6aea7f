"""The routing backbone: the neurons and edges that explanations keep using."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from satrnn._kernels import BACKEND
from satrnn._util import checks
from satrnn._util.arrays import Indices
from satrnn._util.progress import progress_bar, watched
from satrnn._util.statistics import spearman
from satrnn._util.threads import for_each
from satrnn.analysis._neurons import mean_shift_costs, predictions, readout_width
from satrnn.attribution._chains import Chains, search_chains
from satrnn.attribution.context import shares as context_shares
from satrnn.attribution.contrast import build_default_contrasts
from satrnn.attribution.default_reference import CLEAR_EFFECT
from satrnn.attribution.linearisation import tangent
from satrnn.attribution.question import Question, ask
from satrnn.causal.flip_tree import (
    NEURONS,
    SOURCES,
    STEPS_BACK,
    flip_factor,
    pushes_into,
    trace_routes,
)
from satrnn.causal.search import smallest_circuit
from satrnn.core._model import Model
from satrnn.core.constancy import constant_neurons
from satrnn.core.encoding import Data
from satrnn.core.positions import Positions, each_once
from satrnn.core.readout import readout_bits
from satrnn.core.result import Result
from satrnn.core.sampling import Sample, check_size, sampled, usual_size
from satrnn.core.trajectory import Chunk

if TYPE_CHECKING:
    from satrnn.display.view import View

BackboneMethod = Literal["gradient", "circuit"]


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Backbone(Result):
    """How often each neuron and edge is used by the predictions' chains and sign-flip trees.

    A tree is a display, not the whole: the last four figures say how much it shows.

    Attributes
    ----------
    n : int
        The number of predictions.
    method : str
        Where the chains come from: "gradient" or "circuit".
    constant : ndarray of int
        The neurons whose variation is small and has no effect. The trees leave them out.
    chain_neurons, tree_neurons : ndarray of shape (H,)
        Each neuron's uses by the heaviest chains, and by the trees.
    chain_edges, tree_edges : ndarray of shape (H, H)
        Each edge's uses by them, indexed ``[to, from]`` like Wh.
    first_neuron : ndarray of shape (H,)
        The number of trees that each neuron leads.
    weight_correlation : float
        A control: Spearman's correlation of the used edges' counts with their plain size in Wh.
    tree_share : float
        The share of all flip costs that a tree's neurons hold, on average.
    source_share : float
        The share of such a neuron's recurrent input that its three largest sources give.
    opposed_share : float
        The share of cases in which the largest source pushes against the neuron's sign.
    tree_bpc : float
        The bpc when the readout has only the tree's neurons and the constant ones.
    sample : Sample or None
        How many of the positions were used, if not all.
    backend : str
        The back end that computed it.
    """

    n: int
    method: str
    constant: Indices
    chain_neurons: Indices
    chain_edges: Indices
    tree_neurons: Indices
    tree_edges: Indices
    first_neuron: Indices
    weight_correlation: float
    tree_share: float
    source_share: float
    opposed_share: float
    tree_bpc: float
    sample: Sample | None
    backend: str

    def _view(self) -> View:
        from satrnn.display.views.analysis import backbone_view

        return backbone_view(self)


def _uses(paths: Indices, hidden: int) -> Indices:
    """Counts of the edges [to, from] of backward paths, with a last row for their neurons."""
    edges = (paths[:, :-1] * hidden + paths[:, 1:])[paths[:, 1:] >= 0]
    cells = np.append(edges, hidden * hidden + paths[paths >= 0])
    return np.bincount(cells, minlength=hidden * (hidden + 1)).reshape(-1, hidden)


def _gradient_chains(question: Question, chunk: Chunk, k: int) -> Iterator[Chains]:
    for t in chunk.positions.tolist():
        linear = tangent(question, t, question.data.lags(t, question.depth), chunk.states)
        yield search_chains(question, t, linear, k)


def _circuit_chains(question: Question, chunk: Chunk, k: int) -> Iterator[Chains]:
    evidence = context_shares(question, 0, chunk.positions)
    for row, t in enumerate(chunk.positions.tolist()):
        for pairs in build_default_contrasts(question, np.array([t]), evidence, [row], 0):
            if abs(pairs.effect) >= CLEAR_EFFECT:
                run = smallest_circuit(pairs, 0.9, 0, _EFFORT)[1]
                yield search_chains(question, t, run.linearisation(), k)


_EFFORT = 0.1  # of a single circuit's polishing, which finds nearly all of its gain
_USUAL_POSITIONS = {"gradient": 16_384, "circuit": 1024}
_METHODS = {"gradient": _gradient_chains, "circuit": _circuit_chains}


@watched("finding the backbone")
def backbone(
    model: Model,
    data: Data | None = None,
    *,
    depth: int = 50,
    k: int = 10,
    method: BackboneMethod = "gradient",
    positions: Positions | None = None,
    max_positions: int | None = None,
    progress: bool | None = None,
) -> Backbone:
    """Count the neurons and edges that the explanations of many predictions keep using.

    Each prediction gives its `k` heaviest chains, which are paths through one neuron a step, and
    its sign-flip tree: the five neurons whose negation in the readout (for a ReLU, whose silence)
    changes the cost most, each followed three steps back through its largest source.
    The command is ``satrnn analyse backbone``.

    Parameters
    ----------
    model : Model
        The network.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    depth : int, default=50
        How many symbols back to look: lags 0 to ``depth - 1``.
    k : int, default=10
        How many chains to take from each prediction. At most 1,000.
    method : {"gradient", "circuit"}, default="gradient"
        Take the gradient's chains, or those inside each prediction's default circuit and inside
        its `earlier` one.
    positions : list of int, mask, range or slice, optional
        The predictions to use. By default all.
    max_positions : int, optional
        Beyond so many positions, even stretches of them are used, and `sample` says so.
        By default 16,384, or fewer for a wide model; for circuits, 1,024.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Backbone
        The counts by neuron and by edge.

    See Also
    --------
    satrnn.chains : The heaviest chains of one prediction.
    satrnn.circuit : The circuit of one prediction.

    Examples
    --------
    >>> found = satrnn.analysis.backbone(satrnn.load(), positions=range(200, 400))
    >>> np.argsort(-found.chain_neurons)[:3].tolist()  # the busiest neurons
    [105, 101, 41]
    >>> found.chain_edges.shape
    (128, 128)
    """
    checks.one_of("method", method, get_args(BackboneMethod))
    question, hidden = ask(model, data, depth), model.hidden
    k = checks.whole("k", k, 1, 1000)
    usual = usual_size(readout_width(model), _USUAL_POSITIONS[method])
    chosen, sample = sampled(each_once(positions, question.data), max_positions, usual, 32)
    check_size("the trees", len(chosen), 36 * hidden + 500)
    states, targets = predictions(question.path, model, chosen)
    constant = constant_neurons(model, question.path, states.positions)
    costs = np.abs(mean_shift_costs(model, states.h, flip_factor(model), targets)) * ~constant
    moving = model.replace(Wh=model.Wh * ~constant) if constant.any() else model
    leaders = np.argsort(-costs, axis=1, kind="stable")[:, :NEURONS]
    counted = np.take_along_axis(costs, leaders, 1) > 0
    chains, lock = np.zeros((hidden + 1, hidden), np.int64), threading.Lock()
    routes = np.empty((*leaders.shape, STEPS_BACK + 1), np.int64)
    shares, opposed = np.zeros(leaders.shape), np.zeros(leaders.shape, bool)

    with progress_bar("tracing", len(leaders), progress) as advance:

        def work(chunk: Chunk) -> None:
            rows, times = chunk.rows, chunk.positions
            routes[rows] = trace_routes(moving, question.data, chunk.states, times, leaders[rows])
            pushes = pushes_into(moving, question.data, chunk.states, times, 0, leaders[rows])
            sizes = np.sort(np.abs(pushes))
            shares[rows] = sizes[..., -SOURCES:].sum(-1) / np.maximum(sizes.sum(-1), 1e-30)
            largest = np.take_along_axis(pushes, routes[rows][..., 1:2], -1)[..., 0]
            opposed[rows] = (
                np.sign(largest) * np.take_along_axis(states.h[rows], leaders[rows], 1) < 0
            )
            found = []
            for chains_here in _METHODS[method](question, chunk, k):
                found.append(chains_here)
                advance(0)
            deepest = max((len(some.alpha) for some in found), default=1)
            paths = np.full((len(found), k, deepest), -1)
            for block, some in zip(paths, found, strict=True):
                block[: len(some), : len(some.alpha)] = some._paths
            with lock:
                np.add(chains, _uses(paths.reshape(-1, deepest), hidden), out=chains)
            advance(len(times))

        back = max(question.depth - 1, STEPS_BACK)
        for_each(work, question.path.chunks(states.positions, 48, back, True), len(leaders))

    trees = _uses(routes[counted], hidden)
    edges = chains[:-1] + trees[:-1]
    alone = states.h * constant
    np.put_along_axis(alone, leaders, np.take_along_axis(states.h, leaders, 1), 1)
    held = np.take_along_axis(costs, leaders, 1).sum(1) / np.maximum(costs.sum(1), 1e-300)
    fed = counted & (routes[..., 1] >= 0)
    return Backbone(
        n=len(leaders),
        method=method,
        constant=np.flatnonzero(constant),
        chain_neurons=chains[-1],
        chain_edges=chains[:-1],
        tree_neurons=trees[-1],
        tree_edges=trees[:-1],
        first_neuron=np.bincount(leaders[counted[:, 0], 0], minlength=hidden),
        weight_correlation=spearman(edges[edges > 0], np.abs(model.Wh)[edges > 0]),
        tree_share=float(held.sum() / (counted[:, 0].sum() or np.nan)),
        source_share=float(shares[fed].sum() / (fed.sum() or np.nan)),
        opposed_share=float(opposed[fed].sum() / (fed.sum() or np.nan)),
        tree_bpc=float(readout_bits(model, alone, targets).mean()),
        sample=sample,
        backend=BACKEND,
    )
