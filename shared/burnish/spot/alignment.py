"""Closed-loop beam alignment: measure the spot, apply the calibrated correction, repeat."""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from burnish.errors import BurnishError
from burnish.reasons import ReasonCode
from burnish.spot.calibration import Calibration, Pair, Reading, Vector
from burnish.spot.settings import AlignmentRecipe, View
from burnish.verdict import Verdict, evaluate_interval


class OutOfViewError(BurnishError):
    """The view contains no beam, or too small a fraction of one."""

    code = ReasonCode.NO_BEAM


class Rig(Protocol):
    """A camera and a gantry. Each method raises a `BurnishError` on a refusal."""

    def measure_spot(self, view: str) -> Reading: ...
    def move_to(self, position_mm: Pair) -> None: ...


@dataclass(frozen=True)
class Alignment:
    """The result. `offset_mm` runs from `start_mm` to the target, corrected for backlash."""

    verdict: Verdict
    reading: Reading
    tolerance_px: float
    error_mm: float
    offset_mm: Pair
    move_count: int


class _Stage:
    """Limits the gantry to `reach_mm`, and tracks each axis's side of its backlash."""

    def __init__(self, rig: Rig, recipe: AlignmentRecipe, position_mm: Pair) -> None:
        self._rig, self._start, self._max_distance_mm = (
            rig,
            np.array(recipe.start_mm),
            recipe.reach_mm,
        )
        self.position = np.array(position_mm)
        self.backlash_sides = np.zeros(2)  # 0 until known
        self.backlash = np.zeros(2)

    @property
    def offset_mm(self) -> Vector:
        return np.asarray(
            self.position - self.backlash_sides * self.backlash / 2 - self._start, float
        )

    def move_to(self, position: Vector) -> None:
        if (distance := np.linalg.norm(position - self._start)) > self._max_distance_mm:
            raise BurnishError(
                f"the next move would end {distance:.2f} mm from start_mm, and reach_mm is "
                f"{self._max_distance_mm:g}. Check the optics and start_mm.",
                ReasonCode.OUT_OF_RANGE,
            )
        travel = position - self.position
        if np.abs(travel).max() > 1e-6:
            self._rig.move_to((float(position[0]), float(position[1])))
        self.backlash_sides = np.where(np.abs(travel) > 1e-6, np.sign(travel), self.backlash_sides)
        self.position = position

    def approach_from_below(self, position: Vector, run_up_mm: float) -> None:
        """Move to `position` in the positive direction of both axes, to take up the backlash."""
        self.move_to(position - run_up_mm - self.backlash)
        self.move_to(position)

    def shift_beam(self, by_mm: Vector) -> None:
        """Move the beam by `by_mm`, adding the backlash of each axis that reverses."""
        self.move_to(
            self.position
            + by_mm
            + np.sign(by_mm) * self.backlash * (by_mm * self.backlash_sides < 0)
        )


def align_beam(
    rig: Rig,
    recipe: AlignmentRecipe,
    position_mm: Pair,
    calibrations: dict[str, Calibration],
    on_calibrated: Callable[[str, Calibration], None] = lambda view, calibration: None,
) -> Alignment:
    """Move the gantry until the beam is on target in each of the recipe's views.

    Parameters
    ----------
    rig : Rig
        The cameras and the gantry.
    recipe : AlignmentRecipe
        The views, their tolerances and the limits on motion.
    position_mm : (float, float)
        The gantry's current position.
    calibrations : dict of str to Calibration
        Existing calibrations by view name. A view without one is calibrated first.
    on_calibrated : callable, optional
        Receives the view name and each new calibration.
    """
    stage, move_count = _Stage(rig, recipe, position_mm), 0
    stage.move_to(np.array(recipe.start_mm))
    approach_mm = np.abs(stage.position - position_mm)
    for name, view in recipe.views.items():
        uses_grid_search = name == "search" and recipe.hunt_mm
        reading = (
            _search_grid(rig, stage, recipe) if uses_grid_search else rig.measure_spot(name)
        )  # Raises before any correction if there is no beam.
        stored_calibration = calibrations.get(name)
        calibration = stored_calibration or _calibrate_view(rig, stage, name, view)
        if not stored_calibration:
            on_calibrated(name, calibration)
            reading = rig.measure_spot(name)
        elif name == "search" and np.any(approach_mm <= calibration.backlash_mm):
            stage.approach_from_below(
                stage.position, view.step_mm
            )  # The side of the backlash is unknown.
            reading = rig.measure_spot(name)
        stage.backlash = np.array(calibration.backlash_mm)
        while (
            verdict := _evaluate_reading(reading, view)
        ) != "pass" and move_count < recipe.most_moves:
            if verdict == "measure" and reading.error_px < reading.uncertainty_px / 2:
                break  # The offset is too uncertain to give a direction.
            correction = calibration.compute_correction_mm(reading)
            # The deadband avoids reversing an axis, and its backlash error, for a negligible
            # correction.
            deadband_mm = 0.1 * view.tolerance_px * calibration.mm_per_px
            stage.shift_beam(correction * (np.abs(correction) > deadband_mm))
            previous, reading, move_count = reading, rig.measure_spot(name), move_count + 1
            if reading.error_px - reading.uncertainty_px > max(
                previous.error_px, view.tolerance_px
            ):
                raise BurnishError(
                    f"the error grew from {previous.error_px:.1f} to {reading.error_px:.1f} px, so "
                    "the job stopped. Check the camera's mount; the next run recalibrates.",
                    ReasonCode.NOT_CONVERGED,
                )
        if verdict == "fail":
            break
    x_mm, y_mm = (stage.offset_mm + calibration.compute_correction_mm(reading)).tolist()
    error_mm = reading.error_px * calibration.mm_per_px
    return Alignment(verdict, reading, view.tolerance_px, error_mm, (x_mm, y_mm), move_count)


def _search_grid(rig: Rig, stage: _Stage, recipe: AlignmentRecipe) -> Reading:
    """Visit grid positions, nearest first, until the search view contains the beam."""
    with suppress(OutOfViewError):
        return rig.measure_spot("search")

    def iter_detections(
        centre: Vector, pitch_mm: float, ring_count: int
    ) -> Iterator[tuple[Reading, Vector]]:
        grid = itertools.product(range(-ring_count, ring_count + 1), repeat=2)
        for steps in sorted(grid, key=lambda s: (round(math.hypot(*s)), math.atan2(*s))):
            position = centre + pitch_mm * np.array(steps)
            if math.dist(position, recipe.start_mm) <= recipe.reach_mm:
                stage.move_to(position)
                with suppress(OutOfViewError):
                    yield rig.measure_spot("search"), position

    start, pitch_mm = np.array(recipe.start_mm), recipe.hunt_mm
    for first_detection in iter_detections(start, pitch_mm, int(recipe.reach_mm / pitch_mm)):
        # The first detection is at the view's border, where a calibration step would lose it.
        detections = [first_detection, *iter_detections(first_detection[1], pitch_mm / 2, 1)]
        stage.move_to(min(detections, key=lambda detection: detection[0].error_px)[1])
        return rig.measure_spot("search")
    stage.move_to(start)
    raise BurnishError(
        f"no beam was found in the search view within {recipe.reach_mm:g} mm of start_mm. "
        "Check that the guide beam is on, and that hunt_mm is less than the view's width.",
        ReasonCode.NO_BEAM,
    )


def _evaluate_reading(reading: Reading, view: View) -> Verdict:
    error, uncertainty = reading.error_px, reading.uncertainty_px
    return evaluate_interval(error - uncertainty, error + uncertainty, maximum=view.tolerance_px)


def _calibrate_view(rig: Rig, stage: _Stage, name: str, view: View) -> Calibration:
    """Measure along two sides and the diagonal of a square, then return to its centre."""
    step = view.step_mm
    stage.approach_from_below(stage.position - step / 2, 0.9 * step)
    readings, return_mm = [rig.measure_spot(name)], step + stage.backlash
    for move in (np.array([step, 0]), np.array([0, step]), -return_mm):
        stage.move_to(stage.position + move)
        readings.append(rig.measure_spot(name))
    calibration = Calibration.from_square(readings, step, return_mm)
    stage.backlash = np.array(calibration.backlash_mm)
    stage.shift_beam(np.full(2, step / 2))
    return calibration
