"""Columns that look like settings, but would leak the target or the batch into validation."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from burnish.dtypes import Floats
from burnish.learning.validation import Indices
from burnish.spray.structure import Column, compute_group_p_value, group_rows

_MAX_CROSSED_R_SQUARED = 0.02
_MIN_DEPENDENT_R_SQUARED = 0.25
_MAX_VON_NEUMANN_RATIO = 0.1  # 1 for independent values.
_MAX_TRANSITION_RATIO = 0.4  # Level changes, over the number expected in a random order.
_ASSOCIATION_P_VALUE = 0.01
_DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4})\b.*")


def is_date_column(cells: Sequence[Any] | Floats) -> bool:
    """Whether every cell is a date with a four-digit year."""
    return all(isinstance(cell, str) and _DATE.fullmatch(cell) for cell in cells)


def find_leaks(
    columns: Sequence[Column], targets: Mapping[str, Floats]
) -> Iterator[tuple[str, str]]:
    """Yield the name of each suspect among `columns`, with a predicate for a message.

    A balanced column that is evenly spaced or orthogonal to the others was planned, however large
    its effect.
    """
    for column in columns if len(columns) > 1 else ():
        others = [other for other in columns if other is not column]
        r_squared = _compute_r_squared(column, others)
        is_stepped = _is_stepped(column)
        is_crossed = r_squared < _MAX_CROSSED_R_SQUARED
        is_balanced = column.is_balanced or np.ptp(column.counts) <= 1
        if (column.is_sweep and not column.is_text) or (is_balanced and (is_crossed or is_stepped)):
            continue
        is_unplanned = (
            not column.is_balanced
            and r_squared > _MIN_DEPENDENT_R_SQUARED
            and all(column.is_balanced for column in others)
        )
        # The one irregular column of a balanced design is suspect on less evidence.
        is_irregular = np.ptp(column.counts) and not any(np.ptp(column.counts) for column in others)
        max_ratio = _MAX_TRANSITION_RATIO * (2 if is_irregular else 1)
        for name, readings in targets.items():
            orders = readings.argsort(), _sort_settings(columns, readings)
            if any(_is_smooth(column, rows, max_ratio) for rows in orders):
                yield column.name, f"follows {name} so closely that it may be computed from it"
                break
            if is_unplanned and (
                compute_group_p_value(readings, column.levels) < _ASSOCIATION_P_VALUE
            ):
                yield column.name, "is not part of the design, and may be measured"
                break
        else:
            if column.is_sorted and column.integer_density == 1 and _starts_count(column):
                yield column.name, "may number batches, or be a coded setting"


def _is_stepped(column: Column) -> bool:
    """Whether most steps between the values are equal, and not the 1 of a rounded reading."""
    if column.values is None or column.is_text or column.level_count < 3:
        return False
    steps = np.diff(np.unique(column.values))
    is_even = np.isclose(steps, steps.min(), rtol=0.02, atol=0).mean() >= 0.8
    return bool(is_even and column.integer_density < 1)


def _starts_count(column: Column) -> bool:
    """Whether `column` is numbered text, or counts from 1, or from 0 without being a switch."""
    assert column.values is not None
    start = column.values.min()
    return bool(column.is_text or start == 1 or (start == 0 and column.level_count > 2))


def _compute_r_squared(column: Column, others: Sequence[Column]) -> float:
    """Return the fraction of the variance of `column` that main effects of `others` explain."""
    response = column.to_regressors()
    design = np.hstack([column.to_regressors() for column in others])
    response, design = response - response.mean(axis=0), design - design.mean(axis=0)
    weights = np.linalg.lstsq(design.T @ design, design.T @ response, rcond=1e-9)[0]
    return float(((design @ weights) ** 2).sum() / (response**2).sum())


def _sort_settings(columns: Sequence[Column], readings: Floats) -> Indices:
    """Return one row index for each combination of `columns`, ordered by its mean reading."""
    groups = group_rows(columns, len(readings))
    means = np.bincount(groups, readings) / np.bincount(groups)
    return np.unique(groups, return_index=True)[1][means.argsort()]


def _is_smooth(column: Column, rows: Indices, max_transition_ratio: float) -> bool:
    """Whether `column` changes far less along `rows` than it would in a random order."""
    levels = column.levels[rows]  # The ranks of a numeric column.
    von_neumann_ratio = np.mean(np.diff(levels) ** 2) / (2 * levels.var())
    if not column.is_text and von_neumann_ratio < _MAX_VON_NEUMANN_RATIO:
        return True
    transition_count = np.count_nonzero(np.diff(levels))
    expected_count = len(rows) * (1 - ((np.bincount(levels) / len(rows)) ** 2).sum())
    # A two-sided limit crosses each boundary twice, and a few rows may be misjudged.
    allowed_count = 2 * (column.level_count - 1) + 0.05 * len(rows)
    # The 0.5 is a continuity correction: in a few rows, one transition occurs by chance.
    return bool(transition_count <= min(allowed_count, max_transition_ratio * expected_count - 0.5))
