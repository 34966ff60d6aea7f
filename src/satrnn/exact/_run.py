"""`exact.run`: the forward pass in MPFR."""

from __future__ import annotations

import dataclasses
import math
from typing import TYPE_CHECKING, Any

import gmpy2
import numpy as np
from numpy.typing import NDArray

from satrnn._util import checks
from satrnn._util.arrays import F64
from satrnn._util.progress import progress_bar, watched
from satrnn.core._model import Model, encoded_for
from satrnn.core.encoded import Encoded
from satrnn.core.encoding import Data
from satrnn.core.network import gate_of, network
from satrnn.core.positions import need_predictions
from satrnn.core.result import UNLISTED, Result
from satrnn.core.trajectory import overflow_error
from satrnn.exact.equations import Equations, Vector
from satrnn.exact.matrix import Number

if TYPE_CHECKING:
    from satrnn.display.view import View


PARTED = 0.01  # two runs have parted once a state differs by this much
MAX_PRECISION = 16_384
MAX_HIDDEN = 1024

Numbers = NDArray[Any]  # of gmpy2.mpfr


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class ExactRun(Result):
    """The forward pass, computed in MPFR.

    On a chaotic trajectory every precision runs out, and `runs_out_at` estimates where.

    Attributes
    ----------
    precision : int
        The bits of each MPFR number.
    bpc : float
        The mean cost of a prediction, in bits, rounded to float64.
    bits : ndarray of shape (n_scored,)
        The cost of each scored position, rounded to float64.
    correct_bits : ndarray of shape (N,)
        An estimate of how many bits of each state are right.
    runs_out_at : int or None
        The first position, if any, at which a state may be off by 0.01.
    z, h : ndarray of gmpy2.mpfr of shape (N, H)
        The pre-activations and the states.
    exact_bits : ndarray of gmpy2.mpfr of shape (n_scored,)
        `bits` before rounding.
    exact_bpc : gmpy2.mpfr
        `bpc` before rounding.
    """

    precision: int
    bpc: float
    bits: F64
    correct_bits: F64
    runs_out_at: int | None
    z: Numbers = dataclasses.field(metadata=UNLISTED)
    h: Numbers = dataclasses.field(metadata=UNLISTED)
    exact_bits: Numbers = dataclasses.field(metadata=UNLISTED)
    exact_bpc: Number = dataclasses.field(metadata=UNLISTED)

    def _view(self) -> View:
        from satrnn.display.views.exact import exact_run_view

        return exact_run_view(self)


def prepare(model: Model, steps: int, precision: int) -> Any:
    """A fresh context: the caller's settings do not reach it, nor its flags the caller."""
    precision = checks.whole("precision", precision, 24, MAX_PRECISION)
    checks.whole("the hidden size", model.hidden, most=MAX_HIDDEN)
    checks.fits_in_memory(
        f"{steps:,} steps at {precision} bits",
        2 * steps * model.hidden * (100 + precision // 8),
        "pass a part of the text",
    )
    return gmpy2.context(precision=precision)


def states(
    equations: Equations, data: Encoded, scored: bool, progress: bool | None
) -> tuple[list[Vector], list[Vector], Vector]:
    zs, hs, bits, starts = [], [], [], set(data.starts.tolist())
    limit, h = network(equations.model).max_state, equations.h0
    with progress_bar("running in MPFR", len(data), progress) as advance:
        for t, (symbol, target) in enumerate(
            zip(data.inputs.tolist(), data.targets.tolist(), strict=True)
        ):
            z, h = equations.step(equations.h0 if t in starts else h, symbol)
            if max(h) > limit:
                raise overflow_error(data, OverflowError(t))
            zs.append(z)
            hs.append(h)
            if scored and target >= 0:
                bits.append(equations.bits(h, target))
            advance()
    return zs, hs, bits


def accuracy(
    model: Model, data: Encoded, z: list[Vector], precision: int
) -> tuple[F64, int | None]:
    """Carries random errors of one rounding's size along the run. It only judges the result."""
    Wh, random = model.Wh.astype(np.float64), np.random.default_rng(0)
    error, log_size, lost = np.zeros(model.hidden), 0.0, np.empty(len(z))
    steps = data.steps(np.arange(len(data)))
    for t, row in enumerate(np.array(z, np.float64)):
        error, log_size = (error, log_size) if steps[t] else (0 * error, 0.0)
        h = np.tanh(row) if model.activation == "tanh" else row.clip(0)
        roundings = random.uniform(-0.5, 0.5, (2, model.hidden)) * 2.0**-log_size
        error = gate_of(model, row) * (Wh @ error + roundings[0] * row) + roundings[1] * h
        size = max(np.abs(error).max(), 2.0**-log_size, 1e-300)
        error, log_size = error / size, log_size + math.log2(size)
        lost[t] = log_size - math.log2(max(np.abs(h).max(), 1))
    correct = precision - lost
    spent = np.flatnonzero(correct < -math.log2(PARTED))
    for t in spent[np.unique(data.sequences_of(spent), return_index=True)[1]].tolist():
        correct[t : data.ends[data.sequences_of(t)]] = 0
    return correct, int(spent[0]) if len(spent) else None


@watched("running in MPFR")
def run(
    model: Model, data: Data | None = None, *, precision: int = 256, progress: bool | None = None
) -> ExactRun:
    """Run the forward pass and take its cost in high precision, with MPFR.

    Parameters
    ----------
    model : Model
        The network, of at most 1,024 neurons.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    precision : int, default=256
        The bits of each MPFR number, from 24 to 16,384.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    ExactRun
        The states and costs, and where the precision runs out.

    See Also
    --------
    satrnn.run : The same in f32.
    satrnn.quotient : Compare the two.

    Examples
    --------
    >>> model = satrnn.load()
    >>> exact = satrnn.exact.run(model, model.data[:20])
    >>> f"{exact.exact_bpc:.40f}", exact.runs_out_at
    ('0.0140936923671324839981012769997963359761', None)
    """
    need_predictions(text := encoded_for(model, data))
    with prepare(model, len(text), precision):
        z, h, bits = states(Equations(model), text, True, progress)
        mean = gmpy2.fsum(bits) / len(bits)
        rounded = float(mean), np.array(bits, np.float64), *accuracy(model, text, z, precision)
    return ExactRun(precision, *rounded, np.array(z), np.array(h), np.array(bits), mean)
