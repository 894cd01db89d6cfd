from dataclasses import replace

import numpy as np
import pytest

from burnish.cleaning.choosing import Goal, learn
from burnish.cleaning.looks import RustFeatures
from burnish.errors import BurnishError
from burnish.sim.bench import PARAMETER_BOUNDS
from tools.testbed.plate_cleaning import run_campaign

LIGHT, HEAVY = RustFeatures(0.3, 1.4, 0.52), RustFeatures(1.0, 1.9, 0.34)


def test_rate_falls_with_rust_and_confidence(coupon):
    def choose_rate(rust_features, confidence):
        choice = learn(coupon, Goal(confidence=confidence)).choose(rust_features)
        assert choice.clean_probability >= confidence and choice.damage_probability < 0.002
        return choice.settings.rate_mm2_s

    assert choose_rate(LIGHT, 0.8) > choose_rate(HEAVY, 0.8) > choose_rate(HEAVY, 0.95)


def test_choice_stays_within_trial_and_recipe_bounds(coupon):
    gentle = [trial for trial in coupon if trial.settings.energy_mj <= 6]
    allowed = replace(PARAMETER_BOUNDS, speed_mm_s=(40, 90), spacing_mm=(0.5, 0.5))
    chosen = learn(gentle + gentle, allowed=allowed, tile_height_mm=7.5).choose(LIGHT).settings
    assert chosen.energy_mj <= 6 and chosen.speed_mm_s <= 90 and chosen.spacing_mm == 0.5
    with pytest.raises(BurnishError, match="speed_mm_s may be 300 to 400"):
        learn(coupon, allowed=replace(PARAMETER_BOUNDS, speed_mm_s=(300, 400)))


def test_refuses_without_feasible_settings(coupon):
    burnt = [replace(trial, tinted=(0.5, 0.5)) for trial in coupon]
    assert "risks damage" in learn(burnt).choose(HEAVY).refused
    useless = [replace(trial, rust_after=(0.4, 0.4), tinted=(0, 0)) for trial in coupon]
    assert "likely to clean" in learn(useless).choose(HEAVY).refused


def test_failed_passes_lower_the_rate(coupon):
    first = learn(coupon).choose(HEAVY).settings
    failed = replace(coupon[0], before=HEAVY, settings=first, rust_after=(0.3, 0.3), tinted=(0, 0))
    assert learn(coupon + [failed] * 5).choose(HEAVY).settings.rate_mm2_s < first.rate_mm2_s


def test_passes_that_clean_as_predicted_raise_the_rate_moderately(coupon):
    first = learn(coupon).choose(HEAVY).settings
    clean = replace(coupon[0], before=HEAVY, settings=first, rust_after=(0, 0), tinted=(0, 0))
    second = learn(coupon, part_trials=[clean] * 18).choose(HEAVY).settings
    assert first.rate_mm2_s <= second.rate_mm2_s < 1.55 * first.rate_mm2_s


def test_single_contradicted_tint_reading_is_ignored(coupon):
    first = learn(coupon).choose(HEAVY).settings
    clean = replace(coupon[0], before=HEAVY, settings=first, rust_after=(0, 0), tinted=(0, 0))
    trials, tinted = coupon + [clean] * 15, replace(clean, tinted=(0.03, 0.03))

    def choose_energy_mj(trials, part_trials=()):
        return learn(trials, part_trials=part_trials).choose(HEAVY).settings.energy_mj

    energy_mj = choose_energy_mj(trials)
    assert choose_energy_mj([*trials, tinted]) == energy_mj
    assert choose_energy_mj([*trials, tinted, tinted]) < energy_mj
    assert choose_energy_mj(trials, [tinted]) < energy_mj


@pytest.mark.accuracy
def test_auto_beats_random_search_on_new_plates(coupon):
    auto_totals, random_totals = (
        run_campaign(coupon, method, range(900, 906)) for method in ("auto", "random-search")
    )
    assert np.mean(auto_totals.clean) >= 0.95 and auto_totals.damaged == 0
    assert auto_totals.beam_on_s < 0.6 * random_totals.beam_on_s
