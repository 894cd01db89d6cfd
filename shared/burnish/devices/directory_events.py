"""The operating system's notifications for one directory, queued for another thread."""

import os
import sys
import time
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

from watchdog import events
from watchdog.observers import Observer

from burnish.devices.file_versions import (
    FileVersion,
    Fragment,
    is_image_file,
    read_fragment,
    read_version,
)

# After a file is moved out, watchdog holds all events for 0.5 s, and has no public setting for it.
# A delay above `SETTLE_S` lets a file be read before its events arrive, and then counted again.
_MOVE_PAIRING_S = 0.05

_EVENT_FILTER: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileAttribEvent,
    events.FileClosedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirDeletedEvent,
    events.EventsLostEvent,
    events.DirModifiedEvent,  # Separates identical events, which watchdog would merge.
]


class FileEvent(NamedTuple):
    """`kind` is watchdog's event type, and `time` is monotonic. A move also has `old_name`."""

    event_type: str
    name: str
    time: float
    old_name: str = ""
    version: FileVersion | None = None
    fragment: Fragment | None = None


class DirectoryEvents(events.FileSystemEventHandler):
    """Fills `queue` until `close`. Raises `OSError` if `directory` cannot be watched."""

    def __init__(self, directory: Path) -> None:
        self.queue: deque[FileEvent] = deque()
        self.has_overflowed = False
        self.is_deleted = False
        self._directory = directory.resolve()
        # An observer that is stopped at once can leak its descriptors, so fail before it starts.
        os.scandir(self._directory).close()
        self._observer = Observer()
        try:
            self._observer.schedule(self, str(self._directory), event_filter=_EVENT_FILTER)
            self._observer.start()
        except OSError:
            self._observer.stop()
            raise
        if sys.platform == "linux":
            emitter: Any = next(iter(self._observer.emitters))
            emitter._inotify._move_event_grouper._queue.delay = _MOVE_PAIRING_S

    def dispatch(self, event: events.FileSystemEvent) -> None:
        source = Path(os.fsdecode(event.src_path))
        if isinstance(event, events.EventsLostEvent):
            self.has_overflowed = True
        elif source == self._directory:
            self.is_deleted |= event.event_type == "deleted"
        elif not event.is_directory:
            event_type, name = (
                event.event_type,
                Path(os.fsdecode(event.dest_path)).name or source.name,
            )
            version = None if event_type == "modified" else read_version(self._directory, name)
            fragment = None
            # An empty or changing file is already being overwritten, and shows nothing earlier.
            if event_type == "closed" and is_image_file(name) and version and version.size_bytes:
                fragment = read_fragment(source)
                if read_version(self._directory, name) != version:
                    fragment = None
            self.queue.append(
                FileEvent(event_type, name, time.monotonic(), source.name, version, fragment)
            )

    def close(self) -> None:
        self._observer.stop()
        self._observer.join()
