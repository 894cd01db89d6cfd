"""The training data that a spray method receives, with a cache of fitted methods."""

from collections.abc import Callable, Sequence
from typing import Any

from burnish.dtypes import Floats
from burnish.parallel import map_in_threads
from burnish.spray.targets import Scale

type FitFunction = Callable[[Fitting], list[Any]]


class Fitting:
    """One training set, on which each method is fitted at most once.

    Parameters
    ----------
    rows : array of shape (n_rows, n_features)
        Encoded inputs, in [-1, 1].
    values : array of shape (n_rows, n_targets)
        Readings, standardised by `scales`.
    scales : sequence of Scale, one per target
    is_serial : bool, default False
        Fit the targets on one thread, because other folds are fitted in parallel.
    """

    def __init__(
        self, rows: Floats, values: Floats, scales: Sequence[Scale] = (), *, is_serial: bool = False
    ) -> None:
        self.rows, self.values, self.scales = rows, values, scales
        self._is_serial = is_serial
        self.fitted: dict[FitFunction, list[Any]] = {}

    def fit_method(self, fit: FitFunction) -> list[Any]:
        """Return the cached result of `fit`: a fitted estimator for each target."""
        if fit not in self.fitted:
            self.fitted[fit] = fit(self)
        return self.fitted[fit]

    def fit_per_target(self, estimator: Any) -> list[Any]:
        """Return a clone of a scikit-learn `estimator` fitted to each target."""
        from sklearn.base import clone

        def fit_column(column: Floats) -> Any:
            return clone(estimator).fit(self.rows, column)

        columns = list(self.values.T)
        return list(
            map(fit_column, columns) if self._is_serial else map_in_threads(fit_column, columns)
        )
