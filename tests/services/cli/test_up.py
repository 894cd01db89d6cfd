import subprocess
import sys

import psutil
import pytest

from burnish.config.cell import read_cell
from burnish.messages.status import Status
from burnish.runtime.client import connected
from tools.testbed.cells import wait_until, write_cell


@pytest.fixture
def supervised_cell(tmp_path, broker):
    path = write_cell(tmp_path, 'name = "a"\n[services]\nrecorder = 1', broker)
    command = [sys.executable, "-m", "burnish_services"]
    with connected(read_cell(path)) as client, client.subscribe_to(Status) as statuses:
        process = psutil.Popen([*command, "up", path], stderr=subprocess.DEVNULL)
        try:
            statuses.get(60, lambda status: status.state == "online")
            yield process, statuses, path
        finally:
            if process.poll() is None:
                process.terminate()
            process.wait()


def test_killed_service_restarts_and_stops_cleanly(supervised_cell):
    process, statuses, path = supervised_cell
    second = subprocess.run(
        [sys.executable, "-m", "burnish_services", "run", "recorder", path],
        capture_output=True,
        text=True,
    )
    assert second.returncode == 1 and "only one may" in second.stderr
    process.children()[0].kill()
    for state in ("offline", "online"):
        statuses.get(60, lambda status, state=state: status.state == state)
    process.terminate()
    assert process.wait(60) == 0
    assert statuses.get(60, lambda status: status.state != "online").state == "stopped"


def test_services_exit_with_killed_supervisor(supervised_cell):
    process, statuses, _ = supervised_cell
    (child,) = process.children()
    process.kill()
    assert statuses.get(60, lambda status: status.state != "online").state == "stopped"
    assert wait_until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.accuracy
def test_init_updates_broker_paths_after_a_move(burnish, tmp_path):
    burnish("init", tmp_path / "laptop", "--kind", "tube")
    moved_directory = (tmp_path / "laptop").rename(tmp_path / "box")
    settings = moved_directory / "broker/mosquitto.conf"
    settings.write_text(edited := settings.read_text() + "log_type error\n")
    assert burnish("init", moved_directory).status == 0
    assert (
        settings.read_text() == edited.replace(f"{tmp_path}/laptop", str(moved_directory)) != edited
    )
