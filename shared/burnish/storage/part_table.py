"""The `parts` table: each part's history, indexed by its status, time, lot and recipe."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import batched
from pathlib import Path
from typing import Any, Literal, NamedTuple, Unpack, get_args

from burnish.errors import BurnishError
from burnish.messages.parts import PartStatus
from burnish.parts.history import PartHistory
from burnish.parts.status import compute_status
from burnish.storage.archive_reader import ArchiveReader, BlockFilter
from burnish.storage.part_indexer import load_history
from burnish.storage.part_selection import PartFilters, PartSelection, SortKey
from burnish.storage.schema import STAMP_NS, translate_errors
from burnish.verdict import Verdict

Consumer = Literal["influxdb", "mqtt"]

_BATCH_SIZE = 500


class PartPage(NamedTuple):
    """`next_page` is the `before` argument for the following page, or None after the last."""

    parts: list[PartStatus]
    next_page: int | None


class PagePosition(NamedTuple):
    """`offset` parts precede the page. `previous_page` is None if that is the first page."""

    offset: int
    previous_page: int | None


class PartChange(NamedTuple):
    """`status` is None if the id is not a part's. `stamp_ns` is constant for each part."""

    sequence: int
    stamp_ns: int
    status: PartStatus | None


class PartTable:
    """Typed queries on the parts. Get it from `Journal.parts`."""

    def __init__(self, database: sqlite3.Connection, path: Path, archive: ArchiveReader) -> None:
        self._database, self._path, self._archive = database, path, archive

    def get_history(self, part: str) -> PartHistory | None:
        rows = self._run_query("SELECT history FROM parts WHERE part = ?", [part])
        if rows:
            return load_history(rows[0][0])
        with translate_errors(self._path):
            archived = self._archive.find_part(part)
        return load_history(archived[1]) if archived else None

    def get_status(self, part: str) -> PartStatus | None:
        """Return None if the part is unknown, or has had only dry runs and station jobs."""
        history = self.get_history(part)
        return compute_status(history) if history else None

    def is_passed_ungauged(self, part: str) -> bool:
        """Return whether a live part has the status `pass` and no gauge reading."""
        query = (
            "SELECT 1 FROM parts WHERE part = ? AND status = 'pass' "
            "AND history -> '$.readings' IS NULL"
        )
        return bool(self._run_query(query, [part]))

    def list_page(
        self, *, before: int | None = None, limit: int = 50, **filters: Unpack[PartFilters]
    ) -> PartPage:
        """Return up to `limit` parts that match `filters`, the most recently inspected first.

        The worklist, `awaiting_gauge`, starts with the oldest instead. `before` is the `next_page`
        of the previous page.
        """
        selection = self._select_parts(filters)
        rows = self._run_query(*selection.build_query(self._get_sort_key(before), limit + 1))
        next_page = rows[limit - 1][1] if len(rows) > limit else None
        return PartPage(self._read_statuses(part for *_, part in rows[:limit]), next_page)

    def locate_page(self, before: int, limit: int, **filters: Unpack[PartFilters]) -> PagePosition:
        """Return the position of the page that `list_page` returns for the same arguments."""
        selection, through = self._select_parts(filters), self._get_sort_key(before)
        counts = self._run_query(*selection.build_union("count(*)", through=through))
        query, values = selection.build_union("time_ms, run_row", through=through)
        order = selection.format_order(is_reversed=True)
        rows = self._run_query(f"{query} {order} LIMIT 1 OFFSET ?", [*values, limit])
        return PagePosition(sum(count for (count,) in counts), rows[0][1] if rows else None)

    def iter_statuses(self, **filters: Unpack[PartFilters]) -> Iterator[PartStatus]:
        """Yield once each part that matches at the start, in the order of `list_page`.

        They are read in batches, because a long read transaction would block WAL checkpoints.
        """
        with translate_errors(self._path):
            rows = self._database.execute(*self._select_parts(filters).build_query(None, -1))
            parts = (part for *_, part in rows)
            # One string for a batch takes a fraction of the memory of its ids.
            batches = [json.dumps(batch) for batch in batched(parts, _BATCH_SIZE, strict=False)]
        for batch in batches:
            yield from self._read_statuses(json.loads(batch))

    def count_statuses(self, **filters: Unpack[PartFilters]) -> dict[Verdict, int]:
        """Return the number of parts that match `filters`, for each status."""
        verdicts: tuple[Verdict, ...] = get_args(Verdict)
        if PartSelection(filters).index in ("parts_by_status", "parts_by_time") and not (
            filters.get("search") or filters.get("status")
        ):
            # One range count for each status is several times faster than a filtered scan.
            return {
                verdict: self._count_parts(filters | {"status": verdict}) for verdict in verdicts
            }
        columns = ", ".join(f"count(*) FILTER (WHERE status = '{verdict}')" for verdict in verdicts)
        counts = self._run_query(*self._select_parts(filters).build_union(columns))
        return dict(zip(verdicts, map(sum, zip(*counts, strict=True)), strict=True))

    def list_recipes(self) -> list[str]:
        """Return the recipes of the parts' latest runs, sorted. Each costs one index seek."""
        query = """
            WITH RECURSIVE names(name) AS (
                SELECT '' UNION ALL
                SELECT (SELECT min(recipe) FROM {} WHERE recipe > name AND {}) FROM names
                WHERE name IS NOT NULL
            ) SELECT name FROM names WHERE name != ''
        """
        return sorted({name for (name,) in self._query_tables(query)})

    def count_ids(self) -> int:
        """Return the number of part ids in use, including those of dry runs."""
        return sum(count for (count,) in self._query_tables("SELECT count(*) FROM {} WHERE {}"))

    def list_changes(
        self, after_sequence: int, limit: int, last_sequence: int = 2**63 - 1
    ) -> list[PartChange]:
        """Return the current state of the parts that changed after `after_sequence`, in order."""
        query = _format_change_query(*self._list_tables().items())
        rows = self._run_query(query, [after_sequence, limit, last_sequence])
        return [
            PartChange(
                sequence,
                int(stamp_ns),  # SQLite returns a float on overflow, after the year 2262.
                compute_status(load_history(self._archive.decode_history(history))),
            )
            for sequence, history, stamp_ns in rows
        ]

    def get_cursor(self, consumer: Consumer) -> int:
        """Return the last `sequence` that was delivered to `consumer`."""
        return int(self._run_query("SELECT row FROM cursors WHERE name = ?", [consumer])[0][0])

    def set_cursor(self, consumer: Consumer, sequence: int) -> None:
        with translate_errors(self._path), self._database:
            self._run_query("UPDATE cursors SET row = ? WHERE name = ?", [sequence, consumer])

    def _list_tables(self) -> Mapping[str, str]:
        with translate_errors(self._path):
            return self._archive.list_part_tables()

    def _select_parts(self, filters: PartFilters) -> PartSelection:
        return PartSelection(filters, self._list_tables())

    def _query_tables(self, template: str) -> list[tuple[Any, ...]]:
        """Run `template`, formatted with each table of parts and its condition."""
        tables = self._list_tables().items()
        return [row for table in tables for row in self._run_query(template.format(*table), [])]

    def _count_parts(self, filters: PartFilters) -> int:
        counts = self._run_query(*self._select_parts(filters).build_union("count(*)"))
        return sum(count for (count,) in counts)

    def _get_sort_key(self, cursor: int | None) -> SortKey | None:
        if cursor is None:
            return None
        query = "SELECT row, time_ms FROM results WHERE row = ?"
        blocks = BlockFilter(after_row=cursor - 1, last_row=cursor)
        with translate_errors(self._path):
            for row, time_ms in self._archive.iter_rows(query, [cursor], blocks):
                return time_ms, row
            if self._archive.attach_index():  # A failed part outlives its expired results.
                query = "SELECT time_ms FROM archive.parts WHERE sequence >= ?1 AND run_row = ?1"
                for (time_ms,) in self._run_query(f"{query} LIMIT 1", [cursor]):
                    return time_ms, cursor
        raise BurnishError(f"the page cursor {cursor} is not one of this journal")

    def _read_statuses(self, parts: Iterable[str]) -> list[PartStatus]:
        return list(filter(None, map(self.get_status, parts)))

    def _run_query(self, query: str, values: Sequence[object]) -> list[tuple[Any, ...]]:
        with translate_errors(self._path):
            return self._database.execute(query, values).fetchall()


@cache
def _format_change_query(*tables: tuple[str, str]) -> str:
    """A part's timestamp is that of its first record, or of its last run if that has expired."""
    first_stamp = f"(SELECT {STAMP_NS} FROM {{}} WHERE part = changed.part {{}} LIMIT 1)"
    stamps = [first_stamp.format("results", "ORDER BY row")]
    if len(tables) > 1:
        # A record that is never archived can precede the archived ones.
        is_first = (
            "AND NOT EXISTS (SELECT 1 FROM results WHERE part = changed.part AND row < old.row)"
        )
        stamps.insert(0, first_stamp.format("part_rows AS old", f"{is_first} ORDER BY block"))
    stamp = f"coalesce({', '.join(stamps)}, time_ms * 1000000 + sequence % 1000000, 0)"
    query = " UNION ALL ".join(
        f"SELECT sequence, history, {stamp} FROM {table} AS changed "
        f"WHERE sequence > ?1 AND sequence <= ?3 AND {is_current}"
        for table, is_current in tables
    )
    return f"{query} ORDER BY sequence LIMIT ?2"
