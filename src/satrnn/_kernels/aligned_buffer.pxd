cimport cython
from libc.string cimport memcpy, memset

from .simd.table cimport Size


@cython.final
cdef class AlignedMatrix:
    cdef float* data
    cdef Size row_count, width, offset
    cdef object storage

    cdef AlignedMatrix slice_rows(self, Size first, Size row_count)
    cdef get_array(self, Size first, Size row_count, Size column_count)

    cdef inline float* get_row(self, Size index) noexcept nogil:
        return self.data + index * self.width


cdef AlignedMatrix copy_aligned(values)
cdef void* allocate_aligned(size_t byte_count) except NULL


cdef inline void copy_floats(const float* source, float* destination, Size count) noexcept nogil:
    memcpy(destination, source, count * sizeof(float))


cdef inline void clear_floats(float* values, Size count) noexcept nogil:
    memset(values, 0, count * sizeof(float))


cdef inline void copy_padded(
    const float* values, Size count, float* row, Size width
) noexcept nogil:
    copy_floats(values, row, count)
    clear_floats(row + count, width - count)
