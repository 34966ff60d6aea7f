cimport cython
from libc.stdint cimport int32_t, int64_t

from .simd.table cimport Size


@cython.final
cdef class SequenceBatch:
    cdef const int32_t[::1] inputs, targets
    cdef const int64_t[::1] starts

    cdef inline Size find_sequence(self, Size t) noexcept nogil:
        cdef Size middle, low = 0, high = self.starts.shape[0]
        while high - low > 1:
            middle = (low + high) // 2
            if self.starts[middle] <= t:
                low = middle
            else:
                high = middle
        return low

    cdef inline Size find_step(self, Size t) noexcept nogil:
        return t - self.starts[self.find_sequence(t)]

    cdef inline Size find_next_start(self, Size t) noexcept nogil:
        """The first position from t on at which a sequence begins, or else the end."""
        cdef Size sequence = self.find_sequence(t)
        if self.starts[sequence] == t:
            return t
        if sequence + 1 < self.starts.shape[0]:
            return self.starts[sequence + 1]
        return self.inputs.shape[0]
