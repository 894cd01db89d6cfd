"""Checks that heights have a physically possible scale, and enough measured points."""

import numpy as np

from burnish.dtypes import Floats
from burnish.errors import BurnishError
from burnish.reasons import ReasonCode
from burnish.topography.heights import Topography
from burnish.topography.parameters import compute_height_range

MAX_MISSING_FRACTION = 0.5
MIN_POINT_COUNT = 10
# From an atom's diameter to far beyond any stylus's sampling interval, traverse or travel.
_MIN_LENGTH_UM, _MAX_STEP_UM, _MAX_LENGTH_MM, _MAX_RANGE_UM = 1e-4, 1000, 1000, 50_000
_MAX_MEDIAN_SLOPE = 5
# One height is a saturation or fill value if it has this fraction of the points, and this multiple
# of the third most frequent one's count. With fewer levels, quantisation has the same effect.
_MIN_SATURATED_FRACTION, _MIN_SATURATED_RATIO, _MIN_LEVEL_COUNT = 0.05, 10, 32
_REMEDY = "Check the units of the export."


def require_measured_points(heights_um: Floats, region: str) -> float:
    """Return the missing fraction of `heights_um`, or raise `BurnishError` if it is too high."""
    missing_count = int(np.isnan(heights_um).sum())
    measured_count = heights_um.size - missing_count
    if missing_count > MAX_MISSING_FRACTION * heights_um.size or measured_count < MIN_POINT_COUNT:
        raise BurnishError(
            f"Only {measured_count} of the {heights_um.size} points of {region} were measured; at "
            f"least {MIN_POINT_COUNT} and {1 - MAX_MISSING_FRACTION:.0%} are needed. "
            "Measure again.",
            ReasonCode.TOO_FEW_POINTS,
        )
    return missing_count / heights_um.size


def require_unsaturated_heights(heights_um: Floats) -> None:
    """Raise `BurnishError` if many points have one height, which lowers every parameter."""
    sample = _sample_rows(heights_um)
    levels_um, counts = np.unique(sample[~np.isnan(sample)], return_counts=True)
    if len(counts) < _MIN_LEVEL_COUNT:
        return
    third_count, _, highest_count = np.sort(counts)[-3:]
    fraction = highest_count / counts.sum()
    if fraction > _MIN_SATURATED_FRACTION and highest_count > _MIN_SATURATED_RATIO * third_count:
        raise BurnishError(
            f"{fraction:.0%} of the points have a height of exactly "
            f"{levels_um[counts.argmax()]:.4g} µm: the sensor was out of range, or unmeasured "
            "points were filled in. Measure again, or export those points as missing.",
            ReasonCode.TOO_FEW_POINTS,
        )


def validate_scale(topography: Topography, range_um: float) -> None:
    """Raise `BurnishError` if a step, a length or the height range `range_um` is impossible."""
    length_mm = max(topography.lengths_mm)
    for step_um in topography.steps_um:
        if not _MIN_LENGTH_UM <= step_um <= _MAX_STEP_UM or length_mm > _MAX_LENGTH_MM:
            raise _create_scale_error(f"a step of {step_um:.3g} µm over {length_mm:.4g} mm")
    if 0 < range_um < _MIN_LENGTH_UM or range_um > min(_MAX_RANGE_UM, 2000 * length_mm):
        raise _create_scale_error(f"a height range of {range_um:.3g} µm over {length_mm:.4g} mm")
    differences = np.abs(np.diff(_sample_rows(topography.heights_um)))
    if compute_height_range(differences) >= 0:  # NaN if no two neighbours were measured.
        slope = float(np.nanmedian(differences)) / topography.step_x_um
        if slope > _MAX_MEDIAN_SLOPE:
            raise _create_scale_error(f"a median slope of {slope:.3g} µm per µm")


def _sample_rows(heights_um: Floats) -> Floats:
    rows = np.atleast_2d(heights_um)
    return rows[len(rows) // 32 :: len(rows) // 16 or 1]


def _create_scale_error(finding: str) -> BurnishError:
    return BurnishError(
        f"The scale is implausible: {finding}. {_REMEDY}", ReasonCode.IMPLAUSIBLE_SCALE
    )
