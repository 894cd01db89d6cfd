"""The lock that a running job holds, which defers configuration changes until the job ends."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_DIRECTORY = Path("claims", "job")


@contextmanager
def hold_job_lock(state_directory: Path) -> Iterator[None]:
    """Wait for the lock, and hold it until the block ends or this process exits."""
    directory = state_directory / _DIRECTORY
    directory.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def is_job_running(state_directory: Path) -> bool:
    """Return whether the lock is held. A worker on another host always gets False."""
    try:
        descriptor = os.open(state_directory / _DIRECTORY, os.O_RDONLY)
    except OSError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False
