"""Proving that the network and the machine agree on every word.

1. Each cell's box is pushed down the tree of words, as zonotopes. Every step must surely give the
   machine's output, and a branch ends when it lies inside the box of the cell that it has reached.
2. A cell whose branches do not all end is split. Those whose branches ended in it start again.
3. When all have ended, and h0's too, no word leads out of the boxes and their branches.
"""

import dataclasses
import io
import os
from collections.abc import Callable

import numpy as np

from satrnn._util.arrays import F64, Codes, Indices
from satrnn._util.atomic import write_bytes
from satrnn._util.threads import for_each, quiet_blas
from satrnn.core._model import Model
from satrnn.machine.cells import MEMORY, Cells, Corners
from satrnn.machine.mealy import Mealy
from satrnn.machine.zonotopes import Stepper, Zonotopes

# Past any of these, splitting a cell is cheaper than pushing it on.
_LARGEST_ERROR, _DEEPEST, _MOST_FORKS = 0.04, 16, 1500
_FLOATS_TOGETHER, _MOST_FLOATS = 1 << 18, 1 << 22
_ROOM = 0.999  # of a box: the rest is left for a checker that rounds otherwise
_BATCHES_TOGETHER = 4
_FLOAT_COST, _CALL_COST = 130, 8_000_000  # in multiply-adds


@dataclasses.dataclass(frozen=True, eq=False)
class Proof:
    """Boxes of network states, and branches that lead from each into another.

    Box i is ``centres[i] + axes[i] @ (radii[i] * e)``, for every e with entries from -1 to 1.
    Box 0 is h0. Every endless word over `alphabet` begins with one of each box's branches, and
    along a branch the network gives the machine's outputs. So the two agree on every such word.

    Attributes
    ----------
    transitions : ndarray of int, of shape (n_states, V)
        The machine's next state, by state and symbol; -1 for a symbol outside `alphabet`.
    outputs : ndarray of int, of shape (n_states, V)
        The index of its output, by state and symbol; -1 likewise.
    states : ndarray of int, of shape (n_boxes,)
        The machine's state at each box.
    centres : ndarray of shape (n_boxes, H)
        The middle of each box.
    radii : ndarray of shape (n_boxes, H)
        Its half-width along each of its axes.
    axes : ndarray of shape (n_boxes, H, H) or None
        Its axes, as columns. Without them the boxes are upright.
    sources : ndarray of int, of shape (n_branches,)
        The box that each branch leaves.
    words : ndarray of int, of shape (n_branches, longest)
        The indices of its symbols, padded with -1.
    targets : ndarray of int, of shape (n_branches,)
        The box that it leads into.
    alphabet : ndarray of int
        The indices of the symbols that the proof covers. It says nothing about other symbols.
    """

    transitions: Indices
    outputs: Indices
    states: Indices
    centres: F64
    radii: F64
    axes: F64 | None
    sources: Indices
    words: Codes
    targets: Indices
    alphabet: Indices

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the proof's arrays, under their names, as a NumPy ``.npz``.

        Parameters
        ----------
        path : str or path
            The file.
        """
        buffer = io.BytesIO()
        np.savez_compressed(buffer, **{k: v for k, v in vars(self).items() if v is not None})
        write_bytes(path, buffer.getvalue())

    def __repr__(self) -> str:
        covered, total = len(self.alphabet), self.transitions.shape[1]
        scope = f", over {covered:,} of the {total:,} symbols" if covered < total else ""
        return f"<a proof with {len(self.states):,} boxes and {len(self.words):,} branches{scope}>"


def is_too_large(model: Model) -> bool:
    return 2 * len(model.vocab) * model.hidden**2 > _MOST_FLOATS


class _Batch:
    """The branches of some cells. Each row of `ends` is a source, a target and a word."""

    def __init__(
        self, stepper: Stepper, machine: Mealy, cells: Cells, chosen: Indices, allowed: float
    ) -> None:
        self._stepper, self._machine, self._cells, self._allowed = stepper, machine, cells, allowed
        self.chosen, self.failed = chosen, np.zeros(len(chosen), bool)
        self._forks, self.work = np.zeros(len(chosen), np.int64), 0
        self.ends: list[Codes] = []

    def run(self) -> None:
        cells, chosen = self._cells, self.chosen
        boxes = Zonotopes(
            cells.centres[chosen], cells.radii[chosen, :, None] * cells.axes[chosen].mT
        )
        with np.errstate(over="ignore", invalid="ignore"):
            self._push(
                boxes, np.arange(len(chosen)), cells.states[chosen], cells.history[chosen], 1
            )

    @property
    def gave_up(self) -> bool:
        return self.work > self._allowed

    def _push(
        self, sets: Zonotopes, roots: Indices, states: Indices, history: Indices, depth: int
    ) -> None:
        machine, cells, symbols = self._machine, self._cells, self._machine.outputs.shape[1]
        self._forks += np.bincount(roots, minlength=len(self._forks))
        sets, errors = self._stepper.step(sets)
        self.work += (_FLOAT_COST + sets.centres.shape[1]) * sets.generators.size + _CALL_COST
        transitions = (states[:, None] * symbols + np.arange(symbols)).ravel()
        history = np.column_stack([transitions, history[:, :-1].repeat(symbols, 0)])
        roots, states = roots.repeat(symbols), machine.transitions.ravel()[transitions]
        targets = cells.find(sets.centres, states, history)
        axes = cells.axes[targets]
        off_centre = ((sets.centres - cells.centres[targets])[:, None] @ axes)[:, 0]
        extent = np.abs(off_centre) + sets.reach(axes)
        inside = (targets >= 0) & (extent < cells.radii[targets] * _ROOM).all(1)
        words = np.full((np.count_nonzero(inside), MEMORY), -1)
        words[:, :depth] = history[inside, :depth][:, ::-1] % symbols
        self.ends.append(
            np.column_stack([self.chosen[roots[inside]], targets[inside], words]).astype(np.int32)
        )

        floats = sets.generators[0].size * symbols
        hopeless = ~(errors <= _LARGEST_ERROR) | (depth == MEMORY) | (floats > _MOST_FLOATS)
        if self.chosen[0]:  # h0 is a point, and cannot be split
            hopeless |= (depth == _DEEPEST) | (self._forks[roots] > _MOST_FORKS)
        sure = self._stepper.surely_give(sets, machine.outputs.ravel()[transitions])
        self.failed[roots[~sure | (hopeless & ~inside)]] = True
        going, size = np.flatnonzero(~inside), max(_FLOATS_TOGETHER // floats, 1)
        while not self.gave_up and len(going := going[~self.failed[roots[going]]]):
            rows, going = going[:size], going[size:]
            self._push(sets.pick(rows), roots[rows], states[rows], history[rows], depth + 1)


def prove(
    model: Model, machine: Mealy, cells: Cells, work: float, advance: Callable[[float], object]
) -> Proof | None:
    stepper, ends = Stepper(model), np.empty((0, 2 + MEMORY), np.int32)
    size = max(_FLOATS_TOGETHER // (4 * model.hidden**2 * len(model.vocab)), 1)
    waiting, started = np.arange(1, len(cells)), False
    with quiet_blas:
        while len(waiting) or not started:
            if not len(waiting):
                waiting, started = np.zeros(1, np.int64), True
            parts = np.array_split(
                waiting, max(-(-len(waiting) // size), min(len(waiting), _BATCHES_TOGETHER))
            )
            failed, found = np.zeros(len(cells), bool), [ends]
            for first in range(0, len(parts), _BATCHES_TOGETHER):
                some = parts[first : first + _BATCHES_TOGETHER]
                batches = [_Batch(stepper, machine, cells, part, work / len(some)) for part in some]
                for_each(_Batch.run, batches, len(batches))
                for batch in batches:
                    failed[batch.chosen], work = batch.failed, work - batch.work
                    found += batch.ends
                    advance(batch.work)
                if any(batch.gave_up for batch in batches):
                    return None
            ends, again = np.vstack(found), np.zeros_like(failed)
            again[ends[failed[ends[:, 1]], 0]] = True
            ends = ends[~(failed | again)[ends[:, 0]]]
            if failed[0] or (failed.any() and not cells.split(np.flatnonzero(failed))):
                return None
            waiting = np.append(np.flatnonzero(again & ~failed), np.arange(len(failed), len(cells)))
            work -= (len(cells) - len(failed)) * box_cost(model)
    used, places = np.unique(ends[:, :2], return_inverse=True)
    sources, targets = places.reshape(-1, 2).T
    axes = None if isinstance(cells, Corners) else cells.axes[used]
    words = ends[:, 2:][:, (ends[:, 2:] >= 0).any(0)]
    boxes = cells.states[used], cells.centres[used], cells.radii[used], axes
    alphabet = np.arange(len(model.vocab))
    return Proof(machine.transitions, machine.outputs, *boxes, sources, words, targets, alphabet)


def box_cost(model: Model) -> int:
    return _CALL_COST + 50 * model.hidden**3
