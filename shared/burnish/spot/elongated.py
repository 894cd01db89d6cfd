"""Measuring an elongated beam, and distinguishing it from a scratch or a line."""

import math

import cv2
import numpy as np

from burnish.dtypes import Floats
from burnish.spot.blob_detection import BlobRegion, compute_prominence, compute_quantile
from burnish.spot.ellipse import Ellipse
from burnish.spot.fit_summary import (
    COMPLETE_FRACTION,
    MIN_VISIBLE_FRACTION,
    compute_outline,
    compute_visible_fraction,
    estimate_uncertainty,
)
from burnish.spot.fitting import Fit, Sample, Units, create_initial_parameters
from burnish.spot.frame import Frame, Window
from burnish.spot.hypotheses import select_model
from burnish.spot.measurement import Candidate, compute_ghost_ratio, is_significant, is_streak
from burnish.spot.model import BEAM, PLANE, TRANSMISSION
from burnish.spot.result import (
    BEAM_TRUNCATED,
    EQUAL_STRENGTH_RATIO,
    STREAK,
    TWO_BEAMS,
    Refusal,
    Spot,
)
from burnish.spot.strength import Strength
from burnish.spot.strip import Strip, sample_strip

# The search blurs and crops a region, so it appears rounder than the traced outline.
_MIN_REGION_ASPECT, _MIN_ASPECT = 1.8, 2.5
# Below this minor diameter a beam may be a scratch, and it must also be smooth.
NARROW_PX = 10
_MIN_MINOR_PX, _MIN_MAJOR_PX = 4, 12
_MAX_SPECKLE_CONTRAST = 0.115
_MAX_MISFIT = 0.12
_MIN_TAPER, _MIN_TAPER_CUT = 0.16, 0.12
_MAX_TRACE_ITERATIONS = 10


def measure_elongated(frame: Frame, region: BlobRegion) -> Candidate | None:
    """Measure the elongated object that contains `region`, or return None if there is none.

    The candidate's result is `STREAK` for an object that is not a beam.
    """
    if region.outline.aspect < _MIN_REGION_ASPECT:
        return None
    if not (traced := _trace_outline(frame, region.outline)):
        return None
    rough, floor, height = traced
    if (
        rough.aspect < _MIN_ASPECT
        or height <= 2 * frame.quantisation_step
        or rough.compute_axes()[0] < _MIN_MAJOR_PX
    ):
        return None
    strip = sample_strip(frame, rough, 2.2)
    fit = Fit(*_prepare_fit(strip, rough, floor, height, frame.quantisation_step), tolerance=0.2)
    if not is_significant(fit):
        return None
    fit = select_model(fit)
    outline = strip.map_to_frame(compute_outline(fit, BEAM))
    result = _summarise_strip_fit(frame, strip, fit, outline)
    if not isinstance(result, Spot):
        if not is_streak(rough):
            return None
        outline = rough
    return Candidate(result, outline, Strength(compute_prominence(height, outline.radius_px)))


def _trace_outline(frame: Frame, outline: Ellipse) -> tuple[Ellipse, float, float] | None:
    """Iterate the moments of the area above half maximum. Return outline, floor and height."""
    for _ in range(_MAX_TRACE_ITERATIONS):
        strip = sample_strip(frame, outline, 2)
        if np.count_nonzero(strip.inside) < 30:
            return None
        floor = compute_quantile(strip.values[strip.inside], 0.3)
        intensity = cv2.GaussianBlur((strip.values - floor) * strip.inside, (3, 3), 0.6)
        row_count, column_count = intensity.shape
        centre = np.zeros(intensity.shape, np.uint8)
        centre[row_count // 3 : -(row_count // 3), column_count // 3 : -(column_count // 3)] = 1
        _, height, _, (column, row) = cv2.minMaxLoc(intensity, centre)
        if height <= 0:
            return None
        labels = cv2.connectedComponents((intensity >= height / 2).view(np.uint8))[1]
        moments = cv2.moments((labels == labels[row, column]).view(np.uint8), binaryImage=True)
        previous, outline = outline, strip.map_to_frame(Ellipse.from_half_maximum(moments))
        ratios = np.divide(outline.compute_axes()[:2], previous.compute_axes()[:2])
        shift = previous.compute_squared_distance(outline.x_px, outline.y_px)
        if np.abs(np.log(ratios)).max() < 0.15 and shift < 0.02:
            break
    return outline, floor, height


def _prepare_fit(
    strip: Strip, rough: Ellipse, floor: float, height: float, quantisation_step: float
) -> tuple[Sample, Floats]:
    """Return the strip as a sample whose pixels are its bins, and the start parameters."""
    row_count, column_count = strip.values.shape
    # A bin outside the frame becomes a lower bound that every model satisfies.
    window = Window(
        np.where(strip.inside, strip.values, np.float32(floor - 10 * height)),
        strip.clipped | ~strip.inside,
        np.arange(column_count, dtype=np.float32),
        np.arange(row_count, dtype=np.float32),
        bin_px=1,
    )
    to_bins = np.linalg.inv(strip.to_frame[:, :2])
    in_bins = Ellipse(column_count // 2, row_count // 2, to_bins @ rough.shape_matrix @ to_bins.T)
    min_noise = max(5e-4, 0.2 * quantisation_step / height)
    units = Units(in_bins.x_px, in_bins.y_px, in_bins.radius_px, floor, height, min_noise)
    return Sample(window, units), create_initial_parameters(in_bins)


def _summarise_strip_fit(frame: Frame, strip: Strip, fit: Fit, outline: Ellipse) -> Spot | Refusal:
    minor_px = outline.compute_axes()[1]
    if minor_px < _MIN_MINOR_PX or not fit.misfit < _MAX_MISFIT:
        return STREAK
    if minor_px < NARROW_PX and _measure_speckle(strip, fit) > _MAX_SPECKLE_CONTRAST:
        return STREAK
    visible = compute_visible_fraction(frame, fit, strip.to_frame)
    min_taper = _MIN_TAPER if visible >= COMPLETE_FRACTION else _MIN_TAPER_CUT
    if _measure_taper(strip, fit) < min_taper or _is_longer_than_outline(strip, fit):
        return STREAK
    if compute_ghost_ratio(fit) > EQUAL_STRENGTH_RATIO:
        return TWO_BEAMS
    in_bins = compute_outline(fit, BEAM)
    bin_length_px = float(np.linalg.norm(strip.to_frame[:, 0]))
    uncertainty_px = estimate_uncertainty(fit, in_bins, visible, fit.distortion) * bin_length_px
    if not (visible >= MIN_VISIBLE_FRACTION and uncertainty_px < 0.2 * outline.compute_axes()[0]):
        return BEAM_TRUNCATED
    saturated = bool(np.any(strip.clipped & (fit.visible_beam > 0.5)))
    peak = np.array([in_bins.x_px, in_bins.y_px])
    if visible >= COMPLETE_FRACTION and not saturated:
        peak = fit.sample.window.find_peak(fit.beam + fit.residuals, in_bins.radius_px)
    peak_x, peak_y = (strip.to_frame @ (*peak, 1)).tolist()
    return outline.to_spot(
        uncertainty_px=uncertainty_px,
        peak_x_px=peak_x,
        peak_y_px=peak_y,
        complete=visible >= COMPLETE_FRACTION,
        saturated=saturated,
        visible_fraction=visible,
        centring="fit",
    )


def _measure_taper(strip: Strip, fit: Fit) -> float:
    """Return how much less light the outer cross-sections hold than the central ones, 0 to 1.

    A line holds the same up to its ends, whereas an elliptical beam narrows or fades.
    """
    intensity, beam = (
        fit.visible_beam + fit.ghost * fit.get_layer(TRANSMISSION) + fit.residuals,
        fit.beam,
    )
    is_lit_row = beam.max(axis=1) > 0.05 * beam.max()
    hidden = (beam - fit.visible_beam * strip.inside).sum(axis=0)
    flux = intensity[is_lit_row].sum(axis=0)[hidden <= 0.05 * beam.sum(axis=0) + 1e-3]
    lit = flux[flux > 0.3 * flux.max(initial=0)]
    return 1 - compute_quantile(lit, 0.3) / compute_quantile(lit, 0.8) if lit.size else 0


def _is_longer_than_outline(strip: Strip, fit: Fit) -> bool:
    """Return whether the bright area extends beyond the fitted beam, as a curved scratch does."""
    height = min(float(fit.visible_beam.max()), 1)
    intensity = (strip.values - fit.sample.units.floor) / fit.sample.units.height
    intensity -= fit.parameters[PLANE]
    labels = cv2.connectedComponents(((intensity > 0.4 * height) & strip.inside).view(np.uint8))[1]
    is_connected = np.isin(labels, labels[(fit.visible_beam > 0.7 * height) & (labels > 0)])
    return bool(np.count_nonzero(is_connected & (fit.visible_beam < 0.05 * height)) > 3)


def _measure_speckle(strip: Strip, fit: Fit) -> float:
    """Return the beam's relative fluctuation along its length, beyond the background's noise."""
    lag = 3  # In samples; longer than a speckle grain.
    units, usable = fit.sample.units, strip.usable_samples
    model = cv2.resize(
        fit.visible_beam * units.height, usable.shape[::-1], interpolation=cv2.INTER_CUBIC
    )
    samples, intensity = strip.samples - model, model[:, lag:-lag]
    # The second difference cancels smooth misfit, and has 1.5 times the samples' variance.
    variances = (samples[:, lag:-lag] - (samples[:, : -2 * lag] + samples[:, 2 * lag :]) / 2) ** 2
    usable = usable[:, lag:-lag] & usable[:, : -2 * lag] & usable[:, 2 * lag :]
    on_beam, off_beam = (
        usable & (intensity > 0.2 * units.height),
        usable & (intensity < 0.02 * intensity.max()),
    )
    if strip.clipped.any():  # Near the ceiling, clipping removes the upper half of the noise.
        on_beam &= intensity < 0.7 * units.height
    if not (on_beam.any() and off_beam.any()):
        return math.inf
    # The median ignores hot pixels and ghosts. For normal noise it is 0.455 of the variance.
    excess = variances[on_beam].mean() - compute_quantile(variances[off_beam], 0.5) / 0.455
    return math.sqrt(max(excess, 0) / 1.5 / np.mean(intensity[on_beam] ** 2))
