"""Every TIFF layout decodes to the pixels that tifffile or Pillow was given."""

import io

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import tifffile

from burnish.errors import BurnishError
from burnish.files.images import decode_image, eight_bit

RANDOM = np.random.default_rng(0)
RGBA = RANDOM.integers(0, 65536, (37, 45, 4), np.uint16)
RGBA_8 = (RGBA >> 8).astype(np.uint8)
CODECS = [
    {},
    {"compression": "zlib", "predictor": True},
    {"compression": "lzma"},
    {"compression": "zstd"},
]


def encode_tiff(samples, **options):
    tifffile.imwrite(file := io.BytesIO(), samples, metadata=None, **options)
    return file.getvalue()


def encode_with_pillow(image, **options):
    image.save(file := io.BytesIO(), "TIFF", **options)
    return file.getvalue()


def overwrite_tags(encoded, **values):
    with tifffile.TiffFile(file := io.BytesIO(encoded)) as opened:
        for name, value in values.items():
            opened.pages[0].tags[name].overwrite(value)
    return file.getvalue()


@pytest.mark.parametrize("source", [RGBA_8, RGBA], ids=["8", "16"])
@pytest.mark.parametrize("planarconfig", ["contig", "separate"])
@pytest.mark.parametrize(
    ("photometric", "sample_count"),
    [("minisblack", 2), ("miniswhite", 1), ("miniswhite", 2), ("rgb", 3), ("rgb", 4)],
)
def test_layouts(source, planarconfig, photometric, sample_count):
    samples = source[..., :sample_count]
    expected = {"rgb": source[..., 2::-1], "minisblack": source[..., 0]}.get(
        photometric, ~source[..., 0]
    )
    options = {"photometric": photometric}
    if sample_count > 1:
        options["planarconfig"] = planarconfig
    if sample_count % 2 == 0:
        options["extrasamples"] = ["unassalpha"]
    stored = np.moveaxis(samples, 2, 0) if planarconfig == "separate" else samples
    for codec in CODECS:
        for layout in ({"rowsperstrip": 16}, {"tile": (16, 32)}, {"byteorder": ">"}):
            encoded = encode_tiff(stored.squeeze(), **options, **codec, **layout)
            np.testing.assert_array_equal(decode_image(encoded), expected, f"{codec} {layout}")


def test_big_endian_bigtiff():
    encoded = encode_tiff(RGBA[..., 0], bigtiff=True, byteorder=">")
    np.testing.assert_array_equal(decode_image(encoded), RGBA[..., 0])


@pytest.mark.parametrize("compression", ["tiff_lzw", "packbits"])
def test_planar_16_bit_with_libtiff_codecs(compression):
    planes = np.moveaxis(RGBA[..., :3], 2, 0)
    stacked = encode_with_pillow(
        PIL.Image.fromarray(np.vstack(planes)), compression=compression, tiffinfo={278: 37}
    )
    with tifffile.TiffFile(io.BytesIO(stacked)) as opened:
        page = opened.pages[0]
    header = encode_tiff(planes, photometric="rgb", planarconfig="separate")
    encoded = overwrite_tags(
        header + stacked,
        Compression=page.compression,
        StripOffsets=[len(header) + offset for offset in page.dataoffsets],
        StripByteCounts=page.databytecounts,
    )
    np.testing.assert_array_equal(decode_image(encoded), RGBA[..., 2::-1])


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw", "group4"])
@pytest.mark.parametrize("photometric", [0, 1])
def test_one_bit(compression, photometric):
    mask = RGBA[..., 0] > 30000
    encoded = encode_with_pillow(
        PIL.Image.fromarray(mask), compression=compression, tiffinfo={262: photometric}
    )
    np.testing.assert_array_equal(decode_image(encoded), mask * 255)


@pytest.mark.parametrize("mode", ["P", "CMYK", "RGBA"])
def test_modes_agree_with_pillow(mode):
    image = PIL.Image.fromarray(RGBA_8 if mode == "RGBA" else RGBA_8[..., :3]).convert(mode)
    decoded = decode_image(encode_with_pillow(image, compression="tiff_lzw"))
    np.testing.assert_array_equal(decoded[..., ::-1], image.convert("RGB"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_from_0_to_1(dtype):
    encoded = encode_tiff((RGBA[..., :3] / 65535).astype(dtype), photometric="rgb")
    np.testing.assert_array_equal(decode_image(encoded), RGBA[..., 2::-1])


def test_floating_point_predictor():
    image = PIL.Image.fromarray((RGBA[..., 0] / 65535).astype(np.float32))
    encoded = encode_with_pillow(image, compression="tiff_lzw", tiffinfo={317: 3})
    np.testing.assert_array_equal(decode_image(encoded), RGBA[..., 0])


def test_white_is_zero_inverts_about_the_stated_maximum():
    encoded = encode_tiff(
        4095 - (RGBA[..., 0] >> 4), photometric="miniswhite", extratags=[(281, "H", 1, 4095)]
    )
    np.testing.assert_allclose(eight_bit(decode_image(encoded)), RGBA_8[..., 0], atol=1)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation(orientation):
    expected = PIL.Image.fromarray(RGBA_8[..., 0])
    expected.getexif()[274] = orientation
    encoded = encode_tiff(
        ~RGBA_8[..., 0], photometric="miniswhite", extratags=[(274, "H", 1, orientation)]
    )
    np.testing.assert_array_equal(decode_image(encoded), PIL.ImageOps.exif_transpose(expected))


@pytest.mark.parametrize(
    ("encoded", "cause"),
    [
        (encode_tiff(RGBA[..., 0].astype(np.int16)), "signed 16-bit"),
        (encode_tiff(RGBA[..., 0].astype(np.uint32)), "unsigned 32-bit"),
        (encode_tiff(np.full((4, 5), np.nan)), "outside 0 to 1"),
        (overwrite_tags(encode_tiff(RGBA[..., 0]), Compression=34712), "compression 34712"),
    ],
    ids=["int16", "uint32", "nan", "jpeg2000"],
)
def test_unsupported_layout_is_named(encoded, cause):
    with pytest.raises(BurnishError, match=cause):
        decode_image(encoded)
