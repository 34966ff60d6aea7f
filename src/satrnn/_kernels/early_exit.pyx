"""Stops a perturbed run once it has converged to the original run.

Rounding keeps two f32 runs a few ulps apart long after the cause of their difference has gone.
Yet being near proves nothing, since a latch can turn that much into another prediction. So a small
difference is followed separately: Wh times it is added to the original's z, whose sum is not
rounded again. That costs little where it is sparse. If it does not vanish, the run goes on.
"""

from libc.string cimport memcmp

from .dispatch cimport simd
from .objective cimport NEURON, ObjectiveKernel

import numpy as np

cdef enum:
    MAX_FOLLOWED = 16
    CONVERGED = -1

LOOKAHEAD_STEP_COUNT = MAX_FOLLOWED


cdef class EarlyExitCheck:
    """For one BatchedForward. With ReLU or a neuron objective, only equal states have converged.

    Otherwise `original` must reach LOOKAHEAD_STEP_COUNT steps past the rows' ends.
    """

    def __init__(self, StateBuffer original, ObjectiveKernel objective, BatchedForward batch):
        self.original, self.next_checks = original, np.zeros(len(batch.lengths), np.int64)
        self.follows_differences = not original.weights.layer.is_relu and objective.kind != NEURON
        self.scratch = AlignedMatrix(3, original.weights.width)
        self.neurons = np.empty(original.weights.width, np.intc)
        batch.allows_blocking = False

    cdef void end_converged_rows(self, BatchedForward batch) noexcept nogil:
        cdef Size i, t, row, step_count, byte_count = batch.h.width * sizeof(float)
        for i in range(batch.slot_count if batch.allows_early_exit else 0):
            t, row = batch.get_position(i), batch.slots[i].row
            if not self.follows_differences or t < self.next_checks[row]:
                if not memcmp(batch.h.get_row(i), self.original.get_h(t), byte_count):
                    batch.end_row(i)
                continue
            step_count = self.follow_difference(batch.h.get_row(i), t)
            if step_count == CONVERGED:
                batch.end_row(i)
            else:
                self.next_checks[row] = t + step_count

    cdef Size follow_difference(self, const float* h, Size t) noexcept nogil:
        """CONVERGED if h's difference vanishes and changes no logit; else the steps followed."""
        cdef Size step = 0, width = self.scratch.width
        cdef float* difference = self.scratch.get_row(0)
        cdef float* values = self.scratch.get_row(1)
        cdef float* z = self.scratch.get_row(2)
        cdef const float* max_weights = self.original.weights.max_readout_weights.data
        cdef int count
        while simd.is_negligible(h, self.original.get_h(t + step), max_weights, width, difference):
            count = simd.list_nonzero(difference, width, &self.neurons[0], values)
            if count == 0 or self.original.data.find_next_start(t + 1) == t + step + 1:
                return CONVERGED
            if step == MAX_FOLLOWED:
                break
            step += 1
            simd.multiply_sparse_row(
                self.original.weights.layer.forward, &self.neurons[0], values, count, NULL, z
            )
            simd.add_scaled(self.original.get_z(t + step), 1.0, z, width)
            simd.activate(&self.original.weights.layer, z, z, width)
            h = z
        return step
