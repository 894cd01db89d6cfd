"""Frozen control limits in the journal, and the monitor that charts each new part against them."""

import math
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from burnish.config.cell import Cell
from burnish.config.version import read_file_hash
from burnish.errors import BurnishError
from burnish.messages.base import Result
from burnish.messages.quality import BaselineFrozen, PointCharted
from burnish.quality.control import (
    DEFAULT_RULES,
    MAX_PATTERN_LENGTH,
    RECOMMENDED_BASELINE_POINTS,
    ControlLimits,
    compute_control_chart,
    compute_control_limits,
)
from burnish.reasons import ReasonCode
from burnish.records.series import Series, SeriesCollector
from burnish.records.slots import get_slots
from burnish.storage.archive_file import ArchiveError
from burnish.storage.journal import Journal
from burnish.storage.quality_queries import Selection, iter_value_rows
from burnish.storage.queries import parse_results, read_latest

# A part outside a job is charted once it has had no further result for this long.
OPEN_PART_DELAY_S = 5

_ROWS_PER_CALL = 10_000
_POINTS_PER_CALL = 200
_LOOKBACK_ROWS = 2000  # Read again after a restart, so that a recent part is not charted twice.
_MAX_CACHED_PARTS = 20_000


def read_model_hashes(cell: Cell) -> dict[str, str]:
    """Return the hash of each model file that is in use, by its key in the cell file."""
    hashes = {slot: read_file_hash(path) for slot, path in get_slots(cell).items()}
    return {slot: model_hash for slot, model_hash in hashes.items() if model_hash}


def create_baseline(
    cell: Cell,
    series: Series,
    *,
    by: str,
    subgroup_size: int = 1,
    logarithmic: bool = False,
    rules: Collection[int] = DEFAULT_RULES,
) -> BaselineFrozen:
    """Return the record that freezes control limits on all of `series`. Commit it to apply them."""
    if len(series.values) < (min_count := RECOMMENDED_BASELINE_POINTS * subgroup_size):
        raise BurnishError(
            f"A baseline needs {min_count} parts ({RECOMMENDED_BASELINE_POINTS} points), but the "
            f"selection has {len(series.values)}.",
            ReasonCode.TOO_FEW_POINTS,
        )
    if series.mixes_models:
        raise BurnishError(
            "A model changed between the selected parts, and limits from both would hide a shift. "
            "Select the parts after the change with --since.",
            ReasonCode.CONFIGURATION_CHANGED,
        )
    limits = compute_control_limits(series.values, subgroup_size, logarithmic=logarithmic)
    return BaselineFrozen(
        recipe=series.recipe,
        quantity=series.quantity,
        limits=asdict(limits),
        rules=sorted(rules),
        last_row=series.rows[-1],
        models=read_model_hashes(cell),
        by=by,
        simulated=cell.simulated,
    )


def read_baselines(journal: Journal) -> dict[tuple[str | None, str], BaselineFrozen]:
    """Return the baseline in force for each (recipe, quantity)."""
    baselines = read_latest(journal, BaselineFrozen)
    return {(baseline.recipe, baseline.quantity): baseline for baseline in baselines}


def get_control_limits(baseline: BaselineFrozen) -> ControlLimits:
    fields: dict[str, Any] = baseline.limits
    return ControlLimits(**fields)


def describe_baseline(cell: Cell, baseline: BaselineFrozen) -> str:
    """Return who froze the limits and when, and whether a model has changed since."""
    text = f"The limits were frozen by {baseline.by} on {baseline.time.astimezone():%Y-%m-%d}."
    is_outdated = baseline.models != read_model_hashes(cell)
    return text + " A model has changed since: freeze a new baseline." * is_outdated


class ControlMonitor:
    """Runs inside the recorder. Its only state is the journal, so a restart loses no point."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._charts: dict[tuple[str | None, str], _LiveChart] = {}
        self._last_row = 0

    def create_points(self) -> list[Result]:
        """Return the points to commit for the parts that were recorded since the last call."""
        newest = next(self._journal.iter_entries(newest_first=True, limit=1), None)
        last_row, previous_row = newest.row if newest else 0, self._last_row
        self._last_row = last_row
        if any(self._journal.iter_entries(kind="baseline", after_row=previous_row, limit=1)):
            self._charts = {
                key: _LiveChart(self._journal, baseline)
                for key, baseline in read_baselines(self._journal).items()
            }
        points: list[Result] = []
        for chart in self._charts.values():
            if len(points) < _POINTS_PER_CALL:
                points += chart.iter_points(last_row)
        return points


class _LiveChart:
    _next_index: int
    _next_row: int

    def __init__(self, journal: Journal, baseline: BaselineFrozen) -> None:
        self._journal, self._baseline = journal, baseline
        self._limits = get_control_limits(baseline)
        self._number, self._charted_row = 0, baseline.last_row
        for point in parse_results(
            PointCharted, (e.fields for e in journal.list_states("control"))
        ):
            if point.baseline == baseline.id:
                self._number, self._charted_row = point.number, point.last_row
        self._recent_values: list[float] = []
        with suppress(ArchiveError):  # Patterns then start after the damaged archive.
            for number in range(self._number, 0, -1)[:MAX_PATTERN_LENGTH]:
                if entry := journal.find_entry(self._format_id(number)):
                    self._recent_values[:0] = entry.fields.get("members", ())
        self._reset_collector()

    def iter_points(self, last_row: int) -> Iterator[PointCharted]:
        key, size = (self._baseline.recipe, self._baseline.quantity), self._limits.subgroup_size
        series = self._collector.series.get(key)
        if series and self._next_index > _MAX_CACHED_PARTS:
            self._reset_collector()
        elif not series or len(series.values) - self._next_index < _POINTS_PER_CALL:
            self._read_rows(key, last_row)
        if not (series := self._collector.series.get(key)):
            return
        count = len(series.values)
        while self._next_index < count and series.rows[self._next_index] <= self._charted_row:
            self._next_index += 1
        for end in range(self._next_index + size, count + 1, size)[:_POINTS_PER_CALL]:
            age_s = abs(time.time() - series.times_ms[end - 1] / 1000)
            if series.is_open[end - 1] and age_s < OPEN_PART_DELAY_S:
                return
            self._next_index = end
            yield self._create_point(series, end)

    def _read_rows(self, key: tuple[str | None, str], last_row: int) -> None:
        rows = range(self._next_row, last_row + 1)[:_ROWS_PER_CALL]
        try:
            self._collector.add_rows(iter_value_rows(self._journal, Selection(), rows))
            self._next_row += len(rows)
        except ArchiveError:  # A damaged archive must not stop the charting of new parts.
            if (first_live_row := (self._journal.archive.get_archived_row() or 0) + 1) > rows.start:
                self._next_row = first_live_row
                self._read_rows(key, last_row)
        # Only this chart's series is kept, which bounds the memory.
        self._collector.series = {k: s for k, s in self._collector.series.items() if k == key}
        self._collector.refused_parts.clear()

    def _reset_collector(self) -> None:
        self._collector, self._next_index = SeriesCollector(), 0
        self._next_row = max(self._charted_row - _LOOKBACK_ROWS, 1)

    def _format_id(self, number: int) -> str:
        return f"{self._baseline.id}-{number}"

    def _create_point(self, series: Series, end: int) -> PointCharted:
        limits, baseline = self._limits, self._baseline
        members = series.values[end - limits.subgroup_size : end]
        recent_values = self._recent_values + members
        self._recent_values = recent_values[-MAX_PATTERN_LENGTH * limits.subgroup_size :]
        self._number, self._charted_row = self._number + 1, series.rows[end - 1]
        # Another program's value may be too large for the statistics. It still violates rule 1.
        clipped = [min(max(value, -1e40), 1e40) for value in self._recent_values]
        chart = compute_control_chart(clipped, limits, baseline.rules)
        index, last_range = len(chart.points) - 1, float(chart.ranges[-1])
        rules = [str(rule) for rule, indices in chart.violations.items() if index in indices]
        # A moving range outside its limit adds false alarms, and repeats rule 1.
        rules += ["range"] * (limits.subgroup_size > 1 and index in chart.range_violations)
        return PointCharted(
            id=self._format_id(self._number),
            time=datetime.fromtimestamp(min(max(series.times_ms[end - 1], 0) / 1000, 1e11), UTC),
            recipe=baseline.recipe,
            quantity=baseline.quantity,
            baseline=baseline.id,
            number=self._number,
            last_part=series.parts[end - 1],
            last_row=self._charted_row,
            members=members,
            value=float(chart.points[-1]),
            centre=limits.centre,
            lower=limits.lower,
            upper=limits.upper,
            range=None if math.isnan(last_range) else last_range,
            range_upper=limits.range_upper,
            violation=int(bool(rules)),
            violated_rules=",".join(rules),
            simulated=baseline.simulated,
        )
