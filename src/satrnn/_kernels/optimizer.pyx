"""Clipped SGD and Adam on packed weights, in place."""

cimport cython
from libc.math cimport isfinite, pow, sqrt

from .aligned_buffer cimport AlignedMatrix, copy_aligned
from .bptt cimport BpttWorkspace
from .dispatch cimport simd
from .packed_weights cimport PackedWeights
from .simd.table cimport AdamCoefficients, PanelView, Size

cdef float BETA1 = 0.9, BETA2 = 0.99


@cython.final
cdef class OptimizerKernel:
    """Updates `weights` by the summed gradients of a list of BpttWorkspaces.

    The last output stands for `copy_count` identical ones: its by holds ln(copy_count) extra, and
    its gradient is divided among them.
    """

    cdef PackedWeights weights
    cdef list workspaces
    cdef AlignedMatrix lower, upper, moments
    cdef bint is_adam, is_by_fixed
    cdef double max_norm, copy_count
    cdef long step_count
    cdef Size size
    cdef public float l1  # added to the loss for each unit of |Wx|, |Wh| and |Wy|
    # Unless 0, the forward pass sees Wh rounded to its multiples, and Wx + bh to halfway between.
    cdef public float grid

    def __init__(self, PackedWeights weights, list workspaces, is_adam, max_norm, copy_count):
        self.weights, self.workspaces, self.is_adam = weights, workspaces, is_adam
        self.max_norm, self.copy_count = max_norm, copy_count
        self.size = weights.parameters.row_count * weights.width
        self.moments = AlignedMatrix(2, self.size + weights.logit_width)

    def set_bounds(self, lower, upper, bint is_by_fixed):
        """Keep the weights within bounds. One whose bounds are equal gets no gradient."""
        self.lower, self.upper = copy_aligned(lower), copy_aligned(upper)
        self.is_by_fixed = is_by_fixed
        self.apply_constraints()

    @property
    def second_moments(self):
        """Adam's running mean of each weight's squared gradient."""
        moments = self.moments.array[1, :self.size].reshape(-1, self.weights.width)
        return moments[:, :self.weights.hidden_size]

    cdef void apply_constraints(self):
        cdef PanelView wh = self.weights.layer.forward
        cdef AlignedMatrix projections = self.weights.input_projections
        if self.lower is not None:
            simd.clamp_weights(self.weights.wx, self.lower.data, self.upper.data, self.size)
        self.weights.refresh()
        if self.grid:
            simd.round_to_grid(<float*> wh.data, wh.panel_count * wh.panel_stride, self.grid, 0)
            simd.round_to_grid(
                projections.data, projections.row_count * projections.width, self.grid, 0.5
            )
            projections.array[:, self.weights.hidden_size:] = 0

    cdef void add_l1_gradient(self, float* gradient, Size first, Size stop, float slope) noexcept:
        cdef Size i
        cdef const float* values = self.weights.wx
        for i in range(first, stop):
            gradient[i] += slope * ((values[i] > 0) - (values[i] < 0))

    def step(self, double rate, double gradient_scale):
        """Apply one update from the gradient times `gradient_scale`, and return that one's norm."""
        cdef BpttWorkspace first = self.workspaces[0], other
        cdef Size width = self.weights.width, logit_width = self.weights.logit_width
        cdef Size size = self.size, wy_offset = self.weights.wy - self.weights.wx
        cdef float* gradient = first.gradient.data
        cdef float* by_gradient = first.by_gradient.data
        for other in self.workspaces[1:]:
            simd.add_scaled(other.gradient.data, 1.0, gradient, size)
            simd.add_scaled(other.by_gradient.data, 1.0, by_gradient, logit_width)
        if self.l1:
            self.add_l1_gradient(gradient, 0, wy_offset - width, self.l1 / gradient_scale)
            self.add_l1_gradient(gradient, wy_offset, size, self.l1 / gradient_scale)
        if self.lower is not None:
            simd.mask_fixed_weights(gradient, self.lower.data, self.upper.data, size)
        if self.is_by_fixed:
            simd.scale_row(by_gradient, 0.0, logit_width)
        if self.weights.is_sigmoid:  # its first row stays zero
            simd.scale_row(gradient + wy_offset, 0.0, width)
            by_gradient[0] = 0
        cdef float* shared = gradient + size - width
        cdef float* shared_bias = by_gradient + self.weights.output_count - 1
        simd.scale_row(shared, 1 / self.copy_count, width)
        shared_bias[0] /= self.copy_count
        cdef double norm = gradient_scale * sqrt(
            simd.compute_dot(gradient, gradient, size)
            + simd.compute_dot(by_gradient, by_gradient, logit_width)
            + (self.copy_count - 1)
            * (simd.compute_dot(shared, shared, width) + shared_bias[0] * shared_bias[0])
        )
        if not isfinite(norm):
            return norm  # an exploded gradient has no usable direction
        if norm > self.max_norm:
            gradient_scale *= self.max_norm / norm
        self.step_count += 1
        self.update_values(self.weights.wx, gradient, 0, size, rate, gradient_scale)
        self.update_values(
            self.weights.by.data, by_gradient, size, logit_width, rate, gradient_scale
        )
        self.apply_constraints()
        return norm

    cdef void update_values(
        self, float* values, const float* gradient, Size offset, Size size, double rate,
        double gradient_scale,
    ) noexcept:
        if not self.is_adam:
            simd.add_scaled(gradient, -rate * gradient_scale, values, size)
            return
        cdef double correction = sqrt(1 - pow(BETA2, self.step_count))
        simd.update_adam(
            values, gradient, self.moments.get_row(0) + offset, self.moments.get_row(1) + offset,
            size,
            AdamCoefficients(
                BETA1, BETA2, -rate * correction / (1 - pow(BETA1, self.step_count)),
                1e-8 * correction, gradient_scale,
            ),
        )
