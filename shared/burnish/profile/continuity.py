"""Labels the points that a fit rejected, by how they join its inliers along one ordering.

An outlier run starts and ends with a jump in the residual. A dent or bulge does not, however steep
it is, because each of its steps resembles the adjacent ones.
"""

import math

import numpy as np
from numpy.typing import NDArray

from burnish.dtypes import Floats
from burnish.profile.kernel import kernel

Labels = NDArray[np.int8]
Points = tuple[Floats, Floats, Floats]  # x, z and residual
# The points past one end of an arc: its last inlier's index, the stop index, and the step of ±1.
Tail = tuple[int, int, int]

# ATTACHED points join an inlier without a jump, but are too few or too shallow to be FORM.
# An OFFSET_RUN is continuous in itself and detached from the inliers.
DETACHED, INLIER, FORM, ATTACHED, OFFSET_RUN, BACKGROUND = range(6)

_STEP_RATIO, _STEP_WINDOW = 3.0, 3
_MIN_RUN_POINTS, _MIN_FORM_POINTS = 4, 5
_MIN_FORM_SIGMAS = 16.0
_MAX_STEP_FRACTION = 0.8  # Of the form's depth, for its two largest steps together.
# As fractions of the radius. A stripe curls outwards at a silhouette by less than the first.
MAX_CURL, _MIN_BREAK, _BACKGROUND_DISTANCE = 0.02, 0.1, 0.5
_CORNER_LENGTH, _MIN_CORNER_SINE = 0.06, 0.35  # The first as a fraction of the radius.
_MAX_TABLE_SINE = 0.3  # Of the angle at which a table rises away from the tube.
_MAX_SAGITTA = 0.015  # Of a straight line, as a fraction of its length.


@kernel
def mark_jumps(residual: Floats, first: int, last: int, tolerance: float, jumps: Floats) -> None:
    """Set `jumps[i]` to the residual's step from `i` to `i + 1` if it is a jump, else to 0."""
    for i in range(first, last):
        step, adjacent = residual[i + 1] - residual[i], 0.0
        if abs(step) > tolerance:
            # Several lags, because noise reorders densely spaced points.
            for lag in range(1, _STEP_WINDOW + 1):
                scale = math.copysign(1 / math.sqrt(lag), step)
                before = residual[i] - residual[max(i - lag, first)]
                after = residual[min(i + 1 + lag, last)] - residual[i + 1]
                adjacent = max(adjacent, scale * before, scale * after)
        jumps[i] = step if abs(step) > tolerance + _STEP_RATIO * adjacent else 0.0


@kernel
def attach_points(
    jumps: Floats, anchor: int, stop: int, direction: int, tolerance: float, labels: Labels
) -> None:
    """Label ATTACHED what follows the inlier `anchor`, up to `stop`, where the jumps cancel."""
    offset = 0.0
    for i in range(anchor + direction, stop, direction):
        jump = jumps[i - (direction > 0)]
        offset += jump
        if jump and abs(offset) < min(0.3 * abs(jump) + tolerance, 0.5 * abs(jump)):
            offset = 0.0
        if not offset and (labels[i] == DETACHED or labels[i] == OFFSET_RUN):
            labels[i] = ATTACHED


@kernel
def label_runs(jumps: Floats, first: int, stop: int, labels: Labels) -> None:
    """Label OFFSET_RUN each long enough detached sequence in `first:stop` that has no jump."""
    start = first
    for i in range(first, stop):
        if labels[i] != DETACHED:
            start = i + 1
        elif i + 1 == stop or jumps[i] or labels[i + 1] != DETACHED:
            if i + 1 - start >= _MIN_RUN_POINTS:
                for j in range(start, i + 1):
                    labels[j] = OFFSET_RUN
            start = i + 1


@kernel
def label_form(
    residual: Floats,
    first: int,
    stop: int,
    min_depth: float,
    tolerance: float,
    labels: Labels,
) -> None:
    """Relabel as FORM the ATTACHED points in `first:stop` whose depths rise without a jump.

    Sorting by depth excludes the outliers that `attach_points` admits where runs interleave.
    """
    if stop - first < _MIN_FORM_POINTS:
        return
    depths, jumps = np.empty(stop - first + 1), np.empty(stop - first + 1)
    for sign in (-1.0, 1.0):
        depths[0], count = 0.0, 0
        for i in (first - 1, stop):
            if 0 <= i < len(labels) and labels[i] == INLIER:
                depths[0] = max(depths[0], sign * residual[i])
        for i in range(first, stop):
            if labels[i] == ATTACHED and sign * residual[i] > depths[0]:
                count += 1
                depths[count] = sign * residual[i]
        if count < _MIN_FORM_POINTS:
            continue
        depths[: count + 1].sort()
        mark_jumps(depths, 0, count, tolerance, jumps)
        top, largest, second = 0, 0.0, 0.0
        while top < count and not jumps[top]:
            step = depths[top + 1] - depths[top]
            top, largest, second = top + 1, max(largest, step), max(second, min(largest, step))
        is_gradual = largest + second < _MAX_STEP_FRACTION * (depths[top] - depths[0])
        if top >= _MIN_FORM_POINTS and depths[top] > min_depth and is_gradual:
            for i in range(first, stop):
                if labels[i] == ATTACHED and 0 < sign * residual[i] <= depths[top]:
                    labels[i] = FORM


@kernel
def label_gap(
    residual: Floats, first: int, last: int, noise: float, jumps: Floats, labels: Labels
) -> None:
    """Label the points between the inliers `first` and `last`."""
    tolerance = 6 * noise
    mark_jumps(residual, first, last, tolerance, jumps)
    attach_points(jumps, first, last, 1, tolerance, labels)
    attach_points(jumps, last, first, -1, tolerance, labels)
    label_form(residual, first + 1, last, _MIN_FORM_SIGMAS * noise, tolerance, labels)
    label_runs(jumps, first + 1, last, labels)


@kernel
def label_end(
    points: Points, tail: Tail, noise: float, radius: float, jumps: Floats, labels: Labels
) -> None:
    """Label the points past one end of the arc."""
    anchor, stop, direction = tail
    x, z, residual = points
    tolerance = 6 * noise
    first, last = min(anchor, stop - direction), max(anchor, stop - direction)
    stop = _find_break(x, z, anchor, stop, direction, radius)
    mark_jumps(residual, first, last, tolerance, jumps)
    attach_points(jumps, anchor, stop, direction, tolerance, labels)
    corner = _label_background(points, (anchor, stop, direction), noise, radius, labels)
    min_depth = max(_MIN_FORM_SIGMAS * noise, MAX_CURL * radius)
    label_form(residual, min(anchor, corner) + 1, max(anchor, corner), min_depth, tolerance, labels)
    label_runs(jumps, first, last + 1, labels)


@kernel
def _find_break(x: Floats, z: Floats, anchor: int, stop: int, direction: int, radius: float) -> int:
    """Return the first index past `anchor` that is far from all of the preceding points."""
    for i in range(anchor + direction, stop, direction):
        distance = math.inf
        for lag in range(1, min(abs(i - anchor), 40) + 1):
            j = i - lag * direction
            distance = min(distance, (x[i] - x[j]) ** 2 + (z[i] - z[j]) ** 2)
            if distance < (_MIN_BREAK * radius) ** 2:
                break
        else:
            spacing = 0.0
            for j in (i - 2 * direction, i + direction):
                if 0 <= j < len(x):
                    k = i if j == i + direction else i - direction
                    spacing = max(spacing, (x[k] - x[j]) ** 2 + (z[k] - z[j]) ** 2)
            if distance > min(_STEP_RATIO**2 * spacing, (_BACKGROUND_DISTANCE * radius) ** 2):
                return i
    return stop


@kernel
def _label_background(
    points: Points, tail: Tail, noise: float, radius: float, labels: Labels
) -> int:
    """Return the index at which a straight line leaves the tube at a corner, or else the stop.

    A line that gets far from the tube is a table, and is labelled BACKGROUND. A shorter one, or
    one that rises towards the scanner, may be the wall of a bulge, so it stays ATTACHED.
    """
    anchor, stop, direction = tail
    x, z, residual = points
    tip = corner = anchor
    for i in range(anchor + direction, stop, direction):
        if labels[i] == ATTACHED:
            if residual[i] < max(4 * noise, residual[tip] - 6 * noise):
                corner = i
            tip = i
            if residual[i] > 1.8 * _BACKGROUND_DISTANCE * radius:
                break
    corner += direction
    if (tip - corner) * direction < 2:
        return stop
    chord_x, chord_z = x[tip] - x[corner], z[tip] - z[corner]
    length = math.hypot(chord_x, chord_z)
    for i in range(corner, tip, direction):
        distance = math.hypot(x[i] - x[corner], z[i] - z[corner])
        if labels[i] == ATTACHED and distance > _CORNER_LENGTH * radius:
            if residual[i] - residual[corner] < _MIN_CORNER_SINE * distance - 4 * noise:
                return stop
            break
    for i in range(corner, tip, direction):
        area = abs((x[i] - x[corner]) * chord_z - (z[i] - z[corner]) * chord_x)
        if labels[i] == ATTACHED and area > (_MAX_SAGITTA * length + 6 * noise) * length:
            return stop
    height = 0.0
    for i in range(len(labels)):
        height += (z[i] - z[anchor]) * (labels[i] == INLIER)
    is_rising = math.copysign(1.0, height) * chord_z > _MAX_TABLE_SINE * length
    if residual[tip] > _BACKGROUND_DISTANCE * radius and not is_rising:
        for i in range(corner, stop, direction):
            labels[i] = BACKGROUND
    return corner
