import pytest

from burnish.profile.bend import Bend


def test_bend_end_position_and_skew():
    bend = Bend(start_mm=(0, 0), heading_deg=45, radius_mm=10, angle_deg=90, lead_mm=2)
    first, *_, last = bend.list_scan_positions()
    assert (last.x_mm, last.y_mm) == pytest.approx((0, 12 * 2**0.5))
    assert (first.cut.skew_deg, last.cut.skew_deg) == pytest.approx((-45, 45))
