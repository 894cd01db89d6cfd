import numpy as np
import pytest

from burnish.profile.uncertainty import bin_arc


@pytest.mark.parametrize("offset_rad", [0, 1e-7, 1e-5])
def test_point_opposite_the_mean_normal_is_in_an_end_bin(offset_rad):
    angles = np.append(np.linspace(-3, 3, 480), np.pi - offset_rad)
    bins = np.zeros((7, 48))
    arc, _ = bin_arc(10 * np.sin(angles), 10 * np.cos(angles), (0.0, 0.0, 0.0, 0.0, 100.0), bins)
    assert arc == pytest.approx(3 + np.pi, abs=2e-5)
    assert np.hypot(bins[0], bins[1]).min() > 9.9
