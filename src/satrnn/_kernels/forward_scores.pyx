"""Scores a batched forward pass as it runs, without keeping its states."""

from libc.stdint cimport int32_t, int64_t, uint8_t

from .aligned_buffer cimport AlignedMatrix, copy_floats
from .batched_forward cimport BatchedForward, BatchSlot
from .early_exit cimport EarlyExitCheck
from .objective cimport NEURON, ObjectiveKernel
from .packed_weights cimport LogitBuffer
from .simd.table cimport BATCH_SIZE, Size

import numpy as np


def score_batch(
    BatchedForward batch, ObjectiveKernel objective, mask, double divisor=1, original=None
):
    """Return score / divisor at the steps in `mask`, and else 0; and each row's last state.

    `mask` and the scores have the steps of one row after another. Given the StateBuffer of the
    `original` run, a row stops once it has converged to that, and what is not computed is NaN.
    """
    cdef Size i, row, count, width = batch.weights.width
    cdef AlignedMatrix last_states = AlignedMatrix(batch.lengths.shape[0], width, False)
    cdef LogitBuffer readout = LogitBuffer(batch.weights)
    cdef const uint8_t[::1] is_scored = mask.view(np.uint8)
    cdef const int64_t[::1] offsets = np.cumsum(batch.lengths) - batch.lengths
    cdef EarlyExitCheck early_exit = None
    if original is not None:
        early_exit = EarlyExitCheck(original, objective, batch)
    all_scores = np.zeros(len(mask)) if original is None else np.full(len(mask), np.nan)
    cdef double[::1] out = all_scores
    cdef int32_t true_targets[BATCH_SIZE]
    cdef double scores[BATCH_SIZE]
    cdef const BatchSlot* slot
    with nogil:
        while batch.advance():
            if early_exit is not None:
                early_exit.end_converged_rows(batch)
            count = 0
            for i in range(batch.slot_count):
                slot = &batch.slots[i]
                if is_scored[offsets[slot.row] + slot.step]:
                    readout.source_rows[count] = i
                    true_targets[count] = batch.data.targets[batch.get_position(i)]
                    count += 1
                if slot.step == slot.step_count - 1:
                    copy_floats(batch.h.get_row(i), last_states.get_row(slot.row), width)
            if objective.kind != NEURON:
                readout.compute(batch.h.data, count, True)
                objective.score_rows(
                    true_targets, readout.logits.data, readout.logits.width, count, divisor, scores
                )
            for i in range(count):
                row = readout.source_rows[i]
                if objective.kind == NEURON:
                    scores[i] = batch.z.get_row(row)[objective.neuron] / divisor
                out[offsets[batch.slots[row].row] + batch.slots[row].step] = scores[i]
    batch.raise_if_overflowed()
    return all_scores, last_states.array[:, :batch.weights.hidden_size]
