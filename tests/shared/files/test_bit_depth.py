"""The bit depth comes from the file or a setting, never from the pixel values."""

import cv2
import numpy as np
import pytest

from burnish.devices.folder_camera import FolderSettings
from burnish.errors import BurnishError
from burnish.files.images import (
    check_bit_depth,
    decode_image,
    eight_bit,
    full_scale,
    read_image,
    use_bit_depth,
)
from burnish.reasons import ReasonCode

GREY = np.random.default_rng(0).integers(0, 250, (40, 56), np.uint8)
TWELVE_BIT = GREY.astype(np.uint16) << 4


def encode_image(image, suffix=".png"):
    return cv2.imencode(suffix, image)[1].tobytes()


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pgm"])
@pytest.mark.parametrize("peak", [255, 1023, 4000, 4095, 4200, 16383, 65535])
def test_scale_does_not_depend_on_the_values(suffix, peak):
    image = np.minimum(GREY.astype(np.uint16) * 263, peak)
    np.testing.assert_array_equal(decode_image(encode_image(image, suffix)), image)
    np.testing.assert_array_equal(full_scale(image), image)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pgm"])
@pytest.mark.parametrize("bit_depth", [8, 10, 12, 14, 16])
def test_setting_scales_a_16_bit_file(suffix, bit_depth):
    encoded = encode_image(GREY.astype(np.uint16) << bit_depth - 8, suffix)
    np.testing.assert_array_equal(eight_bit(decode_image(encoded, bit_depth=bit_depth)), GREY)


def test_depth_in_the_file_overrides_the_setting():
    for encoded in encode_image(GREY), b"P5 56 40 4095\n" + TWELVE_BIT.astype(">u2").tobytes():
        np.testing.assert_array_equal(eight_bit(decode_image(encoded, bit_depth=10)), GREY)


def test_value_above_the_depth_is_an_error():
    with pytest.raises(BurnishError, match="3984, but a bit depth of 10 allows") as raised:
        decode_image(encode_image(TWELVE_BIT), bit_depth=10)
    assert raised.value.code == ReasonCode.BIT_DEPTH
    with pytest.raises(BurnishError, match="3984, but the file's header allows at most 1023"):
        decode_image(b"P5 56 40 1023\n" + TWELVE_BIT.astype(">u2").tobytes())


def test_default_applies_only_within_its_block(tmp_path):
    cv2.imwrite(path := tmp_path / "frame.png", TWELVE_BIT)
    with use_bit_depth(12):
        np.testing.assert_array_equal(eight_bit(read_image(path)), GREY)
    np.testing.assert_array_equal(read_image(path), TWELVE_BIT)


def test_unscaled_data_is_reported():
    clipped_14_bit = np.minimum(TWELVE_BIT * 5, 16383)
    for image in TWELVE_BIT, TWELVE_BIT >> 2, clipped_14_bit:
        assert check_bit_depth(image).code == ReasonCode.BIT_DEPTH
    for image in GREY, TWELVE_BIT * 2, full_scale(TWELVE_BIT, 12), TWELVE_BIT * 0:
        assert check_bit_depth(image) is None


def test_camera_applies_its_depth_to_every_frame(tmp_path):
    for index, image in enumerate([TWELVE_BIT, TWELVE_BIT >> 4, TWELVE_BIT << 1]):
        cv2.imwrite(tmp_path / f"{index}.png", image)
    camera = FolderSettings(kind="folder", folder=tmp_path, play="once", bit_depth=12).open()
    np.testing.assert_array_equal(eight_bit(camera.next().pixels), GREY)
    np.testing.assert_array_equal(eight_bit(camera.next().pixels), GREY >> 4)
    rejected = camera.next()
    assert (rejected.pixels, rejected.reason_code) == (None, ReasonCode.BIT_DEPTH)
