import math

import numpy as np
import pytest
import shapely

from burnish.cleaning.strokes import Head
from tools.testbed.witness_track import create_planner, select_track, simulate_track_shift

HEADS = pytest.mark.parametrize("head", [Head(1), Head(1, 22)], ids=["point beam", "scan head"])


@HEADS
@pytest.mark.parametrize("error_mm", [(0, 0), (0.6, 0), (0, -0.6), (-2, 1)])
def test_shift_of_track_is_measured(head, error_mm):
    shift = simulate_track_shift(head, (10, 7.5), error_mm, rust_um=10)
    assert shift.shift_mm == pytest.approx(error_mm, abs=0.2) and not shift.is_missing
    assert np.all(np.subtract(shift.box, error_mm) * [[-1], [1]] > 0)
    assert np.ptp(shift.box, axis=0).max() < 1


def test_track_outside_field_is_missing():
    assert simulate_track_shift(Head(1), (10, 7.5), (12, 0), rust_um=10).is_missing


def test_part_without_rust_has_no_track():
    assert simulate_track_shift(Head(1), (10, 7.5), (0, 0), rust_um=0) is None


@HEADS
def test_track_avoids_keep_out_zone_and_adds_no_dose(head):
    planner = create_planner(head)
    lines = planner.plan_strokes(None, 0.5)
    track = select_track(planner, lines, lambda area: np.ones(48))
    assert track.footprint.distance(planner.region.keep_out) > 9
    shift_mm = 0.3, -0.2
    rest = np.subtract(track.subtract_from(np.add(lines, shift_mm).tolist(), shift_mm), shift_mm)
    pieces = [*track.lines, *rest.tolist()]
    assert sum(math.dist(*line) for line in pieces) == pytest.approx(
        sum(math.dist(*line) for line in lines)
    )
    assert shapely.MultiLineString(pieces).buffer(1e-6).covers(shapely.MultiLineString(lines))
    assert np.diff(pieces, axis=1).sum(axis=0) == pytest.approx(np.diff(lines, axis=1).sum(axis=0))
