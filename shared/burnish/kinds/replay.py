"""The verified inputs from which a kind recomputes a result, and the comparison of its fields."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from burnish.config.cell import Cell
from burnish.config.version import read_file_hash
from burnish.errors import BurnishError
from burnish.files.images import Image
from burnish.learning.model_file import Card, ModelFile
from burnish.learning.store import ModelStore
from burnish.parts.measurements import Fields, is_blocked
from burnish.reasons import ReasonCode
from burnish.runtime.arrays import hash_array
from burnish.storage.images import find_stored_array, read_stored_array

# Processors round single-precision sums differently.
RELATIVE_TOLERANCE = 1e-4
_MESSAGE_FIELDS = ("refused", "pass_blocked")


class ReplayInputs:
    """Loads recorded images and models, and verifies each against its recorded hash.

    `substitute_model` replaces every recorded model of its kind. `call_cached(function, argument)`
    memoises a call for the duration of one replay.
    """

    def __init__(self, cell: Cell, substitute_model: ModelFile[Card] | None = None) -> None:
        self.cell, self.substitute_model = cell, substitute_model
        self.call_cached: Callable[..., Any] = cache(lambda function, argument: function(argument))
        self._load_cached: Callable[..., Any] = cache(self._load_verified)

    def load_model(self, load: Callable[[Path], Any], model_hash: str | None, kind: str) -> Any:
        """Return `load(path)` for the stored model of `kind`, or None if `model_hash` is None."""
        if self.substitute_model and self.substitute_model.card.kind == kind:
            return self.call_cached(load, self.substitute_model.path)
        return self._load_cached(load, model_hash) if model_hash else None

    def read_image(self, result: Fields) -> Image:
        """Return the image that `result` was computed from."""
        if "array" not in result:
            raise BurnishError("the result's input was not stored", ReasonCode.UNREADABLE_FILE)
        if not (path := find_stored_array(self.cell.state, result["input_id"])):
            raise BurnishError("the result's image is no longer stored", ReasonCode.UNREADABLE_FILE)
        image = read_stored_array(path)
        if hash_array(image) != result["array"]["hash"]:
            raise BurnishError(
                f"{path} does not match the recorded hash", ReasonCode.UNREADABLE_FILE
            )
        return image

    def _load_verified(self, load: Callable[[Path], Any], model_hash: str) -> Any:
        path = ModelStore(self.cell.state).get_path(model_hash)
        if read_file_hash(path) != model_hash:
            raise BurnishError(
                f"{path} is missing, or does not match the recorded hash",
                ReasonCode.MODEL_UNAVAILABLE,
            )
        return load(path)


def find_differences(recorded: Fields, recomputed: Fields) -> dict[str, tuple[Any, Any]]:
    """Return the (recorded, recomputed) values of each recomputed field that differs.

    Nested fields have dotted names. A message's wording may change between releases, so a refusal
    or a blocked pass is compared by its presence and its reason code.
    """
    ignored = {name for name in _MESSAGE_FIELDS if recorded.get(name) and recomputed.get(name)}
    if is_blocked(recorded) and not recorded.get("reason_code"):
        ignored.add("reason_code")  # Version 0.1.0 recorded none.
    return {
        path: values
        for name, value in recomputed.items()
        if name not in ignored
        for path, values in _iter_differences(recorded.get(name), value, name)
    }


def _iter_differences(old: Any, new: Any, name: str) -> Iterator[tuple[str, tuple[Any, Any]]]:
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for key in {**old, **new}:
            yield from _iter_differences(old.get(key), new.get(key), f"{name}.{key}")
    elif not _is_close(old, new):
        yield name, (old, new)


def _is_close(old: Any, new: Any) -> bool:
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_is_close, old, new, strict=True))
    if isinstance(old, float | int) and isinstance(new, float | int):
        return math.isclose(old, new, rel_tol=RELATIVE_TOLERANCE, abs_tol=1e-9)
    return bool(old == new)
