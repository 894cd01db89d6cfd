import shutil

import pandas as pd
import pytest

from burnish.config.cell import read_cell
from burnish.errors import BurnishError
from burnish.messages import spray as messages
from burnish.records.gauging import gauge_reading
from burnish.runtime.client import connected
from burnish.sim.booth import Booth
from burnish.spray import ProcessRegressor
from burnish.spray.training import train
from burnish_services.cell_types.spray import demo
from burnish_services.clients.spray import announce_run
from burnish_services.demo import read_demo_cell_file
from burnish_services.in_process import running
from burnish_services.spray_predictor import SprayPredictor
from tools.testbed.cells import CellProcesses, read_results, wait_until, write_cell

pytestmark = pytest.mark.integration


@pytest.fixture
def cell_directory(tmp_path, spray_model_path):
    shutil.copy(spray_model_path, tmp_path)
    return tmp_path


@pytest.fixture
def client(cell_directory):
    with running(read_cell(write_cell(cell_directory, read_demo_cell_file("spray")))) as client:
        yield client


def create_run(part, settings):
    return messages.SprayRun(input_id=part, part=part, recipe="topcoat", settings=settings)


def send_request(client, request, reply):
    return client.send_command(request, reply, timeout_s=60)


def test_describe_predict_recommend_and_window_requests(client, spray_model, spray_settings):
    described = send_request(client, messages.DescribeSpray(), messages.SprayDescribed)
    assert (described.inputs[0].low, described.inputs[0].high) == (180, 280)
    assert described.recipes == {"topcoat": {"thickness_um": (55, 65), "ra_um": (None, 0.9)}}

    request = messages.PredictSpray(
        settings=spray_settings, recipe="topcoat", limits={"ra": (None, 0.5)}
    )
    reply = send_request(client, request, messages.SprayPredicted)
    assert (reply.verdict, reply.model) == ("fail", spray_model.hash) and reply.chance < 0.01
    assert (
        reply.predicted["ra_um"].value
        == spray_model.predict(spray_settings).predicted["ra_um"].value
    )

    request = messages.RecommendSpray(recipe="topcoat", fixed={"height": 170})
    chosen = send_request(client, request, messages.SprayRecommended).choice.settings
    assert (chosen["speed"], chosen["height_mm"]) == (280, 170)

    request = messages.MapSprayWindow(recipe="topcoat", around=chosen, across=["speed"], points=9)
    window = send_request(client, request, messages.SprayWindow)
    assert (window.x_name, len(window.y), len(window.chance[0])) == ("speed", 9, 9)
    assert read_results(client.cell, kind="spray") == []


def test_run_is_recorded_exactly_once(client, spray_settings):
    for _ in range(2):
        assert announce_run(client, create_run("good", spray_settings), 60).verdict == "pass"
    far = announce_run(client, create_run("far", spray_settings | {"speed": 400}), 60)
    assert (far.verdict, far.predicted, far.settings["speed"]) == ("refused", None, 400)
    with pytest.raises(BurnishError, match="no value is given"):
        announce_run(client, create_run("short", {"speed": 200}), 60)
    assert [record.part for record in read_results(client.cell, kind="spray")] == ["good", "far"]
    assert [record.part for record in read_results(client.cell, kind="refusal")] == ["short"]


def test_a_result_has_the_lot_and_a_reason_code(client, spray_settings):
    run = create_run("far", spray_settings | {"speed": 400}).model_copy(update={"lot": "L7"})
    judged = announce_run(client, run, 60)
    assert (judged.lot, judged.reason_code) == ("L7", "out_of_range")
    assert read_results(client.cell, part="far")[0].lot == "L7"


def test_model_file_is_reloaded_and_missing_file_refuses(client, cell_directory, spray_settings):
    new = train(Booth(1).trials(8), simulated=True).save(cell_directory / "spray.burnish")
    assert announce_run(client, create_run("a", spray_settings), 60).model == new.hash
    (cell_directory / "spray.burnish").unlink()
    with pytest.raises(BurnishError, match="cannot open the model"):
        announce_run(client, create_run("b", spray_settings), 60)
    assert "cannot open" in client.services["spray-predictor"].problem


def test_a_clogging_nozzle_raises_a_drift_warning(client, spray_settings):
    booth = Booth(clogging=0.1)
    for number in range(12):
        part, run_settings = f"panel-{number}", spray_settings | {"speed": 200 + 5 * number}
        announce_run(client, create_run(part, run_settings), 60)
        film = float(booth.simulate_readings(run_settings)["thickness_um"])
        client.record(gauge_reading(client.cell, part, film, "thickness", by="test"), timeout_s=60)
    wait_until(lambda: any(record.drifting for record in read_results(client.cell, kind="drift")))


def test_check_rejects_a_simulated_model_in_a_real_cell_and_an_unknown_target(cell_directory):
    def run_probe(old, new):
        cell = read_cell(write_cell(cell_directory, read_demo_cell_file("spray").replace(old, new)))
        return list(SprayPredictor.run_checks(cell))

    assert "feasible settings exist" in run_probe("", "")[1]
    with pytest.raises(BurnishError, match="this cell is real"):
        run_probe("simulator = 1", "")
    with pytest.raises(BurnishError, match=r'recipes.topcoat: "gloss"'):
        run_probe("limits.ra", "limits.gloss")


def test_demo_passes_only_recommended_settings(client):
    rows = list(demo.run_parts(client, [f"spray-{number}" for number in range(1, 7)]))
    assert [row["verdict"] for row in rows[:3] + rows[4:]] == ["pass"] * 3 + ["fail", "refused"]
    assert all(55 < row["true_thickness_um"] < 65 for row in rows if row["verdict"] == "pass")
    assert len(read_results(client.cell, kind="gauge")) == 10


def test_a_run_is_announced_from_the_command_line_over_mqtt(
    burnish, cell_directory, broker, spray_settings
):
    path = write_cell(cell_directory, read_demo_cell_file("spray"), broker)
    pairs = [f"{name}={value}" for name, value in spray_settings.items()]
    with CellProcesses(path, excluded_services=["simulator"]) as cell:
        reply = burnish("spray", "announce", path, "p1", *pairs, "--recipe", "topcoat", "--json")
        assert reply.rows[0]["verdict"] == "pass"
        assert read_results(cell.cell, part="p1")[0].settings == spray_settings


def test_a_reused_input_id_is_refused_over_mqtt(cell_directory, broker, spray_settings):
    path = write_cell(cell_directory, read_demo_cell_file("spray"), broker)
    run = create_run("p1", spray_settings)
    with (
        CellProcesses(path, excluded_services=["simulator"]) as cell,
        connected(cell.cell) as client,
    ):
        for _ in range(2):
            assert announce_run(client, run, 60).verdict == "pass"
        for changes in (
            {"part": "p2"},
            {"settings": {name: value + 1.0 for name, value in spray_settings.items()}},
        ):
            with pytest.raises(BurnishError, match="already used") as raised:
                announce_run(client, run.model_copy(update=changes), 60)
            assert raised.value.code == "duplicate_id"
        assert [record.settings for record in read_results(cell.cell, kind="spray")] == [
            spray_settings
        ]


def test_service_loads_model_saved_by_process_regressor(client, cell_directory, spray_settings):
    booth = Booth(1)
    X = pd.DataFrame(booth.sample_settings(30))
    y = pd.DataFrame(booth.simulate_readings(dict(X.items())))
    regressor = ProcessRegressor("ridge", simulated=True).fit(X, y)
    model = regressor.save(cell_directory / "spray.burnish")
    result = announce_run(client, create_run("a", spray_settings), 60)
    assert result.model == model.hash
    expected = regressor.predict(pd.DataFrame([spray_settings]))[0, 0]
    assert result.predicted["thickness_um"].value == pytest.approx(expected)
