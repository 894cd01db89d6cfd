"""Checks a roughness model against the recipes that would use it."""

from pathlib import Path

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.inspection.settings import SurfaceLimits
from burnish.records.slots import get_slot_kind


def require_suitable_model(cell: Cell, slot: str, model_path: Path) -> None:
    """Raise `BurnishError` if every recipe that limits the model of `slot` would refuse it."""
    if get_slot_kind(slot) != "roughness" or not cell.roughness:
        return
    from burnish.inspection.inspector import Inspector
    from burnish.roughness.model import RoughnessModel

    slots_by_finish = {
        finish.casefold(): f"roughness.models_by_finish.{finish}"
        for finish in cell.roughness.models_by_finish
    }
    inspector, errors = Inspector(RoughnessModel(model_path)), []
    for limits in map(SurfaceLimits.from_recipe, cell.recipes.values()):
        selected = limits.finish and slots_by_finish.get(
            limits.finish.casefold(), "roughness.model"
        )
        if limits.parameter and selected in (None, slot):
            try:
                inspector.validate_models(limits)
            except BurnishError as error:
                errors.append(error)
            else:
                return
    if errors:
        raise BurnishError(f"{model_path} suits no recipe. {errors[0]}", errors[0].code)
