"""Reads Zygo .dat, SDF and X3P files, and other formats through SurfaceTopography."""

import importlib
import struct
from pathlib import Path

import numpy as np

from burnish.errors import BurnishError
from burnish.files.notation import get_unit_size_um
from burnish.topography.heights import Topography

ZYGO_MAGIC_NUMBERS = (b"\x88\x1b\x03\x6f", b"\x88\x1b\x03\x70", b"\x88\x1b\x03\x71")
_ZYGO_MISSING = 2_147_483_640
# Counts per fringe, by the header's phase resolution.
_ZYGO_RESOLUTIONS = {0: 4096, 1: 32_768, 2: 131_072}
_UM_PER_M = 1e6


def read_zygo(path: Path) -> Topography:
    """Read the phase map of a MetroPro file."""
    content = path.read_bytes()
    (header_size,) = struct.unpack_from(">I", content, 6)
    intensity_size, width, height = struct.unpack_from(">I4xHH", content, 60)
    scale, wavelength_m, obliquity, pixel_m = struct.unpack_from(">ff4xf4xf", content, 164)
    (resolution,) = struct.unpack_from(">H", content, 218)
    offset = header_size + intensity_size
    if len(content) < (expected_size := offset + 4 * width * height):
        raise BurnishError(
            f"the file is truncated: it has {len(content):,} of {expected_size:,} bytes. "
            "Export it again."
        )
    if not width * height:
        raise BurnishError("the file has no phase map. Save the measurement with its phase data.")
    if resolution not in _ZYGO_RESOLUTIONS or not scale * wavelength_m * obliquity > 0:
        raise BurnishError("the header has no valid height scale. Export the file again.")
    counts = np.frombuffer(content, ">i4", width * height, offset).reshape(height, width)
    count_um = scale * obliquity * wavelength_m * _UM_PER_M / _ZYGO_RESOLUTIONS[resolution]
    heights_um = counts * count_um
    heights_um[counts >= _ZYGO_MISSING] = np.nan
    return Topography(heights_um, pixel_m * _UM_PER_M)


def read_sdf(path: Path) -> Topography:
    """Read an ISO 25178-71 file."""
    import sdfio

    file = sdfio.read(path)
    heights = np.require(file.data, requirements="W")
    heights *= _UM_PER_M
    return Topography(heights, file.header.x_scale * _UM_PER_M, file.header.y_scale * _UM_PER_M)


def read_x3p(path: Path) -> Topography:
    """Read the first layer of an ISO 25178-72 file."""
    import x3pio

    file = x3pio.read(path)
    if not isinstance(file, x3pio.Profile | x3pio.Surface) or not file.is_regular_grid:
        raise BurnishError("the points are not on a regular grid. Resample them on export.")
    return Topography(
        file.layers[0].z * _UM_PER_M,
        file.header.x.increment * _UM_PER_M,
        file.header.y.increment * _UM_PER_M,
        warnings=("Only the first layer was read.",) * (len(file.layers) > 1),
    )


def read_other_format(path: Path) -> Topography:
    """Read the default channel of any format that SurfaceTopography knows."""
    try:
        library = importlib.import_module("SurfaceTopography")
    except ImportError as error:
        raise BurnishError(
            "the format is not built in. Install the extra `burnish[instruments]`, or export the "
            "file as X3P, SDF or CSV."
        ) from error
    try:
        reader = library.open_topography(str(path))
    except library.Exceptions.CannotDetectFileFormat as error:
        raise BurnishError(
            "the format is unknown, or the file is truncated. Export it as X3P, SDF or CSV."
        ) from error
    scan = reader.topography()
    if not (scan.unit and scan.is_uniform and (unit_um := get_unit_size_um(scan.unit))):
        raise BurnishError(
            "the file has no regular grid of heights with a unit. Export it as X3P, SDF or CSV."
        )
    # The library indexes by x, then y.
    return Topography(scan.heights().T * unit_um, *(step * unit_um for step in scan.pixel_size))
