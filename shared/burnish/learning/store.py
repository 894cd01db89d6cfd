"""The models that a cell has used, stored by hash, so that every result can be replayed."""

import io
import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

from burnish.errors import BurnishError, TransientError
from burnish.files.atomic import write_atomically
from burnish.files.signature import read_signature
from burnish.learning.file_cache import FileCache
from burnish.learning.model_file import compute_model_hash

COPY_SETTLE_S = 1  # A model file that changed this recently may be partly copied.


class ModelStore:
    """The content-addressed model files in the state directory `state`."""

    def __init__(self, state: Path) -> None:
        self.directory = state / "models"

    def add_model(self, path: Path) -> str:
        """Store a copy of the model at `path`, and return its hash."""
        try:
            content = path.read_bytes()
        except OSError as error:
            raise BurnishError(f"{path}: cannot open the model: {error.strerror}") from error
        model_hash = compute_model_hash(io.BytesIO(content))
        if not self.get_path(model_hash).exists():
            self.directory.mkdir(parents=True, exist_ok=True)
            with write_atomically(self.get_path(model_hash)) as file:
                file.write(content)
        return model_hash

    def get_path(self, model_hash: str) -> Path:
        """Return the path for `model_hash`, whether or not that model is stored."""
        if not model_hash.isalnum():
            raise BurnishError(f"{model_hash!r} is not a model's hash")
        return self.directory / f"{model_hash}.burnish"


class LiveModel[Model]:
    """The model at `path`, opened by `load`, and reloaded when that file is replaced.

    Each version is copied to the `ModelStore` of the state directory `state`.
    """

    def __init__(self, state: Path, path: Path, load: Callable[[Path], Model]) -> None:
        self.path = path
        self._store = ModelStore(state)
        self._hashes = FileCache(self._store.add_model)
        self._load = lru_cache(2)(lambda model_hash: load(self._store.get_path(model_hash)))

    def current(self) -> Model:
        """Return the model that is at `path` now. Fast enough to call for every frame."""
        return self.get_by_hash(self._hashes.get(self.path))

    def get_by_hash(self, model_hash: str) -> Model:
        """Return a specific version, for an input that was in flight during a model switch."""
        if not (stored := self._store.get_path(model_hash)).exists():
            self._store.add_model(self.path)
        try:
            return self._load(model_hash)
        except BurnishError as error:
            error_type = TransientError if self._is_being_written() else BurnishError
            raise error_type(str(error).replace(str(stored), str(self.path))) from error

    def _is_being_written(self) -> bool:
        signature = read_signature(self.path)
        return signature is not None and abs(time.time() - signature[2] / 1e9) < COPY_SETTLE_S


class ModelCache:
    """All the models of one service: a `LiveModel` for each path and loader, created on use."""

    def __init__(self, state_directory: Path) -> None:
        self._state_directory = state_directory
        self._models: dict[tuple[Path, object], LiveModel[Any]] = {}

    def get_model[Model](
        self, path: Path, load: Callable[[Path], Model], model_hash: str | None = None
    ) -> Model:
        """Return the current model at `path`, or the version `model_hash`, opened by `load`."""
        if (path, load) not in self._models:
            self._models[path, load] = LiveModel(self._state_directory, path, load)
        live: LiveModel[Model] = self._models[path, load]
        return live.get_by_hash(model_hash) if model_hash else live.current()
