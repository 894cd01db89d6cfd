"""Files and the journal.

Each reader is timed alternately with a baseline library call that does no validation, on simulated
files. The commands then run as fresh processes on a journal of a million roughness results, and
are measured in wall-clock time, with the peak memory of their first process (Linux only).
"""

import csv
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from burnish.files.images import read_image
from burnish.files.tables import read_numbers, read_table, write_table
from burnish.messages.roughness import RoughnessMeasured
from burnish.sim.surface import specimen
from burnish.storage.journal import Journal
from tools.testbed.metrics import Metric, measure_min_times

RESULT_COUNT = 1_000_000

PEAK_MEMORY_SCRIPT = """
import re, sys
from burnish_services.cli import main
assert main(sys.argv[1:]) == 0
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def run() -> Iterator[Metric]:
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as name:
        yield from _measure_images(Path(name))
        yield from _measure_tables(Path(name))
        yield from _measure_journal(Path(name))


def _compare_with_baseline(
    name: str, reader: object, baseline_name: str, baseline: object
) -> Metric:
    reader_s, baseline_s = measure_min_times(reader, baseline, runs=3)
    return Metric(name, f"{reader_s * 1e3:.3g} ms ({baseline_name} {baseline_s * 1e3:.3g} ms)")


def _measure_images(directory: Path) -> Iterator[Metric]:
    grey = np.tile(specimen(0, (512, 512)).image, (3, 4))
    images = {"PNG": grey, "JPEG": grey, "TIFF": grey, "12-bit PGM": grey.astype(np.uint16) * 16}
    for format_name, image in images.items():
        cv2.imwrite(path := directory / f"frame.{format_name.split()[-1].lower()}", image)
        baseline = partial(cv2.imread, path, cv2.IMREAD_UNCHANGED)
        yield _compare_with_baseline(
            f"Read a 2048x1536 {format_name}", partial(read_image, path), "cv2.imread", baseline
        )


def _measure_tables(directory: Path) -> Iterator[Metric]:
    random, path = np.random.default_rng(0), directory / "table.csv"
    for points in 1280, 200_000:
        np.savetxt(path, random.normal(50, 20, (points, 2)), "%.4f", ",")
        baseline = partial(np.loadtxt, path, delimiter=",")
        yield _compare_with_baseline(
            f"Read {points:,} points", partial(read_numbers, path), "np.loadtxt", baseline
        )

    def read_with_burnish() -> object:
        table = read_table(path)
        return [table.numbers(name) for name in table.names]

    def read_with_csv() -> object:
        with path.open() as file:
            return np.array([list(map(float, row)) for row in list(csv.reader(file))[1:]])

    write_table(path, list("abcdefg"), random.normal(50, 20, (10_000, 7)).round(3).tolist())
    yield _compare_with_baseline(
        "Read a table of 10,000 trials", read_with_burnish, "csv and float", read_with_csv
    )


def _measure_journal(directory: Path) -> Iterator[Metric]:
    (cell := directory / "cell.toml").write_text('name = "bench"')
    export = "export", cell, "--out", directory / "results.csv"
    _fill_journal(directory / "state", range(RESULT_COUNT // 100))
    _, small_journal_mb = _run_command(*export)
    _fill_journal(directory / "state", range(RESULT_COUNT // 100, RESULT_COUNT))

    seconds, megabytes = _run_command(*export)
    with Journal(directory / "state") as journal:
        start = time.perf_counter()
        deque((entry.fields for entry in journal.iter_entries()), 0)
    baseline = f"reading and parsing them once {time.perf_counter() - start:.1f} s"
    yield Metric("Export a million results", f"{seconds:.1f} s ({baseline})")
    yield Metric(
        "Memory to export a million results",
        f"{megabytes:.0f} MB ({small_journal_mb:.0f} MB for 10,000)",
        "level",
        megabytes < 1.2 * small_journal_mb,
    )
    for name, arguments in {
        "Report on one part": ("report", cell, "P123456", "--out", directory),
        "Enter a gauge reading": ("gauge", cell, "P123456", "1.5"),
        "Back up the journal": ("backup", cell, "--out", directory),
    }.items():
        seconds, megabytes = _run_command(*arguments)
        yield Metric(f"{name}, with a million results", f"{seconds:.2g} s, {megabytes:.0f} MB")


def _fill_journal(state: Path, numbers: range) -> None:
    """Insert copies of one result with new ids directly, since the recorder is not measured."""
    tiles = np.random.default_rng(0).normal(1.5, 0.1, (4, 4)).tolist()
    body = RoughnessMeasured(
        input_id="@",
        part="P@",
        recipe="steel",
        source="top",
        verdict="pass",
        **dict(zip(["low_um", "ra_um", "high_um", "novelty"], sorted(tiles[0]), strict=True)),
        map_um=tiles,
        max_ra_um=3.2,
        model="0123456789abcdef",
    ).model_dump_json(exclude_none=True)
    rows = ((f"{n}.roughness.0.0", f"P{n}", str(n), body.replace("@", str(n))) for n in numbers)
    with Journal(state, writable=True) as journal, journal.database:
        journal.database.executemany(
            "INSERT INTO results (id, part, input_id, body, kind, time_ms) "
            "VALUES (?, ?, ?, ?, 'roughness', 0)",
            rows,
        )
    Journal(state, writable=True).close()  # Computes their statuses, which is not timed.


def _run_command(*arguments: object) -> tuple[float, float]:
    command = [sys.executable, "-c", PEAK_MEMORY_SCRIPT, *map(str, arguments)]
    start = time.perf_counter()
    completed = subprocess.run(command, capture_output=True, text=True, check=True)
    return time.perf_counter() - start, int(completed.stdout.splitlines()[-1]) * 1024 / 1e6
