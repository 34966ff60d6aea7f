"""Keeping the best model that training has seen."""

import math

from satrnn._util.errors import RangeError
from satrnn.core._bpc import bpc
from satrnn.core._model import Model
from satrnn.core.encoded import Encoded

_HURRIED_WORK = 1 << 29  # multiply-adds: a few hundredths of a second


def cost_of(model: Model, data: Encoded | None, progress: bool | None = False) -> float:
    """The bpc of a candidate. One whose ReLU states overflow is infinitely bad, not an error."""
    try:
        return bpc(model, data, progress=progress)
    except RangeError:
        return math.inf


class Best:
    """The model that has scored lowest on `data`. `misses` counts those judged since."""

    def __init__(self, start: Model, data: Encoded) -> None:
        self.model, self.bpc, self.misses, self._data = start, math.inf, 0, data

    def consider(self, model: Model) -> None:
        score = cost_of(model, self._data)
        self.misses += 1
        if score < self.bpc:
            self.model, self.bpc, self.misses = model, score, 0

    def in_a_hurry(self, latest: Model) -> Model:
        """The better of the best and the latest model, on as much data as takes no time."""
        work = latest.hidden * (latest.hidden + len(latest.by))
        return better(self.model, latest, self._data.sample(max(_HURRIED_WORK // work, 64)))


def better(first: Model, second: Model, data: Encoded, progress: bool | None = False) -> Model:
    return min(first, second, key=lambda model: cost_of(model, data, progress))
