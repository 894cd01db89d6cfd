"""Statistical tests for drift on the residuals between gauge readings and predictions."""

import math
from collections.abc import Sequence
from statistics import fmean

from burnish.messages.audit import GaugeRead

MIN_READING_COUNT = 3
_MISCOVERAGE_RATE = 0.1  # Of a calibrated 90% interval.
_SIGNIFICANCE_LEVEL = 0.005
# Residuals are in interval half-widths. For a calibrated model their deviation is 1 / 1.645.
_RESIDUAL_STD = 0.61
_TOLERATED_BIAS = 0.15
_BIAS_Z_THRESHOLD = 2.8


def detect_gauge_drift(readings: Sequence[GaugeRead]) -> str | None:
    """Return a description of significant drift in `readings` (oldest first), or None.

    A binomial test on interval coverage detects a step change. A z-test on the mean clipped
    residual detects a constant bias.
    """
    residuals = [
        residual for reading in readings if (residual := _normalise_residual(reading)) is not None
    ]
    for count in sorted({len(residuals), min(len(residuals), 6)}, reverse=True):
        outside_count = sum(abs(residual) > 1 for residual in residuals[-count:])
        if (
            count >= MIN_READING_COUNT
            and _compute_binomial_tail(outside_count, count) < _SIGNIFICANCE_LEVEL
        ):
            return (
                f"{outside_count} of the last {count} gauge readings "
                "were outside their prediction intervals"
            )
    if len(residuals) < MIN_READING_COUNT:
        return None
    # Clip, so that one mistyped reading cannot cause a significant bias.
    bias = fmean(max(-1.5, min(residual, 1.5)) for residual in residuals)
    if abs(bias) > _TOLERATED_BIAS + _BIAS_Z_THRESHOLD * _RESIDUAL_STD / math.sqrt(len(residuals)):
        direction = "above" if bias > 0 else "below"
        return (
            f"the last {len(residuals)} gauge readings "
            f"were consistently {direction} the predictions"
        )
    return None


def _normalise_residual(reading: GaugeRead) -> float | None:
    if reading.predicted is None or reading.low is None or reading.high is None:
        return None
    end = reading.high if reading.value > reading.predicted else reading.low
    return (reading.value - reading.predicted) / max(abs(end - reading.predicted), 1e-12)


def _compute_binomial_tail(outside_count: int, count: int) -> float:
    """Return the probability of at least `outside_count` of `count` readings being outside."""
    return sum(
        math.comb(count, k) * _MISCOVERAGE_RATE**k * (1 - _MISCOVERAGE_RATE) ** (count - k)
        for k in range(outside_count, count + 1)
    )
