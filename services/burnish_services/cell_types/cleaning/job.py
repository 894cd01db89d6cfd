"""The cleaning job: locates and scans the part, cleans and rescans it, and measures Ra."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from burnish.cleaning.layout import find_narrow_areas
from burnish.cleaning.loop import Tile, clean_tiles, collect_blocks, run_coupon
from burnish.cleaning.presence import check_part_present
from burnish.config.cell import Cell
from burnish.config.cleaning import CleaningRecipe
from burnish.errors import BurnishError
from burnish.messages.base import Result
from burnish.messages.roughness import RoughnessMeasured
from burnish.reasons import Reason, ReasonCode
from burnish.spot.settings import AlignmentRecipe
from burnish.verdict import Verdict, select_worst_verdict
from burnish_services.cell_types.alignment import job as alignment
from burnish_services.cell_types.cleaning.bench import CellBench
from burnish_services.cell_types.cleaning.estimate import estimate_job
from burnish_services.cell_types.cleaning.plan import Plan
from burnish_services.cell_types.cleaning.trial_store import TrialStore
from burnish_services.job_runner.job import Job, Outcome
from burnish_services.job_runner.machine import Machine
from burnish_services.job_runner.registry import JobDefinition

_MIN_STATED_MM2 = 0.05  # A summary rounds areas to 0.1 mm².


def check_job(cell: Cell, recipe: CleaningRecipe, plot: Path | None) -> dict[str, Any]:
    plan, trial_store = Plan.from_recipe(cell, recipe), TrialStore(cell, recipe)
    trials = trial_store.trials
    if recipe.alignment:
        alignment.check_job(cell, cell.get_recipe(recipe.alignment, AlignmentRecipe), None)
    estimate = estimate_job(plan, trials, trial_store.passes)
    if plot:
        from burnish_services.cell_types.cleaning.plan_plot import plot_plan

        plot_plan(plot, plan, estimate)
    bounds, cycle, unreachable = plan.region.bounds, estimate.cycle, plan.planner.unreachable
    size = f"{len(plan.layout)} tiles over {bounds.width_mm:g} x {bounds.height_mm:g} mm"
    if recipe.coupon:
        text = f"coupon: {size}, each with its own settings; some will be damaged"
    else:
        text = (
            f"cleaning: {size}, to grade {recipe.grade} in at most {recipe.most_passes} passes, "
            f"from {len(trials)} trials on {recipe.material}"
        )
    text += f"; about {cycle.format_summary()}"
    text += (
        f" on the trials' average rust, or {estimate.heavy_cycle_s:.0f} s on their heaviest"
        if estimate.is_from_trials
        else " at mid-range settings"
    )
    text += (
        f"; {_describe_unreachable(unreachable.area)}"
        if unreachable.area >= _MIN_STATED_MM2
        else ""
    )
    text += f". {reason.message}" if (reason := _check_narrow_areas(plan)) else ""
    seconds = {"cycle_s": cycle.total_s, "beam_on_s": cycle.beam_s}
    seconds |= {"heavy_rust_cycle_s": estimate.heavy_cycle_s}
    seconds |= {"travel_s": cycle.travel_s, "imaging_s": cycle.imaging_s}
    values = _get_areas(plan) | seconds
    rounded = {name: round(value, 2) for name, value in values.items()}
    return {"plan": text, "tiles": len(plan.layout), **rounded}


def run_job(job: Job, recipe: CleaningRecipe) -> Outcome:
    with Machine(job) as machine:
        return clean_part(job, machine, recipe)


def clean_part(job: Job, machine: Machine, recipe: CleaningRecipe) -> Outcome:
    plan, trial_store = Plan.from_recipe(job.cell, recipe), TrialStore(job.cell, recipe)
    trials = trial_store.trials
    if not (recipe.coupon or job.dry_run):
        plan.fit_chooser(trials)  # With too few trials, this raises before any motion.
    estimate = estimate_job(plan, [] if job.dry_run else trials, trial_store.passes)
    bench = CellBench(job, machine, plan, estimate)
    if not job.dry_run:
        bench.survey.check_illuminant()
        machine.check_laser()
    machine.home_gantry()
    if job.dry_run or plan.station.mount != "swapped":
        bench.toolhead.align_beam()
    if job.dry_run:
        bench.perform_dry_run()
        return Outcome("measure", f"traversed {len(plan.layout)} tiles with the beam off")
    bench.locator.locate_part()
    plan, new_trials = bench.plan, []
    tiles, limit = plan.layout, plan.goal.max_rust_fraction
    if recipe.coupon:
        loop = run_coupon(bench, tiles, plan.window, plan.goal)
    else:
        fit_chooser = partial(plan.fit_chooser, trials)
        loop = clean_tiles(
            bench,
            tiles,
            fit_chooser,
            limit,
            recipe.most_passes,
            recipe.pilot_patches,
            plan.first_spacing_limit_mm,
        )
    absence = None
    try:
        for trial in loop:
            new_trials.append(trial)
        machine.disarm_laser()
        bench.locator.check_position()
        if bench.survey.table and not recipe.coupon:
            absence = check_part_present(collect_blocks(tiles), bench.survey.table)
    except BurnishError as error:
        if error.code in (ReasonCode.PART_MISPLACED, ReasonCode.PART_NOT_FOUND):
            new_trials.clear()  # Their images may show the table, or another tile.
        raise
    finally:
        trial_store.add_trials([] if absence else new_trials)
    bench.survey.record_verdicts(tiles)
    if recipe.coupon:
        return _judge_coupon(tiles, limit)
    return _judge_part(bench, bench.map_ra(), absence, estimate.cycle.total_s)


def _get_areas(plan: Plan) -> dict[str, float]:
    return {"area_mm2": plan.region.required.area, "unreachable_mm2": plan.planner.unreachable.area}


def _describe_unreachable(area_mm2: float) -> str:
    return f"the beam cannot reach {area_mm2:.1f} mm², which must be clean already"


def _check_narrow_areas(plan: Plan) -> Reason | None:
    """Return a reason if part of the area is too narrow to grade, which rules out a pass."""
    if not (polygons := find_narrow_areas(plan.region)):
        return None
    point = polygons[0].representative_point()
    return Reason(
        ReasonCode.INVALID_REGION,
        f"{sum(polygon.area for polygon in polygons):.1f} mm², as at ({point.x:.1f}, "
        f"{point.y:.1f}) mm, is too narrow or too near the part's edge for the camera to grade, "
        "so the part cannot pass. Inspect it, or remove it from the recipe's areas.",
    )


def _compare_first_passes(tiles: Sequence[Tile], max_rust_fraction: float) -> dict[str, float]:
    """Return the first passes' mean stated probability, and the share that cleaned their tile."""
    pairs = [
        (probability, view.get_verdict(max_rust_fraction) == "pass")
        for tile in tiles
        if (view := tile.first_pass_view) and (probability := tile.passes[0].clean_probability)
    ]
    names = "first_pass_probability", "first_pass_share"
    return dict(zip(names, np.mean(pairs, axis=0).tolist(), strict=True)) if pairs else {}


def _judge_part(
    bench: CellBench,
    readings: Sequence[RoughnessMeasured],
    absence: Reason | None,
    estimate_s: float,
) -> Outcome:
    plan, survey = bench.plan, bench.survey
    recipe, tiles = plan.recipe, plan.layout
    results = [survey.final_results[tile.number] for tile in tiles]
    verdicts: list[Verdict] = [result.verdict or "refused" for result in results]
    values = {
        "tiles": len(tiles),
        "clean_tiles": verdicts.count("pass"),
        "damaged_tiles": sum(tile.views[-1].damaged for tile in tiles),
        "recleaned_tiles": sum(len(tile.passes) > 1 for tile in tiles),
        "beam_on_s": bench.toolhead.beam_on_s,
        "estimated_cycle_s": estimate_s,
        **_get_areas(plan),
        "ungraded_mm2": plan.region.required.area - sum(tile.graded_mm2 for tile in tiles),
        **_compare_first_passes(tiles, plan.goal.max_rust_fraction),
    }
    if plan.error_box:
        values["beam_error_mm"] = plan.error_box.max_mm
    summary_parts = [
        "{clean_tiles} of {tiles} tiles clean, {recleaned_tiles} cleaned again, "
        "{damaged_tiles} damaged, beam on {beam_on_s:.1f} s".format(**values)
    ]
    if values["unreachable_mm2"] >= _MIN_STATED_MM2:
        summary_parts.append(_describe_unreachable(values["unreachable_mm2"]))
    if values["ungraded_mm2"] >= _MIN_STATED_MM2:
        summary_parts.append("{ungraded_mm2:.1f} mm² along the edges not graded".format(**values))
    reasons = [bench.camera_check.blocker, *map(_get_reason, results)]
    reasons += [tile.refusal for tile in tiles if verdicts[tile.number - 1] != "pass"]
    for blocker in filter(None, (absence, _check_narrow_areas(plan), bench.camera_check.blocker)):
        verdicts.append("measure")
        reasons.append(blocker)
    if measured := [reading for reading in readings if reading.value_um is not None]:
        roughest = max(measured, key=lambda reading: reading.value_um or 0)
        values |= roughest.model_dump(include={roughest.quantity, "low_um", "high_um"})
        summary_parts.append(f"roughest {roughest.format_summary()}")
        if len(measured) < len(tiles):
            summary_parts.append(f"Ra sampled in {len(measured)} images")
    if recipe.has_surface_limits:
        verdicts += [reading.verdict or "refused" for reading in readings]
        reasons += map(_get_reason, readings)
    reason = next(filter(None, reasons), None)
    summary_parts += [reason.message] if reason else []
    verdict, summary = select_worst_verdict(verdicts), "; ".join(summary_parts)
    if reason and verdict == "measure":
        return Outcome(verdict, summary, values, **reason.to_blocked_fields())
    return Outcome(verdict, summary, values, reason_code=reason.code if reason else None)


def _get_reason(result: Result) -> Reason | None:
    message = result.refused or result.pass_blocked
    return Reason(result.reason_code or ReasonCode.INVALID_INPUT, message) if message else None


def _judge_coupon(tiles: Sequence[Tile], max_rust_fraction: float) -> Outcome:
    """A coupon is scrap, so its verdict is `measure`, never `pass`."""
    views = [tile.views[-1] for tile in tiles if tile.passes]
    values = {
        "patches": float(len(views)),
        "clean_patches": sum(view.get_verdict(max_rust_fraction) == "pass" for view in views),
        "damaged_patches": sum(view.damaged for view in views),
    }
    if not values["clean_patches"]:
        raise BurnishError(
            f"No patch of {len(views)} was clean and undamaged. "
            "Allow a lower speed_mm_s or a smaller spacing_mm in the recipe.",
            ReasonCode.NO_FEASIBLE_SETTINGS,
        )
    summary = "coupon of {patches:g} patches: {clean_patches} clean, {damaged_patches} damaged"
    return Outcome("measure", summary.format(**values), values)


JOB = JobDefinition(run_job, check_job)
