"""Whether a model's trajectory is decided by rounding."""

import math

import numpy as np

from satrnn._kernels.input_gradient import compute_log_growth
from satrnn.core.cache import cached
from satrnn.core.trajectory import Trajectory

_STRETCH = 1024


@cached
def _growths(path: Trajectory) -> dict[int, float]:
    """By where their stretches start."""
    return {}


def lyapunov_near(path: Trajectory, t: int) -> tuple[float, int]:
    """The largest Lyapunov exponent, in nats a step, on the stretch around t, and its length."""
    step, end = path.data.step(t), int(path.data.ends[path.data.sequences_of(t)])
    stop = min(t - step + (step // (_STRETCH // 4) + 1) * (_STRETCH // 4), end)
    start = max(stop - _STRETCH, t - step)
    stop = min(start + _STRETCH, end)
    growths = _growths(path)
    if start not in growths:
        direction = np.random.default_rng(0).normal(size=path.network.hidden_size)
        states = path.states(start, stop, True)
        growths[start] = compute_log_growth(states, start, stop, direction)
    return growths[start] / (stop - start), stop - start


def is_chaotic(exponent: float, steps: int) -> bool:
    """Errors grow steadily, and by enough to cost f32 four of its seven digits."""
    return exponent > 0.01 and exponent * steps > math.log(1e4)
