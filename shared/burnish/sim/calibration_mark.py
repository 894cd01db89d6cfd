"""Renders the printed ring with which a camera is calibrated to the gantry."""

import numpy as np

from burnish.cleaning.calibration_mark import DEFAULT_DIAMETER_MM, INNER_RATIO
from burnish.cleaning.camera_geometry import CameraGeometry
from burnish.devices.gantry import Point
from burnish.dtypes import Grey

_PAPER_LEVEL, _INK_LEVEL, _NOISE_LEVEL = 215, 35, 2


def render_mark(
    geometry: CameraGeometry, position_mm: Point, mark_mm: Point | None, rng: np.random.Generator
) -> Grey:
    """Return the BGR image from the gantry's `position_mm`. With no `mark_mm`, it is blank."""
    width_px, height_px = geometry.size_px
    levels = rng.normal(_PAPER_LEVEL, _NOISE_LEVEL, (height_px, width_px))
    if mark_mm:
        columns, rows = (np.arange(count) - (count - 1) / 2 for count in geometry.size_px)
        centre_mm = np.add(position_mm, geometry.camera_offset_mm) - mark_mm
        x_mm, y_mm = (
            offset_mm + per_column * columns + per_row * rows[:, None]
            for offset_mm, (per_column, per_row) in zip(centre_mm, geometry.mm_per_px, strict=True)
        )
        radii_mm, outer_mm = np.hypot(x_mm, y_mm), DEFAULT_DIAMETER_MM / 2
        depth_mm = np.minimum(outer_mm - radii_mm, radii_mm - INNER_RATIO * outer_mm)
        levels -= (_PAPER_LEVEL - _INK_LEVEL) * np.clip(depth_mm / geometry.pixel_mm + 0.5, 0, 1)
    return np.dstack([levels.round().clip(0, 255).astype(np.uint8)] * 3)
