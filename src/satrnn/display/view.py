"""A result's look, said once, as blocks that each medium then renders.

Strings in blocks are plain text. No renderer reads them as markup.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from satrnn._util.arrays import F64
from satrnn._util.spelling import Symbols, glyphs
from satrnn.core.sampling import Sample

# Orange and blue stay apart under the common kinds of colour blindness.
POSITIVE, NEGATIVE = (230, 140, 30), (70, 150, 220)


@dataclasses.dataclass(frozen=True)
class Table:
    """A heading that starts with "<" is aligned left, without that mark; the others right."""

    headings: Sequence[str]
    rows: Sequence[Sequence[object]]
    title: str = ""

    def columns(self) -> list[tuple[str, Literal["left", "right"]]]:
        return [(h[1:], "left") if h.startswith("<") else (h, "right") for h in self.headings]


@dataclasses.dataclass(frozen=True)
class Heat:
    """A text with one value for each symbol."""

    raw: Symbols
    values: F64
    positive: str
    negative: str = ""

    def cells(self) -> Iterator[tuple[str, str, float]]:
        """(spelling, colour, value) for each glyph. A character shows its strongest byte."""
        top = np.abs(self.values).max(initial=0) or 1.0
        for offset, size, spelling in glyphs(self.raw):
            value = float(max(self.values[offset : offset + size], key=abs))
            yield spelling, shade(value / top), value

    def legend(self) -> list[tuple[str, str]]:
        """(label, colour) for each sign that has a meaning."""
        pairs = (self.positive, shade(1)), (self.negative, shade(-1))
        return [pair for pair in pairs if pair[0]]


def shade(share: float) -> str:
    """The colour of a value between -1 and 1. The square root keeps small values visible."""
    ink, strength = POSITIVE if share > 0 else NEGATIVE, abs(share) ** 0.5
    return "#" + "".join(f"{round(255 + (part - 255) * strength):02x}" for part in ink)


@dataclasses.dataclass(frozen=True)
class Series:
    label: str
    x: ArrayLike
    y: ArrayLike
    kind: Literal["line", "control", "bars", "points", "marked", "dots", "crosses"] = "line"


@dataclasses.dataclass(frozen=True)
class Diagram:
    """Named nodes, and edges (from, to, label) between them."""

    nodes: Sequence[str]
    edges: Sequence[tuple[int, int, str]]


@dataclasses.dataclass(frozen=True)
class Paths:
    """Events over the text, with a column for each of the `symbols` and a last for the `output`.

    An event is (column, row, whether it is on), with a row for each of the `neurons`. A link is
    (column, row, column, row, nats), in which row -1 is the text.
    """

    symbols: Sequence[str]
    output: str
    neurons: Sequence[int]
    events: Sequence[tuple[int, int, bool]]
    links: Sequence[tuple[int, int, int, int, float]]
    note: str = ""

    KEY = "Orange raises the prediction and blue lowers it. A filled dot is on, an open one off."


@dataclasses.dataclass(frozen=True)
class Plot:
    """Series, or an image[y, x] whose colour bar is labelled `scale`. `rows` names its rows.

    `symbols` has one for each x from 0 on. Lags then run from right to left, so that they read.
    """

    title: str
    x_label: str
    y_label: str
    series: Sequence[Series] = ()
    image: ArrayLike | None = None
    scale: str = ""
    log: Literal["", "x", "y", "xy"] = ""
    rows: Sequence[str] = ()
    diagram: Diagram | None = None
    paths: Paths | None = None
    symbols: Sequence[str] = ()
    has_zero_line: bool = False


Block = str | Table | Heat


@dataclasses.dataclass(frozen=True)
class View:
    title: str
    blocks: Sequence[Block]
    plots: Sequence[Plot] = ()


def each_glyph(raw: Symbols) -> list[str]:
    """A spelling for each symbol. The later bytes of a character have none."""
    spelled = [""] * len(raw)
    for offset, _, glyph in glyphs(raw):
        spelled[offset] = glyph
    return spelled


def by_lag(context: Symbols) -> list[str]:
    return each_glyph(context)[::-1]


def signed(value: float) -> str:
    return f"{value + 0.0:+.3g}"


def percent(share: float, digits: int = 1) -> str:
    return f"{100 * share:.{digits}f}%" if np.isfinite(share) else "n/a"


def probability(value: float, digits: int = 3) -> str:
    """With enough digits to tell it from 1."""
    if 0.999 < value < 1:
        return f"{value:.{min(2 - int(np.log10(1 - value)), 12)}f}"
    return f"{value:.{3 if value > 0.99 else digits}g}"


def number(value: float) -> str:
    if not np.isfinite(value):
        return "n/a"
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e7 else f"{value:.3g}"


def decimals(value: float, digits: int, sign: str = "") -> str:
    return f"{value:{sign}.{digits}f}" if np.isfinite(value) else "n/a"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def runs(numbers: Sequence[int]) -> list[list[int]]:
    """Ascending numbers, cut wherever they skip one."""
    groups = itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    return [[number for _, number in group] for _, group in groups]


def spans(numbers: Sequence[int]) -> str:
    """As in "3, 5-9"."""
    parts = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs(numbers)]
    return ", ".join(parts if len(parts) <= 4 else [*parts[:2], "...", parts[-1]])


def agreement(things: str, spearman: float) -> list[str]:
    """A sentence on a rank correlation, if there is one."""
    return [f"{things} agree at Spearman {spearman:.3g}."] if np.isfinite(spearman) else []


def sampling(sample: Sample | None) -> list[str]:
    if sample is None:
        return []
    return [f"Measured on {sample.n:,} of the {sample.total:,} positions, in even stretches."]


def some_lags(count: int) -> list[int]:
    return [*(lag for lag in (0, 1, 2, 4, 8, 14, 20, 30) if lag < count - 1), count - 1]
