"""Form deviations from the fit, and bounds on those that gaps and rejected points could hide."""

import math
from typing import NamedTuple

import numpy as np

from burnish.dtypes import Floats, Mask
from burnish.profile.conic import Conic
from burnish.profile.continuity import (
    ATTACHED,
    BACKGROUND,
    DETACHED,
    FORM,
    INLIER,
    MAX_CURL,
    OFFSET_RUN,
    Labels,
)
from burnish.profile.flanks import has_unexplained_flank
from burnish.profile.gaps import (
    ANGLE,
    MAX_BULGE,
    OFFSET,
    POSITION,
    RESIDUAL,
    X,
    Z,
    compute_flank_bound,
    compute_unsampled_dent_bound,
    scan_gaps,
)
from burnish.profile.kernel import (
    Indices,
    find_indices,
    inline_kernel,
    kernel,
    select_values,
    sort_indices,
)
from burnish.profile.occlusion import has_occluded_peak
from burnish.profile.walls import has_unbounded_gap

# A section is closed if its inliers leave a gap under the first, or if they leave one under the
# second in which the rejected points leave none over the third.
_MIN_OPENING_DEG, _MAX_FILLED_DEG, _MAX_UNFILLED_DEG = 60.0, 150.0, 30.0
MAX_DISCARDED_FRACTION = 0.35
_BAND = 0.3  # Points within this fraction of the radius from the fit may belong to the section.


class Form(NamedTuple):
    """The result of `trace_form`.

    Attributes
    ----------
    mask : array of shape (n_points,)
        The rejected points that join the inliers continuously.
    depth_bound_mm : float
        The depth that a dent or bulge among the rejected points, or between adjacent inliers,
        could have. It is infinite if the arc has a gap without points.
    gap_deg : float
        The widest span inside the arc with no inlier and no form.
    discarded_fraction : float
        Of the points near the fit, those that are neither inliers nor form.
    is_open : bool
        Whether the surface is an arc with ends.
    is_occluded : bool
        Whether the peak of a dent or bulge was not scanned or was discarded, so has no bound.
    """

    mask: Mask
    depth_bound_mm: float
    gap_deg: float
    discarded_fraction: float
    is_open: bool
    is_occluded: bool


@kernel
def trace_form(
    x: Floats,
    z: Floats,
    residual: Floats,
    inliers: Mask,
    conic: Conic,
    noise: float,
    is_overhanging: bool,
) -> Form:
    """Find the dents and bulges among the points that `conic` rejected. `x` is ascending.

    A scanner displaces a point in z, and a dent displaces it along the normal. Each is contiguous
    in only one ordering, by x or by polar angle, so both are traced.
    """
    angle, is_near = _compute_angles(x, z, residual, inliers, conic)
    line = x, z, residual, angle
    radius = math.sqrt(conic[4])
    form, background = np.zeros(len(x), np.bool_), np.zeros(len(x), np.bool_)
    is_candidate, is_run = np.zeros(len(x), np.bool_), np.zeros(len(x), np.bool_)
    x_bounds, depth_bound = np.zeros((2, 360)), 0.0
    if not is_overhanging:
        points, labels, side = _sort_by_x(line, inliers, conic)
        x_bounds, depth_bound = scan_gaps(points, labels, noise, radius, False, True)
        depth_bound = max(depth_bound, compute_flank_bound(points, labels, conic, side, noise))
        for i in range(len(x)):
            form[i], background[i] = labels[i] == FORM, labels[i] == BACKGROUND
            is_candidate[i] = _is_surface_candidate(labels[i], residual[i])
            is_run[i] = labels[i] == OFFSET_RUN
            is_near[i] &= not background[i]
    order = find_indices(is_near)
    sort_indices(order, angle)
    points, labels, cycle = _sort_by_angle(line, order, inliers)
    is_open = _is_open(points, labels, radius)
    bounds, end_bound = scan_gaps(points, labels, noise, radius, True, is_open)
    pitch_deg = _compute_mean_pitch(points[ANGLE], labels)
    depth_bound = max(depth_bound, end_bound, compute_unsampled_dent_bound(pitch_deg, 3 * noise))
    is_cyclic_candidate = np.zeros(len(cycle), np.bool_)
    merged_labels = labels.copy()
    for rank in range(len(cycle)):
        if labels[rank] != INLIER:
            i = cycle[rank]
            form[i] |= labels[rank] == FORM
            background[i] |= labels[rank] == BACKGROUND
            is_candidate[i] |= _is_surface_candidate(labels[rank], residual[i])
            is_cyclic_candidate[rank] = is_candidate[i] and not background[i]
            # A run that is displaced in z can fill the polar gap that a dent's shadow leaves.
            is_form = form[i] and not is_run[i]
            merged_labels[rank] = FORM if is_form else BACKGROUND if background[i] else DETACHED
    is_occluded = _is_occluded(
        points, labels, is_cyclic_candidate, noise, radius, is_open
    ) or has_unbounded_gap(points[ANGLE], points[RESIDUAL], merged_labels, noise, radius, is_open)
    if is_open and not is_occluded:
        adjoins_table = np.zeros(2, np.bool_)
        for i in range(len(x)):
            if background[i] and residual[i] < MAX_CURL * radius:
                adjoins_table[int(angle[i] > 0)] = True
        is_occluded = has_unexplained_flank(
            points, merged_labels, adjoins_table, noise, radius, is_overhanging
        )
    if not is_overhanging:
        for degree in range(360):
            # Use the bound from the ordering that has more points in this gap.
            surplus = x_bounds[1, degree] - bounds[1, degree]
            if surplus > 0 or (surplus == 0 and bounds[0, degree] == math.inf):
                bounds[0, degree] = x_bounds[0, degree]
            elif x_bounds[0, degree] < math.inf:
                bounds[0, degree] = max(bounds[0, degree], x_bounds[0, degree])
    for degree in range(360):
        depth_bound = max(depth_bound, bounds[0, degree])
    gap_deg, discarded_fraction = _measure_coverage(points, merged_labels, radius, is_open)
    return Form(form, depth_bound, gap_deg, discarded_fraction, is_open, is_occluded)


@inline_kernel
def compute_scanned_side(z: Floats, inliers: Mask, conic: Conic) -> float:
    """Return the sign of the inliers' mean z relative to the centre of `conic`."""
    total = 0.0
    for i in range(len(z)):
        total += (z[i] - conic[1]) if inliers[i] else 0.0
    return math.copysign(1.0, total)


@kernel
def _compute_angles(
    x: Floats, z: Floats, residual: Floats, inliers: Mask, conic: Conic
) -> tuple[Floats, Mask]:
    """Return the degrees from the inliers' side, and which points are within a radius of the fit.

    The other points have an angle of 0.
    """
    side, radius = compute_scanned_side(z, inliers, conic), math.sqrt(conic[4])
    angle, is_near = np.empty(len(x)), np.empty(len(x), np.bool_)
    for i in range(len(x)):
        is_near[i] = inliers[i] | (residual[i] < radius)
        degrees = _estimate_angle(x[i] - conic[0], side * (z[i] - conic[1]))
        angle[i] = degrees if is_near[i] else 0.0
    return angle, is_near


@inline_kernel
def _estimate_angle(y: float, x: float) -> float:
    """Return atan2(y, x) in degrees to within 0.1°, monotonic and several times faster."""
    ratio = min(abs(x), abs(y)) / (max(abs(x), abs(y)) + 1e-300)
    angle = ratio * (45 + (1 - ratio) * (14.02 + 3.8 * ratio))
    angle = 90 - angle if abs(y) > abs(x) else angle
    return math.copysign(180 - angle if x < 0 else angle, y)


@kernel
def _measure_coverage(
    points: Floats, labels: Labels, radius: float, is_open: bool
) -> tuple[float, float]:
    """Return `Form.gap_deg` and `Form.discarded_fraction` of the cyclic `points`."""
    widest = second_widest = 0.0
    previous, surface_count, discarded_count = points[ANGLE, 0], 0, 0
    for i in range(1, len(labels)):
        if labels[i] == INLIER or labels[i] == FORM:
            gap, previous = points[ANGLE, i] - previous, points[ANGLE, i]
            if gap > second_widest:
                widest, second_widest = max(widest, gap), min(widest, gap)
            surface_count += 1
        elif labels[i] != BACKGROUND and abs(points[RESIDUAL, i]) < _BAND * radius:
            discarded_count += 1
    return second_widest if is_open else widest, discarded_count / (surface_count + discarded_count)


@inline_kernel
def _is_surface_candidate(label: int, residual: float) -> bool:
    """Return whether a point may be on a wall. A run inside the tube cannot be a fixture."""
    return (label == FORM) | (label == ATTACHED) | ((label == OFFSET_RUN) & (residual < 0))


@kernel
def _is_occluded(
    points: Floats, labels: Labels, is_candidate: Mask, noise: float, radius: float, is_open: bool
) -> bool:
    """Return whether the cyclic `points` have a dent or bulge whose peak was not scanned."""
    angle, residual = points[ANGLE], points[RESIDUAL]
    candidates = select_values(angle, is_candidate), select_values(residual, is_candidate)
    if has_occluded_peak(*candidates, noise, radius, 3):
        return True
    # Past the ends the points are sparsest, so fewer of them count as a wall.
    start = stop = len(labels) - 1
    while is_open and labels[start - 1] != INLIER:
        start -= 1
    angle, residual = angle[start:stop], residual[start:stop]
    mask = is_candidate[start:stop] | (residual < 0)
    return has_occluded_peak(
        select_values(angle, mask), select_values(residual, mask), noise, radius, 2
    )


@kernel
def _compute_mean_pitch(angle: Floats, labels: Labels) -> float:
    """Return the step between adjacent inliers, weighted by length so repeats do not lower it."""
    total = square_total = 0.0
    for i in range(len(labels) - 2):  # The last step is the widest gap.
        step = (angle[i + 1] - angle[i]) * ((labels[i] == INLIER) & (labels[i + 1] == INLIER))
        total, square_total = total + step, square_total + step * step
    return square_total / max(total, 1e-300)


@kernel
def _is_open(points: Floats, labels: Labels, radius: float) -> bool:
    """Return whether the widest gap, which ends the cyclic `points`, is the back of the tube."""
    angle, unfilled = points[ANGLE], 0.0
    i, previous = len(labels) - 1, angle[-1]
    while True:
        i -= 1
        if labels[i] == INLIER or points[RESIDUAL, i] < MAX_BULGE * radius:
            unfilled, previous = max(unfilled, previous - angle[i]), angle[i]
        if labels[i] == INLIER:
            break
    opening = angle[-1] - angle[i]
    is_filled = opening < _MAX_FILLED_DEG and unfilled < _MAX_UNFILLED_DEG
    return bool(opening >= _MIN_OPENING_DEG and not is_filled)


@kernel
def _sort_by_angle(
    line: tuple[Floats, Floats, Floats, Floats], order: Indices, inliers: Mask
) -> tuple[Floats, Labels, Indices]:
    """Return `scan_gaps`' arguments and their indices, starting after the widest gap."""
    x, z, residual, angle = line
    last = len(order) - 1
    while not inliers[order[last]]:
        last -= 1
    start, widest, previous = 0, -1.0, angle[order[last]] - 360
    for rank in range(last + 1):
        i = np.uintp(order[rank])
        if inliers[i]:
            if angle[i] - previous > widest:
                start, widest = rank, angle[i] - previous
            previous = angle[i]
    cycle = np.empty(len(order) + 1, np.intp)
    points, labels = np.empty((6, len(cycle))), np.empty(len(cycle), np.int8)
    for rank in range(len(cycle)):
        is_wrapped = start + rank >= len(order)
        cycle[rank] = i = np.uintp(order[np.uintp(start + rank - is_wrapped * len(order))])
        points[X, rank], points[Z, rank], labels[rank] = x[i], z[i], INLIER * inliers[i]
        points[RESIDUAL, rank] = points[OFFSET, rank] = residual[i]
        points[POSITION, rank] = points[ANGLE, rank] = angle[i] + (360.0 if is_wrapped else 0.0)
    return points, labels, cycle


@kernel
def _sort_by_x(
    line: tuple[Floats, Floats, Floats, Floats], inliers: Mask, conic: Conic
) -> tuple[Floats, Labels, float]:
    """Return `scan_gaps`' arguments, with the height above the fit as the offset, and its side."""
    x, z, residual, angle = line
    x0, z0, u, v, k = conic
    anchor = 0
    for i in range(len(x) - 1, -1, -1):
        if inliers[i]:
            anchor = i
            if abs(angle[i]) < 45:
                break
    side = math.copysign(1.0, z[anchor] - z0)
    points, labels = np.empty((6, len(x))), np.empty(len(x), np.int8)
    for i in range(len(x)):
        across = x[i] - x0
        root = math.sqrt(max((v * across) ** 2 - (1 - u) * ((1 + u) * across**2 - k), 0.0))
        points[OFFSET, i] = z[i] - z0 - (side * root - v * across) / (1 - u)
    for i in range(len(x)):
        points[X, i] = points[POSITION, i] = x[i]
        points[Z, i], points[RESIDUAL, i], points[ANGLE, i] = z[i], residual[i], angle[i]
        labels[i] = INLIER * inliers[i]
    return points, labels, side
