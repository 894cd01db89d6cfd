"""Height parameters of a levelled and filtered profile or map."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from burnish.dtypes import Floats
from burnish.topography.measurand import Standard

# Points per block, so that the temporary arrays stay in the processor's cache.
_BLOCK_SIZE = 32_768
# Below this root mean square, in µm, the heights are round-off and have no skewness or kurtosis.
_MIN_RMS_UM = 1e-10


class _Moments(NamedTuple):
    mean_absolute: float
    rms: float
    skewness: float
    kurtosis: float


def compute_areal_parameters(heights_um: Floats) -> dict[str, float]:
    """Return Sa, Sq, Sz, Ssk and Sku of ISO 25178-2, over the measured points of a map."""
    moments = _compute_moments(heights_um)
    return {
        **dict(zip(("sa_um", "sq_um", "ssk", "sku"), moments, strict=True)),
        "sz_um": compute_height_range(heights_um),
    }


def compute_profile_parameters(
    heights_um: Floats, section_count: int, standard: Standard
) -> dict[str, float]:
    """Return Ra, Rq, Rsk, Rku, Rp, Rv, Rz and Rt of heights above the mean line.

    ISO 4287 averages all but Rt over the sections. ISO 21920-2 averages only Rp, Rv and Rz, and
    counts a hill or a dale only in the section that holds its extreme.
    """
    bounds = list(pairwise(np.linspace(0, len(heights_um), section_count + 1).round().astype(int)))
    sections = [heights_um[start:stop] for start, stop in bounds]
    parts = sections if standard == "iso4287" else [heights_um]
    moments = np.mean([_compute_moments(part) for part in parts], axis=0).tolist()
    rp_um, rv_um = (
        _compute_mean_peak(signed, bounds, standard) for signed in (heights_um, -heights_um)
    )
    return {
        **dict(zip(("ra_um", "rq_um", "rsk", "rku"), moments, strict=True)),
        "rp_um": rp_um,
        "rv_um": rv_um,
        "rz_um": rp_um + rv_um,
        "rt_um": compute_height_range(heights_um),
    }


def compute_height_range(heights_um: Floats) -> float:
    """Return the highest minus the lowest measured height."""
    return float(np.fmax.reduce(heights_um, axis=None) - np.fmin.reduce(heights_um, axis=None))


def _compute_moments(heights_um: Floats) -> _Moments:
    values, sums, point_count = heights_um.ravel(), np.zeros(4), 0
    for start in range(0, len(values), _BLOCK_SIZE):
        block = values[start : start + _BLOCK_SIZE]
        if math.isnan(absolute_sum := np.abs(block).sum()):
            block = block[~np.isnan(block)]
            absolute_sum = np.abs(block).sum()
        squares = block * block
        sums += absolute_sum, block @ block, squares @ block, squares @ squares
        point_count += len(block)
    mean_absolute, second, third, fourth = (sums / point_count).tolist()
    if (rms := math.sqrt(second)) < _MIN_RMS_UM:
        return _Moments(mean_absolute, rms, math.nan, math.nan)
    return _Moments(mean_absolute, rms, third / rms**3, fourth / rms**4)


def _compute_mean_peak(
    heights_um: Floats, bounds: list[tuple[int, int]], standard: Standard
) -> float:
    """Return the mean of each section's highest peak. Without a peak, its highest point counts."""
    peaks = _select_hill_peaks(heights_um) if standard == "iso21920" else heights_um
    highest = [
        np.nanmax((heights_um if np.isnan(peaks[start:stop]).all() else peaks)[start:stop])
        for start, stop in bounds
    ]
    return float(np.mean(highest))


def _select_hill_peaks(heights_um: Floats) -> Floats:
    """Return NaN except at the highest point of each run of heights above the mean line."""
    indices = np.flatnonzero(~np.isnan(heights_um))
    measured = heights_um[indices]
    is_above = measured > 0
    is_start = np.r_[True, is_above[1:] != is_above[:-1]]
    run_maxima = np.maximum.reduceat(measured, np.flatnonzero(is_start))
    is_peak = is_above & (measured == run_maxima[np.cumsum(is_start) - 1])
    peaks = np.full_like(heights_um, np.nan)
    peaks[indices[is_peak]] = measured[is_peak]
    return peaks
