"""Fitting of a closed section that is too rough for RANSAC, such as a log with its bark."""

import math

import numpy as np

from burnish.dtypes import Floats, Mask
from burnish.errors import BurnishError
from burnish.profile.conic import CIRCLE, Conic, fit_algebraic, is_ellipse, project_points
from burnish.reasons import ReasonCode

_BANDS = (0.3, 0.2, 0.15, 0.12, 0.12, 0.12)  # Of each iteration, as fractions of the radius.
_SECTOR_COUNT, _MIN_SECTOR_COUNT = 36, 28
_MIN_INLIER_FRACTION, _SURROUNDING_FRACTION = 0.6, 0.9


def fit_rough_contour(x: Floats, z: Floats, parameter_count: int) -> tuple[Conic, Mask] | None:
    """Return a conic and its inliers, or None unless most of the points surround its centre.

    Raises a BurnishError if they do but follow no conic, since a fit to one side would mislead.
    """
    distance = np.hypot(x - np.median(x), z - np.median(z))
    inliers = distance < 1.5 * np.median(distance)
    was_closed = False
    # Until the last fit the model is a circle, which attached clutter cannot stretch.
    for iteration, band in enumerate(_BANDS, 1):
        if inliers.mean() < _MIN_INLIER_FRACTION or inliers.sum() < _MIN_SECTOR_COUNT:
            return None
        conic, _ = fit_algebraic(
            x[inliers], z[inliers], parameter_count if iteration == len(_BANDS) else CIRCLE
        )
        if not is_ellipse(conic):
            return None
        inliers = np.abs(project_points(x, z, conic)[0]) < band * math.sqrt(conic[4])
        was_closed |= inliers.mean() > _SURROUNDING_FRACTION and _is_closed(x, z, inliers, conic)
    if inliers.mean() >= _MIN_INLIER_FRACTION and _is_closed(x, z, inliers, conic):
        return conic, inliers
    if was_closed:
        raise BurnishError(
            "The points surround a centre, but too few of them follow one ellipse. "
            "Check the alignment of the scanner's heads, and remove clutter from the section.",
            ReasonCode.POOR_FIT,
        )
    return None


def _is_closed(x: Floats, z: Floats, inliers: Mask, conic: Conic) -> bool:
    angle = np.arctan2(z[inliers] - conic[1], x[inliers] - conic[0])
    counts, _ = np.histogram(angle, _SECTOR_COUNT, (-math.pi, math.pi))
    return bool(np.count_nonzero(counts) >= _MIN_SECTOR_COUNT)
