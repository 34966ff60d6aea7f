"""What commands print and write."""

import dataclasses
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from satrnn._util.errors import FileError, InputError
from satrnn.cli.declaring import Option

if TYPE_CHECKING:
    from satrnn.core.result import Result

_MOST_LISTED = 12


@dataclasses.dataclass(frozen=True)
class Printed:
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False

    def show(self, result: Result) -> None:
        if self.as_json:
            print(json.dumps(result.to_dict(), allow_nan=False))
        else:
            from rich.console import Console

            Console().print(result)

    def facts(self, **facts: Any) -> None:
        if self.as_json:
            print(json.dumps(facts, allow_nan=False))
            return
        width = max(map(len, facts))
        for name, value in facts.items():
            if isinstance(value, dict):
                value = [f"{key}: {entry:,}" for key, entry in value.items()]
            if isinstance(value, list) and len(value) > _MOST_LISTED:
                value = [*value[: _MOST_LISTED - 1], f"and {len(value) - _MOST_LISTED + 1:,} more"]
            shown = f"{value:.6g}" if isinstance(value, float) else ascii(value).replace("'", "")
            print(f"{name:{width}}  {shown}")


@dataclasses.dataclass(frozen=True)
class Written(Printed):
    """Its checks refuse before the work, not after it."""

    force: Annotated[bool, Option("--force", help="Replace the output if it exists.")] = False

    def check(self, path: Path | None) -> None:
        from satrnn._util.atomic import check_writable

        if path is not None and check_writable(path).exists() and not self.force:
            raise FileError(f"{str(path)!r} exists already; choose another name, or pass --force")

    def check_model(self, path: Path | None) -> None:
        from satrnn.formats._save import check_ending

        check_ending(path or "")
        self.check(path)

    def check_sn(self, folder: Path | None) -> None:
        if folder is not None and os.path.exists(folder):
            self.check(folder / "events.sn")
            self.check(folder / "patterns.sn")


@dataclasses.dataclass(frozen=True)
class Drawn(Written):
    figure: Annotated[Path | None, Option("--figure", help="Draw it as .png, .svg or .pdf.")] = None

    def __post_init__(self) -> None:
        if self.figure is not None and self.figure.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise InputError(f"the figure {str(self.figure)!r} must end in .png, .svg or .pdf")
        self.check(self.figure)

    def draw(self, result: Result) -> None:
        if self.figure is not None:
            from satrnn._util.atomic import replacing

            with replacing(self.figure) as draft:
                result.figure().savefig(draft, format=self.figure.suffix[1:].lower(), dpi=150)

    def show(self, result: Result) -> None:
        self.draw(result)
        super().show(result)
