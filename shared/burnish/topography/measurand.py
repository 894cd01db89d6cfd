"""The definition of a roughness value: its parameter, filters and standard."""

import math
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict

# The parameters that a camera model can learn.
Parameter = Literal["Ra", "Rq", "Rz", "Sa"]
Standard = Literal["iso21920", "iso4287"]
Form = Literal["none", "linear", "quadratic", "cubic"]
Direction = Literal["x", "y", "across"]

DEFAULT_CUTOFF_MM = 0.8
# Each parameter's name in results, limits, tables and gauge readings.
QUANTITIES: dict[Parameter, str] = {name: f"{name.lower()}_um" for name in get_args(Parameter)}
PARAMETERS: dict[str, Parameter] = {quantity: name for name, quantity in QUANTITIES.items()}
STANDARD_NAMES = {"iso21920": "ISO 21920", "iso4287": "ISO 4287", "iso25178": "ISO 25178"}


class Measurand(BaseModel):
    """What a label or a gauge reading measures. None is a setting that was not stated.

    A `cutoff_mm` or `short_cutoff_um` of 0 means that the filter was not applied.
    """

    model_config = ConfigDict(frozen=True)

    parameter: Parameter = "Ra"
    cutoff_mm: float | None = None
    short_cutoff_um: float | None = None
    standard: Literal[Standard, "iso25178"] | None = None
    form: Form | None = None
    direction: Direction | None = None

    @property
    def quantity(self) -> str:
        return QUANTITIES[self.parameter]

    def is_compatible(self, other: Measurand) -> bool:
        """Return whether values of the two may be compared: no stated setting differs.

        The standards define Ra alike, and a filter removes the form whatever was fitted first.
        """
        names = ["parameter", "cutoff_mm", "short_cutoff_um", "direction"]
        names += ["standard"] * (self.parameter != "Ra") + ["form"] * (self.cutoff_mm == 0)
        return all(_is_same_setting(getattr(self, name), getattr(other, name)) for name in names)

    def merge_settings(self, other: Measurand) -> Measurand:
        """Return a copy whose unstated settings are those of `other`."""
        return other.model_copy(update=self.model_dump(exclude_none=True))

    def format_text(self) -> str:
        """Return the parameter with its stated settings.

        >>> Measurand(parameter="Rz", cutoff_mm=0.8, standard="iso4287").format_text()
        'Rz (λc 0.8 mm, ISO 4287)'
        """
        settings = [
            self.cutoff_mm and f"λc {self.cutoff_mm:g} mm",
            self.cutoff_mm == 0 and "unfiltered",
            self.cutoff_mm == 0 and self.form and f"form {self.form}",
            self.short_cutoff_um and f"λs {self.short_cutoff_um:g} µm",
            self.standard and STANDARD_NAMES[self.standard],
            self.direction and f"direction {self.direction}",
        ]
        text = ", ".join(setting for setting in settings if isinstance(setting, str))
        return f"{self.parameter} ({text})" if text else self.parameter


class FileReading(BaseModel):
    """The `value`, in µm, of the instrument's file `name`, and how it was evaluated."""

    model_config = ConfigDict(frozen=True)

    name: str
    sha256: str
    value: float
    measurand: Measurand
    conditions: str


def _is_same_setting(first: object, second: object) -> bool:
    if isinstance(first, int | float) and isinstance(second, int | float):
        return math.isclose(first, second, rel_tol=0.02)  # 0.1 in is listed as 2.5 mm.
    return first is None or second is None or first == second
