"""The history of recipes: edits in the console, and changes that only the recorder noticed."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from burnish.config.cell import Cell
from burnish.messages.audit import RecipeChanged, SettingsRecorded
from burnish.storage.journal import JOURNAL_FILE, Journal
from burnish.storage.queries import parse_results

_MAX_SETTINGS_RECORDS = 500


@dataclass(frozen=True)
class RecipeHistoryEntry:
    """`changes` have a `key` in the recipe, and its `old` and `new` value.

    `by` and `reason` are None for an edit outside the console. Its `time` is when it took effect.
    """

    time: datetime
    recipe: str
    changes: list[dict[str, Any]]
    by: str | None = None
    reason: str | None = None
    copied_from: str | None = None


def read_recipe_history(cell: Cell) -> list[RecipeHistoryEntry]:
    """Return the changes of all recipes, newest first."""
    entries: list[RecipeHistoryEntry] = []
    # The console's edits and copies that no settings record has shown yet.
    expected_values: dict[tuple[str, str], object] = {}
    expected_copies: set[str] = set()
    records = _read_records(cell)
    cancelled_ids = {record.cancels for record in records if isinstance(record, RecipeChanged)}
    for record in records:
        if isinstance(record, SettingsRecorded):
            for name, changes in _group_changes(record).items():
                unexplained = [
                    change
                    for change in changes
                    if expected_values.pop((name, change["key"]), ...) != change["new"]
                ]
                if unexplained and name not in expected_copies:
                    entries.append(RecipeHistoryEntry(record.time, name, unexplained))
                expected_copies.discard(name)
        elif not record.cancels and record.id not in cancelled_ids:
            name, changes = record.recipe or "", record.changes
            entries.append(
                RecipeHistoryEntry(
                    record.time, name, changes, record.by, record.reason, record.copied_from
                )
            )
            expected_values |= {(name, change["key"]): change["new"] for change in changes}
            if record.copied_from:
                expected_copies.add(name)
    return entries[::-1]


def _read_records(cell: Cell) -> list[RecipeChanged | SettingsRecorded]:
    if not (cell.state / JOURNAL_FILE).exists():
        return []
    records: dict[int, RecipeChanged | SettingsRecorded] = {}
    with Journal(cell.state) as journal:
        for entry in journal.iter_entries(kind="recipe"):
            for edit in parse_results(RecipeChanged, [entry.fields]):
                records[entry.row] = edit
        for entry in journal.iter_entries(
            kind="settings", newest_first=True, limit=_MAX_SETTINGS_RECORDS
        ):
            for settings in parse_results(SettingsRecorded, [entry.fields | {"detail": {}}]):
                records[entry.row] = settings
    return [records[row] for row in sorted(records)]


def _group_changes(record: SettingsRecorded) -> dict[str, list[dict[str, Any]]]:
    """Return the changes by recipe name, with keys relative to the recipe."""
    groups: dict[str, list[dict[str, Any]]] = {}
    for change in record.changes:
        if change["key"].startswith("recipes."):
            _, name, key = change["key"].split(".", 2)
            values = {"key": key, "old": change.get("old"), "new": change.get("new")}
            groups.setdefault(name, []).append(values)
    return groups
