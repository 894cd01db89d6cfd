"""The geometry of a bent tube under the gantry, and of the laser plane's cut through it."""

import math
from typing import Annotated, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, model_validator

MAX_SKEW_DEG = 45
MAX_SCAN_POSITIONS = 5000


class Cut(NamedTuple):
    """The orientation of the laser plane relative to the tube's axis.

    Attributes
    ----------
    skew_deg : float
        The angle between the laser line and the perpendicular to the axis.
    curvature_per_mm : float
        The curvature of the axis, positive where it turns towards the profile's +x.
    bent_mm : (float, float)
        The start and end of the curved part, measured along the tube from this cut, in the
        direction of x × tan(skew).
    doubt_deg : float
        The tolerance on `skew_deg`.
    """

    skew_deg: float = 0.0
    curvature_per_mm: float = 0.0
    bent_mm: tuple[float, float] = (0.0, 0.0)
    doubt_deg: float = 0.0


class ScanPosition(NamedTuple):
    """A point on the centre line: its arc length from the start, and its gantry position."""

    along_mm: float
    x_mm: float
    y_mm: float
    cut: Cut


class Bend(BaseModel):
    """A planar tube with a straight lead, one circular bend and a second lead.

    Positions are gantry coordinates. Angles run from the gantry's x axis towards its y axis.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    start_mm: tuple[float, float]
    """The gantry position (x, y), in mm, that puts the laser line on the first section."""
    heading_deg: float = 90
    """The direction of the tube's axis at the start, in degrees from x towards y."""
    lead_mm: Annotated[float, Field(ge=0)] = 0
    """The length of each straight lead, in mm."""
    radius_mm: PositiveFloat = 1e9
    """The centre-line radius of the bend, in mm; required with `angle_deg`."""
    angle_deg: float = 0
    """The bend angle, in degrees. A positive angle turns left, from x towards y."""
    step_mm: PositiveFloat = 5
    """The maximum spacing of the sections along the centre line, in mm."""
    line_deg: float = 0
    """The direction of the profile's +x axis in gantry coordinates, in degrees."""
    heading_tolerance_deg: Annotated[float, Field(ge=0, le=10)] = 0.5
    """The fixture's tolerance on `heading_deg`, in degrees; it widens the intervals."""

    @model_validator(mode="after")
    def _validate_geometry(self) -> Self:
        if self.angle_deg and "radius_mm" not in self.model_fields_set:
            raise ValueError("angle_deg requires radius_mm")
        if not self.length_mm / self.step_mm < MAX_SCAN_POSITIONS:
            raise ValueError(
                f"step_mm = {self.step_mm:g} over {self.length_mm:g} mm exceeds the limit of "
                f"{MAX_SCAN_POSITIONS} sections; increase step_mm"
            )
        start_skew_deg = self.compute_scan_position(0).cut.skew_deg
        if (skew := max(abs(start_skew_deg), abs(start_skew_deg + self.angle_deg))) > MAX_SKEW_DEG:
            raise ValueError(
                f"the laser line would be skewed by {skew:.0f}°, and the limit is {MAX_SKEW_DEG}°; "
                "orient the middle of the bend perpendicular to the line"
            )
        return self

    @property
    def length_mm(self) -> float:
        return 2 * self.lead_mm + self.radius_mm * math.radians(abs(self.angle_deg))

    def list_scan_positions(self) -> list[ScanPosition]:
        """Return evenly spaced positions from end to end, at most `step_mm` apart."""
        step_count = math.ceil(self.length_mm / self.step_mm)
        return [
            self.compute_scan_position(self.length_mm * step / max(step_count, 1))
            for step in range(step_count + 1)
        ]

    def find_nearest_position(self, x_mm: float, y_mm: float) -> ScanPosition:
        """Return the scan position nearest to the gantry position (`x_mm`, `y_mm`)."""
        return min(
            self.list_scan_positions(),
            key=lambda position: math.hypot(position.x_mm - x_mm, position.y_mm - y_mm),
        )

    def compute_scan_position(self, along_mm: float) -> ScanPosition:
        """Return the point on the centre line at the arc length `along_mm` from the start."""
        arc_mm = min(max(along_mm - self.lead_mm, 0), self.length_mm - 2 * self.lead_mm)
        lead_in_mm = min(along_mm, self.lead_mm)
        lead_out_mm = along_mm - lead_in_mm - arc_mm
        turn_angle = math.copysign(arc_mm / self.radius_mm, self.angle_deg)
        chord = 2 * self.radius_mm * math.sin(abs(turn_angle) / 2)
        heading = math.radians(self.heading_deg)
        segments = (
            (lead_in_mm, heading),
            (chord, heading + turn_angle / 2),
            (lead_out_mm, heading + turn_angle),
        )
        x = self.start_mm[0] + sum(length * math.cos(angle) for length, angle in segments)
        y = self.start_mm[1] + sum(length * math.sin(angle) for length, angle in segments)
        to_line = math.radians(self.line_deg) - heading - turn_angle
        side = math.copysign(1, math.sin(to_line))
        curvature = math.copysign(bool(self.angle_deg) / self.radius_mm, side * self.angle_deg)
        ends = [side * (end - along_mm) for end in (self.lead_mm, self.length_mm - self.lead_mm)]
        skew = -math.degrees(to_line) % 180 - 90
        cut = Cut(skew, curvature, (min(ends), max(ends)), self.heading_tolerance_deg)
        return ScanPosition(along_mm, x, y, cut)
