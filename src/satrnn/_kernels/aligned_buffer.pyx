"""Storage whose rows start on cache lines: a vector that straddles two loads at half speed."""

from libc.stdint cimport uintptr_t
from posix.stdlib cimport posix_memalign

from .dispatch cimport pad_size

import numpy as np

cdef enum:
    CACHE_LINE_SIZE = 64

cdef object NDARRAY = np.ndarray, FLOAT32 = np.dtype(np.float32)


cdef class AlignedMatrix:
    """A matrix of floats, as a pointer for kernels and as an array for Python."""

    def __init__(self, Size row_count, Size width, bint clear=True):
        self.storage = (np.zeros if clear else np.empty)(
            row_count * width + CACHE_LINE_SIZE, FLOAT32
        )
        cdef float[::1] flat = self.storage
        self.offset = (-<uintptr_t> &flat[0]) % CACHE_LINE_SIZE // sizeof(float)
        self.data, self.row_count, self.width = &flat[self.offset], row_count, width

    cdef AlignedMatrix slice_rows(self, Size first, Size row_count):
        """The result shares this matrix's memory."""
        cdef AlignedMatrix view = AlignedMatrix.__new__(AlignedMatrix)
        view.storage, view.data, view.row_count = self.storage, self.get_row(first), row_count
        view.width, view.offset = self.width, self.offset + first * self.width
        return view

    cdef get_array(self, Size first, Size row_count, Size column_count):
        """The result shares this matrix's memory."""
        cdef Size size = sizeof(float), offset = self.offset + first * self.width
        strides = self.width * size, size
        return NDARRAY((row_count, column_count), FLOAT32, self.storage, offset * size, strides)

    @property
    def array(self):
        return self.get_array(0, self.row_count, self.width)


cdef AlignedMatrix copy_aligned(values):
    """Copy a 2-D array, and pad its rows with zeros."""
    cdef AlignedMatrix matrix = AlignedMatrix(values.shape[0], pad_size(values.shape[1]))
    matrix.array[:, :values.shape[1]] = values
    return matrix


cdef void* allocate_aligned(size_t byte_count) except NULL:
    """Uninitialized memory, for calls too short to afford an AlignedMatrix. The caller frees it."""
    cdef void* memory = NULL
    if posix_memalign(&memory, CACHE_LINE_SIZE, byte_count):
        raise MemoryError()
    return memory
