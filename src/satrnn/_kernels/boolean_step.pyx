"""Runs the Boolean automaton. simd/boolean.pxi has its step."""

cimport cython
from libc.stdint cimport int8_t, int32_t, int64_t
from libc.string cimport memchr, memcpy

from .aligned_buffer cimport AlignedMatrix, copy_aligned, copy_floats
from .dispatch cimport simd
from .packed_weights cimport PackedWeights
from .sequence_batch cimport SequenceBatch
from .simd.table cimport BATCH_SIZE, BooleanTables, Size

import numpy as np


@cython.final
cdef class BooleanAutomaton:
    """Takes the tables of boolean/lookup_tables.py, whose rows are padded to whole blocks."""

    cdef PackedWeights weights
    cdef Size sign_width
    cdef BooleanTables tables
    cdef list storage

    def __init__(
        self, PackedWeights weights, partial_sums, input_projections, bounds, float_bounds
    ):
        self.weights, self.sign_width, self.storage = weights, len(bounds), []
        Wh = weights.parameters.array[weights.symbol_count:][:weights.hidden_size]
        self.tables = BooleanTables(
            len(bounds) // (4 * simd.short_lane_count),
            <short*> self.store_table(partial_sums.reshape(1, -1)),
            <short*> self.store_table(input_projections), <short*> self.store_table(bounds[None]),
            self.store_table(float_bounds[None]), weights.wx, weights.wh, self.store_table(Wh.T),
            weights.bh,
        )

    cdef float* store_table(self, table) except NULL:
        cdef AlignedMatrix matrix = copy_aligned(table.view(np.float32))
        self.storage.append(matrix)
        return matrix.data

    def allocate_states(self, Size row_count, Size step_count):
        """[row, step, H], for `advance` to fill."""
        signs = np.empty((row_count, step_count, self.sign_width), np.int8)
        return signs[..., :self.weights.hidden_size]

    def advance(
        self, const int8_t[:, :] start_states, const int8_t[:, :] initial_states,
        SequenceBatch data, const int64_t[::1] start_positions, int8_t[:, :, :] out,
    ):
        """out[r, k] is the state at start_positions[r] + k, from start_states[r].

        Wherever a sequence begins it starts from initial_states[r] instead. Both may hold zeros.
        `out` is a slice of allocate_states' array.
        """
        cdef AlignedMatrix state = AlignedMatrix(1, self.weights.width)
        cdef AlignedMatrix scratch = AlignedMatrix(1, self.sign_width)
        cdef int8_t[::1] start = np.ones(self.sign_width, np.int8)
        cdef Size r, k, t, next_start, hidden_size = self.weights.hidden_size
        cdef const int8_t* signs = NULL
        cdef bint has_zeros
        with nogil:
            for r in range(out.shape[0]):
                next_start = data.find_next_start(start_positions[r])
                for k in range(out.shape[1]):
                    t, has_zeros = start_positions[r] + k, False
                    if k == 0 or t == next_start:
                        signs = &initial_states[r, 0] if t == next_start else &start_states[r, 0]
                        signs = <int8_t*> memcpy(&start[0], signs, hidden_size)
                        has_zeros = memchr(signs, 0, hidden_size) != NULL
                        next_start = data.find_next_start(t + 1)
                    simd.step_signs(
                        &self.weights.layer, &self.tables, signs, has_zeros, data.inputs[t],
                        &out[r, k, 0], <short*> scratch.data, state.data,
                    )
                    signs = &out[r, k, 0]

    def count_influence(self, const int8_t[:, ::1] signs, const int32_t[::1] inputs):
        """[j, i]: the rows in which negating signs[r, j] changes the next state's sign i."""
        cdef Size hidden_size = self.weights.hidden_size, width = self.weights.width
        cdef Size first = 0, count, r, j
        totals = np.zeros((hidden_size, width), np.int32)
        cdef int[:, ::1] counts = totals
        cdef AlignedMatrix states = AlignedMatrix(BATCH_SIZE, width)
        cdef AlignedMatrix z = AlignedMatrix(BATCH_SIZE, width)
        cdef AlignedMatrix scratch = AlignedMatrix(hidden_size, BATCH_SIZE)
        with nogil:
            while first < signs.shape[0]:
                count = min(<Size> BATCH_SIZE, signs.shape[0] - first)
                for r in range(count):
                    for j in range(hidden_size):
                        states.data[r * width + j] = signs[first + r, j]
                    copy_floats(self.weights.get_projection(inputs[first + r]), z.get_row(r), width)
                simd.add_recurrence(&self.weights.layer, states.data, z.data, count)
                simd.count_influence(
                    &self.weights.layer, &self.tables, states.data, z.data, &inputs[first], count,
                    scratch.data, &counts[0, 0],
                )
                first += count
        return totals[:, :hidden_size]
