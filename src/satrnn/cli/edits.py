"""Edits as they are typed."""

import dataclasses
import re
from collections.abc import Iterator
from typing import Annotated, Any

from click import Context

import satrnn
from satrnn._util.errors import InputError
from satrnn.cli.declaring import Option, flags_given


def _edits(kind: str, metavar: str, meaning: str) -> Any:
    return Option(f"--{kind}", metavar=metavar, help=f"{meaning} May be repeated.")


@dataclasses.dataclass(frozen=True)
class Edits:
    zero: Annotated[
        list[str] | None, _edits("zero", "T:J", "Zero neurons J (8 or 8,9) at T (or all).")
    ] = None
    flip: Annotated[list[str] | None, _edits("flip", "T:J", "Negate neuron J at T.")] = None
    put: Annotated[list[str] | None, _edits("set", "T:J=V", "Set neuron J at T to V.")] = None
    patch: Annotated[
        list[str] | None, _edits("patch", "T:J=FILE", "Take it from the run on another text.")
    ] = None
    cut: Annotated[
        list[str] | None, _edits("cut", "W:ROW:COLUMN", "Zero a weight: Wx:8:a, Wh:8:70, Wy:a:8.")
    ] = None

    def in_order(self, context: Context) -> list[Any]:
        waiting: dict[str, Iterator[Any]] = {
            "--zero": (satrnn.Zero(*_place(spelled)[:2]) for spelled in self.zero or ()),
            "--flip": (satrnn.Flip(*_place(spelled)[:2]) for spelled in self.flip or ()),
            "--set": (satrnn.Set(*_place(spelled, "=V")) for spelled in self.put or ()),
            "--patch": (satrnn.Patch(*_place(spelled, "=FILE")) for spelled in self.patch or ()),
            "--cut": map(_cut, self.cut or ()),
        }
        return [next(waiting[flag]) for flag in flags_given(context) if flag in waiting]


def _place(spelled: str, tail: str = "") -> tuple[int | None, list[int], str]:
    if not (
        match := re.fullmatch(r"(\d+|all):(\d+(?:,\d+)*)" + ("=(.+)" if tail else "()"), spelled)
    ):
        raise InputError(f"cannot read the edit {spelled!r}; write it as POSITION:NEURON{tail}")
    return None if match[1] == "all" else int(match[1]), [*map(int, match[2].split(","))], match[3]


def _cut(spelled: str) -> satrnn.Cut:
    from satrnn._util.spelling import unspell

    if match := re.fullmatch(r"Wx:(\d+):(.+)", spelled):
        return satrnn.Cut("Wx", int(match[1]), unspell(match[2]))
    if match := re.fullmatch(r"Wh:(\d+):(\d+)", spelled):
        return satrnn.Cut("Wh", int(match[1]), int(match[2]))
    if match := re.fullmatch(r"Wy:(.+):(\d+)", spelled):
        return satrnn.Cut("Wy", unspell(match[1]), int(match[2]))
    raise InputError(f"cannot read the cut {spelled!r}; write it as Wx:8:a, Wh:8:70 or Wy:a:8")
