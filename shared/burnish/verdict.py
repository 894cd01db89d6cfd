"""Conformity decisions: an interval against specification limits."""

from collections.abc import Iterable
from typing import Literal

Verdict = Literal["pass", "fail", "measure", "refused"]

_SEVERITY_ORDER: tuple[Verdict, ...] = ("fail", "refused", "measure", "pass")


def evaluate_interval(
    low: float, high: float, *, minimum: float | None = None, maximum: float | None = None
) -> Verdict:
    """Return `pass` if `low` to `high` is within the limits, `fail` if outside, else `measure`.

    With no limit, the verdict is `measure`.

    >>> [evaluate_interval(low, low + 0.2, maximum=1.6) for low in (1.0, 1.5, 1.7)]
    ['pass', 'measure', 'fail']
    """
    if minimum is None and maximum is None:
        return "measure"
    lower_limit = float("-inf") if minimum is None else minimum
    upper_limit = float("inf") if maximum is None else maximum
    if lower_limit <= low and high <= upper_limit:
        return "pass"
    return "fail" if high < lower_limit or low > upper_limit else "measure"


def select_worst_verdict(verdicts: Iterable[Verdict]) -> Verdict:
    """Return the most severe of `verdicts`, or `refused` if there are none."""
    return min(verdicts, key=_SEVERITY_ORDER.index, default="refused")
