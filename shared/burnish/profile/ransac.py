"""RANSAC search for the tube's arc in a profile that may be mostly background."""

import math

import numpy as np
from numpy.typing import NDArray

from burnish.dtypes import Floats
from burnish.profile.conic import CIRCLE, ELLIPSE, Conic, build_design_row, is_ellipse, update_conic
from burnish.profile.kernel import compute_histogram, inline_kernel, kernel
from burnish.profile.normal_equations import EMPTY_GRAM, add_row, solve_normal_equations

_MAX_SCORING_POINTS = 256
_SECTOR_COUNT = 32
LATERAL_VARIANCE_RATIO = 0.2  # An assumed ratio of a scanner's variance in x to that in z.
_MIN_TRIALS, _MAX_TRIALS = 140, 2400
_MODULUS = 2**31 - 1
_MAX_STRETCH = 0.85  # The length of (u, v) where the minor axis is 28% of the major.


@inline_kernel
def compute_inlier_threshold(radius: float, noise: float) -> float:
    """Return the maximum distance of an inlier from a candidate, in the unit of `radius`."""
    return min(max(4 * noise, 0.0002 * radius), 0.03 * radius)


@inline_kernel
def compute_pseudo_angle(x: float, z: float) -> float:
    """Return a cheap monotonic approximation of a direction's angle, in turns, in [0, 1)."""
    ratio = x / (abs(x) + abs(z) + 1e-300)
    return (1 + ratio if z > 0 else 3 - ratio) / 4.000001


@kernel
def find_arc(
    x: Floats,
    z: Floats,
    parameter_count: int,
    noise: float,
    radii: tuple[float, float],
    min_arc_deg: float,
) -> Conic:
    """Return the highest-scoring conic within `radii` whose sample spans over `min_arc_deg`.

    `x` is ascending. Each minimal sample comes from one index range, of random length and position;
    every fourth range overlaps the best candidate so far. The seed is fixed, so the result is
    deterministic. If there is no candidate, the conic's `k` is NaN.
    """
    count, max_cosine = len(x), math.cos(math.radians(min_arc_deg))
    sample_count = min(count, _MAX_SCORING_POINTS)
    scoring_points = np.empty((3, sample_count))
    for j in range(sample_count):
        scoring_points[0, j], scoring_points[1, j] = (
            x[j * count // sample_count],
            z[j * count // sample_count],
        )
    sample_x, sample_z = np.empty(ELLIPSE), np.empty(ELLIPSE)
    sectors, histogram = np.empty(sample_count, np.uint8), np.empty(_SECTOR_COUNT + 2)
    best, best_score = (0.0, 0.0, 0.0, 0.0, math.nan), 0.0
    best_first, best_span = 0.0, float(count)
    log_min_span = math.log(max(8 / count, 0.015))
    state, trial_count = 1, _MAX_TRIALS
    for trial in range(_MAX_TRIALS):
        if trial >= trial_count:
            break
        state, size = _draw_uniform(state)
        state, position = _draw_uniform(state)
        if trial % 4 == 0:
            first = max(best_first + (0.4 * position - 0.25) * best_span, 0.0)
            span = min(best_first + (0.85 + 0.4 * size) * best_span, count) - first
        else:
            span = count * math.exp(log_min_span * size)
            first = position * (count - span)
        state, gap = _draw_uniform(state)
        # Half the samples skip a gap: a clamp, a reflection or a dent.
        gap = max(14 * gap - 7, 0.0)
        for j in range(ELLIPSE):
            state, jitter = _draw_uniform(state)
            fraction = (j + jitter + gap * (j >= 2 + trial // 4 % 2)) / (ELLIPSE + gap)
            i = min(int(first + span * fraction), count - 1)
            sample_x[j], sample_z[j] = x[i], z[i]
        if _is_flat(sample_x[0], sample_z[0], sample_x[2], sample_z[2], sample_x[4], sample_z[4]):
            continue
        gram = EMPTY_GRAM
        for j in range(ELLIPSE):
            row = build_design_row(sample_x[j] - sample_x[2], sample_z[j] - sample_z[2])
            gram = add_row(gram, row, 1.0)
        # Five noisy points on a partial arc constrain a circle far better than an ellipse.
        step, _ = solve_normal_equations(gram, parameter_count if trial % 2 == 0 else CIRCLE)
        conic = update_conic((sample_x[2], sample_z[2], 0.0, 0.0, 0.0), step)
        ends = sample_x[0], sample_z[0], sample_x[-1], sample_z[-1]
        if not _is_plausible(conic, ends, radii, max_cosine):
            continue
        total = _weight_points(conic, noise, scoring_points)
        # An upper bound on the score: the inliers spread evenly over all visible sectors.
        if total * _SECTOR_COUNT * 0.6 < best_score**2:
            continue
        score, left, right, inlier_count = _score_candidate(
            conic, scoring_points, sectors, histogram
        )
        if score > best_score:
            best, best_score = conic, score
            best_first, best_span = (
                left * count / sample_count,
                (right + 1 - left) * count / sample_count,
            )
            trial_count = max(_MIN_TRIALS, int(_MIN_TRIALS * sample_count / inlier_count))
    return best


@inline_kernel
def _draw_uniform(state: int) -> tuple[int, float]:
    """Return the Lehmer generator's next state, and a uniform number between 0 and 1."""
    product = state * 48271
    state = (product & _MODULUS) + (product >> 31)  # The remainder, without a division.
    state -= _MODULUS * (state >= _MODULUS)
    return state, state / _MODULUS


@inline_kernel
def _is_flat(x0: float, z0: float, x1: float, z1: float, x2: float, z2: float) -> bool:
    """Return whether the path through three points turns by less than 6°."""
    ax, az, bx, bz = x1 - x0, z1 - z0, x2 - x1, z2 - z1
    return abs(ax * bz - az * bx) < 0.1 * (ax * bx + az * bz)


@inline_kernel
def _is_plausible(
    conic: Conic,
    ends: tuple[float, float, float, float],
    radii: tuple[float, float],
    max_cosine: float,
) -> bool:
    x0, z0, u, v, k = conic
    if not (is_ellipse(conic) and u * u + v * v < _MAX_STRETCH**2):
        return False
    if not radii[0] ** 2 <= k / math.sqrt(1 - u * u - v * v) <= radii[1] ** 2:
        return False
    ax, az, bx, bz = ends[0] - x0, ends[1] - z0, ends[2] - x0, ends[3] - z0
    ax, az = (1 + u) * ax + v * az, v * ax + (1 - u) * az
    bx, bz = (1 + u) * bx + v * bz, v * bx + (1 - u) * bz
    cosine: float = (ax * bx + az * bz) / math.sqrt((ax * ax + az * az) * (bx * bx + bz * bz))
    return cosine < max_cosine


@inline_kernel
def _weight_points(conic: Conic, noise: float, scoring_points: Floats) -> float:
    """Fill `scoring_points[2]` with weights, from 1 on the conic to 0. Return their sum."""
    x0, z0, u, v, k = conic
    threshold = compute_inlier_threshold(math.sqrt(k), noise)
    total = 0.0
    for j in range(scoring_points.shape[1]):
        dx, dz = scoring_points[0, j] - x0, scoring_points[1, j] - z0
        nx, nz = (1 + u) * dx + v * dz, v * dx + (1 - u) * dz
        excess = nx * dx + nz * dz - k
        weight = 1 - excess * excess / (
            4 * threshold * threshold * (LATERAL_VARIANCE_RATIO * nx * nx + nz * nz)
        )
        scoring_points[2, j] = weight = weight if weight > 0 else 0.0
        total += weight
    return total


@inline_kernel
def _score_candidate(
    conic: Conic, scoring_points: Floats, sectors: NDArray[np.uint8], histogram: Floats
) -> tuple[float, int, int, float]:
    """Return the score, the first and last inlier's index, and the inlier count.

    Inliers are binned by normal direction, and the score sums the square roots of the bins, so a
    flat table with many points scores less than a tube. Each bin is capped by its neighbours,
    because any line that crosses the curve fills a single bin.
    """
    x0, z0, u, v, _ = conic
    count = scoring_points.shape[1]
    left, right, inlier_count = 0, count - 1, 0.0
    for j in range(count):
        dx, dz = scoring_points[0, j] - x0, scoring_points[1, j] - z0
        nx, nz = (1 + u) * dx + v * dz, v * dx + (1 - u) * dz
        sectors[j] = np.int32(compute_pseudo_angle(nx, nz) * _SECTOR_COUNT + 1)
        inlier_count += 1.0 if scoring_points[2, j] > 0 else 0.0
    while left < right and not scoring_points[2, left]:
        left += 1
    while left < right and not scoring_points[2, right]:
        right -= 1
    compute_histogram(sectors, scoring_points[2], histogram)
    histogram[0], histogram[-1] = histogram[-2], histogram[1]
    score = 0.0
    for sector in range(_SECTOR_COUNT):
        cap = 2 * (histogram[sector] + histogram[sector + 2])
        score += math.sqrt(min(histogram[sector + 1], cap))
    # A tube occludes the background, so penalise outliers within its index range.
    return score * math.sqrt(inlier_count / max(right + 1 - left, 1)), left, right, inlier_count
