"""A model's weights in the layouts that the leaves read, and its linear readout."""

from libc.float cimport FLT_MAX
from libc.math cimport ldexp

from .aligned_buffer cimport copy_aligned, copy_floats
from .dispatch cimport pad_size

import numpy as np


cdef class PackedWeights:
    """Takes weights in the papers' shapes. A sigmoid head comes as two rows, the first of zeros."""

    def __init__(self, Wx, Wh, bh, Wy, by, h0, bint is_relu, bint is_sigmoid):
        self.hidden_size, self.symbol_count = Wx.shape
        self.output_count, self.is_sigmoid = len(by), is_sigmoid
        self.width, self.logit_width = pad_size(self.hidden_size), pad_size(self.output_count)
        self.max_state, self.active_threshold, self.starts_at_zero = 1000, 0, not h0.any()
        if is_relu:
            self.max_state = 1e36 / max(1.0, np.abs(np.vstack([Wh, Wy])).sum(1).max())
            self.active_threshold = ldexp(1.0, -149)
        self.parameters = copy_aligned(np.concatenate([Wx.T, Wh, bh[None], Wy]))
        self.wx = self.parameters.data
        self.wh = self.parameters.get_row(self.symbol_count)
        self.bh = self.parameters.get_row(self.symbol_count + self.hidden_size)
        self.wy = self.bh + self.width
        self.h0, self.by = copy_aligned(h0[None]), copy_aligned(by[None])
        self.max_readout_weights = copy_aligned(np.abs(Wy).max(0, keepdims=True))
        self.by.array[0, self.output_count:] = -FLT_MAX  # padding gets no probability
        self.input_projections = AlignedMatrix(self.symbol_count, self.width)
        self.panel_storage = []
        self.layer = ElmanLayer(
            self.hidden_size, self.width,
            # A multiple of every back end's panel width; 0 where Wh fits the L1 cache.
            (self.hidden_size + 32) // 64 * 32 if self.hidden_size >= 96 else 0, is_relu,
            self.allocate_panels(self.hidden_size, self.hidden_size),
            self.allocate_panels(self.hidden_size, self.hidden_size), self.input_projections.data,
        )
        self.readout = self.allocate_panels(self.hidden_size, self.output_count)
        self.readout_backward = self.allocate_panels(self.output_count, self.hidden_size)
        self.refresh()

    cdef PanelView allocate_panels(self, Size depth, Size column_count):
        # Spare rows set the panels a quarter of a page apart, so that they share no L1 sets.
        cdef Size panel_width = simd.panel_width, page = 1024 // panel_width
        cdef Size row_count = (depth + page - 1 - page // 4) // page * page + page // 4
        cdef AlignedMatrix storage = AlignedMatrix(row_count, pad_size(column_count))
        self.panel_storage.append(storage)
        return PanelView(
            storage.data, row_count * panel_width, panel_width, depth, storage.width // panel_width
        )

    @property
    def stacked(self):
        """[V + H + 1 + O, H]: Wx', Wh, bh and Wy, as training leaves them."""
        return self.parameters.array[:, :self.hidden_size]

    @property
    def output_bias(self):
        return self.by.array[0, :self.output_count]

    cdef void refresh(self) noexcept nogil:
        cdef Size symbol
        copy_floats(self.wx, self.input_projections.data, self.symbol_count * self.width)
        for symbol in range(self.symbol_count):
            simd.add_scaled(self.bh, 1.0, self.input_projections.get_row(symbol), self.width)
        simd.pack_transposed(self.wh, self.width, self.hidden_size, self.layer.forward)
        simd.pack(self.wh, self.width, self.layer.backward)
        simd.pack_transposed(self.wy, self.width, self.output_count, self.readout)
        simd.pack(self.wy, self.width, self.readout_backward)


cdef class LogitBuffer:
    """The logits of a selection of states: row i is that of the state source_rows[i]."""

    def __init__(self, PackedWeights weights):
        self.weights, self.gathered = weights, AlignedMatrix(BATCH_SIZE, weights.width, False)
        self.logits = AlignedMatrix(BATCH_SIZE, weights.logit_width, False)

    cdef void compute(self, const float* h, Size count, bint add_bias) noexcept nogil:
        cdef const float* sources[BATCH_SIZE]
        cdef Size i, width = self.weights.width
        if count and self.source_rows[count - 1] >= count:  # they ascend, so there is a gap
            for i in range(count):
                sources[i] = h + self.source_rows[i] * width
            simd.gather_rows(sources, count, width, self.gathered.data)
            h = self.gathered.data
        self.weights.compute_logits(h, width, self.logits.data, count, add_bias)


def compute_logits(PackedWeights weights, const float[:, :] h):
    """[row, O]. Each row of h is contiguous."""
    cdef AlignedMatrix logits = AlignedMatrix(h.shape[0], weights.logit_width, False)
    with nogil:
        weights.compute_logits(
            &h[0, 0], h.strides[0] // sizeof(float), logits.data, h.shape[0], True
        )
    return logits.array[:, :weights.output_count]
