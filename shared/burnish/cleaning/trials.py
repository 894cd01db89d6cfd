"""Cleaning trials (passes with a measured outcome), and their table format."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from burnish.cleaning.looks import MAX_TINT_FRACTION, RustFeatures
from burnish.cleaning.parameters import PassParameters, Span
from burnish.errors import BurnishError, format_list
from burnish.files.rows import log_warning
from burnish.files.tables import Table, read_table, write_table
from burnish.rust.grades import DEFAULT_LIMITS, GradeLimits

FEATURE_COLUMNS = ("rust_before", "darkness", "yellowness")

# For each parameter: its header aliases, and the conversion factor of each unit.
_COLUMNS = {
    "energy_mj": (("energy", "pulse energy"), {"mj": 1, "uj": 1e-3, "μj": 1e-3, "j": 1e3}),
    "frequency_khz": (("frequency", "prr"), {"khz": 1, "hz": 1e-3}),
    "pulse_ns": (("pulse", "pulse width"), {"ns": 1, "us": 1e3, "μs": 1e3}),
    "speed_mm_s": (("speed", "scan speed"), {"mm/s": 1, "mm/min": 1 / 60, "m/s": 1e3}),
    "spacing_mm": (("spacing", "line spacing", "hatch"), {"mm": 1, "um": 1e-3, "μm": 1e-3}),
}
_YES, _NO = ("yes", "y", "true", "1", "1.0"), ("no", "n", "false", "0", "0.0")


@dataclass(frozen=True)
class Trial:
    """One pass. `rust_after` and `tinted` are (low, high) area fractions, as a grade is a range."""

    before: RustFeatures
    settings: PassParameters
    rust_after: Span
    tinted: Span


def read_trials(path: Path | str, limits: GradeLimits = DEFAULT_LIMITS) -> list[Trial]:
    """Read a table of passes. Rows without an outcome are skipped with a warning.

    It needs the five `PassParameters` columns, `rust_after` or `grade_after`, and `tinted` or
    `damaged`. `limits` converts a grade to a range of rust fractions.
    """
    table = read_table(path, expected=PassParameters._fields)
    columns = [_find_parameter_column(table, name) for name in PassParameters._fields]
    feature_cells = [_get_cells(table, name) for name in FEATURE_COLUMNS]
    rust, grades = _get_cells(table, "rust_after"), _get_cells(table, "grade_after", "grade")
    tinted, damaged = _get_cells(table, "tinted"), _get_cells(table, "damaged", "damage")
    table.require_column("damaged", "damage", "tinted")
    completed = [index for index in range(len(table)) if rust[index] or grades[index]]
    if not completed:
        raise BurnishError(f"{path}: no row has a result. Fill in grade_after and damaged.")
    numbers = enumerate(table.row_numbers)
    if skipped := [str(number) for index, number in numbers if not (rust[index] or grades[index])]:
        log_warning(f"{path}: skipped rows {format_list(skipped)} (no result).")
    # Ignore a feature column that is empty in every completed row.
    feature_cells = [
        cells if any(cells[index] for index in completed) else [] for cells in feature_cells
    ]

    unit = cache(table.unit)

    def parse_fraction(index: int, name: str, cell: str) -> float:
        percent = cell.endswith("%") or unit(name) in ("%", "percent")
        value = table.parse_cell(index, name, cell.rstrip("% ")) / (100 if percent else 1)
        if not 0 <= value <= 1:
            raise table.create_row_error(
                index, f"{name} is {cell}. Give a fraction from 0 to 1, or add a % sign."
            )
        return value

    def parse_trial(index: int) -> Trial:
        settings = [_parse_positive(table, index, *column) for column in columns]
        fraction = (
            parse_fraction(index, FEATURE_COLUMNS[0], feature_cells[0][index])
            if feature_cells[0]
            else 1.0
        )
        colour_features = (
            table.parse_cell(index, name, cells[index]) if cells else 0.0
            for name, cells in zip(FEATURE_COLUMNS[1:], feature_cells[1:], strict=True)
        )
        return Trial(
            RustFeatures(fraction, *colour_features),
            PassParameters(*settings),
            (parse_fraction(index, "rust_after", rust[index]),) * 2
            if rust[index]
            else _parse_grade_bounds(table, index, grades[index], limits),
            (parse_fraction(index, "tinted", tinted[index]),) * 2
            if tinted[index] and not damaged[index]
            else _parse_damage_bounds(table, index, damaged[index]),
        )

    return [parse_trial(index) for index in completed]


def write_trials(path: Path, trials: Sequence[Trial]) -> None:
    """Write camera-measured trials, whose low and high bounds are equal, as a CSV file."""
    rows = (
        [round(value, 5) for value in (*t.settings, *t.before, t.rust_after[1], t.tinted[1])]
        for t in trials
    )
    write_table(path, (*PassParameters._fields, *FEATURE_COLUMNS, "rust_after", "tinted"), rows)


def _get_cells(table: Table, *aliases: str) -> list[str]:
    name = table.find(*aliases)
    return table.texts(name) if name else [""] * len(table)


def _find_parameter_column(table: Table, setting: str) -> tuple[str, list[str], float]:
    aliases, units = _COLUMNS[setting]
    name = table.require_column(setting, *aliases)
    unit = table.unit(name).casefold().replace(" ", "").replace("_", "/")
    if unit and unit not in units and name.casefold() != setting:
        raise BurnishError(f'{table.path}: the unit of "{name}" is not one of {", ".join(units)}')
    return name, table.texts(name), units.get(unit, 1)


def _parse_positive(table: Table, index: int, name: str, cells: list[str], scale: float) -> float:
    value = table.parse_cell(index, name, cells[index]) * scale
    if not 1e-6 <= value <= 1e6:
        raise table.create_row_error(
            index, f"{name} is {cells[index]}, outside 1e-6 to 1e6. Correct it."
        )
    return value


def _parse_grade_bounds(table: Table, index: int, cell: str, limits: GradeLimits) -> Span:
    edges = (0.0, limits.a, limits.b, limits.c, 1.0)
    if cell.upper() not in tuple("ABCD"):
        raise table.create_row_error(
            index, f"grade_after is {cell[:20]!r}, not A, B, C or D. Correct it."
        )
    position = "ABCD".index(cell.upper())
    return edges[position], edges[position + 1]


def _parse_damage_bounds(table: Table, index: int, cell: str) -> Span:
    if cell.casefold() not in _YES + _NO:
        raise table.create_row_error(index, f"damaged is {cell[:20]!r}. Write yes or no.")
    return (MAX_TINT_FRACTION, 1.0) if cell.casefold() in _YES else (0.0, MAX_TINT_FRACTION)
