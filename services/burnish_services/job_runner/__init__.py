"""job-runner: runs one job at a time, and records exactly one result for each."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Any

from burnish.config.cell import Cell
from burnish.errors import BurnishError, get_reason
from burnish.messages.base import Command, Message, Reply, Stop, Stopped
from burnish.messages.drift import DriftState
from burnish.messages.frames import JobFrame
from burnish.messages.jobs import (
    ControlJob,
    GetJob,
    JobAccepted,
    JobReply,
    JobState,
    PartFinished,
    PartStarted,
    StartJob,
)
from burnish.messages.records import Refusal
from burnish.reasons import Reason, ReasonCode
from burnish.runtime.bus import Bus
from burnish.runtime.service import Messages, Service, urgent
from burnish.settings import Recipe
from burnish.storage.job_results import get_job_result_id, read_job_outcome
from burnish_services.job_runner.job import Job, JobAbortedError, Outcome
from burnish_services.job_runner.registry import JobRegistry
from burnish_services.job_runner.result_store import JobResultStore
from burnish_services.job_runner.version_barrier import VersionBarrier

_INTERRUPTED = Outcome.from_refusal(
    Reason(ReasonCode.JOB_INTERRUPTED, "job-runner stopped during the job. Run the part again.")
)


class JobRunner(Service):
    """`jobs` is injected, since the cell types that define the jobs are in a higher layer."""

    startup_sections = frozenset()

    _job: Job | None = None
    _thread: threading.Thread | None = None
    _interrupted_result: PartFinished | None = None
    _is_stopping = False

    def __init__(self, cell: Cell, bus: Bus, jobs: JobRegistry) -> None:
        super().__init__(cell, bus)
        self._jobs = jobs

    def start(self) -> Iterator[Message]:
        self._store = JobResultStore(self.cell.state)
        self._barrier = VersionBarrier(self)
        self._stopped_by = ""
        self._stop_count = 0
        self._pending_results: dict[str, PartFinished] = {}
        for job_result in self._store.read_all():
            if job_result.ending == "interrupted":
                self._interrupted_result = job_result
            yield job_result
            self._pending_results[job_result.id] = job_result

    def run_periodic(self) -> Iterator[JobState]:
        if recorded_results := [
            job_result
            for job_result in list(self._pending_results.values())
            if job_result.id not in self.outbox and job_result is not self._interrupted_result
        ]:
            with suppress(BurnishError):  # The next tick retries.
                self._store.delete_results(recorded_results)
                for job_result in recorded_results:
                    del self._pending_results[job_result.id]
        state = self._get_state()
        self.activity = f"{state.stage}: {state.step}" if state.step else state.stage
        self.problem = state.step if state.stage == "interrupted" else None
        yield state  # Sent every time, since a restarted broker has lost the retained state.

    def on_start(self, command: StartJob) -> Iterator[Message]:
        if self._store.is_known(command.job_id):
            yield from self._reply_to_duplicate(command)
            return
        if (state := self._get_state()).stage != "idle":
            message = f"The job for {state.part} is {state.stage}: let it finish, or abort it."
            raise BurnishError(message, ReasonCode.BUSY)
        stop_count = self._stop_count
        with self._barrier.acquire_lock() as lock:
            recipe = self.cell.get_recipe(command.recipe, Recipe)
            job = Job(self, command)
            self._store.save_result(self._create_job_result(job, "interrupted", _INTERRUPTED))
            self._job = job
            if self._stop_count != stop_count:  # A stop arrived during the wait at the barrier.
                job.request_abort(self._stopped_by)
            yield JobAccepted(cause=command.id, job=job.id)
            job.record_result(
                PartStarted(
                    **job.get_result_fields(dry_run=command.dry_run),
                    by=command.by,
                    simulated=self.cell.simulated,
                    detail=recipe.model_dump(mode="json"),
                )
            )
            arguments = job, recipe, lock.pop_all()
        self._thread = threading.Thread(target=self._run_job, args=arguments, daemon=True)
        self._thread.start()

    def on_job_request(self, request: GetJob) -> Iterator[Reply]:
        """Not urgent: `unknown_job` is then final for every start that was received earlier."""
        job_id = request.job_id
        if self._store.is_known(job_id):
            outcome = read_job_outcome(self.cell.state, job_id)
            yield JobReply(cause=request.id, job=job_id, outcome=outcome)
        else:
            reason = Reason(ReasonCode.UNKNOWN_JOB, f"No job {job_id} has been started.")
            yield Reply(cause=request.id, **reason.to_fields())

    @urgent
    def on_control(self, command: ControlJob) -> Iterator[Message]:
        job, stage = self._job, self._get_state().stage
        match command.action:
            case "abort" if self._interrupted_result:
                self._interrupted_result = None
                yield self._get_state()
            case "abort" if job:
                job.request_abort(command.by)
            case "pause" if job:
                job.pause_requested.set()
            case "resume" if job and job.pause_requested.is_set():
                job.pause_requested.clear()
            case "confirm" if job and stage == "waiting":
                if job.state.awaits != "confirmation":
                    raise BurnishError(
                        f"The job is not waiting for a confirmation, but for: {job.state.step}",
                        ReasonCode.INVALID_STATE,
                    )
                job.confirmed.set()
            case _:
                message = f"There is nothing to {command.action}: the job is {stage}."
                raise BurnishError(message, ReasonCode.INVALID_STATE)
        yield command.create_reply()

    @urgent
    def on_stop(self, stop: Stop) -> Iterator[Stopped]:
        self._stopped_by = stop.by
        self._stop_count += 1
        self.on_queued_stop(stop)
        yield Stopped(cause=stop.id, service=self.name)

    def on_queued_stop(self, stop: Stop) -> None:
        """Abort a job whose start was still queued when the urgent handler ran."""
        if job := self._job:
            job.request_abort(stop.by)

    def on_drift(self, state: DriftState) -> None:
        self.drift = state

    def on_frame(self, frame: JobFrame) -> Iterator[Refusal]:
        job = self._job
        if (job is None or frame.job != job.id) and frame.input_id not in self.outbox:
            reason = Reason(ReasonCode.JOB_ABORTED, "its job ended before the image was read")
            yield Refusal.answering(frame, **reason.to_fields(), service=self.name)

    def handle_rejection(self, command: Command, reason: str) -> Messages:
        if isinstance(command, StartJob) and self._store.is_known(command.job_id):
            return self._reply_to_duplicate(command)
        replies = super().handle_rejection(command, reason)
        if not replies and isinstance(command, StartJob):  # Its refusal has left the cache.
            return super().handle_rejection(command, "stale")
        return replies

    def stop(self) -> None:
        self._is_stopping = True
        if (job := self._job) and self._thread:
            job.aborted.set()
            self._thread.join(5)
        self._store.close()

    def _reply_to_duplicate(self, command: StartJob) -> list[Message]:
        """Reply with the original job's id, and its result if it has ended. Nothing runs again."""
        job_id, running_job = command.job_id, self._job
        original = self._store.find_result(command.part, job_id)
        request = command.recipe, command.dry_run
        if not original or (original.recipe, bool(original.dry_run)) != request:
            message = (
                f"Id {command.id!r} already started another job. Send each start with a new id."
            )
            return [Reply(cause=command.id, **Reason(ReasonCode.DUPLICATE_ID, message).to_fields())]
        outcome = read_job_outcome(self.cell.state, job_id)
        accepted = JobAccepted(cause=command.id, job=job_id, repeated=True, outcome=outcome)
        return [accepted] if running_job and running_job.id == job_id else [accepted, original]

    def _run_job(self, job: Job, recipe: Recipe, lock: ExitStack) -> None:
        with lock:
            job_result = self._execute_job(job, recipe)
        self._job = None
        if job_result:
            self.send(job_result)
            self._pending_results[job_result.id] = job_result
            self.send(self._get_state())

    def _execute_job(self, job: Job, recipe: Recipe) -> PartFinished | None:
        """Return None if job-runner is stopping: the saved `interrupted` result then applies."""
        try:
            job.report_progress("starting")
            definition = self._jobs.load_job(recipe)
            definition.check(job.cell, recipe, None)
            outcome = definition.run(job, recipe)
            job.wait_until_recorded()
            end_state = "dry run" if job.dry_run else "finished"
            job_result = self._create_job_result(job, end_state, job.finalise_outcome(outcome))
            # Save before sending, or a crash could record a published pass as `interrupted`.
            self._store.save_result(job_result)
        except Exception as error:
            self.log.debug("Job %s raised an exception", job.id, exc_info=error)
            if not isinstance(error, JobAbortedError):
                outcome = Outcome.from_refusal(get_reason(error))
                job_result = self._create_job_result(job, "faulted", outcome)
            elif self._is_stopping:
                return None
            else:
                message = f"{job.aborted_by} stopped the job. Run the part again."
                outcome = Outcome.from_refusal(Reason(ReasonCode.JOB_ABORTED, message))
                job_result = self._create_job_result(job, "aborted", outcome)
            with suppress(BurnishError):
                self._store.save_result(job_result)
        return job_result

    def _get_state(self) -> JobState:
        if job := self._job:
            return job.state
        if interrupted := self._interrupted_result:
            step = "Inspect the part, then abort the job."
            job_fields = interrupted.model_dump(include={"job", "part", "recipe", "dry_run"})
            return JobState(stage="interrupted", **job_fields, step=step)
        return JobState(stage="idle")

    def _create_job_result(self, job: Job, end_state: Any, outcome: Outcome) -> PartFinished:
        judges_part = job.cell.recipes[job.recipe].judges_part and not job.dry_run
        verdict = outcome.verdict if judges_part else None
        return PartFinished(
            **job.get_result_fields(),
            id=get_job_result_id(job.id),
            ending=end_state,
            verdict=verdict,
            refused=outcome.summary if verdict == "refused" else None,
            pass_blocked=outcome.pass_blocked,
            reason_code=outcome.reason_code,
            summary=outcome.summary,
            values=outcome.values,
            detail=outcome.detail,
            by=job.aborted_by,
            duration_s=None if end_state == "interrupted" else time.monotonic() - job.started_at,
            configuration=job.configuration,
            simulated=self.cell.simulated,
        )
