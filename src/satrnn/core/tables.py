"""Reads texts and labels from a file: one text to a line, or a table. See docs/data.md."""

import collections
import os
import re
from typing import NamedTuple

from satrnn._util import checks
from satrnn._util.errors import InputError
from satrnn._util.messages import ByInterface, Parameter
from satrnn._util.spelling import quote
from satrnn.core.labels import normalize_label
from satrnn.core.table_cells import Row, find_delimiter, split_rows
from satrnn.core.text import decode

type ColumnKey = str | int

_TEXT_NAMES = re.compile(
    r"(text|sequence|seq|word|sentence|string|input|name|review|tweet|message|content)s?", re.I
)
_LABEL_NAMES = re.compile(r"labels?|class|targets?|output|category|sentiment", re.I)
_MAX_HEADER_ROW_COUNT = 10  # titles included
_MIN_ROW_COUNT = 10  # with fewer rows, how often a label occurs says nothing
_SAMPLE_ROW_COUNT = 1000  # enough to see which values recur
_MAX_LISTED_COLUMNS = 12

_TEXT_COLUMN, _LABEL_COLUMN = Parameter("text_column"), Parameter("label_column")
_NO_LABELS = ByInterface("label_column=False", "--label-column none")


class _Columns(NamedTuple):
    text: int
    label: int | None


def read_table(
    content: bytes, path: str | None, text_column: ColumnKey | None, label_column: ColumnKey | None
) -> tuple[list[str], list[str] | None]:
    """Return the texts, and their labels or None. `path` is None for standard input."""
    source = "standard input" if path is None else repr(path)
    lines = re.split(r"\r\n?|\n", decode(content, source).removeprefix("\ufeff"))
    if not any(map(str.strip, lines)):
        raise InputError(f"{source} holds no sequences")
    suffix = os.path.splitext(path or "")[1].lower()
    delimiter = _choose_delimiter(lines, source, suffix, text_column, label_column)
    if delimiter is None:
        return [line for line in lines if line.strip()], None
    table = _Table(split_rows(lines, delimiter, source), source, text_column, label_column)
    return table.read_columns(table.choose_columns())


def reject_table_as_text(source: object) -> None:
    """Raise InputError if `source` is the path of a table, which training would read as a text."""
    if isinstance(source, str | os.PathLike) and str(source).lower().endswith((".csv", ".tsv")):
        as_table = ByInterface("Sequences.read(path)", "it as --sequences")
        as_text = ByInterface("pass its bytes", "pipe it to --data -")
        raise InputError(
            t"{os.fspath(source)!r} is a table: pass {as_table} to learn its labels, or {as_text} "
            t"to learn it as one text"
        )


def _choose_delimiter(
    lines: list[str],
    source: str,
    suffix: str,
    text_column: ColumnKey | None,
    label_column: ColumnKey | None,
) -> str | None:
    """Return None if each whole line is a text."""
    if suffix == ".csv":
        return find_delimiter(lines, "\t;,|") or ","
    if label_column is False and text_column is None:
        return "\t" if suffix == ".tsv" else None
    if any("\t" in line.rstrip() for line in lines):
        return "\t"
    delimiter = find_delimiter(lines, ";,| ")
    if text_column is not None or label_column is not None:
        return delimiter or "\t"
    if delimiter is not None:
        rows = [line.split(delimiter) for line in lines if delimiter in line.strip()]
        names = [cell.strip(' "') for cell in rows[0]]
        if all(any(map(pattern.fullmatch, names)) for pattern in (_TEXT_NAMES, _LABEL_NAMES)):
            return delimiter
        if any(_looks_like_labels([row[edge] for row in rows]) for edge in (0, -1)):
            raise InputError(
                t"the lines of {source} could be whole texts, or texts and labels separated by "
                t"{quote(delimiter)}: pass {_NO_LABELS}, or give {_LABEL_COLUMN} a name or an "
                t"index from 0"
            )
    # Trailing tabs come from a spreadsheet with an empty column.
    return "\t" if suffix == ".tsv" or any("\t" in line for line in lines) else None


def _looks_like_labels(values: list[str]) -> bool:
    return len(values) >= _MIN_ROW_COUNT and 2 <= len(set(values)) <= min(len(values) // 4, 20)


class _Table:
    """The data rows of a file, and its header if it has one."""

    def __init__(
        self,
        rows: list[Row],
        source: str,
        text_column: ColumnKey | None,
        label_column: ColumnKey | None,
    ) -> None:
        self.source, self.text_key, self.label_key = source, text_column, label_column
        self.header, self.rows = self._split_header(rows)
        if not self.rows:
            raise InputError(f"{source} holds no sequences")
        widths = collections.Counter(len(row.cells) for row in self.rows)
        width = len(self.header.cells) if self.header else widths.most_common(1)[0][0]
        named_rows = [self.header, *self.rows] if self.header else self.rows
        self.columns = [c for c in range(width) if any(row.get_cell(c) for row in named_rows)]
        self._validate_widths(width)

    def _split_header(self, rows: list[Row]) -> tuple[Row | None, list[Row]]:
        """Return the header and the rows after it, or else None and the rows after any title."""
        names = {key for key in (self.text_key, self.label_key) if isinstance(key, str)}
        # Concatenated files repeat their header, so equal rows count once.
        distinct_rows = {row.cells for row in rows[:_SAMPLE_ROW_COUNT]}
        counts = collections.Counter(
            entry for cells in distinct_rows for entry in enumerate(cells) if entry[1]
        )
        is_single_column = all(len(row.cells) == 1 for row in rows)
        for index, row in enumerate(rows[:_MAX_HEADER_ROW_COUNT]):
            is_unique = all(counts[entry] <= 1 for entry in enumerate(row.cells))
            if not is_unique and not names:
                break
            has_text_name = any(map(_TEXT_NAMES.fullmatch, row.cells)) and (
                index == 0
                if is_single_column
                else len(row.cells) > 1 and counts.most_common(1)[0][1] > 1
            )
            has_label_name = len(row.cells) > 1 and any(map(_LABEL_NAMES.fullmatch, row.cells))
            if names <= set(row.cells) if names else has_text_name or has_label_name:
                return row, [other for other in rows[index + 1 :] if other.cells != row.cells]
        if names:
            raise InputError(
                f"{self.source} has no header with {' and '.join(map(quote, sorted(names))):.200}; "
                f"its first row is {_format_cells(rows[0].cells)}"
            )
        return None, rows if is_single_column else _remove_title(rows)

    def _validate_widths(self, width: int) -> None:
        for row in self.rows:
            if len(row.cells) > width == 1:
                raise InputError(
                    t"line {row.line_number} of {self.source} has a label, unlike line "
                    t"{next(r for r in self.rows if len(r.cells) == 1).line_number}; give each "
                    t"line a label, or none"
                )
            if len(row.cells) > width:
                raise InputError(
                    f"line {row.line_number} of {self.source} has {len(row.cells)} columns, and "
                    f"the table has {width}; put a text that contains the delimiter in quotes"
                )

    def _find_column(
        self, key: ColumnKey | None, name: str, pattern: re.Pattern[str]
    ) -> int | None:
        """Return the column that `key` names, or else the only one whose name fits `pattern`."""
        names = self.header.cells if self.header else ()
        if key is None:
            matches = [c for c in self.columns if names and pattern.fullmatch(names[c])]
            return matches[0] if len(matches) == 1 else None
        column = names.index(key) if isinstance(key, str) else checks.whole(name, key, 0)
        if column not in self.columns:
            raise InputError(
                t"{Parameter(name, key)} is an empty or missing column of {self.source}, whose "
                t"first row is {_format_cells(self.rows[0].cells)}"
            )
        return column

    def choose_columns(self) -> _Columns:
        has_labels = self.label_key is not False and (
            len(self.columns) > 1 or self.label_key is not None
        )
        text = self._find_column(self.text_key, "text_column", _TEXT_NAMES)
        label = (
            self._find_column(self.label_key, "label_column", _LABEL_NAMES) if has_labels else None
        )
        if text == label:  # a header's name yields to the argument for the other column
            text, label = (None, label) if self.text_key is None else (text, None)
        remaining = [column for column in self.columns if column not in (text, label)]
        missing_count = (text is None) + (has_labels and label is None)
        if missing_count and len(remaining) != missing_count:
            raise InputError(
                t"{self.source} has {len(self.columns)} column{'s' * (len(self.columns) > 1)} "
                t"({_format_cells((self.header or self.rows[0]).cells)}): give {_TEXT_COLUMN} and "
                t"{_LABEL_COLUMN} each a name or an index from 0, or pass {_NO_LABELS}"
            )
        is_label_named = label is not None
        text = remaining.pop(0) if text is None else text
        if has_labels and label is None:
            label = remaining.pop()
        if label is not None and self.label_key is None:
            by_variety = sorted((label, text), key=lambda column: len(self._count_values(column)))
            self._validate_outer_rows(*reversed(by_variety))
            if self.text_key is None and not is_label_named:
                self._validate_order(text, label)
        return _Columns(text, label)

    def _count_values(self, column: int) -> collections.Counter[str]:
        return collections.Counter(row.get_cell(column) for row in self.rows)

    def _validate_order(self, text: int, label: int) -> None:
        text_count, label_count = len(self._count_values(text)), len(self._count_values(label))
        are_labels_unique = len(self.rows) >= _MIN_ROW_COUNT and label_count > 0.9 * len(self.rows)
        if text_count < label_count or are_labels_unique:
            raise InputError(
                t"{self.source} has {text_count:,} distinct values in column {text} and "
                t"{label_count:,} in column {label}, which may not be labels: pass "
                t"{Parameter('text_column', label)} if it holds the texts, with {_NO_LABELS} if "
                t"there are no labels, or else {Parameter('label_column', label)}"
            )

    def _validate_outer_rows(self, text: int, label: int) -> None:
        """A first or last row with a label of its own may be a header or a total."""
        counts = self._count_values(label)
        unique_count = sum(count == 1 for count in counts.values())
        indices = [-1] if self.header else [0, -1]
        for index in indices if len(self.rows) > 2 else []:
            row = self.rows[index]
            if not row.get_cell(label) or counts[row.get_cell(label)] > 1:
                continue
            symbols = set("".join(other.get_cell(text) for other in self.rows if other is not row))
            is_foreign = len(set(row.get_cell(text)) - symbols) > 1
            is_rare = len(self.rows) >= max(_MIN_ROW_COUNT, 10 * unique_count)
            if index == 0 and (is_foreign or is_rare):
                remedy = t"if it is a header, pass {Parameter('label_column', row.get_cell(label))}"
            elif is_foreign and is_rare:
                remedy = t"if it is a total or a note, delete it"
            else:
                continue
            raise InputError(
                t"line {row.line_number} of {self.source} ({_format_cells(row.cells)}) has a label "
                t"that no other line has: {remedy}; if it is data, pass "
                t"{Parameter('label_column', label)}"
            )

    def read_columns(self, columns: _Columns) -> tuple[list[str], list[str] | None]:
        texts = [row.get_cell(columns.text) for row in self.rows]
        if "" in texts:
            line_number = self.rows[texts.index("")].line_number
            raise InputError(f"line {line_number} of {self.source} has an empty sequence")
        if columns.label is None:
            return texts, None
        labels = [row.get_cell(columns.label).strip() for row in self.rows]
        if "" in labels:
            others = [row.line_number for row in self.rows if row.get_cell(columns.label)]
            raise InputError(
                t"line {self.rows[labels.index('')].line_number} of {self.source} has no label"
                t"{f', unlike line {others[0]}' if others else ''}; give each line a label, or "
                t"pass {_NO_LABELS}"
            )
        names = {label: normalize_label(label) for label in set(labels)}
        # Spreadsheets and pandas write a column of integers as 1.0, but 1.0 beside 1.5 stays.
        if all(re.fullmatch(r"-?\d+", name) for name in names.values()):
            labels = [names[label] for label in labels]
        return texts, labels


def _remove_title(rows: list[Row]) -> list[Row]:
    """Drop leading rows of one cell that a blank line or foreign characters set apart."""
    count = next(index for index, row in enumerate(rows) if len(row.cells) > 1)
    if not 0 < count <= min(_MAX_HEADER_ROW_COUNT, len(rows) - count):
        return rows
    symbols = set("".join(cell for row in rows[count:] for cell in row.cells))
    is_separated = rows[count].line_number > rows[count - 1].line_number + 1
    is_foreign = all(len(set(row.cells[0]) - symbols) > 1 for row in rows[:count])
    return rows[count:] if is_separated or is_foreign else rows


def _format_cells(cells: tuple[str, ...]) -> str:
    listed = ", ".join(f"{quote(cell):.30}" for cell in cells[:_MAX_LISTED_COLUMNS])
    return listed + ", ..." * (len(cells) > _MAX_LISTED_COLUMNS)
