"""How far a process's tails extend beyond those of a normal distribution."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from burnish.quality.validation import Floats

TAIL_PROBABILITY = NormalDist().cdf(-3)

# From this count, the 0.135th percentile has observations on both sides with 98% probability.
_MIN_EMPIRICAL_COUNT = 3000
_SIGNIFICANCE = 0.05
# Student's t, evenly spaced in 1/df. The first is normal in effect.
_CANDIDATE_DFS = 1 / np.linspace(1e-6, 0.4, 17)
_FIT_ITERATION_COUNT = 40


class TailFactors(NamedTuple):
    """The distances from the mean to the 0.135th and 99.865th percentiles, over 3 deviations.

    `log_variance` is the sampling variance of a factor's logarithm.
    """

    lower: float = 1
    upper: float = 1
    log_variance: float = 0


def estimate_tail_factors(values: Floats) -> TailFactors:
    """Return factors of at least 1, which are 1 unless a test at 5% finds a heavy tail."""
    z_scores = (values - values.mean()) / values.std(ddof=1)
    if len(values) < _MIN_EMPIRICAL_COUNT:
        return _fit_student_t(z_scores)
    (lower, lower_variance), (upper, upper_variance) = map(_measure_tail, (-z_scores, z_scores))
    return TailFactors(lower, upper, max(lower_variance, upper_variance))


def _measure_tail(z_scores: Floats) -> tuple[float, float]:
    """Return the upper tail's factor and its log variance, from the order statistics."""
    from scipy.special import bdtrc

    count = len(z_scores)
    if bdtrc(np.count_nonzero(z_scores > 3) - 1, count, TAIL_PROBABILITY) >= _SIGNIFICANCE:
        return 1, 0
    standard_error = math.sqrt(TAIL_PROBABILITY / count)
    probabilities = 1 - TAIL_PROBABILITY + standard_error * np.array([-1.5, 0, 1.5])
    low, percentile, high = np.quantile(z_scores, probabilities, method="median_unbiased")
    return max(float(percentile) / 3, 1), (math.log(high / max(low, 1)) / 3) ** 2


def _fit_student_t(z_scores: Floats) -> TailFactors:
    """Fit each candidate by expectation-maximisation, and average them by their likelihoods."""
    from scipy.special import betaln, stdtrit

    count, dfs = len(z_scores), _CANDIDATE_DFS
    locations, variances = np.zeros_like(dfs), np.ones_like(dfs)
    for _ in range(_FIT_ITERATION_COUNT):
        weights = (dfs + 1) / (dfs + (z_scores[:, None] - locations) ** 2 / variances)
        locations = z_scores @ weights / weights.sum(axis=0)
        squares = (z_scores[:, None] - locations) ** 2
        variances = np.maximum((weights * squares).sum(axis=0) / weights.sum(axis=0), 1e-12)
    log_likelihoods = -(dfs + 1) / 2 * np.log1p(squares / (variances * dfs)).sum(axis=0)
    log_likelihoods -= count * (betaln(dfs / 2, 0.5) + np.log(variances * dfs) / 2)
    # Normality is on the boundary of the family, so the likelihood-ratio test is one-sided.
    likelihood_ratio = 2 * (log_likelihoods.max() - log_likelihoods[0])
    if likelihood_ratio < NormalDist().inv_cdf(_SIGNIFICANCE) ** 2:
        return TailFactors()
    weights = np.exp(log_likelihoods - log_likelihoods.max())
    log_factors = np.log(-stdtrit(dfs, TAIL_PROBABILITY) * np.sqrt(variances) / 3)
    mean = float(np.average(log_factors, weights=weights))
    log_variance = float(np.average((log_factors - mean) ** 2, weights=weights))
    # Tied or coarsely rounded values shrink the fitted scale, but not the extreme observations.
    probabilities = TAIL_PROBABILITY, 1 - TAIL_PROBABILITY
    lower, upper = np.abs(np.quantile(z_scores, probabilities, method="median_unbiased")) / 3
    factor = max(math.exp(mean), 1)
    return TailFactors(max(factor, float(lower)), max(factor, float(upper)), log_variance)
