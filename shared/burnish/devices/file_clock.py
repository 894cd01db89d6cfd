"""Converts the timestamps of files written by another computer to the local clock."""

import os
import time
from dataclasses import dataclass
from datetime import UTC, datetime

from burnish.devices.deliveries import UNKNOWN_TIME, Delivery

_TOLERANCE_S = 2.0
_RELEARN_AFTER_S = 600.0


@dataclass
class FileClock:
    """`offset_s` is how far the files' clock is ahead, as measured on files seen to arrive.

    A file that appears older than that is an old image that was copied in late, until files have
    disagreed for 10 minutes since `disagrees_since`: then their clock has been set back.
    """

    offset_s: float | None = None
    disagrees_since: float | None = None
    last_seen_at: float | None = None

    def estimate_time(self, delivery: Delivery, status: os.stat_result) -> datetime:
        """Return the earliest time at which the image may have been taken."""
        now = time.time()
        if delivery.arrived_at == UNKNOWN_TIME:
            offset_s = self.offset_s or 0
            seen_at = min(status.st_mtime - offset_s, status.st_ctime - min(offset_s, 0))
            if seen_at > now:  # The offset is unknown, so the file may be as old as the last one.
                seen_at = min(now, self.last_seen_at or now)
        else:
            epoch = now - time.monotonic()
            seen_at = epoch + delivery.arrived_at
            offset_s = self._update_offset(status.st_mtime - (epoch + delivery.changed_at), now)
            if status.st_mtime - offset_s < seen_at - _TOLERANCE_S:
                seen_at = status.st_mtime - offset_s
        self.last_seen_at = seen_at
        return datetime.fromtimestamp(max(seen_at, 0), UTC)

    def _update_offset(self, measured_s: float, now: float) -> float:
        if abs(measured_s) < _TOLERANCE_S:
            measured_s = 0
        if self.offset_s is not None and measured_s < self.offset_s - _TOLERANCE_S:
            self.disagrees_since = self.disagrees_since or now
            if now - self.disagrees_since < _RELEARN_AFTER_S:
                return self.offset_s
        self.offset_s, self.disagrees_since = measured_s, None
        return measured_s
