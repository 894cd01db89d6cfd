"""Selects the reader for an instrument's file, by its content and then its suffix."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from burnish.errors import BurnishError, to_single_line
from burnish.files.paths import wrap_read_errors
from burnish.files.rows import WORKBOOK_SUFFIXES
from burnish.reasons import ReasonCode
from burnish.topography import binary_formats, text_formats
from burnish.topography.heights import Topography

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".xyz")
SUFFIXES = (
    *_TABLE_SUFFIXES,
    *WORKBOOK_SUFFIXES,
    *(".smd", ".sdf", ".x3p"),
    # Through SurfaceTopography.
    *(".al3d", ".datx", ".gwy", ".nms", ".opd", ".opdx", ".plu", ".plux", ".qep", ".sur", ".tmd"),
    *(".vk3", ".vk4", ".vk6", ".vk7", ".zon"),
)


def has_topography_suffix(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def read_topography(path: Path | str, *, units: tuple[str, str] | None = None) -> Topography:
    """Read a profile or a map. An unreadable file raises `BurnishError`, which names the cause.

    Parameters
    ----------
    path : Path or str
        A Zygo .dat, a Mitutoyo workbook, a Dektak CSV, an SMD, SDF or X3P file, or a table of x and
        z, or of x, y and z. Other formats need the extra `instruments`.
    units : (str, str), optional
        The units of the positions and of the heights, such as ("mm", "um"), for a table whose
        header states none.
    """
    path = Path(path)
    with wrap_read_errors(path):
        if not path.is_file() and path.exists():
            raise BurnishError(f"{path}: not a regular file", ReasonCode.UNREADABLE_FILE)
        with path.open("rb") as file:
            header = file.read(512)
    try:
        if not header:
            raise BurnishError("the file is empty")
        return _select_reader(header, path.suffix.lower(), units)(path)
    except BurnishError as error:
        cause = str(error)
    except Exception as error:  # Each library raises its own types for a damaged file.
        cause = f"the file is truncated or damaged ({error}). Export it again."
    message = cause if cause.startswith(str(path)) else f"{path}: {cause}"
    raise BurnishError(to_single_line(message), ReasonCode.UNREADABLE_FILE)


def _select_reader(
    header: bytes, suffix: str, units: tuple[str, str] | None
) -> Callable[[Path], Topography]:
    header = header.removeprefix(b"\xef\xbb\xbf")
    if header.startswith(binary_formats.ZYGO_MAGIC_NUMBERS):
        return binary_formats.read_zygo
    if header.startswith(b"ISO 5436") or suffix == ".smd":
        return text_formats.read_smd
    if header.startswith((b"aISO-", b"bISO-", b"aBCR-", b"bBCR-")) or suffix == ".sdf":
        return binary_formats.read_sdf
    if suffix == ".x3p":
        return binary_formats.read_x3p
    if suffix in WORKBOOK_SUFFIXES:
        return partial(text_formats.read_workbook_profile, units=units)
    if header.startswith(b"Scan Parameters"):
        return text_formats.read_dektak
    if suffix in _TABLE_SUFFIXES and (b"\0" not in header or suffix != ".dat"):
        return partial(text_formats.read_height_table, units=units)
    return binary_formats.read_other_format
