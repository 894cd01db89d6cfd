"""Bounds the dent or bulge that each gap in a fit's inliers, or each end, could contain."""

import math

import numpy as np

from burnish.dtypes import Floats
from burnish.profile.conic import Conic, compute_half_width
from burnish.profile.continuity import (
    ATTACHED,
    BACKGROUND,
    DETACHED,
    FORM,
    INLIER,
    MAX_CURL,
    OFFSET_RUN,
    Labels,
    Tail,
    label_end,
    label_gap,
)
from burnish.profile.kernel import Indices, find_indices, kernel

MIN_DENT_DEG = 5.0  # The narrowest dent that a `pass` excludes.
MAX_GAP_DEG = 20.0  # A wider span of rejected points is never taken for outlier runs.
_MIN_GAP_DEG = 3.0  # What is left of the narrowest dent when noise covers its edges.
_MAX_EMPTY_DEG, _MAX_EMPTY_PITCHES = 4.5, 1.6
MAX_BULGE = 0.7  # As a fraction of the radius. What lies further out is not part of the section.
_MAX_RELIEF = 0.2  # Of an outlier run, as a fraction of its depth.
_MIN_PLATEAU_DEG = 3.0
_MIN_RIB_GAP_DEG = 4.5  # Under `MIN_DENT_DEG`, because the base of each wall is among the inliers.
_RUN_MARGIN = 2  # In points.
# A fixture's distances from the arc's end and outside the fit, as fractions of the radius.
_END_DISTANCE, _MIN_CLEARANCE = 0.5, 0.1

# Rows of the array that `scan_gaps` takes.
X, Z, RESIDUAL, OFFSET, POSITION, ANGLE = range(6)


@kernel
def scan_gaps(
    points: Floats, labels: Labels, noise: float, radius: float, is_cyclic: bool, is_open: bool
) -> tuple[Floats, float]:
    """Label the rejected points in place, and bound the depth of the form among them.

    Parameters
    ----------
    points : array of shape (6, n_points)
        Sorted by POSITION. RESIDUAL is the distance outside the fit, and OFFSET the distance in
        the direction in which outliers are displaced, in mm. ANGLE is polar, in degrees.
    labels : array of shape (n_points,)
        INLIER or DETACHED.
    is_cyclic : bool
        Whether the last point repeats the first, with the widest gap before it.
    is_open : bool
        Whether the arc has ends. If not, its widest gap is a gap like any other.

    Returns
    -------
    bounds : array of shape (2, 360)
        For each degree, the bound in mm and the number of points in its gap.
    end_bound : float
        The bound in mm past the ends of an open arc.
    """
    count = len(labels)
    bounds, jumps = np.zeros((2, 360)), np.zeros(count)
    angle, inliers = points[ANGLE], find_indices(labels == INLIER)
    for index in _find_gaps(angle, inliers[: len(inliers) - (is_cyclic and is_open)]):
        first, last = inliers[index], inliers[index + 1]
        if last > first + 1:
            label_gap(points[RESIDUAL], first, last, noise, jumps, labels)
        if abs(angle[last] - angle[first]) >= _MIN_GAP_DEG:
            bound = _compute_gap_bound(points, labels, jumps, first, last, noise)
            low, high = min(angle[first], angle[last]), max(angle[first], angle[last])
            for degree in range(math.ceil(low), math.floor(high) + 1):
                if bound >= bounds[0, degree % 360]:
                    bounds[0, degree % 360], bounds[1, degree % 360] = bound, last - first - 1
    end_bound = 0.0
    if is_open:
        upper, lower = (inliers[-2], inliers[-1]) if is_cyclic else (inliers[-1], inliers[0])
        line = points[X], points[Z], points[RESIDUAL]
        for anchor, direction in ((upper, 1), (lower, -1)):
            stop = count - is_cyclic if direction > 0 else upper if is_cyclic else -1
            tail = anchor, stop, direction
            label_end(line, tail, noise, radius, jumps, labels)
            inner = (anchor - 2 * direction) % max(count - is_cyclic, 1)
            pitch = abs((angle[anchor] - angle[inner] + 180) % 360 - 180) / 2
            if is_cyclic and direction < 0:
                pitch = (angle[inliers[min(2, len(inliers) - 1)]] - angle[0]) / 2
            bound = _compute_end_bound(points, labels, jumps, tail, pitch, noise, radius)
            end_bound = max(end_bound, bound)
    return bounds, end_bound


@kernel
def _find_gaps(angle: Floats, inliers: Indices) -> Indices:
    """Return the indices into `inliers` that rejected points or a wide step follow."""
    gaps, gap_count = np.empty(len(inliers), np.intp), 0
    for index in range(len(inliers) - 1):
        first, last = np.uintp(inliers[index]), np.uintp(inliers[index + 1])
        if last - first > 1 or abs(angle[last] - angle[first]) >= _MIN_GAP_DEG:
            gaps[gap_count], gap_count = index, gap_count + 1
    return gaps[:gap_count]


@kernel
def _compute_peak_ratio(step_deg: float, width_deg: float) -> float:
    """Return the largest ratio of a V or raised-cosine dent's depth to its deepest sample."""
    fraction = min(step_deg / max(width_deg, MIN_DENT_DEG), 1.0)
    return 1 / max(min(1 - fraction, math.cos(math.pi / 2 * fraction) ** 2), 0.02)


@kernel
def _measure_pitch(position: Floats, first: int, last: int) -> float:
    """Return the point spacing beside a gap: on the denser side, the longer of two steps."""
    pitch = math.inf
    if first >= 2:
        before = position[first - 2 : first + 1]
        pitch = max(before[1] - before[0], before[2] - before[1])
    if last + 2 < len(position):
        after = position[last : last + 3]
        pitch = min(pitch, max(after[1] - after[0], after[2] - after[1]))
    return pitch


@kernel
def _compute_gap_bound(
    points: Floats, labels: Labels, jumps: Floats, first: int, last: int, noise: float
) -> float:
    """Return the maximum depth of a dent between two inliers, or infinity if it is unsampled."""
    position = points[POSITION]
    width_deg = abs(points[ANGLE, last] - points[ANGLE, first])
    scale = width_deg / max(position[last] - position[first], 1e-300)
    step = 0.0
    for i in range(first, last):
        step = max(step, position[i + 1] - position[i])
    is_sampled = step <= _MAX_EMPTY_PITCHES * _measure_pitch(position, first, last)
    if step * scale > _MAX_EMPTY_DEG and not is_sampled:
        return math.inf
    depth = relief = group_depth = low = high = 0.0
    group_start, has_form, run_depth = first, False, 0.0
    for i in range(first + 1, last + 1):
        if labels[i] == OFFSET_RUN or i == last:
            if (position[i] - position[group_start]) * scale >= _MIN_GAP_DEG:
                depth = max(depth, group_depth)
            group_start, group_depth = i, 0.0
        if labels[i] == OFFSET_RUN:
            # A run is a displaced copy of the surface, so a dent shows as relief within it.
            if jumps[i - 1] or labels[i - 1] != OFFSET_RUN:
                low = high = points[OFFSET, i]
            low, high = min(low, points[OFFSET, i]), max(high, points[OFFSET, i])
            relief = max(relief, high - low - 4 * noise)
            run_depth = max(run_depth, abs(points[RESIDUAL, i]))
            has_form |= high - low - 6 * noise > _MAX_RELIEF * max(-low, high)
        elif labels[i] == ATTACHED or labels[i] == FORM:
            depth = max(depth, abs(points[RESIDUAL, i]))
            has_form |= labels[i] == FORM
        elif i < last:
            group_depth = max(group_depth, abs(points[RESIDUAL, i]))
    if has_form:
        relief = max(
            relief,
            _measure_opposing_offset(points[RESIDUAL], labels, first, last),
            _measure_wall_reversal(points[RESIDUAL], labels, first, last, noise),
        )
    elif last - first > 2:
        step *= 1.4  # The deepest of a dent's few points may itself be an outlier.
    # Beside a dent, a run may be the part of it that an occlusion has detached.
    # Among sparse points, its jumps may be smooth walls.
    is_ambiguous = has_form or step * scale > MIN_DENT_DEG / 2
    depth = max(depth + relief, run_depth * is_ambiguous)
    depth *= _compute_peak_ratio(step * scale, width_deg - 2 * step * scale)
    residual = points[RESIDUAL]
    if width_deg >= _MIN_RIB_GAP_DEG:
        return max(depth, _measure_plateau(residual[first + 1 : last], width_deg))
    if has_form:
        return depth
    displacement = max(abs(residual[first]), abs(residual[last])) + 3 * noise
    return min(depth, compute_unsampled_dent_bound(width_deg, displacement))


@kernel
def _measure_opposing_offset(residual: Floats, labels: Labels, first: int, last: int) -> float:
    """Return how far the points in or beside a gap reach on the side opposite its form, in mm.

    A steep wall hides the jumps of an outlier run, so the run may continue over the form's peak.
    """
    side = low = high = 0.0
    # The run may displace a point of a wall onto the fit, which then ends the gap.
    for i in range(max(first - _RUN_MARGIN, 0), min(last + _RUN_MARGIN + 1, len(labels))):
        side += residual[i] * (labels[i] == FORM)
        low, high = min(low, residual[i]), max(high, residual[i])
    return 0.0 if not side else high if side < 0 else -low


@kernel
def _measure_wall_reversal(
    residual: Floats, labels: Labels, first: int, last: int, noise: float
) -> float:
    """Return the offset in mm of an outlier run that may have lowered the peak of a gap's form.

    Where such a run starts, the depth falls on the way to the peak, by the offset less one step.
    """
    peak, form_count = first, 0
    for i in range(first + 1, last):
        if labels[i] == FORM:
            peak = i if not form_count or abs(residual[i]) > abs(residual[peak]) else peak
            form_count += 1
    reversal, sign = 0.0, math.copysign(1.0, residual[peak])
    for edge, direction in ((first, 1), (last, -1)):
        depth = 0.0
        for i in range(edge + direction, peak, direction):
            if labels[i] == FORM:
                depth = max(depth, sign * residual[i])
                reversal = max(reversal, depth - sign * residual[i])
    return reversal + 2 * abs(residual[peak]) / form_count if reversal > 6 * noise else 0.0


@kernel
def compute_unsampled_dent_bound(step_deg: float, displacement: float) -> float:
    """Return the depth of a dent that moves two points `step_deg` apart by `displacement` mm.

    The dent is `MIN_DENT_DEG` wide and midway between them, and is Gaussian or a raised cosine.
    """
    fraction = step_deg / MIN_DENT_DEG
    if fraction >= 1:
        return math.inf
    return displacement / min(math.exp(-4 * fraction**2), math.cos(math.pi / 2 * fraction) ** 2)


@kernel
def _measure_plateau(residual: Floats, width_deg: float) -> float:
    """Return the depth that the rejected points of a span reach over `_MIN_PLATEAU_DEG` of it.

    An outlier run as wide as a dent gives the same points as a rib or groove with vertical walls.
    """
    if not len(residual):
        return 0.0
    ordered = np.sort(residual)
    count = max(int(_MIN_PLATEAU_DEG / width_deg * (len(ordered) + 1)), 1)
    return float(max(-ordered[count - 1], ordered[-count], 0.0))


@kernel
def _compute_end_bound(
    points: Floats,
    labels: Labels,
    jumps: Floats,
    tail: Tail,
    pitch_deg: float,
    noise: float,
    radius: float,
) -> float:
    """Return the depth that a dent just past the arc's last inlier could have."""
    anchor, stop, direction = tail
    depth = relief = group_depth = run_relief = low = high = curl = 0.0
    # Dense points show a silhouette's curl whole, so it is not extrapolated to a peak.
    max_curl = MAX_CURL * radius * (pitch_deg < MIN_DENT_DEG / 2)
    count, run_start, run_depth, plateau_depth = 0, anchor, 0.0, 0.0
    for i in range(anchor + direction, stop, direction):
        distance = math.hypot(points[X, i] - points[X, anchor], points[Z, i] - points[Z, anchor])
        if labels[i] != OFFSET_RUN or jumps[i - (direction > 0)]:
            relief, run_relief = max(relief, run_relief), 0.0
            plateau_depth, run_depth, run_start = max(plateau_depth, run_depth), 0.0, i
            low = high = points[OFFSET, i]
        if abs(points[RESIDUAL, i]) < 4 * noise:
            continue
        if labels[i] not in (FORM, BACKGROUND) and abs(points[RESIDUAL, i]) < max_curl:
            curl = max(curl, abs(points[RESIDUAL, i]))
        elif labels[i] == ATTACHED or labels[i] == FORM:
            depth = max(depth, abs(points[RESIDUAL, i]))
            count += labels[i] == FORM
        elif labels[i] == BACKGROUND or (
            distance > _END_DISTANCE * radius and points[RESIDUAL, i] > _MIN_CLEARANCE * radius
        ):
            run_relief = run_depth = 0.0  # A run that extends so far is a fixture.
            break
        elif labels[i] == OFFSET_RUN:
            low, high = min(low, points[OFFSET, i]), max(high, points[OFFSET, i])
            run_relief = high - low
            if abs(points[ANGLE, i] - points[ANGLE, run_start]) + 2 * pitch_deg > MIN_DENT_DEG:
                run_depth = max(run_depth, abs(points[RESIDUAL, i]))
        elif (abs(i - anchor) + 1) * pitch_deg >= _MIN_GAP_DEG / 2:
            group_depth = max(group_depth, abs(points[RESIDUAL, i]))
    # The peak may lie past the end.
    ratio = _compute_peak_ratio(1.5 * pitch_deg, count * pitch_deg)
    depth = (max(depth, group_depth) + max(relief, run_relief)) * ratio
    return max(depth, plateau_depth, run_depth, curl)


@kernel
def compute_flank_bound(
    points: Floats, labels: Labels, conic: Conic, side: float, noise: float
) -> float:
    """Return the depth of the detached surface between the arc's ends and the fit's silhouette.

    A dent or bulge on a flank occludes part of itself, so a scanner sees a jump to the rest of it.
    `points` is in ascending x, and `side` is the sign of z on the scanned side.
    """
    x0, z0, _, _, k = conic
    half_width = compute_half_width(conic)
    bound = 0.0
    for anchor, direction in ((len(labels) - 1, 1), (0, -1)):
        stop = anchor + direction
        while labels[anchor] != INLIER:
            anchor -= direction
        depth = detached_depth = relief = low = high = 0.0
        tip = anchor
        for i in range(anchor + direction, stop, direction):
            residual, offset = points[RESIDUAL, i], points[OFFSET, i]
            if abs(points[X, i] - x0) >= half_width:
                break
            is_near = side * (points[Z, i] - z0) > 0 and residual < MAX_BULGE * math.sqrt(k)
            if is_near and labels[i] != BACKGROUND:
                step = abs(offset - points[OFFSET, i - direction])
                following = abs(
                    offset - points[OFFSET, min(max(i + direction, 0), len(labels) - 1)]
                )
                if labels[i] != labels[i - direction] or step > 3 * following + 6 * noise:
                    low = high = offset
                low, high = min(low, offset), max(high, offset)
                relief = max(relief, high - low - 4 * noise)
                tip, depth = i, max(depth, abs(residual))
                detached_depth = max(detached_depth, abs(residual) * (labels[i] == DETACHED))
        inner = math.asin(min(abs(points[X, anchor] - x0) / half_width, 1.0))
        outer = math.asin(min(abs(points[X, tip] - x0) / half_width, 1.0))
        is_wide = math.degrees(outer - inner) > MAX_GAP_DEG
        bound = max(bound, depth if is_wide or relief > _MAX_RELIEF * depth else 0.0)
        # On a sparse flank, one or two points may be all that is scanned of a steep bulge.
        if math.degrees(outer - inner) >= _MIN_GAP_DEG:
            bound = max(bound, detached_depth)
    return bound
