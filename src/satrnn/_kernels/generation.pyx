"""Samples a text from a model."""

from libc.stdint cimport int32_t, int64_t

from .aligned_buffer cimport AlignedMatrix, copy_floats, copy_padded
from .dispatch cimport simd
from .packed_weights cimport PackedWeights
from .simd.table cimport Size


cdef inline Size draw_index(const float* masses, Size count, double uniform) noexcept nogil:
    cdef double remaining = 0
    cdef Size i, drawn = 0
    for i in range(count):
        remaining += masses[i]
    remaining *= uniform
    for i in range(count):
        if masses[i] > 0:
            drawn = i
            remaining -= masses[i]
            if remaining < 0:
                break
    return drawn


def generate_outputs(
    PackedWeights weights, const int32_t[::1] next_inputs, double temperature,
    const double[::1] uniforms, const int64_t[:, ::1] override_indices,
    const float[:, ::1] override_values, float[::1] state, int32_t[::1] out,
):
    """Sample an output for each uniform number, and read next_inputs[output] into `state`.

    It stops after an output for which that is -1, and returns how many it drew. A state that
    overflows raises OverflowError(that count). h = factor h + value for the sorted rows
    (step, neuron) of `override_indices` and (factor, value) of `override_values`.
    """
    cdef AlignedMatrix z = AlignedMatrix(1, weights.width), h = AlignedMatrix(2, weights.width)
    cdef AlignedMatrix logits = AlignedMatrix(1, weights.logit_width)
    cdef Size t = 0, override = 0
    cdef float inverse_temperature = 1 / temperature if temperature > 1e-30 else 1e30
    cdef float* entry
    with nogil:
        copy_padded(&state[0], weights.hidden_size, h.data, weights.width)
        while t < out.shape[0] and weights.find_overflow(h.data, 1) < 0:
            weights.compute_logits(h.data, 0, logits.data, 1, True)
            simd.exponentiate_logits(logits.data, logits.width, inverse_temperature)
            out[t] = draw_index(logits.data, weights.output_count, uniforms[t])
            t += 1
            if next_inputs[out[t - 1]] < 0:
                break
            simd.step_sequence(&weights.layer, &next_inputs[out[t - 1]], 1, z.data, h.data)
            copy_floats(h.get_row(1), h.data, weights.width)
            while override < override_indices.shape[0] and override_indices[override, 0] < t:
                entry = h.data + override_indices[override, 1]
                entry[0] = override_values[override, 0] * entry[0] + override_values[override, 1]
                override += 1
        copy_floats(h.data, &state[0], weights.hidden_size)
    if weights.find_overflow(h.data, 1) >= 0:
        raise OverflowError(t)
    return t
