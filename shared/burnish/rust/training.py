"""Training a rust segmenter on a few masks."""

import hashlib
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np
import onnx
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from burnish.dtypes import Mask
from burnish.errors import BurnishError, WarningHandler
from burnish.learning.export import export
from burnish.learning.graph import Graph
from burnish.learning.model import TrainedModel
from burnish.parallel import map_in_threads
from burnish.rust.colour import Map
from burnish.rust.dataset import Example, split_sequence
from burnish.rust.features import (
    BACKBONE_BLOCKS,
    BACKBONE_VARIANTS,
    BackboneVariant,
    classify_tokens,
    compute_chroma,
    compute_pixel_features,
    get_context_features,
)
from burnish.rust.grading import segment_by_colour
from burnish.rust.model import RustCard, RustModel, compute_scores
from burnish.rust.token_heads import TokenHeads, TokenSample, sample_tokens
from burnish.texture.dinov2 import Dinov2, load_dinov2_graph
from burnish.texture.pretrained import HubUnreachableError

Method = Literal["auto", "pixel-network", "dinov2-fast", "dinov2"]

# A smaller gain in held-out IoU is within the noise of the folds.
MIN_IOU_GAIN = 0.02
_TRAINING_PIXELS = 120_000
_VIEW_COUNT = 12
_CONTEXT_MARGIN = 0.1


def fit_model(
    examples: Sequence[Example], method: Method = "auto", *, warn: WarningHandler = lambda _: None
) -> TrainedModel[RustCard, RustModel]:
    """Train a rust segmenter. The result's `save(path)` writes the model file.

    Parameters
    ----------
    examples : sequence of Example
        From `read_example`, all with the same calibration or all with none.
    method : "auto", "pixel-network", "dinov2-fast" or "dinov2"
        `auto` takes `dinov2` only if it raises the IoU on held-out runs of frames by
        `MIN_IOU_GAIN`, and calls `warn` if the backbone cannot be downloaded. It never takes
        `dinov2-fast`, which misses more rust in a tenth of the time.
    """
    rust_fraction = float(np.mean([example.mask.mean() for example in examples]))
    if not 0.001 < rust_fraction < 0.999:
        raise BurnishError(
            f"the masks mark {rust_fraction:.1%} of the pixels as rust. "
            "Training needs both rust (white) and rust-free surface (black)."
        )
    folds = split_sequence([example.frame_number for example in examples])
    if len(folds) < 2 and method in BACKBONE_VARIANTS and BACKBONE_VARIANTS[method].has_guard_band:
        raise BurnishError(
            f"the method {method} needs at least 2 frames with different numbers, because its "
            "grades rely on a held-out IoU. Add frames, or use the method dinov2."
        )
    rows, labels = _sample_pixels(examples)
    true_masks = [example.mask for example in examples]
    metrics = {
        # Predicting rust everywhere. Predicting none has an IoU of 0.
        "baseline_iou": compute_iou([np.ones_like(mask) for mask in true_masks], true_masks),
        "untrained_iou": compute_iou(
            [segment_by_colour(example.frame) > 0 for example in examples], true_masks
        ),
    }
    out_of_fold = _predict_out_of_fold(examples, folds, rows, labels) if len(folds) > 1 else {}
    if out_of_fold:
        metrics["pixel_network_iou"] = _score_out_of_fold(examples, out_of_fold)
    selected, head_graphs, iou = "pixel-network", {}, metrics.get("pixel_network_iou", 1)
    candidate = "dinov2" if method == "auto" and iou < 1 - MIN_IOU_GAIN else method
    if (variant := BACKBONE_VARIANTS.get(candidate)) and (
        backbone_graph := _load_backbone(variant, method, warn)
    ):
        samples = _sample_all_tokens(examples, Dinov2(backbone_graph), variant)
        variant_iou = iou
        if out_of_fold:
            combined = _add_head_predictions(out_of_fold, examples, folds, samples)
            variant_iou = _score_out_of_fold(examples, combined)
            metrics["dinov2_iou"] = variant_iou
        if method == candidate or variant_iou >= iou + MIN_IOU_GAIN:
            head_graphs = {"backbone": backbone_graph, **TokenHeads(samples).export_graphs()}
            selected, iou = candidate, variant_iou
    if out_of_fold:
        metrics["held_out_iou"] = iou
    pixel_graph = _strip_label_nodes(export(_fit_pixel_network(rows, labels), rows[::100]))

    context_quantiles = np.vstack(
        [
            np.quantile(get_context_features(rows[labels == label]), (0.03, 0.9), axis=0)
            for label in (0, 1)
        ]
    )
    digest = hashlib.sha256()
    for example in examples:
        digest.update(example.frame.small.tobytes() + example.mask.tobytes())
    calibration = examples[0].frame.calibration
    card = RustCard(
        method=selected,
        head_count=sum(name.startswith("head") for name in head_graphs),
        calibration=calibration,
        simulated=bool(calibration and calibration.simulated),
        images=len(examples),
        training_images=tuple(path for example in examples for path in example.paths),
        data_hash=digest.hexdigest()[:16],
        validation=metrics,
        surroundings_low=(context_quantiles.min(axis=0) - _CONTEXT_MARGIN).tolist(),
        surroundings_high=(context_quantiles.max(axis=0) + _CONTEXT_MARGIN).tolist(),
        rust_colourfulness=float(np.median(compute_chroma(rows[labels == 1]))),
    )
    return TrainedModel(card, {"pixels": pixel_graph, **head_graphs}, RustModel)


def compute_iou(predicted_masks: Sequence[Mask], true_masks: Sequence[Mask]) -> float:
    """Return the intersection over union of two sequences of masks, pooled over the frames."""
    pairs = list(zip(predicted_masks, true_masks, strict=True))
    union = sum(np.count_nonzero(a | b) for a, b in pairs)
    return float(sum(np.count_nonzero(a & b) for a, b in pairs) / union) if union else 1.0


def _load_backbone(variant: BackboneVariant, method: Method, warn: WarningHandler) -> bytes | None:
    try:
        return load_dinov2_graph(*variant.shape, BACKBONE_BLOCKS)
    except HubUnreachableError as error:
        if method != "auto":
            raise
        warn(f"{error} Training the pixel network alone.")
        return None


def _sample_all_tokens(
    examples: Sequence[Example], backbone: Dinov2, variant: BackboneVariant
) -> list[TokenSample]:
    sample = partial(sample_tokens, example_count=len(examples), backbone=backbone, variant=variant)
    return list(map_in_threads(sample, examples, "Running DINOv2"))


def _compute_features(example: Example) -> Map:
    return compute_pixel_features(example.frame.levels, example.frame.calibration is not None)


def _predict_out_of_fold(
    examples: Sequence[Example], folds: Sequence[Map], rows: Map, labels: Map
) -> dict[int, list[Map]]:
    """Return the pixel network's probabilities for each example, from a fit without its fold."""
    example_indices = np.repeat(range(len(examples)), len(rows) // len(examples))
    probabilities = {}
    for fold in folds:
        is_training = ~np.isin(example_indices, fold)
        network = _fit_pixel_network(rows[is_training], labels[is_training])
        for index in fold:
            features = _compute_features(examples[index])
            probabilities[index] = [network.predict_proba(features)[:, -1]]
    return probabilities


def _add_head_predictions(
    out_of_fold: dict[int, list[Map]],
    examples: Sequence[Example],
    folds: Sequence[Map],
    samples: Sequence[TokenSample],
) -> dict[int, list[Map]]:
    """Return `out_of_fold`, extended by the probabilities of heads fitted without each fold."""
    combined = dict(out_of_fold)
    for fold in folds:
        training = [sample for index, sample in enumerate(samples) if index not in fold]
        if len(np.unique(np.hstack([sample.labels for sample in training]))) < 2:
            continue  # This fold holds all the rust, or all the rust-free surface.
        projection, *heads = map(Graph, TokenHeads(training).export_graphs().values())
        for index in fold:
            levels, features = examples[index].frame.levels, _compute_features(examples[index])
            combined[index] = out_of_fold[index] + classify_tokens(
                projection, heads, samples[index].tokens, levels, features
            )
    return combined


def _score_out_of_fold(examples: Sequence[Example], out_of_fold: dict[int, list[Map]]) -> float:
    true_masks = [example.mask for example in examples]
    predicted_masks = [
        compute_scores(out_of_fold[index], mask.shape) > 0 for index, mask in enumerate(true_masks)
    ]
    return compute_iou(predicted_masks, true_masks)


def _sample_pixels(examples: Sequence[Example]) -> tuple[Map, Map]:
    """Return features and labels of pixels sampled evenly from augmented views of every frame."""
    rng = np.random.default_rng(0)
    pixels_per_view = max(1, _TRAINING_PIXELS // _VIEW_COUNT // len(examples))
    rows, labels = [], []
    for example in examples:
        for view in range(_VIEW_COUNT):
            indices = rng.choice(example.mask.size, pixels_per_view)
            frame = example.frame
            levels = _jitter_colours(frame.levels, rng) if view else frame.levels
            rows.append(compute_pixel_features(levels, frame.calibration is not None)[indices])
            labels.append(example.mask.ravel()[indices])
    return np.vstack(rows), np.hstack(labels).astype(int)


def _jitter_colours(small: Map, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Augment saturation, contrast, exposure and white balance, to tolerate illumination drift."""
    saturation, contrast, exposure = np.exp(rng.normal(0, 0.15, 3))
    grey = small.mean(axis=2, keepdims=True)
    levels = 128 * (np.maximum(grey + (small - grey) * saturation, 0) / 128) ** contrast
    levels *= exposure * np.exp(rng.normal(0, 0.03, 3))
    return np.asarray(np.minimum(levels, 255), np.uint8)


def _fit_pixel_network(rows: Map, labels: Map) -> MLPClassifier:
    network = MLPClassifier(
        (24, 12), alpha=0.1, batch_size=512, learning_rate_init=0.003, max_iter=20, random_state=0
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return network.fit(rows, labels)


def _strip_label_nodes(classifier: bytes) -> bytes:
    """Truncate the graph at the probability output: the label nodes add a third to the time."""
    model = onnx.load_from_string(classifier)
    graph = model.graph
    last = [node.op_type for node in graph.node].index("Sigmoid")
    del graph.node[last + 1 :], graph.output[:]
    graph.output.add(name=graph.node[last].output[0])
    return bytes(model.SerializeToString())
