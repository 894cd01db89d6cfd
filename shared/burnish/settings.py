"""Base classes and field types for the sections of the cell file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo


class ConfigModel(BaseModel):
    """Immutable settings. An unknown key, a NaN or a quoted number is a validation error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def _resolve_cell_path(path: Path, info: ValidationInfo) -> Path:
    directory: Path = (info.context or {}).get("directory", Path())
    return directory / path.expanduser()


# A path that is relative to the directory of the cell file.
CellPath = Annotated[Path, AfterValidator(_resolve_cell_path)]
# Names become topic levels, InfluxDB tags and file names.
Name = Annotated[str, Field(pattern="^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$")]


@dataclass(frozen=True)
class ModelSlot:
    """Marks a field that holds model paths, which `burnish model` then manages.

    `kind` is that of the models' cards. None means the section's key in the cell file.
    """

    kind: str | None = None


class ModelSettings(ConfigModel):
    """A section whose only key is a model."""

    model: Annotated[CellPath, ModelSlot()]
    """Path of the model file."""


class Recipe(ConfigModel):
    """`[recipes.NAME]`: the process for a part, and its limits. Each subclass narrows `kind`."""

    judges_part: ClassVar[bool] = True  # If False, its jobs end with no verdict.

    kind: str
    """The type of recipe, which determines its other keys."""
    number: int | None = Field(None, ge=1, le=65535)
    """The number by which a PLC selects the recipe, unique in the cell. A spray or station recipe
    cannot have one."""

    def list_cameras(self) -> list[str]:
        """Return the names of the cameras that the recipe uses. The cell must define them."""
        return []
