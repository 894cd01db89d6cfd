"""Calibrates a camera to the gantry, from a fixed mark seen at known gantry positions."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from burnish.cleaning.calibration_mark import Mark, find_mark
from burnish.cleaning.camera_geometry import CameraGeometry
from burnish.devices.gantry import Point
from burnish.dtypes import Floats
from burnish.errors import BurnishError
from burnish.files.images import Image
from burnish.reasons import ReasonCode

MIN_FOCUS_SCORE = 0.2
MAX_ANISOTROPY = 0.02
MAX_RESIDUAL_MM = 0.1
MAX_RESIDUAL_PX = 1.5

_SEARCH_RING_COUNT = 3
_MIN_PROBE_PX = 3


def calibrate_camera(
    capture_at: Callable[[Point], Image],
    mark_mm: Point,
    nominal_offset_mm: Point,
    nominal_field_mm: Point,
    travel_mm: Point,
) -> CameraGeometry:
    """Find the mark, view it at nine positions across the image, and fit the camera's geometry.

    Parameters
    ----------
    capture_at : callable
        Moves the gantry to (x, y), and returns a raw image.
    mark_mm : (x, y)
        The mark's position, in the beam's coordinates.
    nominal_offset_mm, nominal_field_mm : (x, y)
        Approximate values, which only guide the search. It extends 1.5 fields in each direction.
    travel_mm : (x, y)
        No position outside this travel is requested.

    Raises
    ------
    BurnishError
        If the mark is not found, is blurred, or does not move linearly with the gantry.
    """
    tracker = _MarkTracker(capture_at, travel_mm)
    step_mm = min(nominal_field_mm) / 2
    start_mm, first = tracker.search_mark(np.subtract(mark_mm, nominal_offset_mm), step_mm)
    px_per_mm = np.column_stack(
        [tracker.probe_axis(start_mm, first, axis * step_mm / 2) for axis in np.eye(2)]
    )
    if np.linalg.cond(px_per_mm) > 2:
        raise _create_anisotropy_error(px_per_mm)
    centre_px = (np.array(tracker.size_px) - 1) / 2
    spread_px = 0.8 * (centre_px - 1.3 * first.radius_px)
    if spread_px.min() < 0.2 * centre_px.min():
        raise BurnishError(
            "The mark fills too much of the image. Print one of a third of the field's height.",
            ReasonCode.REFERENCE_NOT_FOUND,
        )
    targets_px = centre_px + spread_px * list(product((-1, 0, 1), repeat=2))
    stops_mm = start_mm + np.linalg.solve(px_per_mm, (targets_px - first.centre_px).T).T
    stops_mm = stops_mm.round(3)  # The controller's resolution.
    marks = [tracker.require_mark(stop_mm) for stop_mm in stops_mm]
    return _fit_geometry(np.subtract(mark_mm, stops_mm), marks, tracker.size_px)


@dataclass
class _MarkTracker:
    capture_at: Callable[[Point], Image]
    travel_mm: Point
    size_px: tuple[int, int] = (0, 0)

    def view_mark(self, stop_mm: Floats) -> Mark | None:
        if not self._is_in_travel(stop_mm):
            return None
        image = self.capture_at((float(stop_mm[0]), float(stop_mm[1])))
        self.size_px = image.shape[1], image.shape[0]
        return find_mark(image)

    def require_mark(self, stop_mm: Floats) -> Mark:
        if mark := self.view_mark(stop_mm):
            return mark
        remedy = (
            "Fix the page flat, and light it evenly."
            if self._is_in_travel(stop_mm)
            else "That is outside the travel: move the recipe's mark_mm inwards."
        )
        raise BurnishError(
            f"The mark was not seen from ({stop_mm[0]:g}, {stop_mm[1]:g}) mm. {remedy}",
            ReasonCode.REFERENCE_NOT_FOUND,
        )

    def search_mark(self, nominal_mm: Floats, step_mm: float) -> tuple[Floats, Mark]:
        """Return the first position that shows the mark, on a grid around `nominal_mm`."""
        steps = range(-_SEARCH_RING_COUNT, _SEARCH_RING_COUNT + 1)
        for x, y in sorted(product(steps, steps), key=lambda step: abs(complex(*step))):
            stop_mm = (nominal_mm + step_mm * np.array([x, y])).round(3)
            if mark := self.view_mark(stop_mm):
                return stop_mm, mark
        raise BurnishError(
            f"The mark was not found within {_SEARCH_RING_COUNT * step_mm:g} mm of its expected "
            "position. Check the sign and size of camera_offset_mm, the focus and the light, and "
            f"that the mark is between a third of the image's height and 12 px wide.",
            ReasonCode.REFERENCE_NOT_FOUND,
        )

    def probe_axis(self, start_mm: Floats, first: Mark, step_mm: Floats) -> Floats:
        """Return the mark's motion in pixels per mm of gantry motion along `step_mm`."""
        for factor in 1, -1, 0.25, -0.25:
            if mark := self.view_mark(start_mm + factor * step_mm):
                shift_px = mark.centre_px - first.centre_px
                if np.linalg.norm(shift_px) < _MIN_PROBE_PX:
                    raise BurnishError(
                        "The mark does not move in the image when the gantry moves along "
                        f"{'xy'[int(step_mm.argmax())]}. The camera must be on the gantry, and "
                        "the mark on the table.",
                        ReasonCode.POOR_FIT,
                    )
                return shift_px / (factor * step_mm.sum())
        raise BurnishError(
            "The mark leaves the image on the smallest move. Check cleaning.field_mm.",
            ReasonCode.REFERENCE_NOT_FOUND,
        )

    def _is_in_travel(self, stop_mm: Floats) -> bool:
        return bool(np.all((stop_mm >= 0) & (stop_mm <= self.travel_mm)))


def _fit_geometry(
    relative_mm: Floats, marks: list[Mark], size_px: tuple[int, int]
) -> CameraGeometry:
    """Fit the mark's position relative to the beam as an affine function of its pixel."""
    pixels = np.array([mark.centre_px for mark in marks]) - (np.array(size_px) - 1) / 2
    design = np.column_stack([pixels, np.ones(len(marks))])
    coefficients = np.linalg.lstsq(design, relative_mm)[0]
    matrix = coefficients[:2].T
    residual_mm = float(np.hypot(*(relative_mm - design @ coefficients).T).max())
    limit_mm = max(MAX_RESIDUAL_MM, MAX_RESIDUAL_PX * float(np.linalg.norm(matrix, 2)))
    if residual_mm > limit_mm:
        raise BurnishError(
            f"The mark's positions deviate from a linear map by {residual_mm:.2f} mm; the limit is "
            f"{limit_mm:.2f}. Check for a loose mark or camera, backlash and lens distortion.",
            ReasonCode.POOR_FIT,
        )
    if np.linalg.cond(matrix) > 1 + MAX_ANISOTROPY:
        raise _create_anisotropy_error(matrix)
    geometry = CameraGeometry(
        size_px=size_px,
        mm_per_px=matrix.tolist(),
        camera_offset_mm=coefficients[2].tolist(),
        residual_mm=residual_mm,
        blur_px=float(np.median([mark.blur_px for mark in marks])),
    )
    if (geometry.focus_score or 0) < MIN_FOCUS_SCORE:
        raise BurnishError(
            f"The focus score is {geometry.focus_score:.2f}, below {MIN_FOCUS_SCORE:g}: an edge "
            f"is {geometry.blur_px:.1f} px wide. Focus the camera on the mark.",
            ReasonCode.BLURRED,
        )
    return geometry


def _create_anisotropy_error(matrix: Floats) -> BurnishError:
    return BurnishError(
        f"The image's scale differs by {np.linalg.cond(matrix) - 1:.1%} between two directions; "
        f"the limit is {MAX_ANISOTROPY:.0%}. Check that the camera looks straight down, that the "
        "gantry is square, and its steps per mm.",
        ReasonCode.POOR_FIT,
    )
