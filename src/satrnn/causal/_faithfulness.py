"""`faithfulness`: do the symbols that a method ranks highest really carry the prediction?"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from satrnn._kernels import BACKEND
from satrnn._util import checks
from satrnn._util.arrays import F64, Indices
from satrnn._util.errors import InputError
from satrnn._util.messages import Parameter
from satrnn._util.progress import progress_bar, watched
from satrnn._util.statistics import defined_mean, spearman
from satrnn._util.threads import for_each
from satrnn.attribution._sweep import sweep
from satrnn.attribution.counterfactual import Method, erased_states
from satrnn.attribution.question import Baseline, Convention, Question, ask
from satrnn.core._model import Model
from satrnn.core.encoding import Data
from satrnn.core.goal import NEURON, Outputs, Score, Target
from satrnn.core.positions import Positions, is_single
from satrnn.core.readout import scores
from satrnn.core.result import Result

if TYPE_CHECKING:
    from satrnn.display.view import View

_MAX_DEPTH = 1000  # the work grows with its square


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Faithfulness(Result):
    """How well a method ranks the symbols, as `faithfulness` returns it.

    Entry k of a curve is the mean score over the positions, in nats, with the top k symbols taken
    in order of the size of their attributions. A faithful order falls faster and recovers sooner
    than the random one.

    Attributes
    ----------
    positions : ndarray of int, of shape (n_positions,)
        The positions that were tested, each once.
    method : str
        The method that was tested, or "the given attributions".
    deletion : ndarray of shape (depth + 1,)
        The score with the top k erased.
    random_deletion : ndarray of shape (depth + 1,)
        The same for random orders.
    sufficiency : ndarray of shape (depth + 1,)
        The score with all the others in the window erased.
    random_sufficiency : ndarray of shape (depth + 1,)
        The same for random orders.
    agreement : float
        The mean over the positions of Spearman's correlation between the sizes of the
        attributions and those of the occlusions.
    backend : str
        The kernels that computed it: "baseline", "avx2" or "avx512".
    """

    positions: Indices
    method: str
    deletion: F64
    random_deletion: F64
    sufficiency: F64
    random_sufficiency: F64
    agreement: float
    backend: str

    def _view(self) -> View:
        from satrnn.display.views.intervention import faithfulness_view

        return faithfulness_view(self)


@watched("testing faithfulness")
def faithfulness(
    model: Model,
    t: int | Positions,
    data: Data | None = None,
    *,
    method: Method | ArrayLike = "gradient",
    depth: int = 50,
    convention: Convention = "exact",
    target: Target | None = None,
    against: Outputs | None = None,
    score: Score = "logprob",
    baseline: Baseline = "zero",
    shuffles: int = 4,
    seed: int = 0,
    progress: bool | None = None,
) -> Faithfulness:
    """Test whether the symbols that a method ranks highest really carry the prediction.

    Symbols are erased in the method's order, and in random orders beside it.

    Parameters
    ----------
    model : Model
        The network.
    t : int, list of int, mask, range or slice
        The position: the prediction made after reading symbol t. Several are taken together.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    method : str or array_like, default="gradient"
        One of the methods of `attribute`, or your own attributions, of shape (n_lags,) or
        (n_positions, n_lags).
    depth : int, default=50
        How many symbols back to look: lags 0 to ``depth - 1``.
    convention : {"exact", "paper"}, default="exact"
        For gradients: "paper" leaves out the entry gate, as equation 6 of the first paper does.
    target : str, bytes, set or Neuron, optional
        What is scored: a symbol or label, a set of them whose probabilities add, or a neuron's
        pre-activation. By default the position's own target: the next symbol, or its label.
    against : str, bytes or set, optional
        An output, or a set of them. The question is then why the target rather than that.
    score : {"logprob", "logit"}, default="logprob"
        The target's ln P, or its logit, which skips the softmax. A set's logit is its
        log-sum-exp, and a sigmoid label's is its log-odds.
    baseline : {"zero", "mean"}, default="zero"
        What an absent symbol is: no input, or the data's mean input column.
    shuffles : int, default=4
        How many random orders to try at each position.
    seed : int, default=0
        Fixes every random choice.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Faithfulness
        The `deletion` and `sufficiency` curves beside those of a random order, and the `agreement`
        with occlusion.

    See Also
    --------
    attribute : The methods.

    Examples
    --------
    Erasing the gradient's top three symbols costs more than erasing three at random:

    >>> test = satrnn.faithfulness(satrnn.load(), range(100, 120), depth=20)
    >>> test.deletion[3].round(1).item(), test.random_deletion[3].round(1).item()
    (-4.6, -1.0)
    """
    depth = checks.whole("depth", depth, 1, _MAX_DEPTH)
    question = ask(model, data, depth, convention, target, against, score, baseline)
    shuffles, seed = checks.whole("shuffles", shuffles, 1, 100), checks.whole("seed", seed, 0)
    shared: dict[str, Any] = {"depth": depth, "target": target, "against": against, "score": score}
    shared |= {"positions": [t] if is_single(t) else t, "progress": progress}
    data = question.data
    occluded = sweep(model, data, method="occlusion", baseline=baseline, **shared)
    positions = occluded.positions
    if isinstance(method, str):
        shared |= {} if method == "substitution" else {"baseline": baseline}
        named = cast(Method, method)  # ArrayLike takes in any str; sweep checks it
        alpha = sweep(model, data, method=named, convention=convention, seed=seed, **shared).alpha
    elif convention != "exact":
        raise InputError(
            t"{Parameter('convention')} goes with {Parameter('method', 'gradient')} only"
        )
    else:
        alpha = _given_attributions(method, data.steps(positions), depth)

    curves = np.empty((len(positions), 4, depth + 1))
    agreements = np.empty(len(positions))
    with progress_bar("erasing", len(positions), progress) as advance:

        def work(row: int) -> None:
            position = int(positions[row])
            sizes = np.abs(alpha[row, : question.data.step(position) + 1])
            agreements[row] = spearman(sizes, np.abs(occluded.alpha[row, : len(sizes)]))
            random = np.random.default_rng([seed, position])
            ranks = [np.argsort(np.argsort(-sizes, kind="stable"))]
            ranks += [random.permutation(len(sizes)) for _ in range(shuffles)]
            both = _curves(question, position, np.array(ranks))
            curves[row] = both[0, 0], both[0, 1:].mean(0), both[1, 0], both[1, 1:].mean(0)
            advance()

        for_each(work, np.argsort(positions).tolist(), len(positions))
    once = np.unique(positions, return_index=True)[1]
    deletion, random_deletion, sufficiency, random_sufficiency = curves[once].mean(0)
    return Faithfulness(
        positions[np.sort(once)],
        method if isinstance(method, str) else "the given attributions",
        deletion,
        random_deletion,
        sufficiency,
        random_sufficiency,
        defined_mean(agreements[once]),
        BACKEND,
    )


def _given_attributions(given: ArrayLike, steps: Indices, depth: int) -> F64:
    alpha = np.atleast_2d(given)
    lags = min(depth, int(steps.max()) + 1)
    fitting = alpha.ndim == 2 and len(alpha) == len(steps) and lags <= alpha.shape[1] <= depth
    if not (fitting and alpha.dtype.kind in "fiu" and np.isfinite(alpha).all()):
        raise InputError(
            f"given attributions must be finite numbers of shape {(len(steps), lags)}, "
            f"not {alpha.dtype} of shape {alpha.shape}"
        )
    return alpha.astype(np.float64)


def _curves(question: Question, t: int, ranks: Indices) -> F64:
    """[deletion or sufficiency, order, k], where ranks[order, lag] is 0 for the top symbol."""
    on_top = ranks[:, None] < np.arange(question.depth + 1)[:, None]
    erased = np.stack([on_top, ~on_top])
    z, h = erased_states(question, t, erased.reshape(-1, ranks.shape[1]))
    if question.aim.kind == NEURON:
        return z[:, question.aim.targets[0]].astype(np.float64).reshape(erased.shape[:3])
    own = np.full(len(h), question.data.targets[t])
    return scores(question.model, question.aim, h, own).reshape(erased.shape[:3])
