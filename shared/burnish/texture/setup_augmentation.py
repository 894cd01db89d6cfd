"""Simulated changes of a camera's set-up, for training a model that tolerates them."""

import zlib
from collections.abc import Iterator
from itertools import combinations

import cv2
import numpy as np

from burnish.dtypes import Floats, Grey

# The changes that an unverified interval covers, relative to the training images.
GAMMA_RANGE = (0.8, 1.25)
ZOOM_RANGE = (0.87, 1.15)
CORNER_GAIN = 0.6

# The quantity that each image of `augment_setup` changes.
QUANTITIES = ("gamma", "gamma", "zoom", "zoom", "vignetting", "sharpening")

_EXCESSIVE_CONTRAST_GAINS = (0.65, 1.5)


def augment_setup(grey: Grey) -> list[Grey]:
    """Return `grey` at both ends of GAMMA_RANGE and ZOOM_RANGE, vignetted, and sharpened.

    Kernels and shapes are drawn at random, so that no model fits one implementation. The seed
    comes from the pixels, so training is reproducible.
    """
    random = np.random.default_rng(zlib.crc32(grey[len(grey) // 2].tobytes()))
    return [
        *(_apply_gamma(grey, gamma) for gamma in GAMMA_RANGE),
        *(_apply_zoom(grey, zoom, random) for zoom in ZOOM_RANGE),
        _apply_vignetting(grey, random),
        _apply_sharpening(grey, random),
    ]


def create_rejected_views(grey: Grey) -> list[Grey]:
    """Return `grey` with less contrast, with more, and with a border that has no texture.

    These changes resemble another Ra, so a model learns to refuse them, not to ignore them.
    """
    mean = cv2.mean(grey)[0]
    tables = (mean + gain * (np.arange(256) - mean) for gain in _EXCESSIVE_CONTRAST_GAINS)
    views = [cv2.LUT(grey, np.rint(table).clip(0, 255).astype(np.uint8)) for table in tables]
    top, left = (round(side * (1 - ZOOM_RANGE[0]) / 2) for side in grey.shape)
    border = cv2.BORDER_REPLICATE if grey[0, 0] % 2 else cv2.BORDER_CONSTANT
    centre = grey[top:-top, left:-left]
    views.append(cv2.copyMakeBorder(centre, top, top, left, left, border, value=[mean]))
    return [np.asarray(view, np.uint8) for view in views]


def generate_conditions(originals: Floats, augmented: Floats) -> Iterator[Floats]:
    """Yield the features of the unchanged images, of each change, and of each pair of changes.

    `originals` has shape (images, features). `augmented` has shape (images, 6, features), in the
    order of `augment_setup`. A pair is approximated by the sum of its two feature differences.
    """
    yield originals
    yield from augmented.swapaxes(0, 1)
    for first, second in combinations(range(len(QUANTITIES)), 2):
        if QUANTITIES[first] != QUANTITIES[second]:
            yield augmented[:, first] + augmented[:, second] - originals


def _apply_gamma(grey: Grey, gamma: float) -> Grey:
    table = np.rint(255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8)
    return np.asarray(cv2.LUT(grey, table), np.uint8)


def _apply_zoom(grey: Grey, zoom: float, random: np.random.Generator) -> Grey:
    height, width = grey.shape
    kernel = int(random.choice([cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_AREA]))
    resized = cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=kernel)
    bottom, right = np.maximum(np.subtract(grey.shape, resized.shape), 0).tolist()
    padded = cv2.copyMakeBorder(resized, 0, bottom, 0, right, cv2.BORDER_REFLECT)
    top, left = (np.subtract(padded.shape, grey.shape) // 2).tolist()
    return np.ascontiguousarray(padded[top : top + height, left : left + width], np.uint8)


def _apply_vignetting(grey: Grey, random: np.random.Generator) -> Grey:
    # Between an ellipse that follows the frame and a circle.
    aspect = (grey.shape[0] / grey.shape[1]) ** random.uniform(0, 1)
    axis = np.linspace(-1, 1, 65, dtype=np.float32) ** 2
    radius_squared = (aspect**2 * axis[:, None] + axis) / (aspect**2 + 1)
    gain = 1 - (1 - CORNER_GAIN) * radius_squared ** random.uniform(0.6, 1.5)
    gain = cv2.resize(gain, grey.shape[::-1])
    return np.asarray(cv2.multiply(grey, gain, dtype=cv2.CV_8U), np.uint8)


def _apply_sharpening(grey: Grey, random: np.random.Generator) -> Grey:
    sigma_px = 0.7 * 4 ** random.uniform(0, 1)
    # A narrow mask removes little, so cameras and 3 x 3 kernels apply it with a higher gain.
    amount = random.uniform(0.6, 1.6) * max(1, (1.1 / sigma_px) ** 2)
    smooth = cv2.GaussianBlur(grey, (0, 0), sigma_px)
    return np.asarray(cv2.addWeighted(grey, 1 + amount, smooth, -amount, 0), np.uint8)
