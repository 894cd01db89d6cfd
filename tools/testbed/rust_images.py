"""Synthetic rust images, illumination changes and access to the real rust data."""

import cv2
import numpy as np

from burnish.rust.frame import ENCODING_GAMMA
from burnish.rust.grading import grade_rust, segment_by_colour
from burnish.sim.bench import NOMINAL_CALIBRATION

LAMPS = [(0.6, 0.8, 1), (0.75, 0.9, 1), (1, 1, 1), (1.1, 1, 0.92), (1.25, 1, 0.8)]
GAINS = [np.multiply(lamp, exposure) for lamp in LAMPS for exposure in (0.6, 1.6)]
STEEL = (150, 152, 155)
RUSTS = [(14, 65, 183), (40, 75, 140), (42, 50, 70), (70, 130, 200), (30, 40, 60)]


def create_banded_image(colour, fraction=1.0, shape=(360, 480)):
    """Return steel with a band of `colour` over `fraction` of the width, with grain and noise."""
    rng = np.random.default_rng(0)
    flat = np.full((*shape, 3), STEEL, float)
    flat[:, : round(fraction * shape[1])] = colour
    grain = np.exp(0.4 * cv2.GaussianBlur(rng.normal(size=shape), (0, 0), 1))
    return np.clip(flat * grain[..., None] + rng.normal(0, 2, flat.shape), 0, 255).astype("u1")


def scale_channels(image, gain):
    return np.clip(image * np.float32(gain), 0, 255).astype(np.uint8)


def split_wall(directory):
    """Return (image, mask) paths before position 900, and after it."""
    images = sorted((directory / "images").iterdir(), key=lambda path: int(path.stem.split("_")[1]))
    pairs = [(path, get_mask_path(path)) for path in images]
    count = sum(int(path.stem.split("_")[1]) < 900 for path in images)
    return pairs[:count], pairs[count:]


def get_mask_path(image_path):
    return image_path.parents[1] / "masks" / f"{image_path.stem}.png"


def resize_mask(mask, image):
    return cv2.resize(mask.astype(np.float32), image.shape[1::-1]) > 0.5


def estimate_calibration(images):
    """Return a calibration whose grey card has the mean colour of `images`."""
    colour = np.mean([image.mean(axis=(0, 1)) for image in images], axis=0)
    grey_bgr = 0.18**ENCODING_GAMMA * colour / colour[1]
    fields = {"gamma": ENCODING_GAMMA, "grey_bgr": grey_bgr.tolist(), "simulated": False}
    return type(NOMINAL_CALIBRATION)(**NOMINAL_CALIBRATION.model_dump() | fields)


def grade_under_gains(images, segmenter=segment_by_colour, gains=GAINS):
    return [grade_rust(scale_channels(i, gain), segmenter).grade for i in images for gain in gains]
