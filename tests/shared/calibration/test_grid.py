from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from burnish.calibration.measurement import calibrate_station, check_station
from burnish.calibration.pattern import DotShape
from burnish.errors import BurnishError
from burnish.sim.surface import specimen
from tools.testbed.stations import SyntheticCamera

PITCH_MM = 0.125
MICROSCOPE = SyntheticCamera(
    (400, 300), 0.002, PITCH_MM, 0.6, paper=0.6, ink=0.08, grid=DotShape(0.25, is_round=True)
)


@cache
def capture_references(camera):
    random = np.random.default_rng(0)
    return {
        "card": camera.capture_card(random),
        "white": camera.capture_card(random, 0.85),
        "target": camera.capture_target(random),
        "grid_pitch_mm": PITCH_MM,
    }


@pytest.fixture(scope="module")
def calibration():
    return calibrate_station(**capture_references(MICROSCOPE))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"grid": DotShape(0.25, is_round=True, is_bright=True), "light_bgr": (0.8, 1, 1.1)},
        {"grid": DotShape(0.38), "distortion": 0.02, "gamma": 1.0},
        {"grid": DotShape(0.38, is_bright=True), "dtype": np.uint16},
    ],
    ids=["dark dots", "bright dots", "bright lines", "dark lines"],
)
def test_grid_calibrates_a_field_of_under_a_millimetre(changes):
    camera = replace(MICROSCOPE, **changes)
    measured = calibrate_station(**capture_references(camera))
    assert measured.mm_per_px == pytest.approx(camera.mm_per_px, rel=0.004)
    assert measured.gamma == pytest.approx(camera.gamma, rel=0.02)
    assert measured.exposure == pytest.approx(camera.exposure, rel=0.02)
    assert measured.blur_px == pytest.approx(camera.blur_px, rel=0.08)
    assert check_station(measured, camera.capture_target(np.random.default_rng(1))).failure is None


@pytest.mark.parametrize(
    ("changes", "quantity"),
    [
        ({"mm_per_px": 0.00206}, "mm_per_px"),
        ({"mm_per_px": 0.004}, "mm_per_px"),
        ({"mm_per_px": 0.004, "pitch_mm": 0.25, "grid": DotShape(0.2, is_round=True)}, "same grid"),
        ({"gamma": 0.7}, "gamma"),
        ({"exposure": 0.68}, "exposure"),
        ({"blur_px": 1.3}, "blur_px"),
        ({"falloff": 0.2}, "flat_field"),
    ],
)
def test_check_on_a_grid_names_the_change(calibration, changes, quantity):
    target = replace(MICROSCOPE, **changes).capture_target(np.random.default_rng(2))
    assert quantity in check_station(calibration, target).failure.message


def test_dust_does_not_hide_the_grid(calibration):
    random = np.random.default_rng(3)
    target = MICROSCOPE.capture_target(random)
    for centre in random.integers(0, 300, (5, 2)):
        cv2.circle(target, centre.tolist(), 1, 40, -1)
    assert check_station(calibration, target).measured.mm_per_px == pytest.approx(0.002, rel=0.004)


def create_checkerboard():
    board = 40 + 120 * ((np.indices((300, 400)) // 40).sum(0) % 2)
    return cv2.GaussianBlur(board.astype(np.uint8), (0, 0), 1)


@pytest.mark.parametrize(
    "create_image",
    [
        create_checkerboard,
        lambda: np.tile(np.repeat(np.uint8([40, 160]), 20), (300, 10)),
        lambda: specimen(0, (300, 400)).image,
        lambda: capture_references(MICROSCOPE)["card"],
        lambda: replace(MICROSCOPE, grid=None, pitch_mm=4.0, mm_per_px=0.07).capture_target(
            np.random.default_rng(0)
        ),
    ],
    ids=["checkerboard", "ruling", "part", "card", "print"],
)
def test_other_images_are_no_grid(create_image):
    with pytest.raises(BurnishError) as raised:
        calibrate_station(**capture_references(MICROSCOPE) | {"target": create_image()})
    assert raised.value.code == "reference_not_found"


def test_swapped_cards_and_missing_arguments_are_refused():
    references = capture_references(MICROSCOPE)
    with pytest.raises(BurnishError, match="no tone curve"):
        calibrate_station(**references | {"card": references["white"], "white": references["card"]})
    with pytest.raises(BurnishError, match="grid_pitch_mm and white must be given together"):
        calibrate_station(**references | {"white": None})
    with pytest.raises(BurnishError, match="--grid-pitch-mm"):
        calibrate_station(references["card"], references["target"])
