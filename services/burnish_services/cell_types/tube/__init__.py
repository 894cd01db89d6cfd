"""Tube bending: measures the cross-sections of a bent tube from laser-line profiles."""

from typing import TYPE_CHECKING

from burnish_services.cell_types.manifest import Demo, Manifest
from burnish_services.cell_types.tube.dashboard import DASHBOARD

if TYPE_CHECKING:
    from burnish_services.job_runner.registry import JobDefinition


def _load_job() -> JobDefinition:
    from burnish_services.cell_types.tube.job import JOB

    return JOB


def _load_demo() -> Demo:
    from burnish_services.cell_types.tube import demo

    return demo


MANIFEST = Manifest(
    package=__name__,
    services=("camera-capture", "gantry-motion", "profile-cleaner", "job-runner"),
    topic_filters={
        "profile-cleaner": ("result/refusal", "result/section", "results"),
        # An external scanner sends its profiles under one of these logins.
        **dict.fromkeys(("operator", "line"), ("work/profiles", "result/gap")),
    },
    dashboard=DASHBOARD,
    load_demo=_load_demo,
    load_job=_load_job,
)
