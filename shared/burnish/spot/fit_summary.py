"""Conversion of a fit to a `Spot` in pixels, with its uncertainty."""

import math

import numpy as np

from burnish.dtypes import Floats
from burnish.spot import model
from burnish.spot.ambiguity import estimate_edge_shift_px, estimate_node_distance_px
from burnish.spot.ellipse import Ellipse
from burnish.spot.fitting import Fit, build_stretch_matrix
from burnish.spot.frame import Frame
from burnish.spot.model import BEAM, GHOST, X, Y
from burnish.spot.reference import Reference
from burnish.spot.result import BEAM_TRUNCATED, Refusal, Spot

MIN_VISIBLE_FRACTION, _MIN_VISIBLE_FRACTION_TAUGHT, COMPLETE_FRACTION = 0.3, 0.2, 0.985
# Factors for 90% coverage, set on simulated undistorted and distorted beams respectively.
_STANDARD_ERRORS, _MISFIT_FACTOR = 2.3, 14
_RESAMPLING_PX, _EDGE_PX = 0.03, 0.1
# Below this radius, a distortion with this misfit is indistinguishable from speckle.
_SPECKLED_RADIUS_PX, _HIDDEN_MISFIT = 25, 0.009
_GRID = np.mgrid[-1.8:1.8:24j, -1.8:1.8:24j].reshape(2, -1)


def summarise_fit(
    frame: Frame, fit: Fit, reference: Reference | None, distortion: float
) -> Spot | Refusal:
    """Return the spot that `fit` describes, or a refusal if too little of it is visible."""
    outline = compute_outline(fit, BEAM, reference)
    clearance_x = min(outline.x_px, frame.width - outline.x_px) / outline.half_extent_px[0]
    clearance_y = min(outline.y_px, frame.height - outline.y_px) / outline.half_extent_px[1]
    is_clear = min(clearance_x, clearance_y) > 2 and not fit.has_edge
    visible = 1.0 if is_clear else compute_visible_fraction(frame, fit, np.eye(2, 3))
    complete = visible >= COMPLETE_FRACTION
    uncertainty = estimate_uncertainty(fit, outline, visible, distortion)
    is_matched = fit.rigid and fit.misfit < 0.1
    min_visible = _MIN_VISIBLE_FRACTION_TAUGHT if is_matched else MIN_VISIBLE_FRACTION
    # Unlike the frame's border, an edge's position is fitted too.
    min_visible += 0.08 * fit.has_edge
    overfills = outline.half_extent_px[0] > frame.width or outline.half_extent_px[1] > frame.height
    if overfills or not (visible >= min_visible and uncertainty < 0.4 * outline.radius_px):
        return BEAM_TRUNCATED
    if complete and not fit.saturated:
        peak = fit.sample.window.find_peak(fit.beam + fit.residuals, outline.radius_px)
    else:
        peak = np.add((outline.x_px, outline.y_px), reference.peak_offset_px if reference else 0)
    return outline.to_spot(
        uncertainty_px=math.hypot(
            uncertainty,
            estimate_edge_shift_px(fit, outline),
            estimate_node_distance_px(fit, outline),
        ),
        peak_x_px=float(peak[0]),
        peak_y_px=float(peak[1]),
        complete=complete,
        saturated=fit.saturated,
        visible_fraction=visible,
        centring="taught" if reference else "fit",
    )


def estimate_uncertainty(fit: Fit, outline: Ellipse, visible: float, distortion: float) -> float:
    """Return the radius that holds the true centre with 90% probability, in the window's pixels."""
    complete = visible >= COMPLETE_FRACTION
    uncertainty = (
        _STANDARD_ERRORS * fit.compute_standard_error(complete) * fit.sample.units.length_px
    )
    # The residuals of a few bins understate the noise, because the fit absorbs some of it.
    uncertainty *= 1 + 4 * (fit.sample.window.bin_px / outline.radius_px) ** 2
    if fit.sample.template.size:
        uncertainty = math.hypot(uncertainty, _RESAMPLING_PX)
    if fit.saturated and not complete:  # The fit absorbs much of the noise in a truncated rim.
        uncertainty *= 1.5
    # The edge's subpixel profile is unknown, and its effect scales with the intensity.
    if fit.has_edge:
        uncertainty = math.hypot(uncertainty, _EDGE_PX * min(float(fit.beam.max()), 6))
    if visible < 1 and not fit.rigid:
        # The fit absorbs most of a distortion, so the residual misfit is scaled up. In a small beam
        # it resembles speckle, so part of any correlated misfit is included.
        possible_misfit = 0.8 * min(fit.misfit, 0.025) * (fit.correlation > 3)
        possible_misfit = max(
            possible_misfit, _HIDDEN_MISFIT * (outline.radius_px < _SPECKLED_RADIUS_PX)
        )
        effective_misfit = max(math.sqrt(distortion) * fit.misfit, possible_misfit)
        uncertainty = math.hypot(
            uncertainty, _MISFIT_FACTOR * (1 - visible) * effective_misfit * outline.radius_px
        )
    return uncertainty


def compute_outline(fit: Fit, lobe_index: int, reference: Reference | None = None) -> Ellipse:
    """Return the 1/e² outline of the lobe whose parameters start at `lobe_index`."""
    units, lobe = fit.sample.units, fit.parameters[lobe_index:]
    (xx, xy), (_, yy) = build_stretch_matrix(lobe).tolist()
    inverse_stretch = np.array([[yy, -xy], [-xy, xx]]) / (xx * yy - xy**2)
    base_squares = reference.outline.shape_matrix if reference else np.eye(2) * units.length_px**2
    x, y = (lobe[X : Y + 1] * units.length_px).tolist()
    return Ellipse(units.x_px + x, units.y_px + y, inverse_stretch @ base_squares @ inverse_stretch)


def compute_visible_fraction(frame: Frame, fit: Fit, to_frame: Floats) -> float:
    """Return the fraction of the beam's energy that is inside the frame and not occluded.

    `to_frame` is the 2x3 affine map from the window's coordinates to the frame's.
    """
    units, lobe = fit.sample.units, fit.parameters[BEAM:GHOST]
    points = np.linalg.solve(build_stretch_matrix(lobe), _GRID) + lobe[X : Y + 1, None]
    layers = np.empty((len(fit.layers), points.shape[1]), np.float32)
    model.render_model(fit.parameters, points.astype(np.float32), fit.sample.template, 0.3, layers)
    in_window = points * units.length_px + [[units.x_px], [units.y_px]]
    x, y = to_frame[:, :2] @ in_window + to_frame[:, 2:] + 0.5
    inside = (x > 0) & (x < frame.width) & (y > 0) & (y < frame.height)
    intensity = np.maximum(layers[model.BEAM_LIGHT], 0)
    return min(
        float(intensity @ (inside * layers[model.TRANSMISSION]) / (intensity.sum() + 1e-30)), 1
    )
