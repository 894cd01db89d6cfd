"""Tests whether the surface beside an edge is the table, lit or in shadow."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from burnish.dtypes import Floats, Floats32, Mask

_QUANTILE = 0.99
_LEVEL_FACTOR, _DEVIATION_FACTOR = 1.3, 2.0
_CHROMA_TOLERANCE = 0.08  # Relative to the surface's level. The greyest rust has about 0.3.
_NOISE_FRACTION = 0.015  # Of the image's mean level.
_BLUR_FRACTION = 0.1  # Of the image's mean level: light that the lens spreads across an edge.


@dataclass(frozen=True)
class TableAppearance:
    """The empty table's unit `colour` vector, and upper limits of its local statistics.

    `level` is the projection onto `colour`, `deviation` its standard deviation, and `chroma`
    the distance from the axis of `colour`, relative to the level.
    """

    colour: Floats
    level: float
    deviation: float
    chroma: float

    @classmethod
    def from_levels(cls, levels: Floats32, window_px: int) -> Self:
        """Measure an image of shape (height, width, n_channels) in windows of `window_px`."""
        colour = levels.mean(axis=(0, 1), dtype=float) + 1e-6
        colour /= np.linalg.norm(colour)
        window = window_px, window_px
        level, chroma = _split_colours(np.atleast_3d(cv2.blur(levels, window)), colour)
        variance = cv2.blur(np.square(levels @ colour), window) - level**2
        maps = level, np.sqrt(np.maximum(variance, 0)), chroma / np.maximum(level, 1e-6)
        return cls(colour, *(float(np.quantile(values, _QUANTILE)) for values in maps))

    def match_profiles(self, profiles: Floats, mean_level: float) -> Mask:
        """Return whether the table shows at each sample of an edge's `profiles`.

        `profiles` has shape (n_profiles, n_samples, n_channels), in the levels of an image whose
        mean colour has the norm `mean_level`. A shadow is darker than the table, with the same
        hue and no more texture.
        """
        level, chroma = _split_colours(profiles.mean(axis=0), self.colour)
        deviation, noise = (profiles @ self.colour).std(axis=0), _NOISE_FRACTION * mean_level
        return np.asarray(
            (level <= _LEVEL_FACTOR * self.level + _BLUR_FRACTION * mean_level)
            & (chroma <= (self.chroma + _CHROMA_TOLERANCE) * level + noise)
            & (deviation <= _DEVIATION_FACTOR * self.deviation + noise)
        )


def _split_colours(colours: Floats, axis: Floats) -> tuple[Floats, Floats]:
    """Return the components of `colours` along the unit vector `axis`, and across it."""
    level = colours @ axis
    return level, np.linalg.norm(colours - level[..., None] * axis, axis=-1)
