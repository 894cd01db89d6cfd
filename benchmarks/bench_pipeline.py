"""Throughput and latency from camera to journal, with default settings.

The services, with two feature extractors, run as processes on one host with Mosquitto and InfluxDB.
A directory camera loops over simulated 2048x1536 frames that are not in the training set.
Throughput is counted over 10 s of overload. Latency is from capture to commit.

The default frames are PGM, whose decoding cost is close to that of a camera's raw buffer. On these
frames `auto` selects a model without the network, so the network case forces its selection. The
parts pass unless stated, so a sample of their images is stored. The features are timed in two
processes at once, since the pipeline too keeps both cores busy.
"""

import multiprocessing
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np

from benchmarks import plain_script
from burnish.files.images import read_image
from burnish.roughness import auto
from burnish.roughness.methods import Method
from burnish.roughness.reader import RoughnessReader
from burnish.roughness.training import train
from burnish.storage.journal import Journal
from tools.testbed.cells import CellProcesses, read_results, wait_until, write_cell
from tools.testbed.metrics import Metric
from tools.testbed.servers import Influxd, Mosquitto
from tools.testbed.specimens import measure_specimens

SHAPE = 1536, 2048
OVERLOAD_HZ = 250
CELL = """
name = "test"
services = {{ recorder = 1, camera-capture = 1, feature-extractor = 2, roughness-inference = 1 }}
roughness.model = "../{model}.burnish"
recipes.part = {{ kind = "inspection", camera = "c0", max_ra_um = {max_ra_um} }}
"""
CAMERA = """
[cameras.c{index}]
kind = "folder"
folder = "../{frames}"
play = "loop"
recipe = "part"
"""


def run() -> Iterator[Metric]:
    with tempfile.TemporaryDirectory() as name:
        _prepare_inputs(directory := Path(name))
        with Mosquitto(directory) as broker, Influxd(directory) as influxd:
            create_cell = partial(_create_cell, directory, (broker, influxd))
            yield from _measure_default_case(directory, create_cell)
            for case, change, target in (
                ("from PNG files", {"frames": "png"}, 60),
                ("with the ResNet backbone", {"model": "network"}, 60),
                ("when all parts fail, and every image is stored", {"max_ra_um": 0.1}, None),
            ):
                rate, frame_ms = _measure_throughput(create_cell(OVERLOAD_HZ, **change))
                measured = f"{rate:.0f} (ms of CPU, {_format_breakdown(frame_ms)})"
                met = rate >= target if target else None
                yield Metric(f"Frames a second, {case}", measured, str(target or ""), met)
            for camera_count in (1, 8):
                with create_cell(12, camera_count=camera_count) as processes:
                    yield from _measure_latency_and_memory(processes)
            with create_cell(None) as processes:
                time.sleep(3)
                load_percent = 100 * sum(processes.measure_cpu_load(10).values())
            yield Metric("Idle cell", f"{load_percent:.1f}% of a core", "3%", load_percent < 3)


def _prepare_inputs(directory: Path) -> None:
    examples, test_parts = measure_specimens(SHAPE)
    train(examples, directory / "default.burnish", Method())
    with patch.object(auto, "_MIN_Z_SCORE", -np.inf):
        train(examples, directory / "network.burnish", Method())
    for suffix in ("pgm", "png"):
        (directory / suffix).mkdir()
        for number, part in enumerate(test_parts):
            cv2.imwrite(directory / suffix / f"{number}.{suffix}", part.image)


def _create_cell(
    directory: Path,
    servers: tuple,
    rate_hz: float | None,
    frames="pgm",
    model="default",
    max_ra_um=50.0,
    camera_count=1,
) -> CellProcesses:
    text = CELL.format(model=model, max_ra_um=max_ra_um)
    for index in range(camera_count):
        text += CAMERA.format(index=index, frames=frames)
        text += f"rate_hz = {rate_hz}\n" if rate_hz else ""
    return CellProcesses(write_cell(Path(tempfile.mkdtemp(dir=directory)), text, *servers))


def _measure_default_case(directory: Path, create_cell) -> Iterator[Metric]:
    rate, frame_ms = _measure_throughput(create_cell(OVERLOAD_HZ))
    yield Metric("Frames a second", f"{rate:.0f}", "110", rate >= 110)
    yield Metric("CPU for a frame by service, ms", _format_breakdown(frame_ms))
    with multiprocessing.get_context("fork").Pool(2) as pool:
        features_ms = np.mean(pool.map(_measure_features_ms, [directory] * 2))
    ratio = sum(frame_ms.values()) / features_ms
    measured = f"{ratio:.2f} times their {features_ms:.1f} ms"
    yield Metric("CPU for a frame, relative to the features", measured, "1.6", ratio <= 1.6)
    paths = sorted((directory / "pgm").iterdir())
    peer_rate = plain_script.measure_frame_rate(paths, directory / "script.sqlite", 10)
    measured = f"{rate / peer_rate:.1f}x its {peer_rate:.0f} frames a second"
    yield Metric("Against a plain script", measured, "3x", rate >= 3 * peer_rate)


def _measure_features_ms(directory: Path) -> float:
    extractor = RoughnessReader(directory / "default.burnish").extractor
    images = [read_image(path) for path in (directory / "pgm").iterdir()] * 50
    extractor(images[0])
    start = time.process_time()
    for image in images:
        extractor(image)
    return 1e3 * (time.process_time() - start) / len(images)


def _count_readings(processes: CellProcesses) -> int:
    """Count the results with an Ra. Parsing them here would take CPU time from the cell."""
    query = "SELECT count(body ->> '$.ra_um') FROM results WHERE kind = 'roughness'"
    with Journal(processes.cell.state) as journal:
        return journal.database.execute(query).fetchone()[0]


def _measure_throughput(processes: CellProcesses) -> tuple[float, dict[str, float]]:
    """Return the frames per second, and each service's CPU time per frame in ms."""
    with processes:
        wait_until(lambda: _count_readings(processes) > 50)
        time.sleep(3)
        start, before = time.monotonic(), _count_readings(processes)
        cores = processes.measure_cpu_load(10)
        duration_s = time.monotonic() - start
        rate = (_count_readings(processes) - before) / duration_s
    return rate, {name: 1e3 * load / rate for name, load in cores.items()}


def _format_breakdown(times_ms: dict[str, float]) -> str:
    breakdown = ", ".join(f"{name} {ms:.1f}" for name, ms in times_ms.items())
    return f"{sum(times_ms.values()):.1f}: {breakdown}"


def _measure_latency_and_memory(processes: CellProcesses) -> Iterator[Metric]:
    case = f"{len(processes.cell.cameras)} x 12 frames a second"
    time.sleep(8)  # The cameras may have started before the workers.
    start_count, start_gap_count = _count_readings(processes), _count_gaps(processes)
    time.sleep(30)
    gap_count = _count_gaps(processes) - start_gap_count
    replicas = [process for replicas in processes.running.values() for process in replicas]
    megabytes = sum(process.memory_info().rss for process in replicas) / 1e6
    readings = read_results(processes.cell, kind="roughness")[start_count:]
    median, p99 = np.percentile([reading.delay_ms for reading in readings], [50, 99])
    measured = f"{p99:.0f} ms (median {median:.0f} ms, {len(readings)} frames)"
    yield Metric(f"{case}: 99th-percentile latency", measured, "83 ms", p99 < 83)
    yield Metric(f"{case}: gaps", str(gap_count), "0", gap_count == 0)
    yield Metric(f"{case}: memory", f"{megabytes:.0f} MB", "1,000 MB", megabytes < 1000)


def _count_gaps(processes: CellProcesses) -> int:
    return len(read_results(processes.cell, kind="gap"))
