"""Labels and formats recorded fields for a report's tables."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any

from burnish.flatten import flatten_mapping
from burnish.kinds import list_readings
from burnish.parts.labels import parse_label
from burnish.parts.measurements import Fields, get_surface_quantity
from burnish.records.export import flatten_result
from burnish.report.statements import describe_result_cause
from burnish.report.templates import format_time, format_value
from burnish.rounding import format_exact, format_numbers
from burnish.storage.queries import select_by_severity

MAX_COLUMNS = 7  # With the row number, these fit a portrait page.

_EXCLUDED_COLUMNS = {
    *("id", "kind", "part", "job", "recipe", "seen_at", "source", "simulated", "index", "lot"),
    *("revision", "model", "finish_model", "delay_ms", "tiles", "width_mm", "height_mm"),
    *("input_id", "configuration", "refused", "pass_blocked", "reason_code"),
}
_RATIO_KEY = re.compile(r"(.*[._])?(ovality|ellipticity|fraction|probability|chance)(_low|_high)?")
_LIMIT_KEY = re.compile(r"(max|min|limits|tolerance|nominal)[._](?!diameter).*")


@dataclass(frozen=True)
class ResultTable:
    """`shown_count` of a run's `count` results of one kind, as text by column label.

    `common` has the values that all rows share. The other columns are split into `blocks`.
    """

    title: str
    count: int
    shown_count: int
    common: dict[str, str]
    blocks: list[dict[str, list[str]]]


def label_settings(settings: Mapping[str, Any]) -> dict[str, str]:
    """Return nested `settings` as text by label, without those that are not set."""
    return {
        _format_label(key): _format_field(key, value, (), 7)
        for key, value in flatten_mapping(settings).items()
        if value not in (None, [], {})
    }


def iter_result_tables(results: Sequence[Fields], max_rows: int) -> Iterator[ResultTable]:
    """Yield a table for each kind, with up to `max_rows` results, preferring adverse ones."""
    for kind, count in Counter(result["kind"] for result in results).items():
        kind_results = [result for result in results if result["kind"] == kind]
        selected = select_by_severity(kind_results, max_rows, lambda result: result.get("verdict"))
        rows = list(map(_format_row, selected))
        labels = dict.fromkeys(label for row in rows for label in row)
        leading = [label for label in ("Time", "Step", "Verdict") if label in labels]
        columns = {label: [row.get(label, "–") for row in rows] for label in [*leading, *labels]}
        common = {label: texts[0] for label, texts in columns.items() if len(set(texts)) == 1}
        varying = [column for column in columns.items() if column[0] not in common]
        blocks = [dict(block) for block in batched(varying, MAX_COLUMNS, strict=False)]
        yield ResultTable(parse_label(kind).name, count, len(rows), common, blocks)


def _format_row(result: Fields) -> dict[str, str]:
    limits = [
        limit for reading in list_readings(result) for limit in (reading.minimum, reading.maximum)
    ]
    row = {}
    for key, value in flatten_result(result).items():
        if key == "time":
            row["Time"] = format_time(value)
        elif key not in _EXCLUDED_COLUMNS and value is not None:
            name = _qualify_key(key, result)
            row[_format_label(name)] = _format_field(name, value, limits, 5)
    if cause := describe_result_cause(result):
        row["Cause"] = cause
    return row


def _qualify_key(key: str, result: Fields) -> str:
    """Add the quantity to a key that implies it."""
    if result["kind"] == "rust" and key in ("low", "high"):
        return f"fraction_{key}"
    if result["kind"] == "roughness":
        quantity = get_surface_quantity(result)
        if key == quantity:
            return f"predicted_{quantity}"
        if key in ("low_um", "high_um"):
            return f"predicted_{quantity}_{key.removesuffix('_um')}"
    return key


def _format_label(key: str) -> str:
    label = parse_label(key)
    return str(label._replace(unit="%") if _RATIO_KEY.fullmatch(key) else label)


def _format_field(key: str, value: object, limits: Sequence[float | None], digits: int) -> str:
    if isinstance(value, list):
        return ", ".join(format_value(item, digits) for item in value)
    if not isinstance(value, int | float) or isinstance(value, bool):
        return format_value(value)
    number = 100 * value if _RATIO_KEY.fullmatch(key) else value
    if isinstance(number, int):
        return str(number)
    if _LIMIT_KEY.fullmatch(key):
        return format_exact(number)
    return format_numbers([number], limits, digits)[0]
