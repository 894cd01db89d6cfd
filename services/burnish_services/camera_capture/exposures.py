"""Combines several exposures of a stationary part."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from burnish.devices.camera import Picture


def combine_exposures(images: Sequence[Picture]) -> Picture:
    """Return the per-pixel median of an odd number of images, or the first unreadable one."""
    frames = [image.pixels for image in images if image.pixels is not None]
    if len(frames) < len(images):
        return next(image for image in images if image.pixels is None)
    # A partial bubble sort of whole frames is far faster than np.median along a short axis.
    for last_index in range(len(frames) - 1, len(frames) // 2 - 1, -1):
        for index in range(last_index):
            pair = frames[index : index + 2]
            frames[index : index + 2] = np.minimum(*pair), np.maximum(*pair)
    return replace(images[0], pixels=frames[len(frames) // 2])
