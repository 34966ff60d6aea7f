"""`offsets`: which offsets carry the signal?"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from satrnn._kernels import BACKEND
from satrnn._util.arrays import F64, Indices
from satrnn._util.progress import progress_bar, watched
from satrnn._util.statistics import spearman
from satrnn.attribution import counterfactual
from satrnn.attribution._sweep import sweep
from satrnn.attribution.counterfactual import Change
from satrnn.attribution.question import ask
from satrnn.core._model import Model
from satrnn.core.encoding import Data
from satrnn.core.needs import byte_text, is_byte_text
from satrnn.core.positions import Positions, as_indices, each_once
from satrnn.core.result import Result
from satrnn.core.sampling import Sample, check_size, sampled, usual_size
from satrnn.counting._greedy_offsets import usual_offsets

if TYPE_CHECKING:
    from satrnn.display.view import View


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Offsets(Result):
    """How much the symbol at each lag matters, by the gradient and by erasing it.

    The arrays by lag are shorter than `depth` if no position reaches so far. Only one text of bytes
    has greedy offsets; on other data there are none, and the shares and orders are NaN.

    Attributes
    ----------
    gradient_mean, gradient_median : ndarray of shape (depth,)
        The mean and median size of the gradient's attribution alpha, in nats.
    effect_mean, effect_median : ndarray of shape (depth,)
        The mean and median size of an erasure's effect, in nats.
    kl : ndarray of shape (depth,)
        The mean KL divergence that an erasure causes in the output, in bits.
    sign_changes : ndarray of shape (depth,)
        The mean number of neurons that an erasure turns on or off at the prediction.
    dominant_lag : ndarray of shape (H,)
        The lag whose erasure flips each neuron most often, or -1 if none does.
    greedy : tuple of int
        The text's greedy offsets, in the order chosen. An offset is a lag plus 1.
    gradient_share, effect_share : float
        The share of `gradient_mean`, and of `effect_mean`, at the lags that those offsets name.
    flat_share : float
        A control: the share that any such set has on a flat profile.
    gradient_order, effect_order : float
        Spearman's correlation of those lags' means with the greedy order.
    sample : Sample or None
        How many of the positions were used, if not all.
    backend : str
        The back end that computed it.
    """

    gradient_mean: F64
    gradient_median: F64
    effect_mean: F64
    effect_median: F64
    kl: F64
    sign_changes: F64
    dominant_lag: Indices
    greedy: tuple[int, ...]
    gradient_share: float
    effect_share: float
    flat_share: float
    gradient_order: float
    effect_order: float
    sample: Sample | None
    backend: str

    def _view(self) -> View:
        from satrnn.display.views.analysis import offsets_view

        return offsets_view(self)


@watched("measuring offsets")
def offsets(
    model: Model,
    data: Data | None = None,
    *,
    depth: int = 50,
    positions: Positions | None = None,
    max_positions: int | None = None,
    progress: bool | None = None,
) -> Offsets:
    """Measure how much each lag matters to the model, by gradient and by erasure.

    Both are set against the greedy offsets: the eight distances that, chosen one by one, say most
    about the text's next byte. The command is ``satrnn analyse offsets``.

    Parameters
    ----------
    model : Model
        The network.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    depth : int, default=50
        How many symbols back to look: lags 0 to ``depth - 1``.
    positions : list of int, mask, range or slice, optional
        The predictions to use. By default all.
    max_positions : int, optional
        Beyond so many positions, even stretches of them are used, and `sample` says so.
        By default 32,768, or fewer for a wide model or a great depth.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Offsets
        The profiles by lag, and their shares at the greedy offsets.

    See Also
    --------
    satrnn.counting.greedy_offsets : The offsets that the text itself favours.

    Examples
    --------
    >>> found = satrnn.analysis.offsets(satrnn.load(), depth=4)
    >>> found.effect_mean.round(1).tolist()  # nats, by lag
    [0.7, 1.0, 0.9, 0.6]
    >>> found.gradient_mean.round(1).tolist()  # the gradient sees far less
    [0.1, 0.1, 0.1, 0.1]
    """
    question = ask(model, data, depth)
    data = question.data
    usual = usual_size(max(model.hidden, min(question.depth, data.longest)))
    chosen, sample = sampled(each_once(positions, data), max_positions, usual)
    steps = data.steps(as_indices(chosen))
    question = question._replace(depth=min(question.depth, int(steps.max()) + 1))
    check_size("the attributions", len(chosen), 36 * question.depth)
    gradient = sweep(model, data, depth=question.depth, positions=chosen, progress=progress).alpha
    flips = np.zeros((question.depth, model.hidden))
    with progress_bar("erasing", len(chosen), progress) as advance:
        effects = counterfactual.effects(question, Change("occlusion"), chosen, advance, flips)

    having = data.having(as_indices(chosen), question.depth)

    def profile(alpha: F64) -> tuple[F64, F64]:
        sizes = np.abs(alpha)
        medians = [np.median(sizes[:, lag][steps >= lag]) for lag in range(question.depth)]
        return sizes.sum(0) / having, np.array(medians)

    by_gradient, by_effect = profile(gradient), profile(effects.alpha)
    greedy = usual_offsets(byte_text(data, ""), question.depth) if is_byte_text(data) else ()
    lags, means = np.array(greedy, np.int64) - 1, (by_gradient[0], by_effect[0])
    shares = [float(m[lags].sum() / m.sum()) if greedy and m.any() else np.nan for m in means]
    orders = [spearman(mean[lags], -np.arange(len(lags))) for mean in means]
    rates = flips / having[:, None]
    return Offsets(
        *by_gradient,
        *by_effect,
        kl=effects.kl.sum(0) / having,
        sign_changes=effects.sign_changes.sum(0) / having,
        dominant_lag=np.where(rates.any(0), rates.argmax(0), -1),
        greedy=greedy,
        gradient_share=shares[0],
        effect_share=shares[1],
        flat_share=len(lags) / question.depth or np.nan,
        gradient_order=orders[0],
        effect_order=orders[1],
        sample=sample,
        backend=BACKEND,
    )
