"""Model slots: the keys of the cell file whose fields are annotated with `ModelSlot`."""

from functools import cache
from pathlib import Path
from typing import get_args

from burnish.config.cell import Cell
from burnish.config.version import get_named_files, read_file_hash
from burnish.settings import ConfigModel, ModelSlot


def get_slots(cell: Cell) -> dict[str, Path]:
    """Return the path of each of the cell's models, by its dotted key."""
    return {key: path for key, path in get_named_files(cell).items() if get_slot_kind(key)}


def get_slot_kind(key: str) -> str | None:
    """Return the kind of model that a dotted key of the cell file takes, or None for other keys.

    >>> get_slot_kind("roughness.models_by_finish.turned"), get_slot_kind("roughness.finish_model")
    ('roughness', 'finish')
    """
    return _get_kinds_by_field().get(tuple(key.split(".")[:2]))


def get_active_hashes(cell: Cell) -> set[str]:
    """Return the hashes of the model files that are now in the cell's slots."""
    return set(filter(None, map(read_file_hash, get_slots(cell).values())))


@cache
def _get_kinds_by_field() -> dict[tuple[str, ...], str]:
    return {
        (section_name, field_name): marker.kind or section_name
        for section_name, section in Cell.model_fields.items()
        for section_type in (section.annotation, *get_args(section.annotation))
        if isinstance(section_type, type) and issubclass(section_type, ConfigModel)
        for field_name, field in section_type.model_fields.items()
        for marker in field.metadata
        if isinstance(marker, ModelSlot)
    }
