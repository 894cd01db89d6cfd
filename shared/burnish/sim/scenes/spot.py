"""The guide beam near its target, in a fixed camera that may be rotated or mirrored."""

import math
import zlib
from dataclasses import replace

import numpy as np

from burnish.config.camera import SimulatedSettings
from burnish.config.cell import Cell
from burnish.files.images import Image
from burnish.sim.beam import Beam, Sensor
from burnish.sim.world import World
from burnish.spot.settings import AlignmentRecipe

_RADII_MM = (0.24, 0.2)
_MAX_POINTING_ERROR_MM = 1.5
_SENSOR = Sensor(slope=(0.03, -0.02), hot_pixels=12)


def compute_pointing_error_mm(seed: int, part: str | None) -> tuple[float, float]:
    """Return the beam's offset from its commanded position, which varies between parts."""
    rng = np.random.default_rng([seed, zlib.crc32((part or "").encode())])
    x_mm, y_mm = rng.uniform(-_MAX_POINTING_ERROR_MM, _MAX_POINTING_ERROR_MM, 2).tolist()
    return x_mm, y_mm


class SpotScene:
    """The camera is centred on the start position of the cell's first alignment recipe.

    Without a gantry the beam is near the centre, and without a laser it is always on.
    """

    def __init__(self, world: World, cell: Cell, camera: SimulatedSettings) -> None:
        self._world, self._cell, self._camera = world, cell, camera
        starts = [
            recipe.start_mm
            for recipe in cell.recipes.values()
            if isinstance(recipe, AlignmentRecipe)
        ]
        self._target_mm = starts[0] if starts and cell.gantry else (0.0, 0.0)
        self._rng = np.random.default_rng(world.seed)

    def render_frame(self, part: str | None) -> tuple[Image, dict[str, float]]:
        camera, world = self._camera, self._world
        (width, height), mm_per_px = camera.size_px, camera.mm_per_px or 0.02
        world.pointing_error_mm = compute_pointing_error_mm(world.seed, part)
        offset_mm = np.add(world.position_mm, world.pointing_error_mm) - self._target_mm
        rotation_rad = math.radians(camera.rotation_deg)
        offset_px = (
            complex(offset_mm[0], -offset_mm[1] if camera.mirrored else offset_mm[1]) / mm_per_px
        )
        offset_px *= complex(math.cos(rotation_rad), math.sin(rotation_rad))
        x, y = (width - 1) / 2 + offset_px.real, (height - 1) / 2 - offset_px.imag
        major, minor = (radius / mm_per_px for radius in _RADII_MM)
        beam = Beam(x, y, major, minor, angle_rad=-rotation_rad, order=1.2, speckle=0.06)
        irradiance = np.zeros((height, width), np.float32)
        if world.guide_on or not self._cell.laser:
            ghost = replace(beam, x_px=x + 3 * major, y_px=y - minor, peak=0.1)
            irradiance += beam.render_irradiance(
                irradiance.shape, self._rng
            ) + ghost.render_irradiance(irradiance.shape, self._rng)
        truth = {
            "x_px": x,
            "y_px": y,
            "error_px": abs(offset_px),
            "error_mm": abs(offset_px) * mm_per_px,
        }
        return _SENSOR.capture_image(irradiance, self._rng), truth
