"""The `[scan_head]` section: a mirror that sweeps a line while the gantry feeds across it.

The sweep is set on the head's own controller, which has no data link. The section therefore states
that setting, and a pass can vary only the line spacing, through the gantry's feed.
"""

import math
from dataclasses import dataclass
from typing import Literal

from pydantic import Field, field_validator

from burnish.devices.gantry import Line
from burnish.devices.settings import MIN_FEED_MM_S, MIN_LIT_HORIZON_S, GantrySettings, Limits
from burnish.errors import BurnishError
from burnish.settings import ConfigModel

_SPACING_RANGE_MM = (0.02, 1.0)
_AXIS_TOLERANCE_MM = 1e-3
_MAX_RUN_ON_S = 0.49
_RELATIVE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Sweep:
    """The setting of a scan head's controller."""

    width_mm: float
    speed_mm_s: float

    def __str__(self) -> str:
        return f"a width of {self.width_mm:g} mm at {self.speed_mm_s:g} mm/s"


class ScanHeadSettings(ConfigModel):
    """`[scan_head]`: a line scan head. Line spacing = feed x `width_mm` / `sweep_speed_mm_s`."""

    width_mm: float = Field(ge=1, le=300)
    """The distance that the spot's centre sweeps, in mm, as set on the head's own controller."""
    sweep_speed_mm_s: float = Field(ge=100, le=7000)
    """The spot's speed along the sweep, in mm/s, as set on the head's own controller."""
    sweep_axis: Literal["x", "y"] = "y"
    """The gantry axis that the sweep is parallel to. The gantry feeds along the other one."""
    spacing_mm: Limits = _SPACING_RANGE_MM
    """The minimum and maximum distance between sweeps, in mm, within 0.02 to 1."""
    running_input: Literal["P", "Z", "A", "B", "C"] = "P"
    """The letter in the status report's `Pn` field that is present while the mirror sweeps.

    `P` is the probe input. The others are the limit inputs of unused axes, with hard limits off.
    """
    enable_output: Literal["flood", "mist", "none"] = "flood"
    """The coolant output (`M8` or `M7`) that starts the mirror for each lit path.

    With `none` the mirror runs continuously, so a running signal that is stuck on is undetected.
    """
    settling_timeout_s: float = Field(2.0, gt=0, le=30)
    """The timeout in seconds for the running signal to follow `enable_output`."""

    @field_validator("spacing_mm")
    @classmethod
    def _check_spacing_range(cls, limits: tuple[float, float]) -> tuple[float, float]:
        low, high = _SPACING_RANGE_MM
        if limits[0] < low or limits[1] > high:
            raise ValueError(f"expected limits within {low:g} to {high:g} mm")
        return limits

    @property
    def sweep(self) -> Sweep:
        return Sweep(self.width_mm, self.sweep_speed_mm_s)

    @property
    def feed_axis_index(self) -> int:
        """0 if the gantry feeds along x, and 1 if along y."""
        return int(self.sweep_axis == "x")

    def compute_feed_mm_s(self, spacing_mm: float) -> float:
        """Return the gantry's speed that puts consecutive sweeps `spacing_mm` apart."""
        return spacing_mm * self.sweep_speed_mm_s / self.width_mm

    def compute_spacing_mm(self, feed_mm_s: float) -> float:
        """Return the distance between consecutive sweeps at the gantry's speed `feed_mm_s`."""
        return feed_mm_s * self.width_mm / self.sweep_speed_mm_s

    def compute_spacing_limits(self, gantry: GantrySettings) -> tuple[float, float]:
        """Return the minimum and maximum spacing, in mm, that the head and `gantry` can run."""
        slowest_mm = self.compute_spacing_mm(MIN_FEED_MM_S)
        fastest_mm = self.compute_spacing_mm(compute_max_feed_mm_s(gantry))
        # Rounded inwards to 1 µm, so that the feed at either limit is within the gantry's.
        low = max(self.spacing_mm[0], (math.floor(1000 * slowest_mm) + 1) / 1000)
        high = min(self.spacing_mm[1], (math.ceil(1000 * fastest_mm) - 1) / 1000)
        if low > high:
            raise BurnishError(
                f"With {self.sweep}, the gantry's feeds give spacings of {slowest_mm:.3g} to "
                f"{fastest_mm:.3g} mm, outside scan_head.spacing_mm "
                f"({self.spacing_mm[0]:g} to {self.spacing_mm[1]:g})."
            )
        return low, high

    def check_sweep_speed(self, low_mm_s: float, high_mm_s: float) -> None:
        """Raise unless the head's sweep speed is within a requested range, in mm/s."""
        if not low_mm_s <= self.sweep_speed_mm_s <= high_mm_s:
            requested = f"{low_mm_s:g}" + f" to {high_mm_s:g}" * (low_mm_s != high_mm_s)
            raise BurnishError(
                f"speed_mm_s is {requested}, but scan_head.sweep_speed_mm_s is "
                f"{self.sweep_speed_mm_s:g}. A recipe cannot change the sweep: set it on the "
                "head's controller and in [scan_head], or change the recipe."
            )

    def check_feed(self, feed_mm_s: float) -> None:
        """Raise if the spacing that `feed_mm_s` gives is outside `spacing_mm`."""
        spacing_mm, (low, high) = self.compute_spacing_mm(feed_mm_s), self.spacing_mm
        if not low * (1 - _RELATIVE_TOLERANCE) <= spacing_mm <= high * (1 + _RELATIVE_TOLERANCE):
            raise BurnishError(
                f"spacing_mm is {spacing_mm:g} at a feed of {feed_mm_s:g} mm/s, "
                f"outside scan_head.spacing_mm ({low:g} to {high:g})."
            )

    def check_direction(self, line: Line, label: str) -> None:
        """Raise unless `line` is parallel to the feed axis. `label` names it in the error.

        An oblique feed would concentrate the dose in a narrower swath.
        """
        index = 1 - self.feed_axis_index
        if abs(line[0][index] - line[1][index]) > _AXIS_TOLERANCE_MM:
            raise BurnishError(
                f"{label} is not parallel to {'xy'[self.feed_axis_index]}, the feed axis of a "
                f'head with scan_head.sweep_axis = "{self.sweep_axis}".'
            )


def compute_max_feed_mm_s(gantry: GantrySettings) -> float:
    """Return the highest feed at which queued lit motion ends within 0.5 s if the computer dies."""
    braking_s = _MAX_RUN_ON_S - MIN_LIT_HORIZON_S
    return min(gantry.max_lit_speed_mm_s, braking_s * gantry.acceleration_mm_s2)


def check_sweep(requested: Sweep | None, scan_head: ScanHeadSettings | None) -> None:
    """Raise unless a lit path was planned for exactly the cell's `scan_head`, or both lack one."""
    installed = scan_head.sweep if scan_head else None
    if requested != installed:
        raise BurnishError(
            f"The path was planned for {requested or 'a fixed beam'}, but the cell file has "
            f"{f'a [scan_head] with {installed}' if installed else 'no [scan_head]'}."
        )
