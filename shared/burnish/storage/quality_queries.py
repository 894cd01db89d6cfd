"""Bulk queries for quality statistics. They read only the fields that the statistics use."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from burnish.storage.archive_reader import BlockFilter
from burnish.storage.journal import Journal
from burnish.storage.schema import to_milliseconds, translate_errors

# The quantities that are top-level fields of a result.
SCALAR_QUANTITIES = ("ra_um", "rq_um", "rz_um", "sa_um", "ovality", "ellipticity")
STATUS_BUCKET_MS = 900_000  # Every time zone's offset is a multiple of 15 minutes.


def _format_extraction(*names: str) -> str:
    return f"json_extract(body, {', '.join(f"'$.{name}'" for name in names)})"


_COMMON = "recipe", "job", "verdict"
_EXTRACTION = f"""CASE kind
    WHEN 'part' THEN {_format_extraction(*_COMMON, "values")}
    WHEN 'spray' THEN {_format_extraction(*_COMMON, "predicted")}
    WHEN 'gauge' THEN {_format_extraction(*_COMMON, "quantity", "value", "error_percent")}
    ELSE {_format_extraction(*_COMMON, *SCALAR_QUANTITIES)}
END"""
_WITHDRAWN = "SELECT coalesce(body ->> '$.reading', '') FROM results WHERE kind = 'withdrawal'"


@dataclass(frozen=True)
class Selection:
    """A period and a lot. `since` is inclusive and `until` exclusive. None selects all."""

    since: datetime | None = None
    until: datetime | None = None
    lot: str | None = None


class StatusCount(NamedTuple):
    """The number of parts with `status` whose latest run ended in one 15-minute bucket."""

    start_ms: int
    lot: str | None
    status: str
    part_count: int


def iter_value_rows(
    journal: Journal, selection: Selection, rows: range | None = None
) -> Iterator[tuple[int, int, str, str, str]]:
    """Yield (row, time_ms, kind, part, fields) of the records with a part's values, in row order.

    `fields` is a JSON array: recipe, job, verdict, then the kind's value fields.
    Withdrawn gauge readings are left out. `rows` restricts the journal rows.
    """
    lot_parts = None
    if selection.lot is not None:
        lot_parts, rows = _find_lot(journal, selection.lot, rows)
    times = _get_time_conditions(selection)
    after_row, last_row = (None, None) if rows is None else (rows.start - 1, rows.stop - 1)
    conditions: dict[str, object] = {**times} | {"row > ?": after_row, "row <= ?": last_row}
    if lot_parts is not None and not journal.archive.attach_index():
        conditions["part IN (SELECT part FROM parts WHERE lot = ?)"] = selection.lot
    # `+kind` prevents a merge of the kind index, which would have to sort every body.
    query = f"""
        SELECT row, time_ms, kind, part, {_EXTRACTION} FROM results
        WHERE +kind IN ('roughness', 'part', 'spray', 'section', 'gauge', 'refusal', 'rework')
        AND +part != '' AND (kind != 'gauge' OR id NOT IN ({_WITHDRAWN}))
    """
    since_ms, until_ms = times.values()
    blocks = BlockFilter(None, None, None, since_ms, until_ms, after_row, last_row)
    with translate_errors(journal.path):
        matches = journal.archive.iter_rows(
            *_format_query(query, conditions, "ORDER BY row"), blocks
        )
        yield from matches if lot_parts is None else (m for m in matches if m[3] in lot_parts)


def count_statuses(journal: Journal, selection: Selection) -> list[StatusCount]:
    """Return the current statuses of the selected parts, counted by time and lot."""
    query = f"""
        SELECT time_ms / {STATUS_BUCKET_MS} * {STATUS_BUCKET_MS}, lot, status, count(*) FROM {{}}
        WHERE {{}} AND status IS NOT NULL
    """
    conditions = _get_time_conditions(selection) | {"lot = ?": selection.lot}
    counts: Counter[tuple[int, str | None, str]] = Counter()
    for start_ms, lot, status, count in _query_parts(
        journal, query, conditions, "GROUP BY 1, 2, 3"
    ):
        counts[start_ms, lot, status] += count
    keys = sorted(counts, key=lambda key: (key[0], key[1] or "", key[2]))
    return [StatusCount(*key, counts[key]) for key in keys]


def read_lots(journal: Journal) -> dict[str, str]:
    """Return the lot of each part that has one."""
    return dict(_query_parts(journal, "SELECT part, lot FROM {} WHERE {} AND lot IS NOT NULL", {}))


def _find_lot(journal: Journal, lot: str, rows: range | None) -> tuple[set[str], range]:
    """Return the lot's parts, and the range within `rows` that has all their records."""
    query = "SELECT part, sequence FROM {} WHERE {}"
    last_rows = dict(_query_parts(journal, query, {"lot = ?": lot}))
    tables = ["results", "part_rows"][: 1 + journal.archive.attach_index()]
    query = " UNION ALL ".join(
        f"SELECT min(row) FROM json_each(?1) CROSS JOIN {table} ON part = value" for table in tables
    )
    with translate_errors(journal.path):
        first_rows = journal.database.execute(query, [json.dumps([*last_rows])]).fetchall()
    start = min((row for (row,) in first_rows if row), default=0)
    stop = max(last_rows.values(), default=0) + 1
    if rows is not None:
        start, stop = max(start, rows.start), min(stop, rows.stop)
    return set(last_rows), range(start, stop)


def _get_time_conditions(selection: Selection) -> dict[str, int | None]:
    since, until = selection.since, selection.until
    return {
        "time_ms >= ?": to_milliseconds(since) if since else None,
        "time_ms < ?": to_milliseconds(until) if until else None,
    }


def _format_query(
    query: str, conditions: Mapping[str, object], suffix: str
) -> tuple[str, list[object]]:
    active = {condition: value for condition, value in conditions.items() if value is not None}
    return f"{' AND '.join([query, *active])} {suffix}", [*active.values()]


def _query_parts(
    journal: Journal, template: str, conditions: Mapping[str, object], suffix: str = ""
) -> Iterator[Any]:
    """Run `template`, formatted with each table of parts and its condition."""
    journal.migrate_schema()
    with translate_errors(journal.path):
        for table in journal.archive.list_part_tables().items():
            query = template.format(*table)
            yield from journal.database.execute(*_format_query(query, conditions, suffix))
