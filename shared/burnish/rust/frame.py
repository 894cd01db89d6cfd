"""An image prepared for rust segmentation, with its station calibration if it has one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from burnish.calibration.record import StationCalibration
from burnish.files.images import Image, check_bit_depth
from burnish.reasons import Reason, ReasonCode
from burnish.rust.colour import (
    ColourMaps,
    Map,
    compute_colour_maps,
    downsample_image,
    remove_small_regions,
)

MIN_SIDE_PX = 16
# Calibrated reflectance is encoded with this exponent, so that one set of thresholds fits
# every camera's tone curve.
ENCODING_GAMMA = 1 / 2.2
SATURATED_LEVEL = 250
_BLACK_LEVEL = 20
_SMOOTHING_PX = 1.3
_FLAT_FIELD_SHAPE = (40, 40)


@dataclass(frozen=True)
class Frame:
    """`image` is BGR at any size, and `small` is the same view at the working size, as recorded.

    `mask` has the shape of `small`, and selects the pixels to grade. None selects all.
    """

    image: Image
    small: NDArray[np.uint8]
    calibration: StationCalibration | None = None
    mask: NDArray[np.bool_] | None = None

    @classmethod
    def from_image(
        cls,
        image: Image,
        calibration: StationCalibration | None = None,
        crop: tuple[float, float] = (1, 1),
    ) -> Self:
        """Take the central `crop` fraction of the width and height of a whole camera image."""
        if calibration and min(crop) < 1:
            gain = cv2.resize(np.array(calibration.flat_field), _FLAT_FIELD_SHAPE)
            fields = calibration.model_dump() | {"flat_field": _crop_centre(gain, crop).tolist()}
            calibration = StationCalibration(**fields)
        image = _crop_centre(image, crop)
        return cls(image, downsample_image(image), calibration)

    @cached_property
    def levels(self) -> Map:
        """`small`, corrected by the calibration."""
        return self.correct_image(self.small)

    @cached_property
    def colours(self) -> ColourMaps:
        """The smoothed colours of `levels`."""
        return compute_colour_maps(self.levels, _SMOOTHING_PX, self.calibration is not None)

    @cached_property
    def recorded_colours(self) -> ColourMaps:
        """The smoothed colours of `small`, with no correction."""
        return compute_colour_maps(self.small, _SMOOTHING_PX) if self.calibration else self.colours

    def correct_image(self, image: NDArray[np.uint8]) -> Map:
        """Return this view, at any size, as levels where 255 is a reflectance of 1."""
        if self.calibration is None:
            return image
        levels = 255 * cv2.pow(self.calibration.to_reflectance(image), ENCODING_GAMMA)
        # White balance would give a saturated glint the complement of the lamp's colour.
        is_saturated = np.minimum.reduce(cv2.split(image)) >= SATURATED_LEVEL
        levels[is_saturated] = levels[is_saturated].max(axis=1, keepdims=True)
        return np.asarray(levels, np.float32)

    def compute_fraction(self, pixels: NDArray[np.bool_]) -> float:
        """Return the fraction of the graded area at which `pixels` is true."""
        return float(np.mean(pixels if self.mask is None else pixels[self.mask]))

    def find_occluded(self) -> NDArray[np.bool_]:
        """Return the patches of glare and black shadow, which would hide rust."""
        return remove_small_regions(np.logical_or(*_find_clipped(self.small)))

    def find_defect(self) -> Reason | None:
        """Return why this frame would show no rust even if there were some."""
        if min(self.small.shape[:2]) < MIN_SIDE_PX:
            return Reason(
                ReasonCode.IMAGE_SIZE,
                f"The image is too small to grade: {self.small.shape[1]} x {self.small.shape[0]} "
                f"pixels at the working size. Each side needs at least {MIN_SIDE_PX}.",
            )
        if reason := check_bit_depth(self.image):
            return reason
        sample = self.small[::2, ::2]
        is_black, is_saturated = _find_clipped(sample)
        if is_black.mean() > 0.7:
            return Reason(
                ReasonCode.UNDEREXPOSED,
                f"The image is too dark: {is_black.mean():.0%} of it is black (limit 70%). "
                "Increase the illumination or the exposure.",
            )
        if is_saturated.mean() > 0.7:
            return Reason(
                ReasonCode.OVEREXPOSED,
                f"The image is overexposed: {is_saturated.mean():.0%} of the pixels are "
                "saturated (limit 70%). Reduce the exposure.",
            )
        if np.ptp(cv2.split(sample), axis=0).max() <= 1:
            return Reason(
                ReasonCode.GREYSCALE_IMAGE,
                "The image is greyscale, and rust grading needs colour. Use a colour camera.",
            )
        if (sample == sample[0, 0]).all():
            return Reason(
                ReasonCode.BLANK_IMAGE,
                "The image is blank: all pixels are equal. Check that the part is in view.",
            )
        return None


def _crop_centre(values: Map, crop: tuple[float, float]) -> Map:
    height, width = values.shape[:2]
    left, top = round(width * (1 - crop[0]) / 2), round(height * (1 - crop[1]) / 2)
    top, left = min(top, height - 1), min(left, width - 1)
    return values[top : max(height - top, top + 1), left : max(width - left, left + 1)]


def _find_clipped(small: NDArray[np.uint8]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    channels = cv2.split(small)
    is_black = np.maximum.reduce(channels) < _BLACK_LEVEL
    return is_black, np.minimum.reduce(channels) >= SATURATED_LEVEL
