"""The result types of `locate`, and its refusals."""

from dataclasses import dataclass
from typing import Literal

from burnish.reasons import ReasonCode

Method = Literal["auto", "hu-moments"]
Centring = Literal["fit", "centroid", "taught", "hu-moments"]

EQUAL_STRENGTH_RATIO = 0.7  # A second beam at least this strong is not a ghost.


@dataclass(frozen=True)
class Spot:
    """A located beam. The top left pixel's centre is (0, 0), x runs right and y runs down.

    Attributes
    ----------
    x_px, y_px : float
        The beam's centre.
    uncertainty_px : float
        The radius that contains the true centre with 90% probability.
    peak_x_px, peak_y_px : float
        The position of the highest intensity.
    major_px, minor_px : float
        The diameters at 1/e² of the peak, or four standard deviations for a centroid.
    angle_deg : float
        The major axis's angle, from x towards y.
    complete, saturated : bool
        Whether the whole beam is visible, and whether any of it is clipped.
    visible_fraction : float
        The fraction of the beam's energy that is visible.
    centring : str
        The definition of the centre: one lobe's centre of symmetry (`fit`), the intensity centroid
        (`centroid`), the reference's centre (`taught`), or the paper's estimate (`hu-moments`).
    """

    x_px: float
    y_px: float
    uncertainty_px: float
    peak_x_px: float
    peak_y_px: float
    major_px: float
    minor_px: float
    angle_deg: float
    complete: bool
    saturated: bool
    visible_fraction: float
    centring: Centring


@dataclass(frozen=True)
class Refusal:
    """Why a frame cannot be measured. It has no coordinates, so it cannot be used as a spot."""

    reason: str
    reason_code: ReasonCode


NO_BEAM = Refusal(
    "No beam was detected in the frame. Switch the beam on, or lengthen the exposure.",
    ReasonCode.NO_BEAM,
)
SATURATED_FRAME = Refusal(
    "Most of the frame is saturated, so no beam is detectable. Shorten the exposure, or reduce "
    "the ambient light.",
    ReasonCode.OVEREXPOSED,
)
STREAK = Refusal(
    "The frame shows a line or a streak, but no beam. An elongated beam must be at least 4 px "
    "wide and taper towards its ends, and be free of speckle if under 10 px wide. "
    "Check for a scratch or stray light, or raise the magnification.",
    ReasonCode.NO_BEAM,
)
TWO_BEAMS = Refusal(
    f"The frame has two beams, the weaker at least {EQUAL_STRENGTH_RATIO:.0%} as strong as the "
    "other. Block the stray one, restrict the region to one, "
    "or shorten the exposure if both saturate.",
    ReasonCode.MULTIPLE_BEAMS,
)
BEAM_TRUNCATED = Refusal(
    "Too little of the beam is visible to locate its centre. "
    "Move it towards the centre of the frame, or remove the obstruction.",
    ReasonCode.BEAM_TRUNCATED,
)
FRAME_TOO_SMALL = Refusal(
    "The frame is under 12 px wide or high. Use a larger region.", ReasonCode.IMAGE_SIZE
)
MULTIMODE_TRUNCATED = Refusal(
    "A multi-lobed beam is truncated. Move it fully into the frame, or teach the beam.",
    ReasonCode.BEAM_TRUNCATED,
)
REFERENCE_MISMATCH = Refusal(
    "The spot does not match the taught beam. Check the optics, or teach it again.",
    ReasonCode.BEAM_MISMATCH,
)
