/* The vector types, and the few operations that Cython cannot express on them. */
#if defined(__x86_64__)
#  include <immintrin.h>
#endif

#if defined(__AVX512F__)
#  define LANES 16
#  define X86(op) _mm512_##op##_ps
#elif defined(__AVX2__)
#  define LANES 8
#  define X86(op) _mm256_##op##_ps
#elif defined(__x86_64__)
#  define LANES 4
#  define X86(op) _mm_##op##_ps
#elif defined(__aarch64__)
#  include <arm_neon.h>
#  define LANES 4
#else
#  error "satrnn's kernels need x86-64 or 64-bit Arm"
#endif
#define PANEL (2 * LANES)

typedef float vf __attribute__((vector_size(4 * LANES)));
typedef int vi __attribute__((vector_size(4 * LANES)));
typedef float vf_unaligned __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef float quad __attribute__((vector_size(16)));

#if defined(__aarch64__)
#  define HAS_FMA 1
#  define vfma(a, b, c) ((vf)vfmaq_f32(c, a, b))
#  define vmax(a, b) ((vf)vmaxq_f32(a, b))
#  define vsqrt(a) ((vf)vsqrtq_f32(a))
#else
#  if defined(__FMA__)
#    define HAS_FMA 1
#    define vfma(a, b, c) ((vf)X86(fmadd)(a, b, c))
#  else
#    define HAS_FMA 0
#    define vfma(a, b, c) ((a) * (b) + (c))
#  endif
#  define vmax(a, b) ((vf)X86(max)(a, b))
#  define vsqrt(a) ((vf)X86(sqrt)(a))
#endif

#define load(row, v) (((const vf_unaligned *)(row))[v])
#define store(row, v, value) (((vf_unaligned *)(row))[v] = (value))
#define splat(x) ((float)(x) - (vf){0})
#define splat_bits(x) ((int)(x) - (vi){0})
#define bits(v) ((vi)(v))
#define from_bits(v) ((vf)(v))
#define less(a, b) ((vi)((a) < (b)))

#define DOUBLES (LANES / 2)
typedef double vd __attribute__((vector_size(4 * LANES)));
typedef double vd_unaligned __attribute__((vector_size(4 * LANES), aligned(8), may_alias));
#define load_doubles(row, v) (((const vd_unaligned *)(row))[v])
#define store_doubles(row, v, value) (((vd_unaligned *)(row))[v] = (value))
#define splat_doubles(x) ((double)(x) - (vd){0})

/* Entry j of each of DOUBLES rows. */
#if DOUBLES == 2
#  define COLUMN(r, j) {(r)[0][j], (r)[1][j]}
#elif DOUBLES == 4
#  define COLUMN(r, j) {(r)[0][j], (r)[1][j], (r)[2][j], (r)[3][j]}
#else
#  define COLUMN(r, j) \
    {(r)[0][j], (r)[1][j], (r)[2][j], (r)[3][j], (r)[4][j], (r)[5][j], (r)[6][j], (r)[7][j]}
#endif
typedef float half_vf __attribute__((vector_size(2 * LANES)));
#define gather_doubles(rows, j) ((vd)COLUMN(rows, j))
#define gather_floats(rows, j) __builtin_convertvector((half_vf)COLUMN(rows, j), vd)

/* Vectors of 16-bit sums. AVX-512F has no arithmetic on those, so they stop at 256 bits. */
#define SHORTS (LANES == 4 ? 8 : 16)
typedef short vs __attribute__((vector_size(2 * SHORTS)));
typedef short vs_unaligned __attribute__((vector_size(2 * SHORTS), aligned(2), may_alias));
typedef signed char vb_unaligned __attribute__((vector_size(SHORTS), aligned(1), may_alias));
#define load_shorts(row, v) (((const vs_unaligned *)(row))[v])
#define store_shorts(row, v, value) (((vs_unaligned *)(row))[v] = (value))
#define load_from_bytes(row, v) __builtin_convertvector(((const vb_unaligned *)(row))[v], vs)
#define store_as_bytes(row, v, value) \
    (((vb_unaligned *)(row))[v] = __builtin_convertvector(value, vb_unaligned))
#define splat_shorts(x) ((short)(x) - (vs){0})
#if LANES == 16
#  define any_short(v) _mm256_movemask_epi8((__m256i)(v))
#else
#  define any_short(v) any_lane((vi)(v))
#endif

/* Stops the compiler from loading the same vector again for each of its uses. */
static inline vf pin_register(vf v) {
#if defined(__aarch64__)
    __asm__("" : "+w"(v));
#else
    __asm__("" : "+v"(v));
#endif
    return v;
}

static inline float sum_lanes(vf v) {
    union { vf vector; quad part[LANES / 4]; } u = {v};
    quad q = u.part[0];
    for (int i = 1; i < LANES / 4; i++) q += u.part[i];
    return (q[0] + q[2]) + (q[1] + q[3]);
}

static inline float max_lanes(vf v) {
#if defined(__AVX512F__)
    return _mm512_reduce_max_ps(v);
#elif defined(__aarch64__)
    return vmaxvq_f32(v);
#else
    union { vf vector; quad part[LANES / 4]; } u = {v};
    quad q = _mm_max_ps(u.part[0], u.part[LANES / 4 - 1]);
    q = _mm_max_ps(q, _mm_movehl_ps(q, q));
    return q[0] > q[1] ? q[0] : q[1];
#endif
}

/* out[k * out_stride + j] = in[j * in_stride + k], for j and k below 4. */
static inline void transpose_4x4(const float *in, long in_stride, float *out, long out_stride) {
    quad r[4];
    for (int j = 0; j < 4; j++) __builtin_memcpy(&r[j], in + j * in_stride, sizeof(quad));
#if defined(__aarch64__)
    for (int k = 0; k < 4; k++)
        vst1q_f32(out + k * out_stride, (quad){r[0][k], r[1][k], r[2][k], r[3][k]});
#else
    _MM_TRANSPOSE4_PS(r[0], r[1], r[2], r[3]);
    for (int k = 0; k < 4; k++) _mm_storeu_ps(out + k * out_stride, r[k]);
#endif
}

static inline int any_lane(vi v) {
#if defined(__AVX512F__)
    return _mm512_test_epi32_mask((__m512i)v, (__m512i)v) != 0;
#elif defined(__aarch64__)
    return vmaxvq_u32((uint32x4_t)v) != 0;
#else
    return X86(movemask)((vf)(v != 0));
#endif
}
