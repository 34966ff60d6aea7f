"""Which neurons of a step a gradient may skip, because their activation derivatives are tiny.

1. The derivatives are ranked by octave, from the step's largest. Those within 2^-24 are major.
2. A path enters a step from a major neuron of the next one, or from the score, and leaves it for a
   major neuron of the one before, or for the input. Its mass is the product of its magnitudes.
3. Neurons are kept until, for every such entry and exit, the paths through the others have less
   than H 2^-24 of the mass. That is f32's own bound on a sum of H terms, and whatever the gradient
   is, pruning adds no more.
"""

from libc.math cimport fabsf
from libc.string cimport memcpy, memset

from .aligned_buffer cimport copy_aligned
from .dispatch cimport pad_size, simd
from .packed_weights cimport view_as_panels
from .simd.table cimport BATCH_SIZE, MIN_MAGNITUDE, GemmArguments, build_gemm

import numpy as np

cdef enum:
    MAJOR_OCTAVE_COUNT = 24

# A path may pass several minor neurons in a row. With every neuron's strongest exit counted as at
# least MIN_EXIT, and minor neurons held under 1 / MINOR_MARGIN of the mass, such paths add less
# than an eighth to the bound.
cdef float MIN_EXIT = 1.0 / 16, MINOR_MARGIN = 256


cdef inline int get_octave(float derivative) noexcept nogil:
    cdef int32_t raw
    memcpy(&raw, &derivative, sizeof(float))
    return min(max(126 - (raw >> 23), 0), <int> OCTAVE_COUNT)


cdef class PruningBounds:
    """Wh over a power of two, `divisor`, that leaves no entry above 1; and each neuron's maxima."""

    def __init__(self, PackedWeights weights):
        Wh = weights.stacked[weights.symbol_count:weights.symbol_count + weights.hidden_size]
        self.weights, self.divisor = weights, 2.0 ** np.frexp(np.abs(Wh).max())[1]
        Wh = Wh / self.divisor
        self.outgoing, self.incoming = copy_aligned(Wh), copy_aligned(Wh.T)
        entries, exits = np.abs(Wh).max(0).clip(2.0 ** -20), np.abs(Wh).max(1).clip(MIN_EXIT)
        self.max_gains = copy_aligned(np.atleast_2d(entries * exits))
        self.inverse_entries = copy_aligned(np.atleast_2d(1 / entries))
        self.inverse_exits = copy_aligned(np.atleast_2d(1 / exits))
        self.padding = AlignedMatrix(1, weights.width)
        self.padding.array[0, weights.hidden_size:] = 1e38
        self.tolerance = 0.875 * min(weights.hidden_size, 256) * 2.0 ** -24

    cdef void rank_derivatives(self, DerivativeRanking* ranking, const float* z) noexcept nogil:
        cdef Size j, hidden_size = self.weights.hidden_size
        cdef Size counts[OCTAVE_COUNT + 1]
        cdef float* tail_masses = ranking.tail_masses
        cdef const float* derivatives = ranking.derivatives
        cdef const float* max_gains = self.max_gains.data
        cdef int32_t* neurons = ranking.neurons
        cdef int octave
        ranking.maximum = simd.compute_relative_derivatives(
            &self.weights.layer, z, self.padding.data, ranking.derivatives
        )
        memset(counts, 0, sizeof(counts))
        memset(tail_masses, 0, sizeof(ranking.tail_masses))
        for j in range(hidden_size):
            octave = get_octave(derivatives[j])
            counts[octave] += 1
            tail_masses[octave] += derivatives[j] * max_gains[j]
        # The derivatives that were stored as 0, and any underflow.
        tail_masses[OCTAVE_COUNT] = hidden_size * 2 * MIN_MAGNITUDE
        ranking.counts_above[0] = 0
        for octave in range(OCTAVE_COUNT):
            ranking.counts_above[octave + 1] = ranking.counts_above[octave] + counts[octave]
            tail_masses[OCTAVE_COUNT - 1 - octave] += tail_masses[OCTAVE_COUNT - octave]
        memcpy(counts, ranking.counts_above, sizeof(counts))
        for j in range(hidden_size):
            octave = get_octave(derivatives[j])
            neurons[counts[octave]] = j
            counts[octave] += 1
        ranking.major_count = ranking.kept_count = ranking.counts_above[MAJOR_OCTAVE_COUNT]

    cdef float find_min_mass(
        self, const DerivativeRanking* later, const DerivativeRanking* current,
        const DerivativeRanking* earlier, const float* seed, const float* column, float* scratch,
    ) noexcept nogil:
        """Over all entries and exits. `seed`, unless NULL, is at most each largest entry."""
        cdef Size i, n, j, leading_count = min(current.major_count, <Size> LEADING_COUNT)
        cdef Size entry_count = later.major_count + (seed != NULL)
        cdef Size width = pad_size(earlier.major_count + 1)
        cdef float size = simd.find_max_product(column, self.inverse_exits.data, self.weights.width)
        cdef float* exits = scratch
        cdef float* entries = exits + leading_count * width
        cdef float* masses = entries + pad_size(leading_count * entry_count)
        cdef const float* edges
        cdef float derivative, min_mass = 1
        for n in range(leading_count):
            j = current.neurons[n]
            edges, derivative = self.incoming.get_row(j), current.derivatives[j]
            for i in range(later.major_count):
                entries[n * entry_count + i] = fabsf(edges[later.neurons[i]]) * derivative
            if seed != NULL:
                entries[n * entry_count + later.major_count] = fabsf(seed[j]) * derivative
            edges = self.outgoing.get_row(j)
            for i in range(earlier.major_count):
                exits[n * width + i] = fabsf(edges[earlier.neurons[i]])
            for i in range(earlier.major_count, width):
                exits[n * width + i] = fabsf(column[j]) / size if size else 1
        cdef GemmArguments gemm = build_gemm(
            entries, 1, view_as_panels(exits, leading_count, width), masses, width, False
        )
        gemm.a_k_stride = entry_count
        for n in range((entry_count + BATCH_SIZE - 1) // BATCH_SIZE):
            j = min(<Size> BATCH_SIZE, entry_count - n * BATCH_SIZE)
            gemm.a = entries + n * BATCH_SIZE
            simd.multiply(&gemm, j, False)
            min_mass = min(min_mass, simd.find_min(masses, j * width))
        return min_mass

    cdef bint select_kept(self, DerivativeRanking* ranking, float mass) noexcept nogil:
        """Set kept_count, and return whether the bound can be met."""
        cdef int octave
        if ranking.tail_masses[MAJOR_OCTAVE_COUNT] * MINOR_MARGIN <= mass:
            for octave in range(MAJOR_OCTAVE_COUNT, OCTAVE_COUNT + 1):
                if ranking.tail_masses[octave] <= self.tolerance * mass:
                    ranking.kept_count = ranking.counts_above[octave]
                    return True
        return False
