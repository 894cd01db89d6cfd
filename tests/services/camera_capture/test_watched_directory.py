"""Watched directories in a running cell, from image files to part statuses."""

import os
import time

import pytest

from burnish.config.cell import read_cell
from burnish.errors import BurnishError
from burnish.messages.base import Result, compute_deadline
from burnish.messages.frames import Capture, Captured, Frame, ResynchronizeCamera
from burnish.messages.jobs import JobAccepted, PartFinished, StartJob
from burnish.messages.roughness import RoughnessMeasured
from burnish.reasons import ReasonCode
from burnish.records.decisions import create_rework
from burnish.storage.journal import Journal
from burnish_services.in_process import running
from tests.support.watched_directory import encode_image
from tools.testbed.cells import (
    CellProcesses,
    format_directory_cell,
    read_results,
    wait_until,
    write_cell,
)

pytestmark = pytest.mark.integration

VIEWS = ["front", "back", "left", "right"]
RECIPES = f"""
[recipes.shaft]
kind = "inspection"
camera = "top"
views = {VIEWS}
[recipes.pin]
kind = "inspection"
camera = "top"
"""


@pytest.fixture
def images(tmp_path):
    (tmp_path / "frames").mkdir()
    return tmp_path / "frames"


def get_status(cell, part):
    with Journal(cell.state) as journal:
        return journal.parts.get_status(part)


def record_pass(client, frames, name):
    frame = frames.get(60, lambda frame: frame.file == name)
    client.record(Result.answering(frame, verdict="pass"))


def test_named_files_give_part_statuses_across_crash(tmp_path, images, broker):
    def write_views(part, views):
        for view in views:
            (images / f"L7_shaft_{part}_{view}.png").write_bytes(encode_image(1))

    def record_view_passes(part, views):
        for view in views:
            record_pass(processes.client, frames, f"L7_shaft_{part}_{view}.png")

    cell_toml = format_directory_cell({}, pattern="{lot}_{recipe}_{part}_{view}.png") + RECIPES
    with (
        CellProcesses(write_cell(tmp_path, cell_toml, broker)) as processes,
        processes.client.subscribe_to(Frame) as frames,
    ):
        cell = processes.cell
        write_views("A", VIEWS)
        record_view_passes("A", VIEWS)
        write_views("B", VIEWS[:3])
        record_view_passes("B", VIEWS[:3])
        # The image that is overwritten may have been the bad one.
        write_views("C", [*VIEWS, "right"])
        record_view_passes("C", VIEWS)
        write_views("D", ["front"])
        frames.get(60, lambda frame: frame.part == "D")
        processes.kill("camera-capture")
        (images / "L7_shaft_D_front.png").unlink()
        (images / "L7_shaft_A_front.png").rename(images / "L7_shaft_B_right.png")
        for name in ["L7_bolt_E_front.png", "L7_shaft_F_side.png", "photo.png"]:
            (images / name).write_bytes(encode_image(2))
        processes.start("camera-capture")
        wait_until(lambda: len(read_results(cell, kind="refusal")) == 3)
        wait_until(lambda: len(read_results(cell, kind="gap")) == 2)
        assert not frames.poll_message(0, lambda frame: frame.part == "B" and frame.view == "right")
    statuses = {part: get_status(cell, part) for part in "ABCDEF"}
    assert (statuses["A"].status, statuses["A"].lot, statuses["A"].run_count) == ("pass", "L7", 1)
    assert [(statuses[part].status, statuses[part].reason_code) for part in "BCDEF"] == [
        ("refused", code)
        for code in ["missing_view", "input_lost", "input_lost", "unknown_recipe", "invalid_input"]
    ]


def test_image_from_before_rework_does_not_pass(tmp_path, images):
    cell_toml = format_directory_cell({}, pattern="{part}_*.png", recipe="pin") + RECIPES
    cell = read_cell(write_cell(tmp_path, cell_toml))
    with running(cell) as client, client.subscribe_to(Frame) as frames:
        (images / "A_1.png").write_bytes(encode_image(1))
        client.record(Result.answering(frames.get(60), verdict="fail"))
    (images / "A_2.png").write_bytes(encode_image(2))
    os.utime(images / "A_2.png", (0, time.time() + 3600))  # The camera's clock has jumped.
    with Journal(cell.state, writable=True) as journal:
        journal.commit([create_rework(cell, "A", by="inspector", reason="polished")])
    with running(cell) as client, client.subscribe_to(Frame) as frames:
        record_pass(client, frames, "A_2.png")
        assert get_status(cell, "A").status == "refused"
        (images / "A_3.png").write_bytes(encode_image(3))
        record_pass(client, frames, "A_3.png")
        assert get_status(cell, "A").status == "pass"


def test_late_image_is_refused_after_restart(tmp_path, images):
    cell = read_cell(
        write_cell(tmp_path, format_directory_cell({"job-runner": 1}, timeout_s=0.1) + RECIPES)
    )
    with running(cell) as client, pytest.raises(BurnishError, match="no new image"):
        client.send_command(Capture(camera="top", part="A"), Captured, timeout_s=60)
    cell = read_cell(
        write_cell(tmp_path, format_directory_cell({"job-runner": 1}, timeout_s=2) + RECIPES)
    )
    state_path = cell.state / "inputs" / "top.watch"
    with (
        running(cell) as client,
        client.begin_command(Capture(camera="top", part="B"), Captured) as poll,
    ):
        wait_until(lambda: '"B"' in state_path.read_text())
        (images / "late.png").write_bytes(encode_image(1))
        with pytest.raises(BurnishError) as caught:
            poll(60)
        assert caught.value.code == ReasonCode.UNIDENTIFIED_PART
        assert wait_until(lambda: read_results(cell, kind="gap"))[0].count == 1


def test_refused_trigger_leaves_image_overdue(tmp_path, images):
    cell = read_cell(
        write_cell(tmp_path, format_directory_cell({"job-runner": 1}, timeout_s=2) + RECIPES)
    )
    with running(cell) as client:
        service = client.services["camera-capture"]
        # The second command's deadline passes while the first waits.
        client.send(Capture(camera="top", part="A", deadline=compute_deadline(60)))
        client.send(Capture(camera="top", part="B", deadline=compute_deadline(1.9)))
        wait_until(lambda: service.gauges.get("overdue_images") == 2)
    (images / "a.png").write_bytes(encode_image(1))
    with running(cell) as client:
        service = client.services["camera-capture"]
        assert wait_until(lambda: read_results(cell, kind="gap"))[0].part == "A"
        wait_until(lambda: service.gauges.get("overdue_images") == 1)
        client.send_command(ResynchronizeCamera(camera="top", by="Ana"), timeout_s=60)
        wait_until(lambda: service.gauges.get("overdue_images") == 0)


def test_job_passes_with_named_views(tmp_path, images):
    cell_toml = (
        format_directory_cell({"job-runner": 1}, pattern="{part}_{view}.png", timeout_s=8) + RECIPES
    )
    cell = read_cell(write_cell(tmp_path, cell_toml))
    state_path = cell.state / "inputs" / "top.watch"
    with (
        running(cell) as client,
        client.subscribe_to(Frame) as frames,
        client.subscribe_to(PartFinished) as job_results,
    ):
        client.send_command(StartJob(recipe="shaft", part="A"), JobAccepted, timeout_s=60)
        wait_until(lambda: state_path.exists() and '"A"' in state_path.read_text())
        for name in ["B_front", *(f"A_{view}" for view in VIEWS)]:
            (images / f"{name}.png").write_bytes(encode_image(1))
        version = client.services["job-runner"].configuration.version
        for view in VIEWS:
            frame = frames.get(60, lambda frame, view=view: frame.view == view)
            assert frame.file == f"A_{view}.png"
            values = {"ra_um": 1, "low_um": 0.9, "high_um": 1.1, "configuration": version}
            client.record(RoughnessMeasured.answering(frame, verdict="pass", **values))
        assert job_results.get(60).verdict == "pass"
    assert (get_status(cell, "A").status, get_status(cell, "B").status) == ("pass", "refused")
