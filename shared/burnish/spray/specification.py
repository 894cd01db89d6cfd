"""Specification limits, conformance probabilities and verdicts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from burnish.dtypes import Floats
from burnish.errors import BurnishError, get_reason
from burnish.spray.inputs import Value
from burnish.spray.model import Prediction, PredictiveDistribution, SprayModel
from burnish.spray.target_names import resolve_target
from burnish.verdict import Verdict, evaluate_interval, select_worst_verdict

Limits = Mapping[str, tuple[float | None, float | None]]  # A target's minimum and maximum.


@dataclass(frozen=True)
class ConformanceProbabilities:
    """The probabilities that each of many settings meets a specification."""

    distributions: dict[str, PredictiveDistribution]
    probabilities: dict[str, Floats]  # By target.
    z_scores: dict[tuple[str, str], Floats]  # By target and "minimum" or "maximum".

    @property
    def joint_probability(self) -> Floats:
        """The probability of meeting every limit, assuming independent errors between targets."""
        usable = ~np.any(
            [distribution.is_out_of_range for distribution in self.distributions.values()], axis=0
        )
        return np.asarray(np.prod(list(self.probabilities.values()), axis=0) * usable)

    @property
    def min_z_score(self) -> Floats:
        return np.asarray(np.min(list(self.z_scores.values()), axis=0))


def resolve_target_name(model: SprayModel, name: str) -> str:
    return resolve_target([target.name for target in model.card.targets], name)


def validate_limits(model: SprayModel, limits: Limits) -> Limits:
    """Validate `limits`, and return them under the model's target names."""
    checked = {}
    for name, (minimum, maximum) in limits.items():
        bounds = [limit for limit in (minimum, maximum) if limit is not None]
        if not bounds or not all(map(math.isfinite, bounds)) or bounds != sorted(set(bounds)):
            raise BurnishError(
                f"the limits of {name} are {minimum} and {maximum}. "
                "Give a minimum, a maximum, or a minimum below a maximum."
            )
        if (target := resolve_target_name(model, name)) in checked:
            raise BurnishError(f"limits for {target} are given twice. Give them once.")
        checked[target] = minimum, maximum
    return checked


def compute_conformance(
    distributions: Sequence[PredictiveDistribution], limits: Limits
) -> ConformanceProbabilities:
    """Compute the probability of meeting `limits`, which come from `validate_limits`."""
    by_name = {distribution.target.name: distribution for distribution in distributions}
    probabilities, z_scores = {}, {}
    for name, (minimum, maximum) in limits.items():
        distribution, probability = by_name[name], np.ones(1)
        for side, limit, sign in (("minimum", minimum, -1), ("maximum", maximum, 1)):
            if limit is not None:
                z_score = sign * distribution.target.compute_z_score(
                    distribution.value, distribution.std, limit
                )
                z_scores[name, side] = z_score
                probability = probability - distribution.target.compute_cdf(-z_score)
        probabilities[name] = np.clip(
            probability, 0, distribution.target.compute_max_probability(minimum, maximum)
        )
    return ConformanceProbabilities(by_name, probabilities, z_scores)


def compute_verdict(prediction: Prediction, limits: Limits) -> Verdict:
    """Judge the intervals against `limits`, from `validate_limits`. No limits give `measure`."""
    if (predicted := prediction.predicted) is None:
        return "refused"
    verdicts = [
        evaluate_interval(
            predicted[name].low, predicted[name].high, minimum=minimum, maximum=maximum
        )
        for name, (minimum, maximum) in limits.items()
    ]
    return select_worst_verdict(verdicts or ["measure"])


def assess_settings(
    model: SprayModel, settings: Mapping[str, Value], limits: Limits
) -> dict[str, Any]:
    """Return the reply fields for one setting. `limits` come from `validate_limits`."""
    try:
        distributions = model.predict_distributions(np.array([model.encode_row(settings)]))
    except BurnishError as error:
        return {"model": model.hash, "verdict": "refused", **get_reason(error).to_fields()}
    (prediction,) = model.to_predictions(distributions)
    predicted = prediction.predicted
    return {
        "model": model.hash,
        "verdict": compute_verdict(prediction, limits),
        "refused": prediction.refused,
        "reason_code": prediction.reason_code,
        "predicted": predicted and {name: vars(estimate) for name, estimate in predicted.items()},
        "chance": float(compute_conformance(distributions, limits).joint_probability[0])
        if limits and predicted
        else None,
    }


def assess_run(model: SprayModel, settings: Mapping[str, Value], limits: Limits) -> dict[str, Any]:
    """Return a run's result fields. Out-of-range settings are included, for later retraining."""
    normalised = model.normalise_settings(settings, require_all=True)
    return {"settings": normalised, "limits": limits, **assess_settings(model, normalised, limits)}
