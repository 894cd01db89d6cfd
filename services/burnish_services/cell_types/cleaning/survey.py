"""Captures and grades a part's tiles, with the overview and the close-up camera."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from burnish.calibration.record import StationCalibration
from burnish.calibration.store import load_calibration
from burnish.cleaning.layout import compute_edge_band, get_edge_band_width
from burnish.cleaning.locating import locate_part
from burnish.cleaning.looks import METHOD_VERSION, TileView, view_frame
from burnish.cleaning.loop import Tile
from burnish.cleaning.overview import (
    MAX_MM_PER_PX,
    add_unresolved_rust,
    bound_unresolved_rust,
    is_conclusive,
)
from burnish.cleaning.placement import Placement
from burnish.cleaning.presence import EmptyTable, check_tile_differs, measure_table
from burnish.cleaning.regions import list_rings, rasterize_geometry
from burnish.cleaning.ring_index import RingIndex
from burnish.cleaning.tiles import Rectangle
from burnish.cleaning.windows import Window
from burnish.devices.gantry import Point
from burnish.dtypes import Mask
from burnish.errors import BurnishError
from burnish.files.images import Image
from burnish.learning.store import LiveModel
from burnish.messages.cleaning import AreaCaptured, EmptyTableCaptured, TileGraded
from burnish.messages.frames import JobFrame
from burnish.reasons import Reason, ReasonCode
from burnish.rust.frame import Frame
from burnish.rust.grading import segment_by_colour
from burnish.rust.model import RustModel
from burnish_services.cell_types.cleaning.cameras import MountedCamera
from burnish_services.cell_types.cleaning.plan import Plan
from burnish_services.job_runner.job import Job
from burnish_services.job_runner.machine import Machine

_UNKNOWN_ILLUMINANT = "The illuminant is unknown, so rust and heat tint cannot be graded."


@dataclass(frozen=True)
class _Capture:
    frame: JobFrame
    image: Image
    camera: MountedCamera
    centre_mm: Point
    calibration: StationCalibration

    def extract_area(self, area: Rectangle) -> Frame:
        transform = self.camera.compute_pixel_transform(self.image, self.centre_mm)
        return Window.from_tile(area, transform).extract_frame(self.image, self.calibration)


@dataclass(frozen=True)
class _Grading:
    """A tile's `view`, with the frame and the `settings` from which replay recomputes it."""

    view: TileView
    frame: JobFrame
    settings: dict[str, Any]


class Survey:
    """Records one result for each view of a tile, and one verdict for each tile."""

    def __init__(self, job: Job, machine: Machine, plan: Plan) -> None:
        self.plan = plan
        self.table: EmptyTable | None = None
        self.final_results: dict[int, TileGraded] = {}  # By tile number.
        self._job, self._machine = job, machine
        path = plan.station.rust_model
        self._model = LiveModel(job.cell.state, path, RustModel).current() if path else None
        self._segmenter = self._model or segment_by_colour
        cameras = filter(None, (plan.close_up, plan.overview))
        self._stations = {camera.name: job.cell.open_station(camera.name) for camera in cameras}
        self._max_passes = 1 if plan.recipe.coupon else plan.recipe.most_passes
        self._latest: dict[int, _Grading] = {}

    def check_illuminant(self) -> None:
        """Raise unless each camera has a valid station check, which colour grading requires."""
        for station in self._stations.values():
            if reason := station.get_status().reason:
                raise BurnishError(f"{_UNKNOWN_ILLUMINANT} {reason.message}", reason.code)

    def capture_area(self, centre_mm: Point, step: str) -> Image:
        """Return an image of the survey camera, with columns along +x and rows along +y."""
        camera = self.plan.survey_camera
        frame, image = self._capture_frame(camera, centre_mm, step)
        self._job.record_result(AreaCaptured.answering(frame))
        return camera.orient_image(image)

    def measure_placement(self, views: Sequence[tuple[Point, Image]]) -> Placement:
        """Return the part's placement relative to the plan's region, from `capture_area` images."""
        camera = self.plan.survey_camera
        table_image = camera.orient_image(self._table_capture.image) if views else None
        return locate_part(self.plan.region, views, camera.field_mm, table_image)

    def view_area(self, camera: MountedCamera, area: Rectangle, step: str) -> Frame:
        """Return `area`, without grading it, from a new image centred on it."""
        capture = self._capture_view(camera, area.centre_mm, step)
        self._job.record_result(AreaCaptured.answering(capture.frame))
        return capture.extract_area(area)

    def find_rust(self, frame: Frame) -> Mask:
        """Return the rust in a frame that may also show the table."""
        score = self._segmenter(frame)
        if isinstance(score, Reason):  # A trained model may refuse such a frame.
            score = segment_by_colour(frame)
        return np.asarray(score > 0)

    def view_table(self, tile: Tile) -> EmptyTable:
        capture = self._table_capture
        area = Rectangle.from_centre(capture.centre_mm, tile.judged_area.size_mm)
        frame, _ = self._extract_frame(capture, Tile(0, area))
        is_declared = self.plan.station.empty_table_mm is not None
        self.table = measure_table(frame, is_declared, self._segmenter)
        return self.table

    def view_tiles(
        self, tiles: Sequence[Tile], report_step: Callable[[str, Sequence[Tile]], None]
    ) -> list[TileView]:
        for centre_mm, group in self.plan.group_by_view(tiles):
            step = "rescan" if group[0].views else "scan"
            report_step(step, group)
            if self.plan.overview:
                self._view_group(self._capture_view(self.plan.overview, centre_mm, step), group)
            else:
                self._view_close_up(group[0], step)
        return [self._latest[tile.number].view for tile in tiles]

    def record_verdicts(self, tiles: Sequence[Tile]) -> None:
        """Record the verdict of each tile whose latest view has none."""
        for tile in tiles:
            if tile.number not in self.final_results:
                self._record_grading(tile, self._latest[tile.number], is_final=True, is_new=False)

    @cached_property
    def _table_capture(self) -> _Capture:
        capture = self._capture_view(self.plan.survey_camera, self.plan.table_mm, "table")
        self._job.record_result(
            EmptyTableCaptured.answering(capture.frame, at_x_mm=None, at_y_mm=None)
        )
        return capture

    @cached_property
    def _edge_band(self) -> RingIndex:
        """It is first read after the part is located."""
        return RingIndex(compute_edge_band(self.plan.region))

    def _view_group(self, capture: _Capture, tiles: Sequence[Tile]) -> None:
        self._job.record_result(AreaCaptured.answering(capture.frame))
        self._check_resolution(capture)
        limit, step = self.plan.goal.max_rust_fraction, capture.frame.step or ""
        tiles_by_number = {tile.number: tile for tile in tiles}
        close_up_calibration = self._stations[self.plan.close_up.name].get_calibration()
        gradings = {t.number: self._grade_tile(capture, t, close_up_calibration) for t in tiles}
        close_up_numbers = set()

        def view_close_up(number: int) -> TileView:
            close_up_numbers.add(number)
            return self._view_close_up(tiles_by_number[number], step, gradings[number].view)

        unresolved_fractions = bound_unresolved_rust(
            {number: grading.view for number, grading in gradings.items()},
            {tile.number: tile.graded_mm2 for tile in tiles},
            limit,
            view_close_up,
        )
        for tile in (tile for tile in tiles if tile.number not in close_up_numbers):
            grading, unresolved = gradings[tile.number], unresolved_fractions.get(tile.number, 0.0)
            view = add_unresolved_rust(grading.view, unresolved)
            if is_conclusive(view, limit, len(tile.passes) >= self._max_passes):
                settings = dict(grading.settings)
                settings["unresolved"] += unresolved
                grading = _Grading(view, grading.frame, settings)
                self._record_grading(tile, grading, self._is_final(tile, view), is_new=False)
            else:
                view_close_up(tile.number)

    def _view_close_up(self, tile: Tile, step: str, overview: TileView | None = None) -> TileView:
        capture = self._capture_view(self.plan.close_up, tile.area.centre_mm, step)
        grading = self._grade_tile(capture, tile)
        if overview and overview.blocks and grading.view.blocks:
            # Presence compares the tiles and the table, so all must come from one camera.
            grading = replace(grading, view=replace(grading.view, blocks=overview.blocks))
        self._record_grading(tile, grading, self._is_final(tile, grading.view), is_new=True)
        return grading.view

    def _is_final(self, tile: Tile, view: TileView) -> bool:
        if view.damaged or not view.look:
            return True
        if self.plan.cell.scan_head:  # A neighbour's swath may still expose the tile.
            return False
        needs_cleaning = view.needs_cleaning(self.plan.goal.max_rust_fraction)
        return not needs_cleaning or len(tile.passes) >= self._max_passes

    def _grade_tile(
        self, capture: _Capture, tile: Tile, trial_calibration: StationCalibration | None = None
    ) -> _Grading:
        station = self.plan.station
        frame, settings = self._extract_frame(capture, tile)
        blueness = station.heat_tint_blueness
        view = view_frame(
            frame, self._segmenter, station.grades, blueness, trial_calibration=trial_calibration
        )
        edge_fraction = 0.0
        if tile.edge_band_fraction > 1e-6 and view.rust.high is not None:
            # The table dilutes the band's colour, so it holds at least as much rust as the tile.
            edge_fraction = min(tile.edge_band_fraction, view.rust.high)
            edge_fraction = max(edge_fraction, self._measure_edge_rust(capture, tile))
        settings |= {"grades": station.grades.model_dump(), "blueness": blueness}
        settings["unresolved"] = edge_fraction
        return _Grading(add_unresolved_rust(view, edge_fraction), capture.frame, settings)

    def _measure_edge_rust(self, capture: _Capture, tile: Tile) -> float:
        """Return the rusty area in the edge band of `tile`, relative to its graded area."""
        margin_mm = get_edge_band_width(self.plan.region)
        width_mm, height_mm = (side_mm + 2 * margin_mm for side_mm in tile.area.size_mm)
        area = Rectangle.from_centre(tile.area.centre_mm, (width_mm, height_mm))
        is_rust = self.find_rust(capture.extract_area(area))
        band = self._edge_band.select_near((*area[:2], area.x_mm + width_mm, area.y_mm + height_mm))
        is_rust &= rasterize_geometry(band, area, is_rust.shape)
        return float(is_rust.mean()) * width_mm * height_mm / tile.graded_mm2

    def _extract_frame(self, capture: _Capture, tile: Tile) -> tuple[Frame, dict[str, Any]]:
        camera, image, area = capture.camera, capture.image, tile.judged_area
        transform = camera.compute_pixel_transform(image, capture.centre_mm)
        if camera is self.plan.close_up and not camera.geometry and tile.shape is None:
            crop = area.width_mm / camera.field_mm[0], area.height_mm / camera.field_mm[1]
            return Frame.from_image(image, capture.calibration, crop), {"crop": crop}
        rings = None if tile.shape is None else list_rings(tile.shape)
        window = Window.from_tile(area, transform, rings)
        return window.extract_frame(image, capture.calibration), {"window": asdict(window)}

    def _record_grading(self, tile: Tile, grading: _Grading, is_final: bool, is_new: bool) -> None:
        """`is_new` if this is the first result that answers the grading's frame."""
        view, frame, limit = grading.view, grading.frame, self.plan.goal.max_rust_fraction
        self._latest[tile.number] = grading
        verdict = view.get_verdict(limit) if is_final else None
        fields = view.to_fields()
        if verdict == "pass" and not tile.passes and view.blocks and self.table:
            reason = check_tile_differs(view.blocks, self.table)
            fields |= reason.to_blocked_fields() if reason else {}
        detail = {"settings": grading.settings, "look": view.look, "method_version": METHOD_VERSION}
        if not is_new:
            detail["image"] = {"input_id": frame.input_id, "array": {"hash": frame.array.hash}}
            fields |= {"input_id": None, "array": None, "seen_at": None, "truth": {}}
        result = TileGraded.answering(
            frame,
            **fields,
            at_x_mm=tile.area.centre_mm[0],
            at_y_mm=tile.area.centre_mm[1],
            verdict=verdict,
            tile=tile.number,
            tiles=len(self.plan.layout),
            width_mm=tile.area.width_mm,
            height_mm=tile.area.height_mm,
            passes=len(tile.passes),
            max_fraction=limit,
            model=self._model and self._model.hash,
            detail=detail,
        )
        if is_final:
            self.final_results[tile.number] = result
        self._job.record_result(result)

    def _capture_frame(
        self, camera: MountedCamera, centre_mm: Point, step: str
    ) -> tuple[JobFrame, Image]:
        with self._machine.move_and_verify(camera.get_stop(centre_mm)):
            return self._job.capture_image(camera.name, **get_position_fields(step, centre_mm))

    def _capture_view(self, camera: MountedCamera, centre_mm: Point, step: str) -> _Capture:
        frame, image = self._capture_frame(camera, centre_mm, step)
        if frame.station_check != "valid" or not frame.station_calibration:
            self.check_illuminant()
            raise BurnishError(
                f"{_UNKNOWN_ILLUMINANT} The station check was {frame.station_check or 'missing'} "
                "when an image was captured. Run `burnish station check`, then run the part again.",
                ReasonCode.UNKNOWN_ILLUMINANT,
            )
        calibration = load_calibration(self._job.cell.state, frame.station_calibration)
        return _Capture(frame, image, camera, centre_mm, calibration)

    def _check_resolution(self, capture: _Capture) -> None:
        transform = capture.camera.compute_pixel_transform(capture.image, capture.centre_mm)
        mm_per_px = 1 / np.hypot(*transform[:, :2]).min()
        if mm_per_px > MAX_MM_PER_PX:
            raise BurnishError(
                f"The overview camera has {mm_per_px:.2f} mm per pixel; the limit is "
                f"{MAX_MM_PER_PX:g}. Reduce cleaning.overview.field_mm, or use more pixels.",
                ReasonCode.IMAGE_SIZE,
            )


def get_position_fields(step: str, centre_mm: Point) -> dict[str, Any]:
    return {"step": step, "at_x_mm": centre_mm[0], "at_y_mm": centre_mm[1]}
