"""One value per part, for each recipe and quantity in the journal.

A part counts with its first run that gave a value, so that rework cannot improve the statistics of
the process. Outside a job, its value is its highest section before any rework. Of its images
or gauge readings, it is the highest with the worst verdict, as in a job.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json

from burnish.config.cell import Cell
from burnish.errors import BurnishError, format_list
from burnish.files.table_headers import match_columns
from burnish.messages.audit import SettingsRecorded
from burnish.parts.labels import Label, parse_label
from burnish.parts.measurements import NO_LIMITS, Fields, Limits
from burnish.parts.run import get_job_id
from burnish.reasons import ReasonCode
from burnish.records.configuration_log import find_settings_record
from burnish.records.slots import get_slot_kind
from burnish.storage.journal import Journal
from burnish.storage.quality_queries import SCALAR_QUANTITIES, Selection, iter_value_rows
from burnish.storage.queries import parse_results

GAUGE_PREFIX, GAUGE_ERROR_PREFIX = "gauge.", "gauge_error."

PREDICTED_QUANTITIES = ("ra_um", "rq_um", "rz_um", "sa_um")
_INTERVAL_ENDS = {"low_um", "high_um"} | {
    f"{name}_{end}" for name in ("ovality", "ellipticity") for end in ("low", "high")
}


@dataclass(slots=True)
class Series:
    """Parallel lists with an item per part, in journal order. `indices` is keyed by part id.

    `quantity` is `gauge.NAME` for reference gauge readings, and `gauge_error.NAME` for the
    predictions' errors in percent. `predicted` marks a model's estimates. `refused_count` is the
    number of the recipe's parts that have no value. `is_open` says that further results of a part
    may replace its value. `mixes_models` and `mixes_limits` say that a model, or the limits of
    `quantity`, changed between the first part and the last.
    """

    recipe: str | None
    quantity: str
    predicted: bool
    refused_count: int = 0
    mixes_models: bool = False
    mixes_limits: bool = False
    indices: dict[str, int] = field(default_factory=dict)
    parts: list[str] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    times_ms: list[int] = field(default_factory=list)
    is_open: list[bool] = field(default_factory=list)
    severities: list[int] = field(default_factory=list)

    def list_change_caveats(self) -> list[str]:
        """Return a statement on each change between the first part and the last."""
        models = "A model changed between these parts, so the values mix two gauges."
        limits = "The recipe's limits changed between these parts, and only one set is used here."
        return [models] * self.mixes_models + [limits] * self.mixes_limits

    def list_caveats(self) -> list[str]:
        """Return the statements that must accompany any figure from these values."""
        findings = {
            "The values are predicted by a model, not gauged. Predictions shrink towards the mean "
            "and add noise, so these figures can err either way.": self.predicted,
            f"Refused parts ({self.refused_count:,}) have no value, and are not in the figures.": (
                self.refused_count
            ),
        }
        return [note for note, applies in findings.items() if applies] + self.list_change_caveats()


class SeriesCollector:
    """Accumulates the rows of `iter_value_rows` into `series`, keyed by (recipe, quantity)."""

    def __init__(self) -> None:
        self.series: dict[tuple[str | None, str], Series] = {}
        # By recipe: the row and time of each part's last result without a value.
        self.refused_parts: defaultdict[str | None, dict[str, tuple[int, int]]] = defaultdict(dict)

    def add_rows(self, rows: Iterable[tuple[int, int, str, str, str]]) -> None:
        for row, time_ms, kind, part, text in rows:
            recipe, job, verdict, *fields = from_json(text)
            if kind == "rework":
                self._close_part(part)
                continue
            is_job_step = job and kind != "part" and get_job_id({"kind": kind, "job": job})
            if kind != "gauge" and (is_job_step or not verdict):
                continue  # Its job's result summarises a step, and a dry run has no verdict.
            is_open, has_value = kind in ("roughness", "section", "gauge"), False
            # A section's verdict may be due to another of its quantities.
            severity = 0 if kind == "section" else (verdict != "pass") + (verdict == "fail")
            for quantity, value in _list_values(kind, fields):
                if type(value) not in (float, int) or quantity in _INTERVAL_ENDS:
                    continue
                has_value = True
                if not (series := self.series.get((recipe, quantity))):
                    predicted = kind == "spray" or quantity in PREDICTED_QUANTITIES
                    series = self.series[recipe, quantity] = Series(recipe, quantity, predicted)
                if (index := series.indices.get(part)) is None:
                    series.indices[part] = len(series.parts)
                    series.parts.append(part)
                    series.values.append(value)
                    series.rows.append(row)
                    series.times_ms.append(time_ms)
                    series.is_open.append(is_open)
                    series.severities.append(severity)
                elif is_open and series.is_open[index]:
                    previous = series.severities[index], series.values[index]
                    series.severities[index], series.values[index] = max(
                        previous, (severity, value)
                    )
                    series.times_ms[index] = time_ms
            if not has_value:
                self.refused_parts[recipe][part] = row, time_ms

    def _close_part(self, part: str) -> None:
        for series in self.series.values():
            if (index := series.indices.get(part)) is not None:
                series.is_open[index] = False


def _list_values(kind: str, fields: list[Any]) -> Iterable[tuple[str, Any]]:
    """Return (quantity, value) pairs. Another program's result may have any type in a field."""
    if kind == "gauge":
        quantity, value, error = fields
        return (f"{GAUGE_PREFIX}{quantity}", value), (f"{GAUGE_ERROR_PREFIX}{quantity}", error)
    if len(fields) > 1:
        return zip(SCALAR_QUANTITIES, fields, strict=True)
    values = fields[0].items() if isinstance(fields[0], dict) else ()
    if kind == "spray":
        return [(name, item.get("value")) for name, item in values if isinstance(item, dict)]
    return values


def collect_series(journal: Journal, selection: Selection) -> SeriesCollector:
    """Return every series of the selected parts, each with its `refused_count`."""
    collector = SeriesCollector()
    collector.add_rows(iter_value_rows(journal, selection))
    for series in collector.series.values():
        if not is_gauge_quantity(series.quantity):
            refused_parts = collector.refused_parts[series.recipe]
            series.refused_count = sum(part not in series.indices for part in refused_parts)
        _mark_changes(journal, series)
    return collector


def _mark_changes(journal: Journal, series: Series) -> None:
    first_row, last_row = series.rows[0], series.rows[-1]
    entries = [
        *journal.iter_entries(kind="settings", last_row=first_row, newest_first=True, limit=1),
        *journal.iter_entries(kind="settings", after_row=first_row, last_row=last_row),
    ]
    records = [*parse_results(SettingsRecorded, (entry.fields for entry in entries))]
    series.mixes_limits = len({_get_limits(record.detail, series) for record in records}) > 1
    series.mixes_models = (
        series.predicted or series.quantity.startswith(GAUGE_ERROR_PREFIX)
    ) and any(
        key.endswith(" (file)") and get_slot_kind(key.removesuffix(" (file)"))
        for entry in entries
        if entry.row > first_row
        for key in (str(change.get("key")) for change in entry.fields.get("changes", ()))
    )


def is_gauge_quantity(quantity: str) -> bool:
    return quantity.startswith((GAUGE_PREFIX, GAUGE_ERROR_PREFIX))


def get_label(quantity: str) -> Label:
    """Return the display name and unit of a series' quantity.

    >>> str(get_label("gauge.ra_um")), str(get_label("gauge_error.thickness_um"))
    ('Ra by the reference gauge, µm', 'Thickness error against the reference gauge, %')
    """
    if quantity.startswith(GAUGE_ERROR_PREFIX):
        name, _ = parse_label(quantity.removeprefix(GAUGE_ERROR_PREFIX))
        return Label(f"{name} error against the reference gauge", "%")
    name, unit = parse_label(quantity.removeprefix(GAUGE_PREFIX))
    return Label(name + " by the reference gauge" * is_gauge_quantity(quantity), unit)


def read_series(
    cell: Cell,
    journal: Journal,
    selection: Selection,
    recipe: str | None = None,
    quantity: str | None = None,
) -> Series:
    """Return the one series that matches. By default it is that of the quantity with limits."""
    collector = collect_series(journal, selection)
    all_series = list(collector.series.values())
    matches = [series for series in all_series if recipe in (None, series.recipe)]
    if quantity:
        matches = [series for series in matches if series.quantity == quantity]
    else:
        matches = [series for series in matches if not is_gauge_quantity(series.quantity)]
        matches = [s for s in matches if find_limits(cell, journal, s) != NO_LIMITS] or matches
    if len(matches) == 1:
        return matches[0]
    if not all_series:
        refused_count = sum(map(len, collector.refused_parts.values()))
        raise BurnishError(
            f"{cell.name} has no part with a value in this selection ({refused_count} refused).",
            ReasonCode.TOO_FEW_POINTS,
        )
    choices = format_list([f"{s.recipe} {s.quantity}" for s in matches or all_series], "; ")
    problem = "Several series match" if matches else "No series matches"
    raise BurnishError(f"{problem}. Choose a --recipe and --quantity from: {choices}")


def find_limits(cell: Cell, journal: Journal, series: Series) -> Limits:
    """Return the limits under which the last part of `series` was measured."""
    (entry,) = journal.iter_entries(after_row=series.rows[-1] - 1, limit=1)
    record = find_settings_record(journal, entry.fields)
    settings = record["detail"] if record else cell.model_dump(include={"recipes"})
    return _get_limits(settings, series)


def _get_limits(settings: Fields, series: Series) -> Limits:
    recipe = settings.get("recipes", {}).get(series.recipe, {})
    return get_recipe_limits(recipe, series.quantity.removeprefix(GAUGE_PREFIX))


def get_recipe_limits(recipe: Fields, quantity: str) -> Limits:
    """Return the (minimum, maximum) of `quantity` in a recipe's settings."""
    for name, limit in (recipe.get("limits") or {}).items():
        if match_columns([quantity], name):
            return limit.get("min"), limit.get("max")
    nominal, tolerance = recipe.get("nominal_mm"), recipe.get("tolerance_mm")
    if quantity in ("major_mm", "minor_mm") and nominal and tolerance:
        return nominal - tolerance, nominal + tolerance
    return recipe.get(f"min_{quantity}"), recipe.get(f"max_{quantity}")
