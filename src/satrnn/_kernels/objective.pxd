cimport cython
from libc.math cimport exp, log, log1p
from libc.stdint cimport int32_t, int64_t

from .dispatch cimport simd
from .simd.table cimport Size, SoftmaxTerms


cpdef enum ObjectiveKind:
    LOGPROB  # ln P(targets)
    LOGIT  # the targets' pooled logit, less that of `against` if there is any
    NEURON  # a pre-activation
    ODDS  # ln P(targets) - ln P(all the others)

cpdef enum OutputPlaceholder:
    TRUE_TARGET = -1  # the data's target at each position
    OTHER_CLASS = -2  # the other one of two outputs


@cython.final
cdef class ObjectiveKernel:
    cdef ObjectiveKind kind
    cdef Size neuron, target_count, member_count
    cdef const int64_t[::1] members  # the targets, and then the outputs of `against`
    cdef bint has_sets, is_single_logprob

    cdef double pool_logits(
        self, Size first, Size stop, Size true_target, const float* logits
    ) noexcept nogil
    cdef SoftmaxTerms compute_terms(
        self, Size true_target, float* logits, Size width
    ) noexcept nogil
    cdef double score_row(self, Size true_target, float* logits, Size width) noexcept nogil
    cdef void score_rows(
        self, const int32_t* true_targets, float* logits, Size width, Size row_count,
        double divisor, double* out,
    ) noexcept nogil
    cdef void distribute(
        self, Size first, Size stop, Size true_target, const float* logits, double amount,
        float* out,
    ) noexcept nogil
    cdef double differentiate(
        self, Size true_target, float* logits, Size width, float* scratch
    ) noexcept nogil

    cdef inline Size get_member(self, Size i, Size true_target) noexcept nogil:
        cdef Size output = self.members[i]
        return output if output >= 0 else true_target if output == TRUE_TARGET else 1 - true_target


cdef inline SoftmaxTerms compute_row_terms(
    float* logits, Size width, int32_t target
) noexcept nogil:
    cdef SoftmaxTerms terms
    simd.compute_softmax_terms(logits, width, 1, &target, &terms)
    return terms


cdef inline double compute_nll(SoftmaxTerms terms) noexcept nogil:
    """-ln P(target)."""
    if terms.margin > 0:
        return log1p(terms.other_sum * exp(-terms.margin))
    return log(terms.other_sum + exp(terms.margin)) - terms.margin


cdef inline double differentiate_logprob(
    float* row, Size target, SoftmaxTerms terms
) noexcept nogil:
    """Turn compute_softmax_terms' row into d ln P(target) / d logits, over the returned factor."""
    row[target] = -terms.other_sum
    return -1.0 / (terms.other_sum + exp(terms.margin))
