import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from burnish.devices import paths
from burnish.errors import BurnishError
from tests.support.devices import create_gantry_settings

GANTRY = create_gantry_settings()
LINE = ((100, 100), (110, 100))
# A coarse grid, so that paths often cross and retrace themselves.
points = st.tuples(*[st.integers(0, 3).map(lambda step: 100.0 + 4 * step)] * 2)
lines = st.tuples(points, points).filter(lambda line: line[0] != line[1])


@pytest.mark.parametrize(
    ("line", "speed", "limit"),
    [
        (
            ((100, 100), (601, 100)),
            50,
            r"line 2 has x = 601 mm, outside gantry.travel_mm \(0 to 600",
        ),
        (((100, -1), (100, 9)), 50, "line 2 has y = -1 mm"),
        (((math.nan, 9), (100, 9)), 50, "x = nan"),
        (((5, 9), (100, 9)), 200, "11.2 mm run-in or run-out of line 2"),
        (((100, 100), (100, 100)), 50, "shorter than"),
        (LINE, 201, "gantry.max_speed_mm_s"),
        (LINE, 0, "gantry.max_speed_mm_s"),
        (LINE, math.nan, "gantry.max_speed_mm_s"),
    ],
)
def test_invalid_path_error_names_limit(line, speed, limit):
    with pytest.raises(BurnishError, match=limit):
        paths.check_lines([LINE, line], speed, GANTRY)


def test_low_acceleration_limits_lit_speed():
    with pytest.raises(BurnishError, match="acceleration_mm_s2 allows lit lines at up to 100"):
        paths.check_lines([LINE], 150, create_gantry_settings(acceleration_mm_s2=300))


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(lines, min_size=1, max_size=6), st.integers(20, 200), st.integers(1, 9))
def test_progress_never_underestimates_queued_time(path, speed, stride):
    start = (90.0, 90.0)
    progress, legs = paths.Progress(start, 0.03), []
    for line in path:
        for move in paths.stroke(start, line, speed, True, GANTRY):
            progress.add_move(move)
            legs.append((start, move))
            start = move.end_mm
    for quarter in range(0, 4 * len(legs), stride):
        index, fraction = quarter // 4, quarter % 4 / 4
        begin, move = legs[index]
        assert progress.advance_to(
            [a + fraction * (b - a) for a, b in zip(begin, move.end_mm, strict=True)]
        )
        remaining_s = sum(move.seconds for _, move in legs[index:]) - fraction * move.seconds
        assert progress.seconds_ahead >= remaining_s - 1e-6
    assert not progress.advance_to((300, 10))
