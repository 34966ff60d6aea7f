cimport cython

from .aligned_buffer cimport AlignedMatrix
from .dispatch cimport simd
from .simd.table cimport BATCH_SIZE, ElmanLayer, GemmArguments, PanelView, Size, build_gemm


@cython.final
cdef class PackedWeights:
    cdef readonly Size hidden_size, symbol_count, output_count, width, logit_width
    cdef readonly float max_state  # states up to this give a finite next step and finite logits
    cdef readonly float active_threshold  # a neuron whose state is below this is inactive
    cdef bint is_sigmoid, starts_at_zero
    # `parameters` has V rows of Wx', H of Wh, bh, and O of Wy. refresh() derives the rest from it.
    cdef AlignedMatrix parameters, by, h0, input_projections
    cdef float* wx
    cdef float* wh
    cdef float* bh
    cdef float* wy
    cdef AlignedMatrix max_readout_weights  # per neuron; like max_state, from before any training
    cdef ElmanLayer layer
    cdef PanelView readout, readout_backward  # Wy' and Wy
    cdef list panel_storage

    cdef PanelView allocate_panels(self, Size depth, Size column_count)
    cdef void refresh(self) noexcept nogil

    cdef inline const float* get_projection(self, Size symbol) noexcept nogil:
        return self.layer.input_projections + symbol * self.width

    cdef inline Size find_overflow(self, const float* h, Size row_count) noexcept nogil:
        """The first row with a state above max_state, or -1."""
        cdef Size r
        # Row by row: x86's maximum drops an overflowed state if a later one is NaN.
        for r in range(row_count if self.layer.is_relu else 0):
            if simd.find_max(h + r * self.width, self.width) > self.max_state:
                return r
        return -1

    cdef inline void compute_logits(
        self, const float* h, Size h_stride, float* logits, Size row_count, bint add_bias
    ) noexcept nogil:
        cdef GemmArguments gemm = build_gemm(
            h, h_stride, self.readout, logits, self.logit_width, False
        )
        gemm.addend, gemm.addend_stride = self.by.data if add_bias else NULL, 0
        simd.multiply(&gemm, row_count, False)

    cdef inline void backward_readout(
        self, const float* logit_gradients, float* g, Size row_count
    ) noexcept nogil:
        cdef GemmArguments gemm = build_gemm(
            logit_gradients, self.logit_width, self.readout_backward, g, self.width, False
        )
        simd.multiply(&gemm, row_count, False)


@cython.final
cdef class LogitBuffer:
    cdef PackedWeights weights
    cdef AlignedMatrix gathered, logits
    cdef Size source_rows[BATCH_SIZE]

    cdef void compute(self, const float* h, Size count, bint add_bias) noexcept nogil


cdef inline PanelView view_as_panels(const float* data, Size depth, Size width) noexcept nogil:
    """A row-major matrix as a right-hand operand, without packing it."""
    return PanelView(data, simd.panel_width, width, depth, width // simd.panel_width)
