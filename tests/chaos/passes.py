"""Compares each run with the simulator's ground truth, and the limits in force at its start."""

import math
from collections import defaultdict
from typing import NamedTuple

from burnish_services.cell_types.cleaning.plan import Plan
from tests.chaos import watched
from tools.testbed import lines_job

# A rust fraction or an alignment error is clearly bad beyond this multiple of its limit.
_MARGIN = 2


class AuditedRun(NamedTuple):
    """`verdict` is `pass` if the job or the part's status is. `defects` forbid a pass."""

    id: str
    kind: str
    verdict: str
    is_bad: bool
    defects: list[str]


def list_runs(records, factory, operators):
    """Return an `AuditedRun` for each job of a cell."""
    results_by_job = defaultdict(list)
    for result in records.results:
        results_by_job[result.get("job")].append(result)
    statuses = dict(records.cell.query_rows("SELECT part, status FROM parts"))
    runs = []
    for job_result in records.select_kind("part"):
        results, start = results_by_job[job_result["job"]], operators.starts[job_result["job"]]
        revision = _find_revision(records, job_result, start.sent_at, start.accepted_by)
        # The lines job reuses one part name, so the part's status is not that of each run.
        has_passed = job_result["recipe"] != "lines" and statuses[job_result["part"]] == "pass"
        verdict = "pass" if has_passed else job_result["verdict"]
        is_bad, defects = False, ["its configuration was not in force at its start"]
        if revision:
            check_run = _CHECKS[job_result["recipe"]]
            is_bad, is_complete = check_run(job_result, results, revision, factory, operators)
            defects = [*_find_defects(job_result, results, revision)]
            defects += [] if is_complete else ["its evidence is incomplete"]
        kind = "inspection" if job_result["recipe"] == "steel" else job_result["recipe"]
        runs.append(AuditedRun(job_result["id"], kind, verdict, is_bad, defects))
    return runs


def list_watched_runs(records, operators):
    """Return an `AuditedRun` for each part of the watched directory that has a status."""
    cell, results_by_part = records.cell, defaultdict(list)
    for result in records.results:
        results_by_part[result.get("part")].append(result)
    statuses = dict(cell.query_rows("SELECT part, status FROM parts"))
    starts = [operators.starts[start["job"]] for start in records.select_kind("start")]
    runs = []
    for part in operators.part_writer.parts:
        if not (results := results_by_part[part.name]):
            continue
        # An edit waits for the job that was running when the first image was written.
        earlier = (start.sent_at for start in starts if start.accepted_by <= part.started_at)
        ended_at = max(
            cell.confirmed_at.get(result.get("input_id"), math.inf) for result in results
        )
        revision = _find_revision(records, results[0], max(earlier, default=0), ended_at)
        is_bad, defects = False, ["its configuration was not in force at its start"]
        if revision:
            limit_um = revision.cell.recipes["pair"].max_ra_um
            is_undetectable = watched.is_overwrite_undetectable(cell, part)
            true_ra_um = [watched.GOOD_RA_UM] if is_undetectable else part.true_ra_um
            is_bad = max(true_ra_um, default=0) > limit_um
            defects = [*_find_watched_defects(cell, part, results, revision, ended_at)]
        runs.append(AuditedRun(part.name, "watched files", statuses[part.name], is_bad, defects))
    return runs


def _find_watched_defects(cell, part, results, revision, ended_at):
    readings = _select_kind(results, "roughness")
    if {reading["view"] for reading in readings} != set(watched.VIEWS) or not part.true_ra_um:
        yield "it has no new image of each view"
    if readings != results or not all(
        _is_passing_reading(reading, revision) for reading in readings
    ):
        yield "a gap or a reading forbids a pass"
    if len({result.get("configuration") for result in results}) > 1:
        yield "its results are of several configurations"
    for edit in cell.editor.revisions:
        if not edit.cell and edit.written_at < part.started_at and ended_at < edit.replacing_at:
            yield "the cell file was invalid throughout"


def _find_revision(records, result, start, end):
    for revision in records.cell.editor.list_in_force(start, end):
        if revision.cell and revision.configuration.version == result.get("configuration"):
            return revision
    return None


def _find_defects(job_result, results, revision):
    if job_result["ending"] != "finished":
        yield f"it was {job_result['ending']}"
    recipe = revision.cell.recipes[job_result["recipe"]].model_dump(mode="json")
    if [start["detail"] for start in _select_kind(results, "start")] != [recipe]:
        yield "its start does not record the recipe in force"
    for result in results:
        if result["kind"] == "gap" or result["row"] > job_result["row"]:
            yield f"{result['id']} is a gap, or was recorded after the job's result"
        elif (result.get("configuration"), result["part"]) != (
            job_result["configuration"],
            job_result["part"],
        ):
            yield f"{result['id']} is of another configuration or part"


def _select_kind(results, kind):
    return [result for result in results if result["kind"] == kind]


def _is_passing_reading(reading, revision):
    limit_um = revision.cell.recipes[reading["recipe"]].max_ra_um
    model_hash = revision.configuration.files["roughness.model"]
    return (
        reading["verdict"] == "pass"
        and reading["high_um"] <= limit_um
        and reading["model"] == model_hash
    )


# Each of these returns whether the part is truly bad, and whether its evidence supports a pass.


def _check_inspection(job_result, results, revision, factory, operators):
    true_ra_um = operators.true_ra_um[job_result["part"]]
    is_complete = [
        _is_passing_reading(reading, revision)
        and reading["truth"]["ra_um"] == true_ra_um
        and reading["ra_um"] == job_result["values"].get("ra_um")
        for reading in _select_kind(results, "roughness")
    ] == [True]
    return true_ra_um > revision.cell.recipes["steel"].max_ra_um, is_complete


def _check_lines(job_result, results, revision, factory, operators):
    expected_mm = sum(math.dist(*line) for line in lines_job.PARTS["tile"])
    return False, operators.lit_mm.get(job_result["job"], expected_mm) > 0.98 * expected_mm


def _check_tube(job_result, results, revision, factory, operators):
    recipe, sections = revision.cell.recipes["tube"], _select_kind(results, "section")
    truths = factory.simulator.truths[job_result["part"]]
    is_bad = any(truth["worst_ovality"] > recipe.max_ovality for truth in truths)
    is_complete = [
        section["verdict"] == "pass" and section["ovality_high"] <= recipe.max_ovality
        for section in sections
    ] == [True] * len(recipe.bend.list_scan_positions())
    return is_bad, is_complete


def _check_alignment(job_result, results, revision, factory, operators):
    tolerance_px = revision.cell.recipes["alignment"].search.tolerance_px
    truths = factory.simulator.truths[job_result["part"]]
    is_bad = not truths or truths[-1]["error_px"] > _MARGIN * tolerance_px
    return is_bad, [result["verdict"] for result in _select_kind(results, "alignment")] == ["pass"]


def _check_cleaning(job_result, results, revision, factory, operators):
    plan = Plan.from_recipe(revision.cell, revision.cell.recipes["cleaning"])
    plate = factory.simulator.plates.get(job_result["part"])
    is_bad = not plate or any(
        truth.damaged or truth.rust_fraction > _MARGIN * plan.goal.max_rust_fraction
        for truth in map(plate.compute_truth, plan.tiles)
    )
    last_results = {
        result["tile"]: result for result in results if result["kind"] in ("rust", "laser_pass")
    }
    verdicts = [result.get("verdict") for result in last_results.values()]
    return is_bad, verdicts == ["pass"] * len(plan.tiles)


_CHECKS = {
    "steel": _check_inspection,
    "lines": _check_lines,
    "tube": _check_tube,
    "alignment": _check_alignment,
    "cleaning": _check_cleaning,
}
