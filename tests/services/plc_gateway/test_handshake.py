"""The handshake and its Modbus server, with a stand-in for the cell."""

import math
import socket
import struct
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from burnish.config.modbus import ModbusSettings
from burnish.errors import BurnishError
from burnish.reasons import ReasonCode
from burnish.storage.key_value_file import KeyValueFile
from burnish_services.plc_gateway.codes import ErrorCode
from burnish_services.plc_gateway.handshake import CellCondition, Handshake
from burnish_services.plc_gateway.server import ModbusServer
from tools.testbed.plc import (
    ACCEPTED,
    ACKNOWLEDGE,
    BUSY,
    CLEAR_ERROR,
    ENABLE,
    ERROR,
    ONLINE,
    READY,
    REFUSED,
    STOP,
    TRIGGER,
    VALID,
    ModbusError,
    Plc,
)
from tools.testbed.servers import find_free_port


class Gateway:
    def __init__(self, directory):
        self.path, self.port = directory / "state" / "handshake.sqlite", find_free_port()
        self.path.parent.mkdir()
        self.condition, self.starts, self.stop_count = CellCondition(is_online=True), [], 0
        self.plc = Plc(self.port, has_heartbeat=False)
        self.resources = ExitStack()

    def restart_server(self, **keys):
        self.resources.close()
        settings = ModbusSettings(port=self.port, **keys)
        state_file = self.resources.enter_context(closing(KeyValueFile(self.path)))
        self.handshake = Handshake(state_file, settings, self)
        self.resources.enter_context(closing(ModbusServer(settings, self.handshake)))
        self.resources.enter_context(self.plc)

    def write_control(self, control):
        self.plc.control = control
        return self.plc.run_scan()

    def finish_part(self, part, verdict="pass", reason_code=None, **values):
        assert self.plc.pulse_trigger(part).bits & ACCEPTED
        self.handshake.queue_result(verdict, reason_code, values)

    def get_condition(self):
        return self.condition

    def find_recipe(self, number):
        return {1: "steel"}.get(number)

    def start_job(self, trigger):
        self.starts.append(trigger.start)

    def request_stop(self):
        self.stop_count += 1


@pytest.fixture
def gateway(tmp_path):
    gateway = Gateway(tmp_path)
    with gateway.resources:
        gateway.restart_server()
        assert gateway.write_control(ENABLE).bits == ONLINE | READY
        yield gateway


def test_trigger_latches_inputs_on_its_rising_edge_only(gateway):
    plc = gateway.plc
    plc.part, plc.lot = "A-1  ", "L7"
    assert gateway.write_control(ENABLE | TRIGGER).bits == ONLINE | ACCEPTED | BUSY
    plc.part, plc.recipe_number = "B-2", 9
    plc.run_scan()
    gateway.handshake.queue_result("pass", None, {"ra_um": 1.5, "low_um": 1.25, "high_um": 2})
    result = plc.run_scan()
    assert [(start.part, start.lot, start.recipe) for start in gateway.starts] == [
        ("A-1", "L7", "steel")
    ]
    assert (result.sequence, result.part, result.recipe_number) == (1, "A-1  ", 1)
    assert (result.verdict, result.reason, result.values) == ("pass", 0, (1.5, 1.25, 2))


def test_missing_value_is_nan_and_excessive_value_is_infinite(gateway):
    gateway.finish_part("A", "refused", ReasonCode.BLURRED)
    gateway.finish_part("B", error_mm=1e300)
    result = gateway.plc.take_result()
    assert (result.verdict, result.reason) == ("refused", 205)
    assert all(map(math.isnan, result.values))
    assert gateway.plc.take_result().values[0] == math.inf


def test_full_queue_drops_ready_and_keeps_every_result(gateway):
    gateway.restart_server(max_queued_results=2)
    gateway.write_control(ENABLE)
    gateway.finish_part("A")
    gateway.finish_part("B", "fail")
    response = gateway.plc.pulse_trigger("C")
    assert (response.error, response.queued_count) == (ErrorCode.QUEUE_FULL, 2)
    assert response.bits & (READY | REFUSED) == REFUSED
    for _ in range(3):  # A held acknowledge releases one result.
        outputs = gateway.write_control(ENABLE | ACKNOWLEDGE)
    assert (outputs.bits & (READY | VALID), outputs.verdict) == (READY, None)
    outputs = gateway.write_control(ENABLE)
    assert (outputs.sequence, outputs.part, outputs.verdict) == (2, "B", "fail")


@pytest.mark.parametrize(
    ("part", "recipe_number", "lot", "expected"),
    [
        ("A", 7, "", ErrorCode.UNKNOWN_RECIPE),
        ("A", 0, "", ErrorCode.UNKNOWN_RECIPE),
        ("", 1, "", ErrorCode.EMPTY_PART_ID),
        ("   ", 1, "", ErrorCode.EMPTY_PART_ID),
        ("Öl-1", 1, "", ErrorCode.INVALID_PART_ID),
        ("A-1\r\n", 1, "", ErrorCode.INVALID_PART_ID),
        ("A\0stale", 1, "", ErrorCode.INVALID_PART_ID),
        ("A", 1, "µ", ErrorCode.INVALID_LOT),
    ],
)
def test_invalid_trigger_is_refused_with_its_code(gateway, part, recipe_number, lot, expected):
    response = gateway.plc.pulse_trigger(part, recipe_number, lot)
    assert (response.bits, response.error) == (ONLINE | READY | REFUSED | ERROR, expected)
    assert gateway.plc.run_scan().error == expected and not gateway.starts
    assert gateway.write_control(ENABLE | CLEAR_ERROR).bits == ONLINE | READY


@pytest.mark.parametrize(
    ("control", "condition", "expected"),
    [
        (0, CellCondition(is_online=True), ErrorCode.NOT_ENABLED),
        (ENABLE | STOP, CellCondition(is_online=True), ErrorCode.STOP_ACTIVE),
        (ENABLE, CellCondition(is_online=False), ErrorCode.CELL_OFFLINE),
        (ENABLE, CellCondition(is_online=True, is_busy=True), ErrorCode.BUSY),
    ],
)
def test_trigger_is_refused_unless_ready(gateway, control, condition, expected):
    gateway.condition = condition
    assert not gateway.write_control(control).bits & READY
    assert gateway.plc.pulse_trigger("A").error == expected and not gateway.starts


def test_trigger_while_busy_leaves_the_running_part(gateway):
    gateway.plc.pulse_trigger("A" * 40)
    assert gateway.plc.pulse_trigger("B").error == ErrorCode.BUSY
    gateway.handshake.queue_result("pass", None, {})
    assert gateway.plc.take_result().part == "A" * 40 and len(gateway.starts) == 1


def test_restart_at_every_step_neither_loses_nor_repeats(gateway):
    gateway.plc.part = "A"
    gateway.write_control(ENABLE | TRIGGER)
    gateway.restart_server()
    assert gateway.plc.run_scan().bits == ONLINE | ACCEPTED | BUSY
    assert [gateway.handshake.state.trigger.start] == gateway.starts
    gateway.write_control(ENABLE)
    gateway.handshake.queue_result("fail", None, {})
    gateway.restart_server()
    assert gateway.plc.run_scan().bits == ONLINE | READY | VALID
    gateway.finish_part("B")
    gateway.restart_server()
    assert gateway.write_control(ENABLE | ACKNOWLEDGE).queued_count == 1
    gateway.restart_server()
    assert gateway.plc.run_scan().queued_count == 1
    assert gateway.write_control(ENABLE).sequence == 2


def test_first_write_can_enable_and_trigger(gateway):
    gateway.path.unlink(missing_ok=True)
    gateway.restart_server()
    assert gateway.plc.pulse_trigger("A").bits == ONLINE | ACCEPTED | BUSY
    assert [start.part for start in gateway.starts] == ["A"]


def test_trigger_that_a_supervised_plc_raised_during_an_outage_starts_nothing(gateway):
    gateway.plc.heartbeat = 1
    gateway.plc.run_scan()
    gateway.restart_server()
    assert not gateway.plc.read_outputs().bits & READY
    assert gateway.plc.pulse_trigger("A").error == ErrorCode.TRIGGER_HIGH_AT_STARTUP
    assert not gateway.starts
    assert gateway.plc.pulse_trigger("A").bits == ONLINE | ACCEPTED | BUSY


def test_stalled_heartbeat_is_a_fault_until_it_resumes(gateway, monkeypatch):
    now_s = [0.0]
    clock = SimpleNamespace(monotonic=lambda: now_s[0])
    monkeypatch.setattr("burnish_services.plc_gateway.handshake.time", clock)
    gateway.plc.heartbeat = 1
    first = gateway.plc.run_scan()
    now_s[0] += 3.5
    stalled = gateway.plc.run_scan()
    assert (first.error, stalled.error) == (0, ErrorCode.HEARTBEAT_STALLED)
    assert stalled.heartbeat != first.heartbeat
    gateway.restart_server()
    now_s[0] += 3.5
    assert gateway.plc.read_outputs().error == ErrorCode.HEARTBEAT_STALLED
    gateway.plc.heartbeat = 2
    assert gateway.plc.run_scan().bits == ONLINE | READY


def test_storage_fault_accepts_no_trigger_but_still_stops(gateway):
    gateway.plc.part = "A"
    gateway.path.parent.rename(moved := gateway.path.parent.with_name("moved"))
    for control in ENABLE | TRIGGER, ENABLE | STOP:
        with pytest.raises(ModbusError, match="4"):
            gateway.write_control(control)
    outputs = gateway.plc.read_outputs()
    assert (outputs.bits, outputs.error) == (ONLINE | ERROR, ErrorCode.STORAGE_FAULT)
    assert (gateway.starts, gateway.stop_count) == ([], 1)
    moved.rename(gateway.path.parent)
    gateway.handshake.retry_storage()
    assert gateway.write_control(ENABLE).bits == ONLINE | READY


def test_write_that_cannot_be_saved_leaves_no_edge_behind(gateway):
    gateway.plc.pulse_trigger("")
    gateway.plc.part = "A"
    gateway.path.parent.rename(moved := gateway.path.parent.with_name("moved"))
    with pytest.raises(ModbusError, match="4"):
        gateway.write_control(ENABLE | TRIGGER | CLEAR_ERROR)
    moved.rename(gateway.path.parent)
    gateway.handshake.retry_storage()
    gateway.plc.send_request(struct.pack(">B3H", 22, 0, 0xFFFF ^ CLEAR_ERROR, CLEAR_ERROR))
    assert gateway.plc.read_outputs().bits == ONLINE | READY and not gateway.starts


def test_json_state_file_is_migrated_with_its_results(gateway):
    gateway.finish_part("A", "fail")
    gateway.resources.close()
    gateway.path.unlink()
    (json_path := gateway.path.with_suffix(".json")).write_text(
        gateway.handshake.state.model_dump_json()
    )
    gateway.restart_server()
    assert gateway.plc.run_scan().queued_count == 1
    assert gateway.write_control(ENABLE | ACKNOWLEDGE).queued_count == 0
    assert not json_path.exists()
    gateway.restart_server()
    assert gateway.plc.run_scan().queued_count == 0


def test_corrupt_state_file_is_reported_and_not_overwritten(gateway):
    gateway.resources.close()
    gateway.path.write_text("corrupt")
    with pytest.raises(BurnishError, match=r"handshake\.sqlite: cannot be read"):
        gateway.restart_server()
    assert gateway.path.read_text() == "corrupt"


@pytest.mark.parametrize(
    ("pdu", "expected_code"),
    [
        (struct.pack(">B2H", 6, 112, 1), 2),
        (struct.pack(">B2HB2H", 16, 39, 2, 4, 65, 65), 2),
        (struct.pack(">B3H", 22, 100, 0, 0xFFFF), 2),
        (struct.pack(">B2H", 3, 149, 2), 2),
        (struct.pack(">B2H", 3, 0, 126), 3),
        (struct.pack(">B2HBH", 16, 0, 2, 2, STOP), 3),
        (struct.pack(">B2H", 5, 4, 0xFF00), 1),
        (struct.pack(">B2H", 4, 100, 1), 1),
        (struct.pack(">B2H", 8, 4, 0), 1),
        (bytes([99, 1, 2]), 1),
        (bytes([6, 0]), 1),
    ],
)
def test_invalid_request_gets_an_exception_and_changes_nothing(gateway, pdu, expected_code):
    gateway.finish_part("A", "fail")
    gateway.plc.pulse_trigger("B")
    state = gateway.handshake.state
    with pytest.raises(ModbusError, match=f"^{expected_code}$"):
        gateway.plc.send_request(pdu)
    assert gateway.plc.read_outputs().verdict == "fail"
    assert gateway.handshake.state == state and not gateway.stop_count


def test_frames_that_are_not_modbus_leave_the_server_running(gateway):
    for data in b"GET / HTTP/1.1\r\n\r\n", b"\0\1\0\0\xff\xff\1\3", b"\0\1\0\0\0\6\1\6\0":
        with socket.create_connection(("127.0.0.1", gateway.port)) as connection:
            connection.sendall(data)
    assert gateway.plc.run_scan().bits == ONLINE | READY


def test_mask_write_and_read_write_work_on_any_unit(gateway):
    gateway.plc.part = "A"
    gateway.plc.run_scan()
    gateway.plc.send_request(struct.pack(">B3H", 22, 0, 0xFFFF ^ TRIGGER, TRIGGER), unit=255)
    response = gateway.plc.send_request(struct.pack(">B4HBH", 23, 100, 1, 0, 1, 2, ENABLE), unit=0)
    assert len(gateway.starts) == 1 and response[-1] == ONLINE | BUSY


def test_only_listed_clients_are_served(gateway):
    gateway.restart_server(clients=["127.0.0.2"])
    assert gateway.write_control(STOP) is None and not gateway.stop_count
    gateway.restart_server(clients=["127.0.0.0/30"])
    assert gateway.write_control(STOP) and gateway.stop_count == 1


def test_occupied_port_is_reported(gateway):
    with pytest.raises(BurnishError, match=rf"127.0.0.1:{gateway.port}: Address already in use"):
        ModbusServer(ModbusSettings(port=gateway.port), gateway.handshake)
