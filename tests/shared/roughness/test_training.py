import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline

from burnish.learning.graph import Graph
from burnish.learning.intervals import compute_conformal_quantile
from burnish.learning.table import FeatureTable
from burnish.learning.validation import make_grouped_folds
from burnish.roughness import auto, ridge, svr
from burnish.roughness.diagnostics import iter_warnings
from burnish.roughness.interval import ConformalInterval
from burnish.roughness.methods import FAST_FEATURES, FitOptions, Method
from burnish.roughness.training import evaluate_method

FAST = Method(features=FAST_FEATURES)


def make_regression_data(count=40, width=5):
    random = np.random.default_rng(0)
    rows = random.normal(size=(count, width))
    return rows, np.exp(1 + 0.4 * np.sin(rows[:, 0]) + random.normal(0, 0.02, count))


@settings(derandomize=True)
@given(st.lists(st.floats(0, 1e6), min_size=2, max_size=60), st.sampled_from([0.5, 0.8, 0.9]))
def test_conformal_quantile_reaches_nominal_coverage(scores, level):
    is_covered = [
        s <= compute_conformal_quantile(np.delete(scores, i), level) for i, s in enumerate(scores)
    ]
    assert np.mean(is_covered) >= level


def test_repeated_scores_share_one_group_weight():
    assert compute_conformal_quantile(np.arange(40), groups=np.arange(40) % 4) == math.inf
    repeated = np.repeat(np.arange(19), 3)
    assert compute_conformal_quantile(repeated, groups=repeated) == compute_conformal_quantile(
        range(19)
    )


@pytest.mark.accuracy
@pytest.mark.parametrize("trend", [0, -0.6])
def test_interval_coverage_is_uniform_in_ra(trend):
    random, covered = np.random.default_rng(0), []
    for _ in range(100):
        predicted = np.exp(random.uniform(0, 2.3, 260))
        true = predicted * np.exp(random.normal(0, 0.2 * predicted**trend))
        margin = ConformalInterval.fit(predicted[:60], true[:60], np.arange(60), 0.9)
        inside = np.abs(np.log(true / predicted)) <= np.log(margin.compute_ratio(predicted))
        covered.append([inside[60:][half[60:]].mean() for half in (predicted < 3, predicted > 3)])
    assert np.mean(covered, axis=0) == pytest.approx([0.9, 0.9], abs=0.03)


@pytest.mark.accuracy
def test_ridge_fits_curve_and_matches_onnx():
    rows, ra_um = make_regression_data(400, 3)
    fit = ridge.fit_ridge(rows[:300], ra_um[:300], np.arange(300)).model
    (served,) = Graph(fit.build_graph(rows[:300]))(rows[300:].astype(np.float32))
    assert served == pytest.approx(fit.predict(rows[300:]), rel=1e-5)
    assert np.abs(served.ravel() / ra_um[300:] - 1).mean() < 0.03


@pytest.mark.accuracy
@pytest.mark.parametrize(("informative", "is_selected"), [("stages", True), ("pairs", False)])
def test_network_features_need_significant_gain(ra_examples, informative, is_selected):
    rows, ra_um = make_regression_data(width=2)
    inputs = [f"{informative}.a", "pairs.b" if is_selected else "stages.b"]
    views = FeatureTable(tuple(inputs), rows[:, None])
    fit = auto.fit(
        FitOptions(FAST, inputs, verified=True),
        replace(ra_examples[np.arange(40)], views=views, ra_um=ra_um),
    )
    assert any(name.startswith("stages.") for name in fit.inputs) == is_selected


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
def test_svr_objective_matches_sklearn(kernel):
    rows, ra_um = make_regression_data(width=8)
    folds = make_grouped_folds(np.arange(40))
    reduction = svr._build_reduction(["tamura.a", *(f"depth.{n}" for n in range(7))], 32)
    objective = svr.Objective(rows, ra_um, folds, reduction, kernel)
    reference = make_pipeline(reduction, objective.create_svr(3.0, kernel=kernel, gamma=0.05))
    expected = np.mean((cross_val_predict(reference, rows, ra_um, cv=folds) - ra_um) ** 2)
    assert objective(np.array([[3.0, 0.05]])) == pytest.approx([expected], rel=1e-2)


@pytest.mark.parametrize("name", ["ipso-svr", "pso-svr", "ga-svr", "grid-svr"])
def test_search_finds_quadratic_minimum(name):
    position = svr.search_hyperparameters(
        name, lambda positions: (np.log(positions / [30, 0.2]) ** 2).sum(axis=1)
    )
    assert position == pytest.approx([30, 0.2], rel=0.2)


@pytest.mark.accuracy
@pytest.mark.parametrize("seed", range(3))
def test_nested_validation_accuracy_and_coverage(ra_examples, seed):
    folds = ra_examples.make_folds(5, seed)
    evaluation = evaluate_method(ra_examples, FAST, folds=folds, verified=True)
    assert evaluation.metrics["mape_percent"] < 8
    assert evaluation.metrics["coverage_percent"] >= 80
    assert not list(iter_warnings(ra_examples, FAST, evaluation.predicted_um, 0.9))


@pytest.mark.accuracy
def test_mistyped_label_is_reported(ra_examples):
    mistyped = replace(ra_examples, ra_um=ra_examples.ra_um * np.where(np.arange(60) == 17, 10, 1))
    (warning,) = iter_warnings(mistyped, FAST, evaluate_method(mistyped, FAST).predicted_um, 0.9)
    assert warning.count("simulated specimen") == 1
    assert ra_examples.names[17] in warning


@pytest.mark.accuracy
def test_validation_does_not_leak_specimens(ra_examples):
    """Labels are shuffled, so only a split that separates duplicates could predict them."""
    duplicates = np.repeat(np.arange(0, 60, 2), 2)
    ra_um = np.random.default_rng(0).permutation(ra_examples.ra_um)[duplicates]
    shuffled = replace(ra_examples[duplicates], ra_um=ra_um)
    evaluation = evaluate_method(shuffled, FAST)
    assert evaluation.metrics["mape_percent"] > 40
    assert "no skill" in next(iter_warnings(shuffled, FAST, evaluation.predicted_um, 0.9))
    assert evaluation.metrics["baseline_mape_percent"] > 40
