"""Process capability and performance indices, with confidence intervals."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from burnish.errors import BurnishError
from burnish.quality.conformance import compute_conformance_probability
from burnish.quality.control import (
    RANGE_CONSTANTS,
    compute_logarithms,
    compute_subgroup_statistics,
)
from burnish.quality.tails import TailFactors, estimate_tail_factors
from burnish.quality.validation import (
    Floats,
    require_variation,
    validate_limits,
    validate_positive,
    validate_probability,
    validate_values,
)
from burnish.reasons import ReasonCode

MIN_VALUE_COUNT = 10
RECOMMENDED_VALUE_COUNT = 100
MIN_PERCENTILE_COUNT = 1000

# The 5% and 1% critical values of the Anderson-Darling statistic with estimated parameters.
_CRITICAL_5_PERCENT, _CRITICAL_1_PERCENT = 0.752, 1.035
_MAX_TESTED_COUNT = 2000  # A larger sample rejects every distribution for a negligible misfit.

Distribution = Literal["normal", "lognormal"]
_Margins = tuple[float | None, float | None]
_Interval = tuple[float | None, float | None, float | None]


@dataclass(frozen=True)
class Capability:
    """Cp and Cpk use `within_std`, and Pp and Ppk `overall_std`. Cp and Pp need two limits.

    `_low` and `_high` bound two-sided confidence intervals at `level`. For a lognormal
    `distribution`, the indices and both deviations are of natural logarithms. `ppk_percentile`
    assumes no distribution, and needs 1,000 values. `expected_ppm` is the fitted number of parts
    per million outside the limits, and `outside_count` the observed number of values.
    `tail_factor` is above 1 if the tails are heavier than the distribution's: the indices are then
    divided by up to that factor, so that they refer to the process's own percentiles.
    """

    cp: float | None
    cp_low: float | None
    cp_high: float | None
    cpk: float | None
    cpk_low: float | None
    cpk_high: float | None
    pp: float | None
    pp_low: float | None
    pp_high: float | None
    ppk: float | None
    ppk_low: float | None
    ppk_high: float | None
    cpl: float | None
    cpu: float | None
    ppk_percentile: float | None
    distribution: Distribution
    fit_rejected: bool
    tail_factor: float
    mean: float
    within_std: float
    overall_std: float
    minimum: float | None
    maximum: float | None
    expected_ppm: float
    outside_count: int
    value_count: int
    subgroup_size: int
    level: float
    notes: tuple[str, ...]


def compute_capability(
    values: ArrayLike,
    minimum: float | None = None,
    maximum: float | None = None,
    *,
    subgroup_size: int = 1,
    distribution: Distribution | Literal["auto"] = "auto",
    level: float = 0.9,
    within_df: float | None = None,
) -> Capability:
    """Return Cp, Cpk, Pp and Ppk.

    Parameters
    ----------
    values : array of shape (n_values,)
        One value per part, in production order.
    minimum, maximum : float, optional
        The specification limits, of which one is required. Ra's zero is not a limit.
    subgroup_size : int, default 1
        The within deviation is the mean range of this many consecutive values over d2, or for 1
        the mean moving range over 1.128.
    distribution : {"auto", "normal", "lognormal"}, default "auto"
        "auto" is lognormal if an Anderson-Darling test rejects normality at 5%, and the logarithms
        fit better. If it rejects both, "auto" is the one with the lower Ppk. It also tests for
        heavy tails, and then measures the spread between the 0.135th and 99.865th percentiles.
    level : float, default 0.9
        The confidence level of the intervals.
    within_df : float, optional
        The degrees of freedom of the within deviation. The default is the effective number for
        ranges. Some programs use n_values - 1, which gives narrower intervals.
    """
    array = validate_values(values, "values", max(MIN_VALUE_COUNT, 2 * subgroup_size))
    validate_limits(minimum, maximum)
    validate_probability(level=level)
    validate_positive(within_df=within_df)
    if minimum is None and maximum is None:
        raise BurnishError(
            "Capability needs a specification limit. Give a minimum, a maximum or both.",
            ReasonCode.MISSING_SETTING,
        )
    require_variation(float(array.std()), array, "the values")
    is_automatic = distribution == "auto"
    if distribution == "auto":
        distribution = _select_distribution(array, minimum, maximum)
    scaled, lower, upper = _transform_values(array, minimum, maximum, distribution)
    _, ranges = compute_subgroup_statistics(scaled, subgroup_size)
    within_std = float(np.nanmean(ranges)) / RANGE_CONSTANTS[max(subgroup_size, 2)][0]
    require_variation(within_std, scaled, "the subgroups")
    mean, overall_std, count = float(scaled.mean()), float(scaled.std(ddof=1)), len(array)
    margins = None if lower is None else mean - lower, None if upper is None else upper - mean
    within_df = within_df or _compute_range_df(count, subgroup_size)
    tails = estimate_tail_factors(scaled) if is_automatic else TailFactors()
    cp, cpk = _compute_indices(margins, tails, within_std, within_df, count, level)
    pp, ppk = _compute_indices(margins, tails, overall_std, count - 1, count, level)
    cpl, cpu = _compute_side_indices(margins, tails, within_std)
    tail_factor = max(
        factor for factor, margin in zip(tails[:2], margins, strict=True) if margin is not None
    )
    is_rejected = _compute_anderson_darling(scaled) > _CRITICAL_1_PERCENT
    findings = {
        "The values are not normal, so the indices are of logarithms.": distribution != "normal",
        f"The tails extend {tail_factor:.2f} times as far as a {distribution} distribution's, so "
        "the indices are by percentiles.": tail_factor > 1,
        f"The values do not fit a {distribution} distribution (Anderson-Darling test at 1%), so "
        "the indices may misstate the tails.": is_rejected and tail_factor == 1,
        f"{count} values give wide intervals; {RECOMMENDED_VALUE_COUNT} or more are usual.": (
            count < RECOMMENDED_VALUE_COUNT
        ),
        "The overall deviation far exceeds the within deviation, so the process is not stable. "
        "Use Ppk, not Cpk.": overall_std > within_std * (1.2 + 2 / math.sqrt(count)),
    }
    low, high = -math.inf if minimum is None else minimum, math.inf if maximum is None else maximum
    outside_count = int(np.count_nonzero((array < low) | (array > high)))
    outside_share = 1 - compute_conformance_probability(
        mean, overall_std * tail_factor, lower, upper
    )
    if tail_factor > 1:
        outside_share = max(outside_share, outside_count / count)
    return Capability(
        *cp,
        *cpk,
        *pp,
        *ppk,
        cpl=cpl,
        cpu=cpu,
        ppk_percentile=_compute_percentile_index(array, low, high),
        distribution=distribution,
        fit_rejected=is_rejected,
        tail_factor=tail_factor,
        mean=float(array.mean()),
        within_std=within_std,
        overall_std=overall_std,
        minimum=minimum,
        maximum=maximum,
        expected_ppm=1e6 * outside_share,
        outside_count=outside_count,
        value_count=count,
        subgroup_size=subgroup_size,
        level=level,
        notes=tuple(note for note, applies in findings.items() if applies),
    )


def _select_distribution(
    values: Floats, minimum: float | None, maximum: float | None
) -> Distribution:
    limits = minimum, maximum
    if values.min() <= 0 or max(limit for limit in limits if limit is not None) <= 0:
        return "normal"
    if (misfit := _compute_anderson_darling(values)) <= _CRITICAL_5_PERCENT:
        return "normal"
    log_misfit = _compute_anderson_darling(np.log(values))
    if log_misfit > _CRITICAL_5_PERCENT:  # Neither fits, so the more favourable one is unproved.
        normal, lognormal = (_compute_ppk(values, *limits, name) for name in get_args(Distribution))
        return "lognormal" if lognormal < normal - 0.05 * abs(normal) else "normal"
    # Logarithms barely change a narrow distribution, so a marginal gain is no evidence of skew.
    return "lognormal" if log_misfit < 0.8 * misfit else "normal"


def _compute_ppk(
    values: Floats, minimum: float | None, maximum: float | None, distribution: str
) -> float:
    scaled, lower, upper = _transform_values(values, minimum, maximum, distribution)
    mean = float(scaled.mean())
    margin = min(
        math.inf if lower is None else mean - lower, math.inf if upper is None else upper - mean
    )
    return margin / (3 * float(scaled.std(ddof=1)))


def _transform_values(
    values: Floats, minimum: float | None, maximum: float | None, distribution: str
) -> tuple[Floats, float | None, float | None]:
    if distribution == "normal":
        return values, minimum, maximum
    if distribution != "lognormal":
        raise BurnishError(f"distribution is {distribution!r}, expected auto, normal or lognormal")
    lower, upper = (
        math.log(limit) if limit is not None and limit > 0 else None for limit in (minimum, maximum)
    )
    if upper is None and (lower is None or maximum is not None):
        raise BurnishError("A lognormal distribution needs a limit above zero.")
    return compute_logarithms(values), lower, upper


def _compute_anderson_darling(values: Floats) -> float:
    """Return the statistic for normality, with Stephens's small-sample correction."""
    from scipy.special import log_ndtr

    if len(values) > _MAX_TESTED_COUNT:
        values = np.random.default_rng(0).choice(values, _MAX_TESTED_COUNT, replace=False)
    count = len(values)
    z_scores = np.sort(values - values.mean()) / (values.std(ddof=1) or 1)
    weights = 2 * np.arange(count) + 1
    statistic = -count - np.mean(weights * (log_ndtr(z_scores) + log_ndtr(-z_scores[::-1])))
    return float(statistic) * (1 + 0.75 / count + 2.25 / count**2)


def _compute_range_df(value_count: int, subgroup_size: int) -> float:
    """Return the df of a sample deviation with the mean range's coefficient of variation."""
    if subgroup_size == 1:  # Successive moving ranges share a value, so they are correlated.
        return (value_count - 1) ** 2 / (2 * (0.8264 * value_count - 1.082))
    d2, d3 = RANGE_CONSTANTS[subgroup_size]
    return (value_count // subgroup_size) * (d2 / d3) ** 2 / 2


def _compute_side_indices(margins: _Margins, tails: TailFactors, std: float) -> list[float | None]:
    return [
        None if margin is None else margin / (3 * std * factor)
        for margin, factor in zip(margins, tails[:2], strict=True)
    ]


def _compute_indices(
    margins: _Margins, tails: TailFactors, std: float, df: float, count: int, level: float
) -> tuple[_Interval, _Interval]:
    """Return Cp with its chi-squared interval, and Cpk with Bissell's interval."""
    from scipy.special import chdtri

    df = 1 / (1 / df + 2 * tails.log_variance)  # A deviation's logarithm has variance 1 / (2 df).
    indices = [index for index in _compute_side_indices(margins, tails, std) if index is not None]
    critical = min(indices)
    half_width = NormalDist().inv_cdf((1 + level) / 2) * math.sqrt(
        1 / (9 * count) + critical**2 / (2 * df)
    )
    critical_interval = critical, critical - half_width, critical + half_width
    if len(indices) == 1:
        return (None, None, None), critical_interval
    potential = float(np.average(indices, weights=tails[:2]))
    low, high = (math.sqrt(chdtri(df, tail / 2) / df) for tail in (1 + level, 1 - level))
    return (potential, potential * low, potential * high), critical_interval


def _compute_percentile_index(values: Floats, minimum: float, maximum: float) -> float | None:
    if len(values) < MIN_PERCENTILE_COUNT:
        return None
    low, median, high = np.quantile(values, [0.00135, 0.5, 0.99865]).tolist()
    if not low < median < high:
        return None
    return float(min((median - minimum) / (median - low), (maximum - median) / (high - median)))
