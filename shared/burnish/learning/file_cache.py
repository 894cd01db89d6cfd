"""Reloads a model or a reference when its file changes."""

from collections.abc import Callable
from pathlib import Path

from burnish.files.signature import FileSignature, read_signature


class FileCache[Value]:
    """Caches `load(path)` for each path, until that file is written or replaced."""

    def __init__(self, load: Callable[[Path], Value]) -> None:
        self._load = load
        self._entries: dict[Path, tuple[FileSignature, Value]] = {}

    def get(self, path: Path) -> Value:
        """Return the current value, for one `stat` call. `load` reports a missing file."""
        signature, entry = read_signature(path), self._entries.get(path)
        if entry is None or signature is None or entry[0] != signature:
            entry = self._entries[path] = signature, self._load(path)
        return entry[1]
