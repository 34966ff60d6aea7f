"""Guesses at where the network's states lie: a box for each way of reaching a machine state.

Nothing here needs to be right, since the proof checks it all.
"""

import numpy as np

from satrnn._util.arrays import F32, F64, Indices
from satrnn.core._model import Model
from satrnn.core.network import start_state
from satrnn.machine.mealy import Mealy
from satrnn.machine.reading import states_along

MEMORY = 48  # the most transitions that name a cell, or that a branch takes
# A box is its samples' extent times _WIDENING, plus _FLOOR of its longest side. Boxes that are any
# roomier take more steps to shrink back into one another.
_WIDENING, _FLOOR, _LEAST_RADIUS = 1.3, 0.015, 1e-4
_SAMPLES = 128
_SETTLING = 6  # steps from h0. They are followed on their own, and would only widen the boxes.
_CORNER_RADIUS = 4e-6  # a few times the error of f32's tanh


class Cells:
    """A box is centres + axes @ (radii * [-1, 1]), at one machine state. Cell 0 is h0 alone.

    history[cell] lists the transitions that lead into it, as state * V + symbol, the latest first.
    """

    states: Indices
    history: Indices
    centres: F64
    axes: F64
    radii: F64

    def __len__(self) -> int:
        return len(self.states)

    def find(self, h: F64, states: Indices, history: Indices) -> Indices:
        """The cell in which each state should lie, or -1."""
        raise NotImplementedError

    def split(self, cells: Indices) -> bool:
        """Put smaller cells in the place of these, if that is possible."""
        return False


class Corners(Cells):
    """The states of a Boolean network, each in a tiny box of its own."""

    def __init__(self, h: F32, states: Indices) -> None:
        self.centres, self.states = h.astype(np.float64), states
        self.history = np.broadcast_to(-1, (len(h), MEMORY))
        self.axes = np.broadcast_to(np.eye(h.shape[1]), (*h.shape, h.shape[1]))
        self.radii = np.full(h.shape, _CORNER_RADIUS)
        self.radii[0] = 0
        self._cells = {key: cell for cell, key in enumerate(corner_keys(h[1:], states[1:]), 1)}

    def find(self, h: F64, states: Indices, history: Indices) -> Indices:
        return np.array([self._cells.get(key, -1) for key in corner_keys(h, states)])


def corner_keys(h: F32 | F64, states: Indices) -> list[tuple[bytes, int]]:
    return list(zip(map(bytes, np.packbits(h > 0, axis=1)), states.tolist(), strict=True))


class Histories(Cells):
    """A cell is a machine state and the last few transitions into it.

    Its box lies along the principal axes of sample states that came that way. It is split by the
    transition before those.
    """

    def __init__(self, model: Model, machine: Mealy, random: np.random.Generator) -> None:
        self._model, self._symbols = model, len(model.vocab)
        targets = machine.transitions.ravel()
        self._into = [np.flatnonzero(targets == state) for state in range(machine.size)]
        self._rank = np.empty_like(targets)  # of a transition, among those into its state
        for transitions in self._into:
            self._rank[transitions] = np.arange(len(transitions))
        self._samples = _samples(model, machine, random)
        self.states, self.history = np.zeros(1, np.int64), np.full((1, MEMORY), -1)
        self._first_part = np.full(1, -1)
        self.centres = start_state(model)[None].astype(np.float64)
        self.axes, self.radii = np.eye(model.hidden)[None], np.zeros((1, model.hidden))
        self._add(np.arange(machine.size), np.full((machine.size, MEMORY), -1))

    def find(self, h: F64, states: Indices, history: Indices) -> Indices:
        cells = 1 + states
        for transitions in history.T:
            parts = self._first_part[cells]  # cell 0 has none, and stands for "too short to tell"
            if parts.max() < 0:
                break
            cells = np.where(
                parts < 0, cells, (parts + self._rank[transitions]) * (transitions >= 0)
            )
        return np.where((cells > 0) & (self._first_part[cells] < 0), cells, -1)

    def _origins(self, states: Indices, history: Indices) -> tuple[Indices, Indices]:
        """The length of each history, and the machine state at its far end."""
        lengths = np.count_nonzero(history >= 0, axis=1)
        earliest = history[np.arange(len(history)), lengths - 1]
        return lengths, np.where(lengths > 0, earliest // self._symbols, states)

    def split(self, cells: Indices) -> bool:
        lengths, origins = self._origins(self.states[cells], self.history[cells])
        earlier = [self._into[origin] for origin in origins]
        counts = np.array([*map(len, earlier)])
        if lengths.max() == MEMORY or not has_room(self._model, len(self) + int(counts.sum())):
            return False
        self._first_part[cells] = len(self) + np.cumsum(counts) - counts
        history = self.history[cells].repeat(counts, 0)
        history[np.arange(len(history)), lengths.repeat(counts)] = np.concatenate(earlier)
        self._add(self.states[cells].repeat(counts), history)
        return True

    def _add(self, states: Indices, history: Indices) -> None:
        lengths, origins = self._origins(states, history)
        boxes = [(self.centres, self.axes, self.radii)]
        for length, origin, transitions in zip(lengths, origins, history, strict=True):
            h = self._samples[origin]
            if length:
                word = transitions[:length][::-1] % self._symbols
                h = states_along(self._model, np.tile(word, (len(h), 1)), h)[:, -1]
            boxes.append(_box(h))
        self.centres, self.axes, self.radii = map(np.vstack, zip(*boxes, strict=True))
        self.states, self.history = (
            np.append(self.states, states),
            np.vstack([self.history, history]),
        )
        self._first_part = np.append(self._first_part, np.full(len(states), -1))


def has_room(model: Model, cells: int) -> bool:
    """For their axes, in 256 MB."""
    return cells * model.hidden**2 <= 1 << 25


def _box(h: F32) -> tuple[F64, F64, F64]:
    middle = h.mean(0, dtype=np.float64)
    spread = h - middle
    axes = np.linalg.eigh(spread.T @ spread)[1]
    along = spread @ axes
    low, high = along.min(0), along.max(0)
    radii = _WIDENING * (high - low) / 2
    radii += _FLOOR * radii.max() + _LEAST_RADIUS
    return (middle + axes @ (low + high) / 2)[None], axes[None], radii[None]


def _samples(model: Model, machine: Mealy, random: np.random.Generator) -> F32:
    """[machine state, sample, H]: network states there. Half lie far apart, and half at random."""
    stems = list(machine.access_words().values())
    count, length = max(400, 4 * machine.size), max(map(len, stems)) + 40
    periods = np.where(np.arange(count) % 2, random.integers(1, 5, count), length)[:, None]
    pieces = random.integers(len(model.vocab), size=(count, length), dtype=np.int32)
    words = np.take_along_axis(pieces, np.arange(length) % periods, 1)
    for row, word in enumerate(words):
        stem = stems[row // 2 % len(stems)]
        word[: len(stem)] = stem
    h, states = states_along(model, words), machine.states_after(words)
    samples = np.empty((machine.size, _SAMPLES, model.hidden), np.float32)
    for state, chosen in enumerate(samples):
        among = h[:, _SETTLING:][states[:, _SETTLING:] == state]
        among = among if len(among) else h[states == state]
        among = among[:: -(-len(among) // 2000)] if len(among) else start_state(model)[None]
        chosen[:] = among[random.integers(len(among), size=_SAMPLES)]
        distances = np.full(len(among), np.inf)
        for index in range(1, _SAMPLES // 2):
            distances = np.minimum(
                distances, np.linalg.norm(among - chosen[index - 1].astype(np.float64), axis=1)
            )
            chosen[index] = among[distances.argmax()]
    return samples
