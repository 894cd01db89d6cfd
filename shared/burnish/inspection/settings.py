"""The cell file's `[roughness]` section, and recipes of kind `inspection`."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from burnish.settings import CellPath, ConfigModel, ModelSlot, Name, Recipe
from burnish.topography.measurand import QUANTITIES, Measurand, Parameter

MAX_VIEW_COUNT = 200


class RoughnessSettings(ConfigModel):
    """The models of surface inspection."""

    model: Annotated[CellPath | None, ModelSlot("roughness")] = None
    """The roughness model for every finish that is not in `models_by_finish`. Without it, those
    finishes are refused."""
    finish_model: Annotated[CellPath | None, ModelSlot("finish")] = None
    """The model that classifies the finish."""
    models_by_finish: Annotated[dict[str, CellPath], ModelSlot("roughness")] = Field(
        default_factory=dict
    )
    """The roughness model for each label of `finish_model`."""

    @model_validator(mode="after")
    def _check_models(self) -> Self:
        if self.models_by_finish and not self.finish_model:
            raise ValueError("models_by_finish needs a finish_model to choose among them")
        if not (self.model or self.models_by_finish):
            raise ValueError("name a roughness model in `model`")
        return self

    def get_model_paths(self) -> list[Path]:
        """Return the path of every model in this section."""
        return list(filter(None, [self.model, self.finish_model, *self.models_by_finish.values()]))


class SurfaceLimits(ConfigModel):
    """The limits within which a surface passes. With no limit, nothing passes.

    They are on one parameter, which must be the one that the roughness model was trained on.
    """

    finish: str | None = None
    """The expected finish, a label of `roughness.finish_model`, checked in every view. Any other
    sets `unexpected_finish` and cannot pass, and fails if its probability is 90% or more."""
    min_ra_um: PositiveFloat | None = None
    """The minimum Ra, in µm."""
    max_ra_um: PositiveFloat | None = None
    """The maximum Ra, in µm. With neither limit, the verdict is `measure`."""
    min_rq_um: PositiveFloat | None = None
    """The minimum Rq, in µm, for a model of Rq."""
    max_rq_um: PositiveFloat | None = None
    """The maximum Rq, in µm, for a model of Rq."""
    min_rz_um: PositiveFloat | None = None
    """The minimum Rz, in µm, for a model of Rz."""
    max_rz_um: PositiveFloat | None = None
    """The maximum Rz, in µm, for a model of Rz."""
    min_sa_um: PositiveFloat | None = None
    """The minimum Sa, in µm, for a model of Sa."""
    max_sa_um: PositiveFloat | None = None
    """The maximum Sa, in µm, for a model of Sa."""
    cutoff_mm: PositiveFloat | None = None
    """The cut-off λc that the limits refer to. A model or a gauge reading with another cut-off is
    refused, and an instrument's file is evaluated with this one."""
    confidence_level: float | None = Field(None, ge=0.5, le=0.999)
    """The coverage of the interval that must lie within the limits, such as 0.99. By default it is
    the model's. A higher level passes fewer bad parts, and sends more parts to the gauge."""

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        if len(limited := self._list_limited_parameters()) > 1:
            raise ValueError(
                f"{' and '.join(limited)} both have limits, but a model estimates one parameter"
            )
        minimum, maximum = self.bounds_um
        if minimum and maximum and minimum >= maximum:
            quantity = QUANTITIES[limited[0]]
            raise ValueError(f"min_{quantity} must be below max_{quantity}")
        return self

    @property
    def parameter(self) -> Parameter | None:
        """The parameter that has a limit."""
        return next(iter(self._list_limited_parameters()), None)

    @property
    def bounds_um(self) -> tuple[float | None, float | None]:
        """The minimum and the maximum of `parameter`."""
        return self._get_bounds(self.parameter or "Ra")

    def get_measurand(self, default: Parameter) -> Measurand:
        """Return what the limits refer to. Without limits, the parameter is `default`."""
        return Measurand(parameter=self.parameter or default, cutoff_mm=self.cutoff_mm)

    def _get_bounds(self, parameter: Parameter) -> tuple[float | None, float | None]:
        quantity = QUANTITIES[parameter]
        return getattr(self, f"min_{quantity}"), getattr(self, f"max_{quantity}")

    def _list_limited_parameters(self) -> list[Parameter]:
        return [parameter for parameter in QUANTITIES if any(self._get_bounds(parameter))]

    @staticmethod
    def from_recipe(recipe: Recipe | None) -> SurfaceLimits:
        """Return the surface limits of any kind of recipe: a cleaning recipe also limits Ra."""
        names = set(SurfaceLimits.model_fields)
        return SurfaceLimits(**recipe.model_dump(include=names) if recipe else {})


class InspectionView(ConfigModel):
    """One image of a part. A job waits for `prompt` to be confirmed, then moves the gantry."""

    camera: Name | None = None
    """The camera of this view, by default the recipe's."""
    x_mm: float | None = None
    """The gantry's X position for this view, in mm."""
    y_mm: float | None = None
    """The gantry's Y position for this view, in mm."""
    prompt: str | None = Field(None, min_length=1, max_length=200)
    """An instruction that the operator must confirm before this view."""

    @model_validator(mode="after")
    def _check_position(self) -> Self:
        if (self.x_mm is None) != (self.y_mm is None):
            raise ValueError("give both x_mm and y_mm, or neither")
        return self

    @property
    def position_mm(self) -> tuple[float, float] | None:
        return None if self.x_mm is None or self.y_mm is None else (self.x_mm, self.y_mm)


class InspectionRecipe(Recipe, SurfaceLimits):
    """Measures Ra, and optionally the finish, in one or more views of a part."""

    kind: Literal["inspection"]
    """The type of recipe."""
    camera: Name
    """The default camera of the views."""
    views: dict[Name, InspectionView] = Field(default_factory=dict, max_length=MAX_VIEW_COUNT)
    """The images that a run needs, by default one: a table of views, a list of names, or a count
    of views that are numbered from 1."""
    aggregate: Literal["worst", "mean"] = "worst"
    """Whether the limits apply to every view or to the mean Ra of the views. The interval of the
    mean is the mean of their intervals, because errors on one part are correlated."""

    @field_validator("views", mode="before")
    @classmethod
    def _expand_views(cls, views: object) -> object:
        """Accept a list of names, or a count for views numbered from 1."""
        if type(views) is int:
            if not 1 <= views <= MAX_VIEW_COUNT:
                raise ValueError(f"the number of views must be 1 to {MAX_VIEW_COUNT}")
            return {str(number): {} for number in range(1, views + 1)}
        if isinstance(views, list) and all(isinstance(name, str) for name in views):
            if len(set(views)) < len(views):
                raise ValueError("each view needs a different name")
            return {name: {} for name in views}
        return views

    def list_cameras(self) -> list[str]:
        names = (view.camera for view in self.views.values() if view.camera)
        return list(dict.fromkeys([self.camera, *names]))
