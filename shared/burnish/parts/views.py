"""The views that a recipe needs, and the verdict on their mean."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from burnish.parts.measurements import RA, Estimate, Fields, Limits, evaluate_limits
from burnish.verdict import Verdict


class _RecordedView(BaseModel):
    camera: str | None = None


class _RecordedRecipe(BaseModel):
    """The keys of an inspection recipe that matter here, whichever release recorded it."""

    kind: Literal["inspection"]
    camera: str
    views: dict[str, _RecordedView] = Field(min_length=1)
    aggregate: Literal["worst", "mean"] = "worst"


@dataclass(slots=True)
class ViewSet:
    """One recipe's views in one run.

    `cameras` maps each view to its camera, and `missing` lists those without a result. For a mean,
    `estimates` has the first estimate of each view, and `limits` the limits to judge it by.
    """

    cameras: dict[str, str]
    missing: list[str]
    judges_mean: bool = False
    estimates: list[Estimate] = field(default_factory=list)
    quantity: str = RA
    limits: Limits = (None, None)

    def mark_view(self, view: str | None, camera: str | None) -> bool:
        """Mark an image's view as present, and return whether it was missing.

        An image without a view name fills a numbered view, or the only view of its camera.
        """
        if view is None:
            camera_views = [
                name for name, view_camera in self.cameras.items() if camera in (view_camera, None)
            ]
            candidates = (name for name in camera_views if len(camera_views) == 1 or name.isdigit())
            view = next((name for name in candidates if name in self.missing), None)
        if view not in self.missing:
            return False
        self.missing.remove(view)
        return True

    def compute_mean_verdict(self) -> Verdict | None:
        """Return the verdict on the mean, or None unless every view has an estimate."""
        if len(self.estimates) < len(self.cameras):
            return None
        mean = compute_mean_estimate(self.estimates)
        return evaluate_limits(mean.low, mean.high, self.limits)


def create_view_set(recipe: Fields | None) -> ViewSet | None:
    """Return the views that a recorded recipe needs, or None if it names none."""
    if not (recipe and recipe.get("views")):
        return None
    try:
        parsed = _RecordedRecipe.model_validate(recipe)
    except ValidationError:
        return None
    cameras = {name: view.camera or parsed.camera for name, view in parsed.views.items()}
    return ViewSet(cameras, list(cameras), parsed.aggregate == "mean")


def compute_mean_estimate(estimates: Iterable[Estimate]) -> Estimate:
    """Return the mean. Errors on one part are correlated, so its interval does not narrow."""
    return Estimate(*(sum(ends) / len(ends) for ends in zip(*estimates, strict=True)))
