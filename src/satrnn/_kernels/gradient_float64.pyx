"""Input x gradient in float64, over the non-zero weights alone.

It serves the positions where f32's range may have lost a small path, and sparse networks, where it
mostly would. The mathematics is that of input_gradient.pyx.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t

from .dispatch cimport simd
from .input_gradient cimport GradientInputs
from .interrupts cimport check_interrupt
from .objective cimport NEURON, ObjectiveKernel
from .sequence_batch cimport SequenceBatch
from .simd.table cimport FLOAT64_BATCH_SIZE, Size, SparseMatrix

import numpy as np


@cython.final
cdef class SparseRecurrence:
    """Wh in compressed sparse columns."""

    cdef const int64_t[::1] column_ends
    cdef const int32_t[::1] rows
    cdef const float[::1] values
    cdef SparseMatrix matrix

    def __init__(self, Wh):
        columns, rows = np.nonzero(Wh.T)
        self.column_ends = np.cumsum(np.bincount(columns, minlength=len(Wh)))
        # The extra entry gives a matrix of zeros an address too.
        self.rows = np.pad(rows, (0, 1)).astype(np.int32)
        self.values = np.pad(Wh[rows, columns], (0, 1))
        self.matrix = SparseMatrix(len(Wh), &self.column_ends[0], &self.rows[0], &self.values[0])


def compute_gradients_float64(
    SparseRecurrence recurrence, GradientInputs inputs, ObjectiveKernel objective, bint is_exact,
    SequenceBatch data, const int64_t[::1] positions, const double[:, ::1] seeds,
    const double[:, ::1] derivatives, Size origin, double[:, ::1] alpha, double[:, :, ::1] gradient,
    double[:, :, ::1] masses,
):
    """As compute_input_gradients, from the gradients at lag 0 and the derivatives from `origin` on.

    Where float64's range is not enough either, alpha is not finite.
    """
    cdef Size first = 0, count, lag, r, j, t, hidden_size = seeds.shape[1]
    cdef Size lag_counts[FLOAT64_BATCH_SIZE]
    cdef const double* derivative_rows[FLOAT64_BATCH_SIZE]
    cdef const float* columns[FLOAT64_BATCH_SIZE]
    cdef double totals[FLOAT64_BATCH_SIZE]
    cdef double[:, ::1] g, delta
    g, delta = np.zeros((2, hidden_size, FLOAT64_BATCH_SIZE))
    cdef const double[::1] ones = np.ones(hidden_size)
    cdef double work_since_check = 0
    with nogil:
        while first < positions.shape[0]:
            count = min(<Size> FLOAT64_BATCH_SIZE, positions.shape[0] - first)
            for r in range(FLOAT64_BATCH_SIZE):
                lag_counts[r] = data.find_step(positions[first + r]) + 1 if r < count else 0
                derivative_rows[r], columns[r] = &ones[0], inputs.columns.data
                for j in range(hidden_size):
                    g[j, r] = seeds[first + r, j] if r < count else 0
            for lag in range(alpha.shape[1]):
                for r in range(count):
                    t = positions[first + r] - lag
                    if lag < lag_counts[r]:
                        columns[r] = inputs.columns.get_row(data.inputs[t])
                        if lag or objective.kind != NEURON:  # z comes before its own activation
                            derivative_rows[r] = &derivatives[t - origin, 0]
                    elif lag == lag_counts[r]:
                        for j in range(hidden_size):
                            g[j, r] = 0
                simd.attribute_float64(
                    hidden_size, &g[0, 0], derivative_rows, columns, is_exact, &delta[0, 0], totals,
                    NULL if masses is None else &masses[0, lag, 0],
                    NULL if masses is None else &masses[1, lag, 0],
                )
                for r in range(count):
                    alpha[first + r, lag] = totals[r]
                    for j in range(0 if gradient is None else hidden_size):
                        gradient[first + r, lag, j] = g[j, r]
                check_interrupt(
                    &work_since_check, 32.0 * (recurrence.rows.shape[0] + 8 * hidden_size)
                )
                if lag + 1 == alpha.shape[1] or not simd.backward_float64(
                    recurrence.matrix, &delta[0, 0], &g[0, 0]
                ):
                    break
            first += count
