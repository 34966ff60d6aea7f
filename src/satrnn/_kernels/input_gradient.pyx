"""Input x gradient for a batch of positions, all stepped back together.

    delta_d = f'(z[t - d]) * g_d,   alpha_d = column[x[t - d]] . delta_d,   g_{d+1} = Wh' delta_d

Each position's vector has a float64 scale. While every entry of delta lies within 2^-63 .. 2^65,
nothing is done. Otherwise `renormalize` shifts it by a power of two and flushes the entries that
are still too small, so that no subnormal reaches a product, and records their `underflow_bound`. If
they could have changed a sum by more than one rounding, the caller redoes the position in float64.
"""

from libc.float cimport FLT_MAX
from libc.math cimport log
from libc.stdint cimport uint8_t
from libc.stdlib cimport free

from .aligned_buffer cimport allocate_aligned, clear_floats, copy_aligned, copy_floats
from .interrupts cimport check_interrupt
from .objective cimport LOGIT, NEURON
from .sequence_batch cimport SequenceBatch
from .simd.table cimport BATCH_SIZE, MIN_MAGNITUDE

import numpy as np

cdef enum:
    BLOCK_LAG_COUNT = 25  # lags that a single position steps back before its range is checked


cdef class GradientInputs:
    """The input `columns[V, H]` that gradients are dotted with, and floors for their sums.

    A sum above underflow_bound x its floor is unaffected by flushed entries and by underflow.
    """

    def __init__(self, PackedWeights weights, columns):
        cdef Size hidden_size = weights.hidden_size
        self.weights, self.columns = weights, copy_aligned(columns)
        # Adding 64 to the exponent field sets its top bit exactly for 2^-63 <= |x| < 2^65. The
        # zeros that pad a row get 128, and so count as in range.
        self.exponent_offsets = AlignedMatrix(1, weights.width)
        self.exponent_offsets.array.view(np.int32)[0] = np.where(
            np.arange(weights.width) < hidden_size, 64 << 23, 128 << 23
        )
        magnitudes = np.abs(weights.stacked[weights.symbol_count:])
        Wh, Wy, columns = magnitudes[:hidden_size], magnitudes[hidden_size + 1:], np.abs(columns)
        floors = np.stack([compute_floors(Wy, 0), compute_floors(Wh, 0)])
        self.floors = copy_aligned(floors.clip(max=FLT_MAX))
        self.column_floors = compute_floors(columns, 1)
        # Products with very small weights can underflow although nothing was flushed.
        has_tiny_weights = any([np.any((w > 0) & (w < 2.0 ** -60)) for w in (Wh, Wy, columns)])
        self.weight_underflow_bound = MIN_MAGNITUDE if has_tiny_weights else 0.0


cdef compute_floors(magnitudes, int axis):
    sums = magnitudes.sum(axis, dtype=np.float64)
    return np.where(sums > 0, np.maximum(sums * 2.0 ** 24, 2.0 ** -37), 0.0)


cdef void seed_gradients(
    GradientInputs inputs, ObjectiveKernel objective, StateBuffer states, const int64_t* positions,
    Size row_count, float* g, float* scratch, GradientScale* scales,
) noexcept nogil:
    """g[r] = d score / d h at positions[r], over scales[r].factor."""
    cdef Size r, o, target, width = inputs.weights.width, logit_width = inputs.weights.logit_width
    cdef float* logits = scratch + row_count * width
    cdef float* row
    cdef bint is_linear = objective.kind == NEURON or (
        objective.kind == LOGIT and not objective.has_sets
    )
    cdef int zero_count
    clear_floats(g, row_count * width)
    for r in range(row_count):
        scales[r] = GradientScale(1.0, 0.0 if is_linear else inputs.weight_underflow_bound, False)
        if objective.kind == NEURON:
            g[r * width + objective.neuron] = 1.0
        elif is_linear:
            target = states.data.targets[positions[r]]
            for o in range(objective.member_count):
                row = inputs.weights.wy + objective.get_member(o, target) * width
                simd.add_scaled(row, -1.0 if o else 1.0, g + r * width, width)
        else:
            copy_floats(states.get_h(positions[r]), scratch + r * width, width)
    if is_linear:
        return
    inputs.weights.compute_logits(scratch, width, logits, row_count, True)
    for r in range(row_count):
        row, target = logits + r * logit_width, states.data.targets[positions[r]]
        scales[r].factor = objective.differentiate(
            target, row, logit_width, logits + row_count * logit_width
        )
        zero_count = 0
        for o in range(inputs.weights.output_count):
            zero_count += row[o] == 0
        if zero_count:
            scales[r].underflow_bound = 2 * MIN_MAGNITUDE
    inputs.weights.backward_readout(logits, g, row_count)


cdef struct Outputs:  # see compute_input_gradients
    Size depth
    double* alpha
    double* gradient
    double* masses


cdef int backpropagate_batch(
    GradientInputs inputs, ObjectiveKernel objective, bint is_exact, StateBuffer states,
    const int64_t* positions, const int64_t* output_rows, Size row_count, Outputs out,
    bint allows_blocking, GradientScale* scales, float* scratch,
) except -1 nogil:
    """For up to BATCH_SIZE positions, those with fewer lags first."""
    cdef Size lag_counts[BATCH_SIZE]
    cdef const float* derivatives[BATCH_SIZE]
    cdef const float* columns[BATCH_SIZE]
    cdef float totals[BATCH_SIZE]
    cdef bint is_out_of_range[BATCH_SIZE]
    cdef Size width = inputs.weights.width, hidden_size = inputs.weights.hidden_size
    cdef Size lag, r, j, t, first = 0, blocked_count = 0
    cdef float* ones = scratch
    cdef float* g = ones + width
    cdef float* deltas = g + max(row_count, <Size> BLOCK_LAG_COUNT) * width
    # A single position uses the blocked recurrence until it first leaves the range.
    cdef bint is_blocking = allows_blocking and row_count == 1
    cdef GradientScale* scale
    cdef float* row
    cdef float* delta
    cdef double* gradient
    cdef float total
    cdef double factor, work_since_check = 0
    for j in range(width):
        ones[j] = j < hidden_size
    for r in range(row_count):
        lag_counts[r] = min(out.depth, states.data.find_step(positions[r]) + 1)
    seed_gradients(inputs, objective, states, positions, row_count, g, deltas, scales)
    for lag in range(lag_counts[row_count - 1]):
        while first < row_count and (lag_counts[first] <= lag or scales[first].needs_float64):
            first += 1
        if first == row_count:
            break
        check_interrupt(&work_since_check, (row_count + 4.0) * width * width)
        if blocked_count:
            g += width
            blocked_count -= 1
        elif lag and is_blocking:
            g, blocked_count = ones + width, min(<Size> BLOCK_LAG_COUNT, lag_counts[0] - lag) - 1
            simd.backward_sequence(
                &inputs.weights.layer, states.get_derivatives(positions[0] - lag),
                blocked_count + 1, g, deltas,
            )
        elif lag:
            simd.backward_batch(
                &inputs.weights.layer, deltas + first * width, g + first * width, row_count - first,
                False, lag & 1,
            )
        for r in range(first, row_count):
            t = positions[r] - lag
            columns[r] = inputs.columns.get_row(states.data.inputs[t])
            # A neuron's pre-activation comes before its own activation.
            derivatives[r] = states.get_derivatives(t) if lag or objective.kind != NEURON else ones
        simd.attribute_rows(
            &inputs.weights.layer, row_count - first, g + first * width, derivatives + first,
            columns + first, inputs.exponent_offsets.data, deltas + first * width, totals + first,
            is_out_of_range + first,
        )
        for r in range(first, row_count):
            scale, row, delta, total = &scales[r], g + r * width, deltas + r * width, totals[r]
            if scale.underflow_bound:
                scale.needs_float64 |= simd.is_below_floor(
                    row, inputs.floors.get_row(lag > 0), scale.underflow_bound, width
                )
            scale.underflow_bound, factor = inputs.weight_underflow_bound, scale.factor
            if out.gradient != NULL:
                gradient = out.gradient + (output_rows[r] * out.depth + lag) * hidden_size
                for j in range(hidden_size):
                    gradient[j] = row[j] * factor
            if out.masses != NULL:
                simd.add_magnitudes(row, NULL, factor, out.masses + lag * hidden_size, hidden_size)
            if is_out_of_range[r]:
                is_blocking, blocked_count = False, 0
                # An inactive ReLU's zero is exact, so there delta stands for g.
                simd.renormalize(
                    delta if inputs.weights.layer.is_relu else row, delta, width, scale
                )
                total = simd.compute_dot(columns[r], delta, width)
            if is_exact:
                factor = scale.factor
            else:
                total = simd.compute_dot(columns[r], row, width)
            out.alpha[output_rows[r] * out.depth + lag] = total * factor
            if out.masses != NULL:
                simd.add_magnitudes(
                    delta, columns[r], factor, out.masses + (out.depth + lag) * hidden_size,
                    hidden_size,
                )
            scale.needs_float64 |= not (
                scale.underflow_bound * inputs.column_floors[states.data.inputs[positions[r] - lag]]
                <= fabs(total) <= FLT_MAX and is_scale_in_range(scale.factor)
            )
            if scale.needs_float64:
                clear_floats(delta, width)  # keeps infinities and subnormals out of later products
    return 0


def compute_input_gradients(
    GradientInputs inputs, ObjectiveKernel objective, bint is_exact, StateBuffer states,
    const int64_t[::1] positions, double[:, ::1] alpha, double[:, :, ::1] gradient,
    double[:, :, ::1] masses, bint allows_blocking,
):
    """Fill alpha[row, lag] and, unless None, gradient[row, lag, H] for ascending positions.

    `is_exact` is false for the paper's convention, which leaves f'(z[t - d]) out of alpha.
    masses[2, lag, H], unless None, sums |gradient| and exact |per-neuron alpha| over the rows.
    With `allows_blocking` a single position is faster, but its sums are added in another order.
    Lags before the start of a sequence are left untouched. Returns the rows to redo in float64.
    """
    cdef Size batch, first, r, row_count, count = positions.shape[0]
    cdef Size max_row_count = max(min(count, <Size> BATCH_SIZE), <Size> BLOCK_LAG_COUNT)
    cdef GradientScale scales[BATCH_SIZE]
    cdef int64_t rows[BATCH_SIZE]
    cdef int64_t times[BATCH_SIZE]
    cdef const int64_t[::1] order = None
    if count > 1 and states.data.starts.shape[0] > 1:
        order = sort_by_step(states.data, positions)
    cdef Outputs out
    out.depth, out.alpha = alpha.shape[1], &alpha[0, 0]
    out.gradient = NULL if gradient is None else &gradient[0, 0, 0]
    out.masses = NULL if masses is None else &masses[0, 0, 0]
    cdef float* scratch = <float*> allocate_aligned(
        (max_row_count + 1) * (2 * inputs.weights.width + inputs.weights.logit_width)
        * sizeof(float)
    )
    inexact_rows = []
    try:
        for batch in range((count + BATCH_SIZE - 1) // BATCH_SIZE):
            first = batch * BATCH_SIZE
            row_count = min(<Size> BATCH_SIZE, count - first)
            for r in range(row_count):
                rows[r] = first + r if order is None else order[first + r]
                times[r] = positions[rows[r]]
            with nogil:
                backpropagate_batch(
                    inputs, objective, is_exact, states, times, rows, row_count, out,
                    allows_blocking, scales, scratch,
                )
            for r in range(row_count):
                if scales[r].needs_float64:
                    inexact_rows.append(rows[r])
    finally:
        free(scratch)
    inexact_rows.sort()
    return inexact_rows


cdef sort_by_step(SequenceBatch data, const int64_t[::1] positions):
    """An order in which positions with similar lag counts share a batch, and keep it full."""
    cdef int64_t[::1] steps = np.empty(positions.shape[0], np.int64)
    cdef Size r
    with nogil:
        for r in range(positions.shape[0]):
            steps[r] = data.find_step(positions[r])
    return np.argsort(steps, kind="stable")


def compute_seeds(
    GradientInputs inputs, ObjectiveKernel objective, StateBuffer states,
    const int64_t[::1] positions,
):
    """Return the gradients at lag 0 as [row, H], and a mask of the rows that need float64."""
    cdef Size first = 0, r, j, count, width = inputs.weights.width
    cdef AlignedMatrix g = AlignedMatrix(BATCH_SIZE, width, False)
    cdef AlignedMatrix scratch = AlignedMatrix(
        BATCH_SIZE + 1, width + inputs.weights.logit_width, False
    )
    cdef GradientScale scales[BATCH_SIZE]
    seeds = np.empty((len(positions), inputs.weights.hidden_size))
    mask = np.empty(len(positions), bool)
    cdef double[:, ::1] out = seeds
    cdef uint8_t[::1] is_inexact = mask.view(np.uint8)
    with nogil:
        while first < out.shape[0]:
            count = min(<Size> BATCH_SIZE, out.shape[0] - first)
            seed_gradients(
                inputs, objective, states, &positions[first], count, g.data, scratch.data, scales
            )
            for r in range(count):
                is_inexact[first + r] = inputs.is_seed_inexact(g.get_row(r), scales[r])
                for j in range(out.shape[1]):
                    out[first + r, j] = g.get_row(r)[j] * scales[r].factor
            first += count
    return seeds, mask


def compute_log_growth(StateBuffer states, Size start, Size stop, direction):
    """ln of the factor by which a gradient along `direction` grows from stop - 1 back to start."""
    cdef AlignedMatrix rows = copy_aligned(np.stack([direction, direction]))
    cdef float* g = rows.get_row(0)
    cdef float* delta = rows.get_row(1)
    cdef double growth = -log(simd.compute_dot(g, g, rows.width)) / 2
    cdef Size t
    cdef GradientScale scale
    with nogil:
        for t in range(stop - 1, start - 1, -1):
            simd.apply_derivatives(&states.weights.layer, states.get_z(t), g, delta, rows.width)
            scale.factor = 1.0
            simd.renormalize(g, delta, rows.width, &scale)
            growth += log(scale.factor)
            simd.backward_batch(&states.weights.layer, delta, g, 1, False, t & 1)
    return growth + log(np.linalg.norm(rows.array[0].astype(np.float64)))
