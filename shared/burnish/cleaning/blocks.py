"""Block-wise colour and contrast features, which distinguish a part from the table."""

from dataclasses import dataclass

import cv2
import numpy as np

from burnish.dtypes import Floats, Mask
from burnish.rust.colour import ColourMaps, Map

GRID = 8, 6  # Columns and rows.
# The differences within one surface: log level, redness, yellowness, and the log of the fine
# and of the coarse contrast.
_TOLERANCES = np.array([0.2, 0.04, 0.04, 0.15, 0.25])
_CONTRAST_FLOOR = 0.002
_MIN_VISIBLE_FRACTION = 0.2


@dataclass(frozen=True)
class Blocks:
    """A row for each block, in row-major order.

    `features` has shape (48, 5), in units of the tolerance, and describes the surface between
    the rust. It is valid where `is_visible`.
    """

    rust_fractions: Floats
    features: Floats
    is_visible: Mask


def measure_blocks(colours: ColourMaps, rust: Mask, excluded: Mask) -> Blocks:
    """Describe each block from its pixels outside `excluded`. The masks have the maps' shape."""

    def average_blocks(values: Map) -> Floats:
        pooled = cv2.resize(values.astype(np.float32), GRID, interpolation=cv2.INTER_AREA)
        return np.asarray(pooled.ravel(), np.float64)

    visible_fractions = average_blocks(~excluded)
    maps = colours.lightness, colours.lightness**2, colours.redness, colours.yellowness
    level, square, redness, yellowness, fine = (
        average_blocks(values * ~excluded) / np.maximum(visible_fractions, 1e-3)
        for values in (*maps, colours.local_contrast)
    )
    contrasts = np.log(
        np.array([fine, np.sqrt(np.maximum(square - level**2, 0))]) + _CONTRAST_FLOOR
    )
    features = np.column_stack([level + colours.white, redness, yellowness, *contrasts])
    return Blocks(
        average_blocks(rust), features / _TOLERANCES, visible_fractions >= _MIN_VISIBLE_FRACTION
    )


def compute_texture_scale(features: Floats) -> Floats:
    """Return each row's log of coarse over fine contrast, which rises with the texture's size."""
    return np.asarray(features[:, 4] * _TOLERANCES[4] - features[:, 3] * _TOLERANCES[3])


def match_features(features: Floats, references: Floats, tolerance: float = 1.0) -> Mask:
    """Return, for each row of `features`, whether a row of `references` is within `tolerance`."""
    from scipy.spatial import KDTree  # It is slow to import, and only jobs need it.

    distances, _ = KDTree(references).query(features, p=np.inf)
    return np.asarray(distances <= tolerance)
