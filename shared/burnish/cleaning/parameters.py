"""The five laser parameters of a pass, and their allowed ranges."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from burnish.devices.laser import Beam
from burnish.dtypes import Floats
from burnish.errors import BurnishError

Span = tuple[float, float]


class PassParameters(NamedTuple):
    energy_mj: float
    frequency_khz: float
    pulse_ns: float
    speed_mm_s: float
    spacing_mm: float

    @property
    def rate_mm2_s(self) -> float:
        """The area swept per second of emission."""
        return self.speed_mm_s * self.spacing_mm

    @property
    def beam(self) -> Beam:
        return Beam(self.energy_mj, self.frequency_khz, round(self.pulse_ns))


@dataclass(frozen=True)
class ParameterBounds:
    """The allowed parameter ranges. `max_power_w` bounds energy times frequency."""

    energy_mj: Span
    frequency_khz: Span
    pulse_ns: tuple[float, ...]
    speed_mm_s: Span
    spacing_mm: Span
    max_power_w: float

    def __post_init__(self) -> None:
        min_power_w = self.energy_mj[0] * self.frequency_khz[0]
        if min_power_w > self.max_power_w:
            raise BurnishError(
                f"the minimum energy and frequency need {min_power_w:g} W, "
                f"above max_power_w, {self.max_power_w:g}"
            )

    @property
    def has_fixed_speed(self) -> bool:
        """True for a scan head, where the spacing alone sets the dose."""
        return self.speed_mm_s[0] == self.speed_mm_s[1]

    def interpolate_parameters(self, fractions: Floats) -> Floats:
        """Map `fractions` in [0, 1], of shape (n_rows, 5), to rows of allowed parameters."""
        max_energy_mj = np.minimum(
            self.energy_mj[1], self._compute_power_limit(self.frequency_khz[0])
        )
        energy = _interpolate_rounded(self.energy_mj[0], max_energy_mj, fractions[:, 0])
        max_frequency_khz = np.minimum(self.frequency_khz[1], self._compute_power_limit(energy))
        widths = np.sort(self.pulse_ns)
        return np.column_stack(
            [
                energy,
                _interpolate_rounded(self.frequency_khz[0], max_frequency_khz, fractions[:, 1]),
                widths[np.minimum(fractions[:, 2] * len(widths), len(widths) - 1).astype(int)],
                _interpolate_rounded(*self.speed_mm_s, fractions[:, 3]),
                self._interpolate_spacing(fractions[:, 4]),
            ]
        )

    def create_grid(self) -> Floats:
        rate_steps = (1, 48) if self.has_fixed_speed else (17, 15)
        steps = (31, 3, len(self.pulse_ns), *rate_steps)
        fractions = np.meshgrid(*(np.linspace(0, 1, count) for count in steps))
        return self.interpolate_parameters(np.column_stack([axis.ravel() for axis in fractions]))

    def design_coupon(self, patch_count: int, seed: int = 0) -> list[PassParameters]:
        """Return the least correlated of 200 Latin hypercube designs of `patch_count` patches."""
        rng = np.random.default_rng(seed)
        steps = np.tile(np.linspace(0, 1, patch_count), (5, 1))
        designs = (rng.permuted(steps, axis=1) for _ in range(200))
        best = min(designs, key=lambda design: np.abs(np.corrcoef(design) - np.eye(5)).max())
        return [PassParameters(*row) for row in self.interpolate_parameters(best.T).tolist()]

    def clip_to(self, other: ParameterBounds) -> ParameterBounds:
        """Return the intersection with the trials' bounds `other`. Raise BurnishError if it is
        empty.
        """
        intersection = {}
        for name in ("energy_mj", "frequency_khz", "speed_mm_s", "spacing_mm"):
            own_range, other_range = getattr(self, name), getattr(other, name)
            intersection[name] = (
                max(own_range[0], other_range[0]),
                min(own_range[1], other_range[1]),
            )
            if intersection[name][0] > intersection[name][1]:
                raise BurnishError(
                    f"{name} may be {own_range[0]:g} to {own_range[1]:g}, but the trials cover "
                    f"{other_range[0]:g} to {other_range[1]:g}. Run a coupon within the limits."
                )
        widths = [ns for ns in self.pulse_ns if min(other.pulse_ns) <= ns <= max(other.pulse_ns)]
        if not widths:
            raise BurnishError("no allowed pulse_ns was tried. Run a coupon within the limits.")
        power_w = min(self.max_power_w, other.max_power_w)
        return replace(self, pulse_ns=tuple(widths), max_power_w=power_w, **intersection)

    @classmethod
    def from_parameters(cls, parameters: Floats) -> ParameterBounds:
        """Return the smallest bounds that contain every row of `parameters` (n_rows, 5)."""
        energy, frequency, _, speed, spacing = (
            (min(column), max(column)) for column in parameters.T.tolist()
        )
        power_w = float(np.max(parameters[:, 0] * parameters[:, 1]))
        return cls(
            energy, frequency, tuple(set(parameters[:, 2].tolist())), speed, spacing, power_w
        )

    def _interpolate_spacing(self, fractions: Floats) -> Floats:
        low, high = self.spacing_mm
        if self.has_fixed_speed and low < high:
            fractions = (low * (high / low) ** fractions - low) / (high - low)
        return _interpolate_rounded(low, high, fractions)

    def _compute_power_limit(self, other_factor: float | Floats) -> Floats:
        """Return the maximum energy at a frequency, or frequency at an energy, in steps of 0.1."""
        return np.asarray(np.floor(10 * self.max_power_w / other_factor + 1e-9) / 10)


def _interpolate_rounded(low: float, high: float | Floats, fraction: Floats) -> Floats:
    """Interpolate linearly, rounded to 0.1, or to 0.001 if `low` is below 1."""
    return np.asarray(
        np.clip(
            np.round(low + (high - low) * fraction, 1 if low >= 1 else 3),
            low,
            np.maximum(low, high),
        )
    )
