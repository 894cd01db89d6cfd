"""The JIT options of this package, and fast medians, selection and sorting."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from burnish import jit
from burnish.dtypes import Floats, Mask

Indices = NDArray[np.intp]

# Reassociation lets sums vectorise. NaN and infinity keep their IEEE semantics.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy"}
kernel = jit.compile_jit(forceinline=False, **_OPTIONS)
# Under about 20 µs, handing the GIL to another thread and back costs more than the call.
short_kernel = jit.compile_jit(forceinline=False, nogil=False, **_OPTIONS)
# For the body of a loop, which vectorises only without calls.
inline_kernel = jit.compile_jit(forceinline=True, **_OPTIONS)

_INTERLEAVE_COUNT = 4
_ALL_TRUE = 0x0101010101010101


@inline_kernel
def compute_histogram(bins: NDArray[np.uint8], weights: NDArray[Any], totals: NDArray[Any]) -> None:
    """Set each of `totals` to the sum of the `weights` that have its index in `bins`."""
    totals[:] = 0
    # Adjacent points share a bin, so their additions would each wait for the previous one.
    stride = len(bins) // _INTERLEAVE_COUNT
    for offset in range(stride):
        for segment in range(_INTERLEAVE_COUNT):
            i = np.uintp(offset + segment * stride)
            totals[bins[i]] += weights[i]
    for index in range(_INTERLEAVE_COUNT * stride, len(bins)):
        totals[bins[index]] += weights[index]


@kernel
def compute_median(values: Floats) -> float:
    """Return the median of finite values, by a quickselect that has no branch in its loops."""
    remaining, count, rank = values.copy(), len(values), (len(values) - 1) // 2
    pivot = successor = math.inf  # The successor is the smallest value above those remaining.
    while count:
        first, middle, last = remaining[0], remaining[count // 2], remaining[count - 1]
        pivot = max(min(first, middle), min(max(first, middle), last))
        below_count = above_count = 0
        for i in range(count):
            below_count += remaining[i] < pivot
            above_count += remaining[i] > pivot
        if rank < below_count:
            sign, successor = -1.0, pivot
        elif rank >= count - above_count:
            sign, rank = 1.0, rank - (count - above_count)
        else:
            successor = pivot if rank + 1 < count - above_count else successor
            for i in range(count):
                successor = min(successor, remaining[i] if remaining[i] > pivot else math.inf)
            break
        retained_count = np.uintp(0)
        for i in range(count):
            remaining[retained_count] = value = remaining[i]
            retained_count += np.uintp(sign * value > sign * pivot)
        count = np.intp(retained_count)  # type: ignore[assignment]
    return pivot if len(values) % 2 else (pivot + successor) / 2


@kernel
def select_values[Value: np.generic](values: NDArray[Value], mask: Mask) -> NDArray[Value]:
    """Return `values[mask]`, several times faster than boolean indexing in a kernel."""
    selected, count = np.empty(len(values), values.dtype), np.uintp(0)
    for i in range(len(values)):
        selected[count] = values[i]
        count += np.uintp(mask[i])
    return selected[:count]


@kernel
def find_indices(mask: Mask) -> Indices:
    """Return `np.flatnonzero(mask)`, testing eight entries at once for long runs of one value."""
    indices, count = np.empty(len(mask), np.intp), np.uintp(0)
    words = mask[: len(mask) // 8 * 8].view(np.int64)
    for word in range(len(words) + 1):
        start = 8 * word
        if word < len(words) and words[word] == _ALL_TRUE:
            for offset in range(8):
                indices[count + np.uintp(offset)] = start + offset
            count += np.uintp(8)
        elif word == len(words) or words[word]:
            for i in range(start, min(start + 8, len(mask))):
                indices[count] = i
                count += np.uintp(mask[np.uintp(i)])
    return indices[:count]


@kernel
def gather_values[Value: np.generic](values: NDArray[Value], indices: Indices) -> NDArray[Value]:
    """Return `values[indices]`. Unlike fancy indexing, it compiles quickly."""
    gathered = np.empty(len(indices), values.dtype)
    for i in range(len(indices)):
        gathered[i] = values[indices[i]]
    return gathered


@kernel
def scatter_values[Value: np.generic](values: NDArray[Value], order: Indices) -> NDArray[Value]:
    """Return the inverse of `gather_values` for the permutation `order`."""
    scattered = np.empty(len(order), values.dtype)
    for i in range(len(order)):
        scattered[order[i]] = values[i]
    return scattered


@kernel
def sort_indices(indices: Indices, keys: Floats) -> None:
    """Sort `indices` in place by `keys[indices]`, with a stable natural merge sort.

    It is linear for nearly sorted keys, unlike numba's `argsort`.
    """
    starts, run_count, previous = np.empty(len(indices) + 1, np.intp), 0, math.inf
    for i in range(len(indices)):
        key = keys[np.uintp(indices[i])]
        if key < previous or not i:
            starts[run_count], run_count = i, run_count + 1
        previous = key
    starts[run_count] = len(indices)
    buffer, width = np.empty_like(indices), 1
    while width < run_count:
        for run in range(width, run_count, 2 * width):
            start, middle, stop = (
                starts[run - width],
                starts[run],
                starts[min(run + width, run_count)],
            )
            target = right = middle
            while target > start and keys[indices[target - 1]] > keys[indices[middle]]:
                target -= 1
                buffer[target] = indices[target]
            for left in range(target, middle):
                while right < stop and keys[indices[right]] < keys[buffer[left]]:
                    indices[target], target, right = indices[right], target + 1, right + 1
                indices[target], target = buffer[left], target + 1
        width *= 2


@kernel
def compute_rolling_median(values: Floats, window: int) -> Floats:
    """Return the centred rolling median of finite values. Windows are truncated at the ends."""
    half, count = window // 2, 0
    ordered, medians = np.empty(2 * half + 2), np.empty(len(values))
    for i in range(-half, len(values)):
        if i > half:
            count, leaving = count - 1, values[i - half - 1]
            for j in range(count):
                ordered[j] = ordered[j] if ordered[j] < leaving else ordered[j + 1]
        if i + half < len(values):
            ordered[count] = entering = values[i + half]
            for j in range(count, 0, -1):
                ordered[j] = max(ordered[j - 1], min(ordered[j], entering))
            ordered[0], count = min(ordered[0], entering), count + 1
        if i >= 0:
            medians[i] = (ordered[(count - 1) // 2] + ordered[count // 2]) / 2
    return medians
