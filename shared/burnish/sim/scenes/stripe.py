"""A bent tube under the laser line, flattened most near the middle of its bend."""

import math
import zlib
from itertools import count

import numpy as np

from burnish.config.camera import SimulatedSettings
from burnish.config.cell import Cell
from burnish.dtypes import Floats
from burnish.files.images import Image
from burnish.profile.section import Ellipse
from burnish.profile.settings import TubeRecipe
from burnish.sim.stripe import Scanner
from burnish.sim.world import World

_DIAMETER_MM = 20.0
_OFF_CENTRE_MM = 1.5  # The maximum offset of the tube from the centre of the line.


def create_scanner(camera: SimulatedSettings) -> Scanner:
    width, height = camera.size_px
    return Scanner(width, height, camera.mm_per_px * width if camera.mm_per_px else 48.0)


class StripeScene:
    """The tube follows the cell's first tube recipe. The part id seeds its geometry."""

    def __init__(self, world: World, cell: Cell, camera: SimulatedSettings) -> None:
        self._world, self._scanner, self._frames = world, create_scanner(camera), count()
        recipe = next((r for r in cell.recipes.values() if isinstance(r, TubeRecipe)), None)
        self._diameter_mm = (recipe and recipe.nominal_mm) or _DIAMETER_MM
        self._traced_pose: object = None
        self._bend = recipe.bend if recipe else None
        if bend := self._bend:
            along = np.linspace(-self._diameter_mm, bend.length_mm + self._diameter_mm, 4001)
            self._centre_line = np.array(
                [bend.compute_scan_position(position_mm)[:3] for position_mm in along]
            ).T

    def render_frame(self, part: str | None) -> tuple[Image, dict[str, float]]:
        frame = next(self._frames)
        seed = zlib.crc32(f"{self._world.seed}/{part or frame}".encode())
        max_ovality, peak_position, shift = np.random.default_rng(seed).uniform(
            (0.02, 0.4, -1), (0.14, 0.6, 1)
        )
        ovality, offset = max_ovality, shift * _OFF_CENTRE_MM
        if bend := self._bend:
            along, *centre = self._centre_line
            arc_position = along[
                np.hypot(*(centre - np.array(self._world.position_mm)[:, None])).argmin()
            ]
            ovality *= math.exp(
                -(((arc_position / max(bend.length_mm, 1e-9) - peak_position) / 0.25) ** 2)
            )
        # Bending flattens a tube in the plane of the bend, which is horizontal.
        major, minor = self._diameter_mm * (1 + ovality / 2), self._diameter_mm * (1 - ovality / 2)
        tube = Ellipse(0, self._scanner.table_z_mm + major / 2, major, minor, 90)
        if (pose := (seed, self._world.position_mm)) != self._traced_pose:
            self._trace = self._scanner.trace_stripe(
                tube, lambda x_mm: self._compute_lateral_offset(x_mm - offset)
            )
            self._traced_pose = pose
        image = self._scanner.render_trace(self._trace, seed + frame)
        truth = {
            "major_mm": major,
            "minor_mm": minor,
            "ovality": ovality,
            "worst_ovality": max_ovality,
        }
        return image, {name: float(value) for name, value in truth.items()}

    def _compute_lateral_offset(self, x_mm: Floats) -> Floats:
        """Return the signed distance of each point of the laser line from the centre line."""
        if not self._bend:
            return x_mm
        line = np.exp(1j * math.radians(self._bend.line_deg))
        centre = self._centre_line[1] + 1j * self._centre_line[2]
        heading = np.exp(1j * np.angle(np.gradient(centre)))
        sampled = np.linspace(x_mm[0], x_mm[-1], 129)
        points = complex(*self._world.position_mm) + sampled * line
        nearest_indices = np.abs(points[:, None] - centre).argmin(axis=1)
        left = ((points - centre[nearest_indices]) / heading[nearest_indices]).imag
        return np.asarray(
            np.interp(x_mm, sampled, left * np.sign((line / heading[nearest_indices]).imag))
        )
