"""Selects a profile's valid points, in the order that its cleaning method needs."""

from typing import NamedTuple

import numpy as np

from burnish.dtypes import Floats
from burnish.profile.freeform import sort_along_line
from burnish.profile.kernel import Indices, find_indices, gather_values, short_kernel, sort_indices
from burnish.profile.settings import TubeSettings
from burnish.profile.tube_search import MIN_POINT_COUNT
from burnish.reasons import Reason, ReasonCode

MAX_POINT_COUNT = 1_000_000
_MAX_COORDINATE_MM = 1e9


class Line(NamedTuple):
    """The points to clean, out of `input_count`. There are none if there is a `refusal`.

    The input points at `order` are `x[inverse]` and `z[inverse]`. If `order` is None, `x` and `z`
    are the input itself, and `x` is strictly ascending.
    """

    x: Floats
    z: Floats
    input_count: int
    order: Indices | None = None
    inverse: Indices | slice = slice(None)
    refusal: Reason | None = None


def prepare_line(x: Floats, z: Floats, settings: TubeSettings) -> Line:
    """Return the line that `settings.method` cleans."""
    line = sort_valid_points(x, z)
    if line.refusal or settings.method != "auto":
        return line
    if settings.shape == "none":
        order = sort_along_line(x, z, np.arange(len(x)) if line.order is None else line.order)
        return Line(x[order], z[order], len(x), order)
    if line.order is not None and not _is_ascending_and_valid(line.x, line.z):
        # Duplicate points would narrow the intervals and bias the noise estimate low.
        points, inverse = np.unique(line.x + 1j * line.z, return_inverse=True)
        return Line(points.real.copy(), points.imag.copy(), len(x), line.order, inverse)
    return line


def sort_valid_points(x: Floats, z: Floats) -> Line:
    """Return the valid points in ascending x, or a refusal if there are too few or too many."""
    code = ReasonCode.TOO_FEW_POINTS
    if not len(x):
        message = "The profile is empty. Check that the scanner was triggered."
    elif len(x) > MAX_POINT_COUNT:
        code = ReasonCode.INVALID_INPUT
        message = (
            f"The profile has {len(x):,} points, and the limit is {MAX_POINT_COUNT:,}. "
            "Split or decimate it."
        )
    else:
        line = Line(x, z, len(x)) if _is_ascending_and_valid(x, z) else Line(*_gather_valid(x, z))
        if len(line.x) >= MIN_POINT_COUNT:
            return line
        message = f"Too few points: {len(line.x)} are valid. Scan at least {MIN_POINT_COUNT}."
        if not len(line.x):
            message = "Every point is invalid. Check the exposure and the measuring range."
    return Line(x[:0], z[:0], len(x), refusal=Reason(code, message))


@short_kernel
def _is_valid(x: float, z: float) -> bool:
    return (abs(x) < _MAX_COORDINATE_MM) & (abs(z) < _MAX_COORDINATE_MM)


@short_kernel
def _is_ascending_and_valid(x: Floats, z: Floats) -> bool:
    """Return whether every point is valid and `x` is strictly ascending."""
    violation_count = 0
    for i in range(len(x) - 1):
        violation_count += not (x[i] < x[i + 1]) & _is_valid(x[i], z[i])
    return violation_count == 0 and _is_valid(x[-1], z[-1])


@short_kernel
def _gather_valid(x: Floats, z: Floats) -> tuple[Floats, Floats, int, Indices]:
    """Return the first four members of a `Line`."""
    is_valid = np.empty(len(x), np.bool_)
    for i in range(len(x)):
        is_valid[i] = _is_valid(x[i], z[i])
    order = find_indices(is_valid)
    sort_indices(order, x)
    return gather_values(x, order), gather_values(z, order), len(x), order
