"""`explain`: the evidence for a prediction, and the circuit that carries its main part."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from satrnn._util import checks
from satrnn._util.arrays import F64, Codes, Indices
from satrnn._util.errors import InputError
from satrnn._util.progress import watched
from satrnn.attribution.base_rate import compute_base_rate
from satrnn.attribution.context import chance, each_trials
from satrnn.attribution.contrast import Reference, build_default_contrasts, contrast, read_reference
from satrnn.attribution.question import Question, ask, with_a_target
from satrnn.attribution.surroundings import surroundings
from satrnn.causal._circuit import Circuit, find_circuit
from satrnn.causal.derivatives import Derivatives, derivatives
from satrnn.causal.rules import Contexts, Rule
from satrnn.core._model import Model
from satrnn.core.constancy import skip_transient
from satrnn.core.encoding import Data
from satrnn.core.goal import Neuron, Outputs
from satrnn.core.network import is_off

if TYPE_CHECKING:
    from satrnn.display.view import View

MAIN_NEURONS = 10
_TOLERANCE = 0.1  # of P(y), for the shortest context
_LARGE_REMAINDER = 1.0  # nats


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Explanation(Derivatives):
    """Why a model makes one prediction, as `explain` returns it. Print it for the account.

    `evidence`, `standard_error` and `remainder` are the context shares of `attribute`. They lead
    from the `usual_probability` to the real one. With `against`, `base_rate`, `usual_probability`
    and `truncated` are among the two sides alone. The fields from `effect` to `blind` are the
    gradient's account.

    Attributes
    ----------
    t : int
        The position.
    where : str
        The same in words, with its sequence and step if there are several.
    target : bytes, str or tuple
        The output, or the outputs, that are explained.
    against : bytes, str, tuple or None
        What the target was contrasted with.
    probability : float
        The model's probability of the target.
    rivals : tuple of tuple
        Up to three likeliest other outputs, as (output, probability).
    context : bytes or tuple of str
        The window's symbols in reading order, so ``context[-1 - lag]`` is at that lag.
    base_rate : float
        The target's mean probability over the data's predictions.
    usual_probability : float
        Where `evidence` starts from: the geometric mean of the target's probability in background
        states. Among sequences those are from the same step of other sequences.
    donors : int
        How many such states were used.
    evidence : ndarray of shape (n_lags,)
        What reading the symbol at each lag too adds to the score, in nats.
    standard_error : ndarray of shape (n_lags,)
        That of each entry of `evidence`, in nats.
    remainder : float
        What symbols before the window add, in nats; or the start state, if there are none.
    truncated : ndarray of shape (n_lags,)
        Entry ``n - 1`` is the target's mean probability when the model starts from those states
        and reads only the last n symbols.
    shortest_context : int or None
        The least n from which that stays within 10% of the real probability, if there is one.
    memorised : bool
        Whether even the whole window leaves a nat of the score, and half the probability,
        to symbols before it.
    circuit : Circuit
        The circuit for the reference. Its `earlier` may hold a second one.
    rules : dict of int to Rule
        What its ten main neurons respond to, for those that have a rule.
    effect : ndarray of shape (n_lags,)
        The measured drop in the score when the symbol at each lag is erased, in nats.
    alpha : ndarray of shape (n_lags,)
        The gradient's estimate of that, in nats.
    chains : tuple of Chain
        The gradient's heaviest chains, and the heaviest from the symbol of largest `effect`.
    unexplained : float
        The sum over the lags of ``abs(alpha - chains)``, over that of ``abs(alpha)``.
    tree : tuple of Branch
        The sign-flip tree: up to five neurons whose negation in the readout changes the cost
        most. Each has its `neuron`, `event` and `bits`, its largest `sources`, and a `route` back.
    closed_gates : float
        The share of the window's gates that are below 0.001.
    blind : bool
        Whether the gradient shows under 1% of the largest `effect`, and that is at least 0.1 nats.
    lyapunov : float
        The largest Lyapunov exponent over about 1024 symbols there, in nats a step.
    chaotic : bool
        Whether errors there grow by 0.01 nats a step, and 10,000 times in all.
    names : dict of int to str
        The names of the neurons in `chains`, `tree` and `active`, for those that have one.
    active : tuple of int
        The named neurons that are on at t.
    backend : str
        The kernels that computed it: "baseline", "avx2" or "avx512".
    """

    base_rate: float
    usual_probability: float
    donors: int
    evidence: F64
    standard_error: F64
    remainder: float
    truncated: F64
    shortest_context: int | None
    memorised: bool
    circuit: Circuit
    rules: dict[int, Rule]
    _usual_score: float
    _shows_gradients: bool

    def _view(self) -> View:
        from satrnn.display.views.explanation import explanation_view

        return explanation_view(self)


@watched("explaining")
def explain(
    model: Model,
    t: int,
    data: Data | None = None,
    *,
    depth: int = 50,
    target: Outputs | None = None,
    against: Outputs | None = None,
    reference: Reference | None = None,
    k: int = 3,
    gradients: bool = False,
    seed: int = 0,
) -> Explanation:
    """Say why the model gives one output its probability.

    The account has the prediction and its rivals, the context that it needs, the symbols that
    supply its evidence, and the circuit that carries the main part, confirmed by reruns. On data
    without labels, a classifier's own choice is explained.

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
    target : str, bytes or set, optional
        What is scored: a symbol or label, or a set of them whose probabilities add. By default
        the position's own target: the next symbol, or its label.
    against : str, bytes or set, optional
        An output, or a set of them. The question is then why the target rather than that.
    reference : bytes, str or list of str, optional
        The contrast for the circuit: what stands in place of the last ``len(reference)`` symbols,
        up to and including ``x[t]``. By default the symbol that supplies the most evidence is
        replaced, if possible by one that changes the model's choice. If that is ``x[t]``, the
        strongest earlier symbol gets a circuit too.
    k : int, default=3
        How many chains to list.
    gradients : bool, default=False
        Also print the gradient's chains and the sign-flip tree.
    seed : int, default=0
        Fixes every random choice.

    Returns
    -------
    Explanation
        Its `str` is the account, and its fields are the figures, such as ``evidence[lag]`` and
        `circuit`.

    See Also
    --------
    attribute : The evidence alone, by any method.
    circuit : The circuit alone.
    hardest : Positions that are worth explaining.

    Examples
    --------
    Why ``</name>``, where ``<note>`` would give ``</note>``?

    >>> why = satrnn.explain(satrnn.load(), 100, reference="ote>Heron Ridge</n")
    >>> print(str(why).splitlines()[0])
    At position 100 the model gives 'a' probability 0.99978.
    >>> why.shortest_context, [carrier.neuron for carrier in why.circuit.neurons]
    (22, [8, 19, 78])
    """
    if isinstance(target, Neuron):
        raise InputError("explain justifies a prediction; for a neuron use attribute or chains")
    question = ask(model, data, depth, target=target, against=against)
    question = with_a_target(question, t)
    t, k, seed = question.position(t), checks.whole("k", k, 1, 100), checks.whole("seed", seed, 0)
    given = None if reference is None else read_reference(question.data, t, reference)
    question = question._replace(depth=question.data.lags(t, question.depth))
    return next(explanations(question, np.array([t]), k, seed, given, bool(gradients)))


def explanations(
    question: Question,
    positions: Indices,
    k: int = 3,
    seed: int = 0,
    reference: Codes | None = None,
    gradients: bool = False,
    quick: bool = False,
) -> Iterator[Explanation]:
    """At distinct, ascending positions, with batched reruns.

    A `quick` one has a quick circuit, and neither tangent chains nor a flip tree.
    """
    accounts = derivatives(question, positions, 0 if quick else k)
    for trials in each_trials(question, seed, positions):
        shares, all_chances, donor_counts = trials.shares(), trials.chances(), trials.count_donors()
        for row, local in zip(range(len(all_chances)), accounts, strict=False):
            t, lags, remainder = local.t, len(local.context), float(shares.remainder[row])
            chances, usual = all_chances[row, : lags + 1], float(shares.usual[row])
            real = chance(question.aim, usual + shares.alpha[row].sum() + remainder)
            misses = np.flatnonzero(np.abs(chances - real) > _TOLERANCE * real)
            shortest = int(misses.max(initial=-1)) + 1
            if reference is None:
                contrasts = build_default_contrasts(question, np.array([t]), shares, [row], seed)
            else:
                contrasts = [contrast(question, np.array([t]), [reference])]
            found = find_circuit(contrasts, 0.9, k, seed, quick=quick)
            is_unexplained = bool(remainder > _LARGE_REMAINDER and chances[-1] < real / 2)
            yield Explanation(
                **vars(local),
                base_rate=compute_base_rate(question, t),
                usual_probability=float(chance(question.aim, usual)),
                donors=int(donor_counts[row]),
                evidence=shares.alpha[row, :lags],
                standard_error=shares.standard_error[row, :lags],
                remainder=remainder,
                truncated=chances[1:],
                shortest_context=max(shortest, 1) if shortest <= lags else None,
                memorised=is_unexplained and lags <= question.data.step(t),
                circuit=found,
                rules=rules_around(question, t, [n.neuron for n in found.neurons[:MAIN_NEURONS]]),
                _usual_score=usual,
                _shows_gradients=gradients,
            )


def rules_around(question: Question, t: int, neurons: list[int]) -> dict[int, Rule]:
    """Those that have one, from the surroundings of t."""
    if not neurons:
        return {}
    around = surroundings(question.model, question.path, t)
    if Contexts not in around._cache:
        path = around.sample or question.path
        positions = np.arange(skip_transient(path, around.positions.start), around.positions.stop)
        off = [is_off(question.model, chunk.h) for chunk in path.chunks(positions, 4096)]
        around._cache[Contexts] = Contexts(path.data, positions), np.concatenate(off), {}
    contexts, off, known = around._cache[Contexts]
    for j in neurons:
        if j not in known:
            known[j] = contexts.rule(j, off[:, j].copy())
    return {j: known[j] for j in neurons if known[j]}
