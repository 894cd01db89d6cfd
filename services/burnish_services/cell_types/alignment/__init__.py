"""Spot alignment: moves the gantry until the guide beam is on target."""

from typing import TYPE_CHECKING

from burnish_services.cell_types.alignment.dashboard import DASHBOARD
from burnish_services.cell_types.manifest import Demo, Manifest

if TYPE_CHECKING:
    from burnish_services.job_runner.registry import JobDefinition


def _load_job() -> JobDefinition:
    from burnish_services.cell_types.alignment.job import JOB

    return JOB


def _load_demo() -> Demo:
    from burnish_services.cell_types.alignment import demo

    return demo


MANIFEST = Manifest(
    package=__name__,
    services=("camera-capture", "gantry-motion", "laser-control", "spot-aligner", "job-runner"),
    topic_filters={
        "spot-aligner": ("result/refusal", "result/spot"),
        "job-runner": ("result/alignment", "result/calibration"),
    },
    dashboard=DASHBOARD,
    load_demo=_load_demo,
    load_job=_load_job,
)
