"""The printed ring with which a camera is calibrated to the gantry, and its measurement."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from burnish.dtypes import Floats, Floats32
from burnish.errors import BurnishError
from burnish.files.images import Image
from burnish.reasons import ReasonCode

DEFAULT_DIAMETER_MM = 3.0
INNER_RATIO = 0.4  # The guide beam is centred in the ring's white centre.

_MIN_RADIUS_PX = 6
_MAX_INK_LEVEL = 0.6  # Relative to the paper.
_WIDTH_PER_SIGMA = 2.563  # From 10% to 90% of a Gaussian edge.
_RAY_COUNT = 64
_RADIUS_STEP_PX = 0.25


class Mark(NamedTuple):
    """The ring's centre (column, row), its outer radius and its edge's 10% to 90% width, in px."""

    centre_px: Floats
    radius_px: float
    blur_px: float


def find_mark(image: Image) -> Mark | None:
    """Return the ring, or None unless all of it is in `image`. Raise if there are several."""
    grey = np.atleast_3d(image)[..., :3].mean(axis=2, dtype=np.float32)
    smooth = cv2.GaussianBlur(grey, (0, 0), 1)
    if smooth.min() >= _MAX_INK_LEVEL * smooth.max():
        return None
    # The paper may fill little of a wide view, so no single threshold suits every table.
    for fraction in 0.5, 0.3, 0.7:
        is_dark = smooth < smooth.min() + fraction * np.ptp(smooth)
        rings = _find_rings(is_dark.astype(np.uint8))
        marks = [mark for ring in rings if (mark := _measure_ring(grey, *ring))]
        if len(marks) > 1:
            raise BurnishError(
                f"The image shows {len(marks)} rings. Cover all but the calibration mark.",
                ReasonCode.REFERENCE_NOT_FOUND,
            )
        if marks:
            return marks[0]
    return None


def _find_rings(is_dark: Image) -> list[tuple[Floats, float]]:
    """Return the centre and radius of each round dark blob that has a concentric hole."""
    contours, hierarchy = cv2.findContours(is_dark, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    rings = []
    for index, hole in enumerate(contours):
        if (parent := hierarchy[0, index, 3]) < 0 or len(hole) < 8:
            continue
        centre_px, radius_px = cv2.minEnclosingCircle(contours[parent])
        inner_centre_px, inner_radius_px = cv2.minEnclosingCircle(hole)
        if (
            radius_px >= _MIN_RADIUS_PX
            and cv2.contourArea(contours[parent]) > 0.8 * math.pi * radius_px**2
            and math.dist(centre_px, inner_centre_px) < 0.15 * radius_px
            and abs(inner_radius_px / radius_px - INNER_RATIO) < 0.15
        ):
            rings.append((np.array(centre_px), radius_px))
    return rings


def _measure_ring(grey: Floats32, centre_px: Floats, radius_px: float) -> Mark | None:
    """Measure the outer edge along rays. Each ray has its own levels, so shading has no effect."""
    extent_px = 1.3 * radius_px
    if np.any(centre_px < extent_px) or np.any(centre_px + extent_px > grey.shape[::-1]):
        return None
    angles = np.linspace(0, 2 * math.pi, _RAY_COUNT, endpoint=False)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    radii_px = np.arange(0.7 * radius_px, extent_px, _RADIUS_STEP_PX)
    maps = (centre_px + radii_px[:, None] * directions[:, None]).astype(np.float32)
    rays = cv2.remap(grey, maps[..., 0], maps[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    end_count = max(len(radii_px) // 8, 1)
    ink, paper = rays[:, :end_count].mean(axis=1), rays[:, -end_count:].mean(axis=1)
    if np.any(ink >= _MAX_INK_LEVEL * paper):
        return None
    levels = (rays - ink[:, None]) / (paper - ink)[:, None]
    edges_px = radii_px[0] + _RADIUS_STEP_PX * ((1 - levels).sum(axis=1) - 0.5)
    shift_px = 2 * edges_px @ directions / _RAY_COUNT
    # Aligning the rays on their own edges separates blur from an elliptical ring.
    aligned_px = radii_px - (edges_px - edges_px.mean())[:, None]
    return Mark(centre_px + shift_px, *_fit_profile(aligned_px.ravel(), levels.ravel(), radius_px))


def _fit_profile(radii_px: Floats, levels: Floats, radius_px: float) -> tuple[float, float]:
    """Return the outer radius and the edge width of a ring with Gaussian blur.

    The inner edge is modelled too, because a strong blur spans the whole band of ink.
    """
    from scipy.optimize import least_squares
    from scipy.special import ndtr

    def compute_residuals(parameters: Floats) -> Floats:
        outer_px, sigma_px, paper, contrast = parameters
        outer, inner = (
            ndtr((ratio * outer_px - radii_px) / sigma_px) for ratio in (1, INNER_RATIO)
        )
        return np.asarray(paper - contrast * (outer - inner) - levels)

    fit = least_squares(compute_residuals, (radius_px, 1, 1, 1), bounds=(0.05, np.inf))
    return float(fit.x[0]), float(_WIDTH_PER_SIGMA * fit.x[1])
