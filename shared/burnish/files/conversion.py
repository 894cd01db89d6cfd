"""Conversion of arrays and PIL images to 8-bit or 16-bit greyscale or BGR arrays."""

import struct
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from numpy.typing import NDArray

from burnish.errors import BurnishError

if TYPE_CHECKING:
    import PIL.Image

# Resampling and colour conversions overshoot 0 and 1 by rounding errors.
_FLOAT_TOLERANCE = 1e-5


def convert_array(array: NDArray[Any], is_rgb: bool) -> NDArray[Any]:
    """Return `array` as uint8 or uint16, greyscale or BGR, without a copy if it is already."""
    if array.ndim not in (2, 3) or not array.size or (array.ndim == 3 and array.shape[2] > 4):
        raise BurnishError(
            "image: expected a non-empty array of shape (height, width) or (height, width, "
            f"channels) with 1 to 4 channels, but received shape {array.shape}"
        )
    if type(array) is not np.ndarray:
        if np.ma.is_masked(array):
            raise BurnishError("image: expected a value for every pixel, but some are masked")
        array = np.asarray(array)
    if array.ndim == 3 and array.shape[2] != 3:
        array = np.ascontiguousarray(array[..., :3] if array.shape[2] == 4 else array[..., 0])
    array = _convert_dtype(array)
    return cv2.cvtColor(array, cv2.COLOR_RGB2BGR) if is_rgb and array.ndim == 3 else array


def convert_pil_image(image: PIL.Image.Image) -> NDArray[Any]:
    """Return `image` as uint8 or uint16, greyscale or BGR, with its EXIF orientation applied."""
    from PIL import ExifTags, ImageOps

    image.load()
    # Pillow opens a 16-bit PGM in its 32-bit mode.
    is_16_bit = image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM")
    # Damaged EXIF data does not affect the pixels, and viewers ignore it.
    with suppress(OSError, SyntaxError, ValueError, LookupError, TypeError, struct.error):
        if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
            image = ImageOps.exif_transpose(image)
    if is_16_bit:
        return convert_array(np.array(image).astype(np.uint16, copy=False), is_rgb=False)
    if image.mode in ("1", "La"):
        image = image.convert("L" if image.mode == "1" else "LA")
    if image.mode in ("L", "LA", "I", "F"):
        return convert_array(np.array(image), is_rgb=False)
    rgb = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    if image.mode in ("P", "PA") and (rgb == rgb[..., :1]).all():
        rgb = rgb[..., :1]
    return convert_array(rgb, is_rgb=True)


def _convert_dtype(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind == "u" and array.itemsize <= 2:
        return array if array.dtype.isnative else array.astype(np.uint16)
    if array.dtype.kind == "b":
        return array.astype(np.uint8) * np.uint8(255)
    if array.dtype.kind != "f":
        raise BurnishError(
            "image: expected dtype uint8, uint16, bool, or float with values from 0 to 1, but "
            f"received {array.dtype}, which does not define the value of white. "
            "Use astype(numpy.uint8) for values from 0 to 255, or numpy.uint16 for 0 to 65535."
        )
    minimum, maximum = float(array.min()), float(array.max())
    if not -_FLOAT_TOLERANCE <= minimum <= maximum <= 1 + _FLOAT_TOLERANCE:
        received = "NaN" if np.isnan(minimum) else f"values from {minimum:g} to {maximum:g}"
        raise BurnishError(
            f"image: expected {array.dtype} values from 0 to 1, but received {received}. "
            "Scale the image so that black is 0 and white is 1, or use uint8 or uint16."
        )
    scaled = np.clip(array.astype(np.float32), 0, 1) * 65535
    return np.asarray(np.rint(scaled), np.uint16)
