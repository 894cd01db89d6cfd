"""Inserts results into the journal, so that each input has exactly one outcome."""

import json
import sqlite3
from collections.abc import Callable, Sequence
from datetime import datetime

from burnish.messages.base import Result, get_utc_now
from burnish.messages.records import Conflict, Gap, get_receipt_id
from burnish.reasons import Reason, ReasonCode
from burnish.storage.archive_file import ArchiveError
from burnish.storage.archive_index import get_input_key
from burnish.storage.archive_reader import ArchiveReader, BlockFilter
from burnish.storage.conflicts import create_conflict, format_conflict
from burnish.storage.schema import to_milliseconds


class ResultWriter:
    """Serves one call of `Journal.commit`. `conflicts` collects the receipts of reused ids."""

    def __init__(
        self,
        database: sqlite3.Connection,
        archive: ArchiveReader,
        has_result: Callable[[str], bool],
    ) -> None:
        self._database, self._archive, self._has_result = database, archive, has_result
        self._new_rows: list[tuple[int | None]] = []
        self.conflicts: set[str] = set()

    def add_results(self, results: Sequence[Result]) -> list[Result]:
        """Insert `results` inside the caller's write transaction, and return the new ones."""
        is_archived = self._archive.has_any_key(key for r in results for key in _list_keys(r))
        add_result = self._add_late_result if is_archived else self._add_result
        added = [new for result in results if (new := add_result(result))]
        self._database.executemany("INSERT INTO unsent VALUES (?)", self._new_rows)
        return added

    def _add_late_result(self, result: Result) -> Result | None:
        """Add a result whose id may be archived, with the archived rows of that id made live."""
        keys, execute = _list_keys(result), self._database.execute
        values, is_key = [json.dumps(keys)], "IN (SELECT value FROM json_each(?1))"
        queries = {
            "results": f"SELECT * FROM results WHERE id {is_key} OR input_id {is_key}",
            "lost": f"SELECT * FROM lost WHERE input_id {is_key}",
        }
        try:
            archived_rows = [
                (table, row)
                for block in self._archive.iter_locations(BlockFilter(keys=keys))
                for table, query in queries.items()
                for row in self._archive.query_block(block, query, values)
            ]
        except ArchiveError as error:
            if result.kind == "gap":
                return self._add_result(result)  # A gap can only worsen a status.
            # It cannot be told from a duplicate, so its part is refused.
            message = f"The id {get_receipt_id(result)!r} is already recorded, but {error}"
            reason = Reason(ReasonCode.STORAGE_FAULT, message)
            return self._insert_conflict(format_conflict(result, reason, None))
        inserted_rows = [
            (table, row[0])
            for table, row in archived_rows
            if execute(
                f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(row))})", row
            ).rowcount
        ]
        added = self._add_result(result)
        for table, key in inserted_rows:
            execute(
                f"DELETE FROM {table} WHERE {'input_id' if table == 'lost' else 'row'} = ?", [key]
            )
        return added

    def _add_result(self, result: Result) -> Result | None:
        if result.kind == "gap":
            result = self._mark_lost_inputs(Gap.from_payload(result.model_dump_json().encode()))
            if not result.count:
                return None
        elif result.input_id and not result.revision and self._is_already_settled(result):
            return self._add_conflict(result)
        return self._insert_result(result) or self._add_conflict(result)

    def _add_conflict(self, result: Result) -> Result | None:
        """Record `result`, which was dropped, as a conflict unless it is a duplicate."""
        column = "input_id" if result.input_id else "id"
        query = f"SELECT body FROM results WHERE {column} = ? LIMIT 1"
        for (body,) in self._database.execute(query, [get_receipt_id(result)]).fetchall():
            if conflict := create_conflict(result, json.loads(body)):
                return self._insert_conflict(conflict)
        return None

    def _insert_conflict(self, conflict: Conflict) -> Result | None:
        self.conflicts.add(conflict.reused_id)
        return None if self._has_result(conflict.id) else self._insert_result(conflict)

    def _insert_result(self, result: Result) -> Result | None:
        if result.seen_at:
            result = result.model_copy(update={"delay_ms": _compute_elapsed_ms(result.seen_at)})
        inserted = self._database.execute(
            "INSERT OR IGNORE INTO results VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            (
                result.id,
                to_milliseconds(result.time),
                result.kind,
                result.part,
                result.input_id,
                result.model_dump_json(exclude_none=True),
            ),
        )
        if not inserted.rowcount:
            return None
        self._new_rows.append((inserted.lastrowid,))
        return result

    def _is_already_settled(self, result: Result) -> bool:
        query = """
            SELECT EXISTS (SELECT 1 FROM lost WHERE input_id = ?1) OR
                (SELECT 'refusal' IN (kind, ?2) FROM results WHERE input_id = ?1 LIMIT 1)
        """
        return bool(self._database.execute(query, (result.input_id, result.kind)).fetchone()[0])

    def _mark_lost_inputs(self, gap: Gap) -> Gap:
        marked = self._database.executemany(
            "INSERT OR IGNORE INTO lost "
            "SELECT ?1 WHERE NOT EXISTS (SELECT 1 FROM results WHERE input_id = ?1)",
            ((id,) for id in gap.list_input_ids()),
        )
        return gap.model_copy(update={"count": marked.rowcount})


def _list_keys(result: Result) -> list[str]:
    """Return the ids under which an earlier record of `result` or of its inputs is indexed."""
    if result.kind == "gap":
        return [result.id, *Gap.from_payload(result.model_dump_json().encode()).list_input_ids()]
    if result.input_id and get_input_key(result.id) == result.input_id:
        return [result.input_id]
    return [get_receipt_id(result), result.id]


def _compute_elapsed_ms(time: datetime) -> float:
    return (get_utc_now() - time).total_seconds() * 1000
