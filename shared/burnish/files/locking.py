"""A blocking inter-process lock for read-modify-write updates of a file."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def lock_for_update(path: Path) -> Iterator[None]:
    """Exclude other updaters of `path`. It locks the directory, since a rename replaces `path`."""
    descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
