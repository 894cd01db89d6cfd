"""Plans long strokes over a region, for a point beam or a line scan head."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from burnish.cleaning.edge_strokes import fill_gaps
from burnish.cleaning.error_box import ErrorBox
from burnish.cleaning.placement import rotate_points
from burnish.cleaning.regions import Region, merge_tiles
from burnish.cleaning.ring_index import RingIndex
from burnish.cleaning.scanlines import (
    Intervals,
    Scanlines,
    extract_edges,
    intersect_intervals,
    merge_intervals,
    sort_edge_ends,
    subtract_intervals,
)
from burnish.cleaning.shapes import CHORD_TOLERANCE_MM, Geometries, grow_geometry, list_polygons
from burnish.cleaning.stroke_order import link_strokes, order_chains
from burnish.cleaning.tiles import Rectangle, count_segments
from burnish.devices.gantry import Line, Point
from burnish.devices.paths import compute_run_in_mm
from burnish.devices.settings import GantrySettings
from burnish.dtypes import Floats, Mask
from burnish.errors import BurnishError

# A circle of 1.5 times the 1/e² diameter holds 99% of a Gaussian beam's power.
FOOTPRINT_RADIUS_PER_SPOT = 0.75
MIN_STROKE_MM = 0.05
MAX_TRACK_COUNT = 100_000
_EPSILON_MM = 1e-4
_MIN_STEP_MM = 0.25
# Another hatch direction replaces x only if it saves a fifth of the tracks.
_TURN_THRESHOLD = 0.8


@dataclass(frozen=True)
class Head:
    """The beam's footprint: a spot of diameter `spot_mm`, whose centre sweeps over `swath_mm`.

    A point beam has no swath. A scan head sweeps along `sweep_axis`, and is fed along the other.
    """

    spot_mm: float
    swath_mm: float = 0.0
    sweep_axis: Literal["x", "y"] = "y"

    @property
    def step_mm(self) -> float:
        """The size of the steps with which strokes follow a curved or slanted edge."""
        return max(self.spot_mm / 2, _MIN_STEP_MM)


class StrokePlanner:
    """Plans the passes over one placed region.

    The centre of the spot keeps `clearance_mm` from every hole and keep-out zone, over the whole
    swath. That is the footprint's radius plus the region's uncertainty and `beam_tolerance_mm`.
    `error_box` replaces that tolerance in each direction in which it is larger.

    Parameters
    ----------
    region : Region
        The part at its actual position.
    head : Head
        The beam's footprint.
    gantry : GantrySettings
        The travel and acceleration limits.
    max_feed_mm_s : float
        The highest gantry speed along a stroke, which sets the run-in that must fit the travel.
    beam_shift_mm : (x, y), default (0, 0)
        A correction that is added to every gantry position.
    error_box : ErrorBox, optional
        Measured bounds on the beam's position error.
    """

    def __init__(
        self,
        region: Region,
        head: Head,
        gantry: GantrySettings,
        max_feed_mm_s: float,
        beam_shift_mm: Point = (0, 0),
        error_box: ErrorBox | None = None,
    ) -> None:
        self.region, self.head = region, head
        self._travel_mm, self._beam_shift_mm = gantry.travel_mm, beam_shift_mm
        self._run_in_mm = compute_run_in_mm(max_feed_mm_s, gantry)
        error_mm = region.uncertainty_mm + region.settings.beam_tolerance_mm
        # Both the obstacle and its buffer are approximated by chords.
        self.clearance_mm = (
            FOOTPRINT_RADIUS_PER_SPOT * head.spot_mm + error_mm + 3 * CHORD_TOLERANCE_MM
        )
        # The dose falls to half at a stroke's end, so strokes overrun the region's outer edge.
        self.overrun_mm = head.spot_mm / 2 + error_mm
        self._area = region.area & region.outline
        limit_mm = self.overrun_mm + region.settings.overspray_mm + 10 * _EPSILON_MM
        self.exclusion_zone = grow_geometry(region.obstacles, self.clearance_mm)
        if error_box:
            self.exclusion_zone |= grow_geometry(
                error_box.find_positions_hitting(region.obstacles),
                self.clearance_mm - region.settings.beam_tolerance_mm,
            )
        self._permitted = _grow_square(self._area, limit_mm) - self.exclusion_zone
        self._frames: dict[float, _HatchFrame] = {}  # By hatch angle.

    def plan_strokes(
        self,
        tiles: Sequence[Rectangle] | None,
        spacing_mm: float,
        pass_index: int = 0,
        start_mm: Point = (0, 0),
    ) -> list[Line]:
        """Return the gantry's lines for one pass, in running order.

        Parameters
        ----------
        tiles : sequence of Rectangle, or None
            The tiles that share this pass's settings. None selects the whole region.
        spacing_mm : float
            The maximum distance between the lines of a point beam. A scan head ignores it.
        pass_index : int, default 0
            The number of earlier passes. A point beam's hatch turns by 90 degrees on each pass
            and is offset on every second one. A scan head's tracks are offset on each pass.
        start_mm : (x, y), default (0, 0)
            The gantry's position before the pass.
        """
        head = self.head
        if not head.swath_mm and not 0 < spacing_mm <= head.spot_mm + 1e-9:
            raise BurnishError(
                f"spacing_mm is {spacing_mm:g}, but it must be positive and at most the spot's "
                f"diameter, {head.spot_mm:g} mm, or stripes remain between the lines."
            )
        turn_count, offset_index = (0, pass_index) if head.swath_mm else divmod(pass_index, 2)[::-1]
        angle_deg = (self._first_angle_deg + 90 * turn_count) % 180
        selected = self._area if tiles is None else self._area & merge_tiles(tiles)
        selected = shapely.MultiPolygon(list_polygons(selected))
        selected |= self._compute_overrun(selected)
        if angle_deg not in self._frames:
            self._frames[angle_deg] = _HatchFrame(
                head,
                RingIndex(_rotate_geometry(self._permitted, -angle_deg)),
                extract_edges(self._compute_travel(angle_deg)),
                RingIndex(_rotate_geometry(self.region.required, -angle_deg)),
            )
        frame = self._frames[angle_deg]
        chains = [
            chain
            for patch in _split_patches(_rotate_geometry(selected, -angle_deg), head.swath_mm)
            for chain in frame.plan_patch(patch, head.swath_mm or spacing_mm, offset_index)
        ]
        start = rotate_points(np.subtract(start_mm, self._beam_shift_mm), -angle_deg)
        strokes = rotate_points(order_chains(chains, start), angle_deg) + self._beam_shift_mm
        return [((x0, y0), (x1, y1)) for x0, y0, x1, y1 in strokes.reshape(-1, 4).tolist()]

    @cached_property
    def unreachable(self) -> BaseGeometry:
        """The part of `region.required` over which the centre of the spot cannot pass."""
        if self.head.swath_mm:
            reached = self._sweep_lines(self.plan_strokes(None, self.head.spot_mm))
        else:
            angle_deg = self._first_angle_deg
            reached = self._permitted & _rotate_geometry(self._compute_travel(angle_deg), angle_deg)
        remainder = list_polygons(self.region.required - reached)
        return shapely.MultiPolygon(
            [polygon for polygon in remainder if polygon.area > 10 * _EPSILON_MM * polygon.length]
        )

    def compute_footprint(self, lines: Sequence[Line]) -> BaseGeometry:
        """Return the surface under the spot along the gantry's `lines`."""
        if self.head.swath_mm:
            return grow_geometry(self._sweep_lines(lines), self.head.spot_mm / 2)
        return shapely.union_all(shapely.buffer(self._create_strokes(lines), self.head.spot_mm / 2))

    def list_swaths(self, lines: Sequence[Line] | Floats) -> Geometries:
        """Return the surface that the centre of the spot passes along each of `lines`."""
        strokes = self._create_strokes(lines)
        return np.asarray(shapely.buffer(strokes, self.head.swath_mm / 2 + 1e-7, cap_style="flat"))

    def permits_strokes(self, lines: Sequence[Line] | Floats) -> Mask:
        """Return which `lines` keep the clearance and the overspray limit, within the travel."""
        ends_mm = np.reshape(lines, (-1, 2, 2))
        is_in_travel = np.all((ends_mm >= 0) & (ends_mm <= self._travel_mm), axis=(1, 2))
        shapely.prepare(self._permitted)
        return np.asarray(is_in_travel & shapely.covers(self._permitted, self.list_swaths(lines)))

    def _create_strokes(self, lines: Sequence[Line] | Floats) -> Geometries:
        """Return the gantry's `lines` as line strings in the beam's coordinates."""
        return np.asarray(shapely.linestrings(np.reshape(lines, (-1, 2, 2)) - self._beam_shift_mm))

    def _compute_overrun(self, selected: BaseGeometry) -> BaseGeometry:
        """Return the band beyond the region's outer edge that the strokes for `selected` cover."""
        distance_mm = self.overrun_mm
        band = _grow_square(selected, distance_mm) - _grow_square(self._area, -1e-6)
        if not self.head.swath_mm or band.is_empty:
            return band
        # Beside other tiles, the band would extend a swath over them. Erosion discards slivers.
        others = (self._area & _grow_square(selected, 3 * distance_mm)) - selected
        return band - _grow_square(_grow_square(others, -distance_mm / 2), 1.6 * distance_mm)

    def _sweep_lines(self, lines: Sequence[Line]) -> BaseGeometry:
        return shapely.union_all(self.list_swaths(lines))

    @cached_property
    def _first_angle_deg(self) -> float:
        if self.head.swath_mm:
            return 0.0 if self.head.sweep_axis == "y" else 90.0
        corners = shapely.get_coordinates(shapely.oriented_envelope(self._area))
        sides = np.diff(corners[:3], axis=0)
        dx, dy = sides[np.hypot(*sides.T).argmax()]
        angle_deg = math.degrees(math.atan2(dy, dx)) % 180
        is_shorter = np.hypot(*sides.T).min() < _TURN_THRESHOLD * self.region.bounds.height_mm
        return angle_deg if is_shorter else 0.0

    def _compute_travel(self, angle_deg: float) -> BaseGeometry:
        """Return where a stroke's run-in and run-out fit the travel, in the hatch's frame."""
        direction = rotate_points(np.array([1.0, 0.0]), angle_deg)
        margin_mm = np.abs(direction) * self._run_in_mm + _EPSILON_MM
        low = margin_mm - self._beam_shift_mm
        high = np.subtract(self._travel_mm, margin_mm) - self._beam_shift_mm
        travel = shapely.box(*low, *high) if all(low < high) else shapely.Polygon()
        return _rotate_geometry(travel, -angle_deg)


@dataclass(frozen=True)
class _HatchFrame:
    """Three areas, rotated so that strokes run along x."""

    head: Head
    permitted: RingIndex
    travel_edges: Floats
    required: RingIndex

    def plan_patch(self, patch: BaseGeometry, pitch_mm: float, offset_index: int) -> list[Floats]:
        """Return chains of strokes that cover `patch`, with tracks at most `pitch_mm` apart."""
        tracks = self._create_tracks(patch, pitch_mm, offset_index)
        half_swath_mm, patch_edges = self.head.swath_mm / 2, extract_edges(patch)
        permitted_edges = self._extract_near(self.permitted, patch)
        permitted = intersect_intervals(
            tracks.find_contained(permitted_edges, half_swath_mm + _EPSILON_MM / 2),
            tracks.find_interior(self.travel_edges),
        )
        needed = tracks.find_touched(patch_edges, (half_swath_mm or tracks.pitch / 2) - _EPSILON_MM)
        intervals = intersect_intervals(permitted, needed)
        intervals = intervals.select_where(intervals.ends - intervals.starts >= MIN_STROKE_MM)
        heights = tracks.get_heights(intervals.rows)
        strokes = np.column_stack([intervals.starts, heights, intervals.ends, heights])
        strokes = strokes.reshape(-1, 2, 2)
        # Finer steps are slower, but a repeat must reach what the first pass left beside a curve.
        step_mm = self.head.step_mm / (2 if offset_index and self.head.swath_mm else 1)
        edge_strokes = self._plan_edges(patch, patch_edges, permitted_edges, strokes, step_mm)
        return [strokes[chain] for chain in link_strokes(intervals)] + list(edge_strokes[:, None])

    def _extract_near(self, area: RingIndex, patch: BaseGeometry) -> Floats:
        """Return edges that describe `area` wherever a stroke that touches `patch` can lie."""
        margin_mm = self.head.swath_mm + 2 * (self.head.spot_mm + self.head.step_mm)
        return extract_edges(area.select_near(patch.bounds + np.repeat((-margin_mm, margin_mm), 2)))

    def _create_tracks(self, patch: BaseGeometry, pitch_mm: float, offset_index: int) -> Scanlines:
        _, bottom, _, top = patch.bounds
        # A sliver under the edge of the spot does not justify another swath.
        sliver_mm = self.head.spot_mm / 4 if self.head.swath_mm else _EPSILON_MM
        count = count_segments(top - bottom - sliver_mm, pitch_mm)
        if count > MAX_TRACK_COUNT:
            raise BurnishError(
                f"a pitch of {pitch_mm:g} mm needs {count:,} tracks; "
                f"the limit is {MAX_TRACK_COUNT:,}."
            )
        # The van der Corput sequence 0, 1/2, 1/4, 3/4 bisects the gaps of the earlier passes.
        bits = f"{offset_index:b}"
        phase = int(bits[::-1], 2) / 2 ** len(bits)
        if not self.head.swath_mm:
            pitch_mm = (top - bottom) / count
            return Scanlines(bottom + ((0.5 + phase) % 1 or 1e-3) * pitch_mm, pitch_mm, count)
        if count == 1:
            return Scanlines((bottom + top) / 2, pitch_mm, 1)
        # Swaths abut, because an overlap doubles the dose. `_plan_edges` covers any remainder.
        return Scanlines(bottom + (0.5 + phase) * pitch_mm, pitch_mm, count)

    def _plan_edges(
        self,
        patch: BaseGeometry,
        patch_edges: Floats,
        permitted_edges: Floats,
        strokes: Floats,
        step_mm: float,
    ) -> Floats:
        """Return strokes for the reachable parts of `patch` that `strokes` leave uncovered."""
        left, _, right, _ = patch.bounds
        count = count_segments(right - left, step_mm)
        width_mm = (right - left) / count
        if width_mm < MIN_STROKE_MM:
            return np.empty((0, 2, 2))
        columns = Scanlines(left + width_mm / 2, width_mm, count)
        half_swath_mm, radius_mm = self.head.swath_mm / 2, self.head.spot_mm / 2
        free, travel = (
            columns.find_contained(_transpose_edges(edges), width_mm / 2 + _EPSILON_MM / 2)
            for edges in (permitted_edges, self.travel_edges)
        )
        permitted = intersect_intervals(free.grow_by(-half_swath_mm - _EPSILON_MM), travel)
        needed = columns.find_contained(_transpose_edges(patch_edges), width_mm / 2 - _EPSILON_MM)
        if not half_swath_mm:
            needed = intersect_intervals(needed, permitted)
        else:  # An edge margin does not justify a swath that exposes other tiles again.
            required_edges = _transpose_edges(self._extract_near(self.required, patch))
            required = columns.find_touched(required_edges, width_mm / 2)
            needed = intersect_intervals(needed, merge_intervals(required.grow_by(radius_mm / 2)))
        gaps = self._subtract_strokes(needed, strokes, columns)
        gaps = gaps.select_where(gaps.ends - gaps.starts > radius_mm / (2 if half_swath_mm else 10))
        return fill_gaps(gaps, permitted, columns, half_swath_mm or radius_mm)

    def _subtract_strokes(
        self, needed: Intervals, strokes: Floats, columns: Scanlines
    ) -> Intervals:
        half_width_mm = (self.head.swath_mm or self.head.spot_mm) / 2
        # A swath must cover a column's full width. A round spot reaches beyond its stroke's end.
        extension_mm = 2 * _EPSILON_MM - columns.pitch / 2 if self.head.swath_mm else half_width_mm
        strokes = strokes[strokes[:, 1, 0] - strokes[:, 0, 0] + 2 * extension_mm > 0]
        if len(strokes) and not self.head.swath_mm:
            # Tracks much denser than the spot are redundant here, and would only cost memory.
            _, track_indices = np.unique(strokes[:, 0, 1], return_inverse=True)
            stride = int(half_width_mm * (track_indices.max() + 1) / (np.ptp(strokes[..., 1]) + 1))
            strokes = strokes[track_indices % max(stride, 1) == 0]
        for batch in _split_batches(strokes, columns.count):
            extended = batch + np.array([[-extension_mm, 0], [extension_mm, 0]])
            covered = columns.find_crossings(_transpose_edges(extended))
            needed = subtract_intervals(needed, covered.grow_by(half_width_mm + 1e-9))
        return needed


def _split_batches(strokes: Floats, column_count: int) -> Iterator[Floats]:
    size = max(200_000 // column_count, 1)
    return (strokes[start : start + size] for start in range(0, len(strokes), size))


def _split_patches(selected: BaseGeometry, swath_mm: float) -> list[BaseGeometry]:
    """Return the parts of `selected` that get their own tracks: those that no swath can join."""
    polygons = np.array(list_polygons(selected), object)
    if not swath_mm or len(polygons) < 2:
        return list(polygons)
    left, bottom, right, top = shapely.bounds(polygons).T
    extents = shapely.box(left + 0.01, bottom - swath_mm / 2, right - 0.01, top + swath_mm / 2)
    clusters = list_polygons(shapely.union_all(extents))
    tree = shapely.STRtree(extents)
    return [shapely.MultiPolygon(polygons[tree.query(item, "intersects")]) for item in clusters]


def _transpose_edges(edges: Floats) -> Floats:
    return sort_edge_ends(edges[..., ::-1])


def _rotate_geometry(geometry: BaseGeometry, angle_deg: float) -> BaseGeometry:
    return shapely.transform(geometry, lambda points: rotate_points(points, angle_deg))


def _grow_square(geometry: BaseGeometry, distance_mm: float) -> BaseGeometry:
    """Buffer with mitred corners, so that a rectangle remains one."""
    return geometry.buffer(distance_mm, join_style="mitre", mitre_limit=1.5)
