import io
import struct
import zlib
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from burnish import token_bucket
from burnish.errors import BurnishError
from burnish.files import png
from burnish.files.images import decode_image

HEIGHT, WIDTH = 261, 131  # Three strips, the last of them partial.
GREY = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH), np.uint8)
SCANLINES = np.pad(GREY, [(0, 0), (1, 0)]).tobytes()


def encode_png(stream, bits=8, colour_type=0, leading=(), trailing=()):
    header = struct.pack(">IIBB3x", WIDTH, HEIGHT, bits, colour_type)
    data = [(b"IDAT", stream[start : start + 5000]) for start in range(0, len(stream), 5000)]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4)
        for kind, body in [(b"IHDR", header), *leading, *data, *trailing, (b"IEND", b"")]
    )


@pytest.fixture
def decode_both_ways(monkeypatch):
    """Return a function that compares both decoders, and returns whether the fast one ran."""

    def decode_file(encoded, is_fast):
        monkeypatch.setattr(png, "_should_use_decoder", lambda _: is_fast)
        try:
            return decode_image(encoded)
        except BurnishError as error:
            return np.array(str(error))

    def compare_decoders(encoded):
        expected, actual = (decode_file(encoded, is_fast) for is_fast in (False, True))
        np.testing.assert_array_equal(actual, expected, strict=True)
        assert actual.flags.writeable and actual.flags.c_contiguous
        return png.decode_plain_png(png.read_chunks(encoded)) is not None

    return compare_decoders


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize(("colour_type", "channel_count"), [(0, 1), (2, 3), (4, 2), (6, 4)])
@pytest.mark.parametrize("residual_limit", [3, 256], ids=["ties", "overflows"])
def test_mixed_filters_match_libraries(
    decode_both_ways, bits, colour_type, channel_count, residual_limit
):
    rng = np.random.default_rng(1)
    shape = HEIGHT, 1 + WIDTH * channel_count * bits // 8
    scanlines = (rng.integers(0, residual_limit, shape) - 1).astype(np.uint8)
    scanlines[:, 0] = rng.integers(0, 5, HEIGHT)
    assert decode_both_ways(encode_png(zlib.compress(scanlines, 1), bits, colour_type))


def test_files_of_common_encoders_are_plain(decode_both_ways):
    (text := PngImagePlugin.PngInfo()).add_text("Software", "a camera")
    Image.fromarray(GREY).save(file := io.BytesIO(), "PNG", dpi=(300, 300), pnginfo=text)
    assert decode_both_ways(file.getvalue())
    assert decode_both_ways(cv2.imencode(".png", GREY)[1].tobytes())


def encode_rotated_exif():
    (exif := Image.Exif())[274] = 6
    return exif.tobytes()


@pytest.mark.parametrize("position", ["leading", "trailing"])
@pytest.mark.parametrize(
    "chunk",
    [
        (b"eXIf", encode_rotated_exif()[6:]),
        (b"tEXt", b"Raw profile type exif\0\nexif\n1\n" + encode_rotated_exif().hex().encode()),
        (b"iTXt", b'XML:com.adobe.xmp\0\0\0\0\0<x tiff:Orientation="6"/>'),
    ],
    ids=["exif", "text", "xmp"],
)
def test_orientation_is_applied(decode_both_ways, position, chunk):
    encoded = encode_png(zlib.compress(SCANLINES), **{position: [chunk]})
    assert not decode_both_ways(encoded)
    np.testing.assert_array_equal(decode_image(encoded), np.rot90(GREY, -1))


@pytest.mark.parametrize(
    "stream",
    [
        zlib.compress(SCANLINES[:-1]),
        zlib.compress(SCANLINES + bytes(1_000_000)),
        zlib.compress(b"\5" + SCANLINES[1:]),
        zlib.compress(SCANLINES)[:-4] + bytes(4),
        zlib.compress(SCANLINES)[:-500],
        b"no zlib stream",
    ],
    ids=["short", "long", "filter type", "checksum", "truncated", "garbage"],
)
def test_irregular_streams_go_to_the_general_decoder(decode_both_ways, stream):
    assert not decode_both_ways(encode_png(stream))


@pytest.mark.parametrize("offset", [42, 20_000, -14, -1])
def test_wrong_crc_is_refused(offset):
    damaged = bytearray(encode_png(zlib.compress(SCANLINES)))
    damaged[offset] ^= 1
    with pytest.raises(BurnishError, match="truncated or corrupt"):
        decode_image(bytes(damaged))


@pytest.mark.parametrize(("interval_s", "is_loaded"), [(0.1, True), (5, False)])
def test_only_sustained_reading_loads_the_decoder(monkeypatch, interval_s, is_loaded):
    clock = Mock(monotonic=Mock(return_value=0.0))
    monkeypatch.setattr(token_bucket, "time", clock)
    monkeypatch.setattr(png, "sys", Mock(modules=(modules := set())))
    monkeypatch.setattr(png, "_slow_decoding_budget", token_bucket.TokenBucket(60, 60))
    states = []
    for _ in range(50):
        clock.monotonic.return_value += interval_s
        states.append(png._should_use_decoder(3))
    assert not states[0] and states[-1] == is_loaded
    modules.add("burnish.files.png_filters")
    assert png._should_use_decoder(0)
