"""Linear models that detect out-of-distribution textures. They are stored in model cards."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict

from burnish.dtypes import Floats
from burnish.learning.validation import Indices, make_grouped_folds, predict_out_of_fold

MIN_STD = 0.02
# Added to every eigenvalue, so that the covariance of a few specimens is not singular.
_SHRINKAGE = 0.01
_BLUR_PENALTY = 0.05
_ZOOM_PENALTY = 0.03
# The limit is this multiple of the out-of-fold RMS error, and at least this log ratio.
_ZOOM_RMS_MULTIPLE, _MIN_LOG_ZOOM_LIMIT = 2.7, 0.13


class MahalanobisModel(BaseModel):
    """The mean and the whitening matrix of the training features."""

    model_config = ConfigDict(frozen=True)

    centre: list[float]
    whitening: list[list[float]]

    @classmethod
    def fit(cls, rows: Floats) -> Self:
        std = np.maximum(rows.std(axis=0), MIN_STD)
        scaled = (rows - rows.mean(axis=0)) / std
        variances, axes = np.linalg.eigh(scaled.T @ scaled / len(rows))
        whitening = axes / np.sqrt(variances + _SHRINKAGE) / std[:, None]
        return cls(centre=rows.mean(axis=0).tolist(), whitening=whitening.tolist())

    @cached_property
    def _arrays(self) -> tuple[Floats, Floats]:
        return np.array(self.centre), np.array(self.whitening)

    def compute_distances(self, rows: Floats) -> Floats:
        """Return the Mahalanobis distance of each row of features."""
        centre, whitening = self._arrays
        whitened = (rows - centre) @ whitening
        return np.asarray(np.sqrt(np.vecdot(whitened, whitened)))


class _LinearModel(BaseModel):
    model_config = ConfigDict(frozen=True)

    weights: list[float]

    @cached_property
    def _weight_array(self) -> Floats:
        return np.array(self.weights)


class LinearDiscriminant(_LinearModel):
    """Separates the training images from altered copies of them, such as blurred ones.

    A sharpness threshold misses a blurred rough surface, which resembles a sharp smooth one.
    """

    limit: float

    @classmethod
    def fit(cls, accepted: Floats, rejected: Floats) -> Self:
        rows = np.vstack([accepted, rejected])
        weights, intercept = _fit_ridge(rows, np.arange(len(rows)) >= len(accepted), _BLUR_PENALTY)
        return cls(weights=weights.tolist(), limit=max(0.5 - intercept, (accepted @ weights).max()))

    def is_rejected(self, row: Floats) -> bool:
        return bool(row @ self._weight_array > self.limit)


class MagnificationEstimator(_LinearModel):
    """A ridge regression of log magnification, fitted to rescaled training images.

    Variation in grain size resembles magnification, so `limit` comes from the out-of-fold error.
    """

    intercept: float
    limit: float

    @classmethod
    def fit(cls, views: Floats, rescaled: Floats, zooms: ArrayLike, specimens: ArrayLike) -> Self:
        """`views` and `rescaled` have shape (images, views, features), with one of `zooms` each."""
        view_count, repeats = views.shape[1], max(views.shape[1] // rescaled.shape[1], 1)
        # Repeat the rescaled views, so that they have about the same weight as the others.
        rows = np.concatenate([views, rescaled.repeat(repeats, axis=1)], axis=1)
        log_zooms = np.concatenate([np.zeros(view_count), np.log(zooms).repeat(repeats)])

        def fit_subset(indices: Indices) -> tuple[Floats, float]:
            return _fit_ridge(
                np.concatenate(rows[indices]), np.tile(log_zooms, len(indices)), _ZOOM_PENALTY
            )

        def predict_fold(train: Indices, test: Indices) -> Floats:
            weights, intercept = fit_subset(train)
            return views[test] @ weights + intercept

        rms_error = np.sqrt(
            np.mean(predict_out_of_fold(predict_fold, make_grouped_folds(specimens)) ** 2)
        )
        weights, intercept = fit_subset(np.arange(len(rows)))
        limit = max(_ZOOM_RMS_MULTIPLE * rms_error, _MIN_LOG_ZOOM_LIMIT)
        return cls(weights=weights.tolist(), intercept=intercept, limit=limit)

    def estimate_log_zoom(self, row: Floats) -> float:
        return float(row @ self._weight_array + self.intercept)


def _fit_ridge(rows: Floats, target: NDArray[Any], penalty: float) -> tuple[Floats, float]:
    """Return the weights and intercept for raw `rows`, with the penalty in standardised units."""
    centre, std = rows.mean(axis=0), np.maximum(rows.std(axis=0), MIN_STD)
    scaled = (rows - centre) / std
    penalised = scaled.T @ scaled + penalty * len(rows) * np.eye(rows.shape[1])
    weights = np.linalg.solve(penalised, scaled.T @ target) / std
    return weights, float(target.mean() - centre @ weights)
