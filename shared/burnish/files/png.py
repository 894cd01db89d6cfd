"""PNG chunk verification, and a decoder of plain greyscale and RGB files for sustained reading.

The decoder is about three times as fast as libpng and Pillow, but it needs numba, whose import
takes 0.6 s and 120 MB. It therefore starts only when a process has read enough to repay that.
"""

import re
import struct
import sys
from typing import Any

import numpy as np
from isal import igzip_lib, isal_zlib
from numpy.typing import NDArray

from burnish.files.conversion import convert_array
from burnish.token_bucket import TokenBucket

type Chunk = tuple[bytes, memoryview]

_SIGNATURE_BYTES = 8
_CHANNEL_COUNTS = {0: 1, 2: 3, 4: 2, 6: 4}  # By colour type. Type 3 has a palette.
_MIN_SIDE_PX = 128
# A sequence of chunk types that add neither frames, transparency nor an orientation.
_PLAIN_CHUNK_TYPES = re.compile(
    rb"IHDR(bKGD|cHRM|gAMA|iCCP|pHYs|sBIT|sRGB|tIME|tEXt|iTXt|zTXt)*(IDAT)+(tEXt|tIME)*IEND"
)
_ORIENTATION_KEYWORD = re.compile(rb"[^\0]{0,79}(exif|xmp)\0")
_slow_decoding_budget = TokenBucket(capacity=60e6, period_s=60)  # In decoded bytes.


def load_decoder() -> None:
    """Import and compile the decoder now, and use it for every later file."""
    from burnish.files.png_filters import decode_scanlines

    decode_scanlines(np.zeros((1, 2), np.uint8), 1)


def read_chunks(encoded: bytes) -> list[Chunk]:
    """Return the type and data of each chunk. A wrong CRC or a truncated file raises."""
    chunks: list[Chunk] = []
    view, offset = memoryview(encoded), _SIGNATURE_BYTES
    while not chunks or chunks[-1][0] != b"IEND":
        length, chunk_type = struct.unpack_from(">I4s", encoded, offset)
        end = offset + 8 + length
        checksum = isal_zlib.crc32(view[offset + 4 : end]).to_bytes(4)
        if encoded[end : end + 4] != checksum or not chunk_type.replace(b"_", b"a").isalnum():
            raise ValueError
        chunks.append((chunk_type, view[offset + 8 : end]))
        offset = end + 4
    return chunks


def decode_plain_png(chunks: list[Chunk]) -> NDArray[Any] | None:
    """Return the greyscale or BGR pixels, or None if a general decoder must take the file.

    That includes every irregular data stream, so the same files are refused either way.
    """
    if not _is_plain(chunks):
        return None
    width, height, bits, colour_type, methods = struct.unpack(">IIBB3s", chunks[0][1])
    if bits not in (8, 16) or colour_type not in _CHANNEL_COUNTS or any(methods):
        return None
    pixel_bytes = _CHANNEL_COUNTS[colour_type] * bits // 8
    size = height * (1 + width * pixel_bytes)
    if min(width, height) < _MIN_SIDE_PX or not _should_use_decoder(size):
        return None
    from burnish.files.png_filters import PAETH, decode_scanlines

    if not (inflated := _inflate_data(chunks, size)):
        return None
    scanlines = np.frombuffer(inflated, np.uint8).reshape(height, -1)
    if scanlines[:, 0].max() > PAETH:
        return None
    samples = decode_scanlines(scanlines, pixel_bytes).view(f">u{bits // 8}")
    return convert_array(samples, is_rgb=True)


def _should_use_decoder(size_bytes: int) -> bool:
    """Count a file of `size_bytes`, and return whether the decoder is loaded or worth loading."""
    _slow_decoding_budget.spend_tokens(size_bytes)
    return "burnish.files.png_filters" in sys.modules or _slow_decoding_budget.get_level() < 0


def _is_plain(chunks: list[Chunk]) -> bool:
    return (
        bool(_PLAIN_CHUNK_TYPES.fullmatch(b"".join(chunk_type for chunk_type, _ in chunks)))
        and len(chunks[0][1]) == 13
        and not any(
            _ORIENTATION_KEYWORD.match(data)
            for chunk_type, data in chunks
            if chunk_type.endswith(b"Xt")
        )
    )


def _inflate_data(chunks: list[Chunk], size: int) -> bytes | None:
    """Return the image data if it is one valid zlib stream of exactly `size` bytes."""
    stream = b"".join(data for chunk_type, data in chunks if chunk_type == b"IDAT")
    decompressor = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB)
    try:
        inflated = decompressor.decompress(stream, size + 1)
    except igzip_lib.IsalError:  # type: ignore[misc]
        return None
    return inflated if decompressor.eof and len(inflated) == size else None
