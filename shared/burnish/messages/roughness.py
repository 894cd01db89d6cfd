"""Texture features and roughness results."""

from typing import Annotated, Literal

from pydantic import Field

from burnish.messages.base import Result, Work
from burnish.reasons import ReasonCode
from burnish.rounding import format_estimate
from burnish.subject import Record
from burnish.topography.measurand import QUANTITIES, Parameter


class ModelHashes(Record):
    """The models that were current when a frame's features were extracted, as in `[roughness]`."""

    model: str | None = None
    finish_model: str | None = None
    models_by_finish: dict[str, str] = Field(default_factory=dict)


class SurfaceFeatures(Work):
    """A surface image's features for `models`, or the reason for refusing it.

    `suspect_colour` is the image's chromaticity, if rust could not be excluded.
    """

    topic = "work/features"

    models: ModelHashes
    features: dict[str, float] = Field(default_factory=dict)
    suspect_colour: Annotated[list[float], Field(min_length=4, max_length=4)] | None = None
    refused: str | None = None
    reason_code: ReasonCode | None = None
    file: str | None = None


class RoughnessMeasured(Result):
    """One image's Ra, prediction interval, map and finish, with the limits and models applied.

    `brightness`, `novelty` (the out-of-distribution score, refused above 1) and `magnification`
    (the texture scale relative to training) are set even on a refusal, for drift monitoring.
    `unfamiliar` marks an out-of-distribution refusal, which retraining would resolve.
    `interval_mode` is `verified` if a valid station check matched the training set-up. Otherwise
    the intervals include the set-up's uncertainty.

    If `parameter` is set, the value and the limits are in its fields, such as `rz_um` and
    `max_rz_um`, and those of Ra are absent. `confidence_level` is the recipe's, if it has one.
    """

    topic = "result/roughness"

    ra_um: float | None = None
    low_um: float | None = None
    high_um: float | None = None
    interval_mode: Literal["verified", "unverified"] | None = None
    map_um: list[list[float]] | None = None
    map_low_um: list[list[float]] | None = None
    map_high_um: list[list[float]] | None = None
    min_ra_um: float | None = None
    max_ra_um: float | None = None
    model: str | None = None
    finish: str | None = None
    finish_probability: float | None = None
    expected_finish: str | None = None
    unexpected_finish: bool | None = None
    finish_model: str | None = None
    brightness: float | None = None
    novelty: float | None = None
    magnification: float | None = None
    unfamiliar: bool | None = None
    file: str | None = None
    parameter: Parameter | None = None
    rq_um: float | None = None
    min_rq_um: float | None = None
    max_rq_um: float | None = None
    rz_um: float | None = None
    min_rz_um: float | None = None
    max_rz_um: float | None = None
    sa_um: float | None = None
    min_sa_um: float | None = None
    max_sa_um: float | None = None
    confidence_level: float | None = None

    @property
    def quantity(self) -> str:
        """The name of the field that holds the value."""
        return QUANTITIES[self.parameter or "Ra"]

    @property
    def value_um(self) -> float | None:
        value_um: float | None = getattr(self, self.quantity)
        return value_um

    def format_summary(self) -> str:
        if self.refused:
            return self.refused
        limits = getattr(self, f"min_{self.quantity}"), getattr(self, f"max_{self.quantity}")
        estimate = self.value_um or 0, self.low_um or 0, self.high_um or 0
        text = f"{self.parameter or 'Ra'} {format_estimate(estimate, limits, 'µm')}"
        if self.unexpected_finish:
            return f"{text}; the finish is {self.finish}, not {self.expected_finish}"
        return f"{text}; {self.finish}" if self.finish else text
