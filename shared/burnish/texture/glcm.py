"""Grey-level co-occurrence matrix (GLCM) features: plain, and the laser-cleaning paper's.

The plain GLCM pairs whole pixels in four directions, so its diagonal distances are too long. The
enhanced GLCM has eight directions, and interpolates each neighbour at its exact distance.
"""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from burnish.dtypes import Floats, Grey
from burnish.texture.cooccurrence import LEVELS, WEIGHT_SUM, Neighbour, count_cooccurrences

DISTANCES_PX = (3, 6, 9)
STATISTICS = ("energy", "contrast", "correlation", "entropy")


def compute_eglcm(grey: Grey) -> dict[str, float]:
    """Return the magnitude of each statistic's vector sum over eight directions."""
    return _compute_vector_sums("eglcm", compute_directional_statistics(grey, enhanced=True))


def compute_glcm(grey: Grey) -> dict[str, float]:
    """Return the magnitude of each statistic's vector sum over four directions."""
    return _compute_vector_sums("glcm", compute_directional_statistics(grey, enhanced=False))


def compute_eglcm_moments(grey: Grey) -> dict[str, float]:
    """Return each statistic's mean and variance over eight directions."""
    return _compute_moments("eglcm_moments", compute_directional_statistics(grey, enhanced=True))


def compute_glcm_moments(grey: Grey) -> dict[str, float]:
    """Return each statistic's mean and variance over four directions."""
    return _compute_moments("glcm_moments", compute_directional_statistics(grey, enhanced=False))


def compute_directional_statistics(grey: Grey, *, enhanced: bool) -> Floats:
    """Return shape (statistics, distances, directions). Directions run clockwise from +x."""
    counts = count_cooccurrences(grey, list_neighbours(enhanced=enhanced))
    return compute_statistics(counts).reshape(len(STATISTICS), len(DISTANCES_PX), -1)


@cache
def list_neighbours(*, enhanced: bool) -> list[Neighbour]:
    if enhanced:
        return [
            _interpolate_neighbour(distance, step * math.pi / 8)
            for distance in DISTANCES_PX
            for step in range(8)
        ]
    return [
        [(down * distance, right * distance, WEIGHT_SUM)]
        for distance in DISTANCES_PX
        for down, right in ((0, 1), (1, 1), (1, 0), (1, -1))
    ]


def compute_statistics(counts: NDArray[np.int64]) -> Floats:
    """Return STATISTICS of each matrix. Entropy is in nats; a constant image has correlation 1."""
    probabilities = counts / counts.sum(axis=(1, 2), keepdims=True)
    levels = np.arange(LEVELS)
    row_marginals, column_marginals = (
        probabilities @ np.ones(LEVELS),
        np.ones(LEVELS) @ probabilities,
    )
    di, dj = (
        levels - (marginal @ levels)[:, None] for marginal in (row_marginals, column_marginals)
    )
    std_product = np.sqrt(np.vecdot(row_marginals, di**2) * np.vecdot(column_marginals, dj**2))
    covariance = np.vecdot(di, np.vecdot(probabilities, dj[:, None]))
    correlation = np.divide(
        covariance, std_product, out=np.ones(len(counts)), where=std_product > 1e-12
    )
    flat, level_differences = (
        probabilities.reshape(len(counts), -1),
        (levels[:, None] - levels).ravel(),
    )
    entropy = np.abs(np.vecdot(flat, np.log(flat + 1e-300)))
    return np.array([np.vecdot(flat, flat), flat @ level_differences**2, correlation, entropy])


def _interpolate_neighbour(distance: int, angle: float) -> Neighbour:
    """Weight the surrounding pixels by inverse distance. On a diagonal, use the two along it."""
    y, x = round(distance * math.sin(angle), 9), round(distance * math.cos(angle), 9)
    pixels = sorted(
        {(row, column) for row in _get_adjacent_integers(y) for column in _get_adjacent_integers(x)}
    )
    if abs(y) == abs(x):
        pixels = [(row, column) for row, column in pixels if abs(row) == abs(column)]
    inverse_distances = np.array([1 / max(math.dist(pixel, (y, x)), 1e-9) for pixel in pixels])
    weights = np.round(WEIGHT_SUM * inverse_distances / inverse_distances.sum()).astype(int)
    weights[weights.argmax()] += WEIGHT_SUM - weights.sum()
    return [(*pixel, int(weight)) for pixel, weight in zip(pixels, weights, strict=True)]


def _get_adjacent_integers(position: float) -> tuple[int, int]:
    return math.floor(position), math.ceil(position)


def _compute_vector_sums(group: str, values: Floats) -> dict[str, float]:
    directions = np.exp(1j * np.pi * np.arange(values.shape[-1]) / values.shape[-1])
    return _to_features(group, "", np.abs(values @ directions))


def _compute_moments(group: str, values: Floats) -> dict[str, float]:
    return _to_features(group, "_mean", values.mean(-1)) | _to_features(
        group, "_variance", values.var(-1)
    )


def _to_features(group: str, summary: str, values: Floats) -> dict[str, float]:
    return {
        f"{group}.{statistic}{summary}_{distance}px": value
        for statistic, row in zip(STATISTICS, values.tolist(), strict=True)
        for distance, value in zip(DISTANCES_PX, row, strict=True)
    }
