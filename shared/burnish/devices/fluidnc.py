"""Reads what FluidNC's `$$` omits from its configuration dump, `$CD`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from burnish.devices.link import DeviceFault


@dataclass(frozen=True)
class FluidNcConfig:
    """The configuration's values by lower-case path, such as `axes/x/homing/mpos_mm`."""

    values: dict[str, str]

    @classmethod
    def from_lines(cls, lines: Iterable[str]) -> FluidNcConfig:
        """Parse indented `key: value` lines, the subset of YAML that FluidNC reads and writes."""
        values: dict[str, str] = {}
        parents: list[tuple[int, str]] = []
        for line in lines:
            if item := re.fullmatch(r"( *)(\w+):(.*)", line.lower()):
                indent = len(item[1])
                parents = [*(parent for parent in parents if parent[0] < indent), (indent, item[2])]
                values["/".join(key for _, key in parents)] = item[3].strip(" '\"")
        return cls(values)

    @property
    def has_door_input(self) -> bool:
        return self.values.get("control/safety_door_pin", "") not in ("", "no_pin")

    @property
    def reports_inches(self) -> bool:
        return self.values.get("report_inches") == "true"

    @property
    def is_output_off_at_zero(self) -> bool:
        """Whether each spindle's `speed_map` starts at 0%, the duty of dark moves and of `M5`."""
        speed_maps = [value for path, value in self.values.items() if path.endswith("/speed_map")]
        return bool(speed_maps) and all(re.match(r"\d+=0(\.0*)?%", text) for text in speed_maps)

    def compute_origin_mm(self, axis: str, travel_mm: float) -> float:
        """Return the low end of a range of `travel_mm` that has the homed position at one end."""
        try:
            home_mm = float(self.values[f"axes/{axis}/homing/mpos_mm"])
            is_positive = self.values[f"axes/{axis}/homing/positive_direction"] == "true"
        except (KeyError, ValueError) as error:
            raise DeviceFault(
                f"FluidNC's axes/{axis}/homing lacks mpos_mm or positive_direction."
            ) from error
        return home_mm - travel_mm if is_positive else home_mm
