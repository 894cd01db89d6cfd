"""Input validation shared by the statistics."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from burnish.errors import BurnishError
from burnish.reasons import ReasonCode

Floats = NDArray[np.float64]

RESOLUTION_NOTE = (
    "The readings' resolution is too coarse to show their scatter, so repeatability is taken as "
    "the resolution divided by the square root of 12."
)

_MAX_MAGNITUDE = 1e50  # Fourth powers must not overflow.


def validate_values(values: ArrayLike, name: str, min_count: int) -> Floats:
    """Return `values` as a finite array of shape (n,), with n of at least `min_count`."""
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise BurnishError(f"{name} must be a sequence of numbers: {error}") from error
    if array.ndim != 1:
        raise BurnishError(f"{name} must have shape (n,), not {array.shape}")
    if len(invalid := np.flatnonzero(~(np.abs(array) < _MAX_MAGNITUDE))):
        raise BurnishError(
            f"{name}[{invalid[0]}] is {array[invalid[0]]}, expected a magnitude below "
            f"{_MAX_MAGNITUDE:g}. Correct or remove it."
        )
    if len(array) < min_count:
        raise BurnishError(
            f"At least {min_count} {name} are required, but there are {len(array)}. Measure more.",
            ReasonCode.TOO_FEW_POINTS,
        )
    return array


def validate_limits(minimum: float | None, maximum: float | None) -> None:
    """Raise unless the limits that are given are finite and in order."""
    for name, limit in ("minimum", minimum), ("maximum", maximum):
        if limit is not None and not math.isfinite(limit):
            raise BurnishError(f"{name} is {limit}, expected a finite number or None")
    if minimum is not None and maximum is not None and minimum >= maximum:
        raise BurnishError(f"minimum ({minimum:g}) must be below maximum ({maximum:g})")


def validate_positive(**parameters: float | None) -> None:
    """Raise unless each of `parameters` is None, or finite and above zero."""
    for name, value in parameters.items():
        if value is not None and not 0 < value < math.inf:
            raise BurnishError(f"{name} is {value}, expected a number above zero")


def validate_probability(**parameters: float) -> None:
    """Raise unless each of `parameters` is strictly between 0 and 1."""
    for name, value in parameters.items():
        if not 0 < value < 1:
            raise BurnishError(f"{name} is {value}, expected a fraction between 0 and 1")


def compute_resolution_std(readings: Floats) -> float:
    """Return the standard deviation of rounding to the smallest step between `readings`.

    It is the lower bound of repeatability, since a coarse gauge repeats its readings exactly.
    """
    steps = np.diff(np.unique(readings))
    steps = steps[steps > 1e-13 * np.abs(readings).max()]
    return float(steps.min()) / math.sqrt(12) if len(steps) else 0.0


def require_variation(std: float, values: Floats, subject: str) -> None:
    """Raise if `std`, the standard deviation of `subject`, is rounding error of `values`."""
    if not std > 1e-13 * np.abs(values).max():
        raise BurnishError(
            f"There is no variation in {subject}. Reload the part between readings, and record "
            "enough decimal places.",
            ReasonCode.NO_VARIATION,
        )
