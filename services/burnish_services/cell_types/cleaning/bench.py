"""Implements the cleaning loop's bench protocol with the cell's cameras, gantry and laser."""

from collections.abc import Sequence

import shapely

from burnish.cleaning.cycle_time import CycleTime
from burnish.cleaning.layout import list_track_areas
from burnish.cleaning.looks import TileView
from burnish.cleaning.loop import Run, Tile
from burnish.cleaning.parameters import PassParameters
from burnish.cleaning.presence import EmptyTable
from burnish.devices.gantry import Line
from burnish.messages.roughness import RoughnessMeasured
from burnish.reasons import Reason, ReasonCode
from burnish.rust.grades import CLEAN_GRADES
from burnish_services.cell_types.cleaning.camera_check import CameraCheck
from burnish_services.cell_types.cleaning.estimate import (
    Estimate,
    compute_repeat_share,
    estimate_locating,
    estimate_overhead_s,
    estimate_path,
    estimate_ra,
    estimate_runs,
    estimate_survey,
    estimate_verification,
)
from burnish_services.cell_types.cleaning.part_locator import PartLocator
from burnish_services.cell_types.cleaning.plan import Plan
from burnish_services.cell_types.cleaning.progress import Progress
from burnish_services.cell_types.cleaning.survey import Survey, get_position_fields
from burnish_services.cell_types.cleaning.toolhead import Toolhead
from burnish_services.job_runner.job import Job
from burnish_services.job_runner.machine import Machine

_UNREACHABLE = Reason(
    ReasonCode.INVALID_REGION,
    "The beam cannot reach some of the rust. `burnish job check --plot` shows where.",
)
_OBSTRUCTED = Reason(
    ReasonCode.INVALID_REGION,
    "No swath fits over some of the rust without exposing a damaged or unreadable tile.",
)


class CellBench:
    def __init__(self, job: Job, machine: Machine, plan: Plan, estimate: Estimate) -> None:
        self.survey, self.toolhead = Survey(job, machine, plan), Toolhead(job, machine, plan)
        self._nominal_plan = plan
        self._job, self._machine, self._estimate = job, machine, estimate
        self._progress = Progress(job)
        self._progress.start_phase(0, estimate.cycle.total_s)
        self._forecast = CycleTime()
        self.locator = PartLocator(job, machine, self.survey, self.toolhead, self._progress)
        self.camera_check = CameraCheck(
            job, machine, self.survey, self.toolhead, self.locator, self._progress
        )

    @property
    def plan(self) -> Plan:
        """The current plan, which locating and the camera check replace."""
        return self.survey.plan

    def view_table(self, tile: Tile) -> EmptyTable:
        self.toolhead.mount_tool("camera")
        self._progress.report_step("view the table")
        return self.survey.view_table(tile)

    def view_tiles(self, tiles: Sequence[Tile]) -> list[TileView]:
        survey_s = estimate_survey(self.plan, tiles).total_s
        self._progress.start_planned_phase(survey_s)

        def report_step(step: str, group: Sequence[Tile]) -> None:
            self.toolhead.mount_tool("camera")
            self._report_step(step, group[0], survey_s * len(group) / len(tiles))

        return self.survey.view_tiles(tiles, report_step)

    def estimate_overhead_s(self, settings: PassParameters) -> float:
        return estimate_overhead_s(self.plan, settings)

    def report_forecast(self, runs: Sequence[Run]) -> None:
        self._forecast = estimate_runs(self.plan, self._estimate, runs)
        # The part is located again after arming, and at the end.
        later = self._forecast + estimate_ra(self.plan) + estimate_locating(self._nominal_plan) * 2
        later += estimate_verification(self.plan, self._estimate.settings)
        self._progress.start_phase(0, later.total_s)
        self._progress.report_step("plan the passes")

    def sweep_runs(self, runs: Sequence[Run], is_pilot: bool = False) -> list[Tile]:
        # A point beam stays on its own tiles, but a swath is wider than they are.
        protected = [
            tile.area
            for tile in self.plan.layout
            if self.plan.cell.scan_head and (tile.views[-1].damaged or not tile.views[-1].look)
        ]
        tracks = self.camera_check.sweep_tracks(runs, protected)
        plan, paths = self.plan, []
        self.toolhead.mount_tool("laser")
        self.toolhead.align_beam()
        planner = plan.create_planner(self.toolhead.shift_mm, protected)
        start_mm = runs[0].tiles[0].area.centre_mm
        for run in runs:
            areas = [tile.area for tile in run.tiles]
            lines = planner.plan_strokes(areas, run.settings.spacing_mm, run.pass_index, start_mm)
            for track in (track for track in tracks if run is runs[track.path_index]):
                lines = track.subtract_from(lines, self.toolhead.shift_mm)
            if lines:
                paths.append((run, lines, estimate_path(plan, lines, run.settings, start_mm)))
                start_mm = lines[-1][1]
            for tile in run.tiles:
                if not tile.is_reachable or not (lines or protected):
                    tile.refusal = self.camera_check.unreachable_reason or _UNREACHABLE
                elif not lines:
                    tile.refusal = _OBSTRUCTED

        numbers = {tile.number for run, *_ in paths for tile in run.tiles}
        if plan.cell.scan_head:
            footprint = planner.compute_footprint([line for _, lines, _ in paths for line in lines])
            footprint = shapely.union_all([footprint, *(track.footprint for track in tracks)])
            shapely.prepare(footprint)
            numbers |= {tile.number for tile in plan.layout if footprint.intersects(tile.box)}
        exposed = [tile for tile in plan.layout if tile.number in numbers]
        round_s = sum(cycle.total_s for *_, cycle in paths)
        rescan = estimate_survey(plan, exposed)
        later = rescan + estimate_ra(plan) + estimate_locating(self._nominal_plan)
        if is_pilot:  # The forecast includes the pilots' own beam time.
            later += self._forecast + CycleTime(-sum(cycle.beam_s for *_, cycle in paths))
        else:
            share = compute_repeat_share([choice for run in runs for choice in run.choices])
            later += (CycleTime(round_s) + rescan) * share
        self._progress.start_phase(round_s, later.total_s)
        for run, lines, cycle in paths:
            step = "clean pilot" if is_pilot else "clean again" if run.pass_index else "clean"
            self._report_step(step, run.tiles[0], cycle.total_s)
            self._sweep_run(run, lines, cycle)
        return exposed

    def map_ra(self) -> list[RoughnessMeasured]:
        """Measure Ra wherever the surface is free of rust; it is meaningless elsewhere."""
        plan, readings = self.plan, []
        views, ra_s = plan.list_ra_views(), estimate_ra(plan).total_s
        self._progress.start_phase(ra_s, 0)
        for centre_mm, numbers in views:
            tiles = [plan.layout[number - 1] for number in numbers]
            if all(tile.views[-1].rust.grade in CLEAN_GRADES for tile in tiles):
                self.toolhead.mount_tool("camera")
                self._report_step("map Ra", tiles[0], ra_s / len(views))
                with self._machine.move_and_verify(plan.close_up.get_stop(centre_mm)):
                    reading = self._job.capture_and_measure(
                        plan.close_up.name,
                        RoughnessMeasured,
                        task="surface",
                        **get_position_fields("ra", centre_mm),
                    )
                readings.append(reading)
        return readings

    def perform_dry_run(self) -> None:
        """Move to every camera position and along every track, with the laser disarmed."""
        plan, camera = self.plan, self.plan.survey_camera
        bounds, planner = plan.window, plan.create_planner(self.toolhead.shift_mm)
        settings = self._estimate.settings._replace(
            speed_mm_s=bounds.speed_mm_s[1], spacing_mm=bounds.spacing_mm[1]
        )
        self._machine.disarm_laser()
        centres_mm = [centre_mm for centre_mm, _ in plan.group_by_view(plan.layout)]
        for centre_mm in [*plan.locating_views_mm, plan.table_mm, *centres_mm]:
            self._job.report_progress("dry run: camera positions")
            self._machine.move_to(*camera.get_stop(centre_mm))
        tracks, start_mm = list_track_areas(plan.planner, plan.close_up.field_mm), centres_mm[-1]
        for number, areas in enumerate(tracks, 1):
            self._job.report_progress(f"dry run {number}/{len(tracks)}", number / len(tracks))
            if lines := planner.plan_strokes(areas, settings.spacing_mm, 0, start_mm):
                self.toolhead.run_path(lines, settings, lit=False)
                start_mm = lines[-1][1]

    def _sweep_run(self, run: Run, lines: Sequence[Line], cycle: CycleTime) -> None:
        self.locator.wait_until_armed()
        run.record_passes()
        for tile, choice in zip(run.tiles, run.choices, strict=True):
            self.toolhead.record_pass(
                "clean", tile, run.settings, cycle.beam_s / len(run.tiles), choice
            )
        self.toolhead.run_path(lines, run.settings, lit=True)

    def _report_step(self, step: str, tile: Tile, step_s: float) -> None:
        self._progress.report_step(f"{step} {tile.number}/{len(self.plan.layout)}", step_s)
