"""Measures a witness track's displacement, in images from before and after it is swept.

The track's width depends on the dose, so the images give a range of displacements. The shortest
one decides whether the camera is refused, and the whole range what the beam must keep clear of.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from burnish.cleaning.error_box import ErrorBox
from burnish.cleaning.regions import rasterize_geometry
from burnish.cleaning.tiles import Rectangle
from burnish.cleaning.witness_track import MAX_SHIFT_MM, WitnessTrack
from burnish.devices.gantry import Point
from burnish.dtypes import Floats, Floats32, Mask
from burnish.rust.colour import ColourMaps

# The cleaned area ends between these distances from the spot's centre, in spot diameters.
_MIN_RADIUS, _MAX_RADIUS, _RADIUS_COUNT = 0.1, 0.75, 5
_MIN_COLOUR_CHANGE = 0.05
_UNCHANGED_WEIGHT = 0.5  # Thick rust can look the same after a pass.
_THICK_RUST_MARGIN = 0.35  # Thick rust moves a border inwards by up to this many spot diameters.
_SCORE_TOLERANCE_MM2, _MIN_TRACK_MM2, _MIN_EXPOSED_RUST_MM2 = 0.5, 1.0, 4.0


class TrackView(NamedTuple):
    """The colours of `area` before and after a track. `is_rust` is the earlier rust."""

    area: Rectangle
    is_rust: Mask
    before: ColourMaps
    after: ColourMaps


@dataclass(frozen=True)
class TrackShift:
    """The shortest displacement of a track that its images allow, from commanded to observed.

    It is measured to `pixel_mm`. `is_missing` if the rust under the track did not change.
    `box` holds every displacement that the images allow, and is None if they show no track.
    """

    shift_mm: Point
    pixel_mm: float
    is_missing: bool
    box: ErrorBox | None = None

    def exceeds_tolerance(self, tolerance_mm: float) -> bool:
        return math.hypot(*self.shift_mm) > tolerance_mm + self.pixel_mm


def measure_track_shift(
    track: WitnessTrack, views: Sequence[TrackView], spot_mm: float
) -> TrackShift:
    """Match the footprint of `track` to the changed rust in one camera's `views`, of equal size."""
    steps_mm = np.divide(views[0].area.size_mm, views[0].is_rust.shape[::-1])
    margin_px = np.ceil(MAX_SHIFT_MM / steps_mm).astype(int)
    width_px, height_px = (views[0].is_rust.shape[::-1] + 2 * margin_px).tolist()
    core = track.footprint.buffer((_MIN_RADIUS - 0.5) * spot_mm)
    weights_mm2: list[Floats32] = []
    core_masks, exposed_mm2 = [], 0.0
    for area, is_rust, before, after in views:
        change = np.hypot(after.redness - before.redness, after.yellowness - before.yellowness)
        # The border of the rust also changes if the gantry returns a pixel off.
        rust_mm2 = cv2.erode(is_rust.view(np.uint8), np.ones((3, 3), np.uint8)) * steps_mm.prod()
        weights = np.where(change > _MIN_COLOUR_CHANGE, 1, -_UNCHANGED_WEIGHT)
        weights_mm2.append((weights * rust_mm2).astype(np.float32))
        padded = Rectangle.from_centre(area.centre_mm, tuple(steps_mm * (width_px, height_px)))
        core_masks.append(rasterize_geometry(core, padded, (height_px, width_px)))
        exposed_mm2 += rust_mm2[rasterize_geometry(core, area, is_rust.shape)].sum()

    def score_shifts(growth_mm: Point, weights_mm2: Sequence[Floats32] = weights_mm2) -> Floats:
        kernel = np.ones(2 * np.rint(growth_mm / steps_mm).astype(int)[::-1] + 1, np.uint8)
        footprints = (cv2.dilate(mask.astype(np.float32), kernel) for mask in core_masks)
        pairs = zip(footprints, weights_mm2, strict=True)
        return np.asarray(sum(cv2.matchTemplate(*pair, cv2.TM_CCORR) for pair in pairs))

    def list_best_shifts(scores_mm2: Floats) -> Floats:
        indices = np.argwhere(scores_mm2 >= scores_mm2.max() - _SCORE_TOLERANCE_MM2)[:, ::-1]
        return np.asarray((margin_px - indices) * steps_mm)

    growths_mm = np.linspace(0, (_MAX_RADIUS - _MIN_RADIUS) * spot_mm, _RADIUS_COUNT).tolist()
    scores_mm2 = reduce(np.maximum, map(score_shifts, product(growths_mm, growths_mm)))
    pixel_mm = float(steps_mm.max())
    if scores_mm2.max() < _MIN_TRACK_MM2:
        # A camera that is far off may see no rust at all. Half of that at an end is exposed.
        exposed_mm2 = max(exposed_mm2, track.rust_mm2 / 2)
        return TrackShift((0.0, 0.0), pixel_mm, bool(exposed_mm2 >= _MIN_EXPOSED_RUST_MM2))
    fitting_mm = list_best_shifts(scores_mm2)
    changed_mm2 = [np.maximum(weights, 0) for weights in weights_mm2]
    growth_mm = (0.5 - _MIN_RADIUS) * spot_mm + pixel_mm  # The images' blur widens the change.
    covering_mm = list_best_shifts(score_shifts((growth_mm, growth_mm), changed_mm2))
    # Changed rust lies under the spot. Unchanged rust is weaker evidence, as it may just be thick.
    box = _bound_shifts(track, covering_mm).intersect_with(
        _bound_shifts(track, fitting_mm).grow_by(_THICK_RUST_MARGIN * spot_mm)
    )
    x_mm, y_mm = fitting_mm[np.hypot(*fitting_mm.T).argmin()].tolist()
    return TrackShift((x_mm, y_mm), pixel_mm, is_missing=False, box=box)


def _bound_shifts(track: WitnessTrack, shifts_mm: Floats) -> ErrorBox:
    """Return the limits of `shifts_mm`, extended wherever they reach the end of the search."""
    limits_mm, signs = np.array([shifts_mm.min(axis=0), shifts_mm.max(axis=0)]), np.c_[[-1, 1]]
    size_mm = np.ptp(np.reshape(track.footprint.bounds, (2, 2)), axis=0)
    limits_mm += signs * size_mm * (signs * limits_mm >= MAX_SHIFT_MM)
    (x0, y0), (x1, y1) = limits_mm.tolist()
    return ErrorBox((x0, y0), (x1, y1))
