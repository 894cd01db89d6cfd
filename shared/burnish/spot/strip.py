"""Resampling along an ellipse's axes, so that an elongated beam appears round."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from burnish.dtypes import Floats, Floats32, Mask
from burnish.spot.ellipse import Ellipse
from burnish.spot.frame import Frame, bin_pixels

_BINS_PER_RADIUS = 8
_MIN_HALF_WIDTH_PX = 7


@dataclass(frozen=True)
class Strip:
    """A rotated rectangle of the frame. Columns run along the major axis.

    `samples` has square pixels. `values` averages them in bins, `bin_length` samples long.
    `to_frame` is the 2x3 affine map from a bin's (column, row) to the frame's (x, y).
    """

    samples: Floats32
    usable_samples: Mask
    bin_length: int
    values: Floats32
    inside: Mask
    clipped: Mask
    to_frame: Floats

    def map_to_frame(self, ellipse: Ellipse) -> Ellipse:
        """Convert an ellipse from bin coordinates to the frame's pixels."""
        x, y = (self.to_frame @ (ellipse.x_px, ellipse.y_px, 1)).tolist()
        linear = self.to_frame[:, :2]
        return Ellipse(x, y, linear @ ellipse.shape_matrix @ linear.T)


def sample_strip(frame: Frame, outline: Ellipse, radii: float) -> Strip:
    """Return the strip that extends `radii` times the outline's radius along each axis."""
    major_px, minor_px, angle_deg = outline.compute_axes()
    step_px = max(1, int(minor_px / 2 / _BINS_PER_RADIUS))
    bin_length = max(1, round(major_px / 2 / _BINS_PER_RADIUS / step_px))
    column_count = 2 * max(math.ceil(radii * major_px / 2 / step_px / bin_length), 6) + 1
    row_count = 2 * math.ceil(max(radii * minor_px / 2, _MIN_HALF_WIDTH_PX) / step_px) + 1
    size = np.array([column_count * bin_length, row_count])
    axes = step_px * np.asarray(cv2.getRotationMatrix2D((0, 0), -angle_deg, 1)[:, :2], float)
    origin = np.array([outline.x_px, outline.y_px]) - axes @ (size - 1) / 2

    half_width, half_height = (np.abs(axes) @ size / 2 + step_px).tolist()
    box = frame.get_box(outline.x_px, outline.y_px, half_width, half_height)
    pixels = frame.remove_hot_pixels(box, step_px)
    source_step_px = min(step_px, *pixels.shape)
    corner = np.array([box[1].start, box[0].start]) + (source_step_px - 1) / 2
    to_source = np.column_stack([axes, origin - corner]) / source_step_px

    def resample_source(source: Floats32) -> Floats32:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(source, to_source, size.tolist(), flags=flags), np.float32)

    def average_bins(samples: Floats32 | Mask) -> Floats32:
        return np.asarray(samples.reshape(row_count, column_count, -1).mean(axis=2), np.float32)

    source = bin_pixels(pixels, source_step_px)
    samples, inside = resample_source(source), resample_source(np.ones_like(source)) > 0.999
    clipped = np.zeros_like(inside)
    if (saturation_level := frame.find_saturation_level(box)) is not None:
        clipped = (
            resample_source(bin_pixels((pixels >= saturation_level).view(np.uint8), source_step_px))
            > 0.1
        )
    return Strip(
        samples,
        inside & ~clipped,
        bin_length,
        average_bins(samples),
        inside=average_bins(inside) == 1,
        clipped=average_bins(clipped) > 0.1,
        to_frame=np.column_stack(
            [axes * (bin_length, 1), origin + axes[:, 0] * (bin_length - 1) / 2]
        ),
    )
