"""Parses a file's block of numbers, with or without a header, and single entered numbers."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import chain, compress, filterfalse, islice, pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from burnish.errors import BurnishError, format_quoted
from burnish.files.notation import Notation
from burnish.files.rows import (
    MAX_CELLS,
    WORKBOOK_SUFFIXES,
    Rows,
    detect_delimiter,
    read_lines,
    read_rows,
    split_lines,
)
from burnish.files.table_headers import (
    MAX_HEADER_SEARCH_ROWS,
    append_units,
    is_number,
    is_unit_row,
    split_unit,
)

_ERROR_VALUE = re.compile(r"#[A-Z/0]+[!?]|#N/A")  # Spreadsheet error values.
_CAPTION = re.compile(r"%.*|.*[:=]|\D*(?:points|samples|rows|count)\D*", re.IGNORECASE)
_MISSING = {"", "-", "na", "n/a", "#n/a", "null", "none"}


@dataclass(frozen=True)
class Numbers:
    """`values` has shape (n_rows, n_columns), NaN if missing. With no header, `names` is empty."""

    path: Path
    values: NDArray[np.float64]
    names: tuple[str, ...]
    preamble: list[list[str]]


def read_numbers(path: Path | str) -> Numbers:
    """Read the numeric block of a text file or workbook. Rows above it are in `preamble`."""
    path = Path(path)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _parse_cells(read_rows(path))
    lines = read_lines(path)
    return _parse_regular_block(path, lines) or _parse_cells(split_lines(path, lines))


def parse_entered_number(text: str, quantity: str, display_name: str = "") -> float:
    """Parse a number from a form or an argument, converting a length to the unit of `quantity`.

    An error names `display_name`, which defaults to `quantity`.
    """
    try:
        return Notation.from_rows([[text]]).parse_quantity(text, split_unit(quantity)[1])
    except ValueError as error:
        cause = str(error).partition(". ")[0]  # The remedy applies only to tables.
        raise BurnishError(f"{display_name or quantity} is {text!r}, {cause}.") from error


def _parse_regular_block(path: Path, lines: list[str]) -> Numbers | None:
    """Parse with `np.loadtxt`, about 20 times as fast. Return None for an irregular block."""
    delimiter = detect_delimiter(lines)
    separator = None if delimiter == " " else delimiter
    width = len(next((line for line in reversed(lines) if line.strip()), "").split(separator))
    for start, line in enumerate(lines[:MAX_HEADER_SEARCH_ROWS]):  # noqa: B007
        cells = [cell.strip() for cell in line.split(separator)]
        if len(cells) == width > 1 and all(map(is_number, cells)):
            break
    else:
        return None
    if any(line.count('"') % 2 for line in lines[:start]):
        return None  # The numbers may lie inside a quoted cell of several lines.
    leading_rows = split_lines(path, lines[: start + 2], delimiter)
    preamble = leading_rows.cells[: _find_block_start(leading_rows, width)]
    if width * len(lines) > MAX_CELLS or leading_rows.row_numbers[len(preamble)] != start + 1:
        return None
    block = lines[start:]
    if delimiter == ";" and not any("." in line for line in block):
        block = [line.replace(",", ".") for line in block]
    try:
        values = np.loadtxt(block, delimiter=separator, ndmin=2, comments=None)
    except ValueError:
        return None
    return Numbers(path, values, _find_column_names(preamble, range(width)), preamble)


def _parse_cells(rows: Rows) -> Numbers:
    last_data = islice(filter(_is_data, reversed(rows.cells)), MAX_HEADER_SEARCH_ROWS)
    if not (widths := Counter(map(len, last_data))):
        raise BurnishError(f"{rows.path}: there are no rows of numbers")
    ((width, _),) = widths.most_common(1)
    start = _find_block_start(rows, width)
    preamble = rows.cells[:start]
    headers = preamble[-2:]
    block, row_numbers = [], []
    for row_number, row in zip(rows.row_numbers[start:], rows.cells[start:], strict=True):
        if row in headers or _is_comment(row):
            continue
        if len(row) != width:
            if len(row) < width - (not rows.cells[start][-1]) or any(row[width:]):
                raise BurnishError(
                    f"{rows.path} row {row_number}: {len(row)} cells, where other rows have "
                    f"{width}. Correct it or delete the row."
                )
            row = [*row, ""][:width]
        block.append(row)
        row_numbers.append(row_number)
    # Empty outer columns are dropped. Inner ones are kept, to preserve the column indices.
    non_empty_columns = [index for index in range(width) if any(row[index] for row in block)]
    used_columns = range(non_empty_columns[0], non_empty_columns[-1] + 1)
    cells = list(chain.from_iterable(block))
    is_present = [cell.lower() not in _MISSING for cell in cells]
    plain_values = rows.notation.parse_plain_column(list(compress(cells, is_present)))
    values = np.full(len(cells), np.nan)
    values[is_present] = (
        [
            _parse_cell(rows, cells[index], row_numbers[index // width])
            for index in np.flatnonzero(is_present)
        ]
        if plain_values is None
        else plain_values
    )
    return Numbers(
        rows.path,
        values.reshape(-1, width)[:, used_columns],
        _find_column_names(preamble, used_columns),
        preamble,
    )


def _parse_cell(rows: Rows, cell: str, row_number: int) -> float:
    try:
        return rows.parse_number(cell)
    except ValueError as error:
        location = f"{rows.path} row {row_number}"
        raise BurnishError(f"{location}: a cell is {format_quoted([cell])}, {error}") from error


def _find_block_start(rows: Rows, width: int) -> int:
    """Include an invalid first row in the block: skipping it would shift every index."""
    cells, row_numbers = rows.cells, rows.row_numbers
    # A single number above the block is a row count.
    has_several_columns = any(sum(map(bool, row)) > 1 and _is_data(row) for row in cells)
    start = next(
        index
        for index, row in enumerate(cells)
        if _is_data(row) and (row[1:] or not has_several_columns)
    )
    gaps = [below - above for above, below in pairwise(row_numbers[max(start - 1, 0) : start + 2])]
    if len(gaps) == 2 and gaps[0] > gaps[1] and cells[start - 1][0][:1].isalpha():
        return start  # An empty line separates a caption from the data.
    while start and _is_possible_data(cells[start - 1], width):
        start -= 1
    return start


def _is_possible_data(row: list[str], width: int) -> bool:
    """`Points,200` is a caption and `x,z` a header, but `oops,2` and `N/A,N/A` are neither."""
    if len(row) != width or _is_comment(row) or _CAPTION.fullmatch(row[0]):
        return False
    is_all_missing = all(cell.lower() in _MISSING or _ERROR_VALUE.fullmatch(cell) for cell in row)
    return any(map(is_number, row)) or (is_all_missing and not is_unit_row(row))


def _is_data(row: list[str]) -> bool:
    """Accept a mostly numeric row, so that an invalid first row is reported, not skipped."""
    present_cells = [cell for cell in row if cell.lower() not in _MISSING]
    number_count = sum(map(is_number, present_cells))
    return (
        number_count > 0
        and 2 * number_count + is_number(present_cells[0]) > len(present_cells)
        and not _is_comment(row)
    )


def _is_comment(row: list[str]) -> bool:
    return row[0][:1] == "#" and not _ERROR_VALUE.fullmatch(row[0])


def _find_column_names(preamble: list[list[str]], columns: range) -> tuple[str, ...]:
    """A comment may be the header, or may lie between the header and the block."""
    return _parse_header(preamble, columns) or _parse_header(
        list(filterfalse(_is_comment, preamble)), columns
    )


def _parse_header(preamble: list[list[str]], columns: range) -> tuple[str, ...]:
    """Return the names in the last row of `preamble`, merged with any row of units."""
    candidates = [
        row for row in preamble[-2:] if len(row) >= columns.stop and not any(row[columns.stop :])
    ]
    if not candidates or candidates[-1] is not preamble[-1]:
        return ()
    units = candidates.pop() if len(candidates) == 2 and is_unit_row(candidates[-1]) else []
    names_with_units = append_units(candidates[-1], units)
    names = [names_with_units[index] for index in columns]
    names[0] = names[0].lstrip("#% ")
    return tuple(names) if all(names[1:]) and not any(map(is_number, names)) else ()
