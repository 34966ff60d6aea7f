cimport cython
from libc.stdint cimport int32_t

from .aligned_buffer cimport AlignedMatrix
from .packed_weights cimport PackedWeights
from .simd.table cimport Size

cdef enum:
    OCTAVE_COUNT = 64  # a derivative below these is stored as 0
    LEADING_COUNT = 10  # neurons whose paths alone give the lower bound on the mass


cdef struct DerivativeRanking:
    double maximum
    float* derivatives  # over the maximum
    int32_t* neurons  # sorted by octave
    Size major_count, kept_count
    # Per octave: how many derivatives lie above it, and a bound on the mass through all the others.
    Size counts_above[OCTAVE_COUNT + 1]
    float tail_masses[OCTAVE_COUNT + 1]


@cython.final
cdef class PruningBounds:
    cdef PackedWeights weights
    cdef AlignedMatrix outgoing, incoming  # row j: the edges of a gradient out of j, and into it
    cdef AlignedMatrix max_gains, inverse_entries, inverse_exits, padding
    cdef double divisor
    cdef float tolerance

    cdef void rank_derivatives(self, DerivativeRanking* ranking, const float* z) noexcept nogil
    cdef float find_min_mass(
        self, const DerivativeRanking* later, const DerivativeRanking* current,
        const DerivativeRanking* earlier, const float* seed, const float* column, float* scratch,
    ) noexcept nogil
    cdef bint select_kept(self, DerivativeRanking* ranking, float mass) noexcept nogil
