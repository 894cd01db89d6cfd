from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from burnish.calibration.measurement import calibrate_station, check_station
from burnish.calibration.pattern import MARKER_IDS, select_pitch
from burnish.calibration.printing import plan_target
from burnish.errors import BurnishError
from burnish.reasons import ReasonCode
from burnish.sim.surface import specimen
from tools.testbed.stations import SyntheticCamera

CAMERA = SyntheticCamera((400, 300), mm_per_px=0.07, gamma=0.6, light_bgr=(0.8, 1, 1.1))
NOISY_CAMERA = replace(CAMERA, noise=0.008)
GREY_CAMERA = replace(CAMERA, light_bgr=None, gamma=1.0)


@cache
def capture_references(camera, **placement):
    random = np.random.default_rng(0)
    return camera.capture_card(random), camera.capture_target(random, **placement)


@pytest.fixture(scope="module")
def calibration():
    return calibrate_station(*capture_references(CAMERA))


@pytest.mark.accuracy
@pytest.mark.parametrize(
    ("changes", "placement"),
    [
        ({}, {"rotation_deg": 0}),
        ({"distortion": 0.05, "falloff": 0.25}, {"tilt_deg": 10}),
        ({"gamma": None, "jpeg_quality": 85}, {"rotation_deg": 45}),
        ({"gamma": 1.0, "light_bgr": None, "dtype": np.uint16, "noise": 0.03}, {}),
        ({"size_px": (300, 420), "blur_px": 1.6}, {}),
    ],
)
def test_every_quantity_is_measured(changes, placement):
    camera = replace(CAMERA, **changes)
    measured = calibrate_station(*capture_references(camera, **placement))
    blue, _, red = camera.light_bgr or (1, 1, 1)
    assert (measured.size_px, measured.colour) == (camera.size_px, bool(camera.light_bgr))
    assert measured.mm_per_px == pytest.approx(camera.mm_per_px, rel=0.004)
    assert measured.gamma == pytest.approx(camera.gamma or 1 / 2.2, rel=0.03)
    assert measured.exposure == pytest.approx(camera.exposure, rel=0.02)
    assert measured.white_balance == pytest.approx((blue, red), rel=0.025)
    assert measured.blur_px == pytest.approx(camera.blur_px, rel=0.06)
    assert measured.sharpening < 0.01
    error = measured.interpolate_gain(camera.size_px) / camera.compute_gain() - 1
    assert np.abs(error).mean() < 0.015


def test_mirrored_image_and_a_scaled_print_are_measured():
    card, target = (cv2.flip(image, 1) for image in capture_references(CAMERA))
    measured = calibrate_station(card, target, print_scale=0.97)
    assert measured.mm_per_px == pytest.approx(0.97 * CAMERA.mm_per_px, rel=0.003)
    assert check_station(measured, target).failure is None


@pytest.mark.accuracy
@pytest.mark.parametrize("seed", range(1, 4))
def test_unchanged_station_passes_at_any_placement(calibration, seed):
    target = CAMERA.capture_target(np.random.default_rng(seed), tilt_deg=5)
    assert check_station(calibration, target).failure is None


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"mm_per_px": 0.07 / 1.03}, {"mm_per_px"}),
        ({"mm_per_px": 0.07 * 1.03}, {"mm_per_px"}),
        ({"gamma": 0.66}, {"gamma"}),
        ({"exposure": 0.68}, {"exposure"}),
        ({"light_bgr": (0.74, 1, 1.1)}, {"white_balance"}),
        ({"falloff": 0.18}, {"flat_field"}),
        ({"blur_px": 1.3}, {"blur_px"}),
        ({"sharpening": 0.8}, {"sharpening", "blur_px", "noise"}),
    ],
)
def test_check_names_only_the_quantity_that_changed(calibration, changes, expected):
    target = replace(CAMERA, **changes).capture_target(np.random.default_rng(1))
    result = check_station(calibration, target)
    assert result.failure.code == ReasonCode.STATION_CHECK_FAILED
    assert {change.quantity for change in result.changes if change.exceeds_limit} == expected


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"size_px": (440, 300)}, "440x300"),
        ({"light_bgr": None}, "grey"),
        ({"pitch_mm": 8.0, "mm_per_px": 0.14}, "same print"),
        ({"blur_px": 8}, "focus"),
        ({"exposure": 0}, "light"),
    ],
)
def test_another_format_or_an_unreadable_target_fails_the_check(calibration, changes, cause):
    target = replace(CAMERA, **changes).capture_target(np.random.default_rng(1))
    assert cause in check_station(calibration, target).failure.message


def mask_columns(image, count, level):
    covered = image.copy()
    covered[:, :count] = level
    return covered


def scale_levels(image, factor):
    return cv2.convertScaleAbs(image, alpha=factor)


@pytest.mark.parametrize(
    ("corrupt", "code", "cause"),
    [
        (lambda card, target: (target, card), "reference_not_found", "swapped"),
        (lambda card, target: (card, card), "reference_not_found", "grey card"),
        (lambda _, target: (specimen(0, (300, 400)).image, target), "reference_not_found", "unif"),
        (lambda card, _: (card, specimen(0, (300, 400)).image), "reference_not_found", "No target"),
        (
            lambda card, target: (card, mask_columns(target, 70, 150)),
            "reference_not_found",
            "fill",
        ),
        (lambda card, target: (card, mask_columns(target, 70, 12)), "reference_not_found", "fill"),
        (lambda card, target: (mask_columns(card, 30, 50), target), "reference_not_found", "ill"),
        (lambda card, target: (card, scale_levels(target, 1.5)), "overexposed", "target"),
        (lambda card, target: (scale_levels(card, 9), target), "overexposed", "card"),
        (lambda card, target: (card, cv2.subtract(target, 14)), "underexposed", "ink"),
        (lambda card, target: (0 * card, target), "underexposed", "card"),
        (lambda card, target: (scale_levels(card, 3.5), target), "calibration_mismatch", "automat"),
        (lambda card, target: (card[:200], target), "image_size", "same camera"),
        (lambda card, target: (card[:20], target), "image_size", "120 px"),
        (lambda card, target: (card, 16 * target.astype(np.uint16)), "bit_depth", "--bit-depth"),
        (lambda card, target: (card / 255, target), "invalid_input", "float64"),
    ],
)
def test_unusable_reference_is_refused_with_its_cause(corrupt, code, cause):
    with pytest.raises(BurnishError, match=cause) as raised:
        calibrate_station(*corrupt(*capture_references(GREY_CAMERA)))
    assert raised.value.code == code


def test_every_field_of_view_gets_a_target_that_covers_it():
    for width_mm in np.geomspace(2.5, 900, 40):
        layout = plan_target((width_mm, 0.75 * width_mm))
        assert 4.99 <= width_mm / layout.pitch_mm <= 15
        assert layout.pattern_mm[0] > width_mm and layout.pattern_mm[1] > 0.75 * width_mm
    assert select_pitch((2.5, 1.9)) == min(MARKER_IDS)
    for field_mm in (2, 1.5), (2000, 1500):
        with pytest.raises(BurnishError, match="field of view"):
            plan_target(field_mm)


def apply_side_blur(image):
    weights = np.clip((np.abs(np.arange(400) - 200) - 70) / 40, 0, 1)[:, None]
    return np.rint(image + weights * (cv2.GaussianBlur(image, (0, 0), 2) - image.astype(float)))


def add_shadow(image):
    y, x = np.indices(image.shape[:2])[..., None]
    return np.rint(image * (1 - 0.14 * np.exp(-((x - 280) ** 2 + (y - 190) ** 2) / 1800)) ** 0.6)


@pytest.fixture(scope="module")
def noisy_calibration():
    return calibrate_station(*capture_references(NOISY_CAMERA))


@pytest.mark.parametrize(
    ("changes", "tilt_deg", "disturb", "cause"),
    [
        ({}, 15, np.asarray, "foreshortening"),
        ({"noise": 0.02}, 0, np.asarray, "noise"),
        ({}, 0, lambda image: cv2.medianBlur(image, 5), "noise"),
        ({}, 0, apply_side_blur, "outer_blur_px"),
        ({}, 0, add_shadow, "shadow"),
    ],
)
def test_off_centre_change_fails_the_check(noisy_calibration, changes, tilt_deg, disturb, cause):
    random = np.random.default_rng(1)
    target = replace(NOISY_CAMERA, **changes).capture_target(random, tilt_deg=tilt_deg)
    assert (
        cause in check_station(noisy_calibration, disturb(target).astype(np.uint8)).failure.message
    )


def test_field_below_minimum_is_refused():
    with pytest.raises(BurnishError, match="--grid-pitch-mm") as raised:
        plan_target((1.2, 0.9))
    assert raised.value.code == ReasonCode.OUT_OF_RANGE
    target = replace(CAMERA, pitch_mm=0.5, mm_per_px=0.001).capture_target(np.random.default_rng(0))
    with pytest.raises(BurnishError, match=r"under 2\.5 mm"):
        calibrate_station(capture_references(CAMERA)[0], target)
