"""Refuses set-up changes that an interval does not cover."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from burnish.dtypes import Floats
from burnish.learning.table import to_row
from burnish.learning.validation import Indices, make_grouped_folds, predict_out_of_fold
from burnish.reasons import Reason, ReasonCode
from burnish.texture.ood_detectors import LinearDiscriminant
from burnish.texture.setup_augmentation import QUANTITIES

if TYPE_CHECKING:
    from burnish.roughness.examples import RoughnessDataset

# The discriminants learn each change at this multiple of its training strength.
_GAIN = 3
# Training strengths of sharpening vary, and the strongest are the least covered.
_SHARPENING_QUANTILE = 0.85


class SetupGuard(BaseModel):
    """Linear discriminants on the features `inputs`, whose limits the training changes reach.

    `tone` (gamma and contrast, each both ways) and `border` read only the `multiscale` inputs.
    """

    model_config = ConfigDict(frozen=True)

    inputs: list[str]
    vignetting: LinearDiscriminant
    sharpening: LinearDiscriminant
    tone: list[LinearDiscriminant]
    border: LinearDiscriminant

    @classmethod
    def fit(cls, examples: RoughnessDataset, model_inputs: list[str]) -> Self:
        """Fit to the fast features that a model with `model_inputs` computes anyway."""
        inputs = examples.views.find_names("multiscale.")
        pair_names = examples.views.find_names("pairs.", "sparse_pairs.")
        inputs += [name for name in pair_names if name in model_inputs]
        views, changed = (
            examples.views.get_columns(inputs),
            examples.setup_views.get_columns(inputs),
        )

        def fit_discriminant(quantity: str, quantile: float) -> LinearDiscriminant:
            index, originals = QUANTITIES.index(quantity), views[:, 0]
            accepted_rows = np.concatenate([*views, *np.delete(changed, index, axis=1)])
            discriminant = LinearDiscriminant.fit(
                accepted_rows, originals + _GAIN * (changed[:, index] - originals)
            )
            covered = np.quantile(changed[:, index] @ discriminant.weights, quantile)
            return LinearDiscriminant(
                weights=discriminant.weights,
                limit=max(covered, (accepted_rows @ discriminant.weights).max()),
            )

        *tone, border = _fit_multiscale_discriminants(examples)
        return cls(
            inputs=inputs,
            vignetting=fit_discriminant("vignetting", 1),
            sharpening=fit_discriminant("sharpening", _SHARPENING_QUANTILE),
            tone=tone,
            border=border,
        )

    def find_refusal(self, features: Mapping[str, float], *, verified: bool) -> Reason | None:
        """A `verified` set-up excludes every change but the border, which depends on the part."""
        row = to_row(features, self.inputs)
        multiscale_row = row[: len(self.border.weights)]
        if self.border.is_rejected(multiscale_row):
            return Reason(
                ReasonCode.OUT_OF_DISTRIBUTION,
                "Part of the image has much less texture than the rest. Fill the frame with "
                "the surface, and do not pad the image.",
            )
        if verified:
            return None
        if self.vignetting.is_rejected(row):
            return Reason(
                ReasonCode.UNEVEN_ILLUMINATION,
                "The illumination is much less even than in the training images. "
                "Check the lamp and the lens for shading, or retrain under this set-up.",
            )
        if self.sharpening.is_rejected(row):
            return Reason(
                ReasonCode.SHARPENED,
                "The image is sharpened much more than the training images. "
                "Switch off the camera's sharpening, or retrain under this set-up.",
            )
        if any(discriminant.is_rejected(multiscale_row) for discriminant in self.tone):
            return Reason(
                ReasonCode.OUT_OF_DISTRIBUTION,
                "The tone curve or the contrast is unlike that of the training images. Check the "
                "camera's gamma, contrast and sharpening, and the lens for haze. If they are "
                "unchanged, gauge parts like this one and retrain.",
            )
        return None


def _fit_multiscale_discriminants(examples: RoughnessDataset) -> list[LinearDiscriminant]:
    """Return one for each direction of gamma, then one for each of the rejected views."""
    names = examples.views.find_names("multiscale.")
    views, changed = examples.views.get_columns(names), examples.setup_views.get_columns(names)
    originals, accepted = views[:, :1], np.hstack([views, changed])
    gamma: Floats = originals + _GAIN * (changed[:, np.equal(QUANTITIES, "gamma")] - originals)
    rejected = np.hstack([gamma, examples.rejected_views.get_columns(names)])
    return [
        _fit_validated_discriminant(accepted, rows, examples) for rows in rejected.swapaxes(0, 1)
    ]


def _fit_validated_discriminant(
    accepted: Floats, rejected: Floats, examples: RoughnessDataset
) -> LinearDiscriminant:
    """Fit a discriminant whose limit also admits held-out specimens under the training set-up.

    `accepted` has shape (images, views, features), and ends with the views of `augment_setup`.
    `rejected` has shape (images, features).
    """

    def fit_rows(indices: Indices) -> tuple[LinearDiscriminant, float]:
        rows = np.concatenate(accepted[indices])
        # Repeated, so that the two classes have similar weight.
        discriminant = LinearDiscriminant.fit(
            rows, rejected[indices].repeat(len(QUANTITIES), axis=0)
        )
        return discriminant, float(rows.mean(axis=0) @ discriminant.weights)

    def score_fold(training: Indices, held_out: Indices) -> Floats:
        discriminant, mean_score = fit_rows(training)
        return np.asarray(
            accepted[held_out, : -len(QUANTITIES)] @ discriminant.weights - mean_score
        )

    scores = predict_out_of_fold(score_fold, make_grouped_folds(examples.specimens, 5))
    discriminant, mean_score = fit_rows(np.arange(len(accepted)))
    return LinearDiscriminant(
        weights=discriminant.weights, limit=max(discriminant.limit, mean_score + scores.max())
    )
