"""A cleaning job's motion plan, validated against the machine's limits before any motion."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np
import shapely

from burnish.cleaning.choosing import MIN_TRIAL_COUNT, Chooser, Goal, learn
from burnish.cleaning.error_box import ErrorBox
from burnish.cleaning.landmarks import plan_views
from burnish.cleaning.layout import create_tiles, group_by_view
from burnish.cleaning.loop import Tile
from burnish.cleaning.parameters import ParameterBounds, PassParameters
from burnish.cleaning.placement import Placement
from burnish.cleaning.regions import Region, build_region, merge_tiles
from burnish.cleaning.settings import CleaningSettings
from burnish.cleaning.shapes import Entity
from burnish.cleaning.strokes import StrokePlanner
from burnish.cleaning.tiles import Rectangle
from burnish.cleaning.trials import Trial
from burnish.config.cell import Cell
from burnish.config.cleaning import CleaningRecipe
from burnish.config.machine import GantrySettings
from burnish.devices.gantry import Point
from burnish.devices.paths import check_lines
from burnish.dtypes import Floats, Mask
from burnish.errors import BurnishError
from burnish.reasons import ReasonCode
from burnish_services.cell_types.cleaning.bounds import resolve_bounds, resolve_head
from burnish_services.cell_types.cleaning.cameras import MountedCamera

_TABLE_CLEARANCE_MM = 20  # A part may be this much larger than its area.
# The job and the services exchange messages, and start a scan head's mirror, before each path.
PATH_SETUP_S = 0.3


@dataclass(frozen=True)
class Plan:
    """A recipe's tiles and camera stops. Laser parameters are chosen later, within `window`."""

    cell: Cell
    recipe: CleaningRecipe
    placement: Placement
    planner: StrokePlanner
    layout: list[Tile]
    window: ParameterBounds
    close_up: MountedCamera
    overview: MountedCamera | None
    error_box: ErrorBox | None = None  # From the camera check.

    @classmethod
    def from_recipe(cls, cell: Cell, recipe: CleaningRecipe) -> Self:
        """Plan `recipe`. Raise BurnishError if any possible move or parameter exceeds a limit."""
        station, gantry = cell.need("cleaning", cell.cleaning), cell.need("gantry", cell.gantry)
        is_geometry_used = bool(recipe.region or station.overview)
        close_up = MountedCamera.from_settings(cell, "cleaning", station, is_geometry_used)
        overview = (
            MountedCamera.from_settings(
                cell, "cleaning.overview", station.overview, is_geometry_used
            )
            if station.overview
            else None
        )
        if (recipe.has_surface_limits or recipe.ra_positions_mm) and not cell.roughness:
            raise BurnishError("measuring Ra or finish needs a [roughness] section")
        window = resolve_bounds(cell, recipe)
        region = build_region(recipe.region, recipe.origin_mm, recipe.size_mm)
        planner = _create_planner(cell, recipe, region, window, (0, 0))
        layout = create_tiles(planner, close_up.field_mm, recipe.coupon)
        if recipe.coupon and len(layout) < 2 * MIN_TRIAL_COUNT:
            raise BurnishError(
                f"a coupon needs {2 * MIN_TRIAL_COUNT} patches of cleaning.field_mm"
                f"{' and scan_head.width_mm' if cell.scan_head else ''} "
                f"(64 are better), and size_mm holds {len(layout)}."
            )
        plan = cls(cell, recipe, Placement(), planner, layout, window, close_up, overview)
        plan._check_stops(gantry, is_located=False)
        return plan

    def apply_placement(self, placement: Placement) -> Self:
        """Return this nominal plan for a part at `placement`, without reading its files again."""
        planner = self.create_placed_planner(placement)
        layout = create_tiles(planner, self.close_up.field_mm, self.recipe.coupon)
        plan = replace(self, placement=placement, planner=planner, layout=layout)
        plan._check_stops(self.gantry, is_located=True)
        return plan

    def create_placed_planner(self, placement: Placement) -> StrokePlanner:
        """Return this nominal plan's planner for a part at `placement`."""
        region = self.region.apply_placement(placement)
        return _create_planner(self.cell, self.recipe, region, self.window, (0, 0))

    def apply_error_box(self, error_box: ErrorBox) -> Self:
        """Return this plan, with the same tiles, and with a clearance that covers `error_box`."""
        plan = replace(self, error_box=error_box)
        return replace(plan, planner=plan.create_planner((0, 0)))

    @property
    def station(self) -> CleaningSettings:
        return self.cell.need("cleaning", self.cell.cleaning)

    @property
    def gantry(self) -> GantrySettings:
        return self.cell.need("gantry", self.cell.gantry)

    @property
    def region(self) -> Region:
        return self.planner.region

    @property
    def tiles(self) -> list[Rectangle]:
        return [tile.area for tile in self.layout]

    @property
    def goal(self) -> Goal:
        max_rust_fraction = getattr(self.station.grades, self.recipe.grade.lower())
        return Goal(max_rust_fraction, self.recipe.confidence)

    @property
    def first_spacing_limit_mm(self) -> float:
        """The exclusive upper limit of the spacing on a tile's first pass."""
        return (self.recipe.max_first_spacing_mm or np.inf) + 1e-9

    @property
    def survey_camera(self) -> MountedCamera:
        """The camera that locates the part and captures every tile."""
        return self.overview or self.close_up

    @property
    def table_mm(self) -> Point:
        """`empty_table_mm`, or else the view from a corner of the travel clear of the part."""
        part_bounds = (self.region.outline | self.region.area).bounds
        low, high = np.reshape(part_bounds, (2, 2))

        def compute_clearance_mm(point_mm: Point) -> float:
            half_sizes_mm = (high - low + self.close_up.field_mm) / 2
            return float(np.max(np.abs(point_mm - (low + high) / 2) - half_sizes_mm))

        if point_mm := self.station.empty_table_mm:
            if compute_clearance_mm(point_mm) < 0:
                raise BurnishError(
                    f"the camera's field at cleaning.empty_table_mm ({point_mm[0]:g}, "
                    f"{point_mm[1]:g}) overlaps the recipe's area. Choose a point that no part "
                    "covers."
                )
            return point_mm
        offset_x, offset_y = self.survey_camera.offset_mm
        # 1 mm inside the travel, so that rounding cannot put the stop outside it.
        corners_mm = product(*((1, travel_mm - 1) for travel_mm in self.gantry.travel_mm))
        views_mm = [(x + offset_x, y + offset_y) for x, y in corners_mm]
        return max(views_mm, key=lambda view: min(compute_clearance_mm(view), _TABLE_CLEARANCE_MM))

    def create_planner(self, shift_mm: Point, protected: Sequence[Rectangle] = ()) -> StrokePlanner:
        """Return a planner that adds an alignment's `shift_mm`, and keeps out of `protected`."""
        region = self.region
        if protected:
            entity = Entity("keep_out", "damaged or unreadable tiles", merge_tiles(protected))
            region = replace(region, entities=(*region.entities, entity))
        return _create_planner(
            self.cell, self.recipe, region, self.window, shift_mm, self.error_box
        )

    def fit_chooser(self, trials: Sequence[Trial], part_trials: Sequence[Trial] = ()) -> Chooser:
        height_mm = None if self.cell.scan_head else self.layout[0].area.height_mm
        return learn(trials, self.goal, self.window, self.recipe.method, height_mm, part_trials)

    def get_feed_mm_s(self, settings: PassParameters) -> float:
        """Return the gantry's speed along a stroke."""
        head = self.cell.scan_head
        return head.compute_feed_mm_s(settings.spacing_mm) if head else settings.speed_mm_s

    @cached_property
    def locating_views_mm(self) -> list[Point]:
        return plan_views(self.region, self.survey_camera.field_mm)

    def group_by_view(self, tiles: Sequence[Tile]) -> list[tuple[Point, list[Tile]]]:
        """Return the centre of each image of the survey camera, and which of `tiles` it shows."""
        if self.overview:
            return group_by_view(tiles, self.overview.field_mm)
        return [(tile.area.centre_mm, [tile]) for tile in tiles]

    def list_ra_views(self) -> list[tuple[Point, list[int]]]:
        """Return the centre of each Ra image, and the numbers of the tiles that must be clean."""
        if not self.cell.roughness or self.recipe.coupon:
            return []
        field_mm = np.array(self.close_up.field_mm)
        required = self.region.required.buffer(1e-3)
        shapely.prepare(required)

        def is_inside(centres_mm: Floats) -> Mask:
            low_mm, high_mm = (centres_mm - field_mm / 2).T, (centres_mm + field_mm / 2).T
            return np.asarray(shapely.covers(required, shapely.box(*low_mm, *high_mm)))

        if not (positions_mm := self.recipe.ra_positions_mm):
            centres_mm = self._clamp_views(np.array([tile.centre_mm for tile in self.tiles]))
            indices = np.flatnonzero(is_inside(centres_mm) | (not self.recipe.region))
            return [
                ((x, y), [self.layout[index].number])
                for index, (x, y) in zip(indices, centres_mm[indices].tolist(), strict=True)
            ]
        views, tile_centres_mm = [], np.array([tile.centre_mm for tile in self.tiles])
        reaches_mm = (field_mm + np.array([tile.size_mm for tile in self.tiles])) / 2
        for position_mm in positions_mm:
            x, y = self.placement.transform_points(np.add(position_mm, self.recipe.origin_mm))
            is_shown = np.abs(tile_centres_mm - (x, y)) < reaches_mm
            views.append(
                ((float(x), float(y)), (np.flatnonzero(is_shown.all(axis=1)) + 1).tolist())
            )
            if self.placement == Placement() and not is_inside(np.array((x, y))):
                raise BurnishError(
                    f"the camera's field at ra_positions_mm ({position_mm[0]:g}, "
                    f"{position_mm[1]:g}) is not entirely on the area to clean.",
                    ReasonCode.INVALID_REGION,
                )
        return views

    def _clamp_views(self, centres_mm: Floats) -> Floats:
        """Return the nearest points to `centres_mm` whose frames are in the region's bounds."""
        bounds = self.region.bounds
        slack_mm = np.maximum(np.subtract(bounds.size_mm, self.close_up.field_mm), 0) / 2
        return np.clip(centres_mm, bounds.centre_mm - slack_mm, bounds.centre_mm + slack_mm)

    def _check_stops(self, gantry: GantrySettings, is_located: bool) -> None:
        ra_centres_mm = [centre_mm for centre_mm, _ in self.list_ra_views()]
        if self.recipe.has_surface_limits and not (ra_centres_mm or self.recipe.coupon):
            raise BurnishError(
                "no tile's image lies entirely on the area to clean, so Ra cannot be measured. "
                "Set ra_positions_mm."
            )
        centres_mm = [tile.centre_mm for tile in self.tiles]
        stops_mm = [self.close_up.get_stop(centre_mm) for centre_mm in centres_mm + ra_centres_mm]
        centres_mm = [centre_mm for centre_mm, _ in self.group_by_view(self.layout)]
        centres_mm += [] if is_located else self.locating_views_mm
        for stop_mm in stops_mm + list(map(self.survey_camera.get_stop, centres_mm)):
            gantry.check_point(stop_mm, "a camera stop")
        table_stop_mm = self.survey_camera.get_stop(self.table_mm)
        gantry.check_point(table_stop_mm, "the stop for cleaning.empty_table_mm")


def _create_planner(
    cell: Cell,
    recipe: CleaningRecipe,
    region: Region,
    window: ParameterBounds,
    shift_mm: Point,
    error_box: ErrorBox | None = None,
) -> StrokePlanner:
    gantry, head = cell.need("gantry", cell.gantry), cell.scan_head
    max_feed_mm_s = head.compute_feed_mm_s(window.spacing_mm[1]) if head else window.speed_mm_s[1]
    region.check_travel(gantry)
    if not (recipe.region or head):
        x, y, width, height = region.bounds.shift_by(shift_mm)
        check_lines(
            [((x, top), (x + width, top)) for top in (y, y + height)], max_feed_mm_s, gantry
        )
    return StrokePlanner(
        region, resolve_head(cell, recipe), gantry, max_feed_mm_s, shift_mm, error_box
    )
