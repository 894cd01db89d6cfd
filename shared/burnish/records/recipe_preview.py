"""Previews new limits on the parts that a recipe judged most recently."""

from contextlib import suppress
from dataclasses import dataclass

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.messages.parts import PartStatus
from burnish.parts.history import GaugeEntry
from burnish.parts.measurements import NO_LIMITS, evaluate_limits
from burnish.records.rejudging import get_quantity_limits, rejudge_run
from burnish.settings import Recipe
from burnish.storage.journal import JOURNAL_FILE, Journal
from burnish.storage.queries import PartRecord, get_latest_run, read_part
from burnish.verdict import Verdict

MAX_PART_COUNT = 100
# These bound the console's memory for one part, and its time for one preview.
_MAX_RESULTS_PER_PART = 5000
_MAX_TOTAL_RESULTS = 10_000


@dataclass(frozen=True)
class PartPreview:
    """The verdict of a part's latest run under the `current` and the `proposed` limits.

    A verdict is None if the record does not suffice. `readings` pairs each gauge reading of the run
    with its verdict under the proposed limits, or None if they do not limit its quantity.
    """

    status: PartStatus
    current: Verdict | None
    proposed: Verdict | None
    readings: list[tuple[GaugeEntry, Verdict | None]]

    @property
    def is_changed(self) -> bool:
        return self.current != self.proposed


def preview_limits(cell: Cell, name: str, current: Recipe, proposed: Recipe) -> list[PartPreview]:
    """Return up to `MAX_PART_COUNT` parts whose latest run used the recipe `name`, newest first."""
    if not (cell.state / JOURNAL_FILE).exists():
        return []
    previews, result_count = [], 0
    with Journal(cell.state) as journal:
        for status in journal.parts.list_page(recipe=name, limit=MAX_PART_COUNT).parts:
            record = read_part(journal, status.part, _MAX_RESULTS_PER_PART)
            previews.append(_preview_part(cell, status, record, current, proposed))
            result_count += sum(map(len, record.results.values()))
            if result_count >= _MAX_TOTAL_RESULTS:
                break
    return previews


def _preview_part(
    cell: Cell, status: PartStatus, record: PartRecord, current: Recipe, proposed: Recipe
) -> PartPreview:
    run = get_latest_run(record.history)
    if record.is_truncated or run.id != status.run:
        return PartPreview(status, None, None, [])
    results, limits = record.results[run.id], {}
    with suppress(BurnishError):
        predictions = (result.get("predicted") for result in results if result["kind"] == "spray")
        limits = get_quantity_limits(proposed, [*(next(predictions, None) or ())])
    readings = [
        (reading, None if bounds == NO_LIMITS else evaluate_limits(value, value, bounds))
        for reading in record.history.readings.values()
        if reading.run == run.id
        for value, bounds in [(reading.value, limits.get(reading.quantity, NO_LIMITS))]
    ]
    verdicts = (rejudge_run(cell, recipe, run, results) for recipe in (current, proposed))
    return PartPreview(status, next(verdicts), next(verdicts), readings)
