"""Attribution by changing one symbol's input and running the model again.

1. Each source position gets a changed input: the baseline (occlusion) or another symbol's column
   (substitution). Integrated gradients move it from the baseline to the symbol in steps.
2. A batch of sources is rerun for up to `depth` steps, and each prediction on the way is scored.
"""

import bisect
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from satrnn._kernels import BATCH_ROW_COUNT
from satrnn._kernels.early_exit import LOOKAHEAD_STEP_COUNT
from satrnn._kernels.jvp import add_directional_derivatives
from satrnn._kernels.perturbation_metrics import PerturbationScorer
from satrnn._kernels.state_buffer import StateBuffer
from satrnn._util import checks
from satrnn._util.arrays import F32, F64, Codes, Indices, Mask
from satrnn._util.errors import InputError, RangeError
from satrnn._util.messages import Parameter
from satrnn._util.progress import silently
from satrnn._util.threads import for_each
from satrnn.attribution.question import Question
from satrnn.core.encoded import Encoded
from satrnn.core.goal import goal_of
from satrnn.core.positions import Chosen, as_indices
from satrnn.core.rerun import Swaps, rerun
from satrnn.core.vocabulary import Symbol

Method = Literal["gradient", "occlusion", "substitution", "integrated", "context"]
METHODS = get_args(Method)
_INTEGRATED_ROWS = 384  # sources x points on their paths, in one rerun
_KEPT_LOGITS = 1 << 20  # a batch keeps the original logits of about as many positions as sources


class Change(NamedTuple):
    """How a source's input is changed."""

    method: Method
    replacement: int | None = None
    seed: int = 0
    steps: int = 32


def change_for(
    question: Question, method: Method, replacement: Symbol | None, seed: int, steps: int | None
) -> Change | None:
    """The checked options of a method; None for the gradient, which changes nothing."""
    checks.one_of("method", method, METHODS)
    if replacement is not None and method != "substitution":
        checks.only_with(t"{Parameter('method', 'substitution')}", replacement=replacement)
    if steps is not None and method != "integrated":
        checks.only_with(t"{Parameter('method', 'integrated')}", steps=steps)
    if method == "gradient":
        return None
    if question.convention != "exact":
        raise InputError(
            t"{Parameter('convention', 'paper')} is a kind of gradient, and has no {method} form"
        )
    if method in ("substitution", "context") and question.baseline != "zero":
        raise InputError(t"{method} erases no symbol, so it has no {Parameter('baseline')}")
    find = question.data.vocabulary.find
    symbol = None if replacement is None else find("replacement", replacement)
    change = Change(method, symbol, checks.whole("seed", seed, 0))
    return change if steps is None else change._replace(steps=checks.whole("steps", steps, 1, 4096))


class Effects(NamedTuple):
    """Arrays of [position, lag], which come in as zeros."""

    alpha: F64
    kl: F64
    sign_changes: NDArray[np.int32]
    residual: F64 | None

    @classmethod
    def zeros(cls, shape: tuple[int, int], change: Change) -> Effects:
        residual = np.zeros(shape) if change.method == "integrated" else None
        return cls(np.zeros(shape), np.zeros(shape), np.zeros(shape, np.int32), residual)


class Batch(NamedTuple):
    sources: Indices
    lengths: Indices  # from each source to the last chosen position that it reaches
    rows: slice  # of the chosen positions: those that the sources reach
    positions: Indices
    states: StateBuffer

    @property
    def finished(self) -> int:
        """The positions whose last source is in this batch."""
        return int(np.count_nonzero(self.positions <= self.sources[-1]))


def batches(question: Question, chosen: Chosen, size: int) -> Iterator[Batch]:
    """Every source within `depth` of a chosen position of its sequence. `chosen` has no repeats.

    With tanh, its states go on for as long as the kernels may follow a rerun's difference.
    """
    ahead = LOOKAHEAD_STEP_COUNT * (question.model.activation == "tanh")
    data, source, depth = question.data, 0, question.depth
    while (first := bisect.bisect_left(chosen, source)) < len(chosen):
        source = max(source, int(chosen[first]) + 1 - data.lags(int(chosen[first]), depth))
        sources = np.arange(source, min(source + size, len(data)))
        stops = np.minimum(sources + depth, data.ends[data.sequences_of(sources)])
        rows = slice(first, bisect.bisect_left(chosen, stops[-1]))
        positions = as_indices(chosen[rows])
        reached = positions.searchsorted(stops) - 1
        lengths = np.where(reached >= 0, positions[reached] + 1 - sources, 0)
        states = question.path.states(source, min(int(positions[-1]) + 1 + ahead, len(data)))
        yield Batch(sources[lengths > 0], lengths[lengths > 0], rows, positions, states)
        source += size


def substitutes(data: Encoded, change: Change, sources: Indices) -> Codes:
    """The symbol put in at each source: the given one, or another drawn from the data.

    A draw depends on the seed and the position alone, so a sweep agrees with a single call.
    """
    if change.replacement is not None:
        return np.full(len(sources), change.replacement, np.int32)
    if np.count_nonzero(data.counts) < 2:
        raise InputError(
            t"the data has no other {data.noun} to draw; name one with {Parameter('replacement')}"
        )
    bits = np.random.PCG64(change.seed).advance(int(sources[0]))
    uniforms = np.random.Generator(bits).random(sources[-1] + 1 - sources[0])[sources - sources[0]]
    # Number the data's positions by symbol, and draw from those that hold another one.
    order, own = data.vocabulary.by_name, data.inputs[sources]
    ends, starts = np.cumsum(data.counts[order]), np.empty_like(data.counts)
    starts[order] = ends - data.counts[order]
    draws = (uniforms * (len(data) - data.counts[own])).astype(np.int64)
    draws += np.where(draws >= starts[own], data.counts[own], 0)
    return order[ends.searchsorted(draws, "right")]


def _each(rows: int) -> Codes:
    """For `Swaps`: every row has a first input of its own."""
    return np.arange(rows, dtype=np.int32)[:, None]


def _fill(
    question: Question, change: Change, batch: Batch, out: Effects, by_neuron: bool
) -> F32 | None:
    """Set the entries of `out` that belong to this batch's sources. Its rows are `batch.rows`."""
    model, data, sources = question.model, question.data, batch.sources
    original = PerturbationScorer(goal_of(question.aim), batch.states, sources[0], batch.positions)
    starts, each = batch.states.gather_previous_states(sources), _each(len(sources))
    swaps = Swaps(0 * each, question.columns.baseline[None])
    if change.method == "substitution":
        swaps = Swaps(each, model.Wx.T[substitutes(data, change, sources)])
    with rerun(model, data, sources, batch.lengths, starts, swaps) as changed:
        effect = out.alpha if out.residual is None else out.residual
        flips = original.measure_effects(changed, effect, out.kl, out.sign_changes, by_neuron)
    if change.method == "integrated":
        nodes, weights = quadrature(change.steps)
        together = max(_INTEGRATED_ROWS // len(sources), 1)
        for first in range(0, len(nodes), together):
            node, row = np.divmod(
                np.arange(len(nodes[first:][:together]) * len(sources)), len(sources)
            )
            directions = question.columns.of_symbol[data.inputs[sources[row]]]
            shares = nodes[first + node, None].astype(np.float32)
            between = Swaps(_each(len(row)), question.columns.baseline + shares * directions)
            with rerun(
                model, data, sources[row], batch.lengths[row], starts[row], between
            ) as changed:
                add_directional_derivatives(
                    original, changed, directions, weights[first + node], out.alpha
                )
    return flips


@functools.lru_cache(4)
def quadrature(steps: int) -> tuple[F64, F64]:
    """Gauss-Legendre nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(steps)
    return (nodes + 1) / 2, weights / 2


def effects(
    question: Question,
    change: Change,
    chosen: Chosen,
    advance: Callable[[int], object] = silently,
    flipped: F64 | None = None,
) -> Effects:
    """The effects at distinct, ascending positions.

    flipped[lag, H], if given, gains each neuron's count of changed signs.
    """
    found = Effects.zeros((len(chosen), question.depth), change)
    lock = threading.Lock()

    def work(batch: Batch) -> None:
        rows = Effects(*(None if array is None else array[batch.rows] for array in found))  # type: ignore[arg-type]
        counts = _fill(question, change, batch, rows, flipped is not None)
        if flipped is not None and counts is not None:
            with lock:
                np.add(flipped, counts, out=flipped)
        advance(batch.finished)

    # Larger batches waste less at their edges, but there must be enough to share out.
    most = min(max(_KEPT_LOGITS // (BATCH_ROW_COUNT * len(question.data.outputs)), 1), 16)
    size = BATCH_ROW_COUNT * min(max(len(chosen) // 768, 2), most)
    threads = len(chosen) + question.depth
    if len(chosen) == 1:  # one position is worth sharing out only if it is slow
        slow = change.method == "integrated" or question.depth * question.model.hidden > 10_000
        size, threads = (12, threads) if slow else (96, 1)
    for_each(work, batches(question, chosen, size), threads)
    if found.residual is not None:
        if not np.isfinite(found.alpha).all():
            raise RangeError(
                t"an integrated gradient grows past float64's range; lower {Parameter('depth')}"
            )
        np.subtract(found.alpha, found.residual, out=found.residual)  # it held the occlusions
    return found


def erased_states(question: Question, t: int, erased: Mask) -> tuple[F32, F32]:
    """z and h at t, for each row of erased[row, lag], which marks the symbols to erase together."""
    rows, lags = erased.shape
    firsts, lengths = np.full((2, rows), [[t + 1 - lags], [lags]])
    start = question.path.state_before(t + 1 - lags)
    starts = np.broadcast_to(start, (rows, len(start)))
    swaps = Swaps(erased[:, ::-1].astype(np.int32, order="C") - 1, question.columns.baseline[None])
    with rerun(question.model, question.data, firsts, lengths, starts, swaps) as changed:
        return changed.compute_states(lags - 1)
