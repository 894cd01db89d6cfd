"""Detects a reused input id, and builds its conflict record."""

import hashlib
import json
from typing import Any

from burnish.messages.base import Result
from burnish.messages.records import Conflict, get_receipt_id
from burnish.reasons import Reason, ReasonCode

# Two results of one input that differ in any of these are of different inputs.
_IDENTIFYING_FIELDS = ("part", "recipe", "dry_run", "settings")


def create_conflict(result: Result, recorded: dict[str, Any]) -> Conflict | None:
    rejected = result.model_dump(mode="json", exclude_none=True)
    # A refusal has no settings to compare.
    names = (
        _IDENTIFYING_FIELDS
        if "settings" in rejected and "settings" in recorded
        else _IDENTIFYING_FIELDS[:-1]
    )
    differing = [
        name for name in names if (rejected.get(name) or None) != (recorded.get(name) or None)
    ]
    if not differing:
        return None
    message = (
        f"The id {get_receipt_id(result)!r} is already recorded, with a different "
        f"{' and '.join(differing)} field. Send this input again with a new id."
    )
    reason = Reason(ReasonCode.DUPLICATE_ID, message)
    return format_conflict(result, reason, recorded.get("part"))


def format_conflict(result: Result, reason: Reason, recorded_part: str | None) -> Conflict:
    rejected = result.model_dump(mode="json", exclude_none=True)
    identity = json.dumps(
        [get_receipt_id(result), *map(rejected.get, _IDENTIFYING_FIELDS)], sort_keys=True
    )
    return Conflict(
        id=f"{hashlib.sha256(identity.encode()).hexdigest()[:20]}.conflict",
        **result.model_dump(include={"part", "lot", "job", "recipe", "dry_run", "simulated"}),
        **reason.to_fields(),
        reused_id=get_receipt_id(result),
        recorded_part=recorded_part,
        detail=rejected,
    )
