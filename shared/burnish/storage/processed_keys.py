"""The keys of a camera's files that already have results."""

import sqlite3
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

_INSERT_KEY = "INSERT OR IGNORE INTO done VALUES (?)"


class ProcessedKeys:
    """An append-only log at `path`, with a temporary on-disk index for lookups.

    Write errors are ignored: a file that is read again has the same input id, and is deduplicated.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()  # Shared by the camera thread and the receipt handler.
        self._index = sqlite3.connect("", check_same_thread=False)
        self._index.execute("CREATE TABLE done (key TEXT PRIMARY KEY) WITHOUT ROWID")
        with suppress(OSError, sqlite3.Error), path.open(errors="replace") as lines, self._index:
            self._index.executemany(_INSERT_KEY, ((key,) for line in lines for key in line.split()))

    def __contains__(self, key: object) -> bool:
        with self._lock:
            return bool(self._index.execute("SELECT 1 FROM done WHERE key = ?", [key]).fetchall())

    def add_keys(self, keys: Sequence[str]) -> None:
        with self._lock, suppress(OSError), self._path.open("a") as file:
            print(*keys, file=file)
        with self._lock, suppress(sqlite3.Error), self._index:
            self._index.executemany(_INSERT_KEY, zip(keys))
