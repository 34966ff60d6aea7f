"""Splits a file into rows of cells: finds its delimiter, and removes quotes and stray spaces."""

import collections
import csv
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from satrnn._util.errors import InputError


class Row(NamedTuple):
    line_number: int
    cells: tuple[str, ...]  # without trailing empty ones

    def get_cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


_DETECTION_LINE_COUNT = 200


def find_delimiter(lines: list[str], candidates: str) -> str | None:
    """Return the candidate that splits most lines into the same number of cells, if one does."""
    lines = [line for line in lines if line.strip(" " + candidates)][:_DETECTION_LINE_COUNT]
    ranks = {}
    for delimiter in candidates:
        rows = list(_parse_lines(lines, delimiter))
        widths = collections.Counter(len(row) for row in rows if len(row) > 1)
        for width, row_count in widths.most_common(1):
            if 2 * row_count >= len(rows) and (delimiter != " " or width == 2):
                # If two candidates do, the true one leaves the fewest distinct labels.
                ranks[delimiter] = row_count, -len({row[-1] for row in rows})
    return max(ranks, key=ranks.__getitem__, default=None)


def split_rows(lines: list[str], delimiter: str, source: str) -> list[Row]:
    """Return the rows that are not empty. Spaces around a cell are kept only within quotes."""
    rows: Iterable[Row] | None = None
    if any('"' in line for line in lines):
        rows = _split_quoted_rows(lines, delimiter, source)
    if rows is None:
        rows = (
            _build_row(number, [cell.strip() for cell in _split_line(line, delimiter)])
            for number, line in enumerate(lines, 1)
        )
    return [row for row in rows if row.cells]


def _split_line(line: str, delimiter: str) -> list[str]:
    return line.split(None if delimiter == " " else delimiter)


def _parse_lines(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    csv.field_size_limit(2**31 - 1)  # the default, 131,072 characters, is too short for a document
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _build_row(line_number: int, cells: list[str]) -> Row:
    while cells and not cells[-1]:
        cells.pop()
    return Row(line_number, tuple(cells))


def _split_quoted_rows(lines: list[str], delimiter: str, source: str) -> list[Row] | None:
    """Return None if quotation marks are part of the texts, as is common between tabs."""
    reader = _parse_lines((f"{line}\n" for line in lines), delimiter)
    rows: list[Row] = []
    end = 0
    cell_counts: collections.Counter[int] = collections.Counter()
    quoted_counts: collections.Counter[int] = collections.Counter()
    needlessly_quoted_columns = set()
    for cells in reader:
        start, end = end, reader.line_num  # type: ignore[attr-defined]
        record = "\n".join(lines[start:end])
        for column, cell in enumerate(cells):
            # The csv module appends any spaces after a closing quote to the cell.
            content = next((c for c in (cell, cell.rstrip()) if _quote(c) in record), None)
            cells[column] = cell.strip() if content is None else content
            is_malformed = content is None and '"' in record and _is_damaged(cell, record)
            if delimiter == "\t" and (
                is_malformed or {*"\t\n"} <= {*cell} or (not content and '"' in cell)
            ):
                return None
            if is_malformed:
                raise InputError(
                    f"line {start + 1} of {source} has a quotation mark that does not enclose its "
                    "cell; put the cell in quotes, and double each quotation mark within it"
                )
            if cells[column] and rows:  # a header may be quoted differently
                cell_counts[column] += 1
                quoted_counts[column] += content is not None
            if content and content == content.strip() and not set(content) & set('",;\t\n'):
                needlessly_quoted_columns |= {column} if rows else set()
        rows.append(_build_row(start + 1, cells))
    # A CSV writer quotes every cell of a column, or only those that need it.
    is_consistent = all(quoted_counts[c] == cell_counts[c] for c in needlessly_quoted_columns)
    return rows if is_consistent or delimiter != "\t" else None


def _quote(cell: str) -> str:
    return '"{}"'.format(cell.replace('"', '""'))


def _is_damaged(cell: str, record: str) -> bool:
    """Return whether the csv module removed quotes that do not enclose the whole cell."""
    return cell.strip() not in record or "\n" in cell or record.count('"') % 2 > ('"' in cell)
