"""The record of a station calibration or check."""

from typing import Literal

from pydantic import Field

from burnish.messages.base import Result
from burnish.subject import Text


class StationMeasured(Result):
    """A calibration or check of the camera in `source`. It has no part and no verdict.

    `failure` is the cause of a failed check or a refused calibration. `values` holds the measured
    set-up, and `changes` each quantity's change since the calibration, as a fraction.
    """

    topic = "result/station"

    action: Literal["calibrate", "check"]
    by: Text
    summary: str
    failure: str | None = None
    target_hash: str
    values: dict[str, float] = Field(default_factory=dict)
    changes: dict[str, float] = Field(default_factory=dict)
