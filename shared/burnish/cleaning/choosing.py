"""Selection of the fastest laser parameters that are likely to clean a tile without damage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol

import numpy as np

from burnish.cleaning.looks import RustFeatures
from burnish.cleaning.outcome_model import OutcomeModel, select_fastest
from burnish.cleaning.parameters import ParameterBounds, PassParameters
from burnish.cleaning.settings import DEFAULT_CONFIDENCE
from burnish.cleaning.tiles import count_segments
from burnish.cleaning.trials import Trial
from burnish.dtypes import Floats
from burnish.errors import BurnishError
from burnish.reasons import Reason, ReasonCode
from burnish.rust.grades import DEFAULT_LIMITS

Method = Literal["auto", "random-search"]

MIN_TRIAL_COUNT = 12
_MIN_CLEAN_PROBABILITY = 0.2


@dataclass(frozen=True)
class Goal:
    """The rust fraction to reach, its minimum probability, and the maximum damage probability."""

    max_rust_fraction: float = DEFAULT_LIMITS.b
    confidence: float = DEFAULT_CONFIDENCE
    damage_risk: float = 0.002
    energy_margin: float = 0.08  # `damage_risk` must also hold with this fraction more energy.


@dataclass(frozen=True)
class Choice:
    """Laser parameters with their predicted outcome probabilities, or a refusal."""

    settings: PassParameters | None = None
    clean_probability: float | None = None
    damage_probability: float | None = None
    refused: str | None = None
    reason_code: ReasonCode | None = None

    def get_reason(self) -> Reason | None:
        """Return why no settings were chosen, or None if some were."""
        return Reason(self.reason_code, self.refused) if self.reason_code and self.refused else None


class Chooser(Protocol):
    def choose(self, look: RustFeatures, spacing_limit_mm: float = np.inf) -> Choice:
        """Return settings for `look`, preferably with a spacing below `spacing_limit_mm`."""

    def assess_settings(self, look: RustFeatures, settings: PassParameters) -> Choice:
        """Return `settings`, which were chosen for another tile, with their outcome for `look`."""


def learn(
    trials: Sequence[Trial],
    goal: Goal = Goal(),
    allowed: ParameterBounds | None = None,
    method: Method = "auto",
    tile_height_mm: float | None = None,
    part_trials: Sequence[Trial] = (),
) -> Chooser:
    """Fit a `Chooser` to `trials`. Its choices stay within the ranges of the trials.

    Parameters
    ----------
    trials : sequence of Trial
        At least `MIN_TRIAL_COUNT`, from `read_trials`.
    goal : Goal
    allowed : ParameterBounds, optional
        Further limits, such as the machine's.
    method : "auto" or "random-search"
        Censored regression, or the paper's random search with a classifier.
    tile_height_mm : float, optional
        Restricts the spacings to those that divide this height into whole lines.
    part_trials : sequence of Trial, optional
        Passes on the part being cleaned, from which its deviation from `trials` is estimated.
    """
    if len(trials) < MIN_TRIAL_COUNT:
        raise BurnishError(
            f"choosing laser settings needs {MIN_TRIAL_COUNT} trials, and there are {len(trials)}. "
            "Run a coupon first.",
            ReasonCode.MODEL_UNAVAILABLE,
        )
    trial_bounds = ParameterBounds.from_parameters(np.array([trial.settings for trial in trials]))
    if tile_height_mm:  # The trials' spacings were narrowed to fit their own tiles.
        min_spacing_mm, max_spacing_mm = trial_bounds.spacing_mm
        trial_bounds = replace(
            trial_bounds, spacing_mm=(min_spacing_mm / 1.15, max_spacing_mm * 1.15)
        )
    bounds = allowed.clip_to(trial_bounds) if allowed else trial_bounds
    if method == "random-search":
        from burnish.cleaning.random_search import RandomSearch  # It loads scikit-learn.

        return RandomSearch([*trials, *part_trials], goal.max_rust_fraction, bounds)
    candidates = bounds.create_grid()
    if tile_height_mm:
        spacings, indices = np.unique(candidates[:, 4], return_inverse=True)
        exact_spacings = [
            tile_height_mm / count_segments(tile_height_mm, spacing) for spacing in spacings
        ]
        candidates[:, 4] = np.array(exact_spacings)[indices]
    return FastestSafeChooser(trials, goal, candidates, part_trials)


class FastestSafeChooser:
    """Chooses the fastest safe candidate that reaches `goal.confidence`, or else the likeliest."""

    def __init__(
        self,
        trials: Sequence[Trial],
        goal: Goal,
        candidates: Floats,
        part_trials: Sequence[Trial] = (),
    ) -> None:
        self._goal = goal
        self.outcomes = OutcomeModel(trials, goal.max_rust_fraction, part_trials)
        risks = self.outcomes.predict_damage_probability(
            candidates * (1 + goal.energy_margin, 1, 1, 1, 1)
        )
        self._min_risk = float(risks.min())
        self._safe_candidates = candidates[risks <= goal.damage_risk]
        self._predict_probabilities = self.outcomes.create_predictor(self._safe_candidates)

    def choose(self, look: RustFeatures, spacing_limit_mm: float = np.inf) -> Choice:
        if not len(self._safe_candidates):
            return Choice(
                refused=f"Every setting risks damage: the lowest risk is {self._min_risk:.1%}, "
                f"above {self._goal.damage_risk:.1%}. Add trials that clean at lower energy.",
                reason_code=ReasonCode.NO_FEASIBLE_SETTINGS,
            )
        candidates, probabilities = self._safe_candidates, self._predict_probabilities(look)
        is_closer = candidates[:, 4] < spacing_limit_mm
        if is_closer.any() and not is_closer.all():
            candidates, probabilities = candidates[is_closer], probabilities[is_closer]
        best = select_fastest(candidates, probabilities, self._goal.confidence)
        if probabilities[best] < _MIN_CLEAN_PROBABILITY:
            return Choice(
                refused="No safe setting is likely to clean this rust: the best probability "
                f"is {probabilities[best]:.0%}, below {_MIN_CLEAN_PROBABILITY:.0%}. "
                "Add trials at a lower speed or spacing.",
                reason_code=ReasonCode.NO_FEASIBLE_SETTINGS,
            )
        return self.assess_settings(look, PassParameters(*candidates[best].tolist()))

    def assess_settings(self, look: RustFeatures, settings: PassParameters) -> Choice:
        row = np.array([settings])
        (probability,) = self.outcomes.predict_clean_probability(look, row).tolist()
        (risk,) = self.outcomes.predict_damage_probability(row).tolist()
        return Choice(settings, probability, risk)
