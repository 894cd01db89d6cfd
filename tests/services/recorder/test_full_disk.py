import errno
import tempfile
import threading
from dataclasses import replace

import pytest

from burnish.config.cell import read_cell
from burnish.messages.status import Status
from burnish.runtime import full_disk
from burnish.runtime.client import connected
from burnish.runtime.health import HealthMonitor, ServiceHealth
from burnish.runtime.mqtt_bus import MqttBus
from burnish_services.console.cell_state import CellState
from tools.testbed.cells import wait_until, write_cell


@pytest.mark.integration
def test_service_reports_a_full_disk_until_space_returns(tmp_path, broker, monkeypatch):
    def raise_disk_full(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def check_problem():
        wait_until(lambda: "is full" in health.assess_services()[0].problem)
        monkeypatch.undo()

    cell = read_cell(write_cell(tmp_path, 'name = "a"\n[services]\nrecorder = 1', broker))
    monkeypatch.setattr(tempfile, "TemporaryFile", raise_disk_full)
    assert full_disk.is_disk_full(cell)
    with connected(cell) as client:
        health = HealthMonitor(client)
        status = Status(service="recorder", instance="main", state="starting")
        bus = MqttBus(cell, "recorder")
        assert full_disk.wait_for_space(cell, status, bus, threading.Event(), check_problem)


def test_console_warns_below_30_days_of_disk():
    health = ServiceHealth("recorder", 1, 1, None, None, disk_days_left=12.5)
    state = CellState(None, None, None, [health], None)
    assert state.problems[0].startswith("The disk is filling: 12 days left")
    state = replace(state, services=[replace(health, disk_days_left=3650)])
    assert (state.problems, state.format_disk_days()) == ([], "over a year left")
