"""Tamura's coarseness: the mean size of the window with the highest contrast at each pixel."""

import cv2
import numpy as np
from numpy.typing import NDArray

from burnish.jit import compile_jit

WINDOWS_PX = (2, 4, 8, 16, 32)
_MAX_WINDOW_PX = WINDOWS_PX[-1]


def compute_tamura(grey: NDArray[np.uint8]) -> dict[str, float]:
    """Return the coarseness of a uint8 image of shape (height, width), in pixels.

    Contrast is the difference between the means of two adjacent windows, horizontally or
    vertically. Only pixels where the largest windows fit are counted, and a tie selects the smaller
    window.
    """
    # The integral image may overflow, which does not affect its differences.
    table = np.asarray(cv2.integral(grey, sdepth=cv2.CV_32S), np.int32)
    return {"tamura.coarseness": _compute_mean_window(table)}


@compile_jit()
def _compute_mean_window(table: NDArray[np.int32]) -> float:
    rows, columns = table.shape[0] - 2 * _MAX_WINDOW_PX, table.shape[1] - 2 * _MAX_WINDOW_PX
    best = np.empty(columns, np.int32)
    total = 0
    for y in range(_MAX_WINDOW_PX, _MAX_WINDOW_PX + rows):
        best[:] = 0
        for size in WINDOWS_PX:
            _update_best_window(best, table, y, size)
        for x in range(columns):
            total += _MAX_WINDOW_PX - int(best[x] & (_MAX_WINDOW_PX - 1))
    return float(total / (rows * columns))


@compile_jit()
def _update_best_window(
    best: NDArray[np.int32], table: NDArray[np.int32], y: int, size: int
) -> None:
    """`best` packs the contrast above the window size, so that one maximum updates both."""
    half = size // 2
    weight = np.int32((_MAX_WINDOW_PX // size) ** 2 * _MAX_WINDOW_PX)
    tag = np.int32(_MAX_WINDOW_PX - size)
    # Slices, since indices that cannot be negative let the loop vectorise.
    top, bottom = table[y - half], table[y + half]
    top0, top1, top2 = (
        top[_MAX_WINDOW_PX - size :],
        top[_MAX_WINDOW_PX:],
        top[_MAX_WINDOW_PX + size :],
    )
    low0, low1, low2 = (
        bottom[_MAX_WINDOW_PX - size :],
        bottom[_MAX_WINDOW_PX:],
        bottom[_MAX_WINDOW_PX + size :],
    )
    left, right = _MAX_WINDOW_PX - half, _MAX_WINDOW_PX + half
    left0, left1, left2 = table[y - size][left:], table[y][left:], table[y + size][left:]
    right0, right1, right2 = table[y - size][right:], table[y][right:], table[y + size][right:]
    for x in range(len(best)):
        across = np.int32(low0[x] - top0[x] - 2 * (low1[x] - top1[x]) + low2[x] - top2[x])
        down = np.int32(right0[x] - left0[x] - 2 * (right1[x] - left1[x]) + right2[x] - left2[x])
        # Each cast keeps the loop in 32-bit lanes.
        contrast = np.int32(max(np.int32(abs(across)), np.int32(abs(down))) * weight)
        best[x] = max(best[x], np.int32(contrast | tag))
