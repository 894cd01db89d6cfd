"""Constrained optimisation of spray settings for a specification."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from burnish.dtypes import Floats
from burnish.errors import BurnishError, format_quoted, get_reason
from burnish.learning.swarm import minimise_objective, update_pso
from burnish.reasons import ReasonCode
from burnish.rounding import format_estimate
from burnish.spray.inputs import Value, decode_settings, resolve_name
from burnish.spray.model import Estimate, SprayModel
from burnish.spray.settings import DEFAULT_PROBABILITY, MAX_PROBABILITY, Preference
from burnish.spray.specification import (
    ConformanceProbabilities,
    Limits,
    compute_conformance,
    resolve_target_name,
    validate_limits,
)

Cost = Callable[[Floats, ConformanceProbabilities], Floats]

_SPEED = re.compile(r"speed|velocity|traverse", re.IGNORECASE)
_NO_SKILL = (
    "The model has no skill for this target: it does not beat predicting the mean. "
    "Add trials or a missing input, and train again."
)


@dataclass(frozen=True)
class Choice:
    """Settings, their predictions, and the probability (`chance`) of meeting every limit."""

    settings: dict[str, Value]
    predicted: dict[str, Estimate] | None
    chance: float


@dataclass(frozen=True)
class Recommendation:
    """Either `choice`, or `refused` with the `binding` limit and the `closest` candidate."""

    choice: Choice | None
    refused: str | None = None
    binding: str | None = None
    closest: Choice | None = None
    reason_code: ReasonCode | None = None


def recommend(
    model: SprayModel,
    limits: Limits,
    *,
    fixed: Mapping[str, Value] | None = None,
    prefer: Preference = "most-margin",
    maximise: str | None = None,
    minimise: str | None = None,
    chance: float = DEFAULT_PROBABILITY,
) -> Recommendation:
    """Search the training ranges for settings that meet `limits`.

    Parameters
    ----------
    model : SprayModel
    limits : dict of target name to (minimum, maximum)
        In the target's unit. Either bound may be None.
    fixed : dict of input name to value, optional
        Inputs to hold constant.
    prefer : "most-margin", "fastest" or "least-paint"
        The objective among feasible settings: the highest conformance probability, the highest
        input named like a speed, or the lowest thickness.
    maximise, minimise : str, optional
        An input or target to optimise instead of `prefer`.
    chance : float, default 0.95
        The minimum probability of meeting every limit, at most 0.99.
    """
    if not (limits := validate_limits(model, limits)):
        raise BurnishError("limits is empty. Give a limit on at least one target.")
    if not 0 < chance <= MAX_PROBABILITY:
        raise BurnishError(f"chance must be in (0, {MAX_PROBABILITY}], got {chance:g}.")
    objective = _get_objective(model, prefer, maximise, minimise)
    cost = None if objective is None else _make_cost(model, *objective)
    fixed = model.normalise_settings(fixed or {})
    try:
        fixed_codes = model.encode_settings(fixed)
    except BurnishError as error:
        return Recommendation(None, **get_reason(error).to_fields())
    without_skill = {column.name for column in model.card.targets if not column.has_skill}
    if objective and objective[0] in without_skill:
        refused = f"settings cannot be ranked by {objective[0]}. {_NO_SKILL}"
        return Recommendation(None, refused, reason_code=ReasonCode.NO_SKILL)
    codes, conformance = _optimise_settings(model, limits, fixed_codes, chance, cost)
    best = Choice(
        decode_settings(model.card.inputs, codes[0]),
        next(model.predict_codes(codes)).predicted,
        float(conformance.joint_probability[0]),
    )
    if best.chance >= chance:
        return Recommendation(best)
    binding, explanation, code = _diagnose_infeasibility(
        model, limits, fixed_codes, chance, conformance
    )
    refused = (
        f"no setting in the training ranges meets the specification with probability {chance:.0%}; "
        f"the best has {np.floor(100 * best.chance):.0f}%. {explanation}"
    )
    return Recommendation(None, refused, binding, best, code)


def _get_objective(
    model: SprayModel, prefer: Preference, maximise: str | None, minimise: str | None
) -> tuple[str, int] | None:
    """Return the column to optimise, with 1 to minimise it or -1 to maximise it."""
    inputs = [column.name for column in model.card.inputs]
    if maximise and minimise:
        raise BurnishError("maximise and minimise are mutually exclusive. Give one.")
    if not (maximise or minimise):
        if prefer == "most-margin":
            return None
        if prefer == "least-paint":
            minimise = resolve_target_name(model, "thickness")
        elif len(speeds := list(filter(_SPEED.search, inputs))) == 1:
            maximise = speeds[0]
        else:
            raise BurnishError(
                f"cannot determine which of {format_quoted(inputs)} is the speed. "
                "Name it in maximise."
            )
    targets = [column.name for column in model.card.targets]
    name = resolve_name([*inputs, *targets], str(maximise or minimise), "model's columns")
    return name, -1 if maximise else 1


def _make_cost(model: SprayModel, name: str, sign: int) -> Cost:
    """Return the cost to minimise among the feasible settings, on a scale of about one."""
    inputs = [column.name for column in model.card.inputs]
    if name not in inputs:
        return lambda _, conformance: sign * conformance.distributions[name].value / 4
    if model.get_input(name).categories:
        raise BurnishError(f"{name} is categorical, so it cannot be optimised. Fix its value.")
    return lambda fractions, _: sign * fractions[:, inputs.index(name)]


def _optimise_settings(
    model: SprayModel,
    limits: Limits,
    fixed_codes: Mapping[str, float],
    min_probability: float,
    cost: Cost | None,
    steps: int = 30,
) -> tuple[Floats, ConformanceProbabilities]:
    """Return the best row of codes by particle swarm. Candidates are rounded before scoring."""
    inputs = model.card.inputs

    def evaluate_candidates(fractions: Floats) -> tuple[Floats, ConformanceProbabilities]:
        codes = np.column_stack(
            [
                np.full(len(fractions), fixed_codes[model_input.name])
                if model_input.name in fixed_codes
                else model_input.interpolate_codes(column)
                for model_input, column in zip(inputs, fractions.T, strict=True)
            ]
        )
        return codes, compute_conformance(model.predict_distributions(codes), limits)

    def compute_loss(fractions: Floats) -> Floats:
        conformance = evaluate_candidates(fractions)[1]
        # The z-score gives a gradient where the probability saturates at 0 or 1.
        risk = -np.log(conformance.joint_probability + 1e-6) - 1e-3 * np.clip(
            conformance.min_z_score, -1e3, 1e2
        )
        if cost is None:
            return np.asarray(risk)
        return np.where(
            conformance.joint_probability >= min_probability,
            cost(fractions, conformance) + risk / 100 - 1e3,
            risk,
        )

    candidates = np.random.default_rng(0).random((20 * steps, len(inputs)))
    start = candidates[compute_loss(candidates).argsort()]
    bounds = np.zeros(len(inputs)), np.ones(len(inputs))
    return evaluate_candidates(
        minimise_objective(
            compute_loss, *bounds, update_pso, size=32, steps=steps, start=start
        ).position[None]
    )


def _diagnose_infeasibility(
    model: SprayModel,
    limits: Limits,
    fixed_codes: Mapping[str, float],
    min_probability: float,
    conformance: ConformanceProbabilities,
) -> tuple[str, str, ReasonCode]:
    """Return the binding limit at the closest candidate, an explanation and a reason code."""

    def is_feasible(limits: Limits, fixed_codes: Mapping[str, float]) -> bool:
        return bool(
            _optimise_settings(model, limits, fixed_codes, min_probability, None, steps=8)[
                1
            ].joint_probability[0]
            >= min_probability
        )

    name = min(limits, key=lambda name: conformance.probabilities[name][0])
    z_scores = {
        side: z_score[0]
        for (target, side), z_score in conformance.z_scores.items()
        if target == name
    }
    distribution = conformance.distributions[name]
    risks = {side: distribution.target.compute_cdf(-z_score) for side, z_score in z_scores.items()}
    is_too_narrow = len(risks) == 2 and min(risks.values()) > (1 - min_probability) / 4
    side = "window" if is_too_narrow else min(z_scores, key=z_scores.__getitem__)
    estimate = format_estimate(list(distribution.compute_estimates(0.9)[0]), limits[name], digits=4)
    explanation = f"The {side} of {name} binds: the best candidate gives {estimate}."
    if distribution.target.compute_max_probability(*limits[name]) < min_probability:
        return f"{name} {side}", f"{explanation} {_NO_SKILL}", ReasonCode.NO_SKILL
    if fixed_codes and is_feasible(limits, {}):
        remedy = f"Relax it, or free {format_quoted(list(fixed_codes))}."
    elif len(limits) > 1 and is_feasible({name: limits[name]}, fixed_codes):
        remedy = (
            f"It can be met alone, so relax it or {format_quoted(sorted(limits.keys() - {name}))}."
        )
    elif is_too_narrow:
        remedy = "Widen it, or add trials to narrow the interval."
    else:
        remedy = "Relax it, or add trials over wider ranges."
    return f"{name} {side}", f"{explanation} {remedy}", ReasonCode.NO_FEASIBLE_SETTINGS
