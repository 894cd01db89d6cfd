import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from burnish.errors import BurnishError
from burnish.spot.alignment import OutOfViewError, align_beam
from burnish.spot.calibration import Reading
from burnish.spot.settings import AlignmentRecipe, View

RECIPE = AlignmentRecipe(
    kind="alignment",
    start_mm=(50, 50),
    search=View(camera="wide", step_mm=1, tolerance_px=5),
    refine=View(camera="close"),
)


class FakeRig:
    """A gantry with backlash, under two rotated cameras."""

    def __init__(self, target_mm=(51, 49.3), rotation_deg=30, mirrored=False, backlash_mm=0.1):
        self.target, self.rotation_deg, self.mirrored = np.array(target_mm), rotation_deg, mirrored
        self.half_backlash_mm, self.uncertainty_px, self.gain = backlash_mm / 2, 0.1, 1
        self.position, self.beam, self.visited = (0, 0), np.zeros(2), []
        self.random, self.calibrations = np.random.default_rng(0), {}
        self.view_mm = math.inf

    def measure_spot(self, view):
        if np.abs(self.beam - self.target).max() > self.view_mm / 2:
            raise OutOfViewError("No beam")
        x, y = (self.beam - self.target) * self.gain / {"search": 0.02, "refine": 0.005}[view]
        image_offset = complex(x, -y if self.mirrored else y) * np.exp(
            1j * math.radians(self.rotation_deg)
        )
        offset = np.array([image_offset.real, -image_offset.imag]) + self.random.normal(0, 0.05, 2)
        return Reading(tuple(offset), self.uncertainty_px)

    def move_to(self, position_mm):
        self.position = position_mm
        self.visited.append(position_mm)
        self.beam = np.clip(
            self.beam,
            np.subtract(position_mm, self.half_backlash_mm),
            np.add(position_mm, self.half_backlash_mm),
        )

    def run_alignment(self, recipe=RECIPE):
        self.visited.clear()
        return align_beam(
            self, recipe, self.position, self.calibrations, self.calibrations.__setitem__
        )


near_start = st.tuples(st.floats(48, 52), st.floats(48, 52))


@pytest.mark.accuracy
@settings(derandomize=True, deadline=None, max_examples=200)
@given(near_start, near_start, st.floats(-179, 179), st.booleans(), st.floats(0, 0.3))
def test_any_mount_aligns_within_three_moves(
    first_target, second_target, rotation_deg, mirrored, backlash
):
    rig = FakeRig(first_target, rotation_deg, mirrored, backlash)
    for target in (first_target, second_target, second_target):
        rig.target = np.array(target)
        alignment = rig.run_alignment()
        assert (alignment.verdict, alignment.move_count <= 3) == ("pass", True)
        assert math.dist(rig.beam, target) < 0.0055
        assert alignment.offset_mm == pytest.approx(rig.target - 50, abs=0.004)
    calibration = rig.calibrations["refine"]
    assert calibration.mirrored == mirrored
    assert calibration.rotation_deg == pytest.approx(rotation_deg, abs=0.3)
    assert calibration.mm_per_px == pytest.approx(0.005, rel=0.01)
    assert calibration.backlash_mm == pytest.approx((backlash, backlash), abs=0.003)


def test_calibrated_correction_is_one_move():
    rig = FakeRig()
    rig.run_alignment()
    rig.target += 0.4
    assert rig.run_alignment().move_count == len(rig.visited) - 1  # The first goes to the start.


GRID_SEARCH_RECIPE = RECIPE.model_copy(update={"hunt_mm": 3, "reach_mm": 12})


@pytest.mark.accuracy
@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.tuples(st.floats(44, 56), st.floats(44, 56)).filter(
        lambda point: math.dist(point, (50, 50)) > 3
    )
)
def test_grid_search_finds_beam_outside_view(target):
    rig = FakeRig(target)
    rig.view_mm = 4
    for _ in ("calibrating", "calibrated"):
        alignment = rig.run_alignment(GRID_SEARCH_RECIPE)
        assert (alignment.verdict, alignment.move_count <= 3) == ("pass", True)
        assert alignment.offset_mm == pytest.approx(rig.target - 50, abs=0.004)


def test_failed_grid_search_stays_in_range_and_returns():
    rig = FakeRig(target_mm=(90, 50))
    rig.view_mm = 4
    with pytest.raises(BurnishError, match="no beam was found in the search view"):
        rig.run_alignment(GRID_SEARCH_RECIPE)
    assert max(math.dist(point, (50, 50)) for point in rig.visited) <= 12
    assert rig.position == (50, 50)


def test_divergence_raises():
    rig = FakeRig()
    rig.run_alignment()
    rig.rotation_deg += 120
    with pytest.raises(BurnishError, match="the error grew"):
        rig.run_alignment()
    assert len(rig.visited) == 2


def test_out_of_range_target_is_not_approached():
    rig = FakeRig(target_mm=(58, 50))
    with pytest.raises(BurnishError, match="reach_mm is 5"):
        rig.run_alignment()
    assert max(math.dist(point, (50, 50)) for point in rig.visited) < 2


def test_stationary_spot_fails_calibration():
    rig = FakeRig()
    rig.gain = 0
    with pytest.raises(BurnishError, match="moved the spot by only"):
        rig.run_alignment()


def test_excessive_backlash_fails_calibration():
    with pytest.raises(BurnishError, match="backlash"):
        FakeRig(backlash_mm=1.2).run_alignment()


def test_move_limit_gives_fail():
    rig = FakeRig()
    rig.run_alignment()
    rig.gain = 0.3
    alignment = rig.run_alignment(RECIPE.model_copy(update={"most_moves": 2}))
    assert (alignment.verdict, alignment.move_count) == ("fail", 2)


def test_uncertainty_above_tolerance_gives_measure():
    rig = FakeRig()
    rig.uncertainty_px = 1.5
    assert rig.run_alignment().verdict == "measure"
