"""The scalar that is explained, and its gradient in the logits."""

from libc.float cimport FLT_MAX

from .aligned_buffer cimport AlignedMatrix, clear_floats, copy_floats
from .packed_weights cimport PackedWeights
from .simd.table cimport BATCH_SIZE, MIN_LOGIT

import numpy as np


cdef class ObjectiveKernel:
    """A set of outputs counts as one, whose logit is the log of their summed exponentials."""

    def __init__(self, ObjectiveKind kind, tuple targets, tuple against):
        self.kind, self.neuron = kind, targets[0]
        self.target_count, self.member_count = len(targets), len(targets) + len(against)
        self.members = np.array(targets + against, np.int64)
        self.has_sets = len(targets) > 1 or len(against) > 1
        self.is_single_logprob = kind == LOGPROB and not self.has_sets

    cdef double pool_logits(
        self, Size first, Size stop, Size true_target, const float* logits
    ) noexcept nogil:
        cdef double total = 0, maximum = logits[self.get_member(first, true_target)]
        cdef Size i
        if stop - first == 1:
            return maximum
        for i in range(first, stop):
            maximum = max(maximum, <double> logits[self.get_member(i, true_target)])
        for i in range(first, stop):
            total += exp(logits[self.get_member(i, true_target)] - maximum)
        return maximum + log(total)

    cdef SoftmaxTerms compute_terms(
        self, Size true_target, float* logits, Size width
    ) noexcept nogil:
        """compute_row_terms, with all the targets merged into the first."""
        cdef Size i
        if self.target_count > 1:
            logits[self.members[0]] = self.pool_logits(0, self.target_count, true_target, logits)
            for i in range(1, self.target_count):
                logits[self.members[i]] = -FLT_MAX
        return compute_row_terms(logits, width, self.get_member(0, true_target))

    cdef double score_row(self, Size true_target, float* logits, Size width) noexcept nogil:
        """May overwrite `logits`. Not for a neuron."""
        cdef SoftmaxTerms terms
        if self.kind != LOGIT:
            terms = self.compute_terms(true_target, logits, width)
            if self.kind == LOGPROB:
                return -compute_nll(terms)
            return terms.margin - log(terms.other_sum)
        cdef double score = self.pool_logits(0, self.target_count, true_target, logits)
        if self.member_count > self.target_count:
            score -= self.pool_logits(self.target_count, self.member_count, true_target, logits)
        return score

    cdef void score_rows(
        self, const int32_t* true_targets, float* logits, Size width, Size row_count,
        double divisor, double* out,
    ) noexcept nogil:
        """score_row / divisor, for up to BATCH_SIZE rows."""
        cdef Size r
        cdef SoftmaxTerms terms[BATCH_SIZE]
        cdef int32_t targets[BATCH_SIZE]
        if not self.is_single_logprob:
            for r in range(row_count):
                out[r] = self.score_row(true_targets[r], logits + r * width, width) / divisor
            return
        targets[0] = 0  # for the compiler, which warns about an empty batch
        for r in range(row_count):
            targets[r] = self.get_member(0, true_targets[r])
        simd.compute_softmax_terms(logits, width, row_count, targets, terms)
        for r in range(row_count):
            out[r] = -compute_nll(terms[r]) / divisor

    cdef void distribute(
        self, Size first, Size stop, Size true_target, const float* logits, double amount,
        float* out,
    ) noexcept nogil:
        """Divide `amount` among members[first:stop] by their probabilities, and add it to `out`."""
        if stop == first:
            return
        cdef double gap, pooled = self.pool_logits(first, stop, true_target, logits)
        cdef Size i
        for i in range(first, stop):
            gap = logits[self.get_member(i, true_target)] - pooled
            if gap >= MIN_LOGIT:
                out[self.get_member(i, true_target)] += amount * exp(gap)

    cdef double differentiate(
        self, Size true_target, float* logits, Size width, float* scratch
    ) noexcept nogil:
        """Turn `logits` into d score / d logits, over the factor that is returned."""
        cdef SoftmaxTerms terms
        if self.is_single_logprob:
            terms = self.compute_terms(true_target, logits, width)
            return differentiate_logprob(logits, self.get_member(0, true_target), terms)
        copy_floats(logits, scratch, width)
        if self.kind != LOGIT:
            terms = self.compute_terms(true_target, logits, width)
            self.distribute(0, self.target_count, true_target, scratch, -terms.other_sum, logits)
            return -1.0 / (terms.other_sum + (exp(terms.margin) if self.kind == LOGPROB else 0))
        clear_floats(logits, width)
        self.distribute(0, self.target_count, true_target, scratch, 1, logits)
        self.distribute(self.target_count, self.member_count, true_target, scratch, -1, logits)
        return 1.0


def score_states(
    PackedWeights weights, ObjectiveKernel objective, const float[:, :] h,
    const int32_t[::1] true_targets, double divisor, double[::1] out,
):
    """out[r] = the score of the state h[r] / divisor."""
    cdef AlignedMatrix logits = AlignedMatrix(BATCH_SIZE, weights.logit_width, False)
    cdef Size first = 0, count, h_stride = h.strides[0] // sizeof(float)
    with nogil:
        while first < true_targets.shape[0]:
            count = min(<Size> BATCH_SIZE, true_targets.shape[0] - first)
            weights.compute_logits(&h[first, 0], h_stride, logits.data, count, True)
            objective.score_rows(
                &true_targets[first], logits.data, logits.width, count, divisor, &out[first]
            )
            first += count


def score_shifts(
    PackedWeights weights, ObjectiveKernel objective, const float[:, :] h, const float[:, :] shifts,
    const int32_t[::1] true_targets, double[:, ::1] out,
):
    """out[r, j] = the score when shifts[r, j] is added to h[r, j] alone."""
    cdef AlignedMatrix logits = AlignedMatrix(2, weights.logit_width, False)
    cdef float* shifted = logits.get_row(1)
    cdef Size r
    cdef int j
    with nogil:
        for r in range(true_targets.shape[0]):
            weights.compute_logits(&h[r, 0], 0, logits.data, 1, True)
            for j in range(weights.hidden_size):
                simd.multiply_sparse_row(
                    weights.readout, &j, &shifts[r, j], 1, logits.data, shifted
                )
                out[r, j] = objective.score_row(true_targets[r], shifted, logits.width)
