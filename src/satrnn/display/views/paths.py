"""A graph of events, laid out over the text."""

from collections.abc import Sequence
from typing import NamedTuple

from satrnn.display.view import Paths

MOST_NEURONS, _MOST_LINKS = 12, 70
LEAST_SYMBOLS = 10


class Stop(NamedTuple):
    id: str
    kind: str  # as in a circuit's `Node`
    lag: int
    label: str  # of a hidden one: its event, as in h8+


def paths_of(
    stops: Sequence[Stop],
    flows: Sequence[tuple[str, str, float]],
    read: Sequence[str],
    output: str,
    neurons_in_all: int,
) -> Paths:
    """`read` has the symbols by lag. Where there is too much to draw, the heaviest part is kept."""
    neuron_of = {stop.id: int(stop.label[1:-1]) for stop in stops if stop.kind == "hidden"}
    carried = dict.fromkeys(neuron_of.values(), 0.0)
    for source, _, weight in flows:
        if source in neuron_of:
            carried[neuron_of[source]] += abs(weight)
    kept = sorted(carried, key=carried.__getitem__, reverse=True)[:MOST_NEURONS]
    hidden = [stop for stop in stops if neuron_of.get(stop.id) in kept]
    # Those that act last stand lowest, so that paths run down to the prediction.
    latest = {neuron_of[s.id]: s.lag for s in sorted(hidden, key=lambda stop: -stop.lag)}
    earliest = {neuron_of[s.id]: s.lag for s in sorted(hidden, key=lambda stop: stop.lag)}
    neurons = sorted(kept, key=lambda j: (earliest[j] + latest[j], j))
    last = len(read) - 1
    places = {stop.id: (last - stop.lag, neurons.index(neuron_of[stop.id])) for stop in hidden}
    events = [(*places[stop.id], stop.label.endswith("+")) for stop in hidden]
    places |= {stop.id: (last - stop.lag, -1) for stop in stops if stop.kind == "input"}
    places |= {stop.id: (last + 1, -1) for stop in stops if stop.kind == "output"}
    links = [(*places[a], *places[b], w) for a, b, w in flows if w and a in places and b in places]
    heaviest = sorted(links, key=lambda link: abs(link[-1]))[-_MOST_LINKS:]
    note = ""
    if len(kept) < neurons_in_all:
        note = f"These are the main {len(kept)} of {neurons_in_all} neurons."
    elif len(heaviest) < len(links):
        note = f"Only the {len(heaviest)} heaviest links are drawn."
    return Paths(read[::-1], output, neurons, events, heaviest, note)
