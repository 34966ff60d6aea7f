"""The gradient's account of a prediction."""

from collections.abc import Mapping

import numpy as np

from satrnn._util.arrays import strongest
from satrnn._util.spelling import printable, quote
from satrnn.causal.derivatives import Derivatives
from satrnn.causal.flip_tree import Branch
from satrnn.display.view import (
    Block,
    Plot,
    Series,
    Table,
    View,
    by_lag,
    percent,
    probability,
    signed,
)
from satrnn.display.views.attribution import score_name
from satrnn.display.views.chains import abridged, chain_sentence

_EVENTS_SHOWN = 4


def named(event: str, neuron: int, names: Mapping[int, str]) -> str:
    return f"{event} [{printable(names[neuron])}]" if neuron in names else event


def _branch(branch: Branch, names: Mapping[int, str]) -> list[object]:
    route = " <- ".join(f"{link.event} ({link.push:+.2g})" for link in branch.route)
    event = named(branch.event, branch.neuron, names)
    return [event, signed(branch.bits), f"{branch.input_weight:+.2g}", route or "none"]


def _erasures(d: Derivatives) -> Block:
    data = d._question.data
    rows = [
        [lag, quote(d.context[-1 - lag]), signed(d.effect[lag]), signed(d.alpha[lag])]
        for lag in strongest(d.effect, 4)
    ]
    if not rows:
        return f"Erasing any one of these {data.noun}s changes nothing."
    title = f"Erasing one {data.noun} lowers {score_name(d.target, d.against, 'logprob', data)} by:"
    return Table(["lag", f"<{data.noun}", "measured", "by gradient"], rows, title)


def gradient_blocks(d: Derivatives) -> list[Block]:
    blocks = [_erasures(d)]
    if d.active:
        on = [named(f"h{j}+", j, d.names) for j in d.active]
        blocks.append(f"These events hold: {', '.join(abridged(on, 8))}.")
    blocks += [f"The input {chain_sentence(chain, _EVENTS_SHOWN)}" for chain in d.chains]
    if d.tree:
        headings = ["<event", "bits", "input's push", "<strongest source at t-1, t-2, t-3 (push)"]
        rows = [_branch(branch, d.names) for branch in d.tree]
        is_tanh = d._question.model.activation == "tanh"
        change = "Flipping one event" if is_tanh else "Silencing one neuron"
        blocks.append(Table(headings, rows, f"{change} in the readout costs:"))
    if d.blind:
        blocks.append(
            "Gradients are blind here: they show under 1% of the largest measured effect."
        )
    if not d.chains:
        return [*blocks, "No chain carries any gradient."]
    return [*blocks, f"These chains leave {percent(d.unexplained, 0)} of the gradient unexplained."]


def gradient_plots(d: Derivatives) -> list[Plot]:
    lags, symbols = np.arange(len(d.context)), by_lag(d.context)
    return [
        Plot(title, "lag", "nats", [Series("", lags, values, "bars")], symbols=symbols)
        for title, values in [("Effect of erasing", d.effect), ("Gradient's estimate", d.alpha)]
    ]


def prediction(d: Derivatives) -> str:
    chance = probability(d.probability)
    return f"At position {d.where} the model gives {quote(d.target)} probability {chance}."


def rivals(d: Derivatives) -> list[str]:
    each = [f"{quote(rival)} ({probability(chance)})" for rival, chance in d.rivals]
    if each and d.rivals[0][1] > d.probability:
        return [f"It prefers {each[0]}{'; next come ' * (len(each) > 1)}{', '.join(each[1:])}."]
    return [f"Its {'rivals are' if len(each) > 1 else 'rival is'} {', '.join(each)}."] * bool(each)


def chaos(d: Derivatives) -> list[str]:
    return [
        f"The model is chaotic on this text (Lyapunov exponent {d.lyapunov:+.2f}): other "
        "rounding can give other states, and so another explanation."
    ] * d.chaotic


def derivatives_view(d: Derivatives) -> View:
    return View(prediction(d), [*rivals(d), *gradient_blocks(d), *chaos(d)], gradient_plots(d))
