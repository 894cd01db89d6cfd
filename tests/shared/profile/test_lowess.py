import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from burnish.profile.lowess import smooth_lowess
from tools.testbed import profiles


def test_regression_matches_cleveland_and_r(data):
    assert profiles.compute_lowess_error(data, profiles.CLEVELAND) < 1e-3
    assert profiles.compute_lowess_error(data, profiles.R) < 1e-6


def compute_reference_lowess(x, y, window):
    fitted = []
    for centre in x:
        distance = np.abs(x - centre)
        radius = np.sort(distance)[window - 1]
        weight = (
            (1 - np.minimum(distance / radius, 1) ** 3) ** 3 if radius else 1.0 * (distance == 0)
        )
        degree = int(len(np.unique(x[weight > 0])) > 1)
        fitted.append(np.polyfit(x - centre, y, degree, w=np.sqrt(weight))[-1])
    return fitted


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 10**6), st.integers(20, 300), st.integers(4, 20), st.integers(3, 200))
def test_lowess_matches_reference_with_tied_x(seed, count, window, distinct_count):
    random = np.random.default_rng(seed)
    x, y = (
        np.sort(random.integers(0, distinct_count, count)).astype(float),
        random.normal(size=count),
    )
    assert smooth_lowess(x, y, window, 0) == pytest.approx(
        compute_reference_lowess(x, y, window), abs=1e-6
    )
