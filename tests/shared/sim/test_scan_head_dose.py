import numpy as np
import pytest

from burnish.devices.laser import Beam
from burnish.devices.scan_head import ScanHeadSettings
from burnish.sim.plate import Plate
from burnish.sim.scan_head import SimulatedScanHead, expose_swath

BEAM = Beam(6, 20, 100)


def create_plate():
    plate = Plate(0, (0, 0), (20, 20))
    plate.rust_um[:] = 1000
    return plate


@pytest.mark.parametrize("sweep_axis", ["x", "y"])
def test_swath_removes_as_much_as_a_hatch_of_the_same_speed_and_spacing(sweep_axis):
    head = ScanHeadSettings(width_mm=10, sweep_speed_mm_s=1000, sweep_axis=sweep_axis)
    order = 1 if sweep_axis == "y" else -1
    swept, hatched = create_plate(), create_plate()
    spacing_mm = 10 / 107  # A multiple of the plate's 0.1 mm cells would alias the hatch.
    line = (5, 10)[::order], (15, 10)[::order]
    assert expose_swath(swept, line, head, spacing_mm, BEAM) == pytest.approx(1.07)
    for x in np.arange(5 + spacing_mm / 2, 15, spacing_mm):
        hatched.expose_segment((x, 5)[::order], (x, 15)[::order], 1000, 6, 20, 100)
    removed, expected = 1000 - swept.rust_um, 1000 - hatched.rust_um
    assert removed[60:140, 60:140] == pytest.approx(expected[60:140, 60:140], rel=0.1)
    assert removed.sum() == pytest.approx(expected.sum(), rel=0.01)
    removed[44:156, 44:156] = 0
    assert not removed.any()


def test_stalled_mirror_concentrates_the_dose_and_damages_the_metal():
    damage = []
    for is_stalled in (False, True):
        plate = Plate(0, (0, 0), (20, 20))
        head = SimulatedScanHead(ScanHeadSettings(width_mm=10, sweep_speed_mm_s=1000))
        head.is_enabled, head.is_stalled = True, is_stalled
        head.expose_line(plate, ((5, 10), (15, 10)), 1, BEAM)
        damage.append(plate.damage.max())
    assert damage[0] == 0 and damage[1] > 1
