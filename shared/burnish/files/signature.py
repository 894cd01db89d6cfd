"""Detecting that a file has changed, without reading it."""

from pathlib import Path

FileSignature = tuple[int, int, int, int] | None


def read_signature(path: Path) -> FileSignature:
    """Return a value that changes when the file is written or replaced. None if it is missing."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
