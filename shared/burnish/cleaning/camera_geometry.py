"""How a camera on the gantry is scaled, rotated, mirrored and offset from the beam."""

import json
import math
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import PositiveInt, ValidationError, model_validator

from burnish.devices.gantry import Point
from burnish.dtypes import Floats
from burnish.errors import BurnishError, format_error, refuse_newer_format
from burnish.files.atomic import write_atomically
from burnish.files.json_hash import hash_json
from burnish.files.paths import wrap_read_errors
from burnish.reasons import ReasonCode
from burnish.settings import ConfigModel

if TYPE_CHECKING:  # It imports OpenCV.
    from burnish.files.images import Image

FORMAT_VERSION = 2  # Format 1 has no checksum.
_REMEDY = "Run `burnish camera calibrate`."


class CameraGeometry(ConfigModel):
    """The affine map between a camera's raw pixels and the beam's coordinates.

    Attributes
    ----------
    size_px : (width, height)
        The size of a raw image.
    mm_per_px : 2 x 2 matrix
        Multiplies a step of (columns, rows) to give the step in (x, y), in mm.
    camera_offset_mm : (x, y)
        The offset from the beam to the centre of the image.
    residual_mm, blur_px : float or None
        The calibration's largest fit error, and the 10% to 90% width of a sharp edge.
    setup_hash : str or None
        A hash of the cell file's keys that described the camera and its mount at calibration.
    """

    format_version: int = FORMAT_VERSION
    size_px: tuple[PositiveInt, PositiveInt]
    mm_per_px: tuple[tuple[float, float], tuple[float, float]]
    camera_offset_mm: tuple[float, float]
    residual_mm: float | None = None
    blur_px: float | None = None
    calibrated_at: datetime | None = None
    by: str | None = None
    setup_hash: str | None = None

    @model_validator(mode="after")
    def _check_matrix(self) -> Self:
        largest, smallest = np.linalg.svd(self.mm_per_px, compute_uv=False)
        if not 1e-5 < largest < min(2 * smallest, 100):
            raise ValueError("mm_per_px must be nearly a scaled rotation or reflection")
        return self

    @classmethod
    def from_nominal(
        cls,
        size_px: tuple[int, int],
        field_mm: Point,
        camera_offset_mm: Point,
        rotation_deg: float = 0,
        mirrored: bool = False,
    ) -> Self:
        """Return the geometry of an image that spans `field_mm` along its own columns and rows.

        Its columns run at `rotation_deg` from +x towards +y. Its rows run 90 degrees further,
        or 90 degrees less if it is `mirrored`.
        """
        cosine, sine = math.cos(math.radians(rotation_deg)), math.sin(math.radians(rotation_deg))
        column_mm = field_mm[0] / size_px[0]
        row_mm = field_mm[1] / size_px[1] * (-1 if mirrored else 1)
        matrix = (cosine * column_mm, -sine * row_mm), (sine * column_mm, cosine * row_mm)
        return cls(size_px=size_px, mm_per_px=matrix, camera_offset_mm=camera_offset_mm)

    @property
    def pixel_mm(self) -> float:
        """The mean size of a pixel on the part."""
        return math.sqrt(abs(np.linalg.det(self.mm_per_px)))

    @property
    def rotation_deg(self) -> float:
        """The direction of increasing column, from +x towards +y, from -180 to 180."""
        return math.degrees(math.atan2(self.mm_per_px[1][0], self.mm_per_px[0][0]))

    @property
    def mirrored(self) -> bool:
        return bool(np.linalg.det(self.mm_per_px) < 0)

    @property
    def focus_score(self) -> float | None:
        """1 if an edge is at most two pixels wide; it falls in inverse proportion to the width."""
        return min(2 / self.blur_px, 1) if self.blur_px else None

    @property
    def field_mm(self) -> Point:
        """The width along x and the height of a centred rectangle that fits inside the image."""
        nominal_mm = np.abs(self.mm_per_px) @ self.size_px
        extent_px = np.abs(np.linalg.inv(self.mm_per_px)) @ nominal_mm
        width_mm, height_mm = (nominal_mm / np.max(extent_px / self.size_px)).round(6).tolist()
        return width_mm, height_mm

    def to_values(self) -> dict[str, float]:
        """Return the quantities that a job's record and `burnish camera status` show."""
        values = {
            "mm_per_px": self.pixel_mm,
            "rotation_deg": self.rotation_deg,
            "mirrored": self.mirrored,
            "camera_offset_x_mm": self.camera_offset_mm[0],
            "camera_offset_y_mm": self.camera_offset_mm[1],
            "field_x_mm": self.field_mm[0],
            "field_y_mm": self.field_mm[1],
            "focus_score": self.focus_score,
            "residual_mm": self.residual_mm,
        }
        return {name: float(value) for name, value in values.items() if value is not None}

    def format_summary(self) -> str:
        (width_mm, height_mm), (x_mm, y_mm) = self.field_mm, self.camera_offset_mm
        return (
            f"{1000 * self.pixel_mm:.2f} µm/px, field {width_mm:.2f} x {height_mm:.2f} mm, "
            f"rotated {self.rotation_deg:z.2f}°, {'' if self.mirrored else 'not '}mirrored, "
            f"offset ({x_mm:z.2f}, {y_mm:z.2f}) mm"
        ) + (f", focus score {self.focus_score:.2f}" if self.focus_score else "")

    def compute_pixel_transform(self, centre_mm: Point) -> Floats:
        """Return the 2 x 3 matrix from the beam's (x, y, 1) to the raw image's (column, row).

        The image is centred on `centre_mm`. The first pixel's centre is (0, 0).
        """
        inverse = np.linalg.inv(self.mm_per_px)
        return np.column_stack([inverse, (np.array(self.size_px) - 1) / 2 - inverse @ centre_mm])

    def check_image(self, image: Image) -> None:
        """Raise unless `image` has the size that was calibrated."""
        if image.shape[1::-1] != self.size_px:
            raise BurnishError(
                f"The image is {image.shape[1]} x {image.shape[0]} px, but the camera was "
                f"calibrated to the gantry at {self.size_px[0]} x {self.size_px[1]} px. {_REMEDY}",
                ReasonCode.CALIBRATION_MISMATCH,
            )

    def orient_image(self, image: Image) -> Image:
        """Resample a raw image to cover `field_mm`, with columns along +x and rows along +y."""
        import cv2  # Every service imports this module, for `get_geometry_path`.

        self.check_image(image)
        field_mm = np.array(self.field_mm)
        size_px = np.rint(field_mm / self.pixel_mm).astype(int)
        step_mm = field_mm / size_px
        to_mm = np.vstack(
            [np.column_stack([np.diag(step_mm), (step_mm - field_mm) / 2]), (0, 0, 1)]
        )
        return cv2.warpAffine(
            image,
            self.compute_pixel_transform((0, 0)) @ to_mm,
            size_px.tolist(),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )


def get_geometry_path(state_directory: Path, camera: str) -> Path:
    """Return where the geometry of `camera` is stored. The file need not exist."""
    return state_directory / "camera-geometry" / f"{camera}.json"


def load_camera_geometry(state_directory: Path, camera: str) -> CameraGeometry | None:
    """Return the stored geometry, or None if there is none. A damaged or edited file raises."""
    path = get_geometry_path(state_directory, camera)
    with wrap_read_errors(path):
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            return None
    try:
        fields = json.loads(content)
        if isinstance(fields, dict) and isinstance(version := fields.get("format_version"), int):
            refuse_newer_format(path, "camera geometry", version, FORMAT_VERSION)
        checksum = fields.pop("checksum", None) if isinstance(fields, dict) else None
        geometry = CameraGeometry.model_validate(fields)
    except (ValueError, RecursionError) as error:
        cause = format_error(error) if isinstance(error, ValidationError) else "invalid JSON"
        raise BurnishError(f"{path}: {cause}. {_REMEDY}", ReasonCode.NOT_CALIBRATED) from error
    if (checksum or geometry.format_version > 1) and checksum != hash_json(fields):
        raise BurnishError(
            f"{path}: its content does not match its checksum, so it was edited or damaged. "
            "Restore it from a backup, or run `burnish camera calibrate`.",
            ReasonCode.NOT_CALIBRATED,
        )
    return geometry


def store_camera_geometry(state_directory: Path, camera: str, geometry: CameraGeometry) -> None:
    """Replace the stored geometry of `camera`, atomically, and clear its latched mismatch."""
    path = get_geometry_path(state_directory, camera)
    path.parent.mkdir(parents=True, exist_ok=True)
    fields = geometry.model_dump(mode="json")
    with write_atomically(path) as file:
        file.write(json.dumps(fields | {"checksum": hash_json(fields)}).encode() + b"\n")
    clear_mismatch(state_directory, camera)


def latch_mismatch(state_directory: Path, camera: str, finding: str) -> None:
    """Store that `camera` contradicted its geometry, until a new geometry is stored."""
    path = _get_mismatch_path(state_directory, camera)
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as file:
        file.write(finding.encode())


def clear_mismatch(state_directory: Path, camera: str) -> None:
    _get_mismatch_path(state_directory, camera).unlink(missing_ok=True)


def check_mismatch_latch(state_directory: Path, camera: str) -> None:
    """Raise if a mismatch of `camera` was latched after its geometry was last stored."""
    path = _get_mismatch_path(state_directory, camera)
    with wrap_read_errors(path):
        try:
            finding = path.read_text(encoding="utf-8", errors="replace")
        except FileNotFoundError:
            return
    raise BurnishError(
        f"An earlier job failed its camera check. {finding}", ReasonCode.CALIBRATION_MISMATCH
    )


def _get_mismatch_path(state_directory: Path, camera: str) -> Path:
    """It is not the geometry's file, since a latch must not change the configuration version."""
    return get_geometry_path(state_directory, camera).with_suffix(".mismatch")
