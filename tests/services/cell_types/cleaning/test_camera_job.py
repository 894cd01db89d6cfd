"""The camera-to-gantry calibration, in a whole cell with a turned and mirrored camera."""

import io
import json
import time
from contextlib import nullcontext

import pytest

from burnish.cleaning.camera_geometry import get_geometry_path, load_camera_geometry
from burnish.config.camera import Disturbance
from burnish.config.cell import read_cell
from burnish.config.version import read_configuration
from burnish.records.backup import back_up, restore
from burnish_services.cell_types.jobs import JOBS
from burnish_services.cli import camera, main
from burnish_services.in_process import running
from tests.support.cleaning_cell import WITHOUT_RA, build_cell_text, get_world, run_cleaning_job
from tools.testbed.cells import write_cell

pytestmark = pytest.mark.integration

TURNED = {"size_px = [160, 120]": "size_px = [160, 120]\nrotation_deg = 90\nmirrored = true"}


def test_command_stores_geometry_in_version_and_backup(
    create_cleaning_cell, tmp_path, monkeypatch, capsys
):
    cell = create_cleaning_cell(TURNED, trials=None, is_calibrated=False)
    version, cell_file = read_configuration(cell).version, cell.source.path
    command = ["camera", "calibrate", str(cell_file), "--by", "operator-1", "--json"]
    with running(cell) as client:
        monkeypatch.setattr(camera, "connected", lambda _: nullcontext(client))
        monkeypatch.setattr("sys.stdin", io.StringIO("\n\n"))
        assert main(command) == 0, capsys.readouterr().err
        row = json.loads(capsys.readouterr().out)
        geometry = load_camera_geometry(cell.state, "plate")

        client.services["simulator"].views["plate"].disturbance = Disturbance(blur_px=4.5)
        assert main(command) == 1
        assert "focus" in capsys.readouterr().err
        assert main(command) == 1  # Standard input is closed, so the job is aborted.
        assert not get_world(client).lit.intervals

    assert (row["mirrored"], row["by"]) == (True, "operator-1")
    assert row["rotation_deg"] == pytest.approx(90, abs=0.2)
    assert geometry.camera_offset_mm == pytest.approx((45, 0), abs=0.05)
    assert load_camera_geometry(cell.state, "plate") == geometry
    assert read_configuration(cell).version != version

    back_up(cell_file, tmp_path / "backup.zip")
    (tmp_path / "restored").mkdir()
    restore(tmp_path / "backup.zip", tmp_path / "restored" / "cell.toml")
    restored_path = get_geometry_path(tmp_path / "restored" / "state", "plate")
    assert restored_path.read_bytes() == get_geometry_path(cell.state, "plate").read_bytes()


def test_overview_camera_is_found_at_its_own_offset(tmp_path):
    changes = {old: new for old, new in WITHOUT_RA.items() if "size_px" not in new}
    cell = read_cell(write_cell(tmp_path, build_cell_text(changes, has_scan_head=True)))
    with running(cell) as client:
        job_result = run_cleaning_job(client, "overview-to-gantry")
    assert job_result.ending == "finished", job_result.summary
    geometry, expected = load_camera_geometry(cell.state, "overview"), cell.cleaning.overview
    assert geometry.camera_offset_mm == pytest.approx(expected.camera_offset_mm, abs=0.05)
    assert geometry.field_mm == pytest.approx(expected.field_mm, rel=0.002)


def test_door_opened_to_position_mark_repeats_homing_and_prompt(create_cleaning_cell):
    cell, prompts = create_cleaning_cell(TURNED), []

    def cycle_door(state):
        if state.stage != "waiting":
            return
        if not prompts:
            for is_open, expected in (True, "door"), (False, "unhomed"):
                get_world(client).door_open, deadline = is_open, time.monotonic() + 20
                while client.services["gantry-motion"].activity != expected:
                    assert time.monotonic() < deadline
                    time.sleep(0.01)
        prompts.append(state.step)

    with running(cell) as client:
        job_result = run_cleaning_job(client, "camera-to-gantry", cycle_door)
    assert job_result.ending == "finished", job_result.summary
    assert "homed again" in prompts[-1]
    geometry = load_camera_geometry(cell.state, "plate")
    assert geometry.camera_offset_mm == pytest.approx((45, 0), abs=0.05)
    assert JOBS.check_recipe(cell, "rusty-plate")
