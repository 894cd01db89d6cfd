"""Batch prediction for the rows of a table."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import starmap
from typing import Any

import numpy as np

from burnish.errors import BurnishError, format_quoted, get_reason
from burnish.files.columns import TableSource, load_table
from burnish.files.table_headers import match_columns
from burnish.files.tables import Table
from burnish.learning.intervals import DEFAULT_LEVEL
from burnish.parallel import map_in_threads
from burnish.reasons import Reason, ReasonCode
from burnish.spray.inputs import Input, Value, has_unit_mismatch
from burnish.spray.model import Prediction, SprayModel

_CHUNK_SIZE = 1000  # Rows per parallel task.


@dataclass(frozen=True)
class RowPrediction:
    """One row's prediction. `settings` is None if a cell is invalid, which the refusal names."""

    row: int
    settings: dict[str, Value] | None
    prediction: Prediction


def predict_table(
    model: SprayModel, path: TableSource, level: float = DEFAULT_LEVEL
) -> Iterator[RowPrediction]:
    """Yield a prediction or a refusal for every row, in order. Extra columns are ignored.

    `path` is a file, a DataFrame or a dict of columns. `level` is the intervals' coverage.
    """
    inputs = model.card.inputs
    table = load_table(path, expected=[model_input.name for model_input in inputs])
    codes = np.tile([model_input.low for model_input in inputs], (len(table), 1))
    columns: dict[str, list[Any]] = {}
    unreadable: dict[int, Reason] = {}
    out_of_range: dict[int, Reason] = {}
    for column_index, column in enumerate(inputs):
        if (name := _find_header(table, column, model)) is None:
            continue
        values = columns[column.name] = _read_values(table, name, column)
        numbers = np.array(
            [cell_value if type(cell_value) is float else np.nan for cell_value in values]
        )
        inside = (column.low <= numbers) & (numbers <= column.high)
        codes[inside, column_index], code = numbers[inside], cache(column.encode_value)
        for index in np.flatnonzero(~inside).tolist():
            if isinstance(values[index], BurnishError):
                unreadable.setdefault(index, get_reason(values[index]))
                continue
            try:
                codes[index, column_index] = code(values[index])
            except BurnishError as error:
                message = f"row {table.row_numbers[index]}: {error}"
                out_of_range.setdefault(index, Reason(error.code, message))
    refusals = out_of_range | unreadable
    # Finish all chunks first, or the workers would contend for the GIL with the consumer.
    chunks = list(
        map_in_threads(
            model.predict_distributions, np.array_split(codes, 1 + len(codes) // _CHUNK_SIZE)
        )
    )
    predictions = (
        distribution
        for distributions in chunks
        for distribution in model.to_predictions(distributions, level)
    )
    for index, (prediction, *row) in enumerate(zip(predictions, *columns.values(), strict=True)):
        yield RowPrediction(
            table.row_numbers[index],
            None if index in unreadable else dict(zip(columns, row, strict=True)),
            Prediction(None, **refusals[index].to_fields()) if index in refusals else prediction,
        )


def _read_values(table: Table, name: str, column: Input) -> list[Any]:
    """Return each cell's value or parse error. A constant input may be blank."""

    def parse_cell(index: int, cell: str) -> Value | BurnishError:
        if not (cell or column.is_varying):
            return column.decode_value(column.low)
        try:
            return cell if column.categories and cell else table.parse_cell(index, name, cell)
        except BurnishError as error:
            return error

    if not column.categories:
        with suppress(BurnishError):  # Parse cell by cell only if the column has an error.
            return list(table.numbers(name).tolist())
    return list(starmap(parse_cell, enumerate(table.texts(name))))


def _find_header(table: Table, column: Input, model: SprayModel) -> str | None:
    # Headers match in any case, but `d` must not stand in for a missing `D`.
    known = {model_input.name for model_input in model.card.inputs} | {
        target.name for target in model.card.targets
    }
    unclaimed = [name for name in table.names if name == column.name or name not in known]
    if not match_columns(unclaimed, column.name):
        if not column.is_varying:
            return None
        raise BurnishError(
            f'{table.path}: no column is named "{column.name}". '
            f"It has {format_quoted(table.names)}.",
            ReasonCode.MISSING_SETTING,
        )
    name = replace(table, names=tuple(unclaimed)).require_column(column.name)
    if has_unit_mismatch(name, column.name):
        raise BurnishError(
            f'{table.path}: column "{name}" is not in the unit of the model\'s "{column.name}". '
            "Convert it."
        )
    return name
