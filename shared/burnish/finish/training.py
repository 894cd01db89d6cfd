"""Trains finish models, and evaluates them by nested cross-validation grouped by specimen."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from burnish.calibration.record import StationCalibration
from burnish.dtypes import Floats
from burnish.errors import WarningHandler
from burnish.files.labels import Labels
from burnish.finish.dataset import FinishDataset, validate_labels
from burnish.finish.decision import Finish, restrict_pass, select_label
from burnish.finish.input_validation import FinishInputValidator
from burnish.finish.methods import FittedClassifier, Options
from burnish.finish.model import CLASSIFIER_GRAPH, NOVELTY_GRAPH, FinishCard, FinishModel
from burnish.finish.novelty import NoveltyDetector
from burnish.finish.temperature_scaling import compute_softmax
from burnish.learning.table import FeatureTable
from burnish.learning.validation import Indices
from burnish.texture.dataset import list_table_sources
from burnish.texture.recipe import get_group
from burnish.texture.training import EvaluatedModel, build_model_content, cross_predict_dataset

FOLD_COUNT = 10
_NO_SKILL = (
    "{method} has no skill: its accuracy of {accuracy_percent:.0f}% is not clearly better than "
    "the {baseline_accuracy_percent:.0f}% of always predicting the most frequent class, so its "
    "labels cannot support a pass. Check the labels, and add specimens."
)


@dataclass(frozen=True)
class Classifier:
    """The fitted parts of a model before ONNX export. Its results equal `FinishModel`'s."""

    labels: list[str]
    fitted: FittedClassifier
    validator: FinishInputValidator
    detector: NoveltyDetector | None

    @classmethod
    def fit(cls, options: Options, examples: FinishDataset) -> Self:
        fitted, detector = options.learner.fit(options, examples), None
        if options.learner.LEARNS_FROM_VIEWS:
            detector = NoveltyDetector.fit(examples, fitted.inputs[0])
        return cls(examples.labels, fitted, FinishInputValidator.fit(examples), detector)

    def compute_probabilities(self, images: FeatureTable) -> Floats:
        return compute_softmax(self.fitted.inverse_temperature * self.fitted.compute_scores(images))

    def classify_images(self, images: FeatureTable) -> list[Finish]:
        probabilities = self.compute_probabilities(images)
        detector = self.detector
        novelties = detector.compute_novelty(images) if detector else np.zeros(len(probabilities))
        return [
            Finish(**refusal.to_fields())
            if (refusal := self.validator.find_refusal(images[index].to_dict()))
            else restrict_pass(select_label(self.labels, probabilities[index]), novelty)
            for index, novelty in enumerate(novelties)
        ]


@dataclass(frozen=True)
class Evaluation:
    """The out-of-fold prediction for each image. `probabilities` is (n_images, n_classes)."""

    method: str
    examples: FinishDataset = field(repr=False)
    probabilities: NDArray[np.float64] = field(repr=False)
    refused: NDArray[np.bool_] = field(repr=False)
    pass_blocked: NDArray[np.bool_] = field(repr=False)

    @property
    def has_skill(self) -> bool:
        """Whether the model is significantly better than always predicting one class.

        The significance test is on the mean recall, so that a rare class does not defeat it.
        """
        metrics, counts = self.compute_metrics(), self.compute_confusion()
        recalls = counts.diagonal() / counts.sum(axis=1)
        lower_bound, _ = _compute_wilson_interval(
            float(recalls.mean()), self.examples.specimen_count
        )
        beats_baseline = metrics["accuracy_percent"] > metrics["baseline_accuracy_percent"]
        return beats_baseline and lower_bound > 1 / len(recalls)

    @property
    def predicted_classes(self) -> Indices:
        """The class index of each image, which is n_classes for a refusal."""
        return np.where(self.refused, len(self.examples.labels), self.probabilities.argmax(axis=1))

    def compute_confusion(self) -> Indices:
        """Return counts by true class (row) and prediction. The last column has the refusals."""
        class_count = len(self.examples.labels)
        counts = np.zeros((class_count, class_count + 1), np.intp)
        np.add.at(counts, (self.examples.classes, self.predicted_classes), 1)
        return counts

    def compute_metrics(self) -> dict[str, float]:
        """Return percentages. A refusal counts as an error, except in the forced accuracy.

        The baseline always predicts the most frequent class.
        """
        truth = self.examples.classes
        accuracy = float(np.mean(self.predicted_classes == truth))
        low, high = _compute_wilson_interval(accuracy, self.examples.specimen_count)
        fractions = {
            "accuracy": accuracy,
            "accuracy_low": low,
            "accuracy_high": high,
            "baseline_accuracy": np.bincount(truth).max() / len(truth),
            "refused": self.refused.mean(),
            "pass_blocked": self.pass_blocked.mean(),
            "forced_accuracy": np.mean(self.probabilities.argmax(axis=1) == truth),
            "mean_probability": self.probabilities.max(axis=1).mean(),
        }
        return {f"{name}_percent": 100 * float(fraction) for name, fraction in fractions.items()}


def evaluate_method(
    examples: FinishDataset, options: Options, seed: int = 0, warn: WarningHandler = lambda _: None
) -> Evaluation:
    """Cross-validate by specimen on the split `seed`, and `warn` if the method has no skill."""

    def predict_fold(training: FinishDataset, test: FinishDataset) -> Floats:
        classifier = Classifier.fit(options, training)
        flags = [
            (bool(finish.refused), bool(finish.pass_blocked))
            for finish in classifier.classify_images(test.originals)
        ]
        return np.column_stack([classifier.compute_probabilities(test.originals), flags])

    folds = examples.make_folds(FOLD_COUNT, seed)
    outputs = cross_predict_dataset(examples, predict_fold, folds, options.method)
    evaluation = Evaluation(options.method, examples, outputs[:, :-2], *outputs[:, -2:].T > 0)
    if not evaluation.has_skill:
        warn(_NO_SKILL.format(method=options.method, **evaluation.compute_metrics()))
    return evaluation


def fit_model(
    examples: FinishDataset,
    options: Options,
    *,
    simulated: bool = False,
    calibration: StationCalibration | None = None,
    warn: WarningHandler = lambda _: None,
) -> EvaluatedModel[FinishCard, FinishModel, Evaluation]:
    """Cross-validate the method of `options`, then fit it to all of `examples`.

    `simulated` marks the images as simulated, and `calibration` is their station calibration.
    """
    evaluation = evaluate_method(examples, options, warn=warn)
    classifier = Classifier.fit(options, examples)
    fitted, detector = classifier.fitted, classifier.detector
    shared_fields, backbones = build_model_content(examples, map(get_group, fitted.inputs[0]))
    graphs = {CLASSIFIER_GRAPH: fitted.build_graph(), **backbones}
    if detector:
        graphs[NOVELTY_GRAPH] = detector.build_graph(examples.originals)
    card = FinishCard(
        **shared_fields,
        method=options.method,
        simulated=simulated or bool(calibration and calibration.simulated),
        validation=evaluation.compute_metrics(),
        labels=examples.labels,
        inputs=fitted.inputs,
        choice=fitted.choice,
        confidence=fitted.inverse_temperature,
        screen=classifier.validator,
        novelty_inputs=tuple(detector.names) if detector else (),
        has_skill=evaluation.has_skill,
        calibration=calibration,
    )
    return EvaluatedModel(card, graphs, FinishModel, evaluation)


class Trainer:
    """Extracts the features of a label table once, to evaluate a method and to save its model.

    Parameters
    ----------
    labels : Labels
        From `read_labels(path, "label")`.
    options : Options, optional
        The method, by default `auto`.
    note : callable, optional
        Receives each warning.
    """

    def __init__(
        self,
        labels: Labels,
        options: Options | None = None,
        note: WarningHandler = lambda _: None,
    ) -> None:
        self.labels, self.options, self._warn = labels, options or Options(), note
        sources, names = list_table_sources(labels)
        validate_labels(labels.values, labels.specimens, names, str(labels.path), note)
        examples = FinishDataset.from_images(
            sources, labels.values, labels.specimens, names, self.options, note
        )
        self.examples = replace(examples, table_path=labels.path)

    def evaluate(self, seed: int = 0) -> Evaluation:
        """Cross-validate by specimen. `seed` selects the split."""
        return evaluate_method(self.examples, self.options, seed, self._warn)

    def save(
        self,
        path: Path | str,
        *,
        simulated: bool = False,
        calibration: StationCalibration | None = None,
    ) -> FinishCard:
        """Train a model as `fit_model` does, write it to `path`, and return its card."""
        trained = fit_model(
            self.examples,
            self.options,
            simulated=simulated,
            calibration=calibration,
            warn=self._warn,
        )
        trained.save(path)
        return trained.card


def _compute_wilson_interval(fraction: float, count: int, z: float = 1.645) -> tuple[float, float]:
    """Return a 90% interval. `count` is of specimens, since errors within one are correlated."""
    centre = fraction + z**2 / (2 * count)
    margin = z * np.sqrt(fraction * (1 - fraction) / count + z**2 / (4 * count**2))
    low, high = np.clip(np.array([centre - margin, centre + margin]) / (1 + z**2 / count), 0, 1)
    return float(low), float(high)
