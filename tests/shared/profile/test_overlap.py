"""A round bulge on the tube, and round or sloping objects beside it."""

import numpy as np
import pytest

from burnish.profile.cleaning import clean_profile
from burnish.profile.settings import TubeSettings
from tools.testbed import ray_casting

X_MM = np.linspace(-25, 25, 1280)
TABLE = np.full(len(X_MM), -25.0)


def sample_circle(centre_x, centre_z, radius):
    """Return the heights of a circle's top, with NaN where it is steeper than 75°."""
    sine = np.abs(X_MM - centre_x) / radius
    heights = centre_z + radius * np.sqrt(1 - np.minimum(sine, 1) ** 2)
    return np.where(sine < np.sin(np.radians(75)), heights, np.nan)


def scan_circle(background, centre_x, centre_z, radius, sign=1, nominal_mm=None):
    """Return the section of a circle that occludes `background`."""
    circle = sample_circle(centre_x, centre_z, radius)
    z = np.where(np.abs(X_MM - centre_x) < radius, circle, background)
    z = sign * np.random.default_rng(0).normal(z, 0.008)
    return clean_profile(X_MM, z, TubeSettings(max_ovality=0.08, nominal_mm=nominal_mm))


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("nominal_mm", [None, 20])
@pytest.mark.parametrize("bulge", [(0, 8, 7.5), (-2, 7.5, 8), (2, 7.5, 8)])
def test_round_bulge_does_not_pass_as_the_tube(bulge, nominal_mm, sign):
    tube = np.where(np.abs(X_MM) < 10, sample_circle(0, 0, 10), TABLE)
    section = scan_circle(tube, *bulge, sign, nominal_mm)
    assert (section.verdict, section.reason_code) == ("measure", "discarded_points")


def test_ray_cast_round_bulge_does_not_pass():
    assert "overlaps" in clean_profile(*ray_casting.scan_tube(701_573)[:3]).pass_blocked


@pytest.mark.parametrize(
    "background",
    [
        np.fmax(sample_circle(-10, -17.4, 10), sample_circle(10, -17.4, 10)),
        sample_circle(0, -35, 25),
        0.4 * X_MM - 10.8,
        np.minimum(6 - np.abs(X_MM), -6),
    ],
    ids=["stacked tubes", "roller", "tilted table", "chamfered block"],
)
def test_adjacent_object_does_not_block_pass(background):
    assert scan_circle(background, 0, 0, 10).verdict == "pass"
