"""Moves old results from the journal to archives, and deletes those past the retention period.

A move has three steps: write the file, register it in the index, then delete its rows from the
journal, block by block. Each is durable before the next, and queries are correct between any two.
"""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from burnish.config.servers import RecorderSettings
from burnish.errors import BurnishError
from burnish.files.atomic import sync_directory
from burnish.messages.records import Gap
from burnish.storage.archive_file import (
    ArchiveError,
    ArchiveName,
    Block,
    Row,
    compute_checksum,
    iter_blocks,
    list_archive_names,
    parse_archive_name,
    translate_damage,
    write_archive,
)
from burnish.storage.archive_index import INDEX_FILE, build_index, open_index, register_file
from burnish.storage.archive_reader import PERMANENT_KINDS
from burnish.storage.journal import STATE_KEYS, Journal
from burnish.storage.schema import to_milliseconds, translate_errors

DAY_MS = 86_400_000
_BLOCK_BYTES = 400_000  # The amount that a lookup decompresses.
_MAX_FILE_BYTES = 64_000_000  # Before compression.
_KEY_SLICE_COUNT = 64  # Bounds the write-ahead log while expired keys are deleted.

# A part that outlives the file that starts at row ?1. An earlier file may list it as passed.
_IS_RETAINED = """(+status = 'fail' OR +status != 'pass' AND EXISTS (
    SELECT 1 FROM part_rows JOIN blocks ON first_row = block
    WHERE part_rows.part = parts.part AND block < ?1
))"""

_BEGIN_ARCHIVING = """
BEGIN IMMEDIATE;
CREATE TABLE superseded (sequence INTEGER PRIMARY KEY);
INSERT INTO cursors VALUES ('archived', 0);
COMMIT;
"""


class ArchiveFile(NamedTuple):
    """`max_time_ms` is the time of its newest result, or None if it has none."""

    first_row: int
    last_row: int
    name: str
    size_bytes: int
    sha256: str
    result_count: int
    max_time_ms: int | None


@contextmanager
def hold_archive_lock(state_directory: Path, *, wait: bool = True) -> Iterator[None]:
    """Exclude other archivers and backups. Without `wait`, raises `BlockingIOError` if held."""
    (directory := state_directory / "claims" / "archive").mkdir(parents=True, exist_ok=True)
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


def list_archives(journal: Journal) -> list[ArchiveFile]:
    with translate_errors(journal.path):
        if not journal.archive.attach_index():
            return []
        return [*map(ArchiveFile._make, journal.database.execute("SELECT * FROM files ORDER BY 1"))]


def check_archive_size(directory: Path, file: ArchiveFile) -> None:
    """Raise `ArchiveError` if the file is missing or truncated, without reading it."""
    with translate_damage(path := directory / file.name):
        if (size_bytes := path.stat().st_size) != file.size_bytes:
            raise ValueError(f"it has {size_bytes} bytes, expected {file.size_bytes}")


def verify_archive(directory: Path, file: ArchiveFile) -> None:
    """Raise `ArchiveError` unless the file has the SHA-256 checksum that the index records."""
    with translate_damage(path := directory / file.name):
        if compute_checksum(path) != file.sha256:
            raise ValueError("its SHA-256 checksum differs from the index's")


class Archiver:
    """Maintains the archives of a writable `journal`. The caller holds `hold_archive_lock`.

    With `is_forwarding`, a result stays in the journal until InfluxDB has it.
    """

    def __init__(
        self, journal: Journal, settings: RecorderSettings, *, is_forwarding: bool
    ) -> None:
        self._journal, self._database = journal, journal.database
        self._settings, self._is_forwarding = settings, is_forwarding
        self._directory = journal.archive.directory

    def archive_next(self, now: datetime) -> bool:
        """Move the oldest results to one file if they are due, and return whether any were."""
        with translate_errors(self._journal.path):
            archived_row = self._journal.archive.get_archived_row() or 0
            files = list_archives(self._journal)
            if files and files[-1].last_row > archived_row:
                name = ArchiveName(*files[-1][:2])  # An interrupted move.
            elif ranges := self._plan_blocks(archived_row, to_milliseconds(now)):
                name = ArchiveName(ranges[0][0], ranges[-1][1])
                self._prepare_directory(name)
                state_rows = {
                    entry.row for kind in STATE_KEYS for entry in self._journal.list_states(kind)
                }
                blocks = (self._read_block(*bounds, state_rows) for bounds in ranges)
                write_archive(self._directory / str(name), blocks)
                with self._open_index() as index, index:
                    register_file(index, self._directory, name)
            else:
                return False
            for block, _ in iter_blocks(self._directory / str(name)):
                if block.last_row > archived_row:
                    self._delete_live_rows(block)
        return True

    def delete_expired(self, now: datetime) -> int:
        """Expire the archives older than `retention_days`, and return their number."""
        if (days := self._settings.retention_days) is None:
            return 0
        cutoff_ms, expired_files = to_milliseconds(now) - days * DAY_MS, []
        last_row = self._journal.archive.get_archived_row() or 0
        if self._is_forwarding and (backfill_rows := self._journal.forwarding.get_backfill_rows()):
            last_row = backfill_rows.start - 1
        for file in list_archives(self._journal):
            if file.last_row > last_row:
                break
            if (file.max_time_ms or 0) >= cutoff_ms:
                continue  # After a clock step, a later file can be older.
            if (name := parse_archive_name(file.name)) and name.is_expired:
                self._delete_original(file)  # In case its expiry was interrupted.
            else:
                expired_files.append(file)
        self.expire_files(expired_files)
        return len(expired_files)

    def expire_files(self, files: list[ArchiveFile]) -> None:
        """Delete the results of `files`. Failed parts' statuses and gauged results are kept."""
        if not files:
            return
        with translate_errors(self._journal.path):
            self._restore_gauged_results(files)
        with self._open_index() as index:
            for file in files:
                self._expire_file(index, file)
            step = 2**64 // _KEY_SLICE_COUNT
            for start in range(-(2**63), 2**63, step):
                with index:
                    index.execute(
                        "DELETE FROM keys WHERE hash BETWEEN ? AND ? "
                        "AND NOT EXISTS (SELECT 1 FROM blocks WHERE first_row = block)",
                        (start, start + step - 1),
                    )

    def compact_journal(self) -> None:
        """Return the journal's free pages to the file system, if they are most of the file."""
        with translate_errors(self._journal.path):
            if self._journal.path.stat().st_size > 2 * self._journal.get_used_bytes():
                self._database.executescript("VACUUM; PRAGMA main.wal_checkpoint(TRUNCATE)")

    @contextmanager
    def _open_index(self) -> Iterator[sqlite3.Connection]:
        path = self._directory / INDEX_FILE
        with ExitStack() as resources:
            resources.enter_context(translate_errors(path))
            yield resources.enter_context(closing(open_index(path)))

    def _prepare_directory(self, name: ArchiveName) -> None:
        """Create the index for the first file, and delete what an interrupted move left."""
        if self._journal.archive.get_archived_row() is None:
            if list_archive_names(self._directory):
                raise BurnishError(
                    f"{self._directory} has archives of another journal. Move that directory."
                )
            self._directory.mkdir(exist_ok=True)
            build_index(self._directory, 0)
            sync_directory(self._directory)
            sync_directory(self._directory.parent)
            self._database.executescript(_BEGIN_ARCHIVING)
        for path in self._directory.glob(".*.part"):
            path.unlink()
        for other in list_archive_names(self._directory):
            if other.first_row == name.first_row:  # Unregistered, so its rows are still live.
                (self._directory / str(other)).unlink()

    def _plan_blocks(self, archived_row: int, now_ms: int) -> list[tuple[int, int]]:
        """Return the first and last row of each block of the next file, or none if not due."""
        max_bytes = self._settings.journal_mb * 1e6
        file_bytes = min(max_bytes / 8, _MAX_FILE_BYTES)
        is_oversized = self._journal.get_used_bytes() > max_bytes
        cutoff_ms = now_ms - self._settings.archive_after_days * DAY_MS
        rows = self._database.execute(
            "SELECT row, time_ms, length(CAST(body AS BLOB)) FROM results "
            "WHERE row > ? AND row < ? ORDER BY row",
            (archived_row, self._get_first_required_row(archived_row)),
        )
        ends, total_bytes, block_bytes = [archived_row], 0, float(_BLOCK_BYTES)
        with closing(rows):
            for row, time_ms, size_bytes in rows:
                # Waiting until a day's results are due avoids a file for each result.
                margin_ms = 0 if total_bytes else DAY_MS
                if not is_oversized and time_ms >= cutoff_ms - margin_ms:
                    break
                if block_bytes >= _BLOCK_BYTES:
                    ends.append(row)
                    block_bytes = 0
                ends[-1] = row
                block_bytes += size_bytes
                total_bytes += size_bytes
                if total_bytes >= file_bytes:
                    break
            else:
                if is_oversized:
                    return []  # The rest cannot move yet, and would make a small file.
        return [(ends[index] + 1, end) for index, end in enumerate(ends[1:])]

    def _get_first_required_row(self, archived_row: int) -> int:
        """The newest row always stays, since SQLite numbers the next one from it."""
        queries = ["SELECT coalesce(max(row), 0) AS row FROM results"]
        if self._is_forwarding:
            queries += [
                f"SELECT min(row) FROM unsent WHERE row > {archived_row}",
                "SELECT min(sequence) FROM main.parts "
                "WHERE sequence > (SELECT row FROM cursors WHERE name = 'influxdb')",
            ]
        [(row,)] = self._database.execute(f"SELECT min(row) FROM ({' UNION ALL '.join(queries)})")
        return int(row)

    def _read_block(self, first_row: int, last_row: int, state_rows: set[int]) -> Block:
        """A result that InfluxDB rejected stays in the journal, from which it is retried."""
        execute, bounds = self._database.execute, (first_row, last_row)
        query = "SELECT * FROM results WHERE row BETWEEN ? AND ?"
        if self._is_forwarding:
            query += " AND row NOT IN (SELECT row FROM rejected) AND row NOT IN unsent"
        results = [
            row
            for row in execute(query, bounds)
            if row[3] not in PERMANENT_KINDS and row[0] not in state_rows
        ]
        lost = [
            row
            for result in results
            if result[3] == "gap"
            for input_id in Gap.from_payload(result[-1].encode()).list_input_ids()
            for row in execute("SELECT input_id FROM lost WHERE input_id = ?", [input_id])
        ]
        parts = execute("SELECT * FROM main.parts WHERE sequence BETWEEN ? AND ?", bounds)
        return Block(first_row, last_row, results, parts.fetchall(), lost)

    def _delete_live_rows(self, block: Block) -> None:
        database, rows = self._database, [result[:1] for result in block.results]
        self._journal.archive.attach_index()
        with database:
            database.execute("BEGIN IMMEDIATE")
            database.executemany("DELETE FROM results WHERE row = ?", rows)
            database.executemany("DELETE FROM lost WHERE input_id = ?", block.lost)
            if sum(
                database.executemany(f"DELETE FROM {table} WHERE row = ?", rows).rowcount
                for table in ("unsent", "rejected")
            ):
                query = "INSERT OR IGNORE INTO cursors VALUES ('backfill', ?)"
                database.execute(query, [block.first_row - 1])
            database.execute(
                "DELETE FROM superseded WHERE NOT EXISTS "
                "(SELECT 1 FROM archive.parts AS old WHERE old.sequence = superseded.sequence)"
            )
            # These parts have had another record since the file was written.
            database.executemany(
                "INSERT OR IGNORE INTO superseded SELECT ?1 "
                "WHERE NOT EXISTS (SELECT 1 FROM main.parts WHERE sequence = ?1)",
                (part[:1] for part in block.parts),
            )
            database.execute("DELETE FROM main.parts WHERE sequence <= ?", [block.last_row])
            database.execute("UPDATE cursors SET row = ? WHERE name = 'archived'", [block.last_row])

    def _restore_gauged_results(self, files: list[ArchiveFile]) -> None:
        """Copy the results that gauge readings checked to the journal: retraining needs them."""
        readings = self._journal.list_gauge_readings()
        ids = {id for reading in readings for id in reading.fields.get("of", ())}
        for file in files if ids else ():
            results: list[Row] = []
            with suppress(ArchiveError):
                for block, _ in iter_blocks(self._directory / file.name):
                    results += (result for result in block.results if result[1] in ids)
            with self._database:
                query = "INSERT OR IGNORE INTO results VALUES (?, ?, ?, ?, ?, ?, ?)"
                self._database.executemany(query, results)

    def _expire_file(self, index: sqlite3.Connection, file: ArchiveFile) -> None:
        bounds = file.first_row, file.last_row
        name, decode_history = ArchiveName(*bounds, True), self._journal.archive.decode_history
        query = f"SELECT * FROM parts WHERE sequence BETWEEN ?1 AND ?2 AND {_IS_RETAINED}"
        retained_rows = [
            (*row[:-1], decode_history(row[-1])) for row in index.execute(query, bounds)
        ]
        blocks = [
            Block(int(parts[0][0]), int(parts[-1][0]), parts=parts)
            for parts in batched(retained_rows, 500, strict=False)
        ]
        write_archive(self._directory / str(name), blocks)
        with index:
            # A part that remains keeps its `part_rows`, which identify its point in InfluxDB.
            index.execute(
                "DELETE FROM part_rows WHERE block <= ?2 AND part IN "
                "(SELECT part FROM parts WHERE sequence BETWEEN ?1 AND ?2 AND status IS NOT 'fail')"
                " AND NOT EXISTS (SELECT 1 FROM blocks WHERE first_row = block AND block < ?1)",
                bounds,
            )
            for table, column in ("parts", "sequence"), ("blocks", "first_row"), ("kinds", "block"):
                index.execute(f"DELETE FROM {table} WHERE {column} BETWEEN ? AND ?", bounds)
            register_file(index, self._directory, name)
        self._delete_original(file)

    def _delete_original(self, file: ArchiveFile) -> None:
        (self._directory / str(ArchiveName(file.first_row, file.last_row))).unlink(missing_ok=True)
