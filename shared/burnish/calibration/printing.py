"""Draws the target at true size, as a PDF or PNG."""

from dataclasses import dataclass
from pathlib import Path

import matplotlib.path
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch

from burnish.calibration.pattern import MODULES_PER_PITCH, create_tile, select_pitch
from burnish.errors import BurnishError
from burnish.files.atomic import write_atomically
from burnish.reasons import ReasonCode

RULER_MM = 100
CREATOR = "Burnish station target"

_PAGES_MM = {
    "A4": (297, 210),
    "A3": (420, 297),
    "A2": (594, 420),
    "A1": (841, 594),
    "A0": (1189, 841),
}
_MARGIN_MM = 10
_FOOTER_MM = 30
_OVERLAP = 1.05  # The pattern's size over the field of view's, so that it is easy to place.
_MAX_CELL_COUNT = 40
_MM_PER_INCH = 25.4


@dataclass(frozen=True)
class TargetLayout:
    """`pattern_mm` is the printed area. A module is the smallest feature, a tenth of the pitch."""

    pitch_mm: float
    page: str
    pattern_mm: tuple[float, float]

    @property
    def min_printer_dpi(self) -> int:
        """The common printer resolution that gives a module two dots or more."""
        dpi = 2 * _MM_PER_INCH * MODULES_PER_PITCH / self.pitch_mm
        return next(resolution for resolution in (300, 600, 1200) if resolution >= dpi)


def plan_target(field_mm: tuple[float, float]) -> TargetLayout:
    """Return the layout on the smallest page that covers a field of (width, height) in mm."""
    pitch_mm = select_pitch(field_mm)
    for page, (width_mm, height_mm) in _PAGES_MM.items():
        width_mm = min(width_mm - 2 * _MARGIN_MM, int(_MAX_CELL_COUNT * pitch_mm + max(field_mm)))
        height_mm = min(height_mm - _MARGIN_MM - _FOOTER_MM, width_mm)
        if width_mm >= _OVERLAP * max(field_mm) and height_mm >= _OVERLAP * min(field_mm):
            return TargetLayout(pitch_mm, page, (width_mm, height_mm))
    raise BurnishError(
        f"a field of view of {field_mm[0]:g} x {field_mm[1]:g} mm does not fit on an A0 page",
        ReasonCode.OUT_OF_RANGE,
    )


def write_target(path: Path, layout: TargetLayout) -> None:
    """Write the target to `path`, whose suffix is `.pdf` or `.png`. Only a target is replaced."""
    if path.is_file() and path.stat().st_size and CREATOR.encode() not in path.read_bytes():
        raise BurnishError(f"{path}: this file exists and is not a target. Give a new name.")
    width_mm, height_mm = _PAGES_MM[layout.page]
    # A PNG has a whole number of pixels in each module, and at most 26 million in all.
    px_per_mm = 20 if layout.page == "A4" and layout.pitch_mm < 4 else 10 if width_mm < 600 else 5
    size_inches = (np.array([width_mm, height_mm]) + 1e-6) / _MM_PER_INCH
    figure = Figure(figsize=tuple(size_inches), dpi=px_per_mm * _MM_PER_INCH)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width_mm), ylim=(height_mm, 0))
    axes.set_axis_off()
    _draw_pattern(axes, layout)
    _draw_ruler(axes, layout, height_mm - _FOOTER_MM + 6)
    with write_atomically(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), metadata={"Creator": CREATOR})


def _draw_pattern(axes: Axes, layout: TargetLayout) -> None:
    """Draw each row's runs of ink as rectangles of one path, which leaves no seams."""
    module_mm, tile = layout.pitch_mm / MODULES_PER_PITCH, create_tile(layout.pitch_mm)
    columns, rows = (np.arange(int(side / module_mm)) % len(tile) for side in layout.pattern_mm)
    steps = np.diff(np.pad(tile[np.ix_(rows, columns)] == 0, ((0, 0), (1, 1))).astype(int))
    (top, left), (_, right) = np.nonzero(steps == 1), np.nonzero(steps == -1)
    corners = np.array([(left, top), (right, top), (right, top + 1), (left, top + 1)])
    polygons = _MARGIN_MM + module_mm * corners.transpose(2, 0, 1)
    outline = matplotlib.path.Path.make_compound_path_from_polys(polygons)
    axes.add_artist(PathPatch(outline, facecolor="black", linewidth=0, snap=False))


def _draw_ruler(axes: Axes, layout: TargetLayout, top_mm: float) -> None:
    ticks = np.arange(RULER_MM + 1)
    lengths = np.where(ticks % 10 == 0, 5, np.where(ticks % 5 == 0, 3.5, 2))
    axes.vlines(_MARGIN_MM + ticks, top_mm, top_mm + lengths, "black", linewidth=0.4, snap=False)
    for tick in ticks[::10]:
        axes.text(_MARGIN_MM + tick, top_mm + 6, str(tick), ha="center", va="top", size=7)
    instructions = (
        f"{CREATOR}, pitch {layout.pitch_mm:g} mm\n"
        f"Print at 100% on matt white {layout.page} paper, "
        f"at {layout.min_printer_dpi} dpi or more.\n"
        f"The ruler must measure {RULER_MM} mm. Keep this print for the checks."
    )
    axes.text(_MARGIN_MM + RULER_MM + 12, top_mm, instructions, va="top", size=9)
