import numpy as np
from scipy.special import ndtr

from burnish.cleaning.censored_regression import fit_censored


def test_censored_regression_matches_grid_posterior():
    random = np.random.default_rng(0)
    terms = np.column_stack([np.ones(30), random.normal(size=30)])
    steps = np.floor((terms @ (0.5, 3) + random.normal(size=30)) / 2).clip(-2, 1) * 2
    low, high = np.where(steps == -4, -np.inf, steps), np.where(steps == 2, np.inf, steps + 2)
    fit = fit_censored(terms, low, high, np.zeros(2), np.full(2, 5.0), min_noise=1)

    grid = np.dstack(np.meshgrid(np.linspace(-2, 3, 150), np.linspace(0, 7, 150))).reshape(-1, 2)
    means = grid @ terms.T
    mass = np.prod(ndtr((high - means) / fit.noise) - ndtr((low - means) / fit.noise), axis=1)
    mass *= np.exp(-(grid**2).sum(axis=1) / 50)
    np.testing.assert_allclose(fit.weights, np.average(grid, axis=0, weights=mass), atol=0.02)
    np.testing.assert_allclose(fit.covariance, np.cov(grid.T, aweights=mass), atol=0.01)
