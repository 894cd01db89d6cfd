"""The journal's record of which results have reached InfluxDB."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path

from burnish.storage.entry import Entry
from burnish.storage.schema import translate_errors


class ForwardingQueue:
    """Get it from `Journal.forwarding`."""

    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self._database, self._path = database, path

    def disable_sync(self) -> None:
        """Stop syncing this connection's writes, which would block the recorder's commits.

        A power failure can then lose the latest marks, whose results are forwarded again.
        """
        with translate_errors(self._path):
            self._database.execute("PRAGMA synchronous=NORMAL")

    def list_unsent(self, limit: int) -> list[Entry]:
        """Return results not yet in InfluxDB, newest first so that a backlog delays no live one."""
        query = """
            SELECT row, time_ms, body FROM unsent JOIN results USING (row)
            ORDER BY unsent.row DESC LIMIT ?
        """
        with translate_errors(self._path):
            return list(map(Entry._make, self._database.execute(query, [limit])))

    def mark_sent(self, entries: Sequence[Entry], rejected: dict[int, str]) -> None:
        with translate_errors(self._path), self._database:
            rows = [(entry.row,) for entry in entries]
            self._database.executemany("DELETE FROM unsent WHERE row = ?", rows)
            self._database.executemany("REPLACE INTO rejected VALUES (?, ?)", rejected.items())

    def get_backfill_rows(self) -> range:
        """Return the rows that were archived while the cell had no InfluxDB."""
        query = """
            SELECT sent.row, archived.row FROM cursors AS sent, cursors AS archived
            WHERE sent.name = 'backfill' AND archived.name = 'archived'
        """
        with translate_errors(self._path):
            rows = self._database.execute(query).fetchall()
        return range(rows[0][0] + 1, rows[0][1] + 1) if rows else range(0)

    def mark_backfilled(self, last_row: int) -> None:
        with translate_errors(self._path), self._database:
            self._database.execute("UPDATE cursors SET row = ? WHERE name = 'backfill'", [last_row])
            if not self.get_backfill_rows():
                self._database.execute("DELETE FROM cursors WHERE name = 'backfill'")

    def retry_rejected(self) -> None:
        with translate_errors(self._path), self._database:
            self._database.execute("INSERT OR IGNORE INTO unsent SELECT row FROM rejected")
            self._database.execute("DELETE FROM rejected")

    def count_unforwarded(self) -> tuple[int, int]:
        """Return the numbers of results that are queued for InfluxDB, and that it rejected."""
        query = "SELECT (SELECT count(*) FROM unsent), (SELECT count(*) FROM rejected)"
        with translate_errors(self._path):
            unsent_count, rejected_count = self._database.execute(query).fetchone()
        return unsent_count, rejected_count
