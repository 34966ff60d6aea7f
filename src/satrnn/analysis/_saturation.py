"""`saturation`: what is the saturation structure?"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from satrnn._kernels import BACKEND
from satrnn._util import checks
from satrnn._util.arrays import F64, Indices, Mask
from satrnn._util.progress import progress_bar, watched
from satrnn.core._model import Model
from satrnn.core.constancy import constant_neurons
from satrnn.core.encoding import Data
from satrnn.core.needs import need_tanh
from satrnn.core.positions import Positions, each_state
from satrnn.core.result import Result
from satrnn.core.trajectory import trajectory

if TYPE_CHECKING:
    from satrnn.display.view import View

GATE_LEVELS = (0.001, 0.01, 0.1, 0.5)
LONGEST_DWELL = 100
_PAIRS = 20
_LEAST_FLIPS = 5  # neurons with fewer overlap perfectly by accident


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Saturation(Result):
    """How far the gates are shut, and how often neurons change sign.

    Attributes
    ----------
    constant : ndarray of int
        The neurons whose variation is small and has no effect. The shares, counts and pairs leave
        them out.
    mean_gate : ndarray of shape (H,)
        Each neuron's mean gate, ``1 - h**2``.
    gate_levels : tuple of float
        The levels 0.001, 0.01, 0.1 and 0.5.
    gates_below : ndarray of shape (4,)
        The share of the gates under each of those.
    saturated : float
        The share of the states with ``|h| >= 0.999``.
    epsilon : float
        The gate below which a neuron is settled. The others are active.
    settled : ndarray of shape (H - len(constant) + 1,)
        Entry m counts the positions at which m neurons are settled.
    flips : ndarray of shape (H,)
        How often each neuron changes sign.
    flip_rate : ndarray of shape (H,)
        The same, as a share of the steps.
    dwells : ndarray of shape (101,)
        Entry d counts the gaps of d steps between a neuron's flips; the last, all longer ones too.
    independent_dwells : ndarray of shape (101,)
        A control: those counts for neurons that flip at random at the same rates.
    mean_dwell : float
        The mean gap, in steps.
    pairs : ndarray of shape (n_pairs, 2)
        Up to 20 pairs of neurons that flip together most, of those with at least five flips.
    jaccard : ndarray of shape (n_pairs,)
        Their Jaccard indices: the steps at which both flip, over those at which either does.
    independent_jaccard : ndarray of shape (n_pairs,)
        A control: that index for neurons that flip at random at the same rates.
    pairs_above_half : int
        How many pairs in all have an index above 0.5.
    backend : str
        The back end that computed it.
    """

    constant: Indices
    mean_gate: F64
    gate_levels: tuple[float, ...]
    gates_below: F64
    saturated: float
    epsilon: float
    settled: Indices
    flips: Indices
    flip_rate: F64
    dwells: Indices
    independent_dwells: F64
    mean_dwell: float
    pairs: Indices
    jaccard: F64
    independent_jaccard: F64
    pairs_above_half: int
    backend: str

    def _view(self) -> View:
        from satrnn.display.views.analysis import saturation_view

        return saturation_view(self)


@watched("measuring saturation")
def saturation(
    model: Model,
    data: Data | None = None,
    *,
    epsilon: float = 0.1,
    positions: Positions | None = None,
    progress: bool | None = None,
) -> Saturation:
    """Measure how saturated the neurons are, and how they change sign.

    A neuron's gate, ``1 - h**2``, is how much of a change in its pre-activation gets through.
    The command is ``satrnn analyse saturation``.

    Parameters
    ----------
    model : Model
        The network, which must use tanh.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    epsilon : float, default=0.1
        A neuron counts as settled while its gate is below this.
    positions : list of int, mask, range or slice, optional
        The positions whose states to use. By default all.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Saturation
        Gates, settled and active neurons, flips, dwell times and co-flipping pairs.

    See Also
    --------
    satrnn.boolean.assess : Whether the signs alone do the model's work.

    Examples
    --------
    >>> found = satrnn.analysis.saturation(satrnn.load())
    >>> dict(zip(found.gate_levels, found.gates_below.round(2).tolist()))
    {0.001: 0.0, 0.01: 0.02, 0.1: 0.11, 0.5: 0.37}
    >>> round(found.mean_dwell, 1)  # steps between a neuron's flips
    2.7
    """
    need_tanh(model, "saturation")
    path, hidden = trajectory(model, data), model.hidden
    epsilon = checks.positive("epsilon", epsilon)
    chosen = each_state(positions, path.data)
    gates, together = np.zeros(hidden), np.zeros((hidden, hidden))
    constant = constant_neurons(model, path, chosen)
    moving = np.flatnonzero(~constant) if constant.any() else slice(None)
    cells = len(chosen) * np.count_nonzero(~constant) or np.nan
    below, settled = np.zeros(len(GATE_LEVELS)), np.zeros(np.sum(~constant) + 1, np.int64)
    dwells, saturated, transitions = _Dwells(hidden), 0, 0
    with progress_bar("reading gates", len(chosen), progress) as advance:
        for chunk in path.chunks(chosen, 4096, gates=True):
            gate, h = chunk.gate, chunk.h
            gates += gate.sum(0, np.float64)
            gate = gate[:, moving]
            below += [np.count_nonzero(gate < level) for level in GATE_LEVELS]
            saturated += int(np.count_nonzero(np.abs(h[:, moving]) >= 0.999))
            settled += np.bincount(np.count_nonzero(gate < epsilon, 1), minlength=len(settled))
            changed = chunk.flips(model, path.data) & ~constant
            marks = changed.astype(np.float32)
            together += marks.T @ marks
            transitions += int(np.count_nonzero(path.data.steps(chunk.positions)))
            # A step's pause between sequences keeps any dwell from spanning two.
            times = chunk.positions + path.data.sequences_of(chunk.positions)
            dwells.add(changed, times, chunk.rows.start)
            advance(len(h))

    flips = np.diag(together).astype(np.int64)
    rate = flips / max(transitions, 1)
    a, b = np.nonzero(np.triu(np.outer(flips >= _LEAST_FLIPS, flips >= _LEAST_FLIPS), 1))
    jaccard = together[a, b] / np.maximum(flips[a] + flips[b] - together[a, b], 1)
    best = np.argsort(-jaccard, kind="stable")[:_PAIRS]
    p, q = rate[a[best]], rate[b[best]]
    lasting = np.maximum(flips - 1, 0) @ (1 - rate[:, None]) ** np.arange(LONGEST_DWELL)
    return Saturation(
        constant=np.flatnonzero(constant),
        mean_gate=gates / len(chosen),
        gate_levels=GATE_LEVELS,
        gates_below=below / cells,
        saturated=saturated / cells,
        epsilon=epsilon,
        settled=settled,
        flips=flips,
        flip_rate=rate,
        dwells=dwells.counts,
        independent_dwells=np.append(0, -np.diff(lasting, append=0)),
        mean_dwell=float(dwells.total / (dwells.counts.sum() or np.nan)),
        pairs=np.stack([a[best], b[best]], axis=1),
        jaccard=jaccard[best],
        independent_jaccard=p * q / np.maximum(p + q - p * q, 1e-300),
        pairs_above_half=int(np.count_nonzero(jaccard > 0.5)),
        backend=BACKEND,
    )


class _Dwells:
    """Gaps between each neuron's flips. One that spans an unchosen position is not counted."""

    def __init__(self, hidden: int) -> None:
        self.counts, self.total = np.zeros(LONGEST_DWELL + 1, np.int64), 0
        self._last_row, self._last_time = np.full((2, hidden), -1)

    def add(self, changed: Mask, times: Indices, first_row: int) -> None:
        neuron, row = np.nonzero(changed.T)
        time, row = times[row], row + first_row
        opening = np.diff(neuron, prepend=-1) > 0
        earlier_row = np.where(opening, self._last_row[neuron], np.roll(row, 1))
        gaps = time - np.where(opening, self._last_time[neuron], np.roll(time, 1))
        gaps = gaps[(earlier_row >= 0) & (gaps == row - earlier_row)]
        self.counts += np.bincount(gaps.clip(max=LONGEST_DWELL), minlength=LONGEST_DWELL + 1)
        self.total += int(gaps.sum())
        closing = np.roll(opening, -1)
        self._last_row[neuron[closing]], self._last_time[neuron[closing]] = (
            row[closing],
            time[closing],
        )
