"""`cascades`: fragile transitions, and what tipping one sets off."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from satrnn._util import checks
from satrnn._util.arrays import F64, Mask
from satrnn._util.progress import watched
from satrnn.boolean.dynamics import (
    advance,
    transitions,
    visited,
)
from satrnn.core._model import Model, check_model, encoded_for
from satrnn.core.encoding import Data
from satrnn.core.positions import Positions
from satrnn.core.result import Result
from satrnn.core.sampling import Sample, sampled, usual_size

if TYPE_CHECKING:
    from satrnn.display.view import View


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Cascades(Result):
    """The Boolean automaton's fragile transitions, and what tipping one sets off.

    Attributes
    ----------
    threshold : float
        A neuron's transition is fragile where the automaton's ``|z|`` is below this.
    fragile : float
        The share of the transitions that are fragile.
    fragile_by_neuron : ndarray of shape (H,)
        That share for each neuron.
    spread : ndarray of shape (steps + 1,)
        Entry k is the mean number of bits that differ k steps after one is negated, over a sample
        of the fragile ones. It is NaN with none to sample.
    any_spread : ndarray of shape (steps + 1,)
        A control: the same for any bits.
    sample : Sample or None
        How many of the positions were used, if not all.
    """

    threshold: float
    fragile: float
    fragile_by_neuron: F64
    spread: F64
    any_spread: F64
    sample: Sample | None

    def _view(self) -> View:
        from satrnn.display.views.boolean import cascades_view

        return cascades_view(self)


@watched("tipping bits")
def cascades(
    model: Model,
    data: Data | None = None,
    *,
    threshold: float = 0.1,
    steps: int = 10,
    samples: int = 2000,
    start: ArrayLike | None = None,
    positions: Positions | None = None,
    max_positions: int | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> Cascades:
    """Find the Boolean automaton's fragile transitions, and follow what tipping one sets off.

    Parameters
    ----------
    model : Model
        The network, which must use tanh.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    threshold : float, default=0.1
        A transition is fragile where the pre-activation z is nearer to 0 than this.
    steps : int, default=10
        How many steps to follow a tipped bit for. At most 1,000.
    samples : int, default=2000
        How many bits to tip at most, and as many again for the control.
    start : {-1, 0, 1} or array_like of shape (H,), optional
        The automaton's state before each sequence: one such value for all neurons, or one for
        each. By default the signs of h0.
    positions : list of int, mask, range or slice, optional
        The positions whose states to use. By default all.
    max_positions : int, optional
        Beyond so many positions, even stretches of them are used, and `sample` says so.
        By default 32,768, or fewer for a wide model.
    seed : int, default=0
        Fixes every random choice.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Cascades
        The share of fragile transitions, and how far a tipped bit spreads.

    Examples
    --------
    >>> found = satrnn.boolean.cascades(satrnn.load(), steps=3)
    >>> round(found.fragile, 2)
    0.12
    >>> found.spread.round(1).tolist()  # bits that differ, step by step
    [1.0, 0.8, 1.1, 1.2]
    """
    threshold, steps = (
        checks.positive("threshold", threshold),
        checks.whole("steps", steps, 1, 1000),
    )
    samples = checks.whole("samples", samples, 1, 2**28 // (steps * check_model(model).hidden))
    text = encoded_for(model, data)
    chosen, sample = sampled(transitions(positions, text), max_positions, usual_size(model.hidden))
    t, earlier = visited(model, text, chosen, start)
    left = text.ends[text.sequences_of(t)] - t - 2  # the steps that follow the next one
    z = model.Wx.T[text.inputs[t + 1]] + model.bh + earlier.astype(np.float32) @ model.Wh.T
    fragile = np.abs(z) < threshold
    states = advance(model, earlier, text, t + 1, 1)[:, 0]
    random = np.random.default_rng(checks.whole("seed", seed, 0))

    def spread(candidates: Mask) -> F64:
        cells = np.flatnonzero(candidates & (left >= steps)[:, None])
        if not len(cells):
            return np.full(steps + 1, np.nan)
        rows, j = np.divmod(random.choice(cells, min(samples, len(cells)), False), model.hidden)
        tipped = states[rows]
        tipped[np.arange(len(rows)), j] *= -1
        a, b = (advance(model, s, text, t[rows] + 2, steps) for s in (states[rows], tipped))
        return np.append(1, np.count_nonzero(a != b, axis=2).mean(0))

    spreads = spread(fragile), spread(np.ones_like(fragile))
    return Cascades(threshold, float(fragile.mean()), fragile.mean(0), *spreads, sample)
