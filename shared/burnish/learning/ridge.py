"""Kernel ridge regression, with closed-form leave-one-group-out residuals.

The Nyström approximation, on a random sample of landmark rows, keeps the time and the model size
linear in the number of rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from burnish.dtypes import Floats
from burnish.learning.distances import compute_squared_distances
from burnish.learning.onnx_builder import GraphBuilder
from burnish.learning.validation import Indices

LINEAR = 0.0  # The gamma that denotes the linear kernel, the limit of a wide RBF kernel.


@dataclass(frozen=True)
class Basis:
    """A standardisation, and an RBF kernel, exp(-gamma distance²), around each landmark."""

    mean: Floats
    scale: Floats
    landmarks: Floats

    @classmethod
    def fit(
        cls,
        rows: Floats,
        landmark_count: int,
        min_std: float,
        feature_weights: Floats | None = None,
    ) -> Self:
        """Sample landmarks from `rows`, of shape (n_samples, n_features).

        `feature_weights` is each column's weight in a squared distance, by default equal.
        """
        weights = np.sqrt(1 / rows.shape[1] if feature_weights is None else feature_weights)
        mean, scale = rows.mean(axis=0), np.maximum(rows.std(axis=0), min_std) / weights
        landmark_indices = np.random.default_rng(0).permutation(len(rows))[:landmark_count]
        return cls(mean, scale, (rows[landmark_indices] - mean) / scale)

    def compute_designs(self, rows: Floats, gammas: Sequence[float]) -> list[Floats]:
        """Return the design matrix of `rows` for each of `gammas`."""
        scaled = (rows - self.mean) / self.scale
        squares = compute_squared_distances(scaled, self.landmarks)
        return [scaled if gamma == LINEAR else np.exp(-gamma * squares) for gamma in gammas]

    def compute_inverse_root(self, gamma: float, jitter: float) -> Floats:
        """Return the map under which linear ridge on the design matrix equals kernel ridge.

        `jitter` is added to the kernel's diagonal, since near-duplicate landmarks make it singular.
        """
        if gamma == LINEAR:
            return np.eye(len(self.mean))
        kernel = np.exp(-gamma * compute_squared_distances(self.landmarks, self.landmarks))
        return np.linalg.inv(np.linalg.cholesky(kernel + jitter * np.eye(len(kernel)))).T


@dataclass(frozen=True)
class KernelRidge:
    """`weights` has shape (columns of the concatenated design matrices, n_targets)."""

    basis: Basis
    gammas: Sequence[float]
    weights: Floats
    intercept: float = 0.0
    exponential: bool = False  # For targets that were fitted as logarithms.

    def predict(self, rows: Floats) -> Floats:
        predictions = (
            np.hstack(self.basis.compute_designs(rows, self.gammas)) @ self.weights + self.intercept
        )
        return np.asarray(np.exp(predictions) if self.exponential else predictions)

    def build_graph(self, rows: Floats) -> bytes:
        """Return `predict` as an ONNX graph, verified on `rows`."""
        graph, landmarks = GraphBuilder(), self.basis.landmarks
        scaled = graph.Div(graph.Sub(graph.rows, self.basis.mean), self.basis.scale)
        squared_norms, cross_products = (
            graph.ReduceSumSquare(scaled, [1]),
            graph.MatMul(scaled, -2 * landmarks.T),
        )
        squares = graph.Add(graph.Add(squared_norms, cross_products), (landmarks**2).sum(axis=1))
        designs = (
            scaled if g == LINEAR else graph.Exp(graph.Mul(squares, -g)) for g in self.gammas
        )
        weighted = graph.MatMul(graph.Concat(*designs, axis=1), self.weights)
        predictions = graph.Add(weighted, self.intercept)
        result = graph.Exp(predictions) if self.exponential else predictions
        return graph.build_graph(result, rows, self.predict(rows))


@dataclass(frozen=True)
class RidgePath:
    """Ridge solutions for several penalties, which index the first axis of the first three.

    `residuals` are those with the row's group left out. The inverse of the penalised Gram matrix
    is `axes @ diag(1 / eigenvalues) @ axes.T`.
    """

    weights: Floats
    residuals: Floats
    eigenvalues: Floats
    axes: Floats


def solve_path(
    design: Floats,
    root: Floats,
    targets: Floats,
    groups: Indices,
    penalties: ArrayLike,
    *,
    centred: bool = False,
) -> RidgePath:
    """Return the ridge weights and the leave-one-group-out residuals for each penalty.

    Parameters
    ----------
    design : array of shape (n_samples, n_columns)
    root : array of shape (n_columns, n_columns)
        From `Basis.compute_inverse_root`.
    targets : array of shape (n_samples, n_targets)
    groups : integer array of shape (n_samples,)
    penalties : float or array of shape (n_penalties,)
    centred : bool, default False
        Fit an unpenalised intercept, which the caller recovers from the means.
    """
    if centred:
        design, targets = design - design.mean(axis=0), targets - targets.mean(axis=0)
    gram_eigenvalues, axes = np.linalg.eigh(root.T @ (design.T @ design) @ root)
    axes = root @ axes
    projected = design @ axes
    eigenvalues = np.maximum(gram_eigenvalues, 0) + np.reshape(penalties, (-1, 1))
    weights = projected.T @ targets / eigenvalues[..., None]
    residuals = targets - projected @ weights
    if centred:
        projected = np.column_stack([projected, np.ones(len(projected))])
        eigenvalues = np.column_stack([eigenvalues, np.full(len(eigenvalues), len(projected))])
    for members in _iter_groups_by_size(groups):
        residuals[:, members] = _compute_leave_out_residuals(
            projected[members], eigenvalues, residuals[:, members]
        )
    return RidgePath(axes @ weights, residuals, eigenvalues[:, : axes.shape[1]], axes)


def _compute_leave_out_residuals(
    group_designs: Floats, eigenvalues: Floats, residuals: Floats
) -> list[Floats]:
    """Apply the Woodbury identity over a group's rows or over the axes, whichever are fewer.

    `group_designs` has shape (groups, rows, axes). The first axis of the others is the penalty.
    """
    transposed, (size, axis_count) = group_designs.swapaxes(1, 2), group_designs.shape[1:]
    pairs = zip(eigenvalues, residuals, strict=True)
    if size <= axis_count:
        return [
            np.linalg.solve(
                np.eye(size) - group_designs / penalty_eigenvalues @ transposed, residual
            )
            for penalty_eigenvalues, residual in pairs
        ]
    gram = transposed @ group_designs
    return [
        residual
        + group_designs
        @ np.linalg.solve(np.diag(penalty_eigenvalues) - gram, transposed @ residual)
        for penalty_eigenvalues, residual in pairs
    ]


def _iter_groups_by_size(groups: Indices) -> Iterator[Indices]:
    """Yield row indices of shape (groups, size), so that equal sizes are solved in one batch."""
    order = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)[groups[order]]
    for size in np.unique(sizes):
        yield order[sizes == size].reshape(-1, size)
