"""`burnish machine` and `burnish check`, on a cell configured as a real one."""

import getpass
import os
from unittest.mock import Mock

import pytest

from burnish.config.cell import read_cell
from burnish.messages.base import Stop
from burnish.messages.machine import GantryState
from burnish.runtime.client import connected
from burnish.sim.machine import SimulatedMachine
from burnish.sim.world import World
from burnish_services.clients.machine import query_state
from tools.testbed.cells import CellProcesses, read_results, wait_until, write_cell

pytestmark = pytest.mark.integration

CELL = """
name = "bench"
[services]
recorder = 1
laser-control = 1
gantry-motion = 1
{simulator}
[gantry]
port = "gantry.tty"
boot_s = 0
reply_timeout_s = {timeout_s}
[laser]
port = "laser.tty"
reply_timeout_s = {timeout_s}
"""


def test_home_jog_arm_and_reset_commands(tmp_path, broker, burnish):
    path = write_cell(tmp_path, CELL.format(simulator="simulator = 1", timeout_s=10), broker)

    def run_action(action, *arguments):
        result = burnish("machine", action, path, *arguments, "--json")
        return result.rows[-1] if result.status == 0 else result.err

    with CellProcesses(path) as cell:
        query_state(cell.client, GantryState, lambda gantry: gantry.state == "unhomed", 60)
        assert "not homed" in run_action("jog", 1, 1)
        assert run_action("home")["state"] == "ready"
        run_action("move", 12, 8)
        assert [
            run_action("jog", -2, 0.5, "--speed", 50)["x_mm"],
            run_action("jog", 0, 0)["y_mm"],
        ] == [
            10,
            8.5,
        ]
        assert "gantry.travel_mm" in run_action("jog", -11, 0)
        assert "dx_mm is nan" in run_action("jog", "nan", 0)
        assert run_action("arm", "--by", " ")["armed_by"] == getpass.getuser()
        assert run_action("guide", "on")["guide_on"]
        assert run_action("arm", "--by", "Zoë Müller")["armed_by"] == "Zoë Müller"
        assert run_action("disarm")["state"] == "disarmed"
        run_action("arm")
        assert run_action("stop")["state"] == run_action("reset")["state"] == "disarmed"

        def list_arming_users():
            events = read_results(cell.cell, kind="machine")
            return [event.by for event in events if event.event == "armed"]

        wait_until(
            lambda: list_arming_users() == [getpass.getuser(), "Zoë Müller", getpass.getuser()]
        )
        cell.kill("laser-control")
        assert run_action("status")["state"] == "unknown"


def test_user_without_passwd_entry_can_stop_cell(tmp_path, broker, burnish, monkeypatch):
    """As in a container, whose user id is in no password file."""
    path = write_cell(tmp_path, 'name = "bench"', broker)
    monkeypatch.setattr(getpass, "getuser", Mock(side_effect=KeyError("uid not found")))
    with connected(read_cell(path)) as client, client.subscribe_to(Stop) as stops:
        assert burnish("job", "stop", path).status == 0
        assert stops.get(30).by == f"user {os.getuid()}"


@pytest.fixture
def probed_machine(tmp_path, broker, burnish):
    path = write_cell(tmp_path, CELL.format(simulator="", timeout_s=0.45), broker)
    cell = read_cell(path)
    with SimulatedMachine(World(), cell.gantry, cell.laser) as machine:
        yield machine, lambda: {row["check"]: row for row in burnish("check", path, "--json").rows}


def test_check_probes_both_ports_and_names_wrong_setting(probed_machine):
    machine, run_check = probed_machine
    machine.gantry.settings[32] = 0
    rows = run_check()
    assert rows["laser-control"]["ok"] and "$32=1" in rows["gantry-motion"]["finding"]


def test_check_skips_gantry_when_laser_is_unreachable(probed_machine):
    machine, run_check = probed_machine
    machine.laser_cable.disconnect_port()
    assert "skipped" in run_check()["gantry-motion"]["finding"]
