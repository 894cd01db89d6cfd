"""The handshake with the PLC: a state machine over the registers, with no network I/O."""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from typing import Any, NamedTuple, Protocol

from burnish.config.modbus import ModbusSettings
from burnish.errors import BurnishError
from burnish.messages.base import compute_deadline
from burnish.messages.jobs import StartJob
from burnish.reasons import ReasonCode
from burnish.storage.key_value_file import KeyValueFile
from burnish.verdict import Verdict
from burnish_services.plc_gateway import registers
from burnish_services.plc_gateway.codes import ErrorCode
from burnish_services.plc_gateway.registers import ControlBit, PlcResult, StatusBit
from burnish_services.plc_gateway.state_file import Trigger, read_state, write_state

PLC_USER = "PLC"
_HEARTBEATS_PER_SECOND = 4
_MAX_SEQUENCE = 2**32 - 1
_SAVED_EDGE_BITS = ControlBit.TRIGGER | ControlBit.ACKNOWLEDGE | ControlBit.CLEAR_ERROR


class CellCondition(NamedTuple):
    """`is_busy` covers every job, whoever started it."""

    is_online: bool = False
    is_busy: bool = False
    is_awaiting_operator: bool = False


class CellPort(Protocol):
    """The handshake's view of the cell. Its lock is held, so no method may wait for a reply."""

    def get_condition(self) -> CellCondition: ...
    def find_recipe(self, number: int) -> str | None: ...
    def start_job(self, trigger: Trigger) -> None: ...
    def request_stop(self) -> None: ...


class Handshake:
    """Thread-safe. A change is saved in `file` before the PLC or the cell can observe it."""

    def __init__(self, file: KeyValueFile, settings: ModbusSettings, cell: CellPort) -> None:
        self.lock = threading.RLock()
        self.state = read_state(file)
        self.storage_error: str | None = None
        self.response_counts: Counter[str] = Counter()
        self._file, self._settings, self._cell = file, settings, cell
        self._inputs = [0] * registers.WRITABLE_COUNT
        # A cyclic PLC may have raised trigger at any time during the outage, so it must first
        # write it low. For any other client, the saved level is the one before its next write.
        self._is_trigger_level_known = not self.state.has_plc_heartbeat
        self._last_plc_heartbeat: int | None = None
        self._plc_heartbeat_at = time.monotonic()

    def read_registers(self) -> list[int]:
        """Return a consistent snapshot of every register. It changes nothing."""
        with self.lock:
            state, condition = self.state, self._cell.get_condition()
            error = self._get_error(condition)
            is_valid = bool(state.results) and not state.is_acknowledge_high
            flags = {
                StatusBit.ONLINE: condition.is_online,
                StatusBit.READY: not self._find_obstacle(condition),
                StatusBit.TRIGGER_ACKNOWLEDGED: state.trigger_response == "acknowledged",
                StatusBit.TRIGGER_REFUSED: state.trigger_response == "refused",
                StatusBit.BUSY: state.trigger or condition.is_busy,
                StatusBit.RESULT_VALID: is_valid,
                StatusBit.ERROR: error,
                StatusBit.AWAITING_OPERATOR: condition.is_awaiting_operator,
            }
            blocks = {0: list(self._inputs)}
        bits = StatusBit(sum(compress(flags, flags.values())))
        heartbeat = int(time.monotonic() * _HEARTBEATS_PER_SECOND)
        blocks[registers.STATUS_ADDRESS] = registers.encode_status(
            bits, heartbeat, error, len(state.results), state.sequence
        )
        if is_valid:
            blocks[registers.RESULT_ADDRESS] = registers.encode_result(state.results[0])
        snapshot = [0] * registers.REGISTER_COUNT
        for address, block in blocks.items():
            snapshot[address : address + len(block)] = block
        return snapshot

    def write_registers(self, address: int, values: Sequence[int]) -> None:
        """Store all of `values`, and then act on the edges of the control bits.

        Raises `BurnishError` if the state cannot be saved. Only a stop has then taken effect, and
        the other edges are acted on when the write is repeated.
        """
        with self.lock:
            previous = self._get_control()
            self._inputs[address : address + len(values)] = values
            rising = self._get_control() & ~previous
            if ControlBit.STOP in rising:
                self._stop_job()
            changes: dict[str, Any] = {}
            if address <= registers.PLC_HEARTBEAT < address + len(values):
                changes |= self._track_heartbeat()
            if address == registers.CONTROL:
                if ControlBit.CLEAR_ERROR in rising:
                    changes["latched_error"] = ErrorCode.NONE
                changes |= self._handle_acknowledge() | self._handle_trigger()
            if changes or ControlBit.STOP in rising:
                try:
                    self._save_changes(**changes)
                except BurnishError:
                    control = self._get_control() & ~_SAVED_EDGE_BITS
                    self._inputs[registers.CONTROL] = int(control | previous & _SAVED_EDGE_BITS)
                    raise
            self._is_trigger_level_known |= address == registers.CONTROL
            if response := changes.get("trigger_response"):
                self.response_counts[response] += 1
            if trigger := changes.get("trigger"):
                self._cell.start_job(trigger)

    def queue_result(
        self, verdict: Verdict, reason_code: ReasonCode | None, values: dict[str, float]
    ) -> None:
        """End the current trigger with this result. Raises `BurnishError` if it cannot be saved."""
        with self.lock:
            assert self.state.trigger
            result = PlcResult(
                **self.state.trigger.model_dump(include={"sequence", "part_id", "recipe_number"}),
                verdict=verdict,
                reason_code=reason_code,
                values=values,
            )
            self._save_changes(trigger=None, results=(*self.state.results, result))

    def revoke_pass(self, sequence: int, verdict: Verdict, reason_code: ReasonCode | None) -> None:
        """Replace the verdict of result `sequence` if it is queued, even if it cannot be saved."""
        update = {"verdict": verdict, "reason_code": reason_code}
        with self.lock, suppress(BurnishError):
            results = tuple(
                result.model_copy(update=update) if result.sequence == sequence else result
                for result in self.state.results
            )
            self.state = self.state.model_copy(update={"results": results})
            self._save_changes()

    def seed_sequence(self, sequence: int) -> None:
        """Number the next trigger `sequence` + 1."""
        with self.lock:
            self.state = self.state.model_copy(update={"sequence": sequence % _MAX_SEQUENCE})

    def report_unconfirmed_stop(self) -> None:
        """Latch the fault until the PLC clears it, even if it cannot be saved."""
        with self.lock, suppress(BurnishError):
            self.state = self.state.model_copy(update={"latched_error": ErrorCode.STOP_UNCONFIRMED})
            self._save_changes()

    def retry_storage(self) -> None:
        with self.lock, suppress(BurnishError):
            if self.storage_error:
                self._save_changes()

    def get_heartbeat_age_s(self) -> float | None:
        """Return the time since the PLC's heartbeat changed, or None if it never has."""
        return time.monotonic() - self._plc_heartbeat_at if self.state.has_plc_heartbeat else None

    def find_fault(self) -> ErrorCode:
        """Return the most urgent fault of the gateway or the PLC, or `NONE`."""
        if self.state.latched_error == ErrorCode.STOP_UNCONFIRMED:
            return ErrorCode.STOP_UNCONFIRMED
        if self.storage_error:
            return ErrorCode.STORAGE_FAULT
        if (self.get_heartbeat_age_s() or 0) > self._settings.heartbeat_timeout_s:
            return ErrorCode.HEARTBEAT_STALLED
        return ErrorCode.NONE

    def _get_control(self) -> ControlBit:
        return ControlBit(self._inputs[registers.CONTROL])

    def _get_error(self, condition: CellCondition) -> ErrorCode:
        latched = self.state.latched_error
        if latched and self.state.trigger_response == "refused":
            return latched
        return self.find_fault() or (latched if condition.is_online else ErrorCode.CELL_OFFLINE)

    def _find_obstacle(self, condition: CellCondition) -> ErrorCode:
        """Return why no trigger can be accepted now, or `NONE` if the gateway is ready."""
        state, control = self.state, self._get_control()
        obstacles = {
            ErrorCode.STOP_UNCONFIRMED: state.latched_error == ErrorCode.STOP_UNCONFIRMED,
            ErrorCode.NOT_ENABLED: ControlBit.ENABLE not in control,
            ErrorCode.STOP_ACTIVE: ControlBit.STOP in control,
            ErrorCode.STORAGE_FAULT: self.storage_error,
            ErrorCode.CELL_OFFLINE: not condition.is_online,
            ErrorCode.BUSY: state.trigger or condition.is_busy,
            ErrorCode.QUEUE_FULL: len(state.results) >= self._settings.max_queued_results,
        }
        return next((code for code, applies in obstacles.items() if applies), ErrorCode.NONE)

    def _stop_job(self) -> None:
        if trigger := self.state.trigger:
            stopped = trigger.model_copy(update={"is_stopped": True})
            self.state = self.state.model_copy(update={"trigger": stopped})
        self._cell.request_stop()

    def _track_heartbeat(self) -> dict[str, Any]:
        previous = self._last_plc_heartbeat
        self._last_plc_heartbeat = self._inputs[registers.PLC_HEARTBEAT]
        if self._last_plc_heartbeat == (previous or 0):
            return {}
        self._plc_heartbeat_at = time.monotonic()
        return {} if self.state.has_plc_heartbeat else {"has_plc_heartbeat": True}

    def _handle_acknowledge(self) -> dict[str, Any]:
        is_high = ControlBit.ACKNOWLEDGE in self._get_control()
        if is_high == self.state.is_acknowledge_high:
            return {}
        results = self.state.results[1:] if is_high else self.state.results
        return {"is_acknowledge_high": is_high, "results": results}

    def _handle_trigger(self) -> dict[str, Any]:
        is_high = ControlBit.TRIGGER in self._get_control()
        if is_high == bool(self.state.trigger_response):
            return {}
        if not is_high:
            return {"trigger_response": None}
        trigger = self._latch_trigger()
        if isinstance(trigger, ErrorCode):
            return {"trigger_response": "refused", "latched_error": trigger}
        return {
            "trigger_response": "acknowledged",
            "latched_error": ErrorCode.NONE,
            "sequence": trigger.sequence,
            "trigger": trigger,
        }

    def _latch_trigger(self) -> Trigger | ErrorCode:
        """Return the trigger that the input registers describe, or why it is refused."""
        if obstacle := self._find_obstacle(self._cell.get_condition()):
            return obstacle
        if not self._is_trigger_level_known:
            return ErrorCode.TRIGGER_HIGH_AT_STARTUP
        recipe_number = self._inputs[registers.RECIPE_NUMBER]
        if not (recipe := self._cell.find_recipe(recipe_number)):
            return ErrorCode.UNKNOWN_RECIPE
        if (part_id := registers.decode_text(self._inputs[registers.PART_ID])) is None:
            return ErrorCode.INVALID_PART_ID
        if not part_id.strip():
            return ErrorCode.EMPTY_PART_ID
        if (lot := registers.decode_text(self._inputs[registers.LOT])) is None:
            return ErrorCode.INVALID_LOT
        start = StartJob(
            recipe=recipe,
            part=part_id.strip(),
            lot=lot.strip() or None,
            by=PLC_USER,
            deadline=compute_deadline(self._settings.start_timeout_s),
        )
        sequence = self.state.sequence % _MAX_SEQUENCE + 1
        return Trigger(sequence=sequence, part_id=part_id, recipe_number=recipe_number, start=start)

    def _save_changes(self, **changes: Any) -> None:
        state = self.state.model_copy(update=changes)
        try:
            write_state(self._file, state)
        except BurnishError as error:
            self.storage_error = str(error)
            raise
        self.state, self.storage_error = state, None
