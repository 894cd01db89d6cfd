"""The scikit-learn interface to spray training and inference."""

from collections.abc import Sequence
from dataclasses import astuple, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, validate_data

from burnish.dtypes import Floats
from burnish.errors import BurnishError, format_quoted, get_reason
from burnish.learning.estimator import ModelEstimator, OnRefusal, report_refusals, warn_training
from burnish.learning.intervals import DEFAULT_LEVEL
from burnish.reasons import Reason, ReasonCode
from burnish.spray.inputs import Input
from burnish.spray.model import SprayModel
from burnish.spray.training import train
from burnish.spray.trials import Trials


class ProcessRegressor(MultiOutputMixin, RegressorMixin, ModelEstimator[SprayModel]):  # type: ignore[misc]
    """Predicts process results from settings, with conformal prediction intervals.

    `fit` trains as `burnish spray train` does, but uses every column of `X` as an input. `save`
    writes the same model file, which holds this estimator alone and no other `Pipeline` step.

    Parameters
    ----------
    method : str, default "auto"
        One of `burnish.spray.methods.CHOICES`. "auto" selects one per target by cross-validation.
    categories : sequence of str or int, default ()
        Names or indices of numeric columns that are categorical. String columns always are.
    range_margin : float, default 0.0
        Extends each numeric input's accepted range at both ends, by this fraction of its span.
        The model file stores the extended range. In cross-validation a test fold can hold an
        input's extreme value, which is refused without a margin.
    on_refusal : "raise" or "warn", default "raise"
        A row is refused if a value is missing, out of range or an unknown category, or if its
        prediction is far outside the training readings. "raise" raises `RefusalError`. "warn"
        emits `RefusalWarning` and returns NaN for that row.
    simulated : bool, default False
        Whether the training data is simulated. A real cell refuses such a model.

    Attributes
    ----------
    model_ : SprayModel
        Its `card` has the selected methods and their cross-validated errors.
    target_names_ : tuple of str
    """

    target_names_: tuple[str, ...]
    _target_shape: tuple[int, ...]

    def __init__(
        self,
        method: str = "auto",
        *,
        categories: Sequence[str | int] = (),
        range_margin: float = 0.0,
        on_refusal: OnRefusal = "raise",
        simulated: bool = False,
    ) -> None:
        self.method = method
        self.categories = categories
        self.range_margin = range_margin
        self.on_refusal = on_refusal
        self.simulated = simulated

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Train the model. Outliers and targets without skill emit a `TrainingWarning`.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_inputs)
            An array's columns are named x0, x1, and so on.
        y : array, Series or DataFrame of shape (n_rows,) or (n_rows, n_targets)
            An array's targets are named y, or y0, y1, and so on.
        groups : array of shape (n_rows,), optional
            Rows with one label, such as a batch, share a fold in method selection and interval
            calibration. Repeats of a setting always do.
        """
        if not (isinstance(self.range_margin, Real) and 0 <= self.range_margin <= 1):
            raise BurnishError(f"range_margin must be 0 to 1, got {self.range_margin!r}")
        # `validate_data` replaces the column names, so the old model must not outlive a failed fit.
        vars(self).pop("trained_model_", None)
        values = validate_data(self, X, dtype=object, ensure_all_finite=False)
        readings = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        targets = _name_targets(y, readings)
        trials = Trials.from_columns(self._name_inputs(values), targets)
        if constant := [name for name in targets if name not in trials.targets]:
            raise BurnishError(f"target {format_quoted(constant)} is constant. Remove it from y.")
        inputs = tuple(_extend_range(column, self.range_margin) for column in trials.inputs)
        trials = replace(trials, inputs=inputs, groups=_encode_groups(groups, len(trials)))
        self.trained_model_ = trained = train(trials, self.method, simulated=self.simulated)
        self.target_names_, self._target_shape = trials.targets, readings.shape[1:]
        for message in (*trials.notes, *trained.notes, *trained.skill_warnings):
            warn_training(message)
        return self

    def predict(self, X: Any) -> Floats:
        """Return shape (n_rows,) or (n_rows, n_targets), like `y` and in its units."""
        return self._predict_estimates(X, DEFAULT_LEVEL)[..., 0]

    def predict_interval(self, X: Any, level: float = DEFAULT_LEVEL) -> Floats:
        """Return (low, high) for one new reading: shape (n_rows, 2) or (n_rows, n_targets, 2).

        `level` is each target's coverage, above 0 and at most 0.998.
        """
        return self._predict_estimates(X, level)[..., 1:]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def _name_inputs(self, values: NDArray[Any]) -> dict[str, list[Any]]:
        default_names = [f"x{index}" for index in range(values.shape[1])]
        names = list(getattr(self, "feature_names_in_", default_names))
        if unknown := [key for key in self.categories if key not in (*names, *range(len(names)))]:
            raise BurnishError(f"categories has {unknown}, but X has {format_quoted(names)}")
        columns = {}
        for index, (name, column) in enumerate(zip(names, values.T.tolist(), strict=True)):
            if name in self.categories or index in self.categories:
                column = [f"{value:.15g}" if _is_number(value) else value for value in column]
            elif any(isinstance(value, str) for value in column) and any(map(_is_number, column)):
                raise BurnishError(
                    f"column {name} of X mixes numbers and strings. "
                    "Correct it, or list it in categories."
                )
            columns[name] = column
        return columns

    def _predict_estimates(self, X: Any, level: float) -> Floats:
        """Return (value, low, high) along the last axis, with NaN for refused rows."""
        model = self.model_
        values = validate_data(self, X, dtype=object, ensure_all_finite=False, reset=False)
        codes, reasons = _encode_rows(model.card.inputs, values)
        estimates = np.full((len(codes), len(self.target_names_), 3), np.nan)
        for index, prediction in enumerate(model.predict_codes(codes, level)):
            if prediction.reason_code:
                reasons.setdefault(index, Reason(prediction.reason_code, str(prediction.refused)))
            elif prediction.predicted and index not in reasons:
                estimates[index] = list(map(astuple, prediction.predicted.values()))
        report_refusals(dict(sorted(reasons.items())), self.on_refusal)
        return estimates.reshape(len(codes), *self._target_shape, 3)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not np.isnan(float(value))


def _name_targets(y: Any, readings: Floats) -> dict[str, Floats]:
    if readings.ndim == 1:
        return {str(getattr(y, "name", None) or "y"): readings}
    names = getattr(y, "columns", [f"y{index}" for index in range(readings.shape[1])])
    targets = dict(zip(map(str, names), readings.T, strict=True))
    if len(targets) < len(names):
        raise BurnishError(f"y must have unique column names, got {list(names)}")
    return targets


def _extend_range(column: Input, fraction: float) -> Input:
    margin = 0 if column.categories else fraction * (column.high - column.low)
    return column.model_copy(update={"low": column.low - margin, "high": column.high + margin})


def _encode_groups(groups: Any, row_count: int) -> NDArray[np.intp] | None:
    if groups is None:
        return None
    if np.shape(groups) != (row_count,):
        raise BurnishError(f"groups must have shape ({row_count},), got {np.shape(groups)}")
    return np.unique(np.asarray(groups, str), return_inverse=True)[1]


def _encode_rows(inputs: Sequence[Input], values: NDArray[Any]) -> tuple[Floats, dict[int, Reason]]:
    """Return the codes, and the refusals by row index. A refused value's code is a placeholder."""
    codes = np.tile([column.low for column in inputs], (len(values), 1))
    reasons: dict[int, Reason] = {}
    for (row_index, column_index), value in np.ndenumerate(values):
        column = inputs[column_index]
        if not (isinstance(value, str) or _is_number(value)):
            message = f"{column.name} is {value!r}. Give every input."
            reasons.setdefault(row_index, Reason(ReasonCode.MISSING_SETTING, message))
            continue
        if column.categories and not isinstance(value, str):
            value = f"{value:.15g}"
        try:
            codes[row_index, column_index] = column.encode_value(value)
        except BurnishError as error:
            reasons.setdefault(row_index, get_reason(error))
    return codes, reasons
