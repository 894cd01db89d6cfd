"""Audit records: gauge readings, drift checks, training, and changes of the configuration."""

from typing import Any, Literal

from pydantic import Field

from burnish.messages.base import Result
from burnish.subject import Text


class GaugeRead(Result):
    """A reference gauge reading of a part, with the model's prediction.

    `of` lists the ids of the results of `run` that it verifies. The verdict compares `value` with
    `minimum` and `maximum`. `tightened` holds, by quantity, the current limits that are tighter
    than the run's.
    """

    topic = "result/gauge"

    quantity: Text
    value: float
    by: Text
    of: list[str]
    run: str | None = None
    minimum: float | None = None
    maximum: float | None = None
    tightened: dict[str, tuple[float | None, float | None]] = Field(default_factory=dict)
    model: str | None = None
    predicted: float | None = None
    low: float | None = None
    high: float | None = None
    inside: bool | None = None
    error_percent: float | None = None


class DriftChecked(Result):
    """One drift check of one model. `active` counts the cell's checks that now show drift.

    `watched` is the monitored camera or gauged quantity.
    """

    topic = "result/drift"

    check: Literal["gauge", "brightness", "zoom", "texture"]
    watched: str
    model: str
    drifting: bool
    summary: str
    value: float | None = None
    baseline: float | None = None
    active: int = 0


class ModelTrained(Result):
    """A model was retrained from the journal. `parts` lists its training specimens."""

    topic = "result/training"

    slot: str
    model: str
    parent: str
    by: Text
    parts: list[str]


class ModelChanged(Result):
    """An operator replaced the model `replaced` with `model`. `slot` is its cell-file key."""

    topic = "result/model"

    slot: str
    action: Literal["use", "rollback"]
    model: str
    replaced: str | None = None
    by: Text


class RecipeChanged(Result):
    """A quality engineer edited the limits of `recipe`, or created it from `copied_from`.

    `changes` has the `key`, `old` and `new` value of each limit. The record precedes the write of
    the cell file. If that fails, a second record follows, with the first one's id in `cancels`.
    """

    topic = "result/recipe"

    by: Text
    reason: str
    changes: list[dict[str, Any]] = Field(default_factory=list)
    copied_from: str | None = None
    cancels: str | None = None


class SettingsRecorded(Result):
    """The configuration changed from version `previous`, in the keys listed in `changes`.

    `detail` holds all the settings, and `files` the hashes of the files that they name.
    """

    topic = "result/settings"

    version: str
    previous: str | None = None
    changes: list[dict[str, Any]] = Field(default_factory=list)
    files: dict[str, str] = Field(default_factory=dict)
