"""Finding individual readings, and the columns that summarise them, by their arithmetic."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from burnish.dtypes import Floats
from burnish.errors import format_list
from burnish.spray.structure import Column

_MAX_READINGS = 12
_SAMPLE_SIZE = 60
_MIN_MATCHING_FRACTION = 0.85  # A mistyped reading must not hide the relation.
_EPSILON = 1e-30


def _compute_signal_to_noise(readings: Floats, exponent: int, axis: int | None = None) -> Floats:
    """Return Taguchi's ratio in dB: smaller is better for `exponent` 2, and larger for -2."""
    return np.asarray(-10 * np.log10(np.mean((abs(readings) + _EPSILON) ** exponent, axis=axis)))


_STATISTICS: dict[str, Callable[..., Any]] = {
    "mean": np.mean,
    "sum": np.sum,
    "median": np.median,
    "range": np.ptp,
    "standard deviation": partial(np.std, ddof=1),
    "population standard deviation": np.std,
    "minimum": np.min,
    "maximum": np.max,
    "smaller-is-better S/N ratio": partial(_compute_signal_to_noise, exponent=2),
    "larger-is-better S/N ratio": partial(_compute_signal_to_noise, exponent=-2),
}


def find_summaries(columns: Sequence[Column], targets: Mapping[str, Floats]) -> dict[str, str]:
    """Return a description of each of `columns` that is a reading or a statistic of readings."""
    numeric = {candidate.name: candidate for candidate in columns if not candidate.is_text}
    values = {name: entry.values for name, entry in numeric.items() if entry.values is not None}
    descriptions: dict[str, str] = {}
    relations = _find_row_statistics(values | dict(targets), set(targets))
    # A column can satisfy several relations. Describe it by the fullest one that gives a target.
    for summary, statistic, members in sorted(
        relations, key=lambda entry: (entry[0] not in targets, -len(entry[2]))
    ):
        descriptions.setdefault(summary, f"is the {statistic} of {format_list(members)}")
        for name in members:
            descriptions.setdefault(name, f"is one of the readings behind {summary}")
    for name, column_values in values.items():
        for target, readings in targets.items():
            if group_statistic := _find_group_statistic(numeric[name], column_values, readings):
                descriptions[name] = f"is the {group_statistic} of {target} over repeated rows"
    return {name: cause for name, cause in descriptions.items() if name not in targets}


def _find_row_statistics(
    columns: Mapping[str, Floats], target_names: set[str]
) -> Iterator[tuple[str, str, list[str]]]:
    """Yield (summary column, statistic, reading columns) for each relation within rounding."""
    names, table = list(columns), np.column_stack(list(columns.values()))
    table = table[np.random.default_rng(0).permutation(len(table))[:_SAMPLE_SIZE]]
    resolutions = np.array([_get_resolution(values) for values in table.T])
    level_counts = np.array([len(np.unique(values)) for values in table.T])
    # In a coded design, one factor can be the sum or the range of two others.
    eligible = np.flatnonzero(level_counts > min(5, 0.6 * len(table)))
    stds = table.std(axis=0)
    for members in _list_candidate_sets(table, eligible.tolist()):
        readings = table[:, members]
        # The largest of unrelated columns is always the same one, and dominates their statistics.
        if not _has_common_scale(readings):
            continue
        for statistic, compute in _STATISTICS.items():
            rounding = resolutions[members].min() * (len(members) if statistic == "sum" else 1)
            tolerances = np.minimum(0.51 * (resolutions + rounding), 0.5 * stds)
            matches = np.abs(table - compute(readings, axis=1)[:, None]) < tolerances
            for index in np.flatnonzero(matches.mean(axis=0) >= _MIN_MATCHING_FRACTION):
                is_target = names[index] in target_names
                if index in members or not (is_target or level_counts[index] > 3):
                    continue
                yield names[index], statistic, [names[member] for member in members]


def _list_candidate_sets(table: Floats, eligible: list[int]) -> list[list[int]]:
    """Return runs of adjacent columns, and each column with those nearest to it in value."""
    candidates = set()
    for start, index in enumerate(eligible):
        distances = np.abs(table[:, eligible] - table[:, [index]]).mean(axis=0)
        nearest = [eligible[rank] for rank in distances.argsort()]
        for size in range(2, _MAX_READINGS + 1):
            candidates |= {tuple(sorted(nearest[:size])), tuple(eligible[start : start + size])}
            # The mean is nearer to each reading than the other readings are.
            candidates.add(tuple(sorted(nearest[1 : size + 1])))
    ordered = sorted(candidates, key=lambda members: (len(members), members))
    return [list(members) for members in ordered if len(members) > 1]


def _has_common_scale(readings: Floats) -> bool:
    low, high = np.percentile(readings, [10, 90], axis=0)
    spans = high - low
    return bool(spans.max() <= 4 * spans.min() and low.max() - high.min() <= spans.min())


def _find_group_statistic(column: Column, values: Floats, readings: Floats) -> str | None:
    """Return the statistic of `readings` that `column` repeats on each row of a group, if any."""
    resolution = _get_resolution(values[:_SAMPLE_SIZE])
    repeated = np.flatnonzero(column.counts > 1)[:_SAMPLE_SIZE]
    # A set point is near its mean reading too, but is a rounder number.
    if len(repeated) < 4 or resolution > values.std() / 3 or column.is_evenly_spaced:
        return None
    masks = [column.levels == level for level in repeated]
    for statistic, compute in _STATISTICS.items():
        differences = np.array([compute(readings[mask]) - values[mask][0] for mask in masks])
        tolerance = 0.51 * min(resolution, 10 * _get_resolution(readings[:_SAMPLE_SIZE]))
        if np.mean(np.abs(differences) <= max(tolerance, 1e-6 * values.std())) >= 0.7:
            return statistic
    return None


def _get_resolution(values: Floats) -> float:
    """Return the last decimal unit that `values` use: 0.01 for 1.25."""
    decimals = (count for count in range(7) if np.allclose(values, values.round(count), 1e-12, 0))
    return 10.0 ** -next(decimals, 6)
