# The Boolean automaton: s' = sgn(Wx[:, x] + bh + Wh s), with the sign of the exact sum; sgn 0 = +1.
#
# 1. A state is packed into nibbles, and each nibble selects a row of 16-bit partial sums.
# 2. A total that lies within its neuron's error bound of zero is summed again in f32.
# 3. If that too is within its bound, the weights are added exactly, as integers.
#
# A block is 4 vectors of SHORTS neurons. Lane l of the 4 vectors forms one nibble, so that packing
# needs no horizontal operation. The layout varies with the back end; the signs cannot.

cdef enum:
    SIGN_BLOCK = 4 * SHORTS
    LIMB_COUNT = 18


cdef inline void add_exactly(int64_t* limbs, float value, int sign) noexcept nogil:
    """Limb k counts units of 2^(16 k - 150); 64 bits leave room for the carries of any row."""
    cdef uint32_t raw
    memcpy(&raw, &value, 4)
    cdef int exponent = raw >> 23 & 0xFF
    cdef int64_t mantissa = (raw & 0x7FFFFF) | (0x800000 if exponent else 0)
    exponent = max(exponent, 1)
    limbs[exponent >> 4] += (-sign if raw >> 31 else sign) * (mantissa << (exponent & 15))


cdef int8_t compute_exact_sign(
    const ElmanLayer* layer, const BooleanTables* tables, const float* state, Size symbol, Size i
) noexcept nogil:
    cdef int64_t limbs[LIMB_COUNT]
    cdef int64_t carry = 0
    cdef Size j
    memset(limbs, 0, sizeof(limbs))
    add_exactly(limbs, tables.wx[symbol * layer.width + i], 1)
    add_exactly(limbs, tables.bh[i], 1)
    for j in range(layer.hidden_size):
        add_exactly(limbs, tables.wh[i * layer.width + j], <int> state[j])
    for j in range(LIMB_COUNT):
        carry = (carry + limbs[j]) >> 16
    return -1 if carry < 0 else 1


cdef int8_t compute_sign(
    const ElmanLayer* layer, const BooleanTables* tables, const float* state, Size symbol, Size i
) noexcept nogil:
    cdef float z = layer.input_projections[symbol * layer.width + i]
    z += compute_dot(tables.wh + i * layer.width, state, layer.width)
    if fabs(z) < tables.float_bounds[i]:
        return compute_exact_sign(layer, tables, state, symbol, i)
    return -1 if z < 0 else 1


cdef inline bint look_up_signs(
    const BooleanTables* tables, const int8_t* signs, Size symbol, int8_t* out, short* nibbles,
    short* is_uncertain,
) noexcept nogil:
    """Step 1. Returns whether any sign is uncertain."""
    cdef Size block, group, block_count = tables.block_count
    cdef const short* table = tables.partial_sums
    cdef const short* projection = tables.input_projections + symbol * block_count * SIGN_BLOCK
    cdef const short* row
    cdef vs totals[4]
    cdef vs nibble, bound, uncertain, any_uncertain = splat_shorts(0)
    cdef int v
    for block in range(block_count):
        nibble = splat_shorts(0)
        for v in range(4):
            nibble |= load_from_bytes(signs, 4 * block + v) >> 1 & splat_shorts(1 << v)
        store_shorts(nibbles, block, nibble)
    for block in range(block_count):
        for v in range(4):
            totals[v] = load_shorts(projection, 4 * block + v)
        for group in range(block_count * SHORTS):
            row = table + nibbles[group] * SIGN_BLOCK
            for v in range(4):
                totals[v] = totals[v] + load_shorts(row, v)
            table += 16 * SIGN_BLOCK
        for v in range(4):
            bound = load_shorts(tables.bounds, 4 * block + v)
            uncertain = ((totals[v] + bound) ^ (totals[v] - bound)) >> 15
            any_uncertain = any_uncertain | uncertain
            store_shorts(is_uncertain, 4 * block + v, uncertain)
            store_as_bytes(out, 4 * block + v, totals[v] >> 15 | splat_shorts(1))
    return any_short(any_uncertain)


cdef void step_signs(
    const ElmanLayer* layer, const BooleanTables* tables, const int8_t* signs, bint has_zeros,
    Size symbol, int8_t* out, short* scratch, float* state,
) noexcept nogil:
    """`scratch` and `state` are work space for one row each."""
    cdef Size i, v, group, hidden_size = layer.hidden_size
    cdef short* is_uncertain = scratch + tables.block_count * SHORTS
    cdef uint64_t four_flags
    if not has_zeros and not look_up_signs(tables, signs, symbol, out, scratch, is_uncertain):
        return
    for i in range(hidden_size):
        state[i] = signs[i]
    if has_zeros:  # the tables cannot express a zero
        memset(out, 1, tables.block_count * SIGN_BLOCK)
        for i in range(hidden_size):
            out[i] = compute_sign(layer, tables, state, symbol, i)
        return
    for v in range(4 * tables.block_count):
        if any_short(load_shorts(is_uncertain, v)):
            for group in range(v * SHORTS // 4, (v + 1) * SHORTS // 4):
                memcpy(&four_flags, is_uncertain + 4 * group, 8)
                while four_flags:
                    i = count_trailing_zeros(four_flags) // 16
                    four_flags ^= 0xFFFFULL << 16 * i
                    out[4 * group + i] = compute_sign(layer, tables, state, symbol, 4 * group + i)


cdef vf resolve_signs(
    const ElmanLayer* layer, const BooleanTables* tables, vf z, Size v, const float* state,
    Size symbol,
) noexcept nogil:
    """The v-th vector of z, with any lane within its error bound replaced by its exact sign."""
    cdef float lanes[LANES]
    cdef int lane
    if not any_lane(less(vabs(z), load(tables.float_bounds, v))):
        return z
    store(lanes, 0, z)
    for lane in range(LANES):
        if fabs(lanes[lane]) < tables.float_bounds[v * LANES + lane]:
            lanes[lane] = compute_exact_sign(layer, tables, state, symbol, v * LANES + lane)
    return load(lanes, 0)


cdef void count_influence(
    const ElmanLayer* layer, const BooleanTables* tables, float* states, const float* z,
    const int32_t* inputs, Size row_count, float* flips, int* counts,
) noexcept nogil:
    """counts[j, i] += the rows in which negating states[r, j] changes the next state's sign i.

    `z` has the pre-activations of up to BATCH_SIZE rows. `flips` is work space, [H, BATCH_SIZE].
    """
    cdef Size v, j, r, width = layer.width
    cdef vf original[BATCH_SIZE]
    cdef vf signs[BATCH_SIZE]
    cdef vf weights, perturbed, nearest_zero
    cdef vi changes
    cdef float* state
    for r in range(row_count):
        for j in range(layer.hidden_size):
            flips[j * BATCH_SIZE + r] = -2 * states[r * width + j]
    for v in range(width // LANES):
        for r in range(row_count):
            original[r] = load(z + r * width, v)
            signs[r] = resolve_signs(layer, tables, original[r], v, states + r * width, inputs[r])
        for j in range(layer.hidden_size):
            weights = load(tables.wh_transposed + j * width, v)
            changes, nearest_zero = splat_bits(0), splat(-FLT_MAX)
            for r in range(row_count):
                perturbed = vfma(weights, splat(flips[j * BATCH_SIZE + r]), original[r])
                nearest_zero = vmax(nearest_zero, copy_sign(perturbed, splat(-1.0)))
                changes = changes - ((bits(perturbed) ^ bits(signs[r])) >> 31)
            if any_lane(less(-nearest_zero, load(tables.float_bounds, v))):
                changes = splat_bits(0)
                for r in range(row_count):
                    perturbed = vfma(weights, splat(flips[j * BATCH_SIZE + r]), original[r])
                    state = states + r * width
                    state[j] = -state[j]
                    perturbed = resolve_signs(layer, tables, perturbed, v, state, inputs[r])
                    state[j] = -state[j]
                    changes = changes - ((bits(perturbed) ^ bits(signs[r])) >> 31)
            changes = changes + bits(load(<float*> counts + j * width, v))
            store(<float*> counts + j * width, v, from_bits(changes))
