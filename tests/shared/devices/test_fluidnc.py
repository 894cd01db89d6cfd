from pathlib import Path

import pytest

from burnish.devices.fluidnc import FluidNcConfig
from burnish.devices.grbl_settings import validate_settings
from burnish.devices.link import DeviceFault
from burnish.devices.settings import GantrySettings

EXAMPLE = (Path(__file__).parents[3] / "deploy/fluidnc/config.yaml").read_text()
AXIS_SETTINGS = {
    100: "steps_per_mm",
    110: "max_rate_mm_per_min",
    120: "acceleration_mm_per_sec2",
    130: "max_travel_mm",
}


def validate_config(text):
    config = FluidNcConfig.from_lines(text.splitlines())
    values = {30: 1000, 32: 1} | {
        number + index: float(config.values[f"axes/{axis}/{key}"])
        for number, key in AXIS_SETTINGS.items()
        for index, axis in enumerate("xy")
    }
    gantry = GantrySettings(port="unused", max_speed_mm_s=200, acceleration_mm_s2=3000)
    return validate_settings(values, gantry, "[VER:4.1 FluidNC v4.1.1:]", config)


def test_example_passes_every_check():
    settings = validate_config(EXAMPLE)
    settings.check_home((0, 0))
    assert (settings.origin_mm, settings.output_problem, settings.door_problem) == (
        (0, 0),
        None,
        None,
    )


def test_homing_at_the_positive_end_puts_the_origin_one_travel_lower():
    settings = validate_config(EXAMPLE.replace("direction: false", "direction: true"))
    assert settings.origin_mm == (-600, -500)
    settings.check_home((600, 500))


@pytest.mark.parametrize(
    ("speed_map", "is_accepted"),
    [
        ("0=0.000% 255=100.000%", True),
        ("'0=0.00% 0=20.00% 1000=100.00%'", True),
        ("0=10% 1000=100%", False),
        ("0=0.5% 1000=100%", False),
        ("None", False),
        ("0=0% 1000=100%\nPWM:\n  speed_map: 0=5% 1000=100%", False),
    ],
)
def test_every_speed_map_must_start_at_zero_duty(speed_map, is_accepted):
    settings = validate_config(EXAMPLE.replace("0=0% 1000=100%", speed_map))
    assert (settings.output_problem is None) == is_accepted


def test_report_inches_sets_the_unit():
    assert validate_config(f"{EXAMPLE}report_inches: true\n").report_unit_mm == 25.4


def test_axis_without_homing_is_named():
    with pytest.raises(DeviceFault, match="axes/x/homing"):
        validate_config(EXAMPLE.replace("    homing:", "    other:"))
