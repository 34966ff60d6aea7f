"""Contrasts: circuits and patching."""

import itertools
import math
from collections.abc import Mapping

import numpy as np

from satrnn._util.arrays import strongest
from satrnn._util.spelling import Symbols, quote, quote_run
from satrnn.attribution._chains import Chain
from satrnn.causal._circuit import Carrier, Circuit
from satrnn.causal._explain import MAIN_NEURONS
from satrnn.causal._patching import Patching
from satrnn.causal.graph import graph
from satrnn.causal.rules import Rule
from satrnn.core.encoded import Encoded
from satrnn.core.goal import Neuron
from satrnn.display.view import (
    Block,
    Paths,
    Plot,
    Table,
    View,
    by_lag,
    counted,
    percent,
    probability,
    runs,
    spans,
)
from satrnn.display.views.attribution import neuron_heatmap
from satrnn.display.views.chains import abridged
from satrnn.display.views.derivatives import named
from satrnn.display.views.paths import LEAST_SYMBOLS, MOST_NEURONS, Stop, paths_of
from satrnn.display.views.rules import rule_words

_SHOWN_IF_WIDE, _MOST_BESIDE_EARLIER = 4, 6
_LEAST_CHAIN = 0.01  # of the effect
_STOPS_SHOWN = 5
_MOST_LISTED = 30


def _words(symbols: Symbols) -> str:
    if len(symbols) > 24:
        return f"{_words(symbols[:10])}...{_words(symbols[-10:])}"
    return quote_run(symbols)


def _swap(found: Circuit | Patching) -> str:
    """The part in which the references differ."""
    if len(found.positions) > 1:
        return "the references in place"
    actual, other = found.actual[0], found.references[0]
    if not (differing := [i for i in range(len(actual)) if actual[i] != other[i]]):
        return "a reference that changes nothing"
    part = slice(differing[0], differing[-1] + 1)
    last, first = len(actual) - part.stop, len(actual) - 1 - part.start
    lags = f"lag {first}" if first == last else f"lags {last} to {first}"
    return f"{_words(other[part])} in place of {_words(actual[part])} at {lags}"


def _where(found: Circuit | Patching, data: Encoded) -> str:
    if len(found.positions) > 1:
        return f"{len(found.positions):,} positions"
    return f"position {data.where(int(found.positions[0]))}"


def _share(share: float) -> str:
    return f"{100 * share:z.0f}%"


def _chain_line(chain: Chain) -> str:
    """A neuron that passes it to itself is named once."""
    stops: list[str] = []
    for step, event in enumerate(chain.events):
        if not step or event != chain.events[step - 1]:
            stops.append(f"{event} ({chain.strengths[step]:.2g})")
        elif not stops[-1].endswith(" held"):
            stops[-1] += " held"
    end = f"{quote(chain.target)} ({chain.strengths[-1]:.2g})"
    return " -> ".join([quote(chain.byte), *abridged(stops, _STOPS_SHOWN), end])


def _places(c: Circuit, carrier: Carrier) -> str:
    """Where the neuron has the sign that its row shows, and then where it has the other."""
    off, is_off = c._run.contrast.mostly_off[:, carrier.neuron], carrier.event.endswith("-")
    same = {place for lag, place in enumerate(c._places) if off[lag] == is_off}
    usual = [place for place in carrier.positions if place in same]
    if not (other := [place for place in carrier.positions if place not in same]):
        return spans(usual)
    if len(runs(usual)) + len(runs(other)) > 3:
        return f"{spans(carrier.positions)}; both signs"
    return f"{spans(usual)}; {'+' if is_off else '-'} at {spans(other)}"


def _control(c: Circuit) -> str:
    if math.isnan(c.random_lost) or len(c.events) == c.candidates:
        return ""
    doubt = ""
    if abs(c.random_recovered - 1) <= 1 - c.recovered / 2:
        doubt = ", so that does not set the circuit apart"
    elif c.random_lost >= c.lost / 2 > 0:
        doubt = ", so only the recovery sets the circuit apart"
    return (
        f" As many random events recover {_share(c.random_recovered)}, and without them "
        f"{_share(c.random_lost)} is lost{doubt}."
    )


def _get_names(c: Circuit) -> dict[int, str]:
    return {j: name for j, name in enumerate(c._run.contrast.question.model.names or ()) if name}


def _neurons(c: Circuit, rules: Mapping[int, Rule] | None) -> Table:
    names = _get_names(c)
    most, few = (_MOST_LISTED, MAIN_NEURONS) if rules is None else (MAIN_NEURONS, _SHOWN_IF_WIDE)
    most = most if rules is None or c.earlier is None else _MOST_BESIDE_EARLIER
    shown = c.neurons if len(c.neurons) <= most else c.neurons[:few]
    headings = ["<neuron", "<lags" if c._by_lag else "<positions", "carries"]
    rows = [[named(n.event, n.neuron, names), _places(c, n), _share(n.share)] for n in shown]
    if rules and any(n.neuron in rules for n in shown):
        headings.append("<what it responds to (precision, recall)")
        for row, n in zip(rows, shown, strict=True):
            rule = rules.get(n.neuron)
            row.append(
                "no short rule"
                if rule is None
                else f"{rule_words(rule)} ({percent(rule.precision, 0)}, {percent(rule.recall, 0)})"
            )
    wide = f"The circuit is too wide to list. Its main {len(shown)} neurons are:"
    return Table(headings, rows, wide * (len(shown) < len(c.neurons)))


def _summarize_circuit(c: Circuit) -> list[str]:
    lead, target = f"With {_swap(c)}", "target" if c.target is None else quote(c.target)
    against = "" if c.against is None else f" against {quote(c.against)}"
    if not c.events:
        return [f"{lead}, the odds of {target}{against} change too little to explain."]
    mean = "the mean " * (len(c.positions) > 1)
    moves = "falls" if c.reference_probability < c.probability else "rises"
    odds = f"its log-odds{against}"
    return [
        f"{lead}, {mean}P({target}) {moves} to {probability(c.reference_probability)}, and {odds} "
        f"{'fall' if c.effect > 0 else 'rise'} by {abs(c.effect):.2f} nats.",
        f"A circuit of {len(c.events):,} of the {counted(c.candidates, 'event')} since then, in "
        f"{counted(len(c.neurons), 'neuron')}, recovers {_share(c.recovered)} of that effect, and "
        f"without it {_share(c.lost)} is lost.{_control(c)}",
    ]


def _list_chains(c: Circuit) -> list[Block]:
    heavy = [chain for chain in c.chains if abs(chain.weight / c.effect) >= _LEAST_CHAIN]
    if not heavy:
        return ["No single chain through it carries 1% of the effect."] * bool(c.chains)
    rows = [[_share(chain.weight / c.effect), _chain_line(chain)] for chain in heavy]
    headings = ["carries", "<heaviest chains, with the strength of the pattern into each event"]
    return [Table(headings, rows)]


def _introduce_earlier(data: Encoded) -> str:
    return f"What the recurrence carries shows in the strongest earlier {data.noun}."


def circuit_blocks(c: Circuit, rules: Mapping[int, Rule] | None = None) -> list[Block]:
    """With `rules`, it is kept short for an explanation."""
    blocks: list[Block] = [*_summarize_circuit(c)]
    if c.events:
        blocks.append(_neurons(c, rules))
    if c.earlier is None:
        return [*blocks, *_list_chains(c)]
    introduction = _introduce_earlier(c._run.contrast.question.data)
    if rules is None:
        return [*blocks, *_list_chains(c), introduction, *circuit_blocks(c.earlier)]
    # At lag 0 each chain is a single neuron, so the chains would repeat the table.
    effect, *confirmation = _summarize_circuit(c.earlier)
    blocks += [f"{introduction} {effect}", *confirmation]
    if main := c.earlier.neurons[:_SHOWN_IF_WIDE]:
        names = _get_names(c)
        shares = (f"{named(n.event, n.neuron, names)} {_share(n.share)}" for n in main)
        blocks.append(f"Carrying most: {', '.join(shares)}.")
    return blocks


def _read(found: Circuit | Patching) -> list[str]:
    """By lag, the actual symbols: those that all the pairs share, and a dot for the others."""
    columns = itertools.zip_longest(*map(by_lag, found.actual))
    return [column[0] if len(set(column)) == 1 else "·" for column in columns]


def circuit_paths(c: Circuit) -> Paths:
    read, lags = _read(c), {place: lag for lag, place in enumerate(c._places)}
    drawn = np.zeros_like(c._free[0])
    drawn[[carrier.neuron for carrier in c.neurons[:MOST_NEURONS]]] = True
    nodes, edges = graph(c._run, c._free & drawn, c._places, "")
    stops = [Stop(node.id, node.kind, lags[node.position], node.label) for node in nodes]
    flows = [(edge.source, edge.target, edge.weight) for edge in edges]
    if len(c.positions) == 1:  # the text before the reference helps to read it
        data, t = c._run.contrast.question.data, int(c.positions[0])
        read = by_lag(data.context(t, data.lags(t, max(len(read) + 2, LEAST_SYMBOLS))))
    output = "target" if c.target is None else quote(c.target)
    return paths_of(stops, flows, read, output, len(c.neurons))


def circuit_plots(c: Circuit) -> list[Plot]:
    return [
        Plot(f"The circuit, with {_swap(each)}", "", "", paths=circuit_paths(each))
        for each in (c, c.earlier)
        if each is not None and each.events
    ]


def circuit_view(c: Circuit) -> View:
    target = "the targets" if c.target is None else quote(c.target)
    where = _where(c, c._run.contrast.question.data)
    title = f"The circuit for {target} at {where}, where P is {probability(c.probability)}"
    return View(title, circuit_blocks(c), circuit_plots(c))


def patching_view(p: Patching) -> View:
    model, data = p._question.model, p._question.data
    if isinstance(p.target, Neuron):
        score = f"the pre-activation of h{p.target.neuron}"
    else:
        score = f"the log-odds of {'the target' if p.target is None else quote(p.target)}"
        score += "" if p.against is None else f" against {quote(p.against)}"
    events = [divmod(index, model.hidden) for index in strongest(p.effect.ravel(), 10)]
    rows = [[model.label(j), lag, f"{p.effect[lag, j]:+.3g}"] for lag, j in events]
    blocks: list[Block] = [
        f"With {_swap(p)}, the whole effect on {score} is {p.whole:+z.3g}.",
        Table(["<neuron", "lag", "gain"], rows, "One actual state, put into the reference run:")
        if rows
        else "No single state changes the score.",
    ]
    plots = neuron_heatmap(
        f"Each state patched alone, with {_swap(p)}", p.effect, "gain (nats)", _read(p)
    )
    if p.earlier is not None:
        earlier = patching_view(p.earlier)
        blocks += [_introduce_earlier(data), *earlier.blocks]
        plots += earlier.plots
    return View(f"Patching at {_where(p, data)}", blocks, plots)
