"""Detects an input that repeatedly crashes its worker, so that it is refused and not retried."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from burnish.messages.base import generate_id

MAX_CRASH_COUNT = 3  # Fewer can be coincidence, such as an operator killing a busy service.
MAX_MARKER_COUNT = 1000


class PoisonMessageTracker:
    """Writes the current input's id to a locked marker file, which survives a crash.

    Replicas share `directory`. A marker also stores the count that a crash would bring the input
    to, so that simultaneous crashes, as in a power failure, count once. On a full or read-only
    disk, tracking is disabled and processing continues.
    """

    def __init__(self, directory: Path) -> None:
        self._path = directory / generate_id()
        self._descriptor = -1
        self._crash_counts: dict[bytes, int] = {}
        with suppress(OSError):
            directory.mkdir(parents=True, exist_ok=True)
            self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o644)
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
            self._crash_counts = {
                marker[1:]: marker[0] for marker in sorted(_read_crash_markers(directory))
            }

    def is_poison(self, input_id: str) -> bool:
        return self._crash_counts.get(input_id.encode(), 0) >= MAX_CRASH_COUNT

    def mark_current_input(self, input_id: str | None) -> None:
        encoded_id = (input_id or "").encode()
        marker = (
            bytes([self._crash_counts.get(encoded_id, 0) + 1]) + encoded_id if encoded_id else b""
        )
        with suppress(OSError):
            os.pwrite(self._descriptor, marker + b"\0", 0)

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        with suppress(OSError):
            self._path.unlink()
        with suppress(OSError):
            os.close(descriptor)


def _read_crash_markers(directory: Path) -> list[bytes]:
    """Return the markers of processes that crashed on an input, and delete empty markers."""
    entries = []
    for path in directory.iterdir():
        with suppress(OSError), path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)  # Fails while the writer is alive.
            if marker := file.read().partition(b"\0")[0]:
                entries.append((path.stat().st_mtime, path, marker))
            else:
                path.unlink()
    for _, path, _ in sorted(entries)[:-MAX_MARKER_COUNT]:
        path.unlink(missing_ok=True)
    return [marker for *_, marker in entries]
