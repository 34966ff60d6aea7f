"""Every attribution of a short sequence in half the products, by mixing forward and reverse mode.

alpha(t, s) = g_t . J_t ... J_{s+1} (f'(z_s) * column_s), and the product can be cut anywhere.

1. The early steps' columns are propagated forward to the middle, and the late steps' gradients back
   to it. That takes n^2 / 4 products for n steps; reverse mode alone takes n^2 / 2.
2. A pair on one side is computed on the way. A pair across the middle is one dot product there.
3. Nothing is rescaled. A sequence with any entry out of range is left to input_gradient.pyx.

Several sequences go together, aligned at their middles, so that the batch stays full.
"""

cimport cython
from libc.float cimport FLT_MAX
from libc.math cimport fabs
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memset

from .aligned_buffer cimport AlignedMatrix, clear_floats, copy_floats
from .dispatch cimport simd
from .input_gradient cimport GradientInputs, seed_gradients
from .objective cimport ObjectiveKernel
from .simd.table cimport BATCH_SIZE, GemmArguments, GradientScale, Size, build_gemm
from .state_buffer cimport StateBuffer

import numpy as np

cdef enum:
    MAX_POSITIONS = 192  # in one group of sequences, whose vectors stay in L2
    MIN_STEPS = 4


cdef struct SequenceSpan:
    Size position, row, step_count  # its first position, and that one's row of alpha
    Size first_seed
    bint has_failed


cdef inline Size count_side_steps(const SequenceSpan* span, bint is_forward) noexcept nogil:
    return span.step_count // 2 if is_forward else span.step_count - span.step_count // 2


cdef inline Size get_step(const SequenceSpan* span, bint is_forward, Size distance) noexcept nogil:
    return span.step_count // 2 + (-1 - distance if is_forward else distance)


@cython.final
cdef class MixedModeGradient:
    cdef GradientInputs inputs
    cdef ObjectiveKernel objective
    cdef StateBuffer states
    cdef double[:, ::1] alpha
    cdef SequenceSpan spans[MAX_POSITIONS]
    cdef Size span_count, position_count
    cdef GradientScale scales[MAX_POSITIONS]
    # Each propagated vector's span and step; and per seed, the row of that step's vector.
    cdef Size vector_spans[MAX_POSITIONS]
    cdef Size vector_steps[MAX_POSITIONS]
    cdef Size vector_rows[MAX_POSITIONS]
    cdef AlignedMatrix seeds, vectors, scratch

    def __init__(self, GradientInputs inputs, objective, states):
        self.inputs, self.objective, self.states = inputs, objective, states
        self.seeds = AlignedMatrix(MAX_POSITIONS, inputs.weights.width, False)
        self.vectors = AlignedMatrix(MAX_POSITIONS, inputs.weights.width, False)
        self.scratch = AlignedMatrix(
            BATCH_SIZE + 1, inputs.weights.width + inputs.weights.logit_width, False
        )

    def fill_alpha(self, const int64_t[::1] positions, double[:, ::1] alpha):
        """Set alpha[row, lag] for the ascending positions that run on from a sequence's start.

        Returns a mask of the rows that are still to do.
        """
        mask, self.alpha = np.ones(positions.shape[0], bool), alpha
        cdef uint8_t[::1] is_pending = mask.view(np.uint8)
        cdef Size row = 0, count, t, stop, max_count = min(alpha.shape[1], <Size> MAX_POSITIONS)
        if self.inputs.weight_underflow_bound:
            return mask
        with nogil:
            while row < positions.shape[0]:
                t, count = positions[row], 1
                stop = self.states.data.find_next_start(t + 1)
                stop = min(stop - t, positions.shape[0] - row, max_count)
                while count < stop and positions[row + count] == t + count:
                    count += 1
                if count >= MIN_STEPS and self.states.data.find_step(t) == 0:
                    if self.position_count + count > MAX_POSITIONS:
                        self.process_group(&is_pending[0])
                    self.spans[self.span_count] = SequenceSpan(
                        t, row, count, self.position_count, False
                    )
                    self.span_count += 1
                    self.position_count += count
                row += count
            self.process_group(&is_pending[0])
        return mask

    cdef void process_group(self, uint8_t* is_pending) noexcept nogil:
        cdef Size i, s, t, width = self.vectors.width
        cdef const float* gradient
        cdef const float* tangent
        cdef SequenceSpan* span
        self.seed_group()
        self.propagate_side(False, self.propagate_side(True, 0))
        for i in range(self.span_count):
            span = &self.spans[i]
            for t in range(span.step_count // 2, 0 if span.has_failed else span.step_count):
                gradient = self.vectors.get_row(self.vector_rows[span.first_seed + t])
                for s in range(span.step_count // 2):
                    tangent = self.vectors.get_row(self.vector_rows[span.first_seed + s])
                    self.record_alpha(span, t, s, simd.compute_dot(gradient, tangent, width))
            if not span.has_failed:
                memset(is_pending + span.row, 0, span.step_count)
        self.span_count = self.position_count = 0

    cdef void seed_group(self) noexcept nogil:
        cdef int64_t times[MAX_POSITIONS]
        cdef Size i, row
        cdef const float* seed
        for i in range(self.span_count):
            for row in range(self.spans[i].step_count):
                times[self.spans[i].first_seed + row] = self.spans[i].position + row
                self.vector_spans[self.spans[i].first_seed + row] = i
        for row in range(self.position_count):
            if row % BATCH_SIZE == 0:
                seed_gradients(
                    self.inputs, self.objective, self.states, times + row,
                    min(<Size> BATCH_SIZE, self.position_count - row), self.seeds.get_row(row),
                    self.scratch.data, self.scales + row,
                )
            seed = self.seeds.get_row(row)
            self.spans[self.vector_spans[row]].has_failed |= (
                simd.is_out_of_range(seed, seed, self.seeds.width)
                or self.inputs.is_seed_inexact(seed, self.scales[row])
            )

    cdef Size propagate_side(self, bint is_forward, Size first) noexcept nogil:
        """Bring one side's vectors to the middle, in the rows from `first` to the one returned."""
        cdef Size i, row, step, distance, stop = first, max_distance = 0
        cdef SequenceSpan* span
        for i in range(self.span_count):
            max_distance = max(max_distance, count_side_steps(&self.spans[i], is_forward))
        for distance in range(max_distance - 1, -1 if is_forward else -2, -1):
            row = first
            while row < stop:
                self.step_vectors(is_forward, row, min(<Size> BATCH_SIZE, stop - row), distance)
                row += BATCH_SIZE
            for i in range(self.span_count if distance >= 0 else 0):
                span = &self.spans[i]
                if count_side_steps(span, is_forward) > distance and not span.has_failed:
                    step = get_step(span, is_forward, distance)
                    self.vector_spans[stop], self.vector_steps[stop] = i, step
                    self.vector_rows[span.first_seed + step] = stop
                    self.attribute_vectors(
                        is_forward, stop, 1, distance, self.get_source(span, step, is_forward)
                    )
                    stop += 1
        return stop

    cdef inline const float* get_source(
        self, const SequenceSpan* span, Size step, bint is_column
    ) noexcept nogil:
        """A step's input column, or else its seed gradient."""
        if is_column:
            return self.inputs.columns.get_row(self.states.data.inputs[span.position + step])
        return self.seeds.get_row(span.first_seed + step)

    cdef void step_vectors(
        self, bint is_forward, Size first, Size count, Size distance
    ) noexcept nogil:
        cdef Size row, width = self.vectors.width
        cdef GemmArguments gemm = build_gemm(
            self.vectors.get_row(first), width,
            self.inputs.weights.layer.forward if is_forward else self.inputs.weights.layer.backward,
            self.scratch.data, width, False,
        )
        simd.multiply(&gemm, count, False)
        if distance >= 0:
            self.attribute_vectors(is_forward, first, count, distance, self.scratch.data)
            return
        # A gradient's last step: the tangents there already include their derivatives.
        copy_floats(self.scratch.data, self.vectors.get_row(first), count * width)
        for row in range(first, first + count):
            self.spans[self.vector_spans[row]].has_failed |= simd.is_out_of_range(
                self.vectors.get_row(row), self.vectors.get_row(row), width
            )

    cdef void attribute_vectors(
        self, bint is_forward, Size first, Size count, Size distance, const float* vectors
    ) noexcept nogil:
        """Apply the derivatives at `distance`, and record each vector's alpha there."""
        cdef const float* derivatives[BATCH_SIZE]
        cdef const float* partners[BATCH_SIZE]
        cdef float totals[BATCH_SIZE]
        cdef bint is_suspect[BATCH_SIZE]
        cdef Size r, step, width = self.vectors.width
        cdef SequenceSpan* span
        cdef float* delta
        for r in range(count):
            span = &self.spans[self.vector_spans[first + r]]
            step = get_step(span, is_forward, distance)
            derivatives[r] = self.states.get_derivatives(span.position + step)
            partners[r] = self.get_source(span, step, not is_forward)
        simd.attribute_rows(
            &self.inputs.weights.layer, count, vectors, derivatives, partners,
            self.inputs.exponent_offsets.data, self.vectors.get_row(first), totals, is_suspect,
        )
        for r in range(count):
            span, delta = &self.spans[self.vector_spans[first + r]], self.vectors.get_row(first + r)
            # An inactive ReLU's zero is exact.
            if is_suspect[r] and simd.is_out_of_range(
                <const float*> delta if self.inputs.weights.layer.is_relu else vectors + r * width,
                delta, width,
            ):
                span.has_failed = True
                clear_floats(delta, width)
            step = get_step(span, is_forward, distance)
            if is_forward:
                self.record_alpha(span, step, self.vector_steps[first + r], totals[r])
            else:
                self.record_alpha(span, self.vector_steps[first + r], step, totals[r])

    cdef inline void record_alpha(
        self, SequenceSpan* span, Size t, Size s, float total
    ) noexcept nogil:
        self.alpha[span.row + t, t - s] = total * self.scales[span.first_seed + t].factor
        span.has_failed |= not fabs(total) <= FLT_MAX
