"""In-memory tables: a dict of columns, or a DataFrame."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np

from burnish.errors import BurnishError, WarningHandler
from burnish.files.notation import Notation
from burnish.files.rows import log_warning
from burnish.files.tables import Table, read_table

_MISSING_VALUES = {"None", "nan", "<NA>", "NaT"}


@runtime_checkable
class Columns(Protocol):
    """The interface that a dict of columns and a DataFrame share."""

    def items(self) -> Iterable[tuple[Any, Any]]: ...


type TableSource = Path | str | Columns


def to_columns(parameter: str, source: object) -> dict[str, Any]:
    """Return the one-dimensional columns of `source` by name. Errors name `parameter`."""
    expected = f"{parameter} must be a DataFrame or a dict of column name to sequence"
    if not isinstance(source, Columns):
        raise BurnishError(f"{expected}, not {type(source).__name__}")
    columns = {}
    for name, values in source.items():
        if np.asarray(values, object).ndim != 1:
            raise BurnishError(f"{expected}, but {name!r} is of type {type(values).__name__}")
        if str(name) in columns:
            raise BurnishError(f"{parameter} has two columns named {name!r}. Rename one.")
        columns[str(name)] = values if isinstance(values, np.ndarray) else list(values)
    return columns


def load_table(
    source: TableSource, expected: Sequence[str] = (), warn: WarningHandler = log_warning
) -> Table:
    """Call `read_table` on a path, or convert columns to a `Table` with rows numbered from 1."""
    if isinstance(source, str | os.PathLike):
        return read_table(source, expected, warn)
    columns = to_columns("a table that is not a path", source)
    lengths = sorted(set(map(len, columns.values())))
    if len(lengths) != 1 or not lengths[0]:
        raise BurnishError(f"a table needs non-empty columns of one length, not lengths {lengths}")
    cells = [[*map(_format_cell, values)] for values in columns.values()]
    row_numbers = [*range(1, lengths[0] + 1)]
    return Table(
        Path(type(source).__name__), (*columns,), row_numbers, cells, Notation.from_rows(cells, ",")
    )


def _format_cell(value: object) -> str:
    text = str(value).strip()
    return "" if text in _MISSING_VALUES and not isinstance(value, str) else text
