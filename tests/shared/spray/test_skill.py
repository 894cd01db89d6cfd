import numpy as np
import pytest

from burnish.files.tables import write_table
from burnish.sim.booth import Booth
from burnish.spray.planning import plan_initial_trials
from burnish.spray.recommend import recommend
from burnish.spray.specification import assess_settings
from burnish.spray.training import train
from burnish.spray.trials import Trials, read_trials

pytestmark = pytest.mark.accuracy


@pytest.fixture(scope="module")
def noise_model(tmp_path_factory):
    rng = np.random.default_rng(0)
    trials = Trials.from_columns(
        {"x": rng.random(25), "z": rng.random(25)}, {"y": rng.normal(10, 1, 25)}
    )
    return train(trials, "extra-trees").save(tmp_path_factory.mktemp("noise") / "m")


def test_intervals_without_skill_cover_the_scatter_of_all_readings(noise_model):
    trials = noise_model.load_trials()
    assert not noise_model.card.targets[0].has_skill
    _, low, high = noise_model.predict_distributions(trials.codes)[0].compute_estimates(0.9).T
    assert np.mean((low.max() <= trials.results) & (trials.results <= high.min())) >= 0.85


def test_without_skill_only_limits_that_any_setting_meets_are_passed(noise_model):
    narrow, wide = {"y": (None, 10.5)}, {"y": (None, 15)}
    assert recommend(noise_model, narrow).reason_code == "no_skill"
    assert recommend(noise_model, wide, minimise="y").reason_code == "no_skill"
    settings = recommend(noise_model, wide).choice.settings
    verdicts = [
        assess_settings(noise_model, settings, limits)["verdict"] for limits in (narrow, wide)
    ]
    assert verdicts == ["measure", "pass"]


def test_a_repeated_l16_keeps_its_own_intervals():
    plan = plan_initial_trials()
    columns = {name: np.repeat([row[name] for row in plan], 3) for name in plan[0]}
    trials = Trials.from_columns(columns, {"ra": Booth(1).simulate_readings(columns)["ra_um"]})
    (target,) = train(trials, "gp").card.targets
    assert (target.has_skill, target.baseline_half_widths) == (False, None)


def test_evaluate_reports_the_baseline_and_a_lack_of_skill(burnish, tmp_path):
    x, noise = np.linspace(0, 1, 20), np.random.default_rng(0).normal(10, 1, 20)
    write_table(table := tmp_path / "t.csv", ["x", "a", "b"], np.c_[x, noise, noise + 20 * x])
    result = burnish("spray", "evaluate", table, "--targets", "a,b", "--method", "ridge", "--json")
    assert [row["has_skill"] for row in result.rows] == [False, True]
    assert result.rows[1]["baseline_mae"] == pytest.approx(5.5, rel=0.15)
    assert "a: no skill" in result.err and "b: no skill" not in result.err


@pytest.mark.parametrize("offset", [0, 5])
def test_a_saved_quadratic_model_reproduces_a_quadratic(tmp_path, offset):
    x, z = np.random.default_rng(0).uniform(-1, 1, (2, 12))
    trials = Trials.from_columns({"x": x, "z": z}, {"y": offset + x - 2 * x * z + 3 * z**2})
    model = train(trials, "quadratic").save(tmp_path / "m")
    value = model.predict({"x": 0.2, "z": 0.5}).predicted["y"].value
    assert value == pytest.approx(offset + 0.75, abs=0.01)


def test_repeats_of_unplanned_settings_do_not_replace_skill():
    rng = np.random.default_rng(0)
    columns = {name: rng.random(12).repeat(3) for name in "abcd"}
    readings = rng.normal(10, 1, 12).repeat(3) + rng.normal(0, 0.2, 36)
    (target,) = train(Trials.from_columns(columns, {"y": readings}), "gp").card.targets
    assert not target.has_skill and target.baseline_half_widths


def test_real_scattered_trials_without_skill_give_no_recommendation(data, tmp_path):
    trials = read_trials(data.parent / "cases" / "tables" / "three-sheets.xlsx", ["pce"])
    model = train(trials, "gp").save(tmp_path / "m")
    assert recommend(model, {"pce": (10, None)}).reason_code == "no_skill"
