"""The sign kernel's tables of partial sums, with a proven bound on their error."""

import numpy as np

from satrnn._kernels.boolean_step import BooleanAutomaton
from satrnn._kernels.dispatch import SHORT_LANE_COUNT
from satrnn._kernels.packed_weights import PackedWeights
from satrnn._util.errors import LimitError

MAX_HIDDEN = 4096  # the tables take 8 H^2 bytes
_LARGEST = 32_767


def build_automaton(network: PackedWeights) -> BooleanAutomaton:
    lanes, hidden, symbols = SHORT_LANE_COUNT, network.hidden_size, network.symbol_count
    if hidden > MAX_HIDDEN:
        raise LimitError(f"the Boolean automaton takes up to {MAX_HIDDEN} neurons")
    width, weights = -(-hidden // (4 * lanes)) * 4 * lanes, network.stacked
    Wh, (Wx, bh) = np.zeros((width, width)), np.zeros((2, width, symbols))
    Wx[:hidden], Wh[:hidden, :hidden] = weights[:symbols].T, weights[symbols : symbols + hidden]
    bh[:hidden] = weights[symbols + hidden, :, None]
    reach = np.abs(Wh).sum(1) + (np.abs(Wx) + np.abs(bh)).max(1)

    # Each neuron's sums fill the 16 bits, less room for their rounding and for the bound.
    scale = (_LARGEST - width // 4 - 8) / np.where(reach > 0, reach, 1)
    binary = 2.0 ** np.floor(np.log2(scale))
    exact = np.all(np.hstack([Wh, Wx, bh]) * binary[:, None] % 1 == 0, axis=1)
    scale = np.where(exact, binary, scale)[:, None]

    # sums[out block, in block, lane, nibble, neuron]; a set bit v means that neuron is -1.
    signs = 1.0 - 2 * (np.arange(16)[:, None] >> np.arange(4) & 1)
    sums = np.empty((width // (4 * lanes), width // (4 * lanes), lanes, 16, 4 * lanes), np.int16)
    drives = (Wx + bh) * scale
    errors = np.abs(drives - np.rint(drives)).max(1)
    for out, rows, error in zip(
        sums, np.split(Wh * scale, len(sums)), np.split(errors, len(sums)), strict=True
    ):
        partial = signs @ rows.reshape(len(rows), -1, 4, lanes).transpose(1, 3, 2, 0)
        out[:] = np.rint(partial)
        error += np.abs(partial - out).max(2).sum((0, 1))
    # The 1e-6 covers the float64 arithmetic above, whose errors are below 1e-8 of a unit.
    bounds = np.where(exact, 0, np.ceil(errors + 1e-6)).astype(np.int16)
    # Summing n terms in f32, in any order, errs by under n 2^-24 of their absolute sum. The
    # spare terms cover the step that negates one input.
    float_bounds = np.where(exact, 0, (hidden + 8) * 2.0**-24 * 1.01 * reach + 2.0**-149)
    return BooleanAutomaton(
        network,
        sums,
        np.ascontiguousarray(np.rint(drives).T, np.int16),
        bounds,
        float_bounds[:hidden].astype(np.float32),
    )
