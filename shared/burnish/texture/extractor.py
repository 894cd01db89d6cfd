"""Extracts the named features of a recipe from an image."""

import copy
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any, Self

import numpy as np

from burnish.dtypes import Grey
from burnish.errors import BurnishError, WarningHandler
from burnish.files.images import ImageLike, check_bit_depth, convert_image, to_eight_bit_grey
from burnish.learning.model_file import ModelFile
from burnish.reasons import ReasonCode
from burnish.texture.haralick import compute_haralick
from burnish.texture.multiscale import compute_multiscale, compute_tile_features
from burnish.texture.pairs import compute_pair_features, compute_sparse_pair_features
from burnish.texture.pretrained import HubUnreachableError
from burnish.texture.recipe import HANDCRAFTED_GROUPS, NETWORK_GROUPS, FeatureRecipe, Group

Features = dict[str, float]

MIN_SIDE_PX = 64
NETWORK_GRAPH = "network"
DINOV2_GRAPH = "dinov2"


def _import_tamura() -> ModuleType:
    from burnish.texture import tamura

    return tamura


def _import_brisque() -> ModuleType:
    from burnish.texture import brisque

    return brisque


def _import_glcm() -> ModuleType:
    from burnish.texture import glcm

    return glcm


def _import_network() -> ModuleType:
    from burnish.texture import network

    return network


def _import_embedding() -> ModuleType:
    from burnish.texture import embedding

    return embedding


# Returns each group's function. numba (0.5 s and 100 MB) and onnxruntime are imported on demand.
_FUNCTION_LOADERS: dict[Group, Callable[[], Callable[..., Features]]] = {
    "tamura": lambda: _import_tamura().compute_tamura,
    "brisque": lambda: _import_brisque().compute_brisque,
    "eglcm": lambda: _import_glcm().compute_eglcm,
    "eglcm_moments": lambda: _import_glcm().compute_eglcm_moments,
    "glcm": lambda: _import_glcm().compute_glcm,
    "glcm_moments": lambda: _import_glcm().compute_glcm_moments,
    "haralick": lambda: compute_haralick,
    "multiscale": lambda: compute_multiscale,
    "tiles": lambda: compute_tile_features,
    "pairs": lambda: compute_pair_features,
    "sparse_pairs": lambda: compute_sparse_pair_features,
    "depth": lambda: _import_network().compute_depth_features,
    "stages": lambda: _import_network().compute_stage_features,
    "dinov2": lambda: _import_embedding().compute_embedding,
}


class Extractor:
    """Computes the features of `recipe`. Thread-safe. `graphs` has its networks, by name.

    >>> image = np.random.default_rng(0).integers(0, 256, (96, 96), np.uint8)
    >>> list(Extractor(FeatureRecipe(groups=("tamura",)))(image))
    ['tamura.coarseness']
    """

    def __init__(
        self, recipe: FeatureRecipe, network: bytes | None = None, dinov2: bytes | None = None
    ) -> None:
        self.recipe = recipe
        self.graphs = {NETWORK_GRAPH: network} if network and recipe.network else {}
        if dinov2 and "dinov2" in recipe.groups:
            self.graphs[DINOV2_GRAPH] = dinov2
        self._steps: dict[tuple[Group, str | None], Callable[[Grey], Features]] = {}
        for group in recipe.groups:
            step = _FUNCTION_LOADERS[group]()
            if group in NETWORK_GROUPS:
                self._steps[group, recipe.network] = partial(step, network=self._load_network())
            elif group == "dinov2":
                self._steps[group, None] = partial(step, network=self._load_dinov2())
            else:
                self._steps[group, None] = step

    @classmethod
    def of_model(cls, model: ModelFile[Any]) -> Self:
        """Return the extractor that `model` was trained with, from its recipe and graphs."""
        recipe = model.card.recipe
        network = model.graph(NETWORK_GRAPH) if recipe.network else None
        dinov2 = model.graph(DINOV2_GRAPH) if "dinov2" in recipe.groups else None
        return cls(recipe, network, dinov2)

    def __call__(self, image: ImageLike) -> Features:
        """Return the features of a path, a PIL image, or a grey or BGR array (floats: 0 to 1)."""
        pixels = convert_image(image, channel_order="bgr")
        if reason := check_bit_depth(pixels):
            raise BurnishError(reason.message, reason.code)
        grey = to_eight_bit_grey(pixels).view()
        if min(grey.shape) < MIN_SIDE_PX:
            raise BurnishError(
                f"{grey.shape[1]}x{grey.shape[0]} is too small to show a texture: "
                f"use {MIN_SIDE_PX} px or more",
                ReasonCode.IMAGE_SIZE,
            )
        # Received frames are read-only, and numba would compile again for a writeable array.
        grey.flags.writeable = False
        features: Features = {}
        for (group, _), step in self._steps.items():
            if group != "multiscale" or ("tiles", None) not in self._steps:  # `tiles` includes it.
                features |= step(grey)
        return features

    def __or__(self, other: Extractor) -> Self:
        """Return an extractor of both sets of features, which computes shared groups once."""
        combined = copy.copy(self)
        combined._steps = other._steps | self._steps
        return combined

    def with_groups(self, requested_groups: Iterable[Group]) -> Self:
        """Return an extractor of `requested_groups`, which reuses the graphs that they need."""
        groups = tuple(dict.fromkeys(requested_groups))
        network = self.recipe.network if set(groups) & set(NETWORK_GROUPS) else None
        recipe = FeatureRecipe(groups=groups, network=network)
        return type(self)(recipe, self.graphs.get(NETWORK_GRAPH), self.graphs.get(DINOV2_GRAPH))

    def select_groups(self, requested_groups: Container[str]) -> Self:
        """Return an extractor of those of this one's groups that are in `requested_groups`."""
        return self.with_groups(group for group in self.recipe.groups if group in requested_groups)

    def warm(self) -> None:
        """Compile or load the JIT functions now, so that the first frame is not delayed."""
        self(np.zeros((MIN_SIDE_PX, MIN_SIDE_PX), np.uint8))

    def _load_network(self) -> object:
        from burnish.texture.network import Network

        return Network(str(self.recipe.network), self._get_graph(NETWORK_GRAPH))

    def _load_dinov2(self) -> object:
        from burnish.texture.dinov2 import Dinov2

        return Dinov2(self._get_graph(DINOV2_GRAPH))

    def _get_graph(self, name: str) -> bytes:
        if name not in self.graphs:
            raise BurnishError(
                f"the feature groups {', '.join(self.recipe.groups)} need a `{name}` graph",
                ReasonCode.MODEL_UNAVAILABLE,
            )
        return self.graphs[name]


def prepare(
    groups: Iterable[Group] = HANDCRAFTED_GROUPS,
    network: str | None = None,
    note: WarningHandler | None = None,
    *,
    quantised: bool = False,
) -> Extractor:
    """Return an extractor for training, with the pretrained networks that `groups` need.

    `network`, as `FILE.onnx:LAYER,LAYER`, replaces ResNet-18 in `depth` and `stages`. The groups
    of a network that cannot be downloaded are omitted and reported to `note`. That is an error
    if `note` is None, or if no group remains. `quantised` takes the int8 ResNet-18, unless
    `depth` needs the float one.
    """
    available = list(dict.fromkeys(groups))
    name = network_graph = dinov2_graph = None

    @contextmanager
    def omit_if_unreachable(dependent_groups: Container[Group]) -> Iterator[None]:
        try:
            yield
        except HubUnreachableError as error:
            available[:] = (group for group in available if group not in dependent_groups)
            if not (note and available):
                raise
            note(f"{error} Continuing without its features.")

    if set(available) & set(NETWORK_GROUPS):
        from burnish.texture import backbones

        with omit_if_unreachable(NETWORK_GROUPS):
            if network:
                name, network_graph = backbones.from_file(network)
            elif quantised and "depth" not in available:
                name, network_graph = backbones.load_quantised_resnet18()
            else:
                name, network_graph = backbones.load_resnet18()
    if "dinov2" in available:
        from burnish.texture.embedding import load_embedding_graph

        with omit_if_unreachable(("dinov2",)):
            dinov2_graph = load_embedding_graph()
    recipe = FeatureRecipe(groups=tuple(available), network=name)
    return Extractor(recipe, network_graph, dinov2_graph)
