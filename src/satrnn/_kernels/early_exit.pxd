cimport cython
from libc.stdint cimport int64_t

from .aligned_buffer cimport AlignedMatrix
from .batched_forward cimport BatchedForward
from .simd.table cimport Size
from .state_buffer cimport StateBuffer


@cython.final
cdef class EarlyExitCheck:
    cdef StateBuffer original
    cdef AlignedMatrix scratch
    cdef int[::1] neurons
    cdef int64_t[::1] next_checks  # per row: the position from which it is worth following again
    cdef bint follows_differences

    cdef void end_converged_rows(self, BatchedForward batch) noexcept nogil
    cdef Size follow_difference(self, const float* h, Size t) noexcept nogil
