"""The probability of conformance and the risks of an acceptance rule, following JCGM 106."""

import math
from statistics import NormalDist
from typing import NamedTuple

from burnish.quality.validation import validate_limits, validate_positive

Limits = tuple[float | None, float | None]


class DecisionRisks(NamedTuple):
    """Fractions of all parts: within tolerance, bad but accepted, and good but rejected."""

    conforming: float
    consumer_risk: float
    producer_risk: float


def compute_conformance_probability(
    value: float, uncertainty: float, minimum: float | None = None, maximum: float | None = None
) -> float:
    """Return the probability that the true value is within `minimum` and `maximum`.

    `uncertainty` is the standard deviation of the normal error of the reading `value`. All four
    have one unit.
    """
    validate_positive(uncertainty=uncertainty)
    validate_limits(minimum, maximum)
    cdf = NormalDist(value, uncertainty).cdf
    return (1 if maximum is None else cdf(maximum)) - (0 if minimum is None else cdf(minimum))


def compute_decision_risks(
    mean: float, std: float, uncertainty: float, tolerance: Limits, acceptance: Limits
) -> DecisionRisks:
    """Return the global risks of accepting the parts that read within `acceptance`.

    Parameters
    ----------
    mean, std : float
        The normal distribution of the process's true values.
    uncertainty : float
        The standard deviation of the gauge's normal error.
    tolerance, acceptance : (minimum, maximum)
        The limits on true values and on readings. Either end may be None.
    """
    from scipy.integrate import quad

    validate_positive(std=std, uncertainty=uncertainty)
    conforming = compute_conformance_probability(mean, std, *tolerance)
    accepted = compute_conformance_probability(mean, math.hypot(std, uncertainty), *acceptance)
    low = max(mean - 9 * std, -math.inf if tolerance[0] is None else tolerance[0])
    high = min(mean + 9 * std, math.inf if tolerance[1] is None else tolerance[1])
    density = NormalDist(mean, std).pdf
    both, _ = quad(
        lambda x: density(x) * compute_conformance_probability(x, uncertainty, *acceptance),
        low,
        max(low, high),
        points=[limit for limit in acceptance if limit is not None and low < limit < high] or None,
    )
    return DecisionRisks(conforming, max(accepted - both, 0), max(conforming - both, 0))
