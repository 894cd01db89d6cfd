"""The default regressor: kernel ridge on log Ra, averaged over kernels and penalties.

Each candidate is weighted by its leave-one-specimen-out likelihood. With a few dozen specimens,
model averaging has less variance than selecting one candidate.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from burnish.dtypes import Floats
from burnish.learning.ridge import LINEAR, Basis, KernelRidge, RidgePath, solve_path
from burnish.learning.validation import Indices, encode_groups

GAMMAS = (LINEAR, 0.03, 0.1, 0.3)  # Per unit of mean squared distance between scaled rows.
MAX_LANDMARKS = 256
_PENALTY_RANGE = 1e-3, 10**0.5  # Per specimen.
_MIN_STD, _JITTER = 1e-3, 1e-6


@dataclass(frozen=True)
class RidgeFit:
    """A `model`, and each training row's Ra as predicted without its specimen.

    Row k of `fold_weights` and `fold_intercepts` is the model without specimen number k.
    """

    model: KernelRidge
    out_of_fold_um: Floats
    fold_weights: Floats
    fold_intercepts: Floats

    def predict_out_of_fold(self, rows: Floats, specimen_numbers: Indices) -> Floats:
        """Return the Ra of any `rows`, each from the model that was fitted without its specimen."""
        design = np.hstack(self.model.basis.compute_designs(rows, GAMMAS))
        log_ra = np.vecdot(design, self.fold_weights[specimen_numbers])
        return np.asarray(np.exp(log_ra + self.fold_intercepts[specimen_numbers]))


def fit_ridge(
    rows: Floats,
    ra_um: Floats,
    specimens: ArrayLike,
    feature_weights: Floats | None = None,
    *,
    images_per_specimen: float = 1,
    landmark_count: int = MAX_LANDMARKS,
) -> RidgeFit:
    """Fit log Ra to `rows`, of shape (rows, features). `feature_weights` weights the features."""
    group_indices, log_ra = encode_groups(specimens), np.log(ra_um)
    sizes = np.bincount(group_indices)
    basis = Basis.fit(rows, landmark_count, _MIN_STD, feature_weights)
    designs = basis.compute_designs(rows, GAMMAS)

    # Further images of a specimen may be independent evidence, which needs a lower penalty.
    base_penalties = np.geomspace(_PENALTY_RANGE[0] / images_per_specimen, _PENALTY_RANGE[1], 8)

    def solve_kernel(design: Floats, gamma: float) -> RidgePath:
        # A Gaussian has 2 gamma times the linear kernel's slope, so one range of penalties fits.
        penalties = base_penalties * sizes.mean() * (2 * gamma or 1)
        root = basis.compute_inverse_root(gamma, _JITTER)
        return solve_path(design, root, log_ra[:, None], group_indices, penalties, centred=True)

    paths = list(map(solve_kernel, designs, GAMMAS, strict=True))
    residuals = np.array([path.residuals[..., 0] for path in paths])  # Kernel, penalty, row.
    loss = residuals**2 @ (1 / sizes[group_indices]) + 1e-12
    model_weights = (loss.min() / loss) ** (len(sizes) / 2)
    model_weights /= model_weights.sum()
    weights = np.hstack([model_weights[k] @ path.weights[..., 0] for k, path in enumerate(paths)])
    means = np.hstack([design.mean(axis=0) for design in designs])
    intercept = log_ra.mean() - means @ weights
    mean_residuals = np.tensordot(model_weights, residuals)
    fold_weights = weights - np.hstack(
        [
            _compute_downdates(*arguments, group_indices)
            for arguments in zip(designs, paths, model_weights, strict=True)
        ]
    )
    fold_means = log_ra.mean() - np.bincount(group_indices, mean_residuals) / len(rows)
    return RidgeFit(
        KernelRidge(basis, GAMMAS, weights[:, None], intercept, exponential=True),
        np.exp(log_ra - mean_residuals),
        fold_weights,
        fold_means - fold_weights @ means,
    )


def _compute_downdates(
    design: Floats, path: RidgePath, model_weights: Floats, group_indices: Indices
) -> Floats:
    """Return the amount by which each specimen's removal lowers one kernel's averaged weights."""
    shape = group_indices.max() + 1, len(design)
    centred, row_indices = design - design.mean(axis=0), np.arange(len(design))
    total = np.zeros((shape[0], design.shape[1]))
    for model_weight, residuals, eigenvalues in zip(
        model_weights, path.residuals, path.eigenvalues, strict=True
    ):
        gradients = csr_array((residuals[:, 0], (group_indices, row_indices)), shape) @ centred
        total += model_weight * (gradients @ path.axes) / eigenvalues
    return total @ path.axes.T
