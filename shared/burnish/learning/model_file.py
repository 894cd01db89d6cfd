"""A model is one zip file: a JSON card and ONNX graphs. It holds no pickle and no code."""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from burnish import __version__
from burnish.errors import BurnishError, format_validation_error, refuse_newer_format
from burnish.files.atomic import write_atomically

FORMAT_VERSION = 2


class Card(BaseModel):
    """The metadata of every model. Each kind adds its own fields, and a default `kind`."""

    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    kind: str
    method: str
    data_hash: str
    simulated: bool = False
    validation: dict[str, float] = {}
    trained_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    trained_by: str = f"burnish {__version__}"


@dataclass(frozen=True)
class ModelFile[CardType: Card]:
    """An opened model file. Graphs are read on demand, so a service loads only those it runs."""

    path: Path
    card: CardType
    hash: str
    unsaved_graphs: Mapping[str, bytes] | None = field(default=None, repr=False)

    def graph(self, name: str) -> bytes:
        """Return the serialised ONNX graph `name`."""
        if self.unsaved_graphs is not None:
            return self.unsaved_graphs[name]
        with _open_archive(self.path) as archive:
            return archive.read(f"{name}.onnx")


def write_model(path: Path, card: Card, graphs: Mapping[str, bytes]) -> None:
    """Write `card` and the ONNX `graphs`, by name, atomically. Only a model is overwritten."""
    if path.is_file() and path.stat().st_size and b"card.json" not in path.read_bytes()[:64]:
        raise BurnishError(f"{path}: not a model file, so it is not overwritten. Give a new name.")
    with write_atomically(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("card.json", card.model_dump_json(), zipfile.ZIP_DEFLATED)
        for name, graph in graphs.items():
            archive.writestr(f"{name}.onnx", graph)


def read_model[CardType: Card](path: Path | str, card_type: type[CardType]) -> ModelFile[CardType]:
    """Open the model at `path`, of `card_type`'s kind, or of any kind for a plain `Card`."""
    path = Path(path)
    with _open_archive(path) as archive:
        fields = json.loads(archive.read("card.json"))
        version, kind = fields["format_version"], fields["kind"]
    refuse_newer_format(path, "model", version, FORMAT_VERSION)
    kind_field = card_type.model_fields["kind"]
    if not kind_field.is_required() and kind != kind_field.default:
        raise BurnishError(f"{path}: this is a {kind} model, not a {kind_field.default} model")
    try:
        card = card_type.model_validate(fields)
    except ValidationError as error:
        raise BurnishError(
            f"{path}: the model's card is damaged: {format_validation_error(error)}"
        ) from error
    with path.open("rb") as file:
        return ModelFile(path, card, compute_model_hash(file))


def compute_model_hash(file: io.BufferedIOBase) -> str:
    """Return the hash that identifies a model in records and in the store."""
    return hashlib.file_digest(file, "sha256").hexdigest()[:16]


@contextmanager
def _open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except OSError as error:
        raise BurnishError(f"{path}: cannot open the model: {error.strerror}") from error
    except (zipfile.BadZipFile, zlib.error, KeyError, TypeError, ValueError) as error:
        raise BurnishError(f"{path}: not a whole Burnish model file") from error
