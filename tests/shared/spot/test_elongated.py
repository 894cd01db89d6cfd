"""Elongated beams are located, and scratches and lines are not."""

import math
from dataclasses import replace

import numpy as np
import pytest

from burnish.sim.beam import Beam, Sensor
from burnish.sim.spots import make_distractor_frame
from burnish.spot import result
from burnish.spot.locating import locate, teach
from tools.testbed.spots import compute_error_px

BEAM = Beam(150.3, 120.6, 80, 8, angle_rad=0.6, speckle=0.03)


def render_frame(*beams, seed=0):
    random = np.random.default_rng(seed)
    intensity = sum(beam.render_irradiance((240, 320), random) for beam in beams)
    return Sensor(hot_pixels=20, slope=(0.03, 0.02)).capture_image(intensity, random)


@pytest.mark.parametrize(
    ("name", "centre"),
    [
        ("spot/aspect-5.png", (124.3, 125.6)),
        ("spot/narrow-real.png", (124.5, 30.9)),
        ("tiff/chunky.tif", (100, 40)),
        ("tiff/planar.tif", (100, 40)),
        ("tiff/whiteiszero.tif", (100, 40)),
    ],
)
def test_reference_files(data, name, centre):
    assert compute_error_px(locate(data.parent / "cases" / name), *centre) < 0.2


@pytest.mark.parametrize("angle_deg", [0, 20, 45, 90, -60])
@pytest.mark.parametrize("aspect", [4, 5, 10, 25])
def test_any_aspect_and_angle(aspect, angle_deg):
    beam = replace(BEAM, minor_radius_px=80 / aspect, angle_rad=math.radians(angle_deg))
    spot = locate(render_frame(beam))
    assert compute_error_px(spot, beam.x_px, beam.y_px) < 0.5
    assert (spot.major_px, spot.minor_px) == pytest.approx((160, 160 / aspect), rel=0.08)


def test_saturated_beam():
    spot = locate(render_frame(replace(BEAM, peak=3)))
    assert spot.saturated
    assert compute_error_px(spot, BEAM.x_px, BEAM.y_px) < 0.5


def test_elongated_reference_must_match_outline():
    reference = teach(render_frame(BEAM))
    spot = locate(render_frame(replace(BEAM, x_px=15), seed=1), reference)
    assert compute_error_px(spot, 15, BEAM.y_px) < min(spot.uncertainty_px, 1.5)
    for other in replace(BEAM, angle_rad=2), Beam(150, 120, 25, 25):
        assert locate(render_frame(other), reference) == result.REFERENCE_MISMATCH


def test_two_beams_are_refused():
    beams = (replace(BEAM, y_px=y_px, angle_rad=0.1) for y_px in (70, 170))
    assert locate(render_frame(*beams)) == result.TWO_BEAMS


def test_speckled_streak_is_refused():
    assert locate(render_frame(replace(BEAM, minor_radius_px=3, speckle=0.25))) == result.STREAK


@pytest.mark.accuracy
@pytest.mark.parametrize("kind", ["line", "arc", "step"])
def test_distractors_are_refused(kind):
    outputs = [locate(make_distractor_frame(kind, seed)) for seed in range(20)]
    assert sum(isinstance(output, result.Spot) for output in outputs) <= 1
