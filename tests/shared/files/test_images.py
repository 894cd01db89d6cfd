import io
import struct
import tracemalloc
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps, PngImagePlugin

from burnish.errors import BurnishError
from burnish.files.images import decode_image, eight_bit, grey, read_image, to_eight_bit_grey

# pytest drops the filter with which the reader silences Pillow.
pytestmark = pytest.mark.filterwarnings("ignore:::PIL.TiffImagePlugin")

COLOUR = np.random.default_rng(0).integers(0, 250, (40, 56, 3), np.uint8)
GREY = COLOUR[..., 0].copy()
GREY_16 = GREY.astype(np.uint16)


def encode_with_opencv(image, suffix):
    return cv2.imencode(suffix, image)[1].tobytes()


def encode_with_pillow(source_image, format, **options):
    source_image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def encode_tiff(image, **options):
    tifffile.imwrite(file := io.BytesIO(), image, **options)
    return file.getvalue()


def encode_pgm(image, max_value):
    return b"P5\n# a camera\n56 40\n%d\n" % max_value + image.astype(">u2").tobytes()


def encode_png_with_sbit(image, bits):
    (chunks := PngImagePlugin.PngInfo()).add(b"sBIT", bytes([bits]))
    return encode_with_pillow(Image.fromarray(image), "PNG", pnginfo=chunks)


FILES = {
    "png": encode_with_opencv(COLOUR, ".png"),
    "png16": encode_with_opencv(GREY_16 * 257, ".png"),
    "jpeg": encode_with_opencv(COLOUR, ".jpg"),
    "progressive": encode_with_pillow(Image.fromarray(GREY), "JPEG", progressive=True),
    "tiff": encode_tiff(GREY),
    "lzw": encode_with_opencv(COLOUR, ".tif"),
    "tiles": encode_tiff(GREY_16, tile=(16, 16), compression="zlib"),
    "planar": encode_tiff(COLOUR.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
    "bmp": encode_with_opencv(COLOUR, ".bmp"),
    "pgm": encode_with_opencv(GREY, ".pgm"),
    "pgm16": encode_pgm(GREY_16, 4095),
}


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp", ".pnm"])
@pytest.mark.parametrize("image", [GREY, COLOUR], ids=["grey", "colour"])
def test_lossless_formats_give_the_same_pixels(tmp_path, suffix, image):
    path = tmp_path / f"Prüfstück 表面{suffix}"
    path.write_bytes(encode_with_opencv(image, suffix))
    decoded = read_image(path)
    assert np.array_equal(decoded, image)
    assert decoded.flags.writeable and decoded.flags.c_contiguous


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pnm"])
@pytest.mark.parametrize(("gain", "bit_depth"), [(16, 12), (4095 / 255, 12), (256, 16), (257, 16)])
@pytest.mark.parametrize("image", [GREY, COLOUR], ids=["grey", "colour"])
def test_12_and_16_bit_files_decode_equally(suffix, gain, bit_depth, image):
    wide = np.rint(image * float(gain)).astype(np.uint16)
    assert np.array_equal(
        eight_bit(decode_image(encode_with_opencv(wide, suffix), bit_depth=bit_depth)), image
    )


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_declared_depth_is_applied(bits):
    max_value, image = 2**bits - 1, GREY_16 << bits - 8
    tagged = encode_tiff(image, extratags=[(281, "H", 1, max_value)])
    for encoded in encode_pgm(image, max_value), encode_png_with_sbit(GREY_16 << 8, bits), tagged:
        assert np.array_equal(eight_bit(decode_image(encoded)), GREY)


@pytest.mark.parametrize(
    "encoded",
    [
        encode_with_opencv(GREY_16 // 20 * 257, ".png"),
        encode_with_opencv(GREY_16 // 20 * 256, ".tif"),
        encode_with_opencv(GREY_16 // 5 * 64, ".pgm"),
        encode_png_with_sbit(GREY_16 * 16, 12),
        encode_tiff(GREY_16 * 13, extratags=[(281, "H", 1, 65535)]),
        encode_with_opencv(GREY_16 + 3, ".png"),
    ],
    ids=["8 bits repeated", "8 bits shifted", "10 bits shifted", "sBIT", "tagged", "dark at 12"],
)
def test_dark_frame_is_not_rescaled(encoded):
    assert eight_bit(decode_image(encoded)).max() < 16


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("format", "image"),
    [
        ("JPEG", GREY),
        ("PNG", GREY),
        ("PNG", GREY_16 * 257),
        ("TIFF", GREY),
        ("TIFF", GREY_16 * 257),
    ],
    ids=["jpeg", "png", "png16", "tiff", "tiff16"],
)
def test_exif_orientation_is_applied(format, image, orientation):
    (exif := Image.Exif())[274] = orientation
    unrotated = Image.fromarray(decode_image(encode_with_pillow(Image.fromarray(image), format)))
    unrotated.getexif()[274] = orientation
    decoded = decode_image(encode_with_pillow(Image.fromarray(image), format, exif=exif))
    assert np.array_equal(decoded, ImageOps.exif_transpose(unrotated))


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
@pytest.mark.parametrize("mode", ["LA", "RGBA", "P"])
def test_alpha_and_palette_are_removed(format, mode):
    source_image = Image.fromarray(GREY).convert(mode)
    assert np.array_equal(grey(decode_image(encode_with_pillow(source_image, format))), GREY)


def test_packed_12_bit_tiff():
    bits = np.unpackbits((GREY_16 << 4).astype(">u2").view(np.uint8)).reshape(-1, 16)[:, 4:]
    file = io.BytesIO(encode_tiff(np.packbits(bits).reshape(len(GREY), -1), metadata=None))
    with tifffile.TiffFile(file) as packed:
        packed.pages[0].tags["ImageWidth"].overwrite(GREY.shape[1])
        packed.pages[0].tags["BitsPerSample"].overwrite(12)
    assert np.array_equal(eight_bit(decode_image(file.getvalue())), GREY)


@pytest.mark.parametrize("max_value", [15, 255, 4095, 65535])
@pytest.mark.parametrize(("magic", "shape"), [(b"P5", (1, 2)), (b"P6", (1, 2, 3))])
def test_binary_netpbm_is_scaled_by_its_maximum(magic, shape, max_value):
    samples = np.zeros(shape, "u1" if max_value < 256 else ">u2")
    samples[0, 1] = max_value
    image = decode_image(b"%s 2 1 %d\n" % (magic, max_value) + samples.tobytes())
    assert np.array_equal(image, (samples > 0) * np.iinfo(samples.dtype).max)


@pytest.mark.parametrize(
    "header", [b"1 1 0", b"1 1 65536", b"0 1 255", b"-1 -1 255", b"1 x 255", b"1 1 9#c"]
)
def test_invalid_netpbm_header_is_refused(header):
    with pytest.raises(BurnishError, match="truncated or corrupt"):
        decode_image(b"P5 " + header + b"\n" + bytes(8))


def test_netpbm_comment_separates_header_fields():
    assert decode_image(b"P5#a\n2#b\n1#c\n255\n#9").tolist() == [[*b"#9"]]


def test_netpbm_header_length_is_limited():
    for comment_length in range(235, 260):
        encoded = b"P5 1 1 #" + b"x" * comment_length + b"\n4095\n\x0f\xff"
        assert decode_image(encoded).tolist() == [[65535]]
    for comment_length in range(65524, 65540):
        with pytest.raises(BurnishError, match="truncated or corrupt"):
            decode_image(b"P5 1 1 #" + b"x" * comment_length + b"\n4095\n" + bytes(2))


def test_ascii_pgm():
    assert decode_image(b"P2 2 1 15\n0 15\n").tolist() == [[0, 255]]
    assert decode_image(b"P2 2 1 4095\n0 4095\n").tolist() == [[0, 65535]]


@pytest.mark.parametrize("format_name", FILES)
def test_truncated_file_is_refused_without_output(format_name, capfd):
    encoded = FILES[format_name]
    complete_image = decode_image(encoded)
    for length in [*range(0, len(encoded), 37), *range(len(encoded) - 20, len(encoded))]:
        try:
            assert np.array_equal(decode_image(encoded[:length], "cut.img"), complete_image)
        except BurnishError as error:
            assert str(error).startswith("cut.img: ")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("format_name", ["png", "jpeg", "lzw"])
def test_preallocated_file_is_refused(format_name):
    encoded = FILES[format_name]
    with pytest.raises(BurnishError, match="truncated or corrupt"):
        decode_image(encoded[: len(encoded) // 2].ljust(len(encoded), b"\0"))


@pytest.mark.accuracy
@settings(
    derandomize=True,
    deadline=None,
    max_examples=400,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    st.sampled_from(list(FILES)),
    st.lists(st.tuples(st.integers(-200, 300), st.integers(0, 255)), min_size=1, max_size=4),
)
def test_corrupted_file_decodes_or_raises(capfd, format_name, changes):
    damaged = bytearray(FILES[format_name])
    for position, byte in changes:
        damaged[position] = byte
    try:
        image = decode_image(bytes(damaged))
        assert image.dtype in (np.uint8, np.uint16) and image.shape[2:] in ((), (3,))
    except BurnishError as error:
        assert "\n" not in str(error)
    assert capfd.readouterr() == ("", "")


def test_oversized_image_is_refused_from_its_header():
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + FILES["png"][24:29]
    png = FILES["png"][:12] + header + struct.pack(">I", zlib.crc32(header)) + FILES["png"][33:]
    bmp = FILES["bmp"][:18] + struct.pack("<II", 60_000, 60_000) + FILES["bmp"][26:]
    for encoded in png, bmp, b"P5 60000 60000 255\n":
        with pytest.raises(BurnishError, match="60000 x 60000 pixels exceeds the limit"):
            decode_image(encoded)


def test_errors_name_the_file_and_cause(tmp_path):
    (tmp_path / "notes.png").write_text("not an image")
    (tmp_path / "empty.png").touch()
    (tmp_path / "float.tif").write_bytes(encode_tiff(GREY.astype(np.float32)))
    causes = {
        "notes.png": "not a PNG",
        "empty.png": "empty",
        "float.tif": "8 or 16 bits",
        "absent.png": "No such file",
        "": "Is a directory",
    }
    for name, cause in causes.items():
        with pytest.raises(BurnishError, match=f"{name}: .*{cause}"):
            read_image(tmp_path / name)


@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 3), (70, 9, 3)])
def test_eight_bit_handles_any_strides(shape):
    image = np.random.default_rng(0).integers(0, 65536, shape, np.uint16)[::-1, ::2]
    narrow = (image >> 8).astype(np.uint8)
    assert np.array_equal(eight_bit(image), narrow)
    assert np.array_equal(to_eight_bit_grey(image), grey(narrow))


def test_decoding_does_not_copy_the_file():
    source_image = np.full((1000, 1000, 3), 60_000, np.uint16)
    encoded = cv2.imencode(".tif", source_image, [cv2.IMWRITE_TIFF_COMPRESSION, 1])[1].tobytes()
    decode_image(encoded)
    tracemalloc.start()
    decode_image(encoded)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.5 * source_image.nbytes


@pytest.mark.parametrize("width", [53, 56])
@pytest.mark.parametrize("is_top_down", [False, True])
def test_grey_bmp_rows_are_unpadded_and_upright(width, is_top_down):
    encoded = encode_with_opencv(image := GREY[:, :width], ".bmp")
    if is_top_down:
        encoded, image = encoded[:22] + struct.pack("<i", -len(image)) + encoded[26:], image[::-1]
    np.testing.assert_array_equal(decode_image(encoded), image, strict=True)


def test_uncompressed_tiff_strips_in_any_order():
    encoded = encode_tiff(GREY, rowsperstrip=20)
    np.testing.assert_array_equal(decode_image(encoded), GREY)
    offsets = tifffile.TiffFile(io.BytesIO(encoded)).pages[0].dataoffsets
    swapped = encoded.replace(struct.pack("<II", *offsets), struct.pack("<II", *offsets[::-1]))
    np.testing.assert_array_equal(decode_image(swapped), np.roll(GREY, 20, axis=0))
