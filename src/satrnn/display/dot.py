"""Chains, circuits and state machines in Graphviz's DOT language."""

import itertools
import re
from typing import TYPE_CHECKING, Any

import numpy as np

from satrnn.display.view import shade
from satrnn.display.views.machine import names

if TYPE_CHECKING:
    from satrnn.machine._state_machine import StateMachine


def _string(text: str) -> str:
    # Graphviz reads backslash escapes and HTML entities inside labels.
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return f'"{escaped}"'


def dot(graph: dict[str, list[dict[str, Any]]]) -> str:
    lines = ["digraph chains {", "  rankdir=LR;"]
    for node in graph["nodes"]:
        shape = "ellipse" if node["kind"] == "hidden" else "box"
        label, position = _string(node["label"]), node["position"]
        lines.append(f"  {_string(node['id'])} [label={label}, shape={shape}, xlabel={position}];")
    hidden = sorted((n["position"], n["id"]) for n in graph["nodes"] if n["kind"] == "hidden")
    for _, column in itertools.groupby(hidden, lambda node: node[0]):
        lines.append(f"  {{rank=same; {' '.join(_string(name) for _, name in column)}}}")
    top = max((abs(edge["weight"]) for edge in graph["edges"]), default=0) or 1
    for edge in graph["edges"]:
        strength = f"{edge['strength']:.2g}" if edge["strength"] else ""
        lines.append(
            f"  {_string(edge['source'])} -> {_string(edge['target'])} "
            f'[label="{strength}", color="{shade(1 if edge["weight"] > 0 else -1)}", '
            f"penwidth={1 + 4 * abs(edge['weight']) / top:.2f}];"
        )
    return "\n".join([*lines, "}", ""])


def _mealy_name(name: str) -> str:
    """With entities, which Graphviz draws as their characters, wherever AALpy would trip."""
    if name.isdigit() and not re.fullmatch("0|[1-9][0-9]*", name):
        # AALpy passes digits to int(), which reads "01" as 1 and rejects a superscript.
        return f"&#{ord(name[0])};{name[1:]}"
    tricky = r'[/"&{}]|(?<=-)>|_(?=_start0)|^ | $'
    return re.sub(tricky, lambda found: f"&#{ord(found[0])};", name).replace("\\", "\\\\")


def mealy_dot(machine: StateMachine) -> str:
    symbols, labels = ([*map(_mealy_name, names(each))] for each in (machine.vocab, machine.labels))
    lines = ["digraph machine {"]
    if len(machine.alphabet) < len(symbols):
        lines.append(f"// The alphabet is {len(machine.alphabet)} of the {len(symbols)} symbols.")
    lines += [f's{state} [label="s{state}"];' for state in range(len(machine.transitions))]
    for state, x in np.argwhere(machine.transitions >= 0).tolist():
        target, label = machine.transitions[state, x], labels[machine.outputs[state, x]]
        lines.append(f's{state} -> s{target} [label="{symbols[x]}/{label}"];')
    return "\n".join(
        [*lines, '__start0 [shape=none, label=""];', '__start0 -> s0 [label=""];', "}", ""]
    )
