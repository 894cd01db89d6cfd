"""The `sampled` image policy: the images of gauged and non-passing parts, and a sample."""

import time
from typing import Any, NamedTuple

from numpy.typing import NDArray

from burnish.messages.base import Result
from burnish.parts.history import PartHistory
from burnish.parts.status import compute_status
from burnish.storage.images import Category, ImageStore
from burnish.storage.job_results import get_job_result_id
from burnish.storage.journal import Journal
from burnish.token_bucket import TokenBucket

SETTLING_S = 10  # A part's status is provisional while its other views arrive.
MAX_BUFFER_BYTES = 64_000_000
MIN_BUFFER_TURNOVER_S = 1  # For images that only a gauge reading could still require.
MAX_SAMPLING_SHARE = 0.1  # Of the disk's time, so that the sample cannot throttle the cameras.
SAMPLING_BURST_S = 2
_HOUR_S = 3600
_MAX_RESULTS_PER_PART = 2000


def create_write_budget(daily_bytes: float, spent_bytes: float) -> TokenBucket:
    """Return a bucket that admits `daily_bytes` in any 24 hours, in bursts of 1/25 of it."""
    return TokenBucket(daily_bytes / 25, _HOUR_S, spent_bytes)


class _BufferedImage(NamedTuple):
    part: str
    array: NDArray[Any]


class ImageSampler:
    """Beyond the budget, passed images wait in memory in case their part's status worsens.

    `is_required` may be called from any thread, and the other methods from one.
    """

    def __init__(self, store: ImageStore, journal: Journal, budget_gb: float) -> None:
        self._store, self._journal, self._parts = store, journal, journal.parts
        spent_bytes = store.sum_bytes_since(time.time() - _HOUR_S)
        self._budget = create_write_budget(budget_gb * 1e9, spent_bytes)
        self._disk_time = TokenBucket(SAMPLING_BURST_S, SAMPLING_BURST_S / MAX_SAMPLING_SHARE)
        self._buffer: dict[str, _BufferedImage] = {}
        self._buffer_bytes = 0
        self._buffer_rate = TokenBucket(MAX_BUFFER_BYTES, MIN_BUFFER_TURNOVER_S)
        self._changed_at: dict[str, float] = {}  # By part, oldest first.
        newest = next(journal.iter_entries(kind="gauge", newest_first=True, limit=1), None)
        self._gauge_row = newest.row if newest else 0

    def is_required(self, result: Result) -> bool:
        """An image of no part leaves half of the budget to parts, or a quarter if not passed."""
        size_bytes = result.array.size_bytes if result.array else 0
        reserved_share = 0.5 if result.verdict == "pass" else 0.25
        return bool(result.part) or self._can_sample(size_bytes, reserved_share)

    def is_dispensable(self, result: Result, size_bytes: int) -> bool:
        """Return whether an image would be evicted unused, so that it need not be fetched.

        A part that is named after its file has no other view that could worsen its status.
        """
        return bool(
            result.part
            and result.part == getattr(result, "file", None)
            and not (self._can_sample(size_bytes) or self._buffer_rate.can_spend(size_bytes))
            and self._parts.is_passed_ungauged(result.part)
        )

    def add_image(self, input_id: str, result: Result, array: NDArray[Any]) -> None:
        if result.part:
            self.notify_change(result.part)
        if result.part and result.verdict not in ("pass", None):
            self._write_image(input_id, array, "other")
        elif self._can_sample(array.nbytes):
            started_at = time.monotonic()
            self._write_image(input_id, array, "passed")
            self._disk_time.spend_tokens(time.monotonic() - started_at)
        elif result.part and input_id not in self._buffer:
            self._buffer[input_id] = _BufferedImage(result.part, array)
            self._buffer_bytes += array.nbytes
            self._buffer_rate.spend_tokens(array.nbytes)
            while self._buffer_bytes > MAX_BUFFER_BYTES:
                self._evict_oldest()

    def notify_change(self, part: str) -> None:
        self._changed_at.pop(part, None)
        self._changed_at[part] = time.monotonic()

    def review_parts(self, *, is_final: bool = False) -> None:
        """Keep the images of the parts that were gauged, or have settled without a pass."""
        for entry in list(self._journal.iter_entries(kind="gauge", after_row=self._gauge_row)):
            self._gauge_row = entry.row
            self._review_part(entry.fields.get("part", ""))
        while self._changed_at:
            part, changed_at = next(iter(self._changed_at.items()))
            if not is_final and time.monotonic() - changed_at < SETTLING_S:
                break
            del self._changed_at[part]
            self._review_part(part)
        while is_final and self._buffer:
            self._evict_oldest()

    def _can_sample(self, size_bytes: int, reserved_share: float = 0) -> bool:
        return self._budget.can_spend(size_bytes, reserved_share) and self._disk_time.can_spend(
            0, reserved_share
        )

    def _review_part(self, part: str) -> bool:
        """Return False if the part's job is still running, so that its status is unknown."""
        parts = self._parts
        if parts.is_passed_ungauged(part) or not (history := parts.get_history(part)):
            return True
        if history.readings:
            self._keep_images(part, "gauged")
        elif self._is_running(history):
            return False
        elif (status := compute_status(history)) and status.status != "pass":
            self._keep_images(part, "other")
        return True

    def _is_running(self, history: PartHistory) -> bool:
        return any(
            run.origin == "job" and not self._journal.has_result(get_job_result_id(run.id))
            for run in history.runs[-1:]
        )

    def _keep_images(self, part: str, category: Category) -> None:
        entries = self._journal.iter_entries(
            part=part, newest_first=True, limit=_MAX_RESULTS_PER_PART
        )
        for input_id in {entry.fields.get("input_id") for entry in entries}:
            if input_id in self._buffer:
                self._write_image(input_id, self._pop_buffered(input_id), category)
            elif input_id:
                self._store.promote_array(input_id, category)

    def _evict_oldest(self) -> None:
        input_id, (part, _) = next(iter(self._buffer.items()))
        try:
            if not self._review_part(part):
                self._write_image(input_id, self._buffer[input_id].array, "passed")
        finally:
            if input_id in self._buffer:
                self._pop_buffered(input_id)

    def _pop_buffered(self, input_id: str) -> NDArray[Any]:
        array = self._buffer.pop(input_id).array
        self._buffer_bytes -= array.nbytes
        return array

    def _write_image(self, input_id: str, array: NDArray[Any], category: Category) -> None:
        self._store.store_array(input_id, array, passed=category == "passed")
        self._budget.spend_tokens(array.nbytes)
        if category == "gauged":
            self._store.promote_array(input_id, category)
