"""The target's pattern: a square lattice of black squares, alternately solid and ArUco markers.

Every marker has the same id, which encodes the pitch, so any part of the print is a complete
target. Lattice coordinates are in pitches, with a marker centred on the origin.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from burnish.errors import BurnishError
from burnish.reasons import ReasonCode

DICTIONARY = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
# No mirror image of one of these markers is another one.
MARKER_IDS = {0.5: 0, 1.0: 1, 2.0: 2, 4.0: 3, 8.0: 4, 16.0: 5, 32.0: 6, 64.0: 7}
MODULES_PER_PITCH = 10
SQUARE_MODULES = 6
HALF_SQUARE = SQUARE_MODULES / MODULES_PER_PITCH / 2
# The fewest pitches along the long and the short side of the field of view.
_MIN_PITCH_COUNTS = (5, 3.75)


@dataclass(frozen=True)
class DotShape:
    """A target's solid dots. `half_size` is their radius or half their side, in pitches."""

    half_size: float
    is_round: bool = False
    is_bright: bool = False

    @property
    def half_gap(self) -> float:
        return 0.5 - self.half_size

    @property
    def edge_half_width(self) -> float:
        """Half the side of a window on the middle of an edge that contains no other edge."""
        return min(0.6 * self.half_size, 0.9 * self.half_gap)


PRINTED_SQUARE = DotShape(HALF_SQUARE)


def select_pitch(field_mm: tuple[float, float]) -> float:
    """Return the pitch in mm for a field of view of (width, height) in mm."""
    long_count, short_count = _MIN_PITCH_COUNTS
    limit_mm = min(max(field_mm) / long_count, min(field_mm) / short_count) * 1.001
    if limit_mm < (smallest := min(MARKER_IDS)):
        raise BurnishError(
            f"a field of view of {field_mm[0]:g} x {field_mm[1]:g} mm is too small for a printed "
            f"target, which needs {smallest * long_count:g} x {smallest * short_count:g} mm. "
            "Buy a dot grid, and calibrate with --grid-pitch-mm.",
            ReasonCode.OUT_OF_RANGE,
        )
    return max(pitch_mm for pitch_mm in MARKER_IDS if pitch_mm <= limit_mm)


def create_tile(pitch_mm: float) -> NDArray[np.uint8]:
    """Return one period of the pattern: 2 x 2 cells, one pixel a module, ink 0 and paper 255."""
    marker = cv2.aruco.generateImageMarker(DICTIONARY, MARKER_IDS[pitch_mm], SQUARE_MODULES)
    margin = (MODULES_PER_PITCH - SQUARE_MODULES) // 2
    coded, solid = (np.pad(square, margin, constant_values=255) for square in (marker, 0 * marker))
    return np.block([[coded, solid], [solid, coded]]).astype(np.uint8)
