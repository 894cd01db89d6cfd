"""Spraying: recommends settings, and predicts the coating of each announced run."""

from burnish_services.cell_types.manifest import Demo, Manifest
from burnish_services.cell_types.spray.dashboard import DASHBOARD


def _load_demo() -> Demo:
    from burnish_services.cell_types.spray import demo

    return demo


MANIFEST = Manifest(
    package=__name__,
    services=("spray-predictor",),
    topic_filters={
        "spray-predictor": ("result/refusal", "reply", "reply/spray/+", "result/spray"),
        **dict.fromkeys(("console", "operator", "line"), ("work/spray",)),
    },
    dashboard=DASHBOARD,
    load_demo=_load_demo,
)
