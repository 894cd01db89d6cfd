import itertools

import numpy as np
import pytest

from burnish.errors import BurnishError
from burnish.sim.booth import Booth
from burnish.spray.planning import plan_initial_trials
from burnish.spray.process_window import compute_process_window
from burnish.spray.recommend import recommend
from burnish.spray.training import train
from burnish.spray.trials import Trials

LIMITS = {"thickness": (55, 65), "ra": (None, 0.9)}


def test_preference_is_optimised_within_limits(spray_model):
    limits, fixed = {**LIMITS, "thickness": (80, 95)}, {"Height": 180}
    fast, thin, safe = choices = [
        recommend(spray_model, limits, prefer=prefer, fixed=fixed).choice
        for prefer in ("fastest", "least-paint", "most-margin")
    ]
    for choice in choices:
        truth = Booth().compute_truth(choice.settings)
        assert 80 < truth["thickness_um"] < 95 and truth["ra_um"] < 0.9
        assert choice.chance >= 0.95 and choice.settings["height_mm"] == 180
        assert spray_model.predict(choice.settings).predicted == choice.predicted
    assert fast.settings["speed"] == max(option.settings["speed"] for option in choices)
    assert thin.predicted["thickness_um"].value < safe.predicted["thickness_um"].value
    assert safe.chance > max(fast.chance, thin.chance)


@pytest.mark.parametrize(
    ("limits", "fixed", "binding", "remedy"),
    [
        ({**LIMITS, "ra": (None, 0.3)}, {}, "ra_um maximum", "wider ranges"),
        ({"thickness": (300, 400)}, {}, "thickness_um minimum", "wider ranges"),
        ({"thickness": (59.5, 60.5)}, {}, "thickness_um window", "Widen it"),
        (
            {"thickness": (115, None)},
            {"height_mm": 230},
            "thickness_um minimum",
            'free "height_mm"',
        ),
        ({"thickness": (30, 40), "ra": (None, 0.75)}, {}, "ra_um maximum", "can be met alone"),
    ],
)
def test_infeasible_specification_names_binding_limit(spray_model, limits, fixed, binding, remedy):
    recommendation = recommend(spray_model, limits, fixed=fixed)
    assert (recommendation.choice, recommendation.binding) == (None, binding)
    assert remedy in recommendation.refused and recommendation.closest.chance < 0.95


@pytest.mark.accuracy
def test_l16_probabilities_are_conservative(tmp_path):
    plan, stated, met = plan_initial_trials(), [], []
    columns = {name: np.repeat([setting[name] for setting in plan], 3) for name in plan[0]}
    for booth in map(Booth, range(300, 310)):
        trials = Trials.from_columns(
            columns, {"film": booth.simulate_readings(columns)["thickness_um"]}
        )
        model = train(trials, "gp").save(tmp_path / "m")
        for low in (40, 55, 70):
            choice = recommend(model, {"film": (low, None)}, minimise="film").choice
            parts = {name: np.full(200, value) for name, value in choice.settings.items()}
            stated.append(choice.chance)
            met.append(np.mean(booth.simulate_readings(parts)["thickness_um"] >= low))
    assert np.mean(met) >= np.mean(stated)


def test_out_of_range_fixed_setting_is_refused(spray_model):
    assert (
        "outside the training range" in recommend(spray_model, LIMITS, fixed={"speed": 500}).refused
    )


@pytest.mark.parametrize(
    ("limits", "options", "fault"),
    [
        ({}, {}, "limits is empty"),
        ({"thickness": (65, 55)}, {}, "minimum below a maximum"),
        ({"gloss": (1, 2)}, {}, "not one of the model's targets"),
        ({"thickness (mil)": (2, 3)}, {}, "not one of the model's targets"),
        (LIMITS, {"fixed": {"sped": 200}}, "not one of the model's inputs"),
        (LIMITS, {"chance": 95}, "chance must be in .* got 95"),
    ],
)
def test_invalid_arguments_raise(spray_model, limits, options, fault):
    with pytest.raises(BurnishError, match=fault):
        recommend(spray_model, limits, **options)


@pytest.mark.accuracy
def test_recommends_categories_and_integers(tmp_path):
    coats, guns = zip(*itertools.product([1, 2, 3, 4], ["old", "new"] * 3), strict=True)
    film = 20.0 * np.array(coats) + 8 * (np.array(guns) == "new") + np.sin(range(24)) / 2
    model = train(Trials.from_columns({"coats": coats, "gun": guns}, {"y": film})).save(
        tmp_path / "m"
    )
    assert recommend(model, {"thickness": (64, 72)}).choice.settings == {"coats": 3, "gun": "new"}
    with pytest.raises(BurnishError, match="is the speed"):
        recommend(model, {"y": (64, 72)}, prefer="fastest")


def test_process_window_matches_predictions(spray_model, spray_settings):
    window = compute_process_window(
        spray_model, LIMITS, spray_settings, ["speed", "paint_mpa"], points=5
    )
    corner = spray_settings | {"speed": window.x.values[1], "paint_mpa": window.y.values[4]}
    expected = spray_model.predict(corner).predicted["thickness_um"].value
    assert window.predicted["thickness_um"][4, 1] == pytest.approx(expected)
    assert window.chance.min() < 0.01 and window.chance.max() > 0.8
