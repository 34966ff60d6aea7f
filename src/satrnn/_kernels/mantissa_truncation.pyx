"""A forward pass in which each state keeps only its sign and exponent."""

from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from .aligned_buffer cimport AlignedMatrix, copy_floats
from .dispatch cimport simd
from .packed_weights cimport PackedWeights
from .sequence_batch cimport SequenceBatch
from .simd.table cimport Size


def run_without_mantissa(
    PackedWeights weights, SequenceBatch data, Size first, Size stop, start_state
):
    """[stop - first, H]: the states from `start_state` on, with 23 bits cleared at each step."""
    cdef AlignedMatrix z = AlignedMatrix(1, weights.width), pair = AlignedMatrix(2, weights.width)
    cdef AlignedMatrix h = AlignedMatrix(stop - first, weights.width, False)
    cdef Size t, j, width = weights.width, next_start = data.find_next_start(first)
    cdef float* state = pair.data
    cdef uint32_t raw
    pair.array[0, :weights.hidden_size] = start_state
    with nogil:
        for t in range(first, stop):
            if t == next_start:
                copy_floats(weights.h0.data, state, width)
                next_start = data.find_next_start(t + 1)
            simd.step_sequence(&weights.layer, &data.inputs[t], 1, z.data, state)
            for j in range(width):
                memcpy(&raw, state + width + j, sizeof(raw))
                raw = raw >> 23 << 23
                memcpy(state + j, &raw, sizeof(raw))
            copy_floats(state, h.get_row(t - first), width)
    return h.array[:, :weights.hidden_size]
