"""Image reading, and conversion of bit depth and channels."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from burnish.errors import BurnishError
from burnish.files.conversion import convert_array, convert_pil_image
from burnish.files.paths import wrap_read_errors
from burnish.reasons import Reason, ReasonCode

if TYPE_CHECKING:
    import PIL.Image

# 8 or 16 bit; height x width for grey, or height x width x 3 in OpenCV's BGR order.
Image = NDArray[Any]
type ImageLike = Image | str | os.PathLike[str] | PIL.Image.Image
type ChannelOrder = Literal["bgr", "rgb"]

MAX_BYTES = 512_000_000

_STRIP_ROWS = 32

_default_bit_depth = 16


def convert_image(value: ImageLike, channel_order: ChannelOrder = "bgr") -> Image:
    """Return `value` as a uint8 or uint16 array, greyscale or BGR, or raise `BurnishError`.

    Parameters
    ----------
    value : path, PIL image, or array of shape (height, width) or (height, width, 1 to 4)
        An array is uint8 or uint16 with white at the dtype's maximum, bool, or float from 0 to 1,
        which becomes uint16. Alpha is dropped. An array that needs no conversion is not copied.
    channel_order : "bgr" or "rgb", default "bgr"
        The order of an array's colour channels: "bgr" from OpenCV and `read_image`, "rgb" from
        most other libraries. A file or a PIL image defines its own order.
    """
    if channel_order not in ("bgr", "rgb"):
        raise BurnishError(
            f'channel_order: expected "bgr" or "rgb", but received {channel_order!r}',
            ReasonCode.CHANNEL_ORDER,
        )
    if isinstance(value, np.ndarray):
        return convert_array(value, is_rgb=channel_order == "rgb")
    if isinstance(value, str | os.PathLike):
        return read_image(os.fspath(value))
    import PIL.Image

    if not isinstance(value, PIL.Image.Image):
        raise BurnishError(
            "image: expected a NumPy array, a PIL image or the path of an image file, "
            f"but received {type(value).__name__}"
        )
    try:
        return convert_pil_image(value)
    except (OSError, ValueError) as error:
        raise BurnishError(
            f"image: the PIL image cannot be loaded: {error}", ReasonCode.UNREADABLE_FILE
        ) from error


def read_image(path: Path | str, bit_depth: int | None = None) -> Image:
    """Return the image upright, without alpha, greyscale or BGR, with white at the dtype's maximum.

    Parameters
    ----------
    path : PNG, JPEG, TIFF, BMP, PGM or PPM file
    bit_depth : int from 8 to 16, optional
        The number of low bits that the camera uses in a 16-bit file, by default all 16. It does
        not apply to an 8-bit file, nor to a file whose header states a depth below 16.
    """
    with wrap_read_errors(path), open(path, "rb") as file:  # noqa: PTH123 - constructing a Path is slow
        if (size := os.fstat(file.fileno()).st_size) > MAX_BYTES:
            raise BurnishError(
                f"{path}: the image file exceeds the limit of {MAX_BYTES // 10**6} MB",
                ReasonCode.IMAGE_SIZE,
            )
        encoded = file.read(size or MAX_BYTES)
    return decode_image(encoded, str(path), bit_depth)


def decode_image(
    encoded: bytes, name: str = "image", bit_depth: int | None = None, *, copy: bool = True
) -> Image:
    """As `read_image`, from a file's bytes. Error messages begin with `name`.

    Without `copy`, the image may be a read-only view of `encoded`.
    """
    from burnish.files.decoding import (
        decode_pixels,  # Services that read no file do not load Pillow.
    )

    try:
        image, white_level = decode_pixels(encoded)
        if copy and not image.flags.writeable:
            image = image.copy()
        if white_level:
            return _scale_to_dtype(image, white_level, "the file's header")
        return full_scale(image, _default_bit_depth if bit_depth is None else bit_depth)
    except BurnishError as error:
        raise BurnishError(f"{name}: {error}", error.code) from error


@contextmanager
def use_bit_depth(bit_depth: int) -> Iterator[None]:
    """Set the default `bit_depth` of `read_image` within the block, for all threads.

    It also applies to functions that read images themselves, such as the trainers.
    """
    global _default_bit_depth
    previous, _default_bit_depth = _default_bit_depth, bit_depth
    try:
        yield
    finally:
        _default_bit_depth = previous


def full_scale(image: Image, bits: int | None = None) -> Image:
    """Scale a sensor's `bits`-bit values to the dtype's range. By default they already fill it."""
    if bits is None:
        return image
    if bits not in range(1, 17):
        raise BurnishError(
            f"bit depth: expected an integer from 1 to 16, but received {bits!r}",
            ReasonCode.BIT_DEPTH,
        )
    return _scale_to_dtype(image, 2**bits - 1, f"a bit depth of {bits}")


def check_bit_depth(image: Image) -> Reason | None:
    """Return a reason if a uint16 image appears to hold unscaled data of fewer bits.

    Methods that depend on absolute levels refuse such an image: they would lose its low bits, and
    miss its clipping. The values are never used to choose a scale.
    """
    max_14_bit = 2**14 - 1
    if image.dtype != np.uint16 or image[::16, ::16].max() > max_14_bit:
        return None
    if not (0 < (peak := int(image.max())) < 2**12 or peak == max_14_bit):
        return None
    return Reason(
        ReasonCode.BIT_DEPTH,
        f"The 16-bit image has no value above {peak} of 65535: its bit depth is lower, or it is "
        "too dark. State the depth with --bit-depth or bit_depth, or lengthen the exposure.",
    )


def grey(image: Image) -> Image:
    """Convert a BGR image to one channel of the same dtype. A greyscale image is not copied."""
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def eight_bit(image: Image) -> NDArray[np.uint8]:
    """Return the high byte of a uint16 image, with the same shape. uint8 is not copied."""
    if image.dtype == np.uint8:
        return image
    byte_pairs = np.ascontiguousarray(image, "<u2").view(np.uint8).reshape(len(image), -1, 2)
    return np.asarray(cv2.extractChannel(byte_pairs, 1), np.uint8).reshape(image.shape)


def to_eight_bit_grey(image: Image) -> NDArray[np.uint8]:
    """Return a C-contiguous uint8 array of shape (height, width)."""
    if image.ndim == 2:
        return np.ascontiguousarray(eight_bit(image))
    return map_strips(image, lambda strip: grey(eight_bit(strip)))


def map_strips(image: Image, transform: Callable[[Image], Image]) -> Image:
    """Apply the row-wise `transform` in strips, so that intermediate arrays fit the CPU cache."""
    first_strip = transform(image[:_STRIP_ROWS])
    output = np.empty((len(image), *first_strip.shape[1:]), first_strip.dtype)
    output[:_STRIP_ROWS] = first_strip
    for top in range(_STRIP_ROWS, len(image), _STRIP_ROWS):
        output[top : top + _STRIP_ROWS] = transform(image[top : top + _STRIP_ROWS])
    return output


def _scale_to_dtype(image: Image, white_level: int, source: str) -> Image:
    dtype_max = np.iinfo(image.dtype).max
    if white_level >= dtype_max:
        return image
    if (peak := int(image.max())) > white_level:
        raise BurnishError(
            f"a pixel has the value {peak}, but {source} allows at most {white_level}. "
            "Check the bit depth against the camera's pixel format; "
            "data that fills the high bits has a bit depth of 16.",
            ReasonCode.BIT_DEPTH,
        )
    return cv2.addWeighted(image, dtype_max / white_level, image, 0, 0)
