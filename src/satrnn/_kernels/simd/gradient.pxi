# The elementwise parts of input x gradient, and the checks that keep it within f32's range.
# input_gradient.pyx explains the scheme.

cdef extern from *:
    const double MIN_DERIVATIVE "0x1p-123"
    const double MAX_MAGNITUDE "0x1p60"


cdef inline bint attribute_row(
    bint is_relu, const float* g, const float* derivatives, const float* column,
    const float* exponent_offsets, float* delta, Size width, float* alpha,
) noexcept nogil:
    """`is_relu` is a constant. An inactive ReLU gives a true zero, which is in range."""
    cdef vf even = splat(0.0), odd = splat(0.0), a, b
    cdef vi in_range = splat_bits(1 << 30)
    cdef Size p
    for p in range(width // PANEL):
        a = load(g, 2 * p) * load(derivatives, 2 * p)
        b = load(g, 2 * p + 1) * load(derivatives, 2 * p + 1)
        store(delta, 2 * p, a)
        store(delta, 2 * p + 1, b)
        even = vfma(a, load(column, 2 * p), even)
        odd = vfma(b, load(column, 2 * p + 1), odd)
        if is_relu:
            a = a + (splat(1.0) - load(derivatives, 2 * p))
            b = b + (splat(1.0) - load(derivatives, 2 * p + 1))
            in_range &= (bits(a) + splat_bits(64 << 23)) & (bits(b) + splat_bits(64 << 23))
            continue
        in_range &= bits(a) + bits(load(exponent_offsets, 2 * p))
        in_range &= bits(b) + bits(load(exponent_offsets, 2 * p + 1))
    alpha[0] = sum_lanes(even + odd)
    return any_lane(in_range ^ splat_bits(1 << 30))


cdef void attribute_rows(
    const ElmanLayer* layer, Size row_count, const float* g, const float** derivatives,
    const float** columns, const float* exponent_offsets, float* delta, float* alpha,
    bint* is_out_of_range,
) noexcept nogil:
    """delta[r] = derivatives[r] * g[r] and alpha[r] = columns[r] . delta[r], with a range check."""
    cdef Size r, width = layer.width
    for r in range(row_count):
        if layer.is_relu:
            is_out_of_range[r] = attribute_row(
                True, g + r * width, derivatives[r], columns[r], NULL, delta + r * width, width,
                alpha + r,
            )
        else:
            is_out_of_range[r] = attribute_row(
                False, g + r * width, derivatives[r], columns[r], exponent_offsets,
                delta + r * width, width, alpha + r,
            )


cdef void renormalize(
    const float* g, float* delta, Size width, GradientScale* scale
) noexcept nogil:
    """Scale delta by a power of two, and flush the entries that are still too small."""
    cdef vf max_g = splat(1.0), max_delta = splat(0.0), value
    cdef vi is_small, is_flushed = splat_bits(0)
    cdef Size v
    for v in range(width // LANES):
        max_g = vmax(max_g, vabs(load(g, v)))
        max_delta = vmax(max_delta, vabs(load(delta, v)))
    cdef float maximum = max_lanes(max_delta)
    # The largest entry goes near 2^40, which leaves most of the range for smaller ones.
    cdef float factor = ldexp(1.0, min(40 - ilogb(maximum), 126)) if 0 < maximum <= FLT_MAX else 1.0
    # A derivative below 2^-123 was stored as 0, and a product below 2^-126 has lost digits.
    cdef float threshold = max(MIN_MAGNITUDE, MIN_DERIVATIVE * max_lanes(max_g) * factor)
    for v in range(width // LANES):
        value = load(delta, v) * splat(factor)
        is_small = less(vabs(value), splat(threshold))
        is_flushed |= is_small & bits(vabs(load(g, v)))
        store(delta, v, zero_where(is_small, value))
    scale.factor /= factor
    if any_lane(is_flushed):
        scale.underflow_bound = threshold


cdef bint is_below_floor(
    const float* g, const float* floors, double underflow_bound, Size width
) noexcept nogil:
    cdef vi is_below = splat_bits(0)
    cdef Size v
    for v in range(width // LANES):
        is_below |= less(vabs(load(g, v)), load(floors, v) * splat(underflow_bound))
    return any_lane(is_below)


cdef bint is_out_of_range(const float* before, const float* after, Size width) noexcept nogil:
    """Whether an entry that is not zero in `before` is too small in `after`, or any too large."""
    cdef vi is_outside = splat_bits(0)
    cdef Size v
    cdef vf magnitude
    for v in range(width // LANES):
        magnitude = vabs(load(after, v))
        is_outside |= less(magnitude, splat(MIN_MAGNITUDE)) & bits(vabs(load(before, v)))
        is_outside |= ~less(magnitude, splat(MAX_MAGNITUDE))
    return any_lane(is_outside)


cdef void clamp_magnitudes(float* row, Size width) noexcept nogil:
    """Clamp to +-1e15, and flush below 1e-15."""
    cdef Size v
    for v in range(width // LANES):
        store(row, v, flush_below(1e-15, -vmax(-vmax(load(row, v), splat(-1e15)), splat(-1e15))))


cdef void add_magnitudes(
    const float* row, const float* weights, double factor, double* totals, Size count
) noexcept nogil:
    """totals += |row * weights * factor|, for any `count`. `weights` may be NULL."""
    cdef Size j
    for j in range(count):
        totals[j] += fabs((row[j] if weights == NULL else row[j] * weights[j]) * factor)


cdef void attribute_float64(
    Size hidden_size, const double* g, const double** derivatives, const float** columns,
    bint is_exact, double* delta, double* alpha, double* gradient_mass, double* alpha_mass,
) noexcept nogil:
    """attribute_rows for g and delta of [H, FLOAT64_BATCH_SIZE]. The masses may be NULL."""
    cdef const double* entering = <const double*> delta if is_exact else g
    cdef vd totals[FLOAT64_BATCH_SIZE]
    cdef vd value
    cdef double gradient_sum, alpha_sum
    cdef Size j, r, v
    for v in range(FLOAT64_BATCH_SIZE // DOUBLES):
        totals[v] = splat_doubles(0)
    for j in range(hidden_size):
        for v in range(FLOAT64_BATCH_SIZE // DOUBLES):
            value = gather_doubles(derivatives + v * DOUBLES, j)
            value = value * load_doubles(g + j * FLOAT64_BATCH_SIZE, v)
            store_doubles(delta + j * FLOAT64_BATCH_SIZE, v, value)
            if not is_exact:
                value = load_doubles(g + j * FLOAT64_BATCH_SIZE, v)
            totals[v] = totals[v] + value * gather_floats(columns + v * DOUBLES, j)
    memcpy(alpha, totals, FLOAT64_BATCH_SIZE * sizeof(double))
    for j in range(0 if gradient_mass == NULL else hidden_size):
        gradient_sum = alpha_sum = 0
        for r in range(FLOAT64_BATCH_SIZE):
            gradient_sum += fabs(g[j * FLOAT64_BATCH_SIZE + r])
            alpha_sum += fabs(entering[j * FLOAT64_BATCH_SIZE + r] * columns[r][j])
        gradient_mass[j] += gradient_sum
        alpha_mass[j] += alpha_sum


cdef bint backward_float64(SparseMatrix wh, const double* delta, double* g) noexcept nogil:
    """g = Wh' delta, both [H, FLOAT64_BATCH_SIZE]. Returns whether any of g is not zero."""
    cdef vd sums[FLOAT64_BATCH_SIZE]
    cdef const double* row
    cdef Size k, v, entry, first = 0, size = wh.column_count * FLOAT64_BATCH_SIZE
    for k in range(wh.column_count):
        for v in range(FLOAT64_BATCH_SIZE // DOUBLES):
            sums[v] = splat_doubles(0)
        for entry in range(first, wh.column_ends[k]):
            row = delta + wh.rows[entry] * FLOAT64_BATCH_SIZE
            for v in range(FLOAT64_BATCH_SIZE // DOUBLES):
                sums[v] = sums[v] + splat_doubles(wh.values[entry]) * load_doubles(row, v)
        for v in range(FLOAT64_BATCH_SIZE // DOUBLES):
            store_doubles(g + k * FLOAT64_BATCH_SIZE, v, sums[v])
        first = wh.column_ends[k]
    for k in range(size):
        g[k] = 0 if fabs(g[k]) < DBL_MIN else g[k]
    for k in range(size):
        if g[k] != 0:
            return True
    return False


# For pruned_gradient.pyx, where a lane is a position and a row is a kept neuron.

cdef void backward_pruned(
    const GemmArguments* gemm, bint is_one_vector, bint has_second_tile
) noexcept nogil:
    """Multiply up to GATHER_SIZE rows by one panel, or by its first vector."""
    if is_one_vector:
        multiply_tile(GATHER_SIZE, 1, gemm, 0, 0, NULL)
        return
    multiply_tile(TILE_ROWS, 2, gemm, 0, 0, NULL)
    if has_second_tile:
        multiply_tile(TILE_ROWS, 2, gemm, TILE_ROWS, 0, NULL)


cdef void attribute_pruned(
    const float* g, const int32_t* neurons, Size count, const float* derivatives,
    const float* column, float* delta, float* sizes, float* alpha,
) noexcept nogil:
    """For one panel: delta = derivatives * g / sizes and alpha = column . delta.

    `sizes` becomes each lane's largest |delta|, rounded down to a power of two.
    """
    cdef vf inverse_size[2]
    cdef vf total[2]
    cdef vf maximum[2]
    cdef vf value
    cdef Size k, v
    for v in range(2):
        inverse_size[v] = splat(1.0) / load(sizes, v)
        total[v], maximum[v] = splat(0.0), splat(MIN_PRUNED_SIZE)
    for k in range(count):
        for v in range(2):
            value = load(g, 2 * k + v) * inverse_size[v] * splat(derivatives[neurons[k]])
            store(delta, 2 * k + v, value)
            total[v] = vfma(value, splat(column[neurons[k]]), total[v])
            maximum[v] = vmax(maximum[v], vabs(value))
    for v in range(2):
        store(alpha, v, total[v])
        store(sizes, v, from_bits(bits(maximum[v]) & splat_bits(0x7F800000)))
