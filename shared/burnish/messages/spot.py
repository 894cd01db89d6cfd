"""Spot localisation and alignment results."""

from burnish.messages.base import Result
from burnish.spot.result import Centring


class SpotLocated(Result):
    """The beam in one frame, in full-sensor pixels. `offset_px` is its distance from the target.

    A frame from a free-running camera is evaluated against its recipe's `tolerance_px`.
    """

    topic = "result/spot"

    x_px: float | None = None
    y_px: float | None = None
    uncertainty_px: float | None = None
    peak_x_px: float | None = None
    peak_y_px: float | None = None
    major_px: float | None = None
    minor_px: float | None = None
    angle_deg: float | None = None
    complete: bool | None = None
    saturated: bool | None = None
    visible_fraction: float | None = None
    centring: Centring | None = None
    offset_x_px: float | None = None
    offset_y_px: float | None = None
    offset_px: float | None = None
    tolerance_px: float | None = None
    method: str
    reference: str | None = None


class ViewCalibrated(Result):
    """The mapping from gantry motion to a view's pixels. `step` names the view."""

    topic = "result/calibration"

    mm_per_px: float
    rotation_deg: float
    mirrored: bool
    backlash_x_mm: float
    backlash_y_mm: float


class BeamAligned(Result):
    """The offset from the recipe's start position at which the beam is on target.

    Its trend over time is the beam's drift.
    """

    topic = "result/alignment"

    offset_x_mm: float
    offset_y_mm: float
    error_px: float
    error_mm: float
    uncertainty_px: float
    tolerance_px: float
    moves: int
