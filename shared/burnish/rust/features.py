"""The per-pixel inputs of trained segmenters, each as one row per pixel of the working size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from burnish.dtypes import Floats32
from burnish.files.images import Image, eight_bit
from burnish.learning.graph import Graph
from burnish.rust.colour import Map, compute_colour_maps
from burnish.texture.dinov2 import Dinov2

SCALE_COUNT = 5
BACKBONE_SHAPE = 378, 448
BACKBONE_BLOCKS = 6, 12
_STRIP_ROWS = 8  # The upsampled tokens of one strip fit the CPU cache.


@dataclass(frozen=True)
class BackboneVariant:
    """The input size of DINOv2, whether it also runs on the transpose, and the augmentation.

    With `has_guard_band`, the rust area's upper bound is divided by the model's held-out IoU.
    """

    shape: tuple[int, int]
    averages_transpose: bool
    views_per_example: int
    has_guard_band: bool = False


# By method.
BACKBONE_VARIANTS = {
    "dinov2-fast": BackboneVariant(
        (168, 196), averages_transpose=False, views_per_example=8, has_guard_band=True
    ),
    "dinov2": BackboneVariant(BACKBONE_SHAPE, averages_transpose=True, views_per_example=2),
}


def compute_pixel_features(levels: Map, is_calibrated: bool = False) -> Floats32:
    """Return shape (n_pixels, 4 * SCALE_COUNT): colour and local contrast on a Gaussian pyramid."""
    colour_maps = compute_colour_maps(levels, is_calibrated=is_calibrated)
    level: Map = cv2.merge(
        [
            4 * colour_maps.redness,
            4 * colour_maps.yellowness,
            colour_maps.lightness,
            8 * colour_maps.local_contrast,
        ]
    )
    layers = [level]
    for _ in range(SCALE_COUNT - 1):
        level = cv2.pyrDown(level)
        layers.append(cv2.resize(level, levels.shape[1::-1]))
    return np.asarray(cv2.merge(layers), np.float32).reshape(-1, 4 * SCALE_COUNT)


def get_context_features(features: Map) -> Map:
    """Return the features of the coarsest scale, which describe the surrounding surface."""
    return features[:, -4:]


def compute_chroma(features: Map) -> Map:
    """Return each pixel's smoothed chroma, relative to the illuminant."""
    return np.asarray(np.hypot(features[:, 4], features[:, 5]))


def compute_colour_features(levels: Map, features: Map) -> Floats32:
    """Return CIELAB and `features`, which sharpen the patch tokens."""
    lab = cv2.cvtColor(np.minimum(levels, 255).astype(np.uint8), cv2.COLOR_BGR2Lab)
    return np.hstack([lab.reshape(-1, 3), features], dtype=np.float32)


def resize_for_backbone(image: Image) -> NDArray[np.uint8]:
    """Return `image` in 8 bits at `BACKBONE_SHAPE`, whatever its aspect ratio."""
    is_larger = image.shape[0] >= BACKBONE_SHAPE[0] and image.shape[1] >= BACKBONE_SHAPE[1]
    interpolation = cv2.INTER_AREA if is_larger else cv2.INTER_LINEAR
    return eight_bit(cv2.resize(image, BACKBONE_SHAPE[::-1], interpolation=interpolation))


def compute_tokens(backbone: Dinov2, levels: Map) -> Floats32:
    """Return the patch tokens of a BGR image of any size, with shape (rows, columns, 768)."""
    tokens = backbone.compute_tokens(np.minimum(levels, 255))
    return np.concatenate([tokens[block].patch_tokens for block in BACKBONE_BLOCKS], axis=2)


def compute_frame_tokens(backbone: Dinov2, levels: Map, variant: BackboneVariant) -> Floats32:
    """As `compute_tokens`, but `variant` may average with the transpose, whose patches differ.

    The average has twice the rows and columns of patches, so that neither grid is blurred.
    """
    direct = compute_tokens(backbone, levels)
    if not variant.averages_transpose:
        return direct
    transposed = compute_tokens(backbone, cv2.transpose(levels)).swapaxes(0, 1)
    shape = 2 * direct.shape[0], 2 * direct.shape[1]
    strips = (_iter_upsampled_strips(tokens, shape) for tokens in (direct, transposed))
    return np.concatenate([(first + second) / 2 for first, second in zip(*strips, strict=True)])


def classify_tokens(
    projection: Graph, heads: Sequence[Graph], tokens: Map, levels: Map, features: Map
) -> list[Map]:
    """Return each head's probability of rust at every pixel of `levels`, in row-major order.

    A head reads the pixel's interpolated `projection` of `tokens`, then its colour features.
    """
    (projected,) = projection(tokens.reshape(-1, tokens.shape[2]).astype(np.float32, copy=False))
    colours = compute_colour_features(levels, features).reshape(*levels.shape[:2], -1)
    strips = _iter_upsampled_strips(projected.reshape(*tokens.shape[:2], -1), levels.shape)
    probabilities = []
    for index, strip in enumerate(strips):
        pixels = np.dstack([strip, colours[index * _STRIP_ROWS : (index + 1) * _STRIP_ROWS]])
        rows = pixels.reshape(-1, pixels.shape[2])
        probabilities.append([head(rows)[-1][:, -1] for head in heads])
    return list(np.hstack(probabilities))


def compute_bilinear_weights(pixel_count: int, patch_count: int) -> Floats32:
    """Return the matrix of shape (pixel_count, patch_count) that upsamples along one axis."""
    return np.asarray(cv2.resize(np.eye(patch_count, dtype="f4"), (patch_count, pixel_count)), "f4")


def _iter_upsampled_strips(tokens: Map, shape: tuple[int, ...]) -> Iterator[Floats32]:
    """Yield the bilinear upsampling of `tokens` to `shape`, `_STRIP_ROWS` rows at a time."""
    down, across = map(compute_bilinear_weights, shape[:2], tokens.shape[:2], strict=True)
    rows = np.tensordot(down, tokens, 1)
    for top in range(0, len(rows), _STRIP_ROWS):
        yield across @ rows[top : top + _STRIP_ROWS]
