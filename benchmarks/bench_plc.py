"""The Modbus handshake, driven by a simulated PLC with a 2 ms scan on loopback.

The services run as processes on one host with Mosquitto, and every image is stored. A directory
camera supplies simulated PGM frames that are not in the training set, so exposure and readout are
not included. Latency is from sending the trigger to reading result valid, after 10 warm-up parts.

In the fault run, on 160x120 frames, a kill comes at a random moment of the part's cycle. The
gateway and the broker get SIGKILL. Each result is compared with its trigger and with the journal.
"""

import random
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from burnish.roughness.methods import Method
from burnish.roughness.training import train
from tools.testbed.cells import CellProcesses, format_directory_cell, write_cell
from tools.testbed.metrics import Metric
from tools.testbed.plc import (
    READY,
    VALID,
    Plc,
    find_violations,
    format_plc_sections,
    run_with_faults,
)
from tools.testbed.servers import Mosquitto, find_free_port
from tools.testbed.specimens import measure_specimens

SERVICES = {"feature-extractor": 1, "roughness-inference": 1, "job-runner": 1}
LATENCY_PART_COUNT, WARM_UP_COUNT = 500, 10
FAULT_COUNTS = {None: 1650, "connection": 250, "plc-gateway": 60, "broker": 40}


def run() -> Iterator[Metric]:
    for shape, measure_cell in ((1536, 2048), measure_latency), ((120, 160), measure_faults):
        with tempfile.TemporaryDirectory() as name:
            prepare_inputs(Path(name), shape)
            yield from measure_cell(Path(name))


def prepare_inputs(directory: Path, shape: tuple[int, int]) -> None:
    examples, test_parts = measure_specimens(shape)
    train(examples, directory / "roughness.burnish", Method())
    (directory / "frames").mkdir()
    for number, part in enumerate(test_parts):
        cv2.imwrite(directory / "frames" / f"{number}.pgm", part.image)


@contextmanager
def open_cell(directory: Path) -> Iterator[tuple[CellProcesses, Mosquitto, Plc]]:
    port, cell_directory = find_free_port(), Path(tempfile.mkdtemp(dir=directory))
    text = format_directory_cell(SERVICES, folder=directory / "frames", play="loop")
    text += '[roughness]\nmodel = "../roughness.burnish"\n[recorder]\nimage_quota_mb = 500'
    text += format_plc_sections(port, camera="top")
    with (
        Mosquitto(cell_directory) as broker,
        CellProcesses(write_cell(cell_directory, text, broker)) as processes,
        Plc(port) as plc,
    ):
        yield processes, broker, plc


def measure_latency(directory: Path) -> Iterator[Metric]:
    with open_cell(directory) as (processes, _, plc):
        for index in range(WARM_UP_COUNT):
            plc.run_part(f"W{index}")
        latencies_ms, verdicts = [], Counter()
        cpu_before_s = {name: processes.get_cpu_time_s(name) for name in processes.running}
        for index in range(LATENCY_PART_COUNT):
            plc.wait_for_bits(READY)
            started_at = time.perf_counter()
            plc.pulse_trigger(f"P{index}")
            plc.wait_for_bits(VALID)
            latencies_ms.append((time.perf_counter() - started_at) * 1000)
            verdicts[plc.take_result().verdict] += 1
        cpu_ms = {
            name: (processes.get_cpu_time_s(name) - before_s) * 1000 / LATENCY_PART_COUNT
            for name, before_s in cpu_before_s.items()
        }
        memory_mb = processes.get_peak_memory_mb("plc-gateway")
    median, p99 = np.percentile(latencies_ms, [50, 99])
    measured = f"{p99:.0f} ms (median {median:.0f} ms; {_format_counts(verdicts)})"
    yield Metric("Trigger to result at 2048x1536, 99th percentile", measured, "100 ms", p99 <= 100)
    breakdown = ", ".join(f"{name} {ms:.1f}" for name, ms in cpu_ms.items())
    yield Metric("CPU for a part, ms", f"{sum(cpu_ms.values()):.1f}: {breakdown}")
    yield Metric("Memory of plc-gateway", f"{memory_mb:.0f} MB")


def measure_faults(directory: Path) -> Iterator[Metric]:
    targets = list(Counter(FAULT_COUNTS).elements())
    random.Random(1).shuffle(targets)
    with open_cell(directory) as (processes, broker, plc):
        triggers, results, kill_counts = run_with_faults(processes, broker, plc, targets, seed=1)
        violations = find_violations(processes.cell, plc, triggers, results)
    yield Metric("Triggers, and kills", f"{len(triggers):,}; {_format_counts(kill_counts)}")
    yield Metric("Verdicts", _format_counts(Counter(result.verdict for result in results)))
    measured = "; ".join([str(len(violations)), *violations[:3]])
    yield Metric("Results lost, doubled or given to another part", measured, "0", not violations)


def _format_counts(counts: Counter) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
