"""Reverses PNG's scanline filters, on many rows at once.

A pixel depends on its left, upper and upper-left neighbours, so a row cannot be vectorised, but an
anti-diagonal can. Each strip of rows is sheared and transposed, which makes those contiguous.
"""

import cv2
import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from burnish.jit import compile_jit

SUB, UP, AVERAGE, PAETH = 1, 2, 3, 4
_STRIP_ROWS = 128


def decode_scanlines(scanlines: NDArray[np.uint8], pixel_bytes: int) -> NDArray[np.uint8]:
    """Return the bytes of the pixels, with shape (height, width, `pixel_bytes`).

    Each row of `scanlines` is a filter type, followed by the filtered bytes.
    """
    height, width = len(scanlines), (scanlines.shape[1] - 1) // pixel_bytes
    filtered = scanlines[:, 1:].reshape(height, width, pixel_bytes)
    pixels = np.empty(filtered.shape, np.uint8)
    # Row 0 is the reconstructed row above the strip. Neighbours outside the image are zero.
    sheared = np.zeros((1 + _STRIP_ROWS, 1 + _STRIP_ROWS + width, pixel_bytes), np.uint8)
    reconstructed = np.empty_like(sheared)
    diagonals = np.empty_like(sheared.swapaxes(0, 1), order="C")
    source, result = (_remove_shear(rows, width) for rows in (sheared, reconstructed))
    filter_types = np.zeros((_STRIP_ROWS, pixel_bytes), np.uint8)
    for top in range(0, height, _STRIP_ROWS):
        row_count = min(_STRIP_ROWS, height - top)
        source[1 : 1 + row_count] = filtered[top : top + row_count]
        filter_types[:row_count] = scanlines[top : top + row_count, :1]
        cv2.transpose(sheared, diagonals)
        _add_predictors(diagonals.reshape(len(diagonals), -1), filter_types.ravel())
        cv2.transpose(diagonals, reconstructed)
        pixels[top : top + row_count] = result[1 : 1 + row_count]
        source[0] = result[row_count]
    return pixels


def _remove_shear(sheared: NDArray[np.uint8], width: int) -> NDArray[np.uint8]:
    """Return a view whose row r starts at column r + 1 of `sheared`."""
    down, right, _ = sheared.strides
    return as_strided(sheared[:, 1:], (len(sheared), width, right), (down + right, right, 1))


@compile_jit()
def _add_predictors(diagonals: NDArray[np.uint8], filter_types: NDArray[np.uint8]) -> None:
    """Add each byte's predictor in place. Ufuncs stay in 8 bits, where operators would widen."""
    pixel_bytes = diagonals.shape[1] - len(filter_types)
    for index in range(2, len(diagonals)):
        current, lefts = diagonals[index, pixel_bytes:], diagonals[index - 1, pixel_bytes:]
        uppers, corners = diagonals[index - 1], diagonals[index - 2]
        for offset in range(len(filter_types)):
            left, upper, corner = lefts[offset], uppers[offset], corners[offset]
            # The distances from Paeth's estimate, left + upper - corner, to the three neighbours.
            left_error = np.subtract(np.maximum(upper, corner), np.minimum(upper, corner))
            upper_error = np.subtract(np.maximum(left, corner), np.minimum(left, corner))
            min_error = np.minimum(left_error, upper_error)
            corner_error = np.subtract(np.maximum(left_error, upper_error), min_error)
            # Unless the corner lies between the other two, its distance is the sum of theirs.
            is_corner = ((left > corner) != (upper > corner)) & (corner_error < min_error)
            nearest = left if left_error <= upper_error else upper
            paeth = corner if is_corner else nearest
            average = np.add(
                np.bitwise_and(left, upper), np.uint8(np.bitwise_xor(left, upper) >> 1)
            )
            filter_type = filter_types[offset]
            # Products, since a chain of conditions becomes a switch, which is not vectorised.
            current[offset] += (
                left * (filter_type == SUB)
                | upper * (filter_type == UP)
                | average * (filter_type == AVERAGE)
                | paeth * (filter_type == PAETH)
            )
