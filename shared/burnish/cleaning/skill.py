"""Cross-validation of the outcome regressions against predicting the base rate."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Literal

import numpy as np

from burnish.cleaning.looks import MAX_TINT_FRACTION
from burnish.cleaning.outcome_model import OutcomeModel
from burnish.cleaning.trials import Trial

_FOLD_COUNT = 5
_MAX_ERROR_RATIO = 0.9  # A smaller gain over the baseline is within the noise of a coupon.


@dataclass(frozen=True)
class Skill:
    """Brier scores (mean squared errors of a probability) on held-out trials."""

    outcome: Literal["clean", "damage"]
    brier: float
    baseline_brier: float

    @property
    def has_skill(self) -> bool:
        return self.brier < _MAX_ERROR_RATIO * self.baseline_brier

    def to_fields(self) -> dict[str, float | bool]:
        """Return the fields of a JSON row."""
        return {
            f"{self.outcome}_brier": self.brier,
            f"{self.outcome}_baseline_brier": self.baseline_brier,
            f"{self.outcome}_has_skill": self.has_skill,
        }

    def format_summary(self) -> str:
        """Return a one-line summary of the scores."""
        scores = (
            f"{self.outcome}_probability: Brier score {self.brier:.3f} on held-out trials, "
            f"against {self.baseline_brier:.3f} for predicting the mean."
        )
        advice = " The regression has no skill: do not rely on it. Add trials with both outcomes."
        return scores if self.has_skill else scores + advice


def validate_outcomes(trials: Sequence[Trial], max_rust_fraction: float) -> list[Skill]:
    """Score both regressions. Trials with equal settings share a fold, so one setting gives []."""
    settings = np.array([trial.settings for trial in trials])
    folds = np.unique(settings, axis=0, return_inverse=True)[1].ravel() % _FOLD_COUNT
    if not folds.any():
        return []
    observed = np.array(
        [(t.rust_after[1] <= max_rust_fraction, t.tinted[1] > MAX_TINT_FRACTION) for t in trials],
        float,
    )
    predicted, base_rates = np.zeros((2, *observed.shape))
    for fold in np.unique(folds):
        is_training = folds != fold
        model = OutcomeModel(list(compress(trials, is_training)), max_rust_fraction)
        base_rates[~is_training] = observed[is_training].mean(axis=0)
        predicted[~is_training, 1] = model.predict_damage_probability(settings[~is_training])
        for index in np.flatnonzero(~is_training).tolist():
            predicted[index, 0] = model.predict_clean_probability(
                trials[index].before, settings[[index]]
            )[0]
    errors, baselines = (
        np.mean((values - observed) ** 2, axis=0) for values in (predicted, base_rates)
    )
    return [
        Skill("clean", float(errors[0]), float(baselines[0])),
        Skill("damage", float(errors[1]), float(baselines[1])),
    ]
