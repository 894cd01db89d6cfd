"""Inference with a rust segmenter trained for one station's illumination."""

from collections.abc import Sequence

import cv2
import numpy as np

from burnish.calibration.record import StationCalibration
from burnish.learning.model import Model, ModelSource
from burnish.learning.model_file import Card
from burnish.learning.simulation import check_simulated_model
from burnish.reasons import Reason, ReasonCode
from burnish.rust.colour import Map
from burnish.rust.features import (
    BACKBONE_VARIANTS,
    classify_tokens,
    compute_chroma,
    compute_frame_tokens,
    compute_pixel_features,
    get_context_features,
    resize_for_backbone,
)
from burnish.rust.frame import Frame
from burnish.rust.grades import DEFAULT_LIMITS
from burnish.rust.grading import OUT_OF_DISTRIBUTION
from burnish.texture.dinov2 import Dinov2

# IoU peaks at a threshold slightly below 0.5.
_DECISION_THRESHOLD = 0.45
_ENSEMBLE_BAND = 0.7  # Uncertain log odds. An ensemble's mean is less extreme than a member's.
_MAX_OUTLIER_FRACTION = 0.5
_MIN_RECALL = 1e-3  # Avoids a division by zero.
_MIN_CHROMA_RATIO = 0.45  # Relative to the median chroma of the training rust.


class RustCard(Card):
    """`calibration` is the one that the training images were corrected with, if any.

    The methods `dinov2` and `dinov2-fast` add `head_count` classifiers of patch tokens to the
    pixel network. `training_images` are the absolute paths of the images and masks, for backups.
    """

    kind: str = "rust"
    method: str = "pixel-network"
    images: int
    surroundings_low: list[float]
    surroundings_high: list[float]
    rust_colourfulness: float  # The median chroma of the training rust.
    calibration: StationCalibration | None = None
    head_count: int = 0
    training_images: tuple[str, ...] = ()


class RustModel(Model[RustCard, Frame, Map | Reason]):
    """A trained model file, as a `Segmenter` for `grade_rust`."""

    card_type = RustCard

    def __init__(self, source: ModelSource) -> None:
        super().__init__(source)
        self._graph = self.load_graph("pixels")
        self._heads = [self.load_graph(f"head{index}") for index in range(self.card.head_count)]
        self.uses_texture = bool(self._heads)
        self.min_recall = 1.0
        if self._heads:
            self._variant = BACKBONE_VARIANTS[self.card.method]
            if self._variant.has_guard_band:  # The IoU is a lower bound on the recall.
                self.min_recall = max(self.card.validation.get("held_out_iou", 0), _MIN_RECALL)
            self._backbone = Dinov2(self.file.graph("backbone"))
            self._projection = self.load_graph("projection")

    def __call__(self, frame: Frame) -> Map | Reason:
        return self.predict(frame)

    def predict(self, frame: Frame) -> Map | Reason:
        """Return a `Segmenter` score for each pixel of `frame.small`, or a refusal."""
        if reason := self._check_calibration(frame.calibration):
            return reason
        if frame.calibration and not self.card.calibration:
            frame = Frame(frame.image, frame.small)  # The model knows only recorded levels.
        features = compute_pixel_features(frame.levels, frame.calibration is not None)
        context = get_context_features(features[::37])
        is_outlier = (context < self.card.surroundings_low) | (
            context > self.card.surroundings_high
        )
        if is_outlier.any(axis=1).mean() > _MAX_OUTLIER_FRACTION:
            return OUT_OF_DISTRIBUTION
        probabilities = [self._graph(features)[-1][:, -1], *self._run_heads(frame, features)]
        score = compute_scores(probabilities, frame.small.shape[:2])
        # Out of distribution, a network misclassifies achromatic shade and texture as rust.
        rust_pixels = features[::5][score.ravel()[::5] > 0]
        if len(rust_pixels) > DEFAULT_LIMITS.a * score.size / 5 and (
            np.quantile(compute_chroma(rust_pixels), 0.75)
            < _MIN_CHROMA_RATIO * self.card.rust_colourfulness
        ):
            return OUT_OF_DISTRIBUTION
        return score

    def _run_heads(self, frame: Frame, features: Map) -> list[Map]:
        if not self._heads:
            return []
        image = frame.correct_image(resize_for_backbone(frame.image))
        tokens = compute_frame_tokens(self._backbone, image, self._variant)
        return classify_tokens(self._projection, self._heads, tokens, frame.levels, features)

    def _check_calibration(self, calibration: StationCalibration | None) -> Reason | None:
        if not (trained_under := self.card.calibration):
            return None
        if not calibration:
            return Reason(
                ReasonCode.NOT_CALIBRATED,
                "The model was trained under a station calibration. Give the camera's present "
                "one with --calibration.",
            )
        if reason := check_simulated_model(
            "The rust model",
            "this camera",
            model_simulated=trained_under.simulated,
            target_simulated=calibration.simulated,
        ):
            return reason
        if differences := trained_under.find_differences(calibration):
            return Reason(
                ReasonCode.CALIBRATION_MISMATCH,
                f"The station differs from the one that the model was trained on: "
                f"{'; '.join(differences)}. Restore the set-up, or train the model again.",
            )
        return None


def compute_scores(probabilities: Sequence[Map], shape: tuple[int, ...]) -> Map:
    """Return the classifiers' mean log odds of rust, relative to the threshold, in `shape`."""
    smoothed = (cv2.GaussianBlur(values.reshape(shape), (0, 0), 0.8) for values in probabilities)
    threshold_odds = _DECISION_THRESHOLD / (1 - _DECISION_THRESHOLD)
    log_odds = [np.log((value + 1e-5) / (1 + 1e-5 - value) / threshold_odds) for value in smoothed]
    band = _ENSEMBLE_BAND if len(log_odds) > 1 else 1
    return np.asarray(np.mean(log_odds, axis=0) / band)
