"""A watched directory as a camera: each file becomes one image, or is counted as lost."""

import time
from collections.abc import Container, Iterator
from itertools import takewhile
from typing import override

from burnish.devices.camera import Picture, SkippedFiles
from burnish.devices.deliveries import EVENT_DELAY_S, UNKNOWN_TIME, Delivery
from burnish.devices.delivery_reader import DeliveryReader
from burnish.devices.directory_monitor import DirectoryMonitor
from burnish.devices.file_camera import FileCamera, get_trigger_subject
from burnish.devices.file_clock import FileClock
from burnish.devices.file_triggers import Trigger, TriggerHistory
from burnish.devices.folder_camera import FolderSettings
from burnish.errors import BurnishError
from burnish.reasons import ReasonCode
from burnish.subject import CaptureRequest, Subject

_TRIGGER_POLL_S = 0.02
_AGE_TOLERANCE_S = 1.0
# Of the files that were present at the start, only the newest can still be incomplete.
_MAX_UNTRIGGERED_READS = 16
_OVERWRITTEN = "image files were overwritten or removed before they were read"
_UNTRIGGERED = "image files could not be matched to a trigger"


class WatchedCamera(FileCamera):
    """Matches arriving files to triggers. It recovers from a fault without being reopened."""

    live = False

    def __init__(self, settings: FolderSettings, processed_keys: Container[str]) -> None:
        super().__init__(settings, processed_keys)
        self.clock = FileClock()
        self.history = TriggerHistory(settings.timeout_s)
        self._monitor = DirectoryMonitor(settings.folder, processed_keys)
        self._deliveries = self._monitor.deliveries
        self._reader = DeliveryReader(self, self._monitor, self._skip_overwritten)
        self._backlog_parts: set[str | None] | None = None
        self._monitor.update_deliveries()

    @override
    def next(self) -> Picture | None:
        self._monitor.update_deliveries()
        for delivery in self._iter_pending():
            if not (image := self._reader.read_delivery(delivery, self.clock)):
                continue
            is_extra = not self.pattern and self._find_trigger(delivery)
            subject = self.history.assign_file(
                self._parse_subject(delivery.name), delivery.arrived_at
            )
            if not is_extra:
                return self.apply_name(image)
            self._add_skipped(1, _UNTRIGGERED, subject, image.done_keys)
        return None

    @override
    def capture(self, command: CaptureRequest) -> Picture:
        try:
            trigger = Trigger(get_trigger_subject(command), self._monitor.record_baseline())
        except BurnishError:
            self.add_missed_trigger(command)
            raise
        self.history.triggers.append(trigger)
        self.on_trigger_started()
        images: list[Picture] = []
        try:
            images.extend(self._receive_images(trigger, command))  # Keeps its items on an error.
            self._check_trigger_images(trigger, command, images)
        except BurnishError:
            for image in images:
                self._add_skipped(1, _UNTRIGGERED, trigger.subject, image.done_keys)
            raise
        finally:
            trigger.is_ambiguous = bool(self._list_conflicting(trigger))
            for image in images:
                earliest_at = self._get_earliest_arrival(trigger, command)
                taken_at = self._estimate_taken_at(image, earliest_at)
                taken_at = taken_at if taken_at < earliest_at else trigger.started_at
                self.history.assign_file(self._parse_subject(image.file), taken_at)
        return self.apply_name(images[0], command)

    def add_missed_trigger(self, command: CaptureRequest) -> None:
        """Expect the image of a refused `command`, which the camera may take regardless."""
        trigger = Trigger(get_trigger_subject(command), time.monotonic())
        trigger.is_ambiguous = bool(self._list_conflicting(trigger))
        self.history.triggers.append(trigger)

    def count_blocking_images(self) -> int:
        """Return the number of outstanding images that could be matched to a wrong trigger."""
        outstanding = self.history.list_outstanding()
        if not self.pattern:
            return len(outstanding)
        view_count = sum(bool(trigger.subject.view) for trigger in outstanding)
        return 0 if self.pattern.has_view else view_count

    def reset_trigger_state(self) -> int:
        """Cancel the outstanding images, clear the clock offset, and return the image count."""
        # This raises while the directory is unavailable, since images may then be queued.
        self.poll_directory()
        self.clock.offset_s = None
        return self.history.cancel_outstanding()

    @override
    def check(self) -> None:
        """Account for the files that arrived without a trigger."""
        self._monitor.update_deliveries()
        self._skip_untriggered()

    def poll_directory(self) -> None:
        """Track the directory without reading."""
        self._monitor.update_deliveries()

    def collect_skipped(self) -> list[SkippedFiles]:
        self._skip_lost()
        if keys := self._deliveries.renamed_keys:
            self.skipped.append(SkippedFiles(done_keys=tuple(keys)))
            keys.clear()
        return super().collect_skipped()

    @override
    def close(self) -> None:
        self._monitor.close()
        for delivery in self._deliveries.pending.values():
            if not (self.settings.folder / delivery.name).exists():
                self._deliveries.lost.append(delivery)
            elif delivery.earlier_writes:
                content = self.read_file(delivery.name)[1]
                self._skip_overwritten(delivery, delivery.count_overwritten(content))
        self._deliveries.pending.clear()

    def _iter_pending(self) -> Iterator[Delivery]:
        """Yield new files before the backlog, unless it has an earlier image of their part."""
        pending = self._deliveries.pending.values()
        recent = list(takewhile(lambda file: file.arrived_at != UNKNOWN_TIME, reversed(pending)))
        if len(recent) == len(pending):
            self._backlog_parts = None
        elif recent:
            if self._backlog_parts is None:
                backlog = (file for file in pending if file.arrived_at == UNKNOWN_TIME)
                self._backlog_parts = {self._parse_subject(file.name).part for file in backlog}
                self._backlog_parts.discard(None)
            for delivery in reversed(recent):
                if self._parse_subject(delivery.name).part not in self._backlog_parts:
                    yield delivery
        yield from list(pending)

    def _parse_subject(self, name: str | None) -> Subject:
        latest = self.history.triggers[-1].subject if self.history.triggers else Subject()
        return self.parse_name(name or "", latest.recipe).subject

    def _receive_images(self, trigger: Trigger, command: CaptureRequest) -> Iterator[Picture]:
        """Yield the images that may match `trigger`, until none is expected or it times out."""
        timeout_s, count = self.settings.timeout_s, 0
        # An image that is earlier than usual may be an additional one of the previous trigger.
        min_wait_s = 0 if self.pattern else max(self.history.latencies_s, default=0)
        while True:
            self._monitor.update_deliveries()
            for delivery in self._list_candidates(trigger, command):
                if image := self._reader.read_delivery(delivery, self.clock, trigger):
                    count += 1
                    self.history.latencies_s.append(time.monotonic() - trigger.started_at)
                    yield image
                    self._monitor.update_deliveries(force=True)
                    if not self.settings.rate_hz:
                        self._skip_untriggered(trigger, command)
            elapsed_s = time.monotonic() - trigger.started_at
            if self._list_candidates(trigger, command):
                if elapsed_s > 2 * timeout_s + EVENT_DELAY_S:  # A file may take `timeout_s` too.
                    return
            elif elapsed_s > timeout_s or (
                count >= self._count_expected(trigger) and elapsed_s >= min_wait_s
            ):
                return
            self.wait_for_files(_TRIGGER_POLL_S)

    def _count_expected(self, trigger: Trigger) -> int:
        """Return the number of images that may still arrive and be candidates for `trigger`."""
        if self.pattern:
            return 1 + len(self._list_conflicting(trigger))
        return len(self.history.list_outstanding())

    def _estimate_taken_at(self, image: Picture, arrived_at: float) -> float:
        """Return `arrived_at`, or the file's own monotonic time if that is earlier or unknown."""
        if image.seen_at is None:
            return arrived_at
        seen_at = image.seen_at.timestamp() - time.time() + time.monotonic()
        is_older = seen_at < arrived_at - _AGE_TOLERANCE_S
        return seen_at if is_older or arrived_at == UNKNOWN_TIME else arrived_at

    def _get_earliest_arrival(self, trigger: Trigger, command: CaptureRequest) -> float:
        """Return the earliest valid arrival time. A job's named views may arrive together."""
        has_view = self.pattern and self.pattern.has_view and command.view
        first_trigger = self.history.list_job_triggers(trigger)[0] if has_view else trigger
        return first_trigger.started_at

    def _list_candidates(self, trigger: Trigger, command: CaptureRequest) -> list[Delivery]:
        earliest_at = self._get_earliest_arrival(trigger, command)
        return [
            delivery
            for delivery in self._deliveries.pending.values()
            if delivery.arrived_at >= earliest_at and self.is_trigger_match(delivery.name, command)
        ]

    def _list_conflicting(self, trigger: Trigger) -> list[Trigger]:
        """Return the outstanding triggers of another part or view that the name cannot exclude."""
        subject = trigger.subject
        outstanding = self.history.list_outstanding(trigger.started_at)
        if self.pattern:
            same_part = [earlier for earlier in outstanding if earlier.subject.part == subject.part]
            outstanding = [] if self.pattern.has_view else same_part
        return [
            earlier
            for earlier in outstanding
            if earlier is not trigger
            and (
                earlier.is_ambiguous
                or not subject.part
                or (earlier.subject.part, earlier.subject.view) != (subject.part, subject.view)
            )
        ]

    def _check_trigger_images(
        self, trigger: Trigger, command: CaptureRequest, images: list[Picture]
    ) -> None:
        directory, count = self.settings.folder, len(images)
        if not count:
            raise BurnishError(
                f"{directory}: no new image within timeout_s = {self.settings.timeout_s:g}. "
                "Save the image after the trigger, or raise the camera's timeout_s.",
                ReasonCode.CAMERA_FAULT,
            )
        if self._list_conflicting(trigger):
            raise BurnishError(
                f"{directory}: the new image may be the late image of an earlier trigger. Check "
                "that the camera has no image left to save, resynchronize it in the console or "
                "with `burnish station resynchronize`, and inspect the part again.",
                ReasonCode.UNIDENTIFIED_PART,
            )
        earliest_at = self._get_earliest_arrival(trigger, command)
        if self._estimate_taken_at(images[0], earliest_at) < earliest_at:
            message = f"{directory}: the modification time of the new image precedes the trigger"
            raise BurnishError(message, ReasonCode.UNIDENTIFIED_PART)
        self._skip_lost()
        count += len(self._list_candidates(trigger, command))
        count += sum(files.lost_count for files in self.skipped if files.subject is trigger.subject)
        if count > 1:
            message = f"{directory}: expected one image for the trigger, but received {count}"
            raise BurnishError(message, ReasonCode.UNIDENTIFIED_PART)

    def _skip_untriggered(
        self, trigger: Trigger | None = None, command: CaptureRequest | None = None
    ) -> None:
        candidates = self._list_candidates(trigger, command) if trigger and command else []
        pending = [file for file in self._deliveries.pending.values() if file not in candidates]
        backlog = [file for file in pending if file.arrived_at == UNKNOWN_TIME and file.version]
        backlog.sort(key=lambda file: file.version.mtime_ns if file.version else 0)
        if unread := backlog[:-_MAX_UNTRIGGERED_READS]:
            keys = [file.version.compute_key(file.name) for file in unread if file.version]
            self._add_skipped(len(unread), _UNTRIGGERED, Subject(), keys)
            for delivery in unread:
                self._deliveries.finish_delivery(delivery)
        for delivery in pending:
            if not self._is_awaited(delivery) and (
                image := self._reader.read_delivery(delivery, self.clock)
            ):
                if self.parse_name(delivery.name, None).refusal:
                    self.refused.append(self.apply_name(image))
                else:
                    filename_subject = self._parse_subject(delivery.name)
                    taken_at = self._estimate_taken_at(image, delivery.arrived_at)
                    subject = self.history.assign_file(filename_subject, taken_at)
                    self._add_skipped(1, _UNTRIGGERED, subject, image.done_keys)

    def _is_awaited(self, delivery: Delivery) -> bool:
        """Return whether the file names a view that the latest job may be about to trigger."""
        latest = self.history.find_latest(delivery.arrived_at)
        if not (latest and latest.subject.job and latest.subject.view):
            return False
        filename_subject, triggers = (
            self._parse_subject(delivery.name),
            self.history.list_job_triggers(latest),
        )
        return (
            filename_subject.part == latest.subject.part
            and filename_subject.view not in (None, *(trigger.subject.view for trigger in triggers))
            and triggers[-1] is self.history.find_latest(time.monotonic())
        )

    def _find_trigger(self, delivery: Delivery) -> Trigger | None:
        """Return the trigger that the file followed. A free run resumes after `timeout_s`."""
        latest = self.history.find_latest(delivery.arrived_at)
        if latest and self.settings.rate_hz:
            is_recent = delivery.arrived_at < latest.started_at + self.settings.timeout_s
            return latest if is_recent else None
        return latest

    def _skip_lost(self) -> None:
        while self._deliveries.lost:
            delivery = self._deliveries.lost.pop()
            self._skip_overwritten(delivery, 1 + len(delivery.earlier_writes))

    def _skip_overwritten(self, delivery: Delivery, count: int) -> None:
        if not count:
            return
        subject, trigger = self._parse_subject(delivery.name), self._find_trigger(delivery)
        if trigger and trigger.is_compatible(subject):
            subject = trigger.subject
        elif self.settings.rate_hz:
            subject = self.get_free_run_subject(delivery.name)
        self._add_skipped(count, _OVERWRITTEN, subject, [])

    def _add_skipped(self, count: int, reason: str, subject: Subject, done_keys: list[str]) -> None:
        self.skipped.append(SkippedFiles(count, reason, subject, tuple(done_keys)))
