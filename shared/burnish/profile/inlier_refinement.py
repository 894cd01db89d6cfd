"""Iterative refinement of a RANSAC candidate's inliers and geometric fit."""

import math

import numpy as np

from burnish.dtypes import Floats, Mask
from burnish.profile.conic import (
    Conic,
    compute_geometric_step,
    is_ellipse,
    project_points,
    update_conic,
)
from burnish.profile.kernel import compute_histogram, find_indices, kernel
from burnish.profile.ransac import (
    LATERAL_VARIANCE_RATIO,
    compute_inlier_threshold,
    compute_pseudo_angle,
)

_CORE_SIGMAS, _POINT_SIGMAS, _RUN_SIGMAS = 3.0, 4.0, 2.6
_CORE_VARIANCE = 0.973  # The variance of a unit normal truncated at ±3.
_RUN_WINDOW = 3
_EDGE_FRACTION = 0.012
_CURL_STANDARD_ERRORS, _MIN_CURL_SIGMAS = 2.7, 0.25
_VERTICAL_NORMAL_Z = 0.15  # The normal's z on a flank that rises at 81°.
_SECTOR_COUNT = 256  # So that sector arithmetic wraps in a uint8.
_FRONT_SECTORS = 50  # The sectors on each side of vertical that a scanner images well: 75°.


@kernel
def refine_inliers(
    x: Floats, z: Floats, conic: Conic, parameter_count: int, noise: float
) -> tuple[Conic, Mask, Floats]:
    """Refit until the conic, the inliers and the noise estimate converge.

    Returns the conic, its inliers, and the distances and normals from `project_points`.
    """
    count = len(x)
    score, inliers = np.empty(count), np.empty(count, np.bool_)
    offsets = project_points(x, z, conic)
    radius = math.sqrt(conic[4])
    vertical_variance = (compute_inlier_threshold(radius, noise) / _CORE_SIGMAS) ** 2
    lateral_variance = LATERAL_VARIANCE_RATIO * vertical_variance
    inlier_count = final_pass = 0
    for iteration in range(40):
        previous_count, inlier_count = inlier_count, 0
        for i in range(count):
            variance = (
                vertical_variance * offsets[2, i] ** 2 + lateral_variance * offsets[1, i] ** 2
            )
            score[i] = offsets[0, i] / math.sqrt(variance + 1e-14 * radius * radius)
            inliers[i] = abs(score[i]) < _CORE_SIGMAS
            inlier_count += inliers[i]
        if inlier_count <= parameter_count:
            break
        correlation = _compute_autocorrelation(score, inliers)
        if final_pass:
            _reject_outliers(score, 1 + 6 / inlier_count, correlation, inliers)
            if _select_main_arc(offsets, inliers):
                _trim_curled_edges(score, offsets[2], correlation, inliers)
        else:
            _select_main_arc(offsets, inliers)
            previous_variance = vertical_variance + lateral_variance
            vertical_variance, lateral_variance = _estimate_variances(
                offsets, inliers, inlier_count - parameter_count, correlation
            )
            is_converged = (
                abs(vertical_variance + lateral_variance - previous_variance)
                < 0.1 * previous_variance
            )
            final_pass -= (
                not (is_converged and abs(inlier_count - previous_count) <= 0.003 * inlier_count)
                and iteration < 30
            )
        final_pass += 1
        step, _ = compute_geometric_step(x, z, inliers, conic, offsets, parameter_count)
        refitted = update_conic(conic, step)
        if is_ellipse(refitted):
            conic = refitted
        offsets = project_points(x, z, conic)
        if final_pass == 3:
            break
    return conic, inliers, offsets


@kernel
def _compute_autocorrelation(score: Floats, inliers: Mask) -> float:
    """Return the autocorrelation of the inliers' scores at lag 2, clipped at 0."""
    covariance = variance = 0.0
    weights = inliers.view(np.uint8)
    for i in range(len(score) - 2):
        covariance += (weights[i] & weights[i + 2]) * score[i] * score[i + 2]
        variance += weights[i] * score[i] ** 2
    return max(covariance / (variance + 1), 0.0)


@kernel
def _estimate_variances(
    offsets: Floats, inliers: Mask, degrees_of_freedom: int, correlation: float
) -> tuple[float, float]:
    """Return the variance of the distances where the normal is vertical, and horizontal.

    A scanner's error is mostly in z, which is nearly tangent to a steep flank. Correlated error is
    not, so `correlation` raises the lower limit of the second variance.
    """
    inlier_count = lateral_sum = lateral_square_sum = residual_sum = cross_sum = 0.0
    weights = inliers.view(np.uint8)  # Sums of Booleans compile to branches and do not vectorise.
    for i in range(len(inliers)):
        weight = weights[i]
        lateral, squared_residual = offsets[1, i] ** 2, weight * offsets[0, i] ** 2
        inlier_count += weight
        lateral_sum += weight * lateral
        lateral_square_sum += weight * lateral * lateral
        residual_sum += squared_residual
        cross_sum += squared_residual * lateral
    mean = residual_sum / degrees_of_freedom / _CORE_VARIANCE
    # The 3 is a ridge penalty: few points or a short arc do not determine the trend.
    trend = (cross_sum - residual_sum * lateral_sum / inlier_count) / (
        lateral_square_sum - lateral_sum * lateral_sum / inlier_count + 3
    )
    vertical_variance = mean - trend * lateral_sum / inlier_count
    return max(vertical_variance, 0.1 * mean), max(
        vertical_variance + trend, min(max(0.1, 3 * correlation), 1) * mean
    )


@kernel
def _reject_outliers(score: Floats, inflation: float, correlation: float, inliers: Mask) -> None:
    """Reject large residuals, and smaller ones whose neighbours deviate in the same direction."""
    # Correlated noise produces runs of large scores, so it raises both thresholds.
    point_threshold, run_threshold = (
        _POINT_SIGMAS * inflation + 2 * correlation,
        _RUN_SIGMAS * inflation + 2 * correlation,
    )
    is_peak = np.empty(len(score), np.bool_)  # Only a point near one of these few can be in a run.
    for i in range(len(score)):
        inliers[i] = abs(score[i]) < point_threshold
        is_peak[i] = (run_threshold < abs(score[i])) & (abs(score[i]) < 2 * point_threshold)
    for peak in find_indices(is_peak):
        for i in range(max(peak - _RUN_WINDOW, 0), min(peak + _RUN_WINDOW + 1, len(score))):
            magnitude = abs(score[i])
            if inliers[i] and magnitude > _RUN_SIGMAS / 2:
                sign, similar_count = math.copysign(1.0, score[i]), 0
                for j in range(max(i - _RUN_WINDOW, 0), min(i + _RUN_WINDOW + 1, len(score))):
                    similar_count += run_threshold < sign * score[j] < 2 * magnitude
                inliers[i] = similar_count < _RUN_WINDOW


@kernel
def _select_main_arc(offsets: Floats, inliers: Mask) -> bool:
    """Reject the points that cross the conic beyond the arc's ends, which have high leverage.

    The arc grows in both directions from its densest sector, up to the widest gap. It crosses
    another wide gap only if enough sectors beyond are occupied, with a higher penalty on the flanks
    and at the back. Returns whether the arc is open.
    """
    sectors, counts = np.empty(len(inliers), np.uint8), np.empty(_SECTOR_COUNT, np.int32)
    for i in range(len(inliers)):
        sectors[i] = np.int32(compute_pseudo_angle(offsets[1, i], offsets[2, i]) * _SECTOR_COUNT)
    compute_histogram(sectors, inliers.view(np.uint8), counts)
    inlier_count = filled = density = max_density = 0.0
    densest = 0
    for sector in range(_SECTOR_COUNT):
        inlier_count, filled = inlier_count + counts[sector], filled + (counts[sector] > 0)
        density = (
            0.9 * density + counts[sector]
        )  # Smoothed, because one outlier can fill a sparse sector.
        if density > max_density:
            max_density, densest = density, sector
    widest, widest_end, last, covered = 0, _SECTOR_COUNT, 0, 0
    for distance in range(1, _SECTOR_COUNT + 1):
        if counts[(densest + distance) % _SECTOR_COUNT]:
            if distance - last > widest:
                widest, widest_end = distance - last, distance
            covered += (distance - last) * (
                distance - last <= 3 * max(_SECTOR_COUNT / inlier_count, 1.0)
            )
            last = distance
    if widest < _SECTOR_COUNT / 6 and covered > 0.7 * _SECTOR_COUNT:
        return False
    gap_threshold, fill = (
        max(_SECTOR_COUNT / 36, 3 * (_SECTOR_COUNT - widest) / inlier_count),
        min(2 * inlier_count / _SECTOR_COUNT, 1.0),
    )
    front = _SECTOR_COUNT // 4 if densest < _SECTOR_COUNT // 2 else 3 * _SECTOR_COUNT // 4
    extents = np.zeros(2, np.int64)
    for direction in range(2):
        score = best_score = 0.0
        last = step = 0
        for distance in range(
            1, 1 + (_SECTOR_COUNT - widest_end if direction else widest_end - widest)
        ):
            sector = (densest + (1 - 2 * direction) * distance) % _SECTOR_COUNT
            if counts[sector]:
                score += min(3 * counts[sector] * filled / inlier_count, 1.0)
                if distance - last > max(gap_threshold, 3 * step):
                    score -= (
                        2.5 + (abs(sector - front) > _FRONT_SECTORS) * fill * (distance - last) / 3
                    )
                if score > best_score:
                    best_score, extents[direction] = score, distance
                last, step = distance, distance - last
    start, span = np.uint8(densest - extents[1]), np.uint8(extents[0] + extents[1])
    for i in range(len(inliers)):
        inliers[i] &= np.uint8(sectors[i] - start) <= span
    return True


@kernel
def _trim_curled_edges(score: Floats, normal_z: Floats, correlation: float, inliers: Mask) -> None:
    """Reject the last few inliers at both ends of the arc, if they deviate outwards together.

    At the silhouette part of the laser line misses the tube, which shifts the stripe's centroid. A
    scanner that blurs adjacent points is prone to this, so `correlation` lowers the threshold.
    """
    order = find_indices(inliers)
    inlier_count = len(order)
    edge_count = int(_EDGE_FRACTION * inlier_count + 0.5)
    if not edge_count:
        return
    curl = 0.0
    for j in range(2 * edge_count):
        curl += score[order[j]] + score[order[inlier_count - 1 - j]]
    blur = min(max(correlation * math.sqrt(inlier_count) - 1, 0.0), _CURL_STANDARD_ERRORS)
    # On a vertical flank, sorting by x selects the points that noise moved outwards.
    is_vertical = (
        min(abs(normal_z[order[0]]), abs(normal_z[order[inlier_count - 1]])) < _VERTICAL_NORMAL_Z
    )
    min_curl = (
        4 * edge_count * (_MIN_CURL_SIGMAS + is_vertical * (1 - blur / _CURL_STANDARD_ERRORS))
    )
    if curl > max((_CURL_STANDARD_ERRORS - blur) * math.sqrt(4 * edge_count), min_curl):
        for j in range(edge_count):
            inliers[order[j]] = inliers[order[inlier_count - 1 - j]] = False
