"""Views as self-contained HTML, for notebooks and pages."""

import base64
from html import escape

from satrnn.display.view import Block, Heat, Table, View

_WRAPPED = "white-space:pre-wrap;overflow-wrap:break-word"
_CELL = f"padding:.15em 1.2em .15em 0;vertical-align:top;{_WRAPPED}"


def html(view: View) -> str:
    parts = [
        f"<p><strong>{escape(view.title)}</strong></p>",
        *map(_block, view.blocks),
        _image(view),
    ]
    # The two classes stop a notebook's MathJax from typesetting a text's dollar signs.
    return f'<div class="satrnn tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def section(view: View) -> str:
    """Words and figure as two columns of a page."""
    words = "".join([f"<h2>{escape(view.title)}</h2>", *map(_block, view.blocks)])
    return f"<div>{words}</div><div>{_image(view)}</div>"


def _image(view: View) -> str:
    if not view.plots:
        return ""
    from satrnn.display.figures import svg

    image = base64.b64encode(svg(view)).decode()
    described = escape("; ".join(plot.title for plot in view.plots))
    return f'<img style="max-width:100%" alt="{described}" src="data:image/svg+xml;base64,{image}">'


def _block(block: Block) -> str:
    if isinstance(block, Table):
        return _table(block)
    if isinstance(block, Heat):
        return _heat(block)
    return f'<p style="{_WRAPPED};max-width:60em">{escape(block)}</p>'


def _table(table: Table) -> str:
    headings, sides = zip(*table.columns(), strict=True)
    rows = [("th", headings), *(("td", row) for row in table.rows)]
    body = "".join(
        "<tr>"
        + "".join(
            f'<{tag} style="text-align:{side};{_CELL}">{escape(str(cell))}</{tag}>'
            for cell, side in zip(row, sides, strict=True)
        )
        + "</tr>"
        for tag, row in rows
    )
    title = f"<p><strong>{escape(table.title)}</strong></p>" if table.title else ""
    return f'{title}<table style="border-collapse:collapse;margin:.4em 0 1em">{body}</table>'


def _heat(heat: Heat) -> str:
    cells = "".join(
        f'<span style="background:{colour}" title="{value:+.3g}">{escape(spelling)}</span>'
        for spelling, colour, value in heat.cells()
    )
    legend = " ".join(
        f'<span style="background:{colour};padding:0 .4em">{escape(label)}</span>'
        for label, colour in heat.legend()
    )
    style = "color:black;white-space:pre-wrap;word-break:break-all"
    return f'<pre style="{style}">{cells}</pre><p style="color:black">{legend}</p>'
