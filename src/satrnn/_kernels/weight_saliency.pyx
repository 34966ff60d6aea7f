"""How much each weight contributes to one prediction: weight x derivative, at its largest use.

    Wx[j, x]:  |Wx[j, x] delta_d[j]|               over the lags d that read x
    Wh[i, j]:  |delta_d[i] Wh[i, j] h[t-d-1, j]|   over all lags
    Wy[o, j]:  |(1[o = y] - P(o)) Wy[o, j] h[t, j]|
"""

cimport cython
from libc.math cimport exp, fabs
from libc.stdint cimport int64_t

from .aligned_buffer cimport AlignedMatrix, copy_floats
from .dispatch cimport simd
from .objective cimport compute_row_terms, differentiate_logprob
from .packed_weights cimport PackedWeights
from .simd.table cimport Size
from .state_buffer cimport StateBuffer

import numpy as np


cdef inline double get_derivative_float64(StateBuffer states, Size t, Size j) noexcept nogil:
    """The stored derivative, or tanh's asymptote where that has underflowed."""
    cdef double derivative = states.get_derivatives(t)[j]
    if derivative > 0 or states.weights.layer.is_relu:
        return derivative
    return 4 * exp(-2 * fabs(states.get_z(t)[j]))


@cython.final
cdef class SaliencyMaxima:
    """Each weight's largest saliency so far."""

    cdef AlignedMatrix rows
    cdef readonly object stacked  # laid out like PackedWeights.stacked

    def __init__(self, PackedWeights weights):
        self.rows = AlignedMatrix(weights.parameters.row_count, weights.width)
        self.stacked = self.rows.array[:, :weights.hidden_size]


def count_salient_weights(
    StateBuffer states, const int64_t[::1] positions, const double[:, :, ::1] gradient,
    const float[:, ::1] thresholds, int64_t[:, :, ::1] counts, SaliencyMaxima maxima,
):
    """counts[row, matrix, level] += the weights of Wx, Wh and Wy above thresholds[row, level]."""
    cdef PackedWeights weights = states.weights
    cdef Size depth = gradient.shape[1], width = weights.width, level_count = thresholds.shape[1]
    cdef AlignedMatrix delta = AlignedMatrix(depth, width), magnitudes = AlignedMatrix(depth, width)
    cdef AlignedMatrix uses = AlignedMatrix(4, width)
    cdef AlignedMatrix logits = AlignedMatrix(1, weights.logit_width)
    cdef Size row, t, lag, lag_count, other_lag, i, j, symbol
    cdef int64_t[::1] last_rows = np.full(weights.symbol_count, -1)  # the last to read each symbol
    cdef double value, factor
    cdef const float* previous
    with nogil:
        for row in range(positions.shape[0]):
            t = positions[row]
            lag_count = min(depth, states.data.find_step(t) + 1)
            for lag in range(lag_count):
                previous = states.get_previous_h(t - lag)
                for j in range(weights.hidden_size):
                    value = fabs(gradient[row, lag, j]) * get_derivative_float64(states, t - lag, j)
                    delta.get_row(lag)[j] = min(value, 1e30) if value > 1e-30 else 0.0
                    magnitudes.get_row(lag)[j] = fabs(previous[j])

            for lag in range(lag_count):
                symbol = states.data.inputs[t - lag]
                if last_rows[symbol] == row:
                    continue
                last_rows[symbol] = row
                copy_floats(delta.get_row(lag), uses.data, width)
                for other_lag in range(lag + 1, lag_count):
                    if states.data.inputs[t - other_lag] == symbol:
                        simd.raise_to_max(delta.get_row(other_lag), uses.data, width)
                simd.count_salient(
                    uses.data, weights.wx + symbol * width, width, &thresholds[row, 0], level_count,
                    &counts[row, 0, 0], maxima.rows.get_row(symbol),
                )

            for i in range(weights.hidden_size):
                if i % 4 == 0:
                    simd.find_max_uses(delta.data + i, magnitudes.data, lag_count, width, uses.data)
                simd.count_salient(
                    uses.get_row(i % 4), weights.wh + i * width, width, &thresholds[row, 0],
                    level_count, &counts[row, 1, 0], maxima.rows.get_row(weights.symbol_count + i),
                )

            weights.compute_logits(states.get_h(t), width, logits.data, 1, True)
            symbol = states.data.targets[t]
            factor = differentiate_logprob(
                logits.data, symbol, compute_row_terms(logits.data, logits.width, symbol)
            )
            for i in range(weights.output_count):
                value = fabs(logits.data[i] * factor)
                copy_floats(states.get_h(t), uses.data, width)
                simd.scale_row(uses.data, value if value > 1e-30 else 0.0, width)
                simd.count_salient(
                    uses.data, weights.wy + i * width, width, &thresholds[row, 0], level_count,
                    &counts[row, 2, 0],
                    maxima.rows.get_row(weights.symbol_count + weights.hidden_size + 1 + i),
                )
