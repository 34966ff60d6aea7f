import numpy as np

from satrnn._util.arrays import strongest
from satrnn._util.spelling import quote
from satrnn.boolean._assess import Assessment
from satrnn.boolean._attractors import Attractors
from satrnn.boolean._cascades import Cascades
from satrnn.boolean._influence import Influence, Sensitivity
from satrnn.boolean._lyapunov import Lyapunov
from satrnn.boolean._margins import EDGES, Margins
from satrnn.boolean._run import BooleanRun
from satrnn.display.view import (
    Block,
    Plot,
    Series,
    Table,
    View,
    counted,
    decimals,
    number,
    percent,
    sampling,
)


def boolean_run_view(run: BooleanRun) -> View:
    shown = run.signs[:2000] if run.signs.ndim == 2 else run.signs[0, :2000]
    states = counted(run.distinct_states, "distinct state")
    line = f"{states}; {run.flips_per_step:.3g} bits flip in a step."
    cost = [f"The predictions cost {run.bpc:.5g} bpc."] if run.bits.size else []
    plot = Plot(
        f"The first {len(shown):,} states", "position", "neuron", image=shown.T, scale="sign"
    )
    return View("Sign-only run", [line, *cost], [plot])


def margins_view(m: Margins) -> View:
    blocks: list[Block] = [
        Table(["<run", "bpc"], [[name, decimals(cost, 4)] for name, cost in m.bpc.items()]),
        f"The mean margin |z| is {number(m.mean_margin)}; {percent(m.below_one)} are below 1 and "
        f"{percent(m.below_tenth)} below 0.1.",
        f"Reading signs for the previous state moves z by {number(m.mean_shift)} (at most "
        f"{number(m.max_shift)}) and changes {percent(m.changed, 2)} of the next signs; "
        f"{percent(m.certified)} provably cannot change. Left to run, the automaton has the tanh "
        f"run's sign on {percent(m.agreement)} of bits, where chance gives "
        f"{percent(m.chance_agreement)}.",
        "A network is Boolean only if its margins dwarf those moves and signs keep its cost.",
    ]
    shares = Series("", EDGES, np.cumsum(m.histogram)[:-1] / m.histogram.sum())
    return View("Margins", blocks, [Plot("Margins", "|z|", "share below", [shares], log="x")])


def influence_view(found: Influence) -> View:
    edges = (divmod(index, len(found.graph)) for index in strongest(found.graph.ravel(), 3))
    named = ", ".join(f"h{j} -> h{i} ({found.graph[i, j]:.3g})" for i, j in edges) or "none"
    line = (
        f"From the tanh run's signs, negating one bit changes {number(found.bits_per_flip)} of the "
        f"next. The most influential edges: {named}."
    )
    plot = Plot("Influence", "from neuron", "to neuron", image=found.graph, scale="share of steps")
    return View("Influence graph", [line], [plot])


def sensitivity_view(s: Sensitivity) -> View:
    line = (
        f"On the automaton's run, one bit changes {number(s.bit)} bits and another symbol "
        f"{number(s.byte)}."
    )
    return View("Sensitivity", [line, *sampling(s.sample)])


def cascades_view(c: Cascades) -> View:
    steps = np.arange(len(c.spread))
    line = f"{percent(c.fragile)} of the automaton's steps have |z| < {c.threshold:g}."
    for kind, spread in [("a fragile", c.spread), ("any", c.any_spread)]:
        if np.isfinite(spread).all():
            line += (
                f" Tipping {kind} bit changes {number(spread[1])} bits after a step and "
                f"{number(spread[-1])} after {steps[-1]}."
            )
    curves = [
        Series("a fragile bit", steps, c.spread, "marked"),
        Series("any bit", steps, c.any_spread, "control"),
    ]
    plot = Plot("Cascades", "steps later", "bits that differ", curves)
    return View("Cascades", [line, *sampling(c.sample)], [plot])


def attractors_view(a: Attractors) -> View:
    found = a.periods[a.periods > 0]
    line = f"The sign automaton, holding {quote(a.byte)} from {counted(len(a.periods), 'start')}:"
    if len(found):
        low, high = found.min(), found.max()
        periods = f"period {low}" if low == high else f"periods {low} to {high}"
        line += (
            f" {len(found)} reach {counted(a.cycles, 'distinct cycle')}, of {periods}, "
            f"with {counted(a.fixed_points, 'fixed point')} among them. The "
            f"network itself has {a.network_cycles or 'none'} of those cycles."
        )
    if len(found) < len(a.periods):
        line += f" {len(a.periods) - len(found)} find none within {a.steps:,} steps."
    return View("Attractors of the sign automaton", [line])


def lyapunov_view(spectrum: Lyapunov) -> View:
    top, ranks = spectrum.exponents[0], np.arange(1, len(spectrum.exponents) + 1)
    rate = f"is {top:+.3g} nats a step" if np.isfinite(top) else "is minus infinity"
    line = (
        f"The largest Lyapunov exponent of the network's run {rate}, so it is "
        f"{'' if spectrum.chaotic else 'not '}chaotic on these {spectrum.steps:,} symbols."
    )
    curve = Series("", ranks, spectrum.exponents, "marked")
    plot = Plot("Lyapunov spectrum", "rank", "nats a step", [curve])
    return View("Lyapunov spectrum", [line, *sampling(spectrum.sample)], [plot])


def assessment_view(a: Assessment) -> View:
    margins = margins_view(a.margins)
    parts = [p._view() for p in (a.influence, a.sensitivity, a.cascades, a.attractors, a.lyapunov)]
    kept = f"keep {percent(a.retained, 0)} of its gain over" if a.retained > 0 else "do not beat"
    where = "these sequences" if a._data.unit else "this text"
    title, lead = f"This model is {a.verdict} on {where}.", f"Its signs alone {kept}"
    if np.isnan(a.retained):
        title = f"There is no verdict on {where}."
        lead = "Signs can keep nothing of a model that does not clearly beat"
    blocks: list[Block] = [
        f"{lead} {a._data.noun if a._data.predicts_next else 'label'} frequencies "
        f"({a.unigram_bpc:.3f} bpc).",
        *margins.blocks,
        f"Over the first {a.window:,} {a._data.noun}s the automaton visits "
        f"{counted(a.distinct_states, 'distinct state')}, and "
        f"{a.flips_per_step:.3g} bits flip in a step.",
        *(block for part in parts for block in part.blocks),
    ]
    plots = [plot for part in (margins, *parts) for plot in part.plots]
    return View(title, blocks, plots)
