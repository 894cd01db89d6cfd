"""Divides a region into tiles whose rows follow the tracks of the beam."""

from collections.abc import Sequence
from itertools import compress, pairwise

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from burnish.cleaning.loop import Tile
from burnish.cleaning.regions import Region, create_boxes
from burnish.cleaning.ring_index import RingIndex
from burnish.cleaning.shapes import list_polygons
from burnish.cleaning.strokes import StrokePlanner
from burnish.cleaning.tiles import Rectangle, count_segments
from burnish.cleaning.tracks import plan_track_edges
from burnish.devices.gantry import Point
from burnish.errors import BurnishError

MAX_TILE_COUNT = 50_000
# Pixels near a part's edge are mixed with the table. This band, and the error of the edge's
# position, are not graded, up to a maximum.
_EDGE_BLUR_MM, _MAX_EDGE_BAND_MM = 0.15, 0.5
_MIN_TILE_AREA_MM2 = 0.25
# A graded surface stands for the edge band within this distance. Less than the area beyond it is
# the tip of a corner.
_MAX_UNGRADED_DISTANCE_MM, _MIN_NARROW_AREA_MM2 = 1.0, 1.0


def create_tiles(planner: StrokePlanner, field_mm: Point, is_coupon: bool = False) -> list[Tile]:
    """Return the tiles of at most `field_mm` that cover what must be clean, in serpentine order.

    With a scan head, a whole number of rows makes one track, which a single swath covers.
    Tracks differ in width, and so do their rows. A coupon has only the middle tile of each track,
    and its swaths do not overlap.
    """
    region = planner.region
    cells, patches = _split_bounds(planner, field_mm, is_coupon)
    graded = region.required
    band: BaseGeometry = shapely.Polygon()
    if _has_edge_band(region):
        interior = region.material.buffer(-get_edge_band_width(region))
        graded, band = graded & interior, graded - interior
    boxes = create_boxes(cells, 0)
    shapely.prepare(graded)
    is_whole = shapely.covers(graded, create_boxes(cells, -1e-6))
    shapely.prepare(band)
    graded_rings, band_rings, has_band = (
        RingIndex(graded),
        RingIndex(band),
        shapely.intersects(band, boxes),
    )
    tiles: list[Tile] = []
    for index, (cell, box, patch) in enumerate(zip(cells, boxes, patches, strict=True)):
        shape = None if is_whole[index] else graded_rings.select_near(box.bounds) & box
        if shape is None or shape.area >= _MIN_TILE_AREA_MM2:
            band_fraction = 0.0
            if shape is not None and has_band[index]:
                band_fraction = (band_rings.select_near(box.bounds) & box).area / shape.area
            tiles.append(Tile(len(tiles) + 1, cell, patch, shape, edge_band_fraction=band_fraction))
    if not tiles:
        raise BurnishError("the region is too narrow for the camera to grade.")
    mark_unreachable(tiles, planner)
    return tiles


def mark_unreachable(tiles: Sequence[Tile], planner: StrokePlanner) -> None:
    """Set `is_reachable` of each of `tiles`."""
    shapely.prepare(unreachable := planner.unreachable)
    overlaps = shapely.intersects(unreachable, create_boxes([tile.area for tile in tiles], 0))
    for tile, has_overlap in zip(tiles, overlaps, strict=True):
        tile.is_reachable = not has_overlap


def list_track_areas(planner: StrokePlanner, field_mm: Point) -> list[list[Rectangle]]:
    """Return the cells of each track that overlap what must be clean, without creating tiles."""
    cells, patches = _split_bounds(planner, field_mm, is_coupon=False)
    shapely.prepare(required := planner.region.required)
    tracks: dict[int, list[Rectangle]] = {}
    overlaps = shapely.intersects(required, create_boxes(cells, -1e-6))
    for cell, (track, _) in compress(zip(cells, patches, strict=True), overlaps):
        tracks.setdefault(track, []).append(cell)
    return [tracks[track] for track in sorted(tracks)]


def _split_bounds(
    planner: StrokePlanner, field_mm: Point, is_coupon: bool
) -> tuple[list[Rectangle], list[tuple[int, int]]]:
    """Return the cells of the region's bounds, in serpentine order, and the patch of each."""
    bounds, head = planner.region.bounds, planner.head
    axis = int(head.sweep_axis == "y" or not head.swath_mm)
    counts = list(map(count_segments, bounds.size_mm, field_mm, strict=True))
    if head.swath_mm and is_coupon:
        counts[axis] = max(int(bounds.size_mm[axis] // head.swath_mm), 1)
    if counts[0] * counts[1] > MAX_TILE_COUNT:
        raise BurnishError(
            f"cleaning.field_mm cuts the area into {counts[0] * counts[1]:,} tiles; "
            f"the limit is {MAX_TILE_COUNT:,}."
        )
    # The start and the size of the cells along each axis.
    spans = [_split_span(bounds[index], bounds.size_mm[index], counts[index]) for index in range(2)]
    tracks = list(range(counts[axis]))
    if head.swath_mm and is_coupon:
        side_mm = min(spans[axis][0][1], field_mm[axis], head.swath_mm)
        spans[axis] = [(start + (size - side_mm) / 2, side_mm) for start, size in spans[axis]]
    elif head.swath_mm:
        spans[axis], tracks = [], []
        for track, (start_mm, end_mm) in enumerate(pairwise(plan_track_edges(planner).tolist())):
            row_count = count_segments(end_mm - start_mm, field_mm[axis])
            spans[axis] += _split_span(start_mm, end_mm - start_mm, row_count)
            tracks += [track] * row_count
    cells, patches = [], []
    for row, (y_mm, height_mm) in enumerate(spans[1]):
        for column, (x_mm, width_mm) in list(enumerate(spans[0]))[:: -1 if row % 2 else 1]:
            cells.append(Rectangle(x_mm, y_mm, width_mm, height_mm))
            patches.append((tracks[row], column) if axis else (tracks[column], row))
    return cells, patches


def _split_span(start_mm: float, length_mm: float, count: int) -> list[tuple[float, float]]:
    size_mm = length_mm / count
    return [(start_mm + index * size_mm, size_mm) for index in range(count)]


def find_narrow_areas(region: Region) -> list[BaseGeometry]:
    """Return the parts of `region.required` that lie in the edge band, far from any graded area."""
    if not _has_edge_band(region):
        return []
    graded = region.required & region.material.buffer(-_MAX_EDGE_BAND_MM - 0.05, quad_segs=2)
    remainder = region.required - graded.buffer(_MAX_UNGRADED_DISTANCE_MM, quad_segs=2)
    return [polygon for polygon in list_polygons(remainder) if polygon.area >= _MIN_NARROW_AREA_MM2]


def get_edge_band_width(region: Region) -> float:
    """Return the width, in mm, of the band inside the part's edge that tiles leave out."""
    return min(_EDGE_BLUR_MM + region.uncertainty_mm, _MAX_EDGE_BAND_MM)


def compute_edge_band(region: Region) -> BaseGeometry:
    """Return the band of `region.required` that tiles leave out, mirrored about the part's edge.

    The outer half holds whatever the error of the edge's position puts there.
    """
    width_mm = get_edge_band_width(region)
    inner = region.required - region.material.buffer(-width_mm)
    return inner | (inner.buffer(width_mm, quad_segs=2) - region.material - region.keep_out)


def _has_edge_band(region: Region) -> bool:
    is_exact = region.settings.locate == "fixture" and not region.uncertainty_mm
    return not (is_exact and region.holes.is_empty)


def group_by_view(tiles: Sequence[Tile], field_mm: Point) -> list[tuple[Point, list[Tile]]]:
    """Return the centres of images of `field_mm`, in serpentine order, and the tiles in each."""
    if any(np.greater(tile.area.size_mm, field_mm).any() for tile in tiles):
        raise BurnishError("cleaning.overview.field_mm must be larger than cleaning.field_mm.")
    views = []
    for row, band in enumerate(_split_along_axis(tiles, 1, field_mm[1])):
        for group in _split_along_axis(band, 0, field_mm[0])[:: -1 if row % 2 else 1]:
            areas = np.array([tile.area for tile in group])
            low, high = areas[:, :2].min(axis=0), (areas[:, :2] + areas[:, 2:]).max(axis=0)
            x, y = ((low + high) / 2).tolist()
            views.append(((x, y), sorted(group, key=lambda tile: tile.number)))
    return views


def _split_along_axis(tiles: Sequence[Tile], axis: int, max_extent_mm: float) -> list[list[Tile]]:
    """Return the fewest groups of `tiles` that each span at most `max_extent_mm` along `axis`."""
    groups: list[list[Tile]] = []
    limit_mm = -np.inf
    for tile in sorted(tiles, key=lambda tile: tile.area[axis]):
        if tile.area[axis] + tile.area.size_mm[axis] > limit_mm:
            groups.append([])
            limit_mm = tile.area[axis] + max_extent_mm + 1e-9
        groups[-1].append(tile)
    return groups
