"""Counting contexts in a text. These loops chase memory, so one build serves every back end."""

from libc.math cimport log2
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

import numpy as np

cdef enum:
    TABULATED = 4096

cdef double N_LOG_N[TABULATED]
for _n in range(1, TABULATED):
    N_LOG_N[_n] = _n * log2(_n)


cdef inline double n_log_n(int64_t n) noexcept nogil:
    return N_LOG_N[n] if n < TABULATED else n * log2(n)


def refine(const int32_t[::1] ids, const uint8_t[::1] symbols, Py_ssize_t distinct):
    """Number the distinct (id, symbol) pairs in order of first appearance; ids < `distinct`.

    Returns each row's number, and the first row of each number.
    """
    cdef Py_ssize_t row, count = 0, rows = ids.shape[0]
    # With few ids the pair itself is the slot. Otherwise slots are hashed, at most half full.
    cdef bint direct = 256 * distinct <= 4 * rows + 256
    cdef int width = int(2 * rows + 1).bit_length()
    cdef int32_t[::1] slots = np.zeros(256 * distinct if direct else 2 ** int(width), np.int32)
    numbers_array, firsts_array = np.empty(rows, np.int32), np.empty(rows, np.int32)
    cdef int32_t[::1] numbers = numbers_array, firsts = firsts_array
    cdef uint64_t slot, last = slots.shape[0] - 1
    cdef int32_t first
    with nogil:
        for row in range(rows):
            slot = (<uint64_t> ids[row]) << 8 | symbols[row]
            if not direct:
                slot = slot * 0x9E3779B97F4A7C15ULL >> (64 - width)
                while slots[slot]:
                    first = firsts[slots[slot] - 1]
                    if ids[first] == ids[row] and symbols[first] == symbols[row]:
                        break
                    slot = (slot + 1) & last
            if not slots[slot]:
                firsts[count] = row
                count += 1
                slots[slot] = count
            numbers[row] = slots[slot] - 1
    return numbers_array, firsts_array[:count].copy()


def witten_bell(
    const int32_t[::1] contexts, const int32_t[::1] pairs, Py_ssize_t learned, double[::1] p
):
    """Refine each row's probability p by its context's counts so far: (c + u p) / (n + u).

    c counts the (context, target) pair, n the context and u its distinct targets. Only the first
    `learned` rows are counted, each after it has been predicted.
    """
    cdef int32_t[:, ::1] seen = np.zeros((contexts.shape[0], 2), np.int32)
    cdef int32_t[::1] pair_counts = np.zeros(contexts.shape[0], np.int32)
    cdef Py_ssize_t row
    cdef int32_t* context
    with nogil:
        for row in range(contexts.shape[0]):
            context = &seen[contexts[row], 0]
            if context[0]:
                p[row] = (pair_counts[pairs[row]] + context[1] * p[row]) / (
                    <double> context[0] + context[1]
                )
            if row < learned:
                context[0] += 1
                context[1] += pair_counts[pairs[row]] == 0
                pair_counts[pairs[row]] += 1


# The greedy search keeps the targets' positions in groups of equal context, and within a group in
# runs of equal target. bounds[g] is where group g starts.

def conditional_bits(
    const uint8_t[::1] text, const int32_t[::1] positions, const uint8_t[::1] targets,
    const int32_t[::1] bounds, Py_ssize_t offset,
):
    """The summed cost of the targets given their group and the byte `offset` before them."""
    cdef int32_t in_run[256]
    cdef int32_t in_group[256]
    cdef uint8_t run_bytes[257]
    cdef uint8_t group_bytes[257]
    cdef Py_ssize_t group, i, k, stop, run_count = 0, group_count = 0
    cdef uint8_t byte
    cdef double bits = 0
    with nogil:
        for k in range(256):
            in_run[k] = in_group[k] = 0
        for group in range(bounds.shape[0] - 1):
            stop = bounds[group + 1]
            for i in range(bounds[group], stop):
                if positions[i] >= offset:
                    byte = text[positions[i] - offset]
                    run_bytes[run_count] = byte
                    run_count += in_run[byte] == 0
                    in_run[byte] += 1
                if i + 1 < stop and targets[i + 1] == targets[i]:
                    continue
                for k in range(run_count):
                    byte = run_bytes[k]
                    bits -= n_log_n(in_run[byte])
                    group_bytes[group_count] = byte
                    group_count += in_group[byte] == 0
                    in_group[byte] += in_run[byte]
                    in_run[byte] = 0
                run_count = 0
            for k in range(group_count):
                bits += n_log_n(in_group[group_bytes[k]])
                in_group[group_bytes[k]] = 0
            group_count = 0
    return bits


def regroup(
    const uint8_t[::1] text, const int32_t[::1] positions, const int32_t[::1] bounds,
    Py_ssize_t offset,
):
    """Split each group by the byte `offset` back. Groups with one target cost nothing, and go."""
    out_array, bounds_array = np.empty_like(positions), np.zeros(len(positions) + 1, np.int32)
    cdef int32_t[::1] out = out_array, new_bounds = bounds_array
    cdef int32_t sizes[256]
    cdef int32_t places[256]
    cdef uint8_t first_target[256]
    cdef uint8_t mixed[256]
    cdef uint8_t met[256]
    cdef Py_ssize_t group, i, k, count, groups = 0
    cdef uint8_t byte
    with nogil:
        for k in range(256):
            sizes[k] = 0
        for group in range(bounds.shape[0] - 1):
            count = 0
            for i in range(bounds[group], bounds[group + 1]):
                if positions[i] >= offset:
                    byte = text[positions[i] - offset]
                    if not sizes[byte]:
                        met[count], first_target[byte], mixed[byte] = byte, text[positions[i]], 0
                        count += 1
                    sizes[byte] += 1
                    mixed[byte] |= text[positions[i]] != first_target[byte]
            for k in range(count):
                byte = met[k]
                if mixed[byte]:
                    places[byte] = new_bounds[groups]
                    groups += 1
                    new_bounds[groups] = places[byte] + sizes[byte]
                sizes[byte] = 0
            for i in range(bounds[group], bounds[group + 1]):
                if positions[i] >= offset and mixed[text[positions[i] - offset]]:
                    byte = text[positions[i] - offset]
                    out[places[byte]] = positions[i]
                    places[byte] += 1
    return out_array[:new_bounds[groups]], bounds_array[:groups + 1]
