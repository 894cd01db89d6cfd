"""The part of the handshake that survives a restart of the gateway."""

from contextlib import suppress
from typing import Literal

from pydantic import ValidationError

from burnish.errors import BurnishError, format_error, refuse_newer_format
from burnish.messages.jobs import StartJob
from burnish.reasons import ReasonCode
from burnish.storage.key_value_file import KeyValueFile
from burnish.subject import Record
from burnish_services.plc_gateway.codes import ErrorCode
from burnish_services.plc_gateway.registers import PlcResult

STATE_FILE = "plc-gateway.sqlite"
_KEY = "handshake"
_FORMAT_VERSION = 1


class Trigger(Record):
    """An accepted trigger that has no result yet. `start` is resent unchanged, so it runs once."""

    sequence: int
    part_id: str
    recipe_number: int
    start: StartJob
    is_stopped: bool = False


class HandshakeState(Record):
    """`trigger_response` is set while the trigger bit is high. `sequence` is the last one used."""

    format: int = _FORMAT_VERSION
    sequence: int = 0
    trigger_response: Literal["acknowledged", "refused"] | None = None
    is_acknowledge_high: bool = False
    latched_error: ErrorCode = ErrorCode.NONE
    has_plc_heartbeat: bool = False
    trigger: Trigger | None = None
    results: tuple[PlcResult, ...] = ()


def read_state(file: KeyValueFile) -> HandshakeState:
    """Return the saved state, or the initial one if `file` has none.

    A JSON file of the same name, which earlier builds wrote, applies until the first write.
    """
    path, json_path = file.path, file.path.with_suffix(".json")
    try:
        content = file.read_value(_KEY)
        if content is None and json_path.exists():
            path = json_path
            content = json_path.read_bytes()
        state = HandshakeState.model_validate_json("{}" if content is None else content)
    except (BurnishError, OSError, ValidationError) as error:
        cause = format_error(error).removeprefix(f"{path}: ")
        raise BurnishError(
            f"{path}: cannot be read: {cause}. Deleting it discards the results that "
            "the PLC has not acknowledged; `burnish parts` still lists those parts.",
            ReasonCode.STORAGE_FAULT,
        ) from error
    refuse_newer_format(path, "handshake", state.format, _FORMAT_VERSION)
    return state


def write_state(file: KeyValueFile, state: HandshakeState) -> None:
    file.write_value(_KEY, state.model_dump_json().encode())
    with suppress(OSError):  # Left in place, it would repeat old results after a loss of `file`.
        file.path.with_suffix(".json").unlink()
