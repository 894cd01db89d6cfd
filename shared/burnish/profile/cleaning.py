"""Outlier removal, fitting and verdict for one profile."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike

from burnish.dtypes import Floats, Mask
from burnish.errors import BurnishError, get_reason
from burnish.profile.acceptance import find_pass_blocker
from burnish.profile.conformity import evaluate_section
from burnish.profile.conic import fit_algebraic, is_ellipse
from burnish.profile.deformed_arc import evaluate_deformed_arc
from burnish.profile.freeform import find_freeform_outliers
from burnish.profile.identifiers import IDENTIFIERS
from burnish.profile.line import Line, prepare_line, sort_valid_points
from burnish.profile.measurement import ARC_REMEDY, PARAMETER_COUNTS, add_form, measure_fit
from burnish.profile.refitting import refit_tube
from burnish.profile.section import AlgebraicFit, CrossSection, Ellipse, Measurement
from burnish.profile.settings import Shape, TubeSettings
from burnish.profile.tube_search import MIN_POINT_COUNT, Tube, estimate_noise, search_tubes
from burnish.profile.uncertainty import assess_fit
from burnish.profile.validation import check_type, convert_coordinates
from burnish.reasons import Reason, ReasonCode
from burnish.verdict import Verdict

_DEFAULT_SETTINGS = TubeSettings()
_COLLINEAR = Reason(
    ReasonCode.NO_ARC,
    "The points are collinear, so there is no arc. Position the tube under the scanner.",
)


def clean_profile(
    x_mm: ArrayLike,
    z_mm: ArrayLike,
    settings: TubeSettings = _DEFAULT_SETTINGS,
    scale_error: float = 0,
) -> CrossSection:
    """Separate a profile's surface from its outliers, then fit and judge the section.

    Parameters
    ----------
    x_mm, z_mm : array, list or pandas Series of shape (n_points,)
        The points, in any order. NaN marks a missing one. `read_profiles` reads them from a file.
    settings : TubeSettings
        The shape, the method and the limits.
    scale_error : float, default 0
        A calibration's 90% bound on lengths, as a fraction of them. It widens the intervals.

    >>> angle = np.linspace(0.2, 2.9, 400)
    >>> x, z = 8 * np.cos(angle), 7 * np.sin(angle)
    >>> z[100:103] += 1
    >>> section = clean_profile(x, z, TubeSettings(max_ellipticity=0.08))
    >>> section.outliers, round(section.to_fields()["minor_mm"], 3), section.verdict
    ([100, 101, 102], 14.0, 'fail')
    """
    profile = convert_coordinates(x_mm, z_mm)
    check_type("settings", settings, TubeSettings)
    return clean_profiles([profile], settings, scale_error)[0]


def clean_profiles(
    profiles: Iterable[tuple[Floats, Floats]], settings: TubeSettings, scale_error: float = 0
) -> list[CrossSection]:
    """Return `clean_profile` of each pair from `convert_coordinates`, with one compiled search."""
    lines = [prepare_line(x, z, settings) for x, z in profiles]
    is_searched = settings.method == "auto" and settings.shape != "none"
    tubes = _search_lines(lines, settings) if is_searched else {}
    return [
        _clean_line(line, tubes.get(index), settings, scale_error)
        for index, line in enumerate(lines)
    ]


def _search_lines(lines: list[Line], settings: TubeSettings) -> dict[int, Tube]:
    """Return the tubes that `lines` contain, by index."""
    x, z = np.concatenate([line.x for line in lines]), np.concatenate([line.z for line in lines])
    boundaries = np.array([0, *accumulate(len(line.x) for line in lines)])
    parameter_count = PARAMETER_COUNTS[settings.shape]
    return dict(search_tubes(x, z, boundaries, parameter_count, settings.radius_range_mm))


def _clean_line(
    line: Line, tube: Tube | None, settings: TubeSettings, scale_error: float
) -> CrossSection:
    x, z = line.x, line.z
    if line.refusal:
        return CrossSection.from_refusal(line.refusal, line.input_count)
    try:
        if settings.shape == "none":
            section = _clean_free_form(x, z, settings)
        elif settings.method == "auto":
            section = _clean_by_consensus(x, z, tube, settings, scale_error)
        else:
            section = _clean_by_paper_method(x, z, settings, scale_error)
    except BurnishError as error:
        reason = (
            _COLLINEAR if _is_collinear(x[line.inverse], z[line.inverse]) else get_reason(error)
        )
        return CrossSection.from_refusal(reason, line.input_count)
    if line.order is None:
        return section
    surface_mask = np.zeros(line.input_count, bool)
    surface_mask[line.order] = section.surface_mask[line.inverse]
    return replace(section, surface_mask=surface_mask)


def fit_algebraic_ellipse(
    x_mm: ArrayLike, z_mm: ArrayLike, shape: Shape = "ellipse"
) -> AlgebraicFit | None:
    """Return the paper's algebraic fit to all valid points, or None if it is not an ellipse.

    `x_mm` and `z_mm` have shape (n_points,). `shape` is "ellipse" or "circle".
    """
    line = sort_valid_points(*convert_coordinates(x_mm, z_mm))
    if line.refusal:
        return None
    x, z = line.x, line.z
    conic, sse = fit_algebraic(x, z, PARAMETER_COUNTS[shape])
    return AlgebraicFit(Ellipse.from_conic(conic), sse, len(x)) if is_ellipse(conic) else None


def _find_inliers(x: Floats, z: Floats, settings: TubeSettings) -> Mask:
    if settings.method == "auto":
        return ~find_freeform_outliers(x, z, settings.longest_run)
    window = [settings.window] if settings.window else []
    return ~IDENTIFIERS[settings.method](x, z, *window)


def _clean_free_form(x: Floats, z: Floats, settings: TubeSettings) -> CrossSection:
    surface_mask = _find_inliers(x, z, settings)
    if not surface_mask.any():
        raise BurnishError(
            "The points form no continuous surface. Check the exposure.", ReasonCode.POOR_FIT
        )
    return CrossSection(surface_mask, "measure")


def _clean_by_consensus(
    x: Floats, z: Floats, tube: Tube | None, settings: TubeSettings, scale_error: float
) -> CrossSection:
    if tube is None:
        raise _build_no_tube_error(settings)
    tube = refit_tube(x, z, tube, PARAMETER_COUNTS[settings.shape], settings.radius_range_mm)
    try:
        return _evaluate_tube(x, z, tube, settings, scale_error)
    except BurnishError:
        if section := evaluate_deformed_arc(x, z, tube, settings, scale_error):
            return section
        raise


def _evaluate_tube(
    x: Floats, z: Floats, tube: Tube, settings: TubeSettings, scale_error: float
) -> CrossSection:
    fit, _, has_form, surface, surface_fraction, assessment = tube
    min_radius, max_radius = settings.radius_range_mm
    measurement = measure_fit(fit.conic, assessment, settings, scale_error)
    radius = math.sqrt(measurement.ellipse.major_mm * measurement.ellipse.minor_mm) / 2
    # A short or sparse arc can fit clutter, so it needs a higher inlier fraction.
    is_constrained = (has_form or measurement.arc_deg > 100) and assessment.inlier_count > 30
    if (
        not _is_round(measurement, fit.noise_mm, has_form)
        or surface_fraction < (0.35 if is_constrained else 0.65)
        or not min_radius <= radius <= max_radius
    ):
        raise _build_no_tube_error(settings)
    if has_form:
        measurement = add_form(measurement, x, z, tube, settings)
    verdict = evaluate_section(measurement, settings)
    blocker = None
    if verdict != "fail":
        blocker = find_pass_blocker(x, z, tube, measurement, verdict, settings)
    return _build_section(surface, verdict, measurement, blocker)


def _clean_by_paper_method(
    x: Floats, z: Floats, settings: TubeSettings, scale_error: float
) -> CrossSection:
    surface_mask = _find_inliers(x, z, settings)
    inlier_x, inlier_z = x[surface_mask], z[surface_mask]
    if len(inlier_x) < MIN_POINT_COUNT:
        raise BurnishError(
            f"Too few points: {len(inlier_x)} remain after outlier removal, and "
            f"{MIN_POINT_COUNT} are required. Use the method auto.",
            ReasonCode.TOO_FEW_POINTS,
        )
    conic, _ = fit_algebraic(inlier_x, inlier_z, PARAMETER_COUNTS[settings.shape])
    if not is_ellipse(conic):
        raise BurnishError(
            f"No {settings.shape} fits the inliers of the method {settings.method}. "
            "Use the method auto.",
            ReasonCode.POOR_FIT,
        )
    assessment = assess_fit(inlier_x, inlier_z, conic, PARAMETER_COUNTS[settings.shape])
    measurement = measure_fit(conic, assessment, settings, scale_error)
    # These methods leave background and outlier runs in the fit.
    verdict = evaluate_section(measurement, settings) if _is_round(measurement, 0.0) else "measure"
    blocker = None
    if verdict == "pass":
        # They cannot distinguish a dent from outliers, so `auto` must confirm a pass.
        auto_settings = settings.model_copy(update={"method": "auto", "window": None})
        auto_section = clean_profile(x, z, auto_settings, scale_error)
        if auto_section.verdict != "pass":
            blocker = Reason(
                auto_section.reason_code or ReasonCode.POOR_FIT,
                f"The method {settings.method} does not measure dents or bulges, and the method "
                f"auto gives '{auto_section.verdict}'. Use the method auto.",
            )
    return _build_section(surface_mask, verdict, measurement, blocker)


def _build_section(
    surface_mask: Mask, verdict: Verdict, measurement: Measurement, blocker: Reason | None
) -> CrossSection:
    if blocker:
        return CrossSection(
            surface_mask, "measure", None, measurement, **blocker.to_blocked_fields()
        )
    return CrossSection(surface_mask, verdict, None, measurement)


def _is_round(measurement: Measurement, noise: float, has_form: bool = False) -> bool:
    """Return whether the RMS residual is small beside the height of the arc."""
    half_arc = math.radians(min(measurement.arc_deg, 180)) / 2
    height = measurement.ellipse.minor_mm / 2 * (1 - math.cos(half_arc))
    # A long arc is evidence of a tube in itself, so it may be rougher.
    fraction = 0.08 if measurement.arc_deg > (130 if has_form else 270) else 0.02
    return measurement.rms_mm < min(0.08 * height, max(fraction * height, 3 * noise))


def _build_no_tube_error(settings: TubeSettings) -> BurnishError:
    size = f" of about {settings.nominal_mm:g} mm" if settings.nominal_mm else ""
    return BurnishError(
        f"No {settings.shape}{size} was found in the profile, or its arc is too short. "
        f"{ARC_REMEDY}",
        ReasonCode.NO_ARC,
    )


def _is_collinear(x: Floats, z: Floats) -> bool:
    minor_variance, major_variance = np.linalg.eigvalsh(np.cov(x, z))
    return bool(
        minor_variance
        <= max(1e-12 * major_variance, min((2 * estimate_noise(z)) ** 2, 1e-3 * major_variance))
    )
