"""The result of evaluating a profile or a map."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal

from burnish.dtypes import Floats
from burnish.reasons import ReasonCode
from burnish.topography.heights import Topography
from burnish.topography.measurand import (
    Form,
)


@dataclass(frozen=True, eq=False)
class Stages:
    """The arrays behind a result, in µm. `evaluated` selects the points that were evaluated."""

    primary: Topography
    roughness_um: Floats
    evaluated: slice


@dataclass(frozen=True)
class TopographyResult:
    """The parameters of a profile (R) or a map (S), or the reason in `refused`.

    `cutoff_mm` (λc) and `short_cutoff_um` (λs) are None if that filter was not applied.
    `filtered_by` says who applied them. `length_mm` is the evaluation length, which begins at
    `start_mm`; a map also has `width_mm`, along y. `direction` is a profile's axis in its file, or
    `areal`. `column_count`, `row_count`, the steps and `height_range_um` describe the file as read.
    """

    kind: Literal["profile", "surface"]
    ra_um: float | None = None
    rq_um: float | None = None
    rz_um: float | None = None
    rp_um: float | None = None
    rv_um: float | None = None
    rt_um: float | None = None
    rsk: float | None = None
    rku: float | None = None
    sa_um: float | None = None
    sq_um: float | None = None
    sz_um: float | None = None
    ssk: float | None = None
    sku: float | None = None
    standard: str | None = None
    form: Form | None = None
    cutoff_mm: float | None = None
    short_cutoff_um: float | None = None
    filtered_by: Literal["burnish", "instrument"] | None = None
    ends: Literal["discarded", "mirrored"] | None = None
    direction: Literal["x", "y", "areal"] | None = None
    start_mm: float | None = None
    length_mm: float | None = None
    width_mm: float | None = None
    section_count: int | None = None
    line_count: int | None = None
    column_count: int | None = None
    row_count: int | None = None
    step_x_um: float | None = None
    step_y_um: float | None = None
    height_range_um: float | None = None
    missing_percent: float | None = None
    warnings: tuple[str, ...] = ()
    refused: str | None = None
    reason_code: ReasonCode | None = None
    stages: Stages | None = field(default=None, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that `burnish topography measure --json` prints."""
        names = (item.name for item in fields(self) if item.name != "stages")
        return {name: getattr(self, name) for name in names}

    def format_conditions(self) -> str:
        """Return the standard, the filters, the length and the direction as one line."""
        parts = [
            f"follows {self.standard}",
            f"λc {self.cutoff_mm:g} mm" if self.cutoff_mm else "no λc filter",
            f"λs {self.short_cutoff_um:g} µm" if self.short_cutoff_um else "no λs filter",
            "filtered by the instrument"
            if self.filtered_by == "instrument"
            else f"form {self.form}",
            f"{self.length_mm:.4g} × {self.width_mm:.4g} mm, areal"
            if self.width_mm
            else f"{self.length_mm:.4g} mm along {self.direction}, sections: {self.section_count}",
        ]
        return ", ".join(parts + [f"mean of {self.line_count} lines"] * bool(self.line_count))
