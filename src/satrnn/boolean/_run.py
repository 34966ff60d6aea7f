"""`boolean.run` and `boolean.bpc`: a model on signs alone."""

from __future__ import annotations

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from satrnn._util import checks
from satrnn._util.arrays import F64, read_only
from satrnn._util.errors import InputError
from satrnn._util.progress import progress_bar, while_busy
from satrnn.boolean.dynamics import (
    PIECE,
    Signs,
    advance,
    count_distinct,
    one_start,
    pieces,
    start_states,
)
from satrnn.core._model import Model, encoded_for
from satrnn.core.encoded import Encoded
from satrnn.core.encoding import Data
from satrnn.core.positions import Positions, as_indices, each_once, need_predictions, within
from satrnn.core.readout import readout_bits
from satrnn.core.result import Result

if TYPE_CHECKING:
    from satrnn.display.view import View


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class BooleanRun(Result):
    """The states of the Boolean automaton, and the cost of reading them out.

    Several starts add a first axis to each array.

    Attributes
    ----------
    signs : ndarray of shape (N, H)
        Each neuron's state after reading ``x[t]``: +1 or -1, as int8.
    """

    signs: Signs
    _model: Model
    _data: Encoded

    def to_dict(self) -> dict[str, Any]:
        """Convert the signs and the figures to plain lists and numbers.

        Returns
        -------
        dict
            The attributes by name, without `bits` and `bpc` if nothing is scored.
        """
        costs = ("bits", "bpc") if len(self._data.scored) else ()
        return self._listed(*costs, "flips_per_step", "distinct_states")

    @functools.cached_property
    def bits(self) -> F64:
        """The cost of each scored position, in bits."""
        runs = self.signs if self.signs.ndim == 3 else self.signs[None]
        t = slice(-1) if self._data.is_text else as_indices(self._data.scored)
        costs = [readout_bits(self._model, signs[t], self._data.targets[t]) for signs in runs]
        return read_only(np.array(costs if self.signs.ndim == 3 else costs[0]))

    @functools.cached_property
    def bpc(self) -> float:
        """The mean cost in bits, over all the starts."""
        need_predictions(self._data)
        return float(self.bits.mean())

    @property
    def flips_per_step(self) -> float:
        """The mean number of neurons that change sign in a step."""
        runs, later = self.signs.reshape(-1, *self.signs.shape[-2:]), np.ones(len(self._data), bool)
        later[self._data.starts] = False
        steps, changed = np.flatnonzero(later), 0
        for signs in runs:
            for first in range(0, len(steps), PIECE):
                t = steps[first : first + PIECE]
                changed += int(np.count_nonzero(signs[t] != signs[t - 1]))
        return changed / max(len(runs) * len(steps), 1)

    @property
    def distinct_states(self) -> int:
        """The number of different states that are visited, from all the starts together."""
        return count_distinct(self.signs)

    def _view(self) -> View:
        from satrnn.display.views.boolean import boolean_run_view

        return boolean_run_view(self)


def run(model: Model, data: Data | None = None, *, start: ArrayLike | None = None) -> BooleanRun:
    """Run a model as a Boolean automaton, with the sign in place of tanh.

    Each sign is that of the exact sum, with sgn 0 = +1, so every back end agrees.

    Parameters
    ----------
    model : Model
        The network, which must use tanh.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    start : {-1, 0, 1} or array_like of shape (H,) or (starts, H), optional
        The automaton's state before each sequence: one such value for all neurons, one for each,
        or many rows of them to run side by side. By default the signs of h0.

    Returns
    -------
    BooleanRun
        The `signs` at every position, and their `bpc`.

    See Also
    --------
    bpc : The cost alone, in flat memory.

    Examples
    --------
    This neuron is a latch that "b" sets and "a" leaves alone.

    >>> latch = satrnn.Model([[0, 3]], [[2]], [0], [[-1], [1]], [0, 0], vocab=b"ab")
    >>> satrnn.boolean.run(latch, b"aabaa", start=-1).signs[:, 0].tolist()
    [-1, -1, 1, 1, 1]
    """
    text = encoded_for(model, data)
    if len(text) == 0:
        raise InputError("the text is empty; give it at least one symbol")
    given = start_states(model, start)
    starts = given.reshape(-1, model.hidden)
    checks.fits_in_memory(
        f"the signs of {len(starts) * len(text):,} steps",
        len(starts) * len(text) * (5 * model.hidden // 2 + 32),  # with the count of distinct states
        "pass a part of the text, or call boolean.bpc, which streams",
    )
    with while_busy("running on signs", len(starts) * len(text) * model.hidden**2):
        signs = advance(model, starts, text, 0, len(text))
    return BooleanRun(read_only(signs if given.ndim == 2 else signs[0]), model, text)


def bpc(
    model: Model,
    data: Data | None = None,
    *,
    start: ArrayLike | None = None,
    positions: Positions | None = None,
    progress: bool | None = None,
) -> float:
    """Score a model with the sign in place of tanh.

    Memory does not grow with the length of the data.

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
        The predictions to use. By default all.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    float
        The mean cost of a prediction, in bits.

    See Also
    --------
    satrnn.bpc : The network's own cost.

    Examples
    --------
    >>> model = satrnn.load()
    >>> round(satrnn.bpc(model), 2), round(float(satrnn.boolean.bpc(model)), 2)  # not Boolean
    (0.27, 14.94)
    """
    text, fresh = encoded_for(model, data), one_start(model, start)
    chosen = each_once(positions, text)
    total = 0.0
    with progress_bar("running on signs", chosen[-1] + 1, progress) as advanced:
        for first, signs in pieces(model, text, int(chosen[-1]) + 1, fresh):
            t = within(chosen, first, first + len(signs))
            total += readout_bits(model, signs[t - first], text.targets[t]).sum()
            advanced(len(signs))
    return float(total / len(chosen))
