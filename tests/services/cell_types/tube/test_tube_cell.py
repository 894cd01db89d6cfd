"""The service and the tube job, in a running cell."""

import numpy as np
import pytest
from pydantic import ValidationError

from burnish.config.cell import read_cell
from burnish.errors import BurnishError
from burnish.kinds.replay import ReplayInputs, find_differences
from burnish.kinds.section import KIND
from burnish.messages.jobs import ControlJob, StartJob
from burnish.messages.machine import Jog
from burnish.profile.bend import Bend
from burnish.runtime.profiles import sending_profiles
from burnish.sim.tube import scan
from burnish_services.cell_types.tube import job
from burnish_services.clients.machine import move_gantry
from burnish_services.demo import read_demo_cell_file
from burnish_services.in_process import running
from burnish_services.job_runner.job import Job
from burnish_services.job_runner.operating import run_part
from tests.support.scanner import fit_calibration
from tools.testbed.cells import CellProcesses, read_results, write_cell

DEMO_CELL = read_demo_cell_file("tube")
BATCH_CELL = """
name = "line"
[services]
recorder = 1
profile-cleaner = 1
[recipes.round]
kind = "tube"
max_ellipticity = 0.08
"""


@pytest.fixture
def demo_cell(tmp_path):
    fit_calibration().write(tmp_path / "stripe-calibration.json")
    return lambda cell_text=DEMO_CELL: read_cell(write_cell(tmp_path, cell_text))


@pytest.mark.integration
@pytest.mark.parametrize(
    "cell_text",
    [
        DEMO_CELL,
        DEMO_CELL.replace("heading_deg = 70", "heading_deg = 35\nline_deg = 90")
        .replace("angle_deg = 40", "angle_deg = -70")
        .replace("exposures = 7", "exposures = 1"),
    ],
    ids=["left", "right, more oblique, one exposure"],
)
def test_job_corrects_skew_and_reports_worst_section(demo_cell, cell_text):
    with running(cell := demo_cell(cell_text)) as client:
        job_result = run_part(client, StartJob(recipe="elbow", part="A"))
    sections = read_results(cell, kind="section")
    assert len(sections) == len(cell.recipes["elbow"].bend.list_scan_positions())
    for section in sections:
        assert section.ovality == pytest.approx(section.truth["ovality"], abs=0.005)
        assert len(section.detail["outline"]) > 50
    flattest = max(sections, key=lambda section: section.ovality)
    assert job_result.detail["worst_section"] == flattest.id
    assert job_result.verdict == (
        "pass" if flattest.truth["ovality"] < flattest.max_ovality else "fail"
    )


@pytest.mark.integration
def test_replay_ignores_fields_that_version_0_1_did_not_record(demo_cell):
    cell = demo_cell(DEMO_CELL.replace("exposures = 7", "exposures = 1"))
    with running(cell) as client:
        run_part(client, StartJob(recipe="elbow", part="A"))
    current = read_results(cell, kind="section")[0].model_dump(mode="json", exclude_none=True)
    released = {name: value for name, value in current.items() if "_diameter_" not in name}
    for result, is_compared in (current, True), (released, False):
        fields = KIND.recompute(ReplayInputs(cell), result)
        assert ("max_diameter_low_mm" in fields) == is_compared
        del fields["detail"]
        assert not find_differences(result, fields)


@pytest.mark.integration
def test_missing_calibration_refuses_part(demo_cell, tmp_path):
    cell = demo_cell()
    (tmp_path / "stripe-calibration.json").unlink()
    with running(cell) as client:
        job_result = run_part(client, StartJob(recipe="elbow", part="A"))
    assert job_result.verdict == "refused"
    assert "stripe-calibration.json" in job_result.summary


def test_recipe_check_plots_bend_and_rejects_bad_geometry(demo_cell, tmp_path):
    cell = demo_cell()
    assert "12 sections" in job.check_job(cell, cell.recipes["elbow"], tmp_path / "bend.png")
    assert (tmp_path / "bend.png").stat().st_size
    cell = demo_cell(DEMO_CELL.replace("[100, 100]", "[100, 480]"))
    with pytest.raises(BurnishError, match="travel_mm"):
        job.check_job(cell, cell.recipes["elbow"], None)
    with pytest.raises(ValidationError, match="skewed by 90°"):
        Bend(start_mm=(0, 0), radius_mm=50, angle_deg=90)


@pytest.mark.integration
def test_batches_are_recorded_once_after_service_restart(tmp_path, broker):
    scans = [
        scan(seed, points=400, ellipticity=0.2 * (seed % 2), max_run_length=10)
        for seed in range(600)
    ]
    x, z = np.float32([(profile.x_mm, profile.z_mm) for profile in scans]).transpose(1, 0, 2)
    z[0] = -32.768
    with CellProcesses(write_cell(tmp_path, BATCH_CELL, broker)) as cell:
        cell.kill("profile-cleaner")
        with sending_profiles(cell.client, timeout_s=180) as sender:
            assert len(sender.send(x, z, range(600), part="coil", recipe="round")) == 2
            cell.start("profile-cleaner")
    sections = sorted(read_results(cell.cell, kind="section"), key=lambda section: section.along_mm)
    assert "invalid" in sections[0].refused
    assert [section.along_mm for section in sections] == list(range(600))
    assert {section.verdict for section in sections[1::2]} == {"fail"}
    # At 400 points, an outlier run can be wide enough to hide a dent.
    blocked = [section for section in sections[2::2] if section.verdict != "pass"]
    assert len(blocked) <= 15
    assert all(section.reason_code == "discarded_points" for section in blocked)


@pytest.mark.integration
def test_invalid_batch_does_not_stop_service(tmp_path):
    profile = scan(1)
    with running(cell := read_cell(write_cell(tmp_path, BATCH_CELL))) as client:
        with sending_profiles(client) as sender:
            sender.send(profile.x_mm, profile.z_mm, recipe="unknown")
            sender.send(profile.x_mm, profile.z_mm)
            with pytest.raises(BurnishError, match="cannot be broadcast"):
                sender.send(profile.x_mm[1:], profile.z_mm)
        assert "Unknown recipe" in read_results(cell, kind="refusal")[0].refused
        assert [section.verdict for section in read_results(cell, kind="section")] == ["measure"]


@pytest.mark.integration
def test_batch_in_progress_at_stop_is_not_refused(tmp_path, monkeypatch):
    profile = scan(1)
    with running(cell := read_cell(write_cell(tmp_path, BATCH_CELL))) as client:
        service = client.services["profile-cleaner"]
        fetch_array = service.arrays.fetch

        def fetch_during_stop(reference):
            service.stop()
            return fetch_array(reference)

        monkeypatch.setattr(service.arrays, "fetch", fetch_during_stop)
        with sending_profiles(client) as sender:
            sender.send(profile.x_mm, profile.z_mm)
    assert not read_results(cell, kind="refusal")
    assert len(read_results(cell, kind="section")) == 1


@pytest.mark.integration
def test_jog_between_move_and_capture_refuses_part(demo_cell, monkeypatch):
    measure = Job.capture_and_measure

    def measure_after_pause(job, *arguments, **fields):
        job.pause_requested.set()
        return measure(job, *arguments, **fields)

    def jog_when_paused(state):
        if state.stage == "paused":
            move_gantry(client, Jog(dy_mm=3))
            client.send_command(ControlJob(action="resume"))

    monkeypatch.setattr(Job, "capture_and_measure", measure_after_pause)
    with running(demo_cell()) as client:
        job_result = run_part(client, StartJob(recipe="elbow", part="A"), jog_when_paused)
    assert (job_result.verdict, job_result.reason_code) == ("refused", "machine_fault")
