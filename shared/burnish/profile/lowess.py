"""Cleveland's robust locally weighted regression (1979)."""

import numpy as np
from numpy.typing import NDArray

from burnish.dtypes import Floats
from burnish.profile.kernel import compute_median, kernel

_BLOCK_SIZE = 128
_unsigned = np.uint64  # Numba omits the negative-index check for an unsigned index.


def smooth_lowess(
    x: Floats, y: Floats, window: int, iterations: int = 3, delta: float = 0
) -> Floats:
    """Return the smoothed `y` at each `x`. Both have shape (n_points,), and `x` is ascending.

    Each value comes from a line fitted to the `window` nearest points, with tricube distance
    weights. Each of the `iterations` refits with bisquare weights on residual / (6 × the median
    absolute residual). Points within `delta` of a fitted point are interpolated.

    A large spike can give a whole window zero weight. Cleveland's code then returns the point
    itself, which hides the spike; this one retains the previous iteration's value.

    >>> smooth_lowess(np.arange(5.0), np.array([1.0, 3, 5, 7, 9]), window=4).round(6).tolist()
    [1.0, 3.0, 5.0, 7.0, 9.0]
    """
    inverse_radii, spans = _find_neighbourhoods(x, min(max(window, 2), len(x)))
    robust_weights, fitted, residuals = np.empty((3, len(x)))
    robust_weights.fill(1)
    for iteration in range(iterations + 1):
        mean_residual = _fit_local_lines(
            x, y, robust_weights, inverse_radii, spans, fitted, residuals
        )
        if delta:
            anchors = _select_anchors(x, delta)
            fitted = np.interp(x, x[anchors], fitted[anchors])
            residuals = np.abs(y - fitted)
        if (
            iteration == iterations
            or (limit := 6 * compute_median(residuals)) <= 1e-7 * mean_residual
        ):
            break
        _update_robust_weights(residuals, limit, robust_weights)
    return fitted


def _select_anchors(x: Floats, delta: float) -> list[int]:
    anchors = [0]
    while x[anchors[-1]] < x[-1]:
        beyond, next_x = np.searchsorted(x, x[anchors[-1]] + np.array([delta, 0]), "right")
        anchors.append(int(max(beyond - 1, next_x)))
    return anchors


@kernel
def _find_neighbourhoods(x: Floats, window: int) -> tuple[Floats, NDArray[np.int64]]:
    """Return each point's inverse radius, and each block's range of neighbour offsets."""
    inverse_radii, spans = np.empty(len(x)), np.zeros((len(x) // _BLOCK_SIZE + 1, 2), np.int64)
    first = back = ahead = 0
    for i in range(len(x)):
        while (
            first + window < len(x)
            and 2 * x[i] > x[_unsigned(first)] + x[_unsigned(first + window)]
        ):
            first += 1
        last = first + window - 1
        left, right = x[i] - x[_unsigned(first)], x[_unsigned(last)] - x[i]
        radius = max(left, right)
        if radius == 0:
            last = max(last, i)
            while last + 1 < len(x) and x[last + 1] == x[i]:
                last += 1
        inverse_radii[i] = radius
        # Points at the radius have zero tricube weight.
        start = first + (left > 0.999 * radius)
        last -= right > 0.999 * radius
        if i % _BLOCK_SIZE == 0:
            back = ahead = 0
        back, ahead = min(back, start - i), max(ahead, last - i)
        spans[i // _BLOCK_SIZE, 0], spans[i // _BLOCK_SIZE, 1] = back, ahead
    for i in range(len(x)):
        inverse_radii[i] = 1 / max(inverse_radii[i], 1e-100)
    return inverse_radii, spans


@kernel
def _fit_local_lines(
    x: Floats,
    y: Floats,
    robust_weights: Floats,
    inverse_radii: Floats,
    spans: NDArray[np.int64],
    fitted: Floats,
    residuals: Floats,
) -> float:
    """Run one iteration in place, and return its mean absolute residual.

    A window is too short to vectorise, so the inner loop runs over a block of windows instead.
    """
    count, size = len(x), _unsigned(_BLOCK_SIZE)
    sums = np.empty(5 * _BLOCK_SIZE)
    total_residual = 0.0
    for start in range(0, count, _BLOCK_SIZE):
        stop = min(start + _BLOCK_SIZE, count)
        for slot in range(5 * _BLOCK_SIZE):
            sums[slot] = 0.0
        for offset in range(spans[start // _BLOCK_SIZE, 0], spans[start // _BLOCK_SIZE, 1] + 1):
            first = max(start, -offset)
            for step in range(min(stop, count - offset) - first):
                i, j = _unsigned(first + step), _unsigned(first + offset + step)
                index = _unsigned(first - start + step)
                distance = (x[j] - x[i]) * inverse_radii[i]
                taper = 1 - abs(distance) * distance * distance
                weight = (
                    taper * taper * taper if abs(distance) <= 0.999 else 0.0
                ) * robust_weights[j]
                sums[index] += weight
                sums[index + size] += weight * distance
                sums[index + size + size] += weight * distance * distance
                sums[index + size + size + size] += weight * y[j]
                sums[index + size + size + size + size] += weight * distance * y[j]
        for step in range(stop - start):
            i = _unsigned(start + step)
            inverse_sum = 1 / sums[step]
            centre, level = (
                sums[step + _BLOCK_SIZE] * inverse_sum,
                sums[step + 3 * _BLOCK_SIZE] * inverse_sum,
            )
            variance = sums[step + 2 * _BLOCK_SIZE] * inverse_sum - centre * centre
            slope = (sums[step + 4 * _BLOCK_SIZE] * inverse_sum - centre * level) / variance
            line = level - centre * slope if variance > 1e-6 else level
            fitted[i] = line if sums[step] > 0 else fitted[i]
            residuals[i] = abs(y[i] - fitted[i])
            total_residual += residuals[i]
    return total_residual / count


@kernel
def _update_robust_weights(residuals: Floats, limit: float, robust_weights: Floats) -> None:
    for i in range(len(residuals)):
        ratio = residuals[i] / limit
        robust_weights[i] = (1 - ratio * ratio) ** 2 if ratio <= 0.999 else 0.0
