"""Sparse Gaussian process regression with a linear plus Matern 5/2 kernel."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import cho_solve, cholesky, lapack
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from burnish.dtypes import Floats
from burnish.spray.repeats import Repeats

OFFSET = 1.0  # The variance of the unknown mean.
_JITTER = 1e-8
_PIVOT_TOLERANCE = 0.01  # Relative to the noise variance.
_BATCH_SIZE = 250  # Rows per batch, so that the kernel matrix fits in the CPU cache.


@dataclass(frozen=True)
class Prior:
    """The kernel (a constant, a trend, and a Matern 5/2 surface) and the noise, as variances."""

    trend: float
    surface: float
    misfit: float  # Between-setting noise, common to all repeats of a setting.
    scatter: float  # Within-setting noise, independent for each repeat.
    lengths: Floats
    log_evidence: float

    def compute_kernel(self, first: Floats, second: Floats) -> Floats:
        smooth, _ = _compute_matern(first / self.lengths, second / self.lengths)
        smooth *= self.surface
        smooth += (self.trend * first) @ second.T
        return np.add(smooth, OFFSET, out=smooth)

    def compute_variance(self, rows: Floats) -> Floats:
        return np.asarray(OFFSET + self.trend * (rows**2).sum(axis=1) + self.surface)

    @property
    def noise(self) -> float:
        return self.misfit + self.scatter


class GaussianProcess(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A Gaussian process for inputs in [-1, 1] and a standardised target.

    Hyperparameters and the variance use at most `anchors` settings as inducing points. The mean is
    cheaper to evaluate, and uses up to `mean_anchors`. Other settings are projected onto the
    inducing points, so fitting time is linear in the row count.
    """

    def __init__(self, anchors: int = 300, mean_anchors: int = 1000, random_state: int = 0) -> None:
        self.anchors = anchors
        self.mean_anchors = mean_anchors
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        repeats = Repeats.from_rows(X, y[:, None])
        subset = repeats.sample_settings(self.anchors, self.random_state)
        self.prior_ = optimise_prior(subset)
        self.variance_anchors_ = self.mean_anchors_ = subset.settings
        whiten, root, self.weights_ = _compute_posterior(self.prior_, repeats, subset.settings)
        self.explained_ = whiten.T @ (whiten - cho_solve((root, True), whiten))
        if len(repeats.counts) > self.anchors:
            mean_subset = repeats.sample_settings(self.mean_anchors, self.random_state)
            self.mean_anchors_ = _select_inducing_points(self.prior_, mean_subset)
            *_, self.weights_ = _compute_posterior(self.prior_, repeats, self.mean_anchors_)
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        cross_covariances = (
            self.prior_.compute_kernel(X[batch], self.mean_anchors_) for batch in _split_batches(X)
        )
        return np.concatenate(
            [cross_covariance @ self.weights_ for cross_covariance in cross_covariances]
        )

    def predict_variance(self, rows: Floats) -> Floats:
        """Return the predictive variance of one new reading at each row, including the noise."""
        cross_covariance = self.prior_.compute_kernel(rows, self.variance_anchors_)
        explained = ((cross_covariance @ self.explained_) * cross_covariance).sum(axis=1)
        posterior_variance: Floats = np.maximum(self.prior_.compute_variance(rows) - explained, 0)
        return posterior_variance + self.prior_.noise

    def predict_covariance(self, rows: Floats) -> Floats:
        """Return the posterior covariance of the latent function at `rows`, without the noise."""
        cross_covariance = self.prior_.compute_kernel(rows, self.variance_anchors_)
        return np.asarray(
            self.prior_.compute_kernel(rows, rows)
            - cross_covariance @ self.explained_ @ cross_covariance.T
        )


class LinkedProcess(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A Gaussian process with one extra input: the fitted `lead`'s prediction of another target.

    Targets often have common causes: a thicker film levels better. The lead has less noise, so it
    identifies the relevant input direction from fewer trials.
    """

    def __init__(self, lead: GaussianProcess) -> None:
        self.lead = lead

    def fit(self, X: Floats, y: Floats) -> Self:
        lead_prediction = self.lead.predict(X)
        self.gain_ = 2 / (float(np.ptp(lead_prediction)) or 1.0)
        self.follower_ = GaussianProcess().fit(
            np.column_stack([X, self.gain_ * lead_prediction]), y
        )
        return self

    def predict(self, X: Floats) -> Floats:
        return self.follower_.predict(np.column_stack([X, self.gain_ * self.lead.predict(X)]))


def optimise_prior(repeats: Repeats) -> Prior:
    """Return the MAP hyperparameters. Weak hyperpriors regularise small tables."""
    input_count = repeats.settings.shape[1]
    hyperprior_mean = np.log(
        [1 / input_count, 0.5, 0.01, 0.05, *[np.sqrt(input_count)] * input_count]
    )
    hyperprior_std = np.array([2, 2, 3, 3, *[1.0] * input_count])

    def compute_loss(logs: Floats) -> tuple[float, Floats]:
        loss, gradient = compute_evidence_loss(logs, repeats)
        z_scores = (logs - hyperprior_mean) / hyperprior_std
        return loss + z_scores @ z_scores / 2, gradient + z_scores / hyperprior_std

    bounds = [(-13.0, 7.0)] * 4 + [(-3.0, 6.0)] * input_count
    options = {"maxiter": 60, "ftol": 1e-5}
    optimum = minimize(
        compute_loss, hyperprior_mean, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    trend, surface, misfit, scatter = np.exp(optimum.x[:4]).tolist()
    return Prior(trend, surface, misfit, scatter, np.exp(optimum.x[4:]), -float(optimum.fun))


def compute_evidence_loss(logs: Floats, repeats: Repeats) -> tuple[float, Floats]:
    """Return the negative log evidence and its gradient, at the logs of `Prior`'s fields."""
    rows, means, counts = repeats.settings, repeats.means[:, 0], repeats.counts
    degrees_of_freedom, squares = counts.sum() - len(counts), repeats.scatter.sum()
    trend, surface, misfit, scatter = np.exp(logs[:4])
    scaled, products = rows / np.exp(logs[4:]), rows @ rows.T
    correlation, derivative = _compute_matern(scaled, scaled)
    covariance = OFFSET + trend * products + surface * correlation
    covariance.flat[:: len(rows) + 1] += misfit + scatter / counts
    root = cholesky(covariance, lower=True, check_finite=False)
    alpha = cho_solve((root, True), means, check_finite=False)
    inverse = lapack.dpotri(root, lower=True)[0]
    slope = inverse + np.tril(inverse, -1).T - np.outer(alpha, alpha)
    length_terms = surface * slope * derivative
    gradient = [
        trend * np.vdot(slope, products),
        surface * np.vdot(slope, correlation),
        misfit * slope.trace(),
        scatter * (slope.diagonal() / counts).sum() + degrees_of_freedom - squares / scatter,
        *2
        * (length_terms.sum(axis=1) @ scaled**2 - (scaled * (length_terms @ scaled)).sum(axis=0)),
    ]
    between_settings = means @ alpha + 2 * np.log(root.diagonal()).sum()
    return (between_settings + degrees_of_freedom * logs[3] + squares / scatter) / 2, np.array(
        gradient
    ) / 2


def _select_inducing_points(prior: Prior, repeats: Repeats) -> Floats:
    """Select inducing points by pivoted Cholesky, until the residual is well below the noise."""
    rows, noise = repeats.settings, prior.misfit + prior.scatter / repeats.counts.mean()
    _, order, rank, _ = lapack.dpstrf(
        prior.compute_kernel(rows, rows), tol=_PIVOT_TOLERANCE * noise
    )
    return np.asarray(rows[order[:rank] - 1])


def _compute_posterior(
    prior: Prior, repeats: Repeats, anchors: Floats
) -> tuple[Floats, Floats, Floats]:
    """Compute the posterior through `anchors`. It is exact if every setting is an anchor.

    Returns the whitening matrix at the anchors, the Cholesky factor of the whitened posterior
    precision, and the mean's weights. Products use numpy, because SciPy's hold the GIL.
    """
    anchor_covariance = prior.compute_kernel(anchors, anchors)
    root = np.linalg.cholesky(
        anchor_covariance + _JITTER * anchor_covariance.max() * np.eye(len(anchors))
    )
    whiten = lapack.dtrtri(root, lower=True)[0]
    precision, moments = np.eye(len(anchors)), np.zeros(len(anchors))
    for batch in _split_batches(repeats.settings, 2 * _BATCH_SIZE):
        rows = repeats.settings[batch]
        basis = prior.compute_kernel(anchors, rows)
        for band in reversed(
            _split_batches(anchors, _BATCH_SIZE // 2)
        ):  # Skips the triangle of zeros.
            basis[band] = whiten[band, : band.stop] @ basis[: band.stop]
        unexplained = np.maximum(
            prior.compute_variance(rows) - np.einsum("ij,ij->j", basis, basis), 0
        )
        noise = np.sqrt(prior.misfit + prior.scatter / repeats.counts[batch] + unexplained)
        basis /= noise
        precision += basis @ basis.T
        moments += basis @ (repeats.means[batch, 0] / noise)
    root = np.linalg.cholesky(precision)
    return whiten, np.asarray(root, float), whiten.T @ cho_solve((root, True), moments)


def _compute_matern(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Return the correlation, and -2 times its derivative with respect to squared distance."""
    distance = cdist(np.sqrt(5) * first, np.sqrt(5) * second)
    derivative = np.exp(-distance)
    correlation = (
        distance * derivative
    )  # In place from here: this dominates the time on large tables.
    derivative += correlation
    correlation *= distance
    correlation /= 3
    correlation += derivative
    derivative *= 5 / 3
    return correlation, derivative


def _split_batches(rows: Floats, size: int = _BATCH_SIZE) -> list[slice]:
    return [slice(start, start + size) for start in range(0, len(rows), size)]
