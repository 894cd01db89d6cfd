"""A part's status, and operators' decisions about a part."""

import re
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, StringConstraints

from burnish.messages.base import Command, Message, Reply, Result
from burnish.reasons import ReasonCode
from burnish.subject import Id, Record, Text
from burnish.verdict import Verdict

DecidedBy = Literal["run", "gauge", "rework", "override"]
_Person = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
_Reason = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]
_BATCH_VIEW = re.compile(r"batch (\d{1,9})/(\d{1,9})")


class PartStatus(Record):
    """A part's current status.

    `run`, `recipe`, `configuration`, `verdict` and `time` describe its latest run. `by` is the
    person behind `decided_by`, if there is one. `complete` is false while that run awaits a job
    result, a view or a batch. `predicted` marks a status based on a spray prediction.
    `sequence` is the journal row of the part's last record, so the highest is the current status.
    """

    part: str
    status: Verdict
    lot: str | None = None
    decided_by: DecidedBy
    by: str | None = None
    summary: str
    reason_code: ReasonCode | None = None
    complete: bool
    predicted: bool
    run: str
    run_count: int
    recipe: str | None = None
    configuration: str | None = None
    verdict: Verdict
    time: AwareDatetime
    sequence: int


class PartStatusChanged(PartStatus, Message):
    """A part's status, sent after each change to its record. The highest `sequence` is current."""

    topic = "state/part"
    qos = 1


class GetPartStatus(Command):
    """Requests one part's current status."""

    topic = "request/part"

    part: Text


class PartStatusReply(Reply):
    """The reply to `request/part`. `status` has the fields of `state/part`."""

    topic = "reply/part"

    status: PartStatus


class Decision(Result):
    """A named person's decision. It covers the part's records up to the status `sequence` shown."""

    part: Text = Field(min_length=1)
    by: _Person
    reason: _Reason
    run: str | None = None
    sequence: int | None = None


class PartReworked(Decision):
    """The part was reworked. This clears its failures, and it needs a new run to pass."""

    topic = "result/rework"


class StatusOverridden(Decision):
    """An operator set the part's status. A `pass` lapses with a new run or new adverse evidence."""

    topic = "result/override"

    status: Literal["pass", "fail"]


class ReadingWithdrawn(Decision):
    """The gauge reading with the id `reading` is excluded from the part's status."""

    topic = "result/withdrawal"

    reading: Id


def format_batch_view(number: int, batch_count: int) -> str:
    """Return the `view` of one of several batches that a run needs. `number` starts at 1."""
    return f"batch {number}/{batch_count}"


def parse_batch_count(view: str) -> int | None:
    """Return the `batch_count` given to `format_batch_view`, or None for any other view."""
    match = _BATCH_VIEW.fullmatch(view)
    return int(match[2]) if match else None
