import itertools
from collections import Counter

import numpy as np
import pytest

from burnish.errors import BurnishError
from burnish.spray.trials import read_trials
from tools.testbed.trial_tables import EXTRAS, GeneratedTable, classify_outcome, count_outcomes


def get_input_names(columns, **options):
    return [column.name for column in read_trials(columns, ["y"], **options).inputs]


def make_factorial(third_effect):
    a, b, c = np.array(list(itertools.product([10, 20, 30], [0.1, 0.2, 0.4], [1, 2, 3]))).T
    noise = np.random.default_rng(0).normal(0, 0.1, 27)
    return {"a": a, "b": b, "c": c, "y": (a / 10 + 5 * b + third_effect * c + noise).round(2)}


@pytest.mark.accuracy
def test_role_accuracy_on_generated_tables():
    totals = Counter()
    for (*_, flag), count in count_outcomes([0, 1], [(), *zip(EXTRAS)]).items():
        totals[flag] += count
    assert totals["extra kept"] + totals["setting dropped"] <= 0.01 * totals["all"]
    assert totals["correct"] >= 0.8 * totals["all"]


def test_a_coded_factor_is_distinguished_from_a_repeat_counter_by_its_effect():
    assert get_input_names(make_factorial(0.3)) == ["a", "b", "c"]
    trials = read_trials(make_factorial(0), ["y"])
    assert [column.name for column in trials.inputs] == ["a", "b"]
    assert trials.notes[0].startswith("c counts the repeats")


def test_an_inert_factor_among_coded_factors_needs_explicit_inputs():
    columns = make_factorial(0)
    columns["a"] = columns["a"] / 10
    with pytest.raises(BurnishError, match=r"c may count repeats.*--inputs"):
        get_input_names(columns)
    assert get_input_names(columns, inputs=["a", "b", "c"]) == ["a", "b", "c"]


def test_one_factor_sweep_is_input():
    sweep = {"run": range(1, 9), "y": [2.1, 3.9, 6.2, 8.0, 9.7, 12.2, 14.1, 15.8]}
    assert get_input_names(sweep) == ["run"]
    with pytest.raises(BurnishError, match="run may number the rows"):
        get_input_names(sweep | {"gloss": [71.2, 80.3, 77.7, 69.1, 85.0, 73.9, 70.4, 79.6]})


def test_repeated_group_mean_is_excluded():
    columns = make_factorial(0)
    means = columns["y"].reshape(9, 3).mean(axis=1).repeat(3).round(2)
    assert get_input_names(columns | {"m": means}) == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "target", "input_count", "setting_count"),
    [
        ("paint-thickness.txt", "y", 6, 8),
        ("turning-means.csv", "Ra", 6, 180),
        ("turning-readings.csv", "Ra", 6, 180),
    ],
)
def test_real_tables_need_no_explicit_inputs(data, name, target, input_count, setting_count):
    trials = read_trials(data / "process" / name, [target])
    assert sum(column.is_varying for column in trials.inputs) == input_count
    assert trials.setting_indices.max() + 1 == setting_count


def compute_signal_to_noise(y):
    return (-10 * np.log10((y.reshape(9, 3) ** 2).mean(axis=1))).repeat(3).round(2)


DERIVED_COLUMNS = {
    "verdict": lambda y: np.where(y > 3.5, "NG", "OK").tolist(),
    "window verdict": lambda y: np.where(np.abs(y - 3.2) < 0.5, "OK", "NG").tolist(),
    "flag": lambda y: (y > np.median(y)).astype(int),
    "grade": lambda y: np.array(["fine", "mid", "rough"])[np.digitize(y, [2.8, 3.7])].tolist(),
    "rounded": lambda y: (0.7 * y).round(),
    "signal to noise": compute_signal_to_noise,
}


@pytest.mark.parametrize("name", DERIVED_COLUMNS)
@pytest.mark.parametrize("is_noise", [False, True])
def test_a_column_computed_from_the_target_is_never_an_input(name, is_noise):
    columns = make_factorial(0)
    del columns["c"]
    if is_noise:
        columns["y"] = np.random.default_rng(0).uniform(1.5, 5, 27).round(2)
    columns["e"] = DERIVED_COLUMNS[name](columns["y"])
    table = GeneratedTable(columns, "y", {"a", "b"}, {})
    assert classify_outcome(table) in ({"asked"}, {"correct"})


def test_a_dominant_crossed_category_is_an_input():
    columns = make_factorial(10)
    columns["c"] = np.array(["epoxy", "none", "zinc"])[columns["c"].astype(int) - 1].tolist()
    assert get_input_names(columns) == ["a", "b", "c"]


@pytest.mark.parametrize("template", ["{}", "B{}", "2026-0{}-15"])
def test_a_batch_that_spans_several_settings_needs_explicit_inputs(template):
    columns = make_factorial(0.3)
    columns["batch"] = [template.format(1 + index // 7) for index in range(27)]
    columns["c"] = 10 * columns["c"]
    with pytest.raises(BurnishError, match=r"batch may .*--inputs"):
        get_input_names(columns)
