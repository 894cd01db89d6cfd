"""Shewhart charts with limits from a baseline, and Nelson's rules."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from burnish.errors import BurnishError
from burnish.quality.validation import Floats, require_variation, validate_values
from burnish.reasons import ReasonCode

DEFAULT_RULES = (1, 2)
RULE_DESCRIPTIONS = {
    1: "one point beyond 3 sigma",
    2: "nine points in a row on one side",
    3: "six points in a row rising or falling",
    4: "fourteen points in a row alternating",
    5: "two of three points beyond 2 sigma on one side",
    6: "four of five points beyond 1 sigma on one side",
    7: "fifteen points in a row within 1 sigma",
    8: "eight points in a row beyond 1 sigma",
}
MAX_PATTERN_LENGTH = 15
MIN_BASELINE_POINTS = 8
RECOMMENDED_BASELINE_POINTS = 20

# The mean (d2) and standard deviation (d3) of the range of n standard normal values, by n.
RANGE_CONSTANTS = {
    2: (1.128, 0.8525), 3: (1.693, 0.8884), 4: (2.059, 0.8798), 5: (2.326, 0.8641),
    6: (2.534, 0.8480), 7: (2.704, 0.8332), 8: (2.847, 0.8198), 9: (2.970, 0.8078),
    10: (3.078, 0.7971), 11: (3.173, 0.7873), 12: (3.258, 0.7785), 13: (3.336, 0.7704),
    14: (3.407, 0.7630), 15: (3.472, 0.7562), 16: (3.532, 0.7499), 17: (3.588, 0.7441),
    18: (3.640, 0.7386), 19: (3.689, 0.7335), 20: (3.735, 0.7287), 21: (3.778, 0.7242),
    22: (3.819, 0.7199), 23: (3.858, 0.7159), 24: (3.895, 0.7121), 25: (3.931, 0.7084),
}  # fmt: skip
MAX_SUBGROUP_SIZE = max(RANGE_CONSTANTS)


@dataclass(frozen=True)
class ControlLimits:
    """The limits of an individuals chart (`subgroup_size` 1) or an Xbar-R chart.

    `sigma` is the within-subgroup standard deviation of single values, and `point_count` the
    baseline's length. If `logarithmic`, `sigma` and the ranges are of natural logarithms, and the
    points are geometric means. `centre`, `lower` and `upper` are always in the values' unit.
    """

    centre: float
    lower: float
    upper: float
    sigma: float
    range_centre: float
    range_lower: float
    range_upper: float
    subgroup_size: int
    point_count: int
    logarithmic: bool = False


@dataclass(frozen=True)
class ControlChart:
    """`points` and `ranges` have shape (n_points,). The first moving range is NaN.

    `violations` maps each rule to the indices of the points that complete its pattern.
    `range_violations` are the indices of the ranges outside their limits.
    """

    limits: ControlLimits
    points: Floats
    ranges: Floats
    violations: dict[int, list[int]]
    range_violations: list[int]

    @property
    def flagged_indices(self) -> list[int]:
        """The indices of the points that violate any of Nelson's selected rules."""
        return sorted(set().union(*self.violations.values()))


def compute_control_limits(
    values: ArrayLike, subgroup_size: int = 1, *, logarithmic: bool = False
) -> ControlLimits:
    """Return three-sigma limits from a baseline, with sigma estimated from its mean range.

    Parameters
    ----------
    values : array of shape (n_values,)
        The baseline, in production order.
    subgroup_size : int, default 1
        Consecutive values per point, 1 to 25. An incomplete last subgroup is left out.
    logarithmic : bool, default False
        Chart logarithms, for positive values that are skewed to the right.
    """
    array = validate_values(values, "baseline values", MIN_BASELINE_POINTS * subgroup_size)
    array = compute_logarithms(array) if logarithmic else array
    means, ranges = compute_subgroup_statistics(array, subgroup_size)
    d2, d3 = RANGE_CONSTANTS[max(subgroup_size, 2)]
    centre, mean_range = float(means.mean()), float(np.nanmean(ranges))
    require_variation(mean_range, array, "the baseline's subgroups")
    margin = 3 * mean_range / d2 / math.sqrt(subgroup_size)
    restore_unit = math.exp if logarithmic else float
    return ControlLimits(
        centre=restore_unit(centre),
        lower=restore_unit(centre - margin),
        upper=restore_unit(centre + margin),
        sigma=mean_range / d2,
        range_centre=mean_range,
        range_lower=max(mean_range * (1 - 3 * d3 / d2), 0.0),
        range_upper=mean_range * (1 + 3 * d3 / d2),
        subgroup_size=subgroup_size,
        point_count=len(means),
        logarithmic=logarithmic,
    )


def compute_control_chart(
    values: ArrayLike, limits: ControlLimits, rules: Collection[int] = DEFAULT_RULES
) -> ControlChart:
    """Chart `values`, of shape (n_values,) and in production order, against frozen `limits`.

    `rules` are the numbers of Nelson's rules to apply, from 1 to 8.
    """
    if unknown_rules := set(rules) - RULE_DESCRIPTIONS.keys():
        raise BurnishError(f"rules has {sorted(unknown_rules)}, expected numbers from 1 to 8")
    array, centre = validate_values(values, "values", limits.subgroup_size), limits.centre
    if limits.logarithmic:  # A value of zero or less is charted as far below the lower limit.
        array, centre = np.log(np.maximum(array, 1e-6 * limits.lower)), math.log(centre)
    means, ranges = compute_subgroup_statistics(array, limits.subgroup_size)
    z_scores = (means - centre) / limits.sigma * math.sqrt(limits.subgroup_size)
    return ControlChart(
        limits,
        np.exp(means) if limits.logarithmic else means,
        ranges,
        {rule: np.flatnonzero(_apply_rule(rule, z_scores)).tolist() for rule in sorted(rules)},
        np.flatnonzero((ranges > limits.range_upper) | (ranges < limits.range_lower)).tolist(),
    )


def compute_subgroup_statistics(values: Floats, subgroup_size: int) -> tuple[Floats, Floats]:
    """Return the means and ranges of complete subgroups, or single values and moving ranges."""
    if subgroup_size == 1:
        return values, np.abs(np.diff(values, prepend=np.nan))
    if subgroup_size not in RANGE_CONSTANTS:
        raise BurnishError(f"subgroup_size is {subgroup_size}, expected 1 to {MAX_SUBGROUP_SIZE}")
    subgroups = values[: len(values) - len(values) % subgroup_size].reshape(-1, subgroup_size)
    return subgroups.mean(axis=1), np.ptp(subgroups, axis=1)


def compute_logarithms(values: Floats) -> Floats:
    """Return the natural logarithms of `values`, which must be positive."""
    if values.min() <= 0:
        raise BurnishError(
            f"Logarithms need positive values, but the smallest is {values.min():g}.",
            ReasonCode.OUT_OF_RANGE,
        )
    return np.log(values)


def _match_window(flags: NDArray[np.bool_], count: int, length: int) -> NDArray[np.bool_]:
    """Mark each flagged point at which `count` of the last `length` points are flagged."""
    totals = np.cumsum(np.concatenate([np.zeros(length, bool), flags]))
    return np.asarray(flags & (totals[length:] - totals[:-length] >= count))


def _apply_rule(rule: int, z_scores: Floats) -> NDArray[np.bool_]:
    def match_either_sign(
        signed: Floats, bound: float, count: int, length: int
    ) -> NDArray[np.bool_]:
        above, below = signed > bound, signed < -bound
        return _match_window(above, count, length) | _match_window(below, count, length)

    match rule:
        case 1:
            return np.abs(z_scores) > 3
        case 2:
            return match_either_sign(z_scores, 0, 9, 9)
        case 3:
            return match_either_sign(np.diff(z_scores, prepend=z_scores[0]), 0, 5, 5)
        case 4:
            steps = np.diff(z_scores, prepend=z_scores[0])
            return _match_window(steps * np.concatenate([[0], steps[:-1]]) < 0, 12, 12)
        case 5:
            return match_either_sign(z_scores, 2, 2, 3)
        case 6:
            return match_either_sign(z_scores, 1, 4, 5)
        case 7:
            return _match_window(np.abs(z_scores) < 1, 15, 15)
        case _:
            return _match_window(np.abs(z_scores) > 1, 8, 8)
