"""The training recipes: how weights start, how the rate falls, and their defaults."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from satrnn._util.arrays import F64, Indices
from satrnn.core._model import weight_shapes
from satrnn.core.encoded import Encoded

Optimizer = Literal["adam", "sgd"]


class Recipe(NamedTuple):
    # (generator, hidden size, count of each symbol, count of each output) -> weights
    initial: Callable[[np.random.Generator, int, Indices, Indices], dict[str, F64]]
    # (whole epochs done, fraction of the current one, all epochs) -> share of the peak rate
    schedule: Callable[[int, float, int], float]
    rate: Callable[[int, int, Encoded], float]  # from the hidden size, the streams and the data
    streams: Callable[[Encoded], int]
    epochs: Callable[[int], int]  # from the steps in an epoch


def usual_window(data: Encoded) -> int:
    """The papers' 50 steps. A label may hang on any step before it, so it gets more."""
    return 50 if data.predicts_next else 1000


def _adam_rate(hidden: int, streams: int, data: Encoded) -> float:
    """At a text's rate, a wide network learns short sequences by heart instead of their rule."""
    if len(data.starts) > 1:
        return 0.002 * min(128 / hidden, 8) ** 0.75
    return 0.004 * min(128 / hidden, 2) ** 0.75 * streams**0.25


def _adam_streams(data: Encoded) -> int:
    """As many as still leave enough steps in an epoch; whole tiles of 6 where there is room."""
    if (sequences := len(data.starts)) > 1:
        return min(max(sequences // 16, min(sequences, 12)), 72)
    return min(len(data) // 12_000 * 6, 24) or max(len(data) // 2000, 1)


def _adam_weights(
    random: np.random.Generator, hidden: int, read: Indices, counts: Indices
) -> dict[str, F64]:
    shapes = weight_shapes(hidden, len(read), len(counts))
    weights = {name: np.zeros(shape) for name, shape in shapes.items()}
    # A symbol that training never sees keeps a zero column, so reading it adds no noise.
    weights["Wx"] = random.normal(0, 0.5, weights["Wx"].shape) * (read > 0)
    weights["Wh"] = random.normal(0, 0.5 / math.sqrt(hidden), (hidden, hidden))
    weights["by"] = np.log((counts + 0.5) / (counts + 0.5).sum())
    return weights


def _adam_schedule(epoch: int, fraction: float, epochs: int) -> float:
    """A short warm-up, then a straight line down to zero."""
    done = (epoch + fraction) / epochs
    return min(0.1 + 45 * done, 1 - done)


def _shaping_schedule(epoch: int, fraction: float, epochs: int) -> float:
    """The same warm-up, the full rate, and then down to zero over the last 40%."""
    done = (epoch + fraction) / epochs
    return min(0.1 + 45 * done, 1, (1 - done) / 0.4)


def _sgd_weights(
    random: np.random.Generator, hidden: int, read: Indices, counts: Indices
) -> dict[str, F64]:
    weights = {
        name: random.uniform(-0.5, 0.5, shape) / hidden if len(shape) == 2 else np.zeros(shape)
        for name, shape in weight_shapes(hidden, len(read), len(counts)).items()
    }
    # One draw serves all outputs that the data lacks, which lets Session train them as one.
    weights["Wy"][counts == 0] = weights["Wy"][counts == 0][:1]
    return weights


def _sgd_schedule(epoch: int, fraction: float, epochs: int) -> float:
    return max((1 + math.cos(math.pi * epoch / epochs)) / 2, 0.01)


RECIPES: dict[Optimizer, Recipe] = {
    "adam": Recipe(
        _adam_weights,
        _adam_schedule,
        rate=_adam_rate,
        streams=_adam_streams,
        epochs=lambda steps: max(math.ceil(6300 / steps), 10) if steps > 6 else 1000,
    ),
    "sgd": Recipe(
        _sgd_weights,
        _sgd_schedule,
        rate=lambda hidden, streams, data: 0.01,
        streams=lambda data: 1,
        epochs=lambda steps: min(math.ceil(84_000 / steps), 4000),
    ),
}

# For a sparse or a Boolean network, which needs a high rate for as long as its form is changing.
SHAPING = RECIPES["adam"]._replace(
    schedule=_shaping_schedule,
    streams=lambda data: max(_adam_streams(data), min(len(data) // 300, 3)),
    epochs=lambda steps: max(math.ceil(12_600 / steps), 10),
)
