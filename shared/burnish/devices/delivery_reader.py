"""Reads the files of a watched directory, and detects incomplete and duplicate ones."""

import os
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import xxhash

from burnish.devices.camera import Picture
from burnish.devices.deliveries import SETTLE_S, Delivery
from burnish.devices.directory_monitor import DirectoryMonitor
from burnish.devices.file_camera import FileCamera
from burnish.devices.file_clock import FileClock
from burnish.devices.file_triggers import Trigger
from burnish.devices.file_versions import (
    FileVersion,
    Fragment,
    create_fragment,
    has_unwritten_rows,
    has_zero_padding,
    read_version,
)
from burnish.reasons import ReasonCode

_OPEN_FILE_TIMEOUT_S = 60.0
_MAX_RECENT_READS = 256


class _Read(NamedTuple):
    """A recent read. `fragment` is set if the file may have been incomplete."""

    content_key: str | None
    digest: int
    arrived_at: float
    fragment: Fragment | None


class DeliveryReader:
    """Calls `on_overwritten` with each file read and the number of unread images it replaced."""

    def __init__(
        self,
        camera: FileCamera,
        monitor: DirectoryMonitor,
        on_overwritten: Callable[[Delivery, int], None],
    ) -> None:
        self._camera, self._monitor, self._on_overwritten = camera, monitor, on_overwritten
        self._deliveries = monitor.deliveries
        self._reads: dict[str, _Read] = {}

    def read_delivery(
        self, delivery: Delivery, clock: FileClock, trigger: Trigger | None = None
    ) -> Picture | None:
        """Return the file's image and mark it finished, or None if it is incomplete or not new."""
        if self._deliveries.pending.get(delivery.name) is not delivery:
            return None
        if not self._deliveries.is_settled(delivery):
            return None
        image, content, status = self._camera.read_file(delivery.name)
        version = delivery.version
        if not version or read_version(self._camera.settings.folder, delivery.name) != version:
            return None
        may_be_incomplete = self._is_possibly_incomplete(delivery, image, content)
        if may_be_incomplete or delivery.is_open:
            timeout_s = self._camera.settings.timeout_s
            if may_be_incomplete and delivery.is_open:
                timeout_s = max(timeout_s, _OPEN_FILE_TIMEOUT_S)
            if time.monotonic() < delivery.changed_at + timeout_s:
                delivery.fragment = create_fragment(content)
                # Without notifications, only another attempt detects the rest of the file.
                delivery.due_at = time.monotonic() + 2 * SETTLE_S
                return None
            image = self._refuse_unwritten(delivery, image, content)
        previous_read = self._reads.get(delivery.name)
        if (
            previous_read
            and previous_read.fragment
            and previous_read.fragment.is_prefix_of(content, strict=True)
        ):
            delivery.arrived_at = min(delivery.arrived_at, previous_read.arrived_at)
            if trigger and delivery.arrived_at < trigger.started_at:
                return None
        digest = xxhash.xxh3_128_intdigest(content)
        is_touched = previous_read and previous_read.digest == digest and not delivery.is_notified
        key = None if is_touched else self._select_key(delivery, version, image, status)
        self._monitor.finish_delivery(delivery)
        self._on_overwritten(delivery, delivery.count_overwritten(content))
        if key is None:
            self._deliveries.renamed_keys.append(version.compute_key(delivery.name))
            return None
        fragment = create_fragment(content) if may_be_incomplete else None
        self._reads.pop(delivery.name, None)
        self._reads[delivery.name] = _Read(image.content_key, digest, delivery.arrived_at, fragment)
        if len(self._reads) > _MAX_RECENT_READS:
            del self._reads[next(iter(self._reads))]
        seen_at = clock.estimate_time(delivery, status) if status else None
        return replace(image, key=key, seen_at=seen_at)

    def _is_possibly_incomplete(self, delivery: Delivery, image: Picture, content: bytes) -> bool:
        if image.pixels is None:
            return image.reason_code != ReasonCode.BIT_DEPTH
        # A spot or a stripe has a black background, so there the writer's close is trusted.
        is_closed = delivery.is_written and not delivery.is_open
        return has_zero_padding(content) and not (
            is_closed and self._camera.settings.task != "surface"
        )

    def _refuse_unwritten(self, delivery: Delivery, image: Picture, content: bytes) -> Picture:
        """Return `image`, refused if it appears to be a preallocated file whose writer stalled."""
        may_be_black = self._camera.settings.task != "surface" and not delivery.is_open
        if image.pixels is None or may_be_black or not has_zero_padding(content):
            return image
        if not has_unwritten_rows(content, image.pixels):
            return image
        message = (
            f"{delivery.name}: the file ends in rows of zeros, as an incomplete one does. "
            "Save an image that has a black border as PNG."
        )
        return replace(image, pixels=None, unreadable=message)

    def _select_key(
        self,
        delivery: Delivery,
        version: FileVersion,
        image: Picture,
        status: os.stat_result | None,
    ) -> str | None:
        """Return the key of a new image, or None if it has been read before."""
        key, content_key = version.compute_key(delivery.name), image.content_key
        is_repeat = content_key is not None and (
            content_key in self._camera.processed_keys
            or any(read.content_key == content_key for read in self._reads.values())
        )
        if (
            key in self._camera.processed_keys
            or self._deliveries.finished.get(delivery.name) == version
        ):
            # With a coarse clock, an overwrite can keep the size and the modification time.
            return content_key if delivery.is_written and not is_repeat else None
        is_hard_link = status is not None and status.st_nlink > 1
        return None if is_repeat and not (delivery.is_written or is_hard_link) else key
