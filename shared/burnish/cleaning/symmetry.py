"""Finds the wrong orientations in which a part fits its position, and what the beam then hits."""

import cmath
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from burnish.cleaning.regions import Region
from burnish.cleaning.shapes import list_polygons
from burnish.dtypes import Floats

_MAX_SYMMETRY_ORDER = 36
_MIN_OVERLAP_MM = 0.1


class Orientation(NamedTuple):
    """An optional reflection in the x axis through `centre_mm`, then a rotation about it."""

    centre_mm: complex
    angle_deg: float
    is_flipped: bool

    def transform_geometry(self, geometry: BaseGeometry) -> BaseGeometry:
        def transform_points(points_mm: Floats) -> Floats:
            relative = points_mm @ (1, 1j) - self.centre_mm
            relative = relative.conj() if self.is_flipped else relative
            moved = relative * cmath.rect(1, math.radians(self.angle_deg)) + self.centre_mm
            return np.column_stack([moved.real, moved.imag])

        return shapely.transform(geometry, transform_points)


def iter_orientations(region: Region, edges: BaseGeometry) -> Iterator[Orientation]:
    """Yield the candidate symmetries of `edges` that keep the part's bounding box in position."""
    centroid = edges.convex_hull.centroid
    centre_mm = complex(centroid.x, centroid.y)
    rings = shapely.get_rings(np.array(list_polygons(edges), object))
    vertices, ring_indices = shapely.get_coordinates(
        shapely.segmentize(rings, edges.length / 2000), return_index=True
    )
    points = vertices @ (1, 1j) - centre_mm
    midpoints = (points[1:] + points[:-1]) / 2
    weights = np.abs(np.diff(points) * midpoints) * (np.diff(ring_indices) == 0)
    # A contour of n-fold symmetry has only angular harmonics whose order is a multiple of n.
    # The phase of each gives the possible mirror axes.
    orders = np.arange(2, _MAX_SYMMETRY_ORDER + 1)
    harmonics = np.exp(1j * orders[:, None] * np.angle(midpoints)) @ weights
    index = np.abs(harmonics).argmax()
    order, phase_deg = int(orders[index]), math.degrees(cmath.phase(harmonics[index]))
    candidates: list[tuple[float, bool]] = [
        (angle, is_flipped) for is_flipped in (False, True) for angle in (180, 0, 90, 270)
    ]
    for step in range(order):
        candidates += [(360 * step / order, False), ((360 * step + 2 * phase_deg) / order, True)]
    hull, settings = region.outline.convex_hull, region.settings
    for angle_deg, is_flipped in candidates:
        orientation = Orientation(centre_mm, angle_deg % 360, is_flipped)
        shifts_mm = np.subtract(orientation.transform_geometry(hull).bounds, hull.bounds)
        is_in_position = np.abs(shifts_mm).max() <= settings.max_offset_mm
        if is_in_position and (angle_deg or is_flipped):
            yield orientation


def find_exposed_surface(region: Region, orientation: Orientation) -> str | None:
    """Return the label of a protected surface that is under the strokes in `orientation`."""
    protected = [
        (entity.label, entity.geometry)
        for entity in (*region.list_entities("keep_out"), *region.list_entities("holes"))
    ]
    protected.append(("the surface outside the areas", region.outline - region.area))
    target = region.target.buffer(-_MIN_OVERLAP_MM)
    shapely.prepare(target)
    for label, geometry in protected:
        if target.intersects(orientation.transform_geometry(geometry)):
            return label
    return None
