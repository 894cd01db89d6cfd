"""Measurement of a stripe image as result fields, shared by the service and by replay."""

import math
from typing import Any

import numpy as np

from burnish.dtypes import Floats, Mask
from burnish.errors import BurnishError, get_reason
from burnish.files.images import Image
from burnish.profile.bend import Cut
from burnish.profile.cleaning import clean_profile
from burnish.profile.section import CrossSection
from burnish.profile.settings import TubeSettings
from burnish.profile.triangulation import Calibration

_MAX_OUTLINE_POINTS = 120
_PERPENDICULAR_CUT = Cut()


def measure_stripe(
    image: Image, calibration: Calibration, settings: TubeSettings, cut: Cut = _PERPENDICULAR_CUT
) -> dict[str, Any]:
    """Return the fields of a `SectionMeasured`. `detail` has the inputs for plots and replay."""
    detail: dict[str, Any] = {
        "settings": settings.model_dump(include=set(TubeSettings.model_fields)),
        "calibration": calibration.model_dump(),
        "cut": cut._asdict(),
    }
    try:
        x, z = calibration.points(image)
    except BurnishError as error:
        section = CrossSection.from_refusal(get_reason(error))
        return {**build_record_fields(section, settings), "detail": detail}
    section, x = clean_oblique(x, z, settings, cut, calibration.scale_error)
    detail["outline"] = _decimate_points(x, z, section.surface_mask)
    detail["left_out"] = _decimate_points(x, z, ~section.surface_mask & np.isfinite(z))
    if section.measurement:
        detail["fit"] = (
            np.transpose(section.measurement.ellipse.sample_outline(73)).round(3).tolist()
        )
    return {**build_record_fields(section, settings), "detail": detail}


def clean_oblique(
    x: Floats, z: Floats, settings: TubeSettings, cut: Cut, scale_error: float = 0
) -> tuple[CrossSection, Floats]:
    """Return the section perpendicular to the tube's axis, and each point's x in it, in mm.

    An oblique cut of a round tube is an ellipse, 6% wider at 20°. Each point is therefore projected
    along the tube onto the perpendicular plane through the centre of a first fit.
    """
    skew, curvature = math.radians(cut.skew_deg), cut.curvature_per_mm
    skew_tolerance = math.radians(cut.doubt_deg)
    scale_error = math.hypot(scale_error, math.cos(skew) / math.cos(abs(skew) + skew_tolerance) - 1)
    corrected_x = x * math.cos(skew)
    section = clean_profile(corrected_x, z, settings, scale_error)
    if skew and curvature and section.measurement:
        centre = section.measurement.ellipse.centre_x_mm
        across, along = corrected_x - centre, (corrected_x - centre) * math.tan(skew)
        start, end = np.clip(0, *cut.bent_mm), np.clip(along, *cut.bent_mm)
        lateral_offset = curvature * (end - start) * (along - (start + end) / 2)
        corrected_x = corrected_x - lateral_offset / (1 - curvature * across)
        section = clean_profile(corrected_x, z, settings, scale_error)
    return section, corrected_x


def build_record_fields(section: CrossSection, settings: TubeSettings) -> dict[str, Any]:
    """Return the measured values, the point counts and the limits as result fields."""
    surface_count = int(np.count_nonzero(section.surface_mask))
    return {
        **section.to_fields(),
        "points": len(section.surface_mask),
        "removed": None if section.refused else len(section.surface_mask) - surface_count,
        "nominal_mm": settings.nominal_mm,
        "max_ovality": settings.max_ovality,
        "max_ellipticity": settings.max_ellipticity,
        "tolerance_mm": settings.tolerance_mm,
    }


def _decimate_points(x: Floats, z: Floats, mask: Mask) -> list[list[float]]:
    points = np.c_[x, z][mask]
    decimated: list[list[float]] = (
        points[:: len(points) // _MAX_OUTLINE_POINTS + 1].round(3).tolist()
    )
    return decimated
