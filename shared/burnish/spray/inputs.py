"""Model inputs and their encoding. A code is a numeric value, or a category's index."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Number
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from burnish.dtypes import Floats
from burnish.errors import BurnishError, format_quoted
from burnish.files.notation import get_unit_size_um
from burnish.files.table_headers import match_columns, normalise_label, normalise_name, split_unit
from burnish.reasons import ReasonCode

Value = float | str


class Input(BaseModel):
    """One input with its training range or categories. `step` is the resolution of suggestions."""

    model_config = ConfigDict(frozen=True)

    name: str
    low: float
    high: float
    step: float = 1
    categories: tuple[str, ...] = ()

    @classmethod
    def from_values(cls, name: str, values: Sequence[Value]) -> Self:
        """Infer an input from its training values. Any string makes it categorical."""
        if any(isinstance(value, str) for value in values):
            spellings = {_normalise_value(value): str(value) for value in reversed(values)}
            categories = tuple(sorted(spellings.values()))
            return cls(name=name, low=0, high=len(categories) - 1, categories=categories)
        numbers = np.asarray(values, float)
        column = cls.from_range(name, numbers.min(), numbers.max())
        is_integer = (numbers == numbers.round()).all()  # Such as coats, or a switch coded 0 and 1.
        return column.model_copy(update={"step": max(column.step, 1.0)}) if is_integer else column

    @classmethod
    def from_range(cls, name: str, low: float, high: float) -> Self:
        """Create a numeric input, with a power-of-ten step of at most 1/30 of the range."""
        step = 10.0 ** math.floor(math.log10((high - low) / 30 or 1))
        return cls(name=name, low=low, high=high, step=step)

    @property
    def midpoint(self) -> float:
        return float(self.interpolate_codes(np.array(0.5)))

    @property
    def is_varying(self) -> bool:
        return self.high > self.low

    def convert_value(self, value: Value) -> Value:
        """Return `value` as a string for a categorical input, and otherwise as a float."""
        if self.categories:
            return _format_value(value)
        if isinstance(value, str):
            raise BurnishError(
                f"{self.name} is {format_quoted([value])}, not a number. Correct it."
            )
        return float(value)

    def encode_value(self, value: Value) -> float:
        """Return the code of `value`. Raise BurnishError if it is outside the training data."""
        if self.categories:
            for index, category in enumerate(self.categories):
                if _normalise_value(category) == _normalise_value(value):
                    return index
            raise BurnishError(
                f"{self.name} is {format_quoted([_format_value(value)])}, not a training category. "
                f"Use one of {format_quoted(self.categories)}, or add trials with it and retrain.",
                ReasonCode.UNKNOWN_CATEGORY,
            )
        value = float(self.convert_value(value))
        tolerance = 1e-9 * max(abs(self.low), abs(self.high))
        if not self.low - tolerance <= value <= self.high + tolerance:
            training_range = (
                f"{self.low:.10g} to {self.high:.10g}" if self.is_varying else f"{self.low:.10g}"
            )
            raise BurnishError(
                f"{self.name} is {value:.10g}, outside the training range ({training_range}). "
                "Use a value in that range, or add trials and retrain.",
                ReasonCode.OUT_OF_RANGE,
            )
        return value

    def decode_value(self, code: float) -> Value:
        """Return the category or the number that `code` encodes."""
        if self.categories:
            return self.categories[round(code)]
        return float(f"{code:.12g}") + 0.0  # Converts -0.0, from rounding a negative code, to 0.0.

    def interpolate_codes(self, fractions: Floats) -> Floats:
        """Return the codes at `fractions` (0 to 1) of the range, rounded to `step`."""
        codes = self.low + fractions * (self.high - self.low + self.step) - self.step / 2
        return np.clip((codes / self.step).round() * self.step, self.low, self.high)


# The paper's ranges. Its speed unit, mm/min, is implausible, so `speed` has no unit.
PAPER_FACTORS = (
    Input.from_range("speed", 180, 280),
    Input.from_range("height_mm", 160, 230),
    Input.from_range("fan_mpa", 0.10, 0.17),
    Input.from_range("atomising_mpa", 0.16, 0.23),
    Input.from_range("paint_mpa", 0.09, 0.13),
)


def encode_inputs(inputs: Sequence[Input], codes: Floats) -> NDArray[np.float32]:
    """Scale numeric inputs to [-1, 1], one-hot encode categories and drop constant inputs."""
    columns = [
        column[:, None] == np.arange(len(model_input.categories))
        if model_input.categories
        else (2 * (column - model_input.low) / (model_input.high - model_input.low) - 1)[:, None]
        for model_input, column in zip(inputs, codes.T, strict=True)
        if model_input.is_varying
    ]
    return np.hstack(columns, dtype=np.float32)


def require_settings_mapping(settings: object) -> None:
    """Raise a BurnishError unless `settings` maps each name to one number or string."""
    if not isinstance(settings, Mapping):
        raise BurnishError(
            f"settings must be a dict of input name to value, not {type(settings).__name__}. "
            "For a table, call burnish.spray.table_prediction.predict_table(model, table)."
        )
    for name, value in settings.items():
        if not isinstance(name, str) or not isinstance(value, Number | np.bool_ | str):
            raise BurnishError(
                f"settings[{name!r}] must be one number or str under a str key, not "
                f"{type(value).__name__}. For columns, call "
                "burnish.spray.table_prediction.predict_table(model, table)."
            )


def decode_settings(inputs: Sequence[Input], codes: Iterable[float]) -> dict[str, Value]:
    return {
        column.name: column.decode_value(code) for column, code in zip(inputs, codes, strict=True)
    }


def resolve_name(names: Sequence[str], name: str, description: str) -> str:
    """Return the one of `names` that matches `name`, ignoring case, spacing and a missing unit."""
    if name in names:
        return name
    matches = [
        candidate
        for candidate in match_columns(names, name)
        if not has_unit_mismatch(candidate, name)
    ]
    if len(matches) != 1:
        raise BurnishError(
            f"{format_quoted([name])} is not one of the {description}: {format_quoted(names)}."
        )
    return matches[0]


def has_unit_mismatch(first: str, second: str) -> bool:
    """Return whether both names have a unit, and the units differ."""
    units = [split_unit(name)[1] for name in (first, second)]
    return (
        all(units) and len({get_unit_size_um(unit) or normalise_name(unit) for unit in units}) > 1
    )


def _format_value(value: Value) -> str:
    return value if isinstance(value, str) else f"{value:g}"


def _normalise_value(value: Value) -> str:
    return normalise_label(_format_value(value))
