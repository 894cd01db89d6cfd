"""Reads SMD, Dektak CSV, Mitutoyo workbooks and plain tables of heights."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from burnish.dtypes import Floats
from burnish.errors import BurnishError, format_quoted
from burnish.files.notation import get_unit_size_um
from burnish.files.numbers import Numbers, parse_entered_number, read_numbers
from burnish.files.rows import read_sheets
from burnish.files.table_headers import match_columns, split_unit
from burnish.files.tables import read_table
from burnish.topography.heights import InstrumentSettings, Topography
from burnish.topography.measurand import Standard

_POSITION_ALIASES = ("x", "position", "distance", "lateral", "length")
_HEIGHT_ALIASES = ("z", "height", "profile", "depth")
_MITUTOYO_STANDARDS: dict[str, Standard] = {
    "ISO1997": "iso4287",
    "JIS2001": "iso4287",
    "ISO2021": "iso21920",
    "ISO21920": "iso21920",
}
# An unlabelled table below both is implausible in any unit but metres.
_MAX_STEP_M, _MAX_RANGE_M = 2e-5, 1e-4
# A longer interval between two positions, in steps, holds missing points.
_MAX_INTERPOLATED_STEPS = 1.75
_MAX_GRID_FACTOR = 10
_DEKTAK_ROUNDING_UM = 0.1
# An SMD profile whose mean is closer to zero, in standard deviations, was levelled by its writer.
_MAX_REFERENCE_OFFSET = 0.1


def read_smd(path: Path) -> Topography:
    """Read an ISO 5436-2 profile, and verify its checksum."""
    content = path.read_bytes()
    records = content.split(b"\x03")
    if len(records) < 4:
        raise BurnishError(
            f"the file is truncated: it has {len(records) - 1} of 4 records. Export it again."
        )
    checksum = records[3].strip(b"\r\n\x1a ")
    summed_size = len(b"\x03".join(records[:3])) + 1 + len(records[3]) - len(records[3].lstrip())
    if int(checksum) not in (0, sum(content[:summed_size]) % 65_535):
        raise BurnishError("the checksum does not match, so the file is damaged. Export it again.")
    lines = records[0].decode("latin-1").replace("\0", " ").splitlines()
    axes = {words[0]: words[1:] for words in map(str.split, lines) if words}
    if not {"CX", "CZ"} <= axes.keys() or "CY" in axes:
        raise BurnishError("the header must describe one profile, with the axes CX and CZ.")
    x_type, count, x_unit, x_scale = axes["CX"][:4]
    x_size_um = _require_unit(x_unit) * float(x_scale)
    z_size_um = _require_unit(axes["CZ"][2]) * float(axes["CZ"][3])
    values = np.array(records[2].split(), np.float64)
    _validate_count(len(values) // (2 if x_type == "A" else 1), int(count))
    heights_um = values[-int(count) :] * z_size_um
    if x_type == "A":
        profile = _create_profile(values[: int(count)] * x_size_um, heights_um)
    else:
        profile = Topography(heights_um, float(axes["CX"][5]) * x_size_um)
    is_levelled = bool(abs(heights_um.mean()) < _MAX_REFERENCE_OFFSET * heights_um.std())
    return replace(profile, settings=InstrumentSettings(has_reference_line=is_levelled))


def read_dektak(path: Path) -> Topography:
    """Read a Dektak export. The cursors of its printed Ra become the default range."""
    header, _, body = path.read_text("latin-1").partition("Scan Data")
    rows = {cells[0]: cells[1:] for cells in (line.split(",") for line in header.splitlines())}
    lines = body.strip().splitlines()
    if len(lines) < 3 or lines[-1].count(",") < lines[1].count(","):
        raise BurnishError("the file is truncated: its scan data is incomplete. Export it again.")
    x_size_um, z_size_um = (_require_unit(name.split()[-1]) for name in lines[0].split(",")[:2])
    positions, heights = np.loadtxt(lines[1:], delimiter=",", usecols=(0, 1), unpack=True)
    length_um = parse_entered_number(rows["Length"][0], "length_um")
    # The positions are rounded, so the step comes from the length.
    step_um = length_um / len(heights)
    traced_um = (positions[-1] - positions[0]) * x_size_um
    if abs(length_um - traced_um) > step_um + _DEKTAK_ROUNDING_UM:
        raise BurnishError(
            f"the file is truncated: it has {traced_um:g} of {length_um:g} µm. Export it again."
        )
    settings = InstrumentSettings()
    if cursors := rows.get("Ra") or rows.get("Rq"):
        start_mm, end_mm = sorted(parse_entered_number(cursors[i], "cursor_mm") for i in (0, 2))
        settings = InstrumentSettings(cutoff_mm=0, range_mm=(start_mm, end_mm))
    return Topography(heights * z_size_um, step_um, settings=settings)


def read_workbook_profile(path: Path, units: tuple[str, str] | None) -> Topography:
    """Read a Mitutoyo Surftest workbook, or else a plain table of heights."""
    for sheet in read_sheets(path)[0]:
        if sheet.sheet_name == "DATA":
            entries = (row[1].partition(" ") for row in sheet.cells if len(row) > 1)
            conditions = {name: value.replace(" ", "") for name, _, value in entries}
            if conditions.keys() & {"CUT", "CUV"}:
                return _read_mitutoyo(sheet.cells, conditions)
    return read_height_table(path, units)


def read_height_table(path: Path, units: tuple[str, str] | None) -> Topography:
    """Read the columns x and z as a profile, or x, y and z as a map."""
    numbers = _read_numeric_columns(path)
    indices = _find_columns(numbers)
    *positions, heights = numbers.values[:, indices].T
    if len(heights) < 2:
        raise BurnishError("the table needs at least 2 rows of numbers.")
    if len(invalid := np.flatnonzero(~np.isfinite(positions).all(axis=0))):
        raise BurnishError(f"point {invalid[0] + 1} has no position. Correct it or delete the row.")
    stated = [split_unit(numbers.names[index])[1] if numbers.names else "" for index in indices]
    warnings: tuple[str, ...] = ()
    if not all(stated) and not units:
        step = np.ptp(positions[0]) / len(heights)
        if any(stated) or step > _MAX_STEP_M or np.ptp(heights[~np.isnan(heights)]) > _MAX_RANGE_M:
            raise BurnishError(
                "the table states no units. Name its columns x_mm and z_um, or give --units."
            )
        units, warnings = ("m", "m"), ("The table states no units, and was read in metres.",)
    x_unit, z_unit = units or ("", "")
    positions = [
        values * _require_unit(unit or x_unit)
        for values, unit in zip(positions, stated, strict=False)
    ]
    heights = heights * _require_unit(stated[-1] or z_unit)
    if len(positions) == 2:
        topography = _create_map(positions[0], positions[1], heights)
    else:
        topography = _create_profile(positions[0], heights)
    return replace(topography, warnings=warnings + topography.warnings)


def _read_mitutoyo(rows: Sequence[list[str]], conditions: dict[str, str]) -> Topography:
    if (curve := conditions.get("CUV")) not in ("R", "P"):
        raise BurnishError(f"the curve is {curve!r}. Export the profile R or P.")
    if not conditions["CUT"].endswith("mm"):
        raise BurnishError(f"the cut-off is {conditions['CUT']!r}. Export in metric units.")
    points = np.array([(row[4], row[5] or "nan") for row in rows if row[4]], np.float64)
    profile = _create_profile(points[:, 0] * 1000, points[:, 1])
    cutoff_mm = parse_entered_number(conditions["CUT"], "cutoff_mm")
    standard = _MITUTOYO_STANDARDS.get(conditions.get("STD", ""))
    section_count = int(conditions["N"]) if conditions.get("N", "").isdigit() else None
    if section_count and profile.lengths_mm[0] < 0.995 * section_count * cutoff_mm:
        raise BurnishError(
            f"the profile is truncated: it has {profile.lengths_mm[0]:.4g} of "
            f"{section_count * cutoff_mm:g} mm. Export it again."
        )
    if section_count and profile.lengths_mm[0] > 1.005 * section_count * cutoff_mm:
        section_count = None
    short_cutoff = re.match(r"[\d.]+", conditions.get("LS", ""))
    settings = InstrumentSettings(
        cutoff_mm,
        float(short_cutoff[0]) if short_cutoff else None,
        standard,
        section_count,
        is_filtered=curve == "R",
    )
    warnings = list(profile.warnings)
    if curve == "R" and (filter_name := conditions.get("FIL", "GAUSS")) != "GAUSS":
        warnings.append(f"The instrument's filter was {filter_name}, not the ISO 16610 Gaussian.")
    if not standard:
        warnings.append(f"The file's standard, {conditions.get('STD')!r}, is not implemented.")
    return replace(profile, settings=settings, warnings=tuple(warnings))


def _read_numeric_columns(path: Path) -> Numbers:
    """Read a block of numbers, or else the coordinate columns of a table that also has text."""
    try:
        return read_numbers(path)
    except BurnishError as block_error:
        try:
            table = read_table(path, (*_POSITION_ALIASES, *_HEIGHT_ALIASES))
            names = [table.require_column(*_POSITION_ALIASES), *filter(None, [table.find("y")])]
            names.append(table.require_column(*_HEIGHT_ALIASES))
        except BurnishError:
            raise block_error from None
    return Numbers(path, np.column_stack([*map(table.numbers, names)]), tuple(names), [])


def _find_columns(numbers: Numbers) -> list[int]:
    """Return the indices of x, of y if there is one, and of z."""
    names, column_count = numbers.names, numbers.values.shape[1]
    matches = [
        [names.index(name) for alias in aliases for name in match_columns(names, alias)][:1]
        for aliases in (_POSITION_ALIASES, ("y",), _HEIGHT_ALIASES)
    ]
    if matches[0] and matches[2]:
        return [index for match in matches for index in match]
    if column_count == 2 or (column_count == 3 and not names):
        return list(range(column_count))
    found = format_quoted(names) or f"{column_count} without a header"
    raise BurnishError(
        f"expected the columns x_mm and z_um, and y_mm for a map, but found {found}."
    )


def _create_profile(positions_um: Floats, heights_um: Floats) -> Topography:
    """Unevenly spaced points are interpolated at their median step, and gaps become NaN."""
    if positions_um[-1] < positions_um[0]:
        positions_um = -positions_um
    offsets, intervals = positions_um - positions_um[0], np.diff(positions_um)
    step_um = offsets[-1] / len(intervals)
    if (intervals < 0).any() or not step_um > 0:
        raise BurnishError("the positions are not in order. Export one trace in each file.")
    deviation = np.abs(offsets - step_um * np.arange(len(offsets))).max()
    # Rounded positions repeat if their last digit is coarser than the step.
    tolerance = 0.4 * step_um if intervals.all() else intervals[intervals > 0].min()
    if deviation <= tolerance:
        return Topography(heights_um, step_um)
    is_regular = intervals < _MAX_INTERPOLATED_STEPS * np.median(intervals)
    if not intervals.all() or offsets[-1] > _MAX_GRID_FACTOR * intervals[is_regular].sum():
        raise BurnishError("the positions repeat, or are far from evenly spaced. Check the column.")
    step_um = intervals[is_regular].mean()
    grid = np.arange(round(offsets[-1] / step_um) + 1) * step_um
    following = np.searchsorted(offsets, grid).clip(1, len(intervals))
    distances = np.minimum(grid - offsets[following - 1], offsets[following] - grid)
    resampled = np.interp(grid, offsets, heights_um)
    resampled[~is_regular[following - 1] & (distances > step_um / 2)] = np.nan
    warning = f"The positions are unevenly spaced, and were resampled at {step_um:.3g} µm."
    return Topography(resampled, step_um, warnings=(warning,))


def _create_map(x_um: Floats, y_um: Floats, heights_um: Floats) -> Topography:
    if not np.ptp(y_um) or not np.ptp(x_um):
        return _create_profile(x_um if np.ptp(x_um) else y_um, heights_um)
    (step_x_um, columns), (step_y_um, rows) = map(_compute_grid_indices, (x_um, y_um))
    shape = int(rows.max()) + 1, int(columns.max()) + 1
    cells = (rows * shape[1] + columns).astype(np.intp)
    if shape[0] * shape[1] > _MAX_GRID_FACTOR * len(cells) or np.bincount(cells).max() > 1:
        raise BurnishError("the points repeat, or are not on a regular grid. Resample them.")
    grid = np.full(shape, np.nan)
    grid.flat[cells] = heights_um
    return Topography(grid, step_x_um, step_y_um)


def _compute_grid_indices(positions_um: Floats) -> tuple[float, Floats]:
    """Return the step along one axis, and each position's index."""
    distinct, inverse = np.unique(positions_um, return_inverse=True)
    intervals = np.diff(distinct)
    indices = np.r_[0, np.cumsum(np.round(intervals / np.median(intervals)))]
    return float(intervals.sum() / indices[-1]), indices[inverse]


def _require_unit(unit: str) -> float:
    if size_um := get_unit_size_um(unit):
        return size_um
    raise BurnishError(f"{unit!r} is not a known unit of length. Export in mm, µm or nm.")


def _validate_count(point_count: int, expected_count: int) -> None:
    if point_count != expected_count:
        raise BurnishError(
            f"the file has {point_count:,} points, but its header states {expected_count:,}. "
            "Export it again."
        )
