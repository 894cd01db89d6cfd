import pytest

from burnish.config.cell import read_cell
from burnish.files.tables import write_table
from burnish.learning.store import ModelStore
from burnish.records.backup import back_up, restore
from burnish.records.replay import replay
from burnish.roughness.model import RoughnessModel
from burnish.sim.station import prepare_simulated_station
from burnish.sim.surface_model import train_simulated
from burnish_services.demo import read_demo_cell_file
from tests.support.demo_cells import run_demo_parts
from tools.testbed.cells import read_results


@pytest.mark.integration
def test_verified_mode_survives_replay_restore_and_retraining(burnish, tmp_path):
    (cell_file := tmp_path / "cell.toml").write_text(read_demo_cell_file("inspection"))
    cell = read_cell(cell_file)
    calibration = prepare_simulated_station(cell, "surface")
    train_simulated(tmp_path / "roughness.burnish", 12, calibration=calibration)
    run_demo_parts("inspection", cell, [f"P{number}" for number in range(8)])
    results = [result for result in read_results(cell, kind="roughness") if not result.refused]
    assert {result.interval_mode for result in results} == {"verified"}
    assert [replayed.outcome for replayed in replay(cell, results[0].part)] == ["same"]

    back_up(cell_file, tmp_path / "backup.zip")
    restore(tmp_path / "backup.zip", restored_file := tmp_path / "restored" / "cell.toml")
    assert [replayed.outcome for replayed in replay(read_cell(restored_file), results[0].part)] == [
        "same"
    ]

    rows = [[result.part, result.truth["ra_um"]] for result in results]
    write_table(tmp_path / "gauge.csv", ["part", "ra_um"], rows)
    assert burnish("gauge", cell_file, tmp_path / "gauge.csv").status == 0
    retraining = burnish("model", "retrain", cell_file, "--all", "--json")
    assert retraining.status == 0, retraining.err
    card = RoughnessModel(ModelStore(cell.state).get_path(retraining.rows[0]["model"])).card
    assert card.calibration == calibration
    assert card.verified
