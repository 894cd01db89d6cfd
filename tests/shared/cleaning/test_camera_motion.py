import math

import pytest

from burnish.cleaning.camera_motion import get_move_mm, measure_motion_error
from burnish.sim.plate import Plate

FIELD_MM = 36, 27


def measure_error(plate, turn_deg=0, scale=1):
    true_field_mm = scale * FIELD_MM[0], scale * FIELD_MM[1]
    images = (
        plate.photograph((120 + x_mm, 120), true_field_mm, (240, 320), turn_deg)
        for x_mm in (0, get_move_mm(FIELD_MM))
    )
    return measure_motion_error(*images, FIELD_MM)


@pytest.mark.parametrize(
    ("turn_deg", "scale", "is_refused"),
    [(0, 1, False), (0.7, 1, False), (1.3, 1, True), (-3, 1, True), (0, 1.04, True)],
)
def test_rotation_and_scale_are_bounded(turn_deg, scale, is_refused):
    error = measure_error(Plate(1, size_mm=(55, 40)), turn_deg, scale)
    expected = math.hypot(math.radians(turn_deg), 1 / scale - 1)
    assert expected <= error.max_relative_error < expected + 0.01
    assert error.exceeds_tolerance(0.25) == is_refused


def test_detail_along_one_axis_gives_no_precise_bound():
    plate = Plate(1, size_mm=(55, 40))
    plate.rust_um[:200], plate.rust_um[200:] = 0, 12
    error = measure_error(plate)
    assert error is None or not error.is_precise
