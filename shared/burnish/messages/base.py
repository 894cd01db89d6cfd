"""Base message types. Each defines a topic, and a subtype's topic is a subtopic of its parent's."""

import re
import secrets
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AwareDatetime, ConfigDict, Field, ValidationInfo, model_validator

from burnish.errors import BurnishError
from burnish.reasons import Reason, ReasonCode
from burnish.subject import Id, Record, Subject
from burnish.verdict import Verdict

InputId = Annotated[str, Field(min_length=1, max_length=200)]  # Result ids add a suffix.
StationCheck = Literal["valid", "expired", "failed"]
_KIND_IN_ID = re.compile(r"\.([a-z_]+)(\.\d+\.\d+)?$")

STATION_CHECK_FAILED = Reason(
    ReasonCode.STATION_CHECK_FAILED,
    "The camera's last station check failed. Correct the set-up and repeat the check, "
    "or use the gauge.",
)


def generate_id() -> str:
    return secrets.token_hex(10)


def get_utc_now() -> datetime:
    return datetime.now(UTC)


def compute_deadline(seconds: float) -> datetime:
    """Return the UTC time `seconds` from now."""
    return get_utc_now() + timedelta(seconds=seconds)


class Message(Record):
    topic: ClassVar[str]
    retained: ClassVar[bool] = False
    # Producers resend and commands expire, so QoS 0 is sufficient for most messages.
    qos: ClassVar[int] = 0

    id: Id = Field(default_factory=generate_id)
    time: AwareDatetime = Field(default_factory=get_utc_now)
    cause: Id | None = None

    def get_topic(self) -> str:
        """Return the topic to publish on: `topic` or one of its subtopics."""
        return self.topic

    @classmethod
    def from_payload(cls, payload: bytes) -> Self:
        return cls.model_validate_json(payload)


class Reply(Message):
    """The reply to the command in `cause`. `refused` is null on success, or else the reason."""

    topic = "reply"

    refused: str | None = None
    reason_code: ReasonCode | None = None


class Command(Message):
    """Executed at most once, and only before `deadline`. A retained command is rejected."""

    model_config = ConfigDict(extra="forbid")

    deadline: AwareDatetime = Field(default_factory=lambda: compute_deadline(5))

    def create_reply(self) -> Reply:
        return Reply(cause=self.id)

    @classmethod
    def from_payload(cls, payload: bytes) -> Self:
        command = super().from_payload(payload)
        if missing := {"id", "deadline"} - command.model_fields_set:
            raise BurnishError(f"the command is missing {' and '.join(sorted(missing))}")
        return command


class Stop(Message):
    """Stops motion, emission and the job immediately. Any payload is accepted."""

    topic = "stop"
    qos = 1

    by: str = "unknown"

    @classmethod
    def from_payload(cls, payload: bytes) -> Self:
        try:
            return super().from_payload(payload)
        except ValueError:
            return cls()


class Stopped(Reply):
    """`service` has executed the stop in `cause`, or `refused` says why that is unconfirmed."""

    topic = "reply/stop"

    service: str


class SharedLocation(Record):
    """An array's byte offset and layout in its producer's shared memory."""

    offset: int = Field(ge=0, lt=2**62)
    dtype: str = Field(pattern=r"^[<>|][biuf][1248]$")
    shape: tuple[int, ...]


class ArrayRef(Record):
    """The location of an image or point array, which is fetched over ZeroMQ and not MQTT.

    On the producer's host, an array with a `shared` location is read from shared memory instead.
    """

    id: Id
    hash: str
    size_bytes: int = Field(0, ge=0, le=2**30)
    endpoints: tuple[Annotated[str, Field(pattern="^(ipc|tcp)://")], ...] = Field(min_length=1)
    shared: SharedLocation | None = None


class Traced(Subject, Message):
    """A message that belongs to one input, from its acquisition to its result.

    `configuration` is the version of the cell's configuration under which it is evaluated.
    `station_calibration` and `station_check` are the camera's state when the image was taken.
    """

    input_id: InputId | None = None
    seen_at: AwareDatetime | None = None
    source: str | None = None
    array: ArrayRef | None = None
    configuration: str | None = None
    station_calibration: str | None = None
    station_check: StationCheck | None = None
    simulated: bool = False
    truth: dict[str, float] = Field(default_factory=dict)

    @classmethod
    def answering(cls, work: Traced, /, **fields: Any) -> Self:
        """Create a response to `work` that inherits its input id, subject and provenance."""
        inherited = {name: getattr(work, name) for name in _INHERITED}
        return cls(**{**inherited, "cause": work.id, **fields})


_INHERITED = Traced.model_fields.keys() - Message.model_fields.keys()


class Work(Traced):
    """Requests a result. The producer resends it until the recorder confirms one."""

    input_id: InputId


class Result(Traced):
    """Stored in the journal, then in InfluxDB as the measurement named by the topic's last level.

    A result's id is derived from `input_id`, so that commits are idempotent. `index` distinguishes
    several results of one kind, and `revision` a deliberate recomputation. `detail` is stored in
    the journal only. The recorder sets `delay_ms`, the latency from the input to its record.
    `pass_blocked` says why a result with values cannot pass, and turns `pass` into `measure`.
    """

    topic = "result"
    qos = 1

    kind: str = Field("", pattern="^[a-z_]{1,40}$")
    index: int = Field(0, ge=0, lt=2**31)
    revision: int = Field(0, ge=0, lt=2**31)
    verdict: Verdict | None = None
    refused: str | None = None
    pass_blocked: str | None = None
    reason_code: ReasonCode | None = None
    delay_ms: float | None = None
    detail: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _derive_identity(cls, fields: Any, info: ValidationInfo) -> Any:
        if not isinstance(fields, dict):
            return fields
        kind = fields.get("kind") or cls.topic.rpartition("/")[2]
        if info.context:  # The ACL applies to topics, so the payload must not choose the kind.
            kind = info.context["kind"]
            check_kind(fields, kind)
        derived = {"kind": kind}
        if input_id := fields.get("input_id"):
            suffix = f"{fields.get('index', 0)}.{fields.get('revision', 0)}"
            derived["id"] = f"{input_id}.{derived['kind']}.{suffix}"
        return {**derived, **fields, **_constrain_verdict(fields)}

    def get_topic(self) -> str:
        return f"{Result.topic}/{self.kind}"

    @property
    def can_be_blocked(self) -> bool:
        """Includes `measure`, which can contribute to a mean that passes."""
        return self.verdict in ("pass", "measure") and not self.pass_blocked

    def block_pass(self, reason: Reason) -> Self:
        """Return a copy that keeps its values, with the verdict `measure`."""
        return self.model_copy(update={"verdict": "measure", **reason.to_blocked_fields()})


def check_kind(fields: dict[str, Any], kind: str) -> None:
    """Raise `ValueError` if `fields` have another kind, or an id reserved for another kind."""
    if fields.get("kind", kind) != kind:
        raise ValueError(f"kind is {fields['kind']!r:.60}, but the topic is for {kind!r}")
    if (match := _KIND_IN_ID.search(str(fields.get("id", ""))[-300:])) and match[1] != kind:
        raise ValueError(f"id {fields['id']!r:.60} is reserved for a {match[1]!r} result")


def _constrain_verdict(fields: dict[str, Any]) -> dict[str, Any]:
    """Applied on validation, so that no service can omit it."""
    if fields.get("dry_run"):
        return {"verdict": None}
    if fields.get("refused"):
        return {"verdict": "refused"}
    if fields.get("verdict") not in ("pass", "measure"):
        return {}
    if fields.get("pass_blocked"):
        return {"verdict": "measure"}
    if fields.get("station_check") == "failed":
        return {"verdict": "measure", **STATION_CHECK_FAILED.to_blocked_fields()}
    return {}
