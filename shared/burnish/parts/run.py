"""One attempt at one part, accumulated a result at a time in bounded space."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from burnish.errors import format_list
from burnish.messages.parts import parse_batch_count
from burnish.parts.measurements import (
    NO_LIMITS,
    Fields,
    Measurement,
    describe_estimates,
    evaluate_limits,
    get_surface_quantity,
    is_blocked,
    is_estimate_reason,
    list_required_readings,
    parse_measurement,
)
from burnish.parts.views import ViewSet, compute_mean_estimate, create_view_set
from burnish.reasons import ReasonCode
from burnish.verdict import Verdict, select_worst_verdict

# Past this many undecided results, no gauge reading releases the run.
MAX_UNDECIDED = 500

Origin = Literal["job", "announcement", "group"]
_JOB_ID = re.compile("[0-9a-f]{20}")
_COUNT_LABELS: dict[Verdict, str] = {
    "pass": "passed",
    "fail": "failed",
    "measure": "inconclusive",
    "refused": "refused",
}


class Conclusion(NamedTuple):
    verdict: Verdict
    summary: str
    reason_code: str | None = None


def get_job_id(result: Fields) -> str | None:
    """Return the job that a result belongs to.

    An external program may put its own order number in `job`. No job result would follow that.
    """
    job = result.get("job")
    is_burnish_job = job and (result["kind"] in ("start", "part") or _JOB_ID.fullmatch(job))
    return job if is_burnish_job else None


@dataclass(slots=True)
class Run:
    """The evidence of a job, a spray announcement, or a group of images or profile batches."""

    id: str
    origin: Origin
    first_row: int
    last_row: int = 0
    time_ms: int = 0
    recipe: str | None = None
    started_by: str | None = None
    is_alignment: bool = False
    # False for a dry run, a station job, and an alignment after another kind of run.
    is_inspection: bool = True
    configurations: list[str] = field(default_factory=list)
    # Individually judged results: counts by verdict, and the highest Ra with the worst verdict.
    verdict_counts: dict[Verdict, int] = field(default_factory=dict)
    worst_result: Conclusion | None = None
    worst_ra_um: float = 0
    last_failure_row: int = 0
    ending: Conclusion | None = None
    is_finished: bool = False
    # The worst of the findings that the job result does not account for.
    objection: Conclusion | None = None
    view_sets: dict[str, ViewSet] = field(default_factory=dict)
    batch_counts: dict[str, int] = field(default_factory=dict)
    # The quantities that a gauge must confirm, by the id of each result that did not pass.
    undecided: dict[str, list[str]] = field(default_factory=dict)
    is_gaugeable: bool = True
    tiles_not_passed: int | None = None
    # The lowest and highest interval end of each quantity.
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)

    def add_result(self, row: int, time_ms: int, result: Fields, recipe: Fields | None) -> None:
        """Add a result. `recipe` holds the settings of the recipe that it names, if known."""
        is_dry = result.get("dry_run") or result.get("ending") == "dry run"
        if is_dry and (row == self.first_row or result["kind"] in ("start", "part")):
            self.is_inspection = False
        elif is_dry and self.is_inspection:
            return  # Any client can name a real job in a dry input.
        self.last_row, self.time_ms = row, time_ms
        self.recipe = self.recipe or result.get("recipe")
        if (version := result.get("configuration")) and version not in self.configurations:
            self.configurations = [*self.configurations[:1], version]
        if self.origin == "announcement" and result.get("by"):
            self.started_by = str(result["by"])
        if result.get("verdict") == "fail":
            self.last_failure_row = row
        if result["kind"] == "start":
            self._add_start(result)
        elif result["kind"] == "part" and self.origin == "job" and not self.ending:
            self._add_job_result(result)
        elif result["kind"] == "gap":
            summary = f"Inputs were lost: {result.get('reason')}. Inspect the part again."
            self.add_objection(Conclusion("refused", summary, ReasonCode.INPUT_LOST))
        elif "verdict" in result:
            self._add_measurement(row, result, recipe)

    def add_objection(self, finding: Conclusion) -> None:
        """Add a finding that neither the job result nor a gauge reading can override."""
        self.objection = _select_worst(self.objection, finding)
        self.is_gaugeable = False

    def is_superseded_by(self, result: Fields) -> bool:
        """Return whether `result`, which is outside any job, opens a new run instead of joining.

        An input that might be one more of this run's must join it, or it could hide a defect.
        """
        version, views = result.get("configuration"), self.view_sets.get(result.get("recipe", ""))
        is_new_version = bool(version and set(self.configurations) - {version})
        is_retake = bool(views and result.get("view") in views.cameras)
        if not (is_retake or is_new_version) or self.find_incompleteness():
            return False
        verdict = self.compute_conclusion().verdict
        if is_retake:
            return verdict == "refused" or (is_new_version and verdict != "fail")
        limits = parse_measurement(result).limits
        return (
            verdict == "pass"
            and bool(limits)
            and all(
                quantity in self.ranges
                and evaluate_limits(*self.ranges[quantity], bounds) == "pass"
                for quantity, bounds in limits.items()
            )
        )

    def compute_conclusion(self) -> Conclusion:
        """Return the run's verdict. `fail` outranks `refused`, then `measure`, then `pass`."""
        findings = [self._evaluate_evidence(), self.objection, self.find_incompleteness()]
        if len(self.configurations) > 1:
            summary = "The configuration changed during the run. Inspect the part again."
            findings.append(Conclusion("refused", summary, ReasonCode.CONFIGURATION_CHANGED))
        return _select_worst(*findings) or Conclusion(
            "refused", "The run has no result with a verdict."
        )

    def find_incompleteness(self) -> Conclusion | None:
        """Return a refusal if the job result, a view or a batch is outstanding."""
        if self.origin == "job" and not self.ending:
            summary = "The job has not ended, or its result was not recorded."
            return Conclusion("refused", summary, ReasonCode.JOB_UNFINISHED)
        if self.ending and not self.is_finished:
            return None
        if missing := [name for views in self.view_sets.values() for name in views.missing]:
            summary = f"No image is recorded of these views: {format_list(missing)}."
            return Conclusion("refused", summary, ReasonCode.MISSING_VIEW)
        if self.batch_counts and not self._has_all_batches():
            summary = "Some of the part's profile batches are not recorded."
            return Conclusion("refused", summary, ReasonCode.MISSING_VIEW)
        return None

    def is_releasable(self) -> bool:
        """Return whether the results in `undecided` are all that keeps the run from passing."""
        return (
            self.is_gaugeable
            and bool(self.undecided)
            and not self.tiles_not_passed
            and len(self.configurations) <= 1
            and (self.origin != "job" or self.is_finished)
            and not self.find_incompleteness()
        )

    def _add_start(self, start: Fields) -> None:
        recipe = start.get("detail", {})
        self.started_by = str(start["by"]) if "by" in start else None
        self.is_alignment = recipe.get("kind") == "alignment"
        if recipe.get("kind") == "station":
            self.is_inspection = False
        self._get_view_set(start, recipe)

    def _add_job_result(self, job_result: Fields) -> None:
        self.is_finished = job_result.get("ending") == "finished"
        verdict = job_result.get("verdict", "refused")
        if not self.is_finished:
            verdict = select_worst_verdict([verdict, "refused"])
        code = job_result.get("reason_code")
        self.ending = Conclusion(verdict, str(job_result.get("summary", "")), code)
        if code and not is_estimate_reason(code):
            self.is_gaugeable = False

    def _add_measurement(self, row: int, result: Fields, recipe: Fields | None) -> None:
        verdict, measurement = result["verdict"], parse_measurement(result)
        # The job result accounts for the job's own results, but not for late or free-running ones.
        is_extra = self.origin == "job" and (bool(self.ending) or result.get("job") != self.id)
        if self.origin == "job" and not is_extra and _is_job_step(result):
            return
        self._add_coverage(result, measurement)
        if verdict != "pass":
            self._add_undecided(result, measurement)

        views = self._get_view_set(result, recipe) if not is_extra else None
        is_new_view = views and views.mark_view(result.get("view"), result.get("source"))
        quantity = get_surface_quantity(result)
        if views and is_new_view and views.judges_mean and quantity in measurement.estimates:
            views.estimates.append(measurement.estimates[quantity])
            views.quantity, views.limits = quantity, measurement.limits[quantity]
            if views.compute_mean_verdict() == "fail":
                self.last_failure_row = row
            if not result.get("unexpected_finish"):
                if not is_blocked(result):
                    return
                verdict = "measure"

        self.verdict_counts[verdict] = self.verdict_counts.get(verdict, 0) + 1
        self._update_worst(verdict, result, measurement)
        if verdict != "pass" and (
            is_extra or (self.origin == "job" and _is_blocking_result(result, measurement))
        ):
            finding = _describe_result(verdict, result, measurement)
            self.objection = _select_worst(self.objection, finding)

    def _update_worst(self, verdict: Verdict, result: Fields, measurement: Measurement) -> None:
        estimate = measurement.estimates.get(get_surface_quantity(result))
        ra_um = estimate.value if estimate else 0
        if previous := self.worst_result:
            if verdict == previous.verdict:
                is_worse = ra_um > self.worst_ra_um
            else:
                is_worse = verdict == select_worst_verdict([verdict, previous.verdict])
            if not is_worse:
                return
        self.worst_result = _describe_result(verdict, result, measurement)
        self.worst_ra_um = ra_um

    def _add_coverage(self, result: Fields, measurement: Measurement) -> None:
        for quantity, (_, low, high) in measurement.estimates.items():
            lowest, highest = self.ranges.get(quantity, (low, high))
            self.ranges[quantity] = min(low, lowest), max(high, highest)
        view = result.get("view")
        if view and not (result.get("index") or result.get("revision")) and parse_batch_count(view):
            self.batch_counts[view] = self.batch_counts.get(view, 0) + 1
        if result["kind"] == "rust" and isinstance(tile_count := result.get("tiles"), int):
            remaining = tile_count if self.tiles_not_passed is None else self.tiles_not_passed
            self.tiles_not_passed = remaining - (result["verdict"] == "pass")

    def _add_undecided(self, result: Fields, measurement: Measurement) -> None:
        quantities = list_required_readings(result, measurement)
        if quantities and len(self.undecided) < MAX_UNDECIDED:
            self.undecided[result["id"]] = quantities
        else:
            self.is_gaugeable = False

    def _get_view_set(self, result: Fields, recipe: Fields | None) -> ViewSet | None:
        name = result.get("recipe", "")
        if name not in self.view_sets and (views := create_view_set(recipe)):
            self.view_sets[name] = views
        return self.view_sets.get(name)

    def _has_all_batches(self) -> bool:
        """Several calls may send the same number of batches, so their counts must be equal."""
        sizes = Counter(
            (parse_batch_count(view), count) for view, count in self.batch_counts.items()
        )
        return all(size == batch_count for (batch_count, _), size in sizes.items())

    def _evaluate_evidence(self) -> Conclusion | None:
        if self.is_finished:
            return self.ending
        finding = self.worst_result
        if finding and (total := sum(self.verdict_counts.values())) > 1:
            counts = ", ".join(
                f"{count} {_COUNT_LABELS[verdict]}"
                for verdict, count in self.verdict_counts.items()
            )
            details = f" Worst result: {finding.summary}" if finding.summary else ""
            finding = finding._replace(summary=f"The run has {total} results: {counts}.{details}")
        finding = _select_worst(*map(_evaluate_mean, self.view_sets.values()), finding)
        if self.origin != "job":
            return finding
        # Stopping a job does not undo a failure that it has already measured.
        return finding if finding and finding.verdict == "fail" else self.ending


def _is_job_step(result: Fields) -> bool:
    """Return whether this is an intermediate step, which the job result accounts for."""
    return result["kind"] in ("spot", "alignment")


def _is_blocking_result(result: Fields, measurement: Measurement) -> bool:
    """A job may pass with results that its recipe sets no limit on, such as a plate's Ra."""
    is_limited = any(limits != NO_LIMITS for limits in measurement.limits.values())
    return is_limited or (is_blocked(result) and result["kind"] != "roughness")


def _describe_result(verdict: Verdict, result: Fields, measurement: Measurement) -> Conclusion:
    values = describe_estimates(*measurement)
    if values and result["kind"] == "spray":
        values = f"Predicted: {values}"
    if result.get("unexpected_finish"):
        values += f"; the finish is {result.get('finish')}, not {result.get('expected_finish')}"
    summary = ". ".join(filter(None, [values, result.get("refused"), result.get("pass_blocked")]))
    if (view := result.get("view")) and not parse_batch_count(view):
        summary = f"View {view}: {summary or verdict}"
    return Conclusion(verdict, summary, result.get("reason_code"))


def _evaluate_mean(views: ViewSet) -> Conclusion | None:
    if not views.judges_mean or not (verdict := views.compute_mean_verdict()):
        return None
    mean = describe_estimates(
        {views.quantity: compute_mean_estimate(views.estimates)}, {views.quantity: views.limits}
    )
    return Conclusion(verdict, f"Mean of {len(views.cameras)} views: {mean}")


def _select_worst(*findings: Conclusion | None) -> Conclusion | None:
    """Return the first finding with the worst verdict."""
    present = [finding for finding in findings if finding]
    verdict = select_worst_verdict(finding.verdict for finding in present)
    return next((finding for finding in present if finding.verdict == verdict), None)
