import threading

import numpy as np
import pytest

from burnish.sim.booth import Booth
from burnish.spray.elm import Elm
from burnish.spray.evaluation import evaluate_methods
from burnish.spray.fitting import Fitting
from burnish.spray.retraining import merge_trials
from burnish.spray.selection import Selection
from burnish.spray.training import train
from burnish.spray.trials import Trials, read_trials


@pytest.mark.accuracy
def test_auto_beats_elm_with_nominal_coverage(spray_model):
    booth, trials = Booth(1), spray_model.load_trials()
    settings = booth.sample_settings(1000)
    test = Trials.from_columns(settings, booth.compute_truth(settings))
    plain = np.abs(Elm().fit(trials.rows, trials.results).predict(test.rows) - test.results)
    distributions, readings = (
        spray_model.predict_distributions(test.codes),
        booth.simulate_readings(settings).values(),
    )
    for distribution, truth, read, peer in zip(
        distributions, test.results.T, readings, plain.T, strict=True
    ):
        value, low, high = distribution.compute_estimates(0.9).T
        assert np.abs(value - truth).mean() < peer.mean() / 2
        assert 0.85 <= np.mean((low <= read) & (read <= high)) <= 0.97


def test_model_stores_trials(spray_model):
    assert np.array_equal(spray_model.load_trials().results, Booth(0).trials(60).results)


@pytest.mark.accuracy
def test_method_is_selected_per_target():
    rng = np.random.default_rng(0)
    x, y, noise = *rng.random((2, 70)), rng.normal(0, 0.05, (3, 70))
    x = x.round(1)
    results = {"line": x + y, "wave": np.sin(7 * y), "step": 3.0 * (x > 0.55) * (y > 0.3)}
    results = {
        name: entry + extra for (name, entry), extra in zip(results.items(), noise, strict=True)
    }
    line, wave, step = Selection(Trials.from_columns({"x": x, "y": y}, results)).select_methods()
    assert (line, wave[:2]) == ("ridge", "gp") and step in ("forest", "extra-trees")


@pytest.mark.accuracy
def test_small_nonlinear_table_selects_gp():
    x, y = np.linspace(-1, 1, 8), np.array([3, 7, 0, 5, 2, 6, 1, 4]) / 7
    trials = Trials.from_columns({"x": x, "y": y, "z": np.roll(y, 3)}, {"film": 4 * x**2})
    assert Selection(trials).select_methods() == ["gp"]


@pytest.mark.accuracy
def test_forests_are_fitted_on_one_thread(monkeypatch):
    """Concurrent tree fits corrupt the process's warning filters."""
    threads, fit = set(), Fitting.fit_method
    monkeypatch.setattr(
        Fitting, "fit_method", lambda *given: threads.add(threading.get_ident()) or fit(*given)
    )
    Selection(Booth().trials(4, 1)).predict_out_of_fold("forest")
    assert threads == {threading.get_ident()}


@pytest.mark.accuracy
def test_repeats_do_not_leak_across_folds():
    rng = np.random.default_rng(0)
    x, setting_effect = rng.random(30).repeat(4), rng.normal(size=30).repeat(4)
    trials = Trials.from_columns({"x": x}, {"y": setting_effect + rng.normal(0, 0.1, 120)})
    forest, floor = evaluate_methods(trials, ["forest"])
    assert forest.errors.rmse > 0.9 * setting_effect.std()
    assert (floor.method, floor.errors.rmse) == ("repeats", pytest.approx(0.1, rel=0.15))


@pytest.mark.accuracy
def test_intervals_widen_where_trials_are_sparse(tmp_path):
    x = np.r_[np.linspace(0, 3, 25), 10]
    y = 5 + np.sin(2 * x) + np.random.default_rng(0).normal(0, 0.05, 26)
    model = train(Trials.from_columns({"x": x}, {"y": y}), "gp").save(tmp_path / "m")
    dense, sparse = (model.predict({"x": at}).predicted["y"] for at in (1.5, 6.5))
    assert sparse.high - sparse.low > 5 * (dense.high - dense.low)


@pytest.mark.parametrize("method", ["auto", "gp-linked", "elm", "bp", "forest", "extra-trees"])
@pytest.mark.accuracy
def test_small_table_predictions_are_bounded(tmp_path, method):
    rng = np.random.default_rng(0)
    x = rng.random(8)
    near_x, y = x + rng.normal(0, 0.01, 8), 10 + x + rng.normal(0, 0.3, 8)
    model = train(Trials.from_columns({"a": x, "b": near_x}, {"y": y}), method).save(tmp_path / "m")
    codes = np.column_stack(
        [model_input.interpolate_codes(rng.random(200)) for model_input in model.card.inputs]
    )
    for prediction in model.predict_codes(codes):
        if prediction.refused:
            assert prediction.reason_code == "out_of_distribution"
        else:
            assert y.min() - np.ptp(y) <= prediction.predicted["y"].value <= y.max() + np.ptp(y)


@pytest.mark.accuracy
def test_outlier_does_not_inflate_intervals(tmp_path):
    x, z = np.random.default_rng(0).random((2, 9))
    model = train(Trials.from_columns({"x": x, "z": z}, {"runs": [0] * 8 + [1]})).save(
        tmp_path / "m"
    )
    assert model.predict({"x": 0.5, "z": 0.5}).predicted["runs"].high < 10


@pytest.mark.accuracy
def test_noiseless_and_negative_readings_train(tmp_path):
    x = np.linspace(-1, 1, 30)
    model = train(Trials.from_columns({"x": x}, {"y": 1e-6 * x**3}), "gp").save(tmp_path / "m")
    assert model.predict({"x": -0.5}).predicted["y"].value == pytest.approx(-1.25e-7, rel=0.01)


@pytest.mark.accuracy
def test_outlier_is_reported():
    trials = Booth(0).trials(20)
    assert train(trials, "gp").notes == []
    trials.results[7, 0] *= 10
    assert train(trials, "gp").notes[0].startswith("trial 8: thickness_um is")


@pytest.mark.accuracy
def test_auto_matches_the_best_model_on_real_paint(data):
    trials = read_trials(data / "process" / "paint-thickness.txt", ["y"])
    auto, forest, _ = evaluate_methods(trials, ["auto", "forest"])
    assert auto.errors.mape_percent < 7.9 < 25 < forest.errors.mape_percent


@pytest.mark.accuracy
def test_real_turning_holds_out_whole_cutting_settings(data):
    inputs = ["Vc", "f", "d", "D", "VB", "P"]
    trials = read_trials(data / "process" / "turning-means.csv", ["Ra"], inputs)
    for train_rows, test_indices in Selection(trials).folds:
        cuts = [set(map(tuple, trials.codes[rows, :3])) for rows in (train_rows, test_indices)]
        assert not cuts[0] & cuts[1]
    forest, _ = evaluate_methods(trials, ["forest"])
    assert forest.errors.mape_percent < 25.7 and 85 <= forest.coverage_percent <= 97


@pytest.mark.parametrize(("clogging", "is_shifted"), [(0, False), (0.08, True)])
@pytest.mark.accuracy
def test_retraining_corrects_process_shift(spray_model, tmp_path, clogging, is_shifted):
    def to_rows(columns):
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    booth = Booth(5, clogging)
    gauged, fresh = booth.sample_settings(15), booth.sample_settings(200)
    trials = merge_trials(spray_model, to_rows(gauged), to_rows(booth.simulate_readings(gauged)))
    assert (
        np.array_equal(trials.results[:180], spray_model.load_trials().results)
        != is_shifted
        == bool(trials.notes)
    )
    film, _ = (
        train(trials, "gp")
        .save(tmp_path / "m")
        .predict_distributions(np.column_stack([*fresh.values()]))
    )
    assert (
        np.abs(
            film.compute_estimates(0.9)[:, 0] / booth.compute_truth(fresh)["thickness_um"] - 1
        ).mean()
        < 0.04
    )
