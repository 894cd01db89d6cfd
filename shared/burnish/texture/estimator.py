"""The base class and the input handling of the scikit-learn estimators on images."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from burnish.errors import BurnishError
from burnish.files.images import ChannelOrder, Image, ImageLike, convert_image
from burnish.learning.estimator import ModelEstimator, OnRefusal
from burnish.learning.model import Model
from burnish.parallel import map_in_threads
from burnish.reasons import Reason, ReasonCode

ImageLoader = Callable[[], Image]


class Refusable(Protocol):
    @property
    def refused(self) -> str | None: ...

    @property
    def reason_code(self) -> ReasonCode | None: ...


class ImageEstimator[ModelType: Model[Any, Any, Any], Result: Refusable](ModelEstimator[ModelType]):
    """The parameters and the prediction that the roughness and finish estimators share.

    A subclass lists every parameter in its own signature, from which scikit-learn reads them.
    """

    def __init__(
        self,
        method: str,
        level: float,
        network: str | None,
        simulated: bool,
        channel_order: ChannelOrder,
        on_refusal: OnRefusal,
    ) -> None:
        self.method = method
        self.level = level
        self.network = network
        self.simulated = simulated
        self.channel_order = channel_order
        self.on_refusal = on_refusal

    def predict_results(self, X: Iterable[ImageLike]) -> list[Result]:
        """Return each image's full result, with `pass_blocked` and `refused`."""
        return map_images(self.model_.predict, create_loaders(X, self.channel_order))


def create_loaders(images: Iterable[ImageLike], channel_order: ChannelOrder) -> list[ImageLoader]:
    """Return a function for each image that decodes it, so that few are in memory at once."""
    expected = "X: expected a sequence of images (paths, PIL images or arrays), but received"
    if isinstance(images, str | os.PathLike) or not isinstance(images, Iterable):
        raise BurnishError(f"{expected} one {type(images).__name__}")
    if len(shape := getattr(images, "shape", ())) == 2:
        raise BurnishError(f"{expected} an array of shape {shape}")
    if not (loaders := [partial(convert_image, image, channel_order) for image in images]):
        raise BurnishError(f"{expected} an empty one")
    return list(loaders)


def list_sample_names(sample_count: int) -> list[str]:
    """Return the name of each sample in messages."""
    return [f"X[{index}]" for index in range(sample_count)]


def to_column(name: str, values: ArrayLike, sample_count: int) -> NDArray[Any]:
    """Return the argument `name` as an array of shape (sample_count,), or raise `BurnishError`."""
    column = np.asarray(values)
    if column.shape != (sample_count,):
        raise BurnishError(f"{name}: expected shape ({sample_count},), but received {column.shape}")
    return column


def map_images[Result](
    function: Callable[[Image], Result], loaders: Sequence[ImageLoader]
) -> list[Result]:
    """Apply `function` to each image, on all cores. An error names the image's index."""

    def process_image(index: int) -> Result:
        try:
            return function(loaders[index]())
        except BurnishError as error:
            raise BurnishError(f"X[{index}]: {error}", error.code) from error

    return list(map_in_threads(process_image, range(len(loaders))))


def collect_refusals(results: Iterable[Refusable]) -> dict[int, Reason]:
    """Return the reason for each refused result, by index."""
    return {
        index: Reason(result.reason_code, result.refused)
        for index, result in enumerate(results)
        if result.refused and result.reason_code
    }
