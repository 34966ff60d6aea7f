cimport cython

from .aligned_buffer cimport AlignedMatrix
from .packed_weights cimport PackedWeights
from .sequence_batch cimport SequenceBatch
from .simd.table cimport Size


@cython.final
cdef class StateBuffer:
    cdef PackedWeights weights
    cdef SequenceBatch data
    cdef readonly Size origin, capacity, state_count, derivative_count
    cdef AlignedMatrix z_rows, h_rows, derivative_rows

    cdef compute_states(self, Size first, Size stop)
    cdef void run_steps(self, Size first, Size count) noexcept nogil
    cdef accept_states(self, Size stop)

    cdef inline float* get_z(self, Size t) noexcept nogil:
        return self.z_rows.get_row(t - self.origin)

    cdef inline float* get_h(self, Size t) noexcept nogil:
        return self.h_rows.get_row(t - self.origin + 1)

    cdef inline float* get_previous_h(self, Size t) noexcept nogil:
        if t == self.origin or self.data.find_step(t):
            return self.get_h(t - 1)
        return self.weights.h0.data

    cdef inline float* get_derivatives(self, Size t) noexcept nogil:
        return self.derivative_rows.get_row(t - self.origin)
