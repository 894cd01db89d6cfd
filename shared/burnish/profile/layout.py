"""Mapping a table's columns to x, y and z, and splitting its rows into profiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from burnish.dtypes import Floats
from burnish.errors import BurnishError
from burnish.files.notation import get_unit_size_um, to_half_width
from burnish.files.table_headers import is_number, match_columns, split_unit

# Markers of missing points: Gocator's, Keyence's and other common ones.
MISSING_MARKERS = (
    -32.768,
    -32768,
    -999.999,
    -999.9999,
    -9999,
    -99999,
    -99999.9999,
    -999,
    9999,
    99999,
)
_ALIASES = {
    "x": ("x", "x position", "x pos", "x coordinate", "position", "lateral"),
    "z": ("z", "z range", "z position", "z pos", "z coordinate", "height", "range", "depth"),
    "y": ("y", "y position", "y pos", "y coordinate"),
    "profile": ("profile", "profile id", "section", "frame", "scan"),
}
MAX_POINT_COLUMNS = 11  # A wider table has one profile per row.


class Profile(NamedTuple):
    """Points of shape (n_points,), NaN where missing. `y_mm` is the position along the tube."""

    x_mm: Floats
    z_mm: Floats
    y_mm: float | None = None


@dataclass(frozen=True)
class Layout:
    """Format options for a file that does not describe itself.

    Parameters
    ----------
    columns : sequence of str
        The role of each column: x, y, z, profile, or - to skip it.
    pitch_mm : float, optional
        The sampling interval in x, for a file that contains only heights.
    missing : sequence of float
        Markers of missing points, in addition to `MISSING_MARKERS`.
    """

    columns: Sequence[str] = ()
    pitch_mm: float | None = None
    missing: Sequence[float] = ()


def find_column_roles(names: Sequence[str]) -> dict[str, int]:
    """Return the column index of each role in the header `names`. Without z, y is the height."""
    return dict(_match_roles(tuple(names)))


@lru_cache(16)  # A batch's files share a header, and matching it is slower than reading.
def _match_roles(names: tuple[str, ...]) -> dict[str, int]:
    roles = {}
    for role, aliases in _ALIASES.items():
        if matches := next(filter(None, (match_columns(names, alias) for alias in aliases)), None):
            roles[role] = names.index(matches[0])
    if "z" not in roles and "y" in roles:
        roles["z"] = roles.pop("y")
    return roles


@dataclass(frozen=True)
class ProfileParser:
    """Converts the numbers read from `path` to profiles."""

    path: Path
    layout: Layout

    def parse_array(self, array: Floats) -> list[Profile]:
        if not array.size:
            return [Profile(np.empty(0), np.empty(0))]
        if array.ndim == 3:
            return [profile for block in array for profile in self.parse_array(block)]
        return self.parse_table(array.reshape(len(array), -1), ())

    def parse_table(self, values: Floats, names: Sequence[str]) -> list[Profile]:
        roles = self._get_explicit_roles(values.shape[1]) or find_column_roles(names)
        if not {"x", "z"} <= roles.keys():
            if values.shape[1] > MAX_POINT_COLUMNS:
                return self._parse_rows(values, names)
            if values.shape[1] == 1 or self.layout.pitch_mm:
                heights = self._convert_to_mm(values, names, roles.get("z", values.shape[1] - 1))
                return [Profile(self._generate_x(len(values)), heights)]
            named_roles, roles = roles, self._infer_roles(values)
            if named_roles.get("x") == roles["z"]:
                raise BurnishError(f"{self.path}: no column contains heights. Name one 'z'.")
        x, z = (self._convert_to_mm(values, names, roles[role]) for role in "xz")
        y = self._convert_to_mm(values, names, roles["y"]) if "y" in roles else None
        if "profile" in roles:
            return _split_by_key(x, z, y, values[:, roles["profile"]])
        return [Profile(x, z)] if y is None else self._split_sections(x, y, z)

    def _get_explicit_roles(self, width: int) -> dict[str, int]:
        columns = self.layout.columns
        if len(columns) > width:
            raise BurnishError(
                f"{self.path}: --columns lists {len(columns)} columns, but the file has {width}"
            )
        return {role: column for column, role in enumerate(columns) if role in _ALIASES}

    def _infer_roles(self, values: Floats) -> dict[str, int]:
        """Infer unnamed columns as x, z, or as x, y, z where y is constant within each profile."""
        width = values.shape[1]
        if width == 2 or len(values) < 3:
            return {"x": 0, "z": width - 1}
        sample = np.nan_to_num(values[:, :3])
        is_constant = (np.diff(sample, axis=0) == 0).mean(axis=0) > 0.9
        is_integer = (sample == sample.round()).all(axis=0)
        if is_constant[0]:
            return {"profile" if is_integer[0] else "y": 0, "x": 1, "z": 2}
        if is_constant[1]:
            return {"x": 0, "y": 1, "z": 2}
        if is_constant[2] or (is_integer[2] and not is_integer[1]):
            return {"x": 0, "z": 1}  # The third is a flag, an intensity or a constant.
        raise BurnishError(
            f"{self.path}: cannot infer which of the {width} columns are x and z. "
            "Name them in a header, or with --columns, as in x,z or x,-,z."
        )

    def _split_sections(self, x: Floats, y: Floats, z: Floats) -> list[Profile]:
        """Split at each value of y or, if y varies within a profile, where x restarts."""
        if 4 * len(np.unique(y)) <= len(y) or len(y) < 3:
            return _split_by_key(x, z, y, y)
        valid_indices = np.flatnonzero(np.isfinite(x))
        steps = np.diff(x[valid_indices])
        starts = np.zeros(len(x))
        if len(steps):
            starts[valid_indices[1:]] = (
                -steps * np.sign(np.median(steps)) > np.ptp(x[valid_indices]) / 2
            )
        return _split_by_key(x, z, y, starts.cumsum())

    def _parse_rows(self, values: Floats, names: Sequence[str]) -> list[Profile]:
        """Return one profile per row, with x from the header, the first row or `pitch_mm`."""
        numeric_columns = [column for column, name in enumerate(names) if is_number(name)]
        if len(numeric_columns) > MAX_POINT_COLUMNS:
            x = np.array([float(names[column].replace(",", ".")) for column in numeric_columns])
            return [Profile(x, z) for z in self.mask_markers(values[:, numeric_columns])]
        if len(values) > 1 and _is_evenly_spaced(values[0, 1:]) and np.isnan(values[0, 0]):
            return [Profile(values[0, 1:], self.mask_markers(r[1:]), r.item(0)) for r in values[1:]]
        if len(values) > 1 and _is_evenly_spaced(values[0]):
            if len(values) == 3 and np.ptp(values[1]) == 0:
                return [Profile(values[0], self.mask_markers(values[2]), values.item(1, 0))]
            return [Profile(values[0], z) for z in self.mask_markers(values[1:])]
        if len(values) == 2 and not self.layout.pitch_mm and _is_sweep(*values):
            return [Profile(values[0], self.mask_markers(values[1]))]
        x = self._generate_x(values.shape[1])
        return [Profile(x, z) for z in self.mask_markers(values)]

    def _generate_x(self, count: int) -> Floats:
        if not self.layout.pitch_mm:
            raise BurnishError(
                f"{self.path}: the file has heights but no x. Give their spacing with --pitch-mm."
            )
        return np.arange(count, dtype=np.float64) * self.layout.pitch_mm

    def _convert_to_mm(self, values: Floats, names: Sequence[str], column: int) -> Floats:
        unit = get_unit_size_um(split_unit(to_half_width(names[column]))[1]) if names else None
        scale = (unit or 1000) / 1000
        return self.mask_markers(values[:, column], scale) * scale

    def mask_markers(self, values: Floats, scale: float = 1) -> Floats:
        masked = mask_missing(values, self.layout.missing)
        # In units below 1 mm a marker is a plausible length, so it must occur repeatedly.
        is_coincidence = scale < 1 and np.mean(np.isnan(masked) & np.isfinite(values)) < 0.01
        return values if is_coincidence and not self.layout.missing else masked


def mask_missing(values: Floats, markers: Sequence[float] = ()) -> Floats:
    """Return `values` with infinities and missing-point markers, compared as float32, as NaN."""
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32)
    marked = np.isin(rounded, np.array([*MISSING_MARKERS, *markers, np.inf, -np.inf], np.float32))
    return np.asarray(np.where(marked, np.nan, values))


def _split_by_key(x: Floats, z: Floats, y: Floats | None, keys: Floats) -> list[Profile]:
    """Return one profile per key, in order of first appearance. NaN keys are forward-filled."""
    known = np.flatnonzero(np.isfinite(keys))
    if not len(known):
        return [Profile(x, z)]
    keys = keys[known[np.maximum(np.isfinite(keys).cumsum() - 1, 0)]]
    order = np.argsort(keys, kind="stable")
    groups = sorted(np.split(order, np.flatnonzero(np.diff(keys[order])) + 1), key=lambda g: g[0])
    y_values: list[list[float]] = [
        [] if y is None else y[group][np.isfinite(y[group])][:1].tolist() for group in groups
    ]
    return [Profile(x[g], z[g], *y_value) for g, y_value in zip(groups, y_values, strict=True)]


def _is_evenly_spaced(row: Floats) -> bool:
    steps = np.diff(mask_missing(row))
    return bool(steps.mean() and np.all(np.abs(steps - steps.mean()) < 0.3 * abs(steps.mean())))


def _is_sweep(first_row: Floats, second_row: Floats) -> bool:
    """Return whether `first_row` is nearly monotonic, as x is, and `second_row` is not."""
    monotonicity = [
        abs(np.sign(np.nan_to_num(np.diff(row))).mean()) for row in (first_row, second_row)
    ]
    return bool(monotonicity[0] > 0.8 > monotonicity[1])
