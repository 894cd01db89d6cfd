"""Detects a fit that is a round bulge on the tube, and not the tube itself.

Shadows detach such a bulge from the rest of the surface, which then resembles background. But that
surface lies on a second circle, and two solid objects cannot overlap.
"""

import math

import numpy as np

from burnish.dtypes import Floats, Mask
from burnish.profile.conic import (
    CIRCLE,
    Conic,
    compute_diameters,
    compute_half_width,
    is_ellipse,
    project_points,
)
from burnish.profile.form import compute_scanned_side
from burnish.profile.kernel import compute_median, select_values, short_kernel
from burnish.profile.ransac import compute_inlier_threshold, find_arc
from burnish.profile.tube_search import MIN_POINT_COUNT

# As fractions of the fit's minor radius. The first is the width searched beside each silhouette.
_SEARCH_WIDTH, _MIN_DESCENT, _MIN_OVERLAP = 1.0, 0.02, 0.2
_MIN_RADIUS, _MAX_RADIUS = 0.8, 3.0  # Of the second circle.
_MIN_ARC_DEG = 12.0
_END_POINT_COUNT = 5
_MIN_INLIER_FRACTION = 0.6  # A circle also fits part of a straight chamfer.


@short_kernel
def has_overlapping_arc(
    x: Floats, z: Floats, conic: Conic, inliers: Mask, noise: float, radii: tuple[float, float]
) -> bool:
    """Return whether the points beside `conic` lie on a circle within `radii` that overlaps it.

    `x` is ascending, `inliers` are those of `conic`, and `noise` is in mm.
    """
    radius, half_width = compute_diameters(conic)[1] / 2, compute_half_width(conic)
    side, is_selected = compute_scanned_side(z, inliers, conic), np.zeros(len(x), np.bool_)
    for direction in (-1, 1):
        silhouette = conic[0] + direction * half_width
        limit = silhouette + direction * _SEARCH_WIDTH * radius
        points = slice(
            np.searchsorted(x, min(silhouette, limit)), np.searchsorted(x, max(silhouette, limit))
        )
        _select_descent(side * z[points], direction, _MIN_DESCENT * radius, is_selected[points])
    x, z = select_values(x, is_selected), select_values(z, is_selected)
    if len(x) < MIN_POINT_COUNT:
        return False
    radii = max(radii[0], _MIN_RADIUS * radius), min(radii[1], _MAX_RADIUS * radius)
    circle = find_arc(x, z, CIRCLE, noise, radii, _MIN_ARC_DEG)
    if not is_ellipse(circle):
        return False
    circle_radius = math.sqrt(circle[4])
    distance = math.hypot(circle[0] - conic[0], circle[1] - conic[1])
    if radius + circle_radius - distance < _MIN_OVERLAP * radius:
        return False
    offsets, threshold = project_points(x, z, circle), compute_inlier_threshold(radius, noise)
    inlier_count = 0
    for i in range(len(x)):
        inlier_count += abs(offsets[0, i]) < threshold and side * offsets[2, i] > 0
    return inlier_count >= max(MIN_POINT_COUNT, _MIN_INLIER_FRACTION * len(x))


@short_kernel
def _select_descent(heights: Floats, direction: int, min_descent: float, mask: Mask) -> None:
    """If `heights` descend in `direction`, set `mask` where they are above their final level.

    That excludes a table, which has many more points than the tube's flank.
    """
    if not len(heights):
        return
    first = compute_median(heights[:_END_POINT_COUNT])
    last = compute_median(heights[-_END_POINT_COUNT:])
    if direction * (first - last) > min_descent:
        for i in range(len(heights)):
            mask[i] = heights[i] > min(first, last) + min_descent
