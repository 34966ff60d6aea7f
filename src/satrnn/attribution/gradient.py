"""Input x gradient.

1. The kernel steps a chunk of positions back together in f32, rescaling as it goes.
2. It names the positions where f32's range may have lost a faint path.
3. Those are redone in float64. A sparse network starts there, since it is no slower.
"""

import numpy as np

from satrnn._kernels.gradient_float64 import SparseRecurrence, compute_gradients_float64
from satrnn._kernels.input_gradient import compute_input_gradients, compute_seeds
from satrnn._kernels.state_buffer import StateBuffer
from satrnn._util.arrays import F64, Indices
from satrnn._util.errors import RangeError
from satrnn._util.messages import Parameter
from satrnn.attribution.question import Question
from satrnn.core._model import Model
from satrnn.core.cache import cached
from satrnn.core.goal import NEURON, goal_of
from satrnn.core.network import gate_of
from satrnn.core.readout import output_gradient

_SPARSE = 0.125  # the share of Wh that is not zero


def fill_gradients(
    question: Question,
    states: StateBuffer,
    positions: Indices,
    alpha: F64,
    gradient: F64 | None = None,
    masses: F64 | None = None,
) -> None:
    """Set alpha[row, lag], and if given gradient[row, lag, j]. All arrays must come in as zeros.

    masses[2, lag, j] gets the sums over the rows of |gradient| and of |per-neuron alpha|.
    """
    inputs, exact = question.columns.for_kernels, question.convention == "exact"
    # A sequence must get the same bits alone as among others, so only a text takes short cuts.
    is_text, goal = not question.path.data.unit, goal_of(question.aim)
    if is_text and len(positions) > 1 and share_of_weights(question.model) <= _SPARSE:
        _fill_in_float64(question, states, positions, alpha, gradient, masses)
        return
    rows = compute_input_gradients(
        inputs, goal, exact, states, positions, alpha, gradient, masses, is_text
    )
    if not rows:
        return
    if masses is not None:  # the sums include the rows that went wrong, so they are taken afresh
        masses[:], sound = 0, np.delete(positions, rows)
        if len(sound):
            fill_gradients(question, states, sound, np.zeros_like(alpha), masses=masses)
    redone = np.zeros((len(rows), alpha.shape[1]))
    wide = None if gradient is None else np.zeros((len(rows), *gradient.shape[1:]))
    _fill_in_float64(question, states, positions[rows], redone, wide, masses)
    alpha[rows] = redone
    if gradient is not None:
        gradient[rows] = wide


@cached
def share_of_weights(model: Model) -> float:
    return np.count_nonzero(model.Wh) / model.Wh.size


@cached
def wide_recurrence(model: Model) -> F64:
    return model.Wh.astype(np.float64)


@cached
def _wiring(model: Model) -> SparseRecurrence:
    return SparseRecurrence(model.Wh)


def _fill_in_float64(
    question: Question,
    states: StateBuffer,
    t: Indices,
    alpha: F64,
    gradient: F64 | None,
    masses: F64 | None,
) -> None:
    model, data = question.model, question.data
    first = int(t[0]) + 1 - data.lags(int(t[0]), alpha.shape[1])
    gates = gate_of(model, states.z[first - states.origin : t[-1] + 1 - states.origin])
    how = question.columns.for_kernels, goal_of(question.aim), question.convention == "exact"
    seeds, unsure = compute_seeds(*how[:2], states, t)
    for row, time in zip(np.flatnonzero(unsure), t[unsure, None], strict=True):
        # One by one, so that a position's bits do not depend on its company.
        h = states.h[time - states.origin]
        seeds[row] = output_gradient(model, question.aim, h, data.targets[time])[0]
    compute_gradients_float64(
        _wiring(model), *how, data.tape, t, seeds, gates, first, alpha, gradient, masses
    )
    if not np.isfinite(alpha).all():
        lag, row = np.argwhere(~np.isfinite(alpha.T))[0]
        raise RangeError(
            t"the gradient at position {data.where(int(t[row]))} grows past float64's range at "
            t"lag {lag}; use {Parameter('depth', int(lag))} or less"
        )


def split_by_neuron(
    question: Question, states: StateBuffer, positions: Indices, gradient: F64, out: F64
) -> None:
    """out[row, lag, j]: the part of alpha that enters through neuron j. May alias `gradient`."""
    data = question.data
    reach = np.minimum(data.steps(positions) + 1, gradient.shape[1]).tolist()
    first, stop = int(positions[0]) + 1 - reach[0], int(positions[-1]) + 1
    columns = question.columns.of_symbol[data.inputs[first:stop]]
    entry = columns.astype(np.float64)
    if question.convention == "exact":
        entry *= gate_of(question.model, states.z[first - states.origin : stop - states.origin])
    for row, (t, lags) in enumerate(zip((positions - first).tolist(), reach, strict=True)):
        np.multiply(gradient[row, 1:lags], entry[t - lags + 1 : t][::-1], out=out[row, 1:lags])
        # A neuron's pre-activation lies before its own gate.
        out[row, 0] = gradient[row, 0] * (columns if question.aim.kind == NEURON else entry)[t]
