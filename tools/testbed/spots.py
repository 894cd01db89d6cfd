"""Frames and error measures shared by the spot tests and benchmark."""

import math
from dataclasses import replace

import numpy as np

from burnish.sim.beam import Beam, compute_edge_transmission
from burnish.sim.spots import example
from burnish_services.demo import read_demo_cell_file

ALIGNMENT_CELL = read_demo_cell_file("alignment")


def compute_error_px(spot, x_px, y_px):
    return math.hypot(spot.x_px - x_px, spot.y_px - y_px)


def crop_halves(frame, spot):
    """Return four (crop, left, top) tuples, each truncating the beam through its centre."""
    x, y = round(spot.x_px), round(spot.y_px)
    return [
        (frame[7:, x:], x, 7),
        (frame[11:, 13 : x + 1], 13, 11),
        (frame[y:, 5:], 5, y),
        (frame[9 : y + 1, 3:], 3, 9),
    ]


def add_noise(frame, random, counts=2):
    """Return `frame` with Gaussian noise whose sigma is `counts` on an 8-bit scale."""
    top = np.iinfo(frame.dtype).max
    return np.clip(
        np.rint(frame + random.normal(0, top * counts / 256, frame.shape)), 0, top
    ).astype(frame.dtype)


def make_ambiguous_frame(kind, seed, radii_px):
    """Return a frame that resembles a simpler scene, and the true centre of its beam.

    `edge`: an edge hides up to half of the beam. `distorted`: the frame cuts a distorted beam.
    `lobe`: the frame cuts a two-lobed mode near its node. `twins`: an equal beam touches the beam.
    """
    shape, random = (200, 260), np.random.default_rng([seed, *kind.encode()])
    source = example("whole", seed, shape, radii_px)
    beam = replace(source.beam, x_px=130 + random.random(), y_px=100 + random.random())
    radius, angle, width = beam.major_radius_px, random.uniform(0, math.tau), shape[1]
    direction = np.array([math.cos(angle), math.sin(angle)])
    centre = np.array([beam.x_px, beam.y_px])
    round_beam = Beam(*centre, radius, radius, peak=0.4, speckle=beam.speckle)
    if kind == "edge":
        point = centre + random.uniform(0, 0.7) * beam.compute_extent_px(angle) * direction
        intensity = beam.render_irradiance(shape, random) * compute_edge_transmission(
            shape, point, angle, random.uniform(0.3, 2)
        )
    elif kind == "distorted":
        intensity = replace(beam, order=1, aberration=0.04).render_irradiance(shape, random)
        rows, columns = np.indices(shape)
        centre = np.array([np.vdot(columns, intensity), np.vdot(rows, intensity)]) / intensity.sum()
        width = round(beam.x_px + 0.5 + random.uniform(0, 0.7) * beam.compute_extent_px(0))
    elif kind == "lobe":
        intensity = (
            8
            * round_beam.render_irradiance(shape, random)
            * ((np.arange(width) - beam.x_px) / radius) ** 2
        )
        width = round(beam.x_px + 0.5 + random.uniform(-0.15, 0.15) * radius)
    else:
        x_px, y_px = centre + random.uniform(1.2, 2.2) * radius * direction
        intensity = sum(
            twin.render_irradiance(shape, random)
            for twin in (round_beam, replace(round_beam, x_px=x_px, y_px=y_px))
        )
    return source.sensor.capture_image(np.float32(intensity), random)[:, :width], centre
