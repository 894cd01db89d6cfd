"""Fits the Ra map: a regressor for single tiles, and its conformal interval."""

from dataclasses import dataclass

import numpy as np

from burnish.dtypes import Floats
from burnish.learning.validation import Indices
from burnish.roughness.examples import RoughnessDataset
from burnish.roughness.interval import ConformalInterval
from burnish.roughness.model import list_tile_inputs, rescale_tiles
from burnish.roughness.ridge import fit_ridge

_MAX_IMAGE_COUNT = 300


@dataclass(frozen=True)
class TileMap:
    """`relative_ra` is each tile's out-of-fold Ra over its image's, for the images `indices`."""

    inputs: list[str]
    graph: bytes
    indices: Indices
    relative_ra: Floats

    def calibrate_margin(
        self, examples: RoughnessDataset, out_of_fold_um: Floats, level: float
    ) -> ConformalInterval:
        """`out_of_fold_um` is the Ra of whole images, by image and set-up condition.

        No tile was gauged, so each is labelled with its image's Ra. Real differences between the
        tiles of a training image therefore count as error, and widen the intervals.
        """
        tiles_um = self.relative_ra[..., None] * out_of_fold_um[self.indices, None]
        images = self.indices.repeat(self.relative_ra.shape[1])
        truth = examples.ra_um[images], examples.specimens[images]
        return ConformalInterval.fit(np.concatenate(tiles_um), *truth, level, worst_case=True)


def fit_tile_map(examples: RoughnessDataset) -> TileMap:
    """Fit a ridge regressor to the tiles of up to 300 images, each labelled with its image's Ra."""
    indices = np.random.default_rng(0).permutation(len(examples))[:_MAX_IMAGE_COUNT]
    first_tile = examples.originals.find_names("tiles.0.")
    measures = [name.removeprefix("tiles.0.") for name in first_tile]
    rows = (
        examples.originals[indices]
        .get_columns(list_tile_inputs(measures))
        .reshape(-1, len(measures))
    )
    image_indices = np.repeat(indices, len(rows) // len(indices))
    ridge = fit_ridge(rows, examples.ra_um[image_indices], image_indices)
    relative_ra = rescale_tiles(ridge.out_of_fold_um.reshape(len(indices), -1), 1)
    return TileMap(measures, ridge.model.build_graph(rows), indices, relative_ra)
