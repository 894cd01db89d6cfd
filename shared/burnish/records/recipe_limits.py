"""The editable limits of each kind of recipe, and their conversion to and from text."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from burnish.config.cleaning import CleaningRecipe
from burnish.errors import BurnishError, format_quoted
from burnish.files.numbers import parse_entered_number
from burnish.inspection.settings import InspectionRecipe, SurfaceLimits
from burnish.parts.labels import parse_label
from burnish.profile.settings import TubeRecipe
from burnish.records.gauging import MAX_RA_UM, MAX_RZ_UM
from burnish.rust.grades import CLEAN_GRADES
from burnish.settings import Recipe
from burnish.spot.settings import AlignmentRecipe
from burnish.spray.settings import SprayRecipe

LimitValue = float | str | None


@dataclass(frozen=True)
class LimitField:
    """A limit at `path` in a recipe's table. With the unit `%`, the file stores a fraction."""

    path: tuple[str, ...]
    name: str
    unit: str = ""
    choices: tuple[str, ...] = ()
    is_required: bool = False

    @property
    def key(self) -> str:
        return ".".join(self.path)

    def get_value(self, recipe: Recipe) -> LimitValue:
        value: Any = recipe.model_dump(include={self.path[0]})
        for key in self.path:
            value = value[key]
        return value if value is None or isinstance(value, str) else float(value)

    def format_value(self, value: object) -> str:
        """Return `value` in the displayed unit without rounding, or "" for None."""
        if not isinstance(value, int | float):
            return "" if value is None else str(value)
        return f"{(Decimal(repr(value)) * (100 if self.unit == '%' else 1)).normalize():f}"

    def parse_value(self, text: str) -> LimitValue:
        """Return the value for the cell file. Blank text gives None, which removes the limit."""
        if not (text := text.strip()):
            if self.is_required:
                raise BurnishError(f"{self.name} is empty, but the recipe requires it")
            return None
        if self.choices:
            if text not in self.choices:
                raise BurnishError(f"{self.name} is {text!r}, not {' or '.join(self.choices)}")
            return text
        if self.unit in ("%", "px"):
            text = text.removesuffix(self.unit).strip()
        quantity = self.path[1] if self.path[0] == "limits" else self.path[-1]
        number = parse_entered_number(text, quantity, self.name)
        max_um = MAX_RZ_UM if quantity.endswith("rz_um") else MAX_RA_UM
        if len(self.path) == 1 and self.unit == "µm" and number > max_um:
            raise BurnishError(
                f"{self.name} is {text!r}, which is {number:g} µm. No surface exceeds {max_um} µm: "
                "check the unit."
            )
        return float(f"{number / (100 if self.unit == '%' else 1):.15g}")


_GRADE_FIELD = LimitField(("grade",), "Worst rust grade", choices=CLEAN_GRADES, is_required=True)
_TUBE_FIELDS = (
    LimitField(("nominal_mm",), "Nominal diameter", "mm"),
    LimitField(("tolerance_mm",), "Diameter tolerance", "mm"),
    LimitField(("max_ovality",), "Maximum ovality", "%"),
    LimitField(("max_ellipticity",), "Maximum ellipticity", "%"),
)


def list_limit_fields(recipe: Recipe) -> list[LimitField]:
    """Return the limits that `recipe` can set. A station or coupon recipe has none."""
    match recipe:
        case InspectionRecipe():
            return _list_surface_fields(recipe)
        case CleaningRecipe(coupon=False):
            return [_GRADE_FIELD, *_list_surface_fields(recipe)]
        case TubeRecipe():
            return [*_TUBE_FIELDS]
        case AlignmentRecipe():
            return [
                LimitField(
                    (view, "tolerance_px"), f"{view.title()} tolerance", "px", is_required=True
                )
                for view in recipe.views
            ]
        case SprayRecipe():
            return [
                LimitField(("limits", target, side), f"{label.name}, {word}", label.unit)
                for target in recipe.limits
                for label in [parse_label(target)]
                for side, word in (("min", "minimum"), ("max", "maximum"))
            ]
    return []


def _list_surface_fields(limits: SurfaceLimits) -> list[LimitField]:
    measurand = limits.get_measurand("Ra")
    return [
        LimitField((f"{side}_{measurand.quantity}",), f"{word} {measurand.parameter}", "µm")
        for side, word in (("min", "Minimum"), ("max", "Maximum"))
    ]


def parse_changes(recipe: Recipe, texts: Mapping[str, str]) -> dict[LimitField, LimitValue]:
    """Return the new value of each limit whose text, by key in `texts`, differs from `recipe`."""
    fields = {field.key: field for field in list_limit_fields(recipe)}
    if unknown_keys := [key for key in texts if key not in fields]:
        raise BurnishError(
            f"{format_quoted(unknown_keys)} is not an editable limit of this recipe. "
            f"Its limits: {', '.join(fields) or 'none'}"
        )
    return {
        field: value
        for key, field in fields.items()
        if key in texts
        and texts[key] != field.format_value(current := field.get_value(recipe))
        and (value := field.parse_value(texts[key])) != current
    }
