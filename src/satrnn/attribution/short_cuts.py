"""Alpha alone, with less work: past closed gates, or by meeting in a sequence's middle."""

import numpy as np

from satrnn._kernels.gradient_pruning_bound import PruningBounds
from satrnn._kernels.mixed_mode_gradient import MixedModeGradient
from satrnn._kernels.pruned_gradient import PrunedGradient
from satrnn._kernels.state_buffer import StateBuffer
from satrnn._util.arrays import F64, Indices
from satrnn.attribution.gradient import fill_gradients, share_of_weights
from satrnn.attribution.question import Question
from satrnn.core._model import Model
from satrnn.core.cache import cached
from satrnn.core.goal import NEURON, goal_of
from satrnn.core.network import network
from satrnn.core.positions import Chosen

_DENSE = 0.9  # of Wh; with more zeros some path mostly depends on a closed gate alone
_JUDGED = 64  # steps
_KEPT_MARGIN = 10.5  # |z| so far above a step's least gives 2^-30 of its gate, which is rarely kept
_F32_MARGIN = 43.5


def fill_alpha(
    question: Question, states: StateBuffer, positions: Indices, alpha: F64, skipping: bool
) -> None:
    """`fill_gradients` does what a short cut leaves undone."""
    inputs, goal = question.columns.for_kernels, goal_of(question.aim)
    if skipping:
        lanes = min(alpha.shape)
        left = PrunedGradient(inputs, goal, states, _routes(question.model), lanes).fill_alpha(
            positions, alpha
        )
    elif question.data.unit and _passes_every_gate(question):
        left = MixedModeGradient(inputs, goal, states).fill_alpha(positions, alpha)
    else:
        fill_gradients(question, states, positions, alpha)
        return
    if left.any():
        others = np.zeros((np.count_nonzero(left), alpha.shape[1]))
        fill_gradients(question, states, positions[left], others)
        alpha[left] = others


def _passes_every_gate(question: Question) -> bool:
    return question.convention == "exact" and question.aim.kind != NEURON


@cached
def _routes(model: Model) -> PruningBounds:
    return PruningBounds(network(model))


@cached
def _may_close_gates(model: Model) -> bool:
    widest = (np.abs(model.Wh).sum(1) + np.abs(model.Wx + model.bh[:, None]).max(1)).max()
    can_close = model.activation == "relu" or widest > 1.5 * _KEPT_MARGIN
    return bool(can_close and share_of_weights(model) >= _DENSE)


def skipping_pays(question: Question, chosen: Chosen) -> bool:
    """Judged on the first steps. A sequence never skips: its bits would depend on its company."""
    model, depth, first = question.model, question.depth, int(chosen[0])
    if len(chosen) < _JUDGED or question.data.unit or not _passes_every_gate(question):
        return False
    if not _may_close_gates(model) or question.columns.for_kernels.weight_underflow_bound:
        return False
    states = question.path.states(first + 1 - question.data.lags(first, depth), first + _JUDGED)
    z = states.z[first - states.origin :][_JUDGED // 2 : _JUDGED : 4]
    if model.activation == "relu":
        open_gates, is_beyond_f32 = np.count_nonzero(z > 0), False
    else:
        margins = np.abs(z)
        open_gates = np.count_nonzero(margins < margins.min(1, keepdims=True) + _KEPT_MARGIN)
        is_beyond_f32 = bool(margins.max(1).min() > _F32_MARGIN)
    # Multiply-adds for each time: ranking the gates and picking the weights count as some too.
    skipping = (open_gates / len(z)) ** 2 * (depth + 40) + 500 * model.hidden + 40_000
    passing = depth * len(chosen) / (int(chosen[-1]) + 1 - first)
    return bool(skipping < passing * model.hidden * (model.hidden + 32) * (1 + 4 * is_beyond_f32))
