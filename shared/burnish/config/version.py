"""A configuration version: the hash of a cell's settings and of the files that they name."""

import json
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from burnish.cleaning.camera_geometry import get_geometry_path
from burnish.config.cell import Cell
from burnish.files.json_hash import hash_json
from burnish.files.signature import FileSignature, read_signature
from burnish.flatten import flatten_mapping
from burnish.learning.model_file import compute_model_hash
from burnish.redaction import redact_values

# These sections cannot change a measurement, so they are not part of the version.
INFRASTRUCTURE_SECTIONS = {
    *("state", "secrets", "broker", "influxdb", "arrays", "console", "modbus", "recorder"),
}


@dataclass(frozen=True)
class Configuration:
    """`settings` holds no secret and no host path. `files` maps cell-file keys to hashes."""

    settings: dict[str, Any]
    files: dict[str, str]

    @cached_property
    def version(self) -> str:
        return hash_json([self.settings, self.files])


def read_configuration(cell: Cell) -> Configuration:
    """Return the cell's settings, with the hashes that its models and calibrations have now.

    Paths are made relative to the cell file, so every host and container gets one version.
    """
    settings_json = cell.model_dump_json(exclude=INFRASTRUCTURE_SECTIONS, exclude_none=True)
    if cell.source:
        directory = json.dumps(f"{cell.source.path.parent}/", ensure_ascii=False)
        settings_json = settings_json.replace(directory.removesuffix('"'), '"')
    hashes = {key: read_file_hash(path) for key, path in get_versioned_files(cell).items()}
    return Configuration(
        settings=redact_values(json.loads(settings_json)),
        files={key: content_hash for key, content_hash in hashes.items() if content_hash},
    )


def list_changes(old: Configuration, new: Configuration) -> list[dict[str, Any]]:
    """Return the `key`, `old` and `new` value of each setting and file hash that differs."""
    old_values, new_values = (
        flatten_mapping(configuration.settings)
        | {f"{key} (file)": value for key, value in configuration.files.items()}
        for configuration in (old, new)
    )
    return [
        {"key": key, "old": old_values.get(key), "new": new_values.get(key)}
        for key in sorted(old_values | new_values)
        if old_values.get(key) != new_values.get(key)
    ]


def get_named_files(cell: Cell) -> dict[str, Path]:
    """Return model and calibration paths by key, such as `roughness.model`. They may not exist."""
    return {
        key: value
        for key, value in flatten_mapping(cell.model_dump(exclude=INFRASTRUCTURE_SECTIONS)).items()
        if isinstance(value, Path) and (not value.exists() or value.is_file())
    }


def get_versioned_files(cell: Cell) -> dict[str, Path]:
    """Return the named files that affect verdicts. A camera's video file is only an input."""
    return {
        key: path for key, path in get_named_files(cell).items() if not key.startswith("cameras.")
    } | {
        f"camera_geometry.{camera}": get_geometry_path(cell.state, camera)
        for camera in (cell.cameras if cell.cleaning else ())
    }


def read_file_hash(path: Path) -> str | None:
    """Return the hash by which records identify the file, or None if it is unreadable."""
    try:
        return _compute_hash(path, read_signature(path))
    except OSError:
        return None


@lru_cache(64)
def _compute_hash(path: Path, _: FileSignature) -> str:
    with path.open("rb") as file:
        return compute_model_hash(file)
