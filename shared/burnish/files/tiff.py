"""The TIFF layouts that OpenCV decodes wrongly or not at all.

These are separate planes, WhiteIsZero, alpha, palettes, packed bits, floats and some tiles.
Uncompressed files are read here too, since OpenCV takes several times as long as a copy.
"""

import itertools
import lzma
import math
import struct
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import TiffImagePlugin as tiff

from burnish.errors import BurnishError
from burnish.files.conversion import convert_array
from burnish.reasons import ReasonCode

type Tags = Mapping[int, Any]

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _CMYK = 0, 1, 2, 3, 5
_CHANNEL_COUNTS = {_WHITE_IS_ZERO: 1, _BLACK_IS_ZERO: 1, _RGB: 3, _PALETTE: 1, _CMYK: 4}
_UNCOMPRESSED, _LZMA, _ZSTD = 1, 34925, 50000
_OPENCV_BYTE_CODECS = (_UNCOMPRESSED, 5, 8, 32773, 32946)  # Then LZW, Deflate, PackBits, Deflate
_IMAGE_CODECS = (2, 3, 4, 7)  # CCITT and JPEG
_UNSIGNED, _FLOAT = 1, 3
_HORIZONTAL_PREDICTOR, _FLOAT_PREDICTOR = 2, 3
_MAX_SAMPLE_VALUE = 281
_MAX_SAMPLES_PER_PIXEL = 8
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def is_decoded_by_opencv(tags: Tags) -> bool:
    """Return whether the layout is one that OpenCV decodes correctly, and no slower."""
    bits, photometric = _get_bits(tags), _get_photometric(tags)
    compression, sample_count = tags.get(tiff.COMPRESSION, 1), tags.get(tiff.SAMPLESPERPIXEL, 1)
    if _get_sample_format(tags) != _UNSIGNED:
        return False
    if compression in _IMAGE_CODECS or photometric not in _CHANNEL_COUNTS:
        return bits <= 8 and sample_count == _CHANNEL_COUNTS.get(photometric, 3)
    return (
        (photometric, sample_count) in ((_BLACK_IS_ZERO, 1), (_RGB, 3))
        and bits in (8, 16)
        and compression in _OPENCV_BYTE_CODECS
        and not _is_one_raw_block(tags)
        and tags.get(tiff.PLANAR_CONFIGURATION, 1) == 1
        and tiff.TILEWIDTH not in tags
    )


def get_white_level(tags: Tags) -> int | None:
    """Return the decoded value of white, or None if the tags state no depth below 16 bits."""
    bits = _get_bits(tags)
    if _get_sample_format(tags) == _FLOAT or _get_photometric(tags) == _PALETTE:
        return 65535
    # Some writers set MaxSampleValue to the image's own maximum, so only a camera's depth counts.
    stated: int = max(tags.get(_MAX_SAMPLE_VALUE, (0,)))
    if stated in (1023, 4095, 16383) and stated < 2**bits:
        return stated
    if _get_photometric(tags) in (_WHITE_IS_ZERO, _CMYK) or bits < 16:
        return 255 if is_decoded_by_opencv(tags) else (1 << bits) - 1
    return None


def get_segments(tags: Tags) -> list[slice]:
    """Return the byte range of each strip or tile."""
    offsets = tags.get(tiff.STRIPOFFSETS) or tags[tiff.TILEOFFSETS]
    lengths = tags.get(tiff.STRIPBYTECOUNTS) or tags[tiff.TILEBYTECOUNTS]
    return [slice(start, start + length) for start, length in zip(offsets, lengths, strict=True)]


def decode_tiff(encoded: bytes, tags: Tags) -> NDArray[Any]:
    """Return the upright greyscale or BGR pixels, with white at `get_white_level(tags)`."""
    _check_supported(tags)
    photometric = _get_photometric(tags)
    samples = _read_samples(encoded, tags)[..., : _CHANNEL_COUNTS[photometric]]
    if samples.dtype.kind == "f":
        if not 0 <= samples.min() <= samples.max() <= 1:
            raise _make_unsupported_error("floating-point values outside 0 to 1")
        samples = convert_array(samples.reshape(len(samples), -1), False).reshape(samples.shape)
    if photometric == _PALETTE:
        palette = np.array(tags[tiff.COLORMAP], np.uint16).reshape(3, -1).T
        if _get_bits(tags) <= 8:  # Old writers store 8-bit entries.
            palette = (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)
        is_grey = (palette == palette[:, :1]).all()
        samples = palette[samples[..., 0], : 1 if is_grey else 3]
    elif photometric in (_WHITE_IS_ZERO, _CMYK):
        white_level = get_white_level(tags) or 65535
        samples = white_level - samples
        if photometric == _CMYK:
            rgb = samples[..., :3] * (samples[..., 3:] / np.float32(white_level))
            samples = np.rint(rgb).astype(samples.dtype)
    upright = _apply_orientation(samples, tags.get(274, 1))
    pixels = np.ascontiguousarray(upright)
    if pixels.shape[2] == 3:  # In place, since a second copy would double the memory.
        cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR, pixels)
    return convert_array(pixels, is_rgb=False)


def _is_one_raw_block(tags: Tags) -> bool:
    """Return whether the pixels are stored as they are, in full strips that follow each other."""
    if (
        tags.get(tiff.COMPRESSION, 1) != _UNCOMPRESSED
        or any(tags.get(tag, 1) != 1 for tag in (tiff.PLANAR_CONFIGURATION, tiff.PREDICTOR))
        or tiff.TILEWIDTH in tags
    ):
        return False
    height, offsets = tags[tiff.IMAGELENGTH], tags[tiff.STRIPOFFSETS]
    row_bits = tags[tiff.IMAGEWIDTH] * tags.get(tiff.SAMPLESPERPIXEL, 1) * _get_bits(tags)
    row_bytes = math.ceil(row_bits / 8)
    strip_bytes = row_bytes * tags.get(tiff.ROWSPERSTRIP, height)
    end = offsets[0] + height * row_bytes
    return bool(
        offsets == tuple(range(offsets[0], end, strip_bytes))
        and sum(tags[tiff.STRIPBYTECOUNTS]) == height * row_bytes
    )


def _get_bits(tags: Tags) -> int:
    return int(max(tags.get(tiff.BITSPERSAMPLE, (1,))))


def _get_sample_format(tags: Tags) -> int:
    return int(max(tags.get(tiff.SAMPLEFORMAT, (_UNSIGNED,))))


def _get_photometric(tags: Tags) -> int:
    default = _RGB if tags.get(tiff.SAMPLESPERPIXEL, 1) >= 3 else _BLACK_IS_ZERO
    return int(tags.get(tiff.PHOTOMETRIC_INTERPRETATION, default))


def _check_supported(tags: Tags) -> None:
    bits, sample_format = _get_bits(tags), _get_sample_format(tags)
    compression, sample_count = tags.get(tiff.COMPRESSION, 1), tags.get(tiff.SAMPLESPERPIXEL, 1)
    if bits not in {_UNSIGNED: range(1, 17), _FLOAT: (16, 32, 64)}.get(sample_format, ()):
        kind = "unsigned" if sample_format == _UNSIGNED else "signed"
        raise _make_unsupported_error(f"{kind} {bits}-bit samples")
    if min(tags.get(tiff.BITSPERSAMPLE, (1,))) != bits:
        raise _make_unsupported_error("channels of different bit depths")
    photometric = _get_photometric(tags)
    if not _CHANNEL_COUNTS.get(photometric, math.inf) <= sample_count <= _MAX_SAMPLES_PER_PIXEL:
        raise _make_unsupported_error(
            f"photometric interpretation {photometric} and {sample_count} {bits}-bit samples"
        )
    if compression not in (*_OPENCV_BYTE_CODECS, _LZMA, _ZSTD):
        raise _make_unsupported_error(f"compression {compression} in this layout")


def _make_unsupported_error(feature: str) -> BurnishError:
    return BurnishError(
        f"a TIFF with {feature} is not supported. "
        "Save it as greyscale or RGB with 8 or 16 bits, uncompressed or with LZW or Deflate.",
        ReasonCode.UNREADABLE_FILE,
    )


def _read_samples(encoded: bytes, tags: Tags) -> NDArray[Any]:
    """Return the stored values, with shape (height, width, samples per pixel)."""
    height, width = tags[tiff.IMAGELENGTH], tags[tiff.IMAGEWIDTH]
    sample_count, bits = tags.get(tiff.SAMPLESPERPIXEL, 1), _get_bits(tags)
    is_float = _get_sample_format(tags) == _FLOAT
    dtype = np.dtype(f"{'f' if is_float else 'u'}{math.ceil(bits / 8)}")
    stored_dtype = dtype.newbyteorder("<" if encoded.startswith(b"II") else ">")
    depth = 1 if tags.get(tiff.PLANAR_CONFIGURATION, 1) == 2 else sample_count
    row_step = tags.get(tiff.TILELENGTH) or tags.get(tiff.ROWSPERSTRIP, height)
    column_step = tags.get(tiff.TILEWIDTH, width)
    segments = get_segments(tags)
    if _is_one_raw_block(tags):
        row_step, segments = height, [slice(segments[0].start, None)]
    origins = itertools.product(
        range(0, sample_count, depth), range(0, height, row_step), range(0, width, column_step)
    )
    predictor = tags.get(tiff.PREDICTOR, 1)
    samples = np.empty((height, width, sample_count), dtype)
    for (channel, top, left), segment in zip(origins, segments, strict=True):
        target = samples[top : top + row_step, left : left + column_step, channel : channel + depth]
        row_count, value_count = len(target), column_step * depth
        data = memoryview(encoded)[segment]
        if tags.get(tiff.FILLORDER) == 2:
            data = memoryview(bytes(data).translate(_REVERSED_BITS))
        shape = row_count, math.ceil(value_count * bits / 8)
        rows = _decompress_segment(data, tags.get(tiff.COMPRESSION, 1), shape)
        if predictor == _FLOAT_PREDICTOR:  # Differences of bytes, the most significant ones first
            rows = rows.reshape(row_count, -1, depth).cumsum(axis=1, dtype=np.uint8)
            rows = rows.reshape(row_count, dtype.itemsize, value_count).transpose(0, 2, 1)
            values = np.ascontiguousarray(rows).view(dtype.newbyteorder(">"))
        elif bits % 8:
            digits = np.unpackbits(rows, axis=1, count=value_count * bits)
            values = digits.reshape(-1, bits) @ (1 << np.arange(bits)[::-1]).astype(dtype)
        else:
            values = rows.view(stored_dtype)
        values = values.astype(dtype, copy=False).reshape(row_count, column_step, depth)
        if predictor == _HORIZONTAL_PREDICTOR:
            unsigned = np.dtype(f"u{dtype.itemsize}")
            values = values.view(unsigned).cumsum(axis=1, dtype=unsigned).view(dtype)
        target[:] = values[:, : target.shape[1]]
    return samples


def _decompress_segment(
    data: bytes | memoryview, compression: int, shape: tuple[int, int]
) -> NDArray[Any]:
    """Return the first `shape` (rows, bytes per row) of a strip or tile."""
    size = math.prod(shape)
    if compression in (_LZMA, _ZSTD):
        from compression import zstd

        decompressor = lzma.LZMADecompressor() if compression == _LZMA else zstd.ZstdDecompressor()
        try:
            data = decompressor.decompress(data, size)
        except (lzma.LZMAError, zstd.ZstdError) as error:
            raise ValueError from error
    elif compression != _UNCOMPRESSED:
        # Python has no LZW decoder. OpenCV's is reached by wrapping the data as an 8-bit TIFF.
        entries = {
            tiff.IMAGEWIDTH: shape[1],
            tiff.IMAGELENGTH: shape[0],
            tiff.BITSPERSAMPLE: 8,
            tiff.COMPRESSION: compression,
            tiff.PHOTOMETRIC_INTERPRETATION: _BLACK_IS_ZERO,
            tiff.STRIPOFFSETS: 8,
            tiff.STRIPBYTECOUNTS: len(data),
        }
        directory = b"".join(struct.pack("<HHII", tag, 4, 1, n) for tag, n in entries.items())
        header = struct.pack("<2sHI", b"II", 42, 8 + len(data))
        wrapped = header + data + struct.pack("<H", len(entries)) + directory + bytes(4)
        if (rows := cv2.imdecode(np.frombuffer(wrapped, np.uint8), cv2.IMREAD_UNCHANGED)) is None:
            raise ValueError
        return rows
    return np.frombuffer(data, np.uint8, size).reshape(shape)


def _apply_orientation(samples: NDArray[Any], orientation: int) -> NDArray[Any]:
    if orientation in (5, 6, 7, 8):
        samples = samples.swapaxes(0, 1)
    row_step = -1 if orientation in (3, 4, 7, 8) else 1
    column_step = -1 if orientation in (2, 3, 6, 7) else 1
    return samples[::row_step, ::column_step]
