import math

import pytest

from burnish.config.machine import LaserSettings, check_real_timeouts
from burnish.devices.arming import Arming
from burnish.devices.laser import Beam
from burnish.devices.link import DeviceFault
from burnish.devices.ylp import Ylp
from burnish.errors import BurnishError
from burnish.sim.laser import SimulatedLaser
from tests.support.devices import LoopbackLaser


def connect_laser(**changes):
    laser = LoopbackLaser(**changes)
    laser.driver.connect()
    return laser


def test_first_request_is_emission_off():
    assert connect_laser().sent[0] == b"$31\r"


@pytest.mark.parametrize("beam", [Beam(1.5, 20, 30), Beam(10.5, 20, 400), Beam(4.2, 50, 100)])
def test_emission_matches_request_within_one_power_step(beam):
    laser = connect_laser()
    read_back = laser.driver.set_beam(beam)
    laser.driver.emit()
    emission = laser.world.emission
    assert emission.energy_mj == pytest.approx(beam.energy_mj, abs=10.5 / 255)
    assert emission.energy_mj == pytest.approx(read_back.energy_mj, abs=0.005)
    assert (emission.frequency_khz, emission.pulse_ns) == (beam.frequency_khz, beam.pulse_ns)


def test_energy_below_nominal_is_corrected_or_refused():
    laser = connect_laser()
    laser.device = SimulatedLaser(laser.world, LaserSettings(port="x", energy_mj=(1, 7)))
    assert laser.driver.set_beam(Beam(5, 20, 30)).energy_mj == pytest.approx(5, abs=0.03)
    with pytest.raises(BurnishError, match="at most 7 mJ"):
        laser.driver.set_beam(Beam(8, 20, 30))


@pytest.mark.parametrize(
    ("code", "setting"), [(28, "frequency"), (32, "power"), (49, "pulse width")]
)
def test_ignored_setting_fails_read_back(code, setting):
    laser = connect_laser()
    laser.device.ignored.add(code)
    with pytest.raises(DeviceFault, match=f"reads back {setting}"):
        laser.driver.set_beam(Beam(6, 30, 100))


@pytest.mark.parametrize(
    ("beam", "limit"),
    [
        (Beam(10.6, 20, 100), "laser.energy_mj"),
        (Beam(math.nan, 20, 100), "laser.energy_mj"),
        (Beam(2, math.inf, 100), "laser.frequency_khz"),
        (Beam(2, 19.9, 100), "laser.frequency_khz"),
        (Beam(2, 20, 101), "laser.pulse_ns"),
        (Beam(7.1, 30, 100), "213 W, above laser.max_power_w"),
    ],
)
def test_beam_outside_limits_is_not_sent(beam, limit):
    laser = connect_laser()
    laser.sent.clear()
    with pytest.raises(BurnishError, match=limit):
        laser.driver.set_beam(beam)
    assert not laser.sent


def test_emission_enable_precedes_emission_on():
    laser = connect_laser(emission_enable=True)
    laser.driver.emit()
    assert laser.sent.index(b"$42\r") < laser.sent.index(b"$30\r") and laser.world.emitting.on
    laser.driver.off()
    assert b"$43\r" in laser.sent[-3:] and not laser.world.emitting.on


def test_prepare_clears_guide_lockout_but_not_alarm():
    laser = connect_laser()
    laser.driver.guide(True)
    laser.driver.prepare()
    assert laser.driver.report().ready and not laser.world.guide_on
    laser.driver.guide(True)
    laser.device.alarm_bits = 1
    laser.driver.prepare()
    assert laser.driver.report().alarms == ("back reflection",)


def test_laser_without_hardware_gate_is_refused():
    laser = connect_laser()
    laser.device.mode = 0b10010
    with pytest.raises(BurnishError, match="ignores its gate"):
        laser.driver.prepare()


@pytest.mark.parametrize(
    "changes", [{"frequency_khz": (10, 50)}, {"pulse_ns": (30, 50)}, {"mode_word": 130}]
)
def test_limits_beyond_laser_capability_are_refused(changes):
    laser = LoopbackLaser()
    driver = Ylp(LaserSettings(port="x", **changes), open_link=lambda *_: laser)
    driver.connect()
    with pytest.raises(BurnishError, match=f"laser.{next(iter(changes))}"):
        driver.prepare()


def test_simulated_cell_cannot_arm_real_laser(monkeypatch):
    laser = LoopbackLaser()
    monkeypatch.setattr("burnish.sim.laser.SIMULATED_MODEL", "YLP-1-100-20-20")
    driver = Ylp(laser.config, simulated=True, open_link=lambda *_: laser)
    driver.connect()
    with pytest.raises(BurnishError, match="the laser is real"):
        driver.prepare()


def test_long_lease_is_refused_for_real_laser():
    check_real_timeouts(None, LaserSettings(port="x"))
    with pytest.raises(BurnishError, match=r"laser\.lease_s is 5"):
        check_real_timeouts(None, LaserSettings(port="x", lease_s=5))


def test_fixed_pulse_width_is_checked_but_not_set():
    laser = connect_laser(pulse_ns=(120,))
    laser.driver.prepare()
    laser.driver.set_beam(Beam(6, 30, 120))
    assert not any(request.startswith(b"$49") for request in laser.sent)
    laser.device = SimulatedLaser(laser.world, LaserSettings(port="x", pulse_ns=(100,)))
    with pytest.raises(BurnishError, match="widths, 100"):
        laser.driver.prepare()


def test_laser_without_guide_option_arms_and_refuses_the_guide():
    laser = LoopbackLaser()
    laser.device.has_guide = False
    arming = Arming(laser.driver, laser.config)
    arming.poll_if_due()
    with pytest.raises(BurnishError, match="no guide beam"):
        arming.set_guide_beam(True)
    arming.arm_laser()
    assert arming.state == "armed" and not {b"$40\r", b"$41\r"} & set(laser.sent)


@pytest.mark.parametrize("bit", [1, 4])
def test_mode_that_rejects_commands_fails_the_setup_check(bit):
    laser = LoopbackLaser()
    laser.device.mode &= ~(1 << bit)
    laser.driver.connect()
    laser.driver.guide(False)
    with pytest.raises(BurnishError, match=f"Set bit {bit}"):
        laser.driver.check_setup()
    with pytest.raises(DeviceFault, match="refused"):
        laser.driver.set_beam(Beam(6, 30, 100))


def test_locked_pulse_width_is_named_if_the_laser_lists_no_widths():
    laser = LoopbackLaser()
    laser.device = SimulatedLaser(laser.world, LaserSettings(port="x", pulse_ns=(100,)))
    laser.device.mode &= ~(1 << 4)
    laser.driver.connect()
    with pytest.raises(BurnishError, match="Set bit 4"):
        laser.driver.check_setup()


@pytest.mark.parametrize("has_relay_bit", [True, False])
def test_open_interlock_is_named(has_relay_bit):
    laser = connect_laser()
    laser.device.has_relay_bit = has_relay_bit
    laser.driver.guide(True)
    assert not laser.driver.report().alarms
    laser.driver.prepare()
    laser.world.door_open = True
    assert laser.driver.report().alarms == ("safety relay open (door, key or emergency stop)",)
    laser.world.door_open = False
    assert not laser.driver.report().alarms
