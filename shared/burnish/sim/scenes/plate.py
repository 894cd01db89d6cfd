"""A rusty plate under one of the cleaning cell's cameras."""

import zlib

import numpy as np

from burnish.cleaning.camera_geometry import CameraGeometry
from burnish.cleaning.landmarks import get_pivot
from burnish.cleaning.placement import Placement
from burnish.cleaning.regions import Region, build_region, rasterize_geometry
from burnish.cleaning.tiles import Rectangle
from burnish.config.camera import SimulatedSettings
from burnish.config.cell import Cell
from burnish.config.cleaning import CleaningRecipe
from burnish.devices.gantry import Point
from burnish.errors import BurnishError
from burnish.files.images import Image
from burnish.sim.plate import Faults, Plate
from burnish.sim.scenes.spot import compute_pointing_error_mm
from burnish.sim.world import World

_MARGIN_MM = 5
# A part that the camera locates is misplaced by up to this share of what its recipe allows.
_PLACEMENT_SHARE = 0.3


class PlateScene:
    """Creates a plate for each new part, which all the cell's cameras see.

    It has the shape of the recipe's region, or else covers the areas of all recipes without one.
    A new plate inherits the `faults` of the previous one. `geometry` is the camera's true one.
    """

    def __init__(self, world: World, cell: Cell, camera: SimulatedSettings) -> None:
        cleaning = cell.need("cleaning", cell.cleaning)
        overview = cleaning.overview
        mount = overview if overview and cell.cameras.get(overview.camera) is camera else cleaning
        self._world, self._camera = world, camera
        self._recipes = {
            name: recipe
            for name, recipe in cell.recipes.items()
            if isinstance(recipe, CleaningRecipe)
        }
        if not self._recipes:
            raise BurnishError(
                "the plate scene needs a cleaning recipe to define the plate's position"
            )
        self._travel_mm = cell.need("gantry", cell.gantry).travel_mm
        self._field_mm, self._rotation_deg = mount.field_mm, camera.rotation_deg
        self.geometry = CameraGeometry.from_nominal(
            camera.size_px,
            mount.field_mm,
            mount.camera_offset_mm,
            camera.rotation_deg,
            camera.mirrored,
        )
        self._has_pointing_error = any(
            getattr(settings, "scene", "") == "spot" for settings in cell.cameras.values()
        )
        world.plate = self._create_plate(None, Faults())

    def move_camera(self, shift_mm: Point = (0, 0), turn_deg: float = 0, scale: float = 1) -> None:
        """Shift the camera on its bracket, turn it about its axis, and scale its field."""
        geometry, (x_mm, y_mm) = self.geometry, self.geometry.camera_offset_mm
        self._field_mm = scale * self._field_mm[0], scale * self._field_mm[1]
        self._rotation_deg += turn_deg
        offset_mm = x_mm + shift_mm[0], y_mm + shift_mm[1]
        self.geometry = CameraGeometry.from_nominal(
            geometry.size_px, self._field_mm, offset_mm, self._rotation_deg, geometry.mirrored
        )

    def render_frame(self, part: str | None) -> tuple[Image, dict[str, float]]:
        plate, camera = self._world.plate, self._camera
        assert isinstance(plate, Plate)
        if part is not None and self._compute_seed(part) != plate.seed:
            self._world.plate = plate = self._create_plate(part, plate.faults)
        (x, y), (offset_x, offset_y) = self._world.position_mm, self.geometry.camera_offset_mm
        centre_mm, shape = (x + offset_x, y + offset_y), (camera.size_px[1], camera.size_px[0])
        image = plate.photograph(
            centre_mm, self._field_mm, shape, self._rotation_deg, camera.mirrored
        )
        view = Rectangle.from_centre(centre_mm, self.geometry.field_mm)
        if not (truth := plate.compute_truth(view)):
            return image, {}
        return image, {
            "fraction": truth.rust_fraction,
            "damaged": float(truth.damaged),
            "ra_um": truth.ra_um,
        }

    def _get_shaped_recipe(self) -> CleaningRecipe | None:
        recipe = self._recipes.get(self._world.recipe or "")
        return recipe if recipe and recipe.region else None

    def _compute_seed(self, part: str | None) -> int:
        suffix = f"/{self._world.recipe}" if part and self._get_shaped_recipe() else ""
        return zlib.crc32(f"{self._world.seed}/{part}{suffix}".encode())

    def _create_plate(self, part: str | None, faults: Faults) -> Plate:
        seed = self._compute_seed(part)
        if part and (recipe := self._get_shaped_recipe()):
            region = build_region(recipe.region, recipe.origin_mm, recipe.size_mm)
            plate = create_shaped_plate(seed, region, faults)
        else:
            plate = self._create_rectangular_plate(seed, faults)
        if self._has_pointing_error:  # The same error as in the spot scene.
            plate.beam_error_mm = compute_pointing_error_mm(self._world.seed, part)
        return plate

    def _create_rectangular_plate(self, seed: int, faults: Faults) -> Plate:
        areas = [
            Rectangle(*recipe.origin_mm, *recipe.size_mm)
            for recipe in self._recipes.values()
            if recipe.size_mm and not recipe.region
        ] or [Rectangle(0, 0, _MARGIN_MM, _MARGIN_MM)]
        x, y = (max(min(area[axis] for area in areas), 0) - _MARGIN_MM for axis in (0, 1))
        right, top = (
            min(max(area[axis] + area[axis + 2] for area in areas), travel_mm) + _MARGIN_MM
            for axis, travel_mm in enumerate(self._travel_mm)
        )
        return Plate(seed, (x, y), (max(right - x, _MARGIN_MM), max(top - y, _MARGIN_MM)), faults)


def create_shaped_plate(seed: int, region: Region, faults: Faults) -> Plate:
    """Return a plate with the shape of `region`, slightly misplaced unless it is in a fixture.

    Its fiducials are holes. Its `region` is the true one.
    """
    if region.method != "fixture":
        settings = region.settings
        x, y, turn = _PLACEMENT_SHARE * np.random.default_rng([seed, 5]).uniform(-1, 1, 3)
        offset_mm = x * settings.max_offset_mm, y * settings.max_offset_mm
        region = region.apply_placement(
            Placement(offset_mm, turn * settings.max_rotation_deg, get_pivot(region))
        )
    material = region.material - region.fiducials
    left, bottom = np.floor(material.bounds[:2]).tolist()
    width, height = np.ceil(np.subtract(material.bounds[2:], (left, bottom))).tolist()
    plate = Plate(seed, (left, bottom), (width, height), faults)
    view = Rectangle(left, bottom, width, height)
    plate.is_material = rasterize_geometry(material, view, plate.rust_um.shape)
    plate.region = region
    return plate
