"""Measures a part's edges in one image, to a fraction of a pixel.

An edge is a change in the mean or variance of the colour along the contour's normals, so bare
metal is also found on a smooth table of equal brightness.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from burnish.cleaning.landmarks import (
    Landmarks,
    compute_jacobian,
    find_visible,
)
from burnish.cleaning.placement import Placement, rotate_points
from burnish.cleaning.table_appearance import TableAppearance
from burnish.devices.gantry import Point
from burnish.dtypes import Floats, Floats32, Mask
from burnish.files.images import Image

_MIN_PIXEL_MM = 0.05
_WINDOW_PX = 8
_SAMPLES_PER_PX = 2
_NOISE_VARIANCE = 0.015**2
_MIN_EDGE_SCORE, _STRONG_EDGE_SCORE = 0.6, 1.2  # Log likelihood ratios per sample.
# Rows are luminance and two opponent colours, whose noise is nearly independent.
_OPPONENT_AXES = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.array([[3], [2], [4]])
_MIN_SEGMENT_SAMPLE_COUNT = 6
_TABLE_BAND_PX = 3, 6  # The distances outside an edge, beyond its blur, that must show the table.
_MIN_NORMAL_COSINE = 0.6  # A segment may be curved, but holds only one side of a corner.


@dataclass(frozen=True)
class EdgeView:
    """An image's normalised colour at square pixels of `pixel_mm`, and its landmarks.

    `colour` times `scale` gives the recorded levels. `table` is None for fiducials.
    """

    centre_mm: Point
    pixel_mm: float
    colour: Floats32
    scale: Floats
    landmarks: Landmarks
    table: TableAppearance | None

    def to_pixels(self, points_mm: Floats) -> Floats:
        centre_px = (np.array(self.colour.shape[1::-1]) - 1) / 2
        return np.asarray((points_mm - self.centre_mm) / self.pixel_mm + centre_px)

    def compute_gradients(self, blur_px: float) -> tuple[Floats32, Floats32]:
        """Return the x and y derivatives, scaled so that their peak is the height of a step."""
        blurred = cv2.GaussianBlur(self.colour, (0, 0), blur_px).reshape(self.colour.shape)
        along_y, along_x = np.gradient(blurred * (blur_px * math.sqrt(2 * math.pi)), axis=(0, 1))
        return along_x, along_y


class EdgeSegment(NamedTuple):
    """A piece of an edge, `offset_mm` along its normals from its expected position, or NaN.

    `view_mm` is the centre of the image that shows it.
    """

    view_mm: Point
    point_mm: Floats
    jacobian: Floats
    offset_mm: float
    ring: int
    is_optional: bool


def resample_image(image: Image, field_mm: Point) -> tuple[Floats32, float]:
    """Return the levels (height, width, n_channels) at square pixels, and their size in mm."""
    pixel_mm = max(field_mm[0] / image.shape[1], field_mm[1] / image.shape[0], _MIN_PIXEL_MM)
    size_px = round(field_mm[0] / pixel_mm), round(field_mm[1] / pixel_mm)
    levels = cv2.resize(image.astype(np.float32), size_px, interpolation=cv2.INTER_AREA)
    return np.ascontiguousarray(np.atleast_3d(levels)[..., :3], np.float32), pixel_mm


def prepare_view(
    centre_mm: Point,
    image: Image,
    field_mm: Point,
    landmarks: Landmarks,
    table: TableAppearance | None,
) -> EdgeView:
    levels, pixel_mm = resample_image(image, field_mm)
    # Dividing by one level per channel keeps a blurred step symmetric, as a logarithm would not.
    scale = levels.mean(axis=(0, 1)) + 0.1 * levels.mean() + 1e-6
    visible = landmarks.select_where(find_visible(landmarks, centre_mm, field_mm, 0))
    return EdgeView(centre_mm, pixel_mm, (levels / scale).astype(np.float32), scale, visible, table)


def measure_view(view: EdgeView, placement: Placement, search_mm: float) -> list[EdgeSegment]:
    """Measure each segment's edge within `search_mm` of the position that `placement` gives."""
    points_mm = placement.transform_points(view.landmarks.points_mm)
    normals = rotate_points(view.landmarks.normals, placement.rotation_deg)
    pivot_mm = placement.transform_points(np.array(placement.pivot_mm))
    jacobian = compute_jacobian(points_mm, normals, (pivot_mm[0], pivot_mm[1]))
    window, search_px = _WINDOW_PX * _SAMPLES_PER_PX, math.ceil(search_mm / view.pixel_mm + 1)
    half_count = search_px * _SAMPLES_PER_PX + window
    step_mm = view.pixel_mm / _SAMPLES_PER_PX
    offsets_mm = (np.arange(-half_count, half_count) + 0.5) * step_mm
    pixels = view.to_pixels(points_mm[:, None] + offsets_mm[:, None] * normals[:, None])
    maps = pixels.astype(np.float32)
    profiles = np.atleast_3d(
        cv2.remap(
            view.colour, maps[..., 0], maps[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
        )
    ).astype(float)
    levels, mean_level = profiles * view.scale, float(np.linalg.norm(view.scale))
    if profiles.shape[2] == 3:
        profiles = profiles @ _OPPONENT_AXES.T
    limits_px = np.array(view.colour.shape[1::-1]) - 3
    is_inside = np.all((pixels[:, half_count] >= 2) & (pixels[:, half_count] <= limits_px), axis=1)
    segments = []
    for segment in np.unique(view.landmarks.segments):
        rows = (view.landmarks.segments == segment) & is_inside
        if rows.any():
            cosines = normals[rows] @ normals[rows].T
            rows[rows] = cosines[np.sum(cosines**4, axis=1).argmax()] >= _MIN_NORMAL_COSINE
        if rows.sum() >= _MIN_SEGMENT_SAMPLE_COUNT:
            is_table = np.ones(len(offsets_mm), bool)
            if view.table:
                is_table = view.table.match_profiles(levels[rows], mean_level)
            offset_mm = _find_change_point(profiles[rows], window, is_table) * step_mm
            point_mm, ring = points_mm[rows].mean(axis=0), view.landmarks.rings[rows][0]
            is_optional = bool(view.landmarks.is_optional[rows].any())
            segments.append(
                EdgeSegment(
                    view.centre_mm,
                    point_mm,
                    jacobian[rows].mean(axis=0),
                    offset_mm,
                    ring,
                    is_optional,
                )
            )
    return segments or [
        EdgeSegment(
            view.centre_mm,
            points_mm.mean(axis=0),
            jacobian[0],
            math.nan,
            view.landmarks.rings[0],
            bool(view.landmarks.is_optional.all()),
        )
    ]


def _find_change_point(profiles: Floats, window: int, is_table: Mask) -> float:
    """Return the distance in samples from the middle of `profiles` to their common edge, or NaN.

    `profiles` has shape (n_profiles, n_samples, n_channels). The score is the Gaussian log
    likelihood ratio of the `window` samples on each side. Of the peaks that are followed by
    samples where `is_table`, the nearest strong one is chosen.
    """
    moments = np.stack([profiles.mean(axis=0), np.square(profiles).mean(axis=0)])
    means = sliding_window_view(moments, window, axis=1).mean(axis=-1)
    before, after = means[:, :-window], means[:, window:]
    first, second, pooled = (
        np.log(squares - mean**2 + _NOISE_VARIANCE)
        for mean, squares in (before, after, (before + after) / 2)
    )
    scores = (pooled - (first + second) / 2).sum(axis=1)
    inner = scores[1:-1]
    peaks = 1 + np.flatnonzero((inner > scores[:-2]) & (inner >= scores[2:]))
    band = window + np.arange(*np.multiply(_TABLE_BAND_PX, _SAMPLES_PER_PX))
    peaks = peaks[is_table[peaks[:, None] + band].all(axis=1)]
    threshold = np.clip(scores[peaks].max(initial=0) / 2, _MIN_EDGE_SCORE, _STRONG_EDGE_SCORE)
    peaks = peaks[scores[peaks] >= threshold]
    if not len(peaks):
        return math.nan
    middle = (len(scores) - 1) / 2
    peak = peaks[np.abs(peaks - middle).argmin()]
    left, top, right = scores[peak - 1 : peak + 2]
    return float(peak - middle + (left - right) / (2 * (left - 2 * top + right)))
