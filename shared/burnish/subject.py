"""The identity of an input and the parameters of a capture, shared by drivers and messages."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

Id = Annotated[str, Field(min_length=1, max_length=300)]
Text = Annotated[str, Field(max_length=200)]
Task = Literal["surface", "spot", "stripe", "job"]
Reference = Literal["card", "white", "target", "mark"]
# x, y, width and height, in pixels.
Region = tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt, NonNegativeInt]


class Record(BaseModel):
    """An immutable, JSON-serialisable value. NaN and infinity are rejected."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class Subject(Record):
    """The part, run and position of an input, propagated from its trigger to its result."""

    part: Text | None = None
    lot: Text | None = None
    view: Text | None = None
    job: Id | None = None
    recipe: Text | None = None
    step: Text | None = None
    at_x_mm: float | None = None
    at_y_mm: float | None = None
    dry_run: bool | None = None


class CaptureRequest(Subject):
    """The fields of a capture command that a camera driver reads."""

    reference: Reference | None = None
