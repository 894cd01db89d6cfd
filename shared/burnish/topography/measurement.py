"""Validates a measurement, chooses its cut-off and adds its warnings."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np

from burnish.errors import BurnishError, get_reason
from burnish.topography.cutoffs import SETTING_CLASSES, estimate_period_mm, select_cutoff
from burnish.topography.evaluation import Options, measure_lines, measure_profile, measure_surface
from burnish.topography.heights import Topography
from burnish.topography.measurand import (
    Direction,
    Form,
    Standard,
)
from burnish.topography.parameters import (
    compute_height_range,
)
from burnish.topography.plausibility import (
    require_measured_points,
    require_unsaturated_heights,
    validate_scale,
)
from burnish.topography.reading import read_topography
from burnish.topography.result import TopographyResult

# The default cut-off is replaced only by one that raises Ra by more than this factor.
_MAX_DEFAULT_RA_RATIO = 1.1
# A roughness profile whose mean exceeds this fraction of its Ra still contains curvature.
_MAX_MEAN_FRACTION = 0.3
_NOTABLE_MISSING_FRACTION = 0.05


def measure_topography(
    source: Topography | Path | str,
    *,
    cutoff_mm: float | None = None,
    short_cutoff_um: float | None = None,
    form: Form = "linear",
    standard: Standard | None = None,
    direction: Direction | None = None,
    range_mm: tuple[float, float] | None = None,
) -> TopographyResult:
    """Return the height parameters of a profile or a map, or a refusal.

    A setting of None is taken from the instrument's file if it states one. An unreadable file
    raises `BurnishError`. A profile that the instrument has filtered is evaluated as it is.

    Parameters
    ----------
    source : Topography, or the path of an instrument's file
    cutoff_mm : float, optional
        The cut-off λc of the Gaussian filter, or 0 for no filter. By default 0.8, except that a
        smaller map is only levelled, and that a profile has the longer cut-off that ISO 4288
        assigns to it if that raises Ra by more than 10%.
    short_cutoff_um : float, optional
        The cut-off λs, or 0 for none. By default a profile has the one that goes with a standard
        λc, and a map has none.
    form : "none", "linear", "quadratic" or "cubic", default "linear"
        The least-squares polynomial to remove. "none" removes only the mean, or nothing from an
        SMD profile that is already levelled.
    standard : "iso21920" or "iso4287", optional
        The definition of the profile parameters, by default "iso21920".
    direction : "x", "y" or "across", optional
        Evaluates a map as profiles along this axis, and averages up to 64 of them. "across" selects
        the axis with the higher Ra, which is the one across the lay.
    range_mm : (float, float), optional
        The part of a profile to use, measured from its first point.
    """
    _validate_choice("form", form, get_args(Form))
    _validate_choice("standard", standard, (None, *get_args(Standard)))
    _validate_choice("direction", direction, (None, *get_args(Direction)))
    for name, value in ("cutoff_mm", cutoff_mm), ("short_cutoff_um", short_cutoff_um):
        if value is not None and not 0 <= value < math.inf:
            raise BurnishError(f"{name}: expected 0 or a positive length, but received {value!r}")
    topography = source if isinstance(source, Topography) else read_topography(source)
    heights, settings = topography.heights_um, topography.settings
    options = Options(
        settings.cutoff_mm if cutoff_mm is None else cutoff_mm,
        short_cutoff_um,
        form,
        standard or settings.standard or "iso21920",
    )
    is_map, range_um = heights.ndim == 2, compute_height_range(heights)
    description: dict[str, Any] = {
        "column_count": heights.shape[-1],
        "row_count": len(heights) if is_map else None,
        "step_x_um": topography.steps_um[-1],
        "step_y_um": topography.steps_um[0] if is_map else None,
        "height_range_um": range_um if math.isfinite(range_um) else None,
    }
    try:
        missing_fraction = require_measured_points(heights, "the file")
        validate_scale(topography, range_um)
        require_unsaturated_heights(heights)
        if is_map and range_mm:
            raise BurnishError("A range applies to a profile, not to a map. Omit it.")
        if is_map and not direction:
            result = measure_surface(topography, options)
        else:
            measure = (
                partial(measure_lines, topography, direction=direction)
                if is_map and direction
                else partial(measure_profile, topography, range_mm=range_mm or settings.range_mm)
            )
            result = measure(options)
            if options.cutoff_mm is None and not settings.is_filtered:
                result = _lengthen_cutoff(result, measure, options)
    except BurnishError as error:
        kind: Any = "surface" if is_map and not direction else "profile"
        return TopographyResult(kind, **description, **get_reason(error).to_fields())
    warnings = [
        *topography.warnings,
        *result.warnings,
        *_check_cutoff_class(result),
        *_check_curvature(result),
    ]
    if missing_fraction > _NOTABLE_MISSING_FRACTION:
        warnings.append(f"{missing_fraction:.0%} of the points are missing, and were left out.")
    return replace(
        result, **description, missing_percent=100 * missing_fraction, warnings=tuple(warnings)
    )


def _validate_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise BurnishError(f"{name}: expected one of {choices}, but received {value!r}")


def _lengthen_cutoff(
    result: TopographyResult, measure: Callable[[Options], TopographyResult], options: Options
) -> TopographyResult:
    """Return `result`, or the one at a longer cut-off if its own removes part of the roughness."""
    ra_um, cutoff_mm = result.ra_um or 0, _select_suitable_cutoff(result)
    if cutoff_mm <= (result.cutoff_mm or 0):
        return result
    max_ra_um = _MAX_DEFAULT_RA_RATIO * ra_um
    try:
        longer = measure(replace(options, cutoff_mm=cutoff_mm))
    except BurnishError as error:
        if (measure(replace(options, cutoff_mm=0)).ra_um or 0) <= max_ra_um:
            return result
        raise BurnishError(
            f"Ra is {ra_um:.3g} µm at a cut-off of {result.cutoff_mm:g} mm, but ISO 4288 assigns "
            f"{cutoff_mm:g} mm to this profile. {error} If the drawing states a cut-off, give it "
            "with --cutoff-mm.",
            error.code,
        ) from error
    if (longer.ra_um or 0) <= max_ra_um:
        return result
    warning = f"A cut-off of {result.cutoff_mm:g} mm would lower Ra to {ra_um:.3g} µm."
    longer = replace(longer, warnings=(*longer.warnings, warning))
    return _lengthen_cutoff(longer, measure, options)


def _select_suitable_cutoff(result: TopographyResult) -> float:
    period_mm = 0.0
    if stages := result.stages:
        roughness_um = stages.roughness_um[stages.evaluated]
        period_mm = estimate_period_mm(roughness_um, stages.primary.step_x_um)
    return select_cutoff(result.ra_um or 0, period_mm)


def _check_cutoff_class(result: TopographyResult) -> list[str]:
    """Return a warning if ISO 4288 assigns another standard cut-off to the profile."""
    if not result.ra_um or result.cutoff_mm not in SETTING_CLASSES:
        return []
    if (cutoff_mm := _select_suitable_cutoff(result)) == result.cutoff_mm:
        return []
    return [
        f"For this profile, with an Ra of {result.ra_um:.2g} µm, the usual cut-off is "
        f"{cutoff_mm:g} mm. Use the drawing's, if it states one."
    ]


def _check_curvature(result: TopographyResult) -> list[str]:
    """The Gaussian mean line of an arc is offset from it, which adds to Ra."""
    if not (result.ra_um and result.stages and result.filtered_by == "burnish"):
        return []
    offset_um = abs(np.nanmean(result.stages.roughness_um[result.stages.evaluated]))
    if offset_um <= _MAX_MEAN_FRACTION * result.ra_um:
        return []
    return [
        f"The trace is curved, which offsets the mean line by {offset_um:.2g} µm and raises Ra. "
        "Use --form quadratic."
    ]
