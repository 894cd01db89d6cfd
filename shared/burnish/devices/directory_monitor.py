"""Keeps a directory's deliveries current, by notifications and by polling.

A network share sends no notifications, so polling always runs. Its cost is bounded: the directory
is listed when its own modification time changes, and old files are checked a batch at a time.
"""

import os
import time
from collections import deque
from collections.abc import Container
from pathlib import Path

from burnish.devices.deliveries import UNKNOWN_TIME, Deliveries, Delivery
from burnish.devices.directory_events import DirectoryEvents
from burnish.errors import BurnishError
from burnish.reasons import ReasonCode

POLL_INTERVAL_S = 0.25
SCAN_BATCH_SIZE = 250
_MAX_TRIGGER_SCAN_SIZE = 2000
_MTIME_RESOLUTION_S = 2.5  # FAT stores times in steps of 2 s.
_RECENT_COUNT = 16


class DirectoryMonitor:
    """Call `update` several times a second. It raises while the directory is unavailable."""

    def __init__(self, directory: Path, processed_keys: Container[str]) -> None:
        self.deliveries = Deliveries(directory, processed_keys)
        self._directory = directory
        self._events: DirectoryEvents | None = None
        self._identity = (0, 0)
        self._mtime_ns = 0
        self._changed_at = self._polled_at = self._listed_at = UNKNOWN_TIME
        self._listing_cpu_s = 0.0
        self._recent_names: deque[str] = deque(maxlen=_RECENT_COUNT)
        self._scan_names: list[str] = []
        self._scan_started_at = self._previous_scan_at = UNKNOWN_TIME

    def update_deliveries(self, *, force: bool = False) -> None:
        """Apply the notifications, and poll if that is due or with `force`."""
        self._apply_events()
        if force or time.monotonic() - self._polled_at >= POLL_INTERVAL_S:
            try:
                self._poll_directory(force)
            except OSError as error:
                self.close()
                message = f"{self._directory}: cannot watch it: {error.strerror or error}"
                raise BurnishError(message, ReasonCode.CAMERA_FAULT) from error

    def record_baseline(self) -> float:
        """Return a time that is later than the `arrived_at` of every file now present."""
        is_small = len(self.deliveries.finished) <= _MAX_TRIGGER_SCAN_SIZE
        self.update_deliveries(force=True)
        if is_small:
            self._scan_all_finished()
        self._listed_at = self._polled_at = now = time.monotonic()
        if is_small:
            self._scan_started_at = now
        return now

    def finish_delivery(self, delivery: Delivery) -> None:
        self.deliveries.finish_delivery(delivery)
        self._recent_names.append(delivery.name)

    def close(self) -> None:
        if self._events:
            self._events.close()
            self._apply_events()
        self._events, self._polled_at = None, UNKNOWN_TIME

    def _apply_events(self) -> None:
        while self._events and self._events.queue:
            self.deliveries.apply_event(self._events.queue.popleft())

    def _poll_directory(self, force: bool) -> None:
        now, status = time.monotonic(), self._directory.stat()
        identity = status.st_dev, status.st_ino
        if not self._events or self._events.is_deleted or identity != self._identity:
            self.close()
            self._events, self._identity = DirectoryEvents(self._directory), identity
            self._listed_at = self._scan_started_at = UNKNOWN_TIME
            self._scan_names, force = [], True
        if self._events.has_overflowed:
            self._events.has_overflowed, force = False, True
            self.deliveries.apply_overflow()
            self._scan_all_finished()
        if status.st_mtime_ns != self._mtime_ns:
            self._mtime_ns, self._changed_at = status.st_mtime_ns, now
        # Listing takes at most 10% of a core while files arrive, and 0.5% otherwise.
        is_changed = self._listed_at < self._changed_at + _MTIME_RESOLUTION_S
        if force or now - self._listed_at >= (10 if is_changed else 200) * self._listing_cpu_s:
            self._list_directory()
        for name in self._recent_names:
            self.deliveries.check_finished(name, self._polled_at)
        self._scan_finished(SCAN_BATCH_SIZE)
        self._polled_at = now

    def _list_directory(self) -> None:
        now, started_cpu_s = time.monotonic(), time.thread_time()
        with os.scandir(self._directory) as entries:
            names = [entry.name for entry in entries if entry.is_file()]
        # Events from during the listing stay queued, since they may be newer than `names`.
        self._listing_cpu_s = 2 * (time.thread_time() - started_cpu_s)  # Comparing costs as much.
        self.deliveries.apply_listing(names, self._listed_at)
        self._listed_at = now

    def _scan_all_finished(self) -> None:
        self._scan_finished(len(self._scan_names))
        self._scan_finished(len(self.deliveries.finished))

    def _scan_finished(self, count: int) -> None:
        """Check `count` finished files for an overwrite, which does not change the directory."""
        if not self._scan_names:
            self._scan_names = list(self.deliveries.finished)
            self._previous_scan_at = self._scan_started_at
            self._scan_started_at = time.monotonic()
        for _ in range(min(count, len(self._scan_names))):
            self.deliveries.check_finished(self._scan_names.pop(), self._previous_scan_at)
