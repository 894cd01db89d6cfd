"""Refuses a surface that lies between the trained finishes in feature space."""

from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from burnish.dtypes import Floats
from burnish.learning.distances import compute_squared_distances
from burnish.learning.table import to_row
from burnish.learning.validation import encode_groups
from burnish.texture.input_validation import Features, InputValidator
from burnish.texture.ood_detectors import MIN_STD

if TYPE_CHECKING:
    from burnish.texture.dataset import ImageDataset

_MAX_NEIGHBOUR_COUNT = 700
_RADIUS_RATIO = 1.3
# One finish spans coarse and fine feeds, so it depends less on magnification than Ra does.
_ZOOM_ALLOWANCE = 1.5


class FinishInputValidator(InputValidator):
    """Adds a nearest-neighbour test, since one Gaussian around several classes is mostly empty.

    `reach` is the maximum distance to `neighbours`, in units of `spread`. It comes from the
    distances between the training images of different specimens.
    """

    spread: list[float]
    neighbours: list[list[float]]
    reach: float

    @classmethod
    def fit(cls, dataset: ImageDataset) -> Self:
        validator = InputValidator.fit(dataset)
        views = dataset.views.get_columns(validator.names)
        rows = np.concatenate(views)
        std = np.maximum(rows.std(axis=0), MIN_STD)
        points = (rows / std).round(2)
        indices, distance = select_neighbours(points, dataset.specimens.repeat(views.shape[1]))
        zoom = validator.zoom.model_copy(update={"limit": _ZOOM_ALLOWANCE * validator.zoom.limit})
        return cls(
            **dict(validator, zoom=zoom),
            spread=std.tolist(),
            neighbours=points[indices].tolist(),
            reach=_RADIUS_RATIO * distance,
        )

    @cached_property
    def _points(self) -> Floats:
        return np.array(self.neighbours)

    def compute_novelty(self, features: Features) -> float:
        point = to_row(features, self.names)[None] / self.spread
        distance = np.sqrt(compute_squared_distances(point, self._points).min())
        return max(super().compute_novelty(features), float(distance) / max(self.reach, 1e-9))


def select_neighbours(points: Floats, specimens: NDArray[np.str_]) -> tuple[list[int], float]:
    """Return the indices of a covering subset of `points`, and a typical distance to it.

    That is the 95th percentile of the distance to the nearest member from another specimen.
    """
    indices, groups = _sample_farthest_points(points), encode_groups(specimens)
    squares = compute_squared_distances(points, points[indices])
    squares[groups[:, None] == groups[indices]] = np.inf
    return indices, float(np.quantile(np.sqrt(squares.min(axis=1)), 0.95))


def _sample_farthest_points(points: Floats) -> list[int]:
    """Return indices by farthest-point sampling, which retains the points of a rare class."""
    indices, squared_distances = [], np.full(len(points), np.inf)
    squared_norms = (points**2).sum(axis=1)
    for _ in range(min(len(points), _MAX_NEIGHBOUR_COUNT)):
        indices.append(index := int(squared_distances.argmax()))
        squared_distances = np.minimum(
            squared_distances, squared_norms + squared_norms[index] - 2 * (points @ points[index])
        )
        squared_distances[index] = -np.inf
    return indices
