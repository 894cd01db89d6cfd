import pytest

from burnish.devices.laser import Beam
from burnish.errors import BurnishError
from burnish.sim.dialects import create_commissioned_settings
from burnish.sim.gantry import SimulatedGantry
from burnish.sim.machine import SimulatedMachine
from tests.support.devices import (
    ExposureLog,
    create_gantry_settings,
    create_stepped_world,
    run_until,
)


def start_program(program, backlash_mm=0):
    world = create_stepped_world()
    world.plate = ExposureLog()
    world.set_emission(Beam(5, 20, 100))
    settings = create_commissioned_settings(create_gantry_settings()) | {20: 0, 22: 0}
    gantry = SimulatedGantry(world, settings, backlash_mm)
    gantry.receive_bytes(program)
    return world, gantry


@pytest.mark.parametrize(("seconds", "x_mm"), [(0.05, 2.5), (0.1, 10), (0.55, 97.5), (0.6, 100)])
def test_split_move_has_trapezoidal_profile(seconds, x_mm):
    world, gantry = start_program(b"G1 X3 F12000\nX50\nX100\n")
    run_until(world, gantry, seconds, step_s=0.033)
    assert world.position_mm == pytest.approx((x_mm, 0))


def test_excessive_feed_is_capped_without_error():
    world, gantry = start_program(b"G1 X500 F60000\n")
    run_until(world, gantry, 1)
    assert world.position_mm[0] == pytest.approx(190) and gantry.replies[-1] == b"ok\r\n"


def test_backlash_shortens_reversal():
    world, gantry = start_program(b"G0 X10\nG4 P1\nX5\n", backlash_mm=0.2)
    run_until(world, gantry, 1)
    reversal_mm = world.position_mm[0]
    run_until(world, gantry, 2)
    assert reversal_mm - world.position_mm[0] == pytest.approx(4.8)


@pytest.mark.parametrize(
    ("mode", "lit_at_rest", "lit_s"), [(b"M4", False, 0.1), (b"M3", True, 0.15)]
)
def test_only_m4_scales_power_with_speed(mode, lit_at_rest, lit_s):
    world, gantry = start_program(mode + b" S1000\nG1 X10 F6000\n")
    run_until(world, gantry, 1)
    assert world.lit.on == lit_at_rest and world.lit_s == pytest.approx(lit_s)


def test_port_never_replaces_existing_file(tmp_path):
    (tmp_path / "port").write_text("mine")
    with pytest.raises(BurnishError, match="exists"):
        SimulatedMachine(create_stepped_world(), create_gantry_settings(tmp_path / "port"), None)
    assert (tmp_path / "port").read_text() == "mine"
