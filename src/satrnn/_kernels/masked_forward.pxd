cimport cython
from libc.stdint cimport int32_t, uint8_t

from .aligned_buffer cimport AlignedMatrix
from .objective cimport ObjectiveKernel
from .packed_weights cimport PackedWeights
from .simd.table cimport Size


@cython.final
cdef class MaskedForward:
    cdef PackedWeights weights
    cdef ObjectiveKernel objective
    cdef const int32_t[::1] true_targets
    cdef Size pair_count, step_count, hidden_size, member_count
    cdef AlignedMatrix reference_z, reference_h, reference_logits, reference_seeds
    cdef AlignedMatrix base_z, z, logits
    cdef AlignedMatrix changes, trial_z, h, g, delta  # one row each
    cdef int[:, ::1] members  # [step, i]: its first member_counts[step] are in the set
    cdef int[::1] member_counts, outputs
    cdef uint8_t[::1] is_member
    cdef float[::1] flows
    cdef double work  # in multiply-adds, roughly

    cdef void toggle_node(self, Size node) noexcept nogil
    cdef void set_members(self, const uint8_t* is_member) noexcept nogil
    cdef void run_pair(self, Size pair, Size first_step, bint keep_states) noexcept nogil
    cdef double score_from_step(self, Size first_step) noexcept nogil
    cdef void compute_seed(self, Size pair, float* seed) noexcept nogil
    cdef double update_flows(self, bint use_secants) noexcept nogil
