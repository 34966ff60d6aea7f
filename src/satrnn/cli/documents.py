"""Commands that write documents."""

from pathlib import Path
from typing import Annotated

from click import Context

import satrnn
from satrnn.cli import options as o
from satrnn.cli.declaring import Option, only_with
from satrnn.cli.output import Printed, Written


def report(
    *,
    subject: o.Subject,
    out: Annotated[Path, Option("--out", "-o", help="The page to write.")] = Path("report.html"),
    start: Annotated[int, Option(help="The first position to show.")] = 0,
    window: Annotated[int, Option(help="How many symbols to show.")] = 1024,
    depth: o.Depth = 50,
    output: Written,
) -> None:
    """Write one HTML page on which to explore predictions and neurons."""
    output.check(out)
    page = satrnn.report(subject.load(), start=start, window=window, depth=depth)
    page.save(out)
    output.facts(saved=str(out), start=page.start, stop=page.stop)


def reproduce(
    *,
    context: Context,
    subject: o.Subject,
    markdown: Annotated[bool, Option("--markdown", help="Print Markdown.")] = False,
    output: Printed,
) -> None:
    """Test the two papers' claims. For the authors' checkpoint, pass --model paper."""
    only_with(context, not markdown, "a table", "--json")
    result = satrnn.reproduce(subject.load())
    if markdown:
        print(result.to_markdown(), end="")
    else:
        output.show(result)
