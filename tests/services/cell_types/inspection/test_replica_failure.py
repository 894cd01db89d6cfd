"""Real images pass through processes, Mosquitto and InfluxDB while replicas are killed."""

import pytest

from burnish.errors import BurnishError
from burnish.storage.influx import InfluxClient
from tools.testbed.cells import (
    CellProcesses,
    format_directory_cell,
    read_results,
    wait_until,
    write_cell,
)

pytestmark = pytest.mark.integration

SERVICES = {"feature-extractor": 2, "roughness-inference": 2}


def query_readings(cell):
    try:
        return InfluxClient(cell).run_query("SELECT part, ra_um FROM roughness")
    except BurnishError:
        return []


def test_every_image_is_stored_once_despite_killed_replicas(
    burnish, data, tmp_path, broker, influxd
):
    images = sorted((data / "roughness" / "images").iterdir())
    model = tmp_path / "model.burnish"
    options = ["--features", "multiscale,pairs", "--out", model]
    training = burnish("roughness", "train", data / "roughness" / "labels.csv", *options)
    assert training.status == 0, training.err
    predictions = burnish("roughness", "predict", model, *images, "--json").rows
    expected = {image.name: row["ra_um"] for image, row in zip(images, predictions, strict=True)}

    cell_toml = format_directory_cell(SERVICES, folder=images[0].parent, play="once", rate_hz=12)
    path = write_cell(tmp_path, cell_toml + '[roughness]\nmodel = "model.burnish"', broker, influxd)
    with CellProcesses(path, excluded_services=["camera-capture"]) as processes:
        cell = processes.cell
        processes.start("camera-capture")
        wait_until(lambda: len(read_results(cell, kind="roughness")) >= len(images) // 2)
        processes.kill("feature-extractor")
        processes.kill("roughness-inference")
        assert len(read_results(cell, kind="roughness")) < len(images)
        wait_until(lambda: len(query_readings(cell)) >= len(images))
        assert processes.stop("camera-capture") == 0

    rows = query_readings(cell)
    assert len(rows) == len(read_results(cell, kind="roughness")) == len(images)
    assert {row["part"]: row["ra_um"] for row in rows} == pytest.approx(expected, rel=1e-9)
    assert not read_results(cell, kind="gap") and not read_results(cell, kind="refusal")
