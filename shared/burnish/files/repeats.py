"""Repeated readings of one quantity: their columns, their mean and their scatter."""

import re
from collections.abc import Sequence
from statistics import fmean

from burnish.errors import BurnishError, format_list
from burnish.files.table_headers import match_columns, split_unit
from burnish.files.tables import Table

# Readings of one surface differ by tens of percent. A larger ratio is a mistake.
MAX_REPEAT_RATIO = 3
_NUMBERED = re.compile(r"(?P<stem>.*?[^\W\d_][)\]]?)[\s_#.(-]*(?P<number>\d{1,2})\)?(?P<unit>\D*)")


def find_reading_columns(table: Table, *aliases: str) -> list[str]:
    """Return the column that matches an alias, or else its numbered ones, such as Ra1 to Ra3."""
    if column := table.find(*aliases):
        return [column]
    numbers = {
        name: int(match["number"])
        for name in table.names
        if (match := _NUMBERED.fullmatch(name))
        and any(match_columns([_remove_number(name)], alias) for alias in aliases)
    }
    # A series starts at 0 or 1. Rz10 and Ra75 are other parameters.
    first = min(numbers.values(), default=0)
    return [name for name, number in numbers.items() if first <= 1 and number <= len(numbers) + 1]


def parse_reading(table: Table, index: int, column: str, cell: str, unit: str) -> float:
    """Parse `cell` in `unit`. A numbered column's unit may precede its number, as in `ra_nm_2`."""
    header_unit = split_unit(column)[1]
    if (not header_unit or header_unit.isdigit()) and split_unit(_remove_number(column))[1]:
        column = _remove_number(column)
    return table.parse_cell(index, column, cell, unit)


def average_roughness(readings_um: Sequence[float]) -> float:
    """Return the mean of positive readings. Raise `BurnishError` if they cannot be repeats."""
    if max(readings_um) > MAX_REPEAT_RATIO * min(readings_um):
        raise BurnishError(
            f"the readings {format_list([f'{value:.4g}' for value in readings_um])} differ by more "
            f"than a factor of {MAX_REPEAT_RATIO}, so they are not repeats. Check their units, and "
            "that they are of one surface."
        )
    return fmean(readings_um)


def _remove_number(name: str) -> str:
    match = _NUMBERED.fullmatch(name)
    return match["stem"] + match["unit"] if match else name
