"""Quality statistics: gauge studies, process capability and control charts."""

from burnish.quality.bias import Linearity, Type1Study, compute_linearity, compute_type1_study
from burnish.quality.capability import Capability, compute_capability
from burnish.quality.conformance import compute_conformance_probability, compute_decision_risks
from burnish.quality.control import (
    ControlChart,
    ControlLimits,
    compute_control_chart,
    compute_control_limits,
)
from burnish.quality.gauge_rr import GaugeRR, compute_gauge_rr

__all__ = [
    "Capability",
    "ControlChart",
    "ControlLimits",
    "GaugeRR",
    "Linearity",
    "Type1Study",
    "compute_capability",
    "compute_conformance_probability",
    "compute_control_chart",
    "compute_control_limits",
    "compute_decision_risks",
    "compute_gauge_rr",
    "compute_linearity",
    "compute_type1_study",
]
