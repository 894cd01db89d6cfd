"""Renders the plain cards and the printed target through the simulator's optics."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from burnish.calibration.pattern import MODULES_PER_PITCH, create_tile, select_pitch
from burnish.calibration.record import GREY_REFLECTANCE, PAPER_REFLECTANCE
from burnish.config.camera import Disturbance
from burnish.files.images import Image
from burnish.sim.disturbances import NO_DISTURBANCE, apply_disturbance
from burnish.sim.surface import PIXEL_UM, Field, Lighting, capture_image, generate_noise
from burnish.subject import Reference

INK_REFLECTANCE = 0.05
_SUPERSAMPLING = 4
_MOTTLE = 0.004
_VIEWING_DISTANCE = 3  # In image widths.


@dataclass(frozen=True)
class ReferenceCamera:
    """A camera's nominal optics. A hand-placed target is tilted by up to `max_tilt_deg`."""

    size_px: tuple[int, int] = (640, 480)
    mm_per_px: float = PIXEL_UM / 1000
    colour: bool = False
    lighting: Lighting = field(default_factory=Lighting)
    max_tilt_deg: float = 2

    def render_reference(
        self,
        reference: Reference,
        rng: np.random.Generator,
        disturbance: Disturbance = NO_DISTURBANCE,
        rotation_deg: float | None = None,
    ) -> Image:
        """Return an 8-bit frame of `reference`, at a random position and, by default, rotation."""
        reflectance = 1 + _MOTTLE * generate_noise(self.size_px[::-1], 12, rng)
        if reference == "card":
            reflectance *= GREY_REFLECTANCE
        elif reference == "white":
            reflectance *= PAPER_REFLECTANCE
        else:
            angle_deg = rng.uniform(0, 360) if rotation_deg is None else rotation_deg
            reflectance *= self._render_pattern(rng, disturbance.zoom, angle_deg)
        radiance = np.dstack([reflectance] * 3) if self.colour else reflectance
        image = capture_image(radiance, self.lighting, rng)
        return apply_disturbance(image, disturbance.model_copy(update={"zoom": 1}))

    def _render_pattern(self, rng: np.random.Generator, zoom: float, angle_deg: float) -> Field:
        width, height = self.size_px
        pitch_mm = select_pitch((width * self.mm_per_px, height * self.mm_per_px))
        tile = create_tile(pitch_mm)
        fine_size = width * _SUPERSAMPLING, height * _SUPERSAMPLING
        centring = np.eye(3)
        centring[:2, 2] = (1 - np.array(fine_size)) / 2
        tilt, axis_deg = np.radians(rng.uniform(0, self.max_tilt_deg)), rng.uniform(0, 360)
        perspective = np.diag([1, 1 / np.cos(tilt), 1])
        perspective[2, 1] = np.tan(tilt) / (_VIEWING_DISTANCE * fine_size[0])
        modules_per_px = self.mm_per_px / zoom / _SUPERSAMPLING * MODULES_PER_PITCH / pitch_mm
        placement = np.diag([modules_per_px, modules_per_px, 1])
        placement[:2, 2] = rng.uniform(0, len(tile), 2)
        tilting = _create_rotation(angle_deg - axis_deg) @ perspective @ _create_rotation(axis_deg)
        fine = cv2.warpPerspective(
            tile,
            placement @ tilting @ centring,
            fine_size,
            flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_WRAP,
        )
        paper = cv2.resize(fine, self.size_px, interpolation=cv2.INTER_AREA) / np.float32(255)
        return np.asarray(
            INK_REFLECTANCE + (PAPER_REFLECTANCE - INK_REFLECTANCE) * paper, np.float32
        )


def _create_rotation(angle_deg: float) -> Field:
    return np.vstack([cv2.getRotationMatrix2D((0, 0), angle_deg, 1), (0, 0, 1)])
