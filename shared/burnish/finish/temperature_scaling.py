"""Temperature scaling: calibrated probabilities from a classifier's scores."""

import numpy as np
from numpy.typing import NDArray

from burnish.dtypes import Floats

_INVERSE_TEMPERATURES = np.geomspace(0.5, 50, 61)


def compute_softmax(scores: Floats) -> Floats:
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True), dtype=np.float64)
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def fit_inverse_temperature(
    scores: Floats, classes: NDArray[np.intp], specimen_count: int
) -> tuple[float, float]:
    """Return the factor on `scores` that minimises the softmax log loss, and that loss.

    `scores` are out-of-fold, of shape (n_samples, n_classes). As in Platt scaling, the targets are
    smoothed by 1 / (`specimen_count` + 2). With no samples, the factor is the smallest allowed.
    """
    if not len(classes):
        return float(_INVERSE_TEMPERATURES[0]), float("inf")
    smoothing = 1 / (specimen_count + 2)
    targets = np.full(scores.shape, smoothing / (scores.shape[1] - 1))
    targets[np.arange(len(classes)), classes] = 1 - smoothing
    losses = [
        -(targets * np.log(compute_softmax(k * scores))).sum(axis=1).mean()
        for k in _INVERSE_TEMPERATURES
    ]
    return float(_INVERSE_TEMPERATURES[np.argmin(losses)]), float(min(losses))
