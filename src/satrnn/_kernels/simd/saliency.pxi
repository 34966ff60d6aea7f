# Max-products, for weight_saliency.pyx and chains.pyx.


cdef void count_salient(
    float* uses, const float* weights, Size width, const float* thresholds, Size threshold_count,
    int64_t* counts, float* maxima,
) noexcept nogil:
    """Replace `uses` by |uses * weights|, count those above each threshold, and update `maxima`."""
    cdef vf saliency, largest = splat(0.0)
    cdef Size v, level
    for v in range(width // LANES):
        saliency = vabs(load(uses, v) * load(weights, v))
        store(maxima, v, vmax(load(maxima, v), saliency))
        store(uses, v, saliency)
        largest = vmax(largest, saliency)
    cdef float maximum = max_lanes(largest)
    cdef vi lane_counts
    cdef vf shift = splat(8388608.0)  # under the exponent of 2^23, a small integer reads as a float
    for level in range(threshold_count):
        if maximum > thresholds[level]:
            lane_counts = splat_bits(0)
            for v in range(width // LANES):
                lane_counts = lane_counts - less(splat(thresholds[level]), load(uses, v))
            counts[level] += <int> sum_lanes(from_bits(lane_counts | bits(shift)) - shift)


cdef void find_max_uses(
    const float* delta, const float* magnitudes, Size lag_count, Size width, float* uses
) noexcept nogil:
    """uses[r, j] = max over the lags of delta[lag, r] * magnitudes[lag, j], for four rows r."""
    cdef vf maxima[8]
    cdef vf a, b
    cdef Size p, lag
    cdef int r
    for p in range(width // PANEL):
        for r in range(8):
            maxima[r] = splat(0.0)
        for lag in range(lag_count):
            a, b = load(magnitudes + lag * width, 2 * p), load(magnitudes + lag * width, 2 * p + 1)
            for r in range(4):
                maxima[2 * r] = vmax(maxima[2 * r], a * splat(delta[lag * width + r]))
                maxima[2 * r + 1] = vmax(maxima[2 * r + 1], b * splat(delta[lag * width + r]))
        for r in range(8):
            store(uses + (r >> 1) * width, 2 * p + (r & 1), maxima[r])


cdef void relax_paths(
    const double* factors, const double* weights, Size hidden_size, const int* neurons, Size count,
    double* maxima,
) noexcept nogil:
    """Raise maxima[j] to factors[i] * weights[i, j] for the `count` listed neurons i."""
    cdef Size group, i, j
    cdef double a, b, c, d
    cdef double scales[4]
    cdef const double* rows[4]
    for group in range((count + 3) // 4):
        for i in range(4):
            j = neurons[min(4 * group + i, count - 1)]
            scales[i], rows[i] = factors[j], weights + j * hidden_size
        for j in range(hidden_size):  # the compiler vectorizes this
            a, b = rows[0][j] * scales[0], rows[1][j] * scales[1]
            c, d = rows[2][j] * scales[2], rows[3][j] * scales[3]
            maxima[j] = max(maxima[j], max(max(a, b), max(c, d)))
