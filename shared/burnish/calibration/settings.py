"""`[station]`, and recipes of kind `station`."""

from typing import Literal

from pydantic import Field, PositiveFloat

from burnish.settings import ConfigModel, Name, Recipe


class StationSettings(ConfigModel):
    """`[station]`: the lifetime of a station check, and the calibration references."""

    check_valid_h: float = Field(24, gt=0, le=24 * 366)
    """Time for which a passed check or a calibration stays valid, in hours."""
    grey_reflectance: float = Field(0.18, ge=0.05, le=0.5)
    """Reflectance of the grey card, as a fraction."""
    paper_reflectance: float = Field(0.85, ge=0.6, le=1)
    """Reflectance of the printed target's bare paper, or of a grid's white card, as a fraction."""
    print_scale: float = Field(1, ge=0.5, le=2)
    """Measured length of the target's ruler divided by its nominal length."""


class StationRecipe(Recipe):
    """Calibrates or checks a camera. An operator positions the references. It has no verdict."""

    judges_part = False

    kind: Literal["station"]
    """Selects this recipe type."""
    camera: Name
    """Name of the camera, as in `[cameras.NAME]`."""
    action: Literal["check", "calibrate", "gantry"] = "check"
    """`check` compares the target with the calibration. `calibrate` also needs the grey card.

    `gantry` moves a cleaning cell's gantry, to measure the camera's scale, orientation and offset.
    """
    grid_pitch_mm: PositiveFloat | None = None
    """For `calibrate`, the pitch of a bought grid that replaces the printed target, in mm.

    The job then also asks for a white card.
    """
    mark_mm: tuple[float, float] | None = None
    """For `gantry`, where the mark is placed, in mm. The default is the centre of the travel."""
    camera_offset_mm: tuple[float, float] | None = None
    """For `gantry`, the camera's approximate offset from the beam, in mm.

    The default is `cleaning.camera_offset_mm`.
    """

    def list_cameras(self) -> list[str]:
        return [self.camera]
