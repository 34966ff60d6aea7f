# The interface between the drivers, which are built once, and the SIMD leaves of one back end.
#
# H is the hidden size, V the number of input symbols and O that of outputs. Rows of H or O floats
# are padded with zeros to a `width` that is a multiple of `panel_width`, which is two vectors.
# Every `width` and `size` below is such a multiple. Each leaf is documented where it is defined.

from libc.stdint cimport int8_t, int32_t, int64_t

cdef enum:
    # 6 x 2 accumulators, 2 vectors of B and a broadcast fill 15 of 16 registers. With AVX-512's 32,
    # 6 x 4 and 12 x 2 are no faster on Zen 5.
    TILE_ROWS = 6
    BATCH_SIZE = 48  # rows stepped together: 8 tiles, whose operands stay in cache
    FLOAT64_BATCH_SIZE = 8
    GATHER_SIZE = 2 * TILE_ROWS  # rows of a pruned product whose weights are gathered at once

cdef extern from *:
    # Gradients are kept above this, so that their products are not subnormal.
    const double MIN_MAGNITUDE "0x1p-63"
    # A logit this far below the largest has probability 0: e^-43 < 2^-62.
    const float MIN_LOGIT "(-43.0f)"
    const float MIN_PRUNED_SIZE "0x1p-60f"


cdef struct PanelView:
    # B[k, panel_width * p + c] = data[p * panel_stride + k * k_stride + c]
    const float* data
    Py_ssize_t panel_stride, k_stride, depth, panel_count

cdef struct GemmArguments:  # C = addend + A B
    const float* a  # A[r, k] = a[r * a_stride + k * a_k_stride]
    Py_ssize_t a_stride, a_k_stride
    PanelView b
    const float* addend  # NULL for zeros; a stride of 0 repeats one row, as for a bias
    Py_ssize_t addend_stride
    float* c
    Py_ssize_t c_stride

cdef struct ElmanLayer:
    Py_ssize_t hidden_size, width
    Py_ssize_t split  # see elman.pxi
    bint is_relu
    PanelView forward, backward  # Wh' and Wh
    const float* input_projections  # [V, width]: Wx[:, symbol] + bh

cdef struct SoftmaxTerms:
    double margin  # the target's logit minus the largest other logit
    double other_sum  # the sum over the other outputs of e^(logit - largest other logit)

cdef struct GradientScale:
    double factor  # from the stored f32 vector to the gradient
    double underflow_bound  # every entry just flushed to zero was below this; 0 if none was
    bint needs_float64

cdef struct SparseMatrix:  # compressed sparse columns
    Py_ssize_t column_count
    const int64_t* column_ends
    const int32_t* rows
    const float* values

cdef struct AdamCoefficients:
    float beta1, beta2, step_size, epsilon, gradient_scale

cdef struct BooleanTables:  # see boolean/lookup_tables.py
    Py_ssize_t block_count
    const short* partial_sums
    const short* input_projections
    const short* bounds
    const float* float_bounds
    const float* wx
    const float* wh
    const float* wh_transposed
    const float* bh


ctypedef Py_ssize_t Size

cdef struct SimdTable:
    Size lane_count, panel_width, short_lane_count
    bint has_fma

    # rows.pxi
    void add_scaled(const float*, float, float*, Size) noexcept nogil
    void scale_row(float*, float, Size) noexcept nogil
    void raise_to_max(const float*, float*, Size) noexcept nogil
    float compute_dot(const float*, const float*, Size) noexcept nogil
    float find_max(const float*, Size) noexcept nogil
    float find_min(const float*, Size) noexcept nogil
    float find_max_product(const float*, const float*, Size) noexcept nogil
    void gather_rows(const float**, Size, Size, float*) noexcept nogil

    # gemm.pxi
    void multiply(const GemmArguments*, Size, bint) noexcept nogil
    void multiply_sparse_row(
        PanelView, const int*, const float*, int, const float*, float*
    ) noexcept nogil
    void pack(const float*, Size, PanelView) noexcept nogil
    void pack_transposed(const float*, Size, Size, PanelView) noexcept nogil

    # elman.pxi
    void activate(const ElmanLayer*, const float*, float*, Size) noexcept nogil
    void add_recurrence(const ElmanLayer*, const float*, float*, Size) noexcept nogil
    void step_batch(const ElmanLayer*, const float*, float*, float*, Size, Size) noexcept nogil
    void step_sequence(const ElmanLayer*, const int32_t*, Size, float*, float*) noexcept nogil
    void begin_half_step(const ElmanLayer*, int, const float*, float*, bint) noexcept nogil
    void finish_half_step(
        const ElmanLayer*, int, Size, const float*, float*, float*, float*, bint
    ) noexcept nogil
    void apply_derivatives(
        const ElmanLayer*, const float*, const float*, float*, Size
    ) noexcept nogil
    void apply_state_derivatives(const ElmanLayer*, const float*, float*, Size) noexcept nogil
    double compute_relative_derivatives(
        const ElmanLayer*, const float*, const float*, float*
    ) noexcept nogil
    void backward_batch(const ElmanLayer*, const float*, float*, Size, bint, bint) noexcept nogil
    void backward_sequence(const ElmanLayer*, const float*, Size, float*, float*) noexcept nogil

    # softmax.pxi
    void compute_softmax_terms(float*, Size, Size, const int32_t*, SoftmaxTerms*) noexcept nogil
    void exponentiate_logits(float*, Size, float) noexcept nogil
    void normalize_columns(float*, Size, Size, float*, float*) noexcept nogil
    float compute_margin_drift(const float*, const float*, const float*, float, Size) noexcept nogil

    # gradient.pxi
    void attribute_rows(
        const ElmanLayer*, Size, const float*, const float**, const float**, const float*, float*,
        float*, bint*,
    ) noexcept nogil
    void renormalize(const float*, float*, Size, GradientScale*) noexcept nogil
    bint is_below_floor(const float*, const float*, double, Size) noexcept nogil
    bint is_out_of_range(const float*, const float*, Size) noexcept nogil
    void clamp_magnitudes(float*, Size) noexcept nogil
    void add_magnitudes(const float*, const float*, double, double*, Size) noexcept nogil
    void attribute_float64(
        Size, const double*, const double**, const float**, bint, double*, double*, double*, double*
    ) noexcept nogil
    bint backward_float64(SparseMatrix, const double*, double*) noexcept nogil
    void backward_pruned(const GemmArguments*, bint, bint) noexcept nogil
    void attribute_pruned(
        const float*, const int32_t*, Size, const float*, const float*, float*, float*, float*
    ) noexcept nogil

    # comparison.pxi
    int count_flips(const float*, const float*, Size, float, float*) noexcept nogil
    bint is_negligible(const float*, const float*, const float*, Size, float*) noexcept nogil
    int list_nonzero(const float*, Size, int*, float*) noexcept nogil

    # saliency.pxi
    void count_salient(
        float*, const float*, Size, const float*, Size, int64_t*, float*
    ) noexcept nogil
    void find_max_uses(const float*, const float*, Size, Size, float*) noexcept nogil
    void relax_paths(const double*, const double*, Size, const int*, Size, double*) noexcept nogil

    # training.pxi
    void binarize_states(float*, const float*, float*, Size, float, float) noexcept nogil
    void round_to_grid(float*, Size, float, float) noexcept nogil
    void clamp_weights(float*, const float*, const float*, Size) noexcept nogil
    void mask_fixed_weights(float*, const float*, const float*, Size) noexcept nogil
    void update_adam(float*, const float*, float*, float*, Size, AdamCoefficients) noexcept nogil

    # boolean.pxi
    void step_signs(
        const ElmanLayer*, const BooleanTables*, const int8_t*, bint, Size, int8_t*, short*, float*
    ) noexcept nogil
    void count_influence(
        const ElmanLayer*, const BooleanTables*, float*, const float*, const int32_t*, Size, float*,
        int*,
    ) noexcept nogil


cdef inline GemmArguments build_gemm(
    const float* a, Size a_stride, PanelView b, float* c, Size c_stride, bint accumulate
) noexcept nogil:
    """C = A B, or C += A B, for row-major A and C."""
    cdef const float* addend = c if accumulate else NULL
    return GemmArguments(a, a_stride, 1, b, addend, c_stride, c, c_stride)


cdef inline double compute_state_derivative(const ElmanLayer* layer, float h) noexcept nogil:
    """The scalar form of apply_state_derivatives."""
    return <double> (h > 0) if layer.is_relu else 1 - h * h
