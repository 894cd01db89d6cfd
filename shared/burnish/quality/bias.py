"""A gauge against reference values: the type-1 study, and bias and linearity."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from burnish.errors import BurnishError
from burnish.quality.validation import (
    RESOLUTION_NOTE,
    compute_resolution_std,
    require_variation,
    validate_positive,
    validate_probability,
    validate_values,
)
from burnish.reasons import ReasonCode

MIN_CAPABLE_INDEX = 1.33
MIN_TYPE1_COUNT = 10
RECOMMENDED_TYPE1_COUNT = 25
MIN_LINEARITY_COUNT = 5


@dataclass(frozen=True)
class Type1Study:
    """Repeated readings of one reference part. `capable` needs Cg and Cgk of at least 1.33.

    `t` and `p_value` test whether `bias`, the mean minus the reference, is zero.
    """

    cg: float
    cgk: float
    capable: bool
    mean: float
    std: float
    bias: float
    t: float
    p_value: float
    reference: float
    tolerance: float
    tolerance_fraction: float
    spread_sigmas: float
    reading_count: int
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Linearity:
    """The mean bias, and the line `bias = intercept + slope * reference`.

    `_low` and `_high` bound confidence intervals at `level`. `error_std` is the standard deviation
    of the biases, and `residual_std` that about the line. `linearity_percent` is 100 |slope|.
    """

    bias: float
    bias_low: float
    bias_high: float
    bias_p_value: float
    slope: float
    slope_low: float
    slope_high: float
    slope_p_value: float
    intercept: float
    linearity_percent: float
    error_std: float
    residual_std: float
    level: float
    sample_count: int
    notes: tuple[str, ...]


def compute_type1_study(
    values: ArrayLike,
    reference: float,
    tolerance: float,
    *,
    tolerance_fraction: float = 0.2,
    spread_sigmas: float = 6,
) -> Type1Study:
    """Return Cg, Cgk and the bias of a gauge.

    Parameters
    ----------
    values : array of shape (n_readings,)
        Readings of one part, which was reloaded for each.
    reference, tolerance : float
        The part's reference value, and the upper limit minus the lower one, in the values' unit.
    tolerance_fraction : float, default 0.2
        The fraction of `tolerance` that the gauge may use.
    spread_sigmas : float, default 6
        The number of standard deviations that counts as the gauge's spread.
    """
    readings = validate_values(values, "readings", MIN_TYPE1_COUNT)
    validate_values([reference], "reference", 1)
    validate_positive(tolerance=tolerance, spread_sigmas=spread_sigmas)
    validate_probability(tolerance_fraction=tolerance_fraction)
    mean, std, count = float(readings.mean()), float(readings.std(ddof=1)), len(readings)
    require_variation(std, readings, "the readings")
    bias, allowed = mean - reference, tolerance_fraction * tolerance
    resolution_std = compute_resolution_std(readings)
    spread = spread_sigmas * max(std, resolution_std)
    cgk = (allowed - 2 * abs(bias)) / spread
    t = bias * math.sqrt(count) / std
    note = f"A type-1 study usually has at least {RECOMMENDED_TYPE1_COUNT} readings, not {count}."
    return Type1Study(
        cg=allowed / spread,
        cgk=cgk,
        capable=cgk >= MIN_CAPABLE_INDEX,  # Cg is never below Cgk.
        mean=mean,
        std=std,
        bias=bias,
        t=t,
        p_value=_compute_p_value(t, count - 1),
        reference=reference,
        tolerance=tolerance,
        tolerance_fraction=tolerance_fraction,
        spread_sigmas=spread_sigmas,
        reading_count=count,
        notes=(RESOLUTION_NOTE,) * (std < resolution_std)
        + (note,) * (count < RECOMMENDED_TYPE1_COUNT),
    )


def compute_linearity(
    values: ArrayLike,
    references: ArrayLike,
    parts: Sequence[Hashable] | None = None,
    *,
    level: float = 0.9,
) -> Linearity:
    """Return the bias of a gauge, and its trend over the reference values.

    Parameters
    ----------
    values, references : array of shape (n_readings,)
        Each reading, and the reference gauge's value for it, in one unit.
    parts : sequence of length n_readings, optional
        If given, each part's readings are averaged first. A model repeats its error on a part, so
        those readings are not independent.
    level : float, default 0.9
        The confidence level of the intervals and of the notes on significance.
    """
    from scipy.special import stdtrit

    readings = validate_values(values, "readings", MIN_LINEARITY_COUNT)
    x = validate_values(references, "references", 0)
    validate_probability(level=level)
    if len(x) != len(readings) or (parts is not None and len(parts) != len(x)):
        raise BurnishError(f"references and parts must each have {len(readings)} items, as values")
    biases = readings - x
    if parts is not None:
        _, indices, counts = np.unique([*map(str, parts)], return_inverse=True, return_counts=True)
        biases = validate_values(
            np.bincount(indices, biases) / counts, "parts", MIN_LINEARITY_COUNT
        )
        x = np.bincount(indices, x) / counts
    if np.ptp(x) <= 1e-12 * np.abs(x).max():
        raise BurnishError(
            f"Every reference is {x[0]:g}. Use parts that span the range, or a type-1 study.",
            ReasonCode.NO_VARIATION,
        )
    count, centred, bias = len(x), x - x.mean(), float(biases.mean())
    slope = float(centred @ biases / (centred @ centred))
    residual_std = math.sqrt(np.sum((biases - bias - slope * centred) ** 2) / (count - 2))
    require_variation(residual_std, readings, "the biases about their line")
    error_std = float(biases.std(ddof=1))
    bias_error = error_std / math.sqrt(count)
    slope_error = residual_std / math.sqrt(centred @ centred)
    bias_margin = float(stdtrit(count - 1, (1 + level) / 2)) * bias_error
    slope_margin = float(stdtrit(count - 2, (1 + level) / 2)) * slope_error
    findings = {
        f"The mean bias differs from zero at {level:.0%} confidence.": abs(bias) > bias_margin,
        f"The bias depends on the reference at {level:.0%} confidence.": abs(slope) > slope_margin,
    }
    return Linearity(
        bias=bias,
        bias_low=bias - bias_margin,
        bias_high=bias + bias_margin,
        bias_p_value=_compute_p_value(bias / bias_error, count - 1),
        slope=slope,
        slope_low=slope - slope_margin,
        slope_high=slope + slope_margin,
        slope_p_value=_compute_p_value(slope / slope_error, count - 2),
        intercept=bias - slope * float(x.mean()),
        linearity_percent=100 * abs(slope),
        error_std=error_std,
        residual_std=residual_std,
        level=level,
        sample_count=count,
        notes=tuple(note for note, applies in findings.items() if applies),
    )


def _compute_p_value(t: float, df: int) -> float:
    from scipy.special import stdtr

    return float(2 * stdtr(df, -abs(t)))
