# The one f32 matrix product: C = addend + A B.
#
# Each entry of C is summed over k in ascending order with one multiply-add per term, whatever the
# tile's shape. A row therefore gets the same bits alone as in a batch, at any vector width. The
# addend is added last, which keeps the partial sums, and so their rounding errors, small.

cdef enum:
    UNROLL = 16


cdef inline void add_term(
    int rows, int vectors, vf* sums, const float* a, Size a_stride, const float* b,
    Size panel_stride,
) noexcept nogil:
    cdef vf weights[8]
    cdef vf factor
    cdef int r, v
    for v in range(vectors):
        weights[v] = load(b + (v >> 1) * panel_stride, v & 1)
        if rows > 1:
            weights[v] = pin_register(weights[v])
    for r in range(rows):
        factor = splat(a[r * a_stride])
        for v in range(vectors):
            sums[r * vectors + v] = vfma(factor, weights[v], sums[r * vectors + v])


cdef inline void multiply_tile(
    int rows, int vectors, const GemmArguments* gemm, Size row, Size panel, const float* prefetched
) noexcept nogil:
    """Inlined with constant `rows` and `vectors`, so that the sums stay in registers.

    Two packed panels at `prefetched`, unless it is NULL, are loaded into L1 meanwhile.
    """
    cdef vf sums[2 * TILE_ROWS]
    cdef int r, v, u
    cdef Size _k, a_stride = gemm.a_stride, a_k_stride = gemm.a_k_stride, c_stride = gemm.c_stride
    cdef Size panel_stride = gemm.b.panel_stride, k_stride = gemm.b.k_stride, depth = gemm.b.depth
    cdef const float* a = gemm.a + row * a_stride
    cdef const float* b = gemm.b.data + panel * panel_stride
    cdef float* c = gemm.c + row * c_stride + panel * PANEL
    for v in range(rows * vectors):
        sums[v] = splat(0.0)
    if rows <= 2 and a_k_stride == 1 and k_stride == PANEL:
        # Unrolled, the loop is short enough for its exit to be predicted.
        while depth >= UNROLL:
            for u in range(UNROLL):
                if prefetched != NULL:
                    prefetch(prefetched + u * PANEL)
                    prefetch(prefetched + u * PANEL + panel_stride)
                add_term(rows, vectors, sums, a + u, a_stride, b + u * PANEL, panel_stride)
            if prefetched != NULL:
                prefetched += UNROLL * PANEL
            a += UNROLL
            b += UNROLL * PANEL
            depth -= UNROLL
    for _k in range(depth):
        add_term(rows, vectors, sums, a, a_stride, b, panel_stride)
        a += a_k_stride
        b += k_stride
    if gemm.addend != NULL:
        for r in range(rows):
            for v in range(vectors):
                sums[r * vectors + v] += load(
                    gemm.addend + (row + r) * gemm.addend_stride, 2 * panel + v
                )
    for r in range(rows):
        for v in range(vectors):
            store(c + r * c_stride, v, sums[r * vectors + v])


cdef inline void multiply_one_row(
    const GemmArguments* gemm, Size row, bint reverse, const float* prefetched
) noexcept nogil:
    """One row needs four panels at once to hide the latency of a multiply-add.

    It is bound by the cache, so callers alternate `reverse`: the panels read last are still in L1
    when the next product begins with them.
    """
    cdef Size index, panel, remaining, group_count = (gemm.b.panel_count + 3) // 4
    for index in range(group_count):
        panel = 4 * (group_count - 1 - index if reverse else index)
        remaining = gemm.b.panel_count - panel
        if remaining >= 4 and index == group_count - 1 and prefetched != NULL:
            multiply_tile(1, 8, gemm, row, panel, prefetched)
        elif remaining >= 4:
            multiply_tile(1, 8, gemm, row, panel, NULL)
        elif remaining == 3:
            multiply_tile(1, 6, gemm, row, panel, NULL)
        elif remaining == 2:
            multiply_tile(1, 4, gemm, row, panel, NULL)
        else:
            multiply_tile(1, 2, gemm, row, panel, NULL)


cdef inline void multiply_few_rows(
    int rows, const GemmArguments* gemm, Size row, const float* prefetched
) noexcept nogil:
    cdef Size panel, pair, pair_count = gemm.b.panel_count // 2 if rows <= 3 else 0
    cdef const float* next_pair
    for pair in range(pair_count):
        if prefetched == NULL:
            multiply_tile(rows, 4, gemm, row, 2 * pair, NULL)
        else:
            next_pair = gemm.b.data + (2 * pair + 2) * gemm.b.panel_stride
            multiply_tile(
                rows, 4, gemm, row, 2 * pair, next_pair if pair + 1 < pair_count else prefetched
            )
    for panel in range(2 * pair_count, gemm.b.panel_count):
        multiply_tile(rows, 2, gemm, row, panel, NULL)


cdef void multiply(const GemmArguments* gemm, Size row_count, bint reverse) noexcept nogil:
    """`reverse` changes only the order of memory accesses; see multiply_one_row."""
    cdef Size panel, tile, remainder = row_count % TILE_ROWS, tiled = row_count - remainder
    if tiled:
        for panel in range(gemm.b.panel_count):
            for tile in range(row_count // TILE_ROWS):
                multiply_tile(TILE_ROWS, 2, gemm, tile * TILE_ROWS, panel, NULL)
    if remainder == 1:
        multiply_one_row(gemm, tiled, reverse, NULL)
    elif remainder == 2:
        multiply_few_rows(2, gemm, tiled, NULL)
    elif remainder == 3:
        multiply_few_rows(3, gemm, tiled, NULL)
    elif remainder == 4:
        multiply_few_rows(4, gemm, tiled, NULL)
    elif remainder == 5:
        multiply_few_rows(5, gemm, tiled, NULL)


cdef inline void multiply_sparse_tile(
    int vectors, PanelView b, Size panel, const int* indices, const float* values, int count,
    const float* addend, float* out,
) noexcept nogil:
    cdef vf sums[8]
    cdef const float* weights = b.data + panel * b.panel_stride
    cdef int i, v
    for v in range(vectors):
        sums[v] = load(addend, 2 * panel + v) if addend != NULL else splat(0.0)
    for i in range(count):
        add_term(1, vectors, sums, values + i, 0, weights + indices[i] * PANEL, b.panel_stride)
    for v in range(vectors):
        store(out, 2 * panel + v, sums[v])


cdef void multiply_sparse_row(
    PanelView b, const int* indices, const float* values, int count, const float* addend, float* out
) noexcept nogil:
    """out = addend + the sum of values[i] * B[indices[i]]. The addend, or NULL, comes first."""
    cdef Size group, panel
    for group in range(b.panel_count // 4):
        multiply_sparse_tile(8, b, 4 * group, indices, values, count, addend, out)
    for panel in range(b.panel_count - b.panel_count % 4, b.panel_count):
        multiply_sparse_tile(2, b, panel, indices, values, count, addend, out)


cdef void pack(const float* source, Size width, PanelView b) noexcept nogil:
    """B[k, j] = source[k * width + j]."""
    cdef Size panel, k
    cdef float* out
    for panel in range(b.panel_count):
        out = <float*> b.data + panel * b.panel_stride
        for k in range(b.depth):
            copy_row(source + k * width + panel * PANEL, out + k * PANEL, PANEL)


cdef void pack_transposed(
    const float* source, Size width, Size column_count, PanelView b
) noexcept nogil:
    """B[k, j] = source[j * width + k], for j below column_count."""
    cdef Size j, k, quad_count = b.depth // 4, blocked_count = column_count // 4 * 4
    cdef float* out
    for j in range(column_count):
        out = <float*> b.data + j // PANEL * b.panel_stride + j % PANEL
        if j % 4 == 0 and j < blocked_count:
            for k in range(quad_count):
                transpose_4x4(source + j * width + 4 * k, width, out + 4 * k * PANEL, PANEL)
        for k in range(4 * quad_count if j < blocked_count else 0, b.depth):
            out[k * PANEL] = source[j * width + k]
