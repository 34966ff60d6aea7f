"""Runs in which only a set of nodes differs from the reference run, for the circuit search.

With all other nodes fixed at the reference's values, a step differs from the reference's by a few
rows of Wh, so scoring a set costs a fraction of a forward pass.
A node's index is step * H + neuron.
"""

from libc.math cimport fabs

from .aligned_buffer cimport copy_aligned, copy_floats
from .dispatch cimport pad_size, simd
from .simd.table cimport compute_state_derivative

import numpy as np


cdef class MaskedForward:
    """The arrays are [pair * step, H]: the reference's z and h, and what the input adds to z."""

    def __init__(self, PackedWeights weights, objective, true_targets, z, h, input_changes):
        self.weights, self.objective, self.true_targets = weights, objective, true_targets
        self.pair_count, self.step_count = len(true_targets), len(z) // len(true_targets)
        self.hidden_size = weights.hidden_size
        self.reference_z, self.reference_h = copy_aligned(z), copy_aligned(h)
        self.base_z, self.z = copy_aligned(z + input_changes), AlignedMatrix(len(z), weights.width)
        self.logits = AlignedMatrix(2, weights.logit_width)
        self.changes, self.trial_z, self.h, self.g, self.delta = [
            AlignedMatrix(1, weights.width) for _ in range(5)
        ]
        self.reference_logits = AlignedMatrix(self.pair_count, weights.logit_width)
        self.reference_seeds = AlignedMatrix(self.pair_count, weights.width)
        self.members = np.empty((self.step_count, self.hidden_size), np.intc)
        self.member_counts = np.zeros(self.step_count, np.intc)
        self.outputs = np.empty(weights.output_count, np.intc)
        self.is_member = np.zeros(self.step_count * self.hidden_size, np.uint8)
        self.flows = np.empty(self.step_count * self.hidden_size, np.float32)
        cdef Size pair
        for pair in range(self.pair_count):
            weights.compute_logits(
                self.reference_h.get_row((pair + 1) * self.step_count - 1), 0, self.logits.data, 1,
                True,
            )
            copy_floats(self.logits.data, self.reference_logits.get_row(pair), self.logits.width)
            self.compute_seed(pair, self.reference_seeds.get_row(pair))

    cdef void toggle_node(self, Size node) noexcept nogil:
        cdef Size i = 0, step = node // self.hidden_size, neuron = node % self.hidden_size
        self.is_member[node] ^= 1
        if self.is_member[node]:
            self.members[step, self.member_counts[step]] = neuron
            self.member_counts[step] += 1
            self.member_count += 1
            return
        while self.members[step, i] != neuron:
            i += 1
        self.member_counts[step] -= 1
        self.members[step, i] = self.members[step, self.member_counts[step]]
        self.member_count -= 1

    cdef void set_members(self, const uint8_t* is_member) noexcept nogil:
        cdef Size node
        self.member_count = 0
        self.member_counts[:] = 0
        for node in range(self.is_member.shape[0]):
            self.is_member[node] = 0
            if is_member[node]:
                self.toggle_node(node)

    cdef void run_pair(self, Size pair, Size first_step, bint keep_states) noexcept nogil:
        """Leave its logits in self.logits. Steps up to `first_step` are as they were last kept."""
        cdef Size i, step, row, count = 0
        cdef float* z = self.z.get_row(pair * self.step_count + first_step)
        cdef float* changes = self.changes.data
        cdef const int* members = NULL
        cdef const float* reference
        if keep_states and first_step == 0:
            copy_floats(self.base_z.get_row(pair * self.step_count), z, self.z.width)
        for step in range(first_step, self.step_count):
            row, count = pair * self.step_count + step, self.member_counts[step]
            members, reference = &self.members[step, 0], self.reference_h.get_row(row)
            for i in range(count):
                changes[i] = z[members[i]]
            simd.activate(&self.weights.layer, changes, changes, pad_size(count))
            for i in range(count):
                changes[i] -= reference[members[i]]
            self.work += (count + 8) * self.z.width
            if step + 1 < self.step_count:
                z = self.z.get_row(row + 1) if keep_states else self.trial_z.data
                simd.multiply_sparse_row(
                    self.weights.layer.forward, members, changes, count,
                    self.base_z.get_row(row + 1), z,
                )
        simd.multiply_sparse_row(
            self.weights.readout, members, changes, count, self.reference_logits.get_row(pair),
            self.logits.data,
        )
        self.work += (count + 16) * self.logits.width + 2000

    cdef double score_from_step(self, Size first_step) noexcept nogil:
        """The mean score, if the set has changed at that step since the flows were updated."""
        cdef Size pair
        cdef double total = 0
        for pair in range(self.pair_count):
            self.run_pair(pair, first_step, False)
            total += self.objective.score_row(
                self.true_targets[pair], self.logits.data, self.logits.width
            )
        return total / self.pair_count

    cdef void compute_seed(self, Size pair, float* seed) noexcept nogil:
        """d score / d h at self.logits, without the outputs whose gradient is below 1e-3."""
        cdef float* logits = self.logits.data
        cdef int output, count = 0
        cdef float factor = self.objective.differentiate(
            self.true_targets[pair], logits, self.logits.width, self.logits.get_row(1)
        )
        for output in range(self.weights.output_count):
            self.outputs[count], logits[count] = output, logits[output] * factor
            count += fabs(logits[count]) > 1e-3
        simd.multiply_sparse_row(
            self.weights.readout_backward, &self.outputs[0], logits, count, NULL, seed
        )
        self.work += count * self.z.width + 32 * self.logits.width

    cdef double update_flows(self, bint use_secants) noexcept nogil:
        """Return the mean score, and estimate what each node adds to it, or would as a member."""
        cdef Size pair, step, row, i, j, width = self.z.width
        cdef float* g = self.g.data
        cdef float* delta = self.delta.data
        cdef float* h = self.h.data
        cdef float* flows
        cdef const float* reference
        cdef float z_change
        cdef double total = 0
        self.flows[:] = 0
        for pair in range(self.pair_count):
            self.run_pair(pair, 0, True)
            copy_floats(self.logits.data, self.logits.get_row(1), self.logits.width)
            total += self.objective.score_row(
                self.true_targets[pair], self.logits.get_row(1), self.logits.width
            )
            self.compute_seed(pair, g)
            if use_secants:
                simd.add_scaled(self.reference_seeds.get_row(pair), 1, g, width)
            for step in range(self.step_count - 1, -1, -1):
                row, flows = pair * self.step_count + step, &self.flows[step * self.hidden_size]
                reference = self.reference_h.get_row(row)
                simd.activate(&self.weights.layer, self.z.get_row(row), h, width)
                for j in range(self.hidden_size):
                    flows[j] += (h[j] - reference[j]) * g[j]
                for i in range(self.member_counts[step]):
                    j = self.members[step, i]
                    z_change = self.z.get_row(row)[j] - self.reference_z.get_row(row)[j]
                    if use_secants and fabs(z_change) > 1e-3:
                        delta[i] = g[j] * (h[j] - reference[j]) / z_change
                    else:
                        delta[i] = g[j] * compute_state_derivative(&self.weights.layer, h[j])
                simd.multiply_sparse_row(
                    self.weights.layer.backward, &self.members[step, 0], delta,
                    self.member_counts[step], NULL, g,
                )
                simd.clamp_magnitudes(g, width)  # flows only rank nodes, so they may be cut off
                self.work += (self.member_counts[step] + 64) * width
        return total / self.pair_count

    def compute_flows(self, mask):
        """Return the mean score with the set mask[node], and each node's secant flow."""
        cdef const uint8_t[::1] is_member = mask.view(np.uint8)
        cdef double score
        with nogil:
            self.set_members(&is_member[0])
            score = self.update_flows(True)
        return score, np.asarray(self.flows)
