"""The machined-surface paper's features: 21 co-occurrence statistics for each of 16 tiles.

The paper omits three settings. Here the contrast stretch saturates 1% of the pixels at each end,
there are 32 grey levels, and each pixel pairs with all eight neighbours, as in Haralick's method.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from burnish.dtypes import Floats, Grey

SIDE_PX = 500
GRID = 4
TILE_COUNT = GRID * GRID
LEVELS = 32


def compute_haralick(grey: Grey) -> dict[str, float]:
    """Return features named `haralick.<statistic>.<tile>`, with tiles in row-major order."""
    return {
        f"haralick.{name}.{tile}": value
        for name, values in compute_statistics(
            count_tile_cooccurrences(preprocess_image(grey))
        ).items()
        for tile, value in enumerate(values.tolist())
    }


def preprocess_image(grey: Grey) -> Grey:
    """Resize to 500 x 500 px, stretch the contrast and equalise the histogram."""
    is_reduced = min(grey.shape) >= SIDE_PX
    resized = cv2.resize(
        grey, (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_AREA if is_reduced else cv2.INTER_CUBIC
    )
    levels = np.asarray(resized, np.uint8).ravel()
    cumulative = np.bincount(levels, minlength=256).cumsum() / levels.size
    low, high = np.searchsorted(cumulative, [0.01, 0.99])
    stretch = np.interp(np.arange(256), [low, max(high, low + 1)], [0, 255]).round()
    return np.asarray(cv2.equalizeHist(cv2.LUT(resized, stretch.astype(np.uint8))), np.uint8)


def count_tile_cooccurrences(square: Grey) -> NDArray[np.intp]:
    """Return each tile's symmetric GLCM over eight directions, of shape (16, 32, 32)."""
    side = len(square) // GRID
    levels = (square // (256 // LEVELS)).astype(np.uint16)
    counts = np.zeros((TILE_COUNT, LEVELS**2), np.intp)
    tiles = levels.reshape(GRID, side, GRID, side).swapaxes(1, 2).reshape(TILE_COUNT, side, side)
    for index, tile in enumerate(tiles):
        for first, second in (
            (tile[:, :-1], tile[:, 1:]),
            (tile[:-1], tile[1:]),
            (tile[:-1, :-1], tile[1:, 1:]),
            (tile[:-1, 1:], tile[1:, :-1]),
        ):
            counts[index] += np.bincount((first * LEVELS + second).ravel(), minlength=LEVELS**2)
    forward = counts.reshape(TILE_COUNT, LEVELS, LEVELS)
    return forward + forward.swapaxes(1, 2)


def compute_statistics(counts: NDArray[np.intp]) -> dict[str, Floats]:
    """Return the statistics of Haralick, Soh and Clausi, with 1-based levels and natural logs."""
    p = counts / counts.sum(axis=(1, 2), keepdims=True)
    levels = p.shape[-1]
    i, j = np.indices((levels, levels)) + 1
    difference = np.abs(i - j)

    def compute_mean(values: NDArray[np.number]) -> Floats:
        return np.asarray((p * values).sum(axis=(1, 2)))

    def subtract_mean(values: NDArray[np.number]) -> Floats:
        return np.asarray(values - compute_mean(values)[:, None, None])

    def compute_entropy(values: NDArray[np.integer]) -> Floats:
        probabilities = np.array([np.bincount(values.ravel(), matrix.ravel()) for matrix in p])
        return np.asarray(
            (probabilities * np.log(1 / np.where(probabilities > 0, probabilities, 1))).sum(axis=1)
        )

    std_product = np.sqrt(compute_mean(subtract_mean(i) ** 2) * compute_mean(subtract_mean(j) ** 2))
    covariance = compute_mean(subtract_mean(i) * subtract_mean(j))
    joint, row_entropy, column_entropy = (
        compute_entropy(i * levels + j),
        compute_entropy(i),
        compute_entropy(j),
    )
    information = np.maximum(row_entropy + column_entropy - joint, 0)
    return {
        "autocorrelation": compute_mean(i * j),
        "contrast": compute_mean(difference**2),
        "correlation": np.divide(
            covariance, std_product, out=np.ones(len(p)), where=std_product > 1e-12
        ),
        "cluster_prominence": compute_mean(subtract_mean(i + j) ** 4),
        "cluster_shade": compute_mean(subtract_mean(i + j) ** 3),
        "dissimilarity": compute_mean(difference),
        "energy": compute_mean(p),
        "entropy": joint,
        "homogeneity": compute_mean(1 / (1 + difference)),
        "inverse_difference_moment": compute_mean(1 / (1 + difference**2)),
        "maximum_probability": p.max(axis=(1, 2)),
        "variance": compute_mean(subtract_mean(i) ** 2),
        "sum_average": compute_mean(i + j),
        "sum_variance": compute_mean(subtract_mean(i + j) ** 2),
        "sum_entropy": compute_entropy(i + j),
        "difference_variance": compute_mean(subtract_mean(difference) ** 2),
        "difference_entropy": compute_entropy(difference),
        "information_correlation_1": -information
        / np.maximum(np.maximum(row_entropy, column_entropy), 1e-12),
        "information_correlation_2": np.sqrt(1 - np.exp(-2 * information)),
        "normalised_inverse_difference": compute_mean(1 / (1 + difference / levels)),
        "normalised_inverse_difference_moment": compute_mean(1 / (1 + (difference / levels) ** 2)),
    }
