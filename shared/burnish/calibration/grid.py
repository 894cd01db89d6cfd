"""Locates a bought grid, for fields of view that are too small for a printed target.

A grid is a square lattice of round or square dots, dark or bright. The cells of a line grid are
square dots. Nothing in the image states the pitch.
"""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from burnish.calibration.lattice import Lattice, Points, fit_dot_lattice
from burnish.calibration.pattern import DotShape
from burnish.dtypes import Mask
from burnish.files.images import Image, grey

MIN_DOT_COUNT = 12
_MIN_DOT_AREA_PX = 25
_MAX_AREA_RATIO = 1.5
_SHAPE_SAMPLE_COUNT = 9
# A dot's area over that of its bounding square: 1 if square, π/4 if round, 0.5 on a checkerboard.
_MIN_SQUARE_FILL = 0.89
_MIN_ROUND_FILL = 0.68


def locate_grid(image: Image) -> tuple[Lattice, float, DotShape] | None:
    """Return the lattice, the dots' RMS distance from it in pitches, and their shape."""
    smooth = cv2.GaussianBlur(grey(image), (0, 0), 1)
    is_bright = cv2.threshold(smooth, 0, 1, cv2.THRESH_OTSU)[1] > 0
    dark_dots, bright_dots = _find_dots(~is_bright), _find_dots(is_bright)
    outlines = max(dark_dots, bright_dots, key=lambda dots: sum(map(cv2.contourArea, dots)))
    if len(outlines) < MIN_DOT_COUNT:
        return None
    centres = np.array([_compute_centroid(outline) for outline in outlines])
    size_px = image.shape[1], image.shape[0]
    central = np.linalg.norm(centres - np.divide(size_px, 2), axis=1).argsort()
    step_px = _estimate_step(centres)
    if not (fit := fit_dot_lattice(centres, step_px, size_px)):
        return None
    axes = np.array([step_px, (-step_px[1], step_px[0])]) / np.linalg.norm(step_px)
    samples = [outlines[index] for index in central[:_SHAPE_SAMPLE_COUNT]]
    sides_px = np.array([np.ptp(outline @ axes.T, axis=0) for outline in samples])
    fill = np.median(np.array([cv2.contourArea(outline) for outline in samples]) / sides_px.prod(1))
    half_size = float((np.median(sides_px) + 1) / np.linalg.norm(step_px) / 2)
    if not (fill >= _MIN_ROUND_FILL and half_size < 0.5):
        return None
    return *fit, DotShape(half_size, bool(fill < _MIN_SQUARE_FILL), outlines is bright_dots)


def _find_dots(mask: Mask) -> list[NDArray[np.int32]]:
    """Return the outlines of the wholly visible blobs that have the predominant size."""
    contours, hierarchy = cv2.findContours(
        mask.astype(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE
    )
    last_px = np.array(mask.shape[::-1]) - 1
    outlines = [
        np.asarray(contour[:, 0], np.int32)
        for index, contour in enumerate(contours)
        if hierarchy[0, index, 3] < 0  # Not a hole.
        and cv2.contourArea(contour) >= _MIN_DOT_AREA_PX
        and ((contour > 0) & (contour < last_px)).all()
    ]
    if not outlines:
        return []
    areas = np.array([cv2.contourArea(outline) for outline in outlines])
    # Weighted by area, so that specks of dust cannot outnumber the dots.
    ratios = areas / np.quantile(areas, 0.5, weights=areas, method="inverted_cdf")
    is_typical = np.abs(np.log(ratios)) < np.log(_MAX_AREA_RATIO)
    return [outlines[index] for index in np.flatnonzero(is_typical)]


def _compute_centroid(outline: NDArray[np.int32]) -> tuple[float, float]:
    moments = cv2.moments(outline)
    return moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]


def _estimate_step(centres: Points) -> Points:
    """Return the vector between adjacent dots, up to a quarter turn."""
    distances, neighbours = KDTree(centres).query(centres, [2])
    steps = (centres[np.ravel(neighbours)] - centres) @ (1, 1j)
    angle = np.angle(np.exp(4j * np.angle(steps)).mean()) / 4
    return np.asarray(np.median(distances) * np.array([np.cos(angle), np.sin(angle)]))
