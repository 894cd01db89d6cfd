"""Messages to and from the recorder."""

from typing import Self

from pydantic import ConfigDict, Field, SerializeAsAny, model_validator

from burnish.messages.base import Message, Result
from burnish.subject import Id

MAX_BATCH_RESULTS = 5000
MAX_GAP_LENGTH = 10_000  # A longer loss is split into several gaps, to bound commit time.


class AnyResult(Result):
    """A result of any kind, with its extra fields preserved."""

    model_config = ConfigDict(extra="allow")


class ResultBatch(Message):
    """All the results of one input, committed atomically."""

    topic = "results"
    qos = 1

    results: list[SerializeAsAny[Result]] = Field(max_length=MAX_BATCH_RESULTS)


class AnyResultBatch(Message):
    """A `ResultBatch` as a subscriber parses it, with each result's extra fields preserved."""

    topic = ResultBatch.topic

    results: list[AnyResult] = Field(max_length=MAX_BATCH_RESULTS)


class Recorded(Message):
    """Acknowledges committed inputs by input id, and results with no input by result id.

    `conflicts` lists those of `ids` that were reused for another part, recipe or settings. The
    journal has a `conflict` record instead of that result, and its part cannot pass.
    """

    topic = "recorded"

    ids: list[Id]
    conflicts: list[Id] = Field(default_factory=list)


class Refusal(Result):
    """An input that could not be processed, with the cause."""

    topic = "result/refusal"

    service: str


class Gap(Result):
    """Inputs `first` to `last` of a stream were lost.

    All of them belong to the gap's `part` and `job`, if it has one, and that run cannot pass.
    The recorder sets `count` to the number of them that have no result.
    """

    topic = "result/gap"

    stream: Id
    first: int
    last: int
    reason: str
    count: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _validate_range(self) -> Self:
        if not 0 <= self.last - self.first < MAX_GAP_LENGTH:
            raise ValueError(f"a gap needs first <= last, and at most {MAX_GAP_LENGTH:,} inputs")
        if self.verdict or self.input_id or self.refused:
            raise ValueError("a gap has no verdict, input_id or refused field")
        return self

    def list_input_ids(self) -> list[str]:
        return [format_input_id(self.stream, number) for number in range(self.first, self.last + 1)]


class Conflict(Result):
    """A result reused `reused_id`, which the journal has for `recorded_part`.

    The recorder writes it to the journal and InfluxDB only. `detail` holds the rejected result.
    """

    topic = "result/conflict"

    reused_id: Id
    recorded_part: str | None = None


def format_input_id(stream: str, number: int) -> str:
    return f"{stream}-{number}"


def get_receipt_id(result: Result) -> str:
    """Return the id under which the recorder confirms `result`."""
    return result.input_id or result.id
