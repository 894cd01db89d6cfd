"""Converts the shapes of a recipe to validated polygons."""

import math
from typing import Literal, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from burnish.cleaning.region_settings import MIN_LENGTH_MM, ShapeSettings
from burnish.devices.gantry import Point
from burnish.dtypes import Floats
from burnish.errors import BurnishError
from burnish.reasons import ReasonCode

# The maximum distance between a curve and the polygon that approximates it.
CHORD_TOLERANCE_MM = 0.01

type Geometries = NDArray[np.object_]

Role = Literal["areas", "holes", "keep_out", "outline", "fiducials"]


class Entity(NamedTuple):
    """A polygon, with the `label` by which error messages identify it."""

    role: Role
    label: str
    geometry: BaseGeometry
    is_seam: bool = False


def create_entity(role: Role, index: int, shape: ShapeSettings) -> Entity:
    """Return the polygon of `shape`, which is item `index` of the cell-file key `role`."""
    label = f"region.{role}.{index}" + (f" ({shape.name!r})" if shape.name else "")
    geometry: BaseGeometry
    if shape.corner_mm and shape.size_mm:
        geometry = create_rectangle(shape.corner_mm, shape.size_mm)
    elif shape.centre_mm and shape.diameter_mm:
        geometry = grow_geometry(shapely.Point(shape.centre_mm), shape.diameter_mm / 2)
    elif shape.seam_mm and shape.width_mm:
        geometry = create_seam(np.array(shape.seam_mm), shape.width_mm, label)
    else:
        geometry = create_polygon(np.array(shape.polygon_mm), label)
    return Entity(role, label, geometry, is_seam=bool(shape.seam_mm))


def create_rectangle(corner_mm: Point, size_mm: Point) -> shapely.Polygon:
    return shapely.box(*corner_mm, corner_mm[0] + size_mm[0], corner_mm[1] + size_mm[1])


def create_polygon(vertices_mm: Floats, label: str) -> shapely.Polygon:
    """Return the polygon of a closed contour. Raise if it intersects itself or has no area."""
    if shapely.MultiPoint(vertices_mm).convex_hull.area < MIN_LENGTH_MM**2 / 2:
        raise BurnishError(f"{label} encloses no area.", ReasonCode.INVALID_REGION)
    polygon = shapely.Polygon(vertices_mm)
    if not polygon.is_valid:
        # Noding splits the contour at each crossing, so more than two ends meet there.
        pieces = shapely.get_parts(shapely.node(polygon.exterior))
        ends = shapely.get_coordinates([shapely.get_point(pieces, index) for index in (0, -1)])
        points, counts = np.unique(ends, axis=0, return_counts=True)
        raise BurnishError(
            f"{label} intersects itself at {format_point(points[np.argmax(counts != 2)])}.",
            ReasonCode.INVALID_REGION,
        )
    return polygon


def create_seam(vertices_mm: Floats, width_mm: float, label: str) -> BaseGeometry:
    """Return the band of `width_mm` around a centre line, with round ends."""
    centre_line = shapely.LineString(vertices_mm)
    if centre_line.length < MIN_LENGTH_MM:
        raise BurnishError(f"{label} is a seam of zero length.", ReasonCode.INVALID_REGION)
    return grow_geometry(centre_line, width_mm / 2)


def grow_geometry(geometry: BaseGeometry, distance_mm: float) -> BaseGeometry:
    """Return `geometry` buffered by `distance_mm`, with arcs within `CHORD_TOLERANCE_MM`."""
    if distance_mm <= 0:
        return geometry
    # GEOS rounds the number of chords in an arc, so one can span 1.5 times the nominal angle.
    chord_angle = 2 * math.sqrt(2 * CHORD_TOLERANCE_MM / distance_mm) / 1.5
    return geometry.buffer(distance_mm, quad_segs=max(4, math.ceil(math.pi / 2 / chord_angle)))


def list_polygons(geometry: BaseGeometry) -> list[shapely.Polygon]:
    """Return the polygons of `geometry`, without the lines and points of touching edges."""
    parts = shapely.get_parts(shapely.get_parts(geometry))
    return [part for part in parts if isinstance(part, shapely.Polygon) and not part.is_empty]


def format_point(point_mm: Point | Floats) -> str:
    return "({:g}, {:g}) mm".format(*(round(float(value), 2) + 0.0 for value in point_mm))
