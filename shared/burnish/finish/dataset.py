"""The training set of a finish model: labelled images, and their features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from burnish.dtypes import Grey
from burnish.errors import BurnishError, WarningHandler
from burnish.files.images import to_eight_bit_grey
from burnish.finish.methods import Options
from burnish.learning.table import FeatureTable
from burnish.learning.validation import Fold, Indices
from burnish.parallel import map_in_threads
from burnish.texture.dataset import ImageDataset, ImageSource, extract_dataset, load_source
from burnish.texture.embedding import INPUT_PX
from burnish.texture.extractor import prepare
from burnish.texture.image_augmentation import rotate_image, scale_exposure

MAX_CLASS_COUNT = 100
MIN_SPECIMEN_COUNT = 4
RECOMMENDED_SPECIMENS_PER_CLASS = 5

_EXPOSURE_GAINS = (0.8, 1.2)
# With the original, these spread the lay direction over 180 degrees. DINOv2 needs the quarter
# turn, since its features are not averaged over one.
_ROTATIONS_DEG = (35, 90, 145, 250, 290)
# Bounds the training time: a large set embeds fewer rotations of each image, and at least one.
_MAX_ROTATED_EMBEDDINGS = 600


@dataclass(frozen=True)
class FinishDataset(ImageDataset):
    """`classes` is each image's index into `labels`."""

    labels: list[str]
    classes: Indices

    @classmethod
    def from_images(
        cls,
        sources: Sequence[ImageSource],
        labels: NDArray[np.str_],
        specimens: NDArray[np.str_],
        names: Sequence[str],
        options: Options,
        warn: WarningHandler,
    ) -> Self:
        """Extract the features that `options` needs. Each sequence has one item per image."""
        learner = options.learner
        groups = [group for group in learner.GROUPS if group != "dinov2"]
        fields = extract_dataset(
            lambda index: load_source(sources[index]),
            names,
            specimens,
            prepare(("multiscale", *groups), options.network, warn),
            _augment_image,
            learner.GROUPS if learner.LEARNS_FROM_VIEWS else (),
        )
        class_names, classes = np.unique(labels, return_inverse=True)
        dataset = cls(**fields, labels=class_names.tolist(), classes=classes)
        # A user's network replaces both defaults, and smaller images would have to be upsampled.
        if (
            "dinov2" in learner.GROUPS
            and not options.network
            and dataset.sizes_px.min() >= INPUT_PX
        ):
            return dataset._add_embeddings(sources, warn)
        return dataset

    @property
    def targets(self) -> NDArray[np.str_]:
        return np.array(self.labels)[self.classes]

    def _add_embeddings(self, sources: Sequence[ImageSource], warn: WarningHandler) -> Self:
        """Return a copy with DINOv2's features, if its weights are available.

        They are slow and exposure-invariant, so the re-exposed views reuse those of the original.
        """
        full_extractor = prepare((*self.extractor.recipe.groups, "dinov2"), note=warn)
        if "dinov2" not in full_extractor.recipe.groups:
            return self
        extractor = full_extractor.with_groups(["dinov2"])
        angle_count = len(_ROTATIONS_DEG)
        rotation_count = min(max(_MAX_ROTATED_EMBEDDINGS // len(self), 1), angle_count)

        def extract_embeddings(index: int) -> FeatureTable:
            grey = to_eight_bit_grey(load_source(sources[index]))
            angles = np.roll(_ROTATIONS_DEG, -index)[:rotation_count].tolist()
            by_angle = {angle: extractor(rotate_image(grey, angle)) for angle in angles}
            rotated = [by_angle.get(angle, by_angle[angles[0]]) for angle in _ROTATIONS_DEG]
            return FeatureTable.from_dicts([extractor(grey)] * (1 + len(_EXPOSURE_GAINS)) + rotated)

        tables = list(map_in_threads(extract_embeddings, range(len(self)), "Embedding images"))
        views = FeatureTable.from_tables(tables)
        return replace(
            self,
            originals=_join_columns(self.originals, views[:, 0]),
            views=_join_columns(self.views, views),
            extractor=full_extractor,
        )

    def find_scorable(self, folds: Sequence[Fold]) -> Indices:
        """Return the indices of the test images whose class is in their fold's training set."""
        scorable = [test[np.isin(self.classes[test], self.classes[train])] for train, test in folds]
        return np.sort(np.concatenate(scorable))


def validate_labels(
    labels: NDArray[np.str_],
    specimens: NDArray[np.str_],
    names: Sequence[str],
    source_name: str,
    warn: WarningHandler,
) -> None:
    """Raise `BurnishError` unless every class can be cross-validated, and warn of small classes.

    In messages, `names` identifies each image and `source_name` the whole set.
    """
    class_names, first_rows = np.unique(labels, return_index=True)
    if not 2 <= len(class_names) <= MAX_CLASS_COUNT:
        raise BurnishError(
            f"{source_name}: training needs at least two classes and at most {MAX_CLASS_COUNT}, "
            f"but there are {len(class_names)}."
        )
    counts = [len(set(specimens[labels == name])) for name in class_names]
    if errors := [
        f'{names[row]}: "{name}" has a single specimen, so it cannot be cross-validated. '
        "Add another specimen, or correct or delete its rows."
        for row, name, count in sorted(zip(first_rows, class_names, counts, strict=True))
        if count == 1
    ]:
        raise BurnishError("\n".join(errors))
    if (specimen_count := len(set(specimens))) < MIN_SPECIMEN_COUNT:
        raise BurnishError(
            f"{source_name}: cross-validation needs at least {MIN_SPECIMEN_COUNT} specimens, "
            f"but there are {specimen_count}. Add more."
        )
    if specimen_count == len(labels):
        warn(
            "Each image counts as a separate specimen. If some show the same part, give them "
            "the same specimen name, or the accuracy will be overestimated."
        )
    if small_classes := [
        f"{name} ({count})"
        for name, count in zip(class_names, counts, strict=True)
        if count < RECOMMENDED_SPECIMENS_PER_CLASS
    ]:
        warn(
            f"Too few specimens for a reliable estimate: {', '.join(small_classes)}. "
            f"Use {RECOMMENDED_SPECIMENS_PER_CLASS} or more of each finish."
        )


def _augment_image(grey: Grey) -> Iterator[Grey]:
    yield from (scale_exposure(grey, gain) for gain in _EXPOSURE_GAINS)
    yield from (rotate_image(grey, angle) for angle in _ROTATIONS_DEG)


def _join_columns(left: FeatureTable, right: FeatureTable) -> FeatureTable:
    return FeatureTable(left.names + right.names, np.concatenate([left.values, right.values], -1))
