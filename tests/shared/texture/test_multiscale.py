import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage.feature import graycomatrix, graycoprops

from burnish.sim.surface import compute_true_ra, generate_height_map, specimen
from burnish.texture.multiscale import compute_multiscale, compute_tile_features
from burnish.texture.pairs import LEVELS, compute_pair_features, compute_sparse_pair_features


def compute_texture_features(image):
    features = compute_multiscale(image) | compute_pair_features(image)
    return {name: value for name, value in features.items() if not name.startswith("picture.")}


def test_simulated_surface_has_requested_ra_and_is_seeded():
    assert compute_true_ra(
        generate_height_map((100, 130), 2.5, np.random.default_rng(0))
    ) == pytest.approx(2.5)
    assert np.array_equal(specimen(3, (96, 96)).image, specimen(3, (96, 96)).image)
    assert not np.array_equal(specimen(3, (96, 96)).image, specimen(4, (96, 96)).image)


def test_slope_and_curvature_match_plain_filtering():
    image = specimen(0, (202, 242)).image
    level, inside = image.astype(float), np.s_[1:-1, 1:-1]
    scharr = np.outer([3, 10, 3], [-1, 0, 1]) / 32
    slope = np.hypot(ndimage.correlate(level, scharr), ndimage.correlate(level, scharr.T))
    curvature = np.abs(ndimage.correlate(level, np.array([[1, 4, 1], [4, -20, 4], [1, 4, 1]]) / 6))
    features = compute_multiscale(image)
    for name, values in [("slope", slope), ("curvature", curvature)]:
        expected = np.log(values[inside].mean() / level[inside].mean())
        assert features[f"multiscale.{name}_1px"] == pytest.approx(expected, abs=1e-3)


def test_pairs_match_scikit_image():
    image = specimen(1, (400, 400), 4).image
    levels = np.minimum(image * float(LEVELS) / (2 * np.median(image)), LEVELS - 1)
    angles = np.arange(4) * np.pi / 4
    matrices = graycomatrix(levels.astype(np.uint8), [7], angles, LEVELS, True, True)
    for name, skimage_name in [("contrast",) * 2, ("energy", "ASM"), ("entropy",) * 2]:
        expected = graycoprops(matrices, skimage_name).mean()
        assert compute_pair_features(image)[f"pairs.{name}_7px"] == pytest.approx(
            expected, rel=0.06
        )


@pytest.mark.parametrize(
    ("shape", "tolerance"), [((64, 64), 0), ((240, 320), 0), ((480, 640), 0), ((960, 1280), 0.02)]
)
def test_sparse_pairs_estimate_the_dense_ones(shape, tolerance):
    image = specimen(5, shape, 3).image
    dense, sparse = compute_pair_features(image), compute_sparse_pair_features(image)
    assert list(sparse) == [f"sparse_{name}" for name in dense]
    assert (list(sparse.values()) == list(dense.values())) == (not tolerance)
    for name in dense.keys() - {name for name in dense if "_lay_" in name}:
        assert sparse[f"sparse_{name}"] == pytest.approx(dense[name], tolerance, tolerance / 2)


def test_features_are_exposure_invariant():
    dim = specimen(2, ra_um=3).image // 2
    assert compute_multiscale(2 * dim)["multiscale.slope_1px"] == pytest.approx(
        compute_multiscale(dim)["multiscale.slope_1px"], abs=1e-3
    )
    assert compute_texture_features(2 * dim) == pytest.approx(
        compute_texture_features(dim), rel=0.1, abs=0.05
    )


def test_features_are_transpose_invariant():
    image = specimen(2).image
    mirrored = compute_texture_features(np.ascontiguousarray(image.T))
    assert mirrored == pytest.approx(compute_texture_features(image), rel=0.1, abs=0.02)


def test_tiles_are_numbered_row_by_row():
    image = np.full((256, 256), 100, np.uint8)
    image[8:56, 200:248] = specimen(0, (48, 48), 5).image
    assert np.argmax([compute_tile_features(image)[f"tiles.{n}.slope_2px"] for n in range(16)]) == 3


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(64, 400), st.integers(64, 400), st.integers(0, 255), st.integers(0, 255))
def test_features_are_finite(height, width, first_level, second_level):
    low, high = sorted([first_level, second_level])
    image = np.random.default_rng(0).integers(low, high + 1, (height, width), np.uint8)
    assert np.isfinite(
        list(
            (
                compute_multiscale(image)
                | compute_tile_features(image)
                | compute_pair_features(image)
            ).values()
        )
    ).all()


def test_line_scan_strip_has_finite_features():
    strip = cv2.repeat(specimen(0, (64, 1000)).image, 1, 400)
    assert np.isfinite(list(compute_texture_features(strip).values())).all()
