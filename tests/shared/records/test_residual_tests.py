"""Drift tests on gauge residuals."""

import numpy as np

from burnish.messages.audit import GaugeRead
from burnish.records.residual_tests import detect_gauge_drift


def create_readings(errors):
    """`errors` are in standard deviations of a calibrated model."""
    fields = {"quantity": "ra_um", "by": "Ann", "of": [], "predicted": 0, "low": -1.645}
    return [GaugeRead(**fields, high=1.645, value=error) for error in errors]


def test_false_alarms_are_rare_and_bias_is_detected():
    errors = np.random.default_rng(0).normal(size=(300, 20))
    assert np.mean([bool(detect_gauge_drift(create_readings(row))) for row in errors]) < 0.02
    assert np.mean([bool(detect_gauge_drift(create_readings(row + 1.5))) for row in errors]) > 0.95


def test_step_change_is_detected_but_single_outlier_is_not():
    assert "4 of the last 6" in detect_gauge_drift(create_readings([0] * 16 + [3, -3, 3, -3]))
    assert "consistently below" in detect_gauge_drift(create_readings([-1.2] * 20))
    assert detect_gauge_drift(create_readings([0.3, -0.2, 0.1, 500])) is None
