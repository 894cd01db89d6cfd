"""Gauge readings from a table with a row for each part, view or position."""

from collections import defaultdict
from pathlib import Path

from burnish.config.cell import Cell
from burnish.errors import BurnishError, WarningHandler, format_list, format_quoted
from burnish.files.notation import get_unit_size_um
from burnish.files.repeats import find_reading_columns, parse_reading
from burnish.files.table_headers import split_unit
from burnish.files.tables import Table, read_table
from burnish.messages.audit import GaugeRead
from burnish.records.gauging import gauge_reading, list_quantities
from burnish.records.instrument_files import list_file_hashes
from burnish.storage.journal import Journal
from burnish.storage.queries import get_latest_run, parse_results, require_history
from burnish.topography.file_readings import (
    FILE_ALIASES,
    SETTING_ALIASES,
    combine_measurands,
    compute_file_hash,
    parse_file_reference,
    read_row_settings,
)
from burnish.topography.measurand import PARAMETERS, Measurand

_PART = ("part", "part id", "specimen", "serial")
_X, _Y = ("x_mm", "at_x_mm"), ("y_mm", "at_y_mm")
_IDENTIFYING = {"quantity", "value", "view", "at_x_mm", "at_y_mm"}

# The part, quantity, view, position and run that repeated readings share.
_Location = tuple[str, str, str | None, tuple[float, float] | None, str | None]
# A row's index, and one reading in that row.
_Entry = tuple[int, float | Path]


def read_gauge_table(
    cell: Cell, path: Path, by: str, warn: WarningHandler, settings: Measurand | None = None
) -> list[GaugeRead]:
    """Return the table's readings that are not yet recorded, or raise for its first invalid row.

    A cell holds a number or names an instrument's file. Several rows of one location, and numbered
    columns such as `Ra1` to `Ra3`, are averaged.
    `by` is the person who gauged. `warn` receives the skipped rows and the unused columns.
    `settings` is as for `gauge_reading`.
    """
    table = read_table(path, _PART)
    with Journal(cell.state) as journal:
        return _create_readings(cell, journal, table, by, warn, settings)


def _create_readings(
    cell: Cell,
    journal: Journal,
    table: Table,
    by: str,
    warn: WarningHandler,
    settings: Measurand | None,
) -> list[GaugeRead]:
    part_column = table.require_column(*_PART)
    optional_columns = map(table.find, ("view", "run id", "unit", *_X, *_Y, *SETTING_ALIASES))
    used_columns = {part_column, *optional_columns}
    repeats: defaultdict[_Location, list[_Entry]] = defaultdict(list)
    for index, part in enumerate(table.texts(part_column)):
        view, run = _get_text(table, index, "view"), _get_text(table, index, "run id")
        at_mm = _read_position(table, index)
        for quantity, columns in _find_quantity_columns(cell, journal, table, index, part).items():
            used_columns.update(columns)
            for column in columns:
                if (value := _read_value(table, index, column, quantity)) is not None:
                    repeats[part, quantity, view, at_mm, run].append((index, value))
    if not repeats:
        raise BurnishError(f"{table.path}: the table contains no readings")
    readings = []
    skipped_rows: dict[str, None] = {}
    for (part, quantity, view, at_mm, run), entries in repeats.items():
        obsolete_readings = _read_obsolete_readings(journal, part, quantity, view, run)
        obsolete_count = _count_obsolete_entries(entries, obsolete_readings)
        skipped_rows |= dict.fromkeys(
            str(table.row_numbers[index]) for index, _ in entries[:obsolete_count]
        )
        indices, values = zip(*entries[obsolete_count:], strict=True)
        stated = _read_settings(table, indices, quantity, settings)
        try:
            reading = gauge_reading(
                cell,
                part,
                values,
                quantity,
                by=by,
                at_mm=at_mm,
                view=view,
                run=run,
                settings=stated,
                warn=warn,
                journal=journal,
            )
        except BurnishError as error:
            raise BurnishError(
                table.create_row_error(indices[0], str(error)), error.code
            ) from error
        if _is_recorded(journal, reading, run):
            skipped_rows |= dict.fromkeys(str(table.row_numbers[index]) for index in indices)
        else:
            readings.append(reading)
    _require_distinct_files(table.path, readings)
    if skipped_rows:
        warn(
            f"Skipped row {format_list(list(skipped_rows))}: the part already had a reading of "
            "that value. Enter a new reading of the same value with `burnish gauge PART VALUE`."
        )
    if unused_columns := [name for name in table.names if name not in used_columns]:
        warn(f"Unused columns: {format_quoted(unused_columns, 20)}.")
    return readings


def _find_quantity_columns(
    cell: Cell, journal: Journal, table: Table, index: int, part: str
) -> dict[str, list[str]]:
    try:
        quantity_names = list_quantities(cell, part, journal)
    except BurnishError as error:
        raise table.create_row_error(index, str(error)) from error
    exact = {name: table.find(name) for name in quantity_names}
    columns = {
        name: [
            column
            for column in find_reading_columns(table, name)
            if exact[name] or column not in exact.values()  # `depth 1` may be its own quantity.
        ]
        for name in quantity_names
    }
    if not any(columns.values()):
        file_columns = find_reading_columns(table, *FILE_ALIASES)
        columns = {name: file_columns for name in quantity_names if name in PARAMETERS}
    if any(columns.values()):
        return columns
    raise BurnishError(f"{table.path}: no column is named {' or '.join(quantity_names)}")


def _read_settings(
    table: Table, indices: tuple[int, ...], quantity: str, settings: Measurand | None
) -> Measurand | None:
    """Return `settings` with those that the rows state, if `quantity` is a roughness."""
    if quantity not in PARAMETERS:
        return None
    stated = (settings or Measurand()).model_copy(update={"parameter": PARAMETERS[quantity]})
    for index in indices:
        subject = f"{table.path} row {table.row_numbers[index]}"
        stated = combine_measurands(stated, read_row_settings(table, index, stated), subject)
    return stated


def _read_obsolete_readings(
    journal: Journal, part: str, quantity: str, view: str | None, run: str | None
) -> list[GaugeRead]:
    """Return the readings that were withdrawn or, unless `run` is given, are of an earlier run."""
    history = require_history(journal, part)
    results = [entry.fields for entry in journal.iter_entries(part=part, kind="gauge")]
    latest_run = get_latest_run(history).id
    return [
        reading
        for reading in parse_results(GaugeRead, results)
        if (reading.quantity, reading.view) == (quantity, view)
        and run in (None, reading.run)
        and (reading.run != latest_run or reading.id not in history.readings)
    ]


def _count_obsolete_entries(entries: list[_Entry], obsolete_readings: list[GaugeRead]) -> int:
    """Return how many leading entries repeat `obsolete_readings`, in rows that others follow.

    In a table that is extended and entered again, they must not be averaged with the new rows.
    """
    start = 0
    for reading in obsolete_readings:
        values, hashes = reading.detail.get("readings", [reading.value]), list_file_hashes(reading)
        stop = start + len(values)
        if (
            stop < len(entries)
            and entries[stop - 1][0] != entries[stop][0]
            and all(
                compute_file_hash(source) in hashes if isinstance(source, Path) else source == value
                for (_, source), value in zip(entries[start:stop], values, strict=True)
            )
        ):
            start = stop
    return start


def _require_distinct_files(path: Path, readings: list[GaugeRead]) -> None:
    parts_by_hash: dict[str, str | None] = {}
    for reading in readings:
        for sha256 in list_file_hashes(reading):
            if (other_part := parts_by_hash.setdefault(sha256, reading.part)) != reading.part:
                raise BurnishError(
                    f"{path}: {other_part!r} and {reading.part!r} have the same instrument file. "
                    "Name each part's own."
                )


def _is_recorded(journal: Journal, reading: GaugeRead, run: str | None) -> bool:
    """A table that is entered again must not restore a withdrawn reading, or an earlier run's."""
    identity = reading.model_dump(include=_IDENTIFYING)
    results = [entry.fields for entry in journal.iter_entries(part=reading.part, kind="gauge")]
    return any(
        earlier.model_dump(include=_IDENTIFYING) == identity and run in (None, earlier.run)
        for earlier in parse_results(GaugeRead, results)
    )


def _get_text(table: Table, index: int, *aliases: str) -> str | None:
    """Return None if the cell is empty, or if no column has one of the `aliases`."""
    return table.get_text(index, *aliases) or None


def _read_value(table: Table, index: int, column: str, quantity: str) -> float | Path | None:
    if not (text := _get_text(table, index, column)):
        return None
    if file := parse_file_reference(text, table.path.parent):
        return file
    unit, row_unit = split_unit(quantity)[1], _get_text(table, index, "unit")
    if row_unit and get_unit_size_um(row_unit) and unit and not split_unit(column)[1]:
        text = f"{text} {row_unit}"
    return parse_reading(table, index, column, text, unit)


def _read_position(table: Table, index: int) -> tuple[float, float] | None:
    if not any(_get_text(table, index, *aliases) for aliases in (_X, _Y)):
        return None
    x_mm, y_mm = (
        table.parse_cell(
            index, table.require_column(*aliases), _get_text(table, index, *aliases) or "", "mm"
        )
        for aliases in (_X, _Y)
    )
    return x_mm, y_mm
