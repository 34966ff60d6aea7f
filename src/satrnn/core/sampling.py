"""Summaries of long data, taken on even stretches of it."""

import dataclasses

import numpy as np

from satrnn._util import checks
from satrnn._util.messages import Parameter
from satrnn.core.positions import Chosen

USUAL = 32_768  # positions: means are then steady to a percent or two
_MOST_STATES = 1 << 23  # positions x H, which keeps every analysis under 500 MB
_FEWEST_STRETCHES, _STRETCHES = 8, 64


@dataclasses.dataclass(frozen=True)
class Sample:
    """Says that a result's figures come from even stretches of long data, and not from all of it.

    Attributes
    ----------
    n : int
        How many positions were used.
    total : int
        How many were asked about.
    """

    n: int
    total: int


def usual_size(hidden: int, most: int = USUAL) -> int:
    return max(min(most, _MOST_STATES // hidden), 1024)


def sampled(
    chosen: Chosen, max_positions: int | None, usual: int, shortest: int = 256
) -> tuple[Chosen, Sample | None]:
    """At most `max_positions` of them, by default `usual`, in even stretches.

    Those have `shortest` positions or more, unless that would leave too few to span the data.
    """
    most = usual if max_positions is None else checks.whole("max_positions", max_positions, 1)
    if len(chosen) <= most:
        return chosen, None
    count = min(max(most // shortest, _FEWEST_STRETCHES), _STRETCHES, most)
    size = most // count
    firsts = np.linspace(0, len(chosen) - size, count).astype(np.int64)
    rows = (firsts[:, None] + np.arange(size)).ravel()
    some = chosen.start + rows * chosen.step if isinstance(chosen, range) else chosen[rows]
    return some, Sample(len(some), len(chosen))


def check_size(what: str, count: int, bytes_each: int) -> None:
    remedy = t"lower {Parameter('max_positions')} or the depth, or choose fewer positions"
    checks.fits_in_memory(f"{what} of {count:,} positions", count * bytes_each, remedy)
