"""The default Ra method: kernel ridge, with network features only if they reduce the error."""

import numpy as np

from burnish.dtypes import Floats
from burnish.learning.validation import encode_groups
from burnish.roughness.examples import RoughnessDataset
from burnish.roughness.methods import FAST_FEATURES, FitOptions, FittedRegressor
from burnish.roughness.ridge import MAX_LANDMARKS, fit_ridge
from burnish.texture.recipe import NETWORK_GROUPS, Group, get_group

GROUPS: tuple[Group, ...] = (*FAST_FEATURES, "stages")
LEARNS_FROM_VIEWS = True

# Each image's augmented views are scaled about their mean by this gain. They share one label, so
# the regressor becomes invariant to exposure, focus and rotation.
AUGMENTATION_GAIN = 3
# The same for set-up changes. Where Ra shows mainly as contrast, invariance to gamma discards
# the signal, so the gain is selected by validation.
_SETUP_GAINS = (1, 2.5)
# The network doubles the time per frame, so it must reduce the error by this many standard errors.
_MIN_Z_SCORE = 2


def fit(options: FitOptions, examples: RoughnessDataset) -> FittedRegressor:
    """Fit Ra to `inputs`. Unless `verified`, the training rows include set-up changes."""
    inputs, verified = options.inputs, options.verified
    is_network_feature = np.array([get_group(name) in NETWORK_GROUPS for name in inputs])
    ra_um, specimens = examples.ra_um[:, None], encode_groups(examples.specimens)
    # The unverified mode fits several candidates, whose error a larger basis does not reduce.
    landmark_count = MAX_LANDMARKS if verified else min(max(len(examples), 128), MAX_LANDMARKS)

    def fit_candidate(feature_weights: Floats, setup_gain: float) -> FittedRegressor:
        names = [inputs[column] for column in np.flatnonzero(feature_weights)]
        views = _scale_deviations(examples.views.get_columns(names), AUGMENTATION_GAIN)
        if not verified:
            originals = examples.originals.get_columns(names)[:, None]
            changes = examples.setup_views.get_columns(names) - originals
            views = np.hstack([views, originals + setup_gain * changes])
        view_count = views.shape[1]
        ridge = fit_ridge(
            np.concatenate(views),
            ra_um.repeat(view_count),
            specimens.repeat(view_count),
            feature_weights[feature_weights > 0],
            images_per_specimen=len(examples) / examples.specimen_count,
            landmark_count=landmark_count,
        )
        if verified:
            out_of_fold_log_ra = np.log(ridge.out_of_fold_um).reshape(-1, view_count)
            out_of_fold_um = np.exp(_scale_deviations(out_of_fold_log_ra, 1 / AUGMENTATION_GAIN))
        else:
            conditions = examples.generate_conditions(names)
            out_of_fold_um = np.column_stack(
                [ridge.predict_out_of_fold(rows, specimens) for rows in conditions]
            )
        return FittedRegressor(names, ridge.model.predict, ridge.model.build_graph, out_of_fold_um)

    def compute_loss(candidate: FittedRegressor) -> float:
        """The mean squared error in the worst condition, which sets the interval's width."""
        return float(np.mean(np.log(candidate.out_of_fold_um / ra_um) ** 2, axis=0).max())

    mixed = is_network_feature.any() and not is_network_feature.all()
    feature_weights = (
        ~is_network_feature / (~is_network_feature).sum()
        if mixed
        else np.full(len(inputs), 1 / len(inputs))
    )
    candidates = {
        gain: fit_candidate(feature_weights, gain) for gain in ((0,) if verified else _SETUP_GAINS)
    }
    setup_gain, baseline = min(candidates.items(), key=lambda item: compute_loss(item[1]))
    if not mixed:
        return baseline
    # Hundreds of channels would dominate the other features, so weight the two groups equally.
    combined = fit_candidate(
        (is_network_feature / is_network_feature.sum() + feature_weights) / 2, setup_gain
    )
    error_reduction = np.abs(np.log(baseline.out_of_fold_um / ra_um)) - np.abs(
        np.log(combined.out_of_fold_um / ra_um)
    )
    by_specimen = np.bincount(specimens, error_reduction.mean(axis=1)) / np.bincount(specimens)
    standard_error = by_specimen.std(ddof=1) / np.sqrt(len(by_specimen))
    return combined if by_specimen.mean() > _MIN_Z_SCORE * standard_error else baseline


def _scale_deviations(views: Floats, factor: float) -> Floats:
    centres = views.mean(axis=1, keepdims=True)
    return np.asarray(centres + factor * (views - centres))
