"""The job that calibrates a camera to the gantry, on a mark placed under the guide beam."""

from contextlib import closing
from pathlib import Path

from burnish.calibration.settings import StationRecipe
from burnish.cleaning.camera_calibration import calibrate_camera
from burnish.cleaning.camera_geometry import store_camera_geometry
from burnish.config.cell import Cell
from burnish.config.cleaning import CleaningRecipe
from burnish.devices.gantry import Point
from burnish.errors import BurnishError
from burnish.files.images import Image
from burnish.messages.base import get_utc_now
from burnish.messages.frames import Capture, ReferenceCaptured
from burnish.messages.machine import GantryState
from burnish.reasons import ReasonCode
from burnish.runtime.arrays import ArrayFetcher
from burnish.spot.settings import AlignmentRecipe
from burnish_services.cell_types.alignment import job as alignment
from burnish_services.cell_types.cleaning.cameras import get_mount_settings, hash_camera_setup
from burnish_services.clients.machine import query_state
from burnish_services.job_runner.job import Job, Outcome
from burnish_services.job_runner.machine import Machine


def check_job(cell: Cell, recipe: StationRecipe, plot: Path | None) -> str:
    gantry, (x_mm, y_mm) = cell.need("gantry", cell.gantry), _get_mark(cell, recipe)
    cell.need("laser", cell.laser)
    gantry.check_point((x_mm, y_mm), "mark_mm")
    gantry.check_point(_get_camera_stop(cell, recipe), "the camera's stop above mark_mm")
    if alignment_recipe := _find_alignment(cell):
        alignment.check_job(cell, alignment_recipe, None)
    return (
        f"calibrate camera {recipe.camera} to the gantry, on a mark at ({x_mm:g}, {y_mm:g}) mm: "
        "the gantry moves, with only the guide beam on"
    )


def run_job(job: Job, recipe: StationRecipe) -> Outcome:
    cell, camera = job.cell, recipe.camera
    station, mark_mm = cell.need("cleaning", cell.cleaning), _get_mark(cell, recipe)
    with Machine(job) as machine, closing(ArrayFetcher(cell)) as fetcher:

        def capture_at(stop_mm: Point) -> Image:
            job.report_progress("view the mark")
            with machine.move_and_verify(stop_mm):
                command = Capture(camera=camera, reference="mark")
                reply = job.send_command(command, ReferenceCaptured, timeout_s=30)
            return fetcher.fetch(reply.array)

        machine.disarm_laser()
        machine.home_gantry()
        if job.dry_run:
            machine.move_to(*mark_mm)
            machine.move_to(*_get_camera_stop(cell, recipe))
            return Outcome(None, f"camera {camera} was not calibrated")
        if station.mount == "swapped":
            job.wait_for_operator("Mount the laser, then confirm.")
        _position_mark(job, machine, mark_mm)
        if station.mount == "swapped":
            job.wait_for_operator("Mount the camera without moving the mark, then confirm.")
        field_mm = get_mount_settings(cell, recipe.camera).field_mm
        travel_mm = cell.need("gantry", cell.gantry).travel_mm
        geometry = calibrate_camera(
            capture_at, mark_mm, _get_nominal_offset(cell, recipe), field_mm, travel_mm
        )
    geometry = geometry.model_copy(
        update={
            "calibrated_at": get_utc_now(),
            "by": job.by,
            "setup_hash": hash_camera_setup(cell, camera),
        }
    )
    job.handle_pause_or_abort()
    store_camera_geometry(cell.state, camera, geometry)
    job.adopt_configuration()
    summary = f"camera {camera}: {geometry.format_summary()}"
    return Outcome(None, summary, geometry.to_values(), geometry.model_dump(mode="json"))


def _position_mark(job: Job, machine: Machine, mark_mm: Point) -> None:
    """Point the guide beam at `mark_mm`, with the correction that a cleaning job would apply."""
    x_mm, y_mm = mark_mm
    if alignment_recipe := _find_alignment(job.cell):
        outcome = alignment.run_job(job, alignment_recipe)
        if outcome.verdict != "pass":
            raise BurnishError(
                f"The alignment did not pass: {outcome.summary}", ReasonCode.NOT_CONVERGED
            )
        x_mm, y_mm = x_mm + outcome.values["offset_x_mm"], y_mm + outcome.values["offset_y_mm"]
    prompt = (
        "Centre the printed ring under the guide beam, at the height of a part's surface. "
        "Fix it, stand clear, then confirm."
    )
    while True:
        reached_mm = machine.move_to(x_mm, y_mm)
        machine.set_guide_beam(True)
        job.wait_for_operator(prompt)
        while (state := query_state(job.client, GantryState).state) == "door":
            job.wait_for_operator("Close the door, then confirm.")
        if state != "unhomed":
            break
        # The door cut the motor power, so the carriage may have been pushed off `mark_mm`.
        prompt = (
            "The gantry was homed again. If the ring is still centred under the guide beam, "
            "confirm without opening the door. Otherwise centre it, then confirm."
        )
    machine.check_position(reached_mm)
    machine.set_guide_beam(False)


def _find_alignment(cell: Cell) -> AlignmentRecipe | None:
    for recipe in cell.recipes.values():
        if isinstance(recipe, CleaningRecipe) and recipe.alignment:
            return cell.get_recipe(recipe.alignment, AlignmentRecipe)
    return None


def _get_mark(cell: Cell, recipe: StationRecipe) -> Point:
    width_mm, height_mm = cell.need("gantry", cell.gantry).travel_mm
    return recipe.mark_mm or (width_mm / 2, height_mm / 2)


def _get_nominal_offset(cell: Cell, recipe: StationRecipe) -> Point:
    return recipe.camera_offset_mm or get_mount_settings(cell, recipe.camera).camera_offset_mm


def _get_camera_stop(cell: Cell, recipe: StationRecipe) -> Point:
    (x_mm, y_mm), (offset_x, offset_y) = _get_mark(cell, recipe), _get_nominal_offset(cell, recipe)
    return x_mm - offset_x, y_mm - offset_y
