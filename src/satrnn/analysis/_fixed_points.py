"""`fixed_points`: where the network itself rests, or cycles, while one symbol is held.

Running on from many starts finds what attracts. Newton's method from the same starts also finds the
fixed points that repel.
"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Literal

import numpy as np

from satrnn._util import checks
from satrnn._util.arrays import F64
from satrnn._util.progress import Bar, progress_bar, watched
from satrnn.core._model import Model, check_model, encode_inputs
from satrnn.core._run import run
from satrnn.core._sequences import Sequences
from satrnn.core.network import gate_of
from satrnn.core.readout import log_probabilities
from satrnn.core.result import Result
from satrnn.core.vocabulary import Symbol

if TYPE_CHECKING:
    from satrnn.display.view import View

_STEPS, _LONGEST_CYCLE, _NEWTON_STEPS = 1000, 64, 50
_SETTLED, _RESIDUAL = 1e-6, 1e-9
_SAME = 1e-2  # states this near are one: at a marginal point the residual says little
_MARGINAL = 1e-3
_NEWTON_WORK = 2e9  # starts x H^3


@dataclasses.dataclass(frozen=True, eq=False)
class Orbit:
    """A fixed point or a cycle of the network under one held symbol.

    Attributes
    ----------
    states : ndarray of shape (period, H)
        The states that it passes through.
    period : int
        Their number: 1 for a fixed point.
    stability : {"stable", "marginal", "unstable"}
        Whether `multiplier` is below 1, within 0.001 of it, or above it.
    multiplier : float
        The most that a small push grows by in a period, in the long run.
    unstable_directions : int
        The number of directions in which a push does grow.
    basin : float
        The share of the starts that end there.
    output : bytes or str
        The likeliest output at the first state.
    """

    states: F64
    period: int
    stability: Literal["stable", "marginal", "unstable"]
    multiplier: float
    unstable_directions: int
    basin: float
    output: Symbol


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class FixedPoints(Result):
    """The fixed points and cycles that were found under one held symbol. There may be others.

    Attributes
    ----------
    symbol : bytes or str
        The symbol that was held.
    orbits : tuple of Orbit
        The fixed points and cycles, the stable ones first.
    starts : int
        The number of start states.
    unsettled : float
        The share of the starts that reach no orbit in 1000 steps.
    mean : ndarray of shape (H,)
        The mean of the network's usual states.
    components : ndarray of shape (2, H)
        Their first two principal axes, around that mean.
    """

    symbol: Symbol
    orbits: tuple[Orbit, ...]
    starts: int
    unsettled: float
    mean: F64
    components: F64
    _states: F64

    def project(self, h: F64) -> F64:
        """Project states onto the two principal axes, as the figure does.

        Parameters
        ----------
        h : ndarray of shape (n, H)
            The states.

        Returns
        -------
        ndarray of shape (n, 2)
            Where they lie in the figure.
        """
        return (h - self.mean) @ self.components.T

    def _view(self) -> View:
        from satrnn.display.views.machine import fixed_points_view

        return fixed_points_view(self)


class _HeldMap:
    """One step under the symbol, in float64."""

    def __init__(self, model: Model, symbol: int) -> None:
        self.model, self._Wh = model, model.Wh.astype(np.float64)
        self._drive = model.Wx[:, symbol].astype(np.float64) + model.bh
        # A ReLU's orbits scale with its drive. They are sought at size 1, which the tolerances
        # suit.
        self.unit = 1.0 if model.activation == "tanh" else np.abs(self._drive).max() or 1.0
        self._drive /= self.unit

    def __call__(self, h: F64) -> F64:
        z = h @ self._Wh.T + self._drive
        return np.tanh(z) if self.model.activation == "tanh" else z.clip(0, 1e100)

    def jacobians(self, h: F64) -> F64:
        """A ReLU at its corner counts as open, since a push can open it."""
        return gate_of(self.model, h @ self._Wh.T + self._drive + _RESIDUAL)[..., None] * self._Wh

    def solve(self, h: F64) -> F64 | None:
        """A fixed point near h, by Levenberg and Marquardt."""
        identity, damping, miss = np.eye(len(h)), 1e-3, self(h) - h
        for _ in range(_NEWTON_STEPS):
            if np.abs(miss).max() < _RESIDUAL * 1e-3:
                break
            slope = self.jacobians(h) - identity
            normal = slope.T @ slope
            normal += identity * (damping * (miss @ miss) + 1e-14 * normal.max() + 1e-300)
            tried = h - np.linalg.solve(normal, slope.T @ miss)
            if np.linalg.norm(new := self(tried) - tried) < np.linalg.norm(miss):
                h, miss, damping = tried, new, damping / 4
            else:
                damping *= 16
        return h if np.abs(miss).max() < _RESIDUAL else None

    def orbit(self, states: F64, basin: float) -> Orbit:
        product, scale = np.eye(states.shape[1]), 1.0
        for h in states:
            product = self.jacobians(h) @ product
            scale *= (size := np.abs(product).max() or 1.0)
            product /= size
        sizes = np.abs(np.linalg.eigvals(product)) * scale
        top, ways_out = float(sizes.max()), int(np.sum(sizes > 1 + _MARGINAL))
        states = states * self.unit
        output = self.model._outputs.symbol(int(log_probabilities(self.model, states[0]).argmax()))
        if ways_out:
            return Orbit(states, len(states), "unstable", top, ways_out, basin, output)
        return Orbit(
            states,
            len(states),
            "stable" if top < 1 - _MARGINAL else "marginal",
            top,
            0,
            basin,
            output,
        )


@watched("holding the symbol")
def fixed_points(
    model: Model, symbol: Symbol, *, starts: int = 400, seed: int = 0, progress: bool | None = None
) -> FixedPoints:
    """Find where the network rests or cycles while it reads one symbol for ever.

    Running on from many starts finds what attracts, up to a period of 64. Newton's method also
    finds fixed points that repel. The command is ``satrnn fixed-points``.

    Parameters
    ----------
    model : Model
        The network.
    symbol : bytes or str
        The input symbol to hold.
    starts : int, default=400
        How many start states to try. Half are states that the network has on its data, or without
        data on random words, and half are random.
    seed : int, default=0
        Fixes every random choice.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    FixedPoints
        The `orbits`, each with its `states`, `period` and `stability`.

    See Also
    --------
    satrnn.boolean.attractors : The same for the network's signs alone.

    Examples
    --------
    One neuron that excites itself is a latch: two stable points, and an unstable one between.

    >>> latch = satrnn.Model([[0, 0]], [[2]], [0], [[1], [-1]], [0, 0], vocab=b"ab")
    >>> orbits = satrnn.analysis.fixed_points(latch, "a", starts=20).orbits
    >>> sorted((orbit.stability, round(abs(orbit.states.item()), 2)) for orbit in orbits)
    [('stable', 0.96), ('stable', 0.96), ('unstable', 0.0)]
    """
    held = _HeldMap(model, check_model(model)._inputs.find("the held symbol", symbol))
    count = checks.whole("starts", starts, 2, 100_000)
    checks.fits_in_memory(
        f"{count:,} starts", 8 * (_LONGEST_CYCLE + 8) * count * model.hidden, "ask for fewer"
    )
    random = np.random.default_rng(checks.whole("seed", seed, 0))
    usual = _usual_states(model, random)
    low, high = (-1, 1) if model.activation == "tanh" else (0, usual.max(0))
    h = random.uniform(low, high, (count, model.hidden))
    h[::2] = random.choice(usual, len(h[::2]))
    h /= held.unit
    guesses = h[: max(int(_NEWTON_WORK / model.hidden**3), 4)]
    with progress_bar(
        "seeking fixed points", _STEPS + _NEWTON_STEPS * len(guesses), progress
    ) as advance:
        cycles = _cycles(held, h, advance)
        found: list[tuple[F64, int]] = []

        def note(states: F64, ends: int) -> None:
            for index, (known, earlier) in enumerate(found):
                if len(known) == len(states) and np.abs(known - states[0]).max(1).min() < _SAME:
                    found[index] = known, earlier + ends
                    return
            found.append((states, ends))

        for cycle in cycles:
            note(cycle, 1)
        for guess in guesses:
            if (point := held.solve(guess)) is not None:
                note(point[None], 0)
            advance(_NEWTON_STEPS)
    orbits = [held.orbit(states, ends / count) for states, ends in found]
    orbits.sort(key=lambda o: (o.stability != "stable", o.unstable_directions, -o.basin))
    mean = usual.mean(0)
    axes = np.linalg.svd(usual - mean, full_matrices=False)[2][:2]
    components = np.pad(axes, ((0, 2 - len(axes)), (0, 0)))
    name = model._inputs.symbol(model._inputs.find("the held symbol", symbol))
    return FixedPoints(name, tuple(orbits), count, 1 - len(cycles) / count, mean, components, usual)


def _usual_states(model: Model, random: np.random.Generator) -> F64:
    if model._encoded is not None and len(model._encoded):
        return run(model, model._encoded.sample(1000)).h.astype(np.float64)
    words = random.integers(len(model.vocab), size=(100, 10), dtype=np.int32)
    data = encode_inputs(model, Sequences.from_indices(words, keep_padding=True))
    return run(model, data).h.astype(np.float64)


def _cycles(held: _HeldMap, h: F64, advance: Bar) -> list[F64]:
    """[period, H] for each start that comes back to its own state."""
    for _ in range(_STEPS):
        h = held(h)
        advance()
    visited = [h]
    for _ in range(_LONGEST_CYCLE):
        visited.append(held(visited[-1]))
    gaps = np.array([np.abs(later - h).max(1) for later in visited[1:]])
    cycles = []
    for row in np.flatnonzero((gaps.min(0) < _SETTLED) & (np.abs(h).max(1) < 1e99)):
        # A fading oscillation comes nearest after two steps, but is no cycle.
        period = 1 + int(np.argmax(gaps[:, row] < _SAME / 10))
        cycles.append(np.array([states[row] for states in visited[:period]]))
    return cycles
