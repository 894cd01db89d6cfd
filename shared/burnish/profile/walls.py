"""Detects a gap in the surface whose depth nothing bounds, from the points at its edges.

An outlier run is a displaced copy of the surface, so its depths are nearly equal. The depths on
the wall of a dent or bulge rise in steps, even within such a run.
"""

import math

import numpy as np

from burnish.dtypes import Floats
from burnish.profile.continuity import BACKGROUND, FORM, INLIER, MAX_CURL, Labels
from burnish.profile.kernel import inline_kernel, kernel

_MIN_GAP_DEG = 2.0  # Beside a wall.
_MIN_FORM_GAP_DEG = 3.0  # Beside any form.
END_DEG = 12.0  # How far past the end of an open arc a wall can belong to the tube.
_WINDOWS_DEG = (2.5, 0.8, 0.25)
MARGIN_DEG = _WINDOWS_DEG[0] / 2
_MIN_SLOPE = 0.8  # Height over width. The stripe's curl at a real silhouette is shallower.
_MIN_SIGMAS = 10.0  # The noise alone spreads an outlier run's depths by half of this.
# As fractions of a wall's height, from the fit or from its first point. Each needs three points.
_MAX_STEP_FRACTION, _MAX_DISPLACED_STEP_FRACTION = 0.48, 0.55
_MIN_NOISE_FRACTION = 0.5  # Of the noise in z, along the normal of a flank.


@kernel
def has_unbounded_gap(
    angle_deg: Floats, residual: Floats, labels: Labels, noise: float, radius: float, is_open: bool
) -> bool:
    """Return whether a dent or bulge leads into a gap in the surface, or past one of its ends.

    Parameters
    ----------
    angle_deg, residual : array of shape (n_points + 1,)
        Ascending polar angles, and distances outside the fit in mm. The first point is an inlier,
        and the last repeats it 360° later.
    labels : array of shape (n_points + 1,)
        The surface is INLIER or FORM. BACKGROUND is ignored.
    noise, radius : float
        In mm. The noise is that where the surface faces the scanner.
    is_open : bool
        Whether the arc has ends, so that it was scanned from one side.
    """
    nearby, first = np.empty((2, len(labels))), 0
    for last in range(1, len(labels)):
        if labels[last] != INLIER and labels[last] != FORM:
            continue
        gap, first = (first, last), last
        width_deg = angle_deg[last] - angle_deg[gap[0]]
        if labels[gap[0]] == FORM or labels[last] == FORM:
            step = abs(residual[last] - residual[gap[0]])
            is_interrupted = last > gap[0] + 1 and labels[gap[0]] != labels[last]
            if width_deg >= _MIN_FORM_GAP_DEG or (
                is_interrupted and step > max(_MIN_SIGMAS * noise, MAX_CURL * radius)
            ):
                return True
        if width_deg < _MIN_GAP_DEG:
            continue
        span_deg = min(width_deg, END_DEG)
        for side in range(1 + (width_deg > END_DEG)):
            edge, direction = gap[side], 1 - 2 * side
            count = _gather_points(angle_deg, residual, labels, edge, direction, span_deg, nearby)
            if not count:
                continue
            cosine = abs(math.cos(math.radians(angle_deg[edge] + direction * span_deg / 2)))
            local_noise = noise * (max(cosine, _MIN_NOISE_FRACTION) if is_open else 1.0)
            if _has_wall(nearby, count, _MIN_SIGMAS * local_noise, radius):
                return True
    return False


@inline_kernel
def _gather_points(
    angle_deg: Floats,
    residual: Floats,
    labels: Labels,
    edge: int,
    direction: int,
    span_deg: float,
    nearby: Floats,
) -> int:
    """Fill `nearby` with the rejected points in and beside a span, and return their count.

    Row 0 has their degrees from the point `edge` in `direction`, and row 1 their residuals.
    """
    count, period = 0, len(labels) - 1
    for step, limit_deg in ((direction, span_deg + MARGIN_DEG), (-direction, MARGIN_DEG)):
        i, distance_deg = edge, 0.0
        while True:
            i = 0 if i == period and step > 0 else period if i == 0 and step < 0 else i
            i, distance_deg = i + step, distance_deg + abs(angle_deg[i + step] - angle_deg[i])
            if not distance_deg < limit_deg:
                break
            nearby[0, count], nearby[1, count] = step * direction * distance_deg, residual[i]
            count += (labels[i] != INLIER) & (labels[i] != BACKGROUND)
    return count


@kernel
def _has_wall(nearby: Floats, count: int, min_height: float, radius: float) -> bool:
    """Return whether any window has a wall, inside or outside the fit."""
    depths = np.empty(count)
    start_deg, stop_deg = nearby[0, :count].min(), nearby[0, :count].max()
    for sign in (-1.0, 1.0):
        _, max_height = _select_depths(nearby, count, sign, start_deg, math.inf, depths)
        for width_deg in _WINDOWS_DEG:
            height = max(min_height, _MIN_SLOPE * math.radians(width_deg) * radius)
            window_deg = start_deg
            while height < max_height and window_deg <= stop_deg:
                depth_count, window_height = _select_depths(
                    nearby, count, sign, window_deg, width_deg, depths
                )
                if window_height > height and _has_gradual_rise(depths[:depth_count], height):
                    return True
                window_deg += width_deg / 3
    return False


@inline_kernel
def _select_depths(
    nearby: Floats, count: int, sign: float, start_deg: float, width_deg: float, depths: Floats
) -> tuple[int, float]:
    """Fill `depths` from a window and side. Return their count, and a wall's maximum height."""
    depth_count, low, high = 0, math.inf, 0.0
    for i in range(count):
        depth = sign * nearby[1, i]
        if depth > 0 and 0 <= nearby[0, i] - start_deg < width_deg:
            depths[depth_count], depth_count = depth, depth_count + 1
            low, high = min(low, depth), max(high, depth)
    return depth_count, high - low if low > _MAX_STEP_FRACTION * high else high


@kernel
def _has_gradual_rise(depths: Floats, min_height: float) -> bool:
    """Return whether `depths` rise by `min_height` with no large step. Sorts them in place."""
    depths.sort()
    previous = max_step = foot = foot_step = 0.0
    for i in range(len(depths)):
        step, previous = depths[i] - previous, depths[i]
        foot_step = max(foot_step, step)
        if step > max_step:  # A displaced wall starts after the largest step so far.
            max_step, foot, foot_step = step, previous, 0.0
        height = previous - foot
        if (previous > min_height and max_step < _MAX_STEP_FRACTION * previous) or (
            height > min_height and foot_step < _MAX_DISPLACED_STEP_FRACTION * height
        ):
            return True
    return False
