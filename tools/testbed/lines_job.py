"""A job that only exposes lines, for testing the machine without a camera.

As `__main__`, it runs the real job-runner with this job for the recipe kind `spray`.
"""

import sys

from burnish.devices.laser import Beam
from burnish_services.cell_types.jobs import JOBS
from burnish_services.cli import main
from burnish_services.job_runner.job import Outcome
from burnish_services.job_runner.machine import Machine
from burnish_services.job_runner.registry import JobDefinition

BEAM = Beam(6, 30, 100)
SPEED_MM_S = 50
PARTS = {
    "long": [((5, 1), (595, 1)), ((595, 2), (5, 2))],
    "tile": [((5, 1 + row), (15, 1 + row))[:: 1 - row % 2 * 2] for row in range(5)],
    "field": [((5, 1 + row), (45, 1 + row))[:: 1 - row % 2 * 2] for row in range(40)],
}
SCAN_HEAD = "[scan_head]\nwidth_mm = 20\nsweep_speed_mm_s = 2000\n"
RECIPE = '[recipes.lines]\nkind = "spray"\nlimits.unused.max = 1\n'


def run(job, recipe):
    with Machine(job) as machine:
        machine.home_gantry()
        machine.wait_until_armed()
        if head := job.cell.scan_head:
            spacing_mm = head.compute_spacing_mm(SPEED_MM_S)
            machine.run_swaths(PARTS[job.part], BEAM, head.sweep_speed_mm_s, spacing_mm)
        else:
            machine.run_lines(PARTS[job.part], BEAM, SPEED_MM_S)
    return Outcome("pass", "the lines were driven")


if __name__ == "__main__":
    JOBS.loaders["spray"] = lambda: JobDefinition(run)
    sys.exit(main())
