"""Distinguishes rust from a trained material of a similar colour."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from burnish.dtypes import Floats
from burnish.reasons import Reason, ReasonCode

_SAMPLES_PER_SIDE = 64
# The tolerance beyond the training range: a log ratio, plus a fraction of that range.
_ABSOLUTE_TOLERANCE, _RELATIVE_TOLERANCE = 0.04, 0.25

POSSIBLE_RUST = Reason(
    ReasonCode.AMBIGUOUS_COLOUR,
    "The surface may be rusty, and its colour is not that of the training images. Calibrate the "
    "station, train on colour images of this material, or use the gauge.",
)


def measure_chromaticity(image: NDArray[Any]) -> list[float]:
    """Return the median and upper quartile of log(R/G) and log(G/B) of a BGR integer image."""
    row_step, column_step = (max(side // _SAMPLES_PER_SIDE, 1) for side in image.shape[:2])
    # The offset keeps the ratios of black pixels near 1.
    samples = image[::row_step, ::column_step].reshape(-1, 3) / np.iinfo(image.dtype).max + 0.02
    ratios = np.diff(np.log(samples), axis=1)
    return [float(value) for value in np.quantile(ratios, [0.5, 0.75], axis=0).ravel()]


class ColourRange(BaseModel):
    """The bounds of `measure_chromaticity` within which a surface has the training colour."""

    model_config = ConfigDict(frozen=True)

    low: list[float]
    high: list[float]

    @classmethod
    def fit(cls, chromaticities: Floats) -> Self | None:
        """Fit to one row per image, with NaN for those to ignore. Return None if none remains."""
        rows = chromaticities[np.isfinite(chromaticities).all(axis=1)]
        if not len(rows):
            return None
        # Quantiles, so that one rusty training image does not admit rust.
        low, high = np.quantile(rows, [0.05, 0.95], axis=0)
        tolerance = _ABSOLUTE_TOLERANCE + _RELATIVE_TOLERANCE * (high - low)
        return cls(low=(low - tolerance).tolist(), high=(high + tolerance).tolist())

    def contains_colour(self, chromaticity: list[float]) -> bool:
        bounds = zip(self.low, chromaticity, self.high, strict=True)
        return all(low <= value <= high for low, value, high in bounds)
