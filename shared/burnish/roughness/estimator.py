"""The scikit-learn regressor from images to Ra."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.pipeline import Pipeline

from burnish.calibration.record import StationCalibration
from burnish.dtypes import Floats
from burnish.errors import BurnishError
from burnish.files.images import ChannelOrder, ImageLike
from burnish.learning.estimator import OnRefusal, report_refusals, warn_training
from burnish.learning.intervals import DEFAULT_LEVEL
from burnish.learning.validation import compute_coverage_percent, compute_errors
from burnish.roughness.examples import Sources, infer_specimens, measure
from burnish.roughness.methods import Kernel, Method
from burnish.roughness.model import Estimate, RoughnessModel
from burnish.roughness.provenance import LabelProvenance
from burnish.roughness.training import fit_model
from burnish.texture.estimator import (
    ImageEstimator,
    collect_refusals,
    create_loaders,
    list_sample_names,
    to_column,
)
from burnish.texture.recipe import Group
from burnish.topography.measurand import Measurand, Parameter


class RoughnessRegressor(RegressorMixin, ImageEstimator[RoughnessModel, Estimate]):  # type: ignore[misc]
    """Predicts Ra in µm from images, with conformal intervals and out-of-distribution checks.

    `X` is a sequence of paths, PIL images or arrays (uint8, uint16, or float from 0 to 1). The
    intervals are those for an unverified set-up.

    Parameters
    ----------
    method : str, default "auto"
        A key of `burnish.roughness.methods.METHODS`.
    feature_groups : sequence of str, optional
        Replaces the method's feature groups. `FAST_FEATURES` needs no download.
    kernel : "rbf", "linear", "poly" or "sigmoid", default "rbf"
        The kernel of the SVR methods.
    level : float from 0.5 to 0.999, default 0.9
        The coverage of the intervals.
    network : str, optional
        `FILE.onnx:LAYER,LAYER`, which replaces ResNet-18.
    calibration : StationCalibration, optional
        The calibration of the training images. It adds the verified mode to the saved model.
    simulated : bool, default False
        Marks the images as simulated, so that a real camera refuses the saved model.
    channel_order : "bgr" or "rgb", default "bgr"
        The order of an array's colour channels.
    on_refusal : "raise" or "warn", default "raise"
        A refused image raises `RefusalError`, or gives NaN and a `RefusalWarning`.
    parameter : "Ra", "Rq", "Rz" or "Sa", default "Ra"
        What `y` measures, and so what the model estimates.
    cutoff_mm : float, optional
        The cut-off of `y`, which the model records.

    Attributes
    ----------
    model_ : RoughnessModel
        Its `card.validation` has the metrics of the nested cross-validation.
    """

    def __init__(
        self,
        method: str = "auto",
        *,
        feature_groups: Sequence[Group] | None = None,
        kernel: Kernel = "rbf",
        level: float = DEFAULT_LEVEL,
        network: str | None = None,
        calibration: StationCalibration | None = None,
        simulated: bool = False,
        channel_order: ChannelOrder = "bgr",
        on_refusal: OnRefusal = "raise",
        parameter: Parameter = "Ra",
        cutoff_mm: float | None = None,
    ) -> None:
        super().__init__(method, level, network, simulated, channel_order, on_refusal)
        self.calibration = calibration
        self.feature_groups = feature_groups
        self.kernel = kernel
        self.parameter = parameter
        self.cutoff_mm = cutoff_mm

    def fit(self, X: Iterable[ImageLike], y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train on the images `X` and their Ra `y`, in µm, of shape (n_images,).

        `groups` is each image's specimen, which the inner validation never splits. Without it,
        images with an identical Ra count as one specimen.
        """
        if not 0.5 <= self.level <= 0.999:
            raise BurnishError(f"level: expected 0.5 to 0.999, but received {self.level!r}")
        method = Method(self.method, tuple(self.feature_groups or ()), self.kernel)
        loaders = create_loaders(X, self.channel_order)
        names, ra_um = (
            list_sample_names(len(loaders)),
            to_column("y", y, len(loaders)).astype(float),
        )
        if len(invalid := np.flatnonzero(~(np.isfinite(ra_um) & (ra_um > 0)))):
            raise BurnishError(
                f"y[{invalid[0]}]: expected a positive Ra in µm, but received {ra_um[invalid[0]]}"
            )
        if np.ptp(ra_um) == 0:
            raise BurnishError(f"y: expected different values of Ra, but all are {ra_um[0]:g} µm")
        if groups is None:
            groups = infer_specimens(ra_um, np.array(names), "Pass `groups`", warn_training)
        specimens = to_column("groups", groups, len(loaders))
        measurand = Measurand(parameter=self.parameter, cutoff_mm=self.cutoff_mm)
        provenance = LabelProvenance(measurand=measurand)
        sources = Sources(loaders, ra_um, specimens, names, self.simulated, provenance)
        examples = measure(sources, [method], self.network, warn_training)
        self.trained_model_ = fit_model(
            examples, method, level=self.level, calibration=self.calibration, warn=warn_training
        ).drop_evaluation()
        return self

    def predict(self, X: Iterable[ImageLike]) -> Floats:
        """Return Ra in µm, of shape (n_images,)."""
        return self._predict_columns(X)[:, 0]

    def predict_interval(self, X: Iterable[ImageLike]) -> Floats:
        """Return the lower and upper bounds of Ra in µm, of shape (n_images, 2)."""
        return self._predict_columns(X)[:, 1:]

    def _predict_columns(self, images: Iterable[ImageLike]) -> Floats:
        estimates = self.predict_results(images)
        report_refusals(collect_refusals(estimates), self.on_refusal)
        return _to_columns(estimates)


def score_estimates(estimator: Any, X: Iterable[ImageLike], y: ArrayLike) -> dict[str, float]:
    """A `scoring` function for `cross_validate` that counts refusals instead of failing on them.

    `estimator` is a fitted `RoughnessRegressor`, or a `Pipeline` that ends with one. The result has
    `refused_percent`, and the `mape_percent` and `coverage_percent` of the images not refused.
    """
    if isinstance(estimator, Pipeline):
        X = estimator[:-1].transform(X) if len(estimator) > 1 else X
        estimator = estimator[-1]
    columns = _to_columns(estimator.predict_results(X))
    is_answered = np.isfinite(columns[:, 0])
    ra_um = to_column("y", y, len(columns)).astype(float)[is_answered]
    predicted, low, high = columns[is_answered].T
    mape_percent = compute_errors(ra_um, predicted).mape_percent if len(ra_um) else None
    return {
        "refused_percent": float(100 * np.mean(~is_answered)),
        "mape_percent": np.nan if mape_percent is None else mape_percent,
        "coverage_percent": compute_coverage_percent(ra_um, low, high) if len(ra_um) else np.nan,
    }


def _to_columns(estimates: Iterable[Estimate]) -> Floats:
    """Return Ra and its two bounds for each estimate, with NaN for a refusal."""
    return np.array([(item.value_um, item.low_um, item.high_um) for item in estimates], float)
