"""The cell file's `[spot]` section, and recipes of kind `alignment`."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from burnish.settings import CellPath, ConfigModel, Name, Recipe
from burnish.spot.result import Method
from burnish.subject import Region


class SpotSettings(ConfigModel):
    """How spot-aligner locates the beam."""

    method: Method = "auto"
    """`auto` fits a beam model; `hu-moments` is the paper's method."""
    references: dict[Name, CellPath] = Field(default_factory=dict)
    """An image of the complete beam for each camera. A replaced file applies immediately."""


class View(ConfigModel):
    """A camera, or a region of its sensor, and the beam's target pixel."""

    camera: Name
    """A name in `[cameras]`."""
    region: Region | None = None
    """The sensor region as x, y, width and height, in pixels. The default is the whole sensor."""
    target_px: tuple[float, float] | None = None
    """The target, in pixels of the whole sensor. The default is the centre of the view."""
    tolerance_px: PositiveFloat = 1
    """The limit on the beam's distance from the target plus its uncertainty, in pixels. The
    search view's must leave the beam inside the refine view.
    """
    step_mm: PositiveFloat = 0.5
    """The gantry's calibration step, in mm. It must keep the spot in view, move it by at least
    5 px, and be well above the backlash.
    """

    @model_validator(mode="after")
    def _validate_target(self) -> Self:
        if self.region and self.target_px:
            left, top, width, height = self.region
            if not (
                0 <= self.target_px[0] - left < width and 0 <= self.target_px[1] - top < height
            ):
                raise ValueError(
                    f"target_px {self.target_px} is outside region {self.region}; "
                    "both are in pixels of the whole sensor"
                )
        return self


class AlignmentRecipe(Recipe):
    """Aligns the beam in the `search` view, and then in the `refine` view."""

    kind: Literal["alignment"]
    """Selects the alignment job."""
    start_mm: tuple[float, float]
    """The gantry position (x, y), in mm, at which the beam is expected to be on target."""
    search: View
    """The view at low magnification."""
    refine: View | None = None
    """The view at high magnification."""
    reach_mm: PositiveFloat = 5
    """The maximum distance from `start_mm`, in mm. A move that would end beyond it is refused."""
    hunt_mm: NonNegativeFloat = 0
    """The pitch, in mm, of a grid search within `reach_mm`, nearest position first, that runs if
    the search view has no beam. Use about two thirds of the view's shorter side. 0 disables it.
    """
    most_moves: int = Field(6, ge=1, le=50)
    """The maximum number of corrections over both views, after which the part fails."""
    calibrate: Literal["once", "always"] = "once"
    """`once` reuses each view's calibration across parts; `always` calibrates for every part."""

    @property
    def views(self) -> dict[str, View]:
        return {"search": self.search} | ({"refine": self.refine} if self.refine else {})

    def list_cameras(self) -> list[str]:
        return [view.camera for view in self.views.values()]

    @model_validator(mode="after")
    def _validate_steps(self) -> Self:
        step_mm = max(view.step_mm for view in self.views.values())
        if 2 * step_mm > self.reach_mm:
            raise ValueError(
                f"reach_mm ({self.reach_mm:g}) must be at least twice step_mm ({step_mm:g})"
            )
        if self.hunt_mm and not 1 <= self.reach_mm / self.hunt_mm <= 20:
            raise ValueError(
                f"hunt_mm ({self.hunt_mm:g}) must be between {self.reach_mm / 20:g} and "
                f"reach_mm ({self.reach_mm:g})"
            )
        return self
