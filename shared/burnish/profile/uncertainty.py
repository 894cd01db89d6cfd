"""Confidence intervals of a fit whose errors are correlated along the line."""

import math
from typing import NamedTuple

import numpy as np

from burnish.dtypes import Floats
from burnish.profile.conic import (
    ELLIPSE,
    Conic,
    compute_diameters,
    linearise_distance,
    project_points,
    update_conic,
)
from burnish.profile.kernel import kernel

_BIN_COUNT = 48
_MODE_COUNT = 6
_MAX_GAP = math.radians(20)
# The 90% radius of a unit normal in one and two dimensions.
_QUANTILE_1D, _QUANTILE_2D = 1.645, 2.146
_STUDENT_FACTOR = 1.18  # Student's t relative to the normal, with one degree of freedom per mode.
_DRIFT_FACTOR = 2.3  # Allows for error at longer wavelengths than the modes.
_MAX_SQUARED_STRETCH = 0.995
_UNIT_CIRCLE = np.exp(2j * np.pi * np.arange(96) / 96)


class Assessment(NamedTuple):
    """A fit's support. `bounds` are the 90% low and high of major, minor and ellipticity."""

    inlier_count: int
    arc_rad: float
    rms_mm: float
    bounds: tuple[float, float, float, float, float, float]


@kernel
def bin_arc(x: Floats, z: Floats, conic: Conic, bins: Floats) -> tuple[float, float]:
    """Return the arc that the points cover, in radians, and their sum of squared distances.

    Fills each column of `bins` from one angular bin: the mean x, z, distance and normal (x, z), the
    square root of the point count, and the mean squared distance.
    """
    offsets, pseudo_angle = project_points(x, z, conic), np.empty(len(x))
    mean_normal_x = mean_normal_z = square_sum = 0.0
    for i in range(len(x)):
        mean_normal_x += offsets[1, i]
        mean_normal_z += offsets[2, i]
        square_sum += offsets[0, i] ** 2
    mean_angle = math.atan2(mean_normal_z, mean_normal_x)
    mean_normal_x, mean_normal_z = math.cos(mean_angle), math.sin(mean_angle)
    for i in range(len(x)):
        # tan(angle / 4) is monotonic over a whole turn, and needs no trigonometric call.
        # It is computed from chords, since 1 + cos(angle) cancels opposite the mean normal.
        normal_x, normal_z = offsets[1, i], offsets[2, i]
        chord = math.sqrt((normal_x - mean_normal_x) ** 2 + (normal_z - mean_normal_z) ** 2)
        supplement = math.sqrt((normal_x + mean_normal_x) ** 2 + (normal_z + mean_normal_z) ** 2)
        sine = normal_x * mean_normal_z - normal_z * mean_normal_x
        pseudo_angle[i] = math.copysign(chord / (2 + supplement), sine)
    low = high = pseudo_angle[0]
    for i in range(len(x)):
        low, high = min(low, pseudo_angle[i]), max(high, pseudo_angle[i])
    width = (high - low) / (bins.shape[1] - 1e-6) + 1e-12
    for i in range(len(x)):
        column = np.uint32((pseudo_angle[i] - low) / width)
        bins[0, column] += x[i]
        bins[1, column] += z[i]
        bins[2, column] += offsets[0, i]
        bins[3, column] += offsets[1, i]
        bins[4, column] += offsets[2, i]
        bins[5, column] += 1
        bins[6, column] += offsets[0, i] ** 2
    arc, previous_angle = 0.0, 4 * math.atan(low)
    for b in range(bins.shape[1]):
        if bins[5, b]:
            angle = 4 * math.atan(low + (b + 1) * width)
            arc += angle - previous_angle if angle - previous_angle < _MAX_GAP else 0.0
            previous_angle = angle
            for row in range(5):
                bins[row, b] /= bins[5, b]
            bins[6, b] /= bins[5, b]
            bins[5, b] = math.sqrt(bins[5, b])
    return arc, square_sum


@kernel
def assess_fit(x: Floats, z: Floats, conic: Conic, parameter_count: int) -> Assessment:
    """Assess `conic` against its inliers `x` and `z`.

    The fit absorbs low-frequency error as shape. Its variance is estimated from the lowest
    Chebyshev modes that the fit cannot absorb, and replaces the white-noise variance if it is
    significantly larger.
    """
    bins = np.zeros((7, _BIN_COUNT))
    arc, square_sum = bin_arc(x, z, conic, bins)
    rows, factor = np.empty((ELLIPSE + _MODE_COUNT + 1, _BIN_COUNT)), np.zeros((12, 12))
    for b in range(_BIN_COUNT):
        row, squared_gradient = linearise_distance(
            bins[0, b], bins[1, b], conic, bins[2, b], bins[3, b], bins[4, b]
        )
        for a in range(ELLIPSE):
            rows[a, b] = row[a] * bins[5, b] / math.sqrt(squared_gradient)
        rows[-1, b] = bins[2, b] * bins[5, b]
        position = (2 * b + 1) / _BIN_COUNT - 1
        previous_term, term = 1.0, position
        for degree in range(2, parameter_count + _MODE_COUNT):
            previous_term, term = term, 2 * position * term - previous_term
            if degree >= parameter_count:
                rows[degree, b] = term * bins[5, b]
    _factorise_rows(rows, parameter_count + _MODE_COUNT, factor)
    variance = 0.0
    for b in range(_BIN_COUNT):
        # Weight each bin's variance by its leverage, which is greatest at the arc's ends.
        for a in range(parameter_count):
            for earlier in range(a):
                rows[a, b] -= factor[a, earlier] * rows[earlier, b]
            rows[a, b] /= factor[a, a]
            variance += rows[a, b] ** 2 * bins[6, b] / parameter_count
    variance *= (len(x) + 2 * parameter_count) / (len(x) - parameter_count)
    drift_variance = 0.0
    for mode in range(parameter_count, parameter_count + _MODE_COUNT):
        drift_variance += factor[parameter_count + _MODE_COUNT, mode] ** 2 / _MODE_COUNT
    if not drift_variance < math.inf:
        drift_variance = square_sum
    # For white noise the ratio is 1, within sampling error.
    correlated = min(max(drift_variance / (variance + 1e-300) - 1.8, 0.0) / 1.2, 1.0)
    sigma = (1 - correlated) * math.sqrt(variance)
    sigma += correlated * math.sqrt(drift_variance) * _STUDENT_FACTOR * _DRIFT_FACTOR
    return Assessment(
        len(x),
        arc,
        math.sqrt(square_sum / len(x)),
        _compute_bounds(conic, factor, parameter_count, sigma + 1e-12),
    )


@kernel
def _factorise_rows(rows: Floats, term_count: int, factor: Floats) -> None:
    """Fill `factor` with the Cholesky factor of the Gram matrix of the augmented system.

    The system is `rows[:term_count]` and `rows[-1]`. Row `term_count` of `factor` holds the
    components of `rows[-1]` in the Gram-Schmidt basis of the other rows.
    """
    for a in range(term_count + 1):
        row = a if a < term_count else len(rows) - 1
        for b in range(a + 1):
            other_row = b if b < a else row
            total = 0.0
            for i in range(_BIN_COUNT):
                total += rows[row, i] * rows[other_row, i]
            for c in range(b):
                total -= factor[a, c] * factor[b, c]
            factor[a, b] = total / factor[b, b] if b < a else math.sqrt(max(total, 0.0))


@kernel
def _compute_bounds(
    conic: Conic, factor: Floats, parameter_count: int, sigma: float
) -> tuple[float, float, float, float, float, float]:
    """Return the extremes of both diameters and the ellipticity over the confidence region.

    It samples the region's boundary in (u, v), with the other coefficients at their conditional
    optimum. The remaining size error at a fixed (u, v) is added in quadrature.
    """
    major, minor = compute_diameters(conic)
    size_error = sigma * _QUANTILE_1D / factor[0, 0] / math.sqrt(conic[4])
    coupling_x = factor[1, 0] / factor[1, 1]
    coupling_z = (factor[2, 0] - factor[2, 1] * coupling_x) / factor[2, 2]
    size_error *= math.sqrt(1 + coupling_x**2 + coupling_z**2)
    ellipticity = 1 - minor / major
    min_major = max_major = major
    min_minor = max_minor = minor
    min_ellipticity = max_ellipticity = ellipticity
    if parameter_count == ELLIPSE:
        circle_u = -(factor[3, 3] * conic[2] + factor[4, 3] * conic[3])
        circle_v = -factor[4, 4] * conic[3]
        circle_distance = math.hypot(circle_u, circle_v)
        # Near a circle, error in any direction of (u, v) increases the ellipticity.
        circle_weight = min((sigma * _QUANTILE_2D / (circle_distance + 1e-300)) ** 2, 1.0)
        radius = sigma * (_QUANTILE_1D + (_QUANTILE_2D - _QUANTILE_1D) * circle_weight)
        delta, inward = np.empty(ELLIPSE), min(radius / (circle_distance + 1e-300), 1.0)
        for point in range(len(_UNIT_CIRCLE) + 1):
            along_u, along_v = circle_u * inward, circle_v * inward
            if point < len(_UNIT_CIRCLE):
                along_u, along_v = (
                    radius * _UNIT_CIRCLE[point].real,
                    radius * _UNIT_CIRCLE[point].imag,
                )
            for a in range(ELLIPSE - 1, -1, -1):
                total = along_v if a == 4 else along_u if a == 3 else 0.0
                for b in range(a + 1, ELLIPSE):
                    total -= factor[b, a] * delta[b]
                delta[a] = total / factor[a, a]
            perturbed = update_conic(conic, (delta[0], delta[1], delta[2], delta[3], delta[4]))
            if not (
                perturbed[2] ** 2 + perturbed[3] ** 2 < _MAX_SQUARED_STRETCH and perturbed[4] > 0
            ):
                return 0.0, math.inf, 0.0, math.inf, 0.0, 1.0
            perturbed_major, perturbed_minor = compute_diameters(perturbed)
            min_major, max_major = min(min_major, perturbed_major), max(max_major, perturbed_major)
            min_minor, max_minor = min(min_minor, perturbed_minor), max(max_minor, perturbed_minor)
            min_ellipticity, max_ellipticity = (
                min(min_ellipticity, 1 - perturbed_minor / perturbed_major),
                max(max_ellipticity, 1 - perturbed_minor / perturbed_major),
            )
    return (
        major - math.hypot(major - min_major, size_error),
        major + math.hypot(max_major - major, size_error),
        minor - math.hypot(minor - min_minor, size_error),
        minor + math.hypot(max_minor - minor, size_error),
        min_ellipticity if min_ellipticity > 1e-12 else 0.0,
        max_ellipticity,
    )
