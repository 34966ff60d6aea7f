"""Truncated backpropagation through time over a group of streams.

Activations are stored step by step, each step with the streams that are still running, longest
first. The readout and every weight gradient are then large products with no padding in them. Only
the two recurrences go step by step.
"""

from .aligned_buffer cimport clear_floats, copy_aligned, copy_floats
from .dispatch cimport simd
from .objective cimport compute_nll, compute_row_terms, differentiate_logprob
from .packed_weights cimport view_as_panels
from .simd.table cimport BATCH_SIZE, GemmArguments, PanelView, SoftmaxTerms, build_gemm

import numpy as np

cdef enum:
    GRADIENT_CHUNK_SIZE = 64  # rows summed per pass of a weight gradient, to stay in L1
    READOUT_BATCH_SIZE = 60  # whole tiles, within one such chunk


cdef void sum_outer_products(
    const float* a, Size a_width, Size a_column_count, const float* b, Size width, Size row_count,
    float* out, bint accumulate,
) noexcept nogil:
    """out = A' B, or out += A' B, for A[row_count, a_column_count] and B[row_count, width]."""
    cdef Size first = 0
    cdef PanelView chunk
    cdef GemmArguments gemm
    while first < row_count:
        chunk = view_as_panels(
            b + first * width, min(<Size> GRADIENT_CHUNK_SIZE, row_count - first), width
        )
        gemm = build_gemm(a + first * a_width, 1, chunk, out, width, accumulate or first > 0)
        gemm.a_k_stride = a_width
        simd.multiply(&gemm, a_column_count, False)
        first += GRADIENT_CHUNK_SIZE


cdef class BpttWorkspace:
    """Up to `max_stream_count` ranges of the data, which carry their states between windows.

    A window has at most `row_count` symbols. `input_map` and `output_map` give the weights' index
    for each of the data's.
    """

    def __init__(
        self, PackedWeights weights, data, input_map, output_map, max_stream_count, Size row_count
    ):
        self.weights, self.data, self.max_stream_count = weights, data, max_stream_count
        self.input_map, self.output_map = input_map, output_map
        self.inputs, self.targets = np.empty((2, row_count), np.int32)
        self.offsets = np.zeros(row_count + 1, np.int64)
        self.z = AlignedMatrix(row_count, weights.width)
        self.h = AlignedMatrix(row_count + max_stream_count, weights.width)
        self.logits = AlignedMatrix(READOUT_BATCH_SIZE, weights.logit_width)
        self.delta = AlignedMatrix(row_count, weights.width)
        self.gradient = AlignedMatrix(weights.parameters.row_count, weights.width)
        self.by_gradient = AlignedMatrix(1, weights.logit_width)

    def assign_streams(self, start_positions, lengths):
        """Set the ranges to read from now on, longest first."""
        self.start_positions, self.lengths = start_positions, lengths

    def set_noise(self, noise):
        """Set rows of H numbers, for `backpropagate` to add to the pre-activations."""
        self.noise = copy_aligned(noise)

    def set_binarization(self, float hardness, float noise_scale, float penalty):
        """Move each state the share `hardness` from tanh z to sgn(z + noise_scale * noise).

        The gradient stays tanh's, and the loss gains `penalty` times each step's mean derivative.
        """
        self.hardness, self.noise_scale, self.penalty = hardness, noise_scale, penalty

    @property
    def states(self):
        """[stream, H]: where the next window starts from. The caller may change them."""
        return self.h.array[:self.max_stream_count, :self.weights.hidden_size]

    def backpropagate(self, Size offset, Size window, Size noise_row):
        """Set the gradient for the `window` steps from `offset` on, and return their loss."""
        cdef const float* noise = NULL if self.noise is None else self.noise.get_row(noise_row)
        cdef double loss = 0
        with nogil:
            self.select_rows(offset, window)
            clear_floats(self.by_gradient.data, self.by_gradient.width)
            if self.step_count:
                self.run_forward(noise)
                loss = self.backpropagate_readout()
                self.backpropagate_recurrence()
                self.carry_states()
            else:
                clear_floats(self.gradient.data, self.gradient.row_count * self.gradient.width)
        return loss

    cdef void select_rows(self, Size offset, Size window) noexcept nogil:
        cdef Size step, stream, t, target, row = 0, running = self.start_positions.shape[0]
        self.step_count = max(min(window, self.lengths[0] - offset), 0) if running else 0
        for step in range(self.step_count):
            while self.lengths[running - 1] <= offset + step:
                running -= 1
            for stream in range(running):
                t = self.start_positions[stream] + offset + step
                target = self.data.targets[t]
                self.inputs[row] = self.input_map[self.data.inputs[t]]
                self.targets[row] = self.output_map[target] if target >= 0 else -1
                row += 1
            self.offsets[step + 1] = row
        self.stream_count = self.count_rows(0)

    cdef void carry_states(self) noexcept nogil:
        """Make each stream's last state its next start state."""
        cdef Size step, done = 0, width = self.h.width
        for step in range(self.step_count - 1, -1, -1):
            copy_floats(
                self.get_previous_h(step + 1) + done * width, self.h.get_row(done),
                (self.count_rows(step) - done) * width,
            )
            done = self.count_rows(step)

    cdef void run_forward(self, const float* noise) noexcept nogil:
        cdef Size step, row, first, count, width = self.h.width
        cdef Size hidden_size = self.weights.hidden_size
        cdef const float* projections[BATCH_SIZE]
        cdef float* z
        cdef float* h
        if self.stream_count == 1 and noise == NULL:
            simd.step_sequence(
                &self.weights.layer, &self.inputs[0], self.step_count, self.z.data, self.h.data
            )
            return
        first = 0
        while first < self.offsets[self.step_count]:
            count = min(<Size> BATCH_SIZE, self.offsets[self.step_count] - first)
            for row in range(count):
                projections[row] = self.weights.get_projection(self.inputs[first + row])
            simd.gather_rows(projections, count, width, self.z.get_row(first))
            first += count
        for step in range(self.step_count):
            first, count = self.offsets[step], self.count_rows(step)
            z, h = self.z.get_row(first), self.get_previous_h(step + 1)
            if noise != NULL and not self.hardness:
                simd.add_scaled(noise + first * width, 1.0, z, count * width)
            simd.step_batch(&self.weights.layer, self.get_previous_h(step), z, h, count, count)
            if self.hardness:
                simd.binarize_states(
                    z, noise + first * width, h, count * width, self.hardness, self.noise_scale
                )
                for row in range(count):  # the padding stays zero
                    clear_floats(h + row * width + hidden_size, width - hidden_size)

    cdef double backpropagate_readout(self) noexcept nogil:
        """Return the loss; set the gradients of Wy and by, and delta = d loss / d h."""
        cdef Size width = self.h.width, logit_width = self.logits.width
        cdef Size first = 0, count, r, target, row_count = self.offsets[self.step_count]
        cdef double loss = 0, factor
        cdef float* row
        cdef const float* h
        cdef SoftmaxTerms terms
        while first < row_count:
            count = min(<Size> READOUT_BATCH_SIZE, row_count - first)
            h = self.get_previous_h(1) + first * width
            self.weights.compute_logits(h, width, self.logits.data, count, True)
            for r in range(count):
                row, target = self.logits.get_row(r), self.targets[first + r]
                if target < 0:
                    clear_floats(row, logit_width)
                    continue
                terms = compute_row_terms(row, logit_width, target)
                loss += compute_nll(terms)
                factor = -differentiate_logprob(row, target, terms)
                simd.scale_row(row, factor if factor > 1e-12 else 0.0, logit_width)
                simd.add_scaled(row, 1.0, self.by_gradient.data, logit_width)
            self.weights.backward_readout(self.logits.data, self.delta.get_row(first), count)
            sum_outer_products(
                self.logits.data, logit_width, self.weights.output_count, h, width, count,
                self.gradient.data + (self.weights.wy - self.weights.wx), first > 0,
            )
            first += count
        return loss

    cdef void backpropagate_recurrence(self) noexcept nogil:
        """Turn delta into d loss / d z, and set the gradients of Wx, Wh and bh."""
        cdef Size step, row, size, width = self.h.width, row_count = self.offsets[self.step_count]
        cdef float* bh_gradient = self.gradient.data + (self.weights.bh - self.weights.wx)
        cdef float* delta
        cdef const float* h
        cdef float* previous = self.h.data
        cdef float penalty_slope = -2 * self.penalty / self.weights.hidden_size
        for step in range(self.step_count - 1, -1, -1):
            delta, h = self.delta.get_row(self.offsets[step]), self.get_previous_h(step + 1)
            size = self.count_rows(step) * width
            if self.hardness:
                h = self.z.get_row(self.offsets[step])  # binarize_states left tanh z there
                simd.add_scaled(h, penalty_slope, delta, size)
            if step < self.step_count - 1:
                simd.backward_batch(
                    &self.weights.layer, delta + size, delta, self.count_rows(step + 1), True,
                    step & 1,
                )
            simd.apply_state_derivatives(&self.weights.layer, h, delta, size)
        clear_floats(self.gradient.data, self.weights.symbol_count * width)
        clear_floats(bh_gradient, width)
        for row in range(row_count):
            delta = self.delta.get_row(row)
            simd.add_scaled(delta, 1.0, self.gradient.get_row(self.inputs[row]), width)
            simd.add_scaled(delta, 1.0, bh_gradient, width)
        if row_count < self.step_count * self.stream_count:
            # Streams have ended within the window, so the previous states are realigned, over z.
            previous = self.z.data
            for step in range(self.step_count):
                copy_floats(
                    self.get_previous_h(step), self.z.get_row(self.offsets[step]),
                    self.count_rows(step) * width,
                )
        sum_outer_products(
            self.delta.data, width, self.weights.hidden_size, previous, width, row_count,
            self.gradient.get_row(self.weights.symbol_count), False,
        )
