"""Which columns of a trials table are settings, decided from the values and not the headers."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from burnish.dtypes import Floats
from burnish.errors import format_list
from burnish.learning.validation import Indices
from burnish.spray.leakage import find_leaks, is_date_column
from burnish.spray.structure import (
    Column,
    compute_group_p_value,
    compute_p_value,
    count_levels_by_group,
    get_common_size,
    group_rows,
    is_explained,
)
from burnish.spray.summaries import find_summaries
from burnish.spray.trials import MIN_SETTING_COUNT

SIGNIFICANT = 0.002  # A p-value below this shows an effect.
INSIGNIFICANT = 0.05  # Between the two, the data does not decide.
_MIN_SERIAL_DENSITY = 0.4


@dataclass(frozen=True)
class Roles:
    """Each dict maps a column's name to a predicate for a message. Other columns are settings.

    `excluded` columns are not settings, `ambiguous` ones need the user's decision, and `assumed`
    ones are settings that resemble counters.
    """

    excluded: dict[str, str] = field(default_factory=dict)
    ambiguous: dict[str, str] = field(default_factory=dict)
    assumed: dict[str, str] = field(default_factory=dict)


def assign_roles(
    candidates: Mapping[str, Sequence[Any] | Floats],
    targets: Mapping[str, Floats],
    known_settings: Collection[str] = (),
) -> Roles:
    """Classify `candidates`, columns of numbers or text that are as long as those of `targets`."""
    columns = [Column.from_cells(name, cells) for name, cells in candidates.items()]
    varying = {name: values for name, values in targets.items() if np.ptp(values) > 0}
    if not varying or len(columns[0].levels) < MIN_SETTING_COUNT:
        return Roles()
    roles = _Classifier(
        [column for column in columns if column.level_count > 1], varying
    ).classify_columns()
    for column in columns:
        is_retained = column.level_count > 1 and column.name not in roles.excluded
        if is_retained and is_date_column(candidates[column.name]):
            roles.ambiguous[column.name] = "may only date the trials"
    for name in known_settings:
        for causes in vars(roles).values():
            causes.pop(name, None)
    return roles


class _Classifier:
    """Each step removes from `_remaining` the columns that would hide repeats from the next."""

    def __init__(self, columns: list[Column], targets: Mapping[str, Floats]) -> None:
        self._remaining, self._targets, self._roles = columns, targets, Roles()
        self._row_count = len(next(iter(targets.values())))
        self._identifiers: list[Column] = []

    def classify_columns(self) -> Roles:
        summaries = find_summaries(self._remaining, self._targets)
        self._roles.excluded.update(summaries)
        self._remaining = [column for column in self._remaining if column.name not in summaries]
        serials = [column for column in self._remaining if self._is_serial(column)]
        self._remaining = [column for column in self._remaining if column not in serials]
        self._classify_identifiers()
        self._classify_outcomes()
        self._classify_counters()
        for column in serials:
            self._classify_serial(column, len(serials))
        if not self._roles.ambiguous and self._count_groups(self._remaining) >= MIN_SETTING_COUNT:
            self._roles.ambiguous.update(find_leaks(self._remaining, self._targets))
        return self._roles

    def _is_serial(self, column: Column) -> bool:
        """Whether nearly every row has its own integer, as row numbers and run orders do."""
        if column.level_count < 0.95 * self._row_count or not column.integer_density:
            return False
        if np.gcd.reduce(np.diff(np.asarray(column.values)).astype(np.int64)) > 1:
            return False
        is_dense = column.integer_density >= _MIN_SERIAL_DENSITY
        return is_dense or (column.is_sorted and self._row_count >= 8)

    def _classify_serial(self, column: Column, serial_count: int) -> None:
        others = self._remaining
        if not others and serial_count == 1 and not self._roles.ambiguous:
            self._roles.assumed[column.name] = "could number the rows, but no other input varies"
            return
        has_effect = self._compute_effect_p_value(column, others) < SIGNIFICANT
        is_dense = column.integer_density >= _MIN_SERIAL_DENSITY
        is_needed = self._count_groups(others) < MIN_SETTING_COUNT
        if is_needed and others and serial_count == 1 and (has_effect or self._row_count < 6):
            self._roles.assumed[column.name] = "could number the rows, but too little else varies"
            return
        if self._is_planned(others):
            # In file order, an effect is drift or stems from the order of the design.
            is_ambiguous = has_effect and not (column.is_sorted and is_dense)
        else:
            is_ambiguous = has_effect or self._compute_effect_p_value(column) < SIGNIFICANT
            is_ambiguous |= not is_dense or len(others) == 1
        if is_ambiguous or is_needed:
            self._roles.ambiguous[column.name] = "may number the rows, or be a swept setting"
        else:
            self._roles.excluded[column.name] = "numbers the rows"

    def _classify_identifiers(self) -> None:
        """Exclude columns that number or name the combinations of other columns."""
        for column in sorted(self._remaining, key=lambda other: -other.level_count):
            if column.values is None:
                is_candidate = column.level_count >= 8
            else:
                is_candidate = column.integer_density >= _MIN_SERIAL_DENSITY and (
                    column.is_text or column.is_sorted or float(column.values.min()) <= 1
                )
            if not is_candidate or not MIN_SETTING_COUNT <= column.level_count < self._row_count:
                continue
            determined = [
                other
                for other in self._remaining
                if other is not column and count_levels_by_group(other, column.levels).max() == 1
            ]
            if self._count_groups(determined) < MIN_SETTING_COUNT:
                continue
            names = format_list([column.name for column in determined])
            is_redundant = len(determined) > 1 or (
                determined[0].is_evenly_spaced and determined[0].integer_density < 1
            )
            if is_redundant and (self._is_planned(determined) or column.integer_density == 1):
                self._exclude_column(column, f"identifies groups of rows with the same {names}")
                self._identifiers.append(column)
            elif column.level_count >= 8 or len(determined) == 1:
                self._mark_ambiguous(column, f"may only identify the values of {names}")

    def _classify_outcomes(self) -> None:
        """Exclude numeric columns that vary within the repeats of a design and respond to it."""
        design = [
            column
            for column in self._remaining
            if column.is_text or column.is_balanced or column.is_sweep
        ]
        discrete = [
            column for column in self._remaining if column not in design and column.has_few_levels
        ]
        sizes = np.bincount(self._group_rows(self._exclude_counters(design)))
        if len(sizes) < MIN_SETTING_COUNT or sizes.min() < 2 or np.ptp(sizes):
            design += discrete  # Without exact replication, an unbalanced factor is not unusual.
        irregular = [column for column in self._remaining if column not in design]
        repeated = self._find_repeated(design, irregular)
        design += repeated
        candidates = [column for column in irregular if column not in repeated]
        is_planned = self._is_planned(design)
        groups = self._group_rows(self._exclude_counters(design))
        for column in candidates:
            assert column.values is not None
            responds = compute_group_p_value(column.values, groups) < SIGNIFICANT
            responds |= compute_p_value(column.values, design) < SIGNIFICANT
            if is_planned and responds and not (column.has_few_levels or column.is_evenly_spaced):
                self._exclude_column(
                    column, "varies with the other settings as a measured outcome does"
                )
            elif is_planned:
                self._roles.ambiguous[column.name] = (
                    "is not part of the design, and may be measured"
                )
            elif self._is_predictable(column):
                self._roles.ambiguous[column.name] = (
                    "follows the other columns, and may be measured"
                )
        if is_planned:
            self._remaining = [
                column for column in self._remaining if column.name not in self._roles.ambiguous
            ]

    def _find_repeated(self, design: list[Column], irregular: list[Column]) -> list[Column]:
        """Return the `irregular` columns that keep their value when a trial is repeated."""
        non_counters = self._exclude_counters(self._remaining)
        design = [column for column in self._exclude_counters(design) if column in non_counters]
        recurring = [column for column in irregular if column.level_count <= 0.8 * self._row_count]
        if get_common_size(np.bincount(self._group_rows([*design, *recurring]))) > 1:
            return recurring
        partners = sorted(recurring, key=lambda other: -other.level_count)[:6]
        repeated: set[Column] = set()
        for extra in ([], *([column] for column in partners)):
            groups = self._group_rows([*design, *extra])
            has_repeats = np.bincount(groups) > 1
            if len(has_repeats) > 0.8 * self._row_count:
                continue
            for column in recurring:
                is_constant = count_levels_by_group(column, groups)[has_repeats] == 1
                if column not in extra and is_constant.mean() >= 0.8:
                    repeated |= {column, *extra}
        return [column for column in irregular if column in repeated]

    def _is_predictable(self, column: Column) -> bool:
        """Whether the other columns explain `column`, which independent settings do not."""
        others = [other for other in self._exclude_counters(self._remaining) if other is not column]
        return is_explained(column, others, SIGNIFICANT / len(self._remaining))

    def _classify_counters(self) -> None:
        """Tell a repeat counter from a crossed factor coded 1, 2, 3, which has the same layout."""
        columns = self._remaining
        counters = [column for column in columns if self._is_repeat_counter(column, columns)]
        for column in counters:
            groups = self._group_rows([other for other in columns if other is not column])
            p_value = self._compute_effect_p_value(column, groups=groups)
            # An identifier that spans the column's values declares those rows to be one trial.
            is_identified = any(
                np.median(count_levels_by_group(column, other.levels)) > 1
                for other in self._identifiers
            )
            rows_agree = any(
                compute_group_p_value(values, groups) < SIGNIFICANT
                for values in self._targets.values()
            )
            is_counter = (is_identified and p_value > SIGNIFICANT) or (
                rows_agree and p_value > INSIGNIFICANT
            )
            # Where several factors are coded 1, 2, 3, one more such column is probably a factor.
            if p_value < SIGNIFICANT * (10 if len(counters) > 1 else 1) and not is_identified:
                if len(counters) == 1:
                    self._roles.assumed[column.name] = "could count repeats, but affects a target"
            elif is_counter and len(counters) == 1 and groups.max() + 1 >= MIN_SETTING_COUNT:
                self._exclude_column(
                    column, "counts the repeats of each setting and has no clear effect"
                )
            else:
                self._roles.ambiguous[column.name] = "may count repeats, or be a coded setting"

    def _is_repeat_counter(self, column: Column, columns: list[Column]) -> bool:
        """Whether `column` runs 1, 2, ... within most combinations of the other `columns`."""
        if column.values is None or column.integer_density < 1 or len(columns) < 2:
            return False
        start = column.values.min()
        if start > 1 or (start == 0 and column.level_count == 2):  # 0 and 1 is a switch.
            return False
        groups = self._group_rows([other for other in columns if other is not column])
        sizes = np.bincount(groups)
        is_distinct = count_levels_by_group(column, groups) == sizes
        first = np.full(len(sizes), np.inf)
        np.minimum.at(first, groups, column.values)
        is_consecutive = (
            np.bincount(groups, column.values - first[groups]) == sizes * (sizes - 1) / 2
        )
        # A count may continue from one setting to the next: 1 to 12, then 13 to 24.
        is_count = is_distinct & is_consecutive & ((first == start) | (sizes > 2))
        return bool(sizes.max() > 1 and is_count.mean() >= 0.7)

    def _exclude_counters(self, columns: list[Column]) -> list[Column]:
        counters = [column for column in columns if self._is_repeat_counter(column, columns)]
        return [column for column in columns if [column] != counters]

    def _is_planned(self, columns: list[Column]) -> bool:
        """Whether `columns` form a sweep or a balanced design, or repeat more than by chance."""
        sizes = np.bincount(self._group_rows(columns))
        if len(sizes) < MIN_SETTING_COUNT:
            return False
        if any(column.is_sweep for column in columns):
            return True
        common_size = get_common_size(sizes)
        if common_size > 1 or (common_size and all(column.is_balanced for column in columns)):
            return True
        tie_probability = np.prod(
            [((column.counts / self._row_count) ** 2).sum() for column in columns]
        )
        pair_count = (sizes * (sizes - 1)).sum()
        return bool(pair_count > 2 * tie_probability * self._row_count**2 + self._row_count / 2)

    def _compute_effect_p_value(
        self, column: Column, given: Sequence[Column] = (), groups: Indices | None = None
    ) -> float:
        """Return the least p-value of `column` over the targets, with Bonferroni's correction."""
        p_values = [
            compute_p_value(values, [column], given, groups) for values in self._targets.values()
        ]
        return float(np.min(p_values)) * len(p_values)

    def _exclude_column(self, column: Column, cause: str) -> None:
        self._roles.excluded[column.name] = cause
        self._remaining = [other for other in self._remaining if other is not column]

    def _mark_ambiguous(self, column: Column, cause: str) -> None:
        self._roles.ambiguous[column.name] = cause
        self._remaining = [other for other in self._remaining if other is not column]

    def _group_rows(self, columns: list[Column]) -> Indices:
        return group_rows(columns, self._row_count)

    def _count_groups(self, columns: list[Column]) -> int:
        return int(self._group_rows(columns).max()) + 1
