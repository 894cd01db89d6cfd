"""A simulated year of 100 jobs a day, each of five results, with `journal_mb = 10` and no InfluxDB.
Times are the minimum CPU time of seven runs. Kills are SIGKILL at random times while a journal of
format 1 is migrated and archived.
"""

import io
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from datetime import timedelta
from functools import partial
from pathlib import Path

from burnish.storage.archiver import Archiver
from burnish.storage.journal import Journal
from burnish.storage.quality_queries import Selection, iter_value_rows
from burnish.storage.queries import read_part
from burnish_services.cli import main
from tools.testbed.archiving import START, generate_day, run_kill_trials
from tools.testbed.metrics import Metric, format_duration
from tools.testbed.recording import Recording

PARTS_PER_DAY = 100
SAMPLED_DAYS = (30, 180, 365)
KILL_COUNT = 200


def run() -> Iterator[Metric]:
    with tempfile.TemporaryDirectory() as directory:
        yield from measure_year(Path(directory))
    with tempfile.TemporaryDirectory() as directory:
        phases = run_kill_trials(Path(directory), KILL_COUNT, seed=0)
    counts = ", ".join(f"{count} in {phase}" for phase, count in phases.items())
    yield Metric(f"Results or statuses lost or doubled by {KILL_COUNT} kills", f"0 ({counts})")


def measure_year(directory: Path) -> Iterator[Metric]:
    recording = Recording(directory)
    journal, state = recording.journal, recording.cell.state
    settings = recording.cell.recorder.model_copy(update={"journal_mb": 10})
    archiver = Archiver(journal, settings, is_forwarding=False)
    series: dict[str, list[str]] = {}
    body_bytes, archiving_s = 0, 0.0
    for day in range(SAMPLED_DAYS[-1]):
        results = list(generate_day(day, PARTS_PER_DAY))
        body_bytes += sum(len(result.model_dump_json(exclude_none=True)) for result in results)
        commit_s = _measure_once(partial(journal.commit, results)) / len(results)
        started_at = time.process_time()
        while archiver.archive_next(START + timedelta(days=day + 1)):
            pass
        archiving_s += time.process_time() - started_at
        if day + 1 in SAMPLED_DAYS:
            values = {
                "Live journal's file": f"{journal.path.stat().st_size / 1e6:.1f} MB",
                "Archive files": f"{_sum_sizes(state, 'archive/*.zip'):.1f} MB",
                "Archive index": f"{_sum_sizes(state, 'archive/index.sqlite'):.1f} MB",
                "Committing a result": format_duration(commit_s),
                **_measure_queries(state),
            }
            for name, value in values.items():
                series.setdefault(name, []).append(value)
    for name, values_by_day in series.items():
        yield Metric(f"{name}, on days 30, 180 and 365", ", ".join(values_by_day))
    result_count = journal.count_results()
    yield Metric("Results", f"{result_count:,}, of {body_bytes / 1e6:.0f} MB as JSON")
    yield Metric("Archiving a result", format_duration(archiving_s / result_count))
    scan_s = _measure_once(lambda: sum(1 for _ in iter_value_rows(journal, Selection())))
    yield Metric("Scanning a result for a quality report", format_duration(scan_s / result_count))
    with redirect_stdout(io.StringIO()):
        status = main(["report", str(recording.path), "D0-0", "--out", str(directory / "r.html")])
    yield Metric("The report of the first day's first part", "failed" if status else "written")


def _measure_queries(state: Path) -> dict[str, str]:
    queries: dict[str, Callable[[Journal], object]] = {
        "Reading a part of the first day": lambda journal: read_part(journal, "D0-0"),
        "The newest page of parts": lambda journal: journal.parts.list_page(),
        "A page of the first lot": lambda journal: journal.parts.list_page(lot="L0"),
        "Counting the statuses": lambda journal: journal.parts.count_statuses(),
    }

    def run_query(query: Callable[[Journal], object]) -> None:
        with Journal(state) as journal:
            query(journal)

    return {
        name: format_duration(min(_measure_once(partial(run_query, query)) for _ in range(7)))
        for name, query in queries.items()
    }


def _measure_once(function: Callable[[], object]) -> float:
    started_at = time.process_time()
    function()
    return time.process_time() - started_at


def _sum_sizes(directory: Path, pattern: str) -> float:
    return sum(path.stat().st_size for path in directory.glob(pattern)) / 1e6
