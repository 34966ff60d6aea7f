"""The loss and gradient of softmax regression on fixed features.

Logits are held as [class, row], so that the softmax needs no horizontal operation and the number
of classes needs no padding.
"""

cimport cython
from libc.math cimport log
from libc.stdint cimport int64_t

from .aligned_buffer cimport AlignedMatrix, copy_aligned
from .dispatch cimport simd
from .packed_weights cimport view_as_panels
from .simd.table cimport GemmArguments, PanelView, Size, build_gemm

import numpy as np

cdef enum:
    CHUNK_SIZE = 64  # rows


@cython.final
cdef class SoftmaxRegression:
    """Features X[row, feature], also transposed chunk by chunk, and each row's class."""

    cdef AlignedMatrix rows, chunks
    cdef const int64_t[::1] targets
    cdef Size feature_count

    def __init__(self, X, const int64_t[::1] targets):
        self.rows, self.targets, self.feature_count = copy_aligned(X), targets, X.shape[1]
        padded = np.pad(X, ((0, CHUNK_SIZE - 1 - (len(X) - 1) % CHUNK_SIZE), (0, 0)))
        chunks = padded.reshape(-1, CHUNK_SIZE, self.feature_count).transpose(0, 2, 1)
        self.chunks = copy_aligned(chunks.reshape(-1, CHUNK_SIZE))

    def evaluate_loss(self, const float[:, ::1] weights):
        """The summed loss in nats of logits = weights[class, feature] X', and its gradient."""
        cdef Size class_count = weights.shape[0], first = 0, count, r
        cdef AlignedMatrix logits = AlignedMatrix(class_count, CHUNK_SIZE, False)
        cdef AlignedMatrix gradient = AlignedMatrix(class_count, self.rows.width)
        cdef float max_logits[CHUNK_SIZE]
        cdef float totals[CHUNK_SIZE]
        cdef double loss = 0
        cdef PanelView x
        cdef GemmArguments gemm
        with nogil:
            while first < self.rows.row_count:
                count = min(<Size> CHUNK_SIZE, self.rows.row_count - first)
                x = view_as_panels(
                    self.chunks.get_row(first // CHUNK_SIZE * self.feature_count),
                    self.feature_count, CHUNK_SIZE,
                )
                gemm = build_gemm(
                    &weights[0, 0], self.feature_count, x, logits.data, CHUNK_SIZE, False
                )
                simd.multiply(&gemm, class_count, False)
                for r in range(count):
                    loss -= logits.get_row(self.targets[first + r])[r]
                simd.normalize_columns(logits.data, class_count, CHUNK_SIZE, max_logits, totals)
                for r in range(count):
                    loss += max_logits[r] + log(totals[r])
                    logits.get_row(self.targets[first + r])[r] -= 1
                x = view_as_panels(self.rows.get_row(first), count, self.rows.width)
                gemm = build_gemm(logits.data, CHUNK_SIZE, x, gradient.data, gradient.width, True)
                simd.multiply(&gemm, class_count, False)
                first += CHUNK_SIZE
        return loss, gradient.array[:, :self.feature_count]
