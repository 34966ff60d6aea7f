"""Scores perturbed runs against the original run: effect, KL divergence and flipped neurons.

A row that starts at position s is at s + lag after `lag` steps, so one row gives that symbol's
entry in every prediction that it passes.
"""

from libc.math cimport M_LN2, exp
from libc.stdint cimport int32_t

from .aligned_buffer cimport copy_floats
from .dispatch cimport simd
from .early_exit cimport EarlyExitCheck
from .objective cimport NEURON, compute_nll, compute_row_terms
from .simd.table cimport BATCH_SIZE, SoftmaxTerms

import numpy as np


cdef class PerturbationScorer:
    """The original scores at distinct, ascending `positions`, for runs from `first` on."""

    def __init__(self, ObjectiveKernel objective, StateBuffer original, Size first, positions):
        self.objective, self.original, self.first = objective, original, first
        cdef Size count = len(positions)
        rows = np.full(positions[count - 1] + 1 - first, -1)
        rows[positions - first] = np.arange(count)
        self.rows, self.readout = rows, LogitBuffer(original.weights)
        self.scores, self.nlls = np.empty((2, count))
        cdef AlignedMatrix storage = AlignedMatrix(2 * count + 1, self.readout.logits.width, False)
        self.margins = storage.slice_rows(0, count)
        self.probabilities = storage.slice_rows(count, count)
        self.scratch = storage.slice_rows(2 * count, 1)
        cdef const int64_t[::1] times = positions
        with nogil:
            score_original(self, &times[0], count)

    cdef Size compute_logits(self, BatchedForward batch) noexcept nogil:
        """Compute the logits of the slots that are at one of the positions, and count those."""
        cdef Size i, count = 0
        for i in range(batch.slot_count):
            if self.rows[batch.get_position(i) - self.first] >= 0:
                self.readout.source_rows[count] = i
                count += 1
        self.readout.compute(batch.h.data, count, True)
        return count

    def measure_effects(
        self, BatchedForward batch, double[:, ::1] effect, double[:, ::1] kl, int[:, ::1] flips,
        bint per_neuron,
    ):
        """Fill, at [row, lag]: the original score less the new one, KL(original || new) in bits,
        and the number of flipped neurons. If `per_neuron`, return those flips summed as [lag, H].
        """
        cdef Size i, slot, lag, t, row, count, width = self.scratch.width
        cdef AlignedMatrix totals = AlignedMatrix(effect.shape[1] * per_neuron, batch.h.width)
        cdef EarlyExitCheck early_exit = EarlyExitCheck(self.original, self.objective, batch)
        cdef float* logits
        cdef double nll_change
        cdef float drifts[BATCH_SIZE]
        cdef int32_t pivots[BATCH_SIZE]
        cdef SoftmaxTerms terms[BATCH_SIZE]
        with nogil:
            while batch.advance():
                early_exit.end_converged_rows(batch)
                count = self.compute_logits(batch)
                for i in range(count):
                    slot, logits = self.readout.source_rows[i], self.readout.logits.get_row(i)
                    t, lag = batch.get_position(slot), batch.slots[slot].step
                    row, pivots[i] = self.rows[t - self.first], get_pivot(self, t)
                    effect[row, lag] = (
                        self.scores[row] - compute_score(self, t, batch.z.get_row(slot), logits)
                    )
                    drifts[i] = simd.compute_margin_drift(
                        self.probabilities.get_row(row), self.margins.get_row(row), logits,
                        logits[pivots[i]], width,
                    )
                simd.compute_softmax_terms(self.readout.logits.data, width, count, pivots, terms)
                for i in range(count):
                    slot = self.readout.source_rows[i]
                    t, lag = batch.get_position(slot), batch.slots[slot].step
                    row = self.rows[t - self.first]
                    nll_change = compute_nll(terms[i]) - self.nlls[row]
                    if self.objective.is_single_logprob:
                        effect[row, lag] = nll_change
                    # KL = E[margin - new margin] + the change in NLL: no large terms cancel.
                    kl[row, lag] = max(drifts[i] + nll_change, 0.0) / M_LN2
                    flips[row, lag] = simd.count_flips(
                        batch.h.get_row(slot), self.original.get_h(t), batch.h.width,
                        batch.weights.active_threshold, totals.get_row(lag) if per_neuron else NULL,
                    )
        batch.raise_if_overflowed()
        return totals.array[:, :batch.weights.hidden_size] if per_neuron else None


cdef inline Size get_pivot(PerturbationScorer scorer, Size t) noexcept nogil:
    """The output that margins are measured from. For a neuron objective any will do."""
    if scorer.objective.kind == NEURON:
        return 0
    return scorer.objective.get_member(0, scorer.original.data.targets[t])


cdef inline double compute_score(
    PerturbationScorer scorer, Size t, const float* z, const float* logits
) noexcept nogil:
    """0 for the log-probability of one output, which comes with the KL at no cost."""
    if scorer.objective.kind == NEURON:
        return z[scorer.objective.neuron]
    if scorer.objective.is_single_logprob:
        return 0
    copy_floats(logits, scorer.scratch.data, scorer.scratch.width)
    return scorer.objective.score_row(
        scorer.original.data.targets[t], scorer.scratch.data, scorer.scratch.width
    )


cdef void score_original(
    PerturbationScorer scorer, const int64_t* times, Size count
) noexcept nogil:
    """Store each position's score, its logits less the pivot's, and the others' probabilities."""
    cdef Size row, i, batch_size, pivot, width = scorer.scratch.width
    cdef float* logits
    cdef float* margins
    cdef float pivot_logit
    cdef SoftmaxTerms terms
    for row in range(count):
        if row % BATCH_SIZE == 0:
            batch_size = min(<Size> BATCH_SIZE, count - row)
            for i in range(batch_size):
                scorer.readout.source_rows[i] = times[row + i] - times[row]
            scorer.readout.compute(scorer.original.get_h(times[row]), batch_size, True)
        logits, margins = scorer.probabilities.get_row(row), scorer.margins.get_row(row)
        copy_floats(scorer.readout.logits.get_row(row % BATCH_SIZE), logits, width)
        scorer.scores[row] = compute_score(
            scorer, times[row], scorer.original.get_z(times[row]), logits
        )
        pivot = get_pivot(scorer, times[row])
        pivot_logit = logits[pivot]
        for i in range(width):
            margins[i] = logits[i] - pivot_logit
        terms = compute_row_terms(logits, width, pivot)
        scorer.nlls[row] = compute_nll(terms)
        simd.scale_row(logits, 1 / (terms.other_sum + exp(terms.margin)), width)
