"""Uploads of instrument files as gauge readings."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

from pydantic import Base64Bytes, BaseModel, Field

from burnish.errors import BurnishError


class UploadedFile(BaseModel):
    name: str = Field(max_length=255)
    content: Base64Bytes


@contextmanager
def save_uploads(files: Sequence[UploadedFile]) -> Iterator[list[Path]]:
    """Yield the paths of temporary copies. An error in the block names the files as uploaded."""
    with tempfile.TemporaryDirectory() as directory:
        paths = []
        for index, file in enumerate(files):
            name = re.sub(r"[^\w .()+-]", "_", PureWindowsPath(file.name).name)[-60:]
            path = Path(directory, str(index), name.lstrip(".") or "upload")
            path.parent.mkdir()
            path.write_bytes(file.content)
            paths.append(path)
        try:
            yield paths
        except BurnishError as error:
            raise BurnishError(remove_directories(str(error), paths), error.code) from error


def remove_directories(message: str, paths: Sequence[Path]) -> str:
    """Return `message` with each of `paths` shortened to its name."""
    for path in paths:
        message = message.replace(str(path), path.name)
    return message
