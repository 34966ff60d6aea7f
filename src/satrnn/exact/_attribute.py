"""`exact.attribute`: input x gradient in MPFR."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

import gmpy2
import numpy as np

from satrnn._util import checks
from satrnn._util.arrays import F64
from satrnn._util.errors import InputError
from satrnn._util.progress import watched
from satrnn.core._model import Model, encoded_for
from satrnn.core.encoding import Data
from satrnn.core.goal import NEURON, Outputs, aim_at
from satrnn.core.positions import check_position
from satrnn.core.result import UNLISTED, Result
from satrnn.exact._run import Numbers, accuracy, prepare, states
from satrnn.exact.equations import Equations

if TYPE_CHECKING:
    from satrnn.display.view import View


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class ExactAttribution(Result):
    """One prediction's gradient attribution, computed in MPFR.

    There are `depth` lags, or as many as the position has.

    Attributes
    ----------
    t : int
        The position.
    precision : int
        The bits of each MPFR number.
    alpha : ndarray of shape (lags,)
        Input times gradient for the symbol at each lag, in nats, rounded to float64.
    gradient : ndarray of shape (lags, H)
        The score's derivative by the state ``h[t - lag]``, rounded to float64.
    runs_out_at : int or None
        The position, if any up to `t`, from which a state may be off by 0.01.
    where : str
        The position in words, with its sequence and step if there are several sequences.
    exact_alpha, exact_gradient : ndarray of gmpy2.mpfr
        `alpha` and `gradient` before rounding.
    """

    t: int
    precision: int
    alpha: F64
    gradient: F64
    runs_out_at: int | None
    where: str
    exact_alpha: Numbers = dataclasses.field(metadata=UNLISTED)
    exact_gradient: Numbers = dataclasses.field(metadata=UNLISTED)

    def _view(self) -> View:
        from satrnn.display.views.exact import exact_attribution_view

        return exact_attribution_view(self)


@watched("attributing in MPFR")
def attribute(
    model: Model,
    t: int,
    data: Data | None = None,
    *,
    depth: int = 50,
    target: Outputs | None = None,
    against: Outputs | None = None,
    precision: int = 256,
    progress: bool | None = None,
) -> ExactAttribution:
    """Attribute one prediction to the symbols before it, by its gradient in high precision.

    This is the input times gradient of ln P(target) that `satrnn.attribute` gives, in MPFR.

    Parameters
    ----------
    model : Model
        The network, of at most 1,024 neurons.
    t : int
        The position: it has read ``x[t]``, and predicts its target.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    depth : int, default=50
        How many symbols back to look: lags 0 to ``depth - 1``.
    target : bytes, str or set of them, optional
        The output to score, or several whose probabilities add. By default the position's own.
    against : bytes, str or set of them, optional
        Ask why the target rather than this: the score is the difference of their ln P.
    precision : int, default=256
        The bits of each MPFR number, from 24 to 16,384.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    ExactAttribution
        `alpha` and `gradient` by lag, rounded and as MPFR numbers.

    See Also
    --------
    satrnn.attribute : The same in f32, and by other methods.

    Examples
    --------
    >>> model = satrnn.load()
    >>> exact = satrnn.exact.attribute(model, 20, depth=3)
    >>> exact.exact_alpha[0].precision
    256
    >>> np.allclose(satrnn.attribute(model, 20, depth=3).alpha, exact.alpha, rtol=1e-3, atol=0)
    True
    """
    whole, aim = encoded_for(model, data), aim_at(model, target, against, "logprob")
    if aim.kind == NEURON:
        raise InputError("exact.attribute scores an output; for a neuron use satrnn.attribute")
    check_position(t := checks.whole("the position", t), whole, aim.needs_target)
    lags = whole.lags(t, checks.whole("depth", depth, 1, checks.MAX_DEPTH))
    own = whole.part(t - whole.step(t), t + 1)
    targets = [int(whole.targets[t])] if aim.needs_target else list(aim.targets)
    with prepare(model, len(own) + lags, precision):
        equations = Equations(model)
        z, h, _ = states(equations, own, False, progress)
        recent = z[::-1][:lags]
        g = equations.gradients(recent, h[-1], targets, list(aim.against))
        columns = map(equations.column, own.inputs[::-1].tolist())
        alpha = [
            gmpy2.fsum(map(gmpy2.mul, column, equations.gated(*step), strict=True))
            for column, *step in zip(columns, recent, g, strict=False)
        ]
        rounded = np.array(alpha, np.float64), np.array(g, np.float64)
        spent = accuracy(model, own, z, precision)[1]
    runs_out_at = None if spent is None else t + 1 - len(own) + spent
    return ExactAttribution(
        t, precision, *rounded, runs_out_at, whole.where(t), np.array(alpha), np.array(g)
    )
