"""Structure and significance tests on the columns of a trials table. They never read a header."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import fdtrc

from burnish.dtypes import Floats
from burnish.files.table_headers import normalise_label
from burnish.learning.validation import Indices

MAX_DESIGN_LEVELS = 7
_MAX_REGRESSION_ROWS = 2000
_NUMBERED_TEXT = re.compile(r"(.*?)([0-9]{1,15})(\D*)", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Column:
    """`levels` indexes each row's distinct value. `values` is None for text without numbering."""

    name: str
    levels: Indices
    values: Floats | None
    is_text: bool

    @classmethod
    def from_cells(cls, name: str, cells: Sequence[Any] | Floats) -> Self:
        """Text such as T1, T2 or a, b, c gets the values 1, 2, 3."""
        if not isinstance(cells[0], str):
            return cls(
                name, np.unique(cells, return_inverse=True)[1], np.asarray(cells, float), False
            )
        texts, levels = np.unique(
            [normalise_label(str(cell)) for cell in cells], return_inverse=True
        )
        matches = [match for text in texts if (match := _NUMBERED_TEXT.fullmatch(text))]
        if len(matches) == len(texts) and len({match.group(1, 3) for match in matches}) == 1:
            return cls(name, levels, np.array([float(match[2]) for match in matches])[levels], True)
        is_alphabet = len(texts) > 2 and texts.tolist() == [*"abcdefghijkl"[: len(texts)]]
        return cls(name, levels, (levels + 1).astype(float) if is_alphabet else None, True)

    @cached_property
    def counts(self) -> Indices:
        return np.bincount(self.levels)

    @property
    def level_count(self) -> int:
        return len(self.counts)

    @property
    def has_few_levels(self) -> bool:
        return self.level_count <= min(MAX_DESIGN_LEVELS, max(3, len(self.levels) // 2))

    @cached_property
    def is_balanced(self) -> bool:
        """Whether the levels recur equally often, or symmetrically as in a composite design."""
        if self.has_few_levels and np.abs(self.counts - self.counts[::-1]).max() <= 1:
            return True
        return get_common_size(self.counts) > 1

    @cached_property
    def is_evenly_spaced(self) -> bool:
        if self.values is None:
            return False
        steps = np.diff(np.unique(self.values))
        return bool(np.allclose(steps, steps[0], rtol=0.02, atol=0))

    @property
    def is_sweep(self) -> bool:
        """Whether every row has its own value, in even steps."""
        return self.level_count == len(self.levels) and self.is_evenly_spaced

    @cached_property
    def is_sorted(self) -> bool:
        if self.values is None:
            return False
        steps = np.diff(self.values)
        return bool((steps >= 0).all() or (steps <= 0).all())

    @cached_property
    def integer_density(self) -> float:
        """The fraction of the integers in the column's range that occur, or 0 for other values."""
        if self.values is None or self.values.min() < 0 or (self.values % 1).any():
            return 0.0
        return float(self.level_count / (np.ptp(self.values) + 1))

    def to_regressors(self) -> Floats:
        """Return indicator columns for few levels or text, and otherwise the scaled values."""
        if self.values is None or self.is_text or self.has_few_levels:
            return np.asarray(
                self.levels[:, None] == np.arange(1, min(self.level_count, 30)), float
            )
        return np.asarray((self.values - self.values.mean()) / self.values.std())[:, None]


def get_common_size(counts: Indices) -> int:
    """Return the size that at least 70% of groups have, or 0 if there is none."""
    frequencies = np.bincount(counts)
    return int(frequencies.argmax()) if frequencies.max() >= 0.7 * len(counts) else 0


def group_rows(columns: Iterable[Column], row_count: int) -> Indices:
    """Return an index from 0 for each distinct combination of the values of `columns`."""
    groups = np.zeros(row_count, np.intp)
    for column in columns:
        if groups.max() + 1 == row_count:
            break
        groups = np.unique(groups * column.level_count + column.levels, return_inverse=True)[1]
    return groups


def count_levels_by_group(column: Column, groups: Indices) -> Indices:
    """Return the number of distinct values of `column` in each group."""
    return np.bincount(np.unique(groups * column.level_count + column.levels) // column.level_count)


def compute_p_value(
    response: Floats,
    tested: Sequence[Column],
    given: Sequence[Column] = (),
    groups: Indices | None = None,
) -> float:
    """Return the F test's p-value for the main effects of `tested` on `response`.

    It allows for the main effects of `given` and for the mean of each of `groups`. The result is
    NaN, which fails every comparison, if there are no degrees of freedom to test with.
    """
    groups = np.zeros(len(response), np.intp) if groups is None else groups
    rows = np.argsort(groups, kind="stable")[:_MAX_REGRESSION_ROWS]
    groups = groups[rows]

    def centre_by_group(values: Floats) -> Floats:
        return np.asarray(values - (np.bincount(groups, values) / np.bincount(groups))[groups])

    centred = centre_by_group(response[rows])

    def fit_effects(columns: Sequence[Column]) -> tuple[float, int]:
        terms = [
            centre_by_group(term) for column in columns for term in column.to_regressors()[rows].T
        ]
        design = np.column_stack([np.zeros(len(rows)), *terms])
        weights, _, rank, _ = np.linalg.lstsq(design, centred, rcond=1e-9)
        return float(((centred - design @ weights) ** 2).sum()), int(rank)

    (reduced, reduced_rank), (full, full_rank) = fit_effects(given), fit_effects([*given, *tested])
    residual_freedom = len(rows) - int(groups.max()) - 1 - full_rank
    return _run_f_test(reduced - full, full_rank - reduced_rank, full, residual_freedom)


def is_explained(column: Column, others: Sequence[Column], significance: float) -> bool:
    """Whether the main effects of `others` explain half of the variance of a numeric `column`."""
    assert column.values is not None
    # Repeats of a setting are not independent evidence.
    groups = group_rows([column, *others], len(column.levels))
    rows = np.unique(groups, return_index=True)[1]
    rows = rows[:: 1 + len(rows) // _MAX_REGRESSION_ROWS]
    centred = column.values[rows] - column.values[rows].mean()
    design = np.hstack(
        [np.ones((len(rows), 1)), *(column.to_regressors()[rows] for column in others)]
    )
    weights, _, rank, _ = np.linalg.lstsq(design, centred, rcond=1e-9)
    residual = float(((centred - design @ weights) ** 2).sum())
    explained = float(centred @ centred) - residual
    p_value = _run_f_test(explained, int(rank) - 1, residual, len(rows) - int(rank))
    return explained > residual and p_value < significance


def compute_group_p_value(response: Floats, groups: Indices) -> float:
    """Return the p-value of a one-way analysis of variance, or NaN without repeats."""
    means = (np.bincount(groups, response) / np.bincount(groups))[groups]
    between, within = ((means - response.mean()) ** 2).sum(), ((response - means) ** 2).sum()
    return _run_f_test(between, int(groups.max()), within, len(groups) - int(groups.max()) - 1)


def _run_f_test(explained: float, freedom: int, residual: float, residual_freedom: int) -> float:
    if min(freedom, residual_freedom) < 1:
        return np.nan
    if explained <= 0:
        return 1.0
    ratio = explained / max(residual, 1e-12 * explained) * residual_freedom / freedom
    return float(fdtrc(freedom, residual_freedom, ratio))
