"""The holding registers: their addresses, bits and encodings."""

import math
import struct
from array import array
from collections.abc import Sequence
from enum import IntFlag

from burnish.reasons import ReasonCode
from burnish.subject import Record
from burnish.verdict import Verdict
from burnish_services.plc_gateway.codes import REASON_NUMBERS, VERDICT_NUMBERS, ErrorCode

# Written by the PLC.
CONTROL, PLC_HEARTBEAT, RECIPE_NUMBER = 0, 1, 2
PART_ID, LOT = slice(10, 30), slice(30, 40)
WRITABLE_COUNT = 40

# Read by the PLC: bits, heartbeat, error code, queued results, and the last trigger's sequence.
STATUS_ADDRESS, _STATUS_FORMAT = 100, struct.Struct(">4HI")
# Sequence, verdict, reason, recipe number, value, low, high and part id.
RESULT_ADDRESS, _RESULT_FORMAT = 110, struct.Struct(">I3H2x3f16x40s")
REGISTER_COUNT = 150

# The keys of a job's `values` that fill value, low and high. The first row that is present applies.
_VALUE_KEYS = (
    *((key, "low_um", "high_um") for key in ("ra_um", "rq_um", "rz_um", "sa_um")),
    ("ellipticity", "ellipticity_low", "ellipticity_high"),
    ("error_mm", "", ""),
)


class ControlBit(IntFlag):
    ENABLE = 1
    TRIGGER = 2
    ACKNOWLEDGE = 4
    CLEAR_ERROR = 8
    STOP = 16


class StatusBit(IntFlag):
    ONLINE = 1
    READY = 2
    TRIGGER_ACKNOWLEDGED = 4
    TRIGGER_REFUSED = 8
    BUSY = 16
    RESULT_VALID = 32
    ERROR = 64
    AWAITING_OPERATOR = 128


class PlcResult(Record):
    """One trigger's result. `part_id` is as the PLC wrote it, with any padding spaces."""

    sequence: int
    part_id: str
    recipe_number: int
    verdict: Verdict
    reason_code: ReasonCode | None
    values: dict[str, float]


def decode_text(registers: Sequence[int]) -> str | None:
    """Return the text without its NUL padding, or None unless it is all printable ASCII."""
    text = struct.pack(f">{len(registers)}H", *registers).rstrip(b"\0").decode("latin-1")
    return text if text.isascii() and text.isprintable() else None


def encode_status(
    bits: StatusBit, heartbeat: int, error: ErrorCode, queued_count: int, sequence: int
) -> list[int]:
    """Return the registers from `STATUS_ADDRESS`."""
    return _to_registers(
        _STATUS_FORMAT.pack(bits, heartbeat % 2**16, error, queued_count, sequence)
    )


def encode_result(result: PlcResult) -> list[int]:
    """Return the registers from `RESULT_ADDRESS`. A value that the job lacks is NaN."""
    keys = next((keys for keys in _VALUE_KEYS if keys[0] in result.values), _VALUE_KEYS[0])
    # `array` converts a value beyond float32 to infinity, for which `struct` would raise.
    values = array("f", [result.values.get(key, math.nan) for key in keys])
    return _to_registers(
        _RESULT_FORMAT.pack(
            result.sequence,
            VERDICT_NUMBERS[result.verdict],
            REASON_NUMBERS[result.reason_code] if result.reason_code else 0,
            result.recipe_number,
            *values,
            result.part_id.encode("ascii"),
        )
    )


def _to_registers(data: bytes) -> list[int]:
    return list(struct.unpack(f">{len(data) // 2}H", data))
