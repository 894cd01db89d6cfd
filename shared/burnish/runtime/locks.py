"""Inter-process locks on directories."""

import fcntl
import os
from pathlib import Path

from burnish.errors import BurnishError


def lock_directory(directory: Path, busy_message: str) -> int:
    """Take an exclusive `flock` on `directory`, and return the descriptor that holds it.

    Raises `BurnishError` with `busy_message` if the directory is already locked.
    """
    directory.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        os.close(descriptor)
        raise BurnishError(busy_message) from error
    return descriptor
