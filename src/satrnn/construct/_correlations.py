"""`correlations`: how well the estimates match the trained weights."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from satrnn._util import checks
from satrnn._util.progress import watched
from satrnn._util.statistics import pearson
from satrnn.construct._hebbian import Moments
from satrnn.core._model import WEIGHT_NAMES, Model
from satrnn.core.controls import shuffled_network
from satrnn.core.encoding import Data
from satrnn.core.result import Result

if TYPE_CHECKING:
    from satrnn.display.view import View


_LARGEST_SHARE = 5887 / 16384  # of Wh: the share that the second paper calls important


@dataclasses.dataclass(frozen=True)
class Match:
    """How well one estimated array matches the trained one.

    Attributes
    ----------
    r : float
        Pearson's correlation of their entries.
    sign_accuracy : float
        The share of equal signs, among the entries where both are non-zero.
    control_r, control_sign_accuracy : float
        The same for a network with the same weights shuffled, which has learned nothing.
    """

    r: float
    sign_accuracy: float
    control_r: float
    control_sign_accuracy: float


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Correlations(Result):
    """How well each estimate matches the trained weights.

    Attributes
    ----------
    matches : dict of str to Match
        By estimate and array, as in "Hebbian Wx" or "sign-conditioned Wy". "largest Wh" is the
        largest 36% of that matrix. Both estimates have the same bh, under "Hebbian bh".
    """

    matches: dict[str, Match]

    def _view(self) -> View:
        from satrnn.display.views.construct import correlations_view

        return correlations_view(self)


def _matches(model: Model, data: Data | None) -> dict[str, tuple[float, float]]:
    largest = np.argsort(-np.abs(model.Wh), axis=None)[: round(_LARGEST_SHARE * model.Wh.size)]
    found, moments = {}, Moments(model, data)
    for method, built in [
        ("Hebbian", moments.hebbian()),
        ("sign-conditioned", moments.sign_conditioned()),
    ]:
        pairs = {name: (getattr(built, name), getattr(model, name)) for name in WEIGHT_NAMES[:4]}
        pairs["largest Wh"] = built.Wh.ravel()[largest], model.Wh.ravel()[largest]
        for name, (a, b) in pairs.items():
            products = np.sign(a) * np.sign(b)
            accuracy = float(np.sum(products > 0) / (np.count_nonzero(products) or np.nan))
            found[f"{method} {name}"] = pearson(a, b), accuracy
    del found["sign-conditioned bh"]  # the same estimate as the Hebbian one
    return found


@watched("correlating")
def correlations(model: Model, data: Data | None = None, *, seed: int = 0) -> Correlations:
    """Correlate the weights that `hebbian` and `sign_conditioned` estimate with the trained ones.

    The control does the same for a network with the same weights shuffled.
    The command is ``satrnn construct correlations``.

    Parameters
    ----------
    model : Model
        The trained network, which must use tanh, read bytes and predict the next one.
    data : bytes, path or ndarray, optional
        One text of bytes. By default the model's own data. A `str` is a path.
    seed : int, default=0
        Fixes every random choice.

    Returns
    -------
    Correlations
        The correlation and the share of equal signs for each array, beside the control's.

    Examples
    --------
    >>> match = satrnn.construct.correlations(satrnn.load()).matches["Hebbian Wh"]
    >>> round(match.r, 2), round(match.control_r, 2)  # no better than the control
    (0.35, 0.5)
    """
    own = _matches(model, data)
    control = _matches(shuffled_network(model, checks.whole("seed", seed, 0)), data)
    return Correlations({name: Match(*own[name], *control[name]) for name in own})
