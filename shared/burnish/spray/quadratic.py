"""The second-order response surface, which Box-Behnken and central composite designs are for."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import Ridge

from burnish.dtypes import Floats
from burnish.errors import BurnishError
from burnish.spray.targets import Scale

MAX_INPUT_COUNT = 24
MIN_SPARE_SETTINGS = 2  # For `auto` to try the surface.
# Too small to bias an estimable term. Terms that a design aliases share their effect.
_PENALTY = 1e-3
_LINEAR_SCALE = 30  # Penalises linear terms less, so that an aliased main effect stays linear.


class QuadraticSurface:
    """Least squares on `intercept_ + x @ linear_ + x @ quadratic_ @ x`, for x in [-1, 1].

    It takes and returns values standardised by `scale`, but fits the readings as they are, even
    where other methods see logarithms.
    """

    def __init__(self, scale: Scale) -> None:
        self.scale = scale
        # Keeps the logarithm finite. It is below the bound of `Scale.clip_to_range`.
        self.minimum = scale.low**2 / scale.high / 2 if scale.logged else -np.inf

    def fit(self, X: Floats, y: Floats) -> Self:
        """Fit to `X` of shape (n_rows, n_inputs) and `y` of shape (n_rows,)."""
        input_count = X.shape[1]
        if input_count > MAX_INPUT_COUNT:
            raise BurnishError(
                f"method quadratic takes at most {MAX_INPUT_COUNT} inputs and categories, not "
                f"{input_count}. Use another --method or fewer --inputs."
            )
        ridge = Ridge(_PENALTY).fit(_expand_terms(X), self.scale.to_natural(y))
        self.intercept_ = float(ridge.intercept_)
        self.linear_ = _LINEAR_SCALE * ridge.coef_[:input_count]
        self.quadratic_ = np.zeros((input_count, input_count))
        self.quadratic_[np.triu_indices(input_count)] = ridge.coef_[input_count:]
        return self

    def predict(self, X: Floats) -> Floats:
        """Return an array of shape (n_rows,)."""
        readings = self.intercept_ + ((X @ self.quadratic_ + self.linear_) * X).sum(axis=1)
        return self.scale.to_standard(np.maximum(readings, self.minimum))


def count_spare_settings(rows: Floats) -> int:
    """Return the distinct `rows` minus the surface's independent terms; 0 for too many inputs."""
    if rows.shape[1] > MAX_INPUT_COUNT:
        return 0
    terms = _expand_terms(np.unique(rows, axis=0)[:2000])
    return len(terms) - 1 - int(np.linalg.matrix_rank(terms - terms[0], rtol=1e-6))


def find_essential_rows(rows: Floats) -> NDArray[np.bool_]:
    """Mark the rows of the one setting that has extra repeats and a leverage of 1, if any."""
    settings, indices, counts = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
    terms = np.column_stack([np.ones(len(settings)), _expand_terms(settings)])
    leverages = (terms @ np.linalg.pinv(terms, rtol=1e-6)).diagonal()
    is_essential = (leverages > 1 - 1e-6) & (counts > counts.min())
    return np.asarray(is_essential[indices.ravel()] & (is_essential.sum() == 1))


def _expand_terms(rows: Floats) -> Floats:
    first, second = np.triu_indices(rows.shape[1])
    return np.hstack([_LINEAR_SCALE * rows, rows[:, first] * rows[:, second]])
