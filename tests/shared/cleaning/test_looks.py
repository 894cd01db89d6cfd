"""Heat tint detection must be independent of the illuminant."""

import numpy as np
import pytest

from burnish.cleaning.looks import view_tile
from burnish.cleaning.parameters import PassParameters
from burnish.sim.bench import NOMINAL_CALIBRATION, TILE_MM, PlateBench
from burnish.sim.plate import Faults, Plate
from tools.testbed.plate_cleaning import NON_DAMAGING_PARAMETERS, assess_plate
from tools.testbed.stations import make_calibration

DAMAGING_PARAMETERS = PassParameters(10, 20, 100, 40, 0.3)
WARM, BLUE = (0.55, 0.8, 1), (1.25, 1, 0.8)


def create_bench(lamp, gamma=1.0, straw_tint=0.0):
    """Return a calibrated bench over a plate that is rusty all over, and so shows no white."""
    plate = Plate(1, size_mm=(20, 7.5), faults=Faults(straw_tint=straw_tint))
    plate.rust_um[:] = 8
    photograph = plate.photograph

    def photograph_under_lamp(*view):
        return (255 * np.minimum(photograph(*view) / 255 * lamp, 1) ** gamma).astype(np.uint8)

    plate.photograph = photograph_under_lamp
    grey_bgr = tuple((0.18 * np.array(lamp)) ** gamma)
    return PlateBench(plate, calibration=make_calibration(gamma=gamma, grey_bgr=grey_bgr))


@pytest.mark.parametrize("gamma", [1, 0.45])
@pytest.mark.parametrize("lamp", [WARM, BLUE])
@pytest.mark.parametrize(
    ("settings", "straw_tint", "expected"),
    [
        (NON_DAMAGING_PARAMETERS, 0, "pass"),
        (DAMAGING_PARAMETERS, 0, "fail"),
        (NON_DAMAGING_PARAMETERS, 0.5, "fail"),
    ],
)
def test_tint_is_relative_to_calibrated_white(gamma, lamp, settings, straw_tint, expected):
    bench = create_bench(lamp, gamma, straw_tint)
    assert assess_plate(bench, bench.plate.area, settings) == expected
    assert bench.plate.compute_truth(bench.plate.area).damaged == (expected == "fail")


def test_straw_patch_fails_tile():
    plate = Plate(2, size_mm=TILE_MM)
    plate.rust_um[:], plate.straw_tint[20:40, 30:50] = 0, 0.7
    image = plate.photograph(plate.area.centre_mm, TILE_MM)
    for calibration in None, NOMINAL_CALIBRATION:
        assert view_tile(image, calibration=calibration).get_verdict(0.05) != "pass"


def test_rust_features_are_independent_of_calibration():
    image = Plate(0).photograph((120, 115), TILE_MM, (120, 160))
    calibrated = view_tile(image, calibration=NOMINAL_CALIBRATION).look
    assert calibrated == pytest.approx(view_tile(image).look, abs=0.02)


def test_fine_rust_stripes_are_possible_rust_and_not_heat_tint():
    plate = Plate(1, size_mm=TILE_MM)
    plate.rust_um[:] = 0
    plate.rust_um[20:45, 20:50:2] = 1.2
    (tile,) = (bench := PlateBench(plate)).list_tiles()
    view = bench.view_tile(tile)
    assert not view.damaged and view.needs_cleaning(0.05)
