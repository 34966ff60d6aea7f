"""An explanation, in one screen. A figure that could be noise is left out."""

import numpy as np

from satrnn._util.arrays import F64, strongest
from satrnn._util.spelling import quote
from satrnn.attribution.background import uses_steps
from satrnn.attribution.context import chance
from satrnn.causal._explain import Explanation
from satrnn.display.view import Block, Heat, Plot, Series, Table, View, by_lag, counted, probability
from satrnn.display.views.circuits import circuit_blocks, circuit_plots
from satrnn.display.views.derivatives import (
    chaos,
    gradient_blocks,
    gradient_plots,
    prediction,
    rivals,
)

_SYMBOLS_SHOWN = 4
_STANDARD_ERRORS = 3
_FEW_DONORS = 50
_LEAST_SHARE = 0.1  # nats


def _chance_name(e: Explanation) -> str:
    among = "" if e.against is None else f" rather than {quote(e.against)}"
    return f"P({quote(e.target)}{among})"


def clear_evidence(e: Explanation) -> F64:
    """[lag], with 0 for what could be noise."""
    bar = np.maximum(_STANDARD_ERRORS * e.standard_error, _LEAST_SHARE)
    return e.evidence * (np.abs(e.evidence) > bar)


def _reaches_start(e: Explanation) -> bool:
    return len(e.context) > e._question.data.step(e.t)


def _evidence(e: Explanation) -> list[Block]:
    data, total, clear = e._question.data, e.evidence.sum() + e.remainder, clear_evidence(e)
    heat = Heat(e.context, clear[::-1], "evidence for", "evidence against")
    lead = f"Over the data, {_chance_name(e)} averages {probability(e.base_rate, 2)}."
    lags = strongest(clear, _SYMBOLS_SHOWN)
    rows: list[list[object]] = [
        [lag, quote(e.context[-1 - lag]), f"{e.evidence[lag]:+.1f}", f"{e.standard_error[lag]:.1f}"]
        for lag in lags
    ]
    rest = total - e.evidence[lags].sum()
    if _reaches_start(e) and abs(e.remainder) >= _LEAST_SHARE:
        rows.append(["", "the start state", f"{e.remainder:+.1f}", ""])
        rest -= e.remainder
    if not rows:
        return [heat, _context_needed(e), f"{lead} No single {data.noun} clearly moves it."]
    if abs(rest) >= _LEAST_SHARE:
        rows.append(["", "all the rest", f"{rest:+.1f}", ""])
    score = "ln P" if e.against is None else "log-odds"
    scope = " at this step" if uses_steps(e._question, np.array([e.t]))[0] else ""
    title = (
        f"{lead} This context adds {total:+z.1f} nats to a mean {score} of "
        f"{e._usual_score:z.1f}{scope}:"
    )
    columns = 3 + bool(e.standard_error[lags].any())  # with every state used, none is sampled
    headings = ["lag", f"<{data.noun}", "nats", "error"][:columns]
    table = Table(headings, [row[:columns] for row in rows], title)
    return [heat, _context_needed(e), table]


def _context_needed(e: Explanation) -> str:
    data, name = e._question.data, _chance_name(e)
    window = counted(len(e.context), data.noun)
    if e.memorised:
        return (
            f"From any other state, even the last {window} bring {name} only to "
            f"{e.truncated[-1]:.1g}: the "
            "model has memorised this trajectory, or remembers something further back."
        )
    if e.shortest_context is None and _reaches_start(e):
        return (
            f"From other states, the whole {data.unit or 'text'} so far brings {name} to "
            f"{probability(e.truncated[-1], 2)}: the rest depends on the start state."
        )
    if e.shortest_context is None:
        return f"Even the last {window} do not bring {name} within 10% of this."
    if not data.step(e.t):
        return f"This {data.noun} is all that the model has read."
    if e.shortest_context == 1:
        return f"The last {data.noun} is enough to bring {name} within 10% of this."
    if e.shortest_context == data.step(e.t) + 1:
        return (
            f"It takes the whole {data.unit or 'text'} so far to bring {name} within 10% of this."
        )
    return (
        f"The last {e.shortest_context} {data.noun}s are enough to bring {name} within 10% of this."
    )


def _terms(e: Explanation) -> list[str]:
    """What the evidence is measured by, where that is not the usual."""
    lines = []
    if e.against is not None:
        aim, usual = e._question.aim, e._usual_score
        real = float(chance(aim, usual + e.evidence.sum() + e.remainder))
        lines.append(f"Leaving all other outputs aside, {_chance_name(e)} is {probability(real)}.")
    if e.donors < _FEW_DONORS:
        lines.append(
            f"The data has only {counted(e.donors, 'state')} to compare with, so the evidence is "
            "what sets this position apart from those. More data would say more."
        )
    return lines


def explanation_view(e: Explanation) -> View:
    blocks = [*rivals(e), *chaos(e), *_terms(e), *_evidence(e)]
    blocks += circuit_blocks(e.circuit, e.rules)
    lags, noun = np.arange(len(e.context)), e._question.data.noun
    read, symbols = Series("", lags, e.truncated, "marked"), by_lag(e.context)
    evidence = f"The evidence for {quote(e.target)} at position {e.where}"
    truncated = f"Starting in states from elsewhere, and reading from that {noun} on"
    plots = [
        Plot(evidence, "lag", "nats", [Series("", lags, e.evidence, "bars")], symbols=symbols),
        Plot(truncated, "lag", f"mean {_chance_name(e)}", [read], symbols=symbols),
        *circuit_plots(e.circuit),
    ]
    if e._shows_gradients:
        blocks, plots = blocks + gradient_blocks(e), plots + gradient_plots(e)
    return View(prediction(e), blocks, plots)
