"""Constant neurons: their variation is small and has no effect, so they act as biases."""

import numpy as np

from satrnn._util.arrays import F32, Indices, Mask
from satrnn._util.errors import RangeError
from satrnn.core._model import Model
from satrnn.core.cache import cached
from satrnn.core.network import head
from satrnn.core.positions import Chosen, stretches
from satrnn.core.readout import slabs
from satrnn.core.rerun import Holds, rerun
from satrnn.core.trajectory import Chunk, Trajectory

_STILL = 0.1  # the most that a constant neuron's state varies, as a share of its size
_SURROUNDINGS = 512  # a neuron must not look constant just because few positions were chosen
_MAX_TRANSIENT = 16  # steps
_MAX_EFFECT = 0.05  # nats of any log-odds, when a neuron is held at the middle of its range
# Range x largest outgoing weight: up to these a neuron is not tested, or first in a group.
_ROUNDING, _MAX_GROUPED = 1e-6, 1e-3


class StateRange:
    """Each neuron's lowest and highest state over some chunks of consecutive positions."""

    def __init__(self, trajectory: Trajectory) -> None:
        self._trajectory, hidden = trajectory, trajectory.network.hidden_size
        self.low, self.high = np.full((2, hidden), [[np.inf], [-np.inf]], np.float32)
        # [low or high, neuron]: the start and stop of the chunk that has that state
        self._spans = np.zeros((2, hidden, 2), np.int64)

    def add_chunk(self, chunk: Chunk) -> None:
        h, span = chunk.h, (chunk.positions[0], chunk.positions[-1] + 1)
        low, high = h.min(0), h.max(0)
        self._spans[np.stack([low < self.low, high > self.high])] = span
        self.low, self.high = np.minimum(self.low, low), np.maximum(self.high, high)

    @property
    def is_narrow(self) -> Mask:
        return is_still(self.low, self.high)

    def find_constant(self, model: Model) -> Mask:
        """The neurons with a narrow range whose variation has no effect in a rerun."""
        constant = self.is_narrow
        max_weights = np.maximum(np.abs(model.Wh).max(0), np.abs(model.Wy).max(0))
        sizes = (self.high - self.low).astype(np.float64) * max_weights
        untested = constant & (sizes > _ROUNDING)
        group = np.flatnonzero(untested & (sizes <= _MAX_GROUPED))
        untested[group] = self._have_effect(model, group)
        for neuron in np.flatnonzero(untested):
            constant[neuron] = not self._have_effect(model, np.array([neuron]))
        return constant

    def _have_effect(self, model: Model, neurons: Indices) -> bool:
        """Whether holding them changes an output, in the chunks that have their extremes."""
        spans = np.unique(self._spans[:, neurons].reshape(-1, 2), axis=0).tolist()
        return any(self._have_effect_in_span(model, neurons, *span) for span in spans)

    def _have_effect_in_span(self, model: Model, neurons: Indices, start: int, stop: int) -> bool:
        trajectory, count = self._trajectory, stop - start
        steps, held = np.arange(count).repeat(len(neurons)), np.tile(neurons, count)
        values = ((self.low + self.high) / 2)[held]
        holds = Holds(0 * steps, steps, held, 0 * values, values)
        window = np.array([start]), np.array([count]), trajectory.state_before(start)[None]
        try:
            with rerun(model, trajectory.data, *window, holds=holds) as runs:
                h = runs.compute_states(0)[1]
        except RangeError:  # the edited ReLU network diverges
            return True
        states = trajectory.states(start, stop)
        changes, Wy = h - states.h[start - states.origin : stop - states.origin], head(model)[0]
        return any(
            np.ptp(changes[rows] @ Wy.T, axis=1).max() > _MAX_EFFECT
            for rows in slabs(model, len(changes))
        )


def measure_state_range(trajectory: Trajectory, chosen: Chosen) -> StateRange:
    """Over the text around the chosen positions."""
    state_range = StateRange(trajectory)
    for first, last in stretches(chosen, 2 * _SURROUNDINGS):
        start = skip_transient(trajectory, max(first - _SURROUNDINGS, 0))
        stop = min(last + _SURROUNDINGS, len(trajectory.data))
        for chunk in trajectory.chunks(range(start, stop), 4096):
            state_range.add_chunk(chunk)
    return state_range


def constant_neurons(model: Model, path: Trajectory, chosen: Chosen) -> Mask:
    """Those that are constant all along the text around the chosen positions."""
    return measure_state_range(path, chosen).find_constant(model)


def skip_transient(trajectory: Trajectory, start: int) -> int:
    """`start`, or the end of a text's initial transient if that is later."""
    if start >= _MAX_TRANSIENT or len(trajectory.data.starts) > 1:
        return start
    return max(start, _measure_transient(trajectory))


@cached
def _measure_transient(trajectory: Trajectory) -> int:
    """The number of initial steps at each of which a neuron moves that later has a narrow range.

    A latch that rests before it flips is thus no part of the transient, however early it flips.
    """
    stop = min(len(trajectory.data), _SURROUNDINGS)
    h, max_length = trajectory.states(0, stop).h[:stop], min(_MAX_TRANSIENT, stop // 4)
    h = h[: max_length + 1, is_still(h[max_length:].min(0), h[max_length:].max(0))]
    is_resting = is_still(np.minimum(h[:-1], h[1:]), np.maximum(h[:-1], h[1:])).all(1)
    return int(np.append(is_resting, True).argmax())


def is_still(low: F32, high: F32) -> Mask:
    """By the least and the most that each neuron's state is."""
    return high - low <= _STILL * np.maximum(high, -low)
