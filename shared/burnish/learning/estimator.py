"""The base of the scikit-learn estimators, and their handling of refusals."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal, get_args

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from burnish.errors import BurnishError, format_list
from burnish.learning.model import TrainedModel
from burnish.reasons import Reason

OnRefusal = Literal["raise", "warn"]


class TrainingWarning(UserWarning):
    """A weakness of the training data or of the fitted model."""


class RefusalWarning(UserWarning):
    """Some samples were refused, and have a placeholder instead of a prediction."""


class RefusalError(BurnishError):
    """Some samples were refused. `reasons` has the reason for each, by sample index."""

    reasons: dict[int, Reason]


def warn_training(message: str) -> None:
    """Emit `message` as a `TrainingWarning`."""
    warnings.warn(message, TrainingWarning, stacklevel=2)


def report_refusals(reasons: Mapping[int, Reason], on_refusal: OnRefusal) -> None:
    """Raise `RefusalError` or emit `RefusalWarning`, unless `reasons` (by index) is empty."""
    if on_refusal not in get_args(OnRefusal):
        raise BurnishError(f'on_refusal: expected "raise" or "warn", but received {on_refusal!r}')
    if not reasons:
        return
    message = format_list(
        [f"X[{index}] is refused: {reason.message}" for index, reason in reasons.items()], "\n"
    )
    if on_refusal == "warn":
        warnings.warn(message, RefusalWarning, stacklevel=3)
        return
    error = RefusalError(message, next(iter(reasons.values())).code)
    error.reasons = dict(reasons)
    raise error


class ModelEstimator[ModelType](BaseEstimator):  # type: ignore[misc]
    """An estimator whose `fit(X, y, groups)` sets `trained_model_`.

    It predicts with the exported ONNX graphs, so its results equal those of the saved file.
    """

    # Under metadata routing, the outer split's groups also reach the inner validation.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    trained_model_: TrainedModel[Any, ModelType]
    _loaded: tuple[object, ModelType] | None = None

    @property
    def model_(self) -> ModelType:
        """The fitted model, loaded for inference."""
        check_is_fitted(self, "trained_model_")
        if not self._loaded or self._loaded[0] is not self.trained_model_:
            self._loaded = self.trained_model_, self.trained_model_.load_model()
        return self._loaded[1]

    def save(self, path: Path | str) -> ModelType:
        """Write the model file that commands and services load, and return its model."""
        check_is_fitted(self, "trained_model_")
        return self.trained_model_.save(path)

    def __getstate__(self) -> dict[str, Any]:
        """Omit the onnxruntime sessions, which cannot be pickled."""
        return {name: value for name, value in super().__getstate__().items() if name != "_loaded"}
