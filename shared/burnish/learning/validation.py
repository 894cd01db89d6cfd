"""Grouped cross-validation and error metrics. A group is a specimen or a repeated setting."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from burnish.errors import BurnishError
from burnish.parallel import map_in_threads

Indices = NDArray[np.intp]
Fold = tuple[Indices, Indices]  # Training and test indices, as in scikit-learn's `cv`.


def encode_groups(groups: ArrayLike) -> Indices:
    """Return an index from 0 for each distinct value, or distinct row, of `groups`."""
    return np.unique(np.asarray(groups), axis=0, return_inverse=True)[1].ravel()


def make_grouped_folds(
    groups: ArrayLike, fold_count: int = 5, *, seed: int = 0, balance: ArrayLike | None = None
) -> list[Fold]:
    """Return up to `fold_count` folds that test each group once, and never split one.

    `groups` has one value or row per sample. `balance` has a class or a value per sample, by which
    the folds are stratified. `seed` selects the split.

    >>> sorted(test.tolist() for _, test in make_grouped_folds(["a", "b", "a", "c"]))
    [[0, 2], [1], [3]]
    """
    group_indices = encode_groups(groups)
    sizes = np.bincount(group_indices)
    if len(sizes) < 2:
        raise BurnishError("cross-validation needs at least two specimens or settings. Add more.")
    order = np.random.default_rng(seed).permutation(len(sizes))
    if balance is not None:
        mean_rank = np.bincount(group_indices, encode_groups(balance)) / sizes
        order = order[mean_rank[order].argsort(kind="stable")]
    fold_of_row = (order.argsort() % fold_count)[group_indices]
    return [
        (np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold))
        for fold in range(min(fold_count, len(sizes)))
    ]


def predict_out_of_fold(
    predict_fold: Callable[[Indices, Indices], ArrayLike],
    folds: Sequence[Fold],
    label: str | None = None,
) -> NDArray[Any]:
    """Return each sample's out-of-fold prediction, in sample order. Folds run in parallel.

    `predict_fold(train, test)` fits on the indices `train` and predicts the indices `test`. `label`
    is the title of the progress bar.
    """
    predictions = np.concatenate(
        list(map_in_threads(lambda fold: predict_fold(*fold), folds, label))
    )
    return np.asarray(predictions[np.concatenate([test for _, test in folds]).argsort()])


def cross_predict_estimator(
    estimator: Any,
    inputs: NDArray[Any],
    truth: NDArray[Any],
    folds: Sequence[Fold],
    method: str = "predict",
) -> NDArray[Any]:
    """Return the out-of-fold output of `method` of clones of a scikit-learn `estimator`."""
    from sklearn.base import clone

    def predict_fold(train: Indices, test: Indices) -> Any:
        return getattr(clone(estimator).fit(inputs[train], truth[train]), method)(inputs[test])

    return predict_out_of_fold(predict_fold, folds)


@dataclass(frozen=True)
class ErrorMetrics:
    """The relative metrics are None if a true value is zero."""

    mae: float
    mse: float
    rmse: float
    mape_percent: float | None
    within_10_percent: float | None


def compute_errors(truth: ArrayLike, predicted: ArrayLike) -> ErrorMetrics:
    """Return the error metrics of `predicted`, of shape (n_samples,), in the unit of `truth`.

    >>> metrics = compute_errors([10, 20], [10.5, 15])
    >>> metrics.mae, metrics.mse, metrics.mape_percent, metrics.within_10_percent
    (2.75, 12.625, 15.0, 50.0)
    """
    true = np.asarray(truth, float)
    absolute_errors = np.abs(np.asarray(predicted, float) - true)
    mae, mse = float(absolute_errors.mean()), float((absolute_errors**2).mean())
    if not true.all():
        return ErrorMetrics(mae, mse, mse**0.5, None, None)
    percent = 100 * absolute_errors / np.abs(true)
    return ErrorMetrics(
        mae, mse, mse**0.5, float(percent.mean()), float(100 * (percent <= 10).mean())
    )


def compute_coverage_percent(truth: ArrayLike, low: ArrayLike, high: ArrayLike) -> float:
    """Return the percentage of `truth` that lies between `low` and `high`."""
    return float(100 * np.mean(np.less_equal(low, truth) & np.less_equal(truth, high)))
