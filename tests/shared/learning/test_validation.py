import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict

from burnish.errors import BurnishError
from burnish.learning.validation import compute_errors, cross_predict_estimator, make_grouped_folds


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.sampled_from("abcdefgh")).map(lambda rest: ["a", "b", *rest]), st.integers(2, 9))
def test_folds_partition_rows_by_group(groups, count):
    groups = np.array(groups)
    folds = make_grouped_folds(groups, count)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(groups)))
    for train, test in folds:
        assert len(train) and len(test) and not set(groups[train]) & set(groups[test])


def test_folds_are_stratified():
    labels = np.repeat(["ground", "milled", "turned"], 10)
    for _, test in make_grouped_folds(np.arange(30) // 2, 5, balance=labels):
        assert set(labels[test]) == set(labels)


def test_single_group_raises():
    with pytest.raises(BurnishError, match="at least two"):
        make_grouped_folds([[1.0, 2.0], [1.0, 2.0]])


def test_predictions_match_scikit_learn():
    random = np.random.default_rng(0)
    inputs, truth = random.random((30, 3)), random.random(30)
    folds = make_grouped_folds(random.integers(9, size=30))
    assert cross_predict_estimator(Ridge(), inputs, truth, folds) == pytest.approx(
        cross_val_predict(Ridge(), inputs, truth, cv=folds)
    )


def test_relative_errors_are_none_at_zero():
    assert compute_errors([10, -20], [11, -16]).mape_percent == pytest.approx(15)
    measured = compute_errors([0, 2], [3, 6])
    assert (measured.mae, measured.mse, measured.mape_percent) == (3.5, 12.5, None)
