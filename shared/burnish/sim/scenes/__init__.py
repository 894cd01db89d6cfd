"""Scenes for simulated cameras, selected by the cell-file key `scene`."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from burnish.config.camera import SimulatedSettings
from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.files.images import Image
from burnish.sim.calibration_mark import render_mark
from burnish.sim.disturbances import apply_disturbance
from burnish.sim.references import ReferenceCamera
from burnish.sim.scenes.surface import SurfaceScene
from burnish.sim.surface import PIXEL_UM
from burnish.sim.world import World
from burnish.subject import Reference


class Scene(Protocol):
    def render_frame(self, part: str | None) -> tuple[Image, dict[str, float]]:
        """Return the current image and its ground truth. A new `part` is a new workpiece."""


type SceneFactory = Callable[[World, Cell, SimulatedSettings], Scene]


class CameraView:
    """A scene through one camera. `disturbance` may be replaced between frames."""

    def __init__(self, scene: Scene, world: World, cell: Cell, camera: SimulatedSettings) -> None:
        self.disturbance = camera.disturbance
        self.scene, self._world, self._cell, self._camera = scene, world, cell, camera
        self._rng = np.random.default_rng(cell.simulator.seed)

    def render_frame(self, part: str | None) -> tuple[Image, dict[str, float]]:
        disturbance = self.disturbance
        if isinstance(self.scene, SurfaceScene):  # It needs no resampling for a zoom.
            image, truth = self.scene.render_frame(part, disturbance.zoom)
            disturbance = disturbance.model_copy(update={"zoom": 1})
        else:
            image, truth = self.scene.render_frame(part)
        return apply_disturbance(image, disturbance), truth

    def render_reference(self, reference: Reference) -> Image:
        """Return a frame of `reference`, which is placed anew for each frame."""
        if reference == "mark":
            if not (geometry := getattr(self.scene, "geometry", None)):
                raise BurnishError(f"the simulated scene {self._camera.scene!r} is not on a gantry")
            image = render_mark(geometry, self._world.position_mm, self._world.mark_mm, self._rng)
            return apply_disturbance(image, self.disturbance)
        optics = create_reference_camera(self._cell, self._camera)
        return optics.render_reference(reference, self._rng, self.disturbance)


def _load_plate_scene() -> SceneFactory:
    from burnish.sim.scenes.plate import PlateScene

    return PlateScene


def _load_spot_scene() -> SceneFactory:
    from burnish.sim.scenes.spot import SpotScene

    return SpotScene


def _load_stripe_scene() -> SceneFactory:
    from burnish.sim.scenes.stripe import StripeScene

    return StripeScene


# Keyed by `camera.scene`. A scene is imported on use, with the algorithm packages that it needs.
_SCENE_LOADERS: dict[str, Callable[[], SceneFactory]] = {
    "surface": lambda: SurfaceScene,
    "plate": _load_plate_scene,
    "spot": _load_spot_scene,
    "stripe": _load_stripe_scene,
}


def open_scene(world: World, cell: Cell, camera: SimulatedSettings) -> CameraView:
    """Return the view of `world` through the simulated `camera`."""
    create_scene = _SCENE_LOADERS[camera.scene]()
    return CameraView(create_scene(world, cell, camera), world, cell, camera)


def create_reference_camera(cell: Cell, camera: SimulatedSettings) -> ReferenceCamera:
    """Return the nominal optics of a camera whose scene is `surface` or `plate`."""
    if camera.scene == "surface":
        return ReferenceCamera(camera.size_px, camera.mm_per_px or PIXEL_UM / 1000)
    if camera.scene == "plate":
        width_mm = cell.need("cleaning", cell.cleaning).field_mm[0]
        mm_per_px = camera.mm_per_px or width_mm / camera.size_px[0]
        return ReferenceCamera(camera.size_px, mm_per_px, colour=True)
    raise BurnishError(f"the simulated scene {camera.scene!r} cannot show a station reference")
