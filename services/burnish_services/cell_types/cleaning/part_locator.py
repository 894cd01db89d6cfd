"""Locates the part, and verifies that it stays there."""

import numpy as np
import shapely

from burnish.cleaning.placement import Placement
from burnish.cleaning.regions import list_rings
from burnish.errors import BurnishError
from burnish.messages.cleaning import PartLocated
from burnish.reasons import ReasonCode
from burnish_services.cell_types.cleaning.progress import Progress
from burnish_services.cell_types.cleaning.survey import Survey
from burnish_services.cell_types.cleaning.toolhead import Toolhead
from burnish_services.job_runner.job import Job
from burnish_services.job_runner.machine import Machine

_DRAWING_TOLERANCE_MM = 0.05


class PartLocator:
    """Replaces the nominal plan of `survey` with one for the part's measured placement."""

    def __init__(
        self, job: Job, machine: Machine, survey: Survey, toolhead: Toolhead, progress: Progress
    ) -> None:
        self._job, self._machine, self._survey = job, machine, survey
        self._toolhead, self._progress = toolhead, progress
        self._views_mm = survey.plan.locating_views_mm

    def locate_part(self) -> None:
        """Move the plan to where the part is. Raise if it is missing or misplaced."""
        plan = self._survey.plan
        if plan.recipe.region:
            plan = plan.apply_placement(self._measure_placement())
            self._survey.plan = plan
        region, unreachable = plan.region, plan.planner.unreachable
        shapes = {name: getattr(region, name) for name in ("material", "required", "keep_out")}
        detail = {
            name: list_rings(shape.simplify(_DRAWING_TOLERANCE_MM))
            for name, shape in (shapes | {"unreachable": unreachable}).items()
        }
        self._job.record_result(
            PartLocated(
                **self._job.get_result_fields(step="locate"),
                offset_x_mm=plan.placement.offset_mm[0],
                offset_y_mm=plan.placement.offset_mm[1],
                rotation_deg=plan.placement.rotation_deg,
                area_mm2=region.required.area,
                unreachable_mm2=unreachable.area,
                simulated=self._job.cell.simulated,
                detail=detail,
            )
        )

    def check_position(self) -> None:
        """Locate the part again. Raise if it is no longer where the plan has it."""
        if not self._views_mm:
            return
        region, motion = self._survey.plan.region, self._measure_placement()
        points_mm = shapely.get_coordinates(region.area)
        distance_mm = np.hypot(*(motion.transform_points(points_mm) - points_mm).T).max()
        if distance_mm > region.uncertainty_mm + motion.uncertainty_mm:
            raise BurnishError(
                f"The part moved by {distance_mm:.1f} mm after it was located. "
                "Clamp it, and run it again.",
                ReasonCode.PART_MISPLACED,
            )

    def wait_until_armed(self) -> None:
        """Wait for arming, then check the position, as an operator may have touched the part."""
        while self._machine.wait_until_armed() and not self._toolhead.is_swapped:
            self.check_position()
        self._survey.check_illuminant()

    def _measure_placement(self) -> Placement:
        """Return the part's placement relative to the current plan's region."""
        views = []
        for centre_mm in self._views_mm:
            self._toolhead.mount_tool("camera")
            self._progress.report_step("locate the part")
            views.append((centre_mm, self._survey.capture_area(centre_mm, "locate")))
        return self._survey.measure_placement(views)
