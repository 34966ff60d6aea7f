"""Input x gradient in a saturated network, through the kept neurons alone.

The mathematics is that of input_gradient.pyx. All the positions that pass through one time share
its derivatives, so they step back together, each in a SIMD lane. The product is
Wh[kept now, kept later]' delta, and nothing is summed across a vector. Each lane has a float64
scale, and is brought back to about 1 at every step.
"""

cimport cython
from libc.float cimport DBL_MIN, FLT_MAX
from libc.math cimport fabs, fabsf
from libc.stdint cimport int32_t, int64_t, uint8_t

from .aligned_buffer cimport AlignedMatrix
from .dispatch cimport pad_size, simd
from .gradient_pruning_bound cimport LEADING_COUNT, DerivativeRanking, PruningBounds
from .input_gradient cimport GradientInputs, seed_gradients
from .interrupts cimport check_interrupt
from .objective cimport ObjectiveKernel
from .packed_weights cimport view_as_panels
from .simd.table cimport (
    BATCH_SIZE, GATHER_SIZE, MIN_PRUNED_SIZE, TILE_ROWS, GemmArguments, GradientScale, Size,
    build_gemm,
)
from .state_buffer cimport StateBuffer

import numpy as np


@cython.final
cdef class PrunedGradient:
    cdef GradientInputs inputs
    cdef ObjectiveKernel objective
    cdef StateBuffer states
    cdef PruningBounds bounds
    cdef DerivativeRanking later, current, earlier
    cdef AlignedMatrix derivatives
    cdef int32_t[:, ::1] neurons
    cdef Size lane_count, first_seeded
    cdef AlignedMatrix delta, g  # [panel, kept neuron, lane in the panel]
    cdef AlignedMatrix sizes, totals, seeds, gathered, scratch
    cdef double[::1] scales
    cdef int32_t[::1] active_counts  # per panel: the lanes in use
    cdef GradientScale seed_scales[BATCH_SIZE]
    cdef double seed_factor

    def __init__(self, GradientInputs inputs, objective, states, bounds, Size lane_count):
        cdef Size hidden_size = inputs.weights.hidden_size, width = inputs.weights.width
        cdef Size panel_width = simd.panel_width, padded_count = pad_size(lane_count)
        self.inputs, self.objective, self.states, self.bounds = inputs, objective, states, bounds
        self.derivatives = AlignedMatrix(3, width)
        self.neurons = np.zeros((3, hidden_size), np.int32)
        cdef DerivativeRanking* rankings[3]
        rankings[:] = [&self.later, &self.current, &self.earlier]
        cdef int i
        for i in range(3):
            rankings[i].derivatives = self.derivatives.get_row(i)
            rankings[i].neurons = &self.neurons[i, 0]
        self.delta = AlignedMatrix(padded_count // panel_width, hidden_size * panel_width)
        self.g = AlignedMatrix(self.delta.row_count, (hidden_size + GATHER_SIZE) * panel_width)
        self.sizes, self.totals = AlignedMatrix(1, padded_count), AlignedMatrix(1, padded_count)
        self.sizes.array[:] = 1
        self.seeds = AlignedMatrix(BATCH_SIZE, width, False)
        self.gathered = AlignedMatrix(GATHER_SIZE, width, False)
        self.scratch = AlignedMatrix(
            BATCH_SIZE + 2 * LEADING_COUNT + 1, width + inputs.weights.logit_width + panel_width,
            False,
        )
        self.lane_count, self.scales = lane_count, np.zeros(lane_count)
        self.active_counts = np.zeros(self.g.row_count, np.int32)

    def fill_alpha(self, const int64_t[::1] positions, double[:, ::1] alpha):
        """Set alpha[row, lag] for distinct, ascending positions of one text.

        Returns a mask of the rows for which the bound could not be met, and which are still to do.
        """
        mask = np.zeros(positions.shape[0], bool)
        cdef uint8_t[::1] has_failed = mask.view(np.uint8)
        cdef Size t = 0, row, lane, first = positions.shape[0], stop = first, depth = alpha.shape[1]
        cdef const float* seed
        cdef const float* column
        cdef float mass
        cdef double work_since_check = 0
        cdef bint is_bounded
        self.first_seeded = first
        with nogil:
            while stop:  # rows first..stop-1 pass through t
                if first == stop:
                    t = positions[first - 1]
                    self.current.major_count = self.current.kept_count = 0
                    self.bounds.rank_derivatives(&self.earlier, self.states.get_z(t))
                self.later, self.current, self.earlier = self.current, self.earlier, self.later
                seed = NULL
                if first and positions[first - 1] == t:
                    first -= 1
                    seed = self.start_row(&positions[0], first, &has_failed[first])
                self.earlier.major_count = 0
                if t and positions[first] - t < depth - 1:
                    self.bounds.rank_derivatives(&self.earlier, self.states.get_z(t - 1))
                column = self.inputs.columns.get_row(self.states.data.inputs[t])
                mass = self.bounds.find_min_mass(
                    &self.later, &self.current, &self.earlier, seed, column, self.scratch.data
                )
                is_bounded = self.bounds.select_kept(&self.current, mass)
                self.step_backward()
                lane = first % self.lane_count
                if seed != NULL:
                    self.insert_seed(seed, lane)
                self.attribute_lanes(column)
                for row in range(first, stop):
                    alpha[row, positions[row] - t] = self.totals.data[lane] * self.scales[lane]
                    has_failed[row] |= not (
                        is_bounded
                        and fabs(self.scales[lane]) < 1e250
                        and fabsf(self.totals.data[lane]) <= FLT_MAX
                    )
                    lane = lane + 1 if lane + 1 < self.lane_count else 0
                while stop > first and (t == 0 or positions[stop - 1] - t == depth - 1):
                    stop -= 1
                    self.active_counts[stop % self.lane_count // simd.panel_width] -= 1
                t -= 1
                check_interrupt(
                    &work_since_check,
                    (self.lane_count + 32.0) * self.current.kept_count * self.current.kept_count
                    + 1e5,
                )
        return mask

    cdef const float* start_row(
        self, const int64_t* positions, Size row, uint8_t* has_failed
    ) noexcept nogil:
        """Return the row's gradient at lag 0 over `seed_factor`, or NULL if it has failed."""
        cdef Size width = self.seeds.width
        if row < self.first_seeded:
            self.first_seeded = max(row + 1 - BATCH_SIZE, 0)
            seed_gradients(
                self.inputs, self.objective, self.states, positions + self.first_seeded,
                row + 1 - self.first_seeded, self.seeds.data, self.scratch.data, self.seed_scales,
            )
        cdef float* seed = self.seeds.get_row(row - self.first_seeded)
        cdef GradientScale scale = self.seed_scales[row - self.first_seeded]
        cdef float size = simd.find_max_product(seed, self.bounds.inverse_entries.data, width)
        has_failed[0] = not MIN_PRUNED_SIZE <= size <= 1 / MIN_PRUNED_SIZE or simd.is_below_floor(
            seed, self.inputs.floors.data, scale.underflow_bound, width
        )
        self.active_counts[row % self.lane_count // simd.panel_width] += 1
        if has_failed[0]:
            return NULL
        simd.scale_row(seed, 1 / size, width)
        self.seed_factor = scale.factor * size
        return seed

    cdef void step_backward(self) noexcept nogil:
        """g = Wh' delta, from the later step's kept neurons to the current one's."""
        cdef Size first = 0, half, j, r, panel, lane, panel_width = simd.panel_width
        cdef Size kept_count = self.current.kept_count, source_count = self.later.kept_count
        cdef const int32_t* sources = self.later.neurons
        cdef const float* edges[TILE_ROWS]
        cdef float* gathered
        cdef GemmArguments gemm = build_gemm(
            self.gathered.data, 1, view_as_panels(NULL, source_count, panel_width), NULL,
            panel_width, False,
        )
        gemm.a_k_stride = GATHER_SIZE
        while first < kept_count:
            for half in range(2):
                for r in range(TILE_ROWS):
                    j = min(first + half * TILE_ROWS + r, kept_count - 1)
                    edges[r] = self.bounds.incoming.get_row(self.current.neurons[j])
                gathered = self.gathered.data + half * TILE_ROWS
                for j in range(source_count):
                    for r in range(TILE_ROWS):
                        gathered[j * GATHER_SIZE + r] = edges[r][sources[j]]
            for panel in range(self.g.row_count):
                if self.active_counts[panel]:
                    gemm.b.data = self.delta.get_row(panel)
                    gemm.c = self.g.get_row(panel) + first * panel_width
                    simd.backward_pruned(
                        &gemm, self.lane_count <= panel * panel_width + simd.lane_count,
                        first + TILE_ROWS < kept_count,
                    )
            first += GATHER_SIZE
        for lane in range(self.lane_count):
            self.scales[lane] *= self.bounds.divisor * self.sizes.data[lane]

    cdef void insert_seed(self, const float* seed, Size lane) noexcept nogil:
        cdef Size k, panel_width = simd.panel_width
        cdef float* g = self.g.get_row(lane // panel_width) + lane % panel_width
        for k in range(self.current.kept_count):
            g[k * panel_width] = seed[self.current.neurons[k]]
        self.scales[lane], self.sizes.data[lane] = self.seed_factor, 1

    cdef void attribute_lanes(self, const float* column) noexcept nogil:
        cdef Size panel, lane
        for panel in range(self.g.row_count):
            if self.active_counts[panel]:
                simd.attribute_pruned(
                    self.g.get_row(panel), self.current.neurons, self.current.kept_count,
                    self.current.derivatives, column, self.delta.get_row(panel),
                    self.sizes.data + panel * simd.panel_width,
                    self.totals.data + panel * simd.panel_width,
                )
        for lane in range(self.lane_count):
            self.scales[lane] *= self.current.maximum
            if fabs(self.scales[lane]) < DBL_MIN:
                self.scales[lane] = 0
