"""Warnings about a roughness model's training data and validation."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from burnish.dtypes import Floats
from burnish.errors import format_list
from burnish.learning.intervals import compute_min_specimen_count
from burnish.roughness.examples import RoughnessDataset
from burnish.roughness.methods import Method
from burnish.roughness.model import RoughnessCard

RECOMMENDED_SPECIMEN_COUNT = 30
# A label is an outlier if its error exceeds both this ratio and this multiple of the median error.
_OUTLIER_RATIO, _OUTLIER_MEDIAN_MULTIPLE = 2, 7


def iter_warnings(
    examples: RoughnessDataset, method: Method, out_of_fold_um: Floats, level: float
) -> Iterator[str]:
    """Yield warnings of too few specimens, mixed image sizes, no skill and outlying labels."""
    specimen_count, parameter = examples.specimen_count, examples.provenance.measurand.parameter
    if specimen_count < (
        recommended_count := max(RECOMMENDED_SPECIMEN_COUNT, compute_min_specimen_count(level))
    ):
        yield (
            f"Too few specimens: with {specimen_count}, the error and the intervals are "
            f"imprecise. Gauge {recommended_count} or more, across the whole range of {parameter}."
        )
    sides = np.sort(examples.sizes_px)
    sizes = Counter(f"{long:.0f}x{short:.0f}" for short, long in sides.tolist())
    if len(sizes) > 1:
        counts = format_list([f"{count} of {size}" for size, count in sizes.most_common()])
        yield f"The images differ in size ({counts}). Check that they share one magnification."
    log_errors = np.abs(np.log(out_of_fold_um / examples.ra_um))
    if np.mean(log_errors**2) > 0.8 * np.log(examples.ra_um).var():
        yield (
            f"{method.name} has no skill: it does little better than predicting the mean "
            f"{parameter}. "
            "Check that the labels match the images, and that the lighting shows the texture."
        )
    if noise := examples.provenance.noise:
        yield (
            f"Repeated readings of {noise.repeated_count} images scatter by "
            f"{noise.repeatability_percent:.2g}%, so even a perfect model has a MAPE of about "
            f"{noise.floor_percent:.2g}% against these labels."
        )
    threshold = max(np.log(_OUTLIER_RATIO), _OUTLIER_MEDIAN_MULTIPLE * np.median(log_errors))
    if outliers := [
        f"{examples.names[row]} ({examples.ra_um[row]:.3g} µm, predicted {out_of_fold_um[row]:.3g})"
        for row in np.flatnonzero(log_errors > threshold).tolist()
    ]:
        yield (
            f"These labels are outliers for {method.name}, so check them: {format_list(outliers)}."
        )


def describe_modes(card: RoughnessCard) -> str:
    """Describe the width of each mode's intervals, and when it applies."""
    middle_um = np.sqrt(np.prod(card.ra_range_um))
    unverified = (
        f"Without a valid station check, the interval factor at "
        f"{card.labels.measurand.parameter} {middle_um:.2g} µm is "
        f"{card.margin.compute_ratio(middle_um):.2f}, which covers changes of gamma, vignetting, "
        "sharpening and 15% of zoom."
    )
    if card.verified:
        return (
            f"{unverified} With one, the factor is "
            f"{card.verified.margin.compute_ratio(middle_um):.2f}."
        )
    return f"{unverified} Train with --calibration for narrower intervals on a checked station."
