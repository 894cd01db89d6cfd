"""Correction of the bias that clipping noise at the black level adds to a beam's rim."""

import math
from collections.abc import Callable

import numpy as np

from burnish.dtypes import Floats32
from burnish.files.images import Image

# For each signal level, in noise sigmas: the fraction of nonzero pixels, and the clipped mean.
_LEVELS = np.linspace(-1.2, 4, 53)
_NONZERO_FRACTIONS = np.array([(1 + math.erf(level / math.sqrt(2))) / 2 for level in _LEVELS])
_MEANS = _LEVELS * _NONZERO_FRACTIONS + np.exp(-(_LEVELS**2) / 2) / math.sqrt(math.tau)
_MIN_BIN_PX = 3


def compute_unclipped_means(
    pixels: Image, quantisation_step: float, bin_px: int, average: Callable[[Image, int], Floats32]
) -> Floats32:
    """Return `average(pixels, bin_px)`, corrected to the means without clipping at 0."""
    means = average(pixels, bin_px)
    if bin_px < _MIN_BIN_PX or np.count_nonzero(pixels) > 0.96 * pixels.size:
        return means
    nonzero_fraction = average((pixels > 0).view(np.uint8), bin_px)
    dithered = (nonzero_fraction > 0.2) & (nonzero_fraction < 0.9)
    if (
        np.count_nonzero(dithered) < 0.15 * nonzero_fraction.size
    ):  # The background is noiseless black.
        return means
    above_black = (means - nonzero_fraction * quantisation_step / 2)[
        dithered
    ]  # Values under half a step round to 0.
    noise = float(
        np.median(above_black / np.interp(nonzero_fraction[dithered], _NONZERO_FRACTIONS, _MEANS))
    )
    if noise < 1.5 * quantisation_step:  # Quantisation dominates.
        return means
    bias = noise * np.interp(means / noise, _MEANS, _MEANS - _LEVELS)
    return np.asarray(means - bias, np.float32)
