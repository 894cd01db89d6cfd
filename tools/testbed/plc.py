"""A simulated PLC, and an inspection cell for it to drive. The register map is restated here."""

import random
import socket
import struct
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from burnish.storage.journal import Journal
from tools.testbed.cells import read_results
from tools.testbed.servers import wait_until

ENABLE, TRIGGER, ACKNOWLEDGE, CLEAR_ERROR, STOP = 1, 2, 4, 8, 16
ONLINE, READY, ACCEPTED, REFUSED, BUSY, VALID, ERROR, AWAITING_OPERATOR = (1 << n for n in range(8))
VERDICTS = None, "pass", "fail", "measure", "refused"


class ModbusError(Exception):
    """An exception response. The argument is its code."""


@dataclass(frozen=True)
class Outputs:
    """Registers 100 to 149."""

    bits: int
    heartbeat: int
    error: int
    queued_count: int
    trigger_sequence: int
    sequence: int
    verdict: str | None
    reason: int
    recipe_number: int
    values: tuple[float, float, float]
    part: str


def decode_outputs(data):
    *status, verdict, reason, recipe_number = struct.unpack_from(">4HI8xI3H", data)
    values, part = struct.unpack_from(">3f", data, 32), data[60:100].rstrip(b"\0").decode()
    return Outputs(*status, VERDICTS[verdict], reason, recipe_number, values, part)


def encode_inputs(control, heartbeat, recipe_number, part, lot=""):
    """Return registers 0 to 39."""
    texts = part.encode("latin-1"), lot.encode("latin-1")
    return struct.pack(">3H14x40s20s", control, heartbeat % 2**16, recipe_number, *texts)


class Plc:
    """Writes all its inputs, then reads all outputs, in each scan. It reconnects after an error."""

    def __init__(self, port, scan_s=0.002, has_heartbeat=True):
        self.port, self.scan_s, self.has_heartbeat = port, scan_s, has_heartbeat
        self.control, self.heartbeat, self.recipe_number, self.part, self.lot = ENABLE, 0, 1, "", ""
        self._socket = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        if self._socket:
            self._socket.close()
        self._socket = None

    def break_connection(self):
        """Cut the connection from another thread, possibly between a request and its response."""
        with suppress(AttributeError, OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def send_request(self, pdu, unit=1):
        """Return the response's PDU, or raise `ModbusError`."""
        self._socket = self._socket or socket.create_connection(("127.0.0.1", self.port), 30)
        self._socket.sendall(struct.pack(">3HB", 1, 0, len(pdu) + 1, unit) + pdu)
        (length,) = struct.unpack(">4xH", self._receive_bytes(6))
        response = self._receive_bytes(length)[1:]
        if response[0] & 0x80:
            raise ModbusError(response[1])
        return response

    def read_outputs(self):
        return decode_outputs(self.send_request(struct.pack(">B2H", 3, 100, 50))[2:])

    def run_scan(self):
        """Return the outputs, or None if the connection failed."""
        self.heartbeat += self.has_heartbeat
        data = encode_inputs(self.control, self.heartbeat, self.recipe_number, self.part, self.lot)
        try:
            self.send_request(struct.pack(">B2HB", 16, 0, 40, 80) + data)
            return self.read_outputs()
        except OSError:
            self.close()
            time.sleep(0.02)
            return None

    def scan_until(self, predicate, timeout_s=90):
        deadline = time.monotonic() + timeout_s
        while not ((outputs := self.run_scan()) and predicate(outputs)):
            assert time.monotonic() < deadline, f"Timed out after {timeout_s} s: {outputs}"
            time.sleep(self.scan_s)
        return outputs

    def wait_for_bits(self, bits):
        """Scan until any of `bits` is set."""
        return self.scan_until(lambda outputs: outputs.bits & bits)

    def pulse_trigger(self, part, recipe_number=1, lot=""):
        """Return the outputs that accepted or refused the trigger."""
        self.part, self.recipe_number, self.lot = part, recipe_number, lot
        self.control |= TRIGGER
        response = self.wait_for_bits(ACCEPTED | REFUSED)
        self.control &= ~TRIGGER
        self.scan_until(lambda outputs: not outputs.bits & (ACCEPTED | REFUSED))
        return response

    def take_result(self):
        """Wait for a result, acknowledge it, and return it."""
        result = self.wait_for_bits(VALID)
        self.control |= ACKNOWLEDGE
        self.scan_until(lambda outputs: not outputs.bits & VALID)
        self.control &= ~ACKNOWLEDGE
        self.scan_until(bool)
        return result

    def start_part(self, part, recipe_number=1, lot=""):
        """Trigger until accepted, as after a refusal by a gateway that has just restarted."""
        for _ in range(20):
            self.wait_for_bits(READY)
            if (response := self.pulse_trigger(part, recipe_number, lot)).bits & ACCEPTED:
                return response
        raise AssertionError(f"The trigger for {part} is refused: {response}")

    def run_part(self, part, recipe_number=1, lot=""):
        self.start_part(part, recipe_number, lot)
        return self.take_result()

    def _receive_bytes(self, count):
        if len(data := self._socket.recv(count, socket.MSG_WAITALL)) < count:
            raise ConnectionResetError
        return data


def format_plc_sections(port, camera="surface", **modbus):
    """Return `[modbus]`, and two recipes on `camera`: 1 passes every part, and 2 none."""
    keys = "".join(f"{key} = {value}\n" for key, value in {"port": port, **modbus}.items())
    recipes = "".join(
        f'[recipes.{name}]\nkind = "inspection"\ncamera = "{camera}"\n'
        f"number = {number}\nmax_ra_um = {limit_um}\n"
        for name, number, limit_um in [("loose", 1, 100), ("tight", 2, 0.001)]
    )
    return f"\n[modbus]\n{keys}{recipes}"


class FaultInjector:
    """Kills the gateway, the broker or the connection, on a thread, after a random delay."""

    def __init__(self, processes, broker, plc, seed):
        self.counts = Counter()
        self._processes, self._broker, self._plc = processes, broker, plc
        self._random, self._thread = random.Random(seed), None

    def schedule_kill(self, target, max_delay_s):
        self.wait_for_kill()
        self.counts[target] += 1
        self._thread = threading.Timer(
            self._random.uniform(0, max_delay_s), self._kill_target, [target]
        )
        self._thread.start()

    def wait_for_kill(self):
        if self._thread:
            self._thread.join()

    def _kill_target(self, target):
        if target == "connection":
            self._plc.break_connection()
        elif target == "broker":
            self._broker.kill()
            self._broker.start()
        else:
            self._processes.kill(target)
            self._processes.start(target)


def run_with_faults(processes, broker, plc, targets, seed):
    """Run one part for each of `targets`, of which None injects no fault.

    Up to three results stay queued. Return the triggers as (sequence, part, recipe number), the
    results in the order read, and the number of kills of each target.
    """
    injector, generator = FaultInjector(processes, broker, plc, seed), random.Random(seed)
    triggers, results, cycle_s = [], [], 0.05
    try:
        for index, target in enumerate(targets):
            plc.wait_for_bits(READY)
            started_at = time.monotonic()
            if target:
                injector.schedule_kill(target, cycle_s)
            part, recipe_number = f"P{index:05}", generator.choice([1, 2])
            sequence = plc.start_part(part, recipe_number).trigger_sequence
            triggers.append((sequence, part, recipe_number))
            backlog = generator.choice([0, 0, 0, 3]) if index < len(targets) - 1 else 0
            while len(triggers) - len(results) > backlog:
                results.append(plc.take_result())
            if not (target or backlog):
                cycle_s = min(time.monotonic() - started_at, 1.2 * cycle_s)
    finally:
        injector.wait_for_kill()
    return triggers, results, injector.counts


def find_violations(cell, plc, triggers, results):
    """Compare the results that the PLC read with its triggers, and with the journal."""
    violations = [
        f"trigger {trigger} got {result}"
        for trigger, result in zip(triggers, results, strict=True)
        if trigger != (result.sequence, result.part, result.recipe_number)
    ]
    if (outputs := plc.wait_for_bits(READY)).queued_count or outputs.sequence:
        violations.append(f"a surplus result: {outputs}")
    if outputs.trigger_sequence != len(triggers):
        violations.append(f"{outputs.trigger_sequence} triggers were accepted")
    job_results = wait_until(lambda: read_results(cell, kind="part"))
    job_counts = Counter(job_result.part for job_result in job_results)
    violations += [f"{part} ran {count} times" for part, count in job_counts.items() if count > 1]
    ra_um = {job_result.part: job_result.values.get("ra_um") for job_result in job_results}
    with Journal(cell.state) as journal:
        for result in results:
            status = journal.parts.get_status(result.part)
            if result.verdict != (status.status if status else "refused"):
                violations.append(f"{result} differs from the status {status}")
            expected_um = ra_um.get(result.part)
            if expected_um and not abs(result.values[0] / expected_um - 1) < 1e-6:
                violations.append(f"{result} differs from the recorded Ra {expected_um}")
    return violations
