"""Formats numbers for display, with enough digits to keep each on its side of every limit."""

from collections.abc import Iterable, Sequence
from typing import Literal

Notation = Literal["g", "f"]

_MAX_DIGITS = 17  # Identifies any double.


def format_exact(number: float) -> str:
    """Format a limit or an entered value in full, without floating-point noise.

    >>> format_exact(100 * 0.07), format_exact(25.400125)
    ('7', '25.400125')
    """
    return f"{number:.14g}"


def format_numbers(
    numbers: Sequence[float],
    limits: Iterable[float | None],
    digits: int = 3,
    notation: Notation = "g",
) -> list[str]:
    """Format `numbers` with the fewest digits that round none of them onto or across a limit.

    `digits` is the minimum: significant digits for the notation "g", and decimals for "f".

    >>> format_numbers([1.7321, 1.6004], [None, 2]), format_numbers([1.7321, 1.6004], [1.6])
    (['1.73', '1.6'], ['1.7321', '1.6004'])
    """
    bounds = [(limit, float(format_exact(limit))) for limit in limits if limit is not None]
    for precision in range(digits, _MAX_DIGITS + 1):
        texts = [_format_number(number, precision, notation) for number in numbers]
        if all(
            _compare_with_limit(number, limit) == _compare_with_limit(float(text), displayed_limit)
            for number, text in zip(numbers, texts, strict=True)
            for limit, displayed_limit in bounds
        ):
            return texts
    return list(map(str, numbers))


def format_estimate(
    estimate: Sequence[float],
    limits: Iterable[float | None],
    unit: str = "",
    digits: int = 3,
    notation: Notation = "g",
) -> str:
    """Format `estimate`, which is (value, low, high). See `format_numbers`.

    >>> format_estimate((1.7321, 1.6004, 1.9), [1.6], "µm")
    '1.7321 µm (1.6004 to 1.9)'
    """
    value, low, high = format_numbers(estimate, limits, digits, notation)
    return f"{value} {unit}".rstrip() + f" ({low} to {high})"


def format_distance(distance: float, uncertainty: float, limit: float | None) -> str:
    """Format `distance` ± `uncertainty`, so that neither end is rounded onto or across `limit`.

    >>> format_distance(0.404, 0.1, 1), format_distance(0.404, 0.1, 0.5)
    ('0.40 ± 0.10', '0.404 ± 0.100')
    """
    for decimals in range(2, _MAX_DIGITS):
        centre, radius = round(distance, decimals), round(uncertainty, decimals)
        if limit is None or all(
            _compare_with_limit(distance + sign * uncertainty, limit)
            == _compare_with_limit(round(centre + sign * radius, decimals), limit)
            for sign in (-1, 0, 1)
        ):
            break
    return f"{centre:.{decimals}f} ± {radius:.{decimals}f}"


def format_limits(minimum: float | None, maximum: float | None, unit: str = "") -> str:
    """Format a specification in full.

    >>> format_limits(None, 1.6, "µm"), format_limits(50, 60)
    ('at most 1.6 µm', 'limits 50 to 60')
    """
    if minimum is not None and maximum is not None:
        text = f"limits {format_exact(minimum)} to {format_exact(maximum)}"
    elif maximum is not None:
        text = f"at most {format_exact(maximum)}"
    elif minimum is not None:
        text = f"at least {format_exact(minimum)}"
    else:
        return "no limit set"
    return f"{text} {unit}".rstrip()


def _format_number(number: float, precision: int, notation: Notation) -> str:
    if notation == "g" and 10**precision <= abs(number) < 1e9:
        return f"{number:.0f}"
    return f"{number:.{precision}{notation}}"


def _compare_with_limit(number: float, limit: float) -> int:
    return int(number > limit) - int(number < limit)
