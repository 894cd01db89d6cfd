"""Edits of a running cell's configuration, and a timed log of its revisions."""

import itertools
import math
import re
import time
from dataclasses import dataclass

from burnish.config.cell import Cell, read_cell
from burnish.config.version import Configuration, read_configuration
from tools.testbed.cells import wait_until

TIMEOUT_S = 90
# Each cell's editable settings. The first value is the initial one. Every part is clearly within
# or clearly outside each of these limits.
VALUES = {
    "inspection": {"max_ra_um": (3, 0.4, 12)},
    "machine": {"max_ovality": (0.07, 0.005, 0.3), "size_mm": ([9, 7], [18, 7])},
}
_INVALID_SUFFIXES = ("\n[recipes.misspelt]\nkind = 'inspektion'\n", "\n[unclosed\n")


@dataclass
class Revision:
    """One state of a cell's files. `cell` and `configuration` are None if it is invalid.

    It was on the disk for at most the interval from `started_at` to `replaced_at`, and for at least
    that from `written_at` to `replacing_at`. `last_row` is the journal's last row before it.
    """

    started_at: float
    written_at: float
    last_row: int
    cell: Cell | None
    configuration: Configuration | None
    is_temporary: bool = False
    replacing_at: float = math.inf
    replaced_at: float = math.inf


class Editor:
    """Overwrites the files in place, as a text editor or `cp` does."""

    def __init__(self, cell):
        self.revisions = []
        self._cell, self._text = cell, cell.path.read_text()
        self._invalid_suffixes = itertools.cycle(_INVALID_SUFFIXES)
        self._replacements = {
            key: itertools.pairwise(itertools.cycle(values))
            for key, values in VALUES.get(cell.name, {}).items()
        }
        self._append_revision(-math.inf, -math.inf, 0)

    def list_in_force(self, start, end):
        """Return the revisions that may have been on the disk between two monotonic times."""
        return [
            revision
            for revision in self.revisions
            if revision.started_at <= end and revision.replaced_at >= start
        ]

    def edit_limits(self):
        for key, replacements in self._replacements.items():
            old, new = (f"{key} = {value}" for value in next(replacements))
            assert old in self._text
            self._text = self._text.replace(old, new)
        self._write_revision(self._cell.path, self._text.encode())
        self._wait_until_recorded()

    def edit_limits_temporarily(self, duration_s):
        """Set a new, loose limit, and restore the old one whether or not that was applied."""
        key, values = next(iter(VALUES[self._cell.name].items()))
        limit = max(values) + len(self.revisions) / 1000
        text = re.sub(rf"{key} = [\d.]+", f"{key} = {limit}", self._text)
        self._write_temporarily(text, duration_s)

    def invalidate_temporarily(self, duration_s):
        self._write_temporarily(self._text + next(self._invalid_suffixes), duration_s, False)

    def copy_model(self):
        """A trailing byte gives a valid model file with another hash."""
        path = self._cell.cell.roughness.model
        self._write_revision(path, path.read_bytes() + b"\0")
        self._wait_until_recorded()

    def _write_temporarily(self, text, duration_s, is_valid=True):
        self._write_revision(self._cell.path, text.encode(), is_valid, is_temporary=True)
        time.sleep(duration_s)
        self._write_revision(self._cell.path, self._text.encode(), is_temporary=True)
        self._wait_until_recorded()

    def _write_revision(self, path, content, is_valid=True, is_temporary=False):
        last_row, started_at = self._cell.read_last_row(), time.monotonic()
        path.write_bytes(content)
        previous, written_at = self.revisions[-1], time.monotonic()
        previous.replacing_at, previous.replaced_at = started_at, written_at
        self._append_revision(started_at, written_at, last_row, is_valid, is_temporary)

    def _append_revision(self, started_at, written_at, last_row, is_valid=True, is_temporary=False):
        cell = read_cell(self._cell.path) if is_valid else None
        configuration = cell and read_configuration(cell)
        self.revisions.append(
            Revision(started_at, written_at, last_row, cell, configuration, is_temporary)
        )

    def _wait_until_recorded(self):
        query = (
            "SELECT body ->> 'configuration' FROM results WHERE kind = 'settings' "
            "ORDER BY row DESC LIMIT 1"
        )
        expected = [(self.revisions[-1].configuration.version,)]
        wait_until(lambda: self._cell.query_rows(query) == expected, TIMEOUT_S)
