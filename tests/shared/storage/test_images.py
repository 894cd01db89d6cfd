"""The image store."""

import tracemalloc

import cv2
import numpy as np
import pytest

from burnish.errors import BurnishError
from burnish.storage import images
from burnish.storage.images import ImageStore, find_stored_array, read_stored_array

SPECIAL_TEXT = '<script>"; DROP, =1+1 \\'


@pytest.mark.parametrize(
    "array",
    [np.arange(60, dtype=np.uint8).reshape(4, 5, 3), np.eye(4, dtype=np.uint16), np.eye(3) / 7],
)
def test_arrays_round_trip_exactly(tmp_path, array):
    ImageStore(tmp_path, 1).store_array(f"../{SPECIAL_TEXT}", array, passed=True)
    loaded = read_stored_array(find_stored_array(tmp_path, f"../{SPECIAL_TEXT}"))
    np.testing.assert_array_equal(loaded, array, strict=True)


def test_colour_image_is_standard_tiff_and_written_in_strips(tmp_path):
    image = np.random.default_rng(0).integers(0, 2**16, (1001, 703, 3), np.uint16)
    tracemalloc.start()
    ImageStore(tmp_path, 10).store_array("in", image, passed=True)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    path = find_stored_array(tmp_path, "in")
    assert peak_bytes < image.nbytes / 2
    for loaded in (read_stored_array(path), cv2.imread(path, cv2.IMREAD_UNCHANGED)):
        np.testing.assert_array_equal(loaded, image, strict=True)


@pytest.mark.parametrize("length", [0, 6, 8, 100, 5000])
def test_corrupt_image_error_names_file(tmp_path, length):
    ImageStore(tmp_path, 1).store_array("in", np.eye(100, dtype=np.uint8), passed=True)
    path = find_stored_array(tmp_path, "in")
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(BurnishError, match=path.name):
        read_stored_array(path)


def test_quota_prunes_passed_images_first_after_restart(tmp_path):
    for name in ("failed", "passed 1", "passed 2", "passed 3"):
        store = ImageStore(tmp_path, quota_mb=0.035)
        store.store_array(name, np.zeros((100, 100), np.uint8), passed=name != "failed")
    is_stored = [
        bool(find_stored_array(tmp_path, name)) for name in ("failed", "passed 1", "passed 3")
    ]
    assert is_stored == [True, False, True]


def test_file_count_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_FILE_COUNT", 3)
    store = ImageStore(tmp_path, quota_mb=1000)
    for number in range(10):
        store.store_array(str(number), np.eye(2), passed=True)
    assert len(list(tmp_path.rglob("*.npy"))) == 3


def test_path_found_before_a_promotion_is_readable(tmp_path):
    (store := ImageStore(tmp_path, 1)).store_array("in", np.eye(2), passed=True)
    path = find_stored_array(tmp_path, "in")
    store.promote_array("in", "other")
    assert not path.exists() and np.array_equal(read_stored_array(path), np.eye(2))
