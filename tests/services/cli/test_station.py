import os
import re
import time
from dataclasses import replace

import cv2
import numpy as np
import pytest

from burnish.calibration.pattern import DotShape
from burnish.calibration.store import read_calibration
from burnish.config.camera import Disturbance
from burnish.config.cell import read_cell
from burnish.messages.base import Result
from burnish.messages.frames import Capture, Captured, Frame
from burnish.messages.jobs import ControlJob, StartJob
from burnish.sim.scenes import open_scene
from burnish.sim.station import calibrate_simulated_camera, prepare_simulated_station
from burnish.sim.world import World
from burnish_services.in_process import running
from burnish_services.job_runner.operating import run_part
from tools.testbed.cells import CellProcesses, format_directory_cell, read_results, write_cell
from tools.testbed.stations import SyntheticCamera

CAMERA = SyntheticCamera((400, 300), mm_per_px=0.07)
SIMULATED_CELL = """
name = "test"
[services]
recorder = 1
simulator = 1
camera-capture = 1
job-runner = 1
[recipes.calibrate]
kind = "station"
camera = "top"
action = "calibrate"
[recipes.check]
kind = "station"
camera = "top"
[cameras.top]
kind = "simulated"
size_px = [320, 240]
mm_per_px = 0.008
"""


@pytest.fixture
def save_target(tmp_path, monkeypatch):
    """Work in a directory with `card.png`. The function saves a new `target.png` there."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    cv2.imwrite("card.png", CAMERA.capture_card(random))

    def write_target_image(**changes):
        cv2.imwrite("target.png", replace(CAMERA, **changes).capture_target(random))

    write_target_image()
    return write_target_image


@pytest.mark.accuracy
def test_generated_target_has_its_true_size(burnish, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "target.pdf", "target.png":
        assert burnish("station", "target", name, "--field-mm", "32x24").status == 0
    page = re.search(rb"MediaBox \[ 0 0 (\S+) (\S+)", (tmp_path / "target.pdf").read_bytes())
    assert [float(points) / 72 * 25.4 for points in page.groups()] == pytest.approx([297, 210])
    sheet = cv2.imread("target.png", cv2.IMREAD_GRAYSCALE)
    assert sheet.shape == (2100, 2970)
    view = cv2.GaussianBlur(12 + 0.8 * sheet[300:540, 300:620], (0, 0), 1)
    cv2.imwrite("view.png", view.astype(np.uint8))
    cv2.imwrite("card.png", np.full((240, 320), 46, np.uint8))
    images = "--card", "card.png", "--target", "view.png"
    assert burnish("station", "calibrate", *images, "--out", "top.json").status == 0
    assert read_calibration("top.json").mm_per_px == pytest.approx(0.1, rel=0.001)
    assert "not a target" in burnish("station", "target", "view.png", "--field-mm", "32").err


@pytest.mark.accuracy
def test_files_are_calibrated_and_checked_without_a_cell(burnish, save_target, tmp_path):
    images = "--card", "card.png", "--target", "target.png"
    completed = burnish(
        "station", "calibrate", *images, "--out", "top.json", "--json", "--plot=a.png"
    )
    assert completed.rows[0]["calibration"] == read_calibration("top.json").id
    check = "station", "check", "--calibration", "top.json", "--target", "target.png"
    assert burnish(*check).status == 0
    save_target(mm_per_px=0.07 * 1.03)
    completed = burnish(*check, "--json", "--plot", "b.png")
    assert (completed.status, completed.rows[0]["reason_code"]) == (1, "station_check_failed")
    assert completed.rows[0]["changes"]["mm_per_px"] == pytest.approx(0.03, abs=0.003)
    assert all(cv2.imread(name).std() > 10 for name in ("a.png", "b.png"))
    (tmp_path / "other.json").write_text("{}")
    assert "not a calibration" in burnish("station", "calibrate", *images, "--out=other.json").err


def test_microscope_is_calibrated_and_checked_on_a_grid(burnish, save_target, tmp_path):
    write_cell(tmp_path, format_directory_cell({}))
    microscope = {"mm_per_px": 0.002, "pitch_mm": 0.125, "grid": DotShape(0.25, is_round=True)}
    cv2.imwrite("white.png", CAMERA.capture_card(np.random.default_rng(1), 0.85))
    save_target(**microscope)
    command = "station", "calibrate", "--card=card.png", "--target=target.png", "--json"
    assert "needs --grid-pitch-mm" in burnish(*command, "--white=white.png").err
    assert "specify --white" in burnish(*command, "--grid-pitch-mm=0.125").err
    (row,) = burnish(*command, "--white=white.png", "--grid-pitch-mm=0.125").rows
    assert row["mm_per_px"] == pytest.approx(0.002, rel=0.004)
    for changes, expected_status in ({}, 0), ({"mm_per_px": 0.00206}, 1):
        save_target(**microscope | changes)
        assert burnish("station", "check", "--target=target.png").status == expected_status


def test_directory_camera_is_calibrated_from_files(burnish, save_target, tmp_path):
    cell = read_cell(write_cell(tmp_path, format_directory_cell({})))

    def get_check():
        return burnish("station", "status", "--json").rows[0]["check"]

    def run_check(name="target.png"):
        return burnish("station", "check", "--target", name, "--by", "Checker")

    assert get_check() is None and "no calibration" in run_check().err
    burnish(
        "station", "calibrate", "--card", "card.png", "--target", "target.png", "--by", "Setter"
    )
    assert get_check() == "valid"
    assert run_check("card.png").status == 1 and get_check() == "valid"  # An older file.
    os.utime("card.png")
    assert run_check("card.png").status == 1 and get_check() == "failed"
    rows = burnish("check", "cell.toml", "--json").rows
    assert [row["ok"] for row in rows if row["check"] == "station top"] == [False]
    os.utime("target.png")
    assert "already used" in run_check().err and get_check() == "failed"
    save_target()
    assert run_check().status == 0 and get_check() == "valid"
    results = read_results(cell, kind="station")
    assert [(result.action, result.by, bool(result.reason_code)) for result in results] == [
        ("calibrate", "Setter", False),
        ("check", "Checker", True),
        ("check", "Checker", False),
    ]
    assert {(result.part, result.verdict) for result in results} == {(None, None)}


def test_check_age_counts_from_file_mtime(burnish, save_target, tmp_path):
    cell = read_cell(write_cell(tmp_path, format_directory_cell({})))
    os.utime("target.png", (time.time() - 25 * 3600,) * 2)
    burnish("station", "calibrate", "--card", "card.png", "--target", "target.png")
    assert cell.open_station("top").get_status().check == "expired"


@pytest.mark.integration
def test_failed_check_job_blocks_passes(tmp_path):
    cell = read_cell(write_cell(tmp_path, SIMULATED_CELL))

    def run_job(client, recipe):
        def confirm_placement(state):
            if state.stage == "waiting":
                client.send_command(ControlJob(action="confirm"))

        return run_part(client, StartJob(recipe=recipe, part="top", by="Setter"), confirm_placement)

    def record_passing_result(client):
        with client.subscribe_to(Frame) as frames:
            client.send_command(Capture(camera="top"), Captured, timeout_s=30)
            result = Result.answering(frames.get(30), verdict="pass")
        client.record(result)
        return result.station_check, result.verdict

    with running(cell) as client:
        job_result = run_job(client, "calibrate")
        assert (job_result.ending, job_result.verdict) == ("finished", None)
        assert job_result.values["mm_per_px"] == pytest.approx(0.008, rel=0.002)
        assert record_passing_result(client) == ("valid", "pass")
        client.services["simulator"].views["top"].disturbance = Disturbance(zoom=1.03)
        job_result = run_job(client, "check")
        assert (job_result.verdict, job_result.reason_code) == (None, "station_check_failed")
        client.services["simulator"].views["top"].disturbance = Disturbance(exposure=2)
        job_result = run_job(client, "calibrate")
        assert (job_result.verdict, job_result.reason_code) == (None, "overexposed")
    with running(cell) as client:
        assert record_passing_result(client) == ("failed", "measure")
        assert run_job(client, "check").ending == "finished"
        assert record_passing_result(client) == ("valid", "pass")
    assert [result.by for result in read_results(cell, kind="station")] == ["Setter"] * 4


def test_command_uses_the_camera_of_a_running_cell(burnish, tmp_path, broker):
    path = write_cell(tmp_path, SIMULATED_CELL.replace("job-runner = 1", ""), broker)
    assert burnish("station", "calibrate", path).status == 0
    with CellProcesses(path):
        completed = burnish("station", "check", path, "--json")
    assert completed.rows[0]["passed"], completed.err
    calibration, check = read_results(read_cell(path), kind="station")
    assert calibration.target_hash != check.target_hash


def test_real_camera_disregards_a_simulated_calibration(tmp_path):
    calibrate_simulated_camera(read_cell(write_cell(tmp_path, SIMULATED_CELL)), "top")
    status = (
        read_cell(write_cell(tmp_path, format_directory_cell({}))).open_station("top").get_status()
    )
    assert (status.check, status.calibration_id) == (None, None)


def test_reopened_demo_renews_its_check_and_keeps_its_calibration(tmp_path):
    cell = read_cell(write_cell(tmp_path, SIMULATED_CELL))
    calibration, station = prepare_simulated_station(cell, "top"), cell.open_station("top")
    station.save_check(calibration.id, "demo", None, calibration.measured_at.replace(year=2020))
    assert station.get_status().check == "expired"
    assert prepare_simulated_station(cell, "top").id == calibration.id
    assert station.get_status().check == "valid"


def test_disturbance_applies_to_parts_and_references(tmp_path):
    def render_levels(text):
        cell = read_cell(write_cell(tmp_path, text))
        view = open_scene(World(), cell, cell.cameras["top"])
        return np.array([view.render_frame("A")[0], view.render_reference("card")]) / 255

    disturbed = render_levels(SIMULATED_CELL + "disturbance = { gamma = 0.8, exposure = 0.9 }")
    expected = (0.9 * render_levels(SIMULATED_CELL)) ** 0.8
    np.testing.assert_allclose(disturbed, expected, atol=0.5001 / 255)
