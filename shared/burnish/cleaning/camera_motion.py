"""Verifies a camera's rotation and scale, from two images a known gantry move apart.

Whatever the camera's rotation and scale, the images differ by a translation. It equals the move
only if both are as calibrated. Colour is registered, because the metal's highlights follow the
lamp and not the surface.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from burnish.cleaning.edge_measurement import resample_image
from burnish.devices.gantry import Point
from burnish.dtypes import Floats32
from burnish.files.images import Image

_MOVE_PER_FIELD = 0.5
_SEARCH_PER_MOVE = 0.2  # This covers a rotation of 11 degrees.
_NOISE_FLOOR = 8
_BLUR_PX = 1.5
_UPSAMPLING = 4
_MIN_CORRELATION = 0.6
# A translation is plausible if it leaves at most this multiple of the least unexplained variance.
_MAX_RESIDUAL_RATIO = 1.25


class MotionError(NamedTuple):
    """The surface's apparent motion differs from `move_mm` by `low_mm` to `high_mm`.

    `corner_mm` is the distance from the image's centre to its corners.
    """

    move_mm: float
    low_mm: float
    high_mm: float
    pixel_mm: float
    corner_mm: float

    @property
    def max_relative_error(self) -> float:
        """The maximum error of a point in the image, per unit of its distance from the centre."""
        return self.high_mm / self.move_mm

    @property
    def min_corner_error_mm(self) -> float:
        return self.low_mm / self.move_mm * self.corner_mm

    @property
    def is_precise(self) -> bool:
        return self.high_mm - self.low_mm <= 2 * self.pixel_mm

    def exceeds_tolerance(self, tolerance_mm: float) -> bool:
        return self.min_corner_error_mm > tolerance_mm + self.pixel_mm


def get_move_mm(field_mm: Point) -> float:
    """Return the distance along +x from the first image of `measure_motion_error` to the second."""
    return _MOVE_PER_FIELD * min(field_mm)


def measure_motion_error(first: Image, second: Image, field_mm: Point) -> MotionError | None:
    """Register two BGR images of `field_mm`, whose columns run along +x and rows along +y.

    The result is None if their overlap has too little detail in colour along either axis.
    """
    (template, pixel_mm), (target, _) = (_compute_redness(i, field_mm) for i in (first, second))
    height_px, width_px = target.shape
    steps_mm, move_mm = np.divide(field_mm, (width_px, height_px)), get_move_mm(field_mm)
    move_px, margin_px = round(move_mm / steps_mm[0]), round(_SEARCH_PER_MOVE * move_mm / pixel_mm)
    template = template[margin_px:-margin_px, move_px + margin_px : -margin_px]
    scores = cv2.matchTemplate(target[:, :-move_px], template, cv2.TM_CCOEFF_NORMED)
    best = float(scores.max())
    is_plausible = 1 - scores <= _MAX_RESIDUAL_RATIO * (1 - best) + 1e-6
    if best < _MIN_CORRELATION or is_plausible.sum() > is_plausible[1:-1, 1:-1].sum():
        return None
    scores = cv2.resize(scores, None, None, _UPSAMPLING, _UPSAMPLING, cv2.INTER_LANCZOS4)
    residuals = np.maximum(1 - scores, 0)
    indices = np.argwhere(residuals <= _MAX_RESIDUAL_RATIO * residuals.min())[:, ::-1]
    motions_px = (indices + 0.5) / _UPSAMPLING - 0.5 - margin_px - (move_px, 0)
    errors_mm = np.hypot(*(motions_px * steps_mm + (move_mm, 0)).T)
    high_mm = float(errors_mm.max()) + pixel_mm / _UPSAMPLING
    return MotionError(
        move_mm, float(errors_mm.min()), high_mm, pixel_mm, math.hypot(*field_mm) / 2
    )


def _compute_redness(image: Image, field_mm: Point) -> tuple[Floats32, float]:
    """Return the log of red over blue, and the size of its pixels in mm."""
    levels, pixel_mm = resample_image(image, field_mm)
    blue, _, red = cv2.split(cv2.GaussianBlur(levels + _NOISE_FLOOR, (0, 0), _BLUR_PX))
    return np.asarray(np.log(red / blue), np.float32), pixel_mm
