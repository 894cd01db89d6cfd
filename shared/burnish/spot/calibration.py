"""The mapping from gantry motion to spot motion in one view, and the gantry's backlash."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from burnish.errors import BurnishError
from burnish.reasons import ReasonCode

Pair = tuple[float, float]
Vector = NDArray[np.float64]


@dataclass(frozen=True)
class Reading:
    """The spot's (x, y) offset from the target, and its 90% uncertainty radius."""

    offset_px: Pair
    uncertainty_px: float

    @property
    def error_px(self) -> float:
        return math.hypot(*self.offset_px)


@dataclass(frozen=True)
class Calibration:
    """The spot's (x, y) displacement per mm along each gantry axis, and each axis's backlash."""

    along_x_px: Pair
    along_y_px: Pair
    backlash_mm: Pair

    @classmethod
    def from_square(cls, readings: Sequence[Reading], step_mm: float, back_mm: Vector) -> Self:
        """Fit four readings: at a corner, after +x, after +y, and after a return by `back_mm`."""
        corner, right, up, back = (np.array(reading.offset_px) for reading in readings)
        steps = np.column_stack([right - corner, up - right])
        max_shift_px, min_shift_px = np.linalg.svd(steps, compute_uv=False)
        required_px = max(5, 5 * max(reading.uncertainty_px for reading in readings))
        if min_shift_px < required_px:
            raise BurnishError(
                f"a step of {step_mm:g} mm moved the spot by only {min_shift_px:.1f} px, and "
                f"{required_px:.0f} px are needed. Check that the beam moves in this view, "
                "or raise step_mm.",
                ReasonCode.NOT_CALIBRATED,
            )
        if max_shift_px > 2 * min_shift_px:
            raise BurnishError(
                f"equal steps moved the spot by {max_shift_px:.0f} px and {min_shift_px:.0f} px, "
                "which differ by more than a factor of 2. Check the gantry's axes, and that "
                "step_mm is well above their backlash.",
                ReasonCode.NOT_CALIBRATED,
            )
        returned_mm = np.linalg.solve(steps, up - back) * step_mm
        if not np.all((returned_mm > 0.2 * step_mm) & (returned_mm < back_mm + 0.2 * step_mm)):
            raise BurnishError(
                f"the spot returned by {returned_mm.round(3).tolist()} mm when the gantry returned "
                f"by {back_mm.round(3).tolist()} mm. Check that the beam is stable, and that "
                "step_mm is well above the backlash.",
                ReasonCode.NOT_CALIBRATED,
            )
        along_x, along_y = (steps.T / step_mm).tolist()
        backlash = np.maximum(back_mm - returned_mm, 0).tolist()
        return cls(tuple(along_x), tuple(along_y), tuple(backlash))

    @property
    def matrix(self) -> Vector:
        return np.column_stack([self.along_x_px, self.along_y_px])

    @property
    def mm_per_px(self) -> float:
        return float(abs(np.linalg.det(self.matrix)) ** -0.5)

    @property
    def mirrored(self) -> bool:
        """Whether the view is mirrored. Unmirrored, the gantry's +y points up the image."""
        return bool(np.linalg.det(self.matrix) > 0)

    @property
    def rotation_deg(self) -> float:
        """The angle of the gantry's x axis in the image, anticlockwise from the right."""
        return math.degrees(math.atan2(-self.along_x_px[1], self.along_x_px[0]))

    def compute_correction_mm(self, reading: Reading) -> Vector:
        """Return the gantry's (x, y) move that cancels the offset in `reading`."""
        return np.asarray(-np.linalg.solve(self.matrix, reading.offset_px), float)
