import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from burnish.errors import BurnishError
from burnish.learning.estimator import RefusalError, RefusalWarning, TrainingWarning
from burnish.spray import ProcessRegressor
from burnish.spray.selection import make_folds
from burnish.spray.training import train
from burnish.spray.trials import Trials

pytestmark = pytest.mark.filterwarnings("error::burnish.learning.estimator.TrainingWarning")


def simulate_trials(seed=0, row_count=24):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"speed": rng.uniform(180, 280, row_count), "gun": [*"ab"] * (row_count // 2)})
    film = 120 - X.speed / 4 + 8 * (X.gun == "b") + rng.normal(0, 0.5, row_count)
    ra = X.speed / 250 + rng.normal(0, 0.01, row_count)
    return X, pd.DataFrame({"thickness_um": film, "ra_um": ra})


X, Y = simulate_trials()
NUMBERS = np.column_stack([X.speed, X.gun == "b"])


@pytest.fixture(scope="module")
def regressor():
    return ProcessRegressor("ridge").fit(X, Y)


@pytest.mark.accuracy
def test_matches_train_and_the_saved_model(regressor, tmp_path):
    saved = regressor.save(tmp_path / "spray.burnish")
    assert saved.card.targets == train(Trials.from_columns(X, Y), "ridge").card.targets
    expected = saved.predict(X.iloc[3].to_dict(), level=0.8).predicted["ra_um"]
    assert regressor.predict(X)[3, 1] == pytest.approx(expected.value)
    assert regressor.predict_interval(X, 0.8)[3, 1] == pytest.approx([expected.low, expected.high])


def test_command_loads_the_saved_model(regressor, burnish, tmp_path):
    regressor.save(path := tmp_path / "spray.burnish")
    X.to_csv(table := tmp_path / "settings.csv", index=False)
    rows = burnish("spray", "predict", path, table, "--json").rows
    values = [row["predicted"]["thickness_um"]["value"] for row in rows]
    assert values == pytest.approx(regressor.predict(X)[:, 0])


@pytest.mark.parametrize(
    ("y", "names"),
    [(Y.ra_um, ("ra_um",)), (Y.ra_um.tolist(), ("y",)), (Y.to_numpy()[:, :1], ("y0",))],
)
@pytest.mark.accuracy
def test_output_shape_follows_y(y, names):
    fitted = ProcessRegressor("ridge").fit(NUMBERS, y)
    assert fitted.target_names_ == names
    assert fitted.predict(NUMBERS).shape == np.shape(y)
    assert fitted.predict_interval(NUMBERS).shape == (*np.shape(y), 2)


def test_clone_is_unfitted_and_pickle_is_fitted(regressor):
    expected = regressor.predict(X)
    assert np.array_equal(pickle.loads(pickle.dumps(regressor)).predict(X), expected)
    assert clone(regressor).get_params() == regressor.get_params()
    with pytest.raises(NotFittedError):
        clone(regressor).predict(X)


@pytest.mark.accuracy
def test_refit_replaces_the_model():
    fitted = ProcessRegressor("ridge").fit(X, Y.ra_um)
    expected = 10 * fitted.predict(X)
    assert fitted.fit(X, 10 * Y.ra_um).predict(X) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("speed", "gun", "code"),
    [
        (900, "a", "out_of_range"),
        (230, "c", "unknown_category"),
        (np.nan, "a", "missing_setting"),
        (230, None, "missing_setting"),
    ],
)
def test_refusal_raises_or_warns_with_nan(regressor, monkeypatch, speed, gun, code):
    rows = pd.DataFrame({"speed": [230, speed], "gun": ["a", gun]})
    with pytest.raises(RefusalError) as raised:
        regressor.predict(rows)
    assert {index: reason.code for index, reason in raised.value.reasons.items()} == {1: code}
    monkeypatch.setattr(regressor, "on_refusal", "warn")
    for predict in regressor.predict, regressor.predict_interval:
        with pytest.warns(RefusalWarning):
            accepted, refused = predict(rows)
        assert np.isfinite(accepted).all() and np.isnan(refused).all()


@pytest.mark.accuracy
def test_prediction_far_outside_the_readings_is_refused():
    x = np.linspace(0, 1, 12)[:, None]
    y = x[:, 0] ** 2 + np.random.default_rng(0).normal(0, 0.01, 12)
    fitted = ProcessRegressor("quadratic", range_margin=1).fit(x, y)
    assert fitted.predict([[1.1]]) == pytest.approx([1.21], abs=0.05)
    with pytest.raises(RefusalError) as raised:
        fitted.predict([[2]])
    assert raised.value.reasons[0].code == "out_of_distribution"


def test_reordered_columns_are_rejected(regressor):
    with pytest.raises(ValueError, match="same order"):
        regressor.predict(X[["gun", "speed"]])


@pytest.mark.accuracy
def test_numeric_category_is_not_interpolated():
    fitted = ProcessRegressor("ridge", categories=[1]).fit(NUMBERS, Y.thickness_um)
    assert np.diff(fitted.predict([[230, 0], [230, 1]])) == pytest.approx([8], abs=1)
    with pytest.raises(RefusalError, match="not a training category"):
        fitted.predict([[230, 0.5]])


@pytest.mark.accuracy
def test_target_without_skill_warns():
    with pytest.warns(TrainingWarning, match="no skill"):
        ProcessRegressor("ridge").fit(X, np.random.default_rng(1).normal(size=len(X)))


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"method": "svm"}, (X, Y), "not a method"),
        ({"range_margin": -1}, (X, Y), "range_margin must be"),
        ({"categories": ["nozzle"]}, (X, Y), "categories has"),
        ({}, (X, Y.assign(gloss=1)), '"gloss" is constant'),
        ({}, (X, Y[:-1]), "equally long"),
        ({}, (X.assign(speed=["n/a", *X.speed[1:]]), Y), "mixes numbers and strings"),
        ({}, (X.assign(speed=[np.nan, *X.speed[1:]]), Y), "trial 1: speed is nan"),
        ({}, (X, Y, [1, 2]), r"groups must have shape \(24,\)"),
        ({}, (X, Y, X.gun), "2 independent groups"),
    ],
)
def test_invalid_training_input_is_named(parameters, arguments, message):
    with pytest.raises(BurnishError, match=message):
        ProcessRegressor(**parameters).fit(*arguments)


@pytest.mark.accuracy
def test_groups_and_repeats_stay_within_one_fold(monkeypatch):
    folds = []
    monkeypatch.setattr(
        "burnish.spray.selection.make_folds",
        lambda trials: folds.extend(make_folds(trials)) or folds,
    )
    rows, batches = [*range(23), 0], np.arange(24) // 3
    ProcessRegressor("ridge").fit(X.iloc[rows], Y.ra_um.iloc[rows], batches)
    assert len(folds) == 7
    for training, test in folds:
        assert set(batches[training]).isdisjoint(batches[test])
        assert (0 in test) == (23 in test)


@pytest.mark.accuracy
@pytest.mark.parametrize("is_routed", [False, True])
def test_pipeline_in_grouped_cross_validation(is_routed):
    pipeline = make_pipeline(StandardScaler(), ProcessRegressor("ridge", range_margin=0.5))
    groups = {"groups": np.arange(len(X)) // 2}
    with sklearn.config_context(enable_metadata_routing=is_routed):
        options = {"params": groups} if is_routed else groups
        scores = cross_validate(
            pipeline, NUMBERS, Y, cv=GroupKFold(3), error_score="raise", **options
        )
    assert scores["test_score"].min() > 0.9


@pytest.mark.accuracy
def test_intervals_have_nominal_coverage():
    coverages = []
    for seed in range(4):
        fitted = ProcessRegressor("gp", range_margin=0.25).fit(*simulate_trials(seed, 40))
        rows, readings = simulate_trials(100 + seed, 200)
        low, high = np.moveaxis(fitted.predict_interval(rows), -1, 0)
        coverages.append(np.mean((low <= readings.to_numpy()) & (readings.to_numpy() <= high)))
    assert 0.85 <= np.mean(coverages) <= 0.97


@pytest.mark.integration
def test_package_import_does_not_load_scikit_learn():
    code = "import sys, burnish.spray.model; print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_failed_refit_does_not_apply_the_old_model_to_the_new_columns(regressor):
    refitted = pickle.loads(pickle.dumps(regressor))
    reordered = X[["gun", "speed"]]
    with pytest.raises(BurnishError, match="every reading is the same"):
        refitted.fit(reordered, np.ones(len(X)))
    with pytest.raises(NotFittedError):
        refitted.predict(reordered)
