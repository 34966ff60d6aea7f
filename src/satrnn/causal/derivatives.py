"""A prediction as the papers account for it: by tangent chains and sign flips, beside erasures."""

import dataclasses
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from satrnn._kernels import BACKEND
from satrnn._util.arrays import F64, Indices, strongest
from satrnn._util.spelling import Symbols
from satrnn.attribution._chains import Chain, search_chains, unexplained_share
from satrnn.attribution.counterfactual import Change, effects
from satrnn.attribution.linearisation import tangent
from satrnn.attribution.question import Question
from satrnn.causal.flip_tree import Branch, flip_tree
from satrnn.core.chaos import is_chaotic, lyapunov_near
from satrnn.core.goal import Named, Neuron
from satrnn.core.network import is_off
from satrnn.core.readout import log_probabilities
from satrnn.core.result import Result
from satrnn.core.vocabulary import Symbol

if TYPE_CHECKING:
    from satrnn.display.view import View

_RIVALS = 3
_CLOSED_GATE = 1e-3
_CLEAR_EFFECT = 0.1  # nats
_BLIND_SHARE = 0.01  # of such an effect, below which its gradient has missed it


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Derivatives(Result):
    """effect[lag] is the measured drop in the score when that symbol is erased.

    alpha[lag] is the gradient's estimate of it, and `chains` are the gradient's. `unexplained` is
    sum |alpha - chains| / sum |alpha| over the lags. `closed_gates` is the share of the window's
    gates below 0.001. Gradients are `blind` if they show less than 1% of the largest effect, and
    that is at least 0.1.
    """

    t: int
    where: str
    target: Named
    against: Named | None
    probability: float
    rivals: tuple[tuple[Symbol, float], ...]
    context: Symbols
    effect: F64
    alpha: F64
    chains: tuple[Chain, ...]
    unexplained: float
    tree: tuple[Branch, ...]
    closed_gates: float
    blind: bool
    lyapunov: float
    chaotic: bool
    names: dict[int, str]
    active: tuple[int, ...]  # the named neurons that are on
    backend: str
    _question: Question

    def _view(self) -> View:
        from satrnn.display.views.derivatives import derivatives_view

        return derivatives_view(self)


def derivatives(question: Question, positions: Indices, k: int = 3) -> Iterator[Derivatives]:
    """At distinct, ascending positions, whose reruns are batched. With k = 0: no chains or tree."""
    erased = effects(question, Change("occlusion"), positions).alpha
    for t, effect in zip(positions.tolist(), erased, strict=True):
        yield _at(question, t, k, effect[: question.data.lags(t, question.depth)])


def _at(question: Question, t: int, k: int, effect: F64) -> Derivatives:
    model, path, data, lags = question.model, question.path, question.data, len(effect)
    exponent, steps = lyapunov_near(path, t)
    states = path.states(t + 1 - lags, t + 1, True)
    h, target = states.h[t - states.origin], question.target_at(t)
    assert not isinstance(target, Neuron)
    logs = log_probabilities(model, h)
    members = [data.targets[t]] if question.aim.needs_target else list(question.aim.targets)
    chances, log_chance = np.exp(logs), min(np.logaddexp.reduce(logs[members]), 0)
    chances[members] = 0

    linear = tangent(question, t, lags, states)
    shown, blind = list(search_chains(question, t, linear, k)) if k else [], False
    for lag in strongest(effect, 1):
        size = abs(effect[lag])
        blind = bool(size >= _CLEAR_EFFECT and abs(linear.alpha[lag]) < _BLIND_SHARE * size)
        if k and all(chain.lag != lag for chain in shown):
            shown += search_chains(question, t, linear, 1, lag)
    explained = np.bincount([c.lag for c in shown], [c.weight for c in shown], lags)

    tree = flip_tree(model, path, t, question.aim) if k else ()
    names, off = model.names or (), is_off(model, h)
    active = tuple(j for j, name in enumerate(names) if name and not off[j])
    mentioned = {*active, *(j for chain in shown for j in chain.neurons)}
    mentioned |= {branch.neuron for branch in tree}
    return Derivatives(
        t=t,
        where=data.where(t),
        target=target,
        against=question.aim.rival(model),
        probability=math.exp(log_chance),
        rivals=tuple(
            (data.outputs.symbol(o), float(chances[o])) for o in strongest(chances, _RIVALS)
        ),
        context=data.context(t, lags),
        effect=effect,
        alpha=linear.alpha,
        chains=tuple(shown),
        unexplained=unexplained_share(linear.alpha, explained.astype(np.float64)),
        tree=tree,
        closed_gates=np.count_nonzero(linear.gates < _CLOSED_GATE) / linear.gates.size,
        blind=blind,
        lyapunov=exponent,
        chaotic=is_chaotic(exponent, steps),
        names={j: names[j] for j in sorted(mentioned) if names and names[j]},
        active=active,
        backend=BACKEND,
        _question=question,
    )
