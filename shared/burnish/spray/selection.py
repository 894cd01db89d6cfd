"""Method selection and conformal interval calibration, by grouped cross-validation."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import stats
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from burnish.dtypes import Floats
from burnish.errors import BurnishError
from burnish.learning.intervals import DEFAULT_LEVEL, compute_conformal_quantile
from burnish.learning.validation import Fold, Indices, encode_groups, make_grouped_folds
from burnish.parallel import can_fork, map_in_processes, map_in_threads
from burnish.spray.fitting import FitFunction, Fitting
from burnish.spray.gaussian_process import optimise_prior
from burnish.spray.methods import METHODS, fit_linked_processes, fit_processes, import_estimators
from burnish.spray.quadratic import MIN_SPARE_SETTINGS, count_spare_settings, find_essential_rows
from burnish.spray.repeats import Repeats
from burnish.spray.skill import Baseline, compare_with_mean
from burnish.spray.structure import compute_group_p_value
from burnish.spray.targets import LEVELS, Scale, Target, compute_predictive_std
from burnish.spray.trials import MIN_SETTING_COUNT, Trials

MIN_NETWORK_GROUPS = 75  # With fewer groups, a network interpolates the noise.
MAX_TEST_GROUPS = 1000
# Multiplies input count / setting count. The smallest value at which simulated L16 designs achieved
# their stated conformance probabilities.
VARIANCE_INFLATION = 3
_MAX_PLAN_CORRELATION = 0.2  # Allows an orthogonal array to lose one setting.


def compute_validation_groups(trials: Trials) -> Indices:
    """Return a group index per row: rows with equal numeric inputs must share a fold.

    Rows that differ only in a category are nearly repeats, and would leak. If that gives fewer than
    10 groups, only exact repeats are grouped. Groups that overlap in `trials.groups` are merged.
    """
    numeric = [not column.categories for column in trials.inputs]
    if not any(numeric) or (groups := encode_groups(trials.codes[:, numeric])).max() + 1 < 10:
        groups = trials.setting_indices
    return groups if trials.groups is None else _merge_groups(groups, trials.groups)


def _merge_groups(settings: Indices, labels: Indices) -> Indices:
    """Return the connected components of rows that have the same setting or the same label."""
    offset = settings.max() + 1
    node_count = offset + labels.max() + 1
    edges = coo_array((np.ones(len(labels)), (settings, offset + labels)), (node_count, node_count))
    groups = encode_groups(connected_components(edges, directed=False)[1][settings])
    if (count := groups.max() + 1) < MIN_SETTING_COUNT:
        raise BurnishError(
            f"groups gives {count} independent groups, after merging those with a common setting; "
            f"validation needs {MIN_SETTING_COUNT}. Use finer groups, or omit them."
        )
    return groups


def _split_groups(groups: Indices) -> list[Fold]:
    """Return ten folds for a small table, or five, truncated at `MAX_TEST_GROUPS` test groups."""
    count = groups.max() + 1
    folds = make_grouped_folds(groups, 10 if count <= 100 and len(groups) <= 3000 else 5)
    return folds[: int(np.ceil(len(folds) * MAX_TEST_GROUPS / count))]


def make_folds(trials: Trials) -> list[Fold]:
    """Return validation folds that leave a response-surface design able to fit its quadratic.

    Such a design has few spare settings, so they are held out one at a time. The centre of a
    Box-Behnken design alone determines the curvature, so it is never held out.
    """
    groups = compute_validation_groups(trials)
    folds, group_count = _split_groups(groups), int(groups.max()) + 1
    spare_count = count_spare_settings(trials.rows)
    if spare_count < MIN_SPARE_SETTINGS or spare_count >= 2 + group_count / 10 or group_count > 30:
        return folds
    essential = find_essential_rows(trials.rows)
    return [
        fold for fold in make_grouped_folds(groups, group_count) if not essential[fold[1]].any()
    ]


class Selection:
    """Cached out-of-fold predictions for the rows `test_indices`, and decisions based on them.

    `final_fitting` has every row.
    """

    def __init__(self, trials: Trials, *, allows_log: bool = True, progress: bool = True) -> None:
        self._progress = progress
        self.trials, self.rows = trials, trials.rows
        select_column_scale = partial(select_scale, self.rows, allows_log=allows_log)
        self.scales = list(map_in_threads(select_column_scale, list(trials.results.T)))
        self.values = np.column_stack(
            [
                scale.to_standard(column)
                for scale, column in zip(self.scales, trials.results.T, strict=True)
            ]
        )
        self._groups = compute_validation_groups(trials)
        self.folds = make_folds(trials)
        self.test_indices = np.concatenate([test_indices for _, test_indices in self.folds])
        self._fittings = [
            Fitting(
                self.rows[train], self.values[train], self.scales, is_serial=len(self.folds) > 1
            )
            for train, _ in self.folds
        ]
        self.final_fitting = Fitting(self.rows, self.values, self.scales)
        self._predictions: dict[tuple[str, int], Floats] = {}

    def predict_out_of_fold(self, method: str, fold_count: int | None = None) -> Floats:
        """Return standardised predictions, one column per target, of `fold_count` folds."""
        predict_fold = partial(self._predict_fold, method)
        fold_indices = range(len(self.folds))[:fold_count]
        missing = [fold for fold in fold_indices if (method, fold) not in self._predictions]
        if missing and METHODS[method].family != "forest":  # Forests reset the warning filters.
            list(map_in_threads(predict_fold, missing, method if self._progress else None))
        return np.vstack([predict_fold(fold) for fold in fold_indices])

    def prefetch_folds(self, methods: Sequence[str]) -> None:
        """Compute the out-of-fold predictions of `methods` on every core."""

        def predict_methods(fold: int) -> None:
            for method in methods:
                self._predict_fold(method, fold)

        self._run_prefetch_tasks(
            [partial(predict_methods, fold) for fold in range(len(self.folds))]
        )

    def predict(self, estimators: list[Any], rows: Floats) -> Floats:
        pairs = zip(self.scales, estimators, strict=True)
        return np.column_stack(
            [scale.clip_to_range(estimator.predict(rows)) for scale, estimator in pairs]
        )

    def compute_stds(self, method: str) -> Floats:
        return compute_predictive_std(
            self.predict_out_of_fold(method), self.predict_out_of_fold("gp"), self._variances
        )

    def select_methods(self) -> list[str]:
        """Return each target's method with the lowest out-of-fold mean absolute error."""
        settings = self.trials.setting_indices.max() + 1
        coefficients = np.linalg.matrix_rank(self.rows - self.rows[0]) + 1
        # A training fold would have too few settings to determine a linear model.
        if settings <= coefficients + 1:
            return ["ridge"] * len(self.scales)
        families = {"simple"}
        if count_spare_settings(self.rows) >= MIN_SPARE_SETTINGS:
            families.add("polynomial")
        if settings > 2 * coefficients:
            families |= {"smooth", "forest"}
            if self._groups.max() >= MIN_NETWORK_GROUPS:
                families.add("network")
        # Flexible methods must win by more than the sampling error.
        penalty = 1 + 0.5 / np.sqrt(settings)
        names = [
            name
            for name, method in METHODS.items()
            if method.family in families and len(self.scales) >= method.min_target_count
        ]
        fast_names = [name for name in names if METHODS[name].family not in ("forest", "network")]
        self.prefetch_folds(fast_names)
        self._prefetch_slow_methods(names, fast_names, penalty)
        errors: dict[str, Floats] = {}
        for name in names:
            pilot, competitor_errors = METHODS[name].pilot, list(errors.values())
            if name in fast_names:
                errors[name] = self._compute_errors(name)
            elif pilot and not self._is_competitive(pilot, 1, competitor_errors):
                continue
            elif self._is_competitive(name, penalty, competitor_errors):
                errors[name] = penalty * self._compute_errors(name)
        means = np.array([method_errors.mean(axis=0) for method_errors in errors.values()])
        return [list(errors)[index] for index in means.argmin(axis=0)]

    def calibrate_target(
        self, column: int, method: str, subset: Indices | slice = slice(None)
    ) -> Target:
        """Calibrate the intervals of target `column` on the out-of-fold rows in `subset`."""
        stds = self.compute_stds(method)[subset, column]
        min_std = 0.75 * float(np.median(stds))
        # Apply a floor, as inference does, or one overconfident fold would inflate every interval.
        scores = self._compute_errors(method)[subset, column] / np.maximum(stds, min_std / 2)
        settings = self.trials.setting_indices[self.test_indices][subset]
        if self.trials.groups is not None:  # Then a group, not a setting, is one observation.
            settings = self._groups[self.test_indices][subset]
        multiples = _compute_quantiles(scores, settings)
        half_widths = None
        has_skill = self.compare_with_mean(column, method).has_skill
        if not (has_skill or self._is_screening_design(column)):
            values = self.values[:, column]
            residuals = np.concatenate(
                [values[test_indices] - values[train].mean() for train, test_indices in self.folds]
            )
            half_widths = _compute_quantiles(np.abs(residuals[subset]), settings)
        # Out-of-fold settings are all new. At a training setting the predictive std is far smaller,
        # so floor it by the repeats' variance, or without repeats near the out-of-fold median.
        repeats = Repeats.from_rows(self.rows, self.values[:, [column]])
        degrees_of_freedom = len(self.rows) - len(repeats.counts)
        if degrees_of_freedom >= 4:
            variance = repeats.scatter.sum() / degrees_of_freedom * (1 + 1 / len(repeats.counts))
            half_width = stats.t.ppf((1 + DEFAULT_LEVEL) / 2, degrees_of_freedom) * np.sqrt(
                variance
            )
            min_std = max(min_std / 2, half_width / multiples[LEVELS.index(DEFAULT_LEVEL)])
        return Target(
            name=self.trials.targets[column],
            method=method,
            scale=self.scales[column],
            multiples=multiples,
            least_spread=min_std,
            caution=VARIANCE_INFLATION
            * sum(model_input.is_varying for model_input in self.trials.inputs)
            / len(repeats.counts),
            has_skill=has_skill,
            baseline_half_widths=half_widths,
        )

    def compare_with_mean(self, column: int, method: str) -> Baseline:
        """Compare the held-out predictions of `method` for target `column` with a constant."""
        predicted = self.scales[column].to_natural(self.predict_out_of_fold(method)[:, column])
        return compare_with_mean(
            self.trials.results[:, column], predicted, self.folds, self._groups
        )

    def _is_screening_design(self, column: int) -> bool:
        """Whether repeats show that the settings matter, in a plan too small to validate skill.

        `VARIANCE_INFLATION` is calibrated for such tables, so their intervals are not widened.
        """
        settings = self.trials.setting_indices
        is_small = settings.max() + 1 <= 3 * (self.rows.shape[1] + 1)
        codes = np.unique(
            self.trials.codes[:, [model_input.is_varying for model_input in self.trials.inputs]],
            axis=0,
        )
        correlations = np.triu(np.atleast_2d(np.corrcoef(codes.T)), 1)
        is_planned = np.abs(correlations).max() < _MAX_PLAN_CORRELATION
        p_value = compute_group_p_value(self.values[:, column], settings)
        return bool(is_small and is_planned and p_value < 0.002)

    @cached_property
    def _variances(self) -> Floats:
        def predict_fold_variances(fold: int) -> Floats:
            processes, rows = (
                self._fittings[fold].fit_method(fit_processes),
                self._get_test_rows(fold),
            )
            return np.column_stack([process.predict_variance(rows) for process in processes])

        return np.vstack([predict_fold_variances(fold) for fold in range(len(self.folds))])

    def _predict_fold(self, method: str, fold: int) -> Floats:
        if (method, fold) not in self._predictions:
            estimators = self._fittings[fold].fit_method(METHODS[method].fit)
            self._predictions[method, fold] = self.predict(estimators, self._get_test_rows(fold))
        return self._predictions[method, fold]

    def _prefetch_slow_methods(
        self, names: Sequence[str], fast_names: Sequence[str], penalty: float
    ) -> None:
        """Start each slow method in `names`, and the final fit, before the selection needs them."""
        errors = [self._compute_errors(name) for name in fast_names]
        leaders = np.array([error.mean(axis=0) for error in errors]).argmin(axis=0)
        is_linked = any(METHODS[fast_names[index]].fit is fit_linked_processes for index in leaders)
        final_fit = fit_linked_processes if is_linked else fit_processes
        tasks: list[Callable[[], object]] = [partial(self.final_fitting.fit_method, final_fit)]
        for name in names:
            if METHODS[name].family == "forest":
                tasks.append(partial(self._is_competitive, name, penalty, errors))
            elif METHODS[name].family == "network":
                first_method, folds = METHODS[name].pilot or name, range(len(self.folds))[:2]
                tasks += [partial(self._predict_fold, first_method, fold) for fold in folds]
        self._run_prefetch_tasks(tasks)

    def _run_prefetch_tasks(self, tasks: Sequence[Callable[[], object]]) -> None:
        """Run `tasks` in forked processes, and cache their predictions and Gaussian processes.

        Small fits and forests hold the GIL, so threads cannot overlap them. Every fit is seeded,
        and whatever is missing is computed on demand, so the model does not depend on this.
        """
        if len(tasks) < 2 or not can_fork():
            return
        fittings, label = [*self._fittings, self.final_fitting], "fit" if self._progress else None

        def run_task(
            index: int,
        ) -> tuple[dict[tuple[str, int], Floats], dict[tuple[int, FitFunction], list[Any]]]:
            self._progress, known = False, [set(fitting.fitted) for fitting in fittings]
            tasks[index]()
            return self._predictions, {
                (number, fit): fitting.fitted[fit]
                for number, fitting in enumerate(fittings)
                for fit in (fit_processes, fit_linked_processes)
                if fit in fitting.fitted and fit not in known[number]
            }

        import_estimators()
        for predictions, fitted in map_in_processes(run_task, range(len(tasks)), label):
            self._predictions |= predictions
            for (number, fit), estimators in fitted.items():
                fittings[number].fitted[fit] = estimators

    def _get_test_rows(self, fold: int) -> Floats:
        return self.rows[self.folds[fold][1]]

    def _compute_errors(self, method: str, fold_count: int | None = None) -> Floats:
        predicted = self.predict_out_of_fold(method, fold_count)
        return np.asarray(np.abs(predicted - self.values[self.test_indices[: len(predicted)]]))

    def _is_competitive(self, method: str, penalty: float, competitor_errors: list[Floats]) -> bool:
        """Run a slow method two folds at a time; return False once it loses on every target."""
        for fold_count in range(2, len(self.folds) + 2, 2):
            errors = penalty * self._compute_errors(method, fold_count)
            best = np.min(
                [competitor[: len(errors)].mean(axis=0) for competitor in competitor_errors], axis=0
            )
            group_count = len(np.unique(self._groups[self.test_indices[: len(errors)]]))
            # A network costs 100 times as much as a forest, so it gets no tolerance.
            tolerance = 1.5 / np.sqrt(group_count) if METHODS[method].family == "forest" else 0
            if (errors.mean(axis=0) >= (1 + tolerance) * best).all():
                return False
        return True


def select_scale(rows: Floats, readings: Floats, allows_log: bool = True) -> Scale:
    """Return the linear or logarithmic scale, whichever has the higher log evidence."""
    linear_scale = Scale.from_readings(readings, logged=False)
    if not allows_log or readings.min() <= 0:
        return linear_scale
    settings = encode_groups(rows)
    is_sampled = np.random.default_rng(0).permutation(settings.max() + 1)[settings] < 200

    def compute_log_evidence(scale: Scale) -> float:
        log_jacobian = np.log(scale.size * readings[is_sampled] ** float(scale.logged)).sum()
        prior = optimise_prior(
            Repeats.from_rows(rows[is_sampled], scale.to_standard(readings[is_sampled])[:, None])
        )
        return float(prior.log_evidence - log_jacobian)

    return max(linear_scale, Scale.from_readings(readings, logged=True), key=compute_log_evidence)


def _compute_quantiles(scores: Floats, settings: Indices) -> tuple[float, ...]:
    """Return conformal quantiles at `LEVELS`, extrapolated by Student's t where data is too few."""
    count = len(np.unique(settings))
    student = stats.t.ppf((1 + np.array(LEVELS)) / 2, count)
    quantiles = np.array([compute_conformal_quantile(scores, level, settings) for level in LEVELS])
    quantiles[0] = 0
    last = np.isfinite(quantiles).sum() - 1
    size = max(np.sqrt(np.mean(scores**2)), quantiles[last] / student[last] if last else 0)
    quantiles[last + 1 :] = size * student[last + 1 :]
    # Strictly increasing, even for a perfect fit.
    return tuple((quantiles + 1e-6 * student).tolist())
