from itertools import pairwise

import numpy as np
import pytest

from burnish.cleaning.loop import Tile
from burnish.cleaning.parameters import PassParameters
from burnish.sim.bench import PlateBench
from burnish.sim.plate import Plate


def sweep_plate(settings):
    plate = Plate(0, size_mm=(10, 7.5))
    plate.rust_um[:] = 15
    bench, tile = PlateBench(plate), Tile(1, plate.area)
    before = plate.compute_truth(plate.area)
    bench.sweep_tile(tile, settings)
    return before, plate.compute_truth(plate.area), bench.view_tile(tile)


@pytest.mark.parametrize(
    ("settings", "grade", "damaged"),
    [
        (PassParameters(3, 20, 100, 100, 0.5), "D", False),
        (PassParameters(6, 20, 100, 100, 0.5), "A", False),
        (PassParameters(9, 20, 100, 100, 0.5), "A", True),
        (PassParameters(6, 35, 100, 10, 0.5), "A", True),
        (PassParameters(6, 20, 100, 100, 1.3), "C", False),
    ],
)
def test_tile_view_matches_ground_truth(settings, grade, damaged):
    _, truth, view = sweep_plate(settings)
    assert (truth.grade, truth.damaged) == (view.rust.grade, view.damaged) == (grade, damaged)


def test_damage_increases_ra():
    before, after, _ = sweep_plate(PassParameters(9.5, 20, 100, 100, 0.5))
    assert after.ra_um > before.ra_um + 0.5


def test_exposure_is_additive_over_segments():
    whole, split = Plate(1), Plate(1)
    points = np.linspace((95, 104), (130, 121), 40)
    whole.expose_segment(points[0], points[-1], 100, 9, 20, 100)
    for start, end in pairwise(points):
        split.expose_segment(start, end, 100, 9, 20, 100)
    assert whole.damage.max() > 1
    np.testing.assert_allclose(split.rust_um, whole.rust_um, atol=1e-3)
    np.testing.assert_allclose(split.damage, whole.damage, atol=1e-3)
