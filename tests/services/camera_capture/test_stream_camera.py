"""A cell whose camera sends an inter-coded stream."""

import numpy as np
import pytest

from burnish.calibration.pattern import DotShape
from burnish.config.cell import read_cell
from burnish.messages.base import Result
from burnish.messages.frames import Capture, Captured, Frame, ReferenceCaptured
from burnish.messages.jobs import ControlJob, JobAccepted, PartFinished, StartJob
from burnish.messages.records import AnyResult
from burnish.storage.journal import Journal
from burnish.storage.queries import require_status
from burnish_services.camera_capture import CameraCapture
from burnish_services.cell_types.jobs import JOBS
from burnish_services.in_process import running
from burnish_services.job_runner.job import Outcome
from burnish_services.job_runner.operating import run_part
from burnish_services.job_runner.registry import JobDefinition
from tools.testbed.cells import wait_until, write_cell
from tools.testbed.stations import SyntheticCamera
from tools.testbed.streams import create_surface, mock_scenes

pytestmark = pytest.mark.integration

CELL = """name = "a"
[services]
recorder = 1
camera-capture = 1
job-runner = 1
[recipes.inspect]
kind = "inspection"
camera = "top"
[recipes.calibrate]
kind = "station"
camera = "top"
action = "calibrate"
grid_pitch_mm = 0.125
[recipes.check]
kind = "station"
camera = "top"
[cameras.top]
kind = "opencv"
source = "rtsp://camera"
latency_s = 0
timeout_s = 60
"""


@pytest.fixture
def cell(tmp_path):
    return read_cell(write_cell(tmp_path, CELL))


def test_check_reports_the_size_and_the_restriction_of_a_still_stream(cell, monkeypatch):
    mock_scenes(monkeypatch, create_surface(0))
    (line,) = CameraCapture.run_checks(cell)
    assert "320x240" in line and "needs a change of the scene" in line


def test_pass_on_a_stale_image_is_revoked_by_the_next_part(cell, monkeypatch):
    def run_job(job, _):
        return Outcome(job.capture_and_measure("top", AnyResult).verdict, "measured")

    def read_status():
        with Journal(cell.state) as journal:
            return require_status(journal.parts.get_history("A"))

    monkeypatch.setitem(JOBS.loaders, "inspection", lambda: JobDefinition(run_job))
    scenes = mock_scenes(monkeypatch, create_surface(0))
    with (
        running(cell) as client,
        client.subscribe_to(Frame) as frames,
        client.subscribe_to(PartFinished) as job_results,
    ):
        client.send_command(
            Capture(camera="top", reference="card"), ReferenceCaptured, timeout_s=30
        )
        scenes.append(create_surface(1))  # The sensor freezes on an uninspected part.
        client.send_command(StartJob(recipe="inspect", part="A"), JobAccepted, timeout_s=30)
        version = client.services["job-runner"].configuration.version
        client.record(Result.answering(frames.get(30), verdict="pass", configuration=version))
        job_result = job_results.get(30)
        assert job_result.verdict == "pass", job_result.summary
        client.send_command(Capture(camera="top", part="B"), Captured, timeout_s=30)
        wait_until(lambda: "may have frozen" in read_status().summary)
    assert read_status().status == "refused"


def test_station_jobs_calibrate_and_check_on_a_grid(cell, monkeypatch):
    rng = np.random.default_rng(0)
    camera = SyntheticCamera((320, 240), 0.002, 0.125, grid=DotShape(0.25, is_round=True))
    images = {
        "grey card": camera.capture_card(rng),
        "white card": camera.capture_card(rng, 0.85),
        "target": camera.capture_target(rng),
    }
    scenes = mock_scenes(monkeypatch, images["target"])

    def position_reference(state):
        if state.stage == "waiting":
            scenes.extend(image for label, image in images.items() if label in state.step)
            client.send_command(ControlJob(action="confirm"))

    with running(cell) as client:
        for recipe in "calibrate", "check":
            result = run_part(client, StartJob(recipe=recipe, part="top"), position_reference)
            assert (result.ending, result.reason_code) == ("finished", None), result.summary
    assert cell.open_station("top").get_calibration().mm_per_px == pytest.approx(0.002, rel=0.004)
