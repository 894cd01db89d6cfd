"""A part passes only on the evidence in the journal, even if its images are lost."""

import math
import os
import shutil
import time
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from burnish.config.cell import read_cell
from burnish.errors import BurnishError
from burnish.messages.base import Result
from burnish.messages.frames import Capture, Captured, Frame
from burnish.messages.jobs import ControlJob, JobAccepted, JobState, PartFinished, StartJob
from burnish.messages.records import AnyResult, Gap
from burnish.records.backup import back_up, restore
from burnish.storage.journal import Journal
from burnish.storage.key_value_file import KeyValueFile
from burnish_services.cell_types.jobs import JOBS
from burnish_services.in_process import running
from burnish_services.job_runner.job import Outcome
from burnish_services.job_runner.operating import run_part
from burnish_services.job_runner.registry import JobDefinition
from tools.testbed.cells import read_results, wait_until, write_cell

pytestmark = pytest.mark.integration

CELL = """name = "a"
[services]
recorder = 1
camera-capture = 1
job-runner = 1
[recipes.inspect]
kind = "inspection"
camera = "top"
[cameras.top]
kind = "folder"
folder = "images"
"""
JOB_FIELDS = {"recipe": "inspect", "part": "P1"}


def create_cell(directory, camera='play = "loop"', file="good.png"):
    (directory / "images").mkdir(exist_ok=True)
    (directory / "images" / file).write_bytes(cv2.imencode(".png", np.eye(64, dtype=np.uint8))[1])
    return read_cell(write_cell(directory, CELL + camera))


@pytest.fixture
def recipe(monkeypatch):
    module = SimpleNamespace()
    monkeypatch.setitem(JOBS.loaders, "inspection", lambda: JobDefinition(module.run))
    return module


def run_measurement(job, _):
    return Outcome(job.capture_and_measure("top", AnyResult).verdict, "measured")


def create_gap(frame):
    stream, _, number = frame.input_id.rpartition("-")
    return Gap(stream=stream, first=number, last=number, reason="its owner died")


def run_job_with(cell, on_frame):
    with (
        running(cell) as client,
        client.subscribe_to(Frame) as frames,
        client.subscribe_to(PartFinished) as job_results,
    ):
        client.send_command(StartJob(**JOB_FIELDS), JobAccepted, timeout_s=30)
        on_frame(client, frames.get(30))
        return job_results.get(60)


def test_result_after_gap_does_not_pass(tmp_path, recipe):
    def on_frame(client, frame):
        client.record(create_gap(frame))
        client.record(Result.answering(frame, verdict="pass"))

    recipe.run = run_measurement
    job_result = run_job_with(create_cell(tmp_path), on_frame)
    assert job_result.verdict == "refused" and "lost" in job_result.summary


def test_job_recorded_result_after_gap_does_not_pass(tmp_path, recipe):
    def run(job, _):
        frame, _ = job.capture_image("top")
        job.client.record(create_gap(frame))
        job.record_result(Result.answering(frame, verdict="pass"))
        return Outcome("pass", "read")

    recipe.run = run
    job_result = run_job_with(create_cell(tmp_path), lambda *_: None)
    assert job_result.verdict == "refused" and "lost" in job_result.summary


@pytest.mark.parametrize("is_repeated", [False, True])
def test_journal_verdict_overrides_received_verdict(tmp_path, recipe, is_repeated):
    def on_frame(client, frame):
        with Journal(client.cell.state, writable=True) as journal:
            version = client.services["job-runner"].configuration.version
            journal.commit([Result.answering(frame, verdict="fail", configuration=version)])
        if is_repeated:  # A duplicate, from a model that was switched meanwhile.
            client.record(Result.answering(frame, verdict="pass"))

    recipe.run = run_measurement
    assert run_job_with(create_cell(tmp_path), on_frame).verdict == "fail"


def test_unsaved_pass_is_not_published(tmp_path, recipe, monkeypatch):
    def raise_disk_full(*_):
        raise BurnishError("No space left on device")

    def run(*_):
        monkeypatch.setattr(KeyValueFile, "write_value", raise_disk_full)
        return Outcome("pass", "fine")

    recipe.run = run
    with running(create_cell(tmp_path)) as client:
        assert "No space" in run_part(client, StartJob(**JOB_FIELDS)).refused


def test_backup_of_a_running_job_restores_as_interrupted(tmp_path, recipe):
    recipe.run = lambda job, _: job.wait_for_operator("Turn the part over.")
    with running(cell := create_cell(tmp_path)) as client:
        client.send_command(StartJob(**JOB_FIELDS), timeout_s=30)
        back_up(cell.source.path, tmp_path / "backup.zip")
    shutil.rmtree(cell.state)
    restore(tmp_path / "backup.zip", cell.source.path)
    assert len(list(cell.state.glob("jobs/*.json"))) == 1
    with running(cell):
        (job_result,) = wait_until(lambda: read_results(cell, kind="part"))
    assert (job_result.part, job_result.ending) == ("P1", "interrupted")
    assert not list(cell.state.glob("jobs/*"))


def test_unserialisable_outcome_faults_job(tmp_path, recipe):
    recipe.run = lambda *_: Outcome("pass", "fine", {"ra_um": math.nan})
    with running(create_cell(tmp_path)) as client:
        assert run_part(client, StartJob(**JOB_FIELDS)).ending == "faulted"


def test_confirm_is_refused_while_job_awaits_action(tmp_path, recipe):
    recipe.run = lambda job, _: job.wait_for_operator("Arm the laser.", time.sleep)
    with running(create_cell(tmp_path)) as client, client.subscribe_to(JobState) as states:
        client.send_command(StartJob(**JOB_FIELDS), timeout_s=30)
        states.get(30, lambda state: state.stage == "waiting")
        with pytest.raises(BurnishError, match="Arm the laser"):
            client.send_command(ControlJob(action="confirm"), timeout_s=30)


def test_triggered_file_is_gap_after_camera_stops(tmp_path):
    cell = create_cell(tmp_path, 'play = "once"')
    with running(cell) as client:
        client.send_command(Capture(camera="top"), Captured, timeout_s=30)
    with running(cell):
        assert wait_until(lambda: read_results(cell, kind="gap"))[0].count == 1


def test_undecodable_filename_does_not_stop_camera(tmp_path):
    camera = 'play = "once"\nrate_hz = 100'
    create_cell(tmp_path, camera, os.fsdecode(b"Pr\xfcfteil.png"))
    with running(create_cell(tmp_path, camera)) as client, client.subscribe_to(Frame) as frames:
        assert frames.get(30, lambda frame: frame.file == "Pr?fteil.png")
        assert frames.get(30, lambda frame: frame.file == "good.png")
