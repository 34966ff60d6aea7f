"""The search for a small circuit. The caller confirms its result with a full forward pass."""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t, uint8_t, uint64_t

from .masked_forward cimport MaskedForward
from .simd.table cimport Size

import numpy as np

cdef enum:
    CANDIDATE_COUNT = 5  # of the nodes that their flows rank first, one is chosen by trial runs
    MAX_TENURE = 16  # a node that has moved is tabu for a random number of moves, up to this
    MAX_STALE_MOVES = 12  # without a gain, after which the set is grown at random and cut back


@cython.final
cdef class TabuSearch:
    """Whenever the set is close enough it loses a node, and swaps must restore the score.

    `best` marks the smallest set so far whose score is within `tolerance` of `expected`.
    """

    cdef MaskedForward runs
    cdef double expected, tolerance
    cdef double residual  # `expected` less the current set's score
    cdef float flow_scale  # from the current flows to changes in the score
    cdef uint8_t[::1] best
    cdef int64_t[::1] tabu_until  # per node: the move from which it may move again
    cdef Size best_size, move_count
    cdef uint64_t random_state

    def __init__(self, MaskedForward runs, double expected, double tolerance, best, uint64_t seed):
        self.runs, self.expected, self.tolerance = runs, expected, tolerance
        self.best, self.best_size = best.view(np.uint8), np.count_nonzero(best)
        self.tabu_until, self.random_state = np.zeros(len(best), np.int64), seed

    cdef inline Size draw_below(self, Size stop) noexcept nogil:
        self.random_state = self.random_state * 6364136223846793005ULL + 1442695040888963407ULL
        return (self.random_state >> 33) % stop

    cdef void evaluate_set(self, bint use_secants) noexcept nogil:
        self.residual = self.expected - self.runs.update_flows(use_secants)
        # Flows are summed over the pairs, and a secant's seed over its two ends.
        self.flow_scale = 1.0 / (self.runs.pair_count * (1 + use_secants))

    cdef int list_candidates(self, bint is_adding, Size* nodes) noexcept nogil:
        """List the nodes whose addition, or removal, is estimated to leave the least residual."""
        cdef float merits[CANDIDATE_COUNT]
        cdef float merit, scale = self.flow_scale if is_adding else -self.flow_scale
        cdef float residual = self.residual, min_merit = -INFINITY
        cdef const float* flows = &self.runs.flows[0]
        cdef Size node
        cdef int i, count = 0
        for node in range(self.best.shape[0]):
            merit = -fabs(residual - scale * flows[node])
            if merit <= min_merit or self.runs.is_member[node] == is_adding:
                continue
            if self.tabu_until[node] > self.move_count:
                continue
            count += count < CANDIDATE_COUNT
            i = count - 1
            while i and merits[i - 1] < merit:
                merits[i], nodes[i] = merits[i - 1], nodes[i - 1]
                i -= 1
            merits[i], nodes[i] = merit, node
            if count == CANDIDATE_COUNT:
                min_merit = merits[CANDIDATE_COUNT - 1]
        self.runs.work += 16 * self.best.shape[0]
        return count

    cdef void move_node(self, bint is_adding, bint is_random) noexcept nogil:
        """Add or remove the candidate that leaves the least residual, or a random one."""
        cdef Size nodes[CANDIDATE_COUNT]
        cdef Size node
        cdef double error, min_error = INFINITY
        cdef int i, count = self.list_candidates(is_adding, nodes)
        self.move_count += 1
        if not count:
            return
        node = nodes[self.draw_below(count)]
        for i in range(0 if is_random else count):
            self.runs.toggle_node(nodes[i])
            error = fabs(
                self.expected - self.runs.score_from_step(nodes[i] // self.runs.hidden_size)
            )
            self.runs.toggle_node(nodes[i])
            if error < min_error:
                min_error, node = error, nodes[i]
        self.runs.toggle_node(node)
        self.tabu_until[node] = self.move_count + 1 + self.draw_below(MAX_TENURE)
        # Tangents rank small changes better, and secants see through saturated neurons.
        self.evaluate_set(self.draw_below(2))
        if fabs(self.residual) <= self.tolerance and self.runs.member_count < self.best_size:
            self.best_size = self.runs.member_count
            self.best[:] = self.runs.is_member

    def improve_set(self, double max_work):
        """Search for about `max_work` multiply-adds."""
        cdef Size growth_count = 0, stale_count = 0, size = self.best_size
        cdef double min_error = INFINITY
        with nogil:
            self.runs.work = 0
            self.runs.set_members(&self.best[0])
            self.evaluate_set(True)
            while self.runs.work < max_work and self.best_size > 1:
                if self.best_size < size:
                    size, stale_count, min_error = self.best_size, 0, INFINITY
                if growth_count:
                    growth_count -= 1
                    self.move_node(True, True)
                elif self.runs.member_count >= self.best_size:
                    self.move_node(False, False)
                elif fabs(self.residual) < min_error - 1e-6:
                    min_error, stale_count = fabs(self.residual), 0
                elif stale_count < MAX_STALE_MOVES:
                    stale_count += 1
                    self.move_node(True, False)
                else:
                    growth_count = 2 + self.draw_below(2 + 2 * size)
                    stale_count, min_error = 0, INFINITY
