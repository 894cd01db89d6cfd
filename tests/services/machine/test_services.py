"""gantry-motion, laser-control and a job's `Machine`, together in one process."""

import json
import time

import pytest

from burnish.devices.grbl_session import GrblSession
from burnish.devices.laser import Beam
from burnish.errors import BurnishError
from burnish.messages.base import Reply, Stop, compute_deadline
from burnish.messages.jobs import ControlJob, StartJob
from burnish.messages.machine import (
    Arm,
    EndEmission,
    Fire,
    GantryState,
    Guide,
    Home,
    Jog,
    LaserState,
    LitPath,
    MoveTo,
    ResetGantry,
    ResetLaser,
)
from burnish.runtime.bus import Packet
from burnish_services import job_runner
from burnish_services.clients.machine import move_gantry, query_state
from tests.support.machine_cell import start_job, wait_for_laser_state
from tools.testbed import lines_job

pytestmark = pytest.mark.integration


def test_job_awaits_arming_exposes_lines_and_disarms(cell):
    start_job(cell, "tile")
    assert cell.job_results.get(30).verdict == "pass"
    assert cell.world.lit_mm == pytest.approx(50, abs=0.01)
    assert {exposure[4:] for exposure in cell.world.plate} == {(30, 100)}
    assert cell.world.plate[0][3] == pytest.approx(6, abs=0.02)
    assert query_state(cell, LaserState).state == "disarmed"


def test_dry_run_never_emits_when_armed(cell):
    cell.send_command(Arm(by="Ada"))
    start_job(cell, "tile", dry_run=True)
    assert cell.job_results.get(30).ending == "dry run"
    assert cell.world.position_mm[1] == pytest.approx(5) and not cell.world.emitting.intervals


def test_pause_completes_line_and_resume_does_not_repeat_it(cell):
    start_job(cell, "field")
    cell.send_command(ControlJob(action="pause"))
    cell.stages.get(30, lambda job: job.stage == "paused")
    lines_done = cell.world.lit_mm / 40
    assert lines_done == pytest.approx(round(lines_done), abs=0.001) and lines_done < 40
    assert not cell.world.emitting.on
    cell.send_command(ControlJob(action="resume"))
    assert cell.job_results.get(60).verdict == "pass"
    assert cell.world.lit_mm == pytest.approx(1600, abs=0.1)


def test_gantry_stops_after_stall_longer_than_lease(cell, monkeypatch):
    receive, stall_positions = GrblSession.receive_reply, []

    def receive_after_delay(session, timeout_s):
        if cell.world.lit_mm and not stall_positions:
            # The laser state stays `emitting`, as it would in a backlog of stale messages.
            cell.services["gantry-motion"]._lease_s = 1
            time.sleep(1.2)
            stall_positions.append(cell.world.position_mm)
        return receive(session, timeout_s)

    monkeypatch.setattr(GrblSession, "receive_reply", receive_after_delay)
    start_job(cell, "long")
    assert cell.job_results.get(30).verdict == "refused"
    assert stall_positions == [cell.world.position_mm]


@pytest.mark.parametrize(
    "halt",
    [
        lambda cell: cell.send_command(ControlJob(action="abort")),
        lambda cell: cell.send(Stop(by="Ada")),
        lambda cell: cell.bus.publish(Packet(Stop.topic, b"not json", False, 0)),
    ],
    ids=["abort", "stop", "garbled stop"],
)
def test_halt_disarms_and_keeps_position(cell, halt):
    start_job(cell, "field")
    halt(cell)
    assert cell.job_results.get(30).ending == "aborted"
    wait_for_laser_state(cell, "disarmed")
    gantry = query_state(cell, GantryState, lambda gantry: gantry.state == "ready", 30)
    assert gantry.position_mm == pytest.approx(cell.world.position_mm, abs=0.005)
    assert not cell.world.emitting.on and cell.world.lit_mm < 1600


def test_fault_refuses_part_with_cause(cell):
    start_job(cell, "field")
    cell.world.door_open = True
    job_result = cell.job_results.get(30)
    assert (job_result.ending, job_result.verdict) == (
        "faulted",
        "refused",
    ) and "door" in job_result.refused


def test_job_end_disarms_without_machine_use(cell, monkeypatch):
    monkeypatch.setattr(lines_job, "run", lambda *_: job_runner.Outcome("pass", "inspected"))
    cell.send_command(Arm(by="Ada"))
    cell.send_command(StartJob(recipe="lines", part="tile"))
    wait_for_laser_state(cell, "disarmed")


def test_invalid_motion_is_refused_with_limit(cell):
    with pytest.raises(BurnishError, match="not homed"):
        move_gantry(cell, MoveTo(x_mm=1, y_mm=1))
    move_gantry(cell, Home())
    good, outside = ((5, 5), (9, 5)), ((5, 5), (5, 501))
    for command, limit in (
        (MoveTo(x_mm=600.1, y_mm=0), "gantry.travel_mm"),
        (Jog(dx_mm=-0.1), "gantry.travel_mm"),
        (MoveTo(x_mm=5, y_mm=5, speed_mm_s=0), "gantry.max_speed_mm_s"),
        (LitPath(lines_mm=[good], speed_mm_s=101), "gantry.max_speed_mm_s"),
        (LitPath(lines_mm=[good, outside], speed_mm_s=20), "line 2 has y = 501"),
    ):
        with pytest.raises(BurnishError, match=limit):
            move_gantry(cell, command)
    fields = {
        "id": "nan",
        "deadline": compute_deadline(60).isoformat(),
        "x_mm": float("nan"),
        "y_mm": 1,
    }
    with cell.subscribe_to(Reply) as replies:
        cell.bus.publish(Packet(MoveTo.topic, json.dumps(fields).encode(), False, 0))
        assert "x_mm is nan" in replies.get(30, lambda reply: reply.cause == "nan").refused
    assert cell.world.position_mm == (0, 0) and query_state(cell, GantryState).state == "ready"


def test_concurrent_motion_is_refused(cell):
    move_gantry(cell, Home())
    cell.send(MoveTo(x_mm=600, y_mm=0, speed_mm_s=1))
    with pytest.raises(BurnishError, match="busy"):
        move_gantry(cell, Jog(dy_mm=5))


def wait_for_token(cell):
    return query_state(cell, LaserState, lambda laser: laser.arming_recorded, 30).token


def test_lit_path_waits_for_matching_fire_command(cell):
    move_gantry(cell, Home())
    cell.send_command(Arm(by="Ada"))
    cell.send(LitPath(lines_mm=[((5, 5), (9, 5))], speed_mm_s=20))
    query_state(cell, GantryState, lambda gantry: gantry.state == "waiting", 30)
    cell.send_command(Fire(token=wait_for_token(cell), path="another", beam=lines_job.BEAM))
    assert query_state(cell, GantryState).state == "waiting" and not cell.world.lit.intervals
    cell.send_command(EndEmission(deadline=compute_deadline(-60)))
    assert not cell.world.emitting.on


def test_invalid_beam_is_refused_and_stale_token_latches(cell):
    cell.send_command(Arm(by="Ada"))
    token = wait_for_token(cell)
    with pytest.raises(BurnishError, match=r"laser\.max_power_w"):
        cell.send_command(Fire(token=token, path="p", beam=Beam(10, 50, 100)))
    cell.send_command(Guide(on=True))
    assert cell.world.guide_on and query_state(cell, LaserState).state == "disarmed"
    cell.send_command(Arm(by="Ada"))
    with pytest.raises(BurnishError, match="token of another arming"):
        cell.send_command(Fire(token=token, path="p", beam=lines_job.BEAM))
    assert not cell.world.emitting.intervals and not cell.world.guide_on


def test_arming_sent_before_stop_is_refused(cell):
    stale_command = Arm(by="Ada")
    cell.send_command(Arm(by="Ada"))
    cell.send(Stop())
    wait_for_laser_state(cell, "disarmed")
    with pytest.raises(BurnishError, match="older than the last stop"):
        cell.send_command(stale_command)


def test_arming_requires_laser_mode(cell):
    cell.machine.gantry.settings[32] = 0
    move_gantry(cell, Home())
    with pytest.raises(BurnishError, match=r"\$32=1"):
        cell.send_command(Arm(by="Ada"))


def test_gantry_port_stays_closed_while_laser_is_unknown(cell):
    cell.machine.gantry_cable.disconnect_port()
    cell.machine.laser_cable.disconnect_port()
    query_state(cell, GantryState, lambda gantry: gantry.state == "fault", 30)
    wait_for_laser_state(cell, "unknown")
    cell.machine.gantry_cable.connect_port()
    with pytest.raises(BurnishError, match="stays closed"):
        cell.send_command(ResetGantry(by="Ada"))
    cell.machine.laser_cable.connect_port()
    wait_for_laser_state(cell, "fault")
    cell.send_command(ResetLaser(by="Ada"))
    cell.send_command(ResetGantry(by="Ada"))
    cell.send_command(Arm(by="Ada"))
