"""Image decoding, with the size and truncation checks that the decoders omit.

Pillow parses all headers. OpenCV and NumPy decode the pixels where Pillow is slower or would
reduce the bit depth.
"""

import io
import math
import re
import struct
import warnings
import zlib
from typing import Any, BinaryIO

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import BmpImagePlugin, JpegImagePlugin, PngImagePlugin, PpmImagePlugin
from PIL.ImageFile import ImageFile

from burnish import reuse_large_buffers
from burnish.errors import BurnishError
from burnish.files.conversion import convert_pil_image
from burnish.files.png import decode_plain_png, read_chunks
from burnish.reasons import ReasonCode

MAX_PIXELS = 80_000_000

# The pixels, and the value of white if the header defines it.
Decoded = tuple[NDArray[Any], int | None]

_SHORT_NETPBM_HEADER_BYTES = 256
_MAX_NETPBM_HEADER_BYTES = 65536
_NETPBM_COMMENT = re.compile(rb"#[^\r\n]*")
_GREY_BMP_OFFSET = 14 + 40 + 4 * 256  # Two headers and a full palette.
_DECODE_ERRORS = (OSError, SyntaxError, ValueError, EOFError, LookupError, TypeError, OverflowError)

reuse_large_buffers()  # Page faults would otherwise cost more than the decoding.
warnings.filterwarnings("ignore", module=r"PIL\.")
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def decode_pixels(encoded: bytes) -> Decoded:
    """Decode a file's bytes, with the format detected from its signature."""
    formats = {
        "PNG": ((b"\x89PNG",), _decode_png),
        "JPEG": ((b"\xff\xd8",), _decode_jpeg),
        "TIFF": ((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), _decode_tiff),
        "BMP": ((b"BM",), _decode_bmp),
        "PGM": ((b"P2", b"P3", b"P5", b"P6"), _decode_netpbm),
    }
    for name, (signatures, reader) in formats.items():
        if encoded.startswith(signatures):
            try:
                return reader(encoded)
            except (*_DECODE_ERRORS, struct.error, zlib.error, cv2.error) as error:
                raise BurnishError(
                    f"the {name} image is truncated or corrupt. Copy or save it again.",
                    ReasonCode.UNREADABLE_FILE,
                ) from error
    raise BurnishError(
        "not a PNG, JPEG, TIFF, BMP or PGM image" if encoded else "the file is empty",
        ReasonCode.UNREADABLE_FILE,
    )


def _decode_png(encoded: bytes) -> Decoded:
    header = _open_with_pillow(PngImagePlugin.PngImageFile, encoded)
    raw_mode = str(header.tile[0].args)
    if (image := decode_plain_png(read_chunks(encoded))) is not None:
        return image, None
    if not raw_mode.endswith(";16B"):
        return convert_pil_image(_open_with_pillow(PngImagePlugin.PngImageFile, encoded)), None
    image = _decode_with_opencv(encoded)
    if raw_mode.startswith("LA"):  # OpenCV expands grey with alpha to colour.
        image = np.ascontiguousarray(np.atleast_3d(image)[..., 0])
    # PNG samples fill their range even under an sBIT chunk, so sBIT does not move the white level.
    return image, None


def _decode_jpeg(encoded: bytes) -> Decoded:
    pil_image = _open_with_pillow(JpegImagePlugin.JpegImageFile, encoded)
    assert pil_image.fp
    encoded.index(b"\xff\xd9", pil_image.fp.tell())  # A partly written file has no EOI marker.
    return convert_pil_image(pil_image), None


def _decode_bmp(encoded: bytes) -> Decoded:
    header = _open_with_pillow(BmpImagePlugin.BmpImageFile, encoded)
    codec, _, offset, arguments = header.tile[0]
    assert isinstance(arguments, tuple)
    if (codec, arguments[0], offset, encoded[28:29]) != ("raw", "L", _GREY_BMP_OFFSET, b"\x08"):
        return _decode_with_opencv(encoded), None
    _, row_bytes, row_step = arguments  # OpenCV would look up each 8-bit level in the palette.
    rows = np.frombuffer(encoded, np.uint8, header.height * row_bytes, offset)
    return rows.reshape(-1, row_bytes)[::row_step, : header.width].copy(), None


def _decode_tiff(encoded: bytes) -> Decoded:
    from PIL import TiffImagePlugin as tiff

    from burnish.files.tiff import decode_tiff, get_segments, get_white_level, is_decoded_by_opencv

    file = _open_buffer(encoded)
    # `TiffImageFile` rejects layouts that Pillow cannot decode, so only the tags are loaded.
    is_bigtiff = b"+" in encoded[2:4]
    tags = tiff.ImageFileDirectory_v2(encoded[: 16 if is_bigtiff else 8])
    file.seek(tags.next)
    tags.load(file)
    _check_size(tags[tiff.IMAGEWIDTH], tags[tiff.IMAGELENGTH])
    _check_size(tags.get(tiff.TILEWIDTH, 1), tags.get(tiff.TILELENGTH, 1))
    if max(segment.stop for segment in get_segments(tags)) > len(encoded):
        raise EOFError
    image = (
        _decode_with_opencv(encoded) if is_decoded_by_opencv(tags) else decode_tiff(encoded, tags)
    )
    return image, get_white_level(tags)


def _open_netpbm_header(prefix: bytes) -> ImageFile:
    """Raise `ValueError` unless `prefix` contains the whole header."""
    # Pillow would join the numbers on either side of a comment, so comments become spaces.
    uncommented = _NETPBM_COMMENT.sub(lambda match: b" " * len(match[0]), prefix)
    header = _open_with_pillow(PpmImagePlugin.PpmImageFile, uncommented)
    if not prefix[: header.tile[0].offset][-1:].isspace():
        raise ValueError
    return header


def _decode_netpbm(encoded: bytes) -> Decoded:
    try:  # Scanning the long prefix takes as long as decoding a small frame.
        header = _open_netpbm_header(encoded[:_SHORT_NETPBM_HEADER_BYTES])
    except ValueError:
        header = _open_netpbm_header(encoded[:_MAX_NETPBM_HEADER_BYTES])
    codec, _, offset, arguments = header.tile[0]
    # Pillow omits the maximum value if it is that of the mode.
    mode_max = 65535 if header.mode == "I" else 255
    max_value: int = arguments[1] if isinstance(arguments, tuple) else mode_max
    if codec == "ppm_plain":
        image = convert_pil_image(_open_with_pillow(PpmImagePlugin.PpmImageFile, encoded))
        return image, None if max_value == 65535 else 65535
    stored, native = ("u1", np.uint8) if max_value < 256 else (">u2", np.uint16)
    shape = (header.height, header.width, 3)[: 3 if header.mode == "RGB" else 2]
    image = np.frombuffer(encoded, stored, math.prod(shape), offset).reshape(shape)
    image = image.astype(native, copy=image.ndim == 3)
    if image.ndim == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR, image)
    # Most writers state 65535 regardless of the sensor's bit depth.
    return image, max_value if max_value < 65535 else None


def _open_buffer(encoded: bytes) -> BinaryIO:
    return io.BufferedReader(io.BytesIO(encoded))  # Pillow copies a bare BytesIO to measure it.


def _open_with_pillow(reader: type[ImageFile], encoded: bytes) -> ImageFile:
    pil_image = reader(_open_buffer(encoded))
    _check_size(*pil_image.size)
    return pil_image


def _check_size(width: int, height: int) -> None:
    if not width * height:
        raise ValueError
    if width * height > MAX_PIXELS:
        raise BurnishError(
            f"{width} x {height} pixels exceeds the limit of {MAX_PIXELS // 10**6} million. "
            "Crop the image.",
            ReasonCode.IMAGE_SIZE,
        )


def _decode_with_opencv(encoded: bytes) -> NDArray[Any]:
    """Apply the EXIF orientation too. libpng and libjpeg print to stderr, so validate first."""
    image = cv2.imdecode(
        np.frombuffer(encoded, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
    )
    if image is None:
        raise ValueError
    return image
