"""A list of parts as CSV, with one row per part."""

import io
from collections.abc import Iterable, Iterator
from itertools import batched

from burnish.files.tables import write_rows
from burnish.messages.parts import PartStatus

_COLUMNS = (
    *("part", "status", "time", "lot", "recipe", "decided_by", "by", "summary", "reason_code"),
    *("predicted", "complete", "verdict", "run_count", "run", "configuration"),
)
_BATCH_SIZE = 200


def iter_csv_chunks(statuses: Iterable[PartStatus]) -> Iterator[str]:
    """Yield the header, then batches of rows. Times are local, with their UTC offset."""
    yield _format_rows([_COLUMNS])
    for batch in batched(statuses, _BATCH_SIZE, strict=False):
        yield _format_rows(map(_to_row, batch))


def _to_row(status: PartStatus) -> tuple[object, ...]:
    fields = vars(status) | {"time": status.time.astimezone().isoformat(" ", "seconds")}
    return tuple(fields[name] for name in _COLUMNS)


def _format_rows(rows: Iterable[tuple[object, ...]]) -> str:
    stream = io.StringIO()
    write_rows(stream, rows)
    return stream.getvalue()
