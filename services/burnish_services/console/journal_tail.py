"""Reads the journal incrementally, and retains the current run and the recent results."""

from collections import deque
from pathlib import Path

from burnish import kinds
from burnish.messages.parts import PartStatus
from burnish.parts.measurements import Fields
from burnish.parts.status import compute_status
from burnish.storage.journal import JOURNAL_FILE, Journal
from burnish_services.console.history import find_pass_block
from burnish_services.console.run_charts import is_chartable

MAX_RUN_RESULTS = 5000
MAX_RECENT_RESULTS = 60
MAX_LATEST_PARTS = 5

_JOB_STEP_TYPES = {"start", "region", "laser_pass", "part"}


class JournalTail:
    """To bound memory, only the newest result of each type and source retains its `detail`."""

    def __init__(self, state_directory: Path) -> None:
        self._state_directory = state_directory
        self._last_row = 0
        self._results_with_detail: dict[tuple[str, str | None], Fields] = {}
        self._job_results: deque[Fields] = deque(maxlen=MAX_RUN_RESULTS)
        self._job_id: str | None = None
        self._job_is_newest, self._job_has_ended = False, True
        self.recent: deque[Fields] = deque(maxlen=MAX_RECENT_RESULTS)
        self.latest_parts: deque[Fields] = deque(maxlen=MAX_LATEST_PARTS)
        self.image_results: dict[str, Fields] = {}
        self.statuses: dict[str, PartStatus | None] = {}
        self.pass_blocks: dict[str, str | None] = {}
        self.unjudged_jobs: set[str] = set()  # Dry runs and station jobs of the displayed parts.

    def read_new_results(self) -> bool:
        """Read the rows added since the last call, and return whether there were any."""
        if not (self._state_directory / JOURNAL_FILE).exists():
            return False
        with Journal(self._state_directory) as journal:
            newest = next(journal.iter_entries(newest_first=True, limit=1), None)
            if not newest or newest.row == self._last_row:
                return False
            # A stream shows only its latest results, but a job's heatmaps need all of them.
            is_streamed = self._last_row and not self._job_is_newest and "job" not in newest.fields
            max_count = MAX_RECENT_RESULTS if is_streamed else MAX_RUN_RESULTS
            after_row = max(
                self._last_row if self._last_row < newest.row else 0, newest.row - max_count
            )
            if after_row != self._last_row:  # The skipped rows may include the job's result.
                self._job_id, self._job_has_ended = None, True
            for entry in journal.iter_entries(after_row=after_row, limit=max_count):
                self._last_row = entry.row
                self._add_result(entry.fields)
            self._read_statuses(journal)
        return True

    def get_current_run(self) -> list[Fields]:
        """Return the latest job's results, or the recent jobless results if those are newer."""
        if self._job_is_newest:
            return list(self._job_results)
        return [result for result in self.recent if "job" not in result]

    def _read_statuses(self, journal: Journal) -> None:
        self.statuses, self.pass_blocks, self.unjudged_jobs = {}, {}, set()
        displayed = [*self.latest_parts, *self.get_current_run()[-1:]]
        for part in {result.get("part") for result in displayed}:
            if part and (history := journal.parts.get_history(part)):
                self.unjudged_jobs |= {run.id for run in history.runs if not run.is_inspection}
                status = self.statuses[part] = compute_status(history)
                if status:
                    self.pass_blocks[part] = find_pass_block(journal, history, status)

    def _add_latest_part(self, result: Fields) -> None:
        """List each part once. A dry run does not replace the part's status."""
        other_parts = (
            listed
            for listed in self.latest_parts
            if any(listed.get(name) != result.get(name) for name in ("part", "dry_run"))
        )
        self.latest_parts = deque([*other_parts, result], MAX_LATEST_PARTS)

    def _add_result(self, result: Fields) -> None:
        result_type, job = result["kind"], result.get("job")
        if result_type == "gauge" and job and job == self._job_id:
            self._job_results.append(result)
        elif result_type == "withdrawal":
            remaining = (
                retained
                for retained in self._job_results
                if retained["id"] != result.get("reading")
            )
            self._job_results = deque(remaining, MAX_RUN_RESULTS)
        is_reading = result_type in kinds.KINDS or "input_id" in result
        if not (is_reading or result_type in _JOB_STEP_TYPES) or result.get("revision"):
            return
        self._results_with_detail.get((result_type, result.get("source")), {}).pop("detail", None)
        self._results_with_detail[result_type, result.get("source")] = result
        if array := result.pop("array", None):
            self.image_results[result.get("source", "")] = {**result, "array": array}
        if is_reading:
            result["kind"] = result_type if is_chartable(result) else "unchartable"
            self.recent.append(result)
        if result_type == "part" or (not job and "part" in result):
            self._add_latest_part(result)
        if not job:
            self._job_is_newest &= not self._job_has_ended
        elif job == self._job_id:
            self._job_results.append(result)
        elif result_type == "start" or self._job_has_ended:
            self._job_id, self._job_results = job, deque([result], MAX_RUN_RESULTS)
            self._job_is_newest, self._job_has_ended = True, False
        self._job_has_ended |= result_type == "part" and job == self._job_id
