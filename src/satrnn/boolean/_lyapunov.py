"""The Lyapunov spectrum of the network's own dynamics along its data."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from satrnn._kernels import BACKEND
from satrnn._util import checks
from satrnn._util.arrays import F64
from satrnn._util.errors import InputError
from satrnn._util.progress import progress_bar
from satrnn._util.threads import quiet_blas
from satrnn.core._model import Model
from satrnn.core.chaos import is_chaotic
from satrnn.core.encoding import Data
from satrnn.core.network import gate_of
from satrnn.core.result import Result
from satrnn.core.sampling import USUAL, Sample, sampled
from satrnn.core.text import too_short
from satrnn.core.trajectory import trajectory

if TYPE_CHECKING:
    from satrnn.display.view import View

_USUAL_WORK = 1 << 34  # H^2 k for each step: a few seconds
_LEAST_STEPS = 1024


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Lyapunov(Result):
    """How fast small differences in the network's state grow along its data.

    Attributes
    ----------
    exponents : ndarray of shape (k,)
        The growth rates in nats a step, the largest first; -inf where a direction is lost.
    steps : int
        The number of steps that they are taken over.
    chaotic : bool
        Whether errors grow by more than 0.01 nats a step, and more than 10,000-fold over the
        longest sequence.
    sample : Sample or None
        How many of the positions were used, if not all.
    backend : str
        The back end that computed it.
    """

    exponents: F64
    steps: int
    chaotic: bool
    sample: Sample | None
    backend: str

    def _view(self) -> View:
        from satrnn.display.views.boolean import lyapunov_view

        return lyapunov_view(self)


def lyapunov(
    model: Model,
    data: Data | None = None,
    *,
    k: int | None = None,
    max_positions: int | None = None,
    progress: bool | None = None,
) -> Lyapunov:
    """Compute the Lyapunov spectrum of the network's own run.

    These are the rates at which small differences in its state grow or fade. `k` directions are
    carried along the run, and re-orthogonalised at each step. The network may use tanh or ReLU.

    Parameters
    ----------
    model : Model
        The network.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    k : int, optional
        How many of the largest exponents to find. By default all, one for each neuron.
    max_positions : int, optional
        Beyond so many positions, even stretches of them are used, and `sample` says so.
        By default from 1,024 to 32,768, by the work: 8,192 for all the exponents of 128 neurons.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Lyapunov
        The `exponents`, and whether the run is `chaotic`.

    Examples
    --------
    >>> found = satrnn.boolean.lyapunov(satrnn.load(), k=2)
    >>> found.exponents.round(2).tolist(), found.chaotic
    ([-0.13, -0.13], False)
    """
    path = trajectory(model, data)
    if (length := len(path.data)) < 2:
        raise InputError(too_short(length, path.data.noun))
    k = model.hidden if k is None else min(checks.whole("k", k, 1), model.hidden)
    usual = min(max(_USUAL_WORK // (model.hidden**2 * k), _LEAST_STEPS), USUAL)
    chosen, sample = sampled(range(length), max_positions, usual)
    frame = first_frame = np.linalg.qr(np.random.default_rng(0).normal(size=(model.hidden, k)))[0]
    Wh, growth = model.Wh.astype(np.float64), np.zeros(k)
    bar = progress_bar("orthogonalising", len(chosen), progress)
    with bar as advance, quiet_blas, np.errstate(divide="ignore"):
        for chunk in path.chunks(chosen, 64):
            t = chunk.positions
            for gate, step in zip(gate_of(model, chunk.z), path.data.steps(t), strict=True):
                frame = frame if step else first_frame  # nothing crosses into the next sequence
                frame, stretched = np.linalg.qr(gate[:, None] * (Wh @ frame))
                growth += np.log(np.abs(np.diagonal(stretched)))
            advance(len(t))
    exponents = np.sort(growth)[::-1] / len(chosen)
    chaotic = is_chaotic(float(exponents[0]), path.data.longest)
    return Lyapunov(exponents, len(chosen), chaotic, sample, BACKEND)
