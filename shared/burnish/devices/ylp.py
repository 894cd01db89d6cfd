"""The driver for an IPG YLP pulsed fibre laser on RS-232. Not verified on hardware.

Replies have no checksum, so requests are sent one at a time, each reply must echo its command code,
and every setting is read back.
"""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum

from burnish.devices.laser import Beam, LaserReport
from burnish.devices.link import DeviceFault, Link
from burnish.devices.settings import LaserSettings
from burnish.errors import BurnishError


class Code(IntEnum):
    MODEL = 1
    STATUS = 4
    EXTENDED_STATUS = 11
    NOMINAL_POWER = 14
    NOMINAL_PULSE_WIDTH = 15
    NOMINAL_ENERGY = 16
    FREQUENCY_RANGE = 18
    MODE = 23
    OPTIONS = 25
    SET_FREQUENCY = 28
    FREQUENCY = 29
    EMISSION_ON = 30
    EMISSION_OFF = 31
    SET_POWER = 32
    POWER = 34
    ENERGY = 36
    GUIDE_ON = 40
    GUIDE_OFF = 41
    ENABLE_ON = 42
    ENABLE_OFF = 43
    PULSE_WIDTH = 48
    SET_PULSE_WIDTH = 49
    CLEAR_ALARMS = 50
    PULSE_WIDTHS = 51


SIMULATED_MODEL = "YLP-SIMULATED"
_ALARM_BITS = {
    0: "back reflection",
    1: "temperature",
    2: "head temperature",
    3: "system alarm",
    4: "main supply",
    5: "housekeeping supply",
    8: "process fibre",
    9: "feeding fibre",
}
_EXTENDED_ALARM_BITS = {
    0: "door or emergency stop",
    1: "frequency too high",
    2: "frequency too low",
}
_READY, _GUIDE_WAS_ON, _EMITTING, _EMISSION_REQUESTED, _GUIDE_REQUESTED = 6, 5, 8, 11, 12
_RELAY_CLOSED, _GUIDE_OPTION = 10, 7
_SERIAL_CONTROL_BIT, _ADJUSTABLE_WIDTH_BIT, _HARDWARE_GATE_BIT = 1, 4, 7
_POWER_STEP_PERCENT = 100 / 255
_ENABLE_DELAY_S = 0.01


def parse_reply(line: str, code: int) -> list[str]:
    """Return the values in `line`. Raise `DeviceFault` unless it is a valid reply to `code`."""
    if not re.fullmatch(rf"{code:d}(;[YNE]|(;\d{{1,10}}(\.\d{{1,6}})?)+)", line):
        raise DeviceFault(f"invalid laser reply to ${code:d}: {line[:80]!a}. Check the cable.")
    return line.split(";")[1:]


class Ylp:
    """Implements `Laser`. With `simulated`, it refuses a real laser, as no camera sees the part."""

    def __init__(
        self, config: LaserSettings, simulated: bool = False, open_link: Callable[..., Link] = Link
    ) -> None:
        self._simulated = simulated
        self._config = config
        self._open_link = open_link
        self._link: Link | None = None
        self._nominal_w = self._nominal_mj = 0.0
        self._widths_ns: list[float] = []
        self._has_guide, self._has_relay_bit = True, False

    def connect(self) -> None:
        self.close()
        self._link = self._open_link(self._config.port, self._config.baud, b"\r", "laser")
        self.off()
        self._nominal_w = self._read_number(Code.NOMINAL_POWER)
        self._nominal_mj = self._read_number(Code.NOMINAL_ENERGY)
        # Adjustable pulse width is an option; without it there is no list.
        width_values = self._query_values(Code.PULSE_WIDTHS)
        self._widths_ns = (
            [] if width_values[0] in "NE" else _parse_numbers(Code.PULSE_WIDTHS, width_values)
        )
        options = self._query_values(Code.OPTIONS)[0]
        self._has_guide = not options.isdigit() or bool(int(options) >> _GUIDE_OPTION & 1)

    def close(self) -> None:
        if self._link:
            self._link.close()
        self._link = None

    def report(self) -> LaserReport:
        # An alarm may occur between two requests, so read the emission before its possible causes.
        extended, status = self._read_bits(Code.EXTENDED_STATUS), self._read_bits(Code.STATUS)
        if _READY not in status:
            extended = self._read_bits(Code.EXTENDED_STATUS)
        alarms = [name for bit, name in _ALARM_BITS.items() if bit in status]
        alarms += [name for bit, name in _EXTENDED_ALARM_BITS.items() if bit in extended]
        # Some models leave this bit clear. Until it is seen set, it only explains "not ready".
        self._has_relay_bit |= _RELAY_CLOSED in status
        is_unexplained = not (_READY in status or _GUIDE_WAS_ON in extended or alarms)
        if _RELAY_CLOSED not in status and (self._has_relay_bit or is_unexplained):
            alarms.append("safety relay open (door, key or emergency stop)")
        return LaserReport(
            _EMITTING in extended, _READY in status, _GUIDE_REQUESTED in extended, tuple(alarms)
        )

    def prepare(self) -> None:
        self.check_setup()
        self.guide(False)
        # Use of the guide beam blocks emission until a reset, which must not clear a real alarm.
        if _GUIDE_WAS_ON in self._read_bits(Code.EXTENDED_STATUS) and not self.report().alarms:
            self.clear_alarms()

    def set_beam(self, beam: Beam) -> Beam:
        self._config.check_beam(beam)
        frequency_khz = self._set_and_verify(
            Code.SET_FREQUENCY, Code.FREQUENCY, beam.frequency_khz, 0.1
        )
        if self._widths_ns:
            self._set_and_verify(Code.SET_PULSE_WIDTH, Code.PULSE_WIDTH, beam.pulse_ns, 0)
        # Power is set as a percentage of the maximum, which also depends on the pulse width.
        full_mj = min(self._nominal_mj, self._nominal_w / frequency_khz)
        for _ in range(2):
            percent = 100 * beam.energy_mj / full_mj
            if round(percent, 1) > 100:
                raise BurnishError(
                    f"the laser gives at most {full_mj:.3g} mJ at {frequency_khz:g} kHz and "
                    f"{beam.pulse_ns} ns, not {beam.energy_mj:g}. Lower laser.max_power_w."
                )
            percent = self._set_and_verify(
                Code.SET_POWER, Code.POWER, percent, _POWER_STEP_PERCENT + 0.1
            )
            energy_mj = self._read_number(Code.ENERGY)
            if abs(energy_mj - beam.energy_mj) <= full_mj / 255 + 0.01 * beam.energy_mj:
                return Beam(energy_mj, frequency_khz, beam.pulse_ns)
            if not energy_mj or not percent:
                break
            full_mj = 100 * energy_mj / percent
        raise DeviceFault(f"the laser reads back {energy_mj:g} mJ, not {beam.energy_mj:g}.")

    def emit(self) -> None:
        if self._config.emission_enable:
            self._execute_command(Code.ENABLE_ON)
            time.sleep(_ENABLE_DELAY_S)
        self._wait_until(lambda: _READY in self._read_bits(Code.STATUS), "is not ready to emit")
        self._execute_command(Code.EMISSION_ON)
        self._wait_until(
            lambda: _EMITTING in self._read_bits(Code.EXTENDED_STATUS), "did not start emitting"
        )

    def off(self) -> None:
        self._write_request(Code.EMISSION_OFF)
        # Discard late or corrupt replies. Any reply after this echo is newer than the command.
        deadline = time.monotonic() + self._config.reply_timeout_s
        while True:
            line = self._read_reply(Code.EMISSION_OFF, deadline - time.monotonic())
            with suppress(DeviceFault):
                parse_reply(line, Code.EMISSION_OFF)
                break
            if time.monotonic() > deadline:
                raise DeviceFault("the laser's replies are garbled. Check the cable and baud rate.")
        if self._config.emission_enable:
            self._execute_command(Code.ENABLE_OFF)
        self._wait_until(
            lambda: not {_EMITTING, _EMISSION_REQUESTED} & self._read_bits(Code.EXTENDED_STATUS),
            "still reports emission after being switched off",
        )

    def guide(self, on: bool) -> None:
        if on and not self._has_guide:
            raise BurnishError("the laser has no guide beam: that option is not installed.")
        if on:
            self._execute_command(Code.GUIDE_ON)
        elif self._has_guide:
            self._query_values(Code.GUIDE_OFF)  # A refusal is harmless if the status confirms off.
        self._wait_until(lambda: self.report().guide_on == on, "did not switch its guide beam")

    def clear_alarms(self) -> None:
        self._execute_command(Code.CLEAR_ALARMS)

    def check_setup(self) -> None:
        """Raise unless the gate input is enabled and the laser supports the configured limits."""
        config = self._config
        if self._simulated:
            self._write_request(Code.MODEL)
            if not self._read_reply(Code.MODEL, config.reply_timeout_s).endswith(SIMULATED_MODEL):
                raise BurnishError("the laser is real. Remove the simulator from [services].")
        mode = int(self._read_number(Code.MODE))
        if config.mode_word not in (None, mode):
            raise BurnishError(f"the laser's mode is {mode}, not laser.mode_word.")
        if not mode >> _HARDWARE_GATE_BIT & 1:
            raise BurnishError(
                f"the laser ignores its gate input (mode {mode}). Set bit 7 as its manual says."
            )
        if not mode >> _SERIAL_CONTROL_BIT & 1:
            raise BurnishError(
                f"the laser's RS-232 control is off (mode {mode}). Set bit 1 as its manual says."
            )
        # With the bit clear, a laser may also refuse to list its widths.
        needs_width = self._widths_ns or len(config.pulse_ns) > 1
        if needs_width and not mode >> _ADJUSTABLE_WIDTH_BIT & 1:
            raise BurnishError(
                f"the laser's pulse width is locked (mode {mode}). Set bit 4 as its manual says, "
                "or give only the nominal width in laser.pulse_ns if that option is not installed."
            )
        limits_khz = _parse_numbers(Code.FREQUENCY_RANGE, self._query_values(Code.FREQUENCY_RANGE))
        if config.frequency_khz[0] < limits_khz[0] or config.frequency_khz[1] > limits_khz[-1]:
            raise BurnishError(
                f"laser.frequency_khz exceeds the laser's range, {limits_khz[0]:g} to "
                f"{limits_khz[-1]:g} kHz."
            )
        widths_ns = self._widths_ns or [round(self._read_number(Code.NOMINAL_PULSE_WIDTH))]
        if not set(config.pulse_ns) <= set(widths_ns):
            widths = ", ".join(f"{width:g}" for width in widths_ns)
            raise BurnishError(f"laser.pulse_ns exceeds the laser's supported widths, {widths}.")
        if not self._nominal_w or not self._nominal_mj:
            raise DeviceFault("the laser reports no nominal power or energy.")

    def _set_and_verify(
        self, set_code: Code, read_code: Code, value: float, tolerance: float
    ) -> float:
        self._execute_command(set_code, f"{value:.1f}" if tolerance else f"{value:.0f}")
        if abs((actual := self._read_number(read_code)) - value) > tolerance:
            raise DeviceFault(
                f"the laser reads back {_describe_code(read_code)} {actual:g}, not {value:g}."
            )
        return actual

    def _wait_until(self, condition: Callable[[], bool], failure: str) -> None:
        deadline = time.monotonic() + self._config.reply_timeout_s
        while not condition():
            if time.monotonic() > deadline:
                raise DeviceFault(f"the laser {failure}.")
            time.sleep(0.005)

    def _read_bits(self, code: Code) -> set[int]:
        word = int(self._read_number(code))
        return {bit for bit in range(32) if word >> bit & 1}

    def _read_number(self, code: Code) -> float:
        values = _parse_numbers(code, self._query_values(code))
        if len(values) != 1:
            raise DeviceFault(f"invalid laser reply: several values for {_describe_code(code)}.")
        return values[0]

    def _execute_command(self, code: Code, parameter: str | None = None) -> None:
        if self._query_values(code, parameter)[0] in "NE":
            raise DeviceFault(f"the laser refused ${code:d} ({_describe_code(code)}).")

    def _query_values(self, code: Code, parameter: str | None = None) -> list[str]:
        self._write_request(code, parameter)
        return parse_reply(self._read_reply(code, self._config.reply_timeout_s), code)

    def _write_request(self, code: Code, parameter: str | None = None) -> None:
        if not self._link:
            raise DeviceFault("the laser is not connected.")
        self._link.write_bytes(f"${code:d}{f';{parameter}' if parameter else ''}\r".encode("ascii"))

    def _read_reply(self, code: Code, timeout_s: float) -> str:
        if not self._link or (line := self._link.read_line(timeout_s)) is None:
            raise DeviceFault(f"the laser did not reply to ${code:d}. Check its cable and power.")
        return line


def _parse_numbers(code: Code, values: list[str]) -> list[float]:
    if values[0] in "YNE":
        raise DeviceFault(f"the laser refused to report its {_describe_code(code)} (${code:d}).")
    return [float(value) for value in values]


def _describe_code(code: Code) -> str:
    return code.name.lower().replace("_", " ")
