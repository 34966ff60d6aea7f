# The Elman step and its derivative. No other kernel has their equations; cells/elman.py has them
# in NumPy.
#
#   z = input projection + Wh h_prev,   h = f(z)            delta = f'(z) * g,   g_prev = Wh' delta
#
# The neurons are divided into two halves at `split`. A neuron adds the sum over the other half
# first, then the sum over its own. Batches and sequences keep that order, so they give the same
# bits. It exists for the blocked recurrence: one sequence is bound by reading Wh from L2, and this
# order lets each half run one step ahead in turn, using a quadrant twice while it is in L1.


cdef inline void activate(
    const ElmanLayer* layer, const float* z, float* h, Size size
) noexcept nogil:
    cdef Size j = 0
    if layer.is_relu:
        for j in range(size // LANES):
            store(h, j, vmax(load(z, j), splat(0.0)))
        return
    # A narrow row's next step waits for its first entries, which pairs of vectors finish sooner.
    while size > INTERLEAVED * LANES and j + INTERLEAVED * LANES <= size:
        apply_tanh(INTERLEAVED, z + j, h + j)
        j += INTERLEAVED * LANES
    while j < size:
        apply_tanh(2, z + j, h + j)
        j += PANEL


cdef inline vf compute_derivative(bint is_relu, vf z) noexcept nogil:
    return from_bits(less(splat(0.0), z) & bits(splat(1.0))) if is_relu else vsech2(z)


cdef void apply_derivatives(
    const ElmanLayer* layer, const float* z, const float* values, float* out, Size size
) noexcept nogil:
    """out = f'(z) * values, or f'(z) if `values` is NULL."""
    cdef bint is_relu = layer.is_relu
    cdef vf derivative
    cdef Size v
    for v in range(size // LANES):
        derivative = compute_derivative(is_relu, load(z, v))
        store(out, v, derivative if values == NULL else load(values, v) * derivative)


cdef void apply_state_derivatives(
    const ElmanLayer* layer, const float* h, float* values, Size size
) noexcept nogil:
    """values *= f'(z), from h. It cancels near saturation, so attributions must not use it."""
    cdef bint is_relu = layer.is_relu
    cdef vf slope
    cdef Size v
    for v in range(size // LANES):
        slope = load(h, v)
        slope = compute_derivative(True, slope) if is_relu else vfma(-slope, slope, splat(1.0))
        store(values, v, load(values, v) * slope)


cdef double compute_relative_derivatives(
    const ElmanLayer* layer, const float* z, const float* padding, float* out
) noexcept nogil:
    """out = f'(z) over its maximum, which is returned. `padding` is huge beyond H, and else 0.

    It works from differences in |z|, so that derivatives below f32's range keep their ratios.
    """
    if layer.is_relu:
        apply_derivatives(layer, z, NULL, out, layer.width)
        return 1
    cdef Size v
    cdef vf value, ratio
    for v in range(layer.width // LANES):
        store(out, v, -vabs(load(z, v)) - load(padding, v))
    cdef float nearest_zero = find_max(out, layer.width)
    cdef double e = exp(2.0 * nearest_zero)
    cdef vf max_exponential = splat(e if e > 1e-9 else 0)
    for v in range(layer.width // LANES):
        value = vexp((load(out, v) - splat(nearest_zero)) * splat(2.0), MIN_LOGIT)
        ratio = (splat(1.0) + max_exponential) / vfma(max_exponential, value, splat(1.0))
        store(out, v, value * ratio * ratio)
    return 4 * e / ((1 + e) * (1 + e))


cdef inline PanelView get_quadrant(
    const ElmanLayer* layer, PanelView b, int half, int source_half
) noexcept nogil:
    """The part of a packed H x H matrix that maps the neurons of `source_half` to `half`."""
    b.data += layer.split * half // PANEL * b.panel_stride + layer.split * source_half * PANEL
    b.k_stride = PANEL
    b.depth = layer.hidden_size - layer.split if source_half else layer.split
    b.panel_count = (layer.width - layer.split if half else layer.split) // PANEL
    return b


cdef inline GemmArguments build_quadrant_gemm(
    const ElmanLayer* layer, PanelView b, int half, int source_half, const float* h, float* z
) noexcept nogil:
    """z[r, half] += h[r, source_half] B[source_half, half]."""
    return build_gemm(
        h + layer.split * source_half, layer.width, get_quadrant(layer, b, half, source_half),
        z + layer.split * half, layer.width, True,
    )


cdef void add_recurrence(
    const ElmanLayer* layer, const float* h, float* z, Size row_count
) noexcept nogil:
    """z[r] += Wh h[r], for a batch of independent rows."""
    cdef int half
    cdef GemmArguments gemm
    for half in range(0 if layer.split else 1, 2):
        if layer.split:
            gemm = build_quadrant_gemm(layer, layer.forward, half, 1 - half, h, z)
            multiply(&gemm, row_count, False)
        gemm = build_quadrant_gemm(layer, layer.forward, half, half, h, z)
        multiply(&gemm, row_count, False)


cdef void step_batch(
    const ElmanLayer* layer, const float* previous, float* z, float* h, Size row_count,
    Size nonzero_count,
) noexcept nogil:
    """One step of independent rows, whose input projections are in z. `h` may be `previous`.

    The rows of `previous` from `nonzero_count` on are zero, and need no product.
    """
    add_recurrence(layer, previous, z, nonzero_count)
    activate(layer, z, h, row_count * layer.width)


cdef void begin_half_step(
    const ElmanLayer* layer, int half, const float* previous, float* sums, bint reverse
) noexcept nogil:
    """The part of one half's step that needs only its own states. `sums` has two rows."""
    cdef GemmArguments gemm = build_quadrant_gemm(layer, layer.forward, half, half, previous, sums)
    gemm.addend = NULL
    multiply(&gemm, 1, reverse)


cdef void finish_half_step(
    const ElmanLayer* layer, int half, Size symbol, const float* previous, float* sums, float* z,
    float* h, bint reverse,
) noexcept nogil:
    """The rest. Only final values are written to z and h."""
    cdef Size v, width = layer.width, first = layer.split * half
    cdef Size size = width - first if half else layer.split
    cdef GemmArguments gemm = build_quadrant_gemm(
        layer, layer.forward, half, 1 - half, previous, sums + width
    )
    gemm.addend = layer.input_projections + symbol * width + first
    multiply(&gemm, 1, reverse)
    for v in range(size // LANES):
        store(z + first, v, load(sums + first, v) + load(sums + width + first, v))
    activate(layer, z + first, h + first, size)


cdef void backward_batch(
    const ElmanLayer* layer, const float* delta, float* g, Size row_count, bint accumulate,
    bint reverse,
) noexcept nogil:
    """g[r] = Wh' delta[r], or g[r] += Wh' delta[r]."""
    cdef GemmArguments gemm = build_gemm(
        delta, layer.width, layer.backward, g, layer.width, accumulate
    )
    multiply(&gemm, row_count, reverse)


cdef inline void run_blocked_recurrence(
    bint is_forward, const ElmanLayer* layer, Size step_count, const int32_t* inputs,
    const float* derivatives, float* z, float* h,
) noexcept nogil:
    """Fill z[t] and h[t + 1] for t < step_count, from h[0]. `is_forward` is a constant.

    Forward:   z[t] = input_projections[inputs[t]] + Wh h[t]   and   h[t + 1] = f(z[t]).
    Backward:  z[t] = Wh' h[t]   and   h[t + 1] = derivatives[-t] * z[t].
    """
    cdef PanelView b = layer.forward if is_forward else layer.backward
    cdef Size completed[2]
    cdef Size t, v, offset, stop, first, size, width = layer.width, split = layer.split
    cdef int half = 0 if split else 1  # without a split, half 1 is all the neurons
    cdef const float* projections = layer.input_projections
    cdef const float* prefetched
    cdef GemmArguments gemm
    cdef vf value
    completed[0], completed[1] = 0 if split else step_count, 0
    while completed[half] < step_count:
        first = split * half
        size = width - first if half else split
        stop = min(completed[1 - half] + 1, step_count)
        t = completed[half]
        if split:
            gemm = build_quadrant_gemm(layer, b, half, 1 - half, h + t * width, z + t * width)
            gemm.addend = projections + inputs[t] * width + first if is_forward else NULL
            if stop - t == 2:
                gemm.addend_stride = (inputs[t + 1] - inputs[t]) * width if is_forward else 0
                multiply_few_rows(2, &gemm, 0, get_quadrant(layer, b, half, half).data)
            else:
                multiply(&gemm, 1, False)
        for t in range(completed[half], stop):
            gemm = build_quadrant_gemm(layer, b, half, half, h + t * width, z + t * width)
            prefetched = NULL
            if not split:
                gemm.addend = projections + inputs[t] * width if is_forward else NULL
            elif t == stop - 1:
                prefetched = get_quadrant(layer, b, 1 - half, half).data
            multiply_one_row(&gemm, 0, t & 1, prefetched)
            offset = t * width + first
            if is_forward:
                activate(layer, z + offset, h + offset + width, size)
                continue
            for v in range(size // LANES):
                value = load(z + offset, v) * load(derivatives - t * width + first, v)
                store(h + offset + width, v, flush_below(MIN_MAGNITUDE, value))
        completed[half] = stop
        half = 1 - half


cdef void step_sequence(
    const ElmanLayer* layer, const int32_t* inputs, Size step_count, float* z, float* h
) noexcept nogil:
    run_blocked_recurrence(True, layer, step_count, inputs, NULL, z, h)


cdef void backward_sequence(
    const ElmanLayer* layer, const float* derivatives, Size step_count, float* g, float* delta
) noexcept nogil:
    run_blocked_recurrence(False, layer, step_count, NULL, derivatives, g, delta)
