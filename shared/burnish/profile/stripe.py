"""Subpixel extraction of a laser stripe's centre line from a camera image."""

from typing import Literal, NamedTuple

import cv2
import numpy as np

from burnish.dtypes import Floats
from burnish.files.images import Image, grey
from burnish.reasons import Reason, ReasonCode

Direction = Literal["horizontal", "vertical"]

NO_STRIPE = Reason(
    ReasonCode.NO_STRIPE,
    "No laser stripe was detected. Switch the line laser on, or raise the exposure.",
)
_HALF_WINDOW_PX = 64  # About the width of the widest supported stripe.
_THRESHOLD_FRACTION = 0.25  # Of the peak's height. Only the intensity above it enters the centroid.
_MIN_PEAK_HEIGHT = 0.06  # As a fraction of full scale.


class Stripe(NamedTuple):
    """The centre coordinate across the stripe at each pixel along it, NaN where undetected."""

    across_px: Floats
    direction: Direction

    @property
    def along_px(self) -> Floats:
        return np.arange(len(self.across_px), dtype=np.float64)

    @property
    def is_detected(self) -> bool:
        """Whether enough of the centre line is continuous to exclude a specular reflection."""
        return self.length_px >= max(12, 0.08 * len(self.across_px))

    @property
    def length_px(self) -> int:
        return int((np.abs(np.diff(self.across_px)) < 4).sum())


def find_stripe(image: Image, direction: Direction | None = None) -> Stripe:
    """Return the stripe in a greyscale or BGR `image`. Without `direction`, return the longer."""
    if direction is None:
        stripes = find_stripe(image, "horizontal"), find_stripe(image, "vertical")
        return max(stripes, key=lambda stripe: stripe.length_px)
    intensity = grey(image)
    lines = cv2.transpose(intensity) if direction == "horizontal" else intensity
    lines = lines.astype(np.float32) / np.float32(np.iinfo(image.dtype).max)
    centres, width = _compute_centroids(lines, 1.5)
    if width > 12:  # Speckle breaks up a wide stripe.
        centres, _ = _compute_centroids(lines, width / 4)
    return Stripe(centres, direction)


def _compute_centroids(lines: Image, blur_px: float) -> tuple[Floats, float]:
    """Return the centroid of each row's highest peak, and the median peak width, in pixels."""
    smooth = cv2.GaussianBlur(lines, (2 * int(3 * blur_px) + 1, 1), blur_px)
    peak = smooth.argmax(axis=1)
    indices = peak[:, None] + np.arange(-_HALF_WINDOW_PX, _HALF_WINDOW_PX + 1)
    outside = (indices < 0) | (indices >= lines.shape[1])
    window = np.take_along_axis(smooth, indices.clip(0, lines.shape[1] - 1), axis=1)
    # Use the brighter side as background, so that a step edge is not a peak.
    left, right = window[:, :_HALF_WINDOW_PX], window[:, _HALF_WINDOW_PX + 1 :]
    sides = [np.partition(side, 12, axis=1)[:, 12] for side in (left, right)]
    background = np.maximum(*sides)
    height = window[:, _HALF_WINDOW_PX] - background
    intensity = window - (background + _THRESHOLD_FRACTION * height)[:, None]
    is_lit = intensity > 0
    is_lit[:, _HALF_WINDOW_PX:] = np.logical_and.accumulate(is_lit[:, _HALF_WINDOW_PX:], axis=1)
    is_lit[:, _HALF_WINDOW_PX::-1] = np.logical_and.accumulate(
        is_lit[:, _HALF_WINDOW_PX::-1], axis=1
    )
    intensity *= is_lit
    is_detected = height > max(_MIN_PEAK_HEIGHT, 0.2 * float(np.quantile(height, 0.95)))
    is_detected &= ~(is_lit & outside).any(axis=1) & (height > background)
    centres = (intensity * indices).sum(axis=1) / np.where(
        is_detected, intensity.sum(axis=1), np.nan
    )
    return centres, float(np.median(is_lit[is_detected].sum(axis=1))) if is_detected.any() else 0.0
