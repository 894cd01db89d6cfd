import itertools
from collections import Counter

import numpy as np
import pytest

from burnish.spray.inputs import Input
from burnish.spray.planning import build_orthogonal_array, plan_initial_trials, plan_next_trials
from burnish.spray.trials import Trials


@pytest.mark.parametrize(("factors", "runs"), [(2, 16), (5, 16), (6, 64), (21, 64)])
def test_arrays_are_orthogonal(factors, runs):
    for first, second in itertools.combinations(build_orthogonal_array(factors).T, 2):
        assert list(Counter(zip(first, second, strict=True)).values()) == [runs // 16] * 16


def test_initial_plan_accepts_categories_and_constants():
    factors = [
        Input.from_range("bar", 1, 4),
        Input.from_values("gun", ["a", "b"]),
        Input.from_values("tip", ["x"]),
    ]
    tried = Counter(tuple(setting.values()) for setting in plan_initial_trials(factors))
    assert tried == dict.fromkeys(itertools.product([1, 2, 3, 4], "ab", "x"), 2)


def test_next_trials_cover_sparse_region():
    x = np.r_[np.linspace(0, 3, 25), 10]
    chosen = plan_next_trials(Trials.from_columns({"x": x}, {"y": np.sin(2 * x)}), 3)
    positions = sorted(setting["x"] for setting in chosen)
    assert positions[0] > 3.5 and positions[-1] < 9.8 and min(np.diff(positions)) > 1
