"""Fixtures for the cleaning tests. Imports are local because every test run loads this plugin."""

import pytest


@pytest.fixture(scope="session")
def coupon(compute_once):
    from burnish.sim.bench import simulate_coupon_trials

    return compute_once("coupon", lambda: simulate_coupon_trials(seed=7))


@pytest.fixture
def create_cleaning_cell(tmp_path, coupon):
    from burnish.cleaning.trials import write_trials
    from burnish.config.cell import read_cell
    from burnish.sim.station import calibrate_simulated_camera
    from burnish_services.cell_types.cleaning.trial_store import get_trials_path
    from tests.support.cleaning_cell import WITHOUT_RA, build_cell_text
    from tools.testbed.cells import write_cell

    def create_cell(changes=(), extra_text="", trials=coupon, is_calibrated=True):
        cell = read_cell(
            write_cell(tmp_path, build_cell_text(WITHOUT_RA | dict(changes), extra_text))
        )
        if is_calibrated:
            calibrate_simulated_camera(cell, "plate")
        if trials:
            (path := get_trials_path(cell, "steel", coupon=True)).parent.mkdir(parents=True)
            write_trials(path, trials)
        return cell

    return create_cell


@pytest.fixture
def create_shaped_cell(build_once, tmp_path):
    from burnish.config.cell import read_cell
    from tests.support.shaped_cell import SMALL_CELL
    from tools.testbed.cells import write_cell
    from tools.testbed.ideal_cleaning_cell import create_ideal_cell

    prepared_directory = build_once("shaped", lambda path: create_ideal_cell(path, SMALL_CELL))

    def create_cell(changes=()):
        (prepared_directory / "state").copy(tmp_path / "state")
        text = (prepared_directory / "cell.toml").read_text()
        for old, new in dict(changes).items():
            assert old in text
            text = text.replace(old, new)
        return read_cell(write_cell(tmp_path, text))

    return create_cell
