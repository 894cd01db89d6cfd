"""One row of the journal."""

from typing import Any, NamedTuple

from pydantic_core import from_json

from burnish.storage.schema import to_stamp_ns


class Entry(NamedTuple):
    row: int
    time_ms: int
    body: str

    @property
    def stamp_ns(self) -> int:
        return to_stamp_ns(self.time_ms, self.row)

    @property
    def fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = from_json(self.body)
        return fields
