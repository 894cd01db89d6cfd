"""InfluxDB's line protocol. The client library's `Point` would cost more than a result's commit."""

import math
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from pydantic_core import SchemaSerializer, core_schema

MAX_TEXT_LENGTH = 4000

# Line protocol cannot escape a line break, or a backslash in a name.
_CONTROL_TO_SPACE = dict.fromkeys(range(32), " ")
_NAME_ESCAPES = str.maketrans({",": r"\,", "=": r"\=", " ": r"\ ", "\\": "/"})
_FLOAT_SERIALIZER = SchemaSerializer(core_schema.float_schema())  # Twice as fast as `repr`.


def format_line(
    measurement: str, tags: Mapping[str, object], fields: Mapping[str, Any], stamp_ns: int
) -> str:
    """Return one point, with nested `fields` flattened. Lists and non-finite numbers are omitted.

    Numbers are always floats, since InfluxDB drops a field whose type changes.
    """
    series = _format_series(measurement, *((name, str(value)) for name, value in tags.items()))
    values = dict(_iter_values(fields, ""))
    return f"{series} {','.join(map('='.join, values.items()))} {stamp_ns}"


def _iter_values(fields: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in fields.items():
        if isinstance(value, float):
            if not math.isfinite(value):
                continue
            text = _FLOAT_SERIALIZER.to_json(value).decode()
        elif isinstance(value, str):
            text = _quote_text(value[:MAX_TEXT_LENGTH])
        elif isinstance(value, bool):
            text = "true" if value else "false"
        elif isinstance(value, int) and abs(value) < 1e308:
            text = repr(float(value))
        else:
            if isinstance(value, dict):
                yield from _iter_values(value, f"{prefix}{key}_")
            continue
        if name := _escape_name(prefix + key):
            yield name, text


def _quote_text(text: str) -> str:
    text = text if text.isprintable() else text.translate(_CONTROL_TO_SPACE)
    return '"' + text.replace("\\", r"\\").replace('"', r"\"") + '"'


@lru_cache(1024)
def _format_series(measurement: str, *tags: tuple[str, str]) -> str:
    return ",".join([measurement, *(f"{name}={_escape_name(text)}" for name, text in sorted(tags))])


@lru_cache(1024)
def _escape_name(name: str) -> str:
    return name.translate(_CONTROL_TO_SPACE).translate(_NAME_ESCAPES)
