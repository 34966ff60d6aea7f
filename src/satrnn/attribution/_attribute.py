"""`attribute`: one prediction, traced back to the symbols before it."""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from satrnn._kernels import BACKEND
from satrnn._kernels.state_buffer import StateBuffer
from satrnn._util.arrays import F64, Bytes, read_only
from satrnn._util.progress import progress_bar
from satrnn._util.spelling import Symbols
from satrnn.attribution.carriers import through_neurons
from satrnn.attribution.context import shares
from satrnn.attribution.counterfactual import Method, change_for, effects, substitutes
from satrnn.attribution.gradient import fill_gradients, split_by_neuron
from satrnn.attribution.question import Baseline, Convention, Question, ask
from satrnn.core._model import Model
from satrnn.core.encoding import Data
from satrnn.core.goal import NEURON, Named, Neuron, Outputs, Score, Target
from satrnn.core.readout import wide_scores
from satrnn.core.result import Result
from satrnn.core.text import read_text
from satrnn.core.vocabulary import Symbol

if TYPE_CHECKING:
    from satrnn.display.view import View


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Attribution(Result):
    """One prediction, shared out among the symbols before it, as `attribute` returns it.

    There are `depth` lags, or fewer near the start of a sequence. What the method does not give
    is None. For a `Neuron`, read units of its pre-activation for nats.

    Attributes
    ----------
    t : int
        The position.
    alpha : ndarray of shape (n_lags,)
        The share of the symbol ``x[t - lag]`` in the score, in nats.
    method : str
        The method that was used.
    backend : str
        The kernels that computed it: "baseline", "avx2" or "avx512".
    kl : ndarray of shape (n_lags,) or None
        From occlusion, substitution and integrated gradients: KL(original || changed) over the
        outputs, in bits.
    sign_changes : ndarray of int, of shape (n_lags,), or None
        From the same methods: how many neurons of ``h[t]`` turn on or off.
    residual : ndarray of shape (n_lags,) or None
        From integrated gradients: `alpha` less the occlusion that it should equal, in nats.
    replacements : ndarray of uint8, tuple of str or None
        From substitution: the symbol that was put in at each lag.
    standard_error : ndarray of shape (n_lags,) or None
        From context: that of each share, in nats.
    usual : float or None
        From context: the mean score in states that the model has elsewhere, in nats. Among
        sequences those are from the same step of other sequences.
    remainder : float or None
        From context: what earlier symbols add, or the start state if there are none, in nats.
        ``usual + alpha.sum() + remainder`` is the score.
    """

    t: int
    alpha: F64
    method: Method
    backend: str
    _question: Question
    kl: F64 | None = None
    sign_changes: NDArray[np.int32] | None = None
    residual: F64 | None = None
    replacements: Bytes | tuple[str, ...] | None = None
    standard_error: F64 | None = None
    usual: float | None = None
    remainder: float | None = None

    _derived = (
        *("convention", "score", "baseline", "target", "against", "where"),
        *("context", "probability", "per_neuron", "gradient", "through_neuron"),
    )

    @property
    def convention(self) -> Convention:
        """The `convention` that was asked for: "exact" or "paper"."""
        return self._question.convention

    @property
    def score(self) -> Score:
        """The `score` that was asked for: "logprob" or "logit"."""
        return self._question.score

    @property
    def baseline(self) -> Baseline:
        """The `baseline` that was asked for: "zero" or "mean"."""
        return self._question.baseline

    @property
    def against(self) -> Named | None:
        """The output or the tuple of outputs that the target was contrasted with, or None."""
        return self._question.aim.rival(self._question.model)

    @property
    def target(self) -> Named | Neuron:
        """The output, the tuple of outputs or the neuron that was scored."""
        return self._question.target_at(self.t)

    @property
    def where(self) -> str:
        """The position in words, with its sequence and step if there are several."""
        return self._question.data.where(self.t)

    @property
    def context(self) -> Symbols:
        """The attributed symbols in reading order: ``context[-1 - lag]`` has ``alpha[lag]``."""
        return self._question.data.context(self.t, len(self.alpha))

    @functools.cached_property
    def probability(self) -> float | None:
        """The model's probability of the target; None for a neuron."""
        question, states = self._question, self._states()
        if question.aim.kind == NEURON:
            return None
        h, own = states.h[[self.t - states.origin]], question.data.targets[[self.t]]
        return math.exp(wide_scores(question.model, question.aim.as_probability(), h, own)[0])

    @functools.cached_property
    def gradient(self) -> F64 | None:
        """The score's gradient in ``h[t - lag]``, of shape (n_lags, H).

        It is computed when first read, and is None unless the method is "gradient".
        """
        if self.method != "gradient":
            return None
        gradient = np.zeros((1, len(self.alpha), self._question.model.hidden))
        alpha = np.zeros((1, len(self.alpha)))
        fill_gradients(self._question, self._states(), np.array([self.t]), alpha, gradient)
        return read_only(gradient[0])

    @functools.cached_property
    def per_neuron(self) -> F64 | None:
        """The part of ``alpha[lag]`` that enters through each neuron, of shape (n_lags, H).

        It is in nats, and is None unless the method is "gradient".
        """
        if self.gradient is None:
            return None
        parts = np.zeros((1, *self.gradient.shape))
        split_by_neuron(
            self._question, self._states(), np.array([self.t]), self.gradient[None], parts
        )
        return read_only(parts[0])

    @functools.cached_property
    def through_neuron(self) -> F64 | None:
        """The part of ``alpha[lag]`` that reaches the score through each neuron at t.

        It has shape (n_lags, H), is in nats, and is None unless the method is "occlusion".
        """
        if self.method != "occlusion":
            return None
        return read_only(through_neurons(self._question, self.t, len(self.alpha)))

    def _states(self) -> StateBuffer:
        return self._question.path.states(self.t + 1 - len(self.alpha), self.t + 1, True)

    def _view(self) -> View:
        from satrnn.display.views.attribution import attribution_view

        return attribution_view(self)


def attribute(
    model: Model,
    t: int,
    data: Data | None = None,
    *,
    depth: int = 50,
    method: Method = "gradient",
    convention: Convention = "exact",
    target: Target | None = None,
    against: Outputs | None = None,
    score: Score = "logprob",
    baseline: Baseline = "zero",
    replacement: Symbol | None = None,
    seed: int = 0,
    steps: int | None = None,
) -> Attribution:
    """Share out one prediction among the symbols before it.

    The score that is shared out is ln P of the position's own target, unless `target`, `against`
    or `score` says otherwise. A gradient is not an effect, and a saturated model has almost none:
    the other methods rerun the model. An option that the method cannot use is an error.

    Parameters
    ----------
    model : Model
        The network.
    t : int
        The position: the prediction made after reading symbol t.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    depth : int, default=50
        How many symbols back to look: lags 0 to ``depth - 1``.
    method : {"gradient", "occlusion", "substitution", "integrated", "context"}, default="gradient"
        How a symbol's share is measured.

        - "gradient": input times gradient.
        - "occlusion": the score, less that of a rerun with the symbol erased.
        - "substitution": the same, with another symbol put in its place.
        - "integrated": the gradient, integrated from the baseline to the symbol.
        - "context": what reading this symbol too adds, when the model starts from states that it
          has elsewhere in the data.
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
    replacement : str or bytes, optional
        For "substitution": the symbol to put in. By default another is drawn from the data.
    seed : int, default=0
        Fixes every random choice.
    steps : int, optional
        For "integrated": at how many points the gradient is taken. By default 32.

    Returns
    -------
    Attribution
        The shares as ``alpha[lag]``, in nats. Gradients also give `per_neuron` and `gradient`.
        Occlusion, substitution and integrated gradients give `kl` and `sign_changes`; the first
        also `through_neuron`, and the last `residual`. Context gives `usual`, `remainder` and
        `standard_error`.

    See Also
    --------
    sweep : The same for every prediction.
    chains : The paths through the neurons.
    faithfulness : Test a method's ranking.

    Examples
    --------
    After ``</n``, the "/" and the "<" supply the most evidence for the "a" that follows:

    >>> result = satrnn.attribute(satrnn.load(), 100, method="context")
    >>> result.context[-3:], result.target
    (b'</n', b'a')
    >>> result.alpha[:4].round(1)
    array([2.5, 3.4, 3.1, 2. ])
    """
    question = ask(model, data, depth, convention, target, against, score, baseline)
    plain = method == "gradient" and replacement is None and steps is None
    change = None if plain else change_for(question, method, replacement, seed, steps)
    t = question.position(t)
    lags = question.path.data.lags(t, question.depth)
    if change is None:
        alpha = np.zeros((1, lags))
        fill_gradients(
            question, question.path.states(t + 1 - lags, t + 1, True), np.array([t]), alpha
        )
        return Attribution(t, alpha[0], method, BACKEND, question)
    window, here = question._replace(depth=lags), range(t, t + 1)
    with progress_bar("attributing", None, None):
        is_context = method == "context"
        rows = shares(window, change.seed, here) if is_context else effects(window, change, here)
    measured = {name: array[0] for name, array in rows._asdict().items() if array is not None}
    if method == "substitution":
        codes = substitutes(question.data, change, np.arange(t + 1 - lags, t + 1))[::-1]
        symbols = question.data.vocabulary.symbols(codes)
        measured["replacements"] = read_text(symbols) if isinstance(symbols, bytes) else symbols
    return Attribution(t=t, method=method, backend=BACKEND, _question=question, **measured)
