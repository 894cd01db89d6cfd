"""The elliptical outline of a spot."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from burnish.dtypes import Floats
from burnish.spot.result import Spot


@dataclass(frozen=True)
class Ellipse:
    """`shape_matrix` is the symmetric 2x2 matrix whose eigenvalues are the squared radii."""

    x_px: float
    y_px: float
    shape_matrix: Floats

    @classmethod
    def from_half_maximum(cls, moments: dict[str, float]) -> Self:
        """Return the outline of the Gaussian beam whose area above half maximum has `moments`."""
        area = moments["m00"]
        second_moments = [[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]]
        shape_matrix = (np.array(second_moments) / area + np.eye(2) / 12) * 3.4**2
        return cls(moments["m10"] / area, moments["m01"] / area, shape_matrix)

    @property
    def aspect(self) -> float:
        """The major diameter divided by the minor."""
        major, minor, _ = self.compute_axes()
        return major / minor

    @property
    def half_extent_px(self) -> tuple[float, float]:
        """Half the width and half the height of the bounding box."""
        return math.sqrt(self.shape_matrix[0, 0]), math.sqrt(self.shape_matrix[1, 1])

    @property
    def radius_px(self) -> float:
        """The radius of the circle with the same area."""
        major, minor, _ = self.compute_axes()
        return math.sqrt(major * minor) / 2

    def compute_axes(self) -> tuple[float, float, float]:
        """Return the major and minor diameters, and the major axis's angle, -90 to 90 degrees."""
        (xx, xy), (_, yy) = self.shape_matrix.tolist()
        mean, half_difference = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
        angle = math.degrees(math.atan2(2 * xy, xx - yy)) / 2
        return (
            2 * math.sqrt(mean + half_difference),
            2 * math.sqrt(max(mean - half_difference, 1e-6)),
            angle,
        )

    def to_spot(self, **fields: Any) -> Spot:
        """Return a `Spot` with this outline and the remaining `fields`."""
        major, minor, angle = self.compute_axes()
        return Spot(self.x_px, self.y_px, major_px=major, minor_px=minor, angle_deg=angle, **fields)

    def compute_squared_distance(self, x_px: Any, y_px: Any) -> Any:
        """Return the squared Mahalanobis distance of scalars or arrays: 1 on the outline."""
        (xx, xy), (_, yy) = self.shape_matrix.tolist()
        x, y = x_px - self.x_px, y_px - self.y_px
        return (yy * x * x - 2 * xy * x * y + xx * y * y) / max(xx * yy - xy**2, 1e-12)

    def is_adjacent(self, other: Ellipse) -> bool:
        """Return whether the two ellipses are as close as the lobes of one beam."""
        spans = (
            math.sqrt(origin.compute_squared_distance(target.x_px, target.y_px)) + 1e-9
            for origin, target in ((self, other), (other, self))
        )
        return sum(1 / span for span in spans) > 0.85
