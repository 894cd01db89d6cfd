"""Checks for rust that an uncertain illuminant or a wrong channel order could hide."""

import cv2
import numpy as np
from numpy.typing import NDArray

from burnish.reasons import Reason, ReasonCode
from burnish.rust.colour import NEUTRAL, ColourMaps, compute_rust_margin, remove_small_regions

# Under a known illuminant, bare steel is less red than the first, and rust redder than the second.
FAINT_REDNESS, PALE_REDNESS = 0.09, 0.12
MIN_METAL_LEVEL = 150  # Highlights above this level are too bright for brown rust.
_SPECULAR_CONTRAST = 0.11
_MAX_LAMP_REDNESS = 0.38
_MAX_NEUTRAL_CAST = 0.45
_SAMPLE_STEP = 3
_REMEDY = "Calibrate the station, or include bare metal in a white-balanced image."


def has_uniform_hue(colours: ColourMaps, selected: NDArray[np.bool_] | None = None) -> bool:
    """Return whether the `selected` pixels vary as little in hue as bare metal does.

    An illuminant shifts every log ratio equally, so it does not change this spread. Rust is
    mottled, whereas the hue of metal varies only through colour fringes at specular highlights.
    """
    step = np.s_[::_SAMPLE_STEP, ::_SAMPLE_STEP]
    warmth = cv2.blur(colours.redness + colours.yellowness, (9, 9))[step]
    sample = np.ones(warmth.shape, bool) if selected is None else selected[step]
    if not sample.any():
        return False
    low, high = np.quantile(warmth[sample], (0.1, 0.9))
    return bool(high - low < 0.03 + np.median(colours.mean_contrast[step][sample]))


def is_single_surface(colours: ColourMaps) -> bool:
    """Return whether the middle 80% of the pixels lie within a factor of two in lightness."""
    low, high = np.quantile(colours.lightness[::_SAMPLE_STEP, ::_SAMPLE_STEP], (0.1, 0.9))
    return bool(high - low < np.log(2))


def is_possibly_tinted_metal(colours: ColourMaps) -> bool:
    """Return whether warm highlights could be bare metal under a strongly coloured lamp."""
    redness, yellowness = colours.highlight_cast
    if redness <= colours.cast[0] + 0.03:
        return False
    is_specular = (
        np.median(colours.mean_contrast[::_SAMPLE_STEP, ::_SAMPLE_STEP]) > _SPECULAR_CONTRAST
    )
    is_lamp_colour = redness < min(_MAX_LAMP_REDNESS, yellowness + 0.06)
    return bool(is_specular or is_lamp_colour) and has_uniform_hue(colours)


def check_white_reference(
    colours: ColourMaps, near_rust: NDArray[np.bool_], check_mottling: bool
) -> Reason | None:
    """Return why the highlights of an uncalibrated frame may be rust, and so no white reference.

    `near_rust` marks the rust that was found, and its fringe.
    """
    sample = colours.subsample_maps(_SAMPLE_STEP).with_cast(NEUTRAL)
    is_highlight = sample.lightness >= 0
    is_warm = (compute_rust_margin(sample, FAINT_REDNESS) > 0)[is_highlight].mean() > 0.5
    redness, yellowness = colours.highlight_cast
    if is_warm or max(abs(redness), abs(yellowness)) > _MAX_NEUTRAL_CAST:
        return Reason(
            ReasonCode.UNKNOWN_ILLUMINANT,
            f"The brightest surface is coloured (log R/G {redness:.2f}, log G/B {yellowness:.2f}): "
            f"that may be rust or warm light. {_REMEDY}",
        )
    selections = [colours.lightness >= 0]
    if np.exp(colours.white) < MIN_METAL_LEVEL:  # The highlights of dull rust can have one hue.
        selections.append(~near_rust)
    if check_mottling and not all(has_uniform_hue(colours, pixels) for pixels in selections):
        return Reason(
            ReasonCode.UNKNOWN_ILLUMINANT,
            f"The brightest surface is matte and mottled, as rust is under a cool light. {_REMEDY}",
        )
    return None


def find_faint_rust(colours: ColourMaps, counted: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return the patches that may be rust under the estimated or a neutral illuminant.

    The `counted` pixels are left out first, so that their blurred rim is no patch.
    """
    is_faint = compute_rust_margin(colours, FAINT_REDNESS) > 0
    return remove_small_regions(
        (is_faint | (compute_rust_margin(colours.with_cast(NEUTRAL)) > 0)) & ~counted
    )


def find_pale_rust(colours: ColourMaps) -> NDArray[np.bool_]:
    """Return the pixels that are pale rust under both the estimated and a neutral illuminant."""
    views = colours.with_cast(colours.highlight_cast), colours.with_cast(NEUTRAL)
    return np.asarray(np.minimum(*(compute_rust_margin(view, PALE_REDNESS) for view in views)) > 0)


def check_channel_order(colours: ColourMaps, max_fraction: float) -> Reason | None:
    """Refuse a frame that has more rust with red and blue exchanged, and over `max_fraction`."""
    sample = colours.subsample_maps(_SAMPLE_STEP)
    blue_fraction, rust_fraction = (
        max(
            float(np.mean(compute_rust_margin(view) > 0))
            for view in (order, order.with_cast(NEUTRAL))
        )
        for order in (sample.swap_channels(), sample)
    )
    if blue_fraction <= max(max_fraction, rust_fraction):
        return None
    return Reason(
        ReasonCode.CHANNEL_ORDER,
        f"{blue_fraction:.0%} of the image is blue, as rust is with red and blue exchanged. For an "
        'RGB array, pass channel_order="rgb". Otherwise it is heat tint, blue paint or blue light.',
    )
