"""`convert_image` converts what Python callers pass, or names the expected type."""

import numpy as np
import pandas as pd
import PIL.Image
import pytest

from burnish.errors import BurnishError
from burnish.files.images import convert_image, eight_bit

RGB = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
BGR = np.ascontiguousarray(RGB[..., ::-1])
GREY = RGB[..., 0].copy()


@pytest.mark.parametrize("image", [BGR, GREY, GREY.astype(np.uint16), BGR[::2, ::2]])
def test_valid_array_is_not_copied(image):
    assert convert_image(image) is image


@pytest.mark.parametrize(
    ("value", "channel_order", "expected"),
    [
        (RGB, "rgb", BGR),
        (RGB / 255, "rgb", BGR),
        ((BGR / 255).astype(np.float32), "bgr", BGR),
        (np.dstack([RGB, GREY]), "rgb", BGR),
        (np.dstack([BGR, GREY]), "bgr", BGR),
        (GREY[..., None], "rgb", GREY),
        (np.dstack([GREY, RGB[..., 1]]), "bgr", GREY),
        (GREY > 99, "bgr", (GREY > 99) * 255),
        ((GREY.astype(np.uint16) << 8).astype(">u2"), "bgr", GREY),
        (PIL.Image.fromarray(GREY.astype(np.uint16) << 8), "bgr", GREY),
        (PIL.Image.fromarray((GREY / 255).astype(np.float32)), "bgr", GREY),
        (PIL.Image.fromarray(GREY > 99), "bgr", (GREY > 99) * 255),
        (PIL.Image.fromarray(RGB), "rgb", BGR),
        *(
            (PIL.Image.fromarray(RGB).convert(mode), "bgr", BGR)
            for mode in ("RGB", "RGBA", "RGBX", "CMYK")
        ),
        *(
            (PIL.Image.fromarray(GREY).convert(mode), "bgr", GREY)
            for mode in ("L", "LA", "P", "PA")
        ),
    ],
)
def test_value_is_converted(value, channel_order, expected):
    image = convert_image(value, channel_order)
    assert image.dtype in (np.uint8, np.uint16)
    np.testing.assert_array_equal(eight_bit(image), expected)


def test_path_and_pil_image_apply_the_same_orientation(tmp_path):
    exif = PIL.Image.Exif()
    exif[274] = 6
    path = tmp_path / "rotated.png"
    PIL.Image.fromarray(RGB).save(path, exif=exif)
    with PIL.Image.open(path) as opened:
        for value in (path, str(path), opened):
            np.testing.assert_array_equal(convert_image(value, "rgb"), np.rot90(BGR, -1))
        assert opened.size == (8, 6)


@pytest.mark.parametrize(
    ("value", "received"),
    [
        (GREY.astype(float), "values from"),
        (GREY / 255 - 0.5, "values from -0"),
        (np.where(GREY > 99, np.nan, 0.5), "NaN"),
        (GREY.astype(np.int64), "int64"),
        (GREY.astype(complex), "complex128"),
        (PIL.Image.fromarray(GREY).convert("I"), "int32"),
        (np.zeros((0, 8), np.uint8), r"shape \(0, 8\)"),
        (RGB.transpose(2, 0, 1), r"shape \(3, 6, 8\)"),
        (RGB[None], r"shape \(1, 6, 8, 3\)"),
        (GREY.ravel(), r"shape \(48,\)"),
        (GREY.tolist(), "list"),
        (pd.DataFrame(GREY), "DataFrame"),
        (None, "NoneType"),
    ],
)
def test_error_names_expected_and_received(value, received):
    with pytest.raises(BurnishError, match=f"expected .* but received {received}"):
        convert_image(value)


def test_unknown_channel_order_is_rejected():
    with pytest.raises(BurnishError, match="channel_order: expected"):
        convert_image(RGB, "RGBA")
