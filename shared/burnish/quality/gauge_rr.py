"""Gauge repeatability and reproducibility by ANOVA, following the AIAG MSA manual."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from burnish.errors import BurnishError, format_list
from burnish.quality.validation import (
    RESOLUTION_NOTE,
    Floats,
    compute_resolution_std,
    require_variation,
    validate_positive,
    validate_probability,
    validate_values,
)
from burnish.reasons import ReasonCode

MIN_PART_COUNT = 3
RECOMMENDED_PART_COUNT = 10
MIN_CATEGORY_COUNT = 5

Rating = Literal["acceptable", "conditional", "unacceptable"]


@dataclass(frozen=True)
class AnovaRow:
    """One source of variation. Its F test is that of the unpooled random-effects model."""

    source: str
    df: int
    sum_of_squares: float
    mean_square: float
    f: float | None = None
    p_value: float | None = None


@dataclass(frozen=True)
class GaugeRR:
    """A gauge study. Fields that end in `_std` are standard deviations, in the values' unit.

    `grr_percent` is of the total variation, `grr_tolerance_percent` of the tolerance, and
    `contribution_percent` of the total variance. `ndc` is the number of distinct categories.
    `reproducibility_std` includes the interaction, and is None without operators. `rating` is by
    `grr_tolerance_percent` if there is a tolerance, and otherwise by `grr_percent`. It is at best
    `conditional` if `ndc` is below 5.
    """

    grr_percent: float
    ndc: int
    rating: Rating
    grr_tolerance_percent: float | None
    contribution_percent: float
    repeatability_std: float
    reproducibility_std: float | None
    interaction_std: float | None
    grr_std: float
    part_std: float
    total_std: float
    part_count: int
    operator_count: int | None
    reading_count: int
    alpha: float
    interaction_pooled: bool | None
    anova: tuple[AnovaRow, ...]
    notes: tuple[str, ...]


def compute_gauge_rr(
    values: ArrayLike,
    parts: Sequence[Hashable],
    operators: Sequence[Hashable] | None = None,
    *,
    tolerance: float | None = None,
    alpha: float = 0.25,
    spread_sigmas: float = 6,
) -> GaugeRR:
    """Return the variance components of a crossed gauge study.

    Parameters
    ----------
    values : array of shape (n_readings,)
        The readings, in any order.
    parts, operators : sequence of length n_readings
        The part and the operator of each reading. With several operators, each must measure every
        part equally often. Otherwise the ANOVA is one-way, and the counts may differ.
    tolerance : float, optional
        The upper limit minus the lower one, in the values' unit.
    alpha : float, default 0.25
        The interaction is pooled with the error if its p-value exceeds this.
    spread_sigmas : float, default 6
        The number of standard deviations that is compared with `tolerance`.
    """
    readings = validate_values(values, "readings", 1)
    validate_positive(tolerance=tolerance, spread_sigmas=spread_sigmas)
    validate_probability(alpha=alpha)
    for name, labels in ("parts", parts), ("operators", operators):
        if labels is not None and len(labels) != len(readings):
            raise BurnishError(f"{name} has {len(labels)} items, but values has {len(readings)}")
    if (part_count := len(set(parts))) < MIN_PART_COUNT:
        raise BurnishError(
            f"The study has too few parts: {part_count}. At least {MIN_PART_COUNT} are required, "
            f"and {RECOMMENDED_PART_COUNT} are usual. For one part, use a type-1 study.",
            ReasonCode.TOO_FEW_POINTS,
        )
    operator_count = 1 if operators is None else len(set(operators))
    is_crossed, is_pooled = operator_count > 1, None
    if operators is not None and is_crossed:
        cube = _reshape_readings(readings, parts, operators)
        anova, variances, is_pooled = _fit_two_way(cube, alpha)
    else:
        anova, variances = _fit_one_way(readings, parts)
    part, operator, interaction, error = (max(variance, 0.0) for variance in variances)
    notes = []
    if error < (resolution_variance := compute_resolution_std(readings) ** 2):
        error = resolution_variance
        notes.append(RESOLUTION_NOTE)
    grr = math.sqrt(error + operator + interaction)
    total = math.sqrt(grr**2 + part)
    ndc = int(1.41 * math.sqrt(part) / grr)
    tolerance_percent = 100 * spread_sigmas * grr / tolerance if tolerance else None
    if part_count < RECOMMENDED_PART_COUNT:
        notes.append(f"With only {part_count} parts, the part variation and ndc are imprecise.")
    if ndc < MIN_CATEGORY_COUNT:
        notes.append(
            f"ndc is below {MIN_CATEGORY_COUNT}: the gauge does not resolve these parts well."
        )
    return GaugeRR(
        grr_percent=100 * grr / total,
        ndc=ndc,
        rating=_get_rating(tolerance_percent or 100 * grr / total, ndc),
        grr_tolerance_percent=tolerance_percent,
        contribution_percent=100 * (grr / total) ** 2,
        repeatability_std=math.sqrt(error),
        reproducibility_std=math.sqrt(operator + interaction) if is_crossed else None,
        interaction_std=math.sqrt(interaction) if is_crossed else None,
        grr_std=grr,
        part_std=math.sqrt(part),
        total_std=total,
        part_count=part_count,
        operator_count=operator_count if is_crossed else None,
        reading_count=len(readings),
        alpha=alpha,
        interaction_pooled=is_pooled,
        anova=anova,
        notes=tuple(notes),
    )


def _get_rating(percent: float, ndc: int) -> Rating:
    if percent > 30:
        return "unacceptable"
    return "acceptable" if percent < 10 and ndc >= MIN_CATEGORY_COUNT else "conditional"


def _encode_labels(labels: Sequence[Hashable]) -> list[int]:
    indices: dict[Hashable, int] = {}
    return [indices.setdefault(label, len(indices)) for label in labels]


def _reshape_readings(
    readings: Floats, parts: Sequence[Hashable], operators: Sequence[Hashable]
) -> Floats:
    """Return the readings with shape (n_parts, n_operators, n_trials)."""
    counts = Counter(zip(parts, operators, strict=True))
    [(trial_count, _)] = Counter(counts.values()).most_common(1)
    part_names, operator_names = dict.fromkeys(parts), dict.fromkeys(operators)
    if irregular := [
        f"part {part} by operator {operator} has {counts[part, operator]}"
        for part in part_names
        for operator in operator_names
        if counts[part, operator] != trial_count
    ]:
        raise BurnishError(
            f"The study is unbalanced: expected {trial_count} readings of each part by each "
            f"operator, but {format_list(irregular, max_count=5)}. Add the missing readings, or "
            "remove those parts.",
            ReasonCode.UNBALANCED_STUDY,
        )
    order = np.lexsort((_encode_labels(operators), _encode_labels(parts)))
    return readings[order].reshape(len(part_names), len(operator_names), trial_count)


def _create_error_row(residuals: Floats, df: int, readings: Floats) -> AnovaRow:
    if not df:
        raise BurnishError(
            "No reading is repeated, so repeatability is unknown. Make at least 2 trials.",
            ReasonCode.TOO_FEW_POINTS,
        )
    row = _create_row("repeatability", df, np.sum(residuals**2))
    require_variation(math.sqrt(row.mean_square), readings, "the repeated readings")
    return row


def _create_row(
    source: str, df: int, sum_of_squares: float, denominator: AnovaRow | None = None
) -> AnovaRow:
    from scipy.special import fdtrc

    mean_square = float(sum_of_squares) / df
    if not (denominator and denominator.mean_square):
        return AnovaRow(source, df, float(sum_of_squares), mean_square)
    f = mean_square / denominator.mean_square
    p_value = float(fdtrc(df, denominator.df, f))
    return AnovaRow(source, df, float(sum_of_squares), mean_square, f, p_value)


def _fit_one_way(
    readings: Floats, parts: Sequence[Hashable]
) -> tuple[tuple[AnovaRow, ...], tuple[float, ...]]:
    indices, centred = _encode_labels(parts), readings - readings.mean()
    counts = np.bincount(indices)
    means = np.bincount(indices, centred) / counts
    error = _create_error_row(centred - means[indices], len(readings) - len(counts), readings)
    part = _create_row("part", len(counts) - 1, np.sum(counts * means**2), error)
    # The coefficient of the part variance in the expected mean square, for unequal counts.
    trial_count = float(len(readings) - np.sum(counts**2) / len(readings)) / part.df
    part_variance = (part.mean_square - error.mean_square) / trial_count
    return (part, error), (part_variance, 0, 0, error.mean_square)


def _fit_two_way(
    cube: Floats, alpha: float
) -> tuple[tuple[AnovaRow, ...], tuple[float, ...], bool]:
    part_count, operator_count, trial_count = cube.shape
    means = (cube - cube.mean()).mean(axis=2)
    part_effects, operator_effects = means.mean(axis=1), means.mean(axis=0)
    error = _create_error_row(
        cube - cube.mean(axis=2, keepdims=True), means.size * (trial_count - 1), cube
    )
    interaction = _create_row(
        "interaction",
        (part_count - 1) * (operator_count - 1),
        trial_count * np.sum((means - part_effects[:, None] - operator_effects) ** 2),
        error,
    )
    per_part, per_operator = operator_count * trial_count, part_count * trial_count
    part = _create_row("part", part_count - 1, per_part * np.sum(part_effects**2), interaction)
    operator = _create_row(
        "operator", operator_count - 1, per_operator * np.sum(operator_effects**2), interaction
    )
    error_square, interaction_square = error.mean_square, interaction.mean_square
    if is_pooled := (interaction.p_value or 0) > alpha:
        pooled_sum = error.sum_of_squares + interaction.sum_of_squares
        error_square = interaction_square = pooled_sum / (error.df + interaction.df)
    variances = (
        (part.mean_square - interaction_square) / per_part,
        (operator.mean_square - interaction_square) / per_operator,
        (interaction_square - error_square) / trial_count,
        error_square,
    )
    return (part, operator, interaction, error), variances, is_pooled
