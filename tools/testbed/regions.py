"""Parts, images and a motion reference for the tests and benchmarks of regions."""

import cv2
import numpy as np
from shapely import affinity

from burnish.cleaning.landmarks import plan_views
from burnish.cleaning.placement import Placement
from burnish.cleaning.region_settings import RegionSettings
from burnish.cleaning.regions import build_region, rasterize_geometry
from burnish.cleaning.tiles import Rectangle
from burnish.devices.laser import Beam
from burnish.devices.paths import stroke
from burnish.devices.settings import GantrySettings
from burnish.sim.dialects import create_commissioned_settings
from burnish.sim.gantry import SimulatedGantry
from burnish.sim.plate import Faults, Plate
from burnish.sim.world import World

GANTRY = GantrySettings(
    port="unused", travel_mm=(700, 600), max_speed_mm_s=200, acceleration_mm_s2=3000
)
ORIGIN_MM = 100, 100
# BGR colours relative to the table, or for rust to the dark table.
STRIP_GAINS = {"rust": (0.5, 0.7, 1.1), "black dirt": 0.4, "table-coloured dirt": 1, "shadow": 0.5}


def create_plate_region(size_mm=(200, 100), **changes):
    """Return a plate with two holes and a keep-out zone, which scale with `size_mm`."""
    width, height = size_mm
    settings = {
        "holes": [
            {"centre_mm": (0.2 * width, 0.5 * height), "diameter_mm": 0.12 * height},
            {"centre_mm": (0.8 * width, 0.3 * height), "diameter_mm": 0.12 * height},
        ],
        "keep_out": [
            {"corner_mm": (0.45 * width, 0.4 * height), "size_mm": (0.15 * width, 0.2 * height)}
        ],
    }
    return build_region(RegionSettings(**settings | changes), ORIGIN_MM, size_mm)


def photograph_part(region, material, field_mm, shape=(120, 160), seed=0, table="dark", strip=None):
    """Return the views that locate `region`, of a rusty plate that covers `material`.

    `strip` is a geometry and a key of `STRIP_GAINS`. It is drawn on a plate without other rust.
    """
    x, y, width, height = region.bounds
    plate = Plate(seed, (x - 10, y - 10), (width + 20, height + 20))
    if strip:
        plate.rust_um[:] = 0

    def compute_cover(geometry, centre_mm):
        view = Rectangle.from_centre(centre_mm, field_mm)
        mask = rasterize_geometry(geometry, view, (3 * shape[0], 3 * shape[1]))
        return cv2.resize(np.float32(mask), shape[::-1], interpolation=cv2.INTER_AREA)[..., None]

    views = []
    for centre_mm in plan_views(region, field_mm):
        empty = np.float32(photograph_table(field_mm, shape, seed, table, centre_mm))
        part = plate.photograph(centre_mm, field_mm, shape)
        image = empty + compute_cover(material, centre_mm) * (part - empty)
        if strip:
            dark = photograph_table(field_mm, shape, seed, "dark", centre_mm)
            colour = (dark if strip[1] == "rust" else empty) * np.array(STRIP_GAINS[strip[1]])
            image += compute_cover(strip[0], centre_mm) * (colour - image)
        views.append((centre_mm, np.uint8(np.rint(image))))
    return views


def photograph_table(field_mm, shape=(120, 160), seed=0, table="dark", centre_mm=(0, 0)):
    return Plate(seed, (-900, 0), (5, 5), Faults(table)).photograph(centre_mm, field_mm, shape)


def create_strip(material, kind, shift_mm):
    """Return a strip along the edges and hole rims on one side: beside them for a shadow."""
    shifted = affinity.translate(material, *shift_mm)
    return (shifted - material if kind == "shadow" else material - shifted), kind


def create_placement(region, offset_mm, rotation_deg):
    return Placement(tuple(offset_mm), rotation_deg, region.bounds.centre_mm)


def compute_placement_error(region, first, second):
    """Return the largest distance between two placements at the region's corners, in mm."""
    x, y, width, height = region.bounds
    corners = np.array([(x, y), (x + width, y), (x, y + height), (x + width, y + height)])
    return np.hypot(*(first.transform_points(corners) - second.transform_points(corners)).T).max()


def simulate_strokes(lines, feed_mm_s, gantry, step_s=0.02):
    """Return the total and lit seconds of `lines` on the simulated controller's motion planner."""
    world, now_s = World(), 0.0
    world.clock.get_time = lambda: now_s
    world.set_emission(Beam(5, 20, 100))
    controller = SimulatedGantry(world, create_commissioned_settings(gantry) | {20: 0, 22: 0})
    program, position_mm = ["G90 M4 S0"], (0, 0)
    for line in lines:
        for move in stroke(position_mm, line, feed_mm_s, True, gantry):
            x, y = position_mm = move.end_mm
            program.append(f"G1X{x:.3f}Y{y:.3f}F{60 * move.speed_mm_s:.1f}S{1000 * move.lit}")
    sent_count = 0
    while sent_count < len(program) or controller.busy:
        while sent_count < len(program) and sent_count - len(controller.replies) < 3:
            controller.receive_bytes(f"{program[sent_count]}\n".encode())
            sent_count += 1
        now_s += step_s
        controller.advance_time()
    return now_s, world.lit_s
