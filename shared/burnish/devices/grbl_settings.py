"""Validates a controller's `$$` settings against the cell file's `[gantry]` section."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from burnish.devices.fluidnc import FluidNcConfig
from burnish.devices.gantry import Point
from burnish.devices.link import DeviceFault
from burnish.devices.settings import GantrySettings

_REQUIRED_SETTINGS = (30, 100, 101, 110, 111, 120, 121, 130, 131)


@dataclass(frozen=True)
class GrblSettings:
    origin_mm: Point
    span_mm: Point
    pull_off_mm: float
    is_origin_configured: bool
    step_mm: float
    report_unit_mm: float
    full_power: float
    laser_mode: bool
    output_problem: str | None
    door_problem: str | None
    is_probe_inverted: bool

    def check_home(self, home_mm: Point) -> None:
        """Raise if the homed position contradicts the origin, which would hit the switches."""
        for position_mm, span_mm in zip(home_mm, self.span_mm, strict=True):
            corner_distance_mm = min(
                abs(position_mm), abs(span_mm - 2 * self.pull_off_mm - position_mm)
            )
            if abs(position_mm) > span_mm or (
                corner_distance_mm > 0.1 and not self.is_origin_configured
            ):
                x, y = (home_mm[axis] + self.origin_mm[axis] for axis in (0, 1))
                raise DeviceFault(
                    f"the gantry homed to machine position ({x:g}, {y:g}), which contradicts its "
                    "origin. Set gantry.origin_mm to the lowest corner of its travel."
                )


def validate_settings(
    values: Mapping[int, float],
    gantry: GantrySettings,
    build_info: str,
    fluidnc: FluidNcConfig | None,
) -> GrblSettings:
    """Parse the replies to `$$` (`values`), `$I` (`build_info`) and, on FluidNC, `$CD`.

    Raise if `gantry` exceeds a limit, which Grbl caps silently.
    """
    if missing := [f"${number}" for number in _REQUIRED_SETTINGS if values.get(number, 0) <= 0]:
        remedy = " FluidNC reports them from version 3.7.15." if fluidnc else ""
        raise DeviceFault(f"the gantry's controller has no usable {', '.join(missing)}.{remedy}")
    pull_off_mm = values.get(27, 1.0)
    clearance_mm = 0 if gantry.origin_mm else 2 * pull_off_mm
    faults = []
    for axis in (0, 1):
        for key, requested, number, allowed in (
            ("max_speed_mm_s", gantry.max_speed_mm_s, 110, values[110 + axis] / 60),
            ("acceleration_mm_s2", gantry.acceleration_mm_s2, 120, values[120 + axis]),
            ("travel_mm", gantry.travel_mm[axis], 130, values[130 + axis] - clearance_mm),
        ):
            if requested > allowed + 1e-3:
                faults.append(
                    f"gantry.{key} is {requested:g}, but ${number + axis} allows {allowed:g}"
                )
    if faults:
        raise DeviceFault(f"{'; '.join(faults)}. Lower the key or raise the controller's setting.")
    origin_mm = gantry.origin_mm or (pull_off_mm - values[130], pull_off_mm - values[131])
    if fluidnc and not gantry.origin_mm:
        origin_mm = (
            fluidnc.compute_origin_mm("x", values[130] - clearance_mm),
            fluidnc.compute_origin_mm("y", values[131] - clearance_mm),
        )
    return GrblSettings(
        origin_mm=origin_mm,
        span_mm=(values[130], values[131]),
        pull_off_mm=pull_off_mm,
        is_origin_configured=gantry.origin_mm is not None,
        step_mm=1 / min(values[100], values[101]),
        report_unit_mm=25.4 if values.get(13) or (fluidnc and fluidnc.reports_inches) else 1.0,
        full_power=values[30],
        laser_mode=values.get(32) == 1,
        output_problem=_find_output_problem(values, build_info, fluidnc),
        door_problem=_find_door_problem(build_info, fluidnc),
        is_probe_inverted=bool(values.get(6)),
    )


def _find_output_problem(
    values: Mapping[int, float], build_info: str, fluidnc: FluidNcConfig | None
) -> str | None:
    """Return the reason why the laser output may be on at a power of 0, or None."""
    if fluidnc and not fluidnc.is_output_off_at_zero:
        return "FluidNC's speed_map keeps the laser output on in dark moves. Start it with 0=0%."
    if "grblHAL" in build_info and values.get(34):
        return "grblHAL's PWM off value keeps the laser output on at rest. Set $34=0."
    return None


def _find_door_problem(build_info: str, fluidnc: FluidNcConfig | None) -> str | None:
    """Return the reason why the controller cannot report an open door, or None."""
    if fluidnc:
        has_input, remedy = fluidnc.has_door_input, "Set safety_door_pin in FluidNC's configuration"
    else:
        has_input = re.search(r"\[OPT:[^,\]]*\+", build_info) is not None
        remedy = (
            "Build grblHAL with SAFETY_DOOR_ENABLE"
            if "grblHAL" in build_info
            else "Build Grbl with ENABLE_SAFETY_DOOR_INPUT_PIN"
        )
    return None if has_input else f"the gantry's controller has no door input. {remedy}."
