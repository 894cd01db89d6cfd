"""Copies the journal to InfluxDB. A point's tags and time are fixed, so a copy is idempotent."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from burnish.storage.entry import Entry
from burnish.storage.journal import Journal
from burnish.storage.part_table import PartChange

if TYPE_CHECKING:
    from burnish.storage.influx import InfluxClient

BATCH_SIZE = 2000


class CopiedBatch(NamedTuple):
    """The results and statuses up to `last_row`. `rejections` has InfluxDB's reasons."""

    last_row: int
    result_count: int
    part_count: int
    rejections: list[str]


def write_entries(influx: InfluxClient, entries: Sequence[Entry]) -> dict[int, str]:
    """Write results, and return the reason for each rejected row."""
    lines = [_format_entry(influx, entry) for entry in entries]
    reasons = influx.write_points(lines) if lines else {}
    return {entries[index].row: reason for index, reason in reasons.items()}


def write_statuses(influx: InfluxClient, changes: Sequence[PartChange]) -> list[str]:
    """Write parts' statuses, and return the reasons for those rejected."""
    lines = [influx.format_status(c.status, c.stamp_ns) for c in changes if c.status]
    return list(influx.write_points(lines).values()) if lines else []


def copy_rows(journal: Journal, influx: InfluxClient, rows: range) -> Iterator[CopiedBatch]:
    """Write the results in `rows`, and the status of each part whose last record is among them."""
    for start in rows[::BATCH_SIZE]:
        last_row = min(start + BATCH_SIZE, rows.stop) - 1
        entries = list(journal.iter_entries(after_row=start - 1, last_row=last_row))
        rejections = list(write_entries(influx, entries).values())
        changes = journal.parts.list_changes(start - 1, BATCH_SIZE, last_sequence=last_row)
        rejections += write_statuses(influx, changes)
        part_count = sum(change.status is not None for change in changes)
        yield CopiedBatch(last_row, len(entries), part_count, rejections)


def _format_entry(influx: InfluxClient, entry: Entry) -> str:
    fields = entry.fields
    lines = [influx.format_point(fields["kind"], fields, entry.stamp_ns)]
    if "verdict" in fields and (fields["kind"] == "part" or "job" not in fields):
        summary_fields = {name: fields.get(name) for name in ("id", "part", "recipe", "verdict")}
        summary_fields["summary"] = fields.get("summary") or fields.get("refused") or fields["kind"]
        lines.append(influx.format_point("judged", summary_fields, entry.stamp_ns))
    return "\n".join(lines)
