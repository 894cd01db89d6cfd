"""The journal has a million generated results: 500,000 parts of one image, and 50,000 jobs of ten
results. It is written without statuses and then migrated. A page is 50 parts, timed in CPU seconds
through the `parts` command in a started process, as the minimum of seven runs. The recorder's cost
is the CPU time of its process, on Mosquitto, without InfluxDB or images.
"""

import io
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, redirect_stderr, redirect_stdout
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from burnish.messages.base import Message
from burnish.messages.jobs import PartFinished, PartStarted
from burnish.messages.profile import SectionMeasured
from burnish.messages.records import Recorded, ResultBatch
from burnish.messages.roughness import RoughnessMeasured
from burnish.storage.journal import JOURNAL_FILE, Journal
from burnish_services.cli import main
from burnish_services.console.history import PartFilter, iter_part_csv, list_parts
from tools.testbed.cells import CellProcesses, write_cell
from tools.testbed.metrics import Metric, format_duration, measure_min_times
from tools.testbed.servers import Mosquitto

CELL_TEXT = 'name = "bench"\n[services]\nrecorder = 1\n'
PART_COUNT = 550_000
INTERVAL_MS = 30_000
START_MS = 1_767_225_600_000
RA_FIELDS = {"ra_um": 1.2, "low_um": 1.1, "high_um": 1.3, "max_ra_um": 2, "recipe": "steel"}


def run() -> Iterator[Metric]:
    with tempfile.TemporaryDirectory() as name:
        yield from measure_recorder(Path(name) / "recorder")
        yield from measure_pages(Path(name))
    yield check_sequences()


def measure_recorder(directory: Path) -> Iterator[Metric]:
    def create_image(number: int, part: str | None = None) -> Message:
        return RoughnessMeasured(
            input_id=f"{part}-{number}", part=part, verdict="pass", **RA_FIELDS
        )

    def create_batch(number: int) -> Message:
        fields = {"input_id": f"batch-{number}", "part": "tube", "verdict": "pass"}
        return ResultBatch(results=[SectionMeasured(index=n, **fields) for n in range(100)])

    workloads = {
        "images of no part": (create_image, 4000, 1),
        "a new part for each image": (lambda number: create_image(number, f"P{number}"), 4000, 1),
        "sections of one tube": (create_batch, 200, 100),
    }
    directory.mkdir()
    with (
        Mosquitto(directory) as broker,
        CellProcesses(write_cell(directory, CELL_TEXT, broker)) as cell,
        cell.client.subscribe_to(Recorded) as receipts,
    ):
        for name, (create, message_count, batch_size) in workloads.items():
            before_s, confirmed_count = cell.get_cpu_time_s("recorder"), 0
            for number in range(message_count):
                cell.client.send(create(number))
                while number % 8 == 7 and confirmed_count <= number:
                    confirmed_count += len(receipts.get(60).ids)
            cost_s = (cell.get_cpu_time_s("recorder") - before_s) / (message_count * batch_size)
            yield Metric(f"The recorder's CPU for a result: {name}", format_duration(cost_s))


def measure_pages(directory: Path) -> Iterator[Metric]:
    cell_file, state = write_cell(directory, CELL_TEXT), directory / "state"
    Journal(state, writable=True).close()
    with closing(sqlite3.connect(state / JOURNAL_FILE)) as database, database:
        database.executescript("DROP TABLE parts; DROP TABLE cursors; PRAGMA user_version = 1")
        database.executemany(
            "INSERT INTO results VALUES (NULL, ?, ?, ?, ?, NULL, ?)", _generate_rows()
        )
    size_before, start_s = (state / JOURNAL_FILE).stat().st_size, time.process_time()
    Journal(state, writable=True).close()
    sizes = f"{size_before / 1e6:.0f} MB to {(state / JOURNAL_FILE).stat().st_size / 1e6:.0f} MB"
    yield Metric(
        "Migrating from format 1", f"{format_duration(time.process_time() - start_s)}; {sizes}"
    )

    def print_page(*options: str) -> None:
        with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()):
            assert main(["parts", str(cell_file), "--json", "--limit", "50", *options]) == 0
        assert output.getvalue().count("\n") == (0 if "refused" in options else 50)

    dates = "--since", _format_time(10_000), "--until", _format_time(400_000)
    pages = {
        "no filter": (),
        "passes between two dates": ("--status", "pass", *dates),
        "failures (1 in 997) between two dates": ("--status", "fail", *dates),
        "a status that no part has": ("--status", "refused", *dates),
        "a late page of passes between two dates": ("--status", "pass", *dates, "--page", "20000"),
        "one lot's failures": ("--status", "fail", "--lot", "L1"),
        "one recipe": ("--recipe", "steel"),
        "a search with about 100 matches": ("--search", "9999"),
    }
    for name, options in pages.items():
        (seconds,) = measure_min_times(partial(print_page, *options))
        yield Metric(f"A page of parts: {name}", format_duration(seconds), "100 ms", seconds < 0.1)
    yield from measure_console_pages(state)


def measure_console_pages(state: Path) -> Iterator[Metric]:
    """Time the parts page's queries, which include the counts, and its CSV export."""
    requests = {
        "no filter": (None, PartFilter()),
        "a late page of passes": (20_000, PartFilter(status="pass")),
        "a search that every id matches": (None, PartFilter(search="p")),
        "a search that no id matches": (None, PartFilter(search="none")),
        "a recipe": (None, PartFilter(recipe="steel")),
        "a search in a lot of 100,000": (None, PartFilter(lot="L1", search="77")),
        "the worklist": (None, PartFilter(awaiting_gauge=True)),
    }
    for name, request in requests.items():
        (seconds,) = measure_min_times(partial(list_parts, state, *request))
        yield Metric(f"The console's parts with counts: {name}", format_duration(seconds))
    start_s = time.process_time()
    line_count = sum(chunk.count("\n") for chunk in iter_part_csv(state, PartFilter(lot="L1")))
    duration = format_duration(time.process_time() - start_s)
    yield Metric(f"CSV of {line_count - 1:,} parts", duration)


def check_sequences() -> Metric:
    from tools.testbed.part_sequences import run_sequences

    decision_counts = run_sequences(700)
    pass_count = sum(count for (status, _), count in decision_counts.items() if status == "pass")
    measured = f"all {decision_counts.total():,}, of which {pass_count:,} are passes"
    return Metric("Statuses that equal the oracle's, in 700 sequences", measured, "all", True)


def _generate_rows() -> Iterator[tuple[object, ...]]:
    subject = {"part": "P@", "lot": "<lot>", "verdict": "pass"}
    job = {**subject, "job": "job-@"}
    image = [RoughnessMeasured(**subject, **RA_FIELDS)]
    job_results = [
        PartStarted(**job | {"verdict": None}, by="operator", dry_run=False),
        *(RoughnessMeasured(**job, **RA_FIELDS) for _ in range(8)),
        PartFinished(**job, ending="finished", summary="Ra 1.2 µm"),
    ]
    templates = [
        [(result.kind, result.model_dump_json(exclude_none=True)) for result in results]
        for results in (image, job_results)
    ]
    for number in range(PART_COUNT):
        verdict = '"fail"' if number % 997 == 0 else '"pass"'
        for index, (kind, template) in enumerate(templates[number % 11 == 0]):
            body = template.replace("@", str(number)).replace('"pass"', verdict)
            body = body.replace("<lot>", f"L{number // 100_000}")
            yield f"{number}.{index}", START_MS + number * INTERVAL_MS, kind, f"P{number}", body


def _format_time(part_number: int) -> str:
    return datetime.fromtimestamp((START_MS + part_number * INTERVAL_MS) / 1000, UTC).isoformat()
