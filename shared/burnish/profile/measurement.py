"""The diameters, ellipticity and ovality of a fitted section, with their intervals."""

import math

import numpy as np

from burnish.dtypes import Floats
from burnish.errors import BurnishError
from burnish.profile.conic import CIRCLE, ELLIPSE, Conic, fit_geometric, project_points
from burnish.profile.kernel import compute_rolling_median
from burnish.profile.section import Ellipse, Interval, Measurement
from burnish.profile.settings import TubeSettings
from burnish.profile.tube_search import Tube
from burnish.profile.uncertainty import Assessment, assess_fit
from burnish.reasons import ReasonCode

PARAMETER_COUNTS = {"circle": CIRCLE, "ellipse": ELLIPSE}
MIN_ARC_DEG = {"circle": 40, "ellipse": 65}
_MIN_ZONE_RATIO = 0.85  # Of the radial range about the least-squares centre.
ARC_REMEDY = "Centre the tube under the scanner, or raise the exposure to capture its flanks."


def measure_fit(
    conic: Conic, assessment: Assessment, settings: TubeSettings, scale_error: float
) -> Measurement:
    """Measure `conic`, with intervals from its `assessment`. Raise if the arc is short."""
    _, arc, rms, bounds = assessment
    arc_deg, min_arc_deg = min(math.degrees(arc), 360), MIN_ARC_DEG[settings.shape]
    if not arc_deg >= min_arc_deg:
        raise BurnishError(
            f"The arc is too short: {arc_deg:.0f}° of the {min_arc_deg}° needed. {ARC_REMEDY}",
            ReasonCode.ARC_TOO_SHORT,
        )
    ellipse = Ellipse.from_conic(conic)
    major, minor = ellipse.major_mm, ellipse.minor_mm
    if not bounds[1] < 10 * major:
        raise BurnishError(
            f"The arc is too short, at its noise level, to determine the {settings.shape}. "
            f"{ARC_REMEDY}",
            ReasonCode.ARC_TOO_SHORT,
        )
    majors = _add_error(major, bounds[0], bounds[1], scale_error * major)
    minors = _add_error(minor, bounds[2], bounds[3], scale_error * minor)
    low = high = 0.0
    if settings.shape != "circle":
        low, high = _add_error(ellipse.ellipticity, bounds[4], bounds[5], scale_error)
        high = min(high, 1.0)
    nominal = _get_nominal(ellipse, settings)
    ovality = (major - minor) / nominal
    ovalities = Interval(low * majors.low / nominal, high * majors.high / nominal)
    return Measurement(
        *(ellipse, majors, minors, Interval(low, high), ovality, ovalities),
        *(arc_deg, rms, 0.0, 0.0, majors, minors),
    )


def add_form(
    measurement: Measurement, x: Floats, z: Floats, tube: Tube, settings: TubeSettings
) -> Measurement:
    """Return `measurement` with the dents and bulges of `tube`.

    The outer bounds assume that they lie on the ellipse's axes. The inner bounds, which can fail a
    section, take the diameters through them where they are.
    """
    fit, form = tube.fit, tube.form.mask
    ellipse, noise = measurement.ellipse, fit.peak_noise_mm
    peaks = [max(float(np.max(sign * fit.residual[form])), 0.0) for sign in (-1, 1)]
    # Noise biases the maximum high.
    dent, bulge = (max(peak - 2 * noise, 0.0) for peak in peaks)
    outer = expand_measurement(measurement, peaks[0], peaks[1], settings)
    diameters = _compute_diameters(x, z, tube)
    largest, smallest = float(diameters.max()) - 4 * noise, float(diameters.min()) + 4 * noise
    (major_low, major_high), (minor_low, minor_high) = measurement.major_mm, measurement.minor_mm
    error = max(major_high - major_low, minor_high - minor_low) / 2
    spread = max(largest - smallest - 2 * error, 0.0)
    if tube.form.is_open:
        spread = max(spread, _compute_roundness_bound(x[tube.surface], z[tube.surface], noise))
    outer = outer._replace(
        min_spread_mm=spread,
        dent_mm=dent,
        bulge_mm=bulge,
        max_diameter_mm=Interval(max(largest - error, 0.0), outer.max_diameter_mm.high),
        min_diameter_mm=Interval(outer.min_diameter_mm.low, smallest + error),
    )
    if settings.shape == "circle":
        return outer
    nominal = _get_nominal(ellipse, settings)
    ovality = measurement.ovality + (dent + bulge) / nominal
    interval = Interval(min(spread / nominal, ovality), outer.ovality_interval.high)
    return outer._replace(ovality=ovality, ovality_interval=interval)


def measure_roundness(
    x: Floats, z: Floats, noise: float, settings: TubeSettings, scale_error: float
) -> Measurement:
    """Measure a surface that follows no ellipse against its least-squares circle.

    The far side is unknown, so the intervals can fail a section but never pass it.
    """
    conic = fit_geometric(x, z, CIRCLE)
    residual = project_points(x, z, conic)[0]
    circle_settings = settings.model_copy(update={"shape": "circle"})
    circle = measure_fit(conic, assess_fit(x, z, conic, CIRCLE), circle_settings, scale_error)
    dent, bulge = max(-float(residual.min()), 0.0), max(float(residual.max()), 0.0)
    spread, nominal = (
        max(_compute_roundness_bound(x, z, noise), 0.0),
        _get_nominal(circle.ellipse, settings),
    )
    diameter = Interval(
        max(circle.major_mm.low - 2 * (dent + bulge), 0.0),
        circle.major_mm.high + 2 * (dent + bulge),
    )
    ovality = (dent + bulge) / nominal
    return circle._replace(
        major_mm=diameter,
        minor_mm=diameter,
        max_diameter_mm=diameter,
        min_diameter_mm=diameter,
        ellipticity=Interval(0.0, 1.0),
        ovality=ovality,
        ovality_interval=Interval(spread / nominal, max(ovality, 1.0)),
        dent_mm=dent,
        bulge_mm=bulge,
        min_spread_mm=spread,
    )


def expand_measurement(
    measurement: Measurement, dent_mm: float, bulge_mm: float, settings: TubeSettings
) -> Measurement:
    """Return `measurement` with its outer bounds moved by a dent and a bulge on its axes."""
    ellipse, is_circle = measurement.ellipse, settings.shape == "circle"

    def expand_interval(interval: Interval, below: float, above: float) -> Interval:
        return Interval(max(interval.low - below, 0.0), interval.high + above)

    total = 0.0 if is_circle else dent_mm + bulge_mm
    low, high = measurement.ellipticity
    return measurement._replace(
        major_mm=expand_interval(measurement.major_mm, dent_mm * is_circle, bulge_mm),
        minor_mm=expand_interval(measurement.minor_mm, dent_mm, bulge_mm * is_circle),
        ellipticity=Interval(low, min(high + total / ellipse.major_mm, 1.0)),
        ovality_interval=expand_interval(
            measurement.ovality_interval, 0.0, total / _get_nominal(ellipse, settings)
        ),
        max_diameter_mm=expand_interval(measurement.max_diameter_mm, 0.0, bulge_mm),
        min_diameter_mm=expand_interval(measurement.min_diameter_mm, dent_mm, 0.0),
    )


def _compute_diameters(x: Floats, z: Floats, tube: Tube) -> Floats:
    """Return diameters through the fit's centre, completed by the fit where it has no form."""
    fit, form, surface = tube.fit, tube.form.mask, tube.surface
    x0, z0, u, v, k = fit.conic
    angle = np.arctan2(z[surface] - z0, x[surface] - x0)
    residual = np.where(form, fit.residual, 0.0)[surface]
    degrees = (np.degrees(angle) % 360).astype(int) % 360
    counts = np.bincount(degrees, minlength=360)
    unscanned = np.radians(
        np.flatnonzero(np.convolve(np.tile(counts, 3), np.ones(9), "same")[360:720] == 0)
    )
    angle, residual = np.r_[angle, unscanned], np.r_[residual, np.zeros(len(unscanned))]
    opposite = np.interp(angle + math.pi, angle, residual, period=math.tau)
    fitted = 2 * np.sqrt(k / (1 + u * np.cos(2 * angle) + v * np.sin(2 * angle)))
    return np.asarray(fitted + residual + opposite)


def _compute_roundness_bound(x: Floats, z: Floats, noise: float) -> float:
    """Return a lower bound on the points' radial range about any centre."""
    residual = project_points(x, z, fit_geometric(x, z, CIRCLE))[0]
    # The median excludes a few outliers that were traced as form.
    return _MIN_ZONE_RATIO * float(np.ptp(compute_rolling_median(residual, 5))) - 8 * noise


def _add_error(value: float, low: float, high: float, error: float) -> Interval:
    """Return the interval about `value` with an independent `error` added in quadrature."""
    return Interval(
        max(value - math.hypot(value - low, error), 0.0), value + math.hypot(high - value, error)
    )


def _get_nominal(ellipse: Ellipse, settings: TubeSettings) -> float:
    return settings.nominal_mm or (ellipse.major_mm + ellipse.minor_mm) / 2
