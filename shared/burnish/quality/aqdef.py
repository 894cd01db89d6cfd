"""Writes the Q-DAS ASCII transfer format (AQDEF, `.dfq`)."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import BinaryIO, NamedTuple

_ENCODING = "cp1252"
# Control characters separate fields and lines. Some readers garble the micro sign, and split
# lines at the ellipsis, whose byte is a line break in Latin-1.
_REPLACEMENTS = dict.fromkeys([*range(32), 127], " ") | {0xB5: "u", 0x3BC: "u", 0x2026: "..."}
_MAX_LENGTHS = {1001: 30, 1002: 80, 2001: 20, 2002: 80, 2142: 20, 6: 14, 9: 255, 14: 40}
_VALID, _EMPTY = 0, 255
_SPECIFICATION_LIMIT = 1


class AqdefReading(NamedTuple):
    """`value` is None for a part that has none. `time` is written as given, without its zone."""

    value: float | None
    time: datetime
    serial: str
    batch: str | None = None


@dataclass(frozen=True)
class Characteristic:
    number: str
    name: str
    unit: str
    minimum: float | None
    maximum: float | None
    readings: Iterable[AqdefReading]
    comment: str = ""


@dataclass(frozen=True)
class PartType:
    number: str
    name: str
    characteristics: Sequence[Characteristic]


def write_aqdef(file: BinaryIO, part_types: Sequence[PartType]) -> None:
    """Write `part_types` to `file` in the keyed form, in Windows-1252 with CRLF.

    A serial number or batch that exceeds its field is truncated there, and repeated in K0009. A
    character that the encoding lacks is written as a Python escape.
    """
    file.writelines(line.encode(_ENCODING) for line in _iter_lines(part_types))


def _iter_lines(part_types: Sequence[PartType]) -> Iterator[str]:
    characteristics = [item for part_type in part_types for item in part_type.characteristics]
    yield f"K0100 {len(characteristics)}\r\n"
    index = 0
    for part_index, part_type in enumerate(part_types, 1):
        yield _format_fields(part_index, {1001: part_type.number, 1002: part_type.name})
        for characteristic in part_type.characteristics:
            index += 1
            minimum, maximum = characteristic.minimum, characteristic.maximum
            fields = {
                2001: characteristic.number,
                2002: characteristic.name,
                2022: 4,
                2110: minimum,
                2111: maximum,
                2120: None if minimum is None else _SPECIFICATION_LIMIT,
                2121: None if maximum is None else _SPECIFICATION_LIMIT,
                2142: characteristic.unit or None,
                2900: characteristic.comment or None,
            }
            yield _format_fields(index, fields)
    for index, characteristic in enumerate(characteristics, 1):
        for value, time, serial, batch in characteristic.readings:
            is_truncated = (
                len(_sanitise_text(serial)) > _MAX_LENGTHS[14]
                or len(_sanitise_text(batch or "")) > _MAX_LENGTHS[6]
            )
            fields = {
                1: float(value or 0),
                2: _EMPTY if value is None else _VALID,
                4: f"{time:%d.%m.%Y/%H:%M:%S}",
                6: batch,
                9: f"{serial} {batch or ''}".strip() if is_truncated else None,
                14: serial,
            }
            yield _format_fields(index, fields)


def _sanitise_text(text: str) -> str:
    if text.isascii() and text.isprintable():
        return text
    return text.translate(_REPLACEMENTS).encode(_ENCODING, "backslashreplace").decode(_ENCODING)


def _format_fields(index: int, fields: dict[int, object]) -> str:
    return "".join(
        f"K{key:04d}/{index} "
        f"{_sanitise_text(value)[: _MAX_LENGTHS.get(key)] if isinstance(value, str) else value}\r\n"
        for key, value in fields.items()
        if value is not None
    )
