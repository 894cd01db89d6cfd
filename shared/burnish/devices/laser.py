"""The protocol for a pulsed laser."""

from dataclasses import dataclass
from typing import Literal, Protocol

LaserStateName = Literal["unknown", "fault", "disarmed", "armed", "emitting"]


@dataclass(frozen=True)
class Beam:
    """The pulse energy, repetition rate and pulse width of an emission."""

    energy_mj: float
    frequency_khz: float
    pulse_ns: int

    @property
    def power_w(self) -> float:
        return self.energy_mj * self.frequency_khz


@dataclass(frozen=True)
class LaserReport:
    """The status that the laser reports."""

    emitting: bool
    ready: bool
    guide_on: bool
    alarms: tuple[str, ...] = ()


class Laser(Protocol):
    """Each method returns only after the laser confirms it, or else raises `DeviceFault`."""

    def connect(self) -> None:
        """Open the port, and switch emission off before any other command."""

    def close(self) -> None:
        """Close the port."""

    def report(self) -> LaserReport:
        """Read the laser's status."""

    def prepare(self) -> None:
        """Verify the limits and the gate input, and disable the guide beam. Clears no alarm."""

    def set_beam(self, beam: Beam) -> Beam:
        """Apply `beam` while emission is off, and return the values read back."""

    def emit(self) -> None:
        """Start emission."""

    def off(self) -> None:
        """Stop emission. The command must be sent even if the link is desynchronised."""

    def guide(self, on: bool) -> None:
        """Switch the guide beam."""

    def clear_alarms(self) -> None:
        """Reset the laser's alarms."""
