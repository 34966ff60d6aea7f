"""Chains, in sentences."""

import collections
import itertools

import numpy as np

from satrnn._util.spelling import quote
from satrnn.attribution._chains import Chain, Chains
from satrnn.core.goal import Neuron
from satrnn.display.view import Block, Paths, Plot, Series, Table, View, by_lag, percent, signed
from satrnn.display.views.paths import LEAST_SYMBOLS, Stop, paths_of

_CHAINS_SHOWN = 20


def abridged(parts: list[str], most: int) -> list[str]:
    if len(parts) <= most:
        return parts
    return [*parts[: most // 2], f"{len(parts) - most // 2 * 2} more", *parts[-(most // 2) :]]


def chain_sentence(chain: Chain, most: int) -> str:
    stops = [
        f"{event} (strength {strength:.2g}, gate {gate:.2g})"
        if step == 0
        else f"{event} ({strength:.2g}, {gate:.2g})"
        for step, (event, strength, gate) in enumerate(
            zip(chain.events, chain.strengths, chain.gates, strict=False)
        )
    ]
    first, *rest = abridged(stops, most)
    other, whole = "", "gradient"
    if chain.instead_of is not None:
        other, whole = f", in place of {quote(chain.instead_of)},", "effect"
    words = f"{quote(chain.byte)} at lag {chain.lag}{other} enters {first}"
    if rest:
        words += f", passes to {', '.join(rest)}"
    if not isinstance(chain.target, Neuron):
        words += f" and reaches {quote(chain.target)} ({chain.strengths[-1]:.2g})"
    return f"{words}: {signed(chain.weight)} nats, {_share(chain.share)} of that lag's {whole}."


def _share(share: float) -> str:
    return f"{100 * share:.0f}%" if 0.1 <= abs(share) < 100 else f"{100 * share:.2g}%"


def chain_view(chain: Chain) -> View:
    gates = Series("gate", np.arange(chain.lag + 1), chain.gates, "marked")
    plot = Plot("Gates along the chain", "steps after the input", "gate", [gates])
    return View(f"Chain {chain.neurons}", [chain_sentence(chain, chain.lag + 1)], [plot])


def _paths(chains: Chains, read: list[str]) -> Paths:
    stops: dict[str, Stop] = {}
    flows: dict[tuple[str, str], float] = collections.defaultdict(float)
    for chain in chains[:_CHAINS_SHOWN]:
        route = [Stop(f"x@{chain.lag}", "input", chain.lag, "")]
        route += [
            Stop(f"{event}@{chain.lag - step}", "hidden", chain.lag - step, event)
            for step, event in enumerate(chain.events)
        ]
        route.append(Stop("y", "output", 0, ""))
        stops |= {stop.id: stop for stop in route}
        for source, following in itertools.pairwise(route):
            flows[source.id, following.id] += chain.weight
    target = chains[0].target
    output = f"h{target.neuron}" if isinstance(target, Neuron) else quote(target)
    reach = max(stop.lag for stop in stops.values()) + 1
    links = [(*ends, weight) for ends, weight in flows.items()]
    neurons = {j for chain in chains[:_CHAINS_SHOWN] for j in chain.neurons}
    return paths_of(
        list(stops.values()), links, read[: max(reach, LEAST_SYMBOLS)], output, len(neurons)
    )


def chains_view(chains: Chains) -> View:
    rows = [
        [
            signed(c.weight),
            _share(c.share),
            c.lag,
            quote(c.byte),
            " ".join(abridged([*c.events], 10)),
        ]
        for c in chains[:_CHAINS_SHOWN]
    ]
    headings = ["weight", "of its lag", "lag", f"<{chains._question.data.noun}", "<events"]
    blocks: list[Block] = [Table(headings, rows)]
    if len(chains) > len(rows):
        blocks.append(f"The other {len(chains) - len(rows):,} are not shown.")
    if chains.threshold is not None and not chains.complete:
        blocks.append(
            f"This list is cut short: more than these {len(chains):,} are above the threshold of "
            f"{chains.threshold:g}. Raise it, or k."
        )
    if chains.effect is None:
        blocks.append(f"They leave {percent(chains.unexplained)} of the gradient unexplained.")
    else:
        blocks.append(
            f"They add up to {signed(chains.weights.sum())} nats. All the chains add up to the "
            f"measured effect, {signed(chains.effect)}."
        )
    lags = np.arange(len(chains.alpha))
    totals = [
        Series("all chains", lags, chains.alpha, "bars"),
        Series("these", lags, chains.explained, "points"),
    ]
    read, shares = by_lag(chains._question.data.context(chains.t, len(lags))), chains.coverage
    plots = [
        Plot("Signed sum", "lag", "nats", totals, symbols=read),
        Plot(
            "Share of the absolute mass",
            "lag",
            "share",
            [Series("", lags, shares, "bars")],
            symbols=read,
        ),
    ]
    if rows:
        plots.insert(0, Plot("The chains", "", "", paths=_paths(chains, read)))
    else:
        blocks = ["No chain has a weight above zero, or above the threshold."]
    title = f"The {len(chains):,} heaviest chains" if len(chains) > 1 else "The heaviest chain"
    return View(f"{title} into position {chains.where}", blocks, plots)
