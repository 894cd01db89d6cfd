"""A simulated IPG YLP laser. Like the real one, it keeps emitting if the host stops sending."""

import re

from burnish.devices.laser import Beam
from burnish.devices.settings import LaserSettings
from burnish.devices.ylp import SIMULATED_MODEL
from burnish.sim.world import World

_POWER_STEPS = 255


class SimulatedLaser:
    """Has the limits of `config`. For faults, set `alarm_bits` or `mode`, or add to `ignored`.

    Clear `has_guide` or `has_relay_bit` for a model without that feature.
    """

    def __init__(self, world: World, config: LaserSettings) -> None:
        self.replies: list[bytes] = []
        self.alarm_bits = 0
        self.mode = 0b10010010
        self.has_guide = self.has_relay_bit = True
        self.ignored: set[int] = set()  # Codes that are acknowledged but not executed.
        self._world = world
        self._config = config
        self._received = b""
        self._power_step = 0
        self._frequency_khz = config.frequency_khz[0]
        self._pulse_ns = config.pulse_ns[0]
        self._is_emission_requested = self._enabled = self._guide_was_on = self._tripped = False

    @property
    def busy(self) -> bool:
        return self._is_emission_requested

    def advance_time(self) -> None:
        if self._is_emission_requested and not self._ready:
            self._is_emission_requested, self._tripped = False, self._world.door_open
        self._world.set_emission(self._beam if self._is_emission_requested else None)

    def receive_bytes(self, data: bytes) -> None:
        *requests, self._received = (self._received + data).split(b"\r")
        for request in requests:
            parts = re.fullmatch(rb"\$(\d{1,3})(?:;(\d{1,9}(?:\.\d+)?))?", request)
            if not parts:
                self.replies.append(b"E\r")
                continue
            code, value = int(parts[1]), float(parts[2] or "nan")
            reply = (
                "Y"
                if code in self.ignored
                else self._read_value(code) or self._execute_command(code, value)
            )
            self.advance_time()
            self.replies.append(f"{code};{reply}\r".encode())

    @property
    def _ready(self) -> bool:
        return not (self.alarm_bits or self._tripped or self._world.door_open or self._guide_was_on)

    @property
    def _beam(self) -> Beam:
        full_mj = min(self._config.energy_mj[1], self._config.max_power_w / self._frequency_khz)
        return Beam(full_mj * self._power_step / _POWER_STEPS, self._frequency_khz, self._pulse_ns)

    def _read_value(self, code: int) -> str | None:
        config, world = self._config, self._world
        extended = {
            0: self._tripped,
            5: self._guide_was_on,
            8: self._is_emission_requested,
            11: self._is_emission_requested,
        }
        extended |= {12: world.guide_on, 15: self._enabled}
        is_relay_closed = self.has_relay_bit and not world.door_open
        return {
            1: SIMULATED_MODEL,
            4: str(self.alarm_bits | self._ready << 6 | is_relay_closed << 10),
            5: "25.0",
            11: str(sum(is_set << bit for bit, is_set in extended.items())),
            14: f"{config.max_power_w:.1f}",
            15: str(config.pulse_ns[0]),
            16: f"{config.energy_mj[1]:.2f}",
            18: ";".join(f"{limit:.1f}" for limit in config.frequency_khz),
            23: str(self.mode),
            25: str(0b10 | (len(config.pulse_ns) > 1) << 3 | self.has_guide << 7),
            29: f"{self._frequency_khz:.1f}",
            34: f"{100 * self._power_step / _POWER_STEPS:.1f}",
            36: f"{self._beam.energy_mj:.2f}",
            38: f"{self._frequency_khz:.1f}",
            48: str(self._pulse_ns),
            51: ";".join(map(str, config.pulse_ns)) if len(config.pulse_ns) > 1 else "N",
        }.get(code)

    def _execute_command(self, code: int, value: float) -> str:
        config = self._config
        match code:
            case 28 | 30 | 32 | 40 | 41 | 49 if not self.mode & 0b10:
                return "N"
            case 40 | 41 if not self.has_guide:
                return "N"
            case 28 if config.frequency_khz[0] <= value <= config.frequency_khz[1]:
                self._frequency_khz = value
            case 30 if self._ready and (self._enabled or not config.emission_enable):
                self._is_emission_requested = True
            case 31:
                self._is_emission_requested = False
            case 32 if 0 <= value <= 100:
                self._power_step = round(value * _POWER_STEPS / 100)
            case 40 | 41:
                self._world.set_guide(code == 40)
                self._guide_was_on |= code == 40
            case 42 | 43 if config.emission_enable:
                self._enabled = code == 42
                self._is_emission_requested &= self._enabled
            case 49 if value in config.pulse_ns and self.mode & 0b10000:
                self._pulse_ns = int(value)
            case 50:
                self.alarm_bits, self._tripped = 0, False
                self._guide_was_on = self._world.guide_on
            case 28 | 30 | 32 | 49:
                return "N"
            case _:
                return "E"
        return "Y"
