"""Makes a local operation's cost independent of the number of holes elsewhere in a part."""

from typing import cast

import numpy as np
import shapely
from numpy.typing import ArrayLike
from shapely.geometry.base import BaseGeometry

from burnish.cleaning.shapes import list_polygons


class RingIndex:
    """The outer and inner rings of a geometry's polygons, with their bounds."""

    def __init__(self, geometry: BaseGeometry) -> None:
        polygons = np.array(list_polygons(geometry), object)
        self._rings, self._polygon_indices = shapely.get_rings(polygons, return_index=True)
        self._left, self._bottom, self._right, self._top = shapely.bounds(self._rings).T

    def select_near(self, bounds: ArrayLike) -> BaseGeometry:
        """Return a geometry that equals the indexed one within (left, bottom, right, top) only."""
        left, bottom, right, top = np.asarray(bounds).tolist()
        is_near = (self._left <= right) & (self._right >= left)
        is_near &= (self._bottom <= top) & (self._top >= bottom)
        if not is_near.any():
            return shapely.Polygon()
        # A selected hole's outer ring is selected too, and precedes it.
        _, indices = np.unique(self._polygon_indices[is_near], return_inverse=True)
        polygons = shapely.polygons(self._rings[is_near], indices=indices)
        return cast(BaseGeometry, shapely.multipolygons(polygons))
