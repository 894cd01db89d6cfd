"""Training data for spray models: settings and the resulting gauge readings."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np

from burnish.dtypes import Floats
from burnish.errors import BurnishError, WarningHandler, format_list, format_quoted
from burnish.files.columns import TableSource, load_table, to_columns
from burnish.files.table_headers import is_number
from burnish.files.tables import Table
from burnish.learning.validation import Indices, encode_groups
from burnish.spray.inputs import Input, Value, decode_settings, encode_inputs

MIN_SETTING_COUNT = 4
MAX_ROW_COUNT = 200_000
MAX_TARGET_COUNT = 12
MAX_COLUMN_COUNT = 200  # Counting one for each category.
MAX_MAGNITUDE = 1e30

_NUMBER_AND_UNIT = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+\s*[^\s0-9]{1,12}")


@dataclass(frozen=True)
class Trials:
    """`codes` has shape (n_rows, n_inputs), and `results` has shape (n_rows, n_targets)."""

    inputs: tuple[Input, ...]
    targets: tuple[str, ...]
    codes: Floats
    results: Floats
    notes: tuple[str, ...] = ()
    row_numbers: Sequence[int] = ()  # In the file, if there is one.
    groups: Indices | None = None  # Rows with one index, such as a batch, must share a fold.

    @classmethod
    def from_columns(cls, settings: Mapping[str, Any], results: Mapping[str, Any]) -> Self:
        """Build trials from dicts or DataFrames. A column of strings is a categorical input."""
        settings, results = to_columns("settings", settings), to_columns("results", results)
        _check_columns(settings, results)
        inputs = tuple(Input.from_values(name, values) for name, values in settings.items())
        _check_width(inputs)
        varied = {name: values for name, values in results.items() if np.ptp(values) > 0}
        if not varied:
            raise BurnishError(
                f"{format_quoted(list(results))}: every reading is the same. Check them."
            )
        constant = [column.name for column in inputs if not column.is_varying]
        constant += [name for name in results if name not in varied]
        trials = cls(
            inputs,
            tuple(varied),
            np.column_stack([_encode_column(column, settings[column.name]) for column in inputs]),
            np.column_stack(list(varied.values())).astype(float),
            tuple(f"{name} never changes, so it is left out of training." for name in constant),
        )
        trials.require_settings(MIN_SETTING_COUNT)
        return trials

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def rows(self) -> Floats:
        """The estimators' input matrix, rounded to float32 as at inference."""
        return encode_inputs(self.inputs, self.codes).astype(float)

    @cached_property
    def setting_indices(self) -> Indices:
        return encode_groups(self.codes)

    def require_settings(self, min_count: int) -> None:
        if (count := self.setting_indices.max() + 1) < min_count:
            raise BurnishError(
                f"too few settings: the {len(self)} rows of "
                f"{format_quoted([column.name for column in self.inputs])} hold {count} "
                f"distinct, and at least {min_count} are needed. "
                "`burnish spray plan` lists trials to run."
            )

    def select_rows(self, rows: Indices) -> Self:
        groups = None if self.groups is None else self.groups[rows]
        return replace(
            self, codes=self.codes[rows], results=self.results[rows], row_numbers=(), groups=groups
        )

    def append_rows(
        self, settings: Sequence[Mapping[str, Value]], results: Sequence[Mapping[str, float]]
    ) -> Self:
        """Return these trials plus new rows, given by column name. Ranges and categories are
        extended.
        """
        old_settings = [decode_settings(self.inputs, codes) for codes in self.codes]
        constants = {
            model_input.name: model_input.decode_value(model_input.low)
            for model_input in self.inputs
            if not model_input.is_varying
        }
        all_settings = [*old_settings, *({**constants, **setting} for setting in settings)]
        try:
            return self.from_columns(
                {
                    model_input.name: [
                        model_input.convert_value(row[model_input.name]) for row in all_settings
                    ]
                    for model_input in self.inputs
                },
                {
                    name: [*column, *(row[name] for row in results)]
                    for name, column in zip(self.targets, self.results.T, strict=True)
                },
            )
        except KeyError as error:
            raise BurnishError(f"a new trial has no value for {error.args[0]}") from error


def require_trials(trials: object) -> None:
    """Raise a BurnishError that names the expected type, unless `trials` is a `Trials`."""
    if not isinstance(trials, Trials):
        raise BurnishError(
            f"trials must be a Trials, not {type(trials).__name__}. Make one from a path, a "
            "DataFrame or a dict with burnish.spray.trials.read_trials(table, targets)."
        )


def read_trials(
    path: TableSource,
    targets: Sequence[str],
    inputs: Sequence[str] | None = None,
    categories: Sequence[str] = (),
) -> Trials:
    """Read a table with one row for each trial. The result's `notes` name all that was skipped.

    Parameters
    ----------
    path : path, DataFrame, or dict of column name to values
    targets : names of the measured columns to predict
    inputs : names of the settings' columns, optional
        By default, the other columns except identifiers, repeat counters and measured outcomes.
        A BurnishError asks for `inputs` if the data does not determine a column's role.
    categories : names of inputs to read as text, whatever they contain
    """
    targets, categories = _to_names("targets", targets), _to_names("categories", categories)
    inputs = None if inputs is None else _to_names("inputs", inputs)
    notes: list[str] = []
    table = load_table(path, [*targets, *(inputs or ())], notes.append)
    results = {name: table.numbers(name) for name in map(table.require_column, targets)}
    text_names = set(map(table.require_column, categories))
    if inputs is None:
        names = [name for name in table.names if name not in results]
        settings = _detect_settings(table, names, text_names, results, notes.append)
    else:
        names = list(map(table.require_column, inputs))
        settings = {name: _read_column(table, name, name in text_names) for name in names}
    try:
        trials = Trials.from_columns(settings, results)
    except BurnishError as error:
        raise BurnishError(" ".join([f"{table.path}: {error}", *notes])) from error
    notes += _describe_rare_categories(trials, table.row_numbers)
    return replace(trials, notes=(*notes, *trials.notes), row_numbers=table.row_numbers)


def _to_names(parameter: str, names: Iterable[str]) -> list[str]:
    if isinstance(names, str):
        return [names]
    name_list = [*names] if isinstance(names, Iterable) else [names]
    if all(isinstance(name, str) for name in name_list):
        return name_list
    raise BurnishError(f"{parameter} must be a list of column names (str), not {names!r:.60}")


def _detect_settings(
    table: Table,
    names: list[str],
    text_names: set[str],
    results: dict[str, Floats],
    warn: WarningHandler,
) -> dict[str, Sequence[Value] | Floats]:
    """Return the columns among `names` that are settings. `text_names` always are."""
    from burnish.spray.roles import assign_roles  # Imports SciPy, which serving does not need.

    labels = [name for name in names if name not in text_names and _is_label(table.texts(name))]
    if len(labels) == len(names):
        labels = []
    try:
        columns = {
            name: _read_column(table, name, name in text_names)
            for name in names
            if name not in labels
        }
    except BurnishError as error:
        raise BurnishError(f"{error} If the column is not a setting, use --inputs.") from error
    try:
        _check_columns(columns, results)
    except BurnishError as error:
        raise BurnishError(f"{table.path}: {error}") from error
    roles = assign_roles(columns, results, text_names)
    excluded = dict.fromkeys(labels, "is blank, or holds remarks or row names") | roles.excluded
    settings = {name: values for name, values in columns.items() if name not in excluded}
    if roles.ambiguous:
        causes = format_list([f"{name} {cause}" for name, cause in roles.ambiguous.items()], "; ")
        certain = [name for name in settings if name not in roles.ambiguous]
        raise BurnishError(
            f"{table.path}: the data does not show which columns are settings: {causes}. Name the "
            "settings in --inputs"
            + (f", including {format_quoted(certain, 20)}." if certain else "."),
        )
    for name in filter(excluded.__contains__, names):
        warn(f"{name} {excluded[name]}, so it is left out. If it is a setting, use --inputs.")
    for name, cause in roles.assumed.items():
        warn(f"{name} {cause}, so it is used as a setting. If it is not one, use --inputs.")
    return settings


def _describe_rare_categories(trials: Trials, row_numbers: Sequence[int]) -> Iterator[str]:
    """Yield a note for each category that occurs once, and so may be mistyped."""
    for column, codes in zip(trials.inputs, trials.codes.T, strict=True):
        if column.categories and len(trials) >= 3 * len(column.categories):
            _, first, counts = np.unique(codes, return_index=True, return_counts=True)
            for index in first[counts == 1][:3]:
                text = format_quoted([column.categories[int(codes[index])]])
                yield f"row {row_numbers[index]}: no other {column.name} is {text}. Check it."


def _is_label(cells: list[str]) -> bool:
    """Whether a column is blank, holds occasional remarks, or has a different text in each row."""
    if not any(cells) or (2 * cells.count("") > len(cells) and not _is_numeric(cells)):
        return True
    if not MIN_SETTING_COUNT <= len(cells) == len(set(cells)):
        return False
    # Identifiers such as 1a and 1b differ in their suffix, and numbers with a unit do not.
    suffixes = {cell.lstrip("0123456789.,+- ") for cell in cells}
    return not _is_numeric(cells) or (len(suffixes) > 1 and not any(map(is_number, cells)))


def _is_numeric(cells: list[str]) -> bool:
    """Whether most cells are meant as numbers, even if a unit was typed into them."""
    filled = [cell for cell in cells if cell]
    meant = sum(is_number(cell) or bool(_NUMBER_AND_UNIT.fullmatch(cell)) for cell in filled)
    return 2 * meant >= len(filled)


def _read_column(table: Table, name: str, as_text: bool) -> Sequence[Value] | Floats:
    cells = table.texts(name)
    if not as_text and (numbers := table.notation.parse_plain_column(cells)) is not None:
        return numbers
    if "" in cells:
        raise table.create_row_error(
            cells.index(""), f"{name} is empty. Fill it in or delete the row."
        )
    if as_text or not _is_numeric(cells):
        return cells
    if not any(map(is_number, cells)):
        raise table.create_row_error(
            0,
            f"{name} is {format_quoted(cells[:1])}, not a number. Move the unit into the header, "
            "or name the column in --categories.",
        )
    return table.numbers(name)


def _encode_column(column: Input, values: Sequence[Value]) -> Floats:
    if not column.categories:
        return np.asarray(values, float)
    codes = {value: column.encode_value(value) for value in set(values)}
    return np.array([codes[value] for value in values], float)


def _check_columns(settings: Mapping[str, Any], results: Mapping[str, Any]) -> None:
    if not settings or not 0 < len(results) <= MAX_TARGET_COUNT:
        raise BurnishError(f"a model needs at least one input, and 1 to {MAX_TARGET_COUNT} targets")
    if both := [name for name in settings if name in results]:
        raise BurnishError(f"{format_quoted(both)} cannot be both an input and a target")
    columns = {**settings, **results}
    lengths = set(map(len, columns.values()))
    if len(lengths) > 1 or not 0 < max(lengths) <= MAX_ROW_COUNT:
        raise BurnishError(f"the columns must be equally long, with 1 to {MAX_ROW_COUNT:,} rows")
    for name, values in columns.items():
        for position, value in enumerate(np.asarray(values, object)):
            is_usable = isinstance(value, float | Real) and abs(float(value)) < MAX_MAGNITUDE
            if name in results if isinstance(value, str) else not is_usable:
                raise BurnishError(f"trial {position + 1}: {name} is {value}, not a usable number")


def _check_width(inputs: Sequence[Input]) -> None:
    if (width := sum(len(column.categories) or 1 for column in inputs)) > MAX_COLUMN_COUNT:
        widest = max(inputs, key=lambda column: len(column.categories))
        detail = f" ({widest.name} has {len(widest.categories)})" if widest.categories else ""
        raise BurnishError(
            f"{width} inputs and categories{detail} exceed the {MAX_COLUMN_COUNT} that a model "
            "takes. Name the real settings in --inputs."
        )
