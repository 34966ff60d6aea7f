"""Forward-mode derivatives along a batch of perturbed runs, for integrated gradients."""

from libc.string cimport memcpy

from .aligned_buffer cimport AlignedMatrix, clear_floats, copy_aligned, copy_floats
from .batched_forward cimport BatchedForward
from .dispatch cimport simd
from .objective cimport NEURON
from .packed_weights cimport LogitBuffer
from .perturbation_metrics cimport PerturbationScorer
from .simd.table cimport BATCH_SIZE, GradientScale, Size

import numpy as np


def add_directional_derivatives(
    PerturbationScorer scorer, BatchedForward batch, directions, const double[::1] row_weights,
    double[:, ::1] total,
):
    """total[position, lag] += row_weights[row] * d score / d (first input) . directions[row].

    Each row carries a tangent of its state, over a float64 scale.
    """
    cdef Size i, slot, count, row, lag, position, logit_width = batch.weights.logit_width
    cdef AlignedMatrix tangents = copy_aligned(directions)
    cdef AlignedMatrix dz = AlignedMatrix(BATCH_SIZE, tangents.width, False)
    cdef AlignedMatrix dh = AlignedMatrix(BATCH_SIZE, tangents.width, False)
    cdef LogitBuffer logit_tangents = LogitBuffer(batch.weights)
    cdef double[::1] scales = np.ones(len(directions))
    cdef double[:, ::1] slopes = np.empty((len(directions), np.max(batch.lengths)))
    cdef double z_scales[BATCH_SIZE]
    cdef float* logits
    cdef double slope
    batch.allows_blocking = False
    with nogil:
        while batch.advance():
            step_tangents(batch, tangents, &scales[0], dz.data, dh.data, z_scales)
            count = scorer.compute_logits(batch)
            memcpy(logit_tangents.source_rows, scorer.readout.source_rows, count * sizeof(Size))
            logit_tangents.compute(dh.data, count, False)
            for i in range(count):
                slot, logits = scorer.readout.source_rows[i], scorer.readout.logits.get_row(i)
                if scorer.objective.kind == NEURON:
                    slope = dz.get_row(slot)[scorer.objective.neuron] * z_scales[slot]
                else:
                    slope = scales[batch.slots[slot].row] * scorer.objective.differentiate(
                        batch.data.targets[batch.get_position(slot)], logits, logit_width,
                        scorer.scratch.data,
                    )
                    slope *= simd.compute_dot(logits, logit_tangents.logits.get_row(i), logit_width)
                slopes[batch.slots[slot].row, batch.slots[slot].step] = slope
    batch.raise_if_overflowed()
    with nogil:  # in the order of the rows, which unlike the slots' does not depend on other rows
        for row in range(slopes.shape[0]):
            for lag in range(batch.lengths[row]):
                position = scorer.rows[batch.start_positions[row] + lag - scorer.first]
                if position >= 0:
                    total[position, lag] += row_weights[row] * slopes[row, lag]


cdef void step_tangents(
    BatchedForward batch, AlignedMatrix tangents, double* scales, float* dz, float* dh,
    double* z_scales,
) noexcept nogil:
    """Take the rows' tangents through the step just made, and leave them per slot in dz and dh."""
    cdef Size i, row, width = tangents.width, size = batch.slot_count * width
    cdef GradientScale scale
    clear_floats(dz, size)
    clear_floats(dh, size)
    for i in range(batch.slot_count):
        # Before its first step a row's tangent is that of its input, and so of z.
        row = batch.slots[i].row
        copy_floats(tangents.get_row(row), (dh if batch.slots[i].step else dz) + i * width, width)
    simd.add_recurrence(&batch.weights.layer, dh, dz, batch.slot_count)
    simd.apply_derivatives(&batch.weights.layer, batch.z.data, dz, dh, size)
    for i in range(batch.slot_count):
        row = batch.slots[i].row
        z_scales[i] = scale.factor = scales[row]
        simd.renormalize(dz + i * width, dh + i * width, width, &scale)
        scales[row] = scale.factor
        copy_floats(dh + i * width, tangents.get_row(row), width)
