"""Reading profiles from point tables and scanner exports."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from burnish.dtypes import Floats
from burnish.errors import BurnishError
from burnish.files.paths import wrap_read_errors
from burnish.files.rows import MAX_CELLS, Rows
from burnish.files.tables import read_numbers, read_rows
from burnish.profile.layout import (
    MAX_POINT_COLUMNS,
    Layout,
    Profile,
    ProfileParser,
    find_column_roles,
)
from burnish.profile.validation import check_type, convert_path

__all__ = ["Layout", "Profile", "read_profiles"]

_DEFAULT_LAYOUT = Layout()


def read_profiles(path: Path | str, layout: Layout = _DEFAULT_LAYOUT) -> list[Profile]:
    """Return every profile in a file. An empty file gives one empty profile.

    Parameters
    ----------
    path : Path or str
        A CSV, text, xlsx, Gocator CSV or .npy file.
    layout : Layout, optional
        The column roles, x pitch and missing-point markers, if the file does not state them.

    Returns
    -------
    list of Profile
        Coordinates in mm, with NaN for a missing point.
    """
    path = convert_path(path)
    check_type("layout", layout, Layout)
    parser = ProfileParser(path, layout)
    if path.suffix.lower() == ".npy":
        return parser.parse_array(_load_array(path))
    head = _read_head(path)
    if head.startswith("Info") and "CSV Version" in head:
        return list(_parse_gocator(parser, read_rows(path)))
    if head.strip():
        try:
            numbers = read_numbers(path)
        except BurnishError as table_error:
            rows = read_rows(path)
            return _read_blocks(parser, rows) or _parse_named_columns(parser, rows, table_error)
        if numbers.values.shape[1] > MAX_POINT_COLUMNS and (
            profiles := _read_blocks(parser, read_rows(path))
        ):
            return profiles
        header = numbers.preamble[-1] if numbers.preamble else []
        if {"x", "z"} <= find_column_roles(header).keys() and len(header) > numbers.values.shape[1]:
            return _parse_named_columns(
                parser, read_rows(path), BurnishError(f"{path}: no heights")
            )
        return parser.parse_table(numbers.values, numbers.names)
    return [Profile(np.empty(0), np.empty(0))]


def _read_head(path: Path) -> str:
    with wrap_read_errors(path), path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(4096)


def _load_array(path: Path) -> Floats:
    try:
        with wrap_read_errors(path):
            array = np.lib.format.open_memmap(path, "r")
    except (ValueError, EOFError) as error:
        raise BurnishError(f"{path}: not a complete numeric .npy array") from error
    if array.dtype.kind not in "fiu" or not 1 <= array.ndim <= 3 or array.size > 4 * MAX_CELLS:
        raise BurnishError(
            f"{path}: expected a real array of 1 to 3 dimensions and at most {4 * MAX_CELLS:,} "
            f"values, but found {array.dtype} of shape {array.shape}"
        )
    return np.array(array, np.float64)


def _read_blocks(parser: ProfileParser, rows: Rows) -> list[Profile]:
    """Return the profiles of a block of X rows, one of Y rows and one of Z rows, if it is that.

    Blank rows separate the blocks. The rows of one profile are equally long, and its y is constant.
    """
    count, remainder = divmod(len(rows.cells), 3)
    starts = np.flatnonzero(np.diff(rows.row_numbers) > 1) + 1
    if remainder or starts.tolist() != [count, 2 * count]:
        return []
    profiles = []
    for index in range(count):
        indices = range(index, 3 * count, count)
        columns = range(
            max(len(np.trim_zeros(list(map(len, rows.cells[i])), "b")) for i in indices)
        )
        x, y, z = (_parse_numbers(rows, i, columns) for i in indices)
        y = y[np.isfinite(y)]
        if len(columns) <= MAX_POINT_COLUMNS or not len(y) or np.ptp(y):
            return []
        profiles.append(Profile(parser.mask_markers(x), parser.mask_markers(z), y.item(0)))
    return profiles


def _parse_named_columns(
    parser: ProfileParser, rows: Rows, table_error: BurnishError
) -> list[Profile]:
    """Parse a table that has no rows, no heights, or text columns. Else raise `table_error`."""
    headers = (
        row_index
        for row_index, row in enumerate(rows.cells[:200])
        if {"x", "z"} <= {*find_column_roles(row)}
    )
    if (header := next(headers, None)) is None:
        raise table_error
    roles = find_column_roles(rows.cells[header])
    if any(any(row[len(rows.cells[header]) :]) for row in rows.cells[header:]):
        raise table_error
    body, id_column = range(header + 1, len(rows.cells)), roles.pop("profile", None)
    names, columns = (
        [rows.cells[header][column] for column in roles.values()],
        [*roles.values()],
    )
    values = np.reshape(
        [_parse_numbers(rows, row_index, columns) for row_index in body], (-1, len(columns))
    )
    if id_column is not None:
        ids = ["".join(rows.cells[row_index][id_column : id_column + 1]) for row_index in body]
        keys = np.where(list(map(bool, ids)), np.unique(ids, return_inverse=True)[1], np.nan)
        names, values = [*names, "profile"], np.c_[values, keys]
    return parser.parse_table(values, names)


def _parse_gocator(parser: ProfileParser, rows: Rows) -> Iterator[Profile]:
    """Yield the profiles of the Part, Profile and RawProfile sections, whose headers end in x."""
    header: list[str] = []
    has_profile = False
    for row_index, row in enumerate(rows.cells):
        if row[0] == "End":
            header = []
        elif row[0] == "Y\\X" or "Axis" in row:
            header, first = row, row.index("Axis") + 1 if "Axis" in row else 1
            columns = range(first, len(row) - (not row[-1]))
            x = _parse_numbers(rows, row_index, columns)
        elif header:
            axis = row[first - 1] if "Axis" in header and len(row) >= first else "Z"
            if axis == "X":
                x = _parse_numbers(rows, row_index, columns)
            elif axis == "Z":
                y_columns = [header.index(name) for name in ("Y\\X", "Y") if name in header]
                y = _parse_numbers(rows, row_index, y_columns).tolist()
                yield Profile(x, parser.mask_markers(_parse_numbers(rows, row_index, columns)), *y)
                has_profile = True
    if header or not has_profile:
        cause = "has a section without an End row" if header else "contains no profile or surface"
        raise BurnishError(f"{rows.path}: the Gocator file {cause}. Export it again.")


def _parse_numbers(rows: Rows, row_index: int, columns: Sequence[int]) -> Floats:
    row, values = rows.cells[row_index], np.empty(len(columns))
    for index, column in enumerate(columns):
        try:
            values[index] = rows.parse_number(row[column] if column < len(row) else "")
        except ValueError as error:
            location = f"{rows.path} row {rows.row_numbers[row_index]}, column {column + 1}"
            raise BurnishError(f"{location}: {row[column]!r:.60} is {error}") from error
    return values
