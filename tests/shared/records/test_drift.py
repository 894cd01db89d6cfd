import subprocess
import sys
from contextlib import closing, suppress

import numpy as np
import pytest

from burnish.config.cell import read_cell
from burnish.config.version import read_file_hash
from burnish.errors import BurnishError
from burnish.learning.brightness import BrightnessTrend
from burnish.messages.jobs import StartJob
from burnish.messages.records import AnyResult
from burnish.messages.roughness import RoughnessMeasured
from burnish.records.drift import DriftMonitor
from burnish.roughness.model import RoughnessModel
from burnish.storage.influx import InfluxClient
from burnish.storage.journal import Journal
from burnish_services.in_process import running
from burnish_services.job_runner.operating import run_part
from tools.testbed.cells import CellProcesses, wait_until, write_cell

pytestmark = pytest.mark.integration


class MonitorHarness:
    def __init__(self, cell):
        self.cell, self.journal = cell, Journal(cell.state, writable=True)
        self.model = read_file_hash(cell.roughness.model)
        trend = RoughnessModel(cell.roughness.model).card.brightness_trend
        self.training_brightness = trend.mean_brightness
        self.restart_monitor()

    def restart_monitor(self):
        self.monitor = DriftMonitor(self.cell, self.journal)

    def create_result(self, brightness_percent=100, novelty=0.4, magnification=1, **fields):
        return RoughnessMeasured(
            **{"model": self.model, "source": "top", "verdict": "pass", **fields},
            brightness=self.training_brightness * brightness_percent / 100,
            novelty=novelty,
            magnification=magnification,
        )

    def add_images(self, brightness_percent, count=None, **fields):
        """Return the warnings after `count` such images, by default one window."""
        count = count or self.cell.drift.pictures
        results = [self.create_result(brightness_percent, **fields) for _ in range(count)]
        self.journal.commit(results)
        self.journal.commit(self.monitor.process_results(results))
        return self.monitor.warnings

    def is_blocked(self, **fields):
        return bool(self.monitor.get_state().find_block(self.create_result(**fields)))


@pytest.fixture
def harness(inspection_cell_file):
    watched = MonitorHarness(read_cell(inspection_cell_file))
    with watched.journal:
        yield watched


def test_brightness_drift_is_detected_across_restarts(harness):
    assert harness.add_images(100) == harness.add_images(93) == []
    harness.restart_monitor()
    assert "top: the images are 14% darker" in harness.add_images(86)[0]
    harness.restart_monitor()
    assert harness.add_images(90)
    assert harness.add_images(99) == []


def test_magnification_drift_is_detected(harness):
    assert harness.add_images(100) == harness.add_images(100, magnification=1.05) == []
    (warning,) = harness.add_images(100, magnification=1.15)
    assert "15% more magnified" in warning


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        ({"magnification": 1.2}, "20% more magnified"),
        ({"brightness_percent": 120}, "brighter than in training"),
    ],
)
def test_shift_before_first_image_is_drift(harness, change, finding):
    (warning,) = harness.add_images(**{"brightness_percent": 100, **change})
    assert finding in warning


def test_brightness_is_normalised_for_roughness():
    ra_um = np.geomspace(1, 8, 20)
    trend = BrightnessTrend.fit(150 / ra_um**0.3, ra_um, specimen_count=20)
    assert trend.normalise_brightness(150, ra_um=1) == pytest.approx(trend.mean_brightness)


def test_window_fills_across_restarts(harness):
    for _ in range(3):
        assert harness.add_images(100, count=10, magnification=1.2) == []
        harness.restart_monitor()
    assert harness.add_images(100, count=10, magnification=1.2)
    harness.restart_monitor()
    assert harness.is_blocked()


def test_warning_blocks_other_recipes_until_their_window_clears(harness):
    harness.add_images(100, magnification=1.2, recipe="first")
    assert harness.is_blocked(recipe="second")
    assert not harness.is_blocked(source="side")
    assert not harness.is_blocked(model="another")
    harness.add_images(100, recipe="second")
    assert harness.is_blocked(recipe="first")
    assert not harness.is_blocked(recipe="second")


def test_gauge_drift_blocks_passes(burnish, inspection_cell_file):
    inspection_cell_file.write_text(
        inspection_cell_file.read_text().replace("max_ra_um = 3.2", "max_ra_um = 90")
    )
    job_fields = {"recipe": "cleaned-steel", "part": "P1"}
    with running(read_cell(inspection_cell_file)) as client:
        assert run_part(client, StartJob(**job_fields)).verdict == "pass"
    for number in range(2, 9):
        burnish("gauge", inspection_cell_file, f"P{number}", 50)
    with (
        running(read_cell(inspection_cell_file)) as client,
        client.subscribe_to(RoughnessMeasured) as readings,
    ):
        wait_until(lambda: client.services["roughness-inference"].drift.warnings)
        job_result, reading = run_part(client, StartJob(**job_fields)), readings.get(1)
    assert (job_result.verdict, job_result.reason_code) == ("measure", "drift")
    assert (reading.verdict, reading.reason_code) == ("measure", "drift")


def test_high_novelty_warns_below_refusal_threshold(harness):
    assert harness.add_images(100) == []
    (warning,) = harness.add_images(100, novelty=0.8)
    assert "nearly out of distribution" in warning


def test_corrected_readings_clear_warning(burnish, inspection_cell_file):
    def list_gauge_flags():
        rows = burnish("model", "drift", inspection_cell_file, "--json").rows
        return [row["drifting"] for row in rows if row["check"] == "gauge"]

    wrong_readings = [
        burnish("gauge", inspection_cell_file, f"P{n}", 99, "--json").rows[0] for n in range(1, 6)
    ]
    assert list_gauge_flags() == [True]
    for reading in wrong_readings:
        burnish("gauge", inspection_cell_file, reading["part"], reading["predicted"] or 1)
    assert list_gauge_flags() == [False]


def test_gauge_drift_is_written_to_influxdb(burnish, spray_cell_file, broker, influxd):
    write_cell(spray_cell_file.parent, spray_cell_file.read_text(), broker, influxd)
    with CellProcesses(spray_cell_file, excluded_services=["simulator", "spray-predictor"]) as cell:
        assert (
            "Drift in Thickness"
            in burnish("gauge", spray_cell_file, spray_cell_file.parent / "gauge.csv").err
        )
        assert cell.wait_for_status(
            "recorder", lambda status: "Thickness" in (status.activity or "")
        )
        with closing(InfluxClient(cell.cell)) as influx:

            def query_alerts():
                with suppress(BurnishError):  # The first write creates the database.
                    return influx.run_query("""SELECT last("active") FROM "drift" """)

            assert wait_until(lambda: any(row["last"] > 0 for row in query_alerts() or ()))


def test_malformed_records_do_not_stop_monitor(harness):
    harness.journal.commit([AnyResult(kind=kind) for kind in ("gauge", "drift", "model")])
    harness.restart_monitor()
    assert harness.add_images(100) == []


def test_monitor_imports_no_heavy_library():
    code = "import sys, burnish.records.drift; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "burnish.records.drift" in loaded
    assert not {"numba", "sklearn", "scipy", "onnxruntime"} & set(loaded.split())
