"""The part of FluidNC's configuration file that the simulated gantry obeys."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from burnish.devices.gantry import Point


@dataclass
class ConfigFile:
    """`mpos_mm` is the position after homing, and `min_percent` the duty cycle at a power of 0."""

    mpos_mm: Point = (0.0, 0.0)
    min_percent: float = 0.0
    has_door_pin: bool = True

    def format_lines(self, settings: Mapping[int, float]) -> Iterator[str]:
        """Yield the reply to `$CD`, for a controller with the numbered `settings`."""
        yield "axes: "
        for index, axis in enumerate("xy"):
            yield f"  {axis}: "
            yield f"    max_travel_mm: {settings[130 + index]:f}"
            yield "    homing: "
            yield "      positive_direction: false"
            yield f"      mpos_mm: {self.mpos_mm[index]:f}"
            yield ""
        yield "control: "
        yield f"  safety_door_pin: {'gpio.32:pu' if self.has_door_pin else 'NO_PIN'}"
        yield ""
        yield "Laser: "
        yield f"  speed_map: 0={self.min_percent:f}% {settings[30]:.0f}=100.000000%"
        yield ""
        yield "report_inches: false"
