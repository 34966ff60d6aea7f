cimport cython
from libc.math cimport fabs
from libc.stdint cimport int64_t

from .aligned_buffer cimport AlignedMatrix
from .dispatch cimport simd
from .objective cimport ObjectiveKernel
from .packed_weights cimport PackedWeights
from .simd.table cimport GradientScale, Size
from .state_buffer cimport StateBuffer


@cython.final
cdef class GradientInputs:
    cdef PackedWeights weights
    cdef AlignedMatrix columns, floors, exponent_offsets
    cdef double[::1] column_floors
    cdef readonly double weight_underflow_bound

    cdef inline bint is_seed_inexact(self, const float* g, GradientScale scale) noexcept nogil:
        return not is_scale_in_range(scale.factor) or simd.is_below_floor(
            g, self.floors.data, scale.underflow_bound, self.floors.width
        )


cdef inline bint is_scale_in_range(double factor) noexcept nogil:
    return 1e-250 < fabs(factor) < 1e250


cdef void seed_gradients(
    GradientInputs inputs, ObjectiveKernel objective, StateBuffer states, const int64_t* positions,
    Size row_count, float* g, float* scratch, GradientScale* scales,
) noexcept nogil
