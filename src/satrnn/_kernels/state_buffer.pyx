"""A window of the forward pass: z, h and the activation derivatives."""

from libc.stdint cimport int64_t

from .aligned_buffer cimport copy_floats
from .batched_forward cimport BatchedForward
from .dispatch cimport simd

import numpy as np


cdef class StateBuffer:
    """Holds `capacity` positions from `origin` on, of which `state_count` are computed."""

    def __init__(self, PackedWeights weights, SequenceBatch data, origin, capacity, start_state):
        """`start_state` is h at origin - 1. It is not needed where a sequence begins."""
        self.weights, self.data, self.origin, self.capacity = weights, data, origin, capacity
        # One allocation, which the allocator can reuse without new page faults.
        cdef AlignedMatrix storage = AlignedMatrix(3 * capacity + 1, weights.width, False)
        self.h_rows = storage.slice_rows(0, capacity + 1)
        self.z_rows = storage.slice_rows(capacity + 1, capacity)
        self.derivative_rows = storage.slice_rows(2 * capacity + 1, capacity)
        copy_floats(weights.h0.data, self.h_rows.data, weights.width)
        if data.find_step(self.origin):
            self.h_rows.array[0, :weights.hidden_size] = start_state

    def extend(self, Size stop, bint with_derivatives):
        """Compute the positions before `stop`. An overflow raises OverflowError(its position)."""
        cdef Size count = min(stop - self.origin, self.capacity), done = self.derivative_count
        if count > self.state_count:
            self.compute_states(self.origin + self.state_count, self.origin + count)
        if with_derivatives and count > done:
            with nogil:
                simd.apply_derivatives(
                    &self.weights.layer, self.z_rows.get_row(done), NULL,
                    self.derivative_rows.get_row(done), (count - done) * self.weights.width,
                )
            self.derivative_count = count

    cdef compute_states(self, Size first, Size stop):
        cdef Size last_sequence = self.data.find_sequence(stop - 1)
        cdef Size next_sequence = self.data.find_sequence(first) + 1
        if next_sequence <= last_sequence or self.get_previous_h(first) != self.get_h(first - 1):
            starts = np.append(first, self.data.starts[next_sequence:last_sequence + 1])
            BatchedForward(
                self.weights, self.data, starts, np.diff(starts, append=stop),
                self.carried[self.state_count:],
            ).record_states(starts - self.origin, 0, self.z_rows.data, self.h_rows.get_row(1))
            self.state_count = stop - self.origin
            return
        with nogil:
            self.run_steps(first, stop - first)
        self.accept_states(stop)

    cdef void run_steps(self, Size first, Size count) noexcept nogil:
        """Within one sequence."""
        simd.step_sequence(
            &self.weights.layer, &self.data.inputs[first], count, self.get_z(first),
            self.get_h(first - 1),
        )

    cdef accept_states(self, Size stop):
        """Count the new states before `stop` as computed, unless one of them has overflowed."""
        cdef Size first = self.origin + self.state_count
        cdef Size overflow = self.weights.find_overflow(self.get_h(first), stop - first)
        if overflow >= 0:
            raise OverflowError(first + overflow)
        self.state_count = stop - self.origin

    def gather_previous_states(self, const int64_t[::1] positions):
        """[row, H]: the state that each position starts from."""
        states = np.empty((positions.shape[0], self.weights.hidden_size), np.float32)
        cdef float[:, ::1] out = states
        cdef Size r
        for r in range(positions.shape[0]):
            copy_floats(self.get_previous_h(positions[r]), &out[r, 0], self.weights.hidden_size)
        return states

    @property
    def z(self):
        return self.z_rows.get_array(0, self.state_count, self.weights.hidden_size)

    @property
    def h(self):
        return self.h_rows.get_array(1, self.state_count, self.weights.hidden_size)

    @property
    def carried(self):
        """Row i is h at origin + i - 1, which origin + i starts from unless a sequence begins."""
        return self.h_rows.get_array(0, self.state_count + 1, self.weights.hidden_size)

    @property
    def derivatives(self):
        return self.derivative_rows.get_array(0, self.derivative_count, self.weights.hidden_size)
