"""Computes a part's current status from its runs, gauge readings and decisions."""

from datetime import UTC, datetime
from typing import NamedTuple

from burnish.messages.parts import DecidedBy, PartStatus
from burnish.parts.history import GaugeEntry, PartHistory
from burnish.parts.measurements import NO_LIMITS, evaluate_limits
from burnish.parts.run import Conclusion, Run
from burnish.reasons import ReasonCode

_MAX_TIME_S = 2.5e11  # Another program's timestamp may lie outside the range of `datetime`.
_NEW_RUN_HINT = "Inputs outside a job join this run: to begin a new one, record a rework first."


class StatusDecision(NamedTuple):
    conclusion: Conclusion
    decided_by: DecidedBy
    by: str | None


def compute_status(history: PartHistory) -> PartStatus | None:
    """Return the part's status, or None if it has had only dry runs and station jobs."""
    if not (runs := history.inspections):
        return None
    run = runs[-1]
    (status, summary, reason_code), decided_by, by = resolve_status(history, run)
    return PartStatus.model_validate(
        {
            "part": history.part,
            "status": status,
            "lot": history.lot,
            "decided_by": decided_by,
            "by": by,
            "summary": summary,
            "reason_code": reason_code,
            "complete": not run.find_incompleteness(),
            "predicted": run.origin == "announcement" and decided_by == "run",
            "run": run.id,
            "run_count": len(runs) + history.pruned_run_count,
            "recipe": run.recipe,
            "configuration": next(iter(run.configurations), None),
            "verdict": run.compute_conclusion().verdict,
            "time": datetime.fromtimestamp(min(max(run.time_ms / 1000, 0), _MAX_TIME_S), UTC),
            "sequence": history.last_row,
        }
    )


def resolve_status(history: PartHistory, run: Run) -> StatusDecision:
    """Apply the first rule that matches. `run` is the part's latest run.

    1. A failure persists until a rework or an override clears it, or its reading is withdrawn.
    2. A reworked part needs a new run.
    3. An override to `pass` applies until a new run or adverse evidence.
    4. Gauge readings release a run if they decide all that it left undecided.
    5. Otherwise the status is the run's verdict.
    """
    if failure := _find_failure(history, run):
        return failure
    rework, acceptance = history.rework, history.acceptance
    if acceptance and (
        acceptance.run != run.id
        or acceptance.seen_row < history.last_adverse_row
        or (rework and rework.row > acceptance.row)
    ):
        acceptance = None
    if acceptance:
        summary = f"Overridden to pass by {acceptance.by}: {acceptance.reason}"
        return StatusDecision(Conclusion("pass", summary), "override", acceptance.by)
    if rework and rework.row > run.first_row:
        summary = f"Awaiting inspection after rework by {rework.by}: {rework.reason}"
        conclusion = Conclusion("refused", summary, ReasonCode.AWAITING_INSPECTION)
        return StatusDecision(conclusion, "rework", rework.by)
    conclusion = run.compute_conclusion()
    if conclusion.verdict in ("measure", "refused") and (readings := _find_release(history, run)):
        values = ", ".join(reading.format_value() for reading in readings[-5:])
        summary = f"Released, because the reference gauge readings are within the limits: {values}."
        return StatusDecision(Conclusion("pass", summary), "gauge", readings[-1].by)
    if conclusion.verdict == "refused" and run.origin == "group" and not run.view_sets:
        summary = f"{conclusion.summary} {_NEW_RUN_HINT}"
        conclusion = conclusion._replace(summary=summary)
    return StatusDecision(conclusion, "run", run.started_by)


def is_awaiting_gauge(decision: StatusDecision, run: Run) -> bool:
    """Return whether the part is inconclusive, or refused for a cause that a gauge can resolve."""
    verdict = decision.conclusion.verdict
    return decision.decided_by == "run" and (
        verdict == "measure" or (verdict == "refused" and run.is_releasable())
    )


def list_missing_quantities(history: PartHistory) -> list[str]:
    """Return the quantities whose readings would release the latest run, if any can."""
    run = history.inspections[-1]
    covered = {
        (id, reading.quantity)
        for reading in history.readings.values()
        if reading.run == run.id and reading.verdict == "pass"
        for id in reading.covered_ids
    }
    required = [(id, name) for id, names in run.undecided.items() for name in names]
    # With everything covered, a tightened limit needs a reading of the whole part.
    missing = [pair for pair in required if pair not in covered] or required
    return list(dict.fromkeys(name for _, name in missing)) if run.is_releasable() else []


def _find_failure(history: PartHistory, latest_run: Run) -> StatusDecision | None:
    if (rejection := history.rejection) and rejection.row > history.cleared_row:
        summary = f"Overridden to fail by {rejection.by}: {rejection.reason}"
        return StatusDecision(Conclusion("fail", summary), "override", rejection.by)
    for reading in reversed(history.readings.values()):
        if reading.verdict == "fail" and reading.row > history.cleared_row:
            summary = (
                f"The reference gauge reading {reading.format_value()} is outside "
                "the limits. Rework the part, or withdraw the reading if it is wrong."
            )
            return StatusDecision(Conclusion("fail", summary), "gauge", reading.by)
    if not (run := history.find_failed_run()):
        return None
    conclusion = run.compute_conclusion()
    if run is not latest_run:
        summary = f"An earlier run failed, and no rework is recorded. {conclusion.summary}"
        conclusion = conclusion._replace(summary=summary)
    return StatusDecision(conclusion, "run", run.started_by)


def _find_release(history: PartHistory, run: Run) -> list[GaugeEntry]:
    """Return the readings that release `run`, or none if they do not suffice."""
    readings = [reading for reading in history.readings.values() if reading.run == run.id]
    if not (readings and run.is_releasable()):
        return []
    # A release is a new decision, so it must also meet the limits in force at the last reading.
    tightened = readings[-1].tightened
    passing = [
        reading
        for reading in readings
        if reading.verdict == "pass"
        and all(
            evaluate_limits(value, value, tightened.get(reading.quantity, NO_LIMITS)) != "fail"
            for value in reading.repeat_range or [reading.value]
        )
    ]
    covered = {(id, reading.quantity) for reading in passing for id in reading.covered_ids}
    required = {(id, name) for id, quantities in run.undecided.items() for name in quantities}
    meets_tightened = all(
        any(reading.quantity == quantity and reading.is_whole_part for reading in passing)
        or (quantity in run.ranges and evaluate_limits(*run.ranges[quantity], limits) == "pass")
        for quantity, limits in tightened.items()
    )
    return passing if required <= covered and meets_tightened else []
