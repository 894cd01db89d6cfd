"""The first scale of BRISQUE: 18 statistics of the contrast-normalised (MSCN) image.

The features equal OpenCV's, in the same order, and are computed in one pass over the rows.
"""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from burnish.jit import compile_jit

Row = NDArray[np.float32]

NEIGHBOURS = ("horizontal", "vertical", "diagonal", "antidiagonal")
_GAUSSIAN = np.exp(-(np.arange(4) ** 2) / (2 * (7 / 6) ** 2))
_W0, _W1, _W2, _W3 = (_GAUSSIAN / (2 * _GAUSSIAN.sum() - 1)).astype(np.float32)
_ZERO, _ONE, _MID_GREY = np.float32(0), np.float32(1), np.float32(128)
# In a flat area, rounding error would otherwise determine the sign of a coefficient.
_FLAT = np.float32(1e-4)


def compute_brisque(grey: NDArray[np.uint8]) -> dict[str, float]:
    """Fit generalised Gaussians to the MSCN coefficients and to products of neighbouring ones."""
    pixel_fit, *products = (fit_gaussian(sums, grey.size) for sums in _compute_sums(grey).tolist())
    features = {
        "brisque.shape": pixel_fit["shape"],
        "brisque.variance": (pixel_fit["left_variance"] + pixel_fit["right_variance"]) / 2,
    }
    for neighbour, fit in zip(NEIGHBOURS, products, strict=True):
        features |= {f"brisque.{neighbour}_{name}": value for name, value in fit.items()}
    return features


def fit_gaussian(sums: list[float], count: int) -> dict[str, float]:
    """Fit an asymmetric generalised Gaussian by moment matching (Lasmar et al., 2009)."""
    negatives, positives, negative_squares, positive_squares, magnitudes = sums
    left = math.sqrt(negative_squares / max(negatives, 1))
    right = math.sqrt(positive_squares / max(positives, 1))
    ratio = 0.0
    if magnitudes:
        asymmetry = (left**3 + right**3) * (left + right) / (left**2 + right**2) ** 2
        ratio = asymmetry * magnitudes**2 / (count * (negative_squares + positive_squares))
    ratios, shapes = _build_shape_table()
    shape = float(np.interp(ratio, ratios, shapes))
    return {
        "shape": shape,
        "mean": (right - left) * math.sqrt(_compute_moment_ratio(shape)),
        "left_variance": left**2,
        "right_variance": right**2,
    }


def _compute_moment_ratio(shape: float) -> float:
    return math.gamma(2 / shape) ** 2 / (math.gamma(1 / shape) * math.gamma(3 / shape))


@cache
def _build_shape_table() -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    shapes = np.geomspace(0.2, 10, 1000)
    return np.array([_compute_moment_ratio(shape) for shape in shapes]), shapes


@compile_jit()
def _compute_sums(grey: NDArray[np.uint8]) -> NDArray[np.float64]:
    """Return five sufficient statistics of the coefficients, then of each neighbour product."""
    height, width = grey.shape
    sums = np.zeros((5, 5))
    means, squares = np.empty(width + 6, np.float32), np.empty(width + 6, np.float32)
    # Zero padding, after each row and above the first, pairs with the edge pixels.
    row, above = np.zeros(width + 1, np.float32), np.zeros(width + 1, np.float32)
    ones = np.ones(width, np.float32)
    for y in range(height):
        _blur_vertically(grey, y, means, squares)
        _normalise_row(grey[y], means, squares, row)
        _accumulate_products(sums[0], row[:width], ones)
        _accumulate_products(sums[1], row[:width], row[1:])
        _accumulate_products(sums[2], above[:width], row)
        _accumulate_products(sums[3], above[:width], row[1:])
        _accumulate_products(sums[4], row[:width], above[1:])
        row, above = above, row
    return sums


@compile_jit(fastmath=True)
def _blur_vertically(grey: NDArray[np.uint8], y: int, means: Row, squares: Row) -> None:
    last, width = grey.shape[0] - 1, grey.shape[1]
    up3, up2, up1 = grey[max(y - 3, 0)], grey[max(y - 2, 0)], grey[max(y - 1, 0)]
    down1, down2, down3 = grey[min(y + 1, last)], grey[min(y + 2, last)], grey[min(y + 3, last)]
    level = grey[y]
    for x in range(width):
        a, b, c, d = (
            _subtract_mid_grey(up3[x]),
            _subtract_mid_grey(up2[x]),
            _subtract_mid_grey(up1[x]),
            _subtract_mid_grey(level[x]),
        )
        e, f, g = (
            _subtract_mid_grey(down1[x]),
            _subtract_mid_grey(down2[x]),
            _subtract_mid_grey(down3[x]),
        )
        means[x + 3] = _apply_gaussian(a, b, c, d, e, f, g)
        squares[x + 3] = _apply_gaussian(a * a, b * b, c * c, d * d, e * e, f * f, g * g)
    for blurred in (means, squares):
        blurred[:3] = blurred[3]
        blurred[width + 3 :] = blurred[width + 2]


@compile_jit(fastmath=True, error_model="numpy")
def _normalise_row(pixels: NDArray[np.uint8], m: Row, s: Row, row: Row) -> None:
    for x in range(len(pixels)):
        mean = _apply_gaussian(m[x], m[x + 1], m[x + 2], m[x + 3], m[x + 4], m[x + 5], m[x + 6])
        square = _apply_gaussian(s[x], s[x + 1], s[x + 2], s[x + 3], s[x + 4], s[x + 5], s[x + 6])
        excess = _subtract_mid_grey(pixels[x]) - mean
        std = np.sqrt(max(square - mean * mean, _ZERO))
        row[x] = excess / (std + _ONE) if abs(excess) > _FLAT else _ZERO


@compile_jit(fastmath=True)
def _accumulate_products(sums: NDArray[np.float64], first: Row, second: Row) -> None:
    negatives = positives = negative_squares = positive_squares = magnitudes = _ZERO
    for x in range(len(first)):
        product = first[x] * second[x]
        negative_part, positive_part = min(product, _ZERO), max(product, _ZERO)
        negatives += _ONE if product < _ZERO else _ZERO
        positives += _ONE if product > _ZERO else _ZERO
        negative_squares += negative_part * negative_part
        positive_squares += positive_part * positive_part
        magnitudes += positive_part - negative_part
    for index, sum_ in enumerate(
        (negatives, positives, negative_squares, positive_squares, magnitudes)
    ):
        sums[index] += sum_


@compile_jit(fastmath=True)
def _subtract_mid_grey(pixel: np.uint8) -> np.float32:
    """Centre the levels, so that float32 squares lose less precision."""
    return np.float32(pixel) - _MID_GREY


@compile_jit(fastmath=True)
def _apply_gaussian(*taps: np.float32) -> np.float32:
    a, b, c, d, e, f, g = taps
    blurred: np.float32 = _W0 * d + _W1 * (c + e) + _W2 * (b + f) + _W3 * (a + g)
    return blurred
