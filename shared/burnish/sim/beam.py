"""Models of a laser beam and a camera sensor. Levels are fractions of the sensor's full scale."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from burnish.files.images import Image

Irradiance = NDArray[np.float32]


@dataclass(frozen=True)
class Beam:
    """`peak * exp(-2 r^(2 order))`, where r is 1 on the ellipse with the given radii."""

    x_px: float
    y_px: float
    major_radius_px: float
    minor_radius_px: float
    angle_rad: float = 0
    order: float = 1
    peak: float = 0.7
    speckle: float = 0
    grain_px: float = 0.8
    aberration: float = 0  # Smooth distortion, as a fraction of the radius.

    def render_irradiance(self, shape: tuple[int, int], rng: np.random.Generator) -> Irradiance:
        """Return the beam's irradiance on an image of `shape` (height, width)."""
        irradiance = np.zeros(shape, np.float32)
        extent_px = 2.6 * self.major_radius_px
        rows, columns = (
            slice(*np.clip([int(centre - extent_px), int(centre + extent_px) + 2], 0, size))
            for centre, size in zip((self.y_px, self.x_px), shape, strict=True)
        )
        if not irradiance[rows, columns].size:
            return irradiance
        y, x = (axis.astype(np.float32) for axis in np.ogrid[rows, columns])
        x, y = x - float(self.x_px), y - float(self.y_px)
        cos, sin = math.cos(self.angle_rad), math.sin(self.angle_rad)
        along = (x * cos + y * sin) / float(self.major_radius_px)
        across = (y * cos - x * sin) / float(self.minor_radius_px)
        if self.aberration:
            along, across = (
                axis + self.aberration * _generate_ripples(along, across, rng)
                for axis in (along, across)
            )
        power = np.minimum(along**2 + across**2, 9) ** float(self.order)
        profile = float(self.peak) * np.exp(-2 * np.minimum(power, 20))
        if self.speckle:
            grains = rng.standard_normal(profile.shape, np.float32)
            grains = np.asarray(cv2.GaussianBlur(grains, (0, 0), self.grain_px))
            profile *= np.maximum(1 + self.speckle / (grains.std() or 1) * grains, 0)
        irradiance[rows, columns] = profile
        return irradiance

    def compute_extent_px(self, direction_rad: float) -> float:
        """Return the ellipse's half-extent in the direction `direction_rad`."""
        relative_rad = direction_rad - self.angle_rad
        return math.hypot(
            self.major_radius_px * math.cos(relative_rad),
            self.minor_radius_px * math.sin(relative_rad),
        )


@dataclass(frozen=True)
class Sensor:
    bits: int = 8
    background: float = 0.04
    slope: tuple[float, float] = (0, 0)  # Background gradient over the width and the height.
    read_noise: float = 0.005
    full_well_electrons: float = 10_000
    hot_pixels: int = 0

    def capture_image(self, irradiance: Irradiance, rng: np.random.Generator) -> Image:
        """Return the quantised image, with background, shot and read noise, and hot pixels."""
        height, width = irradiance.shape
        across, down = (np.linspace(-0.5, 0.5, size, dtype=np.float32) for size in (width, height))
        level = (
            irradiance + (self.background + self.slope[0] * across) + self.slope[1] * down[:, None]
        )
        noise_std = np.sqrt(self.read_noise**2 + np.maximum(level, 0) / self.full_well_electrons)
        level += noise_std * rng.standard_normal(irradiance.shape, np.float32)
        hot_indices = rng.integers(level.size, size=self.hot_pixels)
        level.flat[hot_indices] += rng.uniform(0.3, 1.2, self.hot_pixels)
        counts = np.rint(np.clip(level, 0, 1) * (2**self.bits - 1))
        return np.asarray(counts, np.uint8 if self.bits <= 8 else np.uint16)


def compute_edge_transmission(
    shape: tuple[int, int], point_px: tuple[float, float], normal_rad: float, blur_px: float
) -> Irradiance:
    """Return the transmission of a straight edge that occludes the side of its normal."""
    y, x = (axis.astype(np.float32) for axis in np.ogrid[: shape[0], : shape[1]])
    depth = (x - point_px[0]) * math.cos(normal_rad) + (y - point_px[1]) * math.sin(normal_rad)
    return np.asarray(0.5 - 0.5 * np.tanh(depth / blur_px), np.float32)


def _generate_ripples(along: Image, across: Image, rng: np.random.Generator) -> Irradiance:
    """Return a smooth random field of unit variance, with wavelengths near the beam's size."""
    waves = rng.normal(0, 1.5, (6, 2)).tolist()
    field = sum(np.cos(u * along + v * across + rng.uniform(0, math.tau)) for u, v in waves)
    return np.asarray(field / math.sqrt(len(waves) / 2), np.float32)
