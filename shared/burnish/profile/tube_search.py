"""The compiled search for a tube: RANSAC, inlier refinement, then tracing of dents and bulges."""

import cmath
import math
from typing import NamedTuple

import numpy as np

from burnish.dtypes import Floats, Mask
from burnish.profile.conic import Conic, is_ellipse
from burnish.profile.form import Form, trace_form
from burnish.profile.identifiers import MAD_TO_SIGMA
from burnish.profile.inlier_refinement import refine_inliers
from burnish.profile.kernel import (
    Indices,
    compute_median,
    gather_values,
    kernel,
    scatter_values,
    select_values,
    sort_indices,
)
from burnish.profile.ransac import find_arc
from burnish.profile.uncertainty import Assessment, assess_fit

MIN_POINT_COUNT = 12
_MAX_SEARCH_PASSES = 3
_MIN_SAMPLE_ARC_DEG = 25.0
_MIN_NOISE = 1e-5  # As a fraction of the radius.
_OVERHANG = 0.05  # The normal's z component at 3° past vertical.
_OPEN = 0.35  # The length of the mean normal of a 260° arc.


class Fit(NamedTuple):
    """A conic, its inliers, each point's distance outside it, and the noise, in mm.

    `noise_mm` is the mean over the arc, and `peak_noise_mm` that where the surface faces up.
    """

    conic: Conic
    inliers: Mask
    residual: Floats
    noise_mm: float
    peak_noise_mm: float
    is_overhanging: bool


class Tube(NamedTuple):
    """A fit, and the surface that departs from it. `form.mask` may include inliers.

    `surface` is the union of both. `surface_fraction` is its size relative to the number of points
    within the inliers' range of x.
    """

    fit: Fit
    form: Form
    has_form: bool
    surface: Mask
    surface_fraction: float
    assessment: Assessment


@kernel
def search_tubes(
    x: Floats, z: Floats, boundaries: Indices, parameter_count: int, radii: tuple[float, float]
) -> list[tuple[int, Tube]]:
    """Return the index and the best supported tube of each profile that has one within `radii`.

    Profile `i` is `boundaries[i]:boundaries[i + 1]` of `x` and `z`, in ascending x. One call for
    many profiles keeps this code in the CPU cache, and releases the GIL once.
    """
    tubes = []
    for index in range(len(boundaries) - 1):
        points = slice(boundaries[index], boundaries[index + 1])
        fit = search_fit(x[points], z[points], parameter_count, radii)
        if is_ellipse(fit.conic):
            tubes.append((index, trace_tube(x[points], z[points], fit, parameter_count)))
    return tubes


@kernel
def search_fit(x: Floats, z: Floats, parameter_count: int, radii: tuple[float, float]) -> Fit:
    """Run RANSAC and refine its inliers, repeating while the noise estimate falls.

    The first pass estimates the noise from z. That overestimates it where points are sparse or the
    contour overhangs, and admits small outliers. Later passes estimate it from the residuals.
    If there is no fit, the result's conic is not an ellipse.
    """
    noise, order = estimate_noise(z), np.empty(0, np.intp)
    best = Fit((0.0, 0.0, 0.0, 0.0, math.nan), np.empty(0, np.bool_), x, noise, noise, False)
    for _ in range(_MAX_SEARCH_PASSES if len(x) >= MIN_POINT_COUNT else 0):
        conic = find_arc(x, z, parameter_count, noise, radii, _MIN_SAMPLE_ARC_DEG)
        if not is_ellipse(conic):
            break
        conic, inliers, offsets = refine_inliers(x, z, conic, parameter_count, noise)
        residual = offsets[0]
        inlier_residual = select_values(residual, inliers)
        if len(inlier_residual) < max(MIN_POINT_COUNT, min(len(x) // 3, 24)):
            break
        assumed_noise, noise = noise, estimate_noise(inlier_residual)
        mean_normal_z, is_overhanging = summarise_normals(offsets[2], inliers)
        # Noise in z projects fully onto the normal only at the top, so correct the mean.
        peak_noise = max(noise / max(mean_normal_z, 0.3), _MIN_NOISE * math.sqrt(conic[4]))
        if len(order):
            inliers, residual = scatter_values(inliers, order), scatter_values(residual, order)
        best = Fit(conic, inliers, residual, noise, peak_noise, is_overhanging)
        if is_overhanging and not len(order):
            order = _sort_along_contour(offsets[1], offsets[2], inliers)
            x, z = gather_values(x, order), gather_values(z, order)
            noise = estimate_noise(
                select_values(gather_values(residual, order), gather_values(inliers, order))
            )
        elif noise > assumed_noise / 2:
            break
    return best


@kernel
def summarise_normals(normal_z: Floats, inliers: Mask) -> tuple[float, bool]:
    """Return the inliers' mean |`normal_z`|, and whether they overhang.

    A surface that overhangs faces both up and down, so sorting by x interleaves its sides.
    """
    total, inlier_count, upward_count, downward_count = 0.0, 0, 0, 0
    for i in range(len(inliers)):
        value = inliers[i] * normal_z[i]
        total += abs(value)
        inlier_count += inliers[i]
        upward_count += value > _OVERHANG
        downward_count += value < -_OVERHANG
    return total / inlier_count, upward_count > 0 and downward_count > 0


@kernel
def trace_tube(x: Floats, z: Floats, fit: Fit, parameter_count: int) -> Tube:
    """Trace the form about `fit`, and assess it. `x` is ascending."""
    conic, inliers = fit.conic, fit.inliers
    form = trace_form(x, z, fit.residual, inliers, conic, fit.peak_noise_mm, fit.is_overhanging)
    inlier_x, surface = select_values(x, inliers), np.empty(len(x), np.bool_)
    left, right, form_mask = inlier_x[0], inlier_x[-1], form.mask
    surface_count = form_count = neighbour_count = 0
    for i in range(len(x)):
        surface[i] = inliers[i] | form_mask[i]
        surface_count += surface[i]
        form_count += form_mask[i]
        neighbour_count += (left <= x[i]) & (x[i] <= right)
    assessment = assess_fit(inlier_x, select_values(z, inliers), conic, parameter_count)
    return Tube(fit, form, form_count > 0, surface, surface_count / neighbour_count, assessment)


@kernel
def estimate_noise(values: Floats) -> float:
    """Return the standard deviation of the white noise, from the MAD of second differences."""
    differences = np.empty(max(len(values) - 2, 0))
    for i in range(len(differences)):
        differences[i] = abs(values[i] - 2 * values[i + 1] + values[i + 2])
    return MAD_TO_SIGMA / math.sqrt(6) * compute_median(differences)


@kernel
def _sort_along_contour(normal_x: Floats, normal_z: Floats, inliers: Mask) -> Indices:
    """Return the order of the normals' angles, starting in the contour's opening, not in a dent."""
    total, inlier_count = 0j, 0
    for i in range(len(inliers)):
        total += inliers[i] * complex(normal_x[i], normal_z[i])
        inlier_count += inliers[i]
    rotation = (total if abs(total) > _OPEN * inlier_count else -total).conjugate()
    angles, order = np.empty(len(inliers)), np.arange(len(inliers))
    for i in range(len(inliers)):
        angles[i] = cmath.phase(complex(normal_x[i], normal_z[i]) * rotation)
    sort_indices(order, angles)
    return order
