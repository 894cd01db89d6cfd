"""The tools on the gantry: which one is mounted, the beam's alignment, and its emission."""

from collections.abc import Sequence
from typing import Literal

from burnish.cleaning.choosing import Choice
from burnish.cleaning.loop import Tile
from burnish.cleaning.parameters import PassParameters
from burnish.devices.gantry import Line
from burnish.errors import BurnishError
from burnish.messages.cleaning import LaserPassStarted
from burnish.reasons import ReasonCode
from burnish.spot.settings import AlignmentRecipe
from burnish_services.cell_types.alignment import job as alignment
from burnish_services.cell_types.cleaning.plan import Plan
from burnish_services.cell_types.cleaning.survey import get_position_fields
from burnish_services.job_runner.job import Job
from burnish_services.job_runner.machine import Machine

Tool = Literal["camera", "laser"]


class Toolhead:
    """`shift_mm` is the alignment's correction, and `beam_on_s` the time of the recorded passes."""

    def __init__(self, job: Job, machine: Machine, plan: Plan) -> None:
        self.is_swapped = plan.station.mount == "swapped"
        self.shift_mm = 0.0, 0.0
        self.beam_on_s = 0.0
        self._job, self._machine, self._alignment = job, machine, plan.recipe.alignment
        self._is_aligned = False
        self._mounted_tool: Tool | None = None

    def mount_tool(self, tool: Tool) -> None:
        if self.is_swapped and tool != self._mounted_tool:
            self._machine.disarm_laser()
            self._machine.set_guide_beam(False)
            self._job.wait_for_operator(f"Mount the {tool}, then confirm.")
            self._machine.disarm_laser()  # Cancel any arming made during the tool change.
            self._mounted_tool, self._is_aligned = tool, False

    def align_beam(self) -> None:
        """Run the recipe's alignment once per mounting, and shift the beam by its offset."""
        cell, name = self._job.cell, self._alignment
        if self._is_aligned or not name:
            return
        self.mount_tool("laser")
        outcome = alignment.run_job(self._job, cell.get_recipe(name, AlignmentRecipe))
        if outcome.verdict != "pass":
            raise BurnishError(
                f"The alignment did not pass: {outcome.summary}", ReasonCode.NOT_CONVERGED
            )
        self.shift_mm = outcome.values["offset_x_mm"], outcome.values["offset_y_mm"]
        self._is_aligned = True

    def record_pass(
        self,
        step: str,
        tile: Tile,
        settings: PassParameters,
        beam_s: float,
        choice: Choice | None = None,
    ) -> None:
        """`choice` is None for a witness track, which is a piece of the tile's next pass."""
        self.beam_on_s += beam_s
        self._job.record_result(
            LaserPassStarted(
                **self._job.get_result_fields(**get_position_fields(step, tile.area.centre_mm)),
                **settings._asdict(),
                tile=tile.number,
                passes=len(tile.passes) + (choice is None),
                beam_on_s=beam_s,
                clean_probability=choice.clean_probability if choice else None,
                damage_probability=choice.damage_probability if choice else None,
                simulated=self._job.cell.simulated,
            )
        )

    def run_path(self, lines: Sequence[Line], settings: PassParameters, lit: bool) -> None:
        beam, speed_mm_s = settings.beam, settings.speed_mm_s
        if self._job.cell.scan_head:
            self._machine.run_swaths(lines, beam, speed_mm_s, settings.spacing_mm, lit)
        else:
            self._machine.run_lines(lines, beam, speed_mm_s, lit)
