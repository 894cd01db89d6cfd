"""CSV export of results, with one row per result and one column per distinct field."""

import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TextIO

from pydantic_core import from_json

from burnish.files.tables import write_rows
from burnish.flatten import flatten_mapping
from burnish.parallel import map_in_processes
from burnish.storage.journal import Journal

_FIRST_COLUMNS = ("time", "kind", "part", "recipe", "step", "verdict", "refused", "part_status")
_LAST_COLUMNS = ("simulated", "source", "seen_at", "job", "input_id", "index", "revision", "id")
_EXCLUDED_FIELDS = {"detail", "array", "cause"}
_PAGE_SIZE = 500


class ResultSelection:
    """A snapshot of the results that match `filters`, the keywords of `Journal.iter_entries`.

    A part's results have its current status in `part_status`. They are read in pages, because one
    long read transaction would block checkpoints of the recorder's write-ahead log.
    """

    def __init__(self, state_directory: Path, **filters: Any) -> None:
        self._state_directory, self._filters = state_directory, filters
        with Journal(state_directory) as journal:
            journal.migrate_schema()
            first, last = (
                next(journal.iter_entries(newest_first=newest_first, limit=1, **filters), None)
                for newest_first in (False, True)
            )
        self._rows = range(first.row, last.row + 1) if first and last else range(0)

    def map_pages[Outcome](
        self, function: Callable[[list[str]], Outcome], label: str
    ) -> Iterator[Outcome]:
        """Apply `function` to each page of JSON results in parallel, and yield in order."""

        def process_page(start: int) -> Outcome:
            page_filters: dict[str, Any] = {
                "after_row": start - 1,
                "with_status": True,
                "last_row": min(start + _PAGE_SIZE - 1, self._rows[-1]),
            }
            with Journal(self._state_directory) as journal:  # A connection must not cross a fork.
                return function(
                    [entry.body for entry in journal.iter_entries(**self._filters | page_filters)]
                )

        return map_in_processes(process_page, self._rows[::_PAGE_SIZE], label)


def write_csv(selection: ResultSelection, stream: TextIO) -> int:
    """Write `selection` to `stream`, and return the row count. Two passes bound the memory."""
    all_columns: dict[str, object] = {}
    result_count = 0
    for columns, length in selection.map_pages(_collect_columns, "Finding columns"):
        all_columns |= columns
        result_count += length
    names = [
        *_FIRST_COLUMNS,
        *(name for name in all_columns if name not in _FIRST_COLUMNS + _LAST_COLUMNS),
        *_LAST_COLUMNS,
    ]

    def format_page(bodies: list[str]) -> str:
        page = io.StringIO()
        write_rows(page, (list(map(flatten_result(from_json(body)).get, names)) for body in bodies))
        return page.getvalue()

    write_rows(stream, [names])
    stream.writelines(selection.map_pages(format_page, "Exporting"))
    return result_count


def _collect_columns(bodies: list[str]) -> tuple[dict[str, object], int]:
    columns: dict[str, object] = {}
    for body in bodies:
        columns |= flatten_result(from_json(body))
    return columns, len(bodies)


def flatten_result(result: dict[str, Any]) -> dict[str, Any]:
    """Return a result's scalar fields. Nested ones get names like `predicted_thickness_low`."""
    flat = result.copy()
    for name in _EXCLUDED_FIELDS:
        flat.pop(name, None)
    nested = {name: value for name, value in flat.items() if type(value) in (dict, list)}
    for name in nested:
        del flat[name]
    if result.get("kind") == "spray" and "limits" in nested:
        limits = nested["limits"].items()
        nested["limits"] = {name: {"min": low, "max": high} for name, (low, high) in limits}
    for name, value in flatten_mapping(nested, "_").items():
        if type(value) is not list:
            flat[name] = value
    return flat
