"""A rusty steel plate: a model of pulsed laser ablation, and a colour renderer.

Each pulse removes a depth of rust proportional to the logarithm of its fluence over a threshold.
Bare metal is damaged above a second threshold, which falls as slow passes heat it. The constants
are chosen to agree with the paper: rust remains below about 4 mJ, and 9 mJ causes damage.
"""

import math
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from burnish.cleaning.looks import MAX_TINT_FRACTION
from burnish.cleaning.placement import rotate_points
from burnish.cleaning.tiles import Rectangle
from burnish.devices.gantry import Point
from burnish.dtypes import Floats, Mask
from burnish.errors import BurnishError
from burnish.rust.grades import DEFAULT_LIMITS, Grade
from burnish.sim import surface
from burnish.sim.surface import Field, Lighting, Shape

if TYPE_CHECKING:
    from burnish.cleaning.regions import Region

CELL_MM = 0.1
SPOT_MM = 1.0
VISIBLE_RUST_UM = 1.0
MAX_AREA_MM2 = 100_000

_RUST_THRESHOLD_MJ = 3.4
_OXIDE_THRESHOLD_MJ = 8.8
_DEPTH_PER_PULSE_UM = 0.2

# Reflectances, in BGR.
_THIN_RUST, _THICK_RUST = (0.33, 0.66, 1.15), (0.24, 0.33, 0.52)
_STEEL, _HEAT_TINT = (0.97, 1.0, 1.02), (0.95, 0.7, 0.62)
_STRAW_TINT = (0.62, 0.9, 1.02)
_TABLE = (0.3, 0.31, 0.3)
_VISIBLE_STRAW = 0.5


@dataclass(frozen=True)
class Faults:
    """Set-up faults that a cleaning job must not pass.

    `table` is plain and `dark` or `bright`, `textured` in the colour and brightness of steel, or
    `steel` exactly like a cleaned plate. `offset_mm` misplaces the plate, and one beyond the
    travel leaves the table empty. `straw_tint`, from 0 to 1, colours all the metal.
    """

    table: Literal["dark", "bright", "textured", "steel"] = "dark"
    offset_mm: Point = (0, 0)
    straw_tint: float = 0.0


@dataclass(frozen=True)
class Truth:
    """The ground truth of an area."""

    rust_fraction: float
    grade: Grade
    damaged: bool
    ra_um: float


class Plate:
    """A seeded plate of `size_mm`, whose corner of least x and y is at `origin_mm`.

    `is_material` is the plate's shape, on the same grid as `rust_um`. The table shows elsewhere.
    """

    def __init__(
        self,
        seed: int,
        origin_mm: Point = (100, 100),
        size_mm: Point = (40, 30),
        faults: Faults = Faults(),
    ) -> None:
        if size_mm[0] * size_mm[1] > MAX_AREA_MM2:
            raise BurnishError(f"a simulated plate may cover at most {MAX_AREA_MM2:,} mm²")
        self.seed = seed
        self.faults = faults
        self.area = Rectangle(*origin_mm, *size_mm).shift_by(faults.offset_mm)
        self.beam_error_mm: Point = (0, 0)  # The beam's offset from its commanded position.
        self._lock = threading.Lock()
        self._rng = rng = np.random.default_rng([seed, 3])
        shape = round(size_mm[1] / CELL_MM), round(size_mm[0] / CELL_MM)
        self._cell_centres_mm = (np.arange(max(shape)) + 0.5) * CELL_MM  # From the corner.

        def generate_patches(size_mm: float) -> Field:
            return surface.generate_noise(shape, size_mm / CELL_MM, rng)

        exposure = (
            generate_patches(14)
            + 0.45 * generate_patches(3)
            + 0.2 * generate_patches(0.7)
            + rng.uniform(0.4, 1.4)
        )
        self.rust_um = 55 * np.tanh(np.maximum(exposure, 0) * rng.uniform(0.16, 0.3))
        self.ra_um = (
            rng.uniform(1.5, 2.2) * np.exp(0.08 * generate_patches(15)) + 0.012 * self.rust_um
        )
        self.region: Region | None = None  # The true position of a recipe's shapes.
        self.is_material = np.ones(shape, bool)
        self.damage = np.zeros(shape, np.float32)  # The oxide is broken where this reaches 1.
        self.straw_tint = np.full(shape, faults.straw_tint, np.float32)
        # These are invisible in an image, so no model can predict a pass with certainty.
        self.toughness = rng.uniform(0.9, 1.1) * np.exp(0.08 * generate_patches(6))
        self._oxide_strength = rng.uniform(0.96, 1.04)
        self._hue = np.exp(rng.normal(0, 0.03, 3)).astype(np.float32)
        self._lighting = Lighting.sample_variation(rng)

    def expose_segment(
        self,
        start_mm: Point,
        end_mm: Point,
        speed_mm_s: float,
        energy_mj: float,
        frequency_khz: float,
        pulse_ns: float,
    ) -> None:
        """Apply the beam along a straight line, or along any segment of one."""
        # A scan head calls this for each sweep, so scalars stay in Python and doses in float32.
        (x0, y0), (x1, y1), (error_x, error_y) = start_mm, end_mm, self.beam_error_mm
        dx, dy, x0, y0 = float(x1 - x0), float(y1 - y0), float(x0 + error_x), float(y0 + error_y)
        length = math.hypot(dx, dy)
        swept = Rectangle(
            x0 + min(dx, 0) - SPOT_MM * 0.7,
            y0 + min(dy, 0) - SPOT_MM * 0.7,
            abs(dx) + SPOT_MM * 1.4,
            abs(dy) + SPOT_MM * 1.4,
        )
        rows, columns = cells = self._get_cell_slices(swept)
        if not (length and energy_mj > 0 and self.rust_um[cells].size):
            return
        x = self._cell_centres_mm[columns] + (self.area.x_mm - x0)
        y = self._cell_centres_mm[rows, None] + (self.area.y_mm - y0)
        cosine, sine = dx / (length * SPOT_MM), dy / (length * SPOT_MM)
        along = (x * cosine + 0.5) + y * sine
        covered = (along.clip(0, 1) - (along - length / SPOT_MM).clip(0, 1)).astype(np.float32)
        across = (y * cosine - x * sine).astype(np.float32)
        overlap = float(1000 * frequency_khz * SPOT_MM / max(speed_mm_s, 0.1))
        pulses = overlap * covered

        # A flat-topped beam. Short pulses have the higher peak power, and long ones reach deeper.
        width = float(pulse_ns) / 100
        peak_fluence = math.log(energy_mj * width**-0.1)
        falloff = 2 * np.square(np.square(np.square(2 * across)))
        damage_threshold_mj = (
            _OXIDE_THRESHOLD_MJ * self._oxide_strength * (1 + overlap / 300) ** -0.25
        )
        ablation_depth = np.maximum(peak_fluence - math.log(_RUST_THRESHOLD_MJ) - falloff, 0)
        ablation_depth *= _DEPTH_PER_PULSE_UM * width**0.15 * pulses
        with self._lock:
            rust, ra_um = self.rust_um[cells], self.ra_um[cells]
            ablation_depth /= self.toughness[cells]
            removed = np.minimum(rust, ablation_depth)
            rust -= removed
            ra_um += 0.004 * (ablation_depth - removed)
            if (excess_fluence := peak_fluence - math.log(damage_threshold_mj)) > 0:
                on_metal = pulses * (1 - removed / np.maximum(ablation_depth, 1e-9))
                added_damage = 0.3 * on_metal * np.maximum(excess_fluence - falloff, 0)
                ra_um += 0.4 * np.minimum(added_damage, 3)
                self.damage[cells] += added_damage

    def compute_truth(self, area: Rectangle, mask: Mask | None = None) -> Truth | None:
        """Return the ground truth of `area`, or None if it is outside the plate.

        `mask`, on the grid of `rust_um`, restricts it further.
        """
        cells = self._get_cell_slices(area)
        inside = self.is_material[cells] & (True if mask is None else mask[cells])
        if not inside.any():
            return None
        with self._lock:
            fraction = float(np.mean(self.rust_um[cells][inside] > VISIBLE_RUST_UM))
            is_tinted = (self.damage[cells] >= 1) | (self.straw_tint[cells] >= _VISIBLE_STRAW)
            damaged = bool(is_tinted[inside].mean() > MAX_TINT_FRACTION)
            ra_um = float(self.ra_um[cells][inside].mean())
        return Truth(fraction, DEFAULT_LIMITS.get_grade(fraction), damaged, ra_um)

    def photograph(
        self,
        centre_mm: Point,
        field_mm: Point,
        shape: Shape = (480, 640),
        rotation_deg: float = 0,
        mirrored: bool = False,
    ) -> NDArray[np.uint8]:
        """Return a BGR `uint8` image whose columns run along x and rows along y.

        The metal's texture has the view's mean Ra, and is rendered at the surface model's own
        scale.

        Parameters
        ----------
        centre_mm, field_mm : (x, y)
            The centre and the size of the field of view.
        shape : (height, width), default (480, 640)
            The image size, in pixels.
        rotation_deg : float, default 0
        mirrored : bool, default False
            The camera's orientation, as in `CameraGeometry.from_nominal`.
        """
        to_cells = self._compute_view_transform(centre_mm, field_mm, shape, rotation_deg, mirrored)
        # A pixel that is larger than a cell averages the colours of its cells.
        factor = max(math.ceil(np.hypot(*to_cells[:, :2]).max() - 0.25), 1)
        fine_shape = shape[0] * factor, shape[1] * factor
        to_cells = self._compute_view_transform(
            centre_mm, field_mm, fine_shape, rotation_deg, mirrored
        )

        def resample_layer(values: Field, border: int = cv2.BORDER_REPLICATE) -> Field:
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            size_px = fine_shape[::-1]
            resampled = cv2.warpAffine(values, to_cells, size_px, flags=flags, borderMode=border)
            return np.asarray(resampled, np.float32)

        def average_pixels(values: Field) -> Field:
            averaged = cv2.resize(values, shape[::-1], interpolation=cv2.INTER_AREA)
            return np.asarray(averaged, np.float32)

        with self._lock:
            rust, damage, straw, ra_um = map(
                resample_layer, (self.rust_um, self.damage, self.straw_tint, self.ra_um)
            )
            sensor_rng = self._rng.spawn(1)[0]
        position_rng = np.random.default_rng(
            [self.seed, *(abs(round(10 * coordinate)) for coordinate in centre_mm)]
        )
        metal = surface.compute_radiance(
            surface.generate_height_map(shape, float(ra_um.mean()), position_rng), self._lighting
        )
        crust = 0.4 + 0.04 * surface.generate_noise(shape, 5, position_rng)

        thickness = 1 - np.exp(-rust / 25)
        cover = np.clip(rust / VISIBLE_RUST_UM - 0.5, 0, 1)
        tint = np.clip(damage - 0.5, 0, 1)
        on_plate = resample_layer(self.is_material.astype(np.float32), cv2.BORDER_CONSTANT)
        if factor > 1:
            thickness = average_pixels(thickness * cover)
            cover, tint, straw, on_plate = map(average_pixels, (cover, tint, straw, on_plate))
            thickness /= np.maximum(cover, 1e-6)
        tables = self._render_table(metal, position_rng)
        channels = []
        for thin, thick, steel, yellowed, burnt, table, hue in zip(
            _THIN_RUST, _THICK_RUST, _STEEL, _STRAW_TINT, _HEAT_TINT, tables, self._hue, strict=True
        ):
            unburnt = steel + (yellowed - steel) * straw
            bare = metal * (unburnt + (burnt - unburnt) * tint)
            radiance = bare + cover * (crust * hue * (thin + (thick - thin) * thickness) - bare)
            channels.append(table + on_plate * (radiance - table))
        return surface.capture_image(np.dstack(channels), self._lighting, sensor_rng)

    def _render_table(self, metal: Field, rng: np.random.Generator) -> list[Field | float]:
        """Return the table's radiance in each channel. `metal` is that of a bare plate."""
        match self.faults.table:
            case "dark":
                return list(_TABLE)
            case "bright":
                return [2 * level for level in _TABLE]
            case "textured":
                texture = 1 + 0.15 * surface.generate_noise(metal.shape, metal.shape[1] / 40, rng)
                return [level * metal.mean() * texture for level in _STEEL]
            case "steel":
                return [level * metal for level in _STEEL]

    def _get_cell_slices(self, area: Rectangle) -> tuple[slice, slice]:
        def compute_slice(start_mm: float, length_mm: float, cell_count: int) -> slice:
            start, stop = round(start_mm / CELL_MM), round((start_mm + length_mm) / CELL_MM)
            return slice(min(max(start, 0), cell_count), min(max(stop, 0), cell_count))

        rows, columns = self.damage.shape
        return (
            compute_slice(area.y_mm - self.area.y_mm, area.height_mm, rows),
            compute_slice(area.x_mm - self.area.x_mm, area.width_mm, columns),
        )

    def _compute_view_transform(
        self, centre_mm: Point, field_mm: Point, shape: Shape, rotation_deg: float, mirrored: bool
    ) -> Floats:
        """Return the affine map (2, 3) from an image's pixels to the plate's cells."""
        size_px = np.array(shape[::-1])
        steps = field_mm / size_px / CELL_MM * (1, -1 if mirrored else 1)
        linear = rotate_points(np.diag(steps), rotation_deg).T
        centre = np.subtract(centre_mm, self.area[:2]) / CELL_MM - 0.5
        return np.column_stack([linear, centre - linear @ ((size_px - 1) / 2)])
