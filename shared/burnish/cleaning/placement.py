"""The rigid transform from a part's nominal position to its actual position."""

import math
from dataclasses import dataclass

import numpy as np

from burnish.devices.gantry import Point
from burnish.dtypes import Floats


@dataclass(frozen=True)
class Placement:
    """A rotation about `pivot_mm`, from +x towards +y, followed by a shift of `offset_mm`.

    `uncertainty_mm` bounds the remaining position error of any point of the part. An error of
    the camera's rotation, in radians, or of its relative scale adds `camera_gain_mm` times as much.
    """

    offset_mm: Point = (0.0, 0.0)
    rotation_deg: float = 0.0
    pivot_mm: Point = (0.0, 0.0)
    uncertainty_mm: float = 0.0
    camera_gain_mm: float = 0.0

    def transform_points(self, points_mm: Floats) -> Floats:
        """Return the actual positions of the nominal `points_mm`, of shape (..., 2)."""
        rotated = rotate_points(np.subtract(points_mm, self.pivot_mm), self.rotation_deg)
        return np.asarray(rotated + self.pivot_mm + self.offset_mm)


def rotate_points(points_mm: Floats, angle_deg: float) -> Floats:
    """Rotate points of shape (..., 2) about the origin. Multiples of 90 degrees are exact."""
    angle = math.radians(angle_deg)
    cosine, sine = round(math.cos(angle), 15), round(math.sin(angle), 15)
    return np.asarray(points_mm @ np.array([[cosine, sine], [-sine, cosine]]))
