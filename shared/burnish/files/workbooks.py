"""Reads the cells of an Excel workbook as text."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from burnish.errors import BurnishError
from burnish.files.paths import wrap_read_errors
from burnish.files.rows import MAX_BYTES, MAX_CELLS, create_size_error
from burnish.reasons import ReasonCode

_COLUMN = re.compile(rb'c r="([A-Z]{1,3})[0-9]+"[^>/]*>')
_ROW = re.compile(rb'c r="[A-Z]{1,3}([0-9]+)"[^>/]*>')


def read_workbook(path: Path) -> tuple[dict[str, Iterator[list[str]]], list[str]]:
    """Return the rows of each visible sheet by name, from cell A1, and the hidden sheets' names."""
    try:
        _check_size(path)
        with wrap_read_errors(path), CalamineWorkbook.from_path(path) as book:
            sheets = [
                metadata
                for metadata in book.sheets_metadata
                if metadata.typ == SheetTypeEnum.WorkSheet
            ]
            grids = {
                sheet.name: _read_grid(book.get_sheet_by_name(sheet.name, load_merged_cells=True))
                for sheet in sheets
                if sheet.visible == SheetVisibleEnum.Visible
            }
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise BurnishError(
            f"{path}: the Excel workbook is truncated, corrupt or encrypted. "
            "Save it again as .xlsx, with no password.",
            ReasonCode.UNREADABLE_FILE,
        ) from error
    rows = {name: ([*map(_format_cell, row)] for row in grid) for name, grid in grids.items()}
    return dict(rows), [sheet.name for sheet in sheets if sheet.name not in grids]


def _read_grid(sheet: CalamineSheet) -> list[list[Any]]:
    """Repeat a vertically merged cell, such as a specimen id, in each of its rows."""
    grid: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        for row in grid[top + 1 : bottom + 1]:
            if left == right < len(row) and any(row):
                row[left] = grid[top][left]
    return grid


def _check_size(path: Path) -> None:
    """Calamine allocates a sheet's bounding rectangle, so one distant cell can cost gigabytes."""
    with wrap_read_errors(path), zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise create_size_error(path)
        for name in archive.namelist():
            if "worksheets/" in name:
                sheet = archive.read(name)
                columns = max(map(_parse_column_number, set(_COLUMN.findall(sheet))), default=0)
                if columns * max(map(int, set(_ROW.findall(sheet))), default=0) > MAX_CELLS:
                    raise create_size_error(path)


def _parse_column_number(letters: bytes) -> int:
    return sum((code - ord("@")) * 26**position for position, code in enumerate(reversed(letters)))


def _format_cell(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)
