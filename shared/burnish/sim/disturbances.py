"""Applies a simulated camera's `Disturbance` to a frame of its nominal, linear set-up."""

import cv2
import numpy as np

from burnish.config.camera import Disturbance
from burnish.files.images import Image

NO_DISTURBANCE = Disturbance()
SHARPENING_RADIUS_PX = 1.5


def apply_disturbance(image: Image, disturbance: Disturbance) -> Image:
    """Return a grey or BGR `image` as the disturbed camera gives it, in the same dtype.

    Zoom resamples the image. A renderer that can change its own scale passes a `zoom` of 1.
    """
    if disturbance == NO_DISTURBANCE:
        return image
    full_scale, (height, width) = np.iinfo(image.dtype).max, image.shape[:2]
    levels: Image = image.astype(np.float32) / full_scale
    if disturbance.zoom != 1:
        matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), 0, disturbance.zoom)
        levels = cv2.warpAffine(
            levels, matrix, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
        )
    if disturbance.blur_px:
        levels = cv2.GaussianBlur(levels, (0, 0), disturbance.blur_px)
    rows, columns = (np.linspace(-1, 1, side, dtype=np.float32) for side in (height, width))
    falloff = 1 - disturbance.vignetting * (rows[:, None] ** 2 + columns**2) / 2
    light = disturbance.exposure * np.array(disturbance.light_bgr, np.float32)
    gain = falloff[..., None] * light if image.ndim == 3 else falloff * light[1]
    levels = np.clip(levels * gain, 0, 1) ** disturbance.gamma
    if disturbance.sharpening:
        smooth = cv2.GaussianBlur(levels, (0, 0), SHARPENING_RADIUS_PX)
        levels = levels + disturbance.sharpening * (levels - smooth)
    return np.asarray(np.clip(levels * full_scale + 0.5, 0, full_scale), image.dtype)
