"""From states to scores: in the kernels, and in float64 where f32's range is not enough."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from satrnn._kernels import objective as objective_kernels
from satrnn._kernels.objective import score_states
from satrnn._kernels.packed_weights import compute_logits
from satrnn._util.arrays import F32, F64, Codes, Indices
from satrnn._util.progress import watched, while_busy
from satrnn._util.threads import for_each
from satrnn.core._model import Model
from satrnn.core.cache import cached
from satrnn.core.goal import LOGPROB, NEURON, ODDS, OWN, OWN_TARGET, Aim, goal_of
from satrnn.core.network import head, network
from satrnn.core.trajectory import Chunk, Trajectory

_SCORED_TOGETHER = 528
_LOGITS_TOGETHER = 1 << 19
_LOWEST_EXPONENT = -700  # below it exp underflows, which is slow


def scores(model: Model, aim: Aim, h: F32 | NDArray[np.int8], own: Codes, unit: float = 1.0) -> F64:
    """The score of each state h[i] over `unit`, where own[i] is its position's own target."""
    found, net, goal = np.empty(len(own)), network(model), goal_of(aim)
    starts = range(0, len(own), _SCORED_TOGETHER)

    def work(start: int) -> None:
        rows = slice(start, start + _SCORED_TOGETHER)
        states = h[rows].astype(np.float32, copy=False)
        score_states(net, goal, states, own[rows], unit, found[rows])

    with while_busy("reading out", len(own) * model.hidden * len(model.by)):
        for_each(work, starts, len(starts))
    return found


def readout_bits(
    model: Model, h: F32 | NDArray[np.int8], targets: Codes, aim: Aim = OWN_TARGET
) -> F64:
    """-log2 P(targets[i]) when the readout is given h[i]."""
    return scores(model, aim, h, targets, -math.log(2))


def chunk_bits(path: Trajectory, chunk: Chunk) -> F64:
    bits, own = np.empty(len(chunk.positions)), path.data.targets[chunk.positions]
    score_states(path.network, goal_of(OWN_TARGET), chunk.h, own, -math.log(2), bits)
    return bits


def slabs(model: Model, count: int) -> Iterator[slice]:
    """Rows in pieces whose logits take little memory, however many outputs there are."""
    size = max(_LOGITS_TOGETHER // len(model._outputs), 1)
    return (slice(first, first + size) for first in range(0, count, size))


def logits_of(model: Model, h: F32) -> F32:
    return compute_logits(network(model), h)


@watched("reading out")
def likeliest(model: Model, h: F32) -> Indices:
    return np.concatenate([logits_of(model, h[rows]).argmax(1) for rows in slabs(model, len(h))])


@cached
def wide_readout(model: Model) -> tuple[F64, F64]:
    Wy, by = head(model)
    return Wy.astype(np.float64), by.astype(np.float64)


def log_probabilities(model: Model, h: F32 | F64) -> F64:
    """ln P over the outputs for each row of h, in float64."""
    Wy, by = wide_readout(model)
    logits = h @ Wy.T + by
    logits -= logits.max(-1, keepdims=True)
    # Leaving the best output's 1 out of the sum keeps ln P exact where P is nearly 1.
    others = _exp(logits)
    others.flat[logits.argmax(-1).ravel() + np.arange(0, others.size, len(by))] = 0
    return logits - np.log1p(others.sum(-1, keepdims=True))


def _exp(logs: F64) -> F64:
    return np.exp(np.maximum(logs, _LOWEST_EXPONENT)) * (logs > _LOWEST_EXPONENT)


def _at(members: Indices) -> tuple[Indices, Indices]:
    """An index for members[row, i] in each row, several times as quick as take_along_axis."""
    return np.arange(len(members))[:, None], members


def _members(outputs: tuple[int, ...], own: Codes) -> Indices:
    """[row, i]: the outputs that are meant at each position."""
    if outputs == (OWN,):
        return own.astype(np.int64)[:, None]
    listed, mine = np.array(outputs), own[:, None]
    return np.where(listed >= 0, listed, np.where(listed == OWN, mine, 1 - mine))


def _pooled(logs: F64, members: Indices) -> F64:
    return np.asarray(np.logaddexp.reduce(logs[_at(members)], axis=1))


def _odds_against(logs: F64, targets: Indices) -> tuple[F64, F64]:
    """The pooled logit of all but the targets, and each one's share among them."""
    others = logs.copy()
    others[_at(targets)] = -np.inf
    top = others.max(1, keepdims=True)
    weights = _exp(others - top)
    total = weights.sum(1, keepdims=True)
    return (top + np.log(total))[:, 0], weights / total


def wide_scores(model: Model, aim: Aim, h: F32 | F64, own: Codes) -> F64:
    """`scores` in float64."""
    found = np.empty(len(h))
    Wy, by = wide_readout(model)
    for rows in slabs(model, len(h)):
        logs = log_probabilities(model, h[rows]) if aim.kind == LOGPROB else h[rows] @ Wy.T + by
        found[rows] = _pooled(logs, targets := _members(aim.targets, own[rows]))
        if aim.against:
            found[rows] -= _pooled(logs, _members(aim.against, own[rows]))
        if aim.kind == ODDS:
            found[rows] -= _odds_against(logs, targets)[0]
    return found


def output_gradient(model: Model, aim: Aim, h: F32 | F64, own: Codes) -> F64:
    """d score / d h for each row of h, in float64. For a neuron it is d z / d z."""
    gradient, (Wy, _) = np.zeros(h.shape), wide_readout(model)
    if aim.kind == NEURON:
        gradient[:, aim.targets[0]] = 1
        return gradient

    def mean_row(logs: F64, members: Indices) -> F64:
        """Their rows of Wy, weighted by their probabilities. A set is the same at each position."""
        if members.shape[1] == 1:
            return Wy[members[:, 0]]
        return _exp(logs[:, members[0]] - _pooled(logs, members)[:, None]) @ Wy[members[0]]

    for rows in slabs(model, len(h)):
        logs, targets = log_probabilities(model, h[rows]), _members(aim.targets, own[rows])
        gradient[rows] = mean_row(logs, targets)
        if aim.against:
            gradient[rows] -= mean_row(logs, _members(aim.against, own[rows]))
        if aim.kind == ODDS:
            gradient[rows] -= _odds_against(logs, targets)[1] @ Wy
        if aim.kind == LOGPROB:
            rivals = _exp(logs)
            rivals[_at(targets)] = 0
            gradient[rows] = rivals.sum(1, keepdims=True) * gradient[rows] - rivals @ Wy
    return gradient


def shift_scores(model: Model, aim: Aim, h: F32, shifts: F32, own: Codes) -> F64:
    """[row, j]: the score when the readout gets h[row, j] + shifts[row, j] for j alone."""
    found = np.empty(h.shape)
    objective_kernels.score_shifts(network(model), goal_of(aim), h, shifts, own, found)
    return found


def shift_costs(model: Model, h: F32, shifts: F32, own: Codes, aim: Aim = OWN_TARGET) -> F64:
    """The same, as extra bits."""
    bits = shift_scores(model, aim, h, shifts, own) / -math.log(2)
    return bits - readout_bits(model, h, own, aim)[:, None]
