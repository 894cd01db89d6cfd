"""Training a spray model and exporting it to a model file."""

import hashlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from burnish.learning.model import TrainedModel
from burnish.learning.validation import compute_errors
from burnish.parallel import limit_library_threads
from burnish.spray.graphs import build_table_graph, build_variance_graph, value_graph
from burnish.spray.methods import METHODS, can_log_transform, fit_processes
from burnish.spray.model import SprayCard, SprayModel
from burnish.spray.selection import Selection
from burnish.spray.skill import describe_no_skill
from burnish.spray.trials import Trials, require_trials

OUTLIER_Z_SCORE = 7


@dataclass(frozen=True)
class TrainedSprayModel(TrainedModel[SprayCard, SprayModel]):
    """A trained model, with warnings about outliers (`notes`) and targets without skill."""

    notes: list[str]
    skill_warnings: list[str]


def train(trials: Trials, method: str = "auto", *, simulated: bool = False) -> TrainedSprayModel:
    """Fit `method`, one of `methods.CHOICES`, to each target of `trials`.

    The card's `validation` has each target's held-out error and that of predicting the mean.
    `notes` names outlying readings, and `skill_warnings` the targets without skill.
    """
    require_trials(trials)
    # One BLAS thread, because rounding would otherwise depend on the core count.
    with ignore_convergence_warnings(), limit_library_threads():
        selection = Selection(trials, allows_log=can_log_transform(method))
        if method != "auto":
            selection.prefetch_folds([method, "gp"])
        selected_methods = (
            selection.select_methods() if method == "auto" else [method] * len(trials.targets)
        )
        targets = [
            selection.calibrate_target(column, method_name)
            for column, method_name in enumerate(selected_methods)
        ]
        fitting = selection.final_fitting
        processes = fitting.fit_method(fit_processes)
        estimators = [
            fitting.fit_method(METHODS[name].fit)[column]
            for column, name in enumerate(selected_methods)
        ]

    table = np.hstack([trials.codes, trials.results])
    probes = selection.rows[:: max(1, len(trials) // 200)]
    graphs, validation, skill_warnings = {"trials": build_table_graph(table)}, {}, []
    for column, (target, process) in enumerate(zip(targets, processes, strict=True)):
        graphs[f"mean-{column}"] = value_graph(process, probes)
        graphs[f"variance-{column}"] = build_variance_graph(process, probes)
        if target.method != "gp":
            graphs[f"value-{column}"] = value_graph(estimators[column], probes)
        out_of_fold = target.scale.to_natural(
            selection.predict_out_of_fold(target.method)[:, column]
        )
        measured = compute_errors(trials.results[selection.test_indices, column], out_of_fold)
        baseline = selection.compare_with_mean(column, target.method)
        for prefix, errors in ("", measured), ("baseline_", baseline.errors):
            validation[f"{target.name} {prefix}mae"] = errors.mae
            if errors.mape_percent is not None:
                validation[f"{target.name} {prefix}mape_percent"] = errors.mape_percent
        if not baseline.has_skill:
            subject = "no model beats" if method == "auto" else f"{method} does not beat"
            skill_warnings.append(describe_no_skill(target.name, subject, measured, baseline))
    card = SprayCard(
        method=method,
        data_hash=hashlib.sha256(table.tobytes()).hexdigest()[:16],
        simulated=simulated,
        validation=validation,
        inputs=trials.inputs,
        targets=tuple(targets),
        rows=len(trials),
        settings=int(trials.setting_indices.max()) + 1,
    )
    outliers = [
        message
        for column, method_name in enumerate(selected_methods)
        for message in _describe_outliers(selection, column, method_name)
    ]
    return TrainedSprayModel(card, graphs, SprayModel, outliers, skill_warnings)


def _describe_outliers(selection: Selection, column: int, method: str) -> Iterator[str]:
    """Yield a warning for up to three readings with extreme out-of-fold residuals."""
    trials, test_indices = selection.trials, selection.test_indices
    predicted = selection.predict_out_of_fold(method)[:, column]
    residuals = np.abs(selection.values[test_indices, column] - predicted)
    scores = residuals / selection.compute_stds(method)[:, column]
    for position in scores.argsort()[::-1][:3]:
        if scores[position] > max(OUTLIER_Z_SCORE, 2 * OUTLIER_Z_SCORE * float(np.median(scores))):
            index = test_indices[position]
            location = (
                f"row {trials.row_numbers[index]}" if trials.row_numbers else f"trial {index + 1}"
            )
            expected = selection.scales[column].to_natural(predicted[position])
            yield (
                f"{location}: {trials.targets[column]} is {trials.results[index, column]:g}, but "
                f"the out-of-fold prediction is {expected:.3g}. Check this outlier; it was used."
            )


@contextmanager
def ignore_convergence_warnings() -> Iterator[None]:
    """Suppress ConvergenceWarning: the MLP's iteration cap is deliberate."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield
