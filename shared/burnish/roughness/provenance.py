"""What a roughness model records about its labels."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from burnish.topography.measurand import FileReading, Measurand


class LabelNoise(BaseModel):
    """The scatter of the repeated readings of `repeated_count` images.

    `repeatability_percent` is one reading's pooled relative standard deviation. A perfect model
    would still score `floor_percent` as its MAPE against the labels, and `floor_um` as its RMSE.
    """

    model_config = ConfigDict(frozen=True)

    repeated_count: int
    repeatability_percent: float
    floor_percent: float
    floor_um: float

    @classmethod
    def from_readings(cls, readings_um: Sequence[Sequence[float]]) -> Self | None:
        """Estimate the noise from each image's readings, or return None if none is repeated."""
        if not (repeated := [values for values in readings_um if len(values) > 1]):
            return None
        variances = [np.var(values, ddof=1) / np.mean(values) ** 2 for values in repeated]
        relative_std = math.sqrt(np.average(variances, weights=[len(v) - 1 for v in repeated]))
        standard_errors = relative_std / np.sqrt([len(values) for values in readings_um])
        means_um = np.array([np.mean(values) for values in readings_um])
        return cls(
            repeated_count=len(repeated),
            repeatability_percent=100 * relative_std,
            floor_percent=100 * math.sqrt(2 / math.pi) * standard_errors.mean(),
            floor_um=math.sqrt(np.mean((standard_errors * means_um) ** 2)),
        )


class LabelProvenance(BaseModel):
    """What a model's labels measure, their noise, and the instrument files behind them."""

    model_config = ConfigDict(frozen=True)

    measurand: Measurand = Measurand()
    noise: LabelNoise | None = None
    files: list[FileReading] = []
