"""Conversion of stripe pixels to millimetres in the laser plane."""

from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, PositiveInt, ValidationError

from burnish.dtypes import Floats
from burnish.errors import BurnishError, format_validation_error
from burnish.files.atomic import write_atomically
from burnish.files.images import ImageLike, convert_image
from burnish.profile.stripe import NO_STRIPE, Direction, find_stripe
from burnish.profile.validation import convert_path
from burnish.reasons import ReasonCode

Optics = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


def triangulate_points(
    along_px: Floats, across_px: Floats, size_px: tuple[int, int], optics: Optics
) -> tuple[Floats, Floats]:
    """Return x and z in mm, with the origin at the point that the image centre shows.

    A homography maps the image to the laser plane. Diameters are invariant to rotation and
    translation, so `optics` holds the five remaining parameters (x scale, shear, z scale and two of
    perspective), and then the radial distortion coefficient.
    """
    x_scale, shear, z_scale, tilt_along, tilt_across, distortion = optics
    half = max(size_px) / 2
    along = (along_px - (size_px[0] - 1) / 2) / half
    across = (across_px - (size_px[1] - 1) / 2) / half
    stretch = 1 + distortion * (along**2 + across**2)
    along, across = along * stretch, across * stretch
    depth = 1 + tilt_along * along + tilt_across * across
    return (x_scale * along + shear * across) / depth, z_scale * across / depth


class Calibration(BaseModel):
    """One scanner's geometry. Sizes and bounds are in pixels along the stripe, then across it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1] = 1
    direction: Direction
    size_px: tuple[PositiveInt, PositiveInt]
    optics: Optics
    lowest_px: tuple[float, float]
    highest_px: tuple[float, float]
    scale_error: float = Field(ge=0, lt=1)
    simulated: bool = False

    @classmethod
    def read(cls, path: Path | str) -> Self:
        """Load a calibration from the JSON file that `burnish profile calibrate` writes."""
        try:
            return cls.model_validate_json(convert_path(path).read_bytes())
        except OSError as error:
            raise BurnishError(f"{path}: {error.strerror}", ReasonCode.UNREADABLE_FILE) from error
        except ValidationError as error:
            raise BurnishError(
                f"{path}: not a calibration ({format_validation_error(error):.120}). "
                "Create one with `burnish profile calibrate`.",
                ReasonCode.UNREADABLE_FILE,
            ) from error

    def write(self, path: Path | str) -> None:
        """Save the calibration as JSON, atomically."""
        with write_atomically(convert_path(path)) as file:
            file.write(self.model_dump_json(indent=2).encode())

    def points(self, image: ImageLike) -> tuple[Floats, Floats]:
        """Return x and z in mm for each pixel along the stripe, NaN where missing or uncalibrated.

        `image` is a path, a PIL image, or a greyscale or BGR array. Raises a BurnishError, with
        the reason in its `code`, if the image has the wrong size or shows no usable stripe.
        """
        image = convert_image(image)
        height, width = image.shape[:2]
        expected = self.size_px if self.direction == "horizontal" else self.size_px[::-1]
        if (width, height) != expected:
            raise BurnishError(
                f"The image is {width}×{height}, but the calibration is for "
                f"{expected[0]}×{expected[1]}. Restore the camera's settings, or calibrate again.",
                ReasonCode.IMAGE_SIZE,
            )
        stripe = find_stripe(image, self.direction)
        if not stripe.is_detected:
            raise BurnishError(NO_STRIPE.message, NO_STRIPE.code)
        pixels = np.c_[stripe.along_px, stripe.across_px]
        pixels[~((pixels >= self.lowest_px) & (pixels <= self.highest_px)).all(axis=1)] = np.nan
        if np.isnan(pixels).all():
            raise BurnishError(
                "The stripe is outside the calibrated range. "
                "Move the part, or calibrate over a wider range.",
                ReasonCode.OUT_OF_RANGE,
            )
        return triangulate_points(pixels[:, 0], pixels[:, 1], self.size_px, self.optics)
