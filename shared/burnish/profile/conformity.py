"""The verdict on a section's intervals. It imports no fitting code, so the console can use it."""

from typing import Protocol

from burnish.profile.settings import TubeSettings
from burnish.verdict import Verdict, evaluate_interval, select_worst_verdict


class SectionBounds(Protocol):
    """The members of `Measurement` that the limits apply to. Each interval is (low, high)."""

    @property
    def ovality_interval(self) -> tuple[float, float]: ...
    @property
    def ellipticity(self) -> tuple[float, float]: ...
    @property
    def max_diameter_mm(self) -> tuple[float, float]: ...
    @property
    def min_diameter_mm(self) -> tuple[float, float]: ...
    @property
    def min_spread_mm(self) -> float: ...
    @property
    def dent_mm(self) -> float: ...
    @property
    def bulge_mm(self) -> float: ...


def evaluate_section(measurement: SectionBounds, settings: TubeSettings) -> Verdict:
    """Return the worst verdict over the limits in `settings`, or `measure` if it has none."""
    largest, smallest = measurement.max_diameter_mm, measurement.min_diameter_mm
    spread = measurement.min_spread_mm
    verdicts: list[Verdict] = []
    if settings.max_ovality:
        verdicts.append(
            evaluate_interval(*measurement.ovality_interval, maximum=settings.max_ovality)
        )
    if settings.max_ellipticity:
        low, high = measurement.ellipticity
        if measurement.dent_mm or measurement.bulge_mm:
            low = spread / largest[1]
        verdicts.append(evaluate_interval(low, high, maximum=settings.max_ellipticity))
    if settings.tolerance_mm and settings.nominal_mm:
        nominal, tolerance = settings.nominal_mm, settings.tolerance_mm
        verdicts += [
            evaluate_interval(*diameter, minimum=nominal - tolerance, maximum=nominal + tolerance)
            for diameter in (largest, smallest)
        ]
        if spread > 2 * tolerance:
            verdicts.append("fail")
    return select_worst_verdict(verdicts) if verdicts else "measure"
