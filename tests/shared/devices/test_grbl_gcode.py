"""The generated G-code on the simulated controller's motion planner, in simulated time."""

import copy
import re
from types import SimpleNamespace

import numpy as np
import pytest

from burnish.devices import paths
from burnish.devices.grbl_gcode import GcodeGenerator
from burnish.errors import BurnishError
from burnish.sim.dialects import create_commissioned_settings
from burnish.sim.planner import Planner
from tests.support.devices import create_gantry_settings

SETTINGS = SimpleNamespace(origin_mm=(0, 0), full_power=1000)
# Long lines, a raster, and short lines at the end of long and short rapid moves.
LINES = [
    ((100, 100), (220, 100)),
    *[((200, 101 + row), (205, 101 + row))[:: 1 - row % 2 * 2] for row in range(4)],
    *[((300 - 37 * index, 150), (300 - 37 * index, 152 + 5 * index)) for index in range(6)],
    ((400, 400), (430, 360)),
]


def measure_run_on_s(planner):
    """Return the time until the last lit move ends, if nothing more is sent."""
    elapsed_s = run_on_s = 0.0
    remaining = copy.copy(planner)
    remaining.blocks = type(planner.blocks)(map(copy.copy, planner.blocks))
    for block, seconds, _ in remaining.advance_motion(1e3, braking=False):
        elapsed_s += seconds
        run_on_s = elapsed_s if block.power else run_on_s
    return run_on_s


def stream_lines(config, speed_mm_s, status_interval_s, has_scan_head):
    """Return the longest run-on, and the mean speed and the length of each lit segment."""
    moves, start_mm = [], (0, 0)
    for line in LINES:
        moves += paths.stroke(start_mm, line, speed_mm_s, True, config)
        start_mm = moves[-1].end_mm
    planner, progress = Planner(create_commissioned_settings(config)), paths.Progress((0, 0), 0.03)
    max_run_on_s, segments = 0.0, []

    def advance_time():
        for block, seconds, length_mm in planner.advance_motion(status_interval_s, braking=False):
            segments.extend([(length_mm / seconds, length_mm)] * bool(block.power))
        assert progress.advance_to(planner.position)
        if not planner.blocks and progress.is_at_end(planner.position):
            progress.clear_pending()

    generator = GcodeGenerator(config, SETTINGS, has_scan_head)
    for lines in generator.iter_batches(moves, progress, bool, None):
        if not lines:
            advance_time()
            continue
        assert len("\n".join(lines)) < 127, "the batch exceeds Grbl's receive buffer"
        for line in lines:
            x, y, feed, power = map(float, re.findall(r"[XYFS]([\d.]+)", line))
            planner.add_block((x, y), feed / 60, power)
        max_run_on_s = max(max_run_on_s, measure_run_on_s(planner))
    while planner.blocks:
        advance_time()
    return max_run_on_s, *np.transpose(segments)


@pytest.mark.parametrize("status_interval_s", [0.2, 0.013])
@pytest.mark.parametrize(
    ("acceleration_mm_s2", "speed_mm_s", "has_scan_head"),
    [
        (500, 20, False),
        (500, 52.5, False),
        (500, 52.4, True),
        (500, 53, False),
        (500, 100, False),
        (500, 166, False),
        (100, 10, False),
        (100, 33, False),
        (3000, 200, False),
    ],
)
def test_queued_lit_motion_ends_within_half_a_second(
    acceleration_mm_s2, speed_mm_s, has_scan_head, status_interval_s
):
    config = create_gantry_settings(acceleration_mm_s2=acceleration_mm_s2)
    paths.check_lines(LINES, speed_mm_s, config)
    run_on_s, speeds_mm_s, lengths_mm = stream_lines(
        config, speed_mm_s, status_interval_s, has_scan_head
    )
    assert 0.3 < run_on_s < 0.5
    assert speeds_mm_s == pytest.approx(speed_mm_s, rel=0.01)
    total_mm = np.hypot(*np.diff(LINES, axis=1)[:, 0].T).sum()
    assert lengths_mm.sum() == pytest.approx(total_mm, abs=0.1)


def test_fast_line_is_refused_if_its_run_in_leaves_no_lit_time():
    config = create_gantry_settings(acceleration_mm_s2=6)
    with pytest.raises(BurnishError, match=r"speed_mm_s is 2.*acceleration_mm_s2"):
        paths.check_lines(LINES, 2, config)
