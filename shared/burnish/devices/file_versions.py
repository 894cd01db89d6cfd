"""Identifies a version of a file, and detects a partly written file."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import xxhash

from burnish.files.paths import is_image

if TYPE_CHECKING:
    from burnish.files.images import Image

_TAIL_BYTES = 256
_MAX_FRAGMENT_BYTES = 512_000_000


class FileVersion(NamedTuple):
    """The file attributes that a write changes and a rename preserves."""

    inode: int
    size_bytes: int
    mtime_ns: int

    def compute_key(self, name: str) -> str:
        """Return the key in `CAMERA.done`. Stored keys depend on this exact format."""
        return xxhash.xxh3_128_hexdigest(os.fsencode(f"{name} {self.size_bytes} {self.mtime_ns}"))

    def compute_content_key(self, content: bytes) -> str:
        """Return a key without the name. It includes `content`, because inodes are reused."""
        digest = xxhash.xxh3_128(f"{self.inode} {self.mtime_ns} ".encode())
        digest.update(content)
        return digest.hexdigest()


class Fragment(NamedTuple):
    """The last bytes written to a file at some time, ending at the offset `end`."""

    end: int
    tail: bytes

    def is_prefix_of(self, content: bytes, *, strict: bool) -> bool:
        """Return whether `content` has these bytes. With `strict`, it must also continue them."""
        is_equal = content[self.end - len(self.tail) : self.end] == self.tail
        return is_equal and (not strict or create_fragment(content).end > self.end)


def is_image_file(name: str) -> bool:
    """Return whether `name` is an image. Hidden files are treated as temporary files."""
    return is_image(name) and not name.startswith(".")


def read_version(directory: Path, name: str) -> FileVersion | None:
    """Return the file's version, or None if it is missing or inaccessible."""
    try:
        status = os.stat(f"{directory}/{name}")  # noqa: PTH116 - a Path triples the cost
    except OSError:
        return None
    return FileVersion(status.st_ino, status.st_size, status.st_mtime_ns)


def create_fragment(content: bytes) -> Fragment:
    """Return the tail of `content`, without trailing zeros, which may be preallocated space."""
    written = content.rstrip(b"\0")
    return Fragment(len(written), written[-_TAIL_BYTES:])


def read_fragment(path: Path) -> Fragment | None:
    """As `create_fragment`, usually without reading the whole file. None if it is unreadable."""
    try:
        with path.open("rb") as file:
            size_bytes = file.seek(0, os.SEEK_END)
            start = file.seek(max(0, size_bytes - _TAIL_BYTES))
            if tail := file.read(_TAIL_BYTES).rstrip(b"\0"):
                return Fragment(start + len(tail), tail)
            file.seek(0)
            return create_fragment(file.read(min(size_bytes, _MAX_FRAGMENT_BYTES)))
    except OSError:
        return None


def has_unwritten_rows(content: bytes, pixels: Image) -> bool:
    """Return whether the zeros that end `content` cover at least one row of its `pixels`."""
    height, width = pixels.shape[:2]
    zero_byte_count = len(content) - create_fragment(content).end
    return bool(zero_byte_count >= len(content) / height and (pixels == 0).sum() >= width)


def has_zero_padding(content: bytes) -> bool:
    """Return whether `content` may be preallocated. A PNG or JPEG decoder detects that itself."""
    return content.endswith(bytes(64)) and not content.startswith((b"\x89PNG", b"\xff\xd8"))
