"""Levels, filters and evaluates a profile or a map under given options."""

import math
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from burnish.dtypes import Floats
from burnish.errors import BurnishError
from burnish.reasons import ReasonCode
from burnish.topography.cutoffs import SETTING_CLASSES
from burnish.topography.filtering import apply_gaussian_filter, remove_form
from burnish.topography.heights import Topography
from burnish.topography.measurand import (
    DEFAULT_CUTOFF_MM,
    STANDARD_NAMES,
    Direction,
    Form,
    Standard,
)
from burnish.topography.parameters import (
    compute_areal_parameters,
    compute_profile_parameters,
)
from burnish.topography.plausibility import (
    MIN_POINT_COUNT,
    require_measured_points,
)
from burnish.topography.result import Stages, TopographyResult

DEFAULT_SECTION_COUNT = 5
_MAX_LINE_COUNT = 64


@dataclass(frozen=True)
class Options:
    cutoff_mm: float | None
    short_cutoff_um: float | None
    form: Form
    standard: Standard


def measure_surface(topography: Topography, options: Options) -> TopographyResult:
    width_mm, length_mm = topography.lengths_mm
    cutoff_mm, warnings = options.cutoff_mm, []
    # A narrow strip along the lay contains none of the texture across it.
    max_cutoff_mm = min(max(width_mm, length_mm), 2 * min(width_mm, length_mm))
    if cutoff_mm is None:
        cutoff_mm = DEFAULT_CUTOFF_MM if max_cutoff_mm >= DEFAULT_CUTOFF_MM else 0
        if not cutoff_mm:
            warnings.append(
                f"The map is smaller than the default cut-off of {DEFAULT_CUTOFF_MM} mm, so it was "
                "not filtered. Its Sa is not comparable with a stylus's Ra."
            )
    if cutoff_mm > max_cutoff_mm * (1 + 1e-6):
        raise BurnishError(
            f"The map is {length_mm:.3g} × {width_mm:.3g} mm, too small for the cut-off of "
            f"{cutoff_mm:g} mm. Measure a larger field, or use a shorter cut-off or no filter.",
            ReasonCode.TRACE_TOO_SHORT,
        )
    primary, roughness = _filter_heights(
        topography, options.form, cutoff_mm, options.short_cutoff_um or 0
    )
    if cutoff_mm:
        roughness -= np.nanmean(roughness) if np.isnan(mean := roughness.mean()) else mean
    return TopographyResult(
        "surface",
        **_replace_nan(compute_areal_parameters(roughness)),
        standard=STANDARD_NAMES["iso25178"],
        form=options.form,
        cutoff_mm=cutoff_mm or None,
        short_cutoff_um=options.short_cutoff_um or None,
        filtered_by="burnish" if cutoff_mm else None,
        ends="mirrored" if cutoff_mm else None,
        direction="areal",
        length_mm=length_mm,
        width_mm=width_mm,
        warnings=tuple(warnings),
        stages=Stages(primary, roughness, slice(None)),
    )


def measure_lines(
    topography: Topography, options: Options, direction: Direction
) -> TopographyResult:
    """Return the mean parameters of evenly spaced rows or columns of a map."""
    if direction == "across":
        axes: tuple[Direction, ...] = ("x", "y")
        candidates = (measure_lines(topography, options, axis) for axis in axes)
        return max(candidates, key=lambda candidate: candidate.ra_um or 0)
    lines = topography.heights_um if direction == "x" else topography.heights_um.T
    lines = lines[:: math.ceil(len(lines) / _MAX_LINE_COUNT)]
    step_um = topography.steps_um[direction == "x"]
    results, errors = [], []
    for line in lines:
        try:
            results.append(measure_profile(Topography(line, step_um), options, None))
        except BurnishError as error:
            errors.append(error)
    if len(errors) > len(results):
        raise BurnishError(f"Along {direction}: {errors[0]}", errors[0].code)
    names = ("ra_um", "rq_um", "rz_um", "rp_um", "rv_um", "rt_um", "rsk", "rku")
    values = np.array([[getattr(result, name) for name in names] for result in results], float)
    means = _replace_nan(dict(zip(names, values.mean(axis=0).tolist(), strict=True)))
    middle = results[len(results) // 2]
    return replace(middle, **means, direction=direction, line_count=len(results))


def measure_profile(
    topography: Topography, options: Options, range_mm: tuple[float, float] | None
) -> TopographyResult:
    settings, step_um = topography.settings, topography.step_x_um
    first_index, warnings = 0, []
    if range_mm:
        first_index, topography = _crop_profile(topography, range_mm)
        if range_mm == settings.range_mm:
            warnings.append(
                f"Only {range_mm[0]:g} to {range_mm[1]:g} mm was used, as the file's cursors state."
            )
    require_measured_points(topography.heights_um, "the profile")
    if settings.is_filtered:
        cutoff_mm, short_cutoff_um = _get_instrument_cutoffs(topography, options)
        primary, roughness = topography, topography.heights_um
    else:
        cutoff_mm = DEFAULT_CUTOFF_MM if options.cutoff_mm is None else options.cutoff_mm
        setting_class = SETTING_CLASSES.get(cutoff_mm)
        short_cutoff_um = setting_class.short_cutoff_um if setting_class else 0
        if options.short_cutoff_um is not None:
            short_cutoff_um = options.short_cutoff_um
        primary, roughness = _filter_heights(topography, options.form, cutoff_mm, short_cutoff_um)
    if settings.section_count and settings.is_filtered and not range_mm:
        evaluated, section_count = slice(0, len(roughness)), settings.section_count
    else:
        evaluated, section_count = _select_sections(topography, cutoff_mm)
    heights = roughness[evaluated]
    if np.isnan(heights).any():
        for index, section in enumerate(np.array_split(heights, section_count)):
            require_measured_points(section, f"section {index + 1}")
    if section_count < DEFAULT_SECTION_COUNT and not settings.is_filtered:
        warnings.append(
            f"The section count is {section_count}, below the standard {DEFAULT_SECTION_COUNT}, "
            f"which needs a trace of {(DEFAULT_SECTION_COUNT + 1) * cutoff_mm:g} mm."
        )
    if step_um > short_cutoff_um > 0:
        warnings.append(
            f"The step of {step_um:.3g} µm is longer than λs, so the finest texture is missing."
        )
    is_filtered_here = bool(cutoff_mm) and not settings.is_filtered
    return TopographyResult(
        "profile",
        **_replace_nan(compute_profile_parameters(heights, section_count, options.standard)),
        standard=STANDARD_NAMES[options.standard],
        form=None if settings.is_filtered else options.form,
        cutoff_mm=cutoff_mm or None,
        short_cutoff_um=short_cutoff_um or None,
        filtered_by="instrument" if settings.is_filtered else "burnish" if cutoff_mm else None,
        ends="discarded" if is_filtered_here else None,
        direction="x",
        start_mm=(first_index + evaluated.start) * step_um / 1000,
        length_mm=len(heights) * step_um / 1000,
        section_count=section_count,
        warnings=tuple(warnings),
        stages=Stages(primary, roughness, evaluated),
    )


def _crop_profile(topography: Topography, range_mm: tuple[float, float]) -> tuple[int, Topography]:
    """Return the index of the first point in `range_mm`, and the profile within that range."""
    (length_mm,), step_mm = topography.lengths_mm, topography.step_x_um / 1000
    start_mm, end_mm = range_mm
    if not 0 <= start_mm <= end_mm - 2 * step_mm <= length_mm:
        raise BurnishError(
            f"The range {start_mm:g} to {end_mm:g} mm is not within the trace's 0 to "
            f"{length_mm:.4g} mm. Give one that is."
        )
    start, last = round(start_mm / step_mm), round(end_mm / step_mm)
    return start, replace(topography, heights_um=topography.heights_um[start : last + 1])


def _get_instrument_cutoffs(topography: Topography, options: Options) -> tuple[float, float]:
    """Return λc and λs of a profile that is already filtered, unless others were requested."""
    cutoff_mm = topography.settings.cutoff_mm or 0
    short_cutoff_um = topography.settings.short_cutoff_um or 0
    for name, unit, requested, applied in (
        ("λc", "mm", options.cutoff_mm, cutoff_mm),
        ("λs", "µm", options.short_cutoff_um, short_cutoff_um),
    ):
        if requested and not math.isclose(requested, applied, rel_tol=0.02):
            raise BurnishError(
                f"The instrument has already filtered this profile at {name} {applied:g} {unit}, "
                f"so it cannot be evaluated at {requested:g} {unit}. Export the primary profile, "
                "or measure again with that cut-off.",
                ReasonCode.ALREADY_FILTERED,
            )
    return cutoff_mm, short_cutoff_um


def _filter_heights(
    topography: Topography, form: Form, cutoff_mm: float, short_cutoff_um: float
) -> tuple[Topography, Floats]:
    """Return the primary profile or surface, and its heights above the mean line."""
    steps_um = topography.steps_um
    if 0 < 1000 * cutoff_mm < MIN_POINT_COUNT * max(steps_um):
        raise BurnishError(
            f"The step of {max(steps_um):.3g} µm leaves fewer than {MIN_POINT_COUNT} points in the "
            f"cut-off of {cutoff_mm:g} mm. Check the units, or measure with a finer step.",
            ReasonCode.TOO_FEW_POINTS,
        )
    if 0 < 1000 * cutoff_mm <= short_cutoff_um:
        raise BurnishError(f"λs {short_cutoff_um:g} µm must be below λc {cutoff_mm:g} mm.")
    heights = topography.heights_um
    if form != "none" or not topography.settings.has_reference_line:
        heights = remove_form(heights, get_args(Form).index(form))
    if short_cutoff_um:
        heights = apply_gaussian_filter(heights, steps_um, short_cutoff_um / 1000)
    primary = replace(topography, heights_um=heights)
    if not cutoff_mm:
        return primary, heights
    mean_line = apply_gaussian_filter(heights, steps_um, cutoff_mm)
    return primary, np.subtract(heights, mean_line, out=mean_line)


def _select_sections(topography: Topography, cutoff_mm: float) -> tuple[slice, int]:
    """Return the whole sections in the middle of a profile, and their number.

    The filter distorts half a cut-off at each end, unless the instrument has discarded that.
    """
    point_count = len(topography.heights_um)
    if not cutoff_mm:
        return slice(0, point_count), DEFAULT_SECTION_COUNT
    section_points = 1000 * cutoff_mm / topography.step_x_um
    discarded_count = 0 if topography.settings.is_filtered else 1
    # An instrument may round each section down to whole points.
    section_count = int(point_count / section_points + 0.01) - discarded_count
    if section_count < 1:
        raise BurnishError(
            f"The trace is {topography.lengths_mm[0]:.3g} mm long, too short for the cut-off of "
            f"{cutoff_mm:g} mm, which needs at least {(1 + discarded_count) * cutoff_mm:g} mm. "
            "Measure a longer trace, or use a shorter cut-off or no filter.",
            ReasonCode.TRACE_TOO_SHORT,
        )
    evaluated_count = min(round(section_count * section_points), point_count)
    start = (point_count - evaluated_count) // 2
    return slice(start, start + evaluated_count), section_count


def _replace_nan(parameters: dict[str, float]) -> dict[str, Any]:
    return {name: None if math.isnan(value) else value for name, value in parameters.items()}
