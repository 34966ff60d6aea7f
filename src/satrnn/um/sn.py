"""SN files: events.sn and patterns.sn, a record to a line. See docs/formats.md."""

import hashlib
import math
import os
import re
import urllib.parse
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from satrnn._util.atomic import replacing
from satrnn._util.errors import FormatError, file_errors
from satrnn._util.spelling import raw_bytes

Event = tuple[str, float]  # the name, and the support that it always has
Pattern = tuple[str, str, float]  # source, target, strength

_NUMBER = r"([-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)"
_EVENT = re.compile(rf'"([^"]+)"\s+{_NUMBER}\.', re.ASCII)
_PATTERN = re.compile(rf'"([^"]+)"\s+"([^"]+)"\s+{_NUMBER}\.', re.ASCII)
_UNESCAPED = " !#$&'()*+,/:;<=>?@[]^`{|}"
_SEAL = "# Delete this line after editing either file. SHA-256 of their records: "


class Records(NamedTuple):
    events: list[Event]
    patterns: list[Pattern]

    def lines(self) -> tuple[list[str], list[str]]:
        return (
            [f'"{name}" {_number(support)}.' for name, support in self.events],
            [f'"{source}" "{target}" {_number(s)}.' for source, target, s in self.patterns],
        )


def _number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def _digest(events: list[str], patterns: list[str]) -> str:
    return hashlib.sha256("\n".join(events + patterns).encode()).hexdigest()


def is_plain(byte: int) -> bool:
    return 32 <= byte <= 126 and byte not in b'"\\'


def _spelled(symbol: int | str) -> str:
    """A byte's value or a symbol's name, in ASCII."""
    raw = bytes([symbol]) if isinstance(symbol, int) else raw_bytes(symbol)
    if len(raw) == 1:
        return f"'{raw.decode()}'" if is_plain(raw[0]) else f"0x{raw[0]:02X}"
    return f"'{urllib.parse.quote(raw, _UNESCAPED)}'"


def input_name(symbol: int | str) -> str:
    return f"The input is {_spelled(symbol)}."


def output_name(symbol: int | str) -> str:
    return f"The output is {_spelled(symbol)}."


def symbols_in(events: Iterable[str], side: str) -> list[bytes]:
    """What the "input" or "output" events among these stand for."""
    pattern = re.compile(rf"The {side} is (?:0x([0-9A-F]{{2}})|'(.*)')\.")
    matches = filter(None, map(pattern.fullmatch, events))
    return [bytes.fromhex(m[1]) if m[1] else urllib.parse.unquote_to_bytes(m[2]) for m in matches]


def start_name(neuron: int) -> str:
    """Not an event, but listed among them: its number is the neuron's entry of h0."""
    return f"h{neuron + 1} at the start"


def format_task_record(task: str) -> str:
    """Not an event either: it says what a model's labels mean."""
    return f"The task is {task}."


def write(folder: str | os.PathLike[str], records: Records) -> None:
    events, patterns = records.lines()
    with file_errors("make the folder", folder):
        Path(folder).mkdir(parents=True, exist_ok=True)
    # Both drafts are whole before either takes its file's place.
    with (
        replacing(Path(folder, "events.sn")) as events_draft,
        replacing(Path(folder, "patterns.sn")) as patterns_draft,
    ):
        seal = _SEAL + _digest(events, patterns)
        events_draft.write_bytes("\n".join([seal, *events, ""]).encode())
        patterns_draft.write_bytes("\n".join([seal, *patterns, ""]).encode())


def read(folder: str | os.PathLike[str]) -> Records:
    paths = Path(folder, "events.sn"), Path(folder, "patterns.sn")
    event_lines, pattern_lines = map(_lines, paths)
    records = Records(
        [(m[1], float(m[2])) for m in _matches(paths[0], event_lines, _EVENT, '"EVENT" 0.')],
        [
            (m[1], m[2], float(m[3]))
            for m in _matches(paths[1], pattern_lines, _PATTERN, '"SOURCE" "TARGET" 2.')
        ],
    )
    for path, lines in zip(paths, (event_lines, pattern_lines), strict=True):
        seals = [line.removeprefix(_SEAL) for line in lines if line.startswith(_SEAL)]
        if seals and seals != [_digest(*records.lines())]:
            raise FormatError(
                f"the SN files in {os.fspath(folder)!r} do not match the checksum in {path.name}: "
                "they are truncated, damaged or edited; if edited, delete the checksum lines"
            )
    return records


def _lines(path: Path) -> list[str]:
    try:
        with file_errors("read", path):
            return [line.strip() for line in path.read_text("utf-8-sig").split("\n")]
    except UnicodeDecodeError as error:
        raise FormatError(f"{str(path)!r} is not UTF-8 text; save it as UTF-8") from error


def _matches(
    path: Path, lines: list[str], record: re.Pattern[str], example: str
) -> Iterator[re.Match[str]]:
    for number, line in enumerate(lines, 1):
        if not line or line.startswith("#"):
            continue
        match = record.fullmatch(line)
        if not match or not math.isfinite(float(match[record.groups])):
            raise FormatError(
                f"line {number} of {str(path)!r} is {line!r:.80}; a record reads {example}"
            )
        yield match
