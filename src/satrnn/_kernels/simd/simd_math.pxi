# Elementwise mathematics on one vector. Every operation is correctly rounded or exact, so a
# lane's result does not depend on the vector width.

cdef extern from "simd.h" nogil:
    # Cython sees scalars; the C compiler sees vectors of LANES, DOUBLES or SHORTS of them.
    ctypedef float vf
    ctypedef int vi
    ctypedef double vd
    ctypedef short vs
    enum:
        LANES
        DOUBLES
        SHORTS
        PANEL
        HAS_FMA
    vf load(const float* row, Size v)  # the row's v-th vector
    void store(float* row, Size v, vf value)
    vf splat(float value)
    vi splat_bits(int value)
    vi bits(vf value)
    vf from_bits(vi value)
    vi less(vf a, vf b)
    vf vfma(vf a, vf b, vf c)
    vf vmax(vf a, vf b)
    vf vsqrt(vf a)
    vf pin_register(vf value)
    float sum_lanes(vf value)
    float max_lanes(vf value)
    bint any_lane(vi value)
    void transpose_4x4(const float* source, long source_stride, float* out, long out_stride)
    vd load_doubles(const double* row, Size v)
    void store_doubles(double* row, Size v, vd value)
    vd splat_doubles(double value)
    vd gather_doubles(const double** rows, Size j)
    vd gather_floats(const float** rows, Size j)
    vs load_shorts(const short* row, Size v)
    void store_shorts(short* row, Size v, vs value)
    vs load_from_bytes(const int8_t* row, Size v)
    void store_as_bytes(int8_t* row, Size v, vs value)
    vs splat_shorts(short value)
    bint any_short(vs value)
    void prefetch "__builtin_prefetch"(const void* address)
    int count_trailing_zeros "__builtin_ctzll"(uint64_t value)


cdef enum:
    INTERLEAVED = 4  # vectors whose exponentials are computed stage by stage


cdef inline vf vabs(vf x) noexcept nogil:
    return from_bits(bits(x) & splat_bits(0x7FFFFFFF))


cdef inline vf copy_sign(vf magnitude, vf sign) noexcept nogil:
    return from_bits(bits(magnitude) | (bits(sign) & ~splat_bits(0x7FFFFFFF)))


cdef inline vf zero_where(vi mask, vf x) noexcept nogil:
    return from_bits(bits(x) & ~mask)


cdef inline vf flush_below(float threshold, vf x) noexcept nogil:
    return zero_where(less(vabs(x), splat(threshold)), x)


cdef inline vf reduce_exponent(vf x, vf* power) noexcept nogil:
    """Return r and set power = 2^n, where e^x = 2^n e^r and |r| <= ln(2) / 2. Needs |x| <= 87."""
    # Adding 1.5 * 2^23 rounds to an integer; the 127 leaves n's biased exponent in the low bits.
    cdef vf rounder = splat(12582912.0 + 127.0)
    cdef vf shifted = vfma(x, splat(1.4426950408889634), rounder)
    cdef vf n = shifted - rounder
    power[0] = from_bits(bits(shifted) << 23)
    return vfma(n, splat(2.1219444005469057e-4), vfma(n, splat(-0.693359375), x))


cdef inline void apply_expm1(int count, vf* r) noexcept nogil:
    """e^r - 1 in place, for |r| <= ln(2) / 2: a minimax polynomial with relative error 1.3e-8."""
    cdef vf q[INTERLEAVED]
    cdef int v
    for v in range(count):
        q[v] = vfma(splat(0.0013882521), r[v], splat(0.0083665205))
    for v in range(count):
        q[v] = vfma(q[v], r[v], splat(0.0416672))
    for v in range(count):
        q[v] = vfma(q[v], r[v], splat(0.16666543))
    for v in range(count):
        q[v] = vfma(q[v], r[v], splat(0.49999997))
    for v in range(count):
        r[v] = vfma(q[v] * r[v], r[v], r[v])  # not r * r, which is subnormal for a tiny r


cdef inline vf vexp(vf x, float min_x) noexcept nogil:
    """e^x for x <= 0, and 0 where x < min_x, so that no result is subnormal."""
    cdef vf power
    cdef vf p = reduce_exponent(vmax(x, splat(min_x)), &power)
    apply_expm1(1, &p)
    return zero_where(less(x, splat(min_x)), vfma(power, p, power))


cdef inline void apply_tanh(int count, const float* z, float* h) noexcept nogil:
    """tanh |z| = -m / (2 + m) with m = e^(-2|z|) - 1, which keeps small values accurate.

    Each stage covers a constant `count` of vectors, so that their latencies overlap.
    """
    cdef vf power[INTERLEAVED]
    cdef vf p[INTERLEAVED]
    cdef vf value
    cdef int v
    for v in range(count):
        p[v] = reduce_exponent(vmax(vabs(load(z, v)) * splat(-2.0), splat(-40.0)), &power[v])
    apply_expm1(count, p)
    for v in range(count):
        value = vfma(power[v], p[v], power[v] - splat(1.0))
        value = vabs(value / vfma(power[v], p[v], power[v] + splat(1.0)))
        store(h, v, copy_sign(value, load(z, v)))


cdef inline vf vsech2(vf z) noexcept nogil:
    """sech^2 z = 4e / (1 + e)^2 with e = e^(-2|z|); 0 beyond |z| = 43.5, where it is < 2^-123."""
    cdef vf e = vexp(vabs(z) * splat(-2.0), -87.0)
    cdef vf root = e + splat(1.0)
    return e * splat(4.0) / (root * root)
