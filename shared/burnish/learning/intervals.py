"""Conformal prediction: error bounds from out-of-fold residuals."""

import math

import numpy as np
from numpy.typing import ArrayLike

DEFAULT_LEVEL = 0.9
_ROUNDING = 1e-9
_CORRELATION_CONFIDENCE = 0.75


def compute_min_specimen_count(level: float = DEFAULT_LEVEL) -> int:
    """Return the number of specimens needed for a finite conformal quantile at `level`.

    >>> compute_min_specimen_count(0.9), compute_min_specimen_count(0.95)
    (9, 19)
    """
    return math.ceil(level / (1 - level) - _ROUNDING)


def compute_conformal_quantile(
    scores: ArrayLike, level: float = DEFAULT_LEVEL, groups: ArrayLike | None = None
) -> float:
    """Return the bound that a new specimen's score stays under with probability `level`.

    Parameters
    ----------
    scores : array of shape (n_samples,)
        Out-of-fold nonconformity scores, such as absolute residuals.
    level : float, default 0.9
        The coverage. With too few groups for it, the bound is infinite.
    groups : array of shape (n_samples,), optional
        The specimen of each score. Each group has a total weight of 1.

    >>> compute_conformal_quantile(range(1, 20)), compute_conformal_quantile([1, 2, 3])
    (18.0, inf)
    """
    values = np.asarray(scores, np.float64)
    group_ids = np.arange(len(values)) if groups is None else np.asarray(groups)
    _, group_indices, group_sizes = np.unique(group_ids, return_inverse=True, return_counts=True)
    order = np.argsort(values)
    cumulative_weights = np.cumsum(1 / group_sizes[group_indices[order]]) / (len(group_sizes) + 1)
    position = int(np.searchsorted(cumulative_weights, level - _ROUNDING))
    return float(values[order[position]]) if position < len(values) else math.inf


def estimate_effective_count(residuals: ArrayLike, groups: ArrayLike) -> float:
    """Return how many independent samples the signed `residuals` are equivalent to.

    The result lies between the number of groups, if each group's residuals are alike, and about
    the number of residuals, if the group does not matter. It is Kish's design effect, with an
    upper confidence limit of the intraclass correlation of the residuals or of their magnitudes.

    >>> round(estimate_effective_count([1, 1, -2, -2, 3, 3], list("aabbcc")))
    3
    """
    from scipy.special import fdtri

    signed = np.asarray(residuals, np.float64)
    _, group, sizes = np.unique(np.asarray(groups), return_inverse=True, return_counts=True)
    degrees = len(sizes) - 1, len(signed) - len(sizes)
    if not all(degrees):
        return len(sizes)
    correlation = 0.0
    for values in signed, np.abs(signed):
        means = np.bincount(group, values) / sizes
        within = np.sum((values - means[group]) ** 2) / degrees[1]
        between = sizes @ (means - values.mean()) ** 2 / degrees[0]
        between = between / fdtri(*degrees, 1 - _CORRELATION_CONFIDENCE) + _ROUNDING
        correlation = max(correlation, (between - within) / (between + (sizes.mean() - 1) * within))
    return float(len(sizes) / (correlation + (1 - correlation) * np.mean(1 / sizes)))


def compute_error_bound(
    scores: ArrayLike, groups: ArrayLike, level: float, effective_count: float
) -> float:
    """Return a finite bound that a new group's score stays under with probability `level`.

    Groups have equal weight, and the finite-sample correction is that of `effective_count`
    independent scores. If those are too few for `level`, the errors are assumed to be normal.

    >>> compute_error_bound(range(1, 20), range(19), 0.9, 19)
    18.0
    """
    from scipy.special import stdtrit

    values = np.asarray(scores, np.float64)
    _, group, sizes = np.unique(np.asarray(groups), return_inverse=True, return_counts=True)
    corrected_level = level * (effective_count + 1) / effective_count - _ROUNDING
    # The largest of many correlated scores is an outlier, not an estimate of this quantile.
    quantile = min(corrected_level, 1 - 0.5 / effective_count)
    bound = float(np.quantile(values, quantile, weights=1 / sizes[group], method="inverted_cdf"))
    if corrected_level <= 1:
        return bound
    t_value = stdtrit(effective_count - 1, (1 + level) / 2)
    return max(bound, float(t_value * np.sqrt(np.mean(values**2))))
