"""Censored regressions of a pass's outcomes: the remaining rust and the heat tint."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import logit, ndtr

from burnish.cleaning.censored_regression import Posterior, fit_censored
from burnish.cleaning.looks import MAX_TINT_FRACTION, RustFeatures
from burnish.cleaning.parameters import ParameterBounds, PassParameters
from burnish.cleaning.trials import Trial
from burnish.dtypes import Floats, Mask

_MIN_FRACTION = 0.002

# Each term's prior (mean, std), in the column order of _DesignMatrix.
_CLEANING_PRIOR = [
    *[(0, 10), (-5, 3), (0, 1), (0, 1), (0, 1), (0, 1)],  # A constant, and the five settings.
    (-5, 3),  # Frequency, speed and spacing act mostly through the pulses per area.
    *[(6, 5), (6, 5)],  # A pulse near the rust's threshold does little.
    *[(0, 2), (2, 6), (8, 15)],  # Lines too far apart leave stripes.
    *[(2, 1.5), (2, 4), (-5, 10)],  # More, darker and less yellow rust is harder to remove.
]
# One part's deviation from the trials: a constant, and its dependence on the rust's darkness.
# Most parts deviate little. Under a wide prior, a few pilots that clean would imply an easy part.
_PART_PRIOR, _UNUSUAL_PART_PRIOR = [(0, 0.8), (0, 1)], [(0, 2.5), (0, 3)]
_MAX_USUAL_DEVIATION = 1.0  # A part that is harder to clean by more than this is unusual.
# Damage sets in sharply with energy, and sooner where heat builds up.
_DAMAGE_PRIOR = [(0, 20), (40, 8), (3, 3), (-2, 3), (-3, 3), (-1, 2)]
# Noise floors, for variation between parts that a single coupon cannot show.
_MIN_CLEANING_NOISE, _MIN_DAMAGE_NOISE = 1.25, 1.5
# A heat tint reading is an outlier if its leave-one-out probability is below this, and this many
# trials with at least its risk were undamaged.
_MAX_OUTLIER_PROBABILITY, _MIN_CONTRADICTION_COUNT = 1e-3, 12


class OutcomeModel:
    """Predicts outcome probabilities for `settings` of shape (n_rows, 5), fitted to trials.

    `part_trials` are those of the part being cleaned. They get terms of their own, so that a few
    of them correct the prediction for this part, however many `trials` there are.
    """

    def __init__(
        self, trials: Sequence[Trial], max_rust_fraction: float, part_trials: Sequence[Trial] = ()
    ) -> None:
        self._has_part_terms = bool(part_trials)
        is_part = np.arange(len(trials) + len(part_trials)) >= len(trials)
        trials = [*trials, *part_trials]
        settings = np.array([trial.settings for trial in trials])
        rust_features = np.array([trial.before for trial in trials])
        rust, tint = np.array([(t.rust_after, t.tinted) for t in trials]).transpose(1, 0, 2)
        is_rusty = rust_features[:, 0] > max_rust_fraction
        self._design = _DesignMatrix(
            settings, rust_features[is_rusty] if is_rusty.any() else rust_features
        )

        # Rust shields the metal, so a patch that stayed covered is no evidence against damage.
        is_informative = (rust[:, 0] < 0.5) | (tint[:, 1] > MAX_TINT_FRACTION)

        # Censor fractions far from the limit: only their side of it is informative.
        lower_limit, upper_limit = max_rust_fraction / 2, max_rust_fraction * 2
        rust[rust[:, 0] > np.minimum(0.6 * rust_features[:, 0], upper_limit), 1] = 1
        rust[rust[:, 1] < lower_limit] = 0, lower_limit
        rust[:, 0] = np.minimum(rust[:, 0], upper_limit)
        terms = np.hstack(
            [
                self._design.build_cleaning_terms(settings),
                self._build_tile_terms(rust_features, is_part),
            ]
        )

        def fit_cleaning(part_prior: Sequence[tuple[float, float]]) -> Posterior:
            prior = [*_CLEANING_PRIOR, *part_prior]
            return _fit_log_odds(
                terms[is_rusty], rust[is_rusty], max_rust_fraction, prior, _MIN_CLEANING_NOISE
            )

        self._cleaning = fit_cleaning(_PART_PRIOR if part_trials else [])
        if part_trials and self._cleaning.weights[len(_CLEANING_PRIOR)] > _MAX_USUAL_DEVIATION:
            self._cleaning = fit_cleaning(_UNUSUAL_PART_PRIOR)

        # The tinted fraction depends on the bare area, so use it only as a binary outcome.
        tint = np.where(
            tint[:, 1:] > MAX_TINT_FRACTION, (MAX_TINT_FRACTION, 1), (0, MAX_TINT_FRACTION)
        )
        terms = self._design.build_damage_terms(settings[is_informative])
        self._damage = _fit_damage(terms, tint[is_informative], is_part[is_informative])

    def predict_clean_probability(self, rust_features: RustFeatures, settings: Floats) -> Floats:
        return self.create_predictor(settings)(rust_features)

    def create_predictor(self, settings: Floats) -> Callable[[RustFeatures], Floats]:
        """Return `predict_clean_probability` for fixed `settings`, at a lower cost per tile."""
        posterior, terms = self._cleaning, self._design.build_cleaning_terms(settings)
        count = terms.shape[1]
        weights, covariance = posterior.weights, posterior.covariance
        products = terms @ covariance[:count]
        means, variances = terms @ weights[:count], (products[:, :count] * terms).sum(axis=1)

        def predict_probability(rust_features: RustFeatures) -> Floats:
            (tile,) = self._build_tile_terms(np.array([rust_features]), np.array([True]))
            shared_variance = tile @ covariance[count:, count:] @ tile + posterior.noise**2
            widths = np.sqrt(variances + 2 * (products[:, count:] @ tile) + shared_variance)
            return np.asarray(ndtr(-(means + tile @ weights[count:]) / widths))

        return predict_probability

    def predict_damage_probability(self, settings: Floats) -> Floats:
        return 1 - self._damage.compute_negative_probability(
            self._design.build_damage_terms(settings)
        )

    def sample_probe(
        self, rust_features: RustFeatures, bounds: ParameterBounds, rng: np.random.Generator
    ) -> PassParameters:
        """Sample fast parameters with an uncertain outcome, for a coupon patch."""
        candidates = bounds.interpolate_parameters(rng.random((1500, 5)))
        risks = self.predict_damage_probability(candidates)
        candidates = candidates[risks <= max(risks.min(), 10 ** rng.uniform(-2, -0.2))]
        probabilities = self.predict_clean_probability(rust_features, candidates)
        return PassParameters(
            *candidates[select_fastest(candidates, probabilities, rng.uniform(0.4, 0.9))].tolist()
        )

    def _build_tile_terms(self, rust_features: Floats, is_part: Mask) -> Floats:
        terms = self._design.build_rust_terms(rust_features)
        if self._has_part_terms:
            return np.column_stack([terms, is_part, is_part * terms[:, 1]])
        return terms


def select_fastest(settings: Floats, probabilities: Floats, confidence: float) -> int:
    """Return the index of the fastest row that reaches `confidence`, or else of the likeliest."""
    rates = settings[:, 3] * settings[:, 4] * (probabilities >= confidence)
    return int(np.argmax(probabilities * (rates == rates.max())))


class _DesignMatrix:
    """Builds the regressors: centred log parameters, hinge terms and rust features."""

    def __init__(self, settings: Floats, rust_features: Floats) -> None:
        logs = np.log(settings)
        low, high = logs.min(axis=0), logs.max(axis=0)
        self._centre = np.log((settings.min(axis=0) + settings.max(axis=0)) / 2)
        self._energy_knots = low[0] + (high[0] - low[0]) * np.array([0.55, 0.7])
        self._spacing_knots = low[4] + (high[4] - low[4]) * np.array([0.6, 0.75, 0.87])
        self._feature_range = rust_features.min(axis=0), rust_features.max(axis=0)
        self._median_features = np.median(rust_features, axis=0)

    def build_damage_terms(self, settings: Floats) -> Floats:
        return np.column_stack([np.ones(len(settings)), np.log(settings) - self._centre])

    def build_cleaning_terms(self, settings: Floats) -> Floats:
        logs = np.log(settings)
        energy_deficit, spacing_excess = (
            self._energy_knots - logs[:, :1],
            logs[:, 4:] - self._spacing_knots,
        )
        pulses_per_area = (logs - self._centre) @ np.array([[0], [1], [0], [-1], [-1]])
        hinges = np.maximum(np.hstack([energy_deficit, spacing_excess]), 0)
        return np.hstack([self.build_damage_terms(settings), pulses_per_area, hinges])

    def build_rust_terms(self, rust_features: Floats) -> Floats:
        clipped = np.clip(rust_features, *self._feature_range)
        log_fraction = np.log(np.maximum(clipped[:, :1], _MIN_FRACTION))
        return np.hstack([log_fraction, (clipped - self._median_features)[:, 1:]])


def _fit_damage(terms: Floats, tint: Floats, is_part: Mask) -> Posterior:
    """Fit the heat tint (n_rows, 2), without a single outlier, such as a stain under the rust.

    One outlier would inflate the noise, and rule out every effective energy. Two are both kept,
    as is any damage to the current part (`is_part`).
    """

    def fit_rows(is_used: Mask) -> Posterior:
        return _fit_log_odds(
            terms[is_used], tint[is_used], MAX_TINT_FRACTION, _DAMAGE_PRIOR, _MIN_DAMAGE_NOISE
        )

    posterior, is_tinted = fit_rows(np.ones(len(terms), bool)), tint[:, 0] > 0
    if posterior.noise <= _MIN_DAMAGE_NOISE or not is_tinted.any():
        return posterior
    index = int(np.argmin(np.where(is_tinted, posterior.compute_moments(terms)[0], np.inf)))
    reduced = fit_rows(np.arange(len(terms)) != index)
    risks = 1 - reduced.compute_negative_probability(terms)
    is_outlier = (
        not is_part[index]
        and risks[index] < _MAX_OUTLIER_PROBABILITY
        and np.sum(~is_tinted & (risks >= risks[index])) >= _MIN_CONTRADICTION_COUNT
    )
    return reduced if is_outlier else posterior


def _fit_log_odds(
    terms: Floats,
    fractions: Floats,
    limit: float,
    prior: Sequence[tuple[float, float]],
    noise: float,
) -> Posterior:
    """Regress the log odds of `fractions` (n_rows, 2: low and high), relative to `limit`."""
    low = np.where(fractions[:, 0] < _MIN_FRACTION, 0, fractions[:, 0])
    high = np.maximum(fractions[:, 1], _MIN_FRACTION)
    low, high = logit(np.minimum(low, 0.99)) - logit(limit), logit(high) - logit(limit)
    is_point_value = high - low < 0.2  # Widened below, for measurement error.
    means, stds = np.array(prior, float).T
    return fit_censored(
        terms, low - 0.1 * is_point_value, high + 0.1 * is_point_value, means, stds, noise
    )
