cimport cython
from libc.stdint cimport int32_t, int64_t

from .aligned_buffer cimport AlignedMatrix
from .packed_weights cimport PackedWeights
from .sequence_batch cimport SequenceBatch
from .simd.table cimport BATCH_SIZE, Size


cdef struct BatchSlot:
    Size row, step, step_count
    Size next_start  # the next position at which a sequence begins
    Size next_override  # the row's next state override


@cython.final
cdef class BatchedForward:
    cdef PackedWeights weights
    cdef SequenceBatch data
    cdef const int64_t[::1] start_positions, lengths
    cdef const float[:, :] start_states
    cdef const int32_t[:, ::1] input_overrides
    cdef const int64_t[:, ::1] override_indices
    cdef const float[:, ::1] override_values
    cdef AlignedMatrix override_projections, z, h  # row i of z and h belongs to slots[i]
    cdef BatchSlot slots[BATCH_SIZE]
    cdef Size slot_count, next_row, overridden_step_count, override_count, next_override
    cdef Size overflow_position
    cdef double work_since_check
    cdef public bint allows_early_exit
    # Whether the slots may hold, and do hold, consecutive steps of the only row that is left.
    cdef public bint allows_blocking
    cdef bint is_blocked

    cdef Size advance(self) except -1 nogil
    cdef raise_if_overflowed(self)
    cdef record_states(self, const int64_t[::1] offsets, Size skipped_count, float* z, float* h)

    cdef inline Size get_position(self, Size slot) noexcept nogil:
        return self.start_positions[self.slots[slot].row] + self.slots[slot].step

    cdef inline void end_row(self, Size slot) noexcept nogil:
        """Make the current step the last one."""
        self.slots[slot].step_count = 0
