"""A job runs once, exclusively, with a journal record, and under the current limits."""

from functools import partial

import pytest

from burnish.config.cell import read_cell
from burnish.errors import BurnishError
from burnish.messages.base import Stop
from burnish.messages.jobs import ControlJob, JobAccepted, StartJob
from burnish.messages.machine import Arm, Home, Jog
from burnish_services.clients.machine import move_gantry, stop_cell
from burnish_services.in_process import running
from burnish_services.job_runner.operating import run_part
from tests.support.machine_cell import run_machine_cell, start_job, wait_for_laser_state
from tools.testbed.cells import read_results, wait_until

pytestmark = pytest.mark.integration


def start_until_arming(cell, part="tile"):
    cell.send_command(StartJob(recipe="lines", part=part))
    cell.stages.get(30, lambda job: job.awaits == "arming")


def test_emission_waits_for_journalled_arming(cell, monkeypatch):
    start_until_arming(cell)
    wait_until(lambda: read_results(cell.cell, kind="start"))
    with monkeypatch.context() as outage:
        outage.setattr(cell.services["recorder"], "_commit_results", lambda results: False)
        cell.send_command(Arm(by="Ada"))
        assert not wait_for_laser_state(cell, "armed").arming_recorded
        assert cell.job_results.poll_message(1) is None
        assert not cell.world.emitting.intervals
    assert cell.job_results.get(30).verdict == "pass"
    assert read_results(cell.cell, kind="machine")[0].event == "armed"


@pytest.mark.parametrize("command", [Stop, partial(ControlJob, action="abort")])
def test_stopped_dry_run_has_no_verdict_and_names_user(cell, command):
    start_job(cell, "field", dry_run=True)
    cell.send(command(by="Ada"))
    job_result = cell.job_results.get(30)
    assert (job_result.ending, job_result.by, job_result.dry_run) == ("aborted", "Ada", True)
    assert job_result.verdict is job_result.refused is None


def test_running_job_refuses_manual_motion_and_early_arming(cell):
    start_job(cell, "field", dry_run=True)
    for command in (Jog(dx_mm=1), Arm(by="Ada")):
        with pytest.raises(BurnishError, match="is in progress") as refusal:
            cell.send_command(command)
        assert refusal.value.code == "busy"
    cell.send_command(ControlJob(action="pause"))
    cell.stages.get(30, lambda job: job.stage == "paused")
    move_gantry(cell, Home())


def test_laser_limit_edit_disarms_immediately(cell):
    start_job(cell, "field")
    path = cell.cell.source.path
    path.write_text(path.read_text().replace("lease_s = 10", "lease_s = 9"))
    assert cell.job_results.get(30).verdict == "refused"
    events = wait_until(lambda: read_results(cell.cell, kind="machine")[1:])
    assert (events[0].event, events[0].by) == ("disarmed", "a configuration change")
    start_job(cell, "tile", dry_run=True)
    assert (
        cell.job_results.get(30, lambda job_result: job_result.part == "tile").ending == "dry run"
    )
    assert cell.services["laser-control"].cell.laser.lease_s == 9


def test_repeated_start_is_idempotent_across_restart(tmp_path, monkeypatch):
    job_fields = {"id": "7f3a", "recipe": "lines", "part": "tile", "dry_run": True}
    with run_machine_cell(tmp_path, monkeypatch) as cell:
        first_result = run_part(cell, StartJob(**job_fields))
    with running(read_cell(tmp_path / "cell.toml")) as cell:
        assert cell.send_command(StartJob(**job_fields), JobAccepted).repeated
        assert run_part(cell, StartJob(**job_fields)) == first_result
        with pytest.raises(BurnishError, match="already started another job") as refusal:
            cell.send_command(StartJob(**job_fields | {"part": "field"}))
        assert refusal.value.code == "duplicate_id"
    assert len(read_results(cell.cell, kind="start")) == 1


def test_reused_command_id_is_refused(cell):
    cell.send_command(Arm(id="1", by="Ada"))
    with pytest.raises(BurnishError, match="belongs to an earlier command"):
        cell.send_command(Arm(id="1", by="Bob"))


def test_stop_lists_confirming_services(cell):
    start_job(cell, "field")
    confirmation = stop_cell(cell, "Ada", timeout_s=30)
    assert confirmation == "Stop confirmed by laser-control, gantry-motion, job-runner."
    assert cell.world.emission is None
    cell.services["gantry-motion"].client.bus.close()
    with pytest.raises(BurnishError, match=r"NOT confirmed: no answer from .*gantry-motion"):
        stop_cell(cell, "Ada", timeout_s=0.1)
