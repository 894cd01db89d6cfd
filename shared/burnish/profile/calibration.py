"""Scanner calibration from images of a gauge pin at arbitrary positions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np
from scipy.optimize import least_squares
from scipy.stats import t as student

from burnish.dtypes import Floats
from burnish.errors import BurnishError
from burnish.files.images import Image, ImageLike, convert_image
from burnish.profile.cleaning import clean_profile
from burnish.profile.conic import CIRCLE, fit_algebraic, fit_geometric
from burnish.profile.section import Ellipse
from burnish.profile.stripe import NO_STRIPE, Direction, find_stripe
from burnish.profile.triangulation import Calibration, Optics, triangulate_points
from burnish.profile.validation import check_type
from burnish.reasons import ReasonCode

MIN_VIEW_COUNT = 6
_FOLD_COUNT = 10
_MAX_POINTS_PER_VIEW = 400
_MARGIN = 0.1  # The calibrated range's margin, as a fraction of the pin positions' span.
_MAX_SCALE_ERROR = 0.02
_POSITION_REMEDY = "Capture it at the left, centre and right of the field, at two heights."


class _PinView(NamedTuple):
    along_px: Floats
    across_px: Floats
    ellipse: Ellipse
    direction: Direction
    size_px: tuple[int, int]


def calibrate_scanner(
    images: Mapping[str, ImageLike], diameter_mm: float
) -> tuple[Calibration, list[float]]:
    """Fit the optics that map each view of the pin to a circle of `diameter_mm`.

    Parameters
    ----------
    images : mapping of str to path, PIL image or array
        At least `MIN_VIEW_COUNT` greyscale or BGR stripe images. The keys identify them in errors.
    diameter_mm : float
        The pin's diameter.

    Returns
    -------
    calibration : Calibration
        Its `scale_error` is a 90% bound from cross-validation and the jackknife.
    diameters_mm : list of float
        The out-of-fold diameter of the pin in each image.
    """
    check_type("images", images, Mapping)
    if len(images) < MIN_VIEW_COUNT:
        raise BurnishError(
            f"Calibration needs {MIN_VIEW_COUNT} images of the pin, not {len(images)}. "
            + _POSITION_REMEDY
        )
    views = [_extract_view(name, convert_image(image)) for name, image in images.items()]
    for name, view in zip(images, views, strict=True):
        if (view.direction, view.size_px) != (views[0].direction, views[0].size_px):
            raise BurnishError(
                f"{name}: the size {view.size_px} and {view.direction} stripe do not match the "
                f"first image's {views[0].size_px} and {views[0].direction} stripe",
                ReasonCode.IMAGE_SIZE,
            )
    _check_view_spread(views)
    optics = _fit_optics(views, diameter_mm, _estimate_initial_optics(views, diameter_mm))
    out_of_fold_diameters = np.empty(len(views))
    fold_scales = []
    for fold in range(min(_FOLD_COUNT, len(views))):
        fold_optics = _fit_optics(
            [v for index, v in enumerate(views) if index % _FOLD_COUNT != fold], diameter_mm, optics
        )
        fold_scales.append((fold_optics[0] / optics[0], fold_optics[2] / optics[2]))
        for index in range(fold, len(views), _FOLD_COUNT):
            out_of_fold_diameters[index] = (
                2 * fit_geometric(*_triangulate_view(views[index], fold_optics), CIRCLE)[4] ** 0.5
            )
    # A fitted diameter is insensitive to the z scale alone, so add the jackknife variance.
    variance = np.mean((out_of_fold_diameters / diameter_mm - 1) ** 2)
    variance += (len(fold_scales) - 1) * np.var(fold_scales, axis=0).max()
    scale_error = np.sqrt(variance) * student.ppf(0.95, len(views) - 1)
    if not scale_error < _MAX_SCALE_ERROR:
        raise BurnishError(
            f"The views disagree on the pin's diameter by {scale_error:.1%}, and the limit is "
            f"{_MAX_SCALE_ERROR:.0%}. Use one pin, perpendicular to the laser plane, and do not "
            "move the camera or the laser.",
            ReasonCode.POOR_FIT,
        )
    pixels = np.hstack([(view.along_px, view.across_px) for view in views])
    margin = _MARGIN * np.ptp(pixels, axis=1)
    calibration = Calibration(
        direction=views[0].direction,
        size_px=views[0].size_px,
        optics=optics,
        lowest_px=tuple((pixels.min(axis=1) - margin).round()),
        highest_px=tuple((pixels.max(axis=1) + margin).round()),
        scale_error=scale_error,
    )
    return calibration, out_of_fold_diameters.tolist()


def _extract_view(name: str, image: Image) -> _PinView:
    stripe = find_stripe(image)
    if not stripe.is_detected:
        raise BurnishError(f"{name}: {NO_STRIPE.message}", NO_STRIPE.code)
    section = clean_profile(stripe.along_px, stripe.across_px)
    if not section.measurement:
        raise BurnishError(
            f"{name}: the stripe shows no pin. Retake or omit the image.", ReasonCode.NO_ARC
        )
    indices = np.flatnonzero(section.surface_mask)
    indices = indices[:: -(-len(indices) // _MAX_POINTS_PER_VIEW)]
    height, width = image.shape[:2]
    size = (width, height) if stripe.direction == "horizontal" else (height, width)
    along, across = stripe.along_px[indices], stripe.across_px[indices]
    return _PinView(along, across, section.measurement.ellipse, stripe.direction, size)


def _check_view_spread(views: Sequence[_PinView]) -> None:
    """Raise if the pin positions are coincident or collinear, so perspective is undetermined."""
    centres = np.array([(view.along_px.mean(), view.across_px.mean()) for view in views])
    min_std_px = np.sqrt(max(np.linalg.eigvalsh(np.cov(centres.T))[0], 0))
    if min_std_px < 0.04 * min(views[0].size_px):
        raise BurnishError(
            "The pin's positions are too close together, or collinear. " + _POSITION_REMEDY
        )


def _estimate_initial_optics(views: Sequence[_PinView], diameter_mm: float) -> Optics:
    """Derive the scales from the pin's size in pixels, with +z towards its visible side."""
    spans = np.median([np.ptp(view.ellipse.sample_outline(), axis=1) for view in views], axis=0)
    x_scale, z_scale = diameter_mm / spans * max(views[0].size_px) / 2
    z_sign = np.sign(sum(view.across_px.mean() - view.ellipse.centre_z_mm for view in views))
    return x_scale, 0.0, z_sign * z_scale, 0.0, 0.0, 0.0


def _triangulate_view(view: _PinView, optics: Optics) -> tuple[Floats, Floats]:
    return triangulate_points(view.along_px, view.across_px, view.size_px, optics)


def _fit_optics(views: Sequence[_PinView], diameter_mm: float, initial_optics: Optics) -> Optics:
    def compute_residuals(optics: Optics) -> Floats:
        return np.concatenate(
            [_compute_pin_residuals(*_triangulate_view(v, optics), diameter_mm) for v in views]
        )

    return cast(
        Optics, tuple(least_squares(compute_residuals, initial_optics, x_scale="jac").x.tolist())
    )


def _compute_pin_residuals(x: Floats, z: Floats, diameter_mm: float) -> Floats:
    """Return each point's distance from the least-squares circle of diameter `diameter_mm`."""
    points = np.c_[x, z]
    centre = np.array(fit_algebraic(x, z, CIRCLE)[0][:2])
    for _ in range(3):
        distances = np.hypot(*(points - centre).T)
        normals = (points - centre) / distances[:, None]
        centre += np.linalg.solve(normals.T @ normals, normals.T @ (distances - diameter_mm / 2))
    return np.asarray(np.hypot(*(points - centre).T) - diameter_mm / 2)
