"""Detects the few points that a dent or bulge on a flank of an open arc leaves in a scan.

The scan may end on the foot of a bulge, and a dent occludes all but the top of its far wall. Such
points are too few to trace, so they block a pass unless they are explained: as noise, as an outlier
run, as a table, or as the stripe's curl at a silhouette.
"""

import math

import numpy as np

from burnish.dtypes import Floats, Mask
from burnish.profile.continuity import BACKGROUND, INLIER, MAX_CURL, Labels
from burnish.profile.gaps import ANGLE, RESIDUAL, X
from burnish.profile.kernel import kernel
from burnish.profile.walls import END_DEG, MARGIN_DEG

# A flank's points in order towards its end: the degrees past the last inlier, the distance outside
# the fit, the x towards that end, and whether each is an inlier. Lengths are in radii.
Flank = tuple[Floats, Floats, Floats, Mask]

_MIN_SHADOW_DEG = 4.0
_MAX_SHADOW_DEG, _MAX_DISTANCE = 24.0, 0.3  # Of a flank's points, past the end and from the fit.
_SCATTER_DEG, _MIN_SCATTER_POINTS = 15.0, 12
_MIN_SCATTER = 0.3  # As a fraction of the noise in z.
_MIN_WALL_SIGMAS, _MIN_RUN_SIGMAS = 3.5, 2.5  # Of the scatter at the end.
_MIN_SHADOW_SIGMAS = 2.0  # Of the noise in z, of which a flank's normal has at most half.
_CURL_SIGMAS = 7.0  # Of the correlated error: a scanner that blurs adjacent points also curls.
_MAX_RUN_SLOPE, _MAX_RUN_STEP_DEG, _MAX_RUN_RATIO = 0.5, 2.5, 3.0


@kernel
def has_unexplained_flank(
    points: Floats,
    labels: Labels,
    adjoins_table: Mask,
    noise: float,
    radius: float,
    is_overhanging: bool,
) -> bool:
    """Return whether either flank has points that only a dent or bulge explains.

    `points` and `labels` are cyclic, as for `scan_gaps`. `adjoins_table` says whether a table
    meets the arc's first end, and its last. `noise` and `radius` are in mm.
    """
    last, square_sum, inlier_count = 0, 0.0, 0
    for i in range(len(labels) - 1):
        is_inlier = labels[i] == INLIER
        square_sum += is_inlier * points[RESIDUAL, i] ** 2
        last, inlier_count = max(last, i * is_inlier), inlier_count + is_inlier
    correlated_error = math.sqrt(max(square_sum / inlier_count - noise**2, 0.0))
    curl = min(_CURL_SIGMAS * correlated_error / radius, MAX_CURL)
    for end, direction in ((last, 1), (0, -1)):
        flank = _gather_flank(points, labels, end - direction * (last // 4), end, direction, radius)
        if _has_shadow(flank, noise / radius, curl, is_overhanging) or (
            not adjoins_table[int(direction > 0)]
            and _has_wall_at_end(flank, points[ANGLE, end], noise / radius, curl)
        ):
            return True
    return False


@kernel
def _gather_flank(
    points: Floats, labels: Labels, start: int, end: int, direction: int, radius: float
) -> Flank:
    """Return the points near the fit from `start` in `direction`, past the last inlier `end`."""
    period, count = len(labels) - 1, np.uintp(0)
    rows, is_inlier = np.empty((3, period)), np.empty(period, np.bool_)
    for index in range(start, period if direction > 0 else start - period, direction):
        i = np.uintp(index + period * (index < 0))
        angle = direction * (points[ANGLE, i] - points[ANGLE, end]) + 360 * (index < 0)
        if angle > _MAX_SHADOW_DEG:
            break
        rows[0, count], rows[1, count] = angle, points[RESIDUAL, i] / radius
        rows[2, count], is_inlier[count] = direction * points[X, i] / radius, labels[i] == INLIER
        count += np.uintp((labels[i] != BACKGROUND) & (abs(rows[1, count]) < _MAX_DISTANCE))
    return rows[0, :count], rows[1, :count], rows[2, :count], is_inlier[:count]


@kernel
def _has_wall_at_end(flank: Flank, end_deg: float, noise: float, curl: float) -> bool:
    """Return whether the last point that the scanner sampled is outside the fit, and in no run."""
    angle, residual, _, is_inlier = flank
    cosine = max(abs(math.cos(math.radians(end_deg))), 0.25)
    tip, max_extent, square_sum, inlier_count = -1, -math.inf, 0.0, 0
    for i in range(len(angle) - 1, -1, -1):
        if angle[i] > END_DEG:
            continue
        if angle[i] > -MARGIN_DEG:
            extent = math.radians(angle[i]) * cosine + residual[i] * math.sqrt(1 - cosine**2)
            if extent > max_extent:
                tip, max_extent = i, extent
        elif angle[i] < -_SCATTER_DEG and inlier_count >= _MIN_SCATTER_POINTS:
            break
        elif is_inlier[i]:
            square_sum, inlier_count = square_sum + residual[i] ** 2, inlier_count + 1
    scatter = max(math.sqrt(square_sum / max(inlier_count, 1)), _MIN_SCATTER * noise)
    return (
        tip >= 0
        and residual[tip] > _MIN_WALL_SIGMAS * scatter + curl
        and not _is_in_run(flank, tip, noise, _MIN_RUN_SIGMAS * scatter)
    )


@kernel
def _has_shadow(flank: Flank, noise: float, curl: float, is_overhanging: bool) -> bool:
    """Return whether an empty span precedes a point that is inside the tube, and in no run.

    The far wall of a dent is sampled after the near edge. A point at a lesser x is therefore an
    outlier, unless the surface overhangs and so was not sampled in the order of x.
    """
    angle, residual, x, is_inlier = flank
    min_depth = _MIN_SHADOW_SIGMAS * noise
    for edge in range(len(angle) - 1):
        if angle[edge + 1] - angle[edge] < _MIN_SHADOW_DEG:
            continue
        for i in range(edge + 1, len(angle)):
            if angle[i] - angle[edge + 1] > MARGIN_DEG:
                break
            if (
                not is_inlier[i]
                and residual[i] < -min_depth - curl
                and (is_overhanging or x[i] > x[edge])
                and not _is_in_run(flank, i, noise, min_depth)
            ):
                return True
    return False


@kernel
def _is_in_run(flank: Flank, index: int, noise: float, min_depth: float) -> bool:
    """Return whether another point of a similar depth joins this one nearly parallel to the fit."""
    angle, residual, _, _ = flank
    for i in range(len(angle)):
        step_deg, rise = abs(angle[i] - angle[index]), abs(residual[i] - residual[index])
        if (
            step_deg < _MAX_RUN_STEP_DEG
            and abs(residual[i]) > min_depth
            and 1 / _MAX_RUN_RATIO < residual[i] / residual[index] < _MAX_RUN_RATIO
            and rise + 4 * noise < _MAX_RUN_SLOPE * math.radians(step_deg)
        ):
            return True
    return False
