"""A model's forward pass over its data, computed as far as it is needed, in bounded memory.

1. States are held in a window, which is filled on demand.
2. A request outside the window opens a new one, from the nearest known state: the start of its
   sequence, or one of the states saved at a fixed stride. A restart repeats the same bits.
3. Short sequences need no known state, so each chunk of them is run by whichever thread takes it.
"""

import bisect
import contextlib
import functools
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from satrnn._kernels.parallel_forward import ParallelForward
from satrnn._kernels.state_buffer import StateBuffer
from satrnn._util.arrays import F32, Indices, Mask
from satrnn._util.errors import RangeError
from satrnn._util.progress import progress_bar
from satrnn._util.threads import has_idle_thread, submit_background_task
from satrnn.core._model import Model, check_model, encoded_for
from satrnn.core.cache import cached
from satrnn.core.encoded import Encoded
from satrnn.core.encoding import Data
from satrnn.core.network import flipped, network
from satrnn.core.positions import Chosen, as_indices

_WINDOW_FLOATS = 1 << 19  # states per window x H
_WHOLE_TEXT_FLOATS = 5 << 20  # up to here a model keeps all the states of its own text: 60 MB
_SAVED_FLOATS = 2 << 20
PIECE_WORK = 1 << 30  # multiply-adds between looks at Ctrl-C: some hundredths of a second
_MIN_PARALLEL_HIDDEN_SIZE = 288  # with fewer neurons, half a step is too short to hand over
_MIN_PARALLEL_STEPS = 128
_NARROWEST = 16  # a row of states takes at least so many floats
_SHORT = 1024  # a sequence that is cheap to run again from its start
_RUN_TOGETHER = 4096  # positions of short sequences: enough of them to keep the tile full


class Chunk:
    """Some of the chosen positions, with their states. `rows` says which of the chosen they are."""

    def __init__(self, rows: slice, positions: Indices, run: Callable[[], StateBuffer]) -> None:
        self.rows, self.positions, self._run = rows, positions, run
        self._states: StateBuffer | None = None

    @property
    def states(self) -> StateBuffer:
        if self._states is None:
            self._states = self._run()
        return self._states

    @property
    def z(self) -> F32:
        return self.states.z[self.positions - self.states.origin]

    @property
    def h(self) -> F32:
        return self.states.h[self.positions - self.states.origin]

    @property
    def gate(self) -> F32:
        return self.states.derivatives[self.positions - self.states.origin]

    def flips(self, model: Model, data: Encoded) -> Mask:
        """[row, j]: whether the neuron has just turned on or off. No first step counts."""
        changed = flipped(model, self.h, self.states.gather_previous_states(self.positions))
        changed[data.steps(self.positions) == 0] = False
        return changed


class Trajectory:
    def __init__(
        self, model: Model, data: Encoded, keep: bool = False, start: F32 | None = None
    ) -> None:
        """`keep` favours later random access over memory. `start` is the state before a part."""
        # The model is not held: it caches this object, and a cycle would delay freeing both.
        self.network, self.data = network(model), data
        self._cache: dict[object, Any] = {}
        self.has_short_sequences = len(data.starts) > 1 and data.longest <= _SHORT
        self._is_wide_text = model.hidden >= _MIN_PARALLEL_HIDDEN_SIZE and len(data.starts) == 1
        self._width = max(model.hidden, _NARROWEST)
        floats = len(data.inputs) * self._width
        self._rows = max(_WINDOW_FLOATS // self._width, 128)
        if keep and not self.has_short_sequences and floats <= _WHOLE_TEXT_FLOATS:
            self._rows = len(data)
        self._piece = max(PIECE_WORK // (model.hidden * (model.hidden + 128)), 4)
        self._stride = max(256, floats // _SAVED_FLOATS)
        self._saved: dict[int, F32 | None] = {0: start}
        self._window = self._new_window(0, start)
        self._lock = threading.Lock()

    def states(self, start: int, stop: int, gates: bool = False) -> StateBuffer:
        """A window that holds positions start..stop-1. Its filled rows never change."""
        with self._lock:
            window = self._window
            origin = window.origin
            end = origin + window.state_count
            skips_a_sequence = start > end and start - self.data.step(start) > end
            if start < origin or stop > origin + window.capacity or skips_a_sequence:
                window = self._new_window(start, self._run_up_to(start), stop - start)
                if stop - start <= max(_WHOLE_TEXT_FLOATS // self._width, 2 * self._rows):
                    self._window = window  # a larger one lives only as long as its caller needs it
            if stop - window.origin - window.state_count > self._piece:
                self._extend_in_pieces(window, stop, gates)
            elif window.origin + (window.derivative_count if gates else window.state_count) < stop:
                self._extend(window, stop, gates)
            return window

    def _extend_in_pieces(self, window: StateBuffer, stop: int, gates: bool) -> None:
        """So that Ctrl-C gets through."""
        first = window.origin + window.state_count
        with progress_bar("running", stop - first, None) as advance:
            for t in range(first, stop, self._piece):
                self._extend(window, min(t + self._piece, stop), gates)
                advance(self._piece)

    def state_before(self, position: int) -> F32:
        return self.states(position, position).gather_previous_states(np.array([position]))[0]

    def chunks(
        self, chosen: Chosen, size: int, back: int = 0, gates: bool = False
    ) -> Iterator[Chunk]:
        """About `size` positions at a time, with their states and those `back` steps earlier."""
        first = 0
        while first < len(chosen):
            stop = min(first + size, len(chosen))
            stop = bisect.bisect_left(chosen, chosen[first] + max(self._rows, size), first, stop)
            if (
                self.data.unit
            ):  # a short sequence is never cut, so that its neighbours cannot matter
                last = int(chosen[stop - 1])
                if (step := self.data.step(last)) < _SHORT:
                    end = min(self.data.ends[self.data.sequences_of(last)], last - step + _SHORT)
                    stop = bisect.bisect_left(chosen, end, stop)
            positions = as_indices(chosen[first:stop])
            t, end = int(positions[0]), int(positions[-1]) + 1
            begin = max(t - self.data.step(t), 0)
            if self.has_short_sequences:
                run = functools.partial(self._run_apart, begin, end, gates)
            else:
                run = functools.partial(_given, self.states(max(t - back, begin), end, gates))
            yield Chunk(slice(first, stop), positions, run)
            first = stop

    def chunk_size(self, wanted: int) -> int:
        """`wanted`, or more where short sequences would leave the tile half empty."""
        return max(wanted, _RUN_TOGETHER) if self.has_short_sequences else wanted

    def _run_apart(self, start: int, stop: int, gates: bool) -> StateBuffer:
        window = StateBuffer(self.network, self.data.tape, start, stop - start, self._saved[0])
        self._extend(window, stop, gates)
        return window

    def _extend(self, window: StateBuffer, stop: int, gates: bool) -> None:
        step_count = stop - window.origin - window.state_count
        try:
            if self._is_wide_text and step_count >= _MIN_PARALLEL_STEPS and has_idle_thread():
                with contextlib.closing(ParallelForward(window, stop)) as parallel:
                    submit_background_task(parallel.run_worker)
                    parallel.extend_states()
            window.extend(stop, gates)
        except OverflowError as error:
            raise overflow_error(self.data, error) from None

    def _new_window(self, origin: int, start: F32 | None, least: int = 0) -> StateBuffer:
        capacity = min(max(self._rows, least + self._rows // 2), len(self.data.inputs) - origin)
        return StateBuffer(self.network, self.data.tape, origin, capacity, start)

    def _run_up_to(self, position: int) -> F32 | None:
        window, begin = self._window, max(position - self.data.step(position), 0)
        if not self.has_short_sequences:
            self._save_from(window)
        strides = range(position // self._stride * self._stride, begin, -self._stride)
        nearest = next((t for t in strides if t in self._saved), begin)
        if nearest == position:
            return self._saved.get(position)
        if position < window.origin or nearest > window.origin + window.state_count:
            window = self._new_window(nearest, self._saved.get(nearest))
        with progress_bar("reading up to there", position - window.origin, None) as advance:
            while True:
                self._extend_in_pieces(
                    window, min(position, window.origin + window.capacity), False
                )
                self._save_from(window)
                if (end := window.origin + window.state_count) >= position:
                    return window.carried[position - window.origin]
                advance(window.state_count)
                window = self._new_window(end, window.carried[-1])

    def _save_from(self, window: StateBuffer) -> None:
        first = -(-window.origin // self._stride) * self._stride
        for t in range(first, window.origin + window.state_count + 1, self._stride):
            if t not in self._saved:
                self._saved[t] = window.carried[t - window.origin].copy()


def _given(states: StateBuffer) -> StateBuffer:
    return states


def overflow_error(data: Encoded, from_kernel: OverflowError) -> RangeError:
    return RangeError(
        f"the ReLU state overflows at position {data.where(from_kernel.args[0])}: the network "
        "diverges on this input; check the activation, or use shorter sequences"
    )


@cached
def _own_trajectory(model: Model) -> Trajectory:
    return Trajectory(model, encoded_for(model, None), keep=True)


def trajectory(model: Model, data: Data | None) -> Trajectory:
    """The pass over `data`, or the model's cached pass over its own.

    For as long as a caller holds a pass, the calls that it hands `path.data` to share it.
    """
    check_model(model)
    if data is None or data is model.data or data is model._encoded:
        return _own_trajectory(model)
    encoded = encoded_for(model, data)
    path: Trajectory | None = encoded.last_pass() if encoded.last_pass else None
    if path is None or path.network is not network(model):
        path = Trajectory(model, encoded)
        encoded.last_pass = weakref.ref(path)
    return path
