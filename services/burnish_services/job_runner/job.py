"""The interface through which a job uses the cell's services."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self, overload

from burnish.errors import BurnishError
from burnish.files.images import Image
from burnish.messages.base import STATION_CHECK_FAILED, Command, Reply, Result
from burnish.messages.frames import Capture, Captured, JobFrame
from burnish.messages.jobs import Awaited, JobState, Stage, StartJob
from burnish.messages.records import AnyResult, Recorded, get_receipt_id
from burnish.reasons import Reason, ReasonCode
from burnish.runtime.client import RETRY_INTERVAL_S, ReplyTimeoutError
from burnish.runtime.configuration import CONFIGURATION_CHANGED
from burnish.runtime.service import Service
from burnish.storage.journal import Journal
from burnish.verdict import Verdict

RESULT_TIMEOUT_S = 30
_FRAME_LOST = "An image was lost when camera-capture stopped. Run the part again."


class JobAbortedError(Exception):
    """An operator aborted the job, or the cell was stopped."""


@dataclass(frozen=True)
class Outcome:
    """A completed job's verdict, one-sentence summary and main values.

    `verdict` is None for a job that judges no part, such as a station check.
    """

    verdict: Verdict | None
    summary: str
    values: dict[str, float] = field(default_factory=dict)
    detail: dict[str, Any] = field(default_factory=dict)
    reason_code: ReasonCode | None = None
    pass_blocked: str | None = None

    @classmethod
    def from_refusal(cls, reason: Reason) -> Self:
        return cls("refused", reason.message, reason_code=reason.code)


class Job:
    """One run of a recipe, on its own thread. After an abort, waits raise `JobAbortedError`."""

    def __init__(self, runner: Service, command: StartJob) -> None:
        self.cell, self.client = runner.cell, runner.client
        self.id = command.job_id
        self.configuration = runner.configuration.version
        self.started_at = time.monotonic()
        self.part, self.recipe, self.dry_run = command.part, command.recipe, command.dry_run
        self.lot, self.by = command.lot, command.by
        self.pause_requested = threading.Event()
        self.aborted = threading.Event()
        self.confirmed = threading.Event()
        self.aborted_by: str | None = None
        self.state = JobState(stage="running", **self.get_result_fields())
        self._runner = runner
        self._result_ids: list[str] = []
        self._refusal_code: ReasonCode | None = None
        self._block_reason: Reason | None = None

    def get_result_fields(self, **extra_fields: Any) -> dict[str, Any]:
        """Return the fields that link a result to this job, with extras such as `step`."""
        fields = {"part": self.part, "lot": self.lot, "job": self.id, "recipe": self.recipe}
        return {**fields, "dry_run": self.dry_run or None, **extra_fields}

    def request_abort(self, by: str) -> None:
        """Make the job's current or next wait raise. The first `by` is the one recorded."""
        self.aborted_by = self.aborted_by or by
        self.aborted.set()

    def adopt_configuration(self) -> None:
        """Continue under the current version, after this job has replaced a calibration."""
        self._runner.configuration.reload_files()
        self.configuration = self._runner.configuration.version

    def finalise_outcome(self, outcome: Outcome) -> Outcome:
        """Return `outcome` with its reason code, and not as `pass` if any evidence is blocked."""
        tracker = self._runner.configuration
        tracker.reload_files()
        self._check_version(tracker.version)
        if outcome.verdict == "refused":
            code = outcome.reason_code or self._refusal_code or ReasonCode.INVALID_INPUT
            return replace(outcome, reason_code=code)
        golden_block = self._runner.drift.find_golden_block(self.configuration)
        if outcome.verdict in ("pass", "measure") and (
            block := tracker.error or self._block_reason or golden_block
        ):
            is_stated = outcome.pass_blocked or block.message in outcome.summary
            summary = outcome.summary if is_stated else f"{outcome.summary}. {block.message}"
            return replace(outcome, verdict="measure", summary=summary, **block.to_blocked_fields())
        return outcome

    def report_progress(
        self, step: str, fraction: float | None = None, remaining_s: float | None = None
    ) -> None:
        """Publish the next `step`, then pause or abort.

        `fraction` is the part completed (0 to 1), and `remaining_s` the estimated machine time
        left. Either keeps its last value if it is None.
        """
        self._publish_state("running", step, fraction, remaining_s=remaining_s)
        self.handle_pause_or_abort()

    def handle_pause_or_abort(self) -> None:
        """Block while a pause is requested, and raise after an abort. The beam must be off."""
        if self.pause_requested.is_set():
            self._publish_state("paused", self.state.step)
            while self.pause_requested.is_set() and not self.aborted.wait(0.05):
                pass
            self._publish_state("running", self.state.step)
        if self.aborted.is_set():
            raise JobAbortedError

    def wait_for_operator(
        self, instruction: str, is_armed: Callable[[float], object] | None = None
    ) -> None:
        """Show `instruction` until it is confirmed or, if given, `is_armed(timeout_s)` is true."""
        step = self.state.step
        self.confirmed.clear()
        self._publish_state("waiting", instruction, awaits="arming" if is_armed else "confirmation")
        self.wait_until(is_armed or self.confirmed.wait, float("inf"), instruction)
        self._publish_state("running", step)

    def wait_until[T](
        self, poll: Callable[[float], T | None], timeout_s: float, description: str
    ) -> T:
        """Return the first truthy value of `poll(timeout_s)`. `description` names it on timeout."""
        deadline = time.monotonic() + timeout_s
        while not self.aborted.is_set():
            if value := poll(0.05):
                return value
            if time.monotonic() > deadline:
                cause = self.client.bus.get_connection_error() or "check the services' status"
                raise ReplyTimeoutError(f"No {description} within {timeout_s:g} s: {cause}")
        raise JobAbortedError

    @overload
    def send_command(self, command: Command, *, timeout_s: float = 10) -> Reply: ...
    @overload
    def send_command[R: Reply](
        self, command: Command, reply_type: type[R], *, timeout_s: float = 10
    ) -> R: ...
    def send_command(
        self, command: Command, reply_type: type[Reply] = Reply, *, timeout_s: float = 10
    ) -> Reply:
        """Send `command` and return its reply. A refusal or a timeout raises `BurnishError`."""
        if self.aborted.is_set():
            raise JobAbortedError
        with self.client.begin_command(command, reply_type) as poll_reply:
            return self.wait_until(poll_reply, timeout_s, f"reply to {command.topic}")

    def capture_and_measure[M: Result](
        self, camera: str, result_type: type[M], **capture_fields: Any
    ) -> M:
        """Capture an image, and return the result that the journal holds for it.

        A result received from the broker is not used, since the recorder may have committed a
        duplicate or a gap instead. `capture_fields` are fields of `Capture`, such as `task`.
        """
        with self.client.subscribe_to(Recorded) as receipts:
            input_id = self._request_capture(camera, capture_fields)
            first_query_at = time.monotonic() + RETRY_INTERVAL_S

            def poll_result(timeout_s: float) -> bytes | None:
                receipt = receipts.poll_message(timeout_s, lambda receipt: input_id in receipt.ids)
                if receipt or time.monotonic() > first_query_at:
                    return self._read_recorded_result(input_id)
                return None

            body = self.wait_until(
                poll_result, RESULT_TIMEOUT_S, f"result for the image from {camera}"
            )
        result = AnyResult.from_payload(body)
        if result_type.topic not in (result.get_topic(), Result.topic):
            message = f"The image from {camera} got a {result.kind} result, not {result_type.topic}"
            raise BurnishError(result.refused or message, result.reason_code)
        self._check_version(result.configuration)
        self._track_reasons(result)
        return result_type.from_payload(body)

    def capture_image(self, camera: str, **capture_fields: Any) -> tuple[JobFrame, Image]:
        """Capture an image for the job to analyse. It must record one result `answering` it."""
        with self.client.subscribe_to(JobFrame) as frames:
            input_id = self._request_capture(camera, {**capture_fields, "task": "job"})

            def poll_frame(timeout_s: float) -> JobFrame | None:
                frame = frames.poll_message(timeout_s, lambda frame: frame.input_id == input_id)
                if not frame and (body := self._read_recorded_result(input_id)):
                    refusal = AnyResult.from_payload(body)
                    raise BurnishError(refusal.refused, refusal.reason_code)
                return frame

            frame = self.wait_until(poll_frame, RESULT_TIMEOUT_S, f"image from {camera}")
        return frame, self._runner.arrays.fetch(frame.array)

    def record_result(self, result: Result) -> None:
        """Send `result` at least once, until it is in the journal. The job cannot pass earlier."""
        self._track_reasons(result)
        result = result.model_copy(update={"configuration": self.configuration})
        self._runner.outbox.add_message(get_receipt_id(result), result)
        self._result_ids.append(result.id)

    def wait_until_recorded(self) -> None:
        """Block until the journal holds every result passed to `record_result`, or raise."""
        self.wait_until(
            self._runner.outbox.wait_until_empty, RESULT_TIMEOUT_S, "record of the part's results"
        )
        with Journal(self.cell.state) as journal:
            if not all(map(journal.has_result, self._result_ids)):
                raise BurnishError(_FRAME_LOST, ReasonCode.INPUT_LOST)

    def _check_version(self, version: str | None) -> None:
        if version != self.configuration:
            raise BurnishError(CONFIGURATION_CHANGED.message, CONFIGURATION_CHANGED.code)

    def _track_reasons(self, result: Result) -> None:
        if result.refused:
            self._refusal_code = self._refusal_code or result.reason_code
        elif result.pass_blocked and result.reason_code:
            self._block_reason = self._block_reason or Reason(
                result.reason_code, result.pass_blocked
            )
        elif result.station_check == "failed":
            self._block_reason = self._block_reason or STATION_CHECK_FAILED

    def _read_recorded_result(self, input_id: str) -> bytes | None:
        try:
            with Journal(self.cell.state) as journal:
                if entries := list(journal.iter_entries(input_id=input_id, limit=1)):
                    return entries[0].body.encode()
                is_lost = journal.is_lost(input_id)
        except BurnishError:
            return None  # The recorder has not created the journal yet.
        if is_lost:
            raise BurnishError(_FRAME_LOST, ReasonCode.INPUT_LOST)
        return None

    def _request_capture(self, camera: str, fields: dict[str, Any]) -> str:
        self.handle_pause_or_abort()
        command = Capture(camera=camera, **self.get_result_fields(**fields))
        # A directory camera can wait for its timeout twice: for the file, and for its last byte.
        timeout_s = 10 + 2 * getattr(self.cell.cameras.get(camera), "timeout_s", 0)
        with self.client.begin_command(command, Captured, retry=True) as poll_reply:
            return self.wait_until(poll_reply, timeout_s, f"reply to {command.topic}").input_id

    def _publish_state(
        self,
        stage: Stage,
        step: str | None,
        fraction: float | None = None,
        awaits: Awaited = None,
        remaining_s: float | None = None,
    ) -> None:
        progress = self.state.progress if fraction is None else fraction
        self.state = JobState(
            stage=stage,
            awaits=awaits,
            remaining_s=self.state.remaining_s if remaining_s is None else remaining_s,
            **self.get_result_fields(step=step, progress=progress),
        )
        self.client.send(self.state)
