"""The inspection job: measures each view of a part, and judges the worst view or the mean."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from burnish.config.cell import Cell
from burnish.inspection.settings import InspectionRecipe
from burnish.messages.roughness import RoughnessMeasured
from burnish.parts.run import Run
from burnish.parts.views import compute_mean_estimate
from burnish_services.job_runner.job import Job, Outcome
from burnish_services.job_runner.machine import Machine
from burnish_services.job_runner.registry import JobDefinition

_INTERVAL_FIELDS = ("low_um", "high_um")


def check_job(cell: Cell, recipe: InspectionRecipe, plot: Path | None) -> str:
    positions = {name: view.position_mm for name, view in recipe.views.items() if view.position_mm}
    for name, position_mm in positions.items():
        cell.need("gantry", cell.gantry).check_point(position_mm, f"views.{name}")
    motion = f"the gantry moves to {len(positions)} positions" if positions else "nothing moves"
    views = f"{len(recipe.views)} views, judged by the {recipe.aggregate}; " if recipe.views else ""
    return f"inspection: {views}{motion}"


def run_job(job: Job, recipe: InspectionRecipe) -> Outcome:
    if recipe.views:
        readings = _measure_views(job, recipe)
        if job.dry_run:
            return Outcome(None, f"captured {len(readings)} views")
        return _judge_views(recipe, readings)
    job.report_progress("inspect")
    reading = job.capture_and_measure(
        recipe.camera, RoughnessMeasured, task="surface", step="inspect"
    )
    return Outcome(reading.verdict or "refused", reading.format_summary(), _get_values(reading))


def _measure_views(job: Job, recipe: InspectionRecipe) -> dict[str, RoughnessMeasured]:
    readings = {}
    with ExitStack() as job_stack:
        if any(view.position_mm for view in recipe.views.values()):
            machine = job_stack.enter_context(Machine(job))
            job.report_progress("home")
            machine.home_gantry()
        for index, (name, view) in enumerate(recipe.views.items()):
            step = f"view {name}"
            job.report_progress(step, index / len(recipe.views))
            if view.prompt:
                job.wait_for_operator(view.prompt)
            with ExitStack() as view_stack:
                if view.position_mm:
                    view_stack.enter_context(machine.move_and_verify(view.position_mm))
                readings[name] = job.capture_and_measure(
                    view.camera or recipe.camera,
                    RoughnessMeasured,
                    task="surface",
                    step=step,
                    view=name,
                    at_x_mm=view.x_mm,
                    at_y_mm=view.y_mm,
                )
    return readings


def _judge_views(recipe: InspectionRecipe, readings: Mapping[str, RoughnessMeasured]) -> Outcome:
    """Judge the views exactly as a group of free-running images is judged."""
    group, settings = Run("", "group", first_row=0), recipe.model_dump(mode="json")
    for reading in readings.values():
        group.add_result(0, 0, reading.model_dump(mode="json", exclude_none=True), settings)
    verdict, summary, _ = group.compute_conclusion()
    (views,) = group.view_sets.values()
    if views.judges_mean and views.compute_mean_verdict():
        mean = compute_mean_estimate(views.estimates)
        keys = views.quantity, *_INTERVAL_FIELDS
        return Outcome(verdict, summary, dict(zip(keys, mean, strict=True)))
    deciding_reading = max(
        readings.values(), key=lambda reading: (reading.verdict == verdict, reading.value_um or 0)
    )
    return Outcome(verdict, summary, _get_values(deciding_reading))


def _get_values(reading: RoughnessMeasured) -> dict[str, float]:
    return reading.model_dump(include={reading.quantity, *_INTERVAL_FIELDS}, exclude_none=True)


JOB = JobDefinition(run_job, check_job)
