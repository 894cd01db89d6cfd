"""The geometry of a cleaning cell's cameras on the gantry."""

import re
from dataclasses import dataclass
from typing import Self

from burnish.calibration.settings import StationRecipe
from burnish.cleaning.camera_geometry import (
    CameraGeometry,
    check_mismatch_latch,
    load_camera_geometry,
)
from burnish.cleaning.settings import CleaningSettings, OverviewSettings
from burnish.config.cell import Cell
from burnish.devices.gantry import Point
from burnish.dtypes import Floats
from burnish.errors import BurnishError
from burnish.files.images import Image
from burnish.files.json_hash import hash_json
from burnish.reasons import ReasonCode

MAX_SCALE_DIFFERENCE = 0.02
_GEOMETRY_KEYS = {"kind", "serial", "source", "size_px", "rotation_deg", "mirrored"}
_GEOMETRY_FEATURES = re.compile(
    "Reverse|Offset[XY]|Center[XY]|Width|Height|Binning|Decimation|Scaling"
)


def get_mount_settings(cell: Cell, camera: str) -> CleaningSettings | OverviewSettings:
    """Return the table that holds the nominal field and offset of `camera`."""
    station = cell.need("cleaning", cell.cleaning)
    overview = station.overview
    return overview if overview and overview.camera == camera else station


def hash_camera_setup(cell: Cell, camera: str) -> str:
    """Return a hash of the keys that affect the geometry of `camera`. Exposure is not one."""
    settings, mount = cell.cameras[camera], get_mount_settings(cell, camera)
    features = getattr(settings, "features", {})
    setup = [
        settings.model_dump(mode="json", include=_GEOMETRY_KEYS, exclude_defaults=True),
        {name: value for name, value in features.items() if _GEOMETRY_FEATURES.match(name)},
        mount.model_dump(mode="json", include={"field_mm", "camera_offset_mm"}),
        cell.need("cleaning", cell.cleaning).mount,
    ]
    return hash_json(setup)


def check_geometry(cell: Cell, camera: str, geometry: CameraGeometry) -> None:
    """Raise if the cell file or the station calibration contradicts the stored `geometry`."""
    is_simulated = cell.cameras[camera].kind == "simulated"
    is_scene_geometry = is_simulated and geometry.setup_hash is None
    if geometry.setup_hash != hash_camera_setup(cell, camera) and not is_scene_geometry:
        raise BurnishError(
            f"The device, sensor region, mirroring, mount, field_mm or camera_offset_mm of camera "
            f"{camera!r} changed after its calibration to the gantry. Restore the cell file, or "
            "run `burnish camera calibrate`.",
            ReasonCode.CALIBRATION_MISMATCH,
        )
    station = cell.open_station(camera)
    if is_simulated or station.get_status().check != "valid":
        return
    mm_per_px = station.get_calibration().mm_per_px
    if abs(mm_per_px / geometry.pixel_mm - 1) > MAX_SCALE_DIFFERENCE:
        raise BurnishError(
            f"Camera {camera!r} has {mm_per_px:.4g} mm/px in its station calibration, and "
            f"{geometry.pixel_mm:.4g} in its calibration to the gantry; they may differ by "
            f"{MAX_SCALE_DIFFERENCE:.0%}. After changing its lens or height, run both `burnish "
            "station calibrate` and `burnish camera calibrate`. Also check station.print_scale.",
            ReasonCode.CALIBRATION_MISMATCH,
        )


@dataclass(frozen=True)
class MountedCamera:
    """A camera's field of view and its offset from the beam, along the gantry's axes, in mm."""

    name: str
    key: str  # The cell file's table.
    field_mm: Point
    offset_mm: Point
    geometry: CameraGeometry | None  # From the camera-to-gantry calibration.

    @classmethod
    def from_settings(
        cls,
        cell: Cell,
        key: str,
        settings: CleaningSettings | OverviewSettings,
        is_calibration_required: bool,
    ) -> Self:
        """`is_calibration_required` refuses a real camera whose geometry was not measured."""
        if settings.camera not in cell.cameras:
            raise BurnishError(f"{key}.camera is {settings.camera!r}, which is not in [cameras]")
        name, camera = settings.camera, cell.cameras[settings.camera]
        check_mismatch_latch(cell.state, name)
        if geometry := load_camera_geometry(cell.state, name):
            check_geometry(cell, name, geometry)
            return cls(name, key, geometry.field_mm, geometry.camera_offset_mm, geometry)
        if camera.kind == "simulated":
            is_calibration_required = bool(camera.rotation_deg or camera.mirrored)
        else:  # Otherwise a lost file would silently restore the nominal offset and orientation.
            is_calibration_required |= any(
                isinstance(recipe, StationRecipe)
                and (recipe.camera, recipe.action) == (name, "gantry")
                for recipe in cell.recipes.values()
            )
        if is_calibration_required:
            raise BurnishError(
                f"Camera {name!r} is not calibrated to the gantry, and if it is rotated or "
                "mirrored, the beam would miss its targets. Run `burnish camera calibrate`.",
                ReasonCode.NOT_CALIBRATED,
            )
        return cls(name, key, settings.field_mm, settings.camera_offset_mm, None)

    def get_stop(self, centre_mm: Point) -> Point:
        """Return the gantry position that centres the part's point `centre_mm` in the image."""
        return centre_mm[0] - self.offset_mm[0], centre_mm[1] - self.offset_mm[1]

    def orient_image(self, image: Image) -> Image:
        """Return the field of view with its columns along +x and its rows along +y."""
        return self._get_geometry(image).orient_image(image)

    def compute_pixel_transform(self, image: Image, centre_mm: Point) -> Floats:
        """Return the affine map (2, 3) from the beam's coordinates to the pixels of `image`."""
        return self._get_geometry(image).compute_pixel_transform(centre_mm)

    def _get_geometry(self, image: Image) -> CameraGeometry:
        if self.geometry:
            self.geometry.check_image(image)
            return self.geometry
        (field_x, field_y), (height_px, width_px) = self.field_mm, image.shape[:2]
        if not 0.9 < (width_px / height_px) / (field_x / field_y) < 1.1:
            raise BurnishError(
                f"The image is {width_px} x {height_px} px, but {self.key}.field_mm is "
                f"{field_x:g} x {field_y:g}. Make the aspect ratios match, with the image's width "
                "along x, or run `burnish camera calibrate`.",
                ReasonCode.IMAGE_SIZE,
            )
        return CameraGeometry.from_nominal((width_px, height_px), self.field_mm, self.offset_mm)
