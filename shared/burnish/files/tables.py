"""Reads CSV, TSV, space-separated text and xlsx tables, and writes CSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, compress
from operator import itemgetter
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from burnish.errors import BurnishError, WarningHandler, format_list, format_quoted
from burnish.files.atomic import write_atomically
from burnish.files.notation import Notation
from burnish.files.numbers import Numbers, read_numbers
from burnish.files.paths import resolve_path
from burnish.files.rows import Rows, log_warning, read_rows, read_sheets, report_skipped_sheets
from burnish.files.table_headers import (
    append_units,
    find_header_row,
    is_unit_row,
    match_columns,
    normalise_name,
    split_unit,
)

__all__ = ["Numbers", "Rows", "Table", "read_numbers", "read_rows", "read_table", "write_table"]

# A spreadsheet evaluates a cell with one of these prefixes, unless an apostrophe escapes it.
_FORMULA = re.compile(r"'*\s*[-=+@]|'*[\t\r]")
_SUMMARIES = {"total", "totals", "grandtotal", "sum", "mean", "average", "stdev", "stddev"}


@dataclass(frozen=True)
class Table:
    """Named columns of text cells. An `index` is the 0-based position among the data rows."""

    path: Path
    names: tuple[str, ...]
    row_numbers: list[int]
    columns: list[list[str]]
    notation: Notation

    def __len__(self) -> int:
        return len(self.row_numbers)

    def find(self, *aliases: str) -> str | None:
        """Return the column for the first matching alias, ignoring case, spacing and unit.

        Returns None if no alias matches. Raises `BurnishError` if one matches several columns.
        """
        for alias in aliases:
            if len(matches := match_columns(self.names, alias)) > 1:
                raise BurnishError(
                    f"{self.path}: columns {format_quoted(matches, 20)} all match {alias}. "
                    "Rename one."
                )
            if matches:
                return matches[0]
        return None

    def require_column(self, *aliases: str) -> str:
        """As `find`, but raises `BurnishError` if no alias matches."""
        if name := self.find(*aliases):
            return name
        raise BurnishError(
            f'{self.path}: no column is named "{aliases[0]}". '
            f"The columns are {format_quoted(self.names, 20)}. Rename one, or add it."
        )

    def unit(self, name: str) -> str:
        """Return the unit in the header of column `name`, or an empty string."""
        return split_unit(self.require_column(name))[1]

    def texts(self, name: str) -> list[str]:
        """Return the cells of column `name`, without the escaping that `write_table` adds."""
        cells = self._get_cells(name)
        return [cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell for cell in cells]

    def get_text(self, index: int, *aliases: str) -> str:
        """Return one cell, or an empty string if no column has one of the `aliases`."""
        column = self.find(*aliases)
        return self.columns[self.names.index(column)][index] if column else ""

    def numbers(self, name: str, unit: str = "") -> NDArray[np.float64]:
        """Return column `name` as finite numbers of shape (n_rows,).

        If `unit` is a length, values are converted to it. An invalid cell raises `BurnishError`.
        """
        name = self.require_column(name)
        if (
            not unit
            and (values := self.notation.parse_plain_column(self._get_cells(name))) is not None
        ):
            return values
        cells = self.texts(name)
        return np.array(
            [self.parse_cell(index, name, cell, unit) for index, cell in enumerate(cells)]
        )

    def parse_cell(self, index: int, name: str, cell: str, unit: str = "") -> float:
        if not cell:
            raise self.create_row_error(index, f"{name} is empty. Fill it in or delete the row.")
        try:
            return self.notation.parse_quantity(cell, unit, split_unit(name)[1] if unit else "")
        except ValueError as error:
            raise self.create_row_error(
                index, f"{name} is {format_quoted([cell])}, {error}"
            ) from error

    def paths(self, name: str) -> list[Path]:
        """Return column `name` as paths relative to the table. Either slash is accepted."""
        return [resolve_path(self.path.parent, cell) for cell in self.texts(name)]

    def create_row_error(self, index: int, message: str) -> BurnishError:
        return BurnishError(f"{self.path} row {self.row_numbers[index]}: {message}")

    def _get_cells(self, name: str) -> list[str]:
        return self.columns[self.names.index(self.require_column(name))]


def read_table(
    path: Path | str, expected: Sequence[str] = (), warn: WarningHandler = log_warning
) -> Table:
    """Read a table that has a header row.

    Parameters
    ----------
    path : UTF-8 delimited text, .xlsx or .xlsm file
    expected : sequence of str, optional
        Column names that help to select the sheet and the header row.
    warn : callable, optional
        Receives a message that lists any skipped sheets, rows and columns. By default it is logged.
    """
    sheets, hidden_names = read_sheets(Path(path))
    candidates = [
        (sheet, header)
        for sheet in sheets
        if (header := find_header_row(sheet.cells, expected)) is not None
    ]
    if not candidates:
        raise BurnishError(f"{path}: no header row was found. Add a header above the data.")

    def score_header(candidate: tuple[Rows, int]) -> tuple[int, bool]:
        sheet, header = candidate
        names = sheet.cells[header]
        match_count = sum(bool(match_columns(names, alias)) for alias in expected)
        return match_count, sum(map(bool, names)) > 1 and len(sheet.cells) > header + 1

    selected, header_index = max(candidates, key=score_header)
    report_skipped_sheets(selected, sheets, hidden_names, warn)
    return _build_table(selected, header_index, warn)


def write_table(path: Path | str, names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write `rows` under the header `names` as CSV, atomically.

    The file is UTF-8 with a byte-order mark, for Excel. Text that a spreadsheet would evaluate as a
    formula is escaped with an apostrophe.
    """
    with open_csv_output(Path(path)) as stream:
        write_rows(stream, chain([names], rows))


@contextmanager
def open_csv_output(path: Path) -> Iterator[TextIO]:
    with write_atomically(path) as file:
        stream = io.TextIOWrapper(file, encoding="utf-8-sig", newline="", write_through=True)
        try:
            yield stream
        finally:
            stream.detach()


def write_rows(stream: TextIO, rows: Iterable[Sequence[object]]) -> None:
    csv.writer(stream).writerows(
        [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
        for row in rows
    )


def _build_table(sheet: Rows, header_index: int, warn: WarningHandler) -> Table:
    header_cells = sheet.cells[header_index]
    names = [" ".join(name.split()) for name in header_cells]
    names[0] = names[0].removeprefix("# ")
    first_data_index = header_index + 1
    if first_data_index < len(sheet.cells) and is_unit_row(sheet.cells[first_data_index]):
        names, first_data_index = (
            append_units(names, sheet.cells[first_data_index]),
            first_data_index + 1,
        )
    rows, width = sheet.cells[first_data_index:], len(names)
    is_data_row = [row != header_cells and not _is_comment(row, width) for row in rows]
    rows, row_numbers = (
        list(compress(rows, is_data_row)),
        list(compress(sheet.row_numbers[first_data_index:], is_data_row)),
    )
    skipped: dict[str, list[int]] = {
        "above the header": sheet.row_numbers[:header_index],
        "comment or repeated header": [
            number
            for number, keep in zip(sheet.row_numbers[first_data_index:], is_data_row, strict=True)
            if not keep
        ],
        "summary": [],
    }
    while len(rows) > 1 and _is_summary(rows[-1], rows[:-1]):
        del rows[-1]
        skipped["summary"].insert(0, row_numbers.pop())
    if not rows:
        raise BurnishError(f"{sheet.path}: there are no rows under the header")
    for row_number, row in zip(row_numbers, rows, strict=True):
        if len(row) != width:
            if any(row[width:]):
                raise BurnishError(
                    f"{sheet.path} row {row_number}: {len(row)} cells, but the header has "
                    f"{width}. Quote any cell that contains the delimiter or a decimal comma."
                )
            row += [""] * (width - len(row))
    columns = [
        [*map(itemgetter(column_index), rows)] for column_index, name in enumerate(names) if name
    ]
    unnamed = [
        index + 1
        for index, name in enumerate(names)
        if not name and any(map(itemgetter(index), rows))
    ]
    omissions = [_format_numbers("row", numbers, cause) for cause, numbers in skipped.items()]
    if any(omissions := [*omissions, _format_numbers("column", unnamed, "no header")]):
        warn(f"{sheet.path}: skipped {'; '.join(filter(None, omissions))}.")
    notation = Notation.from_rows(columns, sheet.delimiter)
    return Table(sheet.path, tuple(filter(None, names)), row_numbers, columns, notation)


def _format_numbers(noun: str, numbers: Sequence[int], cause: str) -> str:
    if not numbers:
        return ""
    return f"{noun}{'s' * (len(numbers) > 1)} {format_list([*map(str, numbers)])} ({cause})"


def _is_comment(row: list[str], width: int) -> bool:
    return row[0][:1] == "#" and (row[0][:2] == "# " or len(row) != width)


def _is_summary(row: list[str], previous_rows: Iterable[list[str]]) -> bool:
    """Return whether `row` begins with a word such as Total that no previous row contains."""
    first_cell = next(filter(None, row))
    return normalise_name(first_cell) in _SUMMARIES and not any(
        first_cell in previous_row for previous_row in previous_rows
    )
