"""A part's runs, gauge readings and decisions, accumulated in the journal's order."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from pydantic import ValidationError

from burnish.messages.audit import GaugeRead
from burnish.messages.parts import Decision, PartReworked, ReadingWithdrawn, StatusOverridden
from burnish.parts.labels import format_quantity
from burnish.parts.measurements import NO_LIMITS, Fields, Limits
from burnish.parts.run import Origin, Run, get_job_id
from burnish.rounding import format_numbers
from burnish.verdict import Verdict

# Older runs stay in the journal. Only the latest run and the latest failure affect the status.
MAX_RUNS = 50
MANUAL_KINDS = ("gauge", "withdrawal", "rework", "override")


@dataclass(slots=True)
class GaugeEntry:
    """A gauge reading. `covered_ids` are the results that it checked.

    `repeat_range` is the lowest and the highest of the repeated readings behind `value`.
    """

    row: int
    run: str | None
    quantity: str
    value: float
    verdict: Verdict | None
    by: str
    covered_ids: list[str]
    is_whole_part: bool
    tightened: dict[str, Limits]
    limits: Limits = NO_LIMITS
    repeat_range: tuple[float, float] | None = None

    def format_value(self) -> str:
        """Return the quantity, value and unit, not rounded onto or across a limit."""
        limits = *self.limits, *self.tightened.get(self.quantity, ())
        return format_quantity(self.quantity, format_numbers([self.value], limits, 6)[0])


@dataclass(slots=True)
class DecisionEntry:
    """A rework or an override. `seen_row` is the last of the part's records that it covers."""

    row: int
    seen_row: int
    time: datetime
    run: str | None
    by: str
    reason: str


@dataclass(slots=True)
class PartHistory:
    """Everything that a part's status depends on."""

    part: str
    lot: str | None = None
    last_row: int = 0
    runs: list[Run] = field(default_factory=list)
    pruned_run_count: int = 0
    # By id, without the withdrawn ones.
    readings: dict[str, GaugeEntry] = field(default_factory=dict)
    rework: DecisionEntry | None = None
    acceptance: DecisionEntry | None = None
    rejection: DecisionEntry | None = None
    # Failures up to this row are cleared by a rework or an override.
    cleared_row: int = 0
    last_adverse_row: int = 0

    @property
    def inspections(self) -> list[Run]:
        """The runs that have a verdict: neither dry runs nor station jobs."""
        return [run for run in self.runs if run.is_inspection]

    def add_record(self, row: int, time_ms: int, result: Fields, recipe: Fields | None) -> None:
        """Add the part's next record. `recipe` holds the settings of its recipe, if known."""
        self.last_row = row
        if result["kind"] in MANUAL_KINDS:
            with suppress(ValidationError):  # A record without its person or reason is ignored.
                self._add_manual_record(row, result)
            return
        if result.get("dry_run") and self._get_run_key(result)[0] != "job":
            return  # It must not join a real run.
        run = self.find_run(row, result)
        if not run or self._is_superseded(run, result):
            run = self._open_run(row, result)
        run.add_result(row, time_ms, result, recipe)
        if run.is_alignment and not all(other.is_alignment for other in self.inspections):
            run.is_inspection = False  # It does not measure what the other runs did.
        if run.is_inspection and run.last_row == row:
            self.lot = result.get("lot") or self.lot
            if result["kind"] == "gap" or result.get("verdict", "pass") != "pass":
                self.last_adverse_row = row

    def find_run(self, row: int, result: Fields) -> Run | None:
        """Return the run of the record in `row`, or None if it opens one or its run is pruned.

        An image or a batch outside a job joins the latest run, so that it can only worsen it. The
        first one taken after a rework opens a new run. Clocks can step, so one that did not pass
        joins that new run whenever it was taken.
        """
        origin, run_id = self._get_run_key(result)
        if origin != "group":
            return next((run for run in reversed(self.runs) if run.id == run_id), None)
        candidates = [run for run in self.inspections if run.first_row <= row]
        if (rework := self.rework) and rework.row < row:
            seen_at = result.get("seen_at")
            is_stale = bool(seen_at and datetime.fromisoformat(seen_at) < rework.time)
            if not is_stale:
                candidates = [run for run in candidates if run.first_row > rework.row]
            elif result.get("verdict") == "pass":
                candidates = [run for run in candidates if run.first_row < rework.row]
        return candidates[-1] if candidates else None

    def find_failed_run(self) -> Run | None:
        """Return the latest run whose failure has not been cleared."""
        return next(
            (
                run
                for run in reversed(self.inspections)
                if run.last_failure_row > self.cleared_row
                and run.compute_conclusion().verdict == "fail"
            ),
            None,
        )

    def is_reworked_since(self, run: Run) -> bool:
        return bool(self.rework and self.rework.row > run.first_row)

    def _is_superseded(self, run: Run, result: Fields) -> bool:
        is_open = self._get_run_key(result)[0] == "group" and not self.is_reworked_since(run)
        return is_open and run.is_superseded_by(result)

    def _open_run(self, row: int, result: Fields) -> Run:
        if len(self.runs) >= MAX_RUNS:
            required = [self.find_failed_run(), *self.inspections[-1:]]
            pruned = next(run for run in self.runs if run not in required)
            self.runs.remove(pruned)
            self.pruned_run_count += pruned.is_inspection
        origin, run_id = self._get_run_key(result)
        self.runs.append(Run(run_id, origin, row))
        return self.runs[-1]

    def _add_manual_record(self, row: int, result: Fields) -> None:
        match result["kind"]:
            case "gauge":
                self._add_reading(row, GaugeRead.model_validate(result))
            case "withdrawal":
                self.readings.pop(ReadingWithdrawn.model_validate(result).reading, None)
            case "rework":
                self.rework = self._add_decision(row, PartReworked.model_validate(result))
            case "override":
                override = StatusOverridden.model_validate(result)
                if override.status == "pass":
                    self.acceptance = self._add_decision(row, override)
                else:
                    self.rejection = self._add_decision(row, override)

    def _add_reading(self, row: int, reading: GaugeRead) -> None:
        if reading.run is None:
            # In journal format 1, a reading was of the latest run, and replaced an earlier one.
            self.readings = {
                id: earlier
                for id, earlier in self.readings.items()
                if (earlier.quantity, earlier.covered_ids) != (reading.quantity, reading.of)
            }
        self.readings[reading.id] = GaugeEntry(
            row=row,
            run=reading.run or get_job_id(vars(reading)) or self._get_latest_run_id(),
            quantity=reading.quantity,
            value=reading.value,
            verdict=reading.verdict,
            by=reading.by,
            covered_ids=reading.of,
            is_whole_part=reading.view is None and reading.at_x_mm is None,
            tightened=reading.tightened,
            limits=(reading.minimum, reading.maximum),
            repeat_range=_parse_repeat_range(reading),
        )

    def _add_decision(self, row: int, decision: Decision) -> DecisionEntry:
        seen_row = min(row - 1, row if decision.sequence is None else decision.sequence)
        self.cleared_row = max(self.cleared_row, seen_row)
        run_id = decision.run or self._get_latest_run_id()
        return DecisionEntry(row, seen_row, decision.time, run_id, decision.by, decision.reason)

    def _get_latest_run_id(self) -> str | None:
        return next((run.id for run in reversed(self.inspections)), None)

    def _list_job_ids(self) -> list[str]:
        return [run.id for run in self.runs if run.origin == "job"]

    def _get_run_key(self, result: Fields) -> tuple[Origin, str]:
        """Return the kind of run that a result belongs to, and the id of the run it would open."""
        job = result.get("job")
        if job and (get_job_id(result) or job in self._list_job_ids()):
            return "job", job
        is_announcement = (
            result["kind"] == "spray"
            or result.get("service") == "spray-predictor"
            or (result["kind"] == "conflict" and result.get("detail", {}).get("kind") == "spray")
        )
        origin: Origin = "announcement" if is_announcement else "group"
        return origin, result.get("input_id") or result["id"]


def _parse_repeat_range(reading: GaugeRead) -> tuple[float, float] | None:
    try:
        repeats = [float(value) for value in reading.detail["readings"]]
        return min(repeats), max(repeats)
    except KeyError, TypeError, ValueError:  # Other programs may record any `detail`.
        return None
