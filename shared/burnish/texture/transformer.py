"""The scikit-learn transformer from images to texture features."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Self, get_args

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from burnish.dtypes import Floats
from burnish.errors import BurnishError
from burnish.files.images import ChannelOrder, Image, ImageLike
from burnish.learning.table import to_row
from burnish.reasons import ReasonCode
from burnish.texture.estimator import create_loaders, map_images
from burnish.texture.extractor import DINOV2_GRAPH, NETWORK_GRAPH, Extractor, prepare
from burnish.texture.recipe import HANDCRAFTED_GROUPS, Group, get_group


class TextureTransformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Transforms images to a matrix of texture features, for any downstream estimator.

    `X` is a sequence of paths, PIL images or arrays (uint8, uint16, or float from 0 to 1).

    Parameters
    ----------
    feature_groups : sequence of str, default ("tamura", "brisque", "eglcm")
        Any of `burnish.texture.recipe.Group`.
    network : str, optional
        `FILE.onnx:LAYER,LAYER`, which replaces ResNet-18 in the groups `depth` and `stages`.
    channel_order : "bgr" or "rgb", default "bgr"
        The order of an array's colour channels.
    """

    def __init__(
        self,
        feature_groups: Sequence[Group] = HANDCRAFTED_GROUPS,
        *,
        network: str | None = None,
        channel_order: ChannelOrder = "bgr",
    ) -> None:
        self.feature_groups = feature_groups
        self.network = network
        self.channel_order = channel_order

    def fit(self, X: Iterable[ImageLike], y: object = None) -> Self:
        """Load the pretrained networks, and take the feature names from the first image."""
        if not self.feature_groups or not set(self.feature_groups) <= set(get_args(Group)):
            raise BurnishError(
                f"feature_groups: expected a sequence of {', '.join(get_args(Group))}, "
                f"but received {self.feature_groups!r}"
            )
        extractor = prepare(self.feature_groups, self.network)
        (features,) = map_images(extractor, create_loaders(X, self.channel_order)[:1])
        self.recipe_, self.graphs_ = extractor.recipe, extractor.graphs
        self.feature_names_ = [name for name in features if get_group(name) in self.feature_groups]
        return self

    def fit_transform(self, X: Iterable[ImageLike], y: object = None) -> Floats:
        """Fit, and return the features. `X` may be an iterator, such as that of `Path.glob`."""
        images = list(X) if isinstance(X, Iterator) else X
        return self.fit(images, y).transform(images)

    def transform(self, X: Iterable[ImageLike]) -> Floats:
        """Return the features, of shape (n_images, n_features)."""
        check_is_fitted(self)
        graphs = self.graphs_.get(NETWORK_GRAPH), self.graphs_.get(DINOV2_GRAPH)
        extractor = Extractor(self.recipe_, *graphs)

        def extract_row(image: Image) -> Floats:
            try:
                return to_row(extractor(image), self.feature_names_)
            except KeyError as error:
                raise BurnishError(
                    f"{image.shape[1]}x{image.shape[0]} px is too small for the feature {error}. "
                    "Use images of one size.",
                    ReasonCode.IMAGE_SIZE,
                ) from error

        return np.array(map_images(extract_row, create_loaders(X, self.channel_order)))

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Return the name of each column of `transform`."""
        check_is_fitted(self)
        return np.array(self.feature_names_, object)
