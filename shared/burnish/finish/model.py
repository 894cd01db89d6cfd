"""Inference with a finish model. It imports neither numba nor scikit-learn."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from burnish.calibration.record import StationCalibration
from burnish.dtypes import Floats
from burnish.errors import BurnishError
from burnish.files.images import ImageLike
from burnish.finish.decision import Finish, restrict_pass, select_label
from burnish.finish.input_validation import FinishInputValidator
from burnish.finish.temperature_scaling import compute_softmax
from burnish.learning.model import ModelSource
from burnish.learning.table import to_row
from burnish.texture.model import TextureCard, TextureModel

CLASSIFIER_GRAPH = "classifier"
NOVELTY_GRAPH = "novelty"


class FinishCard(TextureCard):
    """`inputs` names the features of each row of the graph's input: one row, or one per tile.

    For one row the graph outputs a score per label, and for tiles each tile's vote. `confidence`
    is the inverse temperature of the softmax.
    `novelty_inputs` names the row of the novelty graph, and is empty if the model has none.
    `has_skill` is None in a model of format 1.
    """

    kind: str = "finish"
    labels: list[str]
    inputs: list[list[str]]
    choice: str
    confidence: float
    screen: FinishInputValidator
    novelty_inputs: tuple[str, ...] = ()
    has_skill: bool | None = None
    calibration: StationCalibration | None = None


class FinishModel(TextureModel[FinishCard, Finish]):
    """A trained finish classifier, with its out-of-distribution checks."""

    card_type = FinishCard

    def __init__(self, source: ModelSource) -> None:
        super().__init__(source)
        self._graph = self.load_graph(CLASSIFIER_GRAPH)
        self._novelty_graph = self.load_graph(NOVELTY_GRAPH) if self.card.novelty_inputs else None

    def predict(self, image: ImageLike) -> Finish:
        """Classify a path, a PIL image, or a grey or BGR array (floats: 0 to 1)."""
        return self.predict_features(self.extractor(image))

    def classify(self, features: Mapping[str, float]) -> Finish:
        """Classify the features of `card.recipe`, which may come from another process."""
        return self.predict_features(features)

    def predict_features(self, features: Mapping[str, float]) -> Finish:
        card = self.card
        try:
            if refusal := card.screen.find_refusal(features):
                return Finish(**refusal.to_fields())
            finish = select_label(card.labels, self.compute_probabilities(features))
        except KeyError as error:
            raise BurnishError(
                f"{self.file.path}: the feature {error} is missing. Use this model's extractor."
            ) from error
        if card.has_skill is None:
            return finish
        return restrict_pass(finish, self._compute_novelty(features), has_skill=card.has_skill)

    def compute_probabilities(self, features: Mapping[str, float]) -> Floats:
        """Return the probability of each of `card.labels`, with no out-of-distribution check."""
        card = self.card
        rows = np.array([to_row(features, row) for row in card.inputs], np.float32)
        outputs = self._graph(rows)[0]
        scores = outputs[0] if len(rows) == 1 else compute_vote_fractions(outputs, len(card.labels))
        return compute_softmax(card.confidence * scores)

    def _compute_novelty(self, features: Mapping[str, float]) -> float:
        if not self._novelty_graph:
            return 0.0
        row = to_row(features, self.card.novelty_inputs).astype(np.float32)
        return float(self._novelty_graph(row[None])[0].item())


def compute_vote_fractions(votes: NDArray[np.integer], class_count: int) -> NDArray[np.float64]:
    """Return each class's fraction of the `votes` along the last axis."""
    return np.asarray(np.eye(class_count)[votes].mean(axis=-2))
