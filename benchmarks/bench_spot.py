"""Simulated spots are 512x384 frames from `burnish.sim.spots`: elliptical, Gaussian to flat-topped,
16 to 120 px across, with speckle, hot pixels and a sloped background, at other seeds than its
constants were set on. `hu-moments` is given the taught beam, as its paper asks; the default is not,
except where it says so. The real frames (Scott Prahl's, MIT) have no known centres, so each
near-Gaussian one is cut through its centre in four ways, and the answer is compared with that on
the whole frame. Those frames were used when the default's weights and priors were chosen, so
their untaught figures and their uncertainties are not held out. Times are CPU time on one core,
over a run of different 8 and 16 bit frames. The service's rate is that of real processes on a real
broker. It can exceed the offered rate while it drains the backlog from its start-up.
"""

import math
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from laserbeamsize import beam_size

from burnish.config.cell import read_cell
from burnish.files.images import read_image
from burnish.messages.spot import SpotLocated
from burnish.sim.spots import example, make_distractor_frame, make_elongated_example
from burnish.spot.frame import Frame
from burnish.spot.locating import locate, teach, warm_up
from burnish.spot.network import detect_spots
from burnish.spot.result import Spot
from burnish_services.cell_types.alignment import demo
from burnish_services.in_process import running
from tools.testbed.cells import CellProcesses, format_directory_cell, write_cell
from tools.testbed.data import DATA_DIRECTORY
from tools.testbed.metrics import Metric, compare_speed, measure_min_times
from tools.testbed.servers import Mosquitto
from tools.testbed.spots import (
    ALIGNMENT_CELL,
    add_noise,
    compute_error_px,
    crop_halves,
    make_ambiguous_frame,
)

SPOT_DIRECTORY = DATA_DIRECTORY / "spot"
SEEDS = range(100_000, 100_200)
CASES = {
    "whole": ("whole", 0.15),
    "saturated": ("saturated", 0.15),
    "ghost": ("beside a ghost", 0.15),
    "cut": ("up to half cut off by the frame", 0.6),
    "hidden": ("up to half hidden by an edge", 0.6),
}
SERVICE_CELL = format_directory_cell({"spot-aligner": 1}, play="loop", task="spot", rate_hz=110)


def run():
    warm_up("hu-moments")
    yield from measure_simulated_spots()
    yield from measure_false_detections()
    yield from measure_elongated_beams()
    yield from measure_ambiguous_scenes()
    if SPOT_DIRECTORY.is_dir():
        yield from measure_real_beams()
        yield from measure_degraded_real_beams()
    yield from measure_speed()
    yield from measure_service()
    yield from measure_alignments()


def measure_simulated_spots():
    covered, located_count, hu_located_count = [], 0, 0
    for case, (name, target) in CASES.items():
        untaught, taught, hu_moments = [], [], []
        for seed in SEEDS:
            sample = example(case, seed)
            reference = teach(sample.whole())
            results = (
                locate(sample.frame),
                locate(sample.frame, reference),
                locate(sample.frame, reference, "hu-moments"),
            )
            for errors, spot in zip((untaught, taught, hu_moments), results, strict=True):
                if isinstance(spot, Spot):
                    errors.append(compute_error_px(spot, sample.beam.x_px, sample.beam.y_px))
            if isinstance(results[0], Spot):
                covered.append(untaught[-1] <= results[0].uncertainty_px)
        located_count, hu_located_count = (
            located_count + len(untaught),
            hu_located_count + len(hu_moments),
        )
        mean = np.mean(untaught)
        others = f"taught {np.mean(taught):.3f}; hu-moments {np.mean(hu_moments):.2f}"
        measured = f"{mean:.3f} px ({others})"
        yield Metric(f"Mean error, {name}, simulated", measured, f"{target} px", mean <= target)
    count = len(CASES) * len(SEEDS)
    measured = f"{located_count / count:.1%} of {count} (hu-moments {hu_located_count / count:.1%})"
    yield Metric("Spots found, simulated", measured, "99.5%", located_count / count >= 0.995)
    yield summarise_coverage("simulated", covered)


def measure_false_detections():
    for name, cases, target in (
        ("no beam (noise, hot pixels, a glint)", ("empty", "glint"), 0.005),
        ("two equal beams", ("twins",), None),
        ("a tenth of a beam or less", ("sliver",), None),
    ):
        frames = [example(case, seed).frame for case in cases for seed in SEEDS]
        false_rate, hu_moments = (
            np.mean([isinstance(locate(frame, None, method), Spot) for frame in frames])
            for method in ("auto", "hu-moments")
        )
        measured = f"{false_rate:.1%} of {len(frames)} (hu-moments {hu_moments:.1%})"
        limit = (f"{target:.1%}", false_rate <= target) if target else ()
        yield Metric(f"Frames with {name} that give a spot, simulated", measured, *limit)


def measure_elongated_beams():
    for name, radii_px in ("5 to 10 px", (2.5, 5)), ("10 to 40 px", (5, 20)):
        examples = (make_elongated_example(seed, radii_px) for seed in SEEDS)
        scenes = ((sample.frame, (sample.beam.x_px, sample.beam.y_px)) for sample in examples)
        yield summarise_scenes(f"Beams {name} wide and 4 to 30 times as long", scenes)
    for kind in "line", "arc", "step":
        fraction = np.mean(
            [isinstance(locate(make_distractor_frame(kind, s)), Spot) for s in SEEDS]
        )
        name = f"Frames with only one {kind} that give a spot, simulated"
        yield Metric(name, f"{fraction:.1%} of {len(SEEDS)}")


def measure_ambiguous_scenes():
    for name, kind, radii_px in (
        ("An edge across a beam of 6 to 20 px", "edge", (3, 10)),
        ("A distorted beam of 16 to 50 px, cut by the frame", "distorted", (8, 25)),
        ("One lobe of two in view", "lobe", (10, 40)),
        ("Two beams that touch", "twins", (8, 25)),
    ):
        yield summarise_scenes(name, (make_ambiguous_frame(kind, s, radii_px) for s in SEEDS))


def summarise_scenes(name, scenes):
    spots = [(locate(frame), centre) for frame, centre in scenes]
    errors, uncertainties = np.transpose(
        [
            (compute_error_px(s, *centre), s.uncertainty_px)
            for s, centre in spots
            if isinstance(s, Spot)
        ]
    )
    fraction = np.mean(errors <= uncertainties)
    measured = (
        f"{len(errors) / len(spots):.1%} of {len(spots)} located; median error "
        f"{np.median(errors):.2f} px; {fraction:.0%} within the uncertainty"
    )
    return Metric(f"{name}, simulated", measured, "85% within", fraction >= 0.85)


def measure_real_beams():
    frames = {path.name: read_image(path) for path in sorted(SPOT_DIRECTORY.glob("*.pgm"))}
    spots = {name: locate(frame) for name, frame in frames.items()}
    on_beam = sum(is_on_beam(frames[name], spot) for name, spot in spots.items())
    measured = f"{on_beam} of {len(frames)}"
    yield Metric("Real frames whose beam is found", measured, "all", on_beam == len(frames))

    random = np.random.default_rng(0)
    moves = {"untaught": [], "taught": [], "hu-moments": []}
    for name in (name for name in frames if name.startswith("t-")):
        whole, reference = spots[name], teach(frames[name])
        for half, left, top in crop_halves(frames[name], whole):
            noisy = add_noise(half, random)
            results = locate(half), locate(noisy, reference), locate(noisy, reference, "hu-moments")
            for rows, spot in zip(moves.values(), results, strict=True):
                is_located = isinstance(spot, Spot)
                move = (
                    compute_error_px(spot, whole.x_px - left, whole.y_px - top)
                    if is_located
                    else math.inf
                )
                rows.append((move, is_located and move <= spot.uncertainty_px))
    untaught, taught, hu_moments = (np.array(rows) for rows in moves.values())
    median, worst = np.median(untaught[:, 0]), untaught[:, 0].max()
    name, measured = "Real beams cut in half: median move", f"{median:.2f} px (worst {worst:.0f})"
    yield Metric(name, measured, "2.7 px", median <= 2.7)
    yield Metric(f"{name}, against the further aim", f"{median:.2f} px", "1.35 px", median <= 1.35)
    median, worst = np.median(taught[:, 0]), taught[:, 0].max()
    measured = f"{median:.3f} px (worst {worst:.2f}; hu-moments {np.median(hu_moments[:, 0]):.1f})"
    yield Metric(f"{name}, taught, shifted, with fresh noise", measured, "0.3 px", median <= 0.3)
    yield summarise_coverage("real beams cut in half", untaught[:, 1])
    yield summarise_coverage("real beams cut in half, taught", taught[:, 1])


def measure_degraded_real_beams():
    random, covered = np.random.default_rng(0), defaultdict(list)
    for frame in map(read_image, sorted(SPOT_DIRECTORY.glob("t-*.pgm"))):
        reference = teach(frame)
        whole, shift = reference.spot, random.uniform(-0.5, 0.5, 2)
        shifted = cv2.warpAffine(frame, np.column_stack([np.eye(2), shift]), frame.shape[::-1])
        brighter = cv2.convertScaleAbs(frame, alpha=640 / cv2.medianBlur(frame, 5).max())
        zoom = 1 / round(whole.major_px / 30)
        small = cv2.resize(frame, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        for name, image, taught, centre, (right, down) in (
            ("taught, saturated", brighter, reference, whole, (0, 0)),
            ("taught, shifted by part of a pixel", shifted, reference, whole, shift),
            ("taught, very noisy", add_noise(frame, random, 12), reference, whole, (0, 0)),
            ("shrunk to 30 px", small, None, locate(small), (0, 0)),
        ):
            for half, left, top in crop_halves(image, centre):
                if isinstance(spot := locate(half, taught), Spot):
                    move = compute_error_px(
                        spot, centre.x_px + right - left, centre.y_px + down - top
                    )
                    covered[name].append(move <= spot.uncertainty_px)
    for name, rows in covered.items():
        yield summarise_coverage(f"real beams cut in half, {name}", rows)


def is_on_beam(frame, spot):
    """Return whether the spot's outline contains the maximum of the band-passed frame."""
    smooth = cv2.GaussianBlur(cv2.medianBlur(frame, 5).astype(np.float32), (0, 0), 25)
    smooth -= cv2.blur(smooth, (601, 601))
    return (
        isinstance(spot, Spot)
        and compute_error_px(spot, *cv2.minMaxLoc(smooth)[3]) < spot.minor_px / 2
    )


def summarise_coverage(name, covered):
    fraction = np.mean(covered)
    measured = f"{fraction:.0%} of {len(covered)}"
    return Metric(
        f"Errors within the uncertainty, {name}", measured, "85 to 95%", 0.85 <= fraction <= 0.95
    )


def generate_large_frames(count):
    return [example("whole", seed, (1024, 1280), (15, 120)).frame for seed in SEEDS[:count]]


def measure_speed():
    frames = generate_large_frames(8)
    jobs = {
        "default, which needs no network": locate,
        "hu-moments, network included": lambda frame: locate(frame, None, "hu-moments"),
        "default and the network together": lambda frame: (
            locate(frame),
            detect_spots(Frame(frame)),
        ),
    }
    streams = (lambda job=job: list(map(job, frames)) for job in (beam_size, *jobs.values()))
    peer_s, *times_s = np.divide(measure_min_times(*streams, runs=4), len(frames))
    for name, own_s in zip(jobs, times_s, strict=True):
        yield compare_speed(f"1280x1024, {name}", "laserbeamsize", peer_s, own_s, target=20)
    cold_times_s = [
        measure_min_times(partial(beam_size, f), partial(locate, f), runs=3) for f in frames
    ]
    name = "1280x1024, default, one frame on caches that the peer has just emptied"
    yield compare_speed(name, "laserbeamsize", *np.mean(cold_times_s, axis=0), target=20)


def measure_service(seconds=8):
    with tempfile.TemporaryDirectory() as name, Mosquitto(Path(name)) as broker:
        (directory := Path(name) / "frames").mkdir()
        for number, frame in enumerate(generate_large_frames(8)):
            cv2.imwrite(
                str(directory / f"{number}.pgm"),
                cv2.normalize(frame, None, 0, 220, cv2.NORM_MINMAX, cv2.CV_8U),
            )
        path = write_cell(Path(name), SERVICE_CELL, broker)
        with CellProcesses(path) as cell, cell.client.subscribe_to(SpotLocated) as results:
            process, located_ids = cell.get_process("spot-aligner"), set()
            results.get(30)
            time.sleep(2)
            while results.poll_message(0):
                pass
            cpu_s, end = sum(process.cpu_times()[:2]), time.monotonic() + seconds
            while time.monotonic() < end:
                if (result := results.poll_message(0.1)) and not result.refused:
                    located_ids.add(result.input_id)
            cpu_s, megabytes = sum(process.cpu_times()[:2]) - cpu_s, process.memory_info().rss / 1e6
    rate = len(located_ids) / seconds
    measured = (
        f"{rate:.0f} a second of 110 offered, "
        f"at {cpu_s / len(located_ids) * 1e3:.1f} ms of CPU each"
    )
    yield Metric("spot-aligner, 1280x1024 frames", measured, "100 a second", rate >= 100)
    yield Metric("spot-aligner's memory", f"{megabytes:.0f} MB", "300 MB", megabytes < 300)


def measure_alignments(count=20):
    with tempfile.TemporaryDirectory() as name:
        cell = read_cell(write_cell(Path(name), ALIGNMENT_CELL))
        with running(cell) as client:
            rows = list(demo.run_parts(client, [f"part-{number}" for number in range(count)]))
    moves, error = (
        max(row.get(key, math.inf) for row in rows) for key in ("moves", "true_error_px")
    )
    name = f"{count} alignments with backlash and turned cameras, simulated"
    yield Metric(f"{name}: most moves, after calibration", f"{moves:g}", "3", moves <= 3)
    yield Metric(f"{name}: worst true error", f"{error:.2f} px", "1 px", error <= 1)
