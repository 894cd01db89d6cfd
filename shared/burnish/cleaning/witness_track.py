"""Selects a witness track: a short stroke in rust, which shows a camera where the beam lands.

It is a piece of a planned pass where possible, so that no surface gets an extra dose. Only a border
in rust is visible, so a swath that has no end in rust is shifted sideways until it has.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from burnish.cleaning.presence import TileBlocks, compute_block_centres
from burnish.cleaning.shapes import Geometries, list_polygons
from burnish.cleaning.strokes import MIN_STROKE_MM, StrokePlanner
from burnish.cleaning.tiles import Rectangle
from burnish.devices.gantry import Line, Point
from burnish.dtypes import Floats, Mask

TRACK_MM = 3.0
MAX_SHIFT_MM = 5.0
_LINE_FRACTIONS = 0.1, 0.3, 0.5, 0.7, 0.9
_MAX_LINE_COUNT = 400
# Around a swath's end: the radius that includes its borders, and that which it half covers.
_BORDER_RADIUS_MM, _END_RADIUS_MM = 3.0, 2.0
_MIN_RUST_MM2 = 1.0
_DARKEST_WEIGHT = 0.6
_INNER_POSITIONS = np.linspace(-0.9, 0.9, 10).tolist()  # From the swath's centre, in half widths.
# A shifted swath adds a dose. Rust inside a swath bounds the error along the feed only.
_SHIFTED_WEIGHT, _INNER_WEIGHT = 0.3, 0.01
# Each is a sideways shift, the two points that the cameras view, and a weight.
_POINT_VARIANTS = [(0.0, 0.0, 0.0, 1.0)]
_SWATH_VARIANTS = [
    (0.0, -1.0, 1.0, 1.0),
    *((0.0, inner, inner, _INNER_WEIGHT) for inner in _INNER_POSITIONS),
    *(
        (inner + side, inner, inner + 2 * side, _SHIFTED_WEIGHT)
        for inner, side in product(_INNER_POSITIONS, (-1, 1))
    ),
]
_MIN_CLEARANCE_MM, _SAFE_CLEARANCE_MM = 0.1, 10.0  # Beyond the planner's clearance.


@dataclass(frozen=True)
class WitnessTrack:
    """The `lines` of path `path_index` within `box`, and the `footprint` of the spot.

    `box` is empty for a shifted or extended swath, which replaces no piece of the path.
    `ends_mm` are the ends of the swath, the rustier first. For a point beam, or if only the
    swath's interior has rust, they are one point twice. All are in the beam's coordinates.
    The scan showed `rust_mm2` of rust within 2 mm of the first end.
    """

    path_index: int
    box: BaseGeometry
    lines: list[Line]
    footprint: BaseGeometry
    ends_mm: tuple[Point, Point]
    rust_mm2: float

    def subtract_from(self, lines: Sequence[Line], beam_shift_mm: Point) -> list[Line]:
        """Return the rest of the path, from its gantry `lines`, which include `beam_shift_mm`."""
        box = shapely.transform(self.box, lambda points_mm: points_mm + beam_shift_mm)
        return _clip_lines(lines, box, shapely.difference)

    def list_view_areas(self, field_mm: Point) -> list[Rectangle]:
        """Return equal areas within a camera's field: the whole track, or else its two ends."""
        low_mm, high_mm = np.reshape(self.footprint.bounds, (2, 2))
        width_mm, height_mm = np.minimum(high_mm - low_mm + 2 * MAX_SHIFT_MM, field_mm).tolist()
        x_mm, y_mm = np.mean(self.ends_mm, axis=0).tolist()
        is_whole = np.all(np.ptp(self.ends_mm, axis=0) + TRACK_MM <= field_mm)
        centres_mm = [(x_mm, y_mm)] if is_whole else dict.fromkeys(self.ends_mm)
        return [Rectangle.from_centre(centre_mm, (width_mm, height_mm)) for centre_mm in centres_mm]


def select_witness_track(
    planner: StrokePlanner,
    paths: Sequence[Sequence[Line]],
    tiles: Sequence[TileBlocks],
    is_viewable: Callable[[Floats], Mask],
    earlier_tracks: Sequence[WitnessTrack] = (),
    darknesses: Sequence[float] = (),
) -> WitnessTrack | None:
    """Return the track along `paths` with the most rust at its borders, far from the obstacles.

    `is_viewable` tells which points, of shape (..., 2), the cameras can reach. The result is None
    if no line clear of the obstacles has rust beside it that `earlier_tracks` did not reach. Light
    rust shows a border most exactly, so `darknesses`, one for each of `tiles`, lower the score.
    """
    path_indices = np.repeat(np.arange(len(paths)), [len(path) for path in paths])
    lines = np.reshape([line for path in paths for line in path], (-1, 2, 2))
    head, is_long = planner.head, np.hypot(*(lines[:, 1] - lines[:, 0]).T) >= 1.5 * TRACK_MM
    # Along a slanted edge every swath may be short. The track then extends one.
    indices = np.flatnonzero(is_long | bool(head.swath_mm and not is_long.any()))
    if not (len(indices) and tiles):
        return None
    indices = indices[:: len(indices) // _MAX_LINE_COUNT + 1]
    half_swath_mm = np.eye(2)[int(head.sweep_axis == "y")] * head.swath_mm / 2
    variants = _SWATH_VARIANTS if head.swath_mm else _POINT_VARIANTS
    rows = np.array([(i, f, *v) for i, f, v in product(indices, _LINE_FRACTIONS, variants)])
    indices, fractions, weights = rows[:, 0].astype(int), rows[:, 1], rows[:, 5]
    shifts_mm, view_offsets_mm = rows[:, 2:3] * half_swath_mm, rows[:, 3:5, None] * half_swath_mm
    starts_mm, steps_mm = lines[indices, 0], lines[indices, 1] - lines[indices, 0]
    half_fractions = TRACK_MM / 2 / np.hypot(*steps_mm.T)
    fractions = np.clip(fractions, half_fractions, 1 - half_fractions)
    centres_mm = starts_mm + fractions[:, None] * steps_mm
    views_mm = centres_mm[:, None] + view_offsets_mm
    rust_mm2 = _measure_rust_around(views_mm, tiles, _BORDER_RADIUS_MM)
    scores = (rust_mm2 * _weigh_by_darkness(views_mm, tiles, darknesses)).sum(axis=1) ** 2
    scores *= weights
    scores *= (rust_mm2.max(axis=1) >= _MIN_RUST_MM2) & is_viewable(views_mm).all(axis=1)

    candidates = np.flatnonzero(scores)
    half_steps_mm = (half_fractions[:, None] * steps_mm)[candidates, None] * [[-1], [1]]
    strokes_mm = (centres_mm + shifts_mm)[candidates, None] + half_steps_mm
    swaths = planner.list_swaths(strokes_mm)
    clearances_mm = _measure_clearances(planner, swaths)
    # The track precedes the verification, so it must tolerate an error of one spot diameter.
    is_clear = clearances_mm + planner.region.settings.beam_tolerance_mm >= head.spot_mm
    scores = scores[candidates] * clearances_mm * is_clear
    is_planned = is_long[indices] & ~shifts_mm.any(axis=1)
    scores *= is_planned[candidates] | planner.permits_strokes(strokes_mm)
    for earlier in earlier_tracks:
        scores *= ~shapely.dwithin(earlier.footprint, swaths, TRACK_MM)
    if not scores.any():
        return None
    best = candidates[scores.argmax()]
    path_index = int(path_indices[indices[best]])
    box = shapely.box(*centres_mm[best] - TRACK_MM / 2, *centres_mm[best] + TRACK_MM / 2)
    pieces = _clip_lines(paths[path_index], box, shapely.intersection)
    if not is_planned[best]:
        (x0, y0), (x1, y1) = strokes_mm[scores.argmax()].tolist()
        box, pieces = shapely.Polygon(), [((x0, y0), (x1, y1))]
    (x0, y0), (x1, y1) = views_mm[best, np.argsort(-rust_mm2[best])].tolist()
    footprint = planner.compute_footprint(pieces)
    ends_mm = (x0, y0), (x1, y1)
    (end_mm2,) = _measure_rust_around(np.array(ends_mm[:1]), tiles, _END_RADIUS_MM).tolist()
    return WitnessTrack(path_index, box, pieces, footprint, ends_mm, end_mm2)


def _measure_rust_around(
    points_mm: Floats, tiles: Sequence[TileBlocks], radius_mm: float
) -> Floats:
    """Return the rusty area, in mm², within `radius_mm` of `points_mm` (..., 2)."""
    from scipy.spatial import KDTree  # It is slow to import.

    blocks = KDTree(np.vstack([compute_block_centres(tile.area) for tile in tiles]))
    fractions = np.array([tile.latest.rust_fractions for tile in tiles])
    block_mm2 = np.array([[math.prod(tile.area.size_mm)] for tile in tiles]) / fractions.shape[1]
    points = KDTree(points_mm.reshape(-1, 2))
    pairs = points.sparse_distance_matrix(blocks, radius_mm, output_type="ndarray")
    sums_mm2 = np.bincount(pairs["i"], (fractions * block_mm2).ravel()[pairs["j"]], points.n)
    return sums_mm2.reshape(points_mm.shape[:-1])


def _weigh_by_darkness(
    points_mm: Floats, tiles: Sequence[TileBlocks], darknesses: Sequence[float]
) -> Floats | float:
    """Return a weight from 1 down to `_DARKEST_WEIGHT`, by the rank of each point's tile."""
    from scipy.spatial import KDTree

    if not darknesses:
        return 1.0
    _, indices = KDTree([tile.area.centre_mm for tile in tiles]).query(points_mm)
    ranks = np.searchsorted(np.sort(darknesses), darknesses) / len(darknesses)
    return np.asarray(_DARKEST_WEIGHT ** ranks[indices])


def _measure_clearances(planner: StrokePlanner, swaths: Geometries) -> Floats:
    """Return by how far, in mm, each swath could land off before it breaches the clearance."""
    tree = shapely.STRtree(list_polygons(planner.exclusion_zone))
    (indices, _), distances_mm = tree.query_nearest(swaths, _SAFE_CLEARANCE_MM, True)
    clearances_mm = np.full(len(swaths), _SAFE_CLEARANCE_MM)
    clearances_mm[indices] = np.maximum(distances_mm, _MIN_CLEARANCE_MM)
    return clearances_mm


def _clip_lines(
    lines: Sequence[Line],
    box: BaseGeometry,
    operation: Callable[[BaseGeometry, BaseGeometry], BaseGeometry],
) -> list[Line]:
    """Return the pieces that `operation` leaves of `lines`, in the same order and direction."""
    pieces: list[Line] = []
    for start_mm, end_mm in lines:
        line = shapely.LineString([start_mm, end_mm])
        parts = [p for p in shapely.get_parts(operation(line, box)) if p.length >= MIN_STROKE_MM]
        ends_mm = [(x, y) for part in parts for x, y in (part.coords[0], part.coords[-1])]
        ends_mm.sort(key=lambda point_mm: math.dist(point_mm, start_mm))
        pieces += zip(ends_mm[::2], ends_mm[1::2], strict=True)
    return pieces
