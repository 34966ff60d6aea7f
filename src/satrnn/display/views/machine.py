"""State machines, and fixed points."""

import collections
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from satrnn._util.arrays import F64
from satrnn._util.spelling import Symbols, printable, quote, quote_run
from satrnn.core.vocabulary import name_of
from satrnn.display.view import Block, Diagram, Plot, Series, Table, View, counted, percent

if TYPE_CHECKING:
    from satrnn.analysis._fixed_points import FixedPoints
    from satrnn.machine._state_machine import StateMachine

_MOST_ROWS, _MOST_COLUMNS, _MOST_DRAWN = 30, 8, 24
_MAX_LISTED_SYMBOLS, _MAX_PRINTED_LENGTH = 12, 2000


def _split_symbols(symbols: Symbols) -> list[str]:
    listed = [bytes([byte]) for byte in symbols] if isinstance(symbols, bytes) else symbols
    return [*map(name_of, listed)]


def names(symbols: Symbols) -> list[str]:
    """Distinct printable names. Backslashes are doubled if a name could pass for an escape."""
    raw_names = _split_symbols(symbols)
    if len(set(printed := [*map(printable, raw_names)])) == len(printed):
        return printed
    return [printable(name.replace("\\", "\\\\")) for name in raw_names]


def _join_names(symbol_names: list[str], limit: int) -> str:
    if len(symbol_names) <= limit:
        return ", ".join(symbol_names)
    return f"{', '.join(symbol_names[: limit - 1])} and {len(symbol_names) - limit + 1:,} more"


def _format_alphabet(m: StateMachine, limit: int = _MAX_LISTED_SYMBOLS) -> str:
    """Return " over 'a', 'b'", or nothing if the alphabet is the whole vocabulary."""
    if len(m.alphabet) == len(m.vocab):
        return ""
    return f" over {_join_names([*map(quote, _split_symbols(m.alphabet))], limit)}"


def _describe_alphabet(m: StateMachine) -> list[str]:
    included = set(_split_symbols(m.alphabet))
    if not (excluded := [quote(name) for name in _split_symbols(m.vocab) if name not in included]):
        return []
    return [
        f"Its alphabet is the {counted(len(included), 'symbol')} of the data, out of "
        f"{len(m.vocab):,}. The verdict does not cover {_join_names(excluded, 6)}."
    ]


def _describe_agreement(m: StateMachine) -> str:
    def format_share(share: float) -> str:
        return percent(min(share, 0.9999) if share < 1 else 1, 2)  # 100% only if exact

    if not m.on_data:
        return f"{format_share(m.agreement)} of the steps of short random words"
    subsets = {"held out from fitting": m.heldout_agreement, "with a label": m.labelled_agreement}
    details = [
        f"{format_share(share)} of those {description}"
        for description, share in subsets.items()
        if math.isfinite(share) and m.agreement < 1
    ]
    total = f"{format_share(m.agreement)} of the data's {counted(m._step_count, 'step')}"
    return f"{total} ({'; '.join(details)})" if details else total


def _verdict(m: StateMachine) -> str:
    if m.proof is not None:
        boxes = counted(len(m.proof.states), "set")
        scope = _format_alphabet(m)
        return (
            "Proved: the network gives the machine's outputs on every word of every length"
            f"{scope}. {boxes} of its states hold h0 and are closed under "
            f"{'those symbols' if scope else 'every symbol'}, f32's rounding included."
        )
    if (word := m.counterexample) is not None:
        quoted = quote_run(word)
        if len(word) > _MAX_PRINTED_LENGTH:
            quoted = f"{quote_run(word[:32])} ... {quote_run(word[-32:])}"
        return (
            f"Refuted: after the {counted(len(word), 'symbol')} {quoted} the network gives "
            f"{quote(m.network_label)} and the machine {quote(m.machine_label)}."
        )
    nouns = {"random": "random word", "repetitive": "repetitive word", "explored": "explored state"}
    tried = ", ".join(counted(m.tried[kind], noun) for kind, noun in nouns.items() if m.tried[kind])
    boxes = counted(m.tried["boxes"], "set")
    failed = f" No proof closed, with up to {boxes} of states." * bool(m.tried["boxes"])
    return (
        f"Undecided: no fault showed in {tried}.{failed} "
        f"{m._obstacle or 'More effort may settle it.'}"
    )


def _diagram(m: StateMachine) -> Diagram:
    symbols, labels = names(m.vocab), names(m.labels)
    edges: dict[tuple[int, int], dict[str, list[str]]] = collections.defaultdict(dict)
    for state, x in np.argwhere(m.transitions >= 0).tolist():
        by_output = edges[state, int(m.transitions[state, x])]
        by_output.setdefault(labels[m.outputs[state, x]], []).append(symbols[x])
    lines = []
    for ends, by_output in edges.items():
        texts = [
            f"{name}/{label}"
            for label, group in by_output.items()
            for name in (group if len(group) <= 2 else [f"{group[0]} +{len(group) - 1:,}"])
        ]
        lines.append((*ends, "\n".join(texts if len(texts) <= 3 else [*texts[:2], "..."])))
    return Diagram([f"s{state}" for state in range(len(m.transitions))], lines)


def _build_transition_table(m: StateMachine) -> list[Block]:
    """Symbols that act alike share a column if there are too many for one each."""
    symbols, labels, size = names(m.vocab), names(m.labels), len(m.transitions)
    groups: dict[object, list[int]] = collections.defaultdict(list)
    for x in np.flatnonzero(m.transitions[0] >= 0).tolist():
        behaviour = m.transitions[:, x].tobytes(), m.outputs[:, x].tobytes()
        groups[behaviour if len(m.alphabet) > _MOST_COLUMNS else x].append(x)
    columns = list(groups.values())[:_MOST_COLUMNS]
    headings = [f"<{_join_names([symbols[x] for x in group], 2)}" for group in columns]
    rows = [
        [f"s{s}", *(f"s{m.transitions[s, x]} {labels[m.outputs[s, x]]}" for x, *_ in columns)]
        for s in range(min(size, _MOST_ROWS))
    ]
    title = "From s0, each symbol gives the next state and an output:"
    blocks: list[Block] = [Table(["<state", *headings], rows, title)]
    if size > len(rows) or len(groups) > len(columns):
        shown_count = sum(map(len, columns))
        blocks.append(f"This shows {len(rows)} of the states, and {shown_count:,} of the symbols.")
    return blocks


def machine_view(m: StateMachine) -> View:
    if not (size := len(m.transitions)):
        best = f"The best one found agrees at {_describe_agreement(m)}. "
        return View(
            "No small machine fits this network.",
            [(best * math.isfinite(m.agreement) + m._obstacle).strip()],
        )
    blocks: list[Block] = [
        f"It agrees with the network at {_describe_agreement(m)}.",
        *_describe_alphabet(m),
        _verdict(m),
        *_build_transition_table(m),
    ]
    title = f"The machine, with symbol/output on each arrow: {m.verdict}"
    if scope := _format_alphabet(m, 4):
        title += f"\n{scope.lstrip()}"
    if m.counterexample is not None:
        length = counted(len(m.counterexample), "symbol")
        title += f"\nby {quote_run(m.counterexample[:32])}{'...' * (len(m.counterexample) > 32)}"
        title += f" ({length})"
    plots = [Plot(title, "", "", diagram=_diagram(m))] if size <= _MOST_DRAWN else []
    return View(f"A machine of {counted(size, 'state')}", blocks, plots)


def fixed_points_view(f: FixedPoints) -> View:
    kinds = collections.Counter((orbit.stability, orbit.period > 1) for orbit in f.orbits)
    listed = ", ".join(
        counted(count, f"{stability} {'cycle' if is_cycle else 'fixed point'}")
        for (stability, is_cycle), count in kinds.items()
    )
    rows = [
        [
            orbit.period,
            orbit.stability,
            f"{orbit.multiplier:.3g}",
            orbit.unstable_directions,
            percent(orbit.basin, 0),
            quote(orbit.output),
        ]
        for orbit in f.orbits[:_MOST_ROWS]
    ]
    blocks: list[Block] = [f"From {f.starts:,} starts: {listed or 'no fixed point or cycle'}."]
    if rows:
        headings = ["period", "<stability", "multiplier", "ways out", "of the starts", "<output"]
        blocks.append(Table(headings, rows))
    if f.unsettled:
        blocks.append(
            f"{percent(f.unsettled, 0)} of the starts settle into none: they are slow, "
            "quasi-periodic or chaotic, or "
            "diverge."
        )

    def drawn(label: str, h: F64, kind: Any) -> Series:
        x, y = f.project(h).T
        return Series(label, x, y, kind)

    series = [drawn("states", f._states, "points")]
    for stability, kind in [("stable", "dots"), ("marginal", "dots"), ("unstable", "crosses")]:
        if points := [o.states for o in f.orbits if o.stability == stability and o.period == 1]:
            series.append(drawn(stability, np.vstack(points), kind))
    gap = np.full((1, f.components.shape[1]), np.nan)
    if loops := [np.vstack([o.states, o.states[:1], gap]) for o in f.orbits if o.period > 1]:
        series.append(drawn("cycles", np.vstack(loops), "marked"))
    title = f"With {quote(f.symbol)} held"
    return View(
        f"{title} as the input",
        blocks,
        [Plot("Fixed points and cycles", "first principal component", "second", series)],
    )
