"""Trains roughness models, and evaluates them by nested cross-validation grouped by specimen."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from burnish.calibration.record import StationCalibration
from burnish.dtypes import Floats
from burnish.errors import BurnishError, WarningHandler
from burnish.learning.brightness import BrightnessTrend
from burnish.learning.intervals import DEFAULT_LEVEL
from burnish.learning.validation import Fold, compute_coverage_percent, compute_errors
from burnish.reasons import ReasonCode
from burnish.roughness.colour import ColourRange
from burnish.roughness.diagnostics import describe_modes, iter_warnings
from burnish.roughness.examples import RoughnessDataset
from burnish.roughness.feasibility import list_feasibility_warnings
from burnish.roughness.interval import ConformalInterval
from burnish.roughness.methods import AUTO, FitOptions, FittedRegressor, Method
from burnish.roughness.model import (
    MAP_GRAPH,
    MAX_EXTRAPOLATION_RATIO,
    RA_GRAPH,
    VERIFIED_GRAPH,
    Margins,
    RoughnessCard,
    RoughnessModel,
    VerifiedMode,
    check_ra_range,
)
from burnish.roughness.provenance import LabelProvenance
from burnish.roughness.setup_guard import SetupGuard
from burnish.roughness.tile_map import fit_tile_map
from burnish.texture.input_validation import InputValidator
from burnish.texture.recipe import get_group
from burnish.texture.training import EvaluatedModel, build_model_content, cross_predict_dataset

# A recipe's confidence level is rounded up to one of these.
STORED_LEVELS = (0.5, 0.68, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999)
_VERIFIED_METRICS = ("mape_percent", "within_10_percent", "coverage_percent", "interval_percent")


@dataclass(frozen=True)
class Evaluation:
    """The out-of-fold prediction for each image.

    Refused images count in the errors, so that refusals cannot improve a method's metrics.
    `conditions_um` has a column for the unchanged image and, in the unverified mode, one for each
    set-up change. `baseline_um` is the mean Ra of the training fold.
    """

    method: Method
    ra_um: Floats
    conditions_um: Floats
    interval_ratios: Floats
    refused: NDArray[np.bool_]
    baseline_um: Floats
    specimens: NDArray[np.str_]
    labels: LabelProvenance

    @property
    def predicted_um(self) -> Floats:
        return self.conditions_um[:, 0]

    @property
    def metrics(self) -> dict[str, float]:
        error_metrics = compute_errors(self.ra_um, self.predicted_um)
        low, high = (
            self.predicted_um / self.interval_ratios,
            self.predicted_um * self.interval_ratios,
        )
        noise = self.labels.noise
        return {
            "mape_percent": error_metrics.mape_percent or 0,
            "baseline_mape_percent": compute_errors(self.ra_um, self.baseline_um).mape_percent or 0,
            "within_10_percent": error_metrics.within_10_percent or 0,
            "coverage_percent": compute_coverage_percent(self.ra_um, low, high),
            "interval_percent": float(100 * np.mean((high - low) / 2 / self.predicted_um)),
            "rmse_um": error_metrics.rmse,
            "refused_percent": float(100 * self.refused.mean()),
            **(
                {
                    "repeatability_percent": noise.repeatability_percent,
                    "noise_floor_percent": noise.floor_percent,
                    "noise_floor_um": noise.floor_um,
                }
                if noise
                else {}
            ),
        }


def evaluate_method(
    examples: RoughnessDataset,
    method: Method = AUTO,
    level: float = DEFAULT_LEVEL,
    folds: Sequence[Fold] = (),
    *,
    verified: bool = False,
) -> Evaluation:
    """Cross-validate `method`. Each fold repeats the search and fits its own intervals and limits.

    `level` is the intervals' coverage. `folds` are by default grouped by specimen and stratified by
    Ra. The mode is that for an unverified set-up, unless `verified`.
    """

    def predict_fold(training: RoughnessDataset, test: RoughnessDataset) -> Floats:
        fit = _fit_mode(training, method, verified=verified)
        margin = _fit_inner_interval(training, fit, level, verified=verified)
        validator, ra_range_um = InputValidator.fit(training), _get_range(training)
        conditions = islice(test.generate_conditions(fit.inputs), 1 if verified else None)
        predicted = np.column_stack([fit.predict(rows) for rows in conditions])
        guard = SetupGuard.fit(training, fit.inputs)
        images = (test.originals[index].to_dict() for index in range(len(test)))
        refused = [
            bool(
                validator.find_refusal(features)
                or guard.find_refusal(features, verified=verified)
                or check_ra_range(ra, ra_range_um)
            )
            for features, ra in zip(images, predicted[:, 0], strict=True)
        ]
        clipped = _clip_below_range(predicted, ra_range_um)
        baseline = np.full(len(test), training.ra_um.mean())
        return np.column_stack([margin.compute_ratio(clipped[:, 0]), refused, baseline, clipped])

    # Ten folds train on nearly all of a small set; a large one gains nothing from them.
    fold_count = 10 if examples.specimen_count < 100 else 5
    folds = folds or examples.make_folds(fold_count)
    columns = cross_predict_dataset(examples, predict_fold, folds, method.name)
    interval_ratios, refused, baseline = columns[:, :3].T
    return Evaluation(
        method,
        examples.ra_um,
        columns[:, 3:],
        interval_ratios,
        refused > 0,
        baseline,
        examples.specimens,
        examples.provenance,
    )


def train(
    examples: RoughnessDataset,
    path: Path,
    method: Method = AUTO,
    level: float = DEFAULT_LEVEL,
    note: WarningHandler = lambda _: None,
    *,
    calibration: StationCalibration | None = None,
    limits_um: tuple[float | None, float | None] = (None, None),
) -> tuple[RoughnessCard, Evaluation]:
    """Train a model, save it to `path`, and return its card and its unverified mode's evaluation.

    `note` receives each warning. The other parameters are those of `fit_model`.
    """
    trained = fit_model(
        examples, method, level=level, calibration=calibration, limits_um=limits_um, warn=note
    )
    trained.save(path)
    return trained.card, trained.evaluation


def fit_model(
    examples: RoughnessDataset,
    method: Method = AUTO,
    *,
    level: float = DEFAULT_LEVEL,
    calibration: StationCalibration | None = None,
    limits_um: tuple[float | None, float | None] = (None, None),
    warn: WarningHandler = lambda _: None,
) -> EvaluatedModel[RoughnessCard, RoughnessModel, Evaluation]:
    """Cross-validate `method`, then fit it to all of `examples`.

    Parameters
    ----------
    examples : RoughnessDataset
        From `measure`, with `method` among its methods.
    method : Method
    level : float, default 0.9
        The coverage of the intervals.
    calibration : StationCalibration, optional
        The calibration of the training images. It adds the verified mode, whose metrics in
        `card.validation` start with `verified_`.
    limits_um : (float or None, float or None), optional
        The minimum and the maximum for a pass. It warns if many parts would need the gauge.
    warn : callable, optional
        Receives each warning.
    """
    if calibration:
        _validate_image_size(examples, calibration)
    tiles = fit_tile_map(examples)

    def train_mode(*, verified: bool) -> tuple[FittedRegressor, Evaluation, dict[str, Any], bytes]:
        evaluation = evaluate_method(examples, method, level, verified=verified)
        fit = _fit_mode(examples, method, verified=verified)
        truth = examples.ra_um, examples.specimens

        def fit_margins(coverage: float) -> Margins:
            conditions_um = evaluation.conditions_um
            return Margins(
                margin=max(
                    _fit_inner_interval(examples, fit, coverage, verified=verified),
                    ConformalInterval.fit(conditions_um, *truth, coverage, worst_case=True),
                    key=lambda interval: interval.compute_ratio(examples.ra_um).mean(),
                ),
                map_margin=tiles.calibrate_margin(examples, conditions_um, coverage),
            )

        by_level = {stored: fit_margins(stored) for stored in STORED_LEVELS if stored != level}
        fields = {"inputs": fit.inputs, "margins_by_level": by_level, **dict(fit_margins(level))}
        return fit, evaluation, fields, fit.build_graph(examples.originals.get_columns(fit.inputs))

    graphs = {MAP_GRAPH: tiles.graph}
    fit, evaluation, fields, graphs[RA_GRAPH] = train_mode(verified=False)
    inputs, validation = fit.inputs, evaluation.metrics
    if calibration:
        verified_fit, verified, verified_fields, graphs[VERIFIED_GRAPH] = train_mode(verified=True)
        fields["verified"] = VerifiedMode(**verified_fields)
        validation |= {f"verified_{name}": verified.metrics[name] for name in _VERIFIED_METRICS}
        inputs = [*inputs, *verified_fit.inputs]
    shared_fields, backbones = build_model_content(examples, ["tiles", *map(get_group, inputs)])
    card = RoughnessCard(
        **shared_fields,
        **fields,
        method=method.name,
        simulated=examples.simulated or bool(calibration and calibration.simulated),
        validation=validation,
        map_inputs=tiles.inputs,
        settings=fit.settings,
        level=level,
        labels=examples.provenance,
        ra_range_um=_get_range(examples),
        screen=InputValidator.fit(examples),
        rust_coloured=examples.rust_coloured,
        setup_guard=SetupGuard.fit(examples, fit.inputs),
        colour_range=ColourRange.fit(examples.chromaticities),
        calibration=calibration,
        brightness_trend=BrightnessTrend.fit(
            examples.originals.get_columns(["picture.brightness"]).ravel().tolist(),
            examples.ra_um.tolist(),
            examples.specimen_count,
        ),
    )
    for warning in iter_warnings(examples, method, evaluation.predicted_um, level):
        warn(warning)
    for warning in list_feasibility_warnings(
        verified if calibration else evaluation, minimum_um=limits_um[0], maximum_um=limits_um[1]
    ):
        warn(warning)
    warn(describe_modes(card))
    return EvaluatedModel(card, graphs | backbones, RoughnessModel, evaluation)


def _validate_image_size(examples: RoughnessDataset, calibration: StationCalibration) -> None:
    sizes = examples.sizes_px
    if (mismatched := (np.sort(sizes) != sorted(calibration.size_px)).any(axis=1)).any():
        index = mismatched.argmax()
        raise BurnishError(
            f"{examples.names[index]}: the image is {sizes[index, 0]:.0f}x{sizes[index, 1]:.0f}, "
            f"but the calibration is of {calibration.describe_format()} images. "
            "Give the calibration under which the images were taken.",
            ReasonCode.CALIBRATION_MISMATCH,
        )


def _fit_mode(examples: RoughnessDataset, method: Method, *, verified: bool) -> FittedRegressor:
    inputs = examples.originals.find_names(*(f"{group}." for group in method.groups))
    if not inputs:
        raise BurnishError(f"{', '.join(method.groups)} needs the network. Add other features.")
    return method.learner.fit(FitOptions(method, inputs, verified), examples)


def _fit_inner_interval(
    examples: RoughnessDataset, fit: FittedRegressor, level: float, *, verified: bool
) -> ConformalInterval:
    out_of_fold_um = _clip_below_range(fit.out_of_fold_um, _get_range(examples))
    truth = examples.ra_um, examples.specimens
    return ConformalInterval.fit(out_of_fold_um, *truth, level, worst_case=not verified)


def _get_range(examples: RoughnessDataset) -> tuple[float, float]:
    return float(examples.ra_um.min()), float(examples.ra_um.max())


def _clip_below_range(predicted_um: Floats, ra_range_um: tuple[float, float]) -> Floats:
    """Clip to a positive floor: the paper's regressors can predict Ra <= 0, which has no log."""
    return np.maximum(predicted_um, ra_range_um[0] / MAX_EXTRAPOLATION_RATIO)
