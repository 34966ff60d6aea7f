"""How far the tanh network is from its Boolean automaton."""

from __future__ import annotations

import collections
import dataclasses
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from satrnn._kernels import BACKEND
from satrnn._kernels.mantissa_truncation import run_without_mantissa
from satrnn._util.arrays import F32, Indices
from satrnn._util.progress import progress_bar
from satrnn.boolean.dynamics import one_start, pieces, signs_of
from satrnn.core._model import Model
from satrnn.core.encoding import Data
from satrnn.core.network import flipped, start_state
from satrnn.core.positions import Positions, each_state, within
from satrnn.core.readout import readout_bits
from satrnn.core.result import Result
from satrnn.core.trajectory import trajectory

if TYPE_CHECKING:
    from satrnn.display.view import View

# Margins are counted between these: quarter octaves, with the two ends open.
EDGES = 2.0 ** (np.arange(-32, 41) / 4)
VARIANTS = (
    "tanh",
    "sign readout",
    "sign dynamics",
    "no fraction in the readout",
    "no fraction in the dynamics",
)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Margins(Result):
    """How far the tanh run is from its Boolean automaton.

    A margin is ``|z|`` in the tanh run: how far a neuron's pre-activation is from changing sign.

    Attributes
    ----------
    mean_margin : float
        The mean margin.
    below_one, below_tenth : float
        The shares of the margins below 1, and below 0.1.
    histogram : ndarray of shape (74,)
        Counts of the margins in quarter octaves from ``2**-8`` to ``2**10``, with an open bin at
        each end.
    mean_shift, max_shift : float
        How far z moves when the previous state is replaced by its signs: on average, and at most.
    changed : float
        The share of the next signs that this changes.
    certified : float
        The share that provably cannot change, since ``|z|`` exceeds ``|Wh| @ |sgn h - h|``.
    last_bit_bound : float
        The most that the last bit of h alone could move z.
    agreement : float
        The share of bits on which the free-running automaton has the tanh run's sign.
    chance_agreement : float
        A control: what each neuron's own rates of + and - would give alone.
    bpc : dict of str to float
        The cost, in bits, of the "tanh" run and of each coarser one: "sign readout", "sign
        dynamics", and with the fraction bits of each f32 state cleared, "no fraction in the
        readout" and "no fraction in the dynamics".
    backend : str
        The back end that computed it.
    """

    mean_margin: float
    below_one: float
    below_tenth: float
    histogram: Indices
    mean_shift: float
    max_shift: float
    changed: float
    certified: float
    last_bit_bound: float
    agreement: float
    chance_agreement: float
    bpc: dict[str, float]
    backend: str

    def _view(self) -> View:
        from satrnn.display.views.boolean import margins_view

        return margins_view(self)


def _without_fraction(h: F32) -> F32:
    return (h.view(np.int32) >> 23 << 23).view(np.float32)


def margins(
    model: Model,
    data: Data | None = None,
    *,
    start: ArrayLike | None = None,
    positions: Positions | None = None,
    progress: bool | None = None,
) -> Margins:
    """Measure how far the neurons are from changing sign, and what keeping only signs costs.

    It takes one pass, in flat memory.

    Parameters
    ----------
    model : Model
        The network, which must use tanh.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    start : {-1, 0, 1} or array_like of shape (H,), optional
        The automaton's state before each sequence: one such value for all neurons, or one for
        each. By default the signs of h0.
    positions : list of int, mask, range or slice, optional
        The positions whose states to use. By default all.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Margins
        The margins, the share of signs that is certified not to change, and the bpc of each
        coarser run.

    Examples
    --------
    >>> found = satrnn.boolean.margins(satrnn.load())
    >>> round(found.mean_margin, 1), round(found.certified, 2)
    (0.8, 0.37)
    >>> [round(found.bpc[name], 1) for name in ("tanh", "sign readout", "sign dynamics")]
    [0.3, 0.5, 14.9]
    """
    fresh, path = one_start(model, start), trajectory(model, data)
    data, sizes = path.data, np.abs(model.Wh)
    chosen, predictions = each_state(positions, data), 0
    # Sums over all the states, and over those that have an earlier state to replace.
    of_states: dict[str, float] = collections.defaultdict(float)
    of_steps: dict[str, float] = collections.defaultdict(float)
    costs, max_shift, steps = np.zeros(len(VARIANTS)), 0.0, 0
    mean_signs = np.zeros((2, model.hidden))
    histogram = np.zeros(len(EDGES) + 1, np.int64)
    coarse = start_state(model)[None]
    with progress_bar("measuring margins", chosen[-1] + 1, progress) as advance:
        for first, free in pieces(model, data, int(chosen[-1]) + 1, fresh):
            stop = first + len(free)
            coarse = run_without_mantissa(path.network, data.tape, first, stop, coarse[-1])
            states, t = path.states(first, stop), within(chosen, first, stop)
            z, h, earlier = (
                states.z[t - states.origin],
                states.h[t - states.origin],
                states.gather_previous_states(t),
            )
            margin, signs, free, later = np.abs(z), signs_of(z), free[t - first], data.steps(t) > 0
            gap = signs_of(earlier) - earlier
            gap[~later] = 0
            shift = gap @ model.Wh.T
            of_states["mean_margin"] += float(margin.sum(dtype=np.float64))
            of_states["below_one"] += int(np.count_nonzero(margin < 1))
            of_states["below_tenth"] += int(np.count_nonzero(margin < 0.1))
            of_states["agreement"] += int(np.count_nonzero(free == signs))
            of_steps["mean_shift"] += float(np.abs(shift).sum(dtype=np.float64))
            of_steps["changed"] += int(np.count_nonzero(flipped(model, z + shift, z)))
            of_steps["certified"] += int(np.count_nonzero((margin > np.abs(gap) @ sizes.T)[later]))
            steps += int(later.sum())
            mean_signs += [each.sum(0) / len(chosen) for each in (signs, free)]
            max_shift = max(max_shift, float(np.abs(shift).max(initial=0)))
            bins = 4 * np.log2(margin.clip(EDGES[0] * 0.9, EDGES[-1] * 1.1) / np.float32(EDGES[0]))
            histogram += np.bincount((bins + 1).astype(np.int64).ravel(), minlength=len(histogram))
            has_target = data.targets[t] >= 0
            scored = slice(None) if has_target.all() else has_target
            read = h, signs, free, _without_fraction(h), coarse[t - first]
            costs += [
                readout_bits(model, rows[scored], data.targets[t[scored]]).sum() for rows in read
            ]
            predictions += int(has_target.sum())
            advance(stop - first)
    return Margins(
        **{name: total / (len(chosen) * model.hidden) for name, total in of_states.items()},
        **{name: total / (max(steps, 1) * model.hidden) for name, total in of_steps.items()},
        histogram=histogram,
        max_shift=max_shift,
        last_bit_bound=float(sizes.sum(1).max()) * 2.0**-23,
        chance_agreement=float(1 + mean_signs.prod(0).mean()) / 2,
        bpc=dict(zip(VARIANTS, (costs / (predictions or np.nan)).tolist(), strict=True)),
        backend=BACKEND,
    )
