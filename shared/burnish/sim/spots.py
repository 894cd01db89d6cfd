"""Seeded beam-camera frames with ground truth, for training, tests and benchmarks."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from burnish.files.images import Image
from burnish.sim.beam import Beam, Irradiance, Sensor, compute_edge_transmission

Case = Literal["whole", "saturated", "ghost", "cut", "hidden", "sliver", "twins", "empty", "glint"]


@dataclass(frozen=True)
class Example:
    """A `frame` and its ground truth `beam`, which an `empty` or `glint` frame does not contain."""

    frame: Image
    beam: Beam
    sensor: Sensor

    def whole(self, seed: int = 0) -> Image:
        """Return a reference frame: the same beam, centred, with new speckle and noise."""
        rng = np.random.default_rng(seed)
        height, width = self.frame.shape
        beam = replace(self.beam, x_px=width / 2, y_px=height / 2, peak=min(self.beam.peak, 0.7))
        return self.sensor.capture_image(beam.render_irradiance((height, width), rng), rng)


def example(
    case: Case,
    seed: int,
    shape: tuple[int, int] = (384, 512),
    radii_px: tuple[float, float] = (8, 60),
) -> Example:
    """Render an elliptical beam, Gaussian to flat-topped, with speckle, hot pixels and a gradient.

    Parameters
    ----------
    case : Case
        The defect. `cut` and `hidden` lose up to half of the beam, and `sliver` about 90% or more.
    seed : int
        Seeds the beam, the sensor and the noise.
    shape : (height, width), default (384, 512)
        The frame size, in pixels.
    radii_px : (low, high), default (8, 60)
        The log-uniform range of the major radius.
    """
    rng = np.random.default_rng([seed, *case.encode()])
    beam, sensor = _sample_beam(rng, shape, radii_px), _sample_sensor(rng)
    if case == "saturated":
        beam = replace(beam, peak=rng.uniform(1.3, 5))
    if case == "cut":
        beam = _move_to_border(beam, shape, rng.uniform(0, 0.7), rng)
    if case == "sliver":
        beam = _move_to_border(beam, shape, -rng.uniform(0.7, 1), rng)
    if case == "twins":
        beam = replace(beam, x_px=shape[1] * rng.uniform(0.2, 0.28))
    irradiance = (
        np.zeros(shape, np.float32)
        if case in ("empty", "glint")
        else beam.render_irradiance(shape, rng)
    )
    if case == "twins":
        irradiance += replace(beam, x_px=shape[1] - beam.x_px).render_irradiance(shape, rng)
    if case == "ghost":
        irradiance += _sample_ghost(beam, rng).render_irradiance(shape, rng)
    if case == "glint":
        irradiance += render_glint(shape, rng)
    if case == "hidden":
        normal = rng.uniform(0, math.tau)
        point = _compute_offset_point(beam, normal, rng.uniform(0, 0.7))
        irradiance *= compute_edge_transmission(shape, point, normal, rng.uniform(0.3, 2))
    return Example(sensor.capture_image(irradiance, rng), beam, sensor)


def make_elongated_example(
    seed: int, minor_radii_px: tuple[float, float], shape: tuple[int, int] = (384, 512)
) -> Example:
    """Return a beam at any angle, 4 to 30 times as long as wide, but shorter than the frame."""
    rng = np.random.default_rng([seed, *b"elongated"])
    minor_px = math.exp(rng.uniform(*np.log(minor_radii_px)))
    max_major_px = min(30 * minor_px, 0.4 * min(shape))
    major_px = math.exp(rng.uniform(math.log(4 * minor_px), math.log(max_major_px)))
    y, x = (rng.uniform(1.2 * major_px, size - 1.2 * major_px) for size in shape)
    beam, sensor = _sample_beam(rng, shape, minor_radii_px), _sample_sensor(rng)
    beam = replace(beam, x_px=x, y_px=y, major_radius_px=major_px, minor_radius_px=minor_px)
    return Example(sensor.capture_image(beam.render_irradiance(shape, rng), rng), beam, sensor)


def make_distractor_frame(
    kind: Literal["line", "arc", "step"], seed: int, shape: tuple[int, int] = (384, 512)
) -> Image:
    """Return a frame with no beam, but an even line or arc 1 to 30 px wide, or a step."""
    rng = np.random.default_rng([seed, *kind.encode()])
    start, end = (rng.uniform(-0.2, 1.2, (2, 2)) * shape[::-1]).astype(int).tolist()
    irradiance, width_px = np.zeros(shape, np.float32), round(30 ** rng.random())
    if kind == "line":
        cv2.line(irradiance, start, end, (1,), width_px)
    elif kind == "arc":
        cv2.circle(irradiance, start, int(rng.integers(150, 500)), (1,), width_px)
    else:
        irradiance = compute_edge_transmission(shape, start, rng.uniform(0, math.tau), 1)
    blurred = np.asarray(cv2.GaussianBlur(irradiance, (0, 0), rng.uniform(0.5, 3)), np.float32)
    return _sample_sensor(rng).capture_image(blurred * rng.uniform(0.2, 1.2), rng)


def render_glint(shape: tuple[int, int], rng: np.random.Generator) -> Irradiance:
    """Return a specular glint: a uniform line, or a streak that fades at its ends."""
    x, y = (rng.uniform(0.1, 0.9, 2) * shape[::-1]).tolist()
    angle, peak = rng.uniform(0, math.pi), rng.uniform(0.3, 1.3)
    width = rng.uniform(1, 4)
    length = width * rng.uniform(6, 40)
    if rng.random() < 0.5:
        return Beam(x, y, length, width, angle, peak=peak, speckle=0.2).render_irradiance(
            shape, rng
        )
    line = np.zeros(shape, np.float32)
    end = round(x + 2 * length * math.cos(angle)), round(y + 2 * length * math.sin(angle))
    cv2.line(line, (round(x), round(y)), end, (peak,), round(width))
    return np.asarray(cv2.GaussianBlur(line, (0, 0), 0.7), np.float32)


def _sample_beam(
    rng: np.random.Generator, shape: tuple[int, int], radii_px: tuple[float, float]
) -> Beam:
    radius = math.exp(rng.uniform(*np.log(radii_px)))
    y, x = (rng.uniform(1.6 * radius, size - 1.6 * radius) for size in shape)
    return Beam(
        x,
        y,
        major_radius_px=radius,
        minor_radius_px=radius * rng.uniform(0.55, 1),
        angle_rad=rng.uniform(0, math.pi),
        order=max(1, rng.uniform(0, 4)),
        peak=rng.uniform(0.25, 0.75),
        speckle=rng.uniform(0.02, 0.12),
        grain_px=rng.uniform(0.3, 1.5),
    )


def _sample_sensor(rng: np.random.Generator) -> Sensor:
    return Sensor(
        bits=int(rng.choice([8, 8, 12, 16])),
        background=rng.uniform(0.06, 0.12),
        slope=(rng.uniform(-0.06, 0.06), rng.uniform(-0.06, 0.06)),
        read_noise=rng.uniform(0.002, 0.015),
        hot_pixels=int(rng.integers(40)),
    )


def _compute_offset_point(beam: Beam, direction_rad: float, radii: float) -> tuple[float, float]:
    distance = radii * beam.compute_extent_px(direction_rad)
    return (
        beam.x_px + distance * math.cos(direction_rad),
        beam.y_px + distance * math.sin(direction_rad),
    )


def _sample_ghost(beam: Beam, rng: np.random.Generator) -> Beam:
    x, y = _compute_offset_point(beam, rng.uniform(0, math.tau), rng.uniform(1.8, 4))
    size = rng.uniform(0.6, 1.2)
    return replace(
        beam,
        x_px=x,
        y_px=y,
        major_radius_px=size * beam.major_radius_px,
        minor_radius_px=size * beam.minor_radius_px,
        peak=beam.peak * rng.uniform(0.1, 0.4),
    )


def _move_to_border(
    beam: Beam, shape: tuple[int, int], radii_inside: float, rng: np.random.Generator
) -> Beam:
    axis, is_far_side = rng.integers(2, size=2).tolist()
    inside = radii_inside * beam.compute_extent_px(axis * math.pi / 2)
    position = shape[1 - axis] - 0.5 - inside if is_far_side else inside - 0.5
    return replace(beam, y_px=position) if axis else replace(beam, x_px=position)
