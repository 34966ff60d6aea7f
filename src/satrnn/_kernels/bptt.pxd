cimport cython
from libc.stdint cimport int32_t, int64_t

from .aligned_buffer cimport AlignedMatrix
from .packed_weights cimport PackedWeights
from .sequence_batch cimport SequenceBatch
from .simd.table cimport Size


@cython.final
cdef class BpttWorkspace:
    cdef PackedWeights weights
    cdef SequenceBatch data
    cdef const int32_t[::1] input_map, output_map
    cdef const int64_t[::1] start_positions, lengths
    cdef int32_t[::1] inputs, targets  # per row
    cdef int64_t[::1] offsets  # each step's first row, and the end
    cdef Size max_stream_count, stream_count, step_count
    cdef AlignedMatrix z, h, logits, delta, noise  # h has the streams' start states, then the rows
    # The gradient of the summed loss in nats, laid out like the weights' `parameters` and `by`.
    cdef AlignedMatrix gradient, by_gradient
    cdef float hardness, noise_scale, penalty

    cdef void select_rows(self, Size offset, Size window) noexcept nogil
    cdef void run_forward(self, const float* noise) noexcept nogil
    cdef double backpropagate_readout(self) noexcept nogil
    cdef void backpropagate_recurrence(self) noexcept nogil
    cdef void carry_states(self) noexcept nogil

    cdef inline Size count_rows(self, Size step) noexcept nogil:
        return self.offsets[step + 1] - self.offsets[step]

    cdef inline float* get_previous_h(self, Size step) noexcept nogil:
        return self.h.get_row(self.stream_count + self.offsets[step - 1] if step else 0)
