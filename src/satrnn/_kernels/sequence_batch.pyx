"""Encoded data, as the kernels read it."""

from libc.stdint cimport uint8_t

import numpy as np


cdef class SequenceBatch:
    """Symbol indices, output indices (-1: not scored), and where each sequence begins."""

    def __init__(self, inputs, targets, starts):
        self.inputs, self.targets, self.starts = inputs, targets, starts


def encode_bytes(const uint8_t[::1] text, const int32_t[::1] table):
    """Return table[text] followed by -1, and whether table[text] contains -1."""
    encoded = np.empty(text.shape[0] + 1, np.int32)
    cdef int32_t[::1] symbols = encoded
    cdef int32_t sign_bits = 0
    cdef Size t
    with nogil:
        for t in range(text.shape[0]):
            symbols[t] = table[text[t]]
            sign_bits |= symbols[t]
    symbols[text.shape[0]] = -1
    return encoded, sign_bits < 0
