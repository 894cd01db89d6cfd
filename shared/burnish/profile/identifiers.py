"""The paper's five outlier identifiers.

Each takes `x` and `z` of shape (n_points,), in ascending x, and a `window` in points, and returns a
mask of the outliers. RLWR is robust locally weighted regression (LOWESS).
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from burnish.dtypes import Floats, Mask
from burnish.profile.kernel import compute_median, compute_rolling_median
from burnish.profile.lowess import smooth_lowess

MAD_TO_SIGMA = 1.4826
_ROUNDING = 1e-9  # Smaller residuals are floating-point error, whatever their scatter.


def find_moving_mean_outliers(x: Floats, z: Floats, window: int = 25) -> Mask:
    """Flag points over 3 local standard deviations from the moving mean."""
    windows = _build_windows(z, window)
    sigma = np.nanstd(windows, axis=1, ddof=1)
    return np.asarray(np.abs(z - np.nanmean(windows, axis=1)) > 3 * sigma + _ROUNDING)


def find_hampel_outliers(x: Floats, z: Floats, window: int = 25) -> Mask:
    """Flag points over 3 scaled median absolute deviations from the moving median."""
    medians = compute_rolling_median(z, window)
    ordered = np.sort(np.abs(_build_windows(z, window) - medians[:, None]))
    rows, counts = np.arange(len(z)), np.isfinite(ordered).sum(axis=1)
    sigma = MAD_TO_SIGMA * (ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2
    return np.asarray(np.abs(z - medians) > 3 * sigma + _ROUNDING)


def find_rlwr_3sigma_outliers(x: Floats, z: Floats, window: int = 11) -> Mask:
    """Flag RLWR residuals over 3 standard deviations from their mean."""
    residuals = z - smooth_lowess(x, z, window)
    residuals -= residuals.sum() / len(z)
    sigma = math.sqrt(residuals.dot(residuals) / (len(z) - 1))
    return np.abs(residuals) > 3 * sigma + _ROUNDING


def find_rlwr_median_outliers(x: Floats, z: Floats, window: int = 11) -> Mask:
    """Flag RLWR residuals over 3 scaled median absolute deviations from their median."""
    residuals = z - smooth_lowess(x, z, window)
    deviations = np.abs(residuals - compute_median(residuals))
    return deviations > 3 * MAD_TO_SIGMA * compute_median(deviations) + _ROUNDING


def find_rlwr_quartile_outliers(x: Floats, z: Floats, window: int = 11) -> Mask:
    """Flag RLWR residuals over 1.5 interquartile ranges outside the quartiles."""
    residuals = z - smooth_lowess(x, z, window)
    lower, upper = np.percentile(residuals, (25, 75))
    return np.asarray(np.abs(residuals - (lower + upper) / 2) > 2 * (upper - lower) + _ROUNDING)


IDENTIFIERS: dict[str, Callable[..., Mask]] = {
    "moving-mean": find_moving_mean_outliers,
    "hampel": find_hampel_outliers,
    "rlwr-3sigma": find_rlwr_3sigma_outliers,
    "rlwr-median": find_rlwr_median_outliers,
    "rlwr-quartile": find_rlwr_quartile_outliers,
}


def _build_windows(values: Floats, window: int) -> Floats:
    """Return the window centred on each point, padded with NaN past the ends."""
    half = window // 2
    return sliding_window_view(np.pad(values, half, constant_values=np.nan), 2 * half + 1)
