"""Keeps the derived `parts` table consistent with `results`."""

import sqlite3
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from pydantic import TypeAdapter
from pydantic_core import from_json

from burnish.parts.history import PartHistory
from burnish.parts.measurements import Fields
from burnish.parts.run import Conclusion, get_job_id
from burnish.parts.status import is_awaiting_gauge, resolve_status
from burnish.reasons import ReasonCode
from burnish.storage.archive_reader import ArchiveReader
from burnish.storage.schema import PART_KEY, to_search_key

_SIMILAR_FAILED_PART = (
    f"SELECT part FROM {{}} WHERE {{}} AND status = 'fail' AND {PART_KEY.format('part')} = "
    f"{PART_KEY.format('?1')} AND part != ?1"
)


class _Settings(NamedTuple):
    row: int
    configuration: str | None
    recipes: Fields


class PartIndexer:
    """Applies new rows of `results` to `parts`, inside the caller's write transaction."""

    def __init__(self, database: sqlite3.Connection, archive: ArchiveReader | None = None) -> None:
        self._database, self._archive = database, archive
        self._settings: list[_Settings] = []
        self._part_tables: Mapping[str, str] = {"parts": "true"}

    def is_behind(self) -> bool:
        query = "SELECT row < (SELECT max(row) FROM results) FROM cursors WHERE name = 'parts'"
        return bool(self._database.execute(query).fetchall()[0][0])

    def index_rows(self, max_count: int | None = None) -> None:
        """Apply the next `max_count` rows, or all of them."""
        execute = self._database.execute
        [(cursor, last_row)] = execute(
            "SELECT row, (SELECT coalesce(max(row), 0) FROM results) FROM cursors "
            "WHERE name = 'parts'"
        )
        last_row = min(last_row, cursor + max_count) if max_count else last_row
        self._read_settings()
        if self._archive:
            self._part_tables = self._archive.list_part_tables()
        histories: dict[str, PartHistory] = {}  # By key, so that similar ids are written in turn.
        for row, time_ms, part, key, body in execute(
            f"SELECT row, time_ms, part, {PART_KEY.format('part')}, body FROM results "
            "WHERE row > ? AND row <= ? AND +part != '' ORDER BY row",
            [cursor, last_row],
        ):
            if key in histories and histories[key].part != part:
                self._write_histories([histories.pop(key)])
            if key not in histories:
                histories[key] = self._read_history(part)
            history, result = histories[key], from_json(body)
            history.add_record(row, time_ms, result, self._find_recipe(row, result))
            # Results of journal format 1 have no configuration, and keep their verdicts.
            if "configuration" in result and history.runs and history.runs[-1].first_row == row:
                self._check_similar_ids(history)
        self._write_histories(histories.values())
        execute("UPDATE cursors SET row = ? WHERE name = 'parts'", [last_row])

    def _read_history(self, part: str) -> PartHistory:
        """Return the history that a new record extends. An archived part becomes live again."""
        execute = self._database.execute
        if rows := execute("SELECT history FROM parts WHERE part = ?", [part]).fetchall():
            return load_history(rows[0][0])
        archive = self._archive if len(self._part_tables) > 1 else None
        if archive and (archived := archive.find_part(part)):
            execute("INSERT OR IGNORE INTO superseded VALUES (?)", archived[:1])
            return load_history(archived[1])
        return PartHistory(part)

    def _write_histories(self, histories: Iterable[PartHistory]) -> None:
        query = "REPLACE INTO parts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        self._database.executemany(query, map(_to_row, histories))

    def _check_similar_ids(self, history: PartHistory) -> None:
        """Refuse the latest run if its part may be a failed one whose id was mistyped."""
        query = _format_similarity_query(*self._part_tables.items())
        for (failed_part,) in self._database.execute(query, [history.part]):
            summary = (
                f"The id {history.part!r} differs only in case or spaces from {failed_part!r}, "
                "which has failed. Use that id, or record an override if this is another part."
            )
            history.runs[-1].add_objection(
                Conclusion("refused", summary, ReasonCode.UNIDENTIFIED_PART)
            )

    def _read_settings(self) -> None:
        query = """
            SELECT row, body ->> '$.configuration', coalesce(body -> '$.detail.recipes', '{}')
            FROM results WHERE kind = 'settings' AND row > ? ORDER BY row
        """
        last_row = self._settings[-1].row if self._settings else 0
        for row, configuration, text in self._database.execute(query, [last_row]):
            recipes = from_json(text)
            self._settings.append(
                _Settings(row, configuration, recipes if isinstance(recipes, dict) else {})
            )

    def _find_recipe(self, row: int, result: Fields) -> Fields | None:
        """Return the recipe as recorded for the result's configuration, or else most recently."""
        if get_job_id(result) or "recipe" not in result:
            return None  # A job's start record holds its recipe.
        version, recipes = result.get("configuration"), None
        for settings in reversed(self._settings):
            if settings.row < row and version in (None, settings.configuration):
                recipes = settings.recipes
                break
            if settings.row < row and recipes is None:
                recipes = settings.recipes
        recipe = recipes.get(result["recipe"]) if recipes else None
        return recipe if isinstance(recipe, dict) else None


@cache
def _format_similarity_query(*tables: tuple[str, str]) -> str:
    return " UNION ALL ".join(_SIMILAR_FAILED_PART.format(*table) for table in tables) + " LIMIT 1"


@cache
def _get_adapter() -> TypeAdapter[PartHistory]:
    return TypeAdapter(PartHistory)


def load_history(text: str) -> PartHistory:
    return _get_adapter().validate_json(text)


def _to_row(history: PartHistory) -> tuple[object, ...]:
    text = _get_adapter().dump_json(history, exclude_defaults=True).decode()
    if not (runs := history.inspections):
        return history.last_row, history.part, *[None] * 7, text
    run = runs[-1]
    decision = resolve_status(history, run)
    return (
        *(history.last_row, history.part, decision.conclusion.verdict, history.lot),
        *(run.time_ms, run.last_row, run.recipe, to_search_key(history.part)),
        *(is_awaiting_gauge(decision, run), text),
    )
