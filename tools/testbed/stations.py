"""Station calibrations with chosen values, and a camera independent of the simulator."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime

import cv2
import numpy as np

from burnish.calibration.pattern import DotShape, create_tile
from burnish.calibration.record import StationCalibration


def make_calibration(**fields):
    defaults = {
        "camera": "top",
        "measured_at": datetime(2027, 1, 1, tzinfo=UTC),
        "size_px": (64, 48),
        "mm_per_px": 0.004,
        "gamma": 1.0,
        "grey_bgr": (0.18, 0.18, 0.18),
        "blur_px": 0.8,
    }
    return StationCalibration(**defaults | fields)


@dataclass(frozen=True)
class SyntheticCamera:
    """Has lens distortion, cos⁴ shading off the centre, and optionally sRGB, JPEG or 16 bits.

    `gamma` None is the sRGB curve. `light_bgr` None is a grey camera. `falloff` is tan² of the
    field angle in the corners. `blur_px` includes the pixel's own aperture. With `grid`, the
    target is a grid of those dots, and not the print.
    """

    size_px: tuple[int, int] = (640, 480)
    mm_per_px: float = 0.05
    pitch_mm: float = 4.0
    gamma: float | None = 1.0
    exposure: float = 0.8
    light_bgr: tuple[float, float, float] | None = None
    falloff: float = 0.1
    distortion: float = 0.0
    blur_px: float = 1.0
    sharpening: float = 0.0
    noise: float = 0.005
    jpeg_quality: int | None = None
    dtype: type = np.uint8
    paper: float = 0.85
    ink: float = 0.06
    grid: DotShape | None = None

    def compute_gain(self):
        x, y = self._create_grid(1)
        radius = math.hypot(*self.size_px) / 2
        shading = (1 + self.falloff * ((x / radius - 0.1) ** 2 + (y / radius) ** 2)) ** -2
        return shading * (1 + self.falloff * 0.01) ** 2

    def capture_card(self, random, reflectance=0.18):
        return self.simulate_exposure(np.full(self.size_px[::-1], reflectance, np.float32), random)

    def capture_target(self, random, rotation_deg=None, tilt_deg=0.0):
        x, y = self._create_grid(3)
        is_paper = _create_grid_tile(self.grid) if self.grid else create_tile(self.pitch_mm)
        stretch = 1 + self.distortion * (x**2 + y**2) / (math.hypot(*self.size_px) / 2) ** 2
        tilt = math.radians(tilt_deg)
        depth = 1 + y * stretch * math.tan(tilt) / (2 * self.size_px[0])
        scale = stretch / depth * float(self.mm_per_px * len(is_paper) / 2 / self.pitch_mm)
        x, y = x * scale, y * scale / math.cos(tilt)
        angle = math.radians(random.uniform(0, 360) if rotation_deg is None else rotation_deg)
        columns = x * math.cos(angle) - y * math.sin(angle) + random.uniform(0, len(is_paper))
        rows = x * math.sin(angle) + y * math.cos(angle) + random.uniform(0, len(is_paper))
        tile = np.where(is_paper, np.float32(self.paper), np.float32(self.ink))
        fine = cv2.remap(tile, columns, rows, cv2.INTER_NEAREST, borderMode=cv2.BORDER_WRAP)
        fine = cv2.GaussianBlur(fine, (0, 0), 3 * np.sqrt(self.blur_px**2 - 1 / 12))
        return self.simulate_exposure(
            cv2.resize(fine, self.size_px, interpolation=cv2.INTER_AREA), random
        )

    def simulate_exposure(self, reflectance, random):
        linear = reflectance * self.exposure * self.compute_gain()
        if self.light_bgr:
            linear = linear[..., None] * self.light_bgr
        noise_std = self.noise * np.sqrt(0.1 + linear)
        linear = np.clip(linear + noise_std * random.standard_normal(linear.shape), 0, 1)
        if self.gamma:
            levels = linear**self.gamma
        else:
            levels = np.where(
                linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055
            )
        levels += self.sharpening * (levels - cv2.blur(levels, (5, 5)))
        image = np.rint(np.clip(levels, 0, 1) * np.iinfo(self.dtype).max).astype(self.dtype)
        if not self.jpeg_quality:
            return image
        encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, self.jpeg_quality])[1]
        return cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED)

    def _create_grid(self, factor):
        x, y = (
            (np.arange(side * factor, dtype=np.float32) + 0.5) / factor - side / 2
            for side in self.size_px
        )
        return x[None], y[:, None]


def _create_grid_tile(shape):
    """Return 2 x 2 cells of a grid, true where it is bright."""
    offsets = (np.indices((200, 200)) + 0.5) / 200 - 0.5
    distances = np.linalg.norm(offsets, 2 if shape.is_round else np.inf, axis=0)
    return np.tile((distances < shape.half_size) == shape.is_bright, (2, 2))
