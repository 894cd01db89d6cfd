"""The scikit-learn classifier from images to finishes."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin

from burnish.calibration.record import StationCalibration
from burnish.dtypes import Floats
from burnish.errors import BurnishError
from burnish.files.images import ChannelOrder, Image, ImageLike
from burnish.finish.dataset import FinishDataset, validate_labels
from burnish.finish.decision import Finish
from burnish.finish.methods import Options
from burnish.finish.model import FinishModel
from burnish.finish.training import fit_model
from burnish.learning.estimator import OnRefusal, report_refusals, warn_training
from burnish.learning.intervals import DEFAULT_LEVEL, compute_conformal_quantile
from burnish.reasons import ReasonCode
from burnish.texture.estimator import (
    ImageEstimator,
    collect_refusals,
    create_loaders,
    list_sample_names,
    map_images,
    to_column,
)


class FinishClassifier(ClassifierMixin, ImageEstimator[FinishModel, Finish]):  # type: ignore[misc]
    """Classifies the finish in images, with calibrated probabilities and prediction sets.

    `X` is a sequence of paths, PIL images or arrays (uint8, uint16, or float from 0 to 1).

    Parameters
    ----------
    method : "auto" or "glcm-select", default "auto"
    level : float between 0 and 1, default 0.9
        The coverage of the prediction sets.
    network : str, optional
        `FILE.onnx:LAYER,LAYER`, which replaces ResNet-18 and DINOv2.
    calibration : StationCalibration, optional
        The calibration of the training images, which the saved model records.
    simulated : bool, default False
        Marks the images as simulated, so that a real camera refuses the saved model.
    channel_order : "bgr" or "rgb", default "bgr"
        The order of an array's colour channels.
    on_refusal : "raise" or "warn", default "raise"
        A refused image raises `RefusalError`, or gives a placeholder and a `RefusalWarning`.
    refusal_label : default "refused"
        The placeholder of `predict`, which scorers count as an error. For integer classes, give
        an unused integer.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    min_set_probability_ : float
        The conformal threshold of `predict_set`. It is not stored in the model file.
    model_ : FinishModel
        Its `card.validation` has the metrics of the nested cross-validation.
    """

    def __init__(
        self,
        method: str = "auto",
        *,
        level: float = DEFAULT_LEVEL,
        network: str | None = None,
        calibration: StationCalibration | None = None,
        simulated: bool = False,
        channel_order: ChannelOrder = "bgr",
        on_refusal: OnRefusal = "raise",
        refusal_label: str | int = "refused",
    ) -> None:
        super().__init__(method, level, network, simulated, channel_order, on_refusal)
        self.calibration = calibration
        self.refusal_label = refusal_label

    def fit(self, X: Iterable[ImageLike], y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train on the images `X` and their finishes `y`, of shape (n_images,).

        `groups` is each image's specimen, which the inner validation never splits. Without it,
        each image counts as a separate specimen.
        """
        if not 0 < self.level < 1:
            raise BurnishError(f"level: expected above 0 and below 1, but received {self.level!r}")
        loaders = create_loaders(X, self.channel_order)
        names, options = list_sample_names(len(loaders)), Options(self.method, self.network)
        classes, class_indices = np.unique(to_column("y", y, len(names)), return_inverse=True)
        if self.refusal_label in classes.tolist():
            raise BurnishError(f"refusal_label: {self.refusal_label!r} is a class. Give another.")
        labels = classes.astype(str)[class_indices]
        specimens = to_column("groups", names if groups is None else groups, len(names)).astype(str)
        validate_labels(labels, specimens, names, "y", warn_training)
        examples = FinishDataset.from_images(
            loaders, labels, specimens, names, options, warn_training
        )
        trained = fit_model(
            examples,
            options,
            simulated=self.simulated,
            calibration=self.calibration,
            warn=warn_training,
        )
        scores = 1 - trained.evaluation.probabilities[np.arange(len(names)), examples.classes]
        self.min_set_probability_ = 1 - compute_conformal_quantile(scores, self.level, specimens)
        self.classes_, self.trained_model_ = classes, trained.drop_evaluation()
        return self

    def predict(self, X: Iterable[ImageLike]) -> NDArray[Any]:
        """Return the most probable of `classes_`, of shape (n_images,). A near tie is refused."""
        results = self.predict_results(X)
        report_refusals(collect_refusals(results), self.on_refusal)
        classes = dict(zip(self.classes_.astype(str), self.classes_.tolist(), strict=True))
        predicted = [classes[item.label] if item.label else self.refusal_label for item in results]
        # NumPy would convert integer classes to strings beside a string `refusal_label`.
        return np.array(predicted, object if len(set(map(type, predicted))) > 1 else None)

    def predict_proba(self, X: Iterable[ImageLike]) -> Floats:
        """Return the probabilities of `classes_`, of shape (n_images, n_classes).

        A near tie has probabilities. The row of any other refused image is NaN.
        """
        model = self.model_
        order = [model.card.labels.index(label) for label in self.classes_.astype(str)]

        def classify_image(image: Image) -> tuple[Finish, Floats]:
            features = model.extractor(image)
            result = model.predict_features(features)
            if result.probabilities:
                return result, np.array(list(result.probabilities.values()))
            if result.reason_code == ReasonCode.AMBIGUOUS_CLASS:
                return Finish(), model.compute_probabilities(features)
            return result, np.full(len(order), np.nan)

        loaders = create_loaders(X, self.channel_order)
        results, probabilities = zip(*map_images(classify_image, loaders), strict=True)
        report_refusals(collect_refusals(results), self.on_refusal)
        return np.array(probabilities)[:, order]

    def predict_set(self, X: Iterable[ImageLike]) -> NDArray[np.bool_]:
        """Return which of `classes_` are in each conformal set, of shape (n_images, n_classes).

        A set contains the true class with probability `level`, and always the most probable one.
        It contains every class if the image is refused, or the specimens are too few for `level`.
        """
        probabilities = self.predict_proba(X)
        threshold = np.minimum(self.min_set_probability_, probabilities.max(axis=1, keepdims=True))
        return np.asarray(np.isnan(probabilities) | (probabilities >= threshold))
