"""Feature selection by discriminant power."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from burnish.dtypes import Floats

CRITERIA = ("Fisher's criterion", "separation index", "Bhattacharyya distance")


def compute_discriminant_powers(rows: ArrayLike, classes: ArrayLike) -> dict[str, Floats]:
    """Return each feature's class separation, summed over all pairs of classes, by criterion.

    `rows` has shape (n_samples, n_features), and `classes` (n_samples,).
    """
    values = np.asarray(rows, np.float64)
    members = [values[np.equal(classes, name)] for name in np.unique(classes)]
    means = [member.mean(axis=0) for member in members]
    # A floor, since a feature that is constant in a class would have infinite power.
    min_std = 1e-3 * values.std(axis=0) + 1e-12
    stds = [np.maximum(m.std(axis=0, ddof=int(len(m) > 1)), min_std) for m in members]
    powers = np.zeros((len(CRITERIA), values.shape[1]))
    for a, b in combinations(range(len(members)), 2):
        mean_difference, ratio = np.abs(means[a] - means[b]), (stds[a] / stds[b]) ** 2
        fisher = mean_difference**2 / (stds[a] ** 2 + stds[b] ** 2)
        separation = mean_difference / (stds[a] + stds[b])
        powers += fisher, separation, (np.log((ratio + 1 / ratio + 2) / 4) + fisher) / 4
    return dict(zip(CRITERIA, powers, strict=True))


def select_top_features(powers: ArrayLike, threshold: float) -> list[int]:
    """Return the top features whose fraction of the total power is nearest to `threshold`.

    >>> select_top_features([1, 5, 2.9, 1.1], 0.8)
    [1, 2]
    """
    order = np.argsort(np.negative(powers), kind="stable")
    cumulative = np.take(powers, order).cumsum()
    count = np.abs(cumulative - threshold * cumulative[-1]).argmin() + 1
    return [int(feature) for feature in order[: len(order) if threshold == 1 else count]]


def select_common_features(powers: Mapping[str, Floats], threshold: float) -> list[int]:
    """Return the intersection of the criteria's selections or, if that is empty, their union."""
    selections = [set(select_top_features(power, threshold)) for power in powers.values()]
    return sorted(set.intersection(*selections) or set.union(*selections))
