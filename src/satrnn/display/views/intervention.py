"""Interventions and faithfulness."""

import numpy as np

from satrnn._util.arrays import strongest
from satrnn._util.spelling import quote
from satrnn.causal._faithfulness import Faithfulness
from satrnn.causal._intervene import Intervention
from satrnn.display.view import (
    Block,
    Plot,
    Series,
    Table,
    View,
    agreement,
    counted,
    probability,
    signed,
)
from satrnn.display.views.attribution import score_name


def intervention_view(result: Intervention) -> View:
    data = result._data
    targets = data.targets[result.positions]
    rows = [
        [
            data.where(result.positions[i]),
            quote(data.outputs.symbol(targets[i]) if result.target is None else result.target),
            probability(2 ** -result.bits_before[i]),
            probability(2 ** -result.bits[i]),
            signed(result.effect[i]),
            result.sign_changes[i],
        ]
        for i in strongest(result.effect, 8)
    ]
    blocks: list[Block] = [
        f"The chosen predictions cost {result.bpc_before:.4g} bpc before and "
        f"{result.bpc:.4g} after. The effect is the drop in "
        f"{score_name(result.target, result.against, 'logprob', data)}."
    ]
    if result.late_edits:
        why = f"An edit reaches only its own and later positions of its {data.unit}"
        if not data.unit:
            last = result.positions.max()
            why = (
                f"The last scored position is {last}, and an edit reaches only its own and "
                "later ones"
            )
        blocks.append(f"{why}: {counted(result.late_edits, 'edit')} came too late to matter.")
    elif not rows:
        blocks.append("The edits leave those scores exactly as they were.")
    if rows:
        headings = ["position", "<target", "P before", "P after", "effect", "signs changed"]
        blocks.append(Table(headings, rows, "The largest changes"))
    signs = Series("", result.positions, result.sign_changes, "points")
    effects = Series("", result.positions, result.effect, "points")
    plots = [
        Plot("Effect: the drop in the score", "position", "nats", [effects], has_zero_line=True),
        Plot("Spread through the state", "position", "signs changed", [signs]),
    ]
    return View("Intervention", blocks, plots)


def faithfulness_view(result: Faithfulness) -> View:
    curves = {
        "erased": (result.deletion, result.random_deletion),
        "kept": (result.sufficiency, result.random_sufficiency),
    }
    k = np.arange(len(result.deletion))
    shown = [*(count for count in (0, 1, 2, 5, 10, 20) if count < k[-1]), k[-1]]
    columns = [curve for pair in curves.values() for curve in pair]
    rows = [[count, *(f"{curve[count]:.3g}" for curve in columns)] for count in shown]
    blocks: list[Block] = [
        Table(["k", "top k erased", "random k", "only top k kept", "random k"], rows, "Mean score"),
        "A faithful order scores below its control when erased, and above it when kept.",
        *agreement("This order and that of occlusion", result.agreement),
    ]
    plots = [
        Plot(
            f"Top k symbols {name}",
            "k",
            "mean score",
            [Series(result.method, k, own), Series("random order", k, control, "control")],
        )
        for name, (own, control) in curves.items()
    ]
    title = f"Faithfulness of {result.method} at {counted(len(result.positions), 'position')}"
    return View(title, blocks, plots)
