"""Sets of states, stepped so that they hold every state that the f32 network can reach from them.

A zonotope is a centre plus any sum of its generators, each times a number from -1 to 1. The linear
part of a step maps it exactly. The activation is bounded by its secant line and an error, and f32's
rounding by its worst case; both become new generators.
"""

from typing import NamedTuple

import numpy as np

from satrnn._util.arrays import F64, Indices, Mask
from satrnn.core._model import Model
from satrnn.core.readout import wide_readout

# Twice the bounds that a checker needs, which also covers this file's own float64 rounding.
_ROUNDING = 2 * 2.0**-24  # for each term of a sum
_UNDERFLOW = 2 * 2.0**-126  # the same, where small numbers are flushed to zero
_TANH_ERROR = 2 * 2.0**-21


class Zonotopes(NamedTuple):
    centres: F64  # [set, H]
    generators: F64  # [set, generator, H]

    def pick(self, rows: Indices | Mask | slice) -> Zonotopes:
        return Zonotopes(self.centres[rows], self.generators[rows])

    def reach(self, axes: F64) -> F64:
        """[set, axis]: how far it extends from its centre along axes[(set,) H, axis]."""
        along = self.generators @ axes
        return np.ones(along.shape[1]) @ np.abs(along, out=along)


class Stepper:
    def __init__(self, model: Model) -> None:
        self._is_relu, hidden = model.activation == "relu", model.hidden
        Wx, self._links, bh = (w.astype(np.float64) for w in (model.Wx.T, model.Wh.T, model.bh))
        self._drives = Wx + bh
        self._Wy, self._by = wide_readout(model)
        self._terms = hidden + 2
        self._fixed_terms = np.abs(Wx) + np.abs(bh)

    def _rounding(self, sets: Zonotopes, weights: F64, fixed_terms: F64) -> F64:
        """The most that f32 is off in h @ weights + fixed_terms[(symbol,) column], for each set."""
        if self._is_relu:
            sizes = np.abs(sets.centres) + np.abs(sets.generators).sum(1)
        else:
            sizes = np.maximum(np.abs(sets.centres), 1)  # only h0, a point, can be larger
        total = (sizes @ np.abs(weights))[:, None] + fixed_terms
        flushed = 1 + np.abs(weights).max() + sizes.max(1)[:, None, None]
        return self._terms * (_ROUNDING * total + _UNDERFLOW * flushed)

    def step(self, sets: Zonotopes) -> tuple[Zonotopes, F64]:
        """Row set * V + symbol is that set after that symbol. Also each row's largest error."""
        count, size, hidden = sets.generators.shape
        spread = (sets.generators.reshape(-1, hidden) @ self._links).reshape(count, size, hidden)
        z = (sets.centres @ self._links)[:, None] + self._drives
        rounding = self._rounding(sets, self._links, self._fixed_terms)
        radius = (np.ones(size) @ np.abs(spread))[:, None] + rounding
        slope, offset, error = self._line(z - radius, z + radius)
        error += slope * rounding
        generators = np.zeros((*z.shape[:2], size + hidden, hidden))
        np.multiply(spread[:, None], slope[:, :, None], out=generators[:, :, :size])
        generators[:, :, size + np.arange(hidden), np.arange(hidden)] = error
        after = Zonotopes(
            (slope * z + offset).reshape(-1, hidden), generators.reshape(-1, size + hidden, hidden)
        )
        return after, error.max(2).ravel()

    def _line(self, low: F64, high: F64) -> tuple[F64, F64, F64]:
        """Between the bounds, f(z) = slope * z + offset, give or take the error."""

        def f(z: F64) -> F64:
            return z.clip(0) if self._is_relu else np.tanh(z)

        slope = ((f(high) - f(low)) / np.maximum(high - low, 1e-300)).clip(0, 1)
        # f(z) - slope * z is extreme at the ends, or where f has that slope.
        turn = 0 * slope if self._is_relu else np.arccosh(np.maximum(slope, 1e-300) ** -0.5)
        points = np.stack([low, high, turn.clip(low, high), (-turn).clip(low, high)])
        gaps = f(points) - slope * points
        top, bottom = gaps.max(0), gaps.min(0)
        return slope, (top + bottom) / 2, (top - bottom) / 2 + _TANH_ERROR * (not self._is_relu)

    def surely_give(self, sets: Zonotopes, labels: Indices) -> Mask:
        """Whether every state of a set has that label as its likeliest output."""
        leads = self._Wy[labels][:, :, None] - self._Wy.T
        margins = (sets.centres[:, None] @ leads)[:, 0] + self._by[labels, None] - self._by
        rounding = self._rounding(sets, self._Wy.T, np.abs(self._by))[:, 0]
        own = np.arange(len(labels)), labels
        margins -= sets.reach(leads) + rounding + rounding[own][:, None]
        margins[own] = 1
        return margins.min(1) > 0
