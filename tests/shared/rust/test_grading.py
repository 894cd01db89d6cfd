import cv2
import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from burnish.cleaning.looks import view_tile
from burnish.files.images import read_image
from burnish.reasons import ReasonCode
from burnish.rust.colour import downsample_image
from burnish.rust.grading import grade_rust
from tools.testbed.rust_images import (
    GAINS,
    RUSTS,
    STEEL,
    create_banded_image,
    estimate_calibration,
    grade_under_gains,
    scale_channels,
)
from tools.testbed.stations import make_calibration

GREY_SCALE = (62, 66, 64)
LAMPS = [(1, 1, 1), (0.75, 0.9, 1), (0.6, 0.8, 1), (1.2, 1, 0.85), (0.4, 0.47, 0.55)]


def create_matte_band_image(colour, fraction):
    """Steel with a band that has no grain."""
    image = create_banded_image(STEEL)
    band = image[:, : round(fraction * image.shape[1])]
    band[:] = np.clip(np.random.default_rng(1).normal(colour, 2, band.shape), 0, 255)
    return image


def apply_illuminant(image, lamp):
    return np.clip(image * np.array(lamp), 0, 255).astype(np.uint8)


@pytest.mark.parametrize("rust", RUSTS)
@pytest.mark.parametrize(("fraction", "grade"), [(0, "A"), (0.03, "B"), (0.25, "C"), (1, "D")])
def test_measures_rust_fraction_for_all_colours(rust, fraction, grade):
    result = grade_rust(create_banded_image(rust, fraction))
    assert result.grade == grade
    assert result.fraction == pytest.approx(fraction, abs=0.012)


@pytest.mark.parametrize("lamp", LAMPS)
def test_fraction_is_independent_of_illuminant(lamp):
    assert grade_rust(
        apply_illuminant(create_banded_image(RUSTS[1], 0.25), lamp)
    ).fraction == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("other", [(30, 30, 200), (30, 200, 230), (66, 166, 181), (90, 40, 100)])
def test_paint_and_brass_are_not_rust(other):
    assert grade_rust(create_banded_image(other, 0.3)).grade == "A"


def test_16_bit_matches_8_bit():
    image = create_banded_image(RUSTS[1], 0.25)
    deep = grade_rust(image.astype(np.uint16) * 257)
    assert deep.fraction == pytest.approx(grade_rust(image).fraction, abs=0.002)


@pytest.mark.parametrize(
    ("image", "reason"),
    [
        (create_banded_image(RUSTS[1], 0.5)[..., 1], "grey"),
        (create_banded_image(RUSTS[1], 0.5)[..., [1, 1, 1]], "grey"),
        (create_banded_image(RUSTS[1], 0.5) // 16, "dark"),
        (np.full((99, 99, 3), 255, np.uint8), "overexposed"),
        (np.full((99, 99, 3), STEEL, np.uint8), "blank"),
        (create_banded_image(RUSTS[1])[:8], "small"),
        (create_banded_image((80, 100, 130)), "rust or warm light"),
        (create_matte_band_image((255, 255, 255), 0.4), "Glare or black shadow hides 40%"),
        (create_matte_band_image((8, 9, 10), 0.4), "Glare or black shadow hides 40%"),
        (create_matte_band_image(GREY_SCALE, 0.15), "brownish or dull"),
        (create_matte_band_image(GREY_SCALE, 0.4), "brownish or dull"),
        (create_banded_image(RUSTS[1], 0.5).astype(np.uint16) * 16, "bit depth"),
        (create_matte_band_image(GREY_SCALE, 1), "brownish or dull"),
    ],
)
def test_refuses_unusable_image(image, reason):
    result = grade_rust(image)
    assert reason in result.refused and result.reason_code
    assert result.grade is result.fraction is result.low is result.high is None


@pytest.mark.parametrize(("colour", "fraction"), [(GREY_SCALE, 0.15), ((255, 255, 255), 0.04)])
def test_ambiguous_pixels_widen_interval(colour, fraction):
    result = view_tile(create_matte_band_image(colour, fraction)).rust
    assert result.fraction < 0.01 and result.high == pytest.approx(fraction, abs=0.02)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(1, 700), st.integers(1, 700), st.tuples(*[st.integers(0, 255)] * 3))
def test_result_is_ordered_interval_or_refusal(height, width, colour):
    result = grade_rust(create_banded_image(colour, 0.6, (height, width)))
    assert result.refused or 0 <= result.low <= result.fraction <= result.high <= 1


@pytest.mark.parametrize(
    "colour", [(45, 55, 130), (40, 60, 200), (35, 50, 110), (0, 20, 180), (45, 48, 85)]
)
def test_red_paint_is_excluded_from_lower_bound(colour):
    assert grade_rust(create_matte_band_image(colour, 0.3)).low < 0.01
    assert grade_rust(create_banded_image(colour, 0.3)).low < 0.01


@pytest.mark.parametrize("fraction", [0.03, 0.22, 1])
def test_rgb_array_requires_channel_order(fraction):
    image = create_banded_image(RUSTS[1], fraction)
    swapped = image[..., ::-1]
    assert grade_rust(swapped).reason_code == ReasonCode.CHANNEL_ORDER
    assert view_tile(swapped).rust.reason_code == ReasonCode.CHANNEL_ORDER
    assert grade_rust(swapped, channel_order="rgb") == grade_rust(image)
    assert view_tile(swapped, channel_order="rgb") == view_tile(image)


def test_accepts_a_path_a_pil_image_and_floats(tmp_path):
    image = create_banded_image(RUSTS[1], 0.25)
    cv2.imwrite(path := tmp_path / "rust.png", image)
    for value in path, PIL.Image.open(path), image / 255:
        assert grade_rust(value).fraction == pytest.approx(0.25, abs=0.012)
        assert view_tile(value).rust.grade == "C"


def test_calibration_resolves_ambiguous_colour():
    image = create_banded_image((80, 100, 130))
    white_lamp = make_calibration(gamma=0.45, grey_bgr=(0.46, 0.46, 0.46))
    warm_lamp = make_calibration(gamma=0.45, grey_bgr=(0.37, 0.46, 0.6))
    assert grade_rust(image).refused
    assert grade_rust(image, calibration=white_lamp).grade == "D"
    assert grade_rust(image, calibration=warm_lamp).grade == "A"


@pytest.fixture(scope="module")
def bare_metal(data):
    return [
        downsample_image(read_image(path))
        for path in sorted((data / "rust" / "bare-metal").iterdir())
    ]


@pytest.mark.accuracy
def test_real_bare_metal_grades_a_and_shows_no_heat_tint(bare_metal):
    assert [grade_rust(image).grade for image in bare_metal] == ["A"] * 7
    assert [view_tile(image).damaged for image in bare_metal] == [False] * 7


@pytest.mark.parametrize("lamp", [*LAMPS, (0.45, 0.7, 1)])
@pytest.mark.accuracy
def test_real_bare_metal_is_never_rusty_and_is_a_when_calibrated(bare_metal, lamp):
    images = [apply_illuminant(image, lamp) for image in bare_metal]
    assert {grade_rust(image).grade for image in images} <= {"A", "B", None}
    for index, image in enumerate(images):
        calibration = estimate_calibration(images[:index] + images[index + 1 :])
        assert grade_rust(image, calibration=calibration).grade == "A"
        assert view_tile(image, calibration=calibration).get_verdict(0.05) == "pass"


@pytest.mark.accuracy
def test_rust_that_fills_the_frame_is_never_a_or_b_under_any_light(data):
    cases = sorted((data.parent / "cases" / "rust").iterdir())
    closeups = sorted((data / "rust-beams" / "closeups").iterdir())
    images = [downsample_image(read_image(path)) for path in cases + closeups[::3]]
    assert set(grade_under_gains(images, gains=[(1, 1, 1), *GAINS])) <= {"C", "D", None}
    for lamp in (1, 1, 1), (1.1, 1, 0.85):
        calibration = make_calibration(gamma=0.45, grey_bgr=tuple(0.46 * np.array(lamp)))
        results = [grade_rust(scale_channels(i, lamp), calibration=calibration) for i in images]
        assert {rust.grade for rust in results} <= {"C", "D"}


@pytest.mark.accuracy
def test_real_rust_grades_c_untrained(data):
    images = [read_image(path) for path in (data / "rust" / "images").iterdir()]
    assert [grade_rust(image).grade for image in images] == ["C"] * 11


@pytest.mark.accuracy
def test_dull_rust_is_never_a_or_b_after_automatic_white_balance(data):
    image = read_image(data.parent / "cases" / "rust" / "beam-grey-brown.png")
    rng, grades = np.random.default_rng(0), set()
    for _ in range(40):
        height, width = (rng.uniform(0.3, 1) * np.array(image.shape[:2])).astype(int)
        top, left = rng.integers(np.subtract(image.shape[:2], (height, width)) + 1)
        crop = image[top : top + height, left : left + width]
        grades.add(grade_rust(apply_illuminant(crop, crop.mean() / crop.mean(axis=(0, 1)))).grade)
    assert grades <= {"C", "D", None}


@pytest.mark.accuracy
def test_defocused_bare_metal_is_never_c_or_d(data):
    image = read_image(data / "rust" / "bare-metal" / "B01.jpg")
    crops = [crop for band in np.array_split(image, 3) for crop in np.array_split(band, 3, axis=1)]
    grades = {grade_rust(cv2.GaussianBlur(crop, (0, 0), 3)).grade for crop in crops}
    assert grades <= {"A", "B", None}


def test_texture_model_refuses_white_balanced_rust(data):
    def find_no_rust(frame):
        return np.full(frame.small.shape[:2], -5.0)

    find_no_rust.uses_texture = True
    for name in "beam-bright.png", "beam-grey-brown.png":
        crop = read_image(data.parent / "cases" / "rust" / name)[100:, 100:]
        balanced = apply_illuminant(crop, 0.8 * crop.mean() / crop.mean(axis=(0, 1)))
        assert grade_rust(balanced, find_no_rust).refused


def test_high_includes_a_white_reference_that_may_be_rust(data):
    assert grade_rust(data.parent / "cases" / "rust" / "beam-yellow.png").high > 0.5


@pytest.mark.parametrize(
    ("fraction", "min_recall", "grade"), [(0.04, 1, "B"), (0.04, 0.6, None), (0.02, 0.6, "B")]
)
def test_upper_bound_is_divided_by_the_minimum_recall(fraction, min_recall, grade):
    def segment_band(frame):
        score = np.full(frame.small.shape[:2], -2.0)
        score[:, : round(fraction * score.shape[1])] = 2
        return score

    segment_band.min_recall = min_recall
    assert grade_rust(create_banded_image(STEEL), segment_band).grade == grade
