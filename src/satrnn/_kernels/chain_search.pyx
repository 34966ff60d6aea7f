"""The heaviest single-neuron chains, exactly, in float64.

1. A backward max-product pass gives onward[lag, j]: the largest |weight| of any path from neuron j
   at that lag, through its activation, to the output.
2. Every chain is its parent with one neuron replaced by the next-best choice, and completed by the
   best choices from there. Its weight is the parent's times a ratio of at most 1.
3. A heap holds at most three such deviations for each chain found, and each pop yields a chain.
   Ties therefore cost nothing, although they would flood a plain best-first search.
"""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from .dispatch cimport simd
from .interrupts cimport check_interrupt
from .simd.table cimport Size

import numpy as np

cdef double MIN_WEIGHT = 1e-300  # anything smaller counts as zero, which keeps subnormals out
cdef double FIRST_PASS_SHARE = 0.25  # see propagate_maxima; it sets the speed, not the result


cdef void* allocate_zeros(Size count, size_t item_size) except NULL:
    cdef void* memory = calloc(count, item_size)
    if memory == NULL:
        raise MemoryError()
    return memory


cdef struct Deviation:
    double weight
    int parent  # the chain deviated from; -1 for a choice of entry neuron
    int lag  # where the chain takes `neuron` instead
    int neuron
    # `neuron` is the second-best choice there. A parent has one such deviation in the heap at a
    # time, so popping this one pushes the parent's next best, at another lag.
    bint is_second_best


cdef struct SuccessorPair:
    # A neuron's two best successors, computed when first needed.
    int best, second
    double ratio
    bint is_known


@cython.final
cdef class EdgeWeights:
    """|Wh| in float64: incoming[i, j] and outgoing[j, i] both hold the edge from j to i."""

    cdef double[:, ::1] incoming, outgoing
    cdef double[::1] max_incoming
    cdef const float[:, ::1] Wh

    def __init__(self, Wh):
        self.Wh = Wh
        self.incoming = np.abs(Wh, dtype=np.float64, order="C")
        self.outgoing = np.abs(Wh.T, dtype=np.float64, order="C")
        self.max_incoming = np.max(self.incoming, 1)

    cdef void propagate_maxima(
        self, const double* onward, int* scratch, double* best
    ) noexcept nogil:
        """best[j] = max_i onward[i] incoming[i, j]. `scratch` has room for H neurons.

        Neuron i gives at most onward[i] max_incoming[i]. After those with the highest such bounds,
        few others can exceed even the minimum of `best`.
        """
        cdef Size i, hidden_size = self.incoming.shape[0]
        cdef double threshold = 0, minimum = INFINITY
        for i in range(hidden_size):
            threshold = max(threshold, FIRST_PASS_SHARE * onward[i] * self.max_incoming[i])
        memset(best, 0, hidden_size * sizeof(double))
        self.relax_neurons(onward, threshold, INFINITY, scratch, best)
        for i in range(hidden_size):
            minimum = min(minimum, best[i])
        self.relax_neurons(onward, minimum, threshold, scratch, best)

    cdef void relax_neurons(
        self, const double* onward, double low, double high, int* neurons, double* best
    ) noexcept nogil:
        """Raise `best` by the neurons whose bound is above `low` and at most `high`."""
        cdef Size i, count = 0, hidden_size = self.incoming.shape[0]
        cdef double bound
        for i in range(hidden_size):
            neurons[count], bound = i, onward[i] * self.max_incoming[i]
            count += (bound > low) & (bound <= high)
        simd.relax_paths(onward, &self.incoming[0, 0], hidden_size, neurons, count, best)


cdef inline bint ranks_after(
    double value, Size index, double pivot, Size pivot_index
) noexcept nogil:
    return value < pivot or (value == pivot and index > pivot_index)


cdef int find_next_best(
    const double* a, const double* b, Size count, Size after
) noexcept nogil:
    """The index that follows `after` (-1: none) when a * b is ranked; -1 if only zeros are left."""
    cdef double value, maximum = 0, pivot = a[after] * b[after] if after >= 0 else INFINITY
    cdef int i, best = -1
    for i in range(count):
        value = a[i] * b[i]
        if value > maximum and ranks_after(value, i, pivot, after):
            maximum, best = value, i
    return best


@cython.final
cdef class ChainSearch:
    """The chains of a linearization: slopes[lag, H], input columns[lag, H] and the output's `seed`.

    `overflow_lag` is the first lag whose weights float64 cannot hold, or -1.
    """

    cdef EdgeWeights edges
    cdef const double[::1] seed
    cdef Size hidden_size, lag_count, heap_size
    cdef double* entries  # [lags, H]: the heaviest chain that enters there
    cdef const float[:, ::1] columns
    cdef double* onward  # [lags, H]
    cdef double* ones
    cdef SuccessorPair* successors
    cdef Deviation* heap
    cdef int* deviation_lags  # a chain's neurons at lags below this are the best choices
    cdef readonly Size overflow_lag

    def __init__(
        self, EdgeWeights edges, const double[:, ::1] slopes, const float[:, ::1] columns,
        const double[::1] seed, bint is_exact, Size lag_count,
    ):
        cdef Size lag, j, hidden_size = len(seed)
        self.edges, self.hidden_size, self.lag_count = edges, hidden_size, lag_count
        self.seed, self.columns, self.overflow_lag = seed, columns, -1
        self.entries = <double*> allocate_zeros((2 * lag_count + 3) * hidden_size, sizeof(double))
        self.successors = <SuccessorPair*> allocate_zeros(
            self.lag_count * hidden_size, sizeof(SuccessorPair)
        )
        self.onward = self.entries + self.lag_count * hidden_size
        self.ones = self.onward + self.lag_count * hidden_size
        cdef double* best = self.ones + hidden_size
        cdef int* scratch = <int*> (best + hidden_size)
        cdef double slope, entry, value
        with nogil:
            for j in range(hidden_size):
                self.ones[j] = 1.0
                best[j] = fabs(seed[j])
            for lag in range(self.lag_count):
                if lag:
                    edges.propagate_maxima(self.get_onward(lag - 1), scratch, best)
                for j in range(hidden_size):
                    slope = slopes[lag, j]
                    entry = fabs(columns[lag, j]) * (slope if is_exact else 1.0)
                    value = best[j] * slope
                    self.onward[lag * hidden_size + j] = value if value > MIN_WEIGHT else 0.0
                    self.entries[lag * hidden_size + j] = best[j] * entry
                    if not best[j] * entry < INFINITY and self.overflow_lag < 0:
                        self.overflow_lag = lag

    def __dealloc__(self):
        free(self.entries)
        free(self.successors)
        free(self.heap)
        free(self.deviation_lags)

    cdef inline const double* get_onward(self, Size lag) noexcept nogil:
        return self.onward + lag * self.hidden_size

    cdef SuccessorPair* get_successors(self, Size lag, Size neuron) noexcept nogil:
        """The choices at `lag` for a chain that comes from `neuron` at lag + 1."""
        cdef SuccessorPair* pair = &self.successors[lag * self.hidden_size + neuron]
        cdef const double* a = &self.edges.outgoing[neuron, 0]
        cdef const double* b = self.get_onward(lag)
        if not pair.is_known:
            pair.is_known = True
            pair.best = find_next_best(a, b, self.hidden_size, -1)
            pair.second = find_next_best(a, b, self.hidden_size, pair.best)
            if pair.second >= 0:
                pair.ratio = a[pair.second] * b[pair.second] / (a[pair.best] * b[pair.best])
        return pair

    cdef void push_deviation(
        self, double weight, int parent, int lag, int neuron, bint is_second_best
    ) noexcept nogil:
        cdef Size index = self.heap_size
        if not weight > MIN_WEIGHT:
            return
        self.heap_size += 1
        while index and self.heap[(index - 1) // 2].weight < weight:
            self.heap[index] = self.heap[(index - 1) // 2]
            index = (index - 1) // 2
        self.heap[index] = Deviation(weight, parent, lag, neuron, is_second_best)

    cdef Deviation pop_deviation(self) noexcept nogil:
        self.heap_size -= 1
        cdef Deviation root = self.heap[0], last = self.heap[self.heap_size]
        cdef Size index = 0, child = 1
        while child < self.heap_size:
            if child + 1 < self.heap_size and self.heap[child + 1].weight > self.heap[child].weight:
                child += 1
            if self.heap[child].weight <= last.weight:
                break
            self.heap[index] = self.heap[child]
            index, child = child, 2 * child + 1
        self.heap[index] = last
        return root

    cdef void push_entry(self, Size lag, Size after) noexcept nogil:
        cdef const double* entries = self.entries + lag * self.hidden_size
        cdef int neuron = find_next_best(entries, self.ones, self.hidden_size, after)
        if neuron >= 0:
            self.push_deviation(entries[neuron], -1, lag, neuron, False)

    cdef void push_sibling(self, Deviation popped, Size source) noexcept nogil:
        cdef const double* a = &self.edges.outgoing[source, 0]
        cdef const double* b = self.get_onward(popped.lag)
        cdef int neuron = find_next_best(a, b, self.hidden_size, popped.neuron)
        cdef double ratio
        if neuron >= 0:
            ratio = a[neuron] * b[neuron] / (a[popped.neuron] * b[popped.neuron])
            self.push_deviation(popped.weight * ratio, popped.parent, popped.lag, neuron, False)

    cdef void push_child(
        self, int chain, const short* path, double weight, Size after
    ) noexcept nogil:
        """The chain's best deviation that ranks after the one at lag `after` (-1: none)."""
        cdef double maximum = 0
        cdef double pivot = self.get_successors(after, path[after + 1]).ratio if after >= 0 else 2.0
        cdef Size lag, best = -1
        cdef SuccessorPair* pair
        for lag in range(self.deviation_lags[chain]):
            pair = self.get_successors(lag, path[lag + 1])
            if pair.ratio > maximum and ranks_after(pair.ratio, lag, pivot, after):
                maximum, best = pair.ratio, lag
        if best >= 0:
            pair = self.get_successors(best, path[best + 1])
            self.push_deviation(weight * maximum, chain, best, pair.second, True)

    cdef bint is_negative(self, const short* path, Size entry) noexcept nogil:
        cdef bint is_odd = (self.seed[path[0]] < 0) ^ (self.columns[entry, path[entry]] < 0)
        cdef Size lag
        for lag in range(entry):
            is_odd ^= self.edges.Wh[path[lag], path[lag + 1]] < 0
        return is_odd

    def find_heaviest(
        self, Size first_lag, double threshold, short[:, ::1] paths, int64_t[::1] lags,
        double[::1] weights,
    ):
        """Fill paths[chain, lag] with neurons, and each chain's lag and weight. Call it once.

        Returns how many chains above `threshold` were found, and whether that is all of them.
        """
        cdef Size lag, count = 0, max_count = paths.shape[0]
        cdef Deviation popped
        cdef short* path
        cdef double weight, work_since_check = 0
        self.heap = <Deviation*> allocate_zeros(
            2 * max_count + self.lag_count + 1, sizeof(Deviation)
        )
        self.deviation_lags = <int*> allocate_zeros(max_count, sizeof(int))
        with nogil:
            for lag in range(first_lag, self.lag_count):
                self.push_entry(lag, -1)
            while count < max_count and self.heap_size and self.heap[0].weight > threshold:
                popped, path = self.pop_deviation(), &paths[count, 0]
                if popped.parent < 0:
                    lags[count] = popped.lag
                    self.push_entry(popped.lag, popped.neuron)
                else:
                    lags[count] = lags[popped.parent]
                    memcpy(path, &paths[popped.parent, 0], self.lag_count * sizeof(short))
                    self.push_sibling(popped, path[popped.lag + 1])
                    if popped.is_second_best:
                        weight = fabs(weights[popped.parent])
                        self.push_child(popped.parent, path, weight, popped.lag)
                path[popped.lag] = popped.neuron
                for lag in range(popped.lag - 1, -1, -1):
                    path[lag] = self.get_successors(lag, path[lag + 1]).best
                self.deviation_lags[count] = popped.lag
                weights[count] = popped.weight * (-1 if self.is_negative(path, lags[count]) else 1)
                self.push_child(count, path, popped.weight, -1)
                count += 1
                check_interrupt(&work_since_check, 100.0 * (self.hidden_size + self.lag_count))
        return count, not (self.heap_size and self.heap[0].weight > threshold)
