"""The Grbl driver against the simulated controller, over a pseudo-terminal."""

import socket
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

from burnish.devices import paths
from burnish.devices.gantry import Interrupted
from burnish.devices.grbl import Grbl
from burnish.devices.laser import Beam
from burnish.devices.link import DeviceFault
from burnish.errors import BurnishError
from burnish.sim.dialects import FLUIDNC, GRBL, GRBLHAL, STOCK_GRBL
from burnish.sim.machine import SimulatedMachine
from burnish.sim.world import World
from tests.support.devices import ExposureLog, create_gantry_settings

RASTER = [((20, 20 + row / 2), (30, 20 + row / 2))[:: 1 - row % 2 * 2] for row in range(12)]
LONG_LINE = [((20, 20), (400, 300))]


class Rig:
    def __init__(self, exit_stack, port, dialect=GRBL, settings=(), rate=20, **changes):
        self.config = create_gantry_settings(port, **changes)
        self.world = World(rate=rate, plate=ExposureLog())
        self.machine = SimulatedMachine(self.world, self.config, None, dialect=dialect)
        exit_stack.enter_context(self.machine)
        self.device = self.machine.gantry
        self.device.settings.update(settings)
        self.driver = Grbl(self.config)
        exit_stack.callback(self.driver.close)

    def connect_and_home(self):
        self.driver.connect()
        self.driver.home(bool)
        self.world.set_emission(Beam(5, 20, 100))
        return self

    def run_lines(self, lines, speed=100, watch=bool):
        start, moves = self.driver.position_mm, []
        for line in lines:
            moves += paths.stroke(start, line, speed, True, self.config)
            start = moves[-1].end_mm
        self.driver.follow(moves, watch)

    def call_once_lit(self, action):
        """Return a motion callback that calls `action` once, after the beam has been lit."""
        pending = [action]

        def on_progress(_):
            if self.world.lit_mm and pending:
                with self.machine.gantry_cable.lock:
                    pending.pop()()

        return on_progress

    def corrupt_next(self, marker, corrupt):
        """Apply `corrupt` to the next bytes from the driver that contain `marker`."""
        receive = self.device.receive_bytes

        def receive_corrupted(data):
            if marker in data:
                self.device.receive_bytes, data = receive, corrupt(data)
            receive(data)

        self.device.receive_bytes = receive_corrupted


@pytest.fixture
def rig(tmp_path):
    with ExitStack() as exit_stack:
        yield lambda port=tmp_path / "gantry", **options: Rig(exit_stack, port, **options)


@pytest.mark.parametrize(
    "options",
    [{}, {"dialect": GRBLHAL}, {"dialect": FLUIDNC}, {"settings": {13: 1}}, {"settings": {10: 0}}],
    ids=["grbl", "grblhal", "fluidnc", "inches", "work position"],
)
def test_only_lines_are_lit(rig, options):
    rig = rig(**options)
    rig.device.reporter.work_offset = (-7, -3)
    rig.connect_and_home().run_lines(RASTER)
    assert rig.world.lit_mm == pytest.approx(120, abs=0.1) and not rig.world.gate_open
    for start, end, speed, *_ in rig.world.plate:
        assert 19.99 < min(start[0], end[0]) < max(start[0], end[0]) < 30.01
        assert speed == pytest.approx(100, rel=1e-3)
    assert rig.driver.position_mm == pytest.approx(rig.world.position_mm, abs=0.002)


def test_socket_port_can_be_reopened(rig):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = f"socket://127.0.0.1:{server.getsockname()[1]}"
    rig = rig(port).connect_and_home().connect_and_home()
    rig.run_lines(RASTER)
    assert rig.world.lit_mm == pytest.approx(120, abs=0.1)


def test_retraced_path_is_driven_in_full(rig):
    rig = rig().connect_and_home()
    rig.run_lines([RASTER[0]] * 10 + [RASTER[0], RASTER[0][::-1]] * 5)
    assert rig.world.lit_mm == pytest.approx(200, abs=0.1)


def test_run_in_gives_constant_speed_over_line(rig):
    rig, speeds = rig().connect_and_home(), []
    planner = rig.device._planner
    rig.world.plate.expose_segment = lambda *_: speeds.append(planner.speed_mm_s)
    # The whole line is queued before it starts, so its speed does not depend on CPU load.
    rig.world.clock.rate, rig.device._now = 0.5, rig.world.clock.get_time() / 40
    rig.run_lines([((5, 1), (15, 1))], speed=120)
    assert speeds and speeds == pytest.approx([120] * len(speeds))


def test_queued_lit_motion_is_bounded(rig):
    rig, queued_s = rig(dialect=GRBLHAL).connect_and_home(), []

    def on_progress(_):
        with rig.machine.gantry_cable.lock:
            blocks = list(rig.device._planner.blocks)
            while blocks and not blocks[-1].power:
                blocks.pop()
            queued_s.append(sum(block.remaining_mm / block.max_mm_s for block in blocks))

    rig.run_lines(LONG_LINE + RASTER, watch=on_progress)
    braking_delay_s = 100 / (2 * 2000)
    assert 0.3 < max(queued_s) < 0.5 - braking_delay_s


def test_interruption_keeps_position_and_clears_queue(rig):
    def raise_interrupted():
        raise Interrupted("enough")

    rig = rig().connect_and_home()
    with pytest.raises(Interrupted):
        rig.run_lines(LONG_LINE, watch=rig.call_once_lit(raise_interrupted))
    assert rig.device.state == "Idle" and not rig.device.busy and rig.world.lit_mm < 400
    assert rig.driver.position_mm == pytest.approx(rig.world.position_mm, abs=0.005)
    rig.run_lines(RASTER[:1])


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda rig: rig.device.trigger_limit_switch(), "ALARM:1"),
        (lambda rig: rig.device.start_feed_hold(), "Hold"),
        (lambda rig: rig.device.reset_controller(), "ALARM:3|restarted|never sent"),
        (lambda rig: setattr(rig.world, "door_open", True), "door"),
        (lambda rig: rig.device.receive_bytes(b"\x92"), "override"),
        (
            lambda rig: rig.corrupt_next(b"Y-", lambda data: data.replace(b"Y-", b"Y-0.", 1)),
            "refused",
        ),
        (
            lambda rig: rig.corrupt_next(b"Y-4", lambda data: data.replace(b"Y-4", b"Y-3", 1)),
            "left the",
        ),
    ],
    ids=["limit", "hold", "reset", "door", "override", "bad line", "valid but wrong line"],
)
def test_fault_in_lit_line_requires_homing(rig, action, cause):
    rig = rig(rate=4).connect_and_home()
    with pytest.raises(DeviceFault, match=cause):
        rig.run_lines(LONG_LINE, speed=40, watch=rig.call_once_lit(lambda: action(rig)))
    assert rig.driver.position_mm is None


def test_lost_ok_is_detected(rig):
    rig = rig(rate=2, reply_timeout_s=1).connect_and_home()
    with pytest.raises(DeviceFault, match="not acknowledged"):
        drop_line = rig.call_once_lit(
            lambda: rig.corrupt_next(b"\n", lambda data: data[data.index(b"\n") + 1 :])
        )
        rig.run_lines(LONG_LINE, speed=40, watch=drop_line)


def test_wrong_end_position_is_fault(rig):
    rig = rig().connect_and_home()
    rig.corrupt_next(b"X-591.000", lambda data: data.replace(b"X-591.000", b"X-592.000"))
    with pytest.raises(DeviceFault, match=r"1\.000 mm from its target"):
        rig.driver.follow([paths.plan_rapid_move((0, 0), (10, 0), 100, rig.config)], bool)


def test_failed_homing_is_fault_despite_ok(rig):
    rig = rig()
    rig.device.has_switches = False
    with pytest.raises(DeviceFault, match="found no switch"):
        rig.connect_and_home()
    assert rig.driver.position_mm is None


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({111: 6000}, r"max_speed_mm_s is 200, but \$111 allows 100"),
        ({120: 10}, r"acceleration_mm_s2 is 2000, but \$120 allows 10"),
        ({130: 600}, r"travel_mm is 600, but \$130 allows 598"),
        ({22: 0}, r"set \$22=1"),
    ],
)
def test_controller_limits_below_cell_file_are_refused(rig, settings, cause):
    with pytest.raises(DeviceFault, match=cause):
        rig(settings=settings).connect_and_home()


def test_only_dark_moves_run_without_laser_mode(rig):
    rig = rig(settings={32: 0}).connect_and_home()
    rig.driver.follow([paths.plan_rapid_move((0, 0), (10, 10), 100, rig.config)], bool)
    with pytest.raises(DeviceFault, match=r"\$32=1"):
        rig.run_lines(RASTER)
    assert not rig.world.lit.intervals


def set_door(rig, is_open):
    with rig.machine.gantry_cable.lock:
        rig.world.door_open = is_open
        rig.device.advance_time()


@pytest.mark.parametrize("dialect", [GRBL, FLUIDNC, STOCK_GRBL], ids=["grbl", "fluidnc", "stock"])
@pytest.mark.parametrize("is_polled", [True, False], ids=["polled", "between polls"])
def test_door_opened_at_rest_requires_homing(rig, dialect, is_polled):
    rig = rig(dialect=dialect)
    moves = [paths.plan_rapid_move((0, 0), (20, 20), 100, rig.config)]
    set_door(rig.connect_and_home(), True)
    rig.device.drive.push_carriage((10, 0))
    if is_polled:
        with pytest.raises(BurnishError, match="door is open"):
            rig.driver.follow(moves, bool)
    set_door(rig, False)
    with pytest.raises(BurnishError, match="not homed"):
        rig.driver.follow(moves, bool)
    rig.driver.home(bool)
    rig.driver.follow(moves, bool)
    assert rig.world.position_mm == pytest.approx((20, 20))


@pytest.mark.parametrize("dialect", [GRBL, STOCK_GRBL], ids=["grbl", "stock"])
def test_open_door_refuses_homing_after_connecting(rig, dialect):
    rig = rig(dialect=dialect)
    set_door(rig, True)
    with pytest.raises(BurnishError, match="door is open"):
        rig.connect_and_home()
    assert rig.driver.door_open


@pytest.mark.parametrize(
    ("dialect", "remedy"),
    [(STOCK_GRBL, "ENABLE_SAFETY_DOOR_INPUT_PIN"), (FLUIDNC, "safety_door_pin")],
    ids=["stock", "fluidnc"],
)
def test_controller_without_required_door_input_is_refused(rig, dialect, remedy):
    rig = rig(dialect=dialect)
    if rig.device.config_file:
        rig.device.config_file.has_door_pin = False
    with (
        closing(Grbl(rig.config, requires_door=True)) as driver,
        pytest.raises(DeviceFault, match=f"no door input.*{remedy}"),
    ):
        driver.connect()


@pytest.mark.parametrize(
    ("dialect", "cause"), [(FLUIDNC, "speed_map"), (GRBLHAL, r"\$34=0")], ids=["fluidnc", "grblhal"]
)
def test_output_that_is_on_at_zero_power_is_a_gate_problem(rig, dialect, cause):
    rig = rig(dialect=dialect).connect_and_home()
    if rig.device.config_file:
        rig.device.config_file.min_percent = 10
    else:
        rig.device.settings[34] = 10
    rig.driver.recheck()
    assert rig.world.gate_open
    with pytest.raises(DeviceFault, match=cause):
        rig.run_lines(RASTER)


@pytest.mark.parametrize("mpos_mm", [(0, 0), (-601, 25.5)])
def test_fluidnc_origin_follows_mpos_mm(rig, mpos_mm):
    rig = rig(dialect=FLUIDNC)
    rig.device.config_file.mpos_mm = mpos_mm
    rig.connect_and_home().run_lines(RASTER[:1])
    assert rig.world.plate[0][0] == pytest.approx(RASTER[0][0])


def test_fluidnc_without_axis_settings_names_the_required_version(rig):
    dialect = replace(FLUIDNC, hidden_settings=(*FLUIDNC.hidden_settings, *range(100, 133)))
    with pytest.raises(DeviceFault, match=r"3\.7\.15"):
        rig(dialect=dialect).connect_and_home()


def test_port_is_exclusive(rig):
    rig = rig().connect_and_home()
    with pytest.raises(DeviceFault, match="cannot be opened"):
        Grbl(rig.config).connect()
    rig.run_lines(RASTER[:1])


def test_positive_machine_space_requires_origin_mm(rig, tmp_path):
    default_origin_rig = rig()
    default_origin_rig.device.forced_origin = (0, 0)
    with pytest.raises(DeviceFault, match=r"position \(0, 0\).*gantry\.origin_mm"):
        default_origin_rig.connect_and_home()
    explicit_origin_rig = rig(tmp_path / "other", origin_mm=(0, 0)).connect_and_home()
    explicit_origin_rig.run_lines(RASTER[:1])
    assert explicit_origin_rig.world.plate[0][0] == pytest.approx(RASTER[0][0])


def test_door_opened_during_braking_is_reported(rig):
    def open_door_and_interrupt():
        rig.world.door_open = True
        raise Interrupted("the laser went off")

    rig = rig().connect_and_home()
    with pytest.raises(DeviceFault, match="door opened"):
        rig.run_lines(LONG_LINE, watch=rig.call_once_lit(open_door_and_interrupt))
