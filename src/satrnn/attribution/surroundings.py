"""The part of the data that says what is usual at a position."""

import dataclasses
from typing import Any

from satrnn.core._model import Model
from satrnn.core.cache import cached
from satrnn.core.trajectory import Trajectory

# Enough for steady statistics, and few enough that a question about a long text stays quick.
SIZE = 32_768
_KEPT = 4


@dataclasses.dataclass(frozen=True, eq=False)
class Surroundings:
    """Some positions of `path`: the question's own, or else None and a sample of its sequences."""

    positions: range
    sample: Trajectory | None
    _cache: dict[object, Any] = dataclasses.field(default_factory=dict)


@cached
def _known(path: Trajectory) -> dict[int, Surroundings]:
    return {}


def stretch_around(path: Trajectory, t: int) -> range:
    """The positions that share their surroundings with t."""
    length = len(path.data)
    if path.has_short_sequences:
        return range(length)
    start = min(t // SIZE, max(length // SIZE - 1, 0)) * SIZE
    return range(start, start + SIZE if start + 2 * SIZE <= length else length)


def surroundings(model: Model, path: Trajectory, t: int) -> Surroundings:
    known, stretch = _known(path), stretch_around(path, t)
    if (found := known.get(stretch.start)) is None:
        found = Surroundings(stretch, None)
        if len(stretch) >= 2 * SIZE:
            sample = path.data.sample(SIZE)
            found = Surroundings(range(len(sample)), Trajectory(model, sample))
        if len(known) >= _KEPT:
            known.clear()
        known[stretch.start] = found
    return found
