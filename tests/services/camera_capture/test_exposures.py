import numpy as np
import pytest

from burnish.devices.camera import Picture
from burnish_services.camera_capture.exposures import combine_exposures


@pytest.mark.parametrize("count", [3, 5, 7, 9])
def test_exposures_are_combined_by_median(count):
    frames = np.random.default_rng(count).integers(0, 2**16, (count, 8, 6), np.uint16)
    combined = combine_exposures([Picture(frame) for frame in frames]).pixels
    assert combined.dtype == np.uint16
    assert np.array_equal(combined, np.median(frames, axis=0))


def test_unreadable_exposure_makes_image_unreadable():
    frame = Picture(np.zeros((8, 6), np.uint8))
    assert combine_exposures([frame, Picture(None, "truncated"), frame]).unreadable == "truncated"
