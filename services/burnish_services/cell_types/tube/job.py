"""The tube job: measures a cross-section at each step along a bend, and reports the worst."""

from pathlib import Path

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.messages.profile import SectionMeasured
from burnish.profile.settings import TubeRecipe
from burnish.verdict import select_worst_verdict
from burnish_services.job_runner.job import Job, Outcome
from burnish_services.job_runner.machine import Machine
from burnish_services.job_runner.registry import JobDefinition

_SUMMARY_FIELDS = {
    *("along_mm", "major_mm", "minor_mm", "ovality", "ovality_low", "ovality_high"),
    *("ellipticity", "ellipticity_low", "ellipticity_high"),
}


def check_job(cell: Cell, recipe: TubeRecipe, plot: Path | None) -> str:
    _get_camera(recipe)
    if not (bend := recipe.bend):
        return "one section, with no motion"
    scan_positions = bend.list_scan_positions()
    for position in scan_positions:
        description = f"the section {position.along_mm:.0f} mm along the tube"
        cell.need("gantry", cell.gantry).check_point((position.x_mm, position.y_mm), description)
    if plot:
        from burnish.profile.bend_plot import plot_bend

        plot_bend(plot, bend, recipe.nominal_mm or bend.step_mm)
    max_skew_deg = max(abs(position.cut.skew_deg) for position in scan_positions)
    return (
        f"{len(scan_positions)} sections over {bend.length_mm:.0f} mm, "
        f"up to {max_skew_deg:.0f}° from square"
    )


def run_job(job: Job, recipe: TubeRecipe) -> Outcome:
    check_job(job.cell, recipe, None)
    camera = _get_camera(recipe)
    if not recipe.bend:
        job.report_progress("section")
        return _judge_sections(
            [job.capture_and_measure(camera, SectionMeasured, task="stripe", step="section")]
        )
    sections, scan_positions = [], recipe.bend.list_scan_positions()
    with Machine(job) as machine:
        job.report_progress("home")
        machine.home_gantry()
        for index, position in enumerate(scan_positions):
            step = f"section {index + 1} of {len(scan_positions)}"
            job.report_progress(step, index / len(scan_positions))
            x_mm, y_mm = machine.move_to(position.x_mm, position.y_mm)
            position_fields = {"step": step, "at_x_mm": x_mm, "at_y_mm": y_mm}
            sections.append(
                job.capture_and_measure(camera, SectionMeasured, task="stripe", **position_fields)
            )
            machine.check_position((x_mm, y_mm))
    return _judge_sections(sections)


def _get_camera(recipe: TubeRecipe) -> str:
    if not recipe.camera:
        raise BurnishError("The recipe has no camera, so it only sets limits for profile batches.")
    return recipe.camera


def _judge_sections(sections: list[SectionMeasured]) -> Outcome:
    """Report the section with the worst verdict: a blocked one first, then the most oval."""
    verdict = select_worst_verdict(section.verdict or "refused" for section in sections)
    worst_section = max(
        (section for section in sections if (section.verdict or "refused") == verdict),
        key=lambda section: (
            bool(section.pass_blocked),
            section.ovality or 0,
            _compute_diameter_error(section),
        ),
    )
    summary = worst_section.format_summary()
    if worst_section.along_mm is not None:
        summary = (
            f"worst of {len(sections)} sections, {worst_section.along_mm:.0f} mm along: {summary}"
        )
    values = worst_section.model_dump(include=_SUMMARY_FIELDS, exclude_none=True)
    detail = {"worst_section": worst_section.id}
    return Outcome(
        verdict, summary, values, detail, worst_section.reason_code, worst_section.pass_blocked
    )


def _compute_diameter_error(section: SectionMeasured) -> float:
    return (
        abs(section.major_mm - section.nominal_mm) if section.major_mm and section.nominal_mm else 0
    )


JOB = JobDefinition(run_job, check_job)
