"""The network's equations in MPFR. Each function works at the current context's precision."""

from collections.abc import Sequence

import gmpy2
import numpy as np

from satrnn._util.arrays import F32
from satrnn.core._model import Model
from satrnn.core.network import head, start_state
from satrnn.exact.matrix import Matrix, Number

Vector = list[Number]


def _numbers(values: F32) -> Vector:
    return [gmpy2.mpfr(value, 24) for value in values.tolist()]  # an f32 has 24 bits: no rounding


class Equations:
    def __init__(self, model: Model) -> None:
        self.model, self.h0 = model, _numbers(start_state(model))
        self._relu, (Wy, by) = model.activation == "relu", head(model)
        self._Wh, self._Wy = Matrix(model.Wh), Matrix(Wy)
        self._bh, self._by = _numbers(model.bh), _numbers(by)
        self._columns: dict[int, Vector] = {}

    def column(self, symbol: int) -> Vector:
        if symbol not in self._columns:
            self._columns[symbol] = _numbers(self.model.Wx[:, symbol])
        return self._columns[symbol]

    def step(self, h: Vector, symbol: int) -> tuple[Vector, Vector]:
        """z = Wx[:, x] + Wh h + bh, and its activation."""
        terms = zip(self.column(symbol), self._Wh.times(h), self._bh, strict=True)
        z = [gmpy2.fsum(three) for three in terms]
        return z, [max(value, gmpy2.mpfr(0)) if self._relu else gmpy2.tanh(value) for value in z]

    def gated(self, z: Vector, g: Vector) -> Vector:
        slopes = (int(value > 0) if self._relu else gmpy2.sech(value) ** 2 for value in z)
        return [slope * value for slope, value in zip(slopes, g, strict=True)]

    def logits(self, h: Vector) -> Vector:
        return [a + b for a, b in zip(self._Wy.times(h), self._by, strict=True)]

    def bits(self, h: Vector, target: int) -> Number:
        """-log2 P(target), as (top - own logit) + ln(1 + the others), so that nothing cancels."""
        logits = self.logits(h)
        own, top = logits[target], max(logits)
        logits.remove(top)
        others = gmpy2.fsum(
            [gmpy2.exp(logit - top) for logit in logits]
        )  # a generator hides Ctrl-C
        return (top - own + gmpy2.log1p(others)) / gmpy2.const_log2()

    def gradients(
        self, z: list[Vector], h: Vector, targets: list[int], against: list[int]
    ) -> list[Vector]:
        """g[lag] = d (ln P(targets) - ln P(against)) / d h[t - lag], given z[lag] and h at t."""
        logits = self.logits(h)
        own, other = _shares(logits, targets), _shares(logits, against or range(len(logits)))
        weight = 1
        if not against:  # the targets get 1 - P(targets) between them, summed from the others
            for target in targets:
                other[target] = gmpy2.mpfr(0)
            weight = gmpy2.fsum(other)
        errors = [weight * a - b for a, b in zip(own, other, strict=True)]
        g = [Matrix(np.ascontiguousarray(head(self.model)[0].T)).times(errors)]
        back = Matrix(np.ascontiguousarray(self.model.Wh.T))
        for later in z[:-1]:
            g.append(back.times(self.gated(later, g[-1])))
        return g


def _shares(logits: Vector, members: Sequence[int]) -> Vector:
    """The softmax over some outputs, and 0 for the others."""
    top = max(logits[output] for output in members)
    weights = {output: gmpy2.exp(logits[output] - top) for output in members}
    total = gmpy2.fsum(weights.values())
    return [weights.get(output, 0) / total for output in range(len(logits))]
