"""The alignment job: coarse search, then refinement, with the guide beam only."""

import hashlib
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.files.atomic import write_atomically
from burnish.messages.spot import BeamAligned, SpotLocated, ViewCalibrated
from burnish.reasons import ReasonCode
from burnish.rounding import format_distance
from burnish.spot.alignment import OutOfViewError, align_beam
from burnish.spot.calibration import Calibration, Pair, Reading
from burnish.spot.settings import AlignmentRecipe
from burnish_services.job_runner.job import Job, Outcome
from burnish_services.job_runner.machine import Machine
from burnish_services.job_runner.registry import JobDefinition

_CALIBRATIONS = TypeAdapter(dict[str, Calibration])


def check_job(cell: Cell, recipe: AlignmentRecipe, plot: Path | None) -> str:
    gantry, (x_mm, y_mm) = cell.need("gantry", cell.gantry), recipe.start_mm
    cell.need("laser", cell.laser)
    if "spot-aligner" not in cell.services:
        raise BurnishError("An alignment needs spot-aligner in [services].")
    for offset_mm in (-recipe.reach_mm, recipe.reach_mm):
        gantry.check_point((x_mm + offset_mm, y_mm + offset_mm), "start_mm with reach_mm")
    return (
        f"alignment: the guide beam, in at most {recipe.most_moves} moves "
        f"within {recipe.reach_mm:g} mm of ({x_mm:g}, {y_mm:g})"
    )


def run_job(job: Job, recipe: AlignmentRecipe) -> Outcome:
    """Leave the gantry on target, at the outcome's `offset_x_mm` and `offset_y_mm`."""
    check_job(job.cell, recipe, None)  # A cleaning job calls this directly.
    with Machine(job) as machine:
        rig = _CellRig(job, machine, recipe)
        position_mm = machine.home_gantry()
        machine.set_guide_beam(True)
        try:
            alignment = align_beam(rig, recipe, position_mm, rig.calibrations, rig.save_calibration)
        except BurnishError:
            rig.delete_calibrations()  # A displaced camera may be the cause.
            raise
        machine.set_guide_beam(False)
    if alignment.verdict == "fail":
        rig.delete_calibrations()
    values = {
        "offset_x_mm": alignment.offset_mm[0],
        "offset_y_mm": alignment.offset_mm[1],
        "error_px": alignment.reading.error_px,
        "error_mm": alignment.error_mm,
        "uncertainty_px": alignment.reading.uncertainty_px,
        "tolerance_px": alignment.tolerance_px,
        "moves": alignment.move_count,
    }
    job.record_result(
        BeamAligned(**rig.get_result_fields(), **values, verdict=alignment.verdict, truth=rig.truth)
    )
    reading = alignment.reading
    summary = format_distance(reading.error_px, reading.uncertainty_px, alignment.tolerance_px) + (
        " px from the target after {moves} of {limit} moves, "
        "at ({offset_x_mm:+.3f}, {offset_y_mm:+.3f}) mm from the start"
    )
    return Outcome(alignment.verdict, summary.format(**values, limit=recipe.most_moves), values)


class _CellRig:
    """Calibrations are cached under a hash of the camera settings, so an edit invalidates them."""

    def __init__(self, job: Job, machine: Machine, recipe: AlignmentRecipe) -> None:
        self._job, self._machine, self._views = job, machine, recipe.views
        self._position_mm = recipe.start_mm
        self.truth: dict[str, float] = {}
        views = [(view.camera, job.cell.cameras[view.camera]) for view in self._views.values()]
        name = hashlib.sha256(repr((views, recipe.start_mm)).encode()).hexdigest()[:16]
        self._path = job.cell.state / "alignment" / f"{name}.json"
        self.calibrations = self._read_calibrations() if recipe.calibrate == "once" else {}

    def measure_spot(self, view: str) -> Reading:
        self._job.report_progress(f"aligning: {view}")
        camera, region = self._views[view].camera, self._views[view].region
        x_mm, y_mm = self._position_mm
        spot = self._job.capture_and_measure(
            camera, SpotLocated, task="spot", region=region, step=view, at_x_mm=x_mm, at_y_mm=y_mm
        )
        self._machine.check_position(self._position_mm)
        if spot.offset_x_px is None or spot.offset_y_px is None or spot.uncertainty_px is None:
            is_out_of_view = spot.reason_code in (ReasonCode.NO_BEAM, ReasonCode.BEAM_TRUNCATED)
            message = f"cameras.{camera}: {spot.refused}"
            raise (OutOfViewError if is_out_of_view else BurnishError)(message, spot.reason_code)
        self.truth = spot.truth
        return Reading((spot.offset_x_px, spot.offset_y_px), spot.uncertainty_px)

    def move_to(self, position_mm: Pair) -> None:
        self._position_mm = self._machine.move_to(*position_mm)

    def save_calibration(self, view: str, calibration: Calibration) -> None:
        self.calibrations[view] = calibration
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(self._path) as file:
            file.write(_CALIBRATIONS.dump_json(self.calibrations))
        self._job.record_result(
            ViewCalibrated(
                **self.get_result_fields(step=view),
                mm_per_px=calibration.mm_per_px,
                rotation_deg=calibration.rotation_deg,
                mirrored=calibration.mirrored,
                backlash_x_mm=calibration.backlash_mm[0],
                backlash_y_mm=calibration.backlash_mm[1],
            )
        )

    def delete_calibrations(self) -> None:
        self._path.unlink(missing_ok=True)

    def get_result_fields(self, **extra_fields: str) -> dict[str, Any]:
        return self._job.get_result_fields(**extra_fields, simulated=self._job.cell.simulated)

    def _read_calibrations(self) -> dict[str, Calibration]:
        try:
            return _CALIBRATIONS.validate_json(self._path.read_bytes())
        except FileNotFoundError, ValidationError:
            return {}  # Recalibration takes only a few seconds.


JOB = JobDefinition(run_job, check_job)
