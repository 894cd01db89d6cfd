"""Typed queries on the journal: a part's records, and recent results of one kind."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from pydantic import ValidationError

from burnish.errors import BurnishError
from burnish.messages.audit import GaugeRead
from burnish.messages.base import Result
from burnish.messages.parts import PartStatus
from burnish.parts.history import MANUAL_KINDS, PartHistory
from burnish.parts.measurements import Fields
from burnish.parts.run import Run
from burnish.parts.status import compute_status
from burnish.reasons import ReasonCode
from burnish.storage.journal import Journal

MAX_RESULT_COUNT = 20_000


@dataclass(frozen=True)
class PartRecord:
    """A part's `history`, the results of each run by its id, and people's `decisions`.

    A run's results include its gauge readings that are not withdrawn. `is_truncated` says that
    older results were left out. The history always accounts for all of them.
    """

    history: PartHistory
    results: dict[str, list[Fields]]
    decisions: list[Fields]
    is_truncated: bool


def require_history(journal: Journal, part: str) -> PartHistory:
    """Return the part's history, or raise an error that names recent parts."""
    if history := journal.parts.get_history(part):
        return history
    recent_parts = [status.part for status in journal.parts.list_page(limit=3).parts]
    hint = f" The latest are {', '.join(map(repr, recent_parts))}." if recent_parts else ""
    raise BurnishError(f"no part {part!r} is recorded.{hint}", ReasonCode.UNIDENTIFIED_PART)


def require_status(history: PartHistory, run: str | None = None) -> PartStatus:
    """Return the part's status. Raise if it has none, or if `run` is not its latest run."""
    if not (status := compute_status(history)):
        raise BurnishError(
            f"{history.part!r} has had only dry runs or station jobs, so it has no status",
            ReasonCode.INVALID_STATE,
        )
    if run not in (None, status.run):
        raise BurnishError(
            f"the latest run of {history.part!r} is {status.run!r}, not {run!r}. "
            "Open the part again, and check which run is meant.",
            ReasonCode.STALE_COMMAND,
        )
    return status


def read_part(journal: Journal, part: str, max_count: int | None = None) -> PartRecord:
    """Read a part's newest `max_count` records, and the older ones that did not pass."""
    history, limit = require_history(journal, part), max_count or MAX_RESULT_COUNT
    entries = list(
        journal.iter_entries(part=part, last_row=history.last_row, newest_first=True, limit=limit)
    )
    is_truncated = len(entries) == limit
    if is_truncated:
        entries += journal.list_decisive(part, entries[-1].row, 1000)
    results: dict[str, list[Fields]] = {run.id: [] for run in history.runs}
    decisions = []
    for entry in sorted(entries):
        result = entry.fields
        if reading := history.readings.get(result["id"]):
            results.get(reading.run or "", []).append(result)
        elif result["kind"] in MANUAL_KINDS:
            decisions.append(result)
        elif run := history.find_run(entry.row, result):
            results[run.id].append(result)
    for run in history.runs:
        if journal.is_expired(range(run.first_row, run.last_row + 1)):
            if run is get_latest_run(history):
                raise BurnishError(
                    f"the results of {part!r} have been deleted from the archives. "
                    "`burnish parts` shows its status.",
                    ReasonCode.INVALID_STATE,
                )
            is_truncated = True
    return PartRecord(history, results, decisions, is_truncated)


def get_latest_run(history: PartHistory) -> Run:
    """Return the latest run. A dry run counts only if there is no other."""
    if not history.runs:
        raise BurnishError(f"{history.part!r} has no recorded run", ReasonCode.INVALID_STATE)
    return (history.inspections or history.runs)[-1]


def read_latest_run(journal: Journal, part: str) -> list[Fields]:
    """Return the results of the part's latest run."""
    record = read_part(journal, part)
    return record.results[get_latest_run(record.history).id]


def select_by_severity[T](
    items: Sequence[T], max_count: int, get_verdict: Callable[[T], object]
) -> list[T]:
    """Return up to `max_count` items in their original order, preferring severe, then new, ones."""
    severities = {"fail": 3, "refused": 2, "measure": 1}
    ranked = sorted(
        range(len(items)),
        key=lambda index: (severities.get(str(get_verdict(items[index])), 0), index),
    )
    return [items[index] for index in sorted(ranked[-max_count:])]


def read_preceding(journal: Journal, result: Fields, kind: str, max_count: int) -> list[Fields]:
    """Return the last `max_count` results of `kind` before `result`, newest first."""
    return [entry.fields for entry in journal.list_before(result["id"], kind, max_count)]


def parse_results[R: Result](result_type: type[R], results: Iterable[Fields]) -> Iterator[R]:
    """Yield the results that validate. An external program's may lack its kind's fields."""
    for result in results:
        with suppress(ValidationError):
            yield result_type.model_validate(result)


def read_latest[R: Result](journal: Journal, result_type: type[R], max_count: int = -1) -> list[R]:
    """Return the last results of a type, oldest first, without withdrawn gauge readings."""
    name = result_type.topic.rpartition("/")[2]
    newest = (
        journal.list_gauge_readings(max_count)
        if issubclass(result_type, GaugeRead)
        else journal.iter_entries(kind=name, newest_first=True, limit=max_count)
    )
    return list(parse_results(result_type, (entry.fields for entry in newest)))[::-1]


def drop_superseded(readings: Iterable[GaugeRead]) -> list[GaugeRead]:
    """Keep the last reading of each quantity and set of results, at the index of the first."""
    return list({(reading.quantity, *reading.of): reading for reading in readings}.values())


def read_by_ids(journal: Journal, part: str | None, ids: Sequence[str]) -> list[Fields]:
    """Return the results of `part` whose id is in `ids`, oldest first."""
    results = (entry.fields for entry in journal.iter_entries(part=part))
    return [result for result in results if result["id"] in ids]
