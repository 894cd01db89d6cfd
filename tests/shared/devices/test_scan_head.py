"""The scan head's limits, and the Grbl driver with a simulated head."""

from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from burnish.config.cell import read_cell
from burnish.devices import paths
from burnish.devices.gantry import Interrupted
from burnish.devices.grbl import Grbl
from burnish.devices.laser import Beam
from burnish.devices.link import DeviceFault
from burnish.devices.scan_head import ScanHeadSettings, Sweep
from burnish.devices.sweep_confirmation import SweepConfirmation
from burnish.errors import BurnishError
from burnish.sim.machine import SimulatedMachine
from burnish.sim.scan_head import SimulatedScanHead
from burnish.sim.world import World
from tests.support.devices import ExposureLog, create_gantry_settings

LINE = ((20, 20), (25, 20))


def create_head(**changes):
    return ScanHeadSettings(**{"width_mm": 10, "sweep_speed_mm_s": 1000, **changes})


@pytest.fixture
def open_rig(tmp_path):
    def create_rig(**changes):
        config, head = create_gantry_settings(tmp_path / "gantry"), create_head(**changes)
        world = World(rate=20, plate=ExposureLog())
        world.scan_head = SimulatedScanHead(head)
        machine = exit_stack.enter_context(SimulatedMachine(world, config, None))
        driver = exit_stack.enter_context(closing(Grbl(config, head)))
        driver.connect()
        driver.home(bool)
        world.set_emission(Beam(5, 20, 100))

        def run_lit_line(line=LINE, feed_mm_s=20, watch=bool):
            driver.follow(paths.stroke(driver.position_mm, line, feed_mm_s, True, config), watch)

        def run_swath(line=LINE, feed_mm_s=20, watch=bool):
            with driver.run_scanner(feed_mm_s, bool):
                run_lit_line(line, feed_mm_s, watch)

        return SimpleNamespace(
            world=world,
            device=machine.gantry,
            driver=driver,
            run_lit_line=run_lit_line,
            run_swath=run_swath,
        )

    with ExitStack() as exit_stack:
        yield create_rig


@pytest.mark.parametrize(
    ("width_mm", "speed_mm_s", "spacing_mm"),
    [(10, 100, 0.02), (10, 100, 1), (40, 7000, 0.02), (40, 7000, 1)],
)
def test_extreme_speeds_and_spacings_are_delivered(open_rig, width_mm, speed_mm_s, spacing_mm):
    rig = open_rig(width_mm=width_mm, sweep_speed_mm_s=speed_mm_s)
    feed_mm_s = rig.world.scan_head.settings.compute_feed_mm_s(spacing_mm)
    rig.run_swath(((20, 20), (20 + 20 * spacing_mm, 20)), feed_mm_s)
    swept_mm = sum(abs(end[1] - start[1]) for start, end, *_ in rig.world.plate)
    assert swept_mm == pytest.approx(20 * width_mm, rel=0.005)


def test_slow_feed_queues_no_lit_move_beyond_the_horizon():
    config = create_gantry_settings()
    batches = list(paths.group_moves(paths.stroke((0, 0), LINE, 0.125, True, config)))
    lit_batches = [batch for batch in batches if any(move.lit for move in batch)]
    assert max(sum(move.seconds for move in batch) for batch in lit_batches) < 0.5


def test_progress_counts_moves_that_are_shorter_than_the_tolerance():
    progress = paths.Progress((0, 0), tolerance_mm=0.03)
    for count in range(1, 7):
        progress.add_move(paths.Move((0.01 * count, 0), 0.125, 0.08, lit=True))
    assert progress.advance_to((0.035, 0))
    assert progress.seconds_ahead == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("attribute", "value", "cause"),
    [
        ("is_stalled", True, "did not come on"),
        ("is_powered", False, "did not come on"),
        ("forced_signal", False, "did not come on"),
        ("forced_signal", True, "short circuit"),
    ],
)
def test_fault_before_the_path_lets_no_light_out(open_rig, attribute, value, cause):
    rig = open_rig(settling_timeout_s=0.05)
    setattr(rig.world.scan_head, attribute, value)
    with pytest.raises(DeviceFault, match=cause):
        rig.run_swath()
    assert not rig.world.lit.intervals


def test_stall_between_start_and_first_move_lets_no_light_out(open_rig):
    rig = open_rig()
    with pytest.raises(DeviceFault, match="signal was lost"), rig.driver.run_scanner(20, bool):
        rig.world.scan_head.is_stalled = True
        rig.run_lit_line()
    assert not rig.world.lit.intervals


def test_lit_move_needs_the_running_scanner(open_rig):
    rig = open_rig()
    with pytest.raises(DeviceFault, match="scan head was stopped"):
        rig.run_lit_line()
    assert not rig.world.lit.intervals


def test_inverted_probe_input_is_a_gate_problem(open_rig):
    rig = open_rig(enable_output="none")
    rig.run_swath()
    rig.device.settings[6] = 1
    rig.driver.recheck()
    assert "$6=0" in rig.driver.gate_problem


def test_feed_below_the_minimum_step_rate_is_refused(open_rig):
    with pytest.raises(BurnishError, match=r"0\.124 mm/s"):
        open_rig().run_swath(feed_mm_s=0.11)


def test_interruption_keeps_the_position_and_allows_another_swath(open_rig):
    def raise_once_lit(_):
        if rig.world.lit_mm:
            raise Interrupted("stopped")

    rig = open_rig()
    with pytest.raises(Interrupted):
        rig.run_swath(((20, 20), (500, 20)), watch=raise_once_lit)
    rig.run_swath()


def test_spacing_limits_are_within_the_gantrys_feeds():
    gantry = create_gantry_settings()
    for head in (
        create_head(sweep_speed_mm_s=7000),
        create_head(width_mm=100, sweep_speed_mm_s=100),
    ):
        for spacing_mm in head.compute_spacing_limits(gantry):
            paths.check_lines(
                [((50, 9), (60, 9))], head.compute_feed_mm_s(spacing_mm), gantry, head
            )
    with pytest.raises(BurnishError, match=r"outside scan_head\.spacing_mm"):
        create_head(sweep_speed_mm_s=7000, spacing_mm=(0.5, 1)).compute_spacing_limits(gantry)


@pytest.mark.parametrize(
    "changes",
    [
        {"sweep_speed_mm_s": 99},
        {"sweep_speed_mm_s": 7001},
        {"spacing_mm": (0.01, 1)},
        {"width_mm": 0},
    ],
)
def test_setting_outside_the_range_is_refused(changes):
    with pytest.raises(ValidationError, match=next(iter(changes))):
        create_head(**changes)


def test_recipe_for_another_sweep_speed_is_refused():
    create_head().check_sweep_speed(500, 1000)
    with pytest.raises(BurnishError, match=r"speed_mm_s is 4000, but scan_head\.sweep_speed_mm_s"):
        create_head().check_sweep_speed(4000, 4000)


def test_confirmation_lasts_until_an_edit_or_a_contradicting_reading(tmp_path):
    def start_with(**changes):
        confirmation = SweepConfirmation(tmp_path, create_head(**changes))
        confirmation.discard_if_outdated()
        return confirmation

    def assert_unconfirmed():
        with pytest.raises(BurnishError, match="not confirmed"):
            start_with().check_reading(None)

    assert_unconfirmed()
    start_with().check_reading(Sweep(10, 1000))
    start_with().check_reading(None)
    start_with(width_mm=20)
    assert_unconfirmed()
    start_with().check_reading(Sweep(10, 1000))
    with pytest.raises(BurnishError, match="Correct one"):
        start_with().check_reading(Sweep(10, 500))
    assert_unconfirmed()


def test_relative_port_is_resolved_against_the_cell_file(tmp_path):
    (path := tmp_path / "cell.toml").write_text('name = "a"\n[gantry]\nport = "gantry.tty"\n')
    assert read_cell(path).gantry.port == str(tmp_path.resolve() / "gantry.tty")


def test_feed_is_limited_by_braking_time():
    config, head = create_gantry_settings(acceleration_mm_s2=500), create_head()
    feed_mm_s = head.compute_feed_mm_s(head.compute_spacing_limits(config)[1])
    assert 50 < feed_mm_s < 57
    paths.check_lines([LINE], feed_mm_s, config, head)
    with pytest.raises(BurnishError, match=r"feed is 60 mm/s.*acceleration_mm_s2"):
        paths.check_lines([LINE], 60, config, head)
