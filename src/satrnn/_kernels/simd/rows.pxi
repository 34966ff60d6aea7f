# Operations on whole rows.


cdef inline void copy_row(const float* source, float* destination, Size width) noexcept nogil:
    cdef Size v
    for v in range(width // LANES):
        store(destination, v, load(source, v))


cdef void gather_rows(const float** sources, Size row_count, Size width, float* out) noexcept nogil:
    cdef Size r
    for r in range(row_count):
        copy_row(sources[r], out + r * width, width)


cdef void add_scaled(const float* source, float factor, float* total, Size width) noexcept nogil:
    cdef Size v
    for v in range(width // LANES):
        store(total, v, vfma(load(source, v), splat(factor), load(total, v)))


cdef void scale_row(float* row, float factor, Size width) noexcept nogil:
    cdef Size v
    for v in range(width // LANES):
        store(row, v, load(row, v) * splat(factor))


cdef void raise_to_max(const float* source, float* maxima, Size width) noexcept nogil:
    cdef Size v
    for v in range(width // LANES):
        store(maxima, v, vmax(load(maxima, v), load(source, v)))


cdef inline float compute_dot(const float* a, const float* b, Size width) noexcept nogil:
    cdef vf even = splat(0.0), odd = splat(0.0)
    cdef Size p
    for p in range(width // PANEL):
        even = vfma(load(a, 2 * p), load(b, 2 * p), even)
        odd = vfma(load(a, 2 * p + 1), load(b, 2 * p + 1), odd)
    return sum_lanes(even + odd)


cdef inline float find_max(const float* row, Size width) noexcept nogil:
    cdef vf even = load(row, 0), odd = load(row, 1)
    cdef Size p
    for p in range(1, width // PANEL):
        even = vmax(even, load(row, 2 * p))
        odd = vmax(odd, load(row, 2 * p + 1))
    return max_lanes(vmax(even, odd))


cdef float find_min(const float* row, Size width) noexcept nogil:
    cdef vf negated = splat(-FLT_MAX)
    cdef Size v
    for v in range(width // LANES):
        negated = vmax(negated, -load(row, v))
    return -max_lanes(negated)


cdef float find_max_product(const float* a, const float* b, Size width) noexcept nogil:
    """max |a * b|."""
    cdef vf maximum = splat(0.0)
    cdef Size v
    for v in range(width // LANES):
        maximum = vmax(maximum, vabs(load(a, v) * load(b, v)))
    return max_lanes(maximum)
