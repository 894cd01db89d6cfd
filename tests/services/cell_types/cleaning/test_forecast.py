"""The time left that a job states once it has seen the part."""

import pytest

from tools.testbed.ideal_cleaning_cell import create_ideal_cell


@pytest.mark.accuracy
def test_estimate_before_emission_follows_the_surveyed_rust(tmp_path):
    cell = create_ideal_cell(tmp_path, {"size_mm = [40, 30]": "size_mm = [70, 40]"})

    def set_light_rust(plate):
        plate.rust_um[:] = 4

    outcome = cell.run_part("rusty-plate", "A", set_light_rust)
    steps = [step for step, *_ in cell.remaining]
    assert not any(step.startswith("clean") for step in steps[: steps.index("plan the passes")])
    total_s = cell.cycle.total_s
    error_s = abs(cell.get_stated_total_s("plan the passes") - total_s)
    assert error_s < 0.15 * total_s
    assert error_s < abs(outcome.values["estimated_cycle_s"] - total_s)
