"""The lines job, preceded by the pass record that a cleaning job would write."""

import math
from dataclasses import asdict

from burnish.messages.cleaning import LaserPassStarted
from tools.testbed import lines_job


def run_job(job, recipe):
    length_mm = sum(math.dist(*line) for line in lines_job.PARTS[job.part])
    intended = LaserPassStarted(
        **job.get_result_fields(),
        **asdict(lines_job.BEAM),
        tile=1,
        passes=1,
        speed_mm_s=lines_job.SPEED_MM_S,
        spacing_mm=1,
        beam_on_s=length_mm / lines_job.SPEED_MM_S,
    )
    job.record_result(intended)
    return lines_job.run(job, recipe)
