"""Detects an untrained finish by its distance to the nearest training image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from burnish.dtypes import Floats
from burnish.finish.dataset import FinishDataset
from burnish.finish.input_validation import select_neighbours
from burnish.learning.distances import compute_squared_distances
from burnish.learning.onnx_builder import GraphBuilder
from burnish.learning.table import FeatureTable
from burnish.texture.recipe import get_group

_MIN_STD = 1e-2
_MIN_CLASS_GAP_FRACTION = 0.75


@dataclass(frozen=True)
class NoveltyDetector:
    """Nearest-neighbour distance on the standardised features `names`.

    `limit` is the 95th percentile of the distance from a training view to another specimen, so
    about 5% of the images of trained finishes have a novelty over 1. It is at least 3/4 of the
    median distance to another class, or tight clusters would exclude ordinary variation.
    """

    names: list[str]
    mean: Floats
    std: Floats
    neighbours: NDArray[np.float16]
    limit: float

    @classmethod
    def fit(cls, examples: FinishDataset, classifier_inputs: Sequence[str]) -> Self:
        """Use the DINOv2 features among `classifier_inputs`, or all of them if there are none."""
        embedding = [name for name in classifier_inputs if get_group(name) == "dinov2"]
        names = embedding or list(classifier_inputs)
        views = examples.views.get_columns(names)
        rows = np.concatenate(views)
        mean, std = rows.mean(axis=0), np.maximum(rows.std(axis=0), _MIN_STD)
        points = (rows - mean) / std
        indices, limit = select_neighbours(points, examples.specimens.repeat(views.shape[1]))
        classes = examples.classes.repeat(views.shape[1])
        squares = compute_squared_distances(points, points[indices])
        squares[classes[:, None] == classes[indices]] = np.inf
        class_gap = np.nan_to_num(np.median(np.sqrt(squares.min(axis=1))), posinf=0)
        limit = max(limit, _MIN_CLASS_GAP_FRACTION * float(class_gap), _MIN_STD)
        return cls(names, mean, std, points[indices].astype(np.float16), limit)

    def compute_novelty(self, images: FeatureTable) -> Floats:
        """Return each image's distance as a multiple of `limit`."""
        points = (images.get_columns(self.names) - self.mean) / self.std
        distances = np.sqrt(
            compute_squared_distances(points, self.neighbours.astype(float)).min(axis=1)
        )
        return np.asarray(distances / self.limit)

    def build_graph(self, images: FeatureTable) -> bytes:
        """Return `compute_novelty` as an ONNX graph, checked on `images`."""
        graph = GraphBuilder()
        points = graph.Div(graph.Sub(graph.rows, self.mean), self.std)
        neighbours = graph.Cast(self.neighbours.T, to=TensorProto.DOUBLE)
        norms = graph.Add(
            graph.ReduceSumSquare(points, [1]), graph.ReduceSumSquare(neighbours, [0])
        )
        squares = graph.Sub(norms, graph.Mul(graph.MatMul(points, neighbours), 2.0))
        distances = graph.Sqrt(graph.Max(graph.ReduceMin(squares, [1]), 0.0))
        novelty = graph.Div(distances, self.limit)
        # Reversing the columns gives check points that are far from every neighbour, where the
        # relative tolerance is meaningful.
        standardised = (images.get_columns(self.names) - self.mean) / self.std
        rows = standardised[:, ::-1] * self.std + self.mean
        return graph.build_graph(
            novelty, rows, self.compute_novelty(FeatureTable((*self.names,), rows))
        )
