# The softmax. P(y) is held as odds against the other outputs, because 1 - P(y) formed by
# subtraction has no correct digits where the model is confident.


cdef inline vf exponentiate_vectors(
    int count, float* logits, float max_logit, vf total
) noexcept nogil:
    """Replace `count` vectors by e^(logit - max_logit), and return `total` plus those."""
    cdef vf power[INTERLEAVED]
    cdef vf p[INTERLEAVED]
    cdef vf x
    cdef int v
    for v in range(count):
        x = load(logits, v) - splat(max_logit)
        p[v] = reduce_exponent(vmax(x, splat(MIN_LOGIT)), &power[v])
        power[v] = zero_where(less(x, splat(MIN_LOGIT)), power[v])
    apply_expm1(count, p)
    for v in range(count):
        x = vfma(power[v], p[v], power[v])
        store(logits, v, x)
        total = total + x
    return total


cdef void compute_softmax_terms(
    float* logits, Size width, Size row_count, const int32_t* targets, SoftmaxTerms* terms
) noexcept nogil:
    """For up to BATCH_SIZE rows. Leaves e^(logit - largest other logit), and 0 for the target."""
    cdef float max_logits[BATCH_SIZE]
    cdef float* row
    cdef Size r, j
    cdef vf total
    # Each stage is a long chain of latencies. In separate loops, the rows overlap.
    for r in range(row_count):
        row = logits + r * width
        terms[r].margin, row[targets[r]] = row[targets[r]], -FLT_MAX
    for r in range(row_count):
        max_logits[r] = find_max(logits + r * width, width)
        terms[r].margin -= max_logits[r]
    for r in range(row_count):
        row, j, total = logits + r * width, 0, splat(0.0)
        while j + INTERLEAVED * LANES <= width:
            total = exponentiate_vectors(INTERLEAVED, row + j, max_logits[r], total)
            j += INTERLEAVED * LANES
        while j < width:
            total = exponentiate_vectors(2, row + j, max_logits[r], total)
            j += PANEL
        terms[r].other_sum = sum_lanes(total)


cdef void exponentiate_logits(float* logits, Size width, float inverse_temperature) noexcept nogil:
    """Replace logits by unnormalized probabilities, the largest of which is 1."""
    cdef vf max_logit = splat(find_max(logits, width))
    cdef Size v
    for v in range(width // LANES):
        store(
            logits, v, vexp((load(logits, v) - max_logit) * splat(inverse_temperature), MIN_LOGIT)
        )


cdef void normalize_columns(
    float* logits, Size class_count, Size width, float* max_logits, float* totals
) noexcept nogil:
    """The softmax of each column of logits[class, width], with its shift and its normalizer."""
    cdef vf max_logit, total, weight
    cdef Size v, k
    for v in range(width // LANES):
        max_logit, total = load(logits, v), splat(0.0)
        for k in range(class_count):
            max_logit = vmax(max_logit, load(logits + k * width, v))
        for k in range(class_count):
            weight = vexp(load(logits + k * width, v) - max_logit, MIN_LOGIT)
            store(logits + k * width, v, weight)
            total = total + weight
        store(max_logits, v, max_logit)
        store(totals, v, total)
        total = splat(1.0) / total
        for k in range(class_count):
            store(logits + k * width, v, load(logits + k * width, v) * total)


cdef float compute_margin_drift(
    const float* probabilities, const float* margins, const float* logits, float target_logit,
    Size width,
) noexcept nogil:
    """The sum of probabilities * (margins - (logits - target_logit))."""
    cdef vf sums[2]
    cdef vf change
    cdef Size p, v
    sums[0] = sums[1] = splat(0.0)
    for p in range(width // PANEL):
        for v in range(2):
            change = load(margins, 2 * p + v) - (load(logits, 2 * p + v) - splat(target_logit))
            sums[v] = vfma(load(probabilities, 2 * p + v), change, sums[v])
    return sum_lanes(sums[0] + sums[1])
