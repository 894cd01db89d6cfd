"""Recipes of kind `cleaning`, which combine the cleaning, laser and surface limits."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from burnish.cleaning.region_settings import RegionSettings
from burnish.cleaning.settings import DEFAULT_CONFIDENCE, DEFAULT_PILOT_COUNT
from burnish.devices.settings import Limits
from burnish.inspection.settings import SurfaceLimits
from burnish.settings import CellPath, Name, Recipe


class CleaningRecipe(Recipe, SurfaceLimits):
    """An area to clean to a rust grade, or with `coupon` an area for parameter trials."""

    kind: Literal["cleaning"]
    """Selects this recipe type."""
    origin_mm: tuple[float, float]
    """The nominal position of the part's (0, 0), in the beam's coordinates, in mm."""
    size_mm: tuple[PositiveFloat, PositiveFloat] | None = None
    """The width and height of a rectangular area from `origin_mm`, in mm. At most 50,000 tiles."""
    region: RegionSettings | None = None
    """Areas of any shape, holes and keep-out zones, and how the camera locates the part."""
    material: Name = "steel"
    """Recipes with one material use the same trials. Use a new name after changing the optics."""
    coupon: bool = False
    """Collect trials on a scrap plate instead of cleaning a part.

    Some tiles will be damaged. It needs 24 tiles; 64 are better.
    """
    trials: CellPath | None = None
    """A table of further trials to learn from."""
    alignment: Name | None = None
    """Name of an alignment recipe whose offset corrects the beam's path.

    It runs first, or after each mounting of a swapped laser.
    """
    grade: Literal["A", "B"] = "B"
    """The worst rust grade that passes."""
    most_passes: int = Field(3, ge=1, le=10)
    """Maximum number of passes over one tile."""
    method: Literal["auto", "random-search"] = "auto"
    """How parameters are chosen: censored regression, or the paper's random search."""
    confidence: float = Field(DEFAULT_CONFIDENCE, ge=0.5, lt=1)
    """Minimum predicted probability that one pass cleans a tile.

    A higher value gives fewer repeated passes and tool changes, and more beam time.
    """
    pilot_patches: int = Field(DEFAULT_PILOT_COUNT, ge=0, le=100)
    """Patches that are cleaned and verified first, to fit the model to this part.

    A patch is a tile, or the tiles across a scan head's swath. At most one in six is used.
    """
    ra_positions_mm: tuple[tuple[float, float], ...] | None = Field(None, min_length=1)
    """Where Ra is measured, in the part's coordinates, in mm; by default on every tile."""
    energy_mj: Limits | None = None
    """Range of pulse energy, in mJ; by default the laser's."""
    frequency_khz: Limits | None = None
    """Range of pulse frequency, in kHz; by default the laser's."""
    pulse_ns: tuple[PositiveInt, ...] | None = Field(None, min_length=1)
    """Allowed pulse widths, in ns; by default the laser's."""
    speed_mm_s: Limits | None = None
    """Range of sweep speed, in mm/s; by default 20% to 100% of the gantry's safe lit speed.

    That is at most 0.105 s x `acceleration_mm_s2`. Above it, lines are driven in short sections,
    which takes longer. A scan head has one speed, which the range must include.
    """
    spacing_mm: Limits | None = None
    """Range of line spacing, in mm; by default 0.3 to 1, or a scan head's range.

    For a point beam, use a third of the spot's diameter to all of it.
    """
    max_first_spacing_mm: PositiveFloat | None = None
    """Upper limit of the line spacing on a tile's first pass, in mm. Repeats may be wider.

    It sets the pace on all but heavy rust, which makes the cycle time predictable.
    `random-search` ignores it.
    """

    @model_validator(mode="after")
    def _check_area(self) -> Self:
        if not (self.size_mm or self.region):
            raise ValueError("needs size_mm or a region")
        if self.coupon and self.region:
            raise ValueError("a coupon is a rectangle: use size_mm, and no region")
        return self

    @property
    def has_surface_limits(self) -> bool:
        return bool(self.parameter or self.finish)
