"""Whether a model predicts held-out settings better than a constant does."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from burnish.dtypes import Floats
from burnish.learning.validation import ErrorMetrics, Fold, Indices, compute_errors, encode_groups

MIN_RELATIVE_GAIN = 0.05
MIN_STANDARD_ERRORS = 1.3  # One-sided 90%.


@dataclass(frozen=True)
class Baseline:
    """The held-out `errors` of predicting the mean, and whether a model clearly beats them."""

    errors: ErrorMetrics
    has_skill: bool


def compare_with_mean(
    readings: Floats, predicted: Floats, folds: Sequence[Fold], groups: Indices
) -> Baseline:
    """Compare `predicted`, in the order of the held-out rows of `folds`, with a constant.

    `readings` and `groups` have shape (n_rows,). The rows of a group count as one observation.
    """
    test_indices = np.concatenate([test_indices for _, test_indices in folds])
    truth, group_indices = readings[test_indices], encode_groups(groups[test_indices])
    mean, median = (
        np.concatenate([np.full(len(rows), statistic(readings[train])) for train, rows in folds])
        for statistic in (np.mean, np.median)
    )
    # On skewed readings the median has the lower absolute error, without using any input.
    constant_errors = min(np.abs(truth - mean), np.abs(truth - median), key=np.sum)
    gains = np.bincount(group_indices, constant_errors - np.abs(truth - predicted))
    required_gain = max(
        MIN_RELATIVE_GAIN * constant_errors.sum(),
        MIN_STANDARD_ERRORS * gains.std(ddof=1) * np.sqrt(len(gains)),
    )
    return Baseline(compute_errors(truth, mean), bool(gains.sum() > required_gain))


def describe_no_skill(
    target: str, subject: str, model_errors: ErrorMetrics, baseline: Baseline
) -> str:
    """Return the note for a `target` without skill. `subject` is such as "no model beats"."""
    return (
        f"{target}: no skill: {subject} the mean by more than chance (held-out MAE "
        f"{model_errors.mae:.3g}; predicting the mean, {baseline.errors.mae:.3g}). "
        "Add trials or a missing input."
    )
