"""Event orderings that must cause neither emission nor motion."""

import threading
from datetime import datetime, timedelta

import pytest

from burnish.errors import BurnishError
from burnish.messages.base import Stop, compute_deadline
from burnish.messages.jobs import ControlJob, PartFinished, StartJob
from burnish.messages.machine import Arm, Disarm, GantryState, Guide, Home, LaserState, MoveTo
from burnish.messages.status import Status
from burnish_services.clients.machine import move_gantry, query_state
from tests.support.machine_cell import wait_for_laser_state
from tools.testbed.cells import wait_until

pytestmark = pytest.mark.integration


def shift_clock(monkeypatch, hours):
    class Stepped(datetime):
        @classmethod
        def now(cls, zone=None):
            return datetime.now(zone) + timedelta(hours=hours)

    monkeypatch.setattr("burnish.messages.base.datetime", Stepped)


def await_arming(cell):
    cell.send_command(StartJob(recipe="lines", part="tile"))
    cell.stages.get(30, lambda job: job.stage == "waiting")


def test_motion_sent_before_stop_is_refused(cell):
    move_gantry(cell, Home())
    stale_command = MoveTo(x_mm=50, y_mm=50, deadline=compute_deadline(60))
    cell.send(Stop())
    with pytest.raises(BurnishError, match="older than the last stop"):
        move_gantry(cell, stale_command)
    assert cell.world.position_mm == (0, 0)
    assert move_gantry(cell, MoveTo(x_mm=5, y_mm=5)).position_mm == (5, 5)


@pytest.mark.parametrize("off", [Stop, Disarm])
def test_stop_cancels_queued_arming_despite_clock_skew(cell, monkeypatch, off):
    service, busy, released = cell.services["laser-control"], threading.Event(), threading.Event()
    cell.send_command(Arm(by="Ada"))
    monkeypatch.setattr(service, "_check_gantry", lambda: (busy.set(), released.wait(30)))
    assert busy.wait(30)
    cell.send(Arm(by="Ada", time=compute_deadline(30), deadline=compute_deadline(60)))
    with cell.subscribe_to(LaserState) as states:
        cell.send(off())
        states.get(30, lambda laser: laser.state == "disarmed")
    released.set()
    cell.send_command(Guide(on=False), timeout_s=30)  # The reply follows all queued commands.
    assert query_state(cell, LaserState).state == "disarmed"


def test_backward_clock_step_neither_blocks_commands_nor_extends_arming(cell, monkeypatch):
    cell.send(Stop())
    cell.send_command(Arm(by="Ada"))
    shift_clock(monkeypatch, -1)
    cell.send(job_result := PartFinished(ending="finished", summary=""))
    wait_for_laser_state(cell, "disarmed")
    move_gantry(cell, Home())
    cell.send_command(Arm(by="Ada"))
    cell.send(job_result)  # A job result is resent until it is recorded.
    assert query_state(cell, LaserState).state == "armed"


def test_guide_beam_is_disabled_when_job_runner_dies(cell):
    cell.send_command(Guide(on=True))
    cell.send(Status(service="job-runner", instance="main", state="offline"))
    wait_until(lambda: not cell.world.guide_on)


def test_no_line_starts_after_pause(cell, monkeypatch):
    await_arming(cell)
    gantry, pending = cell.services["gantry-motion"], [ControlJob(action="pause")]
    approach = gantry._move_to

    def pause_before_move(*move):
        while pending:
            cell.send_command(pending.pop())
        approach(*move)

    monkeypatch.setattr(gantry, "_move_to", pause_before_move)
    cell.send_command(Arm(by="Ada"))
    cell.stages.get(30, lambda job: job.stage == "paused")
    assert not cell.world.emitting.intervals
    cell.send_command(ControlJob(action="resume"))
    assert cell.job_results.get(30).verdict == "pass"
    assert cell.world.lit_mm == pytest.approx(50, abs=0.01)


@pytest.mark.parametrize(
    ("settings", "cause"), [({32: 0}, "$32=1"), ({110: 600}, "$110"), ({130: 900}, "Home")]
)
def test_settings_changed_since_homing_prevent_emission(cell, settings, cause):
    """grblHAL and FluidNC also take settings from their web pages."""
    await_arming(cell)
    cell.machine.gantry.settings.update(settings)
    cell.send_command(Arm(by="Ada"))
    assert cause in cell.job_results.get(30).summary
    assert not cell.world.emitting.intervals


def test_override_set_at_rest_prevents_arming(cell):
    move_gantry(cell, Home())
    with cell.machine.gantry_cable.lock:
        cell.machine.gantry.receive_bytes(b"\x92" * 9)
    gantry = query_state(cell, GantryState, lambda gantry: gantry.state == "fault", 30)
    assert "override" in gantry.problem
    with pytest.raises(BurnishError, match="override"):
        cell.send_command(Arm(by="Ada"))
