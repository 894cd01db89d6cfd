"""The SQLite journal, which stores every result exactly once. InfluxDB holds only a copy."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from datetime import datetime
from heapq import nsmallest
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any, Self

from burnish.errors import BurnishError, refuse_newer_format
from burnish.messages.base import Result
from burnish.storage.archive_file import ArchiveError
from burnish.storage.archive_index import ARCHIVE_DIRECTORY, INDEX_FILE, get_input_key
from burnish.storage.archive_reader import ArchiveReader, BlockFilter
from burnish.storage.entry import Entry
from burnish.storage.forwarding import ForwardingQueue
from burnish.storage.part_indexer import PartIndexer
from burnish.storage.part_table import PartTable
from burnish.storage.result_writer import ResultWriter
from burnish.storage.schema import (
    FORMAT_VERSION,
    SCHEMA,
    format_uri,
    to_milliseconds,
    translate_errors,
)

JOURNAL_FILE = "journal.sqlite"
MIGRATION_BATCH_ROWS = 5000

_DURABILITY_PRAGMAS = (
    "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA journal_size_limit=16000000"
)
# The recorder resumes from the last record of these kinds for each value of their key fields.
STATE_KEYS = {"drift": ("check", "watched", "model", "recipe"), "control": ("baseline",)}


class Journal:
    """One connection to the journal in `state_directory`, for one thread at a time.

    Opening it `writable`, or using `parts`, migrates an older format. Queries include the
    archived results, and raise `ArchiveError` if they need a file that is missing or damaged.
    """

    def __init__(self, state_directory: Path, *, writable: bool = False) -> None:
        self.path = state_directory / JOURNAL_FILE
        # The receipts of the last commit's results that reused an id.
        self.conflicts: set[str] = set()
        if writable:
            state_directory.mkdir(parents=True, exist_ok=True)
        elif not self.path.exists():
            raise BurnishError(f"{self.path}: nothing has been recorded yet")
        with self._translate_errors():
            uri = format_uri(self.path, "rwc" if writable else "ro")
            self.database = sqlite3.connect(uri, uri=True, check_same_thread=False)
            self.archive = ArchiveReader(self.database, state_directory)
            self.forwarding = ForwardingQueue(self.database, self.path)
            self._indexer = PartIndexer(self.database, self.archive)
            version = self._read_version()
            refuse_newer_format(self.path, "journal", version, FORMAT_VERSION)
            if writable:
                self.database.executescript(_DURABILITY_PRAGMAS)
                if version < FORMAT_VERSION:
                    self.database.executescript(SCHEMA)
                while self._indexer.is_behind():
                    with self._write_transaction():
                        self._indexer.index_rows(MIGRATION_BATCH_ROWS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.archive.close()
        self.database.close()

    @property
    def parts(self) -> PartTable:
        """The parts' statuses, which are current with every recorded result."""
        self.migrate_schema()
        return PartTable(self.database, self.path, self.archive)

    def migrate_schema(self) -> None:
        """Bring the format and the `parts` table up to date, even on a read-only connection."""
        with self._translate_errors():
            if self._read_version() < FORMAT_VERSION or self._indexer.is_behind():
                Journal(self.path.parent, writable=True).close()

    def commit(self, results: Iterable[Result]) -> list[Result]:
        """Write `results` in one durable, idempotent transaction, and return the new ones.

        An input has one outcome: a result for one already counted in a gap is dropped, as is a
        refusal of one that has its result, or the reverse. A result that reuses the id of another
        part's, or of other settings, is replaced by a `Conflict`. The parts' statuses are updated
        in the same transaction.
        """
        writer = ResultWriter(self.database, self.archive, self.has_result)
        self.conflicts = writer.conflicts
        with self._write_transaction():
            added = writer.add_results(list(results))
            self._indexer.index_rows()
        return added

    def iter_entries(
        self,
        *,
        kind: str | None = None,
        part: str | None = None,
        input_id: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        after_row: int | None = None,
        last_row: int | None = None,
        newest_first: bool = False,
        limit: int = -1,
        with_status: bool = False,
    ) -> Iterator[Entry]:
        """Lazily yield the matching results in row order. `since` is inclusive, `until` exclusive.

        `with_status` adds the field `part_status` to those of a part. Call `migrate_schema` first.
        """
        since_ms, until_ms = (to_milliseconds(time) if time else None for time in (since, until))
        conditions = {
            "kind = ?": kind,
            "part = ?": part,
            "input_id = ?": input_id,
            "time_ms >= ?": since_ms,
            "time_ms < ?": until_ms,
            "row > ?": after_row,
            "row <= ?": last_row,
        }
        active_conditions = {
            condition: value for condition, value in conditions.items() if value is not None
        }
        query = (
            f"SELECT row, time_ms, body{', part' * with_status} FROM results "
            f"WHERE {' AND '.join(active_conditions) or 'true'} "
            f"ORDER BY row {'DESC' if newest_first else 'ASC'} LIMIT ?"
        )
        keys = None if input_id is None else [input_id]
        blocks = BlockFilter(kind, part, keys, since_ms, until_ms, after_row, last_row)
        with self._translate_errors():
            values = [*active_conditions.values(), limit]
            rows = self.archive.iter_rows(query, values, blocks, newest_first)
            rows = rows if limit < 0 else islice(rows, limit)
            yield from self._add_statuses(rows) if with_status else map(Entry._make, rows)

    def find_entry(self, result_id: str) -> Entry | None:
        if entries := self._select_entries("FROM results WHERE id = ?", result_id):
            return entries[0]
        query = "SELECT row, time_ms, body FROM results WHERE id = ?"
        blocks = BlockFilter(keys=[result_id, get_input_key(result_id)])
        with self._translate_errors():
            return next(map(Entry._make, self.archive.iter_rows(query, [result_id], blocks)), None)

    def list_before(self, result_id: str, kind: str, limit: int) -> list[Entry]:
        """Return the last results of `kind` that precede `result_id`, the newest first."""
        if not (entry := self.find_entry(result_id)):
            return []
        return [
            *self.iter_entries(kind=kind, last_row=entry.row - 1, newest_first=True, limit=limit)
        ]

    def list_decisive(self, part: str, before_row: int, limit: int) -> list[Entry]:
        """Return a part's earlier records, except results that passed. Failures have priority."""
        query = (
            "SELECT row, time_ms, body, coalesce(body ->> '$.verdict' != 'fail', -1) FROM results "
            "WHERE part = ? AND row < ? AND (body ->> '$.verdict' != 'pass' OR kind "
            "IN ('start', 'part', 'gap', 'gauge', 'withdrawal', 'rework', 'override')) ORDER BY row"
        )
        blocks = BlockFilter(part=part, last_row=before_row)
        with self._translate_errors():
            rows = self.archive.iter_rows(query, [part, before_row], blocks)
            return [Entry(*row[:3]) for row in nsmallest(limit, rows, lambda r: (r[3], -r[0]))]

    def list_gauge_readings(self, limit: int = -1) -> list[Entry]:
        """Return the gauge readings that are not withdrawn, the newest first."""
        return self._select_entries(
            "FROM results WHERE kind = 'gauge' AND id NOT IN ("
            "SELECT coalesce(body ->> '$.reading', '') FROM results WHERE kind = 'withdrawal'"
            ") ORDER BY row DESC LIMIT ?",
            limit,
        )

    def list_states(self, kind: str) -> list[Entry]:
        """Return the last record of `kind` for each of its `STATE_KEYS`, in row order.

        These are never archived, so neither retention nor a damaged archive affects them.
        """
        key = ", ".join(f"body ->> '$.{name}'" for name in STATE_KEYS[kind])
        last_rows = f"SELECT max(row) FROM results WHERE kind = ? GROUP BY {key}"
        return self._select_entries(f"FROM results WHERE row IN ({last_rows}) ORDER BY row", kind)

    def list_kinds(self, part: str | None = None) -> list[str]:
        """Return the kinds of result that are recorded, for one part or for any."""
        with self._translate_errors():
            if part is not None:
                query = "SELECT min(row), +kind FROM results WHERE part = ? GROUP BY 2 ORDER BY 1"
                rows = self.archive.iter_rows(query, [part], BlockFilter(part=part))
                return list(dict.fromkeys(kind for _, kind in rows))
            tables = ["results", "kinds"][: 1 + self.archive.attach_index()]
            query = " UNION ".join(f"SELECT DISTINCT kind FROM {table}" for table in tables)
            return [kind for (kind,) in self.database.execute(query)]

    def get_used_bytes(self) -> int:
        """Return the size of the live journal, without its free pages."""
        with self._translate_errors():
            page_count, free_count, page_size = (
                int(self.database.execute(f"PRAGMA {name}").fetchall()[0][0])
                for name in ("page_count", "freelist_count", "page_size")
            )
        return (page_count - free_count) * page_size

    def copy_databases(self, directory: Path) -> list[str]:
        """Copy the journal and the archive index into `directory`, and return their names there.

        The caller holds the archive lock. Each copy is one read transaction, so recording goes on.
        """
        names = {"main": JOURNAL_FILE}
        with self._translate_errors():
            if self.archive.attach_index():
                names["archive"] = f"{ARCHIVE_DIRECTORY}/{INDEX_FILE}"
                (directory / ARCHIVE_DIRECTORY).mkdir()
            for schema, name in names.items():
                with closing(sqlite3.connect(directory / name)) as copy:
                    self.database.backup(copy, name=schema)
        return list(names.values())

    def count_results(self) -> int:
        """Return the number of live and archived results. Those being moved count twice."""
        with self._translate_errors():
            query = "SELECT count(*) FROM results"
            if self.archive.attach_index():
                query = f"SELECT ({query}) + total(result_count) FROM files"
            return int(self.database.execute(query).fetchall()[0][0])

    def find_damage(self) -> str | None:
        """Return the first structural error of the journal or the archive index, if any."""
        with self._translate_errors():
            self.archive.attach_index()
            message: str = self.database.execute("PRAGMA quick_check(1)").fetchall()[0][0]
        return None if message == "ok" else message

    def has_result(self, result_id: str) -> bool:
        """Return whether the id is recorded. If its archive is unreadable, the index decides."""
        try:
            return self.find_entry(result_id) is not None
        except ArchiveError:
            with self._translate_errors():
                return self.archive.has_any_key([result_id, get_input_key(result_id)])

    def is_lost(self, input_id: str) -> bool:
        """Return whether a gap counts the input, so that it will never have a result."""
        query = "SELECT 1 FROM lost WHERE input_id = ?"
        with self._translate_errors():
            return bool(self.database.execute(query, [input_id]).fetchall()) or any(
                self.archive.query_block(block, query, [input_id])
                for block in self.archive.iter_locations(BlockFilter(keys=[input_id]))
            )

    def is_expired(self, rows: range) -> bool:
        """Return whether the first or last of `rows` was in an archive that has been deleted."""
        query = """
            SELECT last_row >= ?1 AND name LIKE '%.expired.zip' FROM files
            WHERE first_row <= ?1 ORDER BY first_row DESC LIMIT 1
        """
        with self._translate_errors():
            return self.archive.attach_index() and any(
                self.database.execute(query, [row]).fetchall() == [(1,)]
                for row in (rows.start, rows.stop - 1)
            )

    def _read_version(self) -> int:
        return int(self.database.execute("PRAGMA user_version").fetchall()[0][0])

    @contextmanager
    def _write_transaction(self) -> Iterator[None]:
        """Takes the write lock first, since commands commit while the recorder runs."""
        try:
            with self._translate_errors(), self.database:
                self.database.execute("BEGIN IMMEDIATE")
                yield
        except BaseException:
            self._indexer = PartIndexer(self.database, self.archive)  # It caches rolled-back rows.
            raise

    def _select_entries(self, clauses: str, *values: object) -> list[Entry]:
        with self._translate_errors():
            rows = self.database.execute(f"SELECT row, time_ms, body {clauses}", values)
            return list(map(Entry._make, rows))

    def _add_statuses(self, rows: Iterable[tuple[Any, ...]]) -> Iterator[Entry]:
        tables = self.archive.list_part_tables().items()
        query = " UNION ALL ".join(
            f"SELECT status FROM {table} WHERE part = ?1 AND {is_current}"
            for table, is_current in tables
        )
        for part, part_rows in groupby(rows, itemgetter(3)):
            [(status,)] = self.database.execute(query, [part]).fetchall() or [(None,)]
            ending = f',"part_status":"{status}"}}' if status else "}"
            for row, time_ms, body, _ in part_rows:
                yield Entry(row, time_ms, body[:-1] + ending)

    def _translate_errors(self) -> AbstractContextManager[None]:
        return translate_errors(self.path)
