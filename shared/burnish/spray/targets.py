"""A target's scale, plausible range and calibrated error distribution."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict

from burnish.dtypes import Floats

LEVELS = (0.0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 0.998)


class Scale(BaseModel):
    """Standardises a target's readings, or their logarithms if `logged`."""

    model_config = ConfigDict(frozen=True)

    logged: bool
    centre: float
    size: float
    low: float  # The lowest and highest readings.
    high: float

    @classmethod
    def from_readings(cls, readings: Floats, logged: bool) -> Self:
        transformed = np.log(readings) if logged else readings
        low, high = readings.min(), readings.max()
        size = transformed.std() if high > low else 1
        return cls(logged=logged, centre=transformed.mean(), size=size, low=low, high=high)

    def to_standard(self, readings: ArrayLike) -> Floats:
        transformed = np.log(np.maximum(readings, 1e-300)) if self.logged else np.asarray(readings)
        return np.asarray((transformed - self.centre) / self.size)

    def to_natural(self, standard: Floats) -> Floats:
        transformed = self.centre + self.size * standard
        return np.exp(np.minimum(transformed, 700)) if self.logged else transformed

    def is_out_of_range(self, standard: Floats) -> NDArray[np.bool_]:
        """Return whether each prediction is outside the training range extended by its span."""
        middle, span = (self.low + self.high) / 2, self.high - self.low
        return ~(np.abs(self.to_natural(standard) - middle) <= 1.5 * span)

    def clip_to_range(self, standard: Floats) -> Floats:
        """Clip to the training range extended by its span, and to 0 if no reading is negative."""
        span = self.high - self.low
        lower_bound = self.low**2 / self.high if self.low >= 0 < self.high else self.low - span
        return np.clip(standard, self.to_standard(lower_bound), self.to_standard(self.high + span))


class Target(BaseModel):
    """One target's calibration: `multiples` are quantiles of |error| / std at each of `LEVELS`.

    `least_spread` is the floor of the std, and `caution` the variance inflation.
    `baseline_half_widths` may be set if `has_skill` is false. It gives the standardised interval
    around the mean of all readings at each of `LEVELS`, which every prediction then includes.
    """

    model_config = ConfigDict(frozen=True)

    name: str
    method: str
    scale: Scale
    multiples: tuple[float, ...]
    least_spread: float
    caution: float = 0  # Absent from some cards in 0.1.0 backups.
    has_skill: bool = True
    baseline_half_widths: tuple[float, ...] | None = None

    def compute_interval(self, value: Floats, std: Floats, level: float) -> tuple[Floats, Floats]:
        """Return (low, high) in the target's unit, from a standardised `value` and `std`."""
        radius = np.interp(level, LEVELS, self.multiples) * np.maximum(std, self.least_spread)
        low, high = value - radius, value + radius
        if self.baseline_half_widths:
            half_width = np.interp(level, LEVELS, self.baseline_half_widths)
            low, high = np.minimum(low, -half_width), np.maximum(high, half_width)
        low, high = self.scale.to_natural(low), self.scale.to_natural(high)
        return (np.maximum(low, 0) if self.scale.low >= 0 else low), high

    def compute_z_score(self, value: Floats, std: Floats, limit: float) -> Floats:
        """Return how many standard deviations `limit` lies above each prediction.

        Optimising the conformance probability selects settings with favourable model error (the
        optimiser's curse), so the model variance, but not the noise, is scaled by 1 + `caution`.
        """
        model_variance = np.maximum(std**2 - self.least_spread**2, 0)
        inflated_std = np.sqrt(self.least_spread**2 + (1 + self.caution) * model_variance)
        return np.asarray((self.scale.to_standard(limit) - value) / inflated_std)

    def compute_cdf(self, z_score: Floats) -> Floats:
        return _compute_cdf(z_score, self.multiples)

    def compute_max_probability(self, minimum: float | None, maximum: float | None) -> float:
        """Return the cap on the conformance probability: without skill, the marginal one."""
        if not (widths := self.baseline_half_widths):
            return 1.0
        below = 0 if minimum is None else _compute_cdf(self.scale.to_standard(minimum), widths)
        above = 0 if maximum is None else _compute_cdf(-self.scale.to_standard(maximum), widths)
        return float(1 - below - above)


def _compute_cdf(values: Floats, half_widths: tuple[float, ...]) -> Floats:
    """Evaluate the symmetric distribution that has `half_widths` at `LEVELS`."""
    return np.asarray((1 + np.sign(values) * np.interp(np.abs(values), half_widths, LEVELS)) / 2)


def compute_predictive_std(value: Floats, process_mean: Floats, process_variance: Floats) -> Floats:
    """Return the root mean squared error of `value` under the Gaussian process posterior.

    It grows with distance from the trials, and where the method and the process disagree.
    """
    return np.asarray(np.sqrt(process_variance + (value - process_mean) ** 2))
