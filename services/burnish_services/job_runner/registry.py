"""The jobs that job-runner can run, by recipe kind."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.settings import Recipe
from burnish_services.job_runner.job import Job, Outcome


def _describe_stationary_job(cell: Cell, recipe: Recipe, plot: Path | None) -> str:
    return f"{recipe.kind}: nothing moves"


@dataclass(frozen=True)
class JobDefinition:
    """The code for one recipe kind.

    Attributes
    ----------
    run : callable
        `run(job, recipe)` processes one part on the job's thread, and returns its `Outcome`.
    check : callable
        `check(cell, recipe, plot)` raises `BurnishError` if the cell cannot run the recipe, and
        otherwise returns a one-line description, or JSON fields with that description as `plan`.
        If `plot` is a path, it may draw the motion there.
    """

    run: Callable[[Job, Any], Outcome]
    check: Callable[[Cell, Any, Path | None], str | dict[str, Any]] = _describe_stationary_job


@dataclass(frozen=True)
class JobRegistry:
    """`loaders` maps a recipe kind to a function that imports its job, on first use."""

    loaders: dict[str, Callable[[], JobDefinition]]

    def has_job(self, recipe: Recipe) -> bool:
        """Return False for a recipe that only sets limits."""
        return recipe.kind in self.loaders

    def load_job(self, recipe: Recipe) -> JobDefinition:
        """Return the job for `recipe`, or raise `BurnishError` if it has none."""
        if not self.has_job(recipe):
            raise BurnishError(f"A {recipe.kind} recipe only sets limits; it is not run as a job.")
        return self.loaders[recipe.kind]()

    def check_recipe(self, cell: Cell, name: str, plot: Path | None = None) -> str:
        """Validate recipe `name` against the cell's limits, without motion, and describe it."""
        return str(self.describe_recipe(cell, name, plot)["plan"])

    def describe_recipe(self, cell: Cell, name: str, plot: Path | None = None) -> dict[str, Any]:
        """As `check_recipe`, but return JSON fields, of which `plan` is the description."""
        recipe = cell.get_recipe(name, Recipe)
        description = self.load_job(recipe).check(cell, recipe, plot)
        return {"plan": description} if isinstance(description, str) else description
