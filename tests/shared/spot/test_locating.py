import math
from dataclasses import replace

import cv2
import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from burnish.errors import BurnishError
from burnish.files.images import read_image
from burnish.sim.beam import Beam, Sensor, compute_edge_transmission
from burnish.sim.spots import example
from burnish.spot import result
from burnish.spot.locating import locate, teach
from burnish.spot.result import Refusal, Spot
from tools.testbed.spots import add_noise, compute_error_px, crop_halves

SHAPE = (240, 320)
BEAM = Beam(150.3, 110.6, 30, 21, angle_rad=math.radians(30), speckle=0.03)
SENSOR = Sensor(hot_pixels=20, slope=(0.03, 0.02))


def render_frame(*beams, transmission=1, sensor=SENSOR, shape=SHAPE, seed=0):
    random = np.random.default_rng(seed)
    return sensor.capture_image(
        sum(beam.render_irradiance(shape, random) for beam in beams) * transmission, random
    )


def render_mode(pattern, x_px=150.3, y_px=110.6, seed=0):
    y, x = (np.mgrid[: SHAPE[0], : SHAPE[1]] - np.reshape([y_px, x_px], (2, 1, 1))) / 30
    intensity = pattern(x, y) * np.exp(-2 * (x * x + y * y))
    return SENSOR.capture_image(
        np.float32(0.7 * intensity / intensity.max()), np.random.default_rng(seed)
    )


@pytest.mark.accuracy
@pytest.mark.parametrize(
    ("case", "max_error_px"),
    [("whole", 0.15), ("saturated", 0.15), ("ghost", 0.15), ("cut", 0.6), ("hidden", 0.6)],
)
def test_simulated_spot_accuracy_and_coverage(case, max_error_px):
    samples = [example(case, seed) for seed in range(40)]
    spots = [locate(sample.frame) for sample in samples]
    errors = np.array(
        [
            compute_error_px(s, sample.beam.x_px, sample.beam.y_px)
            for s, sample in zip(spots, samples, strict=True)
        ]
    )
    assert errors.mean() < max_error_px
    assert np.mean(errors < [spot.uncertainty_px for spot in spots]) >= 0.75
    assert np.mean([spot.complete == (case not in ("cut", "hidden")) for spot in spots]) >= 0.9


@pytest.mark.accuracy
@pytest.mark.parametrize("case", ["empty", "glint", "twins", "sliver"])
def test_frames_without_single_beam_are_refused(case):
    assert all(isinstance(locate(example(case, seed).frame), Refusal) for seed in range(25))


def test_refusal_reasons():
    assert locate(render_frame(replace(BEAM, peak=0))) == result.NO_BEAM
    assert locate(render_frame(replace(BEAM, x_px=80), replace(BEAM, x_px=240))) == result.TWO_BEAMS
    assert locate(render_frame(replace(BEAM, x_px=-15))) == result.BEAM_TRUNCATED
    assert locate(np.zeros((5, 300), np.uint8)) == result.FRAME_TOO_SMALL


def test_ghost_does_not_replace_truncated_beam():
    assert (
        locate(render_frame(replace(BEAM, x_px=-12), replace(BEAM, peak=0.15)))
        == result.BEAM_TRUNCATED
    )


@pytest.mark.parametrize("taught", [False, True])
def test_bright_scratch_is_ignored(taught):
    scratch = Beam(150, 150, 90, 2.5, peak=1.5)
    spot = locate(
        render_frame(BEAM, scratch), teach(render_frame(BEAM, seed=1)) if taught else None
    )
    assert compute_error_px(spot, BEAM.x_px, BEAM.y_px) < 0.15
    assert not spot.saturated


@pytest.mark.parametrize("distance_px", [48, 60, 75, 110])
@pytest.mark.parametrize(("peak", "order"), [(0.7, 1), (0.7, 4), (2, 1), (4, 1)])
def test_strong_ghost_does_not_bias_centre(peak, order, distance_px):
    beam = replace(BEAM, minor_radius_px=26, peak=peak, order=order)
    spot = locate(render_frame(beam, replace(beam, x_px=beam.x_px + distance_px, peak=0.5 * peak)))
    assert compute_error_px(spot, BEAM.x_px, BEAM.y_px) < 0.5


@pytest.mark.parametrize("distance_px", [50, 60, 75, 110])
@pytest.mark.parametrize("order", [1, 2, 5])
def test_saturated_twins_are_refused_or_uncertain(order, distance_px):
    beam = replace(BEAM, peak=5, order=order)
    spot = locate(render_frame(beam, replace(beam, x_px=beam.x_px + distance_px)))
    assert spot == result.TWO_BEAMS or spot.uncertainty_px > 0.4 * distance_px


def test_reference_noise_does_not_bias_saturated_truncated_beam():
    beam, sensor = Beam(150.3, 110.6, 14, 11), Sensor(read_noise=0.015)
    reference = teach(render_frame(beam, sensor=sensor))
    spot = locate(render_frame(replace(beam, x_px=3, peak=5), sensor=sensor, seed=1), reference)
    assert compute_error_px(spot, 3, beam.y_px) < 0.6


def test_black_level_clipping_does_not_bias_centre():
    beam = Beam(160, 120, 70, 60, peak=0.4)
    reference = teach(render_frame(beam, sensor=Sensor(background=0.01, read_noise=0.002)))
    noisy = Sensor(background=0, read_noise=0.08)
    cut = (render_frame(replace(beam, x_px=0), sensor=noisy, seed=seed) for seed in range(12))
    assert abs(np.mean([locate(frame, reference).x_px for frame in cut])) < 0.25


def test_diameters_angle_and_flags():
    spot = locate(render_frame(BEAM))
    assert (spot.major_px, spot.minor_px, spot.angle_deg) == pytest.approx((60, 42, 30), abs=1)
    assert (spot.complete, spot.saturated, spot.centring) == (True, False, "fit")
    assert math.dist((spot.peak_x_px, spot.peak_y_px), (BEAM.x_px, BEAM.y_px)) < 1


def test_visible_fraction_of_half_occluded_beam():
    spot = locate(
        render_frame(
            BEAM, transmission=compute_edge_transmission(SHAPE, (BEAM.x_px, BEAM.y_px), 2, 0.5)
        )
    )
    assert compute_error_px(spot, BEAM.x_px, BEAM.y_px) < 0.6
    assert spot.visible_fraction == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("saturation_level", [255, 200])
def test_saturation_is_detected_at_any_level(saturation_level):
    spot = locate(np.minimum(render_frame(replace(BEAM, peak=3)), saturation_level))
    assert spot.saturated
    assert spot.major_px == pytest.approx(60, abs=2)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.astype(np.uint16) * 257,
        lambda frame: frame.astype(np.uint16) * 4,
        lambda frame: frame / 255,
        PIL.Image.fromarray,
        lambda frame: cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR),
        lambda frame: np.dstack([0 * frame, 0 * frame, frame]),
        np.asfortranarray,
    ],
)
def test_invariance_to_depth_colour_and_layout(convert):
    assert compute_error_px(locate(convert(render_frame(BEAM))), BEAM.x_px, BEAM.y_px) < 0.1


def test_single_channel_saturation_is_detected():
    channels = [render_frame(replace(BEAM, peak=peak)) for peak in (0.3, 0.6, 3)]
    assert locate(np.dstack(channels)).saturated


@pytest.mark.parametrize(
    ("shape", "radius"), [((32, 32), 3), ((1024, 1280), 3), ((480, 640), 180), ((40, 900), 9)]
)
def test_beams_and_frames_of_any_size(shape, radius):
    beam = Beam(shape[1] / 2 + 0.3, shape[0] / 2 - 0.4, radius, radius, speckle=0.03)
    spot = locate(render_frame(beam, shape=shape, sensor=Sensor(hot_pixels=3)))
    assert compute_error_px(spot, beam.x_px, beam.y_px) < 0.15


@pytest.mark.parametrize(
    "pattern", [lambda x, y: x * x, lambda x, y: (x * y) ** 2, lambda x, y: x * x + y * y]
)
def test_higher_order_mode_uses_centroid(pattern):
    spot = locate(render_mode(pattern))
    assert spot.centring == "centroid"
    assert compute_error_px(spot, 150.3, 110.6) < 0.3
    assert math.dist((spot.peak_x_px, spot.peak_y_px), (150.3, 110.6)) > 15


def test_asymmetric_reference_centre_survives_occlusion():
    def compute_asymmetric_pattern(x, y):
        return (1.5 + np.tanh(2 * x)) * (1 + 0.3 * np.sin(3 * y))

    reference = teach(render_mode(compute_asymmetric_pattern))
    expected = reference.spot.x_px + 40.4, reference.spot.y_px - 20.2
    frame = render_mode(compute_asymmetric_pattern, 190.7, 90.4, seed=1)
    frame[:, round(expected[0]) :] = 3
    spot = locate(frame, reference)
    assert (spot.centring, spot.complete) == ("taught", False)
    assert compute_error_px(spot, *expected) < 0.2


def test_reference_tolerates_small_size_change_only():
    reference = teach(render_frame(BEAM))
    wider = replace(BEAM, x_px=4, major_radius_px=34, minor_radius_px=24, peak=0.4)
    assert compute_error_px(locate(render_frame(wider, seed=1), reference), 4, BEAM.y_px) < 0.6
    other = replace(BEAM, major_radius_px=60, minor_radius_px=55)
    assert locate(render_frame(other), reference) == result.REFERENCE_MISMATCH


def test_teach_requires_complete_beam():
    with pytest.raises(BurnishError, match="of the beam is visible"):
        teach(render_frame(replace(BEAM, x_px=5)))
    with pytest.raises(BurnishError, match="No beam"):
        teach(render_frame(replace(BEAM, peak=0)))


def test_hu_moments_locates_complete_and_truncated_beams():
    reference = teach(render_frame(BEAM))
    whole = locate(render_frame(BEAM, seed=1), reference, "hu-moments")
    assert whole.complete
    assert compute_error_px(whole, BEAM.x_px, BEAM.y_px) < 0.4
    cut = locate(render_frame(replace(BEAM, x_px=2), seed=1), reference, "hu-moments")
    assert not cut.complete
    assert compute_error_px(cut, 2, BEAM.y_px) < 1.5  # A centroid is 10 px out.


@pytest.mark.accuracy
@pytest.mark.parametrize("case", ["empty", "glint", "twins"])
def test_network_rejects_distractors_and_twins(case):
    outputs = [locate(example(case, seed).frame, method="hu-moments") for seed in range(25)]
    assert sum(isinstance(output, Spot) for output in outputs) <= 1


@pytest.fixture(scope="module")
def reference():
    return teach(render_frame(BEAM))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    arrays(np.uint8, st.tuples(st.integers(1, 9), st.integers(1, 9))),
    st.sampled_from([2, 5, 13, 40]),
    st.sampled_from([cv2.INTER_NEAREST, cv2.INTER_CUBIC]),
    st.sampled_from(["auto", "hu-moments"]),
    st.booleans(),
)
def test_arbitrary_image_gives_refusal_or_finite_spot(
    reference, pattern, zoom, smoothing, method, taught
):
    image = cv2.resize(pattern, None, fx=zoom, fy=zoom, interpolation=smoothing)
    output = locate(image, reference if taught else None, method)
    if isinstance(output, Spot):
        assert all(math.isfinite(v) for v in vars(output).values() if not isinstance(v, str))


@pytest.fixture(scope="module")
def frames(data):
    return {path.stem: read_image(path) for path in sorted((data / "spot").glob("*.pgm"))}


@pytest.mark.accuracy
def test_real_beams_are_located(frames):
    for name, frame in frames.items():
        spot, despeckled = locate(frame), cv2.medianBlur(frame, 5)
        assert spot.complete, name
        assert despeckled[round(spot.peak_y_px), round(spot.peak_x_px)] > 0.85 * despeckled.max()


@pytest.mark.accuracy
def test_real_beam_centres_survive_truncation(frames):
    random, untaught, taught = np.random.default_rng(1), [], []
    for frame in (frame for name, frame in frames.items() if name.startswith("t-")):
        reference = teach(frame)
        for half, left, top in crop_halves(frame, reference.spot):
            centre = reference.spot.x_px - left, reference.spot.y_px - top
            spot = locate(half)
            untaught.append(compute_error_px(spot, *centre) if isinstance(spot, Spot) else math.inf)
            taught.append(compute_error_px(locate(add_noise(half, random), reference), *centre))
    assert np.median(untaught) < 2.7
    assert np.quantile(taught, 0.9) < 0.3


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_saturated_frame_is_refused_as_overexposed(dtype):
    assert locate(np.full((100, 100), np.iinfo(dtype).max, dtype)).reason_code == "overexposed"
