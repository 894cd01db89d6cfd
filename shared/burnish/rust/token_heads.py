"""Training classifiers of DINOv2 patch tokens and pixel colours."""

import warnings
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from scipy.sparse import csr_array, kron
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from burnish.dtypes import Floats32, Mask
from burnish.learning.onnx_builder import GraphBuilder
from burnish.rust.colour import Map, downsample_image
from burnish.rust.dataset import Example
from burnish.rust.features import (
    BackboneVariant,
    compute_bilinear_weights,
    compute_colour_features,
    compute_frame_tokens,
    compute_pixel_features,
    compute_tokens,
    resize_for_backbone,
)
from burnish.texture.dinov2 import Dinov2

type Layer = tuple[Map, Map]  # Weights of shape (inputs, outputs), and the bias.

_TRAINING_PIXELS = 52_000
_MAX_AUGMENTED_EXAMPLES = 30  # A larger set has fewer views of each example.
_COMPONENT_COUNT = 256
_FINE_COLOUR_COUNT = 11  # CIELAB and the two finest scales.


@dataclass(frozen=True)
class TokenSample:
    """One example's whole-frame `tokens`, and the features and labels of its sampled pixels."""

    tokens: Map
    token_rows: Floats32
    colour_rows: Floats32
    labels: Mask


def sample_tokens(
    example: Example, example_count: int, backbone: Dinov2, variant: BackboneVariant
) -> TokenSample:
    """Sample half the pixels from the frame, and half from augmented views of it."""
    rng = np.random.default_rng(zlib.crc32(example.frame.small.tobytes()))
    frame, pixel_count = (
        example.frame,
        max(variant.views_per_example, _TRAINING_PIXELS // example_count // 2),
    )
    image = frame.correct_image(resize_for_backbone(frame.image))
    views = [(image, frame.levels, example.mask, pixel_count)]
    view_count = int(variant.views_per_example * min(1, _MAX_AUGMENTED_EXAMPLES / example_count))
    for _ in range(view_count):
        views.append((*_augment_view(image, example.mask, rng), pixel_count // view_count))
    frame_tokens = compute_frame_tokens(backbone, image, variant)
    token_rows, colour_rows, labels = [], [], []
    for detail, levels, mask, count in views:
        indices = rng.choice(mask.size, count)
        features = compute_pixel_features(levels, frame.calibration is not None)
        tokens = frame_tokens if detail is image else compute_tokens(backbone, detail)
        token_rows.append(_interpolate_tokens(tokens, mask.shape, indices))
        colour_rows.append(compute_colour_features(levels, features)[indices])
        labels.append(mask.ravel()[indices])
    return TokenSample(
        frame_tokens.astype(np.float16),
        np.vstack(token_rows),
        np.vstack(colour_rows),
        np.hstack(labels),
    )


def _interpolate_tokens(tokens: Map, shape: tuple[int, ...], indices: Map) -> Floats32:
    """Return the bilinear tokens of the pixels with these flat `indices` into `shape`."""
    by_axis = map(compute_bilinear_weights, shape, tokens.shape[:2], strict=True)
    weights = kron(*map(csr_array, by_axis), format="csr")[indices]
    return np.asarray(weights @ tokens.reshape(-1, tokens.shape[2]), np.float32)


def _augment_view(image: Map, mask: Mask, rng: np.random.Generator) -> tuple[Map, Map, Mask]:
    """Return an augmented crop around rust: at full size, at the working size, and its mask."""
    height, width = image.shape[:2]
    resized_mask = cv2.resize(mask.astype(np.float32), (width, height))
    centres = np.argwhere(resized_mask > 0.5) if (resized_mask > 0.5).any() else np.array([[0, 0]])
    size = (np.array([height, width]) * rng.uniform(0.45, 0.8)).astype(int)
    top, left = np.clip(rng.choice(centres) - size // 2, 0, (height, width) - size)
    window, turns = np.s_[top : top + size[0], left : left + size[1]], int(rng.integers(4))
    gain = np.exp(rng.normal(0, 0.3) + rng.normal(0, 0.03, 3))
    detail = np.minimum(np.rot90(image[window], turns) * gain, 255).astype(np.uint8)
    levels = downsample_image(resize_for_backbone(detail))
    return (
        detail,
        levels,
        cv2.resize(np.rot90(resized_mask[window], turns), levels.shape[1::-1]) > 0.5,
    )


def _create_network(alpha: float) -> MLPClassifier:
    return MLPClassifier(
        (32,), alpha=alpha, batch_size=256, learning_rate_init=0.002, max_iter=4, random_state=0
    )


class TokenHeads:
    """A logistic regression and two small networks, on the tokens' principal components.

    Their errors on a new scene differ, so the ensemble's mean log odds beat each member.
    """

    def __init__(self, samples: Sequence[TokenSample]) -> None:
        self._token_rows = np.vstack([sample.token_rows for sample in samples])
        colour_rows = np.vstack([sample.colour_rows for sample in samples])
        labels = np.hstack([sample.labels for sample in samples]).astype(int)
        self._projection = make_pipeline(
            StandardScaler(), PCA(_COMPONENT_COUNT, svd_solver="covariance_eigh")
        )
        self._rows = np.hstack([self._projection.fit_transform(self._token_rows), colour_rows])
        colour_count = colour_rows.shape[1]
        linear = LogisticRegression(alpha=300, max_iter=40)
        self._heads = [
            self._fit_head(linear, labels, (_COMPONENT_COUNT, 1), (_FINE_COLOUR_COUNT, 2)),
            self._fit_head(_create_network(1), labels, (64, 1), (_FINE_COLOUR_COUNT, 2)),
            self._fit_head(_create_network(0.3), labels, (128, 0.15), (colour_count, 1)),
        ]

    def _fit_head(
        self, classifier: Any, labels: Map, tokens: tuple[int, float], colours: tuple[int, float]
    ) -> Pipeline:
        """`tokens` and `colours` are each a count of leading columns to use, and their weight."""
        scaler = StandardScaler().fit(self._rows)
        divisors = np.full_like(scaler.scale_, np.inf)  # Which zeroes the other columns.
        divisors[: tokens[0]] = 1 / tokens[1]
        colour_columns = np.s_[_COMPONENT_COUNT : _COMPONENT_COUNT + colours[0]]
        divisors[colour_columns] = scaler.scale_[colour_columns] / colours[1]
        scaler.scale_ = divisors
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return make_pipeline(scaler, classifier.fit(scaler.transform(self._rows), labels))

    def export_graphs(self) -> dict[str, bytes]:
        """Return the ONNX graphs `projection`, `head0`, `head1` and so on, for `classify_tokens`.

        Interpolation is linear, so the projection includes the token weights of each head's first
        layer. They are then applied once for each patch, instead of once for each pixel.
        """
        networks = [_get_layers(head) for head in self._heads]
        token_weights = np.hstack([layers[0][0][:_COMPONENT_COUNT] for layers in networks])
        scaler, pca = self._projection
        weights = pca.components_.T @ token_weights / scaler.scale_[:, None]
        bias = -(scaler.mean_ + pca.mean_ * scaler.scale_) @ weights
        rows = self._rows[::100]
        projected = rows[:, :_COMPONENT_COUNT] @ token_weights
        graph = GraphBuilder(np.float32)
        result = _add_layers(graph, [(weights, bias)])
        graphs = {"projection": graph.build_graph(result, self._token_rows[::100], projected)}
        head_rows = np.hstack([projected, rows[:, _COMPONENT_COUNT:]])
        first_column = 0
        for index, ((weights, bias), *later_layers) in enumerate(networks):
            selection = np.eye(projected.shape[1], len(bias), -first_column)
            first_column += len(bias)
            first_layer = np.vstack([selection, weights[_COMPONENT_COUNT:]]), bias
            graph = GraphBuilder(np.float32)
            result = graph.Sigmoid(_add_layers(graph, [first_layer, *later_layers]))
            expected = self._heads[index].predict_proba(rows)[:, -1:]
            graphs[f"head{index}"] = graph.build_graph(result, head_rows, expected)
        return graphs


def _get_layers(head: Pipeline) -> list[Layer]:
    """Return the layers of `head`, with its scaler folded into the first."""
    scaler, classifier = head
    if isinstance(classifier, MLPClassifier):
        layers = list(zip(classifier.coefs_, classifier.intercepts_, strict=True))
    else:
        layers = [(classifier.coef_.T, classifier.intercept_)]
    weights = layers[0][0] / scaler.scale_[:, None]
    return [(weights, layers[0][1] - scaler.mean_ @ weights), *layers[1:]]


def _add_layers(graph: GraphBuilder, layers: Sequence[Layer]) -> str:
    """Apply `layers` to the input of `graph`, with a ReLU between each two."""
    values = graph.rows
    for index, (weights, bias) in enumerate(layers):
        inputs = graph.Relu(values) if index else values
        values = graph.Gemm(inputs, weights.astype(np.float32), bias.astype(np.float32))
    return values
