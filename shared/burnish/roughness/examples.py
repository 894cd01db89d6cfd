"""The training set of a roughness model: labelled images, and their features."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from burnish.dtypes import Floats, Grey
from burnish.errors import BurnishError, WarningHandler, format_list
from burnish.files.images import Image, to_eight_bit_grey
from burnish.files.labels import Labels
from burnish.learning.table import FeatureTable
from burnish.reasons import ReasonCode
from burnish.roughness.colour import measure_chromaticity
from burnish.roughness.image_check import check_image
from burnish.roughness.labels import RoughnessLabels, read_roughness_labels
from burnish.roughness.methods import AUTO, Method
from burnish.roughness.provenance import LabelNoise, LabelProvenance
from burnish.texture.dataset import (
    ImageDataset,
    ImageSource,
    extract_dataset,
    list_table_sources,
    load_source,
)
from burnish.texture.extractor import Extractor, prepare
from burnish.texture.image_augmentation import apply_mild_blur, create_augmented_views
from burnish.texture.multiscale import compute_multiscale
from burnish.texture.recipe import Group
from burnish.texture.setup_augmentation import (
    augment_setup,
    create_rejected_views,
    generate_conditions,
)

MIN_SPECIMEN_COUNT = 5


@dataclass(frozen=True)
class Sources:
    """Training images, their Ra in µm and their specimens. `names` identifies each in errors.

    Each of `loaders` is a path, a PIL image, a grey or BGR array (floats from 0 to 1), or a
    function that returns one. `ra_um` holds another parameter if `provenance` says so.
    """

    loaders: Sequence[ImageSource]
    ra_um: ArrayLike
    specimens: ArrayLike
    names: Sequence[str]
    simulated: bool = False
    provenance: LabelProvenance = field(default_factory=LabelProvenance)
    table_path: Path | None = None

    @classmethod
    def from_table(cls, path: Path | str) -> Sources:
        """Read a label table, as `read_roughness_labels` does by default."""
        return cls.from_labels(read_roughness_labels(path))

    @classmethod
    def from_labels(cls, labels: Labels, warn: WarningHandler = lambda _: None) -> Sources:
        """Build from a label table, and infer the specimens if it names none."""
        loaders, names = list_table_sources(labels)
        specimens = labels.specimens
        pairs = zip(labels.images, specimens, strict=True)
        if all(image.name == Path(specimen).name for image, specimen in pairs):
            specimens = infer_specimens(labels.values, specimens, "Add a specimen column", warn)
        if isinstance(labels, RoughnessLabels):
            provenance = labels.provenance
        else:
            provenance = LabelProvenance(noise=LabelNoise.from_readings(labels.readings))
        return cls(
            loaders, labels.values, specimens, names, provenance=provenance, table_path=labels.path
        )


def infer_specimens(
    ra_um: Floats, image_names: NDArray[np.str_], remedy: str, warn: WarningHandler
) -> NDArray[np.str_]:
    """Return each image's specimen, on the assumption that an identical Ra means one specimen.

    Images of one specimen must share a fold, or validation leaks and the intervals are too narrow.
    """
    if (distinct_count := len(set(ra_um))) == len(ra_um):
        return image_names
    remedy += " to say which images show one part."
    if distinct_count < MIN_SPECIMEN_COUNT:
        warn(f"Many images share an Ra, so the error and the intervals may be too small. {remedy}")
        return image_names
    warn(f"Images with the same Ra are counted as one specimen. {remedy}")
    return np.asarray(ra_um, str)


@dataclass(frozen=True)
class RoughnessDataset(ImageDataset):
    """`setup_views` is indexed by image, then by view of `augment_setup`.

    `rejected_views` has the `multiscale` features of `create_rejected_views`, indexed likewise.
    `chromaticities` has a row per image, which is NaN for a grey or a rusty one.
    """

    ra_um: Floats
    simulated: bool
    rust_coloured: bool
    setup_views: FeatureTable
    rejected_views: FeatureTable
    chromaticities: Floats
    provenance: LabelProvenance = field(default_factory=LabelProvenance)

    @property
    def targets(self) -> Floats:
        return self.ra_um

    def generate_conditions(self, inputs: list[str]) -> Iterator[Floats]:
        """Yield the columns `inputs` of the unchanged images, then under each set-up change."""
        return generate_conditions(
            self.originals.get_columns(inputs), self.setup_views.get_columns(inputs)
        )


def measure(
    sources: Sources,
    methods: Iterable[Method] = (AUTO,),
    network: str | Extractor | None = None,
    note: WarningHandler = lambda _: None,
) -> RoughnessDataset:
    """Extract the features that `methods` need. One `BurnishError` lists all unusable images.

    Parameters
    ----------
    sources : Sources
        The images and labels of at least five specimens.
    methods : iterable of Method
    network : str or Extractor, optional
        Replaces ResNet-18: `FILE.onnx:LAYER,LAYER`, or the extractor of a model with a network.
    note : callable, optional
        Receives each warning.
    """
    if (specimen_count := len(np.unique(sources.specimens))) < MIN_SPECIMEN_COUNT:
        raise BurnishError(
            f"too few specimens: {specimen_count} cannot both train and test a model. "
            f"Give at least {MIN_SPECIMEN_COUNT}, and 30 or more for a reliable one."
        )
    methods = list(methods)
    groups: list[Group] = ["multiscale", "tiles", *(g for method in methods for g in method.groups)]
    if isinstance(network, Extractor):
        extractor = network.with_groups(groups)
    else:
        extractor = prepare(groups, network, note, quantised=True)
    augmented_groups = [
        group for method in methods if method.learner.LEARNS_FROM_VIEWS for group in method.groups
    ]
    is_rusty = np.zeros(len(sources.names), np.bool_)
    chromaticities = np.full((len(is_rusty), 4), np.nan)
    setup_extractor = extractor.select_groups(
        {"multiscale", *(g for method in methods for g in method.groups)}
    )
    setup_views: dict[int, FeatureTable] = {}
    rejected_views: dict[int, FeatureTable] = {}

    def load_and_augment(index: int) -> Image:
        """Measure what only roughness needs here, so that each image is decoded once."""
        image = load_source(sources.loaders[index])
        if refusal := check_image(image).refusal:
            if refusal.code != ReasonCode.TOO_RUSTY:
                raise BurnishError(refusal.message, refusal.code)
            is_rusty[index] = True
        if image.ndim == 3:
            chromaticities[index] = measure_chromaticity(image)
        grey = to_eight_bit_grey(image)
        setup_views[index] = FeatureTable.from_dicts(
            list(map(setup_extractor, augment_setup(grey)))
        )
        rejected_views[index] = FeatureTable.from_dicts(
            list(map(compute_multiscale, create_rejected_views(grey)))
        )
        return grey

    fields = extract_dataset(
        load_and_augment,
        sources.names,
        sources.specimens,
        extractor,
        _augment_image,
        augmented_groups,
    )
    if rust_coloured := bool(is_rusty.mean() > 0.5):
        note("Most of these images are the colour of rust, so this model accepts their colour.")
    elif is_rusty.any():
        chromaticities[is_rusty] = np.nan
        rusty_names = format_list(
            [sources.names[index] for index in np.flatnonzero(is_rusty).tolist()]
        )
        note(f"These images are too rusty for Ra (grade C or D), so check them: {rusty_names}.")
    return RoughnessDataset(
        **fields,
        ra_um=np.asarray(sources.ra_um, np.float64),
        simulated=sources.simulated,
        rust_coloured=rust_coloured,
        setup_views=FeatureTable.from_tables(
            [setup_views[index] for index in range(len(is_rusty))]
        ),
        rejected_views=FeatureTable.from_tables(
            [rejected_views[index] for index in range(len(is_rusty))]
        ),
        chromaticities=chromaticities,
        provenance=sources.provenance,
        table_path=sources.table_path,
    )


def _augment_image(grey: Grey) -> list[Grey]:
    return [*create_augmented_views(grey), apply_mild_blur(grey)]
