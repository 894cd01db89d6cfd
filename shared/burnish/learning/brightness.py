"""The brightness of a model's training images, as a baseline for drift."""

import math
from collections.abc import Sequence
from statistics import fmean, linear_regression, stdev
from typing import Self

from pydantic import BaseModel, ConfigDict


class BrightnessTrend(BaseModel):
    """Brightness is proportional to Ra ** `exponent`. `standard_error` is relative."""

    model_config = ConfigDict(frozen=True)

    mean_brightness: float
    mean_ra_um: float
    exponent: float
    standard_error: float

    @classmethod
    def fit(cls, brightness: Sequence[float], ra_um: Sequence[float], specimen_count: int) -> Self:
        """Fit a line in log space to the mean grey level and the Ra of each training image."""
        x, y = [math.log(ra) for ra in ra_um], [math.log(max(level, 1)) for level in brightness]
        slope = linear_regression(x, y).slope if stdev(x) > 0.05 else 0
        residuals = [log_level - slope * log_ra for log_ra, log_level in zip(x, y, strict=True)]
        return cls(
            mean_brightness=math.exp(fmean(y)),
            mean_ra_um=math.exp(fmean(x)),
            exponent=slope,
            standard_error=stdev(residuals) * math.sqrt(2 / specimen_count),
        )

    def normalise_brightness(self, brightness: float, ra_um: float) -> float:
        """Return `brightness` without the part that the specimen's roughness explains."""
        return float(brightness / (ra_um / self.mean_ra_um) ** self.exponent)

    def get_range(self) -> tuple[float, float]:
        """Return the mean brightness less and plus one standard error."""
        factor = math.exp(self.standard_error)
        return self.mean_brightness / factor, self.mean_brightness * factor
