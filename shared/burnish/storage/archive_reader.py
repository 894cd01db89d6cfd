"""Runs the journal's queries across its live rows and its archives."""

import json
import sqlite3
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from compression import zstd
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from burnish.storage.archive_file import ArchiveError, Row, format_member_name, translate_damage
from burnish.storage.archive_index import ARCHIVE_DIRECTORY, INDEX_FILE, hash_key, read_dictionary
from burnish.storage.schema import format_uri

# Set-up, audit and gauge records. They are few and are read often, so they are never archived.
PERMANENT_KINDS = frozenset(
    {"settings", "recipe", "model", "training", "calibration", "station"}
    | {"gauge", "withdrawal", "rework", "override"}
    | {"baseline", "study", "golden_set", "golden_replay"}
)

# An archived part is hidden until it has left the live table, and once it has returned to it.
_VISIBLE_PARTS = (
    "+sequence <= (SELECT row FROM cursors WHERE name = 'archived') "
    "AND +sequence NOT IN (SELECT sequence FROM superseded)"
)


class BlockLocation(NamedTuple):
    first_row: int
    last_row: int
    file_name: str
    crc: int


class BlockFilter(NamedTuple):
    """Selects the blocks that can have a query's rows. `keys` are result ids or input ids."""

    kind: str | None = None
    part: str | None = None
    keys: Sequence[str] | None = None
    since_ms: int | None = None
    until_ms: int | None = None
    after_row: int | None = None
    last_row: int | None = None


class ArchiveReader:
    """Attaches the archive index to `database`, a connection to the journal, once it has one."""

    def __init__(self, database: sqlite3.Connection, state_directory: Path) -> None:
        self.directory = state_directory / ARCHIVE_DIRECTORY
        self._database = database
        self._is_attached = self._has_cursors = False
        self._dictionary: zstd.ZstdDict | None = None
        self._open_file: zipfile.ZipFile | None = None

    def close(self) -> None:
        if self._open_file:
            self._open_file.close()
            self._open_file = None

    def get_archived_row(self) -> int | None:
        """Return the last row that has been archived, or None if archiving has never begun."""
        execute = self._database.execute
        self._has_cursors = self._has_cursors or bool(  # Format 1 has none.
            execute("SELECT 1 FROM sqlite_schema WHERE name = 'cursors'").fetchall()
        )
        query = "SELECT row FROM cursors WHERE name = 'archived'"
        return (
            int(rows[0][0]) if self._has_cursors and (rows := execute(query).fetchall()) else None
        )

    def attach_index(self) -> bool:
        """Return whether the journal has archives. Raises if their index is not usable."""
        if self._is_attached or (archived_row := self.get_archived_row()) is None:
            return self._is_attached
        path, execute = self.directory / INDEX_FILE, self._database.execute
        remedy = "Stop the cell, and run `burnish archive reindex`."
        uri = format_uri(path, "ro")
        try:
            with closing(sqlite3.connect(uri, uri=True)) as index:
                query = "SELECT last_row FROM files ORDER BY first_row DESC LIMIT 1"
                [(indexed_row,)] = index.execute(query).fetchall() or [(0,)]
        except sqlite3.Error as error:
            cause = f"unreadable ({error})" if path.exists() else "missing"
            raise ArchiveError(f"{path}: the archive index is {cause}. {remedy}") from error
        if indexed_row < archived_row:
            raise ArchiveError(f"{path}: the archive index is older than the journal. {remedy}")
        execute("ATTACH ? AS archive", [uri])
        self._is_attached = True
        return True

    def list_part_tables(self) -> Mapping[str, str]:
        """Return each table of parts, with the condition that selects its current rows."""
        return {"main.parts": "true"} | (
            {"archive.parts": _VISIBLE_PARTS} if self.attach_index() else {}
        )

    def find_part(self, part: str) -> tuple[int, str] | None:
        """Return the sequence and history of a part that is not in the live table."""
        query = "SELECT sequence, history FROM archive.parts WHERE part = ?"
        if self.attach_index() and (rows := self._database.execute(query, [part]).fetchall()):
            return rows[0][0], self.decode_history(rows[0][1])
        return None

    def decode_history(self, history: str | bytes) -> str:
        """Return the JSON text of a `history` of either table of parts."""
        if isinstance(history, str):
            return history
        if self._dictionary is None:
            self._dictionary = read_dictionary(self._database)
        try:
            return zstd.decompress(history, self._dictionary.as_digested_dict).decode()
        except zstd.ZstdError as error:
            raise ArchiveError(
                f"{self.directory / INDEX_FILE}: the archive index is damaged ({error}). "
                "Stop the cell, and run `burnish archive reindex`."
            ) from error

    def has_any_key(self, keys: Iterable[str]) -> bool:
        """Return whether any of the ids may be archived, without reading an archive."""
        query = "SELECT 1 FROM json_each(?) CROSS JOIN archive.keys ON hash = value LIMIT 1"
        return self.attach_index() and bool(
            self._database.execute(query, [_encode_keys(keys)]).fetchall()
        )

    def iter_rows(
        self, query: str, values: Sequence[object], blocks: BlockFilter, newest_first: bool = False
    ) -> Iterator[Row]:
        """Yield the rows of `query` on the live `results`, merged with those on each block.

        The query's first column must be `row`, by which it is sorted. A block is read only when
        the caller reaches it.
        """
        live_rows = self._database.execute(query, values)
        # The blocks are listed second, so a row that moves meanwhile is seen twice, never missed.
        sign, pending = -1 if newest_first else 1, live_rows.fetchone()
        for block in self.iter_locations(blocks, newest_first):
            start, end = sorted((sign * block.first_row, sign * block.last_row))
            while pending and sign * pending[0] < start:
                yield pending
                pending = live_rows.fetchone()
            rows = {row[0]: row for row in self.query_block(block, query, values)}
            while pending and sign * pending[0] <= end:
                rows[pending[0]], pending = pending, live_rows.fetchone()
            yield from map(rows.__getitem__, sorted(rows, reverse=newest_first))
        if pending:
            yield pending
            yield from live_rows

    def iter_locations(
        self, blocks: BlockFilter, newest_first: bool = False
    ) -> Iterable[BlockLocation]:
        if blocks.kind in PERMANENT_KINDS or not self.attach_index():
            return ()
        conditions = {
            "first_row IN (SELECT block FROM part_rows WHERE part = ?)": blocks.part,
            "first_row IN (SELECT block FROM json_each(?) CROSS JOIN keys ON hash = value)": (
                None if blocks.keys is None else _encode_keys(blocks.keys)
            ),
            "EXISTS (SELECT 1 FROM kinds WHERE kind = ? AND block = first_row)": blocks.kind,
            "max_time_ms >= ?": blocks.since_ms,
            "min_time_ms < ?": blocks.until_ms,
            "first_row >= (SELECT coalesce(max(first_row), 0) FROM blocks WHERE first_row <= ?)": (
                blocks.after_row
            ),
            "last_row > ?": blocks.after_row,
            "first_row <= ?": blocks.last_row,
        }
        active = {condition: value for condition, value in conditions.items() if value is not None}
        query = (
            f"SELECT first_row, last_row, name, crc FROM blocks "
            f"WHERE {' AND '.join(active) or 'true'} "
            f"ORDER BY first_row {'DESC' if newest_first else 'ASC'}"
        )
        return map(BlockLocation._make, self._database.execute(query, [*active.values()]))

    def query_block(self, block: BlockLocation, query: str, values: Sequence[object]) -> list[Row]:
        path = self.directory / block.file_name
        try:
            with translate_damage(path):
                if not self._open_file or self._open_file.filename != str(path):
                    self.close()
                    self._open_file = zipfile.ZipFile(path)
                member = self._open_file.getinfo(format_member_name(*block[:2]))
                if block.crc != member.CRC:
                    raise zipfile.BadZipFile("its checksum differs from the index's")
                content = self._open_file.read(member)
        except ArchiveError:
            self.close()  # The file may be replaced by a good copy.
            raise
        with closing(sqlite3.connect(":memory:")) as database:
            database.deserialize(content)
            return database.execute(query, values).fetchall()


def _encode_keys(keys: Iterable[str]) -> str:
    return json.dumps([*map(hash_key, keys)])
