"""Each kernel against a slow, obvious version, and against other libraries."""

import math
import subprocess

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, optimize, special
from skimage.feature import graycomatrix, graycoprops

from burnish.texture import glcm
from burnish.texture.brisque import compute_brisque
from burnish.texture.cooccurrence import count_cooccurrences
from burnish.texture.extractor import prepare
from burnish.texture.tamura import compute_tamura
from tools.testbed import opencv_contrib, reference_texture
from tools.testbed.finishes import render_finish
from tools.testbed.skipping import skip_unless_ci

seeded = settings(derandomize=True, deadline=None, max_examples=15, database=None)


def make_read_only(image):
    """The extractor passes read-only images. A writeable one would compile each kernel again."""
    image.flags.writeable = False
    return image


@st.composite
def generate_images(draw, min_side, max_side):
    """Noise, blobs and saturated patches, in sizes that no vector width divides."""
    shape = draw(st.tuples(*[st.integers(min_side, max_side)] * 2))
    noise = np.random.default_rng(draw(st.integers(0, 1000))).standard_normal(shape)
    blobs = ndimage.gaussian_filter(noise, draw(st.sampled_from([0, 1, 4])))
    image = 128 + draw(st.sampled_from([10, 60, 200])) * blobs / blobs.std()
    return make_read_only(image.clip(0, 255).astype(np.uint8))


def compute_reference_coarseness(grey):
    def find_best_size(y, x):
        def compute_contrast(size):
            across, down = (
                grey[y - size // 2 : y + size // 2],
                grey[:, x - size // 2 : x + size // 2],
            )
            return max(
                abs(across[:, x : x + size].mean() - across[:, x - size : x].mean()),
                abs(down[y : y + size].mean() - down[y - size : y].mean()),
            )

        return max((2, 4, 8, 16, 32), key=compute_contrast)

    rows, columns = (range(32, side - 31) for side in grey.shape)
    return np.mean([find_best_size(y, x) for y in rows for x in columns])


@pytest.mark.accuracy
@seeded
@given(generate_images(64, 90))
def test_coarseness_matches_reference(grey):
    assert compute_tamura(grey)["tamura.coarseness"] == pytest.approx(
        compute_reference_coarseness(grey), abs=1e-12
    )


def test_coarseness_tolerates_int32_overflow():
    tile = np.random.default_rng(0).integers(240, 256, (64, 64), np.uint8)
    # Both hold whole periods of the tile inside their margins.
    small, large = (np.tile(tile, (count, count))[:-1, :-1] for count in (2, 50))
    assert large.sum(dtype=np.int64) > 2**31
    assert compute_tamura(large) == pytest.approx(compute_tamura(small))


def compute_reference_brisque(grey):
    def apply_blur(values):
        return ndimage.gaussian_filter(values, 7 / 6, radius=3, mode="nearest")

    def compute_ratio(shape):
        return special.gamma(2 / shape) ** 2 / special.gamma(1 / shape) / special.gamma(3 / shape)

    def fit(values):
        left, right = (
            np.sqrt(np.mean(side**2)) for side in (values[values < 0], values[values > 0])
        )
        g = left / right
        target_ratio = np.abs(values).mean() ** 2 / np.mean(values**2) * (g**3 + 1) * (g + 1)
        target_ratio = np.clip(
            target_ratio / (g**2 + 1) ** 2, compute_ratio(0.2), compute_ratio(10)
        )
        shape = optimize.brentq(lambda shape: compute_ratio(shape) - target_ratio, 0.1, 11)
        return [shape, (right - left) * np.sqrt(compute_ratio(shape)), left**2, right**2]

    pixels = grey.astype(float)
    excess = pixels - apply_blur(pixels)
    excess[np.abs(excess) < 1e-4] = 0
    normalised = excess / (np.sqrt(np.abs(apply_blur(pixels**2) - apply_blur(pixels) ** 2)) + 1)
    shape, _, left, right = fit(normalised)
    features = [shape, (left + right) / 2]
    for down, across in ((0, 1), (1, 0), (1, 1), (-1, 1)):
        features += fit(normalised * ndimage.shift(normalised, (-down, -across), order=0))
    return features


@seeded
@given(generate_images(64, 150))
def test_brisque_matches_reference(grey):
    assert list(compute_brisque(grey).values()) == pytest.approx(
        compute_reference_brisque(grey), rel=3e-3, abs=1e-4
    )


@pytest.mark.integration
def test_brisque_equals_opencv_contrib():
    try:
        opencv_contrib.ensure_interpreter()
    except subprocess.CalledProcessError:
        skip_unless_ci("cannot install opencv-contrib")
    grey = make_read_only(render_finish("turned", 0, (300, 401)))
    expected, _ = opencv_contrib.compute_contrib_brisque(grey)
    # OpenCV finds each shape in steps of 0.001.
    assert list(compute_brisque(grey).values()) == pytest.approx(expected[:18], abs=1e-3)


def count_reference_cooccurrences(grey, taps):
    counts, (height, width) = np.zeros((16, 16), int), grey.shape
    for y, x in np.ndindex(grey.shape):
        if all(0 <= y + down < height and 0 <= x + right < width for down, right, _ in taps):
            value = sum(int(grey[y + down, x + right]) * weight for down, right, weight in taps)
            counts[grey[y, x] // 16, math.floor(value / 256 + 0.5) // 16] += 1
    return counts


@seeded
@given(generate_images(3, 40), st.integers(0, 23), st.integers(1, 7))
def test_cooccurrences_match_reference(grey, first, count):
    neighbours = glcm.list_neighbours(enhanced=True)[first : first + count]
    expected = [count_reference_cooccurrences(grey, taps) for taps in neighbours]
    assert np.array_equal(count_cooccurrences(grey, neighbours), expected)


def test_neighbour_weights_match_equations():
    right, shallow, diagonal, _, down, _, antidiagonal, _ = glcm.list_neighbours(enhanced=True)[:8]
    assert (right, down) == ([(0, 3, 256)], [(3, 0, 256)])
    # 3 cos 45 is 2.121, so the nearer pixel weighs 0.879.
    assert diagonal == [(2, 2, 225), (3, 3, 31)]
    assert antidiagonal == [(2, -2, 225), (3, -3, 31)]
    corners = [(1, 2), (1, 3), (2, 2), (2, 3)]
    inverse_distances = np.array([1 / math.dist(corner, (1.148, 2.772)) for corner in corners])
    assert [tap[:2] for tap in shallow] == corners
    assert [tap[2] / 256 for tap in shallow] == pytest.approx(
        inverse_distances / inverse_distances.sum(), abs=0.005
    )


@seeded
@given(generate_images(64, 150))
def test_the_plain_glcm_equals_scikit_image(grey):
    actual = glcm.compute_directional_statistics(grey, enhanced=False)
    for index, distance in enumerate(glcm.DISTANCES_PX):
        for direction in range(4):
            distance_px = distance * math.sqrt(2) ** (direction % 2)
            matrix = graycomatrix(grey // 16, [distance_px], [direction * np.pi / 4], 16)
            names = "ASM", "contrast", "correlation", "entropy"
            expected = [graycoprops(matrix, name).item() for name in names]
            assert actual[:, index, direction] == pytest.approx(expected)


def test_summaries_are_vector_sums_means_and_variances():
    grey = make_read_only(render_finish("ground", 0))
    for enhanced, sums, moments in (
        (True, glcm.compute_eglcm(grey), glcm.compute_eglcm_moments(grey)),
        (False, glcm.compute_glcm(grey), glcm.compute_glcm_moments(grey)),
    ):
        group = "eglcm" if enhanced else "glcm"
        contrast = glcm.compute_directional_statistics(grey, enhanced=enhanced)[1, 1]
        angles = np.radians(np.arange(0, 180, 22.5 if enhanced else 45))
        length = math.hypot(contrast @ np.cos(angles), contrast @ np.sin(angles))
        assert (len(sums), len(moments)) == (12, 24)
        assert sums[f"{group}.contrast_6px"] == pytest.approx(length)
        assert moments[f"{group}_moments.contrast_mean_6px"] == pytest.approx(contrast.mean())
        assert moments[f"{group}_moments.contrast_variance_6px"] == pytest.approx(contrast.var())


def test_enhanced_glcm_is_more_isotropic():
    noise = cv2.GaussianBlur(np.random.default_rng(0).standard_normal((400, 400)), (0, 0), 3)
    grey = make_read_only((128 + 40 * noise / noise.std()).clip(0, 255).astype(np.uint8))
    enhanced = glcm.compute_eglcm_moments(grey)["eglcm_moments.contrast_variance_3px"]
    assert enhanced < glcm.compute_glcm_moments(grey)["glcm_moments.contrast_variance_3px"] / 10


def test_benchmark_peer_matches_extractor():
    grey = render_finish("turned", 1, (200, 260))
    assert reference_texture.compute_handcrafted(grey) == pytest.approx(
        list(prepare()(grey).values()), rel=2e-3
    )


@pytest.mark.parametrize("shape", [(700, 31), (11, 9001)])
@pytest.mark.accuracy
def test_cooccurrences_span_row_bands(shape):
    grey = make_read_only(np.random.default_rng(0).integers(0, 256, shape, np.uint8))
    neighbours = glcm.list_neighbours(enhanced=True)[-3:]
    expected = [count_reference_cooccurrences(grey, taps) for taps in neighbours]
    assert np.array_equal(count_cooccurrences(grey, neighbours), expected)
