"""Co-occurrence features that are exposure-invariant, and nearly rotation-invariant.

Grey levels are quantised relative to the image's median. Each statistic is summarised by its mean
over four directions, and by its anisotropy along and across the lay.
"""

import math
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from burnish.dtypes import Floats, Grey

# (straight, diagonal) steps of nearly equal length.
STEPS_PX = ((3, 2), (7, 5), (14, 10), (28, 20))
LEVELS = 24  # Up to twice the median.
_MARGIN_PX = STEPS_PX[-1][0]
_MAX_SAMPLE_COUNT = 200_000
_MIN_SPARSE_SAMPLE_COUNT = 30_000  # About as many as the finest level of `multiscale` has.


def compute_pair_features(grey: Grey) -> dict[str, float]:
    """Return the `pairs.*` features of a uint8 image of shape (height, width)."""
    return _compute_features(grey, _compute_stride(grey), "pairs")


def compute_sparse_pair_features(grey: Grey) -> dict[str, float]:
    """Return `compute_pair_features` as `sparse_pairs.*`, from fewer pixels of a large image."""
    interior_size = math.prod(side - 2 * _MARGIN_PX for side in grey.shape)
    max_odd_stride = (math.isqrt(interior_size // _MIN_SPARSE_SAMPLE_COUNT) - 1) | 1
    return _compute_features(grey, max(max_odd_stride, _compute_stride(grey)), "sparse_pairs")


def _compute_stride(grey: Grey) -> int:
    """An odd stride avoids JPEG and Bayer grids."""
    return math.ceil(math.sqrt(grey.size / _MAX_SAMPLE_COUNT)) | 1


def _compute_features(grey: Grey, stride: int, group: str) -> dict[str, float]:
    grey, width = np.ascontiguousarray(grey), grey.shape[1]
    centres = grey[_MARGIN_PX:-_MARGIN_PX:stride, _MARGIN_PX:-_MARGIN_PX:stride].copy()
    max_level = 2 * _compute_median(centres)
    # Brighter pixels saturate at the last level.
    level_table = np.minimum(np.arange(256) * LEVELS / max_level, LEVELS - 1).astype(np.uint8)
    reference_levels = cv2.LUT(centres, level_table)
    # OpenCV would copy a strided array, but it reads the first of `stride` channels in place.
    neighbours = as_strided(
        grey[_MARGIN_PX:],
        (_MARGIN_PX + 1, 2 * _MARGIN_PX + 1, *centres.shape, stride),
        (width, 1, stride * width, stride, 1),
    )

    def count_pairs(down: int, right: int) -> NDArray[Any]:
        """Count by reference level and by the neighbour's grey level, which is binned later."""
        images = [reference_levels, neighbours[down, _MARGIN_PX + right]]
        return cv2.calcHist(images, [0, 1], None, [LEVELS, 256], [0, LEVELS, 0, 256])

    binning = np.eye(LEVELS, dtype=np.float32)[level_table]
    counts = np.array(
        [
            [count_pairs(*offset) @ binning for offset in ((0, s), (d, d), (s, 0), (d, -d))]
            for s, d in STEPS_PX
        ],
        np.float64,
    )
    statistics = _compute_statistics(
        (counts + counts.swapaxes(-1, -2)) / (2 * reference_levels.size)
    )
    features = {}
    for step, (straight, _) in enumerate(STEPS_PX):
        for name, values in statistics.items():
            east, south_east, south, south_west = values[step].tolist()
            features[f"{group}.{name}_{straight}px"] = (east + south_east + south + south_west) / 4
            features[f"{group}.{name}_lay_{straight}px"] = math.hypot(
                east - south, south_east - south_west
            )
    return features


def _compute_median(samples: Grey) -> float:
    """Interpolate the median, so that the quantisation varies smoothly with exposure."""
    cumulative = cv2.calcHist([samples], [0], None, [256], [0, 256]).cumsum(dtype=np.float64)
    return max(float(np.interp(samples.size / 2, cumulative, np.arange(256) + 0.5)), 1)


def _compute_statistics(probabilities: Floats) -> dict[str, Floats]:
    levels = np.arange(LEVELS)
    marginal = probabilities.sum(axis=-2)
    variance = marginal @ levels**2 - (marginal @ levels) ** 2
    contrast = (probabilities * (levels[:, None] - levels) ** 2).sum(axis=(-2, -1))
    return {
        "contrast": contrast,
        "correlation": 1 - contrast / np.maximum(2 * variance, 1e-9),
        "energy": (probabilities**2).sum(axis=(-2, -1)),
        "entropy": -(probabilities * np.log(np.maximum(probabilities, 1e-12))).sum(axis=(-2, -1)),
    }
