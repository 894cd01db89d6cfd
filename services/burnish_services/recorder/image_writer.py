"""Stores a recorded result's image, then confirms the result so that its producer can drop it."""

import queue
import threading
import time
from collections import deque
from contextlib import suppress

from burnish.errors import format_error
from burnish.messages.base import ArrayRef, Result, get_utc_now
from burnish.messages.parts import PartStatus
from burnish.messages.records import Recorded, get_receipt_id
from burnish.runtime.arrays import ArrayFetchTimeoutError, ArrayUnavailableError
from burnish.runtime.service import Service
from burnish.storage.images import ImageStore, find_stored_array
from burnish.storage.journal import Journal
from burnish.storage.retention_clock import read_retention_time
from burnish_services.recorder.image_sampler import ImageSampler

FETCH_TIMEOUT_S = 20
MAX_QUEUE_SIZE = 100
MAX_RECEIPT_DELAY_S = 0.01  # A commit's images are confirmed together, unless storing is slow.
REVIEW_INTERVAL_S = 1
EXPIRY_INTERVAL_S = 3600


class ImageWriter:
    """Runs on its own thread, so that a slow disk or producer does not block other results."""

    def __init__(self, recorder: Service) -> None:
        state, settings = recorder.cell.state, recorder.cell.recorder
        is_sampled = settings.keep_images == "sampled"
        self.store = ImageStore(state, settings.image_quota_mb, keep_other=is_sampled)
        self._journal = Journal(state)
        self._sampler = (
            ImageSampler(self.store, self._journal, settings.image_budget_gb)
            if is_sampled
            else None
        )
        self._changed_parts: deque[str] = deque()
        self._review_due_at = self._expiry_due_at = 0.0
        self.fault: str | None = None
        self._recorder = recorder
        self._first_timeout_at: dict[tuple[str, ...], float] = {}
        self._queue: queue.SimpleQueue[Result | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run_loop, name="image writer", daemon=True)
        self._thread.start()

    def accept_result(self, result: Result) -> bool:
        """Queue `result` if its image is to be stored. If so, this writer confirms it."""
        if not result.array:
            return False
        policy = self._recorder.cell.recorder.keep_images
        if not (
            self._sampler.is_required(result)
            if self._sampler
            else policy == "all" or (policy == "not-passed" and result.verdict != "pass")
        ):
            return False
        if self._queue.qsize() < MAX_QUEUE_SIZE:  # Otherwise its producer resends it.
            self._queue.put(result)
        return True

    def notify_status(self, status: PartStatus) -> None:
        if self._sampler and status.status != "pass":
            self._changed_parts.append(status.part)

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join(3)

    def _run_loop(self) -> None:
        receipts: list[str] = []
        confirm_at = 0.0
        while True:
            with suppress(queue.Empty):
                if not (result := self._queue.get(timeout=REVIEW_INTERVAL_S)):
                    break
                if not receipts:
                    confirm_at = time.monotonic() + MAX_RECEIPT_DELAY_S
                if result.array and self._try_store_image(result, result.array):
                    receipts.append(get_receipt_id(result))
            if receipts and (self._queue.empty() or time.monotonic() >= confirm_at):
                self._recorder.send(Recorded(ids=receipts))
                receipts = []
            if time.monotonic() >= self._review_due_at:
                self._review_due_at = time.monotonic() + REVIEW_INTERVAL_S
                self._review_images()
        self._review_images(is_final=True)
        self._journal.close()

    def _review_images(self, *, is_final: bool = False) -> None:
        retention_days = self._recorder.cell.recorder.retention_days
        try:
            if self._sampler:
                while self._changed_parts:
                    self._sampler.notify_change(self._changed_parts.popleft())
                self._sampler.review_parts(is_final=is_final)
            if retention_days and time.monotonic() >= self._expiry_due_at:
                self._expiry_due_at = time.monotonic() + EXPIRY_INTERVAL_S
                now = read_retention_time(self._recorder.cell.state, get_utc_now())
                self.store.delete_before(now.timestamp() - retention_days * 86_400)
        except Exception as error:
            self.fault = f"images cannot be stored: {format_error(error)}"

    def _try_store_image(self, result: Result, ref: ArrayRef) -> bool:
        """Return False after a fetch timeout, so that the producer resends the input."""
        input_id = get_receipt_id(result)
        try:
            if self._sampler and self._sampler.is_dispensable(result, ref.size_bytes):
                return True
            if find_stored_array(self._recorder.cell.state, input_id):
                return True
            array = self._recorder.arrays.fetch(ref)
            if self._sampler:
                self._sampler.add_image(input_id, result, array)
            else:
                self.store.store_array(input_id, array, passed=result.verdict == "pass")
            self.fault = None
        except ArrayFetchTimeoutError as error:
            first_timeout_at = self._first_timeout_at.setdefault(ref.endpoints, time.monotonic())
            if time.monotonic() - first_timeout_at < FETCH_TIMEOUT_S:
                return False
            self.fault = f"images cannot be stored: {error}"
            return True
        except ArrayUnavailableError as error:
            self._recorder.log.warning("an image was not stored: %s", error)
        except Exception as error:
            self.fault = f"images cannot be stored: {format_error(error)}"
        self._first_timeout_at.pop(ref.endpoints, None)
        return True
