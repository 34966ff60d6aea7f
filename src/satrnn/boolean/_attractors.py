"""`attractors`: the sign automaton's cycles under a held symbol."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from satrnn._util import checks
from satrnn._util.arrays import Indices
from satrnn._util.progress import watched
from satrnn._util.threads import for_each
from satrnn.boolean.dynamics import Signs, advance, count_distinct, endless, signs_of
from satrnn.core._model import Model
from satrnn.core.needs import need_tanh
from satrnn.core.result import Result
from satrnn.core.trajectory import Trajectory
from satrnn.core.vocabulary import Symbol

if TYPE_CHECKING:
    from satrnn.display.view import View


_SETTLING_STEPS, _SETTLED = 1000, 1e-3


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Attractors(Result):
    """Where the Boolean automaton ends up from random starts, under one held symbol.

    Attributes
    ----------
    byte : bytes or str
        The symbol that was held.
    steps : int
        How many steps each start was run for.
    periods : ndarray of shape (starts,)
        The period of the cycle that each start enters. 1 is a fixed point, and 0 means that no
        state came twice within `steps`: every such run does cycle in the end.
    transients : ndarray of shape (starts,)
        The steps that it takes to enter that cycle, or 0 if none was found.
    cycles : int
        The number of distinct cycles that were found, fixed points included.
    fixed_points : int
        How many of those are fixed points.
    distinct_ends : int
        The number of different states after the last step.
    network_cycles : int
        From how many of the cycles the tanh network itself settles into the same signs.
    """

    byte: Symbol
    steps: int
    periods: Indices
    transients: Indices
    cycles: int
    fixed_points: int
    distinct_ends: int
    network_cycles: int

    def _view(self) -> View:
        from satrnn.display.views.boolean import attractors_view

        return attractors_view(self)


def _network_keeps(model: Model, symbol: int, cycle: Signs) -> bool:
    """Whether the tanh network, put on a cycle of signs, settles there."""
    period = len(cycle)
    held = endless(model, np.full(period * (_SETTLING_STEPS // period + 2), symbol, np.int32))
    path = Trajectory(model, held, start=cycle[-1].astype(np.float32))
    earlier, last = np.split(path.states(len(held) - 2 * period, len(held)).h[-2 * period :], 2)
    # A state that fades towards 0 keeps its sign for ever, but 0 is one state, whose sign is +.
    signs = signs_of(last * (np.abs(last) > _SETTLED))
    return bool(np.abs(last - earlier).max() < _SETTLED) and np.array_equal(signs, cycle)


@watched("seeking cycles")
def attractors(
    model: Model, byte: Symbol, *, starts: int = 50, steps: int = 10_000, seed: int = 0
) -> Attractors:
    """Hold the input at one symbol, and look for the Boolean automaton's fixed points and cycles.

    Parameters
    ----------
    model : Model
        The network, which must use tanh.
    byte : bytes or str
        The input symbol to hold, which need not be a byte.
    starts : int, default=50
        How many random states to start from.
    steps : int, default=10000
        How many steps to run each for.
    seed : int, default=0
        Fixes every random choice.

    Returns
    -------
    Attractors
        The cycles, and how many of them the network has too.

    See Also
    --------
    satrnn.analysis.fixed_points : The same for the network itself, with their stability.

    Examples
    --------
    One neuron that inhibits itself blinks, from either start.

    >>> blinker = satrnn.Model([[0, 0]], [[-2]], [0], [[1], [-1]], [0, 0], vocab=b"ab")
    >>> found = satrnn.boolean.attractors(blinker, "a", starts=4)
    >>> found.periods.tolist(), found.cycles, found.network_cycles
    ([2, 2, 2, 2], 1, 1)
    """
    need_tanh(model, "the Boolean automaton")
    value = model._inputs.find("the held symbol", byte)
    steps = checks.whole("steps", steps, 1, 2**30 // max(model.hidden, 64))
    starts = checks.whole("starts", starts, 1, 100_000)
    random = np.random.default_rng(checks.whole("seed", seed, 0))
    states = random.choice(np.array([-1, 1], np.int8), (starts, model.hidden))
    held = endless(model, np.full(steps, value, np.int32))
    periods, transients = np.zeros((2, starts), np.int64)
    cycles: dict[bytes, tuple[int, bool]] = {}  # the period, and whether the network has it too

    def work(row: int) -> None:
        visited = np.vstack([states[row], advance(model, states[row, None], held, 0, steps)[0]])
        packed = np.packbits(visited < 0, axis=1)
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        states[row] = visited[-1]
        if len(before := np.flatnonzero(keys[:-1] == keys[-1])):
            period = periods[row] = steps - before[-1]
            transients[row] = np.argmax(keys[period:] == keys[:-period])
            lowest = min(range(period), key=keys[-period:].tolist().__getitem__)
            if (key := keys[lowest - period].tobytes()) not in cycles:
                cycle = np.roll(visited[-period:], -lowest, axis=0)
                cycles[key] = int(period), _network_keeps(model, value, cycle)

    for_each(work, range(starts), starts)
    fixed = sum(period == 1 for period, _ in cycles.values())
    kept = sum(also for _, also in cycles.values())
    ends = count_distinct(states)
    return Attractors(
        model._inputs.symbol(value), steps, periods, transients, len(cycles), fixed, ends, kept
    )
