"""Rework, overrides and withdrawals. Commit the records that these return, or `client.record` them.

Each takes `by`, the person, and `reason`, which may not be blank. `sequence` is that of the status
which the person was shown. If the part has had a record since, the decision is refused.
"""

from typing import Any, Literal

from burnish.config.cell import Cell
from burnish.errors import BurnishError, format_list
from burnish.messages.parts import PartReworked, ReadingWithdrawn, StatusOverridden
from burnish.parts.history import PartHistory
from burnish.reasons import ReasonCode
from burnish.storage.journal import Journal
from burnish.storage.queries import require_history, require_status


def create_rework(
    cell: Cell, part: str, *, by: str, reason: str, sequence: int | None = None
) -> PartReworked:
    """Return the record that clears a part's failures. The part then needs a new run."""
    return PartReworked(**_get_fields(cell, _read_history(cell, part), by, reason, sequence))


def create_override(
    cell: Cell,
    part: str,
    status: Literal["pass", "fail"],
    *,
    by: str,
    reason: str,
    sequence: int | None = None,
) -> StatusOverridden:
    """Return the record that sets a part's status, whatever its evidence."""
    fields = _get_fields(cell, _read_history(cell, part), by, reason, sequence)
    return StatusOverridden(**fields, status=status)


def create_withdrawal(
    cell: Cell,
    part: str,
    reading: str | None = None,
    *,
    by: str,
    reason: str,
    sequence: int | None = None,
) -> ReadingWithdrawn:
    """Return the record that withdraws a gauge reading.

    `reading` is its id, or the start of it. It may be omitted if the part has only one reading.
    """
    history = _read_history(cell, part)
    matches = [id for id in history.readings if id.startswith(reading or "")]
    if len(matches) != 1:
        choices = [
            f"{id} ({entry.quantity} {entry.value:g})" for id, entry in history.readings.items()
        ]
        raise BurnishError(
            f"specify one gauge reading of {part!r} by its id: {format_list(choices)}"
            if choices
            else f"{part!r} has no gauge reading to withdraw"
        )
    return ReadingWithdrawn(**_get_fields(cell, history, by, reason, sequence), reading=matches[0])


def _read_history(cell: Cell, part: str) -> PartHistory:
    with Journal(cell.state) as journal:
        return require_history(journal, part)


def _get_fields(
    cell: Cell, history: PartHistory, by: str, reason: str, sequence: int | None
) -> dict[str, Any]:
    for name, text, max_length in ("by", by, 200), ("reason", reason, 1000):
        if not 0 < len(text.strip()) <= max_length:
            raise BurnishError(
                f"{name} must have 1 to {max_length} characters, not {len(text.strip())}"
            )
    status = require_status(history)
    if sequence not in (None, status.sequence):
        raise BurnishError(
            f"the record of {status.part!r} has changed since it was shown, and its status is "
            f"{status.status}. Open the part again.",
            ReasonCode.STALE_COMMAND,
        )
    subject = status.model_dump(include={"part", "lot", "recipe", "run", "sequence"})
    return {**subject, "by": by, "reason": reason, "simulated": cell.simulated}
