"""A circuit as a graph. The flows into each node, and out of it, add up to its own."""

import dataclasses
from typing import Literal

import numpy as np

from satrnn._util.arrays import Mask
from satrnn._util.spelling import quote
from satrnn.attribution._chains import event, strength
from satrnn.attribution.linearisation import Secant

_OUTPUT, _REST = "y", "rest"


@dataclasses.dataclass(frozen=True, slots=True)
class Node:
    """A node in the graph of a `Circuit`.

    Attributes
    ----------
    id : str
        What edges call it: such as "x@84" or "h8@99", or "y" or "rest".
    kind : {"input", "hidden", "output", "rest"}
        A changed symbol, an event, the target, or what the circuit misses.
    position : int
        Where it is; the lag, if the circuit is for a list of positions.
    label : str
        What to show for it.
    flow : float
        The part of the effect that passes through it, in nats.
    """

    id: str
    kind: Literal["input", "hidden", "output", "rest"]
    position: int
    label: str
    flow: float


@dataclasses.dataclass(frozen=True, slots=True)
class Edge:
    """An edge in the graph of a `Circuit`.

    Attributes
    ----------
    source : str
        The `id` of the node that it leaves.
    target : str
        The `id` of the node that it enters.
    weight : float
        The flow along it, in nats.
    strength : float
        That of its pattern in the Universal Model: twice the size of the network's weight, or in
        a ReLU network the size itself.
    """

    source: str
    target: str
    weight: float
    strength: float


def graph(run: Secant, free: Mask, places: list[int], target: str) -> tuple[list[Node], list[Edge]]:
    """places[lag] is the position to show. Flows are means over the pairs."""
    pairs, model = run.contrast, run.contrast.question.model
    count, unit = len(pairs.t), strength(model, 1)
    onward, flows = run.back * run.gates / count, run.flows
    off, missed = pairs.mostly_off, pairs.effect - run.effect
    symbol = pairs.question.data.vocabulary.symbol
    nodes, edges = [], []

    def hidden(lag: int, neuron: int) -> str:
        return f"h{neuron}@{places[lag]}"

    for lag in range(len(free) - 1, -1, -1):
        members = np.flatnonzero(free[lag]).tolist()
        if (changed := pairs.changed[:, lag]).any():
            entering = (onward[:, lag] * pairs.entries[:, lag]).sum(0)
            read, instead = (
                tuple(map(symbol, np.unique(each[changed, lag]).tolist()))
                for each in (pairs.inputs, pairs.references)
            )
            label = ", not ".join(quote(s if len(s) > 1 else s[0]) for s in (read, instead))
            source = Node(f"x@{places[lag]}", "input", places[lag], label, float(entering.sum()))
            sizes = unit * np.abs(pairs.entries[changed, lag]).mean(0)
            nodes.append(source)
            edges += [
                Edge(source.id, hidden(lag, j), entering.item(j), sizes.item(j)) for j in members
            ]
        later = np.flatnonzero(free[lag - 1]).tolist() if lag else []
        links = model.Wh[later][:, members]
        passing = onward[:, lag - 1, later].T @ run.change[:, lag, members] * links
        onto = [hidden(lag - 1, i) for i in later]
        for j, weights, column in zip(members, passing.T.tolist(), links.T.tolist(), strict=True):
            name = hidden(lag, j)
            nodes.append(
                Node(name, "hidden", places[lag], event(j, off[lag, j]), flows.item(lag, j))
            )
            edges += [
                Edge(name, end, weight, unit * abs(size))
                for end, weight, size in zip(onto, weights, column, strict=True)
                if size
            ]
            if not lag:
                vote = unit * abs(run.back[:, 0, j].mean().item())
                edges.append(Edge(name, _OUTPUT, flows.item(0, j), vote))
    nodes.append(Node(_REST, "rest", places[0], "outside the circuit", missed))
    nodes.append(Node(_OUTPUT, "output", places[0], target, pairs.effect))
    return nodes, [*edges, Edge(_REST, _OUTPUT, missed, 0.0)]


def heavy_edges(edges: list[Edge], least: float) -> list[Edge]:
    """Those with so much flow, and each node's heaviest way in and way out."""
    by_weight = sorted(edges, key=lambda edge: abs(edge.weight))
    kept = {*{e.source: e for e in by_weight}.values(), *{e.target: e for e in by_weight}.values()}
    return [edge for edge in edges if edge in kept or abs(edge.weight) >= least]
