"""Detects a dent or bulge whose peak is occluded, or lies past the end of the scanned arc."""

import math

import numpy as np

from burnish.dtypes import Floats
from burnish.profile.continuity import MAX_CURL
from burnish.profile.kernel import kernel

_MIN_DENT = 0.01  # As a fraction of the radius.
_MIN_SIGMAS = 12.0
_WALL_START, _WALL_END = 0.15, 0.9  # As fractions of the depth.
_GROUP_GAP_DEG, _MIN_MARGIN_DEG = 5.0, 0.2


@kernel
def has_occluded_peak(
    angle_deg: Floats, residual: Floats, noise: float, radius: float, min_band_count: int
) -> bool:
    """Return whether any dent or bulge was scanned on only one side of its deepest point.

    Parameters
    ----------
    angle_deg, residual : array of shape (n_points,)
        The ascending polar angles of the rejected points that may be surface, and their
        distances outside the fit in mm.
    noise, radius : float
        In mm.
    min_band_count : int
        How many of three bands of depth must contain a point for the points to be a wall.
    """
    margin_deg = _MIN_MARGIN_DEG + math.degrees(4 * noise / radius)
    start = 0
    for stop in range(1, len(angle_deg) + 1):
        if stop < len(angle_deg) and angle_deg[stop] - angle_deg[stop - 1] < _GROUP_GAP_DEG:
            continue
        for sign, fraction in ((-1.0, _MIN_DENT), (1.0, MAX_CURL)):
            min_depth = max(fraction * radius, _MIN_SIGMAS * noise)
            depth = sign * residual[start:stop]
            if _is_one_sided(angle_deg[start:stop], depth, min_depth, margin_deg, min_band_count):
                return True
        start = stop
    return False


@kernel
def _is_one_sided(
    angle_deg: Floats, depth: Floats, min_depth: float, margin_deg: float, min_band_count: int
) -> bool:
    """Return whether a wall leads to the peak, but half its depth is not seen on both sides."""
    peak = depth.argmax()
    if depth[peak] <= min_depth:
        return False
    is_seen_before = is_seen_after = False
    is_occupied = np.zeros(3, np.int8)
    for i in range(len(depth)):
        fraction = depth[i] / depth[peak]
        if _WALL_START < fraction < _WALL_END:
            is_occupied[min(int(3 * (fraction - _WALL_START) / (_WALL_END - _WALL_START)), 2)] = 1
        if fraction > 0.5:
            is_seen_before |= angle_deg[i] < angle_deg[peak] - margin_deg
            is_seen_after |= angle_deg[i] > angle_deg[peak] + margin_deg
    return bool(is_occupied.sum() >= min_band_count and not (is_seen_before and is_seen_after))
