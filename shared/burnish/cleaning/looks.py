"""Rust and heat tint measurements of a tile's image, before or after a pass."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import cv2
import numpy as np

from burnish.calibration.record import StationCalibration
from burnish.cleaning.blocks import Blocks, measure_blocks
from burnish.cleaning.settings import DEFAULT_BLUENESS
from burnish.dtypes import Mask
from burnish.files.images import ChannelOrder, ImageLike, convert_image
from burnish.reasons import Reason, ReasonCode
from burnish.rust.colour import (
    NEUTRAL,
    ColourMaps,
    add_fringe,
    compute_fringe_allowance,
    remove_small_regions,
)
from burnish.rust.frame import ENCODING_GAMMA, SATURATED_LEVEL, Frame
from burnish.rust.grades import DEFAULT_LIMITS, GradeLimits
from burnish.rust.grading import RustResult, Segmenter, measure_rust, segment_by_colour
from burnish.verdict import Verdict, evaluate_interval

# Recorded with each result. Increment it when the same image and settings can grade differently.
METHOD_VERSION = 3
# Overheated steel turns straw, then blue. A tile with a larger tinted fraction is damaged.
MAX_TINT_FRACTION = 0.01
_DARKEST_FRACTION = 0.05
_STRAW_RATIO = 2 / 3
_MIN_RUST_HUE = 0.55  # Redness over yellowness. Straw has about a third, and rust about 1.
_BLUE_BEFORE_CLEANING = Reason(
    ReasonCode.UNKNOWN_ILLUMINANT,
    "The metal looks blue before any pass: either the light is blue, or the part was overheated "
    "earlier. Calibrate the station.",
)


class RustFeatures(NamedTuple):
    """The rust features that predict a pass's outcome. Thicker rust is darker and less yellow."""

    fraction: float
    darkness: float = 0.0
    yellowness: float = 0.0


@dataclass(frozen=True)
class TileView:
    """A tile's rust and `tinted` area fraction. `look` and `blocks` are None after a refusal.

    `metal_redness` is the red minus the blue reflectance between the rust, over the green.
    """

    rust: RustResult
    look: RustFeatures | None = None
    tinted: float = 0.0
    blocks: Blocks | None = field(default=None, repr=False, compare=False)
    metal_redness: float = field(default=0.0, repr=False, compare=False)

    @property
    def damaged(self) -> bool:
        return self.tinted > MAX_TINT_FRACTION

    def get_verdict(self, max_rust_fraction: float) -> Verdict:
        if self.rust.low is None or self.rust.high is None:
            return "refused"
        return (
            "fail"
            if self.damaged
            else evaluate_interval(self.rust.low, self.rust.high, maximum=max_rust_fraction)
        )

    def needs_cleaning(self, max_rust_fraction: float) -> bool:
        """Return whether to fire at the tile: never if it was refused or is already damaged."""
        return self.get_verdict(max_rust_fraction) in ("fail", "measure") and not self.damaged

    def to_fields(self) -> dict[str, object]:
        """Return the fields of the recorded result."""
        tint_fields = {"tinted": self.tinted, "damaged": self.damaged} if self.look else {}
        return {**self.rust.to_fields(), **tint_fields}


def view_tile(
    image: ImageLike,
    segmenter: Segmenter = segment_by_colour,
    limits: GradeLimits = DEFAULT_LIMITS,
    blueness: float = DEFAULT_BLUENESS,
    crop: tuple[float, float] = (1, 1),
    light: float | None = None,
    *,
    calibration: StationCalibration | None = None,
    channel_order: ChannelOrder = "bgr",
    check_channel_order: bool = True,
) -> TileView:
    """Return a tile's rust, its heat tint, and the `look` that laser settings are chosen from.

    Parameters
    ----------
    image, segmenter, limits, calibration, channel_order
        As for `grade_rust`.
    blueness : float, default 0.15
        Metal is heat-tinted where its log of blue over red differs from white by more than this.
    crop : (float, float), default (1, 1)
        The central fraction of the width and height to judge.
    light : float, optional
        Without `calibration`, the log of blue over red of untinted metal before any pass.
    check_channel_order : bool, default True
        Refuse a blue image, which may be rust in RGB order. If False, or with `light`, blue is
        heat tint.
    """
    frame = Frame.from_image(convert_image(image, channel_order), calibration, crop)
    return view_frame(frame, segmenter, limits, blueness, light, check_channel_order)


def view_frame(
    frame: Frame,
    segmenter: Segmenter = segment_by_colour,
    limits: GradeLimits = DEFAULT_LIMITS,
    blueness: float = DEFAULT_BLUENESS,
    light: float | None = None,
    check_channel_order: bool = False,
    trial_calibration: StationCalibration | None = None,
) -> TileView:
    """Like `view_tile`, for a prepared `frame`.

    With `trial_calibration`, `look` is as that camera would record it, so that trials from two
    cameras are comparable.
    """
    calibration = frame.calibration
    rust = measure_rust(frame, segmenter, limits, check_channel_order and light is None)
    if rust.mask is None or rust.fraction is None or rust.high is None:
        return TileView(rust)
    max_chroma = blueness
    if calibration:
        light = 0.0
        # `blueness` is in the camera's own tone curve, and sRGB's would hide a pale straw.
        blueness *= ENCODING_GAMMA / calibration.gamma
        max_chroma = min(blueness, _STRAW_RATIO * max_chroma)
    else:
        highlights = -sum(frame.colours.cast)
        if light is None and highlights > blueness:
            return TileView(RustResult(**_BLUE_BEFORE_CLEANING.to_fields()))
        estimates = [light, highlights if rust.high < 0.5 else None]
        light = min((value for value in estimates if value is not None), default=0.0)
    near_rust = add_fringe(rust.mask)
    is_tinted = _find_blue(frame, light + blueness)
    fine_rust_fraction = 0.0
    if rust.fraction <= limits.b:  # Beside more rust, a yellow stain is left for the next pass.
        colours = frame.colours
        chroma = np.abs(colours.redness) + np.abs(colours.yellowness)
        is_coloured = chroma > max_chroma + compute_fringe_allowance(colours)
        is_stained = remove_small_regions(is_coloured & ~near_rust)
        if calibration and is_stained.any():
            is_fine_rust = is_stained & _find_fine_rust(colours)
            is_stained &= ~is_fine_rust
            fine_rust_fraction = frame.compute_fraction(is_fine_rust)
        is_tinted |= is_stained
    is_graded = np.ones_like(rust.mask) if frame.mask is None else frame.mask
    is_rust = rust.mask & is_graded
    return TileView(
        replace(rust, high=min(rust.high + fine_rust_fraction, 1.0)),
        _measure_rust_features(frame, is_rust, rust.fraction, trial_calibration),
        frame.compute_fraction(is_tinted),
        measure_blocks(frame.colours, is_rust, near_rust | ~is_graded),
        _measure_metal_redness(frame, is_graded & ~rust.mask) if rust.high <= limits.c else 0.0,
    )


def _measure_metal_redness(frame: Frame, is_metal: Mask) -> float:
    is_metal = is_metal & (np.maximum.reduce(cv2.split(frame.small)) < SATURATED_LEVEL)
    if not (frame.calibration and is_metal.any()):
        return 0.0
    reflectance = frame.calibration.to_reflectance(frame.small)
    blue, green, red, _ = np.asarray(cv2.mean(reflectance, is_metal.view(np.uint8))).tolist()
    return float((red - blue) / max(green, 1e-6))


def _find_fine_rust(colours: ColourMaps) -> Mask:
    """Return where rust too fine to segment, such as stripes between sweeps, colours the metal."""
    redness, yellowness = colours.redness, colours.yellowness
    return np.asarray(
        (redness > _MIN_RUST_HUE * yellowness) & (yellowness > _MIN_RUST_HUE * redness)
    )


def _find_blue(frame: Frame, min_blueness: float) -> Mask:
    colours = frame.colours.with_cast(NEUTRAL)
    is_blue: Mask = -(colours.redness + colours.yellowness) > min_blueness
    if frame.calibration:  # White balance turns a glint blue if only its red is saturated.
        is_blue &= frame.small[..., 2] < SATURATED_LEVEL
    return is_blue


def _measure_rust_features(
    frame: Frame, mask: Mask, fraction: float, trial_calibration: StationCalibration | None
) -> RustFeatures:
    """Measure recorded levels, not calibrated ones, so that stored trials remain comparable."""
    if not mask.any():
        return RustFeatures(0.0)
    if trial_calibration and frame.calibration:
        relative = (
            frame.calibration.to_reflectance(frame.small) / trial_calibration.grey_reflectance
        )
        levels = 255 * relative**trial_calibration.gamma * trial_calibration.grey_bgr
        frame = Frame.from_image(np.clip(levels + 0.5, 0, 255).astype(np.uint8))
    colours = frame.recorded_colours.with_cast(NEUTRAL)
    # The darkest rust decides the pass. Its rim is left out, as it is mixed with the metal.
    core = cv2.erode(mask.view(np.uint8), np.ones((3, 3), np.uint8)).astype(bool)
    inside = core if core.any() else mask
    darkness = np.log(255) - colours.white - colours.lightness[inside]
    is_darkest = darkness >= np.quantile(
        darkness, max(0.5, 1 - _DARKEST_FRACTION / float(inside.mean()))
    )
    yellowness = colours.yellowness[inside][is_darkest]
    return RustFeatures(fraction, float(darkness[is_darkest].mean()), float(yellowness.mean()))
