"""Batches of laser-line profiles, and the sections measured in them."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pydantic import Field

from burnish.messages.base import ArrayRef, Result, Work
from burnish.rounding import format_estimate, format_limits, format_numbers
from burnish.verdict import Verdict, evaluate_interval

MAX_BATCH_PROFILES = 500


class ProfileBatch(Work):
    """Profiles from a scanner: an array of profiles × points × (x, z) in mm, NaN where missing.

    `along_mm` gives each profile's position along the tube, if it is known.
    """

    topic = "work/profiles"

    array: ArrayRef
    along_mm: list[float] = Field(default_factory=list, max_length=MAX_BATCH_PROFILES)


class Characteristic(NamedTuple):
    """A value of a section, with its interval and limits, all in `unit`."""

    name: str
    unit: str
    value: float
    low: float
    high: float
    minimum: float | None
    maximum: float | None

    @property
    def verdict(self) -> Verdict | None:
        if self.maximum is None:
            return None
        return evaluate_interval(self.low, self.high, minimum=self.minimum, maximum=self.maximum)

    def format_value(self) -> str:
        estimate, limits = (self.value, self.low, self.high), (self.minimum, self.maximum)
        decimals = 3 if self.unit == "mm" else 2
        return f"{self.name} {format_estimate(estimate, limits, self.unit, decimals, 'f')}"


def iter_characteristics(section: Mapping[str, Any]) -> Iterator[Characteristic]:
    """Yield the values that the limits apply to, from the fields of a `SectionMeasured`."""
    for name in "ovality", "ellipticity":
        limit = section.get(f"max_{name}")
        if section.get(f"{name}_high") and (limit or name == "ovality"):
            value, low, high = (100 * section[name + suffix] for suffix in ("", "_low", "_high"))
            yield Characteristic(name, "%", value, low, high, None, 100 * limit if limit else None)
    nominal, tolerance = section.get("nominal_mm"), section.get("tolerance_mm")
    limits = (nominal - tolerance, nominal + tolerance) if nominal and tolerance else (None, None)
    for axis, extreme in ("major", "max_diameter"), ("minor", "min_diameter"):
        # The extreme diameters include dents and bulges. Older results have only the axes.
        prefix = extreme if section.get(f"{extreme}_low_mm") is not None else axis
        if section.get(f"{prefix}_low_mm") is not None:
            low, high = section[f"{prefix}_low_mm"], section[f"{prefix}_high_mm"]
            value = section[f"{axis}_mm"]
            value = value if low <= value <= high else (low + high) / 2
            yield Characteristic(f"{axis} diameter", "mm", value, low, high, *limits)


class SectionMeasured(Result):
    """One cross-section of a tube. Axes are diameters, and each low and high is a 90% bound.

    For a stripe image, `detail` holds decimated [x, z] points for plotting (`outline`, `left_out`
    and `fit`), and the `settings`, `calibration` and `cut` of the computation.
    """

    topic = "result/section"

    along_mm: float | None = None
    points: int = 0
    removed: int | None = None
    major_mm: float | None = None
    major_low_mm: float | None = None
    major_high_mm: float | None = None
    minor_mm: float | None = None
    minor_low_mm: float | None = None
    minor_high_mm: float | None = None
    ellipticity: float | None = None
    ellipticity_low: float | None = None
    ellipticity_high: float | None = None
    ovality: float | None = None
    ovality_low: float | None = None
    ovality_high: float | None = None
    centre_x_mm: float | None = None
    centre_z_mm: float | None = None
    angle_deg: float | None = None
    eccentricity: float | None = None
    arc_deg: float | None = None
    rms_mm: float | None = None
    dent_mm: float | None = None
    bulge_mm: float | None = None
    max_diameter_low_mm: float | None = None
    max_diameter_high_mm: float | None = None
    min_diameter_low_mm: float | None = None
    min_diameter_high_mm: float | None = None
    nominal_mm: float | None = None
    max_ovality: float | None = None
    max_ellipticity: float | None = None
    tolerance_mm: float | None = None

    def format_summary(self) -> str:
        if self.major_mm is None:
            return self.refused or f"{self.removed} of {self.points} points removed"
        measured = self._format_measurement()
        return f"{measured}. {self.pass_blocked}" if self.pass_blocked else measured

    def _format_measurement(self) -> str:
        """Name the limits behind a verdict other than `pass`, or else the main values."""
        characteristics = list(iter_characteristics(vars(self)))
        if self.verdict in ("fail", "measure"):
            relation = "is outside" if self.verdict == "fail" else "straddles"
            if findings := [
                f"{item.format_value()} {relation} its specification, "
                + format_limits(item.minimum, item.maximum, item.unit).removeprefix("limits ")
                for item in characteristics
                if item.verdict == self.verdict
            ]:
                return "; ".join(findings)
        if not (characteristics and self.major_mm and self.minor_mm):
            return f"diameter {self.major_mm:.3f} mm"
        text, diameter = characteristics[0].format_value(), characteristics[-1]
        if self.ellipticity_high:
            axes, limits = (self.major_mm, self.minor_mm), (diameter.minimum, diameter.maximum)
            text += f", {' × '.join(format_numbers(axes, limits, 2, 'f'))} mm"
        else:
            text = text.removeprefix("major ")
        if self.verdict == "fail":
            # The diameters' errors are correlated, so their spread can fail when neither does.
            spread_limits = {
                "diameter tolerance": self.tolerance_mm,
                "ellipticity limit": self.max_ellipticity,
            }
            names = " or the ".join(name for name, limit in spread_limits.items() if limit)
            text += f"; the diameters differ by more than the {names or 'specification'} allows"
        return text
