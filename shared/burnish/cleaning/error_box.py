"""Bounds along each axis on the beam's position error, and the surface that they put at risk."""

from itertools import product
from typing import NamedTuple

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from burnish.cleaning.shapes import list_polygons
from burnish.devices.gantry import Point


class ErrorBox(NamedTuple):
    """The beam lands between `low_mm` and `high_mm` from its commanded position on the part."""

    low_mm: Point = (0.0, 0.0)
    high_mm: Point = (0.0, 0.0)

    @property
    def max_mm(self) -> float:
        """The largest error along either axis."""
        return float(np.abs(self).max())

    def grow_by(self, distance_mm: float) -> ErrorBox:
        (x0, y0), (x1, y1) = np.add(self, [[-distance_mm], [distance_mm]]).tolist()
        return ErrorBox((x0, y0), (x1, y1))

    def intersect_with(self, other: ErrorBox) -> ErrorBox:
        """Return the errors in both boxes. Along an axis with none, return the span of both."""
        lows_mm, highs_mm = np.sort([self, other], axis=0).swapaxes(0, 1)
        overlap_mm, hull_mm = (lows_mm[1], highs_mm[0]), (lows_mm[0], highs_mm[1])
        (x0, y0), (x1, y1) = np.where(lows_mm[1] <= highs_mm[0], overlap_mm, hull_mm).tolist()
        return ErrorBox((x0, y0), (x1, y1))

    def find_positions_hitting(self, geometry: BaseGeometry) -> BaseGeometry:
        """Return the commanded positions that can land in `geometry` (a Minkowski sum)."""
        polygons = np.array(list_polygons(geometry), object)
        is_convex = shapely.area(shapely.convex_hull(polygons)) - shapely.area(polygons) < 1e-6
        triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(polygons[~is_convex]))
        pieces = np.concatenate([polygons[is_convex], triangles])
        points_mm, indices = shapely.get_coordinates(pieces, return_index=True)
        corners_mm = np.array(list(product(*zip(*self, strict=True))))
        shifted_mm = (points_mm[:, None] - corners_mm).reshape(-1, 2)
        outlines = shapely.linestrings(shifted_mm, indices=np.repeat(indices, len(corners_mm)))
        return shapely.union_all(shapely.convex_hull(outlines))
