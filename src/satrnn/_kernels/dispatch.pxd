from .simd.table cimport SimdTable, Size

cdef SimdTable simd


cdef inline Size pad_size(Size size) noexcept nogil:
    return (size + simd.panel_width - 1) & -simd.panel_width
