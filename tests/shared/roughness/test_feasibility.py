import numpy as np
import pytest

from burnish.roughness.feasibility import compute_feasibility, list_feasibility_warnings
from burnish.roughness.methods import AUTO
from burnish.roughness.provenance import LabelProvenance
from burnish.roughness.training import Evaluation


def create_evaluation(ratio):
    true_um = np.array([1, 1, 1, 3, 3, 2, 1, 3.0])
    predicted_um = np.array([[1, 1, 3, 3, 1, 2, 1, 3.0]]).T
    refused, specimens = np.arange(8) == 6, np.array(list("abcdefgh"))
    return Evaluation(
        AUTO,
        true_um,
        predicted_um,
        np.full(8, ratio),
        refused,
        true_um,
        specimens,
        LabelProvenance(),
    )


def test_verdicts_and_error_rates_are_counted():
    assert vars(compute_feasibility(create_evaluation(1.1), maximum_um=2)) == pytest.approx(
        {
            "pass_percent": 37.5,
            "fail_percent": 37.5,
            "measure_percent": 12.5,
            "refused_percent": 12.5,
            "nonconforming_count": 3,
            "false_accept_percent": 100 / 3,
            "false_accept_upper_percent": 86.465,
            "nonconforming_in_passed_percent": 100 / 3,
            "false_reject_percent": 20,
        },
        rel=1e-4,
    )


def test_false_accept_rate_is_unknown_without_nonconforming_parts():
    assert compute_feasibility(create_evaluation(1.1), maximum_um=9).false_accept_percent is None
    assert "unknown" in list_feasibility_warnings(create_evaluation(1.1), maximum_um=9)[0]


def test_wide_intervals_warn_with_or_without_limits():
    assert not list_feasibility_warnings(create_evaluation(1.1), maximum_um=2)
    assert "100% of parts" in list_feasibility_warnings(create_evaluation(3), maximum_um=2)[0]
    assert "the labels' median" in list_feasibility_warnings(create_evaluation(3))[0]
