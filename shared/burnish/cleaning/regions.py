"""The geometry of a part: the areas to clean, and the holes and keep-out zones to avoid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from burnish.cleaning.placement import Placement
from burnish.cleaning.region_settings import RegionSettings
from burnish.cleaning.scanlines import Scanlines, extract_edges
from burnish.cleaning.shapes import (
    Entity,
    Role,
    create_entity,
    create_rectangle,
    grow_geometry,
    list_polygons,
)
from burnish.cleaning.tiles import Rectangle, split_area
from burnish.devices.gantry import Point
from burnish.devices.settings import GantrySettings
from burnish.dtypes import Mask
from burnish.errors import BurnishError
from burnish.reasons import ReasonCode

_MIN_AREA_MM2 = 1e-6
_MAX_KEEP_OUT_DISTANCE_MM = 25  # A clamp may lie beside the part.


@dataclass(frozen=True)
class Region:
    """A part's shapes, as shapely geometries in the beam's coordinates, in mm.

    `uncertainty_mm` bounds the error of their position.
    """

    entities: tuple[Entity, ...]
    settings: RegionSettings
    uncertainty_mm: float = 0.0

    @cached_property
    def area(self) -> BaseGeometry:
        """The union of the areas, including their holes and keep-out zones."""
        return self._merge_entities("areas")

    @cached_property
    def holes(self) -> BaseGeometry:
        return self._merge_entities("holes")

    @cached_property
    def keep_out(self) -> BaseGeometry:
        return self._merge_entities("keep_out")

    @cached_property
    def fiducials(self) -> BaseGeometry:
        return self._merge_entities("fiducials")

    @cached_property
    def outline(self) -> BaseGeometry:
        return self._merge_entities("outline") if self.list_entities("outline") else self.area

    @cached_property
    def obstacles(self) -> BaseGeometry:
        """Everything that the beam must not touch."""
        return self.holes | self.keep_out

    @cached_property
    def material(self) -> BaseGeometry:
        """Where the part covers the table."""
        return self.outline - self.holes

    @cached_property
    def target(self) -> BaseGeometry:
        """The surface to clean."""
        return (self.area & self.outline) - self.obstacles

    @cached_property
    def required(self) -> BaseGeometry:
        """The surface that must be clean for a pass: `target` without the edge margins."""
        return self.target - grow_geometry(self.obstacles, self.settings.edge_margin_mm)

    @property
    def method(self) -> str:
        """How the part is located: by `fiducials`, `outline` or `fixture`."""
        if self.settings.locate != "auto":
            return self.settings.locate
        return "fiducials" if self.list_entities("fiducials") else "outline"

    @property
    def bounds(self) -> Rectangle:
        """The bounding box of the areas."""
        left, bottom, right, top = self.area.bounds
        return Rectangle(left, bottom, right - left, top - bottom)

    def list_entities(self, role: Role) -> list[Entity]:
        return [entity for entity in self.entities if entity.role == role]

    def check_travel(self, gantry: GantrySettings) -> None:
        """Raise `BurnishError`, naming the entity, if an area is outside the gantry's travel."""
        for entity in self.list_entities("areas"):
            left, bottom, right, top = np.round(entity.geometry.bounds, 6).tolist()
            for corner_mm in (left, bottom), (right, top):
                gantry.check_point(corner_mm, entity.label)

    def apply_placement(self, placement: Placement) -> Region:
        """Return the region moved by `placement`, with the uncertainty of that placement."""
        geometries = shapely.transform(
            [entity.geometry for entity in self.entities], placement.transform_points
        )
        entities = tuple(
            entity._replace(geometry=geometry)
            for entity, geometry in zip(self.entities, geometries, strict=True)
        )
        return replace(self, entities=entities, uncertainty_mm=placement.uncertainty_mm)

    def split_tiles(self, field_mm: Point) -> list[Rectangle]:
        """Return the tiles of at most `field_mm` that overlap `required`, in serpentine order."""
        tiles = split_area(self.bounds, field_mm)
        shapely.prepare(self.required)
        overlaps = shapely.intersects(self.required, create_boxes(tiles, -1e-6))
        return [tile for tile, is_needed in zip(tiles, overlaps, strict=True) if is_needed]

    def _merge_entities(self, role: Role) -> BaseGeometry:
        geometries = [entity.geometry for entity in self.list_entities(role)]
        return shapely.disjoint_subset_union_all(geometries) if geometries else shapely.Polygon()


def build_region(
    settings: RegionSettings | None, origin_mm: Point, size_mm: Point | None = None
) -> Region:
    """Return a recipe's region at its nominal position.

    Parameters
    ----------
    settings : RegionSettings or None
        The shapes, in the part's coordinates. None describes a rectangle in an exact fixture.
    origin_mm : (x, y)
        The position of the part's (0, 0), in the beam's coordinates.
    size_mm : (width, height), optional
        One more area: a rectangle whose corner is the part's (0, 0).

    Raises
    ------
    BurnishError
        If a shape is invalid or nothing is left to clean. The message names the entity.
    """
    settings = settings or RegionSettings(
        locate="fixture", fixture_tolerance_mm=0, beam_tolerance_mm=0
    )
    entities = [
        create_entity(role, index, shape)
        for role in get_args(Role)
        for index, shape in enumerate(getattr(settings, role))
    ]
    if size_mm:
        entities.append(Entity("areas", "the area's corner", create_rectangle((0, 0), size_mm)))
    if settings.dxf:
        from burnish.cleaning.dxf import read_dxf  # Importing ezdxf is slow.

        entities += read_dxf(settings.dxf, settings)
    region = Region(tuple(entities), settings).apply_placement(Placement(origin_mm))
    _check_region(region)
    return region


def merge_tiles(tiles: Sequence[Rectangle]) -> BaseGeometry:
    """Return the union of `tiles`. Rounding errors leave no gap between neighbours."""
    return shapely.union_all(create_boxes(tiles, 1e-7)).simplify(1e-6)


def list_rings(geometry: BaseGeometry) -> list[list[Point]]:
    """Return the closed outer and inner rings of `geometry`, to be filled by the even-odd rule."""
    return [
        [(x, y) for x, y in shapely.get_coordinates(ring).round(3).tolist()]
        for polygon in list_polygons(geometry)
        for ring in shapely.get_rings(polygon)
    ]


def rasterize_geometry(geometry: BaseGeometry, view: Rectangle, shape: tuple[int, int]) -> Mask:
    """Return which pixel centres of an image of `view` are inside `geometry`.

    `shape` is (row_count, column_count). Columns run along +x and rows along +y.
    """
    row_count, column_count = shape
    row_mm, column_mm = view.height_mm / row_count, view.width_mm / column_count
    visible = geometry & create_rectangle(view[:2], view.size_mm)
    scanlines = Scanlines(view.y_mm + row_mm / 2, row_mm, row_count)
    rows, *ends_mm = scanlines.find_interior(extract_edges(visible))
    steps = np.zeros((row_count, column_count + 1), np.int8)
    for sign, end_mm in zip((1, -1), ends_mm, strict=True):
        columns = np.ceil((end_mm - view.x_mm) / column_mm - 0.5).astype(int)
        np.add.at(steps, (rows, columns.clip(0, column_count)), sign)
    return np.cumsum(steps[:, :-1], axis=1, dtype=np.int8) > 0


def create_boxes(tiles: Sequence[Rectangle], margin_mm: float) -> list[shapely.Polygon]:
    """Return a polygon for each of `tiles`, grown by `margin_mm`."""
    x, y, width, height = np.reshape(tiles, (-1, 4)).T
    right, top = x + width + margin_mm, y + height + margin_mm
    return list(shapely.box(x - margin_mm, y - margin_mm, right, top))


def _check_region(region: Region) -> None:
    if not region.list_entities("areas"):
        raise BurnishError(
            "the recipe has nothing to clean. Set size_mm or region.areas, "
            "or draw on layer CLEAN or SEAMS of region.dxf.",
            ReasonCode.INVALID_REGION,
        )
    # A shape far from the part usually has the beam's coordinates in place of the part's.
    is_outline_known = region.list_entities("outline") or (
        region.method == "outline" and not any(entity.is_seam for entity in region.entities)
    )
    limits_mm = {
        "areas": 0,
        "holes": 0,
        "keep_out": _MAX_KEEP_OUT_DISTANCE_MM + region.settings.overspray_mm,
    }
    shapely.prepare(region.outline)
    for entity in region.entities if is_outline_known else ():
        limit_mm = limits_mm.get(entity.role)
        if limit_mm is not None and not region.outline.dwithin(entity.geometry, limit_mm):
            raise BurnishError(
                f"{entity.label} is {region.outline.distance(entity.geometry):.1f} mm outside the "
                "part's outline. A shape's coordinates are relative to the recipe's origin_mm.",
                ReasonCode.INVALID_REGION,
            )
    if region.required.area < _MIN_AREA_MM2:
        raise BurnishError(
            "holes, keep-out zones and region.edge_margin_mm cover all of the areas.",
            ReasonCode.INVALID_REGION,
        )
