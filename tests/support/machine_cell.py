"""gantry-motion, laser-control and a job's `Machine`, together in one process."""

from contextlib import ExitStack, contextmanager

from burnish.config.cell import read_cell
from burnish.messages.jobs import JobState, PartFinished, StartJob
from burnish.messages.machine import Arm, GantryState, LaserState
from burnish_services.cell_types.jobs import JOBS
from burnish_services.clients.machine import query_state
from burnish_services.in_process import running
from burnish_services.job_runner.registry import JobDefinition
from tests.support.devices import ExposureLog
from tools.testbed import lines_job
from tools.testbed.cells import wait_until, write_cell

CELL = f"""
name = "machine"
{lines_job.RECIPE}
[services]
recorder = 1
simulator = 1
laser-control = 1
gantry-motion = 1
job-runner = 1
[simulator]
rate = 20
[gantry]
port = "gantry.tty"
status_hz = 200
boot_s = 0
reply_timeout_s = 10
[laser]
port = "laser.tty"
lease_s = 10
reply_timeout_s = 10
"""


@contextmanager
def run_machine_cell(tmp_path, monkeypatch, extra_sections=""):
    monkeypatch.setitem(JOBS.loaders, "spray", lambda: JobDefinition(lines_job.run))
    with (
        running(read_cell(write_cell(tmp_path, CELL + extra_sections))) as cell,
        ExitStack() as exit_stack,
    ):
        simulator = cell.services["simulator"]
        cell.world, cell.machine = simulator.world, simulator.machine
        cell.world.plate = ExposureLog()
        cell.job_results = exit_stack.enter_context(cell.subscribe_to(PartFinished))
        cell.stages = exit_stack.enter_context(cell.subscribe_to(JobState))
        assert query_state(cell, GantryState, lambda gantry: gantry.state == "unhomed", 60)
        yield cell


def wait_for_laser_state(cell, state):
    laser = query_state(cell, LaserState, lambda laser: laser.state == state, 30)
    assert laser.state == state
    return laser


def start_job(cell, part, **options):
    cell.send_command(StartJob(recipe="lines", part=part, **options))
    if not options:
        cell.stages.get(30, lambda job: job.stage == "waiting")
        assert not cell.world.emitting.intervals
        cell.send_command(Arm(by="Ada"))
        wait_until(lambda: cell.world.lit_mm)
