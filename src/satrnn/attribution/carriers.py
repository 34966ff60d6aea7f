"""Which neurons carry an erasure's effect to the output."""

import numpy as np

from satrnn._util.arrays import F32, F64, Codes
from satrnn.attribution.counterfactual import erased_states, quadrature
from satrnn.attribution.question import Question
from satrnn.core._model import Model
from satrnn.core.goal import NEURON, Aim
from satrnn.core.readout import output_gradient, wide_scores

_NODES = 8
_TOLERANCE = 1e-7  # of the score's change along a stretch, or of a nat
_HALVINGS = 40


def through_neurons(question: Question, t: int, lags: int) -> F64:
    """[lag, j]: the change that erasing the symbol makes to h[t, j], times the mean gradient of the
    score on the straight line between the two states. A lag's parts sum to its occlusion."""
    z, h = erased_states(question, t, np.eye(lags, dtype=bool))
    states = question.path.states(t, t + 1)
    if question.aim.kind == NEURON:
        return (states.z[t - states.origin] - z) * (
            np.arange(z.shape[1]) == question.aim.targets[0]
        )
    changes = states.h[t - states.origin] - h.astype(np.float64)
    own = question.data.targets[[t] * lags]
    return changes * mean_gradient(question.model, question.aim, h, changes, own)


def mean_gradient(model: Model, aim: Aim, first: F32, changes: F64, own: Codes) -> F64:
    """[row, j]: the score's mean gradient on the line from first[row] to first + changes.

    Large weights turn the softmax within a sliver of the line. So a stretch is halved until the
    gradient along it gives the score's change, which is known.
    """
    if aim.kind == NEURON:
        return output_gradient(model, aim, first, own)
    starts, (nodes, weights) = first.astype(np.float64), quadrature(_NODES)
    total, rows = np.zeros_like(starts), np.arange(len(starts))
    for halvings in range(_HALVINGS + 1):
        points = (starts + nodes[:, None, None] * changes).reshape(-1, model.hidden)
        gradients = output_gradient(model, aim, points, np.tile(own[rows], _NODES))
        means = np.tensordot(weights, gradients.reshape(_NODES, *starts.shape), 1)
        ends = wide_scores(model, aim, np.vstack([starts, starts + changes]), np.tile(own[rows], 2))
        parts, known = means * changes, ends[len(rows) :] - ends[: len(rows)]
        rough = np.abs(parts.sum(1) - known) > _TOLERANCE * (1 + np.abs(parts).sum(1))
        rough &= halvings < _HALVINGS
        np.add.at(total, rows[~rough], means[~rough] / 2**halvings)
        if not rough.any():
            break
        rows, changes = np.tile(rows[rough], 2), changes[rough] / 2
        starts = np.vstack([starts[rough], starts[rough] + changes])
        changes = np.tile(changes, (2, 1))
    return total
