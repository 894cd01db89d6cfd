"""The station job: calibrates or checks a camera on references that an operator positions."""

from contextlib import closing
from pathlib import Path

from burnish.calibration.settings import StationRecipe
from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.files.images import Image
from burnish.messages.frames import Capture, ReferenceCaptured
from burnish.messages.station import StationMeasured
from burnish.records.station import REFERENCE_LABELS, StationProcedure, list_references
from burnish.runtime.arrays import ArrayFetcher
from burnish.subject import Reference
from burnish_services.job_runner.job import Job, Outcome


def check_job(cell: Cell, recipe: StationRecipe, plot: Path | None) -> str:
    return f"{recipe.action} camera {recipe.camera}: nothing moves"


def run_job(job: Job, recipe: StationRecipe) -> Outcome:
    if job.dry_run:
        return Outcome(None, f"camera {recipe.camera} was not measured")
    results: list[StationMeasured] = []

    def record_result(result: StationMeasured) -> None:
        results.append(result)
        job.record_result(result.model_copy(update={"job": job.id, "recipe": job.recipe}))
        job.wait_until_recorded()

    procedure = StationProcedure(job.cell, recipe.camera, job.by, record_result)
    if recipe.action == "check":
        job.cell.open_station(recipe.camera).get_calibration()  # Raise before prompting.
        procedure.check_camera(_capture_reference(job, recipe.camera, "target"))
    else:
        images = {
            reference: _capture_reference(job, recipe.camera, reference)
            for reference in list_references(recipe.grid_pitch_mm)
        }
        try:
            procedure.calibrate_camera(
                images["card"],
                images["target"],
                grid_pitch_mm=recipe.grid_pitch_mm,
                white=images.get("white"),
            )
        except BurnishError:
            if not (results and results[0].failure):  # A refused reference is the job's result.
                raise
    (result,) = results
    return Outcome(None, result.summary, result.values, reason_code=result.reason_code)


def _capture_reference(job: Job, camera: str, reference: Reference) -> Image:
    job.report_progress(reference)
    job.wait_for_operator(
        f"Fill the view of camera {camera} with the {REFERENCE_LABELS[reference]}."
    )
    reply = job.send_command(
        Capture(camera=camera, reference=reference), ReferenceCaptured, timeout_s=30
    )
    with closing(ArrayFetcher(job.cell)) as fetcher:
        return fetcher.fetch(reply.array)
