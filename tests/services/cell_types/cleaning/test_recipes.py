"""What is checked of a cleaning recipe before anything moves."""

import re

import pytest

from burnish.errors import BurnishError
from burnish_services.cell_types.jobs import JOBS


@pytest.mark.parametrize(
    ("changes", "extra_text", "limit"),
    [
        ({"size_mm = [18, 14]": "size_mm = [18, 450]"}, "", "y = 550 mm, outside gantry.travel_mm"),
        ({"size_mm = [18, 14]": "size_mm = [498, 14]"}, "", "run-in or run-out"),
        ({"size_mm = [18, 14]": "size_mm = [18, nan]"}, "", "size_mm"),
        ({"[45, 0]": "[145, 0]"}, "", "a camera stop has x = -40.5"),
        ({"[10, 7.5]": "[0.01, 0.01]"}, "", "the limit is 50,000"),
        ({"[0.3, 1.0]": "[0.001, 1.0]"}, "", "the limit is 0.02"),
        ({}, "energy_mj = [4, 12]", "outside laser.energy_mj"),
        ({}, "speed_mm_s = [100, 1000]", "gantry.max_speed_mm_s"),
        ({}, "pulse_ns = [75]", "laser.pulse_ns"),
        ({}, "energy_mj = [8, 9]\nfrequency_khz = [40, 50]", "320 W, above max_power_w"),
        ({}, "max_ra_um = 3", "[roughness]"),
        ({}, 'finish = "ground"', "[roughness]"),
        ({}, "coupon = true", "needs 24 patches"),
        ({}, 'alignment = "nowhere"', "Unknown recipe 'nowhere'"),
    ],
)
def test_invalid_recipe_error_names_limit(create_cleaning_cell, changes, extra_text, limit):
    with pytest.raises(BurnishError, match=re.escape(limit)):
        JOBS.check_recipe(
            create_cleaning_cell(changes, extra_text, trials=None, is_calibrated=False),
            "rusty-plate",
        )


def test_real_cell_ignores_simulated_trials(create_cleaning_cell):
    simulated = create_cleaning_cell()
    real = simulated.model_copy(update={"services": {}})
    assert "from 64 trials" in JOBS.check_recipe(simulated, "rusty-plate")
    assert "from 0 trials" in JOBS.check_recipe(real, "rusty-plate")
