"""Views as Markdown."""

import re

from satrnn.display.view import Table, View


def _text(content: object) -> str:
    return re.sub(r"[\\`*_\[\]<>|$&#~]", r"\\\g<0>", str(content))


def markdown(view: View) -> str:
    parts = [f"## {_text(view.title)}"]
    for block in view.blocks:
        if isinstance(block, Table):
            headings, sides = zip(*block.columns(), strict=True)
            head, *body = (f"| {' | '.join(map(_text, row))} |" for row in (headings, *block.rows))
            rule = "".join("|---" if side == "left" else "|--:" for side in sides) + "|"
            parts += [f"### {_text(block.title)}"] * bool(block.title)
            parts.append("\n".join([head, rule, *body]))
        elif isinstance(block, str):
            parts.append(_text(block))
    return "\n\n".join(parts) + "\n"
