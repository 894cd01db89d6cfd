"""Changes of a camera's set-up, written independently of the training augmentation."""

from functools import partial, reduce
from itertools import combinations, product

import cv2
import numpy as np
from PIL import Image, ImageFilter


def apply_gamma(image, gamma):
    return (255 * (image / np.float32(255)) ** np.float32(gamma) + 0.5).astype(np.uint8)


def apply_exposed_gamma(image, gamma):
    """Apply `gamma`, then restore the mean grey level, as automatic exposure does."""
    changed = apply_gamma(image, gamma)
    return cv2.convertScaleAbs(changed, alpha=image.mean() / changed.mean())


def apply_padded_zoom(image, zoom):
    """Shrink by `zoom`, and repeat the edge pixels to fill the frame."""
    small = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    excess = np.subtract(image.shape, small.shape)
    return np.pad(small, [(size // 2, size - size // 2) for size in excess], "edge")


def apply_vignetting(image, shape, corner_gain=0.6):
    """`shape` is "cos4", a lens's natural fall-off, or "cone", which is linear and off centre."""
    height, width = image.shape
    rows, columns = np.ogrid[:height, :width]
    shift = 0.1 * (shape == "cone")
    radius = np.hypot(rows - height / 2, columns - width * (0.5 + shift), dtype=np.float32)
    radius /= radius.max()
    if shape == "cone":
        gain = 1 - (1 - corner_gain) * radius
    else:
        gain = np.cos(np.arctan(radius * (corner_gain**-0.5 - 1) ** 0.5)) ** 4
    return (image * gain + 0.5).astype(np.uint8)


def apply_laplacian_sharpening(image):
    return cv2.filter2D(image, -1, np.array([[0, -1, 0], [-1, 5, -1], [0, -1, 0]], np.float32))


def apply_filter(image, pil_filter):
    return np.asarray(Image.fromarray(image).filter(pil_filter))


def apply_zoom(image, zoom, resample=Image.Resampling.LANCZOS):
    """Crop or pad by reflection about the centre, then resize to the original size."""
    height, width = image.shape
    padding = max(round(max(image.shape) * (1 / zoom - 1) / 2) + 1, 0)
    padded = Image.fromarray(np.pad(image, padding, "reflect"))
    x, y = padded.width / 2, padded.height / 2
    half_width, half_height = width / zoom / 2, height / zoom / 2
    box = x - half_width, y - half_height, x + half_width, y + half_height
    return np.asarray(padded.resize((width, height), resample, box))


# Two implementations of each change, in optical order.
_CHANGES = {
    "zoom": {
        f"zoom {zoom}": [
            partial(apply_zoom, zoom=zoom),
            partial(apply_zoom, zoom=zoom, resample=Image.Resampling.BILINEAR),
        ]
        for zoom in (0.87, 1.15)
    },
    "vignetting": {"vignetting": [partial(apply_vignetting, shape=s) for s in ("cos4", "cone")]},
    "gamma": {f"gamma {gamma}": [partial(apply_gamma, gamma=gamma)] * 2 for gamma in (0.8, 1.25)},
    "sharpening": {
        "sharpening": [
            partial(apply_filter, pil_filter=ImageFilter.UnsharpMask(2, 100, 2)),
            apply_laplacian_sharpening,
        ]
    },
}


def build_conditions(variant):
    """Return each change and each pair of changes by name, in implementation `variant`, 0 or 1."""
    groups = [list(group.items()) for group in _CHANGES.values()]
    singles = [(change,) for group in groups for change in group]
    pairs = [pair for two in combinations(groups, 2) for pair in product(*two)]
    return {
        " + ".join(name for name, _ in changes): partial(
            reduce, lambda image, step: step(image), [steps[variant] for _, steps in changes]
        )
        for changes in singles + pairs
    }


# Weaker and stronger than the changes that an unverified interval is calibrated for.
OTHER_STRENGTHS = {
    "gamma 1.1": partial(apply_gamma, gamma=1.1),
    "zoom 1.07": partial(apply_zoom, zoom=1.07),
    "mild sharpening": partial(apply_filter, pil_filter=ImageFilter.SHARPEN),
    "gamma 0.65": partial(apply_gamma, gamma=0.65),
    "gamma 0.45 at equal brightness": partial(apply_exposed_gamma, gamma=0.45),
    "gamma 1.5": partial(apply_gamma, gamma=1.5),
    "60% vignetting": partial(apply_vignetting, shape="cos4", corner_gain=0.4),
    "strong sharpening": partial(apply_filter, pil_filter=ImageFilter.UnsharpMask(4, 200, 0)),
    "wide sharpening": partial(apply_filter, pil_filter=ImageFilter.UnsharpMask(6, 100, 0)),
    "edge-padded zoom 0.87": partial(apply_padded_zoom, zoom=0.87),
    "zoom 0.75": partial(apply_zoom, zoom=0.75),
    "zoom 1.3": partial(apply_zoom, zoom=1.3),
}
