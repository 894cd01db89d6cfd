"""The strength measure that distinguishes a beam from its ghost."""

import math
from dataclasses import dataclass

import numpy as np

from burnish.dtypes import Floats32
from burnish.spot.blob_detection import compute_prominence
from burnish.spot.fitting import Fit


@dataclass(frozen=True)
class Strength:
    """`saturated_area_px2` is a saturated spot's area above half the clipping level, else 0."""

    prominence: float
    saturated_area_px2: float = 0

    def compute_ratio(self, other: Strength) -> float:
        """Return this strength over `other`. Saturated spots are compared by area, not height."""
        if self.saturated_area_px2 and other.saturated_area_px2:
            return (self.saturated_area_px2 / other.saturated_area_px2) ** 2
        return self.prominence / other.prominence

    def scale_by_half(self) -> Strength:
        return Strength(self.prominence / 2, self.saturated_area_px2 / math.sqrt(2))


def compute_strength(fit: Fit, intensity: Floats32, radius_px: float) -> Strength:
    """Return the strength of a lobe's visible `intensity`, without extrapolation."""
    window, height, saturated_area_px2 = fit.sample.window, max(float(intensity.max()), 1e-9), 0.0
    if np.any(window.clipped & (intensity > 0.5)):
        height = min(height, math.sqrt(height))
        saturated_area_px2 = float(np.clip(2 * intensity - 0.5, 0, 1).sum()) * window.bin_px**2
    return Strength(
        compute_prominence(height * fit.sample.units.height, radius_px), saturated_area_px2
    )
