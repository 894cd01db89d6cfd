"""The paper's method: CNN detection, template matching, an aspect-ratio test and moments."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from burnish.dtypes import Floats
from burnish.files.images import Image
from burnish.spot.blob_detection import compute_quantile
from burnish.spot.ellipse import Ellipse
from burnish.spot.frame import Frame
from burnish.spot.model import TEMPLATE_HALF_SIZE
from burnish.spot.network import detect_spots
from burnish.spot.reference import Reference
from burnish.spot.result import (
    BEAM_TRUNCATED,
    EQUAL_STRENGTH_RATIO,
    NO_BEAM,
    TWO_BEAMS,
    Refusal,
    Spot,
)

_BINS_PER_RADIUS = 12
_RIM_LEVEL = math.exp(-2)
_VARIANCE_TO_SQUARED_RADIUS = 7.4  # For a Gaussian beam with `_RIM_LEVEL` subtracted
_MAX_ASPECT_RATIO = 1.12
_MIN_VISIBLE_FRACTION = 0.3
# The paper states no uncertainty. These fractions of the radius were set on simulated spots.
_COMPLETE_UNCERTAINTY, _PARTIAL_UNCERTAINTY = 0.02, 0.25


@dataclass(frozen=True)
class _LookupTable:
    """A complete spot, and one row for each straight-edge truncation of it."""

    template: Image
    aspect: float
    invariants: Floats
    normalised_moments: Floats
    to_centre: Floats  # From the visible centroid, in square roots of its energy
    visible: Floats


def locate_by_hu_moments(frame: Frame, reference: Reference | None) -> Spot | Refusal:
    """Locate the beam. Without `reference`, the lookup table is for a round Gaussian beam."""
    if not (detections := detect_spots(frame)):
        return NO_BEAM
    strongest, table = detections[0], _build_table(reference)
    for detection in detections[1:]:
        is_separate = (
            math.hypot(detection.x_px - strongest.x_px, detection.y_px - strongest.y_px)
            > 2.5 * strongest.radius_px
        )
        if is_separate and detection.height > EQUAL_STRENGTH_RATIO * strongest.height:
            return TWO_BEAMS
    radius = reference.outline.radius_px if reference else strongest.radius_px
    box = frame.get_box(strongest.x_px, strongest.y_px, 2.4 * radius + 8, 2.4 * radius + 8)
    window = frame.extract_window(box, radius / _BINS_PER_RADIUS, frame.find_saturation_level(box))
    intensity = window.values - compute_quantile(window.values, 0.3)
    height = cv2.blur(intensity, (3, 3)).max()
    if height <= 2 * frame.quantisation_step or height < 5 * -compute_quantile(intensity, 0.05):
        return NO_BEAM
    part = _match_template(intensity / height, table.template, radius / window.bin_px)
    moments = cv2.moments(part)
    if np.count_nonzero(part) < 9:
        return NO_BEAM
    centre, visible = _compute_centroid(moments), 1.0
    complete = 1 / _MAX_ASPECT_RATIO < _compute_aspect(part) / table.aspect < _MAX_ASPECT_RATIO
    if not complete:
        row = _find_nearest_row(table, moments)
        centre += table.to_centre[row] * math.sqrt(moments["m00"])
        if (visible := float(table.visible[row])) < _MIN_VISIBLE_FRACTION:
            return BEAM_TRUNCATED
    x, y = (centre * window.bin_px + (window.x_px[0], window.y_px[0])).tolist()
    second_moments = [[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]]
    outline = Ellipse(
        x,
        y,
        _VARIANCE_TO_SQUARED_RADIUS * np.array(second_moments) * window.bin_px**2 / moments["m00"],
    )
    return outline.to_spot(
        uncertainty_px=(_COMPLETE_UNCERTAINTY if complete else _PARTIAL_UNCERTAINTY)
        * outline.radius_px,
        peak_x_px=x,
        peak_y_px=y,
        complete=complete,
        saturated=bool(window.clipped.any()),
        visible_fraction=visible,
        centring="hu-moments",
    )


def _match_template(intensity: Image, template: Image, radius: float) -> Image:
    """Return the connected component at the minimum squared difference from `template`."""
    half_size = max(1, min(round(radius), min(intensity.shape) - 1))
    template = cv2.resize(template, (2 * half_size + 1,) * 2, interpolation=cv2.INTER_AREA)
    padded = cv2.copyMakeBorder(
        intensity, half_size, half_size, half_size, half_size, cv2.BORDER_CONSTANT
    )
    lit = (intensity > _RIM_LEVEL).view(np.uint8)
    # Mask the background, which can match a peaked template better than a saturated plateau.
    x, y = cv2.minMaxLoc(cv2.matchTemplate(padded, template, cv2.TM_SQDIFF), lit)[2]
    labels = np.asarray(cv2.connectedComponents(lit)[1], np.int32)
    near = np.s_[
        max(y - half_size, 0) : y + half_size + 1, max(x - half_size, 0) : x + half_size + 1
    ]
    label = np.bincount(labels[near].ravel(), np.maximum(intensity[near], 0).ravel() ** 2).argmax()
    return np.asarray(np.maximum(intensity - _RIM_LEVEL, 0) * (labels == label), np.float32)


def _find_nearest_row(table: _LookupTable, moments: dict[str, float]) -> int:
    """Shortlist by Hu invariants, then resolve the rotation by the normalised moments."""
    nearest = np.square(table.invariants - _compute_invariants(moments)).sum(axis=1).argsort()[:72]
    return int(
        nearest[
            np.square(table.normalised_moments[nearest] - _get_normalised_moments(moments))
            .sum(axis=1)
            .argmin()
        ]
    )


@lru_cache(maxsize=8)
def _build_table(reference: Reference | None) -> _LookupTable:
    half_size = round(TEMPLATE_HALF_SIZE * _BINS_PER_RADIUS)
    y, x = (
        np.mgrid[-half_size : half_size + 1, -half_size : half_size + 1].astype(np.float32)
        / _BINS_PER_RADIUS
    )
    intensity = np.exp(-2 * (x * x + y * y))
    if reference:
        intensity = cv2.resize(
            reference.get_template(1, False)[..., 0], x.shape, interpolation=cv2.INTER_AREA
        )
    intensity /= cv2.blur(intensity, (3, 3)).max()
    template = intensity[
        half_size - _BINS_PER_RADIUS : half_size + _BINS_PER_RADIUS + 1,
        half_size - _BINS_PER_RADIUS : half_size + _BINS_PER_RADIUS + 1,
    ]
    complete_spot = _match_template(intensity, template, _BINS_PER_RADIUS)
    parts = [
        complete_spot
        * np.clip(
            0.5 + _BINS_PER_RADIUS * (depth - x * math.cos(angle) - y * math.sin(angle)), 0, 1
        )
        for depth in np.linspace(-0.5, 1.1, 21).tolist()
        for angle in np.radians(np.arange(0, 360, 15))
    ]
    rows = [cv2.moments(part) for part in parts if part.sum() > 0.05 * complete_spot.sum()]
    centre = _compute_centroid(cv2.moments(complete_spot))
    return _LookupTable(
        template,
        _compute_aspect(complete_spot),
        invariants=np.array([_compute_invariants(row) for row in rows]),
        normalised_moments=np.array([_get_normalised_moments(row) for row in rows]),
        to_centre=np.array(
            [(centre - _compute_centroid(row)) / math.sqrt(row["m00"]) for row in rows]
        ),
        visible=np.minimum([row["m00"] / complete_spot.sum() for row in rows], 1),
    )


def _compute_centroid(moments: dict[str, float]) -> Floats:
    return np.array([moments[name] / moments["m00"] for name in ("m10", "m01")])


def _compute_aspect(part: Image) -> float:
    _, _, width, height = cv2.boundingRect((part > 0).view(np.uint8))
    return width / height


def _compute_invariants(moments: dict[str, float]) -> Floats:
    """Return the seven Hu invariants, each reduced to degree one for comparable scales."""
    hu = cv2.HuMoments(moments).ravel()
    return np.asarray(np.sign(hu) * np.abs(hu) ** (1 / np.array([1, 2, 2, 2, 4, 3, 4])), float)


def _get_normalised_moments(moments: dict[str, float]) -> Floats:
    second = [moments[name] for name in ("nu20", "nu11", "nu02")]
    return np.array(second + [3 * moments[name] for name in ("nu30", "nu21", "nu12", "nu03")])
