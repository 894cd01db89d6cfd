"""The `[gantry]` and `[laser]` sections of the cell file, and the limits that they enforce."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, PositiveFloat, ValidationInfo, model_validator

from burnish.devices.gantry import Point
from burnish.devices.laser import Beam
from burnish.errors import BurnishError
from burnish.settings import ConfigModel

MIN_SPEED_MM_S = 1.0
# A status period, a lit segment and 0.1 s of latency. The braking distance is queued in addition.
MIN_LIT_HORIZON_S = 0.385
# With a scan head, the mirror moves the spot, so the gantry may be slower.
MIN_FEED_MM_S = 0.1
# The lit motion that is queued is short, and the controller must be able to brake within it.
_MAX_RUN_IN_S = 1 / 3


def _resolve_port(port: str, info: ValidationInfo) -> str:
    if "://" not in port:
        return str((info.context or {}).get("directory", Path()) / port)
    if not re.fullmatch(r"socket://[\w.-]+:\d{1,5}", port):
        raise ValueError("expected a device path or socket://HOST:PORT")
    return port


def _check_ascending(limits: tuple[float, float]) -> tuple[float, float]:
    if limits[0] > limits[1]:
        raise ValueError("expected [minimum, maximum], with the lowest value first")
    return limits


Port = Annotated[str, Field(min_length=1), AfterValidator(_resolve_port)]
Limits = Annotated[tuple[PositiveFloat, PositiveFloat], AfterValidator(_check_ascending)]


class GantrySettings(ConfigModel):
    """`[gantry]`: a two-axis gantry with a Grbl, grblHAL or FluidNC controller."""

    port: Port
    """The controller's serial device, or `socket://HOST:PORT`."""
    baud: int = Field(115200, gt=0)
    """The baud rate of the serial port."""
    travel_mm: tuple[PositiveFloat, PositiveFloat] = (600.0, 500.0)
    """The travel in x and y from 0, in mm: at most `$130` and `$131` minus twice `$27`."""
    origin_mm: tuple[float, float] | None = None
    """The machine position of (0, 0) in mm, by default `$27` inside the controller's lowest corner.

    Homing requires it if the controller does not use Grbl's usual negative machine space.
    """
    max_speed_mm_s: float = Field(100.0, ge=MIN_SPEED_MM_S)
    """The maximum speed in mm/s, at most `$110` and `$111` (which are in mm/min)."""
    acceleration_mm_s2: PositiveFloat = 500.0
    """The acceleration in mm/s², at most `$120` and `$121`.

    The speed of a lit line is limited to the speed reached in a third of a second.
    """
    status_hz: float = Field(5.0, ge=5, le=200)
    """The rate of status queries during motion, in Hz. Use at most 5 for Grbl 1.1."""
    reply_timeout_s: float = Field(0.25, gt=0, le=30)
    """A reply later than this, in seconds, is a fault. At most 0.45 with a real laser."""
    boot_s: float = Field(2.5, ge=0, le=30)
    """The timeout in seconds for the banner of a controller that reboots when its port opens."""
    homing_timeout_s: PositiveFloat = 120.0
    """The timeout for a homing cycle, in seconds."""

    @property
    def max_lit_speed_mm_s(self) -> float:
        return min(self.max_speed_mm_s, self.acceleration_mm_s2 * _MAX_RUN_IN_S)

    def check_point(self, point_mm: Point, label: str = "the target") -> None:
        """Raise if `point_mm` is outside the travel. `label` names it in the error."""
        for axis, value, travel in zip("xy", point_mm, self.travel_mm, strict=True):
            if not 0 <= value <= travel:
                raise BurnishError(
                    f"{label} has {axis} = {value:g} mm, "
                    f"outside gantry.travel_mm (0 to {travel:g})."
                )

    def check_speed(
        self, speed_mm_s: float, lit: bool = False, min_speed_mm_s: float = MIN_SPEED_MM_S
    ) -> None:
        """Raise if `speed_mm_s` is outside the limits, which can be lower with `lit`."""
        if not min_speed_mm_s <= speed_mm_s <= self.max_speed_mm_s:
            raise BurnishError(
                f"speed_mm_s is {speed_mm_s:g}, outside gantry.max_speed_mm_s "
                f"({min_speed_mm_s:g} to {self.max_speed_mm_s:g})."
            )
        if lit and speed_mm_s > self.max_lit_speed_mm_s:
            raise BurnishError(
                f"speed_mm_s is {speed_mm_s:g}, but gantry.acceleration_mm_s2 allows lit lines "
                f"at up to {self.max_lit_speed_mm_s:g}."
            )


class LaserSettings(ConfigModel):
    """`[laser]`: a pulsed fibre laser and its operating limits."""

    port: Port
    """The laser's serial device, or `socket://HOST:PORT`."""
    baud: int = Field(57600, gt=0)
    """The baud rate of the serial port."""
    energy_mj: Limits = (1.5, 10.5)
    """The minimum and maximum pulse energy, in mJ."""
    frequency_khz: Limits = (20.0, 50.0)
    """The minimum and maximum pulse repetition rate, in kHz."""
    pulse_ns: tuple[Annotated[int, Field(gt=0)], ...] = Field((30, 60, 100, 200, 400), min_length=1)
    """The allowed pulse widths in ns, all of which the laser must support.

    For a laser with a fixed pulse width, give its nominal width.
    """
    max_power_w: PositiveFloat = 210.0
    """The maximum average power (pulse energy times repetition rate), in W."""
    emission_enable: bool = False
    """Whether the laser has separate emission-enable commands, as the YLPN has."""
    mode_word: int | None = Field(None, ge=0)
    """The expected operating-mode word (`$23`); arming is refused if the laser reports another."""
    lease_s: float = Field(0.4, ge=0.3, le=30)
    """How long emission lasts without renewal, in seconds. At most 0.45 with a real laser."""
    reply_timeout_s: float = Field(0.15, gt=0, le=30)
    """A reply later than this, in seconds, is a fault. At most 0.45 with a real laser."""
    idle_disarm_s: float = Field(300.0, gt=0, le=3600)
    """The time without emission after which the laser is disarmed, in seconds."""

    @model_validator(mode="after")
    def _check_min_power(self) -> Self:
        if self.energy_mj[0] * self.frequency_khz[0] > self.max_power_w:
            raise ValueError("the lowest energy_mj times frequency_khz exceeds max_power_w")
        return self

    def check_beam(self, beam: Beam) -> None:
        """Raise if the energy, frequency, pulse width or power of `beam` is outside the limits."""
        for name in ("energy_mj", "frequency_khz"):
            value, (low, high) = getattr(beam, name), getattr(self, name)
            if not low <= value <= high:
                raise BurnishError(
                    f"{name} is {value:g}, outside laser.{name} ({low:g} to {high:g})."
                )
        if beam.pulse_ns not in self.pulse_ns:
            widths = ", ".join(map(str, self.pulse_ns))
            raise BurnishError(f"pulse_ns is {beam.pulse_ns}, not in laser.pulse_ns ({widths}).")
        if round(beam.power_w, 6) > self.max_power_w:
            raise BurnishError(
                f"{beam.energy_mj:g} mJ at {beam.frequency_khz:g} kHz is {beam.power_w:g} W, "
                f"above laser.max_power_w ({self.max_power_w:g})."
            )
