"""Bayesian linear regression on interval-censored outcomes.

Grades, binary outcomes and values below a detection limit are all censored. The posterior comes
from expectation propagation, which uses one-sided evidence that a Laplace approximation ignores.
Its cavity distributions are leave-one-out predictions, so they also select the noise level.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtr

from burnish.dtypes import Floats

_ITERATION_COUNT = 25
_DAMPING = 0.4
_MAX_BOUND = 1e4


@dataclass(frozen=True)
class Posterior:
    weights: Floats
    covariance: Floats
    noise: float

    def compute_moments(self, terms: Floats) -> tuple[Floats, Floats]:
        return terms @ self.weights, np.einsum("ij,ij->i", terms @ self.covariance, terms)

    def compute_negative_probability(self, terms: Floats) -> Floats:
        """Return P(outcome < 0) for each row of `terms`, under the posterior predictive."""
        mean, variance = self.compute_moments(terms)
        return np.asarray(ndtr(-mean / np.sqrt(variance + self.noise**2)))


def fit_censored(
    terms: Floats,
    low: Floats,
    high: Floats,
    prior_means: Floats,
    prior_stds: Floats,
    min_noise: float,
) -> Posterior:
    """Fit the weights of `terms`, of shape (n_rows, n_terms), under an independent normal prior.

    Outcome i lies between `low[i]` and `high[i]`, either of which may be infinite. The noise
    standard deviation is selected from a grid that starts at `min_noise`.
    """
    low, high = np.maximum(low, -_MAX_BOUND), np.minimum(high, _MAX_BOUND)
    noises = min_noise * 1.25 ** np.arange(8)[:, None]
    # The natural parameters of each outcome's Gaussian site approximation.
    site_precision, site_shift = np.zeros((2, len(terms)))
    posterior = Posterior(prior_means, np.diag(prior_stds**2), min_noise)
    for _ in range(_ITERATION_COUNT):
        mean, variance = posterior.compute_moments(terms)
        cavity_variance = 1 / (1 / variance - site_precision)
        cavity_mean = cavity_variance * (mean / variance - site_shift)

        widths = np.sqrt(cavity_variance + noises**2)
        log_masses = _compute_log_mass((low - cavity_mean) / widths, (high - cavity_mean) / widths)
        best = int(log_masses.sum(axis=1).argmax())
        width = widths[best]
        z_low, z_high = (low - cavity_mean) / width, (high - cavity_mean) / width
        density_low, density_high = (
            np.exp(-(z**2) / 2 - log_masses[best]) / np.sqrt(2 * np.pi) for z in (z_low, z_high)
        )
        slope = (density_low - density_high) / width
        curvature = (
            np.clip(
                z_high * density_high - z_low * density_low + (density_low - density_high) ** 2,
                0,
                1,
            )
            / width**2
        )
        site_precision += _DAMPING * (
            curvature / (1 - cavity_variance * curvature) - site_precision
        )
        site_shift += _DAMPING * (
            (slope + cavity_mean * curvature) / (1 - cavity_variance * curvature) - site_shift
        )

        information = np.diag(prior_stds**-2) + (terms.T * site_precision) @ terms
        covariance = np.asarray(np.linalg.inv(information), np.float64)
        weights = covariance @ (prior_means / prior_stds**2 + terms.T @ site_shift)
        posterior = Posterior(weights, covariance, float(noises[best, 0]))
    return posterior


def _compute_log_mass(z_low: Floats, z_high: Floats) -> Floats:
    """Return log(Phi(z_high) - Phi(z_low)), evaluated in the numerically stable tail."""
    flip = z_low + z_high > 0
    log_upper, log_lower = (
        log_ndtr(np.where(flip, -z_low, z_high)),
        log_ndtr(np.where(flip, -z_high, z_low)),
    )
    return np.asarray(log_upper + np.log1p(-np.exp(log_lower - log_upper)))
