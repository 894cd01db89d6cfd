"""Counts grey-level co-occurrences at sub-pixel offsets."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from burnish.dtypes import Grey
from burnish.jit import compile_jit

LEVELS = 16
WEIGHT_SUM = 256  # The sum of a neighbour's integer weights.
_TOP_BITS = 0xF000
_BATCH_SIZE = 3
_BAND_PX = 8192

Tap = tuple[int, int, int]  # Rows down, columns right, and weight.
Neighbour = Sequence[Tap]
Taps = NDArray[np.int16]
Codes = NDArray[np.uint16]


def count_cooccurrences(grey: Grey, neighbours: Sequence[Neighbour]) -> NDArray[np.int64]:
    """Return the count of level i with a neighbour of level j, of shape (neighbours, 16, 16).

    A neighbour is the rounded, weighted sum of up to four pixels. Pairs that cross the image border
    are not counted. Counting dominates the time, so three neighbours share one joint histogram.
    """
    padded = [*neighbours, *[neighbours[-1]] * (-len(neighbours) % _BATCH_SIZE)]
    taps = np.array([[*taps, *[(*taps[0][:2], 0)] * (4 - len(taps))] for taps in padded], np.int16)
    counts = np.zeros((len(padded), LEVELS, LEVELS), np.int64)
    pixels, width = grey.ravel(), grey.shape[1]
    for offset in range(0, len(padded), _BATCH_SIZE):
        _count_batch(
            pixels,
            width,
            taps[offset : offset + _BATCH_SIZE],
            counts[offset : offset + _BATCH_SIZE],
        )
    return counts[: len(neighbours)]


@compile_jit()
def _count_batch(pixels: Grey, width: int, taps: Taps, counts: NDArray[np.int64]) -> None:
    """Process a band of rows as one row, so that the cost per pixel is independent of width."""
    joint = np.zeros(LEVELS ** (_BATCH_SIZE + 1), np.uint32)
    band = (_BAND_PX // width + 1) * width
    buffer = np.empty(band, np.uint16)
    for offset in range(0, len(pixels), band):
        band_pixels = pixels[offset : offset + band]
        codes = buffer[: len(band_pixels)]
        for index in range(len(band_pixels)):
            codes[index] = band_pixels[index] << 8 & _TOP_BITS
        for neighbour in range(_BATCH_SIZE):
            _append_neighbour(codes, pixels, offset, width, taps[neighbour])
            _subtract_border_pairs(counts[neighbour], codes, pixels, offset, width, taps[neighbour])
        _accumulate_codes(joint, codes)
    _add_marginals(counts, joint)


@compile_jit()
def _append_neighbour(codes: Codes, pixels: Grey, offset: int, width: int, taps: Taps) -> None:
    """Shift the neighbour's level into the top bits of each code. Undefined off the image."""
    sa, sb = offset + taps[0, 0] * width + taps[0, 1], offset + taps[1, 0] * width + taps[1, 1]
    sc, sd = offset + taps[2, 0] * width + taps[2, 1], offset + taps[3, 0] * width + taps[3, 1]
    start = min(max(0, -min(sa, sb, sc, sd)), len(codes))
    stop = max(start, min(len(codes), len(pixels) - max(sa, sb, sc, sd)))
    a, b = pixels[start + sa :], pixels[start + sb :]
    c, d = pixels[start + sc :], pixels[start + sd :]
    wa, wb, wc, wd = taps[0, 2], taps[1, 2], taps[2, 2], taps[3, 2]
    paired = codes[start:stop]
    for x in range(len(paired)):
        # Masking the sum, where a shift would widen it, keeps the loop in 16-bit lanes.
        value = wa * a[x] + wb * b[x] + wc * c[x] + wd * d[x] + WEIGHT_SUM // 2
        paired[x] = paired[x] >> 4 | value & _TOP_BITS
    for unpaired in (codes[:start], codes[stop:]):
        for x in range(len(unpaired)):
            unpaired[x] >>= 4


@compile_jit()
def _subtract_border_pairs(
    counts: NDArray[np.int64], codes: Codes, pixels: Grey, offset: int, width: int, taps: Taps
) -> None:
    """Subtract the pairs whose neighbour lies outside the image, as they were encoded."""
    height = len(pixels) // width
    top, bottom, left, right = 0, height, 0, width
    for tap in range(4):
        top, bottom = max(top, -taps[tap, 0]), min(bottom, height - taps[tap, 0])
        left, right = max(left, -taps[tap, 1]), min(right, width - taps[tap, 1])
    for row in range(len(codes) // width):
        inside = top <= offset // width + row < bottom and left < right
        for unpaired_columns in (
            range(left if inside else 0),
            range(right if inside else 0, width),
        ):
            for x in unpaired_columns:
                counts[pixels[offset + row * width + x] >> 4, codes[row * width + x] >> 12] -= 1


@compile_jit()
def _add_marginals(counts: NDArray[np.int64], joint: NDArray[np.uint32]) -> None:
    """The low four bits of a code are the pixel's level, and each further four a neighbour's."""
    for neighbour in range(_BATCH_SIZE - 1, -1, -1):
        size = len(joint) // LEVELS
        marginal = np.zeros(size, np.uint32)
        for level in range(LEVELS):
            part = joint[level * size : (level + 1) * size]
            _add_counts(marginal, part)
            while len(part) > LEVELS:
                part, upper = part[: len(part) // 2], part[len(part) // 2 :]
                _add_counts(part, upper)
            for reference_level in range(LEVELS):
                counts[neighbour, reference_level, level] += part[reference_level]
        joint = marginal


@compile_jit()
def _add_counts(total: NDArray[np.uint32], counts: NDArray[np.uint32]) -> None:
    for code in range(len(total)):
        total[code] += counts[code]


@compile_jit()
def _accumulate_codes(joint: NDArray[np.uint32], codes: Codes) -> None:
    """Interleave four quarters of the band: adjacent pixels often stall on the same counter."""
    quarter = len(codes) // 4
    a, b, c, d = codes, codes[quarter:], codes[2 * quarter :], codes[3 * quarter :]
    for x in range(quarter):
        joint[a[x]] += 1
        joint[b[x]] += 1
        joint[c[x]] += 1
        joint[d[x]] += 1
    for code in codes[4 * quarter :]:
        joint[code] += 1
