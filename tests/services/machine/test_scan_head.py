"""A scan head behind gantry-motion, laser-control and a job's `Machine`."""

import numpy as np
import pytest

from burnish.devices.scan_head import Sweep
from burnish.errors import BurnishError
from burnish.messages.jobs import StartJob
from burnish.messages.machine import Arm, GantryState, Home, LitPath, MoveTo
from burnish_services.clients.machine import move_gantry, query_state
from tests.support.machine_cell import run_machine_cell, start_job, wait_for_laser_state
from tools.testbed import lines_job
from tools.testbed.cells import wait_until


@pytest.fixture
def cell(tmp_path, monkeypatch):
    with run_machine_cell(tmp_path, monkeypatch, lines_job.SCAN_HEAD) as cell:
        yield cell


def test_job_exposes_every_swath_and_stops_the_mirror(cell):
    start_job(cell, "tile")
    assert cell.job_results.get(30).verdict == "pass"
    starts, ends, speeds = (
        np.array(column) for column in list(zip(*cell.world.plate, strict=True))[:3]
    )
    # 5 swaths of 10 mm at a spacing of 0.5 mm are 100 sweeps of 20 mm.
    assert np.abs(ends - starts)[:, 1].sum() == pytest.approx(100 * 20, rel=0.005)
    assert speeds == pytest.approx(2000, rel=0.001)
    assert (ends[:, 1].min(), ends[:, 1].max()) == pytest.approx((1 - 10, 5 + 10), abs=0.01)
    wait_until(lambda: not cell.world.scan_head.is_sweeping)


def test_path_planned_for_another_sweep_is_refused_before_any_motion(cell):
    move_gantry(cell, Home())
    for sweep, speed_mm_s, end_mm, cause in (
        (None, 50, (20, 20), "planned for a fixed beam"),
        (Sweep(10, 2000), 50, (20, 20), "planned for a width of 10 mm at 2000 mm/s"),
        (Sweep(20, 4000), 50, (20, 20), "planned for a width of 20 mm at 4000 mm/s"),
        (Sweep(20, 2000), 1.9, (20, 20), "spacing_mm is 0.019"),
        (Sweep(20, 2000), 50, (20, 21), "line 1 is not parallel to x"),
    ):
        path = LitPath(lines_mm=[((10, 20), end_mm)], speed_mm_s=speed_mm_s, sweep=sweep)
        with pytest.raises(BurnishError, match=cause):
            move_gantry(cell, path)
    assert cell.world.position_mm == pytest.approx((0, 0)) and not cell.world.scan_head.is_enabled


def test_reading_that_contradicts_the_cell_file_disarms(cell):
    cell.send_command(Arm(by="Ada", sweep=Sweep(20, 2000)))
    with pytest.raises(BurnishError, match="set to a width of 10 mm at 2000 mm/s, but"):
        cell.send_command(Arm(by="Ada", sweep=Sweep(10, 2000)))
    wait_for_laser_state(cell, "disarmed")


def test_job_homes_again_after_the_door_was_opened(cell):
    move_gantry(cell, Home())
    move_gantry(cell, MoveTo(x_mm=30, y_mm=30))
    cell.send_command(StartJob(recipe="lines", part="tile"))
    cell.stages.get(30, lambda job: job.stage == "waiting")
    for is_open, state in ((True, "door"), (False, "unhomed")):
        with cell.machine.gantry_cable.lock:
            cell.machine.gantry.drive.push_carriage((5, 0))
            cell.world.door_open = is_open
        gantry = query_state(cell, GantryState, lambda gantry, s=state: gantry.state == s, 30)
        assert gantry.position_mm is None
    cell.send_command(Arm(by="Ada"))
    assert cell.job_results.get(30).verdict == "pass"
    x_mm = [end_mm[0] for _, end_mm, *_ in cell.world.plate]
    assert (min(x_mm), max(x_mm)) == pytest.approx((5, 15), abs=0.3)
