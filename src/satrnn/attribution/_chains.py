"""`chains`: the heaviest single-neuron paths from an input symbol to a prediction."""

from __future__ import annotations

import dataclasses
import functools
import json
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import NDArray

from satrnn._kernels import BACKEND
from satrnn._kernels.chain_search import ChainSearch, EdgeWeights
from satrnn._util import checks
from satrnn._util.arrays import F64, Indices
from satrnn._util.errors import InputError, PositionError, RangeError
from satrnn._util.messages import Parameter
from satrnn._util.progress import while_busy
from satrnn._util.spelling import quote
from satrnn.attribution.contrast import Reference, contrast, read_reference
from satrnn.attribution.gradient import wide_recurrence
from satrnn.attribution.linearisation import Linearisation, Secant, tangent
from satrnn.attribution.question import Baseline, Convention, Question, ask, with_a_target
from satrnn.core._model import Model
from satrnn.core.cache import cached
from satrnn.core.encoding import Data
from satrnn.core.goal import LOGIT, Aim, Named, Neuron, Outputs, Score, Target
from satrnn.core.network import is_off, is_sigmoid
from satrnn.core.readout import output_gradient
from satrnn.core.result import Result, plain
from satrnn.core.vocabulary import Symbol

if TYPE_CHECKING:
    from satrnn.display.view import View

MAX_CHAINS = 1_000_000


@dataclasses.dataclass(frozen=True, repr=False)
class Chain(Result):
    """One path from a symbol to a prediction, through one neuron at each step.

    Its tuples run forward in time, from the neuron that the symbol enters. In a secant chain,
    which is one against a reference, the input weight is the difference of two symbols' weights,
    the gates and the vote are secants, and the last of `weights` is the vote.

    Attributes
    ----------
    lag : int
        How many steps back the symbol is.
    neurons : tuple of int
        The ``lag + 1`` neurons on the way.
    weight : float
        The product of the input weight, the gates, the Wh entries and the vote, in nats. With
        ``convention="paper"`` the first gate is left out.
    byte : bytes or str
        The symbol.
    target : bytes, str, tuple or Neuron
        What was scored.
    events : tuple of str
        Each neuron with its sign: "h8+" if it is on, and "h8-" if not.
    weights : tuple of float
        The Wx entry, each Wh entry and, unless the target is a neuron, the Wy entry on the way.
        For a set of outputs the last is their mean entry, by their probabilities.
    strengths : tuple of float
        Those of the weights' patterns in the Universal Model: ``2 * abs(w)``, or in a ReLU
        network ``abs(w)``.
    gates : tuple of float
        The gate of each neuron.
    vote : float
        The gradient of the score at the last neuron.
    share : float
        The `weight` over that of all the chains of its lag.
    instead_of : bytes, str or None
        In a secant chain, the reference's symbol at that lag.
    """

    lag: int
    neurons: tuple[int, ...]
    weight: float
    byte: Symbol
    target: Named | Neuron
    events: tuple[str, ...]
    weights: tuple[float, ...]
    strengths: tuple[float, ...]
    gates: tuple[float, ...]
    vote: float
    share: float
    instead_of: Symbol | None

    def _view(self) -> View:
        from satrnn.display.views.chains import chain_view

        return chain_view(self)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Chains(Result, Sequence[Chain]):
    """A sequence of `Chain`, heaviest first, as `chains` returns it.

    Attributes
    ----------
    t : int
        The position.
    lags : ndarray of int, of shape (n_chains,)
        The lag of each chain.
    weights : ndarray of shape (n_chains,)
        The weight of each chain, in nats.
    alpha : ndarray of shape (n_lags,)
        The signed sum over all the chains of each lag, found or not, in nats.
    threshold : float or None
        The threshold that was asked for.
    complete : bool
        Whether no other chain is above the `threshold` in size, or without one, above 0.
    effect : float or None
        With a reference: the measured effect, to which all the chains sum, in nats.
    backend : str
        The kernels that computed it: "baseline", "avx2" or "avx512".
    """

    t: int
    lags: Indices
    weights: F64
    alpha: F64
    threshold: float | None
    complete: bool
    effect: float | None
    backend: str
    _paths: NDArray[np.int16]  # [chain, lag]: the neuron there, or -1
    _linear: Linearisation
    _question: Question

    _derived = ("where", "log_mass", "explained", "coverage", "unexplained")

    @property
    def where(self) -> str:
        """The position in words, with its sequence and step if there are several."""
        return self._question.data.where(self.t)

    @functools.cached_property
    def _output_weights(self) -> F64:
        model, aim, own = self._question.model, self._question.aim, self._question.data.targets
        if len(aim.targets) == 1:
            output = own[self.t] if aim.needs_target else aim.targets[0]
            return (
                model.Wy[0] * (2 * output - 1) if is_sigmoid(model) else model.Wy[output]
            ).astype(float)
        states = self._question.path.states(self.t, self.t + 1)
        h = states.h[[self.t - states.origin]]
        return output_gradient(model, Aim(LOGIT, aim.targets, ()), h, own[[self.t]])[0]

    @functools.cached_property
    def log_mass(self) -> F64:
        """The natural logarithm of the summed sizes of all a lag's chains, of shape (n_lags,)."""
        linear, links = self._linear, np.abs(wide_recurrence(self._question.model))
        found, mass, log_scale = np.full(len(self.alpha), -np.inf), np.abs(linear.seed), 0.0
        for lag, gates in enumerate(linear.gates[: len(found)]):
            passed = mass * gates
            entering = passed if self._question.convention == "exact" else mass
            if total := entering @ np.abs(linear.entries[lag]):
                found[lag] = math.log(total) + log_scale
            if not (top := passed.max()):
                break
            mass, log_scale = (passed / top) @ links, log_scale + math.log(top)
        return found

    @property
    def explained(self) -> F64:
        """The signed sum of these chains at each lag, in nats, of shape (n_lags,)."""
        return np.bincount(self.lags, self.weights, len(self.alpha)).astype(np.float64)

    @property
    def coverage(self) -> F64:
        """These chains' share of the summed sizes of all, of shape (n_lags,); 0 if none."""
        shares = np.exp(np.log(np.abs(self.weights)) - self.log_mass[self.lags])
        return np.bincount(self.lags, shares, len(self.alpha)).astype(np.float64)

    @property
    def unexplained(self) -> float:
        """The share that they miss: ``sum(abs(alpha - explained)) / sum(abs(alpha))``."""
        return unexplained_share(self.alpha, self.explained)

    def __len__(self) -> int:
        return len(self.lags)

    def __iter__(self) -> Iterator[Chain]:
        return map(self._chain, range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Chain: ...
    @overload
    def __getitem__(self, index: slice) -> list[Chain]: ...
    def __getitem__(self, index: int | slice) -> Chain | list[Chain]:
        picked = range(len(self))[index]
        return self._chain(picked) if isinstance(picked, int) else list(map(self._chain, picked))

    def _chain(self, index: int) -> Chain:
        question, model, lag = self._question, self._question.model, self.lags.item(index)
        linear, neurons = self._linear, self._paths[index, lag::-1].astype(np.intp)
        stops, target = (np.arange(lag, -1, -1), neurons), question.target_at(self.t)
        symbol, other = question.data.vocabulary.symbol, linear.replaced_by
        weights = [
            linear.entries.item(lag, neurons[0]),
            *model.Wh[neurons[1:], neurons[:-1]].tolist(),
        ]
        if not isinstance(target, Neuron):
            # Log-odds gain as much from pushing the rivals down as from pushing the target up.
            weights.append(
                (self._output_weights if other is None else linear.seed).item(neurons[-1])
            )
        weight, total, unit = self.weights.item(index), self.alpha.item(lag), strength(model, 1)
        return Chain(
            lag=lag,
            neurons=tuple(neurons.tolist()),
            weight=weight,
            byte=symbol(question.data.inputs.item(self.t - lag)),
            target=target,
            events=tuple(
                map(event, neurons.tolist(), is_off(model, linear.z[stops]).tolist(), strict=True)
            ),
            weights=tuple(weights),
            strengths=tuple([unit * abs(w) for w in weights]),
            gates=tuple(linear.gates[stops].tolist()),
            vote=linear.seed.item(neurons[-1]),
            share=weight / total if total else 0.0,
            instead_of=None if other is None else symbol(other.item(lag)),
        )

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to JSON's types.

        Returns
        -------
        dict
            Its fields as plain lists, numbers and strings, and each `Chain` under "chains".
        """
        return super().to_dict() | {"chains": plain(list(self))}

    def graph(self) -> dict[str, list[dict[str, Any]]]:
        """Merge the chains into a graph.

        Returns
        -------
        dict
            Its "nodes" each have an id, kind, position and label. Its "edges" each have a source,
            target, strength and weight, which sums the chains through that edge.
        """
        nodes: dict[str, dict[str, Any]] = {}
        edges: dict[tuple[str, str], dict[str, Any]] = {}
        for chain in self:
            first = self.t - chain.lag
            stops = [(f"x@{first}", "input", first, quote(chain.byte))]
            stops += [
                (f"h{neuron}@{first + step}", "hidden", first + step, chain.events[step])
                for step, neuron in enumerate(chain.neurons)
            ]
            if not isinstance(chain.target, Neuron):
                stops.append((f"y@{self.t + 1}", "output", self.t + 1, quote(chain.target)))
            for stop in stops:
                nodes[stop[0]] = dict(zip(("id", "kind", "position", "label"), stop, strict=True))
            for source, target, size in zip(stops, stops[1:], chain.strengths, strict=False):
                fresh = {"source": source[0], "target": target[0], "strength": size}
                edge = edges.setdefault((source[0], target[0]), fresh | {"weight": 0.0})
                edge["weight"] += chain.weight
        return {"nodes": list(nodes.values()), "edges": list(edges.values())}

    def to_json(self) -> str:
        """Write the `graph` as JSON.

        Returns
        -------
        str
            An object with "nodes" and "edges".
        """
        return json.dumps(self.graph())

    def to_dot(self) -> str:
        """Write the `graph` for Graphviz.

        Returns
        -------
        str
            The DOT source.
        """
        from satrnn.display.dot import dot

        return dot(self.graph())

    def _view(self) -> View:
        from satrnn.display.views.chains import chains_view

        return chains_view(self)


def event(neuron: int, off: bool) -> str:
    return f"h{neuron}{'-' if off else '+'}"


def strength(model: Model, weight: float) -> float:
    """That of the weight's UM pattern. A ReLU network has no UM, so there it is the plain size."""
    return abs(weight) * (2 if model.activation == "tanh" else 1)


@cached
def _links(model: Model) -> EdgeWeights:
    return EdgeWeights(model.Wh)


def unexplained_share(alpha: F64, explained: F64) -> float:
    """sum |alpha - explained| / sum |alpha|; 0 if alpha is all zero."""
    top = np.abs(alpha).max()
    return (
        float(np.abs((alpha - explained) / top).sum() / np.abs(alpha / top).sum()) if top else 0.0
    )


def search_chains(
    question: Question,
    t: int,
    linear: Linearisation,
    k: int,
    lag: int | None = None,
    threshold: float | None = None,
    effect: float | None = None,
) -> Chains:
    depth = len(linear.alpha) if lag is None else lag + 1
    gate_entry = question.convention == "exact"
    search = ChainSearch(
        _links(question.model), linear.gates, linear.entries, linear.seed, gate_entry, depth
    )
    if search.overflow_lag >= 0:
        raise RangeError(
            t"chain weights grow past float64's range at lag {search.overflow_lag}; "
            t"use {Parameter('depth', search.overflow_lag)} or less"
        )
    paths, lags, weights = np.full((k, depth), -1, np.int16), np.empty(k, np.int64), np.empty(k)
    with while_busy("seeking chains", 100 * k * (question.model.hidden + depth)):
        count, complete = search.find_heaviest(lag or 0, threshold or 0, paths, lags, weights)
    return Chains(
        t=t,
        lags=lags[:count],
        weights=weights[:count],
        alpha=linear.alpha[:depth],
        threshold=threshold,
        complete=complete,
        effect=effect,
        backend=BACKEND,
        _paths=paths[:count],
        _linear=linear,
        _question=question,
    )


def chains(
    model: Model,
    t: int,
    data: Data | None = None,
    *,
    k: int | None = None,
    depth: int = 50,
    lag: int | None = None,
    threshold: float | None = None,
    reference: Reference | None = None,
    convention: Convention = "exact",
    target: Target | None = None,
    against: Outputs | None = None,
    score: Score = "logprob",
    baseline: Baseline = "zero",
) -> Chains:
    """Find the heaviest paths from a symbol to a prediction, through one neuron at each step.

    The search is exact, and goes by the size of a chain's weight. Without a `reference`, all the
    chains of a lag sum to its gradient attribution. With one, all the chains sum to the measured
    change in the target's log-odds.

    Parameters
    ----------
    model : Model
        The network.
    t : int
        The position: the prediction made after reading symbol t.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    k : int, optional
        The most chains to find, up to 1,000,000. By default 10, or with a `threshold` 10,000.
    depth : int, default=50
        How many symbols back to look: lags 0 to ``depth - 1``.
    lag : int, optional
        Search this lag alone, whatever the `depth`.
    threshold : float, optional
        Find every chain whose weight is above this in size, up to `k` of them.
    reference : bytes, str or list of str, optional
        What stands in place of the last ``len(reference)`` symbols, up to and including ``x[t]``.
        It sets the depth, and cannot go with `convention` or `baseline`.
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

    Returns
    -------
    Chains
        A sequence of `Chain`, heaviest first, with their `coverage` of each lag and, given a
        reference, the `effect`. Its `to_json` and `to_dot` export them as a graph.

    See Also
    --------
    attribute : The sum of each lag's chains.
    circuit : The few events that carry an effect, confirmed by a rerun.

    Examples
    --------
    >>> found = satrnn.chains(satrnn.load(), 100, k=3, reference="ote>Heron Ridge</n")
    >>> round(found.effect, 1)
    12.9
    >>> found[0].lag, found[0].byte, found[0].instead_of, found[0].events[-3:]
    (16, b'm', b't', ('h8-', 'h19+', 'h78-'))
    """
    question = ask(model, data, depth, convention, target, against, score, baseline)
    question = question if reference is None else with_a_target(question, t)
    t = question.position(t)
    if k is None:
        k = 10 if threshold is None else 10_000
    step = question.data.step(t)
    if lag is not None and (lag := checks.whole("lag", lag, 0, checks.MAX_DEPTH)) > step:
        raise PositionError(
            f"lag {lag} reaches before the {question.data.unit or 'text'}: position "
            f"{question.data.where(t)} has lags 0 to {step}"
        )
    bar = None if threshold is None else checks.positive("threshold", threshold, or_zero=True)
    k = checks.whole("k", k, 1, MAX_CHAINS)
    given = None if reference is None else read_reference(question.data, t, reference)
    lags = question.data.lags(t, question.depth) if given is None else len(given)
    if given is None and lag is not None:
        lags = lag + 1
    checks.fits_in_memory(
        f"{k:,} chains over {lags} lags",
        lags * (32 * k + 64 * model.hidden),
        t"lower {Parameter('k')} or {Parameter('depth')}",
    )
    if given is None:
        linear = tangent(question, t, lags, question.path.states(t + 1 - lags, t + 1, True))
        return search_chains(question, t, linear, k, lag, bar)
    if (convention, baseline) != ("exact", "zero"):
        raise InputError(
            t"{Parameter('convention')} and {Parameter('baseline')} belong to gradients, and "
            t"cannot go with {Parameter('reference')}"
        )
    if lag is not None and lag >= lags:
        raise InputError(f"lag {lag} reaches before the reference, which has lags 0 to {lags - 1}")
    secant = Secant(contrast(question, np.array([t]), [given]))
    return search_chains(question, t, secant.linearisation(), k, lag, bar, secant.effect)
