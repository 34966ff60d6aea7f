"""`circuit`: the few events that carry an effect."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import json
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from satrnn._kernels import BACKEND
from satrnn._util import checks
from satrnn._util.arrays import Indices, Mask
from satrnn._util.errors import InputError
from satrnn._util.messages import Parameter
from satrnn._util.progress import watched
from satrnn._util.spelling import Symbols, quote
from satrnn.attribution._chains import Chain, event, search_chains
from satrnn.attribution.contrast import Contrast, Reference, asked_contrast
from satrnn.attribution.default_reference import CLEAR_EFFECT
from satrnn.attribution.linearisation import Secant
from satrnn.attribution.question import ask
from satrnn.causal.graph import Edge, Node, graph, heavy_edges
from satrnn.causal.search import smallest_circuit
from satrnn.core._model import Model
from satrnn.core.constancy import measure_state_range
from satrnn.core.encoding import Data
from satrnn.core.goal import NEURON, Named, Outputs
from satrnn.core.positions import Positions, is_single
from satrnn.core.result import Result, plain

if TYPE_CHECKING:
    from satrnn.display.view import View

# Whether a random set cuts the circuit is all or nothing, so `lost` needs more of them.
_RANDOM_SETS, _RECOVERING_SETS = 31, 7


@dataclasses.dataclass(frozen=True)
class Carrier:
    """One neuron of a `Circuit`.

    Attributes
    ----------
    neuron : int
        Its index.
    event : str
        The neuron with its sign, such as "h8-", where its flow is largest.
    positions : tuple of int
        Where it is in the circuit; lags, if the circuit is for a list of positions.
    share : float
        That largest flow, over the effect.
    """

    neuron: int
    event: str
    positions: tuple[int, ...]
    share: float


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Circuit(Result):
    """The few events that carry an effect, as `circuit` returns them.

    An event is one neuron at one position. Effects and probabilities are means over the pairs of
    runs. An effect under 0.1 nats gets no events, and NaN for the four shares.

    Attributes
    ----------
    positions : ndarray of int, of shape (n_pairs,)
        The position of each pair of runs.
    actual : list of bytes, or of tuple of str
        For each pair, the last symbols up to that position.
    references : list of bytes, or of tuple of str
        For each pair, what stands in their place.
    target : bytes, str, tuple or None
        What was scored; None if each position has its own, and they differ.
    against : bytes, str, tuple or None
        What the target was contrasted with.
    probability : float
        The target's probability in the actual run.
    reference_probability : float
        The same in the reference run.
    effect : float
        The actual run's score less the reference's, in nats of log-odds.
    events : list of tuple of int
        The circuit, as (position, neuron); for a list of positions, as (lag, neuron).
    candidates : int
        How many events there were to choose from.
    recovered : float
        The share of the effect that a rerun keeps with every other state held at the reference's.
    lost : float
        The share that goes when only these events are held.
    random_recovered : float
        The control for `recovered`: the median of random sets with as many events at each step,
        among the neurons whose states vary by over a tenth.
    random_lost : float
        The same control for `lost`.
    neurons : tuple of Carrier
        The circuit by neuron, in descending order of ``abs(share)``.
    chains : tuple of Chain
        The heaviest secant chains that stay inside it, if there is one pair.
    earlier : Circuit or None
        Where the default reference replaces the current symbol: the circuit for the strongest
        earlier one, which is what the recurrence carries.
    backend : str
        The kernels that computed it: "baseline", "avx2" or "avx512".
    """

    positions: Indices
    actual: list[Symbols]
    references: list[Symbols]
    target: Named | None
    against: Named | None
    probability: float
    reference_probability: float
    effect: float
    events: list[tuple[int, int]]
    candidates: int
    recovered: float
    lost: float
    random_recovered: float
    random_lost: float
    neurons: tuple[Carrier, ...]
    chains: tuple[Chain, ...]
    earlier: Circuit | None
    backend: str
    _run: Secant
    _free: Mask
    _places: list[int]  # [lag]: what `events` calls it
    _by_lag: bool

    _derived = ("nodes", "edges")

    @functools.cached_property
    def _graph(self) -> tuple[list[Node], list[Edge]]:
        target = "each one's target" if self.target is None else quote(self.target)
        return graph(self._run, self._free, self._places, target)

    @property
    def nodes(self) -> list[Node]:
        """The graph's list of `Node`: changed symbols, events, the rest and the output."""
        return self._graph[0]

    @property
    def edges(self) -> list[Edge]:
        """The graph's list of `Edge`. The flows into an event, and out of it, sum to its own."""
        return self._graph[1]

    def graph(self, least: float = 0.0) -> dict[str, list[dict[str, Any]]]:
        """List the nodes and the heavier edges in JSON's types.

        Parameters
        ----------
        least : float, default=0.0
            Leave out edges that carry less than this share of the effect. Every node keeps its
            heaviest way in and out.

        Returns
        -------
        dict
            Its "nodes" and "edges" are lists of dicts, with the fields of `Node` and `Edge`.
        """
        bar = checks.positive("least", least, or_zero=True) * abs(self.effect)
        return {"nodes": plain(self.nodes), "edges": plain(heavy_edges(self.edges, bar))}

    def to_json(self, least: float = 0.0) -> str:
        """Write the `graph` as JSON.

        Parameters
        ----------
        least : float, default=0.0
            Leave out edges that carry less than this share of the effect. Every node keeps its
            heaviest way in and out.

        Returns
        -------
        str
            An object with "nodes" and "edges".
        """
        return json.dumps(self.graph(least))

    def to_dot(self, least: float = 0.02) -> str:
        """Write the `graph` for Graphviz.

        Parameters
        ----------
        least : float, default=0.02
            Leave out edges that carry less than this share of the effect. Every node keeps its
            heaviest way in and out.

        Returns
        -------
        str
            The DOT source.
        """
        from satrnn.display.dot import dot

        return dot(self.graph(least))

    def _view(self) -> View:
        from satrnn.display.views.circuits import circuit_view

        return circuit_view(self)


@watched("seeking the circuit")
def circuit(
    model: Model,
    t: int | Positions,
    data: Data | None = None,
    *,
    reference: Reference | Iterable[Reference] | None = None,
    recover: float = 0.9,
    target: Outputs | None = None,
    against: Outputs | None = None,
    k: int = 3,
    seed: int = 0,
) -> Circuit:
    """Find the few events that carry the effect of some symbols on a prediction.

    An event is one neuron at one position. The effect is the actual run's score less that of a
    reference run, and the score is the log-odds of the target against all other outputs, or
    against `against`. The result is the smallest set found, confirmed by a rerun; it need not be
    the smallest or the only one. With a list of positions, a single circuit serves all the pairs
    of runs, by lag.

    Parameters
    ----------
    model : Model
        The network.
    t : int, list of int, mask, range or slice
        The position: the prediction made after reading symbol t. Several are taken together.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    reference : bytes, str, list of str, or a list of those, optional
        What stands in place of the last ``len(reference)`` symbols, up to and including ``x[t]``.
        For several positions, give one or one for each. By default the symbol that supplies the
        most evidence is replaced, if possible by one that changes the model's choice.
    recover : float, default=0.9
        Above 0, and at most 1. The circuit's effect is within ``1 - recover`` of the real one,
        on both sides: by default from 90% to 110% of it.
    target : str, bytes or set, optional
        What is scored: a symbol or label, or a set of them whose probabilities add. By default
        the position's own target: the next symbol, or its label.
    against : str, bytes or set, optional
        An output, or a set of them. The question is then why the target rather than that.
    k : int, default=3
        How many of the circuit's heaviest chains to list.
    seed : int, default=0
        Fixes every random choice.

    Returns
    -------
    Circuit
        Its `events`, `neurons` and `chains`; the `effect`; the shares `recovered` and `lost`, with
        their random controls; and a graph of `nodes` and `edges`, for `to_json` and `to_dot`.

    See Also
    --------
    explain : The evidence, the circuit and its neurons' rules, in words.
    patching : What each state is worth alone.

    Examples
    --------
    Three neurons carry the difference between ``<name>`` and ``<note>`` to the closing tag:

    >>> found = satrnn.circuit(satrnn.load(), 100, reference="ote>Heron Ridge</n")
    >>> [carrier.event for carrier in found.neurons]
    ['h8-', 'h19+', 'h78-']
    >>> round(found.effect, 1), round(found.recovered, 2)
    (12.9, 0.94)
    """
    question = ask(model, data, target=target, against=against)
    if question.aim.kind == NEURON:
        raise InputError("circuit explains an output; for a neuron use patching or chains")
    if (recover := checks.positive("recover", recover)) > 1:
        raise InputError(
            t"{Parameter('recover')} is a share of the effect, and so at most 1, not {recover:g}"
        )
    k, seed = checks.whole("k", k, 1, 1000), checks.whole("seed", seed, 0)
    contrasts = asked_contrast(question, t, reference, seed)
    return find_circuit(contrasts, recover, k, seed, by_lag=not is_single(t))


def find_circuit(
    contrasts: list[Contrast],
    recover: float,
    k: int,
    seed: int,
    by_lag: bool = False,
    quick: bool = False,
) -> Circuit:
    """A second contrast gives `earlier`. A `quick` one is not polished, and has no controls."""
    pairs, *others = contrasts
    question, own, (_, lags, hidden) = pairs.question, pairs.own, pairs.h.shape
    places = [lag if by_lag else int(pairs.t[0]) - lag for lag in range(lags)]
    shares, chains = [math.nan] * 4, []
    if abs(pairs.effect) >= CLEAR_EFFECT:
        free, run = smallest_circuit(pairs, recover, seed, effort=0 if quick else 1)
        shares[:2] = run.effect / pairs.effect, 1 - _kept(pairs, ~free)
        if not quick:
            controls = _random_sets(pairs, free, seed)
            shares[2] = float(np.median([_kept(pairs, c) for c in controls[:_RECOVERING_SETS]]))
            shares[3] = 1 - float(np.median([_kept(pairs, ~c) for c in controls]))
        if len(pairs.t) == 1:
            chains = list(search_chains(question, int(pairs.t[0]), run.linearisation(), k))
    else:
        run = Secant(pairs, free := np.zeros((lags, hidden), bool))
    z, h = (
        np.vstack([pairs.z[:, :1], pairs.z0[:, :1]]),
        np.vstack([pairs.h[:, :1], pairs.h0[:, :1]]),
    )
    chances = np.exp(pairs.scores(z, h, question.aim.as_probability())).reshape(2, -1).mean(1)
    return Circuit(
        positions=pairs.t,
        actual=pairs.spelled(pairs.inputs),
        references=pairs.spelled(pairs.references),
        target=question.aim.outputs(question.model, own),
        against=question.aim.rival(question.model),
        probability=chances.item(0),
        reference_probability=chances.item(1),
        effect=pairs.effect,
        events=sorted((places[lag], j) for lag, j in np.argwhere(free).tolist()),
        candidates=pairs.reach * hidden,
        recovered=shares[0],
        lost=shares[1],
        random_recovered=shares[2],
        random_lost=shares[3],
        neurons=_carriers(run, free, places),
        chains=tuple(chains),
        earlier=find_circuit(others, recover, k, seed, by_lag, quick) if others else None,
        backend=BACKEND,
        _run=run,
        _free=free,
        _places=places,
        _by_lag=by_lag,
    )


def _random_sets(pairs: Contrast, free: Mask, seed: int) -> Mask:
    """Neurons that barely vary seldom carry anything, so drawing them would flatter the circuit."""
    drawn = free.any(0) | ~measure_state_range(pairs.question.path, pairs.t[:1]).is_narrow
    sets = np.tile(free, (_RANDOM_SETS, 1, 1))
    sets[..., drawn] = np.random.default_rng(seed).permuted(sets[..., drawn], axis=2)
    return sets


def _kept(pairs: Contrast, free: Mask) -> float:
    """The share of the effect that is left when only these events may leave the reference."""
    return (float(pairs.scores(*pairs.masked(free)).mean()) - pairs.reference_score) / pairs.effect


def _carriers(run: Secant, free: Mask, places: list[int]) -> tuple[Carrier, ...]:
    pairs, flows, off = run.contrast, run.flows, run.contrast.mostly_off
    found = []
    members, sizes = np.flatnonzero(free.any(0)), np.abs(flows)
    peaks, inside = np.where(free, sizes, -1).argmax(0).tolist(), free.T.tolist()
    for j in members.tolist():
        peak, when = peaks[j], tuple(sorted(itertools.compress(places, inside[j])))
        found.append(Carrier(j, event(j, off[peak, j]), when, flows.item(peak, j) / pairs.effect))
    return tuple(sorted(found, key=lambda carrier: -abs(carrier.share)))
