cimport cython
from libc.stdint cimport int64_t

from .aligned_buffer cimport AlignedMatrix
from .batched_forward cimport BatchedForward
from .objective cimport ObjectiveKernel
from .packed_weights cimport LogitBuffer
from .simd.table cimport Size
from .state_buffer cimport StateBuffer


@cython.final
cdef class PerturbationScorer:
    cdef StateBuffer original
    cdef ObjectiveKernel objective
    cdef Size first
    cdef int64_t[::1] rows  # for each time from `first` on, its row among the positions, or -1
    cdef double[::1] scores, nlls
    cdef AlignedMatrix margins, probabilities, scratch
    cdef LogitBuffer readout

    cdef Size compute_logits(self, BatchedForward batch) noexcept nogil
