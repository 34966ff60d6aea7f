# Comparing a perturbed state with the original.

cdef extern from *:
    const float LOGIT_TOLERANCE "0x1p-21f"  # relative to a logit's terms: eight roundings
    const float ONE_ULP "0x1p-23f"


cdef int count_flips(
    const float* a, const float* b, Size width, float active_threshold, float* counts
) noexcept nogil:
    """Count the neurons that are active in exactly one of two states; per neuron too, or NULL."""
    cdef vf flips, total = splat(0.0), threshold = splat(active_threshold)
    cdef Size v
    for v in range(width // LANES):
        flips = from_bits(
            (less(load(a, v), threshold) ^ less(load(b, v), threshold)) & bits(splat(1.0))
        )
        total = total + flips
        if counts != NULL:
            store(counts, v, load(counts, v) + flips)
    return <int> sum_lanes(total)


cdef bint is_negligible(
    const float* h, const float* original, const float* max_weights, Size width, float* difference
) noexcept nogil:
    """Whether h - original changes no logit beyond rounding. Stores it, less any single ulps."""
    cdef Size v
    cdef vf gap, magnitude, change = splat(0.0), terms = splat(0.0)
    for v in range(width // LANES):
        gap, magnitude = load(h, v) - load(original, v), vabs(load(original, v))
        store(difference, v, zero_where(less(vabs(gap), magnitude * splat(ONE_ULP)), gap))
        change = vfma(vabs(gap), load(max_weights, v), change)
        terms = vfma(magnitude, load(max_weights, v), terms)
    return sum_lanes(change) <= LOGIT_TOLERANCE * sum_lanes(terms)


cdef int list_nonzero(const float* row, Size width, int* indices, float* values) noexcept nogil:
    """Convert a row to its sparse form, and return the number of entries."""
    cdef Size v, j
    cdef int count = 0
    for v in range(width // LANES):
        if any_lane(bits(load(row, v))):
            for j in range(v * LANES, (v + 1) * LANES):
                indices[count], values[count] = j, row[j]
                count += row[j] != 0
    return count
