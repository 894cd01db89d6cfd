"""Out-of-distribution and image quality checks, which refuse an image before inference.

Every limit is fitted to the training images, because normal glare in a micrograph would be
over-exposure at another station. The checks read the `multiscale` features, not the pixels.
"""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from burnish.dtypes import Floats
from burnish.learning.table import to_row
from burnish.learning.validation import make_grouped_folds, predict_out_of_fold
from burnish.reasons import Reason, ReasonCode
from burnish.texture.image_augmentation import REJECTED_ZOOMS
from burnish.texture.ood_detectors import (
    LinearDiscriminant,
    MagnificationEstimator,
    MahalanobisModel,
)

if TYPE_CHECKING:
    from burnish.texture.dataset import ImageDataset

Features = Mapping[str, float]

# Tolerances beyond the range of the training images.
_BRIGHTNESS_RATIO = 1.18
_WHITE_FRACTION_MARGIN = 0.08
_CONTRAST_RATIO = 3
_SHARPNESS_RATIO = 1.35
_DISTANCE_RATIO = 1.5

# Refusals of a usable image of a new surface, which retraining on such parts would resolve.
RETRAINABLE_CODES = frozenset(
    {ReasonCode.OUT_OF_DISTRIBUTION, ReasonCode.OUT_OF_RANGE, ReasonCode.SCALE_MISMATCH}
)


class InputValidator(BaseModel):
    """The limits within which an image matches the training set. Stored in the model card."""

    model_config = ConfigDict(frozen=True)

    long_side_px: tuple[int, int]
    short_side_px: tuple[int, int]
    brightness: tuple[float, float]
    most_white_share: float
    least_contrast: float
    least_sharpness: tuple[float, float]
    names: list[str]
    cloud: MahalanobisModel
    farthest: float
    blur: LinearDiscriminant
    zoom: MagnificationEstimator

    @classmethod
    def fit(cls, dataset: ImageDataset) -> Self:
        """Fit limits that accept the augmented views of `dataset` and reject its degraded ones."""
        names, specimens = dataset.views.find_names("multiscale."), dataset.specimens
        accepted, degraded = (
            dataset.views.get_columns(names),
            dataset.degraded_views.get_columns(names),
        )
        rows, columns = np.concatenate(accepted), dataset.views.to_dict()
        short, long = np.sort(_get_sides(columns), axis=0)
        brightness = columns["picture.brightness"]
        out_of_fold_distances = predict_out_of_fold(
            lambda train, test: MahalanobisModel.fit(rows[train]).compute_distances(rows[test]),
            make_grouped_folds(np.repeat(specimens, accepted.shape[1]), 10),
        )
        return cls(
            long_side_px=(long.min(), long.max()),
            short_side_px=(short.min(), short.max()),
            brightness=(brightness.min(), brightness.max()),
            most_white_share=columns["picture.white_share"].max(),
            least_contrast=_compute_contrast(columns).min(),
            least_sharpness=_compute_sharpness(columns).min(axis=(1, 2)).tolist(),
            names=names,
            cloud=MahalanobisModel.fit(rows),
            # A quantile, so that one outlier in the training set does not raise the limit.
            farthest=_DISTANCE_RATIO * float(np.quantile(out_of_fold_distances, 0.95)),
            blur=LinearDiscriminant.fit(rows, degraded[:, 0]),
            zoom=MagnificationEstimator.fit(accepted, degraded[:, 1:], REJECTED_ZOOMS, specimens),
        )

    def compute_novelty(self, features: Features) -> float:
        """Return the Mahalanobis distance to the training set, as a multiple of its limit."""
        return float(self.cloud.compute_distances(to_row(features, self.names)) / self.farthest)

    def estimate_magnification(self, features: Features) -> float:
        """Return the estimated magnification, as a ratio to that of the training images."""
        return math.exp(self.zoom.estimate_log_zoom(to_row(features, self.names)))

    def find_refusal(self, features: Features) -> Reason | None:
        """Return the first failed check of size, exposure, texture and scale, or None."""
        checks = self._check_size, self._check_exposure, self._check_texture, self._check_scale
        return next(filter(None, (check(features) for check in checks)), None)

    def _check_size(self, features: Features) -> Reason | None:
        short, long = sorted(_get_sides(features))  # A 90-degree rotation is accepted.
        (long_low, long_high), (short_low, short_high) = self.long_side_px, self.short_side_px
        if long_low <= long <= long_high and short_low <= short <= short_high:
            return None
        trained_sizes = dict.fromkeys([f"{long_low}x{short_low}", f"{long_high}x{short_high}"])
        return Reason(
            ReasonCode.IMAGE_SIZE,
            f"The image size is {features['picture.width_px']:.0f}x"
            f"{features['picture.height_px']:.0f}, but the model was trained on "
            f"{' to '.join(trained_sizes)}. Use the same camera settings, "
            "or train a model for this size.",
        )

    def _check_exposure(self, features: Features) -> Reason | None:
        brightness, white_fraction = features["picture.brightness"], features["picture.white_share"]
        darkest, brightest = self.brightness
        if brightness < darkest / _BRIGHTNESS_RATIO:
            return Reason(
                ReasonCode.UNDEREXPOSED,
                f"The image is under-exposed: its mean grey level is {brightness:.0f}, and "
                f"the training range is {darkest:.0f} to {brightest:.0f}. Check the lamp and "
                "the lens cap, or lengthen the exposure.",
            )
        if (
            brightness > brightest * _BRIGHTNESS_RATIO
            or white_fraction > self.most_white_share + _WHITE_FRACTION_MARGIN
        ):
            return Reason(
                ReasonCode.OVEREXPOSED,
                f"The image is over-exposed: its mean grey level is {brightness:.0f} "
                f"(training range {darkest:.0f} to {brightest:.0f}), and {white_fraction:.0%} "
                "of it is saturated. Dim the lamp or shorten the exposure.",
            )
        return None

    def _check_texture(self, features: Features) -> Reason | None:
        if _compute_contrast(features) < self.least_contrast / _CONTRAST_RATIO:
            return Reason(
                ReasonCode.BLANK_IMAGE,
                "The image is blank: it shows no texture. Check that a part is under the camera.",
            )
        sharpness_loss = max((self.least_sharpness / _compute_sharpness(features)).tolist())
        novelty = self.compute_novelty(features)
        is_novel = not novelty <= 1
        is_blurred = self.blur.is_rejected(to_row(features, self.names))
        if is_blurred or sharpness_loss > (1 if is_novel else _SHARPNESS_RATIO):
            return Reason(
                ReasonCode.BLURRED,
                "The image is blurred, or magnified more than the training images. "
                "Refocus, clean the lens, hold the part still and check the zoom.",
            )
        if is_novel:
            return Reason(
                ReasonCode.OUT_OF_DISTRIBUTION,
                f"The surface is unlike the training images (novelty {novelty:.2f}, limit 1). "
                "Check the part, the magnification and the lighting, or gauge parts like it "
                "and retrain.",
            )
        return None

    def _check_scale(self, features: Features) -> Reason | None:
        ratio = self.estimate_magnification(features)
        if abs(math.log(ratio)) <= self.zoom.limit:
            return None
        return Reason(
            ReasonCode.SCALE_MISMATCH,
            f"The image is at another scale: its estimated magnification is {ratio:.2f} times "
            f"that in training (limit {math.exp(self.zoom.limit):.2f}, either way). Check the "
            "magnification and the working distance. If they are unchanged, gauge parts like "
            "it and retrain.",
        )


def _get_sides(features: Features) -> tuple[float, float]:
    return features["picture.width_px"], features["picture.height_px"]


def _compute_contrast(features: Features) -> Any:
    """Return the contrast at 4 px, where sensor noise has averaged out."""
    return np.exp(features["multiscale.contrast_4px"])


def _compute_sharpness(features: Features) -> Floats:
    """Return two ratios of fine to coarse detail. Sensor noise inflates only the first."""
    return np.exp(
        [
            features["multiscale.curvature_1px"] - features["multiscale.curvature_4px"],
            features["multiscale.slope_2px"] - features["multiscale.slope_4px"],
        ]
    )
