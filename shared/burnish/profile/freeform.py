"""Outlier removal for a profile of arbitrary shape, preserving steps and corners.

The profile is split into segments at each discontinuity. A long segment is surface. A short one is
surface if it continues other surface across a gap of outliers, or lies on the wall of a step.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from burnish.dtypes import Floats, Mask
from burnish.profile.identifiers import MAD_TO_SIGMA
from burnish.profile.kernel import Indices, compute_rolling_median

_JUMP_SIGMAS = 4.5  # In standard deviations of the first difference.
_SLOPE_POINT_COUNT = 16  # Points in the slope fit at each end of a segment.
_MAX_SKIPPED_SEGMENTS = 12


class _SegmentEnd(NamedTuple):
    """One end of a segment. `slope_error` is the slope's standard error per unit of noise."""

    x: float
    z: float
    slope: float
    slope_error: float
    noise: float


def sort_along_line(x: Floats, z: Floats, by_x: Indices) -> Indices:
    """Return the acquisition order if its path is shorter than `by_x`, which reorders walls."""
    scan_order = np.sort(by_x)
    scan_order = scan_order if x[scan_order[0]] <= x[scan_order[-1]] else scan_order[::-1]
    return min(
        by_x, scan_order, key=lambda order: np.hypot(np.diff(x[order]), np.diff(z[order])).sum()
    )


def find_freeform_outliers(x: Floats, z: Floats, max_run_length: int) -> Mask:
    """Return a mask of the isolated outliers, and of runs of up to `max_run_length` points.

    `x` and `z` have shape (n_points,), and are ordered along the line.
    """
    max_run_length = max(min(max_run_length, len(x) // 16), 2)
    jump, threshold, noise = _measure_jumps(x, z)
    jump_size = np.abs(jump)
    starts, stops = _split_segments(jump_size > threshold)
    # Segments of one or two points have no reliable slope, and can number thousands.
    has_slope = stops - starts > 2
    starts, stops = starts[has_slope], stops[has_slope]
    heads = _fit_segment_ends(x, z, noise, starts, stops - starts, 1)
    tails = _fit_segment_ends(x, z, noise, stops - 1, stops - starts, -1)
    chain = _find_best_chain((stops - starts).tolist(), heads, tails, max_run_length)
    is_inlier = np.zeros(len(x), bool)
    if not chain:
        return ~is_inlier
    for segment in chain:
        is_inlier[starts[segment] : stops[segment]] = True
    # Scale the threshold by depth, so that a scratch does not fragment the floor of a deep slot.
    depth = np.abs(z - np.interp(np.arange(len(x)), np.flatnonzero(is_inlier), z[is_inlier]))
    merged_segments = _split_segments(
        jump_size > np.maximum(threshold, 0.15 * np.minimum(depth[:-1], depth[1:]))
    )
    is_inlier |= np.repeat(
        merged_segments[1] - merged_segments[0] > max_run_length,
        merged_segments[1] - merged_segments[0],
    )
    for before, after in pairwise(chain):
        gap = slice(stops[before], starts[after])
        if (width := gap.stop - gap.start) <= 4 * max_run_length:
            ends = tails[before], heads[after]
            is_inlier[gap] |= _find_bridging_points(
                x[gap], z[gap], *ends, may_be_wall=width <= max_run_length
            )
    return ~is_inlier | _find_offset_runs(jump, threshold, is_inlier, max_run_length)


def _find_offset_runs(
    jump: Floats, threshold: Floats, is_inlier: Mask, max_run_length: int
) -> Mask:
    """Return a mask of the short segments between two jumps of equal size and opposite sign."""
    cuts = np.flatnonzero(np.abs(jump) > threshold)
    departures, returns = cuts[:-1], cuts[1:]
    mismatch, size = (
        np.abs(jump[departures] + jump[returns]),
        np.abs(jump[departures] - jump[returns]) / 2,
    )
    is_run = (returns - departures <= max_run_length) & (
        mismatch < np.minimum(threshold[departures] + 0.2 * size, size / 2)
    )
    is_run &= is_inlier[departures] & is_inlier[returns + 1]
    run_mask = np.zeros(len(is_inlier), bool)
    if len(departures):
        run_mask[departures[0] + 1 : returns[-1] + 1] = np.repeat(is_run, returns - departures)
    return run_mask


def _measure_jumps(x: Floats, z: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each step's deviation from the local trend, its threshold, and each point's noise."""
    rise, run = np.diff(z), np.diff(x)
    # A rolling median ignores a jump and preserves a corner.
    stride = compute_rolling_median(run, 9)
    trend = compute_rolling_median(rise, 9) * np.maximum(
        run / np.where(stride > 0, stride, np.inf), 1
    )
    # The second difference cancels smooth curvature but not white noise.
    point_noise = MAD_TO_SIGMA * np.abs(np.diff(rise, append=rise[-2])) / np.sqrt(3)
    jump_size = np.abs(rise - trend)
    # The second difference underestimates the noise of a scanner that smooths its output.
    local_noise = np.maximum(
        compute_rolling_median(point_noise, 121), 1.8 * compute_rolling_median(jump_size, 121)
    )
    resolution = np.min(np.abs(rise), initial=np.inf, where=rise != 0)
    is_quantised = np.mean(np.isclose(np.abs(rise), resolution)) > 0.05
    min_noise = max(0.4 * resolution if is_quantised else 0, 1e-6 * float(np.ptp(z)), 1e-9)
    # Outliers may be the majority, so a low quantile sets the noise scale.
    is_plausible = local_noise < 20 * max(np.quantile(local_noise, 0.15), min_noise)
    typical_noise = max(float(np.median(local_noise[is_plausible])), min_noise)
    noise = np.where(is_plausible & (local_noise > 1.3 * typical_noise), local_noise, typical_noise)
    threshold = _JUMP_SIGMAS * noise + 0.25 * np.abs(trend) * (
        compute_rolling_median(point_noise, 9) < 8 * noise
    )
    return rise - trend, threshold, np.r_[noise, noise[-1]]


def _split_segments(jumps: Mask) -> tuple[Indices, Indices]:
    cuts = np.flatnonzero(np.r_[True, jumps, True])
    return cuts[:-1], cuts[1:]


def _fit_segment_ends(
    x: Floats, z: Floats, noise: Floats, ends: Indices, lengths: Indices, direction: int
) -> list[_SegmentEnd]:
    inside = np.arange(_SLOPE_POINT_COUNT) < lengths[:, None]
    points = ends[:, None] + direction * np.arange(_SLOPE_POINT_COUNT) * inside
    centred_x = (x[points] - x[points].mean(axis=1, where=inside, keepdims=True)) * inside
    square_sum = (centred_x**2).sum(axis=1) + 1e-30
    slope = (centred_x * (z[points] - z[ends, None])).sum(axis=1) / square_sum
    return [
        _SegmentEnd(*end)
        for end in np.c_[x[ends], z[ends], slope, square_sum**-0.5, noise[ends]].tolist()
    ]


def _find_best_chain(
    lengths: list[int], heads: list[_SegmentEnd], tails: list[_SegmentEnd], max_run_length: int
) -> list[int]:
    """Return the segments that maximise the point count, less `max_run_length` for each jump."""
    scores: list[float] = []
    previous: list[int] = []
    best, best_score, last_long = -1, 0.0, 0
    for segment, length in enumerate(lengths):
        link, link_score = best, best_score - max_run_length - 0.5
        for before in range(max(segment - _MAX_SKIPPED_SEGMENTS, last_long), segment):
            if scores[before] > link_score and _can_join(tails[before], heads[segment]):
                link, link_score = before, scores[before]
        scores.append(link_score + length)
        previous.append(link)
        if scores[segment] > best_score:
            best, best_score = segment, scores[segment]
        if length > max_run_length:
            last_long = segment
    chain = []
    while best >= 0:
        chain.append(best)
        best = previous[best]
    return chain[::-1]


def _can_join(tail: _SegmentEnd, head: _SegmentEnd) -> bool:
    """Return whether a corner, or a curve without an inflection, could connect the two ends."""
    run, rise = head.x - tail.x, head.z - tail.z
    precise, imprecise = sorted((tail, head), key=lambda end: end.slope_error)
    margin = max(tail.noise, head.noise) * (3 + abs(run) * precise.slope_error)
    if imprecise.slope_error > 3 * precise.slope_error:
        return abs(rise - precise.slope * run) <= margin + 0.1 * abs(rise)
    low, high = sorted((tail.slope * run, head.slope * run))
    return low - margin <= rise <= high + margin


def _find_bridging_points(
    x: Floats, z: Floats, tail: _SegmentEnd, head: _SegmentEnd, may_be_wall: bool
) -> Mask:
    """Return a mask of the gap's points that lie on the path across it, or on a step's wall."""
    from_tail = tail.z + tail.slope * (x - tail.x)
    from_head = head.z + head.slope * (x - head.x)
    margin = 3 * max(tail.noise, head.noise)
    if not may_be_wall or _can_join(tail, head):
        chord = np.interp(x, (tail.x, head.x), (tail.z, head.z))
        corner = np.where(abs(from_tail - chord) < abs(from_head - chord), from_tail, from_head)
        from_tail, from_head = chord, corner
    low, high = np.minimum(from_tail, from_head), np.maximum(from_tail, from_head)
    return np.asarray((low - margin < z) & (z < high + margin))
