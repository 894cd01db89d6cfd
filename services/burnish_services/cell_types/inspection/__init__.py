"""Surface inspection: estimates Ra from images of a part."""

from typing import TYPE_CHECKING

from burnish_services.cell_types.inspection.dashboard import DASHBOARD
from burnish_services.cell_types.manifest import Demo, Manifest

if TYPE_CHECKING:
    from burnish_services.job_runner.registry import JobDefinition


def _load_job() -> JobDefinition:
    from burnish_services.cell_types.inspection.job import JOB

    return JOB


def _load_demo() -> Demo:
    from burnish_services.cell_types.inspection import demo

    return demo


MANIFEST = Manifest(
    package=__name__,
    services=("camera-capture", "feature-extractor", "roughness-inference", "job-runner"),
    topic_filters={
        "feature-extractor": ("result/refusal", "work/features"),
        "roughness-inference": ("result/refusal", "result/roughness"),
    },
    dashboard=DASHBOARD,
    load_demo=_load_demo,
    load_job=_load_job,
)
