"""The recorder's background work: archiving, retention, scheduled backups and the disk forecast."""

import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from burnish.errors import BurnishError, format_error
from burnish.messages.base import get_utc_now
from burnish.runtime.service import Service
from burnish.storage.archive_index import INDEX_FILE
from burnish.storage.archiver import Archiver, check_archive_size, hold_archive_lock, list_archives
from burnish.storage.disk_forecast import DiskForecast
from burnish.storage.images import ImageStore
from burnish.storage.journal import Journal
from burnish.storage.retention_clock import RetentionClock

INTERVAL_S = 10
BACKUP_RETRY_S = 600
_MIN_FREE_BYTES = 1_000_000


class Maintenance:
    """Runs on its own thread and connection, so that it holds up no commit."""

    def __init__(self, recorder: Service, images: ImageStore) -> None:
        self.gauges: dict[str, float] = {}
        self._recorder, self._images = recorder, images
        self._faults: dict[str, str] = {}
        self._forecast = DiskForecast(recorder.cell.state)
        self._retention_clock = RetentionClock(recorder.cell.state)
        self._backup_due_at = 0.0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name="maintenance", daemon=True)
        self._thread.start()

    @property
    def fault(self) -> str | None:
        return "; ".join(self._faults.copy().values()) or None

    def close(self) -> None:
        self._closing.set()
        self._thread.join(3)

    def _run_loop(self) -> None:
        while True:
            self._run_task("storage needs attention", self._measure_disk)
            self._run_task("results cannot be archived", self._archive_results)
            self._run_task("old results are unreadable", self._check_archives)
            if self._recorder.cell.recorder.backup_directory and (
                time.monotonic() >= self._backup_due_at
            ):
                is_done = self._run_task("the scheduled backup failed", self._back_up_cell)
                self._backup_due_at = time.monotonic() + (0 if is_done else BACKUP_RETRY_S)
            if self._closing.wait(INTERVAL_S):
                return

    def _run_task(self, consequence: str, task: Callable[[], None]) -> bool:
        try:
            task()
        except Exception as error:
            self._faults[consequence] = f"{consequence}: {format_error(error)}"
            return False
        self._faults.pop(consequence, None)
        return True

    def _archive_results(self) -> None:
        cell = self._recorder.cell
        retention_time = self._retention_clock.advance_time(get_utc_now())
        with (
            suppress(BlockingIOError),  # A backup or `burnish archive` is running.
            hold_archive_lock(cell.state, wait=False),
            Journal(cell.state, writable=True) as journal,
        ):
            archiver = Archiver(journal, cell.recorder, is_forwarding=bool(cell.influxdb))
            archiver.delete_expired(retention_time)
            while not self._closing.is_set() and archiver.archive_next(get_utc_now()):
                pass

    def _check_archives(self) -> None:
        with Journal(self._recorder.cell.state) as journal:
            for file in list_archives(journal):
                check_archive_size(journal.archive.directory, file)

    def _back_up_cell(self) -> None:
        from burnish.records.backup_schedule import run_scheduled_backup

        if path := run_scheduled_backup(self._recorder.cell, get_utc_now()):
            self._recorder.log.info("wrote and verified the backup %s", path)

    def _measure_disk(self) -> None:
        state = self._recorder.cell.state
        free_bytes = shutil.disk_usage(state).free
        if free_bytes < _MIN_FREE_BYTES:
            self.gauges = {**self.gauges, "disk_days_left": 0}
            raise BurnishError(f"the disk of {state} is full. Free some space.")
        with Journal(state) as journal:
            journal_bytes = journal.get_used_bytes()
            archive_bytes = sum(file.size_bytes for file in list_archives(journal))
            for index_path in journal.archive.directory.glob(INDEX_FILE):
                archive_bytes += index_path.stat().st_size
        quota_bytes = self._images.get_quota_usage()
        stored_bytes = journal_bytes + archive_bytes + self._images.total_bytes - quota_bytes
        # Images within the quota are pruned to make room.
        days_left = self._forecast.estimate_days_left(
            time.time(), stored_bytes, free_bytes + quota_bytes
        )
        self.gauges = {
            "journal_mb": journal_bytes / 1e6,
            "archives_mb": archive_bytes / 1e6,
            "disk_days_left": days_left,
        }
