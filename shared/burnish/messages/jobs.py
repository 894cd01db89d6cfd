"""Job commands, state and results."""

import hashlib
from typing import Literal, Self

from pydantic import Field, model_validator

from burnish.messages.base import Command, Message, Reply, Result
from burnish.messages.parts import PartStatus
from burnish.reasons import ReasonCode
from burnish.subject import Id, Record, Text
from burnish.verdict import Verdict

Stage = Literal["idle", "running", "paused", "waiting", "interrupted"]
Awaited = Literal["confirmation", "arming"] | None
Ending = Literal["finished", "dry run", "aborted", "faulted", "interrupted"]


class StartJob(Command):
    """Runs a recipe on a part. A dry run never enables the laser."""

    topic = "command/job/start"

    recipe: Text
    part: Text = Field(min_length=1, pattern=r"\S")
    lot: Text | None = None
    dry_run: bool = False
    by: Text = "unknown"

    @property
    def job_id(self) -> str:
        """The id of the job that this command starts."""
        return hash_start_id(self.id)


class JobOutcome(Record):
    """An ended job and its part, as the journal holds them now.

    `verdict` is the one by which to release the part, and `reason_code` and `summary` explain it.
    It is the part's status, or the job's own verdict if that is worse and the job is not the
    part's latest run. A dry run and a station job have none. `job_verdict` and `values` are those
    of the job's `result/part`.
    """

    part: str
    recipe: str | None = None
    verdict: Verdict | None = None
    reason_code: ReasonCode | None = None
    summary: str
    ending: Ending
    job_verdict: Verdict | None = None
    values: dict[str, float] = Field(default_factory=dict)
    status: PartStatus | None = None


class JobAccepted(Reply):
    """The job has started, with the id `job`.

    `repeated` means that an earlier start command had this `id`. The job is not run again. If it
    has ended, its `result/part` is republished, and once that is recorded `outcome` is set.
    """

    topic = "reply/job"

    job: str
    repeated: bool = False
    outcome: JobOutcome | None = None


class GetJob(Command):
    """Requests a job's outcome, by the id of the `job` or by that of its `start` command."""

    topic = "request/job"

    job: str | None = Field(None, pattern="^[0-9a-f]{20}$")
    start: Id | None = None

    @model_validator(mode="after")
    def _check_key(self) -> Self:
        if (self.job is None) == (self.start is None):
            raise ValueError("exactly one of job and start is required")
        return self

    @property
    def job_id(self) -> str:
        """The id of the requested job."""
        return self.job or hash_start_id(self.start or "")


class JobReply(Reply):
    """The reply to `request/job`. `outcome` is null until the job's result is recorded.

    A job that was never started is refused with `unknown_job`.
    """

    topic = "reply/outcome"

    job: str
    outcome: JobOutcome | None = None


class ControlJob(Command):
    """Pauses, resumes or aborts the job, or confirms a manual step.

    An interrupted job cannot be resumed: an operator inspects the part, then aborts the job.
    """

    topic = "command/job/steer"

    action: Literal["pause", "resume", "abort", "confirm"]
    by: Text = "unknown"


class JobState(Message):
    """The job's state. While it is `waiting`, `step` describes the required operator action.

    `remaining_s` is the estimated machine time left, without operator waits.
    """

    topic = "state/job"
    retained = True
    qos = 1

    stage: Stage
    job: str | None = None
    part: str | None = None
    recipe: str | None = None
    dry_run: bool | None = None
    step: str | None = None
    awaits: Awaited = None
    progress: float = 0
    remaining_s: float | None = None


class PartStarted(Result):
    """A job started. `detail` holds its recipe."""

    topic = "result/start"

    by: str
    dry_run: bool


class PartFinished(Result):
    """A job's result and verdict. Only a finished job can pass. `values` are its key metrics.

    `by` is the operator who stopped or aborted it. A dry run never has a verdict.
    """

    topic = "result/part"

    ending: Ending
    summary: str
    by: str | None = None
    duration_s: float | None = None
    values: dict[str, float] = Field(default_factory=dict)


def hash_start_id(start_id: str) -> str:
    """Return the job id for a start command's id, so that a repeat is known after a restart."""
    return hashlib.sha256(start_id.encode()).hexdigest()[:20]
