"""Each feature on simulated inputs, at sizes that were not used for tuning.

Images are 8-bit PNG (colour for rust, otherwise greyscale) or 16-bit colour TIFF. "API" is the
minimum CPU time of a call on an input in memory, compared with the peer's. "Command" is the
wall-clock time of a new process with a warm JIT cache, and the peak memory of its largest process.
"Reading" is `cv2.imread` or `numpy.loadtxt` alone. A batch is 1,000 copies of the smallest input,
including start-up. Growth compares the last size with the previous one, which is a tenth as large;
their API calls are interleaved.

The smallest spot and profile miss the 2x target because Burnish's search and validation have a
fixed cost at small sizes, and the peers do neither. With fewer RANSAC iterations, the profile fit
misses twice as many outliers. The largest TIFF is 120 MB, and decoding copies it twice.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks import inputs
from benchmarks.inputs import SHAPES, Case
from tools.testbed.cells import BURNISH
from tools.testbed.metrics import Metric, format_duration, measure_min_times

SWEEPS = {
    inputs.generate_feature_cases: SHAPES,
    inputs.generate_roughness_cases: SHAPES,
    inputs.generate_finish_cases: SHAPES,
    inputs.generate_rust_cases: SHAPES,
    inputs.generate_spot_cases: (SHAPES[0], (301, 403), *SHAPES[1:]),
    inputs.generate_profile_cases: (50, 500, 3200, 32_000),
    inputs.generate_spray_cases: (20, 2000, 20_000),
    inputs.generate_laser_cases: (20, 2000, 20_000),
    inputs.generate_roughness_training_cases: (20, 200),
    inputs.generate_finish_training_cases: (20, 200),
    inputs.generate_spray_training_cases: (20, 2000, 20_000),
}
BATCHED_COMMANDS = (
    "features",
    "roughness predict",
    "finish predict",
    "rust grade",
    "spot",
    "profile",
)
# A child inherits its parent's peak memory, so a small process launches the command.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6)
sys.exit(status)
"""


class CommandMeasurement(NamedTuple):
    seconds: float
    cpu_s: float
    megabytes: float
    first_line: str


def run() -> Iterator[Metric]:
    seconds = min(measure_command("--help") for _ in range(2)).seconds
    yield Metric("`burnish --help`", f"{seconds:.2f} s", "0.2 s", seconds < 0.2)
    with tempfile.TemporaryDirectory() as name:
        yield from _measure_demo(Path(name))
    for generate_cases, sizes in SWEEPS.items():
        with tempfile.TemporaryDirectory() as name:
            yield from _measure_sweep(Path(name), generate_cases, sizes)


def _measure_sweep(directory: Path, generate_cases: Callable, sizes: Sequence) -> Iterator[Metric]:
    costs, calls = [], []
    for size in sizes:
        for number, case in enumerate(generate_cases(directory, size)):
            name = " ".join(argument for argument in case.arguments if str(argument).isalpha())
            metric, cost = (
                _measure_prediction(name, case) if case.call else _measure_training(name, case)
            )
            yield metric
            if not number:
                costs.append(cost)
                calls.append(case.call)
                if size == sizes[0] and name.startswith(BATCHED_COMMANDS):
                    yield _measure_batch(name, case)
    growth = np.divide(*costs[:-3:-1])
    if all(calls):  # A shared host's speed drifts, so the two sizes are timed together.
        growth[0] = 10 * np.divide(
            *measure_min_times(calls[-1], _repeat_call(calls[-2], 10), runs=5)
        )
    measured = "time {:.1f}x, memory {:.1f}x".format(*growth)
    yield Metric(f"`{name}`, growth", measured, "10x", growth.max() <= 10)


def _measure_prediction(name: str, case: Case) -> tuple[Metric, tuple[float, float]]:
    measurement = min(measure_command(*case.arguments, case.path, "--json") for _ in range(2))
    repeats = max(1, round(0.02 / measure_min_times(case.call, runs=1)[0]))
    api_s, *peers_s = np.divide(
        measure_min_times(
            *(_repeat_call(function, repeats) for function in (case.call, *case.peers.values())),
            runs=3,
        ),
        repeats,
    )
    ratios = {peer: peer_s / api_s for peer, peer_s in zip(case.peers, peers_s, strict=True)}
    comparison = "".join(f", {ratio:.1f}x {peer}" for peer, ratio in ratios.items())
    read_s = _measure_read_time_s(case.path)
    measured = (
        f"API {format_duration(api_s)}{comparison}; command {measurement.seconds:.2f} s, "
        f"{measurement.megabytes:.0f} MB; reading {format_duration(read_s)}"
    )
    if json.loads(measurement.first_line).get("refused"):
        measured += "; the first result is a refusal"
    met = measurement.seconds < 1.5 and all(ratio >= 2 for ratio in ratios.values())
    metric = Metric(f"`{name}`, {case.size}", measured, "2x, 1.5 s" if ratios else "1.5 s", met)
    return metric, (api_s, measurement.megabytes)


def _measure_training(name: str, case: Case) -> tuple[Metric, tuple[float, float]]:
    measurement = measure_command(*case.arguments, case.path, "--json")
    metric = Metric(f"`{name}`, {case.size}", _format_usage(measurement))
    return metric, (measurement.seconds, measurement.megabytes)


def _measure_batch(name: str, case: Case) -> Metric:
    copies = [shutil.copy(case.path, case.path.with_stem(f"copy-{n}")) for n in range(1000)]
    measurement = min(measure_command(*case.arguments, *copies, "--json") for _ in range(2))
    return Metric(f"`{name}`, a thousand files", _format_usage(measurement))


def _format_usage(measurement: CommandMeasurement) -> str:
    cores = measurement.cpu_s / measurement.seconds
    return f"{measurement.seconds:.2f} s on {cores:.1f} cores, {measurement.megabytes:.0f} MB"


def _repeat_call(function: Callable[[], object], count: int) -> Callable[[], object]:
    return lambda: [function() for _ in range(count)]


def _measure_read_time_s(path: Path) -> float:
    def read_file() -> object:
        if path.suffix == ".csv":
            return np.loadtxt(path, delimiter=",", skiprows=1, usecols=(0, 1))
        return cv2.imread(path, cv2.IMREAD_UNCHANGED)

    return measure_min_times(read_file, runs=2)[0]


def measure_command(*arguments: object, expected_status: int = 0) -> CommandMeasurement:
    command = [sys.executable, "-c", _LAUNCHER, *BURNISH, *map(str, arguments)]
    completed = subprocess.run(command, capture_output=True, text=True)
    assert completed.returncode == expected_status, completed.stderr
    lines = completed.stdout.splitlines()
    return CommandMeasurement(*map(float, lines[-1].split()), lines[0])


def _measure_demo(directory: Path) -> Iterator[Metric]:
    for run in ("first", "warm"):
        command = [*BURNISH, "demo", "--headless", "--json", "--state", directory / "demo"]
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as demo:
            times = [time.perf_counter() - start for _ in demo.stdout]
        measured = f"{times[0]:.1f} s; all {len(times)} parts in {times[-1]:.0f} s"
        target = ("10 s", times[0] < 10) if run == "warm" else ()
        yield Metric(f"The demo's first result, {run} run", measured, *target)
