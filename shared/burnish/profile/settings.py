"""Cleaning options and limits, the cell file's `[profile]` section, and recipes of kind `tube`."""

import math
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from burnish.profile.bend import Bend
from burnish.settings import CellPath, ConfigModel, Name, Recipe

Shape = Literal["ellipse", "circle", "none"]
Method = Literal["auto", "moving-mean", "hampel", "rlwr-3sigma", "rlwr-median", "rlwr-quartile"]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Fraction = Annotated[float, Field(gt=0, lt=1)]


class TubeSettings(BaseModel):
    """How a profile is cleaned, and the limits on its section."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    shape: Shape = "ellipse"
    """The model to fit. `none` removes the outliers of a free-form profile and fits nothing."""
    method: Method = "auto"
    """The outlier removal: `auto` is RANSAC with inlier refinement; the others are the paper's."""
    nominal_mm: Positive | None = None
    """The nominal diameter, in mm. Only a tube whose mean diameter is within 30% of it is
    accepted. It is the denominator of the ovality, and does not bias the fit.
    """
    max_ovality: Fraction | None = None
    """The limit on (largest - smallest diameter) / nominal, as a fraction such as 0.08."""
    max_ellipticity: Fraction | None = None
    """The limit on 1 - minor / major, as a fraction such as 0.08."""
    tolerance_mm: Positive | None = None
    """The limit on both diameters' deviation from `nominal_mm`, in mm."""
    window: Annotated[int, Field(ge=3, le=501)] | None = None
    """The window of a paper's method, in points. The default is 11 for `rlwr-*`, otherwise 25."""
    longest_run: Annotated[int, Field(ge=1)] = 30
    """For the shape `none`: the maximum length of an outlier run, in points."""

    @property
    def radius_range_mm(self) -> tuple[float, float]:
        """The minimum and maximum mean radius of an accepted tube."""
        if not self.nominal_mm:
            return 0.0, math.inf
        return self.nominal_mm / 2 * 0.7, self.nominal_mm / 2 * 1.3

    @model_validator(mode="after")
    def _validate_limits(self) -> Self:
        if (self.max_ovality or self.max_ellipticity) and self.shape != "ellipse":
            raise ValueError(
                f"max_ovality and max_ellipticity require shape 'ellipse', not {self.shape!r}"
            )
        if self.tolerance_mm and self.shape == "none":
            raise ValueError("tolerance_mm requires shape 'ellipse' or 'circle', not 'none'")
        if self.tolerance_mm and not self.nominal_mm:
            raise ValueError("tolerance_mm requires nominal_mm")
        if self.window and self.method == "auto":
            raise ValueError("window applies only to the paper's methods, not to method 'auto'")
        return self


class TubeRecipe(Recipe, TubeSettings):
    """Measures one section of a tube, or each section along a bend."""

    kind: Literal["tube"]
    """Selects the tube job."""
    camera: Name | None = None
    """The stripe camera, a name in `[cameras]`. A job requires it; a batch of profiles does not."""
    bend: Bend | None = None
    """The centre line that the job steps along. Without it, the job measures one section."""

    @model_validator(mode="after")
    def _require_camera(self) -> Self:
        if self.bend and not self.camera:
            raise ValueError("a recipe with a bend requires a camera")
        return self

    def list_cameras(self) -> list[str]:
        return [self.camera] if self.camera else []


class ProfileSettings(ConfigModel):
    """The scanner calibrations that profile-cleaner uses."""

    calibrations: dict[Name, CellPath] = Field(default_factory=dict)
    """Each stripe camera's file from `burnish profile calibrate`. It is read for every frame."""
