"""Images a witness track with each camera, and describes a camera that sees it displaced."""

from collections.abc import Mapping, Sequence

import numpy as np

from burnish.cleaning.loop import Run, collect_blocks
from burnish.cleaning.shapes import format_point
from burnish.cleaning.tiles import Rectangle
from burnish.cleaning.track_shift import TrackShift, TrackView, measure_track_shift
from burnish.cleaning.witness_track import (
    MAX_SHIFT_MM,
    WitnessTrack,
    select_witness_track,
)
from burnish.dtypes import Floats, Mask
from burnish.rust.frame import Frame
from burnish_services.cell_types.cleaning.cameras import MountedCamera
from burnish_services.cell_types.cleaning.plan import Plan
from burnish_services.cell_types.cleaning.survey import Survey

WITNESS_STEP = "witness track"


def plan_witness_track(
    plan: Plan,
    runs: Sequence[Run],
    protected: Sequence[Rectangle],
    earlier_tracks: Sequence[WitnessTrack],
) -> WitnessTrack | None:
    """Select a piece of `runs`, in the beam's coordinates, without an alignment's correction."""
    planner = plan.create_planner((0, 0), protected)
    paths = [
        planner.plan_strokes([t.area for t in run.tiles], run.settings.spacing_mm, run.pass_index)
        for run in runs
    ]
    offsets_mm = [camera.offset_mm for camera in (plan.close_up, plan.survey_camera)]

    def is_viewable(centres_mm: Floats) -> Mask:
        stops_mm = centres_mm[..., None, :] - offsets_mm
        return np.asarray(np.all((stops_mm >= 0) & (stops_mm <= plan.gantry.travel_mm), (-2, -1)))

    blocks = collect_blocks(plan.layout)
    features = [plan.layout[tile.number - 1].views[-1].look for tile in blocks]
    darknesses = [item.darkness if item else 0.0 for item in features]
    return select_witness_track(planner, paths, blocks, is_viewable, earlier_tracks, darknesses)


class TrackCheck:
    """Captures the images from before `track` when it is created."""

    def __init__(self, survey: Survey, track: WitnessTrack) -> None:
        self._survey, self._track = survey, track
        plan = survey.plan
        self._areas = {plan.survey_camera: track.list_view_areas(plan.survey_camera.field_mm)}
        if plan.overview:  # The close-up camera then does not aim the beam, so one end suffices.
            self._areas[plan.close_up] = track.list_view_areas(plan.close_up.field_mm)[:1]
        self._frames = {camera: self._capture_areas(camera) for camera in self._areas}

    def measure_shifts(self) -> dict[MountedCamera, TrackShift]:
        """Capture the swept track, and return its displacement in each camera's images."""
        survey, shifts = self._survey, {}
        for camera, areas in self._areas.items():
            frames = zip(areas, self._frames[camera], self._capture_areas(camera), strict=True)
            views = [
                TrackView(area, survey.find_rust(before), before.colours, after.colours)
                for area, before, after in frames
            ]
            spot_mm = survey.plan.planner.head.spot_mm
            shifts[camera] = measure_track_shift(self._track, views, spot_mm)
        return shifts

    def describe_mismatches(
        self, shifts: Mapping[MountedCamera, TrackShift], is_track_expected: bool
    ) -> dict[str, str]:
        """Return a finding for each camera, by name, that sees the track displaced or not at all.

        `is_track_expected` if the pass was predicted to remove rust.
        """
        tolerance_mm, findings = self._survey.plan.region.settings.beam_tolerance_mm, {}
        for camera, shift in shifts.items():
            centre_mm = self._areas[camera][0].centre_mm
            if shift.is_missing and is_track_expected:
                finding = (
                    f"sees no change in the rust within {MAX_SHIFT_MM:g} mm of the first track, "
                    f"near {format_point(centre_mm)}. Check the laser's emission and focus"
                )
            elif shift.exceeds_tolerance(tolerance_mm):
                finding = (
                    f"sees the first track at least {format_point(shift.shift_mm)} from its "
                    f"commanded position; region.beam_tolerance_mm is {tolerance_mm:g}"
                )
            else:
                continue
            findings[camera.name] = finding
        return findings

    def _capture_areas(self, camera: MountedCamera) -> list[Frame]:
        return [self._survey.view_area(camera, area, WITNESS_STEP) for area in self._areas[camera]]
