"""spray-predictor: serves predictions, recommendations and a verdict on each spray run."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.learning.simulation import check_simulated_model
from burnish.learning.store import ModelCache
from burnish.messages import spray as messages
from burnish.runtime.service import Service, urgent
from burnish.spray.model import SprayModel
from burnish.spray.process_window import compute_process_window
from burnish.spray.recommend import recommend
from burnish.spray.settings import SprayRecipe
from burnish.spray.specification import Limits, assess_run, assess_settings, validate_limits

_OBJECTIVE_FIELDS = {"prefer", "maximise", "minimise"}


class SprayPredictor(Service):
    replicated = True

    @classmethod
    def run_checks(cls, cell: Cell) -> Iterator[str]:
        path = cell.need("spray", cell.spray).model
        model = _require_compatible_model(cell, SprayModel(path))
        methods = ", ".join(f"{target.name} by {target.method}" for target in model.card.targets)
        yield f"{path.name}: {methods}, from {model.card.settings} settings"
        for name in _get_recipes(cell):
            try:
                recommendation = _build_recommendation(
                    cell, model, messages.RecommendSpray(recipe=name)
                )
            except BurnishError as error:
                raise BurnishError(f"recipes.{name}: {error}") from error
            yield f"recipes.{name}: {recommendation.refused or 'feasible settings exist'}"

    def start(self) -> None:
        self.run_periodic()

    def run_periodic(self) -> None:
        """Reload a changed model between requests, and report a missing one while idle."""
        with suppress(BurnishError):
            self._get_model()

    @urgent  # A prediction takes under 1 ms, and must not queue behind a search.
    def on_predict(self, request: messages.PredictSpray) -> Iterator[messages.SprayPredicted]:
        model = self._get_model()
        fields = assess_settings(
            model, request.settings, _resolve_limits(self.cell, model, request)
        )
        yield messages.SprayPredicted(cause=request.id, **fields)

    def on_run(self, run: messages.SprayRun) -> Iterator[messages.SprayRunEvaluated]:
        model = self._get_model()
        limits = _resolve_limits(self.cell, model, messages.SpraySpecification(recipe=run.recipe))
        yield messages.SprayRunEvaluated.answering(
            run,
            **assess_run(model, run.settings, limits),
            by=run.by,
            simulated=run.simulated or self.cell.simulated,
        )

    def on_recommend(self, request: messages.RecommendSpray) -> Iterator[messages.SprayRecommended]:
        yield _build_recommendation(self.cell, self._get_model(), request)

    def on_describe(self, request: messages.DescribeSpray) -> Iterator[messages.SprayDescribed]:
        model = self._get_model()
        recipes = _get_recipes(self.cell).items()
        yield messages.SprayDescribed(
            cause=request.id,
            model=model.hash,
            simulated=model.card.simulated,
            inputs=[column.model_dump() for column in model.card.inputs],
            targets={column.name: column.method for column in model.card.targets},
            recipes={name: validate_limits(model, recipe.get_bounds()) for name, recipe in recipes},
        )

    def on_window(self, request: messages.MapSprayWindow) -> Iterator[messages.SprayWindow]:
        model = self._get_model()
        limits = _resolve_limits(self.cell, model, request)
        window = compute_process_window(
            model, limits, request.around, request.across, request.points
        )
        yield messages.SprayWindow(
            cause=request.id,
            model=model.hash,
            x_name=window.x.input.name,
            x=window.x.values,
            y_name=window.y.input.name if window.y else None,
            y=window.y.values if window.y else [],
            around=window.around,
            limits=window.limits,
            predicted={name: _to_message_grid(grid) for name, grid in window.predicted.items()},
            chance=None if window.chance is None else _to_message_grid(window.chance),
        )

    def _get_model(self) -> SprayModel:
        with self.report_errors():
            path = self.cell.need("spray", self.cell.spray).model
            return _require_compatible_model(self.cell, self._models.get_model(path, SprayModel))

    @cached_property
    def _models(self) -> ModelCache:
        return ModelCache(self.cell.state)


def _require_compatible_model(cell: Cell, model: SprayModel) -> SprayModel:
    if reason := check_simulated_model(
        "The spray model",
        "this cell",
        model_simulated=model.card.simulated,
        target_simulated=cell.simulated,
    ):
        raise BurnishError(reason.message, reason.code)
    return model


def _get_recipes(cell: Cell) -> dict[str, SprayRecipe]:
    return {
        name: recipe for name, recipe in cell.recipes.items() if isinstance(recipe, SprayRecipe)
    }


def _resolve_limits(cell: Cell, model: SprayModel, request: messages.SpraySpecification) -> Limits:
    recipe_limits = (
        {} if request.recipe is None else cell.get_recipe(request.recipe, SprayRecipe).get_bounds()
    )
    return {**validate_limits(model, recipe_limits), **validate_limits(model, request.limits)}


def _build_recommendation(
    cell: Cell, model: SprayModel, request: messages.RecommendSpray
) -> messages.SprayRecommended:
    options = request.model_dump(include={"chance", *_OBJECTIVE_FIELDS}, exclude_none=True)
    fixed = model.normalise_settings(request.fixed)
    if request.recipe is not None:
        recipe = cell.get_recipe(request.recipe, SprayRecipe)
        inherited = (
            {"chance"} if _OBJECTIVE_FIELDS & options.keys() else {"chance", *_OBJECTIVE_FIELDS}
        )
        options = recipe.model_dump(include=inherited) | options
        fixed = model.normalise_settings(recipe.fixed) | fixed
    recommendation = recommend(model, _resolve_limits(cell, model, request), fixed=fixed, **options)
    return messages.SprayRecommended(cause=request.id, model=model.hash, **asdict(recommendation))


def _to_message_grid(grid: NDArray[np.float64]) -> messages.Grid:
    return [[None if np.isnan(value) else float(f"{value:.5g}") for value in row] for row in grid]
