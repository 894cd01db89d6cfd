"""Resolution of paths from other operating systems, and file errors that name the path."""

import os.path
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

from burnish.errors import BurnishError
from burnish.reasons import ReasonCode

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".ppm")


def is_image(name: str) -> bool:
    return name.lower().endswith(_IMAGE_SUFFIXES)


@contextmanager
def wrap_read_errors(path: Path | str) -> Iterator[None]:
    """Convert an `OSError` in the block to a `BurnishError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise BurnishError(
            f"{path}: {error.strerror or error}", ReasonCode.UNREADABLE_FILE
        ) from error


def resolve_path(directory: Path, path_text: str) -> Path:
    """Resolve `path_text` relative to `directory`. If no file matches, return the literal path.

    Matching ignores case and Unicode normalisation, as on Windows and macOS. A path with a Windows
    drive or UNC share resolves to its longest suffix that exists under `directory`.
    """
    literal_path = directory / path_text.replace("\\", "/")
    if _is_existing_path(literal_path) or not path_text:
        return literal_path
    windows = PureWindowsPath(path_text)
    if windows.drive:
        suffixes = [windows.parts[start:] for start in range(1, len(windows.parts))]
    else:
        suffixes = [] if windows.root else [windows.parts]
    return next(
        filter(None, (_find_case_insensitive(directory, suffix) for suffix in suffixes)),
        literal_path,
    )


def _find_case_insensitive(directory: Path, components: tuple[str, ...]) -> Path | None:
    for component in components:
        if not _is_existing_path(directory / component):
            try:
                (component,) = (
                    entry.name
                    for entry in directory.iterdir()
                    if _is_same_name(entry.name, component)
                )
            except OSError, ValueError:
                return None
        directory /= component
    return directory


def _is_same_name(name: str, other_name: str) -> bool:
    return len({unicodedata.normalize("NFC", text).casefold() for text in (name, other_name)}) == 1


def _is_existing_path(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 - Path.exists raises on a name that is too long
