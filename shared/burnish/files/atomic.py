"""Atomic, durable file writes."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from burnish.errors import BurnishError
from burnish.reasons import ReasonCode


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that is synced and renamed to `path` if the block succeeds.

    It has the permissions of the file that it replaces, so a private file stays private.
    """
    temporary_path = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with temporary_path.open("wb") as file:
            with suppress(OSError):
                shutil.copymode(path, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        raise BurnishError(
            f"{path}: cannot be written: {error.strerror or error}", ReasonCode.STORAGE_FAULT
        ) from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()
    sync_directory(path.parent)


def sync_directory(directory: Path) -> None:
    """Make the entries of `directory` durable, if the file system supports it."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
