"""Planning is timed in CPU seconds, from the cell file's shapes to ordered strokes and the
unreachable area, in a new process. Estimates are compared with the simulated controller's motion
planner. Parts are simulated rusty plates of 200 x 100 mm, on seeds not used in development.
"""

import resource
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import shapely
from shapely import affinity

from burnish.cleaning.camera_calibration import calibrate_camera
from burnish.cleaning.camera_geometry import CameraGeometry, clear_mismatch
from burnish.cleaning.cycle_time import estimate_strokes
from burnish.cleaning.landmarks import plan_views
from burnish.cleaning.locating import locate_part
from burnish.cleaning.placement import rotate_points
from burnish.cleaning.region_settings import RegionSettings
from burnish.cleaning.regions import build_region
from burnish.cleaning.strokes import Head, StrokePlanner
from burnish.errors import BurnishError
from burnish.sim.calibration_mark import render_mark
from tools.testbed.ideal_cleaning_cell import IdealCell, create_ideal_cell
from tools.testbed.metrics import Metric
from tools.testbed.regions import (
    GANTRY,
    STRIP_GAINS,
    compute_placement_error,
    create_placement,
    create_plate_region,
    create_strip,
    photograph_part,
    photograph_table,
    simulate_strokes,
)
from tools.testbed.witness_track import simulate_track_shift

HEADS = {"point beam": (Head(1), 200), "scan head": (Head(1, 21), 7.5)}
CAMERAS = {"10 mm": ((10, 7.5), (120, 160)), "80 mm": ((80, 60), (240, 320))}
FIRST_SEED, PLATE_COUNT = 8000, 20
CAMERA_SHIFTS_MM = 0, 0.2, 0.5, 1, 10
CAMERA_MOVES = {
    "a calibrated camera": (0, 0),
    "a camera shifted by 0.5 mm": (0.5, 0),
    "a camera shifted by 0.3 mm and turned by 0.6°": (0.3, 0.6),
}
SMALL_PLATE = {
    "[recipes.rusty-plate]": """[recipes.small-plate]
kind = "cleaning"
origin_mm = [100, 100]
spacing_mm = [0.02, 0.09]
[recipes.small-plate.region]
areas = [{ corner_mm = [0, 0], size_mm = [50, 36] }]
keep_out = [{ corner_mm = [34, 24], size_mm = [17, 13] }]
orientation_keyed = true
edge_margin_mm = 2
overspray_mm = 12
[recipes.rusty-plate]"""
}


def run() -> Iterator[Metric]:
    yield from measure_planning()
    yield from measure_estimates()
    yield from measure_locating()
    yield from measure_edge_strips()
    yield from measure_calibration()
    yield from measure_camera_shifts()
    yield from measure_moved_cameras()


def plan_perforated_plate(head, feed_mm_s):
    started_s = time.process_time()
    holes = [
        {"centre_mm": (15 + 30 * column, 25 + 50 * row + 3 * (column % 4)), "diameter_mm": 8}
        for column in range(20)
        for row in range(10)
    ]
    region = build_region(RegionSettings(holes=holes), (50, 50), (600, 500))
    plan_views(region, (10, 7.5))
    placed = region.apply_placement(create_placement(region, (1, -1), 0.3))
    planner = StrokePlanner(placed, head, GANTRY, feed_mm_s)
    lines = planner.plan_strokes(placed.split_tiles((10, 7.5)), 0.3)
    estimate_strokes(lines, feed_mm_s, GANTRY)
    unreachable_fraction = planner.unreachable.area / placed.required.area
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return time.process_time() - started_s, peak_mb, len(lines), unreachable_fraction


def measure_planning():
    for name, arguments in HEADS.items():
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            seconds, peak_mb, count, fraction = pool.submit(
                plan_perforated_plate, *arguments
            ).result()
        yield Metric(
            f"Planning 600 x 500 mm with 200 holes, {name}",
            f"{seconds:.1f} s, {peak_mb:.0f} MB; {count:,} strokes, {fraction:.1%} unreachable",
            "5 s, 300 MB",
            seconds < 5 and peak_mb < 300,
        )


def measure_estimates():
    region = create_plate_region()
    region = region.apply_placement(create_placement(region, (1, 0.5), 0.5))
    for name, (head, feed_mm_s) in HEADS.items():
        lines = StrokePlanner(region, head, GANTRY, feed_mm_s).plan_strokes(None, 0.8)
        estimate = estimate_strokes(lines, feed_mm_s, GANTRY, (0, 0))
        seconds, _ = simulate_strokes(lines, feed_mm_s, GANTRY)
        yield Metric(
            f"One pass over 200 x 100 mm, {name}, simulated",
            f"{seconds:.0f} s; estimated {estimate.format_summary()}",
            "within 10%",
            abs(estimate.total_s / seconds - 1) < 0.1,
        )


def measure_locating():
    region = create_plate_region()
    faults = [
        lambda part: shapely.Polygon(),
        lambda part: affinity.translate(part, 4.5, 0),
        lambda part: affinity.rotate(part, 2.5),
        lambda part: affinity.rotate(part, 180),
        lambda part: affinity.scale(part, 1, -1),
        lambda part: affinity.scale(part, 0.985, 1),
    ]
    for name, (field_mm, shape) in CAMERAS.items():
        counts, errors_mm, bounds_mm = Counter(), [], []
        for seed in range(FIRST_SEED, FIRST_SEED + PLATE_COUNT):
            rng = np.random.default_rng(seed)
            truth = create_placement(region, rng.uniform(-1.3, 1.3, 2), rng.uniform(-0.9, 0.9))
            material, table = region.apply_placement(truth).material, ("dark", "bright")[seed % 2]
            table_image = photograph_table(field_mm, shape, seed, table)
            for is_good, part in (True, material), (False, faults[seed % len(faults)](material)):
                views = photograph_part(region, part, field_mm, shape, seed, table)
                try:
                    placement = locate_part(region, views, field_mm, table_image)
                except BurnishError:
                    continue
                counts[is_good] += 1
                if is_good:
                    errors_mm.append(compute_placement_error(region, placement, truth))
                    bounds_mm.append(placement.uncertainty_mm)
        yield Metric(
            f"Plates located in a field of {name}, simulated",
            f"{counts[True]} of {PLATE_COUNT}; error at most {max(errors_mm):.2f} mm, "
            f"stated {min(bounds_mm):.2f} to {max(bounds_mm):.2f} mm",
            "error within the stated bound",
            bool(np.all(np.less_equal(errors_mm, bounds_mm))),
        )
        yield Metric(
            f"Missing, misplaced, flipped or wrong plates accepted in a field of {name}, simulated",
            f"{counts[False]} of {PLATE_COUNT}",
            "0",
            not counts[False],
        )


def measure_edge_strips():
    """The plate's right edge lies in a keep-out zone, and the strip is on any one side."""
    keep_out = [{"corner_mm": (50, -1), "size_mm": (11, 42)}]
    region = create_plate_region((60, 40), keep_out=keep_out, holes=[], orientation_keyed=True)
    field_mm, shape = (36, 27), (180, 240)
    for kind in STRIP_GAINS:
        errors_mm, bounds_mm = [], []
        for seed in range(FIRST_SEED, FIRST_SEED + PLATE_COUNT):
            rng, table = np.random.default_rng(seed), ("dark", "bright")[seed % 2]
            truth = create_placement(region, rng.uniform(-1, 1, 2), rng.uniform(-0.6, 0.6))
            material = region.apply_placement(truth).material
            shift_mm = rotate_points(np.array([rng.uniform(0.2, 2), 0]), 45 * rng.integers(8))
            strip = create_strip(material, kind, shift_mm)
            views = photograph_part(region, material, field_mm, shape, seed, table, strip)
            table_image = photograph_table(field_mm, shape, seed, table)
            with suppress(BurnishError):
                placement = locate_part(region, views, field_mm, table_image)
                errors_mm.append(compute_placement_error(region, placement, truth))
                bounds_mm.append(placement.uncertainty_mm)
        excess_count = np.greater(errors_mm, bounds_mm).sum()
        yield Metric(
            f"Plates located with 0.2 to 2 mm of {kind} along one side, simulated",
            f"{len(errors_mm)} of {PLATE_COUNT}; error at most {max(errors_mm, default=0):.2f} mm, "
            f"over the stated bound in {excess_count}",
            "error within the stated bound",
            not excess_count,
        )


def measure_camera_shifts():
    """The shift has a random direction, and `beam_tolerance_mm` its default."""
    tolerance_mm = RegionSettings().beam_tolerance_mm
    setups = {
        "point beam, 10 mm field": (Head(1), (10, 7.5), 0.0625),
        "scan head, 10 mm field": (Head(1, 22), (10, 7.5), 0.0625),
        "scan head, 72 mm field": (Head(1, 22), (72, 54), 0.1125),
    }
    for name, (head, field_mm, pixel_mm) in setups.items():
        counts, margins_mm = dict.fromkeys(CAMERA_SHIFTS_MM, 0), []
        for seed, length_mm in product(range(FIRST_SEED, FIRST_SEED + PLATE_COUNT), counts):
            angle_deg = np.random.default_rng(seed).uniform(0, 360)
            error_mm = tuple(rotate_points(np.array([length_mm, 0]), angle_deg))
            shift = simulate_track_shift(head, field_mm, error_mm, seed, pixel_mm=pixel_mm)
            is_refused = shift and (shift.is_missing or shift.exceeds_tolerance(tolerance_mm))
            counts[length_mm] += bool(is_refused)
            if shift and shift.box and not is_refused:
                margins_mm.append((np.subtract(shift.box, error_mm) * [[-1], [1]]).min())
        yield Metric(
            f"Camera shifts refused, of {PLATE_COUNT} each, {name}, simulated",
            ", ".join(f"{count} at {length_mm:g} mm" for length_mm, count in counts.items()),
            "0 at 0 mm",
            not counts[0],
        )
        yield Metric(
            f"Accepted shifts outside the measured bound, {name}, simulated",
            f"{np.less(margins_mm, 0).sum()} of {len(margins_mm)}; "
            f"least margin {min(margins_mm):.2f} mm",
            "0",
            bool(min(margins_mm) >= 0),
        )


def measure_moved_cameras():
    """Whole jobs, with the survey camera shifted in a random direction, or turned either way."""
    for name, (length_mm, turn_deg) in CAMERA_MOVES.items():
        results, dosed_count = Counter(), 0
        with tempfile.TemporaryDirectory() as directory:
            cell = create_ideal_cell(Path(directory), SMALL_PLATE).cell
            for seed in range(FIRST_SEED, FIRST_SEED + PLATE_COUNT):
                angle_deg = np.random.default_rng(seed).uniform(0, 360)
                shift_mm = rotate_points(np.array([length_mm, 0]), angle_deg).tolist()
                ideal = IdealCell(cell)
                ideal.move_camera("overview", shift_mm, turn_deg * (-1) ** seed)
                result, is_dosed = ideal.run_and_find_dose("small-plate", f"moved-{seed}")
                results[result] += 1
                dosed_count += is_dosed
                for camera in cell.cameras:
                    clear_mismatch(cell.state, camera)
        yield Metric(
            f"Jobs with {name}, simulated",
            ", ".join(f"{count} {result}" for result, count in results.most_common())
            + f"; keep-out zone dosed in {dosed_count}",
            "none dosed",
            not dosed_count,
        )


def measure_calibration():
    errors, mark_mm = [], (300, 250)
    for seed in range(FIRST_SEED, FIRST_SEED + PLATE_COUNT):
        rng = np.random.default_rng(seed)
        offset_mm = tuple(np.add((45, 0), rng.uniform(-4, 4, 2)))
        truth = CameraGeometry.from_nominal(
            (320, 240), (10, 7.5), offset_mm, rng.uniform(-179, 179), bool(seed % 2)
        )
        capture_at = partial(render_mark, truth, mark_mm=mark_mm, rng=rng)
        fit = calibrate_camera(capture_at, mark_mm, (45, 0), (10, 7.5), GANTRY.travel_mm)
        errors.append(
            (
                fit.pixel_mm / truth.pixel_mm - 1,
                fit.rotation_deg - truth.rotation_deg,
                np.linalg.norm(np.subtract(fit.camera_offset_mm, offset_mm)),
                fit.mirrored != truth.mirrored,
            )
        )
    scale, rotation_deg, offset_mm, _ = np.abs(errors).max(axis=0)
    yield Metric(
        f"Largest calibration error of {PLATE_COUNT} cameras, exactly placed mark, simulated",
        f"scale {scale:.3%}, rotation {rotation_deg:.3f}°, offset {offset_mm:.3f} mm; "
        f"mirroring wrong in {sum(error[3] for error in errors)}",
    )
