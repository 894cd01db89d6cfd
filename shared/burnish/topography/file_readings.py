"""An instrument's file as a label or a gauge reading, and the settings in a table's row."""

import hashlib
import os.path
import re
from pathlib import Path
from typing import Any

from burnish.errors import BurnishError, WarningHandler
from burnish.files.paths import resolve_path, wrap_read_errors
from burnish.files.table_headers import normalise_name
from burnish.files.tables import Table
from burnish.reasons import ReasonCode
from burnish.topography.measurand import PARAMETERS, STANDARD_NAMES, FileReading, Measurand
from burnish.topography.reading import has_topography_suffix

FILE_ALIASES = ("instrument file", "topography", "trace")
_CUTOFF_ALIASES = ("cutoff_mm", "λc_mm", "lambda c_mm", "lc_mm")
SETTING_ALIASES = (*_CUTOFF_ALIASES, "parameter", "standard")
# A coarser step misses peaks: Rz is about half at 10 points per cut-off.
_MIN_POINTS_PER_CUTOFF = 80
_STANDARDS = {name: key for key, name in STANDARD_NAMES.items()}


def parse_file_reference(text: str, directory: Path) -> Path | None:
    """Return the file that a cell or an argument names, relative to `directory`, if it is one."""
    if not re.search(r"\.[A-Za-z]\w*$", text):
        return None
    path = resolve_path(directory, text)
    # Path.is_file raises on a name that is too long.
    return path if has_topography_suffix(text) or os.path.isfile(path) else None  # noqa: PTH113


def measure_file(path: Path, requested: Measurand, warn: WarningHandler) -> FileReading:
    """Return `requested.parameter` of an instrument's file, or raise `BurnishError`.

    The file is evaluated with the settings that `requested` states. A profile parameter of a map
    is by default taken across the lay.
    """
    from burnish.topography.measurement import measure_topography
    from burnish.topography.reading import read_topography

    topography, sha256 = read_topography(path), compute_file_hash(path)
    is_map, is_areal = topography.heights_um.ndim == 2, requested.parameter == "Sa"
    if is_areal and not is_map:
        raise BurnishError(
            f"{path}: this is a profile, but Sa needs a map.", ReasonCode.MEASURAND_MISMATCH
        )
    direction = (requested.direction or "across") if is_map and not is_areal else None
    result = measure_topography(
        topography,
        cutoff_mm=requested.cutoff_mm,
        short_cutoff_um=requested.short_cutoff_um,
        form=requested.form or "linear",
        standard=None if requested.standard == "iso25178" else requested.standard,
        direction=direction,
    )
    if result.refused:
        raise BurnishError(f"{path}: {result.refused}", result.reason_code)
    if result.stages and result.cutoff_mm and not is_areal:
        step_um = result.stages.primary.step_x_um
        max_step_um = 1000 * result.cutoff_mm / _MIN_POINTS_PER_CUTOFF
        if round(step_um, 3) > max_step_um:
            raise BurnishError(
                f"{path}: the step of {step_um:.3g} µm is too coarse for a reading at the cut-off "
                f"of {result.cutoff_mm:g} mm. Export with a step of at most {max_step_um:.3g} µm.",
                ReasonCode.TOO_FEW_POINTS,
            )
    standard: Any = _STANDARDS[str(result.standard)]
    measurand = Measurand(
        parameter=requested.parameter,
        cutoff_mm=result.cutoff_mm or 0,
        short_cutoff_um=result.short_cutoff_um or 0,
        standard=standard,
        form=result.form,
        direction=direction,
    )
    combine_measurands(requested, measurand, str(path))
    for warning in result.warnings:
        warn(f"{path}: {warning}")
    return FileReading(
        name=path.name,
        sha256=sha256,
        value=float(f"{getattr(result, requested.quantity):.5g}"),
        measurand=measurand,
        conditions=result.format_conditions(),
    )


def compute_file_hash(path: Path) -> str:
    with wrap_read_errors(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def combine_measurands(expected: Measurand, found: Measurand, subject: str) -> Measurand:
    """Return the settings of both, or raise `BurnishError` if those of `subject` differ."""
    if not expected.is_compatible(found):
        raise BurnishError(
            f"{subject} is {found.format_text()}, which cannot be mixed with "
            f"{expected.format_text()}. Use one parameter, cut-off and standard throughout; "
            "--cutoff-mm sets the cut-off of instrument files.",
            ReasonCode.MEASURAND_MISMATCH,
        )
    return expected.merge_settings(found)


def read_row_settings(table: Table, index: int, default: Measurand) -> Measurand:
    """Return what a row states in the columns `parameter`, `cutoff_mm` and `standard`.

    The parameter is that of `default` if the row states none.
    """
    settings: dict[str, Any] = {"parameter": default.parameter}
    if (column := table.find(*_CUTOFF_ALIASES)) and (cell := table.get_text(index, column)):
        settings["cutoff_mm"] = table.parse_cell(index, column, cell, "mm")
        if not 0 <= settings["cutoff_mm"] <= 100:
            raise table.create_row_error(index, f"{column} is {cell}, but must be 0 to 100 mm.")
    # These names may head unrelated columns, so unknown values are ignored.
    if parameter := PARAMETERS.get(f"{normalise_name(table.get_text(index, 'parameter'))}_um"):
        settings["parameter"] = parameter
    standard = normalise_name(table.get_text(index, "standard"))
    settings["standard"] = next((key for key in STANDARD_NAMES if key[3:] in standard), None)
    return Measurand(**settings)
