"""The uncertainty covers the true centre when a frame resembles a simpler scene."""

import numpy as np
import pytest

from burnish.spot.locating import locate
from burnish.spot.result import Spot
from tools.testbed.spots import compute_error_px, make_ambiguous_frame


@pytest.mark.accuracy
@pytest.mark.parametrize(
    ("kind", "radii_px"),
    [("edge", (3, 10)), ("distorted", (8, 25)), ("lobe", (10, 40)), ("twins", (8, 25))],
)
def test_uncertainty_covers_the_true_centre(kind, radii_px):
    scenes = (make_ambiguous_frame(kind, seed, radii_px) for seed in range(40))
    spots = [(locate(frame), centre) for frame, centre in scenes]
    covered = [
        compute_error_px(s, *centre) <= s.uncertainty_px
        for s, centre in spots
        if isinstance(s, Spot)
    ]
    assert len(covered) >= 30
    assert np.mean(covered) >= 0.8
