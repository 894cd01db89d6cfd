"""The `[cleaning]` section of the cell file."""

from typing import Annotated, Literal

from pydantic import PositiveFloat

from burnish.rust.grades import DEFAULT_LIMITS, GradeLimits
from burnish.settings import CellPath, ConfigModel, ModelSlot, Name

DEFAULT_BLUENESS = 0.15
# An incomplete pass only needs another, so a higher confidence costs more beam time overall.
DEFAULT_CONFIDENCE = 0.8
DEFAULT_PILOT_COUNT = 6


class OverviewSettings(ConfigModel):
    """`[cleaning.overview]`: a second camera, which grades many tiles in each image."""

    camera: Name
    """Name of the colour camera. It needs a valid station check, and at most 0.2 mm per pixel."""
    field_mm: tuple[PositiveFloat, PositiveFloat]
    """Width (along x) and height of its field of view, in mm."""
    camera_offset_mm: tuple[float, float] = (0.0, 0.0)
    """Offset (x, y) from the beam to the centre of its field, in mm."""


class CleaningSettings(ConfigModel):
    """The cleaning station's camera geometry, and how its images are graded."""

    camera: Name
    """Name of the colour camera that captures the tiles.

    It needs fixed exposure and white balance, and a valid station check.
    """
    field_mm: tuple[PositiveFloat, PositiveFloat]
    """Width (along x) and height of the camera's field of view, in mm. No tile is larger."""
    mount: Literal["side-by-side", "swapped"]
    """Whether the camera and the laser are mounted together, or exchanged by an operator."""
    camera_offset_mm: tuple[float, float] = (0.0, 0.0)
    """Offset (x, y) from the beam to the centre of the camera's field, in mm."""
    overview: OverviewSettings | None = None
    """A wide-field camera. The tiles that it cannot decide are captured with `camera`."""
    spot_mm: PositiveFloat | None = None
    """The beam's 1/e² diameter on the part, in mm. Lines are at most 75% of it apart.

    A scan head or a recipe's `region` requires it. The default is the largest `spacing_mm`.
    """
    capture_s: PositiveFloat = 0.2
    """The time at rest for one close-up image and its analysis, in seconds, for time estimates."""
    empty_table_mm: tuple[float, float] | None = None
    """A point where the table is always uncovered and looks as it does under the part.

    It is in the beam's coordinates, in mm. The default is a corner of the travel.
    """
    rust_model: Annotated[CellPath | None, ModelSlot("rust")] = None
    """Model file from `burnish rust train`; by default rust is segmented by colour rules."""
    grades: GradeLimits = DEFAULT_LIMITS
    """Maximum rust area fractions of grades A, B and C."""
    heat_tint_blueness: PositiveFloat = DEFAULT_BLUENESS
    """Metal is heat-tinted where log(blue / red) exceeds that of calibrated white by this much.

    A tile is damaged if over 1% of it is heat-tinted.
    """
