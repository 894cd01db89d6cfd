import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.kernel_ridge import KernelRidge as LibraryRidge

from burnish.finish import auto
from burnish.finish.decision import select_label
from burnish.finish.ranking import (
    compute_discriminant_powers,
    select_common_features,
    select_top_features,
)
from burnish.finish.temperature_scaling import compute_softmax, fit_inverse_temperature
from burnish.learning.graph import Graph
from burnish.learning.validation import make_grouped_folds


def test_discriminant_powers_match_equations():
    # The classes have means 0, 3 and 9, and standard deviations 1, 2 and 1.
    rows = np.array([[-1, 0, 1, 1, 3, 5, 8, 9, 10]]).T
    fisher, separation, bhattacharyya = compute_discriminant_powers(
        rows, np.repeat([0, 1, 2], 3)
    ).values()
    assert fisher == pytest.approx(9 / 5 + 81 / 2 + 36 / 5)
    assert separation == pytest.approx(3 / 3 + 9 / 2 + 6 / 3)
    assert bhattacharyya == pytest.approx(2 * np.log(6.25 / 4) / 4 + fisher / 4)


def test_constant_feature_has_zero_power():
    powers = compute_discriminant_powers([[5, 0], [5, 0], [5, 1], [5, 1]], [0, 0, 1, 1])
    assert all(power[0] == 0 < power[1] < np.inf for power in powers.values())


def test_threshold_selects_nearest_cumulative_fraction():
    powers = [*[79.8 / 8] * 8, 6.1, 3.9, *[10.2 / 11] * 11]
    assert [len(select_top_features(powers, fraction)) for fraction in (0.8, 0.85, 0.9, 1)] == [
        8,
        9,
        10,
        21,
    ]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.floats(0, 100), min_size=1, max_size=21), st.floats(0.01, 1))
def test_selected_features_outrank_dropped_features(powers, threshold):
    selected = select_top_features(powers, threshold)
    assert min(np.take(powers, selected)) >= max(np.delete(powers, selected), default=0)


def test_common_feature_set_is_never_empty():
    assert select_common_features({"a": np.array([5, 4, 1]), "b": np.array([5, 1, 4])}, 0.9) == [0]
    assert select_common_features({"a": np.array([9, 1]), "b": np.array([1, 9])}, 0.9) == [0, 1]


def test_kernel_ridge_matches_sklearn_and_onnx(monkeypatch):
    monkeypatch.setattr(auto, "KERNELS", {"near": (1 / 2, 0.5)})
    classes = np.repeat([0, 1, 2], [30, 20, 10])
    views = np.random.default_rng(0).standard_normal((60, 1, 12)) + classes[:, None, None]
    folds = make_grouped_folds(np.arange(60) // 2, 4)
    ((model, held_out),) = auto.fit_kernel_classifiers(views, classes, 3, folds)
    rows = views[:, 0]
    scaled = (rows - rows.mean(axis=0)) / rows.std(axis=0)

    def predict_with_sklearn(train):
        ridge = LibraryRidge(alpha=0.5, kernel="rbf", gamma=1 / 24)
        weights = 20 / np.bincount(classes)[classes]
        ridge.fit(scaled[train], np.eye(3)[classes[train]] - 1 / 3, weights[train])
        return ridge.predict(scaled)

    assert model.predict(rows) == pytest.approx(predict_with_sklearn(np.arange(60)), abs=5e-3)
    for train, test in folds:
        assert held_out[test, 0] == pytest.approx(predict_with_sklearn(train)[test], abs=5e-3)
    singles = rows.astype("f4")
    assert Graph(model.build_graph(singles))(singles)[0] == pytest.approx(
        model.predict(rows), abs=1e-5
    )


def test_temperature_scaling_recovers_true_factor():
    random = np.random.default_rng(0)
    scores = 0.3 * random.standard_normal((4000, 4))
    classes = random.multinomial(1, compute_softmax(6 * scores)).argmax(axis=1)
    assert fit_inverse_temperature(scores, classes, 4000)[0] == pytest.approx(6, rel=0.1)


def test_label_smoothing_bounds_probability():
    classes = np.arange(8) % 2
    confidence, _ = fit_inverse_temperature(np.eye(2)[classes], classes, 8)
    assert compute_softmax(confidence * np.eye(2))[0, 0] == pytest.approx(9 / 10, abs=0.01)


def test_near_tie_is_refused():
    assert select_label(["a", "b", "c"], np.array([0.2, 0.5, 0.3])).label == "b"
    tie = select_label(["a", "b", "c"], np.array([0.44, 0.1, 0.46]))
    assert (tie.label, tie.probability) == (None, None)
    assert "between c (46%) and a (44%)" in tie.refused
