"""`run`: the states of a model at each position."""

from __future__ import annotations

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from satrnn._kernels import BACKEND
from satrnn._util import checks
from satrnn._util.arrays import F32, F64, Indices, Mask, read_only
from satrnn._util.errors import InputError
from satrnn._util.messages import ByInterface
from satrnn._util.progress import while_busy
from satrnn._util.threads import for_each
from satrnn.core._model import Model
from satrnn.core.encoded import Encoded
from satrnn.core.encoding import Data
from satrnn.core.network import gate_of
from satrnn.core.positions import (
    Positions,
    as_indices,
    ascending,
    check_position,
    choose,
    need_predictions,
)
from satrnn.core.readout import likeliest, logits_of, readout_bits
from satrnn.core.result import Result
from satrnn.core.trajectory import Chunk, Trajectory, trajectory

if TYPE_CHECKING:
    from satrnn.display.view import View

_GATHERED = 4096
_GATED_TOGETHER = 1 << 15  # floats, whose temporaries stay in the cache


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Run(Result):
    """The states and predictions of a model, as `run` returns them.

    Row i of `z`, `h`, `gate`, `logits` and `probabilities` has read the symbol at
    ``positions[i]``, and ``bits[i]`` belongs to ``scored[i]``. In a whole text all positions but
    the last are scored, so ``bits[t]`` is the cost of ``x[t + 1]``.

    Attributes
    ----------
    z : ndarray of shape (n_positions, H)
        The pre-activations.
    h : ndarray of shape (n_positions, H)
        The states.
    positions : ndarray of int, of shape (n_positions,)
        The position of each row.
    backend : str
        The kernels that computed it: "baseline", "avx2" or "avx512".
    """

    z: F32
    h: F32
    positions: Indices
    backend: str
    _model: Model
    _data: Encoded

    _derived = ("gate", "scored", "bits", "bpc", "accuracy")

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to JSON's types.

        Returns
        -------
        dict
            Its fields as plain lists, numbers and strings. Bytes become Latin-1 strings, a
            character for each byte, and a number that is not finite becomes None.
        """
        if len(self.scored):
            return super().to_dict()
        return self._listed("gate") | {"scored": [], "bits": [], "bpc": None, "accuracy": None}

    @functools.cached_property
    def gate(self) -> F64:
        """The slope of h in z, of shape (n_positions, H): ``1 - h**2``, or for a ReLU 0 or 1."""
        checks.fits_in_memory("these states and gates", 16 * self.z.size, "choose fewer positions")
        gate, rows = np.empty(self.z.shape), max(_GATED_TOGETHER // self._model.hidden, 1)
        with while_busy("finding gates", 200 * gate.size):
            for first in range(0, len(gate), rows):
                gate[first : first + rows] = gate_of(self._model, self.z[first : first + rows])
        return read_only(gate)

    @functools.cached_property
    def logits(self) -> F32:
        """The logits, of shape (n_positions, O). A sigmoid head has two: 0 and its logit."""
        size = 12 * len(self.h) * len(self._model._outputs) + 8 * self.h.size
        checks.fits_in_memory("these logits and probabilities", size, "choose fewer positions")
        return read_only(logits_of(self._model, self.h))

    @functools.cached_property
    def probabilities(self) -> F64:
        """The probability of each output, of shape (n_positions, O)."""
        weights = self.logits.astype(np.float64)
        weights -= weights.max(1, keepdims=True)
        np.exp(weights, out=weights)
        weights /= weights.sum(1, keepdims=True)
        return read_only(weights)

    @functools.cached_property
    def _scored_rows(self) -> slice | Indices:
        has_target = self._data.targets[self.positions] >= 0
        if has_target[:-1].all():  # a slice needs no copy of the states
            return slice(None if has_target[-1] else -1)
        return np.flatnonzero(has_target)

    @property
    def scored(self) -> Indices:
        """The positions that have a target, of shape (n_scored,)."""
        return self.positions[self._scored_rows]

    @functools.cached_property
    def bits(self) -> F64:
        """The cost of the target at each of `scored`, in bits, of shape (n_scored,)."""
        h, targets = self.h[self._scored_rows], self._data.targets[self.scored]
        return read_only(readout_bits(self._model, h, targets))

    @functools.cached_property
    def bpc(self) -> float:
        """The mean bits of a scored prediction."""
        self._need_scored()
        return mean_once(self.bits, self.scored)

    @functools.cached_property
    def accuracy(self) -> float:
        """The share of the scored predictions whose likeliest output is the target."""
        self._need_scored()
        chosen = likeliest(self._model, self.h[self._scored_rows])
        return mean_once(chosen == self._data.targets[self.scored], self.scored)

    def _need_scored(self) -> None:
        if not len(self.scored):
            need_predictions(self._data)
            check_position(int(self.positions[0]), self._data)

    def _view(self) -> View:
        from satrnn.display.views.forward import run_view

        return run_view(self)


def mean_once(values: F64 | Mask, positions: Indices) -> float:
    """The mean of one value for each position, in which a repeated position counts once."""
    if not np.all(positions[1:] > positions[:-1]):
        values = values[np.unique(positions, return_index=True)[1]]
    return float(values.mean())


def run(model: Model, data: Data | None = None, *, positions: Positions | None = None) -> Run:
    """Run the model, and keep its states and predictions.

    Parameters
    ----------
    model : Model
        The network.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    positions : list of int, mask, range or slice, optional
        The positions to keep, each with the state that the whole run has there. By default all.

    Returns
    -------
    Run
        The states `z` and `h`, the `gate`, `logits` and `probabilities` at each position; the
        `bits` of those that are `scored`; and `bpc` and `accuracy`.

    See Also
    --------
    bpc : The mean cost alone, in flat memory.
    intervene : The same run with edits.

    Examples
    --------
    >>> result = satrnn.run(satrnn.load())
    >>> result.h.shape, result.probabilities.shape
    ((1024, 128), (1024, 256))
    >>> chr(result.probabilities[100].argmax())
    'a'
    >>> round(result.accuracy, 2)
    0.93
    """
    path = trajectory(model, data)
    length = len(path.data.inputs)
    if length == 0:
        raise InputError("the text is empty; give it at least one symbol")
    chosen = range(length) if positions is None else choose(positions, path.data, scored=False)
    z, h = states_at(path, chosen)
    return Run(read_only(z), read_only(h), as_indices(chosen), BACKEND, model, path.data)


def states_at(path: Trajectory, chosen: range | Indices) -> tuple[F32, F32]:
    """z and h at any positions, in the order given."""
    hidden = path.network.hidden_size
    if (size := 8 * len(chosen) * (hidden + 16)) > checks.SURELY_FITS:  # rows are padded
        remedy = t"choose fewer positions, or {ByInterface('call bpc', 'use `satrnn bpc`')} instead"
        checks.fits_in_memory(f"the states of {len(chosen):,} positions", size, remedy)
    if isinstance(chosen, range) and chosen.step == 1 and len(path.data.starts) == 1:
        states = path.states(chosen.start, chosen.stop)
        if states.state_count == len(chosen):
            return states.z, states.h
        run_of_rows = slice(chosen.start - states.origin, chosen.stop - states.origin)
        return states.z[run_of_rows], states.h[run_of_rows]
    z, h = np.empty((2, len(chosen), hidden), np.float32)
    in_order, rows = ascending(chosen)

    def work(chunk: Chunk) -> None:
        into = chunk.rows if rows is None else rows[chunk.rows]
        z[into], h[into] = chunk.z, chunk.h

    with while_busy("running", int(in_order[-1] - in_order[0]) * hidden**2 if len(chosen) else 0):
        for_each(work, path.chunks(in_order, _GATHERED), 1 + len(chosen) // _GATHERED)
    return z, h
