"""The width of a prediction interval as a function of Ra."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict

from burnish.dtypes import Floats
from burnish.learning.intervals import compute_error_bound, estimate_effective_count

_WORST_CONDITION_COUNT = 3


class ConformalInterval(BaseModel):
    """A conformal bound on the error of log Ra, proportional to Ra ** `trend` within `span_um`.

    Relative errors are often larger on smooth parts. A constant ratio would then under-cover smooth
    parts and over-cover rough ones.
    """

    model_config = ConfigDict(frozen=True)

    bound: float
    trend: float
    span_um: tuple[float, float]

    @classmethod
    def fit(
        cls,
        out_of_fold_um: Floats,
        ra_um: Floats,
        specimens: NDArray[np.str_],
        level: float,
        *,
        worst_case: bool = False,
    ) -> Self:
        """Calibrate on predictions that were each made without their specimen.

        `out_of_fold_um` has shape (images,) or (images, conditions), with the unchanged image
        first. `level` holds on average over the conditions or, with `worst_case`, over the three
        with the largest errors.
        """
        predicted_um = out_of_fold_um.reshape(len(ra_um), -1)
        residuals = np.log(predicted_um / ra_um[:, None])
        effective_count = estimate_effective_count(residuals[:, 0], specimens)
        if worst_case:
            # Pooling the worst conditions has less variance than the largest of many quantiles.
            worst = np.argsort(np.sum(residuals**2, axis=0))[-_WORST_CONDITION_COUNT:]
            residuals, predicted_um = residuals[:, worst], predicted_um[:, worst]
        errors, pooled_um = np.abs(residuals).ravel(), predicted_um.ravel()
        # Few specimens lie at the ends of the range, where a power law would exaggerate the trend.
        pooled_um = np.clip(pooled_um, *np.quantile(pooled_um, [0.25, 0.75]))
        trend = _fit_trend(np.log(pooled_um), errors, len(set(specimens)))
        groups = specimens.repeat(residuals.shape[1])
        bound = compute_error_bound(errors / pooled_um**trend, groups, level, effective_count)
        return cls(bound=bound, trend=trend, span_um=(pooled_um.min(), pooled_um.max()))

    def compute_ratio(self, ra_um: ArrayLike) -> Floats:
        """Return the ratio at `ra_um`. The interval is from Ra / ratio to Ra * ratio."""
        clipped_um = np.minimum(np.maximum(ra_um, self.span_um[0]), self.span_um[1])
        return np.asarray(np.exp(self.bound * clipped_um**self.trend))


def _fit_trend(log_ra: Floats, absolute_errors: Floats, specimen_count: int) -> float:
    """Return the slope of the relative error on log Ra, shrunk towards 0 unless significant."""
    if specimen_count < 20 or not (log_ra.std() > 1e-6 and absolute_errors.std() > 1e-9):
        return 0
    correlation = float(np.corrcoef(log_ra, absolute_errors)[0, 1])
    slope = correlation * absolute_errors.std() / absolute_errors.mean() / log_ra.std()
    shrinkage = max(0, 1 - 1 / max(specimen_count * correlation**2, 1e-9))
    return float(np.clip(shrinkage * slope, -1, 1))
