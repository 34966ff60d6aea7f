"""Weights estimated from a trained model's own states: Hebbian, and sign-conditioned."""

from __future__ import annotations

import numpy as np

from satrnn._util import checks
from satrnn._util.arrays import F32, F64, Codes
from satrnn._util.errors import InputError
from satrnn._util.progress import progress_bar
from satrnn.boolean.dynamics import signs_of
from satrnn.construct._fit_readout import log_ratios, sums_by_symbol
from satrnn.construct.softmax import prior
from satrnn.core._model import WEIGHT_NAMES, Model, WeightName, check_model
from satrnn.core.encoding import Data
from satrnn.core.needs import model_text, need_tanh
from satrnn.core.trajectory import trajectory

_TOGETHER = 4096


class Moments:
    """Sums over a model's states at all its predictions, taken in one pass and flat memory.

    `read` and `predicted` are [h or on or off, symbol, j], by the symbol just read and by
    the next one. States are measured from a guess at their mean, so that no large sums cancel.
    """

    def __init__(self, model: Model, data: Data | None) -> None:
        need_tanh(model, "an estimate from signs and covariance")
        self.model, self.text = model, model_text(model, data, "a construction")
        if len(self.text) < 4:
            raise InputError(f"a text of {len(self.text)} bytes has no covariance; give at least 4")
        path, hidden, size = trajectory(model, data), model.hidden, len(model.vocab)
        x, self.count = path.data.inputs, len(self.text) - 1
        self.read, self.predicted = np.zeros((2, 3, size, hidden))
        self.reads, self.predictions = (
            np.bincount(symbols, minlength=size)[:, None] for symbols in (x[:-1], x[1:-1])
        )
        self.lagged, self.lagged_signs = np.zeros((2, hidden, hidden))
        self.prior = prior(x[:-1], size)
        with progress_bar("summing states", self.count, None) as advance:
            for first in range(0, self.count - 1, _TOGETHER):
                # One more than it files, to pair with the last.
                stop = min(first + _TOGETHER + 1, self.count)
                states = path.states(first, stop)
                h = states.h[first - states.origin : stop - states.origin]
                if not first:
                    guess = h.mean(0)
                    self.first = h[0] - guess
                moved, signs = h - guess, signs_of(h).astype(np.float32)
                columns = np.hstack([moved, h > 0, h < 0], dtype=np.float32)
                filed = len(h) - (stop < self.count)
                self.read += self._filed(columns[:filed], x[first : first + filed])
                self.predicted += self._filed(columns[:-1], x[first + 1 : stop])
                self.lagged += moved[1:].T @ moved[:-1]
                self.lagged_signs += signs[1:].T @ signs[:-1]
                advance(filed)
        self.last = moved[-1]

    def _filed(self, columns: F32, symbols: Codes) -> F64:
        sums = sums_by_symbol(columns, symbols, len(self.reads))
        return sums.reshape(len(sums), 3, -1).swapaxes(0, 1)

    def _with_biases(self, **weights: F64) -> Model:
        on = (1 - self.read[2].sum(0) / self.count).clip(1e-6)
        bh = 5 * np.log(on / (1 - on + 1e-6))
        return self.model.replace(**weights, bh=bh, by=self.prior, data=self.text, names=None)

    def hebbian(self) -> Model:
        total = self.read[0].sum(0)
        mean = total / self.count
        later, earlier = total - self.first, total - self.last
        raw = {
            "Wx": ((self.read[0] - self.reads * mean) / np.maximum(self.reads, 1)).T,
            "Wh": self.lagged
            - np.outer(later, mean)
            - np.outer(mean, earlier - (self.count - 1) * mean),
            "Wy": (self.predicted[0] - self.predictions * mean) / np.maximum(self.predictions, 1),
        }
        own = vars(self.model)
        return self._with_biases(
            **{name: C * np.vdot(C, own[name]) / (np.vdot(C, C) or 1) for name, C in raw.items()}
        )

    def sign_conditioned(self) -> Model:
        Wx, Wy = (log_ratios(s[1], s[2], 0.5).clip(-2, 2) for s in (self.read, self.predicted))
        Wh = 4 * self.lagged_signs / (self.count - 1)
        return self._with_biases(Wx=15 * Wx.T, Wh=Wh, Wy=0.5 * Wy)


def hebbian(model: Model, data: Data | None = None) -> Model:
    """Estimate a trained model's weights from the covariance of its states.

    Wh comes from their covariance one step apart, and Wx and Wy from their means by byte. Each
    matrix is scaled to fit the trained one, so this is no way to avoid training.
    The command is ``satrnn construct hebbian``.

    Parameters
    ----------
    model : Model
        The trained network, which must use tanh, read bytes and predict the next one.
    data : bytes, path or ndarray, optional
        One text of bytes. By default the model's own data. A `str` is a path.

    Returns
    -------
    Model
        A network of the same shape, with the estimated weights and biases.

    See Also
    --------
    sign_conditioned : An estimate from the signs alone.
    correlations : How well the estimates match.

    Examples
    --------
    >>> model = satrnn.load()
    >>> built = satrnn.construct.hebbian(model)
    >>> round(satrnn.bpc(model), 1), round(satrnn.bpc(built), 1)
    (0.3, 12.4)
    """
    return Moments(model, data).hebbian()


def sign_conditioned(model: Model, data: Data | None = None) -> Model:
    """Estimate a trained model's weights from the signs of its states.

    Wx and Wy come from log-ratios of bytes given a neuron's sign, and Wh from products of signs one
    step apart. It needs the trained model's states, so it is no way to avoid training.
    The command is ``satrnn construct sign-conditioned``.

    Parameters
    ----------
    model : Model
        The trained network, which must use tanh, read bytes and predict the next one.
    data : bytes, path or ndarray, optional
        One text of bytes. By default the model's own data. A `str` is a path.

    Returns
    -------
    Model
        A network of the same shape, with the estimated weights and biases.

    See Also
    --------
    hebbian : An estimate from the states' covariance.
    correlations : How well the estimates match.

    Examples
    --------
    >>> model = satrnn.load()
    >>> built = satrnn.construct.sign_conditioned(model)
    >>> round(float(np.corrcoef(built.Wy.ravel(), model.Wy.ravel())[0, 1]), 1)
    0.2
    """
    return Moments(model, data).sign_conditioned()


def blend(trained: Model, built: Model, matrix: WeightName, share: float = 1.0) -> Model:
    """Take one array of a model, in part or whole, from another model.

    Parameters
    ----------
    trained : Model
        The model to start from.
    built : Model
        The model to take from, with the same hidden size and vocabulary.
    matrix : {"Wx", "Wh", "bh", "Wy", "by"}
        The matrix or bias to change.
    share : float, default=1.0
        The array becomes ``1 - share`` times its own values, plus `share` times those of `built`.

    Returns
    -------
    Model
        A changed copy of `trained`.

    See Also
    --------
    swaps : Score such blends of each array.

    Examples
    --------
    >>> model = satrnn.load()
    >>> built = satrnn.construct.hebbian(model)
    >>> [round(satrnn.bpc(satrnn.construct.blend(model, built, "Wy", s)), 1) for s in (0, 0.5, 1)]
    [0.3, 0.5, 2.8]
    """
    checks.one_of("matrix", matrix, WEIGHT_NAMES)
    own, other = getattr(check_model(trained), matrix), getattr(check_model(built), matrix)
    if own.shape != other.shape or trained.vocab != built.vocab:
        raise InputError("the two models must have the same hidden size and vocabulary")
    share = checks.positive("share", share, or_zero=True)
    return trained.replace(**{matrix: (1 - share) * own.astype(np.float64) + share * other})
