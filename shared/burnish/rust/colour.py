"""Illuminant-normalised log-chromaticity maps, and the colour rules for rust."""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from burnish.files.images import Image, eight_bit

Map = NDArray[Any]

WORKING_PIXELS = 320 * 180
NEUTRAL = (0.0, 0.0)
_PATCH_PX = 7
_FRINGE_KERNEL = np.ones((9, 9), np.uint8)
_MAX_RUST_REDNESS = 1.3
_NOISE_FLOOR = 8  # Added to each channel, so that ratios in the shadows tend to grey.

# The range of casts, as (redness, yellowness), that is attributed to the illuminant.
_MIN_ILLUMINANT_CAST = np.array([-0.35, -0.35])
_MAX_ILLUMINANT_CAST = np.array([0.26, 0.45])


@dataclass(frozen=True)
class ColourMaps:
    """Logarithmic maps at the working size, relative to the illuminant `cast`."""

    redness: Map  # log(R / G)
    yellowness: Map  # log(G / B)
    lightness: Map
    local_contrast: Map  # Contrast between neighbouring pixels.
    mean_contrast: Map  # Its mean over 25 x 25 pixels.
    white: float  # The subtracted log lightness of the white reference.
    cast: tuple[float, float]  # The subtracted redness and yellowness.
    highlight_cast: tuple[float, float]  # The colour of the brightest fifth, as recorded.

    def with_cast(self, cast: tuple[float, float]) -> ColourMaps:
        """Return the same frame relative to another illuminant. `NEUTRAL` removes no cast."""
        if cast == self.cast:
            return self
        redness = self.redness + (self.cast[0] - cast[0])
        yellowness = self.yellowness + (self.cast[1] - cast[1])
        return replace(self, redness=redness, yellowness=yellowness, cast=cast)

    def swap_channels(self) -> ColourMaps:
        """Return the colours with red and blue exchanged."""
        return replace(
            self,
            redness=-self.yellowness,
            yellowness=-self.redness,
            cast=(-self.cast[1], -self.cast[0]),
            highlight_cast=(-self.highlight_cast[1], -self.highlight_cast[0]),
        )

    def subsample_maps(self, step: int) -> ColourMaps:
        """Return every `step`th row and column."""
        names = "redness", "yellowness", "lightness", "local_contrast", "mean_contrast"
        maps = {name: np.ascontiguousarray(getattr(self, name)[::step, ::step]) for name in names}
        return replace(self, **maps)  # type: ignore[arg-type]


def downsample_image(image: Image) -> NDArray[np.uint8]:
    """Return `image` in 8 bits with at most `WORKING_PIXELS`, which averages out highlights."""
    while image.shape[0] * image.shape[1] >= 4 * WORKING_PIXELS and min(image.shape[:2]) > 1:
        height, width = image.shape[0] // 2, image.shape[1] // 2
        image = cv2.resize(image, (width, height))
    scale = min(1.0, (WORKING_PIXELS / (image.shape[0] * image.shape[1])) ** 0.5)
    size = max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale))
    return eight_bit(cv2.resize(image, size))


def compute_colour_maps(
    small: Map, smoothing_px: float = 0.0, is_calibrated: bool = False
) -> ColourMaps:
    """Measure a downsampled BGR frame with levels from 0 to 255.

    If `is_calibrated`, the levels are white-balanced already. Otherwise the illuminant is
    estimated from the highlights, and `burnish.rust.ambiguity` tests that estimate.
    """
    levels: Map = small.astype(np.float32) + _NOISE_FLOOR
    log_green = np.log(levels[..., 1])
    local_contrast = np.abs(log_green - cv2.blur(log_green, (5, 5)))
    if smoothing_px:
        levels = cv2.GaussianBlur(levels, (0, 0), smoothing_px)
    blue, green, red = (np.log(channel) for channel in cv2.split(levels))
    redness, yellowness, lightness = red - green, green - blue, (red + green + blue) / 3

    sample = np.s_[::3, ::3]
    unclipped = np.maximum.reduce(cv2.split(small[sample])) < 250
    usable = unclipped if unclipped.mean() > 0.05 else np.ones_like(unclipped)
    sampled_lightness = lightness[sample][usable]
    white = float(np.quantile(sampled_lightness, 0.8))
    is_highlight = sampled_lightness >= white
    cast = np.array(
        [np.median(ratio_map[sample][usable][is_highlight]) for ratio_map in (redness, yellowness)]
    )
    highlight_cast = float(cast[0]), float(cast[1])
    cast = np.clip(
        cast, _MIN_ILLUMINANT_CAST, _MAX_ILLUMINANT_CAST * _estimate_metal_weight(cast, white)
    )
    if is_calibrated:
        cast = np.array(NEUTRAL)
    return ColourMaps(
        redness - float(cast[0]),
        yellowness - float(cast[1]),
        lightness - white,
        local_contrast,
        cv2.blur(local_contrast, (25, 25)),
        white,
        (float(cast[0]), float(cast[1])),
        highlight_cast,
    )


def _estimate_metal_weight(cast: Map, white: float) -> float:
    """Return a weight from 0 (highlights are rust) to 1 (they are metal under a warm lamp).

    An illuminant shifts blue more than red, and bare metal is bright; rust is red and dark.
    """
    lamp_like = np.interp(cast[0] - 0.6 * max(cast[1], 0), (0.1, 0.18), (1, 0))
    too_red = np.interp(cast[0], (_MAX_ILLUMINANT_CAST[0], 0.36), (1, 0))
    bright = np.interp(np.exp(white), (70, 130), (0.35, 1))
    return float(lamp_like * too_red * bright)


def remove_small_regions(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return the morphological opening of `mask`, which removes highlights, pits and scratches."""
    kernel = np.ones((_PATCH_PX, _PATCH_PX), np.uint8)
    return np.asarray(cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, kernel), bool)


def add_fringe(rust: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return `rust` with the surrounding pixels, whose colour is mixed with it."""
    return cv2.dilate(rust.view(np.uint8), _FRINGE_KERNEL).astype(bool)


def find_possible_scale(colours: ColourMaps) -> NDArray[np.bool_]:
    """Return dark matte regions, which may be grey or black rust, shadow or grease."""
    level = (
        colours.lightness + (2 * np.maximum(colours.redness, 0) + np.abs(colours.yellowness)) / 3
    )
    contrast = cv2.blur(colours.local_contrast, (_PATCH_PX, _PATCH_PX))
    darker = (level < np.log(0.55)) & (contrast < 0.05)
    dull = (level < np.log(90) - colours.white) & (contrast < 0.022)
    return remove_small_regions(darker | dull)


def find_red_paint(colours: ColourMaps) -> NDArray[np.bool_]:
    """Return the pixels of a red that is less yellow than rust, or more saturated."""
    is_primer = (colours.redness > 0.5) & (colours.yellowness < 0.55 * colours.redness)
    is_faded = (colours.redness > 0.35) & (colours.yellowness < 0.25 * colours.redness)
    return np.asarray(is_primer | is_faded | (colours.redness > _MAX_RUST_REDNESS))


def compute_fringe_allowance(colours: ColourMaps) -> Map:
    """Return the chroma to tolerate near specular highlights. Rust is matte, so it gets none."""
    return np.asarray(np.clip(colours.mean_contrast - 0.07, 0, 0.2))


def compute_rust_margin(colours: ColourMaps, min_redness: float | None = None) -> Map:
    """Return how far each pixel lies inside the colours of rust, from orange to dark brown.

    The default `min_redness` allows for the error of an estimated illuminant.
    """
    # Thick rust is dark and nearly grey; a bright pixel must be plainly orange.
    threshold = min_redness or np.clip(0.25 + 0.11 * colours.lightness, 0.16, 0.25)
    red_enough = colours.redness - (threshold + compute_fringe_allowance(colours))
    not_yellow = colours.redness - 0.25 * colours.yellowness
    not_purple = colours.yellowness + 0.08
    not_red_paint = colours.yellowness - 0.5 * (colours.redness - 0.6)
    margin: Map = np.minimum(
        np.minimum(red_enough, not_yellow), np.minimum(not_purple, not_red_paint)
    )
    return margin
