import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from burnish.profile.kernel import (
    compute_histogram,
    compute_median,
    compute_rolling_median,
    find_indices,
    sort_indices,
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(arrays(float, st.integers(1, 40), elements=st.integers(-4, 4)), st.integers(1, 30))
def test_rolling_median_matches_numpy(values, half):
    expected = [np.median(values[max(i - half, 0) : i + half + 1]) for i in range(len(values))]
    assert compute_rolling_median(values, 2 * half + 1).tolist() == expected


@settings(derandomize=True, deadline=None, max_examples=200)
@given(arrays(float, st.integers(1, 40), elements=st.integers(-9, 9), fill=st.nothing()))
def test_median_matches_numpy(values):
    assert compute_median(values) == np.median(values)


@pytest.mark.parametrize("count", [0, 1, 2, 7, 64, 301])
def test_sort_is_stable(count):
    keys, indices = np.random.default_rng(count).integers(20, size=count) * 1.0, np.arange(count)
    sort_indices(indices, keys)
    assert np.array_equal(indices, np.argsort(keys, kind="stable"))


@pytest.mark.parametrize("count", [0, 3, 8, 31])
def test_histogram_matches_numpy(count):
    random, totals = np.random.default_rng(count), np.ones(5)
    bins, weights = random.integers(5, size=count, dtype=np.uint8), random.random(count)
    compute_histogram(bins, weights, totals)
    assert totals == pytest.approx(np.bincount(bins, weights, 5))


@pytest.mark.parametrize("count", [0, 5, 16, 203])
@pytest.mark.parametrize("density", [0, 0.1, 0.9, 1])
def test_indices_match_numpy(count, density):
    mask = np.random.default_rng(count).random(count) < density
    assert np.array_equal(find_indices(mask), np.flatnonzero(mask))
