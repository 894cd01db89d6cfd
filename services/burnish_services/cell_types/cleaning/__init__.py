"""Laser cleaning: grades rust, removes it tile by tile, and inspects the surface."""

from typing import TYPE_CHECKING

from burnish_services.cell_types import inspection
from burnish_services.cell_types.cleaning.dashboard import DASHBOARD
from burnish_services.cell_types.manifest import Demo, Manifest

if TYPE_CHECKING:
    from burnish_services.job_runner.registry import JobDefinition


def _load_job() -> JobDefinition:
    from burnish_services.cell_types.cleaning.job import JOB

    return JOB


def _load_demo() -> Demo:
    from burnish_services.cell_types.cleaning import demo

    return demo


MANIFEST = Manifest(
    package=__name__,
    services=(*inspection.MANIFEST.services, "gantry-motion", "laser-control"),
    topic_filters={
        **inspection.MANIFEST.topic_filters,
        "job-runner": (
            "result/rust",
            "result/laser_pass",
            "result/table",
            "result/area",
            "result/region",
        ),
    },
    dashboard=DASHBOARD,
    load_demo=_load_demo,
    load_job=_load_job,
)
