"""One sequence's forward pass on two threads.

A wide network is bound by reading Wh, so each thread takes one half of the neurons and keeps that
half's weights in its own cache. It sums over its own half while the other's states are in transit.

The calling thread never depends on the worker. It runs alone until the worker has joined, and again
if the worker stalls. Both write only final values, so a late write changes no bit.
"""

cimport cython

from .aligned_buffer cimport AlignedMatrix
from .dispatch cimport simd
from .simd.table cimport BATCH_SIZE, Size
from .state_buffer cimport StateBuffer

cdef extern from "<sched.h>" nogil:
    """
    #define store_release(address, value) __atomic_store_n(address, value, __ATOMIC_RELEASE)
    #define load_acquire(address) __atomic_load_n(address, __ATOMIC_ACQUIRE)
    """
    int sched_yield()
    void store_release(Size* address, Size value)
    Size load_acquire(const Size* address)

cdef enum:
    COUNTER_STRIDE = 16  # the two counters must not share a cache line
    MAX_SPINS = 400_000  # about a tenth of a millisecond


@cython.final
cdef class ParallelForward:
    """Extends `states` once: the caller runs `extend_states`, and a second thread `run_worker`."""

    cdef StateBuffer states
    cdef Size has_joined, is_finished, stop
    cdef Size progress[2 * COUNTER_STRIDE]  # per half: its states before this position are written

    def __init__(self, StateBuffer states, Size stop):
        self.states, self.stop = states, min(stop, states.origin + states.capacity)
        self.progress[0] = self.progress[COUNTER_STRIDE] = -1

    def extend_states(self):
        """An overflow raises OverflowError(its position)."""
        cdef StateBuffer states = self.states
        cdef AlignedMatrix sums = AlignedMatrix(2, states.weights.width, False)
        cdef Size count, t = states.origin + states.state_count
        with nogil:
            while t < self.stop:
                if not self.is_finished and load_acquire(&self.has_joined):
                    t = self.run_in_parallel(t, sums.data)
                count = min(<Size> BATCH_SIZE, self.stop - t)
                if count:
                    states.run_steps(t, count)
                t += count
        states.accept_states(self.stop)

    def close(self):
        """Release the worker, and the states that a queued task would otherwise keep alive."""
        store_release(&self.is_finished, 1)
        with cython.critical_section(self):
            self.states = None

    def run_worker(self):
        cdef StateBuffer states
        with cython.critical_section(self):  # without a GIL, close() could free it during the read
            states = self.states
        if states is None:
            return
        cdef AlignedMatrix sums = AlignedMatrix(2, states.weights.width, False)
        cdef Size t
        with nogil:
            store_release(&self.has_joined, 1)
            while load_acquire(&self.progress[COUNTER_STRIDE]) < 0:
                if load_acquire(&self.is_finished):
                    break
                sched_yield()
            t = load_acquire(&self.progress[COUNTER_STRIDE])
            while 0 <= t < self.stop and self.step_half(states, 1, t, sums.data, True):
                t += 1

    cdef bint wait_for_half(self, int half, Size t) noexcept nogil:
        """Whether that half has reached t. The caller, half 0, gives up on a stalled worker."""
        cdef Size spin_count = 0
        while load_acquire(&self.progress[half * COUNTER_STRIDE]) < t:
            spin_count += 1
            if spin_count > MAX_SPINS:
                if half or load_acquire(&self.is_finished):
                    return False
                sched_yield()
        return True

    cdef bint step_half(
        self, StateBuffer states, int half, Size t, float* sums, bint synchronize
    ) noexcept nogil:
        simd.begin_half_step(&states.weights.layer, half, states.get_h(t - 1), sums, t & 1)
        if synchronize and not self.wait_for_half(1 - half, t):
            return False
        simd.finish_half_step(
            &states.weights.layer, half, states.data.inputs[t], states.get_h(t - 1), sums,
            states.get_z(t), states.get_h(t), t & 1,
        )
        if synchronize:
            store_release(&self.progress[half * COUNTER_STRIDE], t + 1)
        return True

    cdef Size run_in_parallel(self, Size t, float* sums) noexcept nogil:
        """Run from t on, and return the first position that is not done."""
        cdef Size first = t
        store_release(&self.progress[0], t)
        store_release(&self.progress[COUNTER_STRIDE], t)
        while t < self.stop and self.step_half(self.states, 0, t, sums, True):
            t += 1
        if t == self.stop and self.wait_for_half(1, t):
            return t
        # The worker may yet write its halves of t - 1 and t, so those are computed in the same way.
        store_release(&self.is_finished, 1)
        if t > first:
            self.step_half(self.states, 1, t - 1, sums, False)
        if t == self.stop:
            return t
        self.step_half(self.states, 0, t, sums, False)
        self.step_half(self.states, 1, t, sums, False)
        return t + 1
