"""The `dinov2` feature group: one DINOv2-small embedding of the image centre."""

import cv2
import numpy as np

from burnish.dtypes import Grey
from burnish.texture.dinov2 import CHANNEL_COUNT, Dinov2, load_dinov2_graph
from burnish.texture.network import crop_centre, standardise_levels

INPUT_PX = 224
_BLOCK = 6
# ImageNet's mean and standard deviation, in grey levels.
_TARGET_MEAN, _TARGET_STD = 114.5, 57.6
_NAMES = [
    f"dinov2.{token}.{channel}"
    for token in ("class", "patch_mean")
    for channel in range(CHANNEL_COUNT)
]


def load_embedding_graph() -> bytes:
    return load_dinov2_graph(INPUT_PX, INPUT_PX, [_BLOCK])


def compute_embedding(grey: Grey, network: Dinov2) -> dict[str, float]:
    """Return the class token and the mean patch token of the largest centred square.

    The square is standardised first, so that exposure does not change the features.
    """
    size = (network.width_px, network.height_px)
    square = cv2.resize(crop_centre(grey, 1), size, interpolation=cv2.INTER_AREA).astype(np.float32)
    standardised = standardise_levels(square)
    (tokens,) = network.compute_tokens(standardised * _TARGET_STD + _TARGET_MEAN).values()
    values = np.concatenate([tokens.class_token, tokens.patch_tokens.mean(axis=(0, 1))])
    return dict(zip(_NAMES, values.tolist(), strict=True))
