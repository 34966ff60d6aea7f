"""Readouts for frozen dynamics. Whatever is tuned is tuned inside the text that is fitted."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple, get_args

import numpy as np

from satrnn._util import checks
from satrnn._util.arrays import F32, F64, Codes, Indices
from satrnn._util.errors import InputError
from satrnn._util.progress import progress_bar, watched
from satrnn._util.threads import quiet_blas
from satrnn.boolean.dynamics import signs_of
from satrnn.construct.softmax import Linear, Problem, Schedule, descend, newton, prior, solve
from satrnn.core._model import Model, encoded_for
from satrnn.core._run import run
from satrnn.core.encoding import Data
from satrnn.core.needs import byte_text, need_byte_model, need_tanh
from satrnn.core.positions import Positions, as_indices, each_once

Readout = Literal["analytic", "pinv", "descent", "newton", "solved"]
READOUTS = get_args(Readout)
FROM_ZERO = Schedule(1000, 0.5, 0.3, (300, 600, 800))

_FOLDS = 4
_TUNING_ROWS = 8192
_PENALTIES = [float(f"{m}e{e}") for e in range(0, -7, -1) for m in (3, 1)][1:]


class Rows(NamedTuple):
    """States, their targets, and the symbols whose frequencies are the prior."""

    h: F32
    targets: Codes
    symbols: Codes
    size: int

    def part(self, rows: slice | Indices) -> Rows:
        return Rows(self.h[rows], self.targets[rows], self.targets[rows], self.size)

    @property
    def blank(self) -> Linear:
        return Linear(np.zeros((self.size, self.h.shape[1])), prior(self.symbols, self.size))

    def cost(self, readout: Linear) -> float:
        return float(readout.bits(self.h, self.targets).sum())

    def by_target(self, values: F32) -> F64:
        return sums_by_symbol(values, self.targets, self.size)

    def sides(self) -> tuple[F64, F64]:
        """[target, j]: how often the neuron is on, and how often off."""
        on, off = (self.by_target(side.astype(np.float32)) for side in (self.h > 0, self.h < 0))
        return on, off

    def for_tuning(self) -> tuple[Rows, Rows]:
        """The first three quarters, and the last."""
        if len(self.h) < _FOLDS:
            raise InputError("the text is too short to tune on; give l2, or scale and smoothing")
        cut = 3 * len(self.h) // 4
        return self.part(slice(cut)), self.part(slice(cut, cut + _TUNING_ROWS))


def sums_by_symbol(values: F32, symbols: Codes, size: int) -> F64:
    """[symbol, j]: the sum of `values` over the rows with that symbol."""
    from scipy.sparse import csc_array

    count = len(symbols)
    return csc_array((np.ones(count), symbols, np.arange(count + 1)), (size, count)) @ values


def log_ratios(on: F64, off: F64, smoothing: float) -> F64:
    """ln P(symbol | the neuron is on) - ln P(symbol | it is off), from those counts."""
    on, off = on + smoothing, off + smoothing
    return np.log(on / on.sum(0)) - np.log(off / off.sum(0))


def _ridge(rows: Rows) -> F64:
    """Least squares from the signs to the one-hot targets less the prior."""
    signs = np.sign(rows.h)
    moments = rows.by_target(signs) - np.exp(rows.blank.b)[:, None] * signs.sum(0)
    gram = (signs.T @ signs).astype(np.float64) + 0.01 * np.eye(signs.shape[1])
    return np.linalg.solve(gram, moments.T).T


def _first_minimum(values: Iterable[float], cost: Callable[[float], float]) -> tuple[float, float]:
    """(cost, value) where a convex cost stops falling."""
    best = np.inf, np.nan
    for value in values:
        if (found := cost(value)) >= best[0]:
            break
        best = found, value
    return best


def _tuned_scale(W: F64, b: F64, held: Rows, scales: F64) -> tuple[float, float]:
    return _first_minimum(scales, lambda scale: held.cost(Linear(scale * W, b)))


def analytic(rows: Rows, smoothing: float | None, scale: float | None) -> Linear:
    if smoothing is None or scale is None:
        fitted, held = rows.for_tuning()
        scales = np.arange(1, 61) / 20 if scale is None else np.array([scale])
        sides = fitted.sides()
        _, scale, smoothing = min(
            (*_tuned_scale(log_ratios(*sides, a), fitted.blank.b, held, scales), a)
            for a in (np.arange(1, 11) / 2 if smoothing is None else [smoothing])
        )
    return Linear(scale * log_ratios(*rows.sides(), smoothing), rows.blank.b)


def pseudo_inverse(rows: Rows, scale: float | None) -> Linear:
    if scale is None:
        fitted, held = rows.for_tuning()
        scale = _tuned_scale(_ridge(fitted), fitted.blank.b, held, np.arange(2, 101) / 2)[1]
    return Linear(scale * _ridge(rows), rows.blank.b)


def cross_validated_l2(rows: Rows) -> float:
    """Four contiguous folds. A long text lends its end, and the penalty shrinks with its length."""
    rows.for_tuning()
    sample = rows.part(slice(-_TUNING_ROWS, None))
    folds = []
    for held in np.array_split(np.arange(len(sample.h)), _FOLDS):
        fitted = sample.part(np.delete(np.arange(len(sample.h)), held))
        problem = Problem(fitted.h, fitted.targets, fitted.blank)
        folds.append((problem, problem.zeros(), sample.part(held)))

    def cost(l2: float) -> float:
        for problem, theta, _ in folds:
            theta[:] = solve(problem, l2, theta)
        return sum(held.cost(problem.linear(theta)) for problem, theta, held in folds)

    _, l2 = _first_minimum(_PENALTIES, cost)
    return l2 * len(sample.h) / len(rows.h)


@watched("fitting a readout")
def fit_readout(
    model: Model,
    data: Data | None = None,
    *,
    readout: Readout = "solved",
    l2: float | None = None,
    smoothing: float | None = None,
    scale: float | None = None,
    schedule: Schedule | None = None,
    warm: bool = False,
    signs: bool = False,
    positions: Positions | None = None,
    progress: bool | None = None,
) -> Model:
    """Fit a new readout, Wy and by, to a model whose dynamics stay frozen.

    What is not given is tuned inside the text that is fitted. An option that the chosen readout
    does not use is an error. The command is ``satrnn construct readout``.

    Parameters
    ----------
    model : Model
        The network, which must read bytes and predict the next one. "analytic", "pinv" and
        `signs` need tanh.
    data : bytes, path or ndarray, optional
        One text of bytes. By default the model's own data. A `str` is a path.
    readout : {"analytic", "pinv", "descent", "newton", "solved"}, default="solved"
        "analytic" takes the log-ratio of each target's probability with a neuron on and off, and
        "pinv" a ridge regression from signs to targets. The others lower the cross-entropy:
        "descent" by gradient steps, "newton" by true Newton steps, and "solved" to convergence.
    l2 : float, optional
        For "newton" and "solved": the penalty is ``l2 / 2`` times the squared change from the
        start. By default it is chosen on four contiguous folds.
    smoothing : float, optional
        For "analytic": what is added to each count. By default it is tuned on the last quarter.
    scale : float, optional
        For "analytic" and "pinv": a factor on Wy. By default it is tuned on the last quarter.
    schedule : Schedule, optional
        The steps of "descent": by default 1000, from a rate of 0.5. "newton" takes only their
        number from it: by default 20.
    warm : bool, default=False
        Start "descent", "newton" or "solved" from the model's own readout, and not from the
        bytes' frequencies.
    signs : bool, default=False
        Fit on the signs of the states.
    positions : list of int, mask, range or slice, optional
        The predictions to use. By default all.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Model
        A copy with the new Wy and by. It carries `data`, if that is given.

    Examples
    --------
    >>> model = satrnn.load()
    >>> fitted = satrnn.construct.fit_readout(model, readout="pinv")
    >>> np.array_equal(fitted.Wh, model.Wh), round(satrnn.bpc(fitted), 1)
    (True, 1.5)
    """
    checks.one_of("readout", readout, READOUTS)
    for name, value, users in [
        ("l2", l2, ("newton", "solved")),
        ("smoothing", smoothing, ("analytic",)),
        ("scale", scale, ("analytic", "pinv")),
        ("schedule", schedule, ("descent", "newton")),
        ("warm", warm, ("descent", "newton", "solved")),
    ]:
        if value is not None and name not in ("schedule", "warm"):
            checks.positive(name, value)
        if readout not in users:
            checks.only_with(f"the readout {' or '.join(map(repr, users))}", **{name: value})
    need_byte_model(model, "a construction")
    if signs or readout in ("analytic", "pinv"):
        need_tanh(model, "a readout of signs")
    encoded = encoded_for(model, data)
    byte_text(encoded, "a construction")
    t = as_indices(each_once(positions, encoded))
    checks.fits_in_memory(
        f"fitting a readout on {len(t):,} positions",
        4 * len(t) * (6 * model.hidden + 2 * len(model.vocab) * (readout == "newton")),
        "fit on a part of the text, or choose fewer positions",
    )
    h, symbols = run(model, encoded, positions=t).h, encoded.inputs
    if signs:
        h = signs_of(h).astype(np.float32)
    rows = Rows(h, symbols[t + 1], symbols, len(model.vocab))
    if readout == "analytic":
        fitted = analytic(rows, smoothing, scale)
    elif readout == "pinv":
        fitted = pseudo_inverse(rows, scale)
    else:
        start = Linear(model.Wy.astype(np.float64), model.by.astype(np.float64))
        steps = schedule.steps if schedule else {"descent": 1000, "newton": 20}.get(readout)
        if readout != "descent":
            import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that quiet_blas limits it)
        with progress_bar("fitting the readout", steps, progress) as advance, quiet_blas:
            problem = Problem(rows.h, rows.targets, start if warm else rows.blank)
            if readout == "descent":
                theta = descend(problem, schedule or FROM_ZERO, advance)
            elif readout == "newton":
                theta = newton(problem, l2 or cross_validated_l2(rows), steps or 0, advance)
            else:
                theta = solve(problem, l2 or cross_validated_l2(rows), None, advance)
            fitted = problem.linear(theta)
    return model.replace(Wy=fitted.W, by=fitted.b, data=model.data if data is None else data)
