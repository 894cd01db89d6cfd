"""Recipes of kind `spray`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from burnish.settings import ConfigModel, Recipe

Preference = Literal["most-margin", "fastest", "least-paint"]

DEFAULT_PROBABILITY = 0.95
MAX_PROBABILITY = 0.99


class Limit(ConfigModel):
    """The specification limits of one target. At least one bound is required."""

    min: float | None = None
    """Lowest conforming value, in the unit of the target's column."""
    max: float | None = None
    """Highest conforming value, in the unit of the target's column."""

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        bounds = [bound for bound in (self.min, self.max) if bound is not None]
        if not bounds or bounds != sorted(set(bounds)):
            raise ValueError("give a min, a max, or a min below a max")
        return self


class SprayRecipe(Recipe):
    """A spray specification. `limits` judge each run; other keys affect only recommendations."""

    kind: Literal["spray"]
    """Selects this recipe type."""
    limits: dict[str, Limit] = Field(min_length=1)
    """Specification limits by target name."""
    fixed: dict[str, float | str] = Field(default_factory=dict)
    """Input values, by name, that recommendations hold constant."""
    prefer: Preference = "most-margin"
    """The objective among feasible settings."""
    maximise: str | None = None
    """An input or target to maximise, instead of `prefer`."""
    minimise: str | None = None
    """An input or target to minimise, instead of `prefer`."""
    chance: float = Field(DEFAULT_PROBABILITY, gt=0, le=MAX_PROBABILITY)
    """Minimum probability that recommended settings meet every limit."""

    def get_bounds(self) -> dict[str, tuple[float | None, float | None]]:
        return {name: (limit.min, limit.max) for name, limit in self.limits.items()}
