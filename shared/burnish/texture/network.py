"""Features from the layers of a pretrained convolutional network."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from burnish.dtypes import Floats32, Grey
from burnish.learning.graph import Graph

# Each view is a centred square, whose side is this fraction of the image's short side.
VIEWS = {"overview": 1, "detail": 1 / 3}
_VIEW_PX = 96
_IMAGENET_PX = 224
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
_IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)[:, None, None]


class Network:
    """Runs a graph from `backbones`, which outputs the channel means of each chosen layer."""

    def __init__(self, name: str, graph: bytes) -> None:
        self.name = name
        self._graph = Graph(graph)
        self.layers = [output.removeprefix("mean/") for output in self._graph.output_names]
        _, channels, *self._sides = self._graph.input.shape
        self.channels = channels if isinstance(channels, int) else 3

    def resize_input(self, grey: Grey, preferred_px: int) -> Floats32:
        """Resize to the graph's input size, or to a `preferred_px` square if that is dynamic."""
        height, width = (side if isinstance(side, int) else preferred_px for side in self._sides)
        return cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32)

    def compute_channel_means(self, planes: NDArray[np.floating]) -> list[Floats32]:
        batch = np.empty((1, self.channels, *planes.shape[-2:]), np.float32)
        batch[0] = planes
        return [values.ravel() for values in self._graph(batch)]

    def to_features(self, prefix: str, means: list[Floats32]) -> dict[str, float]:
        features: dict[str, float] = {}
        for layer, values in zip(self.layers, means, strict=True):
            names = _list_channel_names(f"{prefix}.{layer}", len(values))
            features.update(zip(names, values.tolist(), strict=True))
        return features


def normalize_imagenet(planes: Floats32) -> Floats32:
    """Scale grey (height, width) or RGB (3, height, width) levels of 0 to 255 to 3 input planes."""
    return np.asarray((planes / 255 - _IMAGENET_MEAN) / _IMAGENET_STD, np.float32)


def standardise_levels(levels: Floats32) -> Floats32:
    """Scale to a mean of 0 and a standard deviation of 1, which removes the exposure."""
    return np.asarray((levels - levels.mean()) / (levels.std() + 1e-3))


def compute_depth_features(grey: Grey, network: Network) -> dict[str, float]:
    """Return the channel means of the whole image, normalised as in ImageNet."""
    planes = normalize_imagenet(network.resize_input(grey, _IMAGENET_PX))
    return network.to_features(
        f"depth.{network.name}", network.compute_channel_means(planes[: network.channels])
    )


def compute_stage_features(grey: Grey, network: Network) -> dict[str, float]:
    """Return the channel means of each standardised view, averaged over a 90-degree rotation.

    The square root is taken, since a few channels would otherwise dominate.
    """
    features: dict[str, float] = {}
    for view, fraction in VIEWS.items():
        upright = standardise_levels(network.resize_input(crop_centre(grey, fraction), _VIEW_PX))
        rotated = np.rot90(upright)
        if rotated.shape != upright.shape:
            rotated = np.asarray(cv2.resize(rotated, upright.shape[::-1]), np.float32)
        means = map(
            np.add,
            network.compute_channel_means(upright),
            network.compute_channel_means(rotated),
            strict=True,
        )
        roots = [np.sign(total) * np.sqrt(np.abs(total) / 2) for total in means]
        features |= network.to_features(f"stages.{network.name}.{view}", roots)
    return features


def crop_centre(grey: Grey, fraction: float) -> Grey:
    """Return the centred square whose side is `fraction` of the short side."""
    side = round(fraction * min(grey.shape))
    top, left = ((length - side) // 2 for length in grey.shape)
    return grey[top : top + side, left : left + side]


@lru_cache(256)
def _list_channel_names(prefix: str, channel_count: int) -> list[str]:
    return [f"{prefix}.{channel}" for channel in range(channel_count)]
