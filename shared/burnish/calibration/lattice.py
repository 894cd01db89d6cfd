"""Locates the target's lattice in an image."""

from collections import Counter
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import least_squares

from burnish.calibration.pattern import DICTIONARY, HALF_SQUARE, MARKER_IDS
from burnish.files.images import Image, grey

Points = NDArray[np.float64]

MIN_MARKER_COUNT = 4
_DETECTION_SIZE_PX = 800
_CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)], np.float64)
_PITCH_BY_ID = {marker_id: pitch_mm for pitch_mm, marker_id in MARKER_IDS.items()}


@dataclass(frozen=True)
class Markers:
    """`corners` has shape (marker_count, 4, 2), in pixels."""

    pitch_mm: float
    corners: Points


@dataclass(frozen=True)
class Lattice:
    """Maps lattice coordinates to pixels, by a homography and radial lens distortion.

    `homography` leads to coordinates centred on the image, with its half diagonal as 1.
    """

    size_px: tuple[int, int]
    homography: Points
    distortion: float = 0.0

    def to_pixels(self, points: ArrayLike) -> Points:
        """Map lattice points of shape (..., 2) to pixel x and y."""
        centred = _apply_homography(self.homography, points)
        radius_squared = np.minimum((centred**2).sum(-1, keepdims=True), 1.5)
        centre, radius = _get_centre_and_radius(self.size_px)
        return np.asarray(centre + radius * centred * (1 + self.distortion * radius_squared))

    def compute_pitch_px(self) -> tuple[float, float]:
        """Return the pitch at the image centre, along and across the axis of any tilt."""
        centre, step = _apply_homography(np.linalg.inv(self.homography), [0, 0]), 1e-3
        jacobian = (self.to_pixels(centre + step * np.eye(2)) - self.to_pixels(centre)) / step
        along, across = np.linalg.svd(jacobian, compute_uv=False)
        return float(along), float(across)

    def list_cells(self) -> Points:
        """Return the integer lattice points of a rectangle that contains the image."""
        centre, radius = _get_centre_and_radius(self.size_px)
        outline = _apply_homography(np.linalg.inv(self.homography), _CORNERS * centre / radius)
        low, high = np.floor(outline.min(0)) - 1, np.ceil(outline.max(0)) + 2
        return np.mgrid[low[0] : high[0], low[1] : high[1]].reshape(2, -1).T

    def is_visible(self, points: Points, margin_px: float) -> NDArray[np.bool_]:
        """Return which lattice `points` are at least `margin_px` inside the image."""
        centre, _ = _get_centre_and_radius(self.size_px)
        return np.asarray((np.abs(self.to_pixels(points) - centre) <= centre - margin_px).all(-1))


def detect_markers(image: Image) -> Markers | None:
    """Return the target's markers in a grey or BGR image, which may be mirrored."""
    height, width = image.shape[:2]
    factor = min(1, _DETECTION_SIZE_PX / max(width, height))
    size = max(1, round(width * factor)), max(1, round(height * factor))
    small = cv2.resize(grey(image), size, interpolation=cv2.INTER_AREA)
    small = cv2.convertScaleAbs(small, alpha=230 / max(float(np.percentile(small, 95)), 1))
    parameters = cv2.aruco.DetectorParameters()
    parameters.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
    parameters.errorCorrectionRate = 0
    parameters.adaptiveThreshConstant = 15  # The default of 7 turns sensor noise into contours.
    detector = cv2.aruco.ArucoDetector(DICTIONARY, parameters)
    for mirrored in False, True:
        corners, ids, _ = detector.detectMarkers(cv2.flip(small, 1) if mirrored else small)
        detected_ids = np.ravel(ids) if len(corners) else np.zeros(0, int)
        if counts := Counter(
            int(detected_id) for detected_id in detected_ids if detected_id in _PITCH_BY_ID
        ):
            marker_id = counts.most_common(1)[0][0]
            points = np.array(corners, np.float64).reshape(-1, 4, 2)[detected_ids == marker_id]
            if mirrored:
                points[..., 0] = size[0] - 1 - points[..., 0]
            points = (points + 0.5) * (width / size[0], height / size[1]) - 0.5
            return Markers(_PITCH_BY_ID[marker_id], points)
    return None


def fit_lattice(markers: Markers, size_px: tuple[int, int]) -> tuple[Lattice, float]:
    """Return the lattice through `markers`, and their RMS distance from it in pitches."""
    centre, radius = _get_centre_and_radius(size_px)
    cells, homography = _index_markers((markers.corners - centre) / radius)
    return _refine_lattice(cells, homography, markers.corners, _CORNERS, size_px)


def fit_dot_lattice(
    centres: Points, step_px: Points, size_px: tuple[int, int]
) -> tuple[Lattice, float] | None:
    """As `fit_lattice`, for dots that are about `step_px` apart. None if no homography fits."""
    centre, radius = _get_centre_and_radius(size_px)
    corners = centres[:, None] + HALF_SQUARE * _CORNERS @ [step_px, (-step_px[1], step_px[0])]
    try:
        cells, homography = _index_markers((corners - centre) / radius)
        return _refine_lattice(cells, homography, centres[:, None], np.zeros((1, 2)), size_px)
    except ValueError, cv2.error:  # Includes numpy's LinAlgError.
        return None


def _refine_lattice(
    cells: Points, homography: Points, pixels: Points, offsets: Points, size_px: tuple[int, int]
) -> tuple[Lattice, float]:
    """Fit `pixels`, of shape (cell_count, offset_count, 2), to the cells' scaled `offsets`."""

    def create_lattice(parameters: Points) -> Lattice:
        return Lattice(size_px, np.append(parameters[:8], 1).reshape(3, 3), parameters[8])

    def compute_residuals(parameters: Points) -> Points:
        # The squares' size is free, so that ink spread and blur do not bias the scale.
        predicted = create_lattice(parameters).to_pixels(cells[:, None] + parameters[9] * offsets)
        return np.asarray(predicted - pixels).ravel()

    initial = np.append(homography.ravel()[:8], (0, HALF_SQUARE))
    fit = least_squares(compute_residuals, initial, method="lm")
    lattice = create_lattice(fit.x)
    return lattice, float(np.sqrt(np.mean(fit.fun**2)) / lattice.compute_pitch_px()[0])


def _index_markers(corners: Points) -> tuple[Points, Points]:
    """Assign lattice points outwards from the centre, refitting the homography on the way."""
    centres = corners.mean(1)
    order = np.argsort(np.linalg.norm(centres, axis=1))
    cells = np.zeros_like(centres)
    count = 1
    while True:
        known = order[:count]
        source = (cells[known, None] + HALF_SQUARE * _CORNERS).reshape(-1, 2)
        destination = corners[known].reshape(-1, 2)
        if count < min(MIN_MARKER_COUNT, len(order)):  # Too few to extrapolate a perspective.
            affine = np.linalg.lstsq(np.c_[source, np.ones(len(source))], destination)[0]
            homography = np.vstack([affine.T, (0, 0, 1)])
        else:
            homography = np.asarray(cv2.findHomography(source, destination)[0], np.float64)
        if count >= len(order):
            return cells, homography
        added = order[count : 2 * count]
        cells[added] = np.rint(_apply_homography(np.linalg.inv(homography), centres[added]))
        count *= 2


def _apply_homography(homography: NDArray[np.floating], points: ArrayLike) -> Points:
    projected = np.asarray(points, np.float64) @ homography[:, :2].T + homography[:, 2]
    return np.asarray(projected[..., :2] / projected[..., 2:])


def _get_centre_and_radius(size_px: tuple[int, int]) -> tuple[Points, float]:
    return (np.array(size_px, np.float64) - 1) / 2, float(np.hypot(*size_px)) / 2
