"""The search for the fewest events that restore an effect.

1. From all the events, drop those of least flow, a share at a time, and keep the smallest set whose
   effect is close enough, on either side. First by the size of the flow, which disturbs the rest
   least, then by its signed value for as long as the set falls short.
2. Polish that set by swaps, in the kernel.
3. Confirm it by a rerun, whose rounding differs from the kernel's.
"""

from typing import Any

import numpy as np

from satrnn._kernels.masked_forward import MaskedForward
from satrnn._kernels.tabu_search import TabuSearch
from satrnn._util.arrays import Mask
from satrnn.attribution.contrast import Contrast
from satrnn.attribution.linearisation import Secant
from satrnn.core.goal import goal_of

_DROPPED = 1 / 6
_MARGINS = (1e-4, 1e-2)  # of the effect, against that rounding
# In multiply-adds. Twenty times this work shrinks the benchmarks' circuits by 1% at most.
_WORK_AN_EVENT = 4e5
_MOST_WORK = 1.2e9
_MOST_PAIRS_PAID_FOR = 10


def smallest_circuit(
    pairs: Contrast, recover: float, seed: int, effort: float = 1
) -> tuple[Mask, Secant]:
    """free[lag, j], and the run in which only those events leave the reference."""
    question, shape = pairs.question, pairs.h.shape[1:]
    by_lag: list[Any] = [pairs.z0, pairs.h0, pairs.entries]
    in_order = (array[:, ::-1].reshape(-1, shape[1]) for array in by_lag)
    runs = MaskedForward(question.path.network, goal_of(question.aim), pairs.own, *in_order)
    everything = (np.arange(shape[0])[::-1] < pairs.reach).repeat(shape[1])
    expected = pairs.reference_score + pairs.effect
    work = min(_WORK_AN_EVENT * np.count_nonzero(everything), _MOST_WORK)
    work *= effort * min(len(pairs.t), _MOST_PAIRS_PAID_FOR)
    for margin in _MARGINS:
        if (tolerance := (1 - recover - margin) * abs(pairs.effect)) <= 0:
            break
        best = _pruned(runs, expected, tolerance, everything, 0)
        best = _pruned(runs, expected, tolerance, best, np.sign(pairs.effect))
        TabuSearch(runs, expected, tolerance, best, seed % 2**64).improve_set(work)
        free = best.reshape(shape)[::-1]
        if recover <= (found := Secant(pairs, free)).effect / pairs.effect <= 2 - recover:
            return free, found
    free = (pairs.h != pairs.h0).any(0)  # these events repeat the actual run exactly
    return free, Secant(pairs, free)


def _pruned(
    runs: MaskedForward, expected: float, tolerance: float, start: Mask, sign: float
) -> Mask:
    """With the effect's `sign`, and not 0, a set that falls short drops opposing events first."""
    best, inside = start.copy(), start.copy()
    while len(members := np.flatnonzero(inside)):
        score, flows = runs.compute_flows(inside)
        if abs(score - expected) <= tolerance:
            best[:] = inside
        is_short = sign * (expected - score) > 0
        merits = sign * flows[members] if is_short else np.abs(flows[members])
        inside[
            members[np.argsort(merits, kind="stable")[: max(int(_DROPPED * len(members)), 1)]]
        ] = False
    return best
