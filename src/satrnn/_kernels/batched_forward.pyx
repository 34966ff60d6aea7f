"""Many rows stepped together, each along its own range of the data, with optional overrides.

The forward pass over many sequences, occlusion, ablation and interventions are all made of it.
When a row ends, the next one takes its slot, so that rows of unequal lengths keep the batch full.
"""

from .aligned_buffer cimport copy_aligned, copy_floats, copy_padded
from .dispatch cimport simd
from .interrupts cimport check_interrupt

import numpy as np


cdef class BatchedForward:
    """Row r reads lengths[r] > 0 symbols from start_positions[r] on, from start_states[r].

    Wherever a sequence begins the state is h0; a row that begins with one needs no entry in
    `start_states`. It runs once. A state that overflows raises OverflowError(its position).
    """

    def __init__(
        self, PackedWeights weights, SequenceBatch data, start_positions, lengths, start_states
    ):
        self.weights, self.data, self.start_states = weights, data, start_states
        self.start_positions, self.lengths = start_positions, lengths
        self.overflow_position, self.allows_blocking, self.allows_early_exit = -1, True, True
        # The blocked recurrence starts from the spare row before h.
        cdef AlignedMatrix storage = AlignedMatrix(2 * BATCH_SIZE + 1, weights.width, False)
        self.z = storage.slice_rows(0, BATCH_SIZE)
        self.h = storage.slice_rows(BATCH_SIZE + 1, BATCH_SIZE)

    def override_inputs(self, indices, projections):
        """Where indices[row, step] >= 0, that row of `projections` (a column + bh) is the input."""
        self.input_overrides, self.overridden_step_count = indices, indices.shape[1]
        self.override_projections = copy_aligned(projections)

    def override_states(self, indices, values):
        """h = factor h + value, for sorted rows (row, step, neuron) and (factor, value)."""
        self.override_indices, self.override_values = indices, values
        self.override_count = len(indices)

    cdef Size advance(self) except -1 nogil:
        """Compute the next states, and return how many slots hold one; 0 at the end."""
        cdef Size i, t, nonzero_count = 0, width = self.weights.width
        cdef BatchSlot* slot
        cdef const float* projections[BATCH_SIZE]
        check_interrupt(
            &self.work_since_check,
            (self.slot_count + 4.0) * width * (width + self.weights.output_count + 64),
        )
        refill_slots(self)
        for i in range(self.slot_count):
            slot, t = &self.slots[i], self.get_position(i)
            if t != slot.next_start or not self.weights.starts_at_zero:
                nonzero_count = i + 1  # new rows come last
            if t == slot.next_start:
                copy_floats(self.weights.h0.data, self.h.get_row(i), width)
                slot.next_start = self.data.find_next_start(t + 1)
            if (
                slot.step < self.overridden_step_count
                and self.input_overrides[slot.row, slot.step] >= 0
            ):
                projections[i] = self.override_projections.get_row(
                    self.input_overrides[slot.row, slot.step]
                )
            else:
                projections[i] = self.weights.get_projection(self.data.inputs[t])
        if (
            self.slot_count == 1 and self.allows_blocking
            and self.slots[0].step >= self.overridden_step_count
        ):
            step_single_row(self)
        else:
            simd.gather_rows(projections, self.slot_count, width, self.z.data)
            simd.step_batch(
                &self.weights.layer, self.h.data, self.z.data, self.h.data, self.slot_count,
                nonzero_count,
            )
        i = self.weights.find_overflow(self.h.data, self.slot_count)
        if i >= 0:
            self.overflow_position = self.get_position(i)
            return 0
        for i in range(self.slot_count if self.override_count else 0):
            apply_state_overrides(self, &self.slots[i], self.h.get_row(i))
        return self.slot_count

    cdef raise_if_overflowed(self):
        if self.overflow_position >= 0:
            raise OverflowError(self.overflow_position)

    cdef record_states(self, const int64_t[::1] offsets, Size skipped_count, float* z, float* h):
        """Write each row's states, except its first `skipped_count`, from row offsets[row] on."""
        cdef Size i, offset, width = self.weights.width
        with nogil:
            while self.advance():
                for i in range(self.slot_count):
                    if self.slots[i].step >= skipped_count:
                        offset = offsets[self.slots[i].row] + self.slots[i].step - skipped_count
                        copy_floats(self.z.get_row(i), z + offset * width, width)
                        copy_floats(self.h.get_row(i), h + offset * width, width)
        self.raise_if_overflowed()

    def compute_states(self, Size skipped_count):
        """Return z and h of one row after another, each without its first `skipped_count` steps."""
        counts = np.asarray(self.lengths) - skipped_count
        cdef AlignedMatrix z = AlignedMatrix(counts.sum(), self.weights.width, False)
        cdef AlignedMatrix h = AlignedMatrix(z.row_count, z.width, False)
        self.record_states(np.cumsum(counts) - counts, skipped_count, z.data, h.data)
        return z.array[:, :self.weights.hidden_size], h.array[:, :self.weights.hidden_size]


cdef inline bint has_override(BatchedForward batch, const BatchSlot* slot) noexcept nogil:
    return (
        slot.next_override < batch.override_count
        and batch.override_indices[slot.next_override, 0] == slot.row
    )


cdef inline void apply_state_overrides(
    BatchedForward batch, BatchSlot* slot, float* h
) noexcept nogil:
    cdef Size j, override
    while has_override(batch, slot) and batch.override_indices[slot.next_override, 1] == slot.step:
        override, j = slot.next_override, batch.override_indices[slot.next_override, 2]
        h[j] = batch.override_values[override, 0] * h[j] + batch.override_values[override, 1]
        slot.next_override += 1


cdef inline void move_slot(BatchedForward batch, Size source, Size destination) noexcept nogil:
    if source != destination:
        batch.slots[destination] = batch.slots[source]
        copy_floats(batch.h.get_row(source), batch.h.get_row(destination), batch.h.width)


cdef void refill_slots(BatchedForward batch) noexcept nogil:
    """Move each slot on to its next step, and replace the rows that have ended."""
    cdef Size i = 0, row, position
    if batch.is_blocked:
        move_slot(batch, batch.slot_count - 1, 0)
        batch.slot_count, batch.is_blocked = 1, False
    while i < batch.slot_count:
        batch.slots[i].step += 1
        if batch.slots[i].step < batch.slots[i].step_count:
            i += 1
        else:
            batch.slot_count -= 1
            move_slot(batch, batch.slot_count, i)
    while batch.slot_count < BATCH_SIZE and batch.next_row < batch.start_positions.shape[0]:
        i, row, position = batch.slot_count, batch.next_row, batch.start_positions[batch.next_row]
        batch.slot_count, batch.next_row = i + 1, row + 1
        while (
            batch.next_override < batch.override_count
            and batch.override_indices[batch.next_override, 0] < row
        ):
            batch.next_override += 1
        batch.slots[i] = BatchSlot(
            row, 0, batch.lengths[row], batch.data.find_next_start(position), batch.next_override
        )
        if batch.slots[i].next_start != position:
            copy_padded(
                &batch.start_states[row, 0], batch.weights.hidden_size, batch.h.get_row(i),
                batch.h.width,
            )


cdef void step_single_row(BatchedForward batch) noexcept nogil:
    """Fill the slots with the only row's next steps, by the faster blocked recurrence."""
    cdef BatchSlot slot = batch.slots[0]
    cdef Size i, t = batch.get_position(0)
    cdef Size count = min(<Size> BATCH_SIZE, slot.step_count - slot.step, slot.next_start - t)
    if has_override(batch, &slot):
        count = min(count, batch.override_indices[slot.next_override, 1] + 1 - slot.step)
    copy_floats(batch.h.data, batch.h.get_row(-1), batch.h.width)
    simd.step_sequence(
        &batch.weights.layer, &batch.data.inputs[t], count, batch.z.data, batch.h.get_row(-1)
    )
    for i in range(count):
        batch.slots[i] = slot
        slot.step += 1
    batch.slot_count, batch.is_blocked = count, True
