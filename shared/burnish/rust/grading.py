"""Rust segmentation and grading of one frame."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from burnish.calibration.record import StationCalibration
from burnish.files.images import ChannelOrder, ImageLike, convert_image
from burnish.reasons import Reason, ReasonCode
from burnish.rounding import format_exact, format_numbers
from burnish.rust import ambiguity
from burnish.rust.colour import (
    NEUTRAL,
    Map,
    add_fringe,
    compute_rust_margin,
    find_possible_scale,
    find_red_paint,
    remove_small_regions,
)
from burnish.rust.frame import Frame
from burnish.rust.grades import CLEAN_GRADES, DEFAULT_LIMITS, Grade, GradeLimits

_UNCERTAIN_MARGIN = 0.04
_CALIBRATED_MARGIN = ambiguity.PALE_REDNESS - ambiguity.FAINT_REDNESS
_UNCERTAIN_SCORE = -0.5
_FULL_FRAME_FRACTION = 0.9

OUT_OF_DISTRIBUTION = Reason(
    ReasonCode.OUT_OF_DISTRIBUTION,
    "The surface is out of distribution: unlike this model's training images. "
    "Retrain with such images, or grade without a model.",
)


class Segmenter(Protocol):
    """Scores each pixel of `frame.small`: above 0 is rust, and within 1 of 0 is uncertain.

    A segmenter that cannot judge the frame returns the reason. One that recognises rust by its
    texture, under any illuminant, has a true attribute `uses_texture`. One that may find only a
    fraction of the rust states it as `min_recall`, by which `RustResult.high` is divided.
    """

    def __call__(self, frame: Frame, /) -> Map | Reason: ...


@dataclass(frozen=True)
class RustResult:
    """A grade and rust area `fraction`, or a refusal.

    `low` counts only the pixels that are certainly rust, and `high` adds the uncertain ones.
    """

    grade: Grade | None = None
    fraction: float | None = None
    low: float | None = None
    high: float | None = None
    refused: str | None = None
    reason_code: ReasonCode | None = None
    # At the working size, which is smaller than most frames.
    mask: NDArray[np.bool_] | None = field(default=None, repr=False, compare=False)

    def to_fields(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "mask"}


def segment_by_colour(frame: Frame) -> Map:
    """Score pixels by fixed colour rules. This `Segmenter` needs no training."""
    colours = frame.colours
    score: Map
    if frame.calibration:
        score = compute_rust_margin(colours, ambiguity.PALE_REDNESS) / _CALIBRATED_MARGIN
    else:
        if ambiguity.is_possibly_tinted_metal(colours):
            colours = colours.with_cast(colours.highlight_cast)
        score = compute_rust_margin(colours) / _UNCERTAIN_MARGIN
        if (
            colours.cast[0] > _UNCERTAIN_MARGIN
            and np.exp(colours.white) < ambiguity.MIN_METAL_LEVEL
        ):
            # A dull, warm frame may be metal under a warm lamp, or rust from edge to edge.
            neutral_score = (
                compute_rust_margin(colours.with_cast(NEUTRAL)) / _UNCERTAIN_MARGIN - 0.5
            )
            score = np.maximum(score, np.minimum(neutral_score, _UNCERTAIN_SCORE))
    return _mark_uncertain(score, find_possible_scale(colours))


def _mark_uncertain(score: Map, pixels: NDArray[np.bool_]) -> Map:
    return np.where(pixels, np.maximum(score, _UNCERTAIN_SCORE), score)


def load_segmenter(model: Path | None) -> Segmenter:
    """Return the trained segmenter in the file `model`, or `segment_by_colour` for None."""
    if model is None:
        return segment_by_colour
    from burnish.rust.model import RustModel  # It loads onnxruntime.

    return RustModel(model)


def grade_rust(
    image: ImageLike,
    segmenter: Segmenter = segment_by_colour,
    limits: GradeLimits = DEFAULT_LIMITS,
    *,
    calibration: StationCalibration | None = None,
    channel_order: ChannelOrder = "bgr",
) -> RustResult:
    """Return the rust grade of an image, or a refusal. A or B needs `high` within `limits.b`.

    Parameters
    ----------
    image : path, PIL image, or array of shape (height, width, 3)
        An array is uint8, uint16, or float from 0 to 1.
    segmenter : Segmenter, default `segment_by_colour`
        For a trained model, `load_segmenter(path)`.
    limits : GradeLimits
        The largest rust fraction of each grade.
    calibration : StationCalibration, optional
        Of the camera that took `image`, which must then be a whole frame. Without it the
        illuminant is estimated, and an image whose grade depends on the estimate is refused.
    channel_order : "bgr" or "rgb", default "bgr"
        The order of an array's channels: "bgr" from OpenCV, "rgb" from most other libraries.
    """
    frame = Frame.from_image(convert_image(image, channel_order), calibration)
    rust = measure_rust(frame, segmenter, limits)
    if rust.grade in CLEAN_GRADES and rust.high is not None and rust.high > limits.b:
        return RustResult(**_describe_uncertain(rust.high, limits, frame).to_fields())
    return rust


def measure_rust(
    frame: Frame, segmenter: Segmenter, limits: GradeLimits, check_channel_order: bool = True
) -> RustResult:
    """Like `grade_rust`, but keep an interval that straddles `limits.b`, for a caller to judge."""
    if reason := frame.find_defect():
        return RustResult(**reason.to_fields())
    rust = _segment_frame(frame, segmenter, limits)
    needs_check = check_channel_order and rust.grade not in ("C", "D")
    if needs_check and (reason := ambiguity.check_channel_order(frame.colours, limits.a)):
        return RustResult(**reason.to_fields())
    return rust


def _segment_frame(frame: Frame, segmenter: Segmenter, limits: GradeLimits) -> RustResult:
    score = segmenter(frame)
    if isinstance(score, Reason):
        return RustResult(**score.to_fields())
    occluded = frame.find_occluded()
    score = _mark_uncertain(score, occluded)
    is_untrained = segmenter is segment_by_colour
    if frame.compute_fraction(score > 0) > limits.b:
        reason = None if is_untrained else _check_rust_evidence(frame, limits)
    elif reason := _check_clean_evidence(frame, score, occluded, limits, segmenter):
        is_pale_rust = ambiguity.find_pale_rust(frame.colours)
        if (
            is_untrained
            and not frame.calibration
            and remove_small_regions(is_pale_rust).mean() > limits.b
        ):
            score, reason = (
                np.where(is_pale_rust, np.maximum(score, -_UNCERTAIN_SCORE), score),
                None,
            )
    if reason:
        return RustResult(**reason.to_fields())
    if is_untrained and not frame.calibration and np.mean(score > 0) > limits.b:
        score = _widen_for_illuminant(frame, score)
    fraction, high = (frame.compute_fraction(score > threshold) for threshold in (0, -1))
    high = min(high / getattr(segmenter, "min_recall", 1), 1.0)
    low = frame.compute_fraction((score > 1) & ~find_red_paint(frame.colours))
    return RustResult(limits.get_grade(fraction), fraction, low, high, mask=score > 0)


def _widen_for_illuminant(frame: Frame, score: Map) -> Map:
    """If the white reference may be rust, mark all that is faint rust under neutral light."""
    if not ambiguity.check_white_reference(frame.colours, score > 0, check_mottling=False):
        return score
    margin = compute_rust_margin(frame.colours.with_cast(NEUTRAL), ambiguity.FAINT_REDNESS)
    return _mark_uncertain(score, margin > 0)


def _check_clean_evidence(
    frame: Frame, score: Map, occluded: NDArray[np.bool_], limits: GradeLimits, segmenter: Segmenter
) -> Reason | None:
    """Return why a frame in which little rust was found is not shown to be clean."""
    if (occluded_fraction := frame.compute_fraction(occluded)) > limits.b:
        return Reason(
            ReasonCode.SURFACE_OCCLUDED,
            f"Glare or black shadow hides {occluded_fraction:.0%} of the image, and any rust "
            "there. Light the surface evenly.",
        )
    high = frame.compute_fraction(score > -1)
    if high > (limits.b + limits.c) / 2:
        return _describe_uncertain(high, limits, frame)
    if not frame.calibration:
        # Texture tells rust from its surroundings, and a close-up of rust has none.
        uses_texture = getattr(segmenter, "uses_texture", False)
        check_mottling = not uses_texture or ambiguity.is_single_surface(frame.colours)
        near_rust = add_fringe(score > 0)
        if reason := ambiguity.check_white_reference(frame.colours, near_rust, check_mottling):
            return reason
    if segmenter is not segment_by_colour:
        # A model may divide out rust that fills the frame, or may never have seen any.
        colour_score = segment_by_colour(frame)
        if (
            np.mean(colour_score > 0) > limits.c
            or np.mean(colour_score > -1) > _FULL_FRAME_FRACTION
        ):
            return OUT_OF_DISTRIBUTION
    elif not frame.calibration and high <= limits.b:
        faint_fraction = high + float(ambiguity.find_faint_rust(frame.colours, score > -1).mean())
        if faint_fraction > limits.b:
            return _describe_uncertain(faint_fraction, limits, frame)
    return None


def _check_rust_evidence(frame: Frame, limits: GradeLimits) -> Reason | None:
    """Refuse a model's rust on a surface that has the one hue, and the colour, of bare metal."""
    if (
        ambiguity.has_uniform_hue(frame.colours)
        and np.mean(segment_by_colour(frame) > 0) <= limits.a
    ):
        return OUT_OF_DISTRIBUTION
    return None


def _describe_uncertain(fraction: float, limits: GradeLimits, frame: Frame) -> Reason:
    remedy = "Light the surface evenly" if frame.calibration else "Calibrate the station"
    (percent,) = format_numbers([100 * fraction], [100 * limits.b], 1, "f")
    return Reason(
        ReasonCode.AMBIGUOUS_COLOUR,
        f"Up to {percent}% of the image is brownish or dull; "
        f"grade B allows {format_exact(100 * limits.b)}%: "
        f"that may be rust or warm light, scale or shade. {remedy}, or train a model.",
    )
