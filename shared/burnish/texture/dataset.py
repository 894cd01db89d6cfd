"""The features of training images: unchanged, augmented and degraded."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import xxhash
from numpy.typing import ArrayLike, NDArray

from burnish.dtypes import Floats, Grey
from burnish.errors import BurnishError, format_list
from burnish.files.images import (
    Image,
    ImageLike,
    check_bit_depth,
    convert_image,
    read_image,
    to_eight_bit_grey,
)
from burnish.files.labels import Labels
from burnish.learning.table import FeatureTable
from burnish.learning.validation import Fold, Indices, make_grouped_folds
from burnish.parallel import map_in_threads
from burnish.reasons import ReasonCode
from burnish.texture.extractor import Extractor
from burnish.texture.image_augmentation import create_degraded_views
from burnish.texture.multiscale import compute_multiscale

MAX_IMAGE_COUNT = 5000

ImageSource = Callable[[], ImageLike] | ImageLike
_ImageFeatures = tuple[FeatureTable, FeatureTable, FeatureTable, int]


@dataclass(frozen=True)
class ImageDataset(ABC):
    """The features of a training set. A subclass adds the labels.

    `views` and `degraded_views` have shape (images, views, features), and view 0 of `views` is the
    unchanged image. `names` identifies each image in messages.
    """

    originals: FeatureTable
    views: FeatureTable
    degraded_views: FeatureTable
    digests: NDArray[np.uint64]
    specimens: NDArray[np.str_]
    names: NDArray[np.str_]
    extractor: Extractor
    table_path: Path | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.specimens)

    def __getitem__(self, rows: Indices) -> Self:
        """Return the subset of images at the indices `rows`."""
        subsets: dict[str, Any] = {
            name: value[rows]
            for name, value in vars(self).items()
            if isinstance(value, np.ndarray | FeatureTable)
        }
        return replace(self, **subsets)

    @property
    def specimen_count(self) -> int:
        return len(np.unique(self.specimens))

    @property
    def sizes_px(self) -> Floats:
        """The width and height of each image."""
        return self.originals.get_columns(["picture.width_px", "picture.height_px"])

    @property
    @abstractmethod
    def targets(self) -> NDArray[Any]:
        """The label of each image."""

    def make_folds(self, fold_count: int, seed: int = 0) -> list[Fold]:
        """Return up to `fold_count` folds, grouped by specimen and stratified by label."""
        return make_grouped_folds(self.specimens, fold_count, seed=seed, balance=self.targets)

    def compute_data_hash(self) -> str:
        """Return a hash of the pixels, the labels and the specimens."""
        parts = self.digests.astype(">u8"), self.targets, self.specimens
        return xxhash.xxh3_64_hexdigest(b"".join(part.tobytes() for part in parts))


def list_table_sources(labels: Labels) -> tuple[list[Callable[[], Image]], list[str]]:
    """Return a loader for each row of `labels`, and the row's name in messages."""
    names = [f"{labels.path} row {row}" for row in labels.row_numbers]
    return [partial(read_image, path) for path in labels.images], names


def load_source(source: ImageSource) -> Image:
    """Return the grey or BGR pixels of an image, or of a function that returns one."""
    return convert_image(source() if callable(source) else source, channel_order="bgr")


def extract_dataset(
    load_image: Callable[[int], Image],
    names: Sequence[str],
    specimens: ArrayLike,
    extractor: Extractor,
    augment: Callable[[Grey], Iterable[Grey]],
    augmented_groups: Iterable[str],
) -> dict[str, Any]:
    """Return the fields of an `ImageDataset`. One `BurnishError` lists all unusable images.

    Parameters
    ----------
    load_image : callable
        Returns the image at an index.
    names, specimens : sequences of length n_images
    extractor : Extractor
        Applied to the unchanged images.
    augment : callable
        Returns the augmented views of a grey image.
    augmented_groups : iterable of str
        The feature groups to extract from those views, besides `multiscale`.
    """
    if len(names) > MAX_IMAGE_COUNT:
        raise BurnishError(f"{len(names)} images are too many: train on at most {MAX_IMAGE_COUNT}.")
    view_extractor = extractor.select_groups({"multiscale", *augmented_groups})

    def extract_image(index: int) -> _ImageFeatures:
        image = load_image(index)
        if refusal := check_bit_depth(image):
            raise BurnishError(refusal.message, refusal.code)
        grey = to_eight_bit_grey(image)
        original = extractor(grey)
        if grey.min() == grey.max():
            raise BurnishError(
                "the image is blank. Retake it or delete the row.", ReasonCode.BLANK_IMAGE
            )
        view_features = list(map(view_extractor, augment(grey)))
        return (
            FeatureTable.from_dicts([original])[0],
            FeatureTable.from_dicts(
                [{name: original[name] for name in view_features[0]}, *view_features]
            ),
            FeatureTable.from_dicts(
                list(map(compute_multiscale, create_degraded_views(grey, index)))
            ),
            xxhash.xxh3_64_intdigest(grey.data),
        )

    def try_extract_image(index: int) -> _ImageFeatures | str:
        try:
            return extract_image(index)
        except BurnishError as error:
            return f"{names[index]}: {error}"

    outcomes = list(map_in_threads(try_extract_image, range(len(names)), "Measuring images"))
    if errors := [outcome for outcome in outcomes if isinstance(outcome, str)]:
        raise BurnishError(format_list(errors, "\n"))
    *tables, digests = zip(*outcomes, strict=True)
    originals, views, degraded_views = map(FeatureTable.from_tables, tables)
    return {
        "originals": originals,
        "views": views,
        "degraded_views": degraded_views,
        "digests": np.array(digests, np.uint64),
        "specimens": np.asarray(specimens, str),
        "names": np.asarray(names, str),
        "extractor": extractor,
    }
