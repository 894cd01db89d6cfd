"""Translates filters on the parts into SQL."""

from collections.abc import Mapping
from datetime import datetime
from typing import TypedDict

from burnish.storage.schema import to_milliseconds, to_search_key
from burnish.verdict import Verdict

SortKey = tuple[int, int]  # (time_ms, run_row)


class PartFilters(TypedDict, total=False):
    """Conditions that a part must all meet. An empty value sets none.

    `search` matches anywhere in the id, in any case. `recipe`, `since` (inclusive) and `until`
    (exclusive) apply to the latest run and its last result. `awaiting_gauge` selects the parts
    that are inconclusive, or refused for a cause that a gauge reading resolves.
    """

    status: Verdict | None
    lot: str | None
    recipe: str | None
    search: str | None
    since: datetime | None
    until: datetime | None
    awaiting_gauge: bool


class PartSelection:
    """The parts that match `filters`, newest first, or oldest first for the gauge's worklist.

    `tables` is the result of `ArchiveReader.list_part_tables`.
    """

    def __init__(self, filters: PartFilters, tables: Mapping[str, str] | None = None) -> None:
        self._filters, self._tables = filters, tables or {"parts": "true"}
        self._is_ascending = bool(filters.get("awaiting_gauge"))

    @property
    def index(self) -> str:
        """The index to scan. Without statistics, SQLite picks ones that need a lookup per row."""
        indexes = {
            "awaiting_gauge": "parts_awaiting_gauge",
            "lot": "parts_by_lot",
            "search": "parts_by_time",
            "recipe": "parts_by_recipe",
            "status": "parts_by_status",
        }
        return next(
            (index for name, index in indexes.items() if self._filters.get(name)), "parts_by_time"
        )

    def build_query(self, after: SortKey | None, limit: int) -> tuple[str, list[object]]:
        """Return the query of each part's (time_ms, run_row, part) in order, and its parameters."""
        query, values = self.build_union("time_ms, run_row, part", after=after)
        return f"{query} {self.format_order()} LIMIT ?", [*values, limit]

    def format_order(self, is_reversed: bool = False) -> str:
        direction = "ASC" if self._is_ascending != is_reversed else "DESC"
        return f"ORDER BY time_ms {direction}, run_row {direction}"

    def build_union(
        self, columns: str, after: SortKey | None = None, through: SortKey | None = None
    ) -> tuple[str, list[object]]:
        """Return the union of one query of `columns` for each table, and its parameters.

        In the selection's order, `after` is an exclusive start and `through` an inclusive end.
        """
        filters = self._filters
        conditions: dict[str, tuple[object, ...]] = {"status IS NOT NULL": ()}
        for name in "status", "lot", "recipe":
            if value := filters.get(name):
                conditions[f"{name} = ?"] = (value,)
        if search := filters.get("search"):
            conditions["instr(search_key, ?)"] = (to_search_key(search),)
        if filters.get("awaiting_gauge"):
            conditions["awaits_gauge = 1"] = ()

        # One bound on each side, so that a late page seeks in the index instead of scanning it.
        since, until = filters.get("since"), filters.get("until")
        lower, upper = (after, through) if self._is_ascending else (through, after)
        lower_bounds = [(to_milliseconds(since), 0)] if since else []
        upper_bounds = [(to_milliseconds(until), 0)] if until else []
        lower_bounds += [(lower[0], lower[1] + self._is_ascending)] if lower else []
        upper_bounds += [(upper[0], upper[1] + self._is_ascending)] if upper else []
        if lower_bounds:
            conditions["(time_ms, run_row) >= (?, ?)"] = max(lower_bounds)
        if upper_bounds:
            conditions["(time_ms, run_row) < (?, ?)"] = min(upper_bounds)
        query = " UNION ALL ".join(
            f"SELECT {columns} FROM {table} INDEXED BY {self.index} "
            f"WHERE {' AND '.join([*conditions, is_current])}"
            for table, is_current in self._tables.items()
        )
        parameters = [value for values in conditions.values() for value in values]
        return query, parameters * len(self._tables)
