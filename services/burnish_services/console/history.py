"""Journal queries for the list of parts and the part page."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Annotated, get_args

from pydantic import BaseModel, Field

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.kinds import get_kind
from burnish.messages.parts import PartStatus
from burnish.parts.history import GaugeEntry, PartHistory
from burnish.parts.status import compute_status, list_missing_quantities
from burnish.records.gauging import list_quantities
from burnish.report.part_list import iter_csv_chunks
from burnish.storage.journal import JOURNAL_FILE, Journal
from burnish.storage.part_selection import PartFilters
from burnish.storage.queries import read_latest_run, require_history
from burnish.verdict import Verdict

PAGE_SIZE = 25
_BLOCK_SEARCH_COUNT = 100

_Text = Annotated[str, Field(max_length=200)]
_Date = Annotated[date, Field(ge=date(1970, 1, 2), lt=date(9999, 1, 1))]


class PartFilter(BaseModel, str_strip_whitespace=True):
    """The parts page's form. `since` and `until` are dates in the host's zone, both inclusive."""

    search: _Text | None = None
    status: Verdict | None = None
    lot: _Text | None = None
    recipe: _Text | None = None
    since: _Date | None = None
    until: _Date | None = None
    awaiting_gauge: bool = False

    def to_filters(self) -> PartFilters:
        return PartFilters(
            search=self.search,
            status=self.status,
            lot=self.lot,
            recipe=self.recipe,
            since=_get_midnight(self.since) if self.since else None,
            until=_get_midnight(self.until + timedelta(days=1)) if self.until else None,
            awaiting_gauge=self.awaiting_gauge,
        )


@dataclass(frozen=True)
class PartListing:
    """One page of parts, after `offset` others. `previous_page` and `next_page` are cursors.

    `counts` ignores the status filter. `missing_quantities` has the gauge readings that each part
    of the worklist needs.
    """

    parts: Sequence[PartStatus] = ()
    offset: int = 0
    previous_page: int | None = None
    next_page: int | None = None
    counts: dict[Verdict, int] = field(default_factory=lambda: dict.fromkeys(get_args(Verdict), 0))
    awaiting_gauge_count: int = 0
    recipes: Sequence[str] = ()
    missing_quantities: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class PartDetails:
    """`readings` are the gauge readings by id. `quantities` and `views` are valid for a new one."""

    status: PartStatus
    pass_blocked: str | None
    readings: dict[str, GaugeEntry]
    quantities: Sequence[str]
    views: Sequence[str]


def list_parts(
    state_directory: Path, before: int | None = None, part_filter: PartFilter | None = None
) -> PartListing:
    """Return one page of the matching parts. `before` is a cursor of another page."""
    if not (state_directory / JOURNAL_FILE).exists():
        return PartListing()
    filters = (part_filter or PartFilter()).to_filters()
    with Journal(state_directory) as journal:
        table = journal.parts
        parts, next_page = table.list_page(before=before, limit=PAGE_SIZE, **filters)
        offset, previous_page = (
            table.locate_page(before, PAGE_SIZE, **filters) if before else (0, None)
        )
        worklist = parts if filters["awaiting_gauge"] else []
        return PartListing(
            parts,
            offset,
            previous_page,
            next_page,
            table.count_statuses(**filters | PartFilters(status=None)),
            sum(table.count_statuses(awaiting_gauge=True).values()),
            table.list_recipes(),
            {
                status.part: list_missing_quantities(require_history(journal, status.part))
                for status in worklist
            },
        )


def iter_part_csv(state_directory: Path, part_filter: PartFilter) -> Iterator[str]:
    """Yield the CSV text of all matching parts, after a byte-order mark for Excel."""
    yield "\N{BYTE ORDER MARK}"
    if not (state_directory / JOURNAL_FILE).exists():
        yield from iter_csv_chunks([])
        return
    with Journal(state_directory) as journal:
        yield from iter_csv_chunks(journal.parts.iter_statuses(**part_filter.to_filters()))


def is_part_recorded(state_directory: Path, part: str) -> bool:
    """Return whether the journal has any record of the part, even a dry run."""
    if not (state_directory / JOURNAL_FILE).exists():
        return False
    with Journal(state_directory) as journal:
        return journal.parts.get_history(part) is not None


def read_status(state_directory: Path, part: str) -> PartStatus | None:
    """Return the part's status, or None if it has none or the journal is unreadable."""
    with suppress(BurnishError), Journal(state_directory) as journal:
        return journal.parts.get_status(part)
    return None


def read_details(cell: Cell, part: str) -> PartDetails | None:
    """Return the part page's data, or None if the part has no status."""
    with suppress(BurnishError), Journal(cell.state) as journal:
        history = journal.parts.get_history(part)
        if history and (status := compute_status(history)):
            pass_blocked = find_pass_block(journal, history, status)
            gaugeable = _list_gaugeable(cell, journal, part)
            return PartDetails(status, pass_blocked, history.readings, *gaugeable)
    return None


def find_pass_block(journal: Journal, history: PartHistory, status: PartStatus) -> str | None:
    """Return the newest `pass_blocked` of the latest run, if the part's `status` is `measure`."""
    if status.status != "measure":
        return None
    run = history.inspections[-1]
    entries = journal.iter_entries(
        part=history.part,
        after_row=run.first_row - 1,
        last_row=run.last_row,
        newest_first=True,
        limit=_BLOCK_SEARCH_COUNT,
    )
    return next(filter(None, (entry.fields.get("pass_blocked") for entry in entries)), None)


def _list_gaugeable(cell: Cell, journal: Journal, part: str) -> tuple[list[str], list[str]]:
    """Return the quantities and the views. Checking result types first avoids reading long runs."""
    with suppress(BurnishError):
        if any(get_kind(result_type).is_gauged for result_type in journal.list_kinds(part)):
            views = {
                result["view"]: 0 for result in read_latest_run(journal, part) if "view" in result
            }
            return list_quantities(cell, part), list(views)
    return [], []


def _get_midnight(day: date) -> datetime:
    return datetime.combine(day, time.min).astimezone()
