"""What neurons respond to."""

import functools
from typing import TYPE_CHECKING

import numpy as np

from satrnn._util.spelling import Symbols, quote_run, spell
from satrnn.causal.rules import Rule
from satrnn.display.view import Block, Plot, Series, Table, View, counted, percent, runs

if TYPE_CHECKING:
    from satrnn.analysis._describe import Description

_PARTS_SHOWN = 6
_LONGEST_CLASS, _BYTES_SHOWN = 26, 6  # even six escapes fit
_RULES_SHOWN = 25


def _byte_class(values: list[int]) -> str:
    """As in a regular expression: [,.A-Z]."""

    def spelled(byte: int) -> str:
        return "\\" * (byte in b"\\]-^") + spell(bytes([byte]))

    parts = [
        f"{spelled(run[0])}-{spelled(run[-1])}" if len(run) > 3 else "".join(map(spelled, run))
        for run in runs(values)
    ]
    return f"[{''.join(parts)}]"


def _listed(suffixes: tuple[Symbols, ...]) -> str:
    if len(suffixes) > 3 and all(isinstance(s, bytes) and len(s) == 1 for s in suffixes):
        values = list(map(ord, suffixes))  # type: ignore[arg-type]
        if len(whole := _byte_class(sorted(values))) <= _LONGEST_CLASS:
            return whole
        return f"{_byte_class(sorted(values[:_BYTES_SHOWN]))} or {len(values) - _BYTES_SHOWN} more"
    parts = list(map(quote_run, suffixes))
    if len(parts) > _PARTS_SHOWN:
        parts[_PARTS_SHOWN - 1 :] = [f"{len(parts) - _PARTS_SHOWN + 1} more"]
    return " or ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


@functools.lru_cache(1024)  # a report words the same rules for every position
def rule_words(rule: Rule) -> str:
    listed = _listed(rule.suffixes)
    when = f"with {listed} at lag {rule.lag}" if rule.lag else f"after {listed}"
    return f"{rule.event} {'begins ' * rule.onset}{when}"


def _rule_cells(rule: Rule | None) -> list[str]:
    if rule is None:
        return ["no short rule", "", "", ""]
    return [rule_words(rule), *(percent(x, 0) for x in (rule.precision, rule.recall, rule.rate))]


def description_view(d: Description) -> View:
    model, rules = d._model, [rule for rule in d.rules if rule is not None]
    rules.sort(key=lambda rule: -rule.precision * rule.recall)
    counts = {
        "with a rule": len(rules),
        "with no good one": model.hidden - len(rules) - len(d.constant) - len(d.one_sided),
        "that move but keep one sign": len(d.one_sided),
        "constant": len(d.constant),
    }
    listed = ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
    blocks: list[Block] = [
        f"Neurons: {listed}. Rules are chosen on half of {d.n:,} of the {d._length:,} positions, "
        "and "
        "judged on the other half."
    ]
    headings = ["<rule", "precision", "recall", "by chance"]
    scatter = Series("", [r.recall for r in rules], [r.precision for r in rules], "points")
    plots = [Plot("Rules, held out", "recall", "precision", [scatter])]
    if d.auc is not None and d.ranking is not None and len(d.ranking):
        rows = [
            [
                model.label(j),
                "high" if d.auc[j] >= 0.5 else "low",
                f"{max(d.auc[j], 1 - d.auc[j]):.3f}",
                *_rule_cells(d.rules[j]),
            ]
            for j in d.ranking[:10].tolist()
        ]
        title = "The neurons that mark the chosen positions:"
        blocks.append(Table(["<neuron", "<is", "AUC", *headings], rows, title))
        blocks.append(f"With the marks shifted elsewhere, the best AUC is {d.control_auc:.3f}.")
        by_neuron = Series("", np.arange(model.hidden), d.auc, "points")
        plots.append(Plot("Marking the chosen positions", "neuron", "AUC", [by_neuron]))
    elif rules:
        rows = [[model.label(rule.neuron), *_rule_cells(rule)] for rule in rules[:_RULES_SHOWN]]
        blocks.append(Table(["<neuron", *headings], rows))
        if len(rules) > len(rows):
            blocks.append(f"Not shown: {counted(len(rules) - len(rows), 'weaker rule')}.")
    return View("What the neurons respond to", blocks, plots)
