"""Verifies the cameras' calibration to the gantry before a part's first pass.

A known gantry move gives the survey camera's rotation and scale, and witness tracks give each
camera's offset. An error beyond the tolerance stops the job. Any error that the images do not rule
out widens the clearance from holes and keep-out zones.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NoReturn

import numpy as np

from burnish.cleaning.camera_geometry import clear_mismatch, latch_mismatch
from burnish.cleaning.camera_motion import MotionError, get_move_mm, measure_motion_error
from burnish.cleaning.error_box import ErrorBox
from burnish.cleaning.layout import mark_unreachable
from burnish.cleaning.loop import Run
from burnish.cleaning.tiles import Rectangle
from burnish.cleaning.witness_track import MAX_SHIFT_MM, WitnessTrack
from burnish.devices.gantry import Point
from burnish.errors import BurnishError
from burnish.reasons import Reason, ReasonCode
from burnish_services.cell_types.cleaning.estimate import estimate_path
from burnish_services.cell_types.cleaning.part_locator import PartLocator
from burnish_services.cell_types.cleaning.plan import Plan
from burnish_services.cell_types.cleaning.progress import Progress
from burnish_services.cell_types.cleaning.survey import Survey
from burnish_services.cell_types.cleaning.toolhead import Toolhead
from burnish_services.cell_types.cleaning.track_check import (
    WITNESS_STEP,
    TrackCheck,
    plan_witness_track,
)
from burnish_services.job_runner.job import Job
from burnish_services.job_runner.machine import Machine

_MAX_TRACK_COUNT, _MAX_PASSES_PER_TRACK = 3, 2
_NEGLIGIBLE_AREA_MM2 = 3.0
_BEST_BOUND_PER_SPOT = 0.6  # A further track seldom gives a closer bound.
_UNVERIFIED = Reason(
    ReasonCode.NOT_CALIBRATED,
    "The rust was too sparse, or too close to a hole or a keep-out zone, to verify the beam's "
    f"position. The beam kept another {MAX_SHIFT_MM:g} mm from holes and keep-out zones. "
    "Inspect them.",
)
_TRACK_TOO_CLOSE = Reason(
    ReasonCode.NOT_CALIBRATED,
    "The witness track was closer to a hole or a keep-out zone than the beam's measured error "
    "allows. Inspect them.",
)
_TRACK_DISPLACED = (
    "Inspect this part's holes and keep-out zones before you clean it again: "
    "the witness track may have hit one."
)


class CameraCheck:
    """`blocker` rules out a pass, if the beam may have touched a hole or a keep-out zone.

    `unreachable_reason` is set if the evidence is so weak that the clearance leaves area uncleaned.
    """

    def __init__(
        self,
        job: Job,
        machine: Machine,
        survey: Survey,
        toolhead: Toolhead,
        locator: PartLocator,
        progress: Progress,
    ) -> None:
        self.blocker: Reason | None = None
        self.unreachable_reason: Reason | None = None
        self._job, self._machine, self._survey = job, machine, survey
        self._toolhead, self._locator, self._progress = toolhead, locator, progress
        self._has_swept_track = False
        self._motion_error: MotionError | None = None

    def sweep_tracks(
        self, runs: Sequence[Run], protected: Sequence[Rectangle]
    ) -> list[WitnessTrack]:
        """Verify the cameras on pieces of `runs`, once for a part with a region, and return those.

        The survey's plan is replaced by one whose clearance covers the measured error.
        """
        plan, tracks = self._survey.plan, list[WitnessTrack]()
        if self._has_swept_track or not plan.recipe.region:
            return tracks
        box: ErrorBox | None = None
        widen_plan = cache(plan.apply_error_box)  # A planner takes seconds for many holes.
        while len(tracks) < _MAX_TRACK_COUNT and (
            track := plan_witness_track(plan, runs, protected, tracks)
        ):
            tracks.append(track)
            if measured := self._measure_error_box(track, runs[track.path_index]):
                box = box.intersect_with(measured) if box else measured
            if plan.region.obstacles.is_empty or (box and self._is_sufficient(box, widen_plan)):
                break
        if not plan.region.obstacles.is_empty:
            self._widen_clearance(box, tracks, widen_plan)
        return tracks

    def _measure_error_box(self, track: WitnessTrack, run: Run) -> ErrorBox | None:
        """Sweep `track`, and bound the beam's error anywhere on the part if the images allow."""
        plan = self._survey.plan
        self._progress.report_step(WITNESS_STEP)
        if not self._toolhead.is_swapped:
            self._locator.wait_until_armed()  # The part must not be touched between the images.
        self._check_motion(track.ends_mm[0])
        check = TrackCheck(self._survey, track)
        is_expected = any(choice.clean_probability for choice in run.choices)
        # Thick rust can look unchanged after one pass, and is then due for a second anyway.
        for _ in range(min(plan.recipe.most_passes, _MAX_PASSES_PER_TRACK)):
            self._expose_track(track, run)
            self._toolhead.mount_tool("camera")
            shifts = check.measure_shifts()
            if not (is_expected and all(shift.is_missing for shift in shifts.values())):
                break
        if findings := check.describe_mismatches(shifts, is_expected):
            self._refuse_cameras(findings)
        self._check_motion(track.ends_mm[0])  # Uniform rust has no detail until a track crosses it.
        if not (self._motion_error and (box := shifts[plan.survey_camera].box)):
            return None
        # Rotation and scale displace the located part, and the track's ends in the images.
        radius_mm = plan.placement.camera_gain_mm + math.dist(*track.ends_mm) / 2
        return box.grow_by(self._motion_error.max_relative_error * radius_mm)

    def _check_motion(self, centre_mm: Point) -> None:
        """Measure the survey camera's rotation and scale near `centre_mm`, if not yet known."""
        if (previous := self._motion_error) and previous.is_precise:
            return
        plan = self._survey.plan
        camera, tolerance_mm = plan.survey_camera, plan.region.settings.beam_tolerance_mm
        move_mm = get_move_mm(camera.field_mm)
        # The stops are 1 mm inside the travel, so that rounding cannot put them outside it.
        stop_mm = camera.get_stop(centre_mm)[0] - move_mm / 2
        x_mm = max(min(stop_mm, plan.gantry.travel_mm[0] - move_mm - 1), 1) + camera.offset_mm[0]
        first, second = (
            self._survey.capture_area((x_mm + offset_mm, centre_mm[1]), WITNESS_STEP)
            for offset_mm in (0, move_mm)
        )
        if not (error := measure_motion_error(first, second, camera.field_mm)):
            return
        self._motion_error = min(error, previous or error, key=lambda item: item.high_mm)
        if error.exceeds_tolerance(tolerance_mm):
            finding = (
                f"sees a gantry move of {move_mm:.3g} mm with an error of {error.low_mm:.2f} mm, "
                f"or {error.min_corner_error_mm:.2f} mm at the image's corners; "
                f"region.beam_tolerance_mm is {tolerance_mm:g}. It has turned, or its distance "
                "from the surface differs from that at its calibration"
            )
            self._refuse_cameras({camera.name: finding})

    def _is_sufficient(self, box: ErrorBox, widen_plan: Callable[[ErrorBox], Plan]) -> bool:
        """Return whether another track could not let the beam reach much more of the part."""
        plan = self._survey.plan
        if box.max_mm <= _BEST_BOUND_PER_SPOT * plan.planner.head.spot_mm:
            return True
        lost_mm2 = widen_plan(box).planner.unreachable.area - plan.planner.unreachable.area
        return lost_mm2 < _NEGLIGIBLE_AREA_MM2

    def _widen_clearance(
        self,
        box: ErrorBox | None,
        tracks: Sequence[WitnessTrack],
        widen_plan: Callable[[ErrorBox], Plan],
    ) -> None:
        applied = box or ErrorBox().grow_by(MAX_SHIFT_MM)
        if not self._is_sufficient(applied, widen_plan):
            self.unreachable_reason = Reason(
                ReasonCode.INVALID_REGION,
                f"The witness tracks bound the beam's error only to {applied.max_mm:.1f} mm, which "
                "leaves rust near holes or keep-out zones out of reach. A larger "
                "region.overspray_mm lets a swath end in rust, which gives a closer bound.",
            )
        self._survey.plan = plan = widen_plan(applied)
        mark_unreachable(plan.layout, plan.planner)
        if not box:
            self.blocker = _UNVERIFIED
        elif not all(plan.planner.permits_strokes(track.lines).all() for track in tracks):
            self.blocker = _TRACK_TOO_CLOSE

    def _expose_track(self, track: WitnessTrack, run: Run) -> None:
        toolhead = self._toolhead
        toolhead.mount_tool("laser")
        toolhead.align_beam()
        self._locator.wait_until_armed()
        shifted_mm = np.add(track.lines, toolhead.shift_mm).tolist()
        lines = [((x0, y0), (x1, y1)) for (x0, y0), (x1, y1) in shifted_mm]
        beam_s = estimate_path(self._survey.plan, lines, run.settings).beam_s
        tile = min(run.tiles, key=lambda tile: tile.box.distance(track.footprint.centroid))
        toolhead.record_pass(WITNESS_STEP, tile, run.settings, beam_s)
        toolhead.run_path(lines, run.settings, lit=True)
        self._has_swept_track = True

    def _refuse_cameras(self, findings: Mapping[str, str]) -> NoReturn:
        """Latch `findings`, by camera, since the next part's check may miss a small shift.

        They are latched before the part is located again, so that an abort cannot lose them.
        """
        state_directory = self._job.cell.state
        messages = {
            camera: f"Camera {camera!r} {finding}. If the camera or the head has moved on its "
            "bracket, fasten it. Cleaning jobs are refused until you run "
            f"`burnish camera calibrate --camera {camera}`."
            for camera, finding in findings.items()
        }
        try:
            for camera, message in messages.items():
                latch_mismatch(state_directory, camera, message)
        finally:
            self._machine.disarm_laser()
        try:
            self._locator.check_position()
        except BurnishError as error:
            if error.code == ReasonCode.PART_MISPLACED:  # The part's motion displaced the images.
                for camera in findings:
                    clear_mismatch(state_directory, camera)
            raise
        sentences = list(messages.values())
        if self._has_swept_track and not self._survey.plan.region.obstacles.is_empty:
            sentences.append(_TRACK_DISPLACED)
        raise BurnishError(" ".join(sentences), ReasonCode.CALIBRATION_MISMATCH)
