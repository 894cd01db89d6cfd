"""Grouped cross-validation of the spray methods."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from tqdm import tqdm

from burnish.dtypes import Floats
from burnish.learning.intervals import DEFAULT_LEVEL
from burnish.learning.validation import ErrorMetrics, Fold, compute_coverage_percent, compute_errors
from burnish.spray.methods import CHOICES, METHODS, can_log_transform, fit_processes
from burnish.spray.quadratic import MAX_INPUT_COUNT
from burnish.spray.repeats import Repeats
from burnish.spray.selection import Selection, compute_validation_groups, make_folds
from burnish.spray.skill import Baseline, compare_with_mean
from burnish.spray.targets import compute_predictive_std
from burnish.spray.training import ignore_convergence_warnings
from burnish.spray.trials import MIN_SETTING_COUNT, Trials, require_trials

NOISE_FLOOR_METHOD = "repeats"


@dataclass(frozen=True)
class Score:
    """One method's errors on one target. `picked` counts the folds in which `auto` chose each."""

    target: str
    method: str
    errors: ErrorMetrics
    truth: Floats
    predicted: Floats
    coverage_percent: float | None = None
    picked: dict[str, int] = field(default_factory=dict)
    baseline: Baseline | None = None


def evaluate_methods(trials: Trials, methods: Sequence[str] | None = None) -> list[Score]:
    """Cross-validate `methods` (default: all that apply) on each target of `trials`.

    If any setting is repeated, each target also gets a `NOISE_FLOOR_METHOD` score: the error that
    the within-setting variance alone causes.
    """
    require_trials(trials)
    inapplicable = [
        name
        for name, method_info in METHODS.items()
        if len(trials.targets) < method_info.min_target_count
    ]
    if trials.rows.shape[1] > MAX_INPUT_COUNT:
        inapplicable.append("quadratic")
    logs = {
        name: can_log_transform(name)
        for name in methods or CHOICES
        if methods or name not in inapplicable
    }
    trials.require_settings(MIN_SETTING_COUNT + 1)
    selection = cache(lambda logs: Selection(trials, allows_log=logs))
    scores: list[Score] = []
    with ignore_convergence_warnings():
        for method in logs:
            if method == "auto":
                scores += _score_nested(trials)
            else:
                scores += _score_method(selection(logs[method]), method)
    return sorted(
        [*scores, *_score_noise_floor(trials)], key=lambda score: trials.targets.index(score.target)
    )


def _score_nested(trials: Trials) -> Iterator[Score]:
    """Score `auto` by nested cross-validation: selection is repeated inside each fold."""
    folds = make_folds(trials)
    estimates: list[list[Floats]] = [[] for _ in trials.targets]
    selected_methods = []
    for train, test_indices in tqdm(folds, "auto", delay=2, leave=False):
        inner, rows = (
            Selection(trials.select_rows(train), progress=False),
            trials.rows[test_indices],
        )
        fitting = inner.final_fitting
        selected_methods.append(inner.select_methods())
        processes = fitting.fit_method(fit_processes)
        means = inner.predict(processes, rows)
        for column, method in enumerate(selected_methods[-1]):
            target = inner.calibrate_target(column, method)
            value = inner.predict(fitting.fit_method(METHODS[method].fit), rows)[:, column]
            std = compute_predictive_std(
                value, means[:, column], processes[column].predict_variance(rows)
            )
            bounds = target.compute_interval(value, std, DEFAULT_LEVEL)
            estimates[column].append(np.array([target.scale.to_natural(value), *bounds]))
    for column, fold_estimates in enumerate(estimates):
        picked = dict(
            Counter(fold_methods[column] for fold_methods in selected_methods).most_common()
        )
        yield _create_score(trials, folds, column, "auto", np.hstack(fold_estimates), picked)


def _score_method(selection: Selection, method: str) -> Iterator[Score]:
    """Score one method. Each fifth of the settings gets intervals calibrated on the others."""
    values, stds = selection.predict_out_of_fold(method), selection.compute_stds(method)
    settings = np.unique(
        selection.trials.setting_indices[selection.test_indices], return_inverse=True
    )[1]
    parts = settings % 5
    for column, scale in enumerate(selection.scales):
        estimates = np.tile(scale.to_natural(values[:, column]), (3, 1))
        for part in np.unique(parts):
            is_test = parts == part
            target = selection.calibrate_target(column, method, np.flatnonzero(~is_test))
            value, std = values[is_test, column], stds[is_test, column]
            estimates[1:, is_test] = target.compute_interval(value, std, DEFAULT_LEVEL)
        yield _create_score(selection.trials, selection.folds, column, method, estimates, {})


def _create_score(
    trials: Trials,
    folds: list[Fold],
    column: int,
    method: str,
    estimates: Floats,
    picked: dict[str, int],
) -> Score:
    test_indices = np.concatenate([test_indices for _, test_indices in folds])
    truth, (value, low, high) = trials.results[test_indices, column], estimates
    covered = compute_coverage_percent(truth, low, high)
    baseline = compare_with_mean(
        trials.results[:, column], value, folds, compute_validation_groups(trials)
    )
    return Score(
        trials.targets[column],
        method,
        compute_errors(truth, value),
        truth,
        value,
        covered,
        picked,
        baseline,
    )


def _score_noise_floor(trials: Trials) -> Iterator[Score]:
    """Yield the errors of an oracle that predicts each setting's true mean."""
    repeats, setting = Repeats.from_rows(trials.codes, trials.results), trials.setting_indices
    repeated = repeats.counts[setting] > 1
    if not repeated.any():
        return
    truth, setting = trials.results[repeated], setting[repeated]
    counts = repeats.counts[setting, None]
    # Bessel's correction: a sample mean is biased towards its own repeats.
    perfect = truth + (repeats.means[setting] - truth) * np.sqrt(counts / (counts - 1))
    for name, true, best in zip(trials.targets, truth.T, perfect.T, strict=True):
        yield Score(name, NOISE_FLOOR_METHOD, compute_errors(true, best), true, best)
