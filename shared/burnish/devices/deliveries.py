"""Tracks the unread files of a directory, from notifications and from polling."""

import math
import time
from collections import deque
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from burnish.devices.file_versions import (
    FileVersion,
    Fragment,
    is_image_file,
    read_fragment,
    read_version,
)

if TYPE_CHECKING:
    from burnish.devices.directory_events import FileEvent

UNKNOWN_TIME = -math.inf
SETTLE_S = 0.2
# How far a notification may lag behind polling on a busy machine.
EVENT_DELAY_S = 1.0
# A fragment that was read this shortly before the next write may already include that write.
_FRAGMENT_MARGIN_S = 0.005


@dataclass(slots=True, eq=False)
class Delivery:
    """An unread file. Times are monotonic, and it did not exist before `arrived_at`.

    `earlier_writes` has the fragment of each completed write that another one followed, and
    `earlier_polls` that of each state that polling saw. They are overwritten images, unless the
    final content continues them.
    """

    name: str
    arrived_at: float
    changed_at: float
    version: FileVersion | None = None
    due_at: float = 0
    missing_since: float | None = None
    is_notified: bool = False
    is_written: bool = False
    is_open: bool = False
    fragment: Fragment | None = None
    earlier_writes: list[Fragment | None] = field(default_factory=list)
    earlier_polls: list[Fragment] = field(default_factory=list)

    def mark_changed(self, changed_at: float, settle_s: float = SETTLE_S) -> None:
        self.changed_at, self.due_at, self.missing_since = changed_at, changed_at + settle_s, None

    def count_overwritten(self, content: bytes) -> int:
        """Return the number of earlier images under this name that `content` replaced."""
        return sum(
            not (fragment and fragment.is_prefix_of(content, strict=True))
            for fragment in self.earlier_writes
        ) + sum(not fragment.is_prefix_of(content, strict=False) for fragment in self.earlier_polls)


class Deliveries:
    """Polling and notifications may report the same change, in either order.

    `pending` has the unread images, and `finished` the version of each file that is accounted
    for. The caller drains `lost`, the images that disappeared unread, and `renamed_keys`, the new
    keys of finished files.
    """

    def __init__(self, directory: Path, processed_keys: Container[str]) -> None:
        self.pending: dict[str, Delivery] = {}
        self.finished: dict[str, FileVersion] = {}
        self.lost: list[Delivery] = []
        self.renamed_keys: list[str] = []
        self._directory, self._processed_keys = directory, processed_keys
        self._temporary: dict[str, Delivery] = {}  # Other files, which a rename can make images.
        self._finished_unnotified: deque[Delivery] = deque(maxlen=256)

    def finish_delivery(self, delivery: Delivery) -> None:
        del self.pending[delivery.name]
        if delivery.version:
            self.finished[delivery.name] = delivery.version
        if not delivery.is_notified and delivery.arrived_at != UNKNOWN_TIME:
            self._finished_unnotified.append(delivery)

    def is_settled(self, delivery: Delivery) -> bool:
        """Return whether the file has stopped changing. One that has disappeared becomes lost."""
        now = time.monotonic()
        if now < delivery.due_at:
            return False
        version = read_version(self._directory, delivery.name)
        if version is None:
            # The notification or the listing that shows a rename may still be outstanding.
            delivery.missing_since = delivery.missing_since or now
            if now - delivery.missing_since > 2 * EVENT_DELAY_S and self._directory.is_dir():
                self._discard_file(delivery.name)
            return False
        if version != delivery.version:
            self._apply_polled_change(delivery, version)
            return False
        return True

    def apply_event(self, event: FileEvent) -> None:
        match event.event_type:
            case "created":
                self._add_notified(Delivery(event.name, event.time, event.time), event)
            case "moved":
                self._apply_move(event)
            case "modified":
                self._apply_write(event)
            case "closed":
                if delivery := self._find_delivery(event.name):
                    delivery.is_open = False
                    delivery.version, delivery.fragment = event.version, event.fragment
                    delivery.mark_changed(event.time)
            case "deleted":
                self._discard_file(event.name)
            case _:
                self._apply_attribute_change(event)

    def apply_overflow(self) -> None:
        """Leave the pending files to polling, since their remaining events may be lost."""
        for delivery in self.pending.values():
            delivery.is_open = delivery.is_notified = False

    def apply_listing(self, names: Iterable[str], arrived_at: float) -> None:
        """Compare with the directory's `names`. The new ones did not exist at `arrived_at`."""
        present = set(names)
        known = self.finished.keys() | self.pending.keys() | self._temporary.keys()
        removed_versions: set[FileVersion] = set()
        removed_by_inode: dict[int, Delivery] = {}
        for name in known - present:
            if version := self.finished.pop(name, None):
                removed_versions.add(version)
            if (delivery := self._find_delivery(name)) and delivery.version:
                removed_by_inode[delivery.version.inode] = delivery
            self._temporary.pop(name, None)
        for name in sorted(present - known):
            if (version := read_version(self._directory, name)) is None:
                continue
            if version in removed_versions:
                self._finish_renamed(name, version)
            elif (source := removed_by_inode.pop(version.inode, None)) and (
                # The inode may have been reused. Notifications, if any, will report which it was.
                source.version == version or not (source.is_notified and is_image_file(source.name))
            ):
                self._apply_polled_rename(source, name, version)
            else:
                self._add_polled(name, version, arrived_at)

    def check_finished(self, name: str, arrived_at: float) -> None:
        """Detect an overwrite of a finished file, which was unchanged at `arrived_at`."""
        if name in self.finished and name not in self.pending and is_image_file(name):
            version = read_version(self._directory, name)
            if version and version != self.finished[name]:
                self._add_polled(name, version, arrived_at)

    def _find_delivery(self, name: str) -> Delivery | None:
        return self._get_table(name).get(name)

    def _get_table(self, name: str) -> dict[str, Delivery]:
        return self.pending if is_image_file(name) else self._temporary

    def _discard_file(self, name: str) -> None:
        self.finished.pop(name, None)
        self._temporary.pop(name, None)
        if delivery := self.pending.pop(name, None):
            self._mark_lost(delivery)

    def _mark_lost(self, delivery: Delivery) -> None:
        """Delayed events may describe a file that polling found, and that has been read."""
        for finished in self._finished_unnotified:
            delay_s = delivery.arrived_at - finished.changed_at
            is_delayed = delivery.is_notified and 0 < delay_s < EVENT_DELAY_S
            if is_delayed and finished.name == delivery.name and not delivery.earlier_writes:
                self._finished_unnotified.remove(finished)
                return
        self.lost.append(delivery)

    def _finish_renamed(self, name: str, version: FileVersion) -> None:
        self.finished[name] = version
        self.renamed_keys.append(version.compute_key(name))

    def _add_polled(self, name: str, version: FileVersion, arrived_at: float) -> None:
        if version.compute_key(name) in self._processed_keys:
            self.finished[name] = version
            return
        now = time.monotonic()
        delivery = Delivery(name, arrived_at, now, version, now + SETTLE_S)
        if arrived_at != UNKNOWN_TIME and is_image_file(name):
            delivery.fragment = read_fragment(self._directory / name)
        self._get_table(name)[name] = delivery

    def _apply_polled_change(self, delivery: Delivery, version: FileVersion) -> None:
        delivery.version = version
        if delivery.is_notified:
            delivery.mark_changed(time.monotonic(), SETTLE_S if delivery.is_open else EVENT_DELAY_S)
            return
        if delivery.fragment:
            delivery.earlier_polls.append(delivery.fragment)
        delivery.fragment = read_fragment(self._directory / delivery.name)
        delivery.mark_changed(time.monotonic())

    def _apply_polled_rename(self, source: Delivery, name: str, version: FileVersion) -> None:
        """If the inode was merely reused, the fragment counts `source` as overwritten."""
        self.pending.pop(source.name, None)
        source.name, source.is_notified, source.is_open = name, False, False
        self._apply_polled_change(source, version)
        self._get_table(name)[name] = source

    def _add_notified(self, delivery: Delivery, event: FileEvent) -> None:
        table = self._get_table(event.name)
        if previous := table.pop(event.name, None):
            if not _is_same_arrival(previous, event):
                if table is self.pending:
                    self._mark_lost(previous)
            else:
                delivery.arrived_at = min(delivery.arrived_at, previous.arrived_at)
                delivery.earlier_writes += previous.earlier_writes
        delivery.name, delivery.version, delivery.is_notified = event.name, event.version, True
        delivery.mark_changed(event.time)
        table[event.name] = delivery

    def _apply_move(self, event: FileEvent) -> None:
        source = self._get_table(event.old_name).pop(event.old_name, None)
        version = self.finished.pop(event.old_name, None)
        if version and not source:
            if (previous := self._find_delivery(event.name)) and previous.version == version:
                del self._get_table(event.name)[event.name]  # Polling saw this rename first.
            self._discard_file(event.name)
            self._finish_renamed(event.name, version)
        elif source or self.finished.get(event.name) != event.version:
            self._add_notified(source or Delivery(event.name, event.time, event.time), event)

    def _apply_write(self, event: FileEvent) -> None:
        delivery = self._get_table(event.name).setdefault(
            event.name, Delivery(event.name, event.time, event.time)
        )
        idle_s = event.time - delivery.changed_at
        is_rewrite = delivery.is_written if delivery.is_notified else idle_s > EVENT_DELAY_S
        if is_rewrite and not delivery.is_open and is_image_file(event.name):
            fragment = delivery.fragment if idle_s > _FRAGMENT_MARGIN_S else None
            delivery.earlier_writes.append(fragment)
        if not delivery.is_notified:
            delivery.earlier_polls.clear()  # The notifications count the same writes.
        delivery.is_notified = delivery.is_written = delivery.is_open = True
        delivery.mark_changed(event.time)

    def _apply_attribute_change(self, event: FileEvent) -> None:
        """A new modification time without a write does not make a new image."""
        delivery, version = self._find_delivery(event.name), self.finished.get(event.name)
        if delivery and (delivery.is_notified or not version):
            delivery.version = event.version
        elif version and event.version and event.version[:2] == version[:2]:
            self.pending.pop(event.name, None)
            self._finish_renamed(event.name, event.version)


def _is_same_arrival(delivery: Delivery, event: FileEvent) -> bool:
    """Return whether `event` reports the arrival of a file that polling has already found."""
    return not delivery.is_notified and (
        delivery.version == event.version or event.time - delivery.changed_at < EVENT_DELAY_S
    )
