"""The time against which retention is measured, so that a clock step cannot expire everything."""

import time
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from burnish.errors import BurnishError
from burnish.files.atomic import write_atomically

RETENTION_CLOCK_FILE = "retention_clock.txt"
MAX_RATE = 10  # Sufficient for a cell that runs 2.4 hours a day.
_SAVE_INTERVAL_S = 600


def read_retention_time(state_directory: Path, now: datetime) -> datetime:
    """Return the earlier of `now` and the saved time, or `now` if none is saved."""
    return min(now, _read_saved_time(state_directory / RETENTION_CLOCK_FILE) or now)


class RetentionClock:
    """Follows the system clock forward, by at most `MAX_RATE` seconds in each second of uptime."""

    def __init__(self, state_directory: Path) -> None:
        self._path = state_directory / RETENTION_CLOCK_FILE
        self._advanced_at = time.monotonic()
        self._saved_at = -float("inf")
        self._time = _read_saved_time(self._path)

    def advance_time(self, now: datetime) -> datetime:
        """Return the retention time. It is saved periodically, unless the disk is full."""
        previous_at, self._advanced_at = self._advanced_at, time.monotonic()
        self._time = self._time or now
        max_time = self._time + timedelta(seconds=MAX_RATE * (self._advanced_at - previous_at))
        self._time = max(self._time, min(now, max_time))
        if self._advanced_at - self._saved_at >= _SAVE_INTERVAL_S:
            with suppress(BurnishError):
                with write_atomically(self._path) as file:
                    file.write(self._time.isoformat().encode())
                self._saved_at = self._advanced_at
        return min(now, self._time)


def _read_saved_time(path: Path) -> datetime | None:
    with suppress(OSError, ValueError):
        return datetime.fromisoformat(path.read_text().strip()).astimezone()
    return None
