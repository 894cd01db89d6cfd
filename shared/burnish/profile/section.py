"""The result types of profile cleaning."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from burnish.reasons import Reason, ReasonCode
from burnish.verdict import Verdict

if TYPE_CHECKING:
    from burnish.profile.conic import Conic


class Ellipse(NamedTuple):
    """An ellipse by its full diameters, and its major axis's angle from x towards z."""

    centre_x_mm: float
    centre_z_mm: float
    major_mm: float
    minor_mm: float
    angle_deg: float

    @classmethod
    def from_conic(cls, conic: Conic) -> Ellipse:
        x0, z0, u, v, k = conic
        stretch = math.hypot(u, v)
        major, minor = 2 * math.sqrt(k / (1 - stretch)), 2 * math.sqrt(k / (1 + stretch))
        return cls(x0, z0, major, minor, math.degrees(math.atan2(-v, -u)) / 2 if stretch else 0.0)

    def to_conic(self) -> Conic:
        major, minor = self.major_mm**2, self.minor_mm**2
        stretch, double_angle = (major - minor) / (major + minor), math.radians(2 * self.angle_deg)
        u, v = -stretch * math.cos(double_angle), -stretch * math.sin(double_angle)
        return self.centre_x_mm, self.centre_z_mm, u, v, major * (1 - stretch) / 4

    @property
    def ellipticity(self) -> float:
        return 1 - self.minor_mm / self.major_mm

    @property
    def eccentricity(self) -> float:
        return math.sqrt(1 - (self.minor_mm / self.major_mm) ** 2)

    def sample_outline(self, count: int = 361) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return x and z in mm of `count` points on the ellipse. The last repeats the first."""
        angle = np.linspace(0, 2 * np.pi, count)
        unrotated = (self.major_mm * np.cos(angle) + 1j * self.minor_mm * np.sin(angle)) / 2
        points = unrotated * np.exp(1j * math.radians(self.angle_deg))
        return self.centre_x_mm + points.real, self.centre_z_mm + points.imag


class Interval(NamedTuple):
    """A 90% confidence interval."""

    low: float
    high: float


class AlgebraicFit(NamedTuple):
    """The paper's fit. Its errors are residuals of the conic's equation, in mm², not distances."""

    ellipse: Ellipse
    sse: float
    point_count: int

    def to_fields(self) -> dict[str, float]:
        return self.ellipse._asdict() | {
            "eccentricity": self.ellipse.eccentricity,
            "ellipticity": self.ellipse.ellipticity,
            "sse": self.sse,
            "rmse": math.sqrt(self.sse / self.point_count),
        }


class Measurement(NamedTuple):
    """A fitted section.

    `max_diameter_mm` and `min_diameter_mm` include dents and bulges, as `major_mm` and `minor_mm`
    need not. `min_spread_mm` is a lower bound on their difference, set where there are any.
    """

    ellipse: Ellipse
    major_mm: Interval
    minor_mm: Interval
    ellipticity: Interval
    ovality: float
    ovality_interval: Interval
    arc_deg: float
    rms_mm: float
    dent_mm: float
    bulge_mm: float
    max_diameter_mm: Interval
    min_diameter_mm: Interval
    min_spread_mm: float = 0.0


@dataclass(frozen=True)
class CrossSection:
    """The result of `clean_profile`.

    Attributes
    ----------
    surface_mask : array of shape (n_points,)
        True for the input points that are on the surface.
    verdict : Verdict
        `pass`, `fail`, `measure` or `refused`.
    refused : str or None
        Why the profile cannot be measured.
    measurement : Measurement or None
        None if the profile is refused, or if the shape is `none`.
    pass_blocked : str or None
        Why a measured section cannot pass.
    reason_code : ReasonCode or None
        The code of `refused` or of `pass_blocked`.
    """

    surface_mask: NDArray[np.bool_]
    verdict: Verdict
    refused: str | None = None
    measurement: Measurement | None = None
    pass_blocked: str | None = None
    reason_code: ReasonCode | None = None

    @classmethod
    def from_refusal(cls, reason: Reason, point_count: int = 0) -> CrossSection:
        return cls(np.zeros(point_count, bool), "refused", **reason.to_fields())

    @property
    def outliers(self) -> list[int]:
        """The indices of all removed points, including background and missing points."""
        return np.flatnonzero(~self.surface_mask).tolist()

    def to_fields(self) -> dict[str, Any]:
        """Return the verdict and the measured values, with the keys of `--json` and the journal."""
        values: tuple[float | None, ...] = (None,) * len(_FIELD_NAMES)
        if measurement := self.measurement:
            ellipse = measurement.ellipse
            values = (
                *(ellipse.major_mm, *measurement.major_mm, ellipse.minor_mm, *measurement.minor_mm),
                *(
                    ellipse.ellipticity,
                    *measurement.ellipticity,
                    measurement.ovality,
                    *measurement.ovality_interval,
                ),
                *(ellipse.centre_x_mm, ellipse.centre_z_mm, ellipse.angle_deg),
                *(
                    ellipse.eccentricity,
                    measurement.arc_deg,
                    measurement.rms_mm,
                    measurement.dent_mm,
                    measurement.bulge_mm,
                ),
                *(*measurement.max_diameter_mm, *measurement.min_diameter_mm),
            )
        measured_fields = dict(zip(_FIELD_NAMES, values, strict=True))
        return {
            "verdict": self.verdict,
            **measured_fields,
            "refused": self.refused,
            "pass_blocked": self.pass_blocked,
            "reason_code": self.reason_code,
        }


_FIELD_NAMES = (
    *("major_mm", "major_low_mm", "major_high_mm", "minor_mm", "minor_low_mm", "minor_high_mm"),
    *("ellipticity", "ellipticity_low", "ellipticity_high"),
    *("ovality", "ovality_low", "ovality_high"),
    *("centre_x_mm", "centre_z_mm", "angle_deg", "eccentricity", "arc_deg", "rms_mm", "dent_mm"),
    "bulge_mm",
    *("max_diameter_low_mm", "max_diameter_high_mm", "min_diameter_low_mm", "min_diameter_high_mm"),
)
