# Elementwise updates of states and weights during training.


cdef void binarize_states(
    float* z, const float* noise, float* h, Size size, float hardness, float noise_scale
) noexcept nogil:
    """Move h, which is tanh z, towards sgn(z + noise_scale * noise). tanh z is left in z."""
    cdef Size v
    cdef vf soft, hard
    for v in range(size // LANES):
        soft = load(h, v)
        hard = copy_sign(splat(1.0), vfma(load(noise, v), splat(noise_scale), load(z, v)))
        store(z, v, soft)
        store(h, v, vfma(soft - hard, splat(1 - hardness), hard))


cdef void round_to_grid(float* values, Size size, float grid, float offset) noexcept nogil:
    """Round to grid * (n + offset), for the nearest integer n."""
    cdef Size v
    cdef vf steps, rounder = splat(12582912.0)  # adding 1.5 * 2^23 rounds to an integer
    for v in range(size // LANES):
        steps = load(values, v) * splat(1 / grid) - splat(offset)
        store(values, v, (steps + rounder - rounder + splat(offset)) * splat(grid))


cdef void clamp_weights(
    float* weights, const float* lower, const float* upper, Size size
) noexcept nogil:
    cdef Size v
    for v in range(size // LANES):
        store(weights, v, -vmax(-vmax(load(weights, v), load(lower, v)), -load(upper, v)))


cdef void mask_fixed_weights(
    float* gradient, const float* lower, const float* upper, Size size
) noexcept nogil:
    """Zero the gradient of each weight whose bounds are equal."""
    cdef Size v
    for v in range(size // LANES):
        store(gradient, v, zero_where(~less(load(lower, v), load(upper, v)), load(gradient, v)))


cdef void update_adam(
    float* values, const float* gradient, float* means, float* squares, Size size,
    AdamCoefficients adam,
) noexcept nogil:
    cdef vf step_size = splat(adam.step_size), epsilon = splat(adam.epsilon)
    cdef vf beta1 = splat(adam.beta1), beta2 = splat(adam.beta2), one = splat(1.0), g, mean, square
    cdef float min_moment = 1e-17  # keeps those of rarely used weights from becoming subnormal
    cdef Size v
    for v in range(size // LANES):
        g = load(gradient, v) * splat(adam.gradient_scale)
        mean = flush_below(min_moment, vfma(beta1, load(means, v), (one - beta1) * g))
        g = vmax(vabs(g), splat(min_moment))
        square = vfma(beta2, load(squares, v), (one - beta2) * g * g)
        store(means, v, mean)
        store(squares, v, square)
        store(values, v, vfma(step_size, mean / (vsqrt(square) + epsilon), load(values, v)))
