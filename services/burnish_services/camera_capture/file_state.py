"""The state of a watched directory that persists across restarts, besides the processed keys."""

import threading
import time
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, Field

from burnish.devices.camera import Picture
from burnish.devices.file_clock import FileClock
from burnish.devices.file_triggers import Trigger
from burnish.devices.file_versions import read_version
from burnish.devices.watched_camera import WatchedCamera
from burnish.storage.processed_keys import ProcessedKeys
from burnish.subject import Subject

_MAX_FILE_BYTES = 200_000


class _UnconfirmedFile(BaseModel):
    name_hex: str  # A file name need not be valid text.
    subject: Subject


class _SavedTrigger(BaseModel):
    subject: Subject
    unix_time: float
    is_outstanding: bool
    is_ambiguous: bool


class _SavedState(BaseModel):
    unconfirmed: dict[str, _UnconfirmedFile] = Field(default_factory=dict)
    triggers: list[_SavedTrigger] = Field(default_factory=list)
    clock: FileClock = Field(default_factory=FileClock)


class FileState:
    """Holds the files that await their results, the outstanding triggers and the clock offset.

    Each line of the file is a whole state, and the last valid one applies.
    Like `ProcessedKeys`, it tolerates a full disk, which the recorder reports.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._state = _SavedState()
        self._free_bytes = 0
        with suppress(OSError):
            for line in path.read_bytes().splitlines():
                with suppress(ValueError):  # A crash or a full disk can leave a partial line.
                    self._state = _SavedState.model_validate_json(line)

    def restore_camera(self, camera: WatchedCamera, processed_keys: ProcessedKeys) -> list[Subject]:
        """Restore `camera`, and return the subjects of unconfirmed files that are now gone."""
        camera.clock, epoch = self._state.clock, time.time() - time.monotonic()
        camera.history.triggers.extend(
            Trigger(
                saved.subject,
                min(saved.unix_time - epoch, time.monotonic()),
                saved.is_outstanding,
                saved.is_ambiguous,
            )
            for saved in self._state.triggers
        )
        with self._lock:
            unconfirmed, self._state.unconfirmed = self._state.unconfirmed, {}
        lost_subjects = []
        for key, file in unconfirmed.items():
            name = bytes.fromhex(file.name_hex).decode(errors="surrogateescape")
            version = read_version(camera.settings.folder, name)
            if key not in processed_keys and not (version and version.compute_key(name) == key):
                lost_subjects.append(file.subject)
        return lost_subjects

    def add_unconfirmed(self, image: Picture) -> None:
        if image.key and image.file:
            name_hex = image.file.encode(errors="surrogateescape").hex()
            file = _UnconfirmedFile(name_hex=name_hex, subject=image.subject or Subject())
            with self._lock:
                self._state.unconfirmed[image.key] = file

    def remove_unconfirmed(self, keys: list[str]) -> None:
        """Remove `keys`. No save is needed, since `restore_camera` ignores processed keys."""
        with self._lock:
            for key in keys:
                self._state.unconfirmed.pop(key, None)

    def save_camera(self, camera: WatchedCamera) -> None:
        epoch = time.time() - time.monotonic()
        with self._lock, suppress(OSError):
            self._state.triggers = [
                _SavedTrigger(
                    subject=trigger.subject,
                    unix_time=epoch + trigger.started_at,
                    is_outstanding=trigger.is_outstanding,
                    is_ambiguous=trigger.is_ambiguous,
                )
                for trigger in camera.history.triggers
                # An additional image of the latest trigger may arrive during a restart.
                if trigger.is_outstanding or trigger is camera.history.triggers[-1]
            ]
            self._write_line(self._state.model_dump_json(exclude_none=True).encode())

    def _write_line(self, line: bytes) -> None:
        """Append where possible, since replacing a file makes the file system flush it."""
        if len(line) < self._free_bytes:
            self._free_bytes -= len(line)
            with self._path.open("ab") as file:
                file.write(b"\n" + line)
        else:
            temporary_path = self._path.with_suffix(".part")
            temporary_path.write_bytes(line)
            temporary_path.replace(self._path)
            self._free_bytes = _MAX_FILE_BYTES
