"""Views on a terminal, through Rich."""

import dataclasses
import io

import rich.table
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from satrnn._util.spelling import spell
from satrnn.display.view import Heat, Table, View


@dataclasses.dataclass(frozen=True)
class Terminal:
    view: View

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        def text(content: object, style: str = "") -> Text:
            line = str(content)
            if options.ascii_only:
                line = line.encode().decode("ascii", "backslashreplace")
            return Text(line, style)

        yield text(self.view.title, "bold")
        previous = None
        for block in self.view.blocks:
            if previous is not None and not (isinstance(block, str) and isinstance(previous, str)):
                yield Text()
            previous = block
            if isinstance(block, Table):
                if block.title:
                    yield text(block.title, "bold")
                table = rich.table.Table(box=None, pad_edge=False, header_style="underline")
                for heading, side in block.columns():
                    table.add_column(text(heading), justify=side, overflow="fold")
                for row in block.rows:
                    table.add_row(*map(text, row))
                yield table
            elif isinstance(block, Heat) and (console.no_color or not console.color_system):
                yield text(spell(block.raw))
            elif isinstance(block, Heat):
                yield Text(overflow="fold").join(
                    text(spelling, f"black on {colour}") for spelling, colour, _ in block.cells()
                )
                yield Text("  ").join(
                    text(f" {label} ", f"black on {colour}") for label, colour in block.legend()
                )
            else:
                yield text(block)


def plain_text(view: View) -> str:
    console = Console(file=io.StringIO(), width=100, color_system=None, force_jupyter=False)
    with console.capture() as captured:
        console.print(Terminal(view))
    return "\n".join(line.rstrip() for line in captured.get().splitlines())
