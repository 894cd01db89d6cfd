"""A durable key-value file, for the small state that a service rewrites for every part."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from burnish.storage.schema import translate_errors

# A short write-ahead log is overwritten in place, so a commit syncs no file-system metadata.
# Replacing a file syncs it twice, and takes about eight times as long.
_SETUP_SCRIPT = """
PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA wal_autocheckpoint=100;
CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
"""


class KeyValueFile:
    """An SQLite file at `path`, created by the first write. Thread-safe.

    A change is atomic, and is on disk when its method returns. A failure raises `BurnishError`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.RLock()
        self._database: sqlite3.Connection | None = None

    def read_value(self, key: str) -> bytes | None:
        rows = self._select_rows("SELECT value FROM entries WHERE key = ?", [key])
        return rows[0][0] if rows else None

    def read_all(self) -> dict[str, bytes]:
        return dict(self._select_rows("SELECT key, value FROM entries"))

    def write_value(self, key: str, value: bytes) -> None:
        with self._begin_transaction() as database:
            database.execute("REPLACE INTO entries VALUES (?, ?)", [key, value])

    def delete_keys(self, keys: Iterable[str]) -> None:
        with self._begin_transaction() as database:
            database.executemany("DELETE FROM entries WHERE key = ?", zip(keys))

    def close(self) -> None:
        """Release the connection. A later call opens another."""
        with self._lock:
            if self._database:
                self._database.close()
            self._database = None

    def _select_rows(self, query: str, values: Sequence[str] = ()) -> list[Any]:
        if not self.path.exists():
            return []
        with self._begin_transaction() as database:
            return database.execute(query, values).fetchall()

    @contextmanager
    def _begin_transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, translate_errors(self.path):
            if not self.path.exists():  # A write to a deleted or moved file would be lost.
                self.close()
            try:
                if not self._database:
                    self._database = sqlite3.connect(self.path, check_same_thread=False)
                    self._database.executescript(_SETUP_SCRIPT)
                with self._database:
                    yield self._database
            except sqlite3.Error:
                self.close()
                raise
