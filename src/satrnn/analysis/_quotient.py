"""The f32 quotient: the kernels against MPFR."""

from __future__ import annotations

import bisect
import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from satrnn import exact
from satrnn._kernels import BACKEND
from satrnn._util import checks
from satrnn._util.arrays import F32, F64
from satrnn._util.progress import watched
from satrnn._util.statistics import spearman
from satrnn.attribution._attribute import attribute
from satrnn.core._model import Model, encoded_for
from satrnn.core._run import run
from satrnn.core.encoded import Encoded
from satrnn.core.encoding import Data
from satrnn.core.positions import need_predictions
from satrnn.core.readout import log_probabilities
from satrnn.core.result import Result
from satrnn.exact._run import PARTED

if TYPE_CHECKING:
    from satrnn.display.view import View

_PAPERS_POSITION = 42
# Bit 30 is left out: flipping it gives about 1e38, infinity or NaN.
_FIELDS = [31], range(23, 30), range(23)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Quotient(Result):
    """The same model run in f32 and in MPFR's high precision, and how far the two differ.

    The arrays by lag compare the gradients at position `t`; there are `depth` lags, or as many as
    `t` has.

    Attributes
    ----------
    verdict : str
        Whether f32 can be trusted on this data, in words.
    length : int
        How many symbols were run, from the start.
    precision : int
        The bits of each MPFR number.
    f32_bpc, exact_bpc : float
        The mean cost of each run, in bits.
    state_error : ndarray of shape (length,)
        The largest difference in each state, relative to a ReLU's state if that is above 1.
    parts_at : int or None
        The position at which the runs part, as that error passes 0.01.
    runs_out_at : int or None
        The position from which the MPFR run itself may be off by as much.
    t : int
        The position whose gradients are compared.
    equal_signs, equal_exponents : ndarray of shape (lags,)
        The share of the gradient's entries whose signs, and whose exponents, are equal.
    fraction_bits : ndarray of shape (lags,)
        The mean number of leading fraction bits that agree, of 23.
    relative_error : ndarray of shape (lags,)
        The norm of the gradients' difference, over that of MPFR's.
    rank_correlation : ndarray of shape (lags,)
        Spearman's correlation between the two runs' sizes ``|Wx g|`` of the input patterns.
    leverage : ndarray of shape (3,)
        The mean KL divergence of the output, in bits, from flipping one sign, exponent or
        fraction bit of ``h[t]``.
    format_ratio : ndarray of shape (3,)
        A control: the ratio that f32's layout gives for those three by itself.
    backend : str
        The back end that computed it.
    """

    verdict: str
    length: int
    precision: int
    f32_bpc: float
    exact_bpc: float
    state_error: F64
    parts_at: int | None
    runs_out_at: int | None
    t: int
    equal_signs: F64
    equal_exponents: F64
    fraction_bits: F64
    relative_error: F64
    rank_correlation: F64
    leverage: F64
    format_ratio: F64
    backend: str
    _data: Encoded

    _derived = ("cost",)

    @property
    def cost(self) -> float:
        """What f32 adds to the bpc."""
        return self.f32_bpc - self.exact_bpc

    def _view(self) -> View:
        from satrnn.display.views.exact import quotient_view

        return quotient_view(self)


def _flips(values: F32, bit: int) -> F64:
    """How much each value changes when that bit is flipped."""
    return (values.view(np.uint32) ^ np.uint32(1 << bit)).view(np.float32) - values.astype(float)


def _leverage(model: Model, h: F32) -> F64:
    before = log_probabilities(model, h)

    def divergence(bit: int) -> float:
        after = log_probabilities(model, h + np.diag(_flips(h, bit)))
        return float(((before - after) @ np.exp(before)).mean() / np.log(2))

    return np.array([np.mean([divergence(bit) for bit in field]) for field in _FIELDS]).clip(0)


def _format_ratio() -> F64:
    """At |h| = 1, for a divergence that is quadratic in the change."""
    one = np.ones(1, np.float32)
    squares = np.array([np.mean([_flips(one, bit) ** 2 for bit in field]) for field in _FIELDS])
    return squares / squares[-1]


def _verdict(
    error: F64,
    parts_at: int | None,
    runs_out_at: int | None,
    precision: int,
    data: Encoded,
    bounded: bool,
) -> str:
    if parts_at is None:
        where = "these sequences" if data.unit else "this text"
        if len(error) < len(data):
            where = f"the first {len(error):,} {data.noun}s"
        bound = f"{error.max():.1g}{'' if bounded else ' of its size, or of 1 if it is smaller'}"
        return f"f32 can be trusted on {where}: no state is off by more than {bound}."
    words = (
        f"f32 parts from MPFR at position {data.where(parts_at)}. From there on rounding decides "
        "the trajectory: averages may hold, but single positions do not."
    )
    if runs_out_at is not None:
        words += f" {precision} bits run out too, near position {runs_out_at}."
    return words


@watched("comparing with MPFR")
def quotient(
    model: Model,
    data: Data | None = None,
    *,
    t: int | None = None,
    depth: int = 50,
    length: int = 4096,
    precision: int = 256,
    progress: bool | None = None,
) -> Quotient:
    """Check whether f32 can be trusted, by running the model again in high precision.

    The quotient is what rounding to f32 makes of the exact network. States and costs are compared
    with those of MPFR, a library for arithmetic of any precision, and so are the gradients at one
    position. The command is ``satrnn quotient``.

    Parameters
    ----------
    model : Model
        The network, of at most 1,024 neurons.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    t : int, optional
        The position whose gradients to compare. By default the last prediction up to position 42,
        or else the first.
    depth : int, default=50
        How many symbols back to look: lags 0 to ``depth - 1``.
    length : int, default=4096
        How many symbols to run at most, unless it takes more to reach `t`.
    precision : int, default=256
        The bits of each MPFR number, from 24 to 16,384.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Quotient
        A `verdict` on f32, and the differences behind it.

    See Also
    --------
    satrnn.exact.run : The forward pass in MPFR.
    satrnn.exact.attribute : The gradient in MPFR.

    Examples
    --------
    >>> found = satrnn.quotient(satrnn.load(), length=20, depth=5)
    >>> found.parts_at is None, bool(found.state_error.max() < 1e-4)
    (True, True)
    >>> round(found.f32_bpc, 3), round(found.exact_bpc, 3)
    (0.014, 0.014)
    """
    whole = encoded_for(model, data)
    reach = 0 if t is None else checks.whole("the position", t) + 2
    text = whole.opening(max(checks.whole("length", length, 2), reach))
    need_predictions(text)
    if t is None:
        t = int(text.scored[max(bisect.bisect(text.scored, _PAPERS_POSITION) - 1, 0)])
    ours = attribute(model, t, text, depth=depth).gradient
    assert ours is not None
    theirs = exact.attribute(
        model, t, text, depth=depth, precision=precision, progress=progress
    ).gradient
    states, reference = (
        run(model, text),
        exact.run(model, text, precision=precision, progress=progress),
    )
    exact_h = reference.h.astype(np.float64)
    error = (np.abs(states.h - exact_h) / np.maximum(np.abs(exact_h), 1)).max(1)
    parts_at = int(np.argmax(error > PARTED)) if error.max() > PARTED else None

    # Sign, exponent and fraction as f32 would hold them, were its exponent unbounded.
    (a, a_exponent), (b, b_exponent) = np.frexp(ours), np.frexp(theirs)
    signs, exponents = np.sign(a) == np.sign(b), a_exponent == b_exponent
    differing = np.bitwise_xor(*(np.rint(np.abs(f) * 2**24).astype(np.int64) for f in (a, b)))
    agreeing = (23 - np.frexp(differing)[1]).clip(0) * (signs & exponents)
    size = np.maximum(np.abs(theirs).max(1, keepdims=True), np.finfo(float).tiny)
    misses, norms = (np.linalg.norm(g / size, axis=1) for g in (ours - theirs, theirs))
    columns = model.Wx.T[text.inputs[t - np.arange(len(ours))]]
    return Quotient(
        verdict=_verdict(
            error, parts_at, reference.runs_out_at, precision, whole, model.activation == "tanh"
        ),
        length=len(text),
        precision=precision,
        f32_bpc=states.bpc,
        exact_bpc=reference.bpc,
        state_error=error,
        parts_at=parts_at,
        runs_out_at=reference.runs_out_at,
        t=t,
        equal_signs=signs.mean(1),
        equal_exponents=exponents.mean(1),
        fraction_bits=agreeing.mean(1),
        relative_error=misses / np.maximum(norms, 1),
        rank_correlation=np.array(
            list(map(spearman, abs(columns * ours), abs(columns * theirs), strict=True))
        ),
        leverage=_leverage(model, states.h[t].copy()),
        format_ratio=_format_ratio(),
        backend=BACKEND,
        _data=text,
    )
