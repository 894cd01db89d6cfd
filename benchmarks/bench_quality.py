"""The journal has a million generated results over 30 days: 250,000 jobs of three results, and
250,000 parts of one image, in 500 lots. Each image's result has its three 4 x 3 maps. Times are CPU
seconds of one call of the command, in a started process.
"""

import io
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, redirect_stdout
from pathlib import Path

import numpy as np
from scipy import stats

from burnish.messages.jobs import PartFinished, PartStarted
from burnish.messages.roughness import RoughnessMeasured
from burnish.quality import compute_capability
from burnish.storage.journal import JOURNAL_FILE, Journal
from burnish.verdict import evaluate_interval
from burnish_services.cli import main
from tools.testbed.cells import write_cell
from tools.testbed.metrics import Metric, format_duration

CELL_TEXT = """name = "bench"
cameras.top = { kind = "folder", folder = "frames" }
recipes.steel = { kind = "inspection", camera = "top", max_ra_um = 2 }
"""
PART_COUNT = 500_000
START_MS = 1_767_225_600_000
INTERVAL_MS = 30 * 86_400_000 // PART_COUNT
MAX_REPORT_S = 10


def run() -> Iterator[Metric]:
    yield from measure_heavy_tails()
    with tempfile.TemporaryDirectory() as name:
        write_journal(Path(name))
        yield from measure_commands(Path(name))


def measure_heavy_tails() -> Iterator[Metric]:
    """Each limit gives a true Ppk of 1. Development used seeds below 10."""
    random = np.random.default_rng(10)
    processes = {"normal": stats.norm(), "t, 3 df": stats.t(3), "t, 5 df": stats.t(5)}
    for name, process in (processes | {"Gumbel": stats.gumbel_r()}).items():
        for count in 125, 500, 5000:
            samples, figures = 100 + process.rvs((100, count), random_state=random), []
            for distribution in "auto", "normal":
                results = [
                    compute_capability(
                        values, None, 100 + process.isf(0.00135), distribution=distribution
                    )
                    for values in samples
                ]
                median = np.median([result.ppk for result in results])
                overstated = np.mean([result.ppk_low > 1 for result in results])
                figures.append(f"{distribution} {median:.2f}, {overstated:.0%}")
            label = f"Median Ppk, and intervals above the truth: {name}, {count:,} values"
            yield Metric(label, "; ".join(figures))


def write_journal(directory: Path, part_count: int = PART_COUNT) -> None:
    write_cell(directory, CELL_TEXT)
    Journal(directory / "state", writable=True).close()
    with closing(sqlite3.connect(directory / "state" / JOURNAL_FILE)) as database, database:
        database.executemany(
            "INSERT INTO results (id, time_ms, kind, part, body) VALUES (?, ?, ?, ?, ?)",
            _generate_rows(part_count),
        )
    Journal(directory / "state", writable=True).close()


def measure_commands(directory: Path) -> Iterator[Metric]:
    def measure_command(*arguments: object) -> float:
        start_s = time.process_time()
        with redirect_stdout(io.StringIO()):
            assert main([*map(str, arguments), str(directory / "cell.toml")]) == 0
        return time.process_time() - start_s

    report = "quality", "report", "--out", directory / "month.html"
    report_s = measure_command(*report, "--since", "2025-12-31")
    target = f"under {MAX_REPORT_S} s"
    yield Metric("A month's report", format_duration(report_s), target, report_s < MAX_REPORT_S)
    report = "quality", "report", "--out", directory / "lot.html"
    shift = "--since", "2026-01-20T06:00", "--until", "2026-01-20T14:00"
    for name, arguments in {
        "A shift's report": (*report, *shift),
        "A lot's report": (*report, "--lot", "L7"),
        "A lot's AQDEF export": ("export", "--out", directory / "lot.dfq", "--lot", "L7"),
        "A month's capability": ("quality", "capability"),
    }.items():
        yield Metric(name, format_duration(measure_command(*arguments)))


def _generate_rows(part_count: int) -> Iterator[tuple[object, ...]]:
    subject = {"part": "@part", "lot": "@lot", "recipe": "steel", "job": "@job"}
    estimate = {"ra_um": 7771.5, "low_um": 7772.5, "high_um": 7773.5}
    maps = dict.fromkeys(("map_um", "map_low_um", "map_high_um"), [[1.2345678901234] * 4] * 3)
    templates = {
        result.kind: result.model_dump_json(exclude_none=True)
        for result in (
            PartStarted(**subject, by="Ana", dry_run=False, detail={"kind": "inspection"}),
            RoughnessMeasured(**subject, **estimate, **maps, max_ra_um=2, verdict="pass"),
            PartFinished(**subject, values=estimate, verdict="pass", ending="finished", summary=""),
        )
    }
    values = np.random.default_rng(0).lognormal(0.2, 0.15, part_count).tolist()
    for index, value in enumerate(values):
        replacements = {
            "@part": f"P{index}",
            "@lot": f"L{index // 1000}",
            '"job":"@job",': f'"job":"{index:020x}",' * (index % 2),
            '"pass"': f'"{evaluate_interval(0.9 * value, 1.1 * value, maximum=2)}"',
            "7771.5": str(value),
            "7772.5": str(0.9 * value),
            "7773.5": str(1.1 * value),
        }
        for kind in templates if index % 2 else ["roughness"]:
            body = templates[kind]
            for placeholder, text in replacements.items():
                body = body.replace(placeholder, text)
            yield f"{index}.{kind}", START_MS + index * INTERVAL_MS, kind, f"P{index}", body
