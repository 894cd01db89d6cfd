"""Reads roughness labels: typed values or instrument files, of one parameter and cut-off."""

from dataclasses import dataclass
from pathlib import Path

from burnish.errors import BurnishError, WarningHandler
from burnish.files.labels import (
    IMAGE_ALIASES,
    TARGET_ALIASES,
    Labels,
    collect_readings,
    parse_roughness,
)
from burnish.files.repeats import find_reading_columns
from burnish.files.rows import log_warning
from burnish.files.tables import Table, read_table
from burnish.roughness.provenance import LabelNoise, LabelProvenance
from burnish.topography.file_readings import (
    FILE_ALIASES,
    combine_measurands,
    measure_file,
    parse_file_reference,
    read_row_settings,
)
from burnish.topography.measurand import QUANTITIES, FileReading, Measurand, Parameter

_ALIASES: dict[Parameter, tuple[str, ...]] = {
    parameter: (quantity,) for parameter, quantity in QUANTITIES.items()
} | {"Ra": TARGET_ALIASES["ra_um"]}


@dataclass(frozen=True)
class RoughnessLabels(Labels):
    provenance: LabelProvenance


def read_roughness_labels(
    path: Path | str,
    parameter: Parameter | None = None,
    *,
    settings: Measurand | None = None,
    warn: WarningHandler = log_warning,
) -> RoughnessLabels:
    """Read a label table whose values are numbers or instrument files, and refuse a mixture.

    Parameters
    ----------
    path : Path or str
        A table with the columns `image`, a parameter such as `ra_um` and, optionally, `specimen`
        and `cutoff_mm`. Rows of one image, and columns such as `Ra1` to `Ra3`, are averaged.
    parameter : "Ra", "Rq", "Rz" or "Sa", optional
        By default Ra or, if the table has no Ra, the only parameter that it has.
    settings : Measurand, optional
        The cut-offs and the standard of typed values, with which files are evaluated too.
    warn : callable, optional
        Receives each warning.
    """
    value_aliases = [alias for aliases in _ALIASES.values() for alias in aliases]
    table = read_table(path, [*IMAGE_ALIASES, *value_aliases, *FILE_ALIASES], warn)
    parameter = parameter or _select_parameter(table)
    columns = find_reading_columns(table, *_ALIASES[parameter]) or find_reading_columns(
        table, *FILE_ALIASES
    )
    stated = (settings or Measurand()).model_copy(update={"parameter": parameter})
    common = stated
    files: dict[tuple[Path, Measurand], FileReading] = {}
    file_warnings: list[str] = []

    def parse_cell(table: Table, index: int, column: str, cell: str) -> float:
        nonlocal common
        measurand = read_row_settings(table, index, stated)
        file = parse_file_reference(cell, table.path.parent)
        value = 0 if file else parse_roughness(table, index, column, cell)
        try:
            measurand = combine_measurands(stated, measurand, "the label")
            if file:
                if (file, measurand) not in files:
                    files[file, measurand] = measure_file(file, measurand, file_warnings.append)
                reading = files[file, measurand]
                value, measurand = reading.value, reading.measurand
                if not value > 0:
                    raise BurnishError(f"{file}: the heights are constant. Measure again.")
            common = combine_measurands(common, measurand, "the label")
        except BurnishError as error:
            raise BurnishError(table.create_row_error(index, str(error)), error.code) from error
        return value

    labels = collect_readings(
        table, columns or [table.require_column(*_ALIASES[parameter])], parse_cell, parameter
    )
    if file_warnings:
        warn(
            file_warnings[0]
            + f" ({len(file_warnings) - 1} more warnings.)" * bool(file_warnings[1:])
        )
    provenance = LabelProvenance(
        measurand=common,
        noise=LabelNoise.from_readings(labels.readings),
        files=list(files.values()),
    )
    return RoughnessLabels(**vars(labels), provenance=provenance)


def _select_parameter(table: Table) -> Parameter:
    present = [name for name, aliases in _ALIASES.items() if find_reading_columns(table, *aliases)]
    if len(present) > 1 and "Ra" not in present:
        raise BurnishError(
            f"{table.path} has {' and '.join(present)}. Choose one with --parameter."
        )
    if present and present != ["Ra"]:
        return present[0]
    # A column named `roughness_um`, or one of files, leaves the parameter open.
    is_ra = find_reading_columns(table, "ra_um")
    return "Ra" if is_ra else read_row_settings(table, 0, Measurand()).parameter
