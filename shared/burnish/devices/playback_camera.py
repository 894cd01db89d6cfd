"""A directory of finished images as a camera, played once or in a loop."""

import os
import time
from collections import deque
from collections.abc import Container, Iterator
from dataclasses import replace
from typing import override

from burnish.devices.camera import Picture, SkippedFiles
from burnish.devices.deliveries import UNKNOWN_TIME, Delivery
from burnish.devices.file_camera import FileCamera
from burnish.devices.file_clock import FileClock
from burnish.devices.file_versions import is_image_file, read_version
from burnish.devices.folder_camera import FolderSettings
from burnish.errors import BurnishError
from burnish.files.paths import wrap_read_errors
from burnish.reasons import ReasonCode
from burnish.subject import CaptureRequest

SCAN_INTERVAL_S = 0.25


class PlaybackCamera(FileCamera):
    """Reads files in name order. It keeps in memory only the files that have no result yet."""

    def __init__(self, settings: FolderSettings, processed_keys: Container[str]) -> None:
        super().__init__(settings, processed_keys)
        self.live = settings.play == "loop"
        self._played_keys: set[str] = set()
        self._queue: deque[tuple[str, str]] = deque()
        self._scan_at = 0.0
        if not any(self._list_files()):
            raise BurnishError(
                f"{settings.folder}: the directory contains no images", ReasonCode.CAMERA_FAULT
            )

    @override
    def next(self) -> Picture | None:
        if not self._queue:
            self._scan_directory()
        while self._queue:
            if image := self._read_image(*self._queue.popleft()):
                return self.apply_name(image)
        return None

    @override
    def capture(self, command: CaptureRequest) -> Picture:
        deadline = time.monotonic() + self.settings.timeout_s
        while True:
            if not any(self.is_trigger_match(name, command) for name, _ in self._queue):
                self._scan_at = 0
                self._scan_directory()
            for name, key in list(self._queue):
                if self.is_trigger_match(name, command):
                    self._queue.remove((name, key))
                    if image := self._read_image(name, key):
                        return self.apply_name(image, command)
            if time.monotonic() > deadline:
                raise BurnishError(
                    f"{self.settings.folder}: no new image is left for the trigger",
                    ReasonCode.CAMERA_FAULT,
                )
            self.wait_for_files(SCAN_INTERVAL_S)

    @override
    def check(self) -> None:
        if not self.settings.folder.is_dir():
            raise BurnishError(
                f"{self.settings.folder}: the directory is missing", ReasonCode.CAMERA_FAULT
            )

    def _read_image(self, name: str, key: str) -> Picture | None:
        """Return the file's image, or None for a processed file that was renamed."""
        image, _, status = self.read_file(name)
        if self.live:
            return image
        self._played_keys.add(key)
        if status is None:
            return replace(image, key=key)
        if status.st_nlink == 1 and image.content_key and image.content_key in self.processed_keys:
            self.skipped.append(SkippedFiles(done_keys=(key,)))
            return None
        seen_at = FileClock().estimate_time(Delivery(name, UNKNOWN_TIME, UNKNOWN_TIME), status)
        return replace(image, key=key, seen_at=seen_at)

    def _scan_directory(self) -> None:
        now, started_cpu_s = time.monotonic(), time.thread_time()
        if now < self._scan_at and not self.live:
            return
        files = sorted(
            file for file in self._list_files() if self.live or file[1] not in self.processed_keys
        )
        self._scan_at = now + max(SCAN_INTERVAL_S, 50 * (time.thread_time() - started_cpu_s))
        self._played_keys = {key for _, key in files if key in self._played_keys}
        self._queue = deque(file for file in files if file[1] not in self._played_keys)

    def _list_files(self) -> Iterator[tuple[str, str]]:
        """Yield each image's name and key."""
        directory = self.settings.folder
        with wrap_read_errors(directory), os.scandir(directory) as entries:
            for entry in entries:
                if is_image_file(entry.name) and (version := read_version(directory, entry.name)):
                    yield entry.name, version.compute_key(entry.name)
