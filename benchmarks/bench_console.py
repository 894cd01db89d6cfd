"""Latency, CPU and memory of the console, and the memory of a cleaning cell.

A simulated cleaning cell runs as processes on Mosquitto, with headless Chromium on the same host.
Latency is from publishing a result, through the recorder's commit, until the part id is in the DOM;
it excludes painting. The burst is 2,000 tube sections per second, in batches of 100. Memory is the
sum of the resident sets after one plate, so shared libraries count once per process. The large
journal has a million results of 100,000 parts, and its pages are timed from request to last byte.
Stop is timed in the page, from the press to its first confirmation or warning, including with the
broker or the console under SIGSTOP.
"""

import json
import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median, quantiles

import psutil

from burnish.messages.base import generate_id
from burnish.messages.jobs import PartFinished, PartStarted
from burnish.messages.profile import SectionMeasured
from burnish.messages.records import ResultBatch
from burnish.messages.roughness import RoughnessMeasured
from burnish.storage.journal import Journal
from burnish_services.cell_types.cleaning import demo
from burnish_services.demo import prepared_cell, read_demo_cell_file
from tools.testbed.cells import CellProcesses, write_cell
from tools.testbed.console import ConsoleClient, launch_chromium, log_in, set_password
from tools.testbed.metrics import Metric
from tools.testbed.servers import Mosquitto, find_free_port

IDLE_DURATION_S = 15
RA = {"ra_um": 1.2, "low_um": 1.1, "high_um": 1.3, "max_ra_um": 3.2, "verdict": "pass"}
SECTION = {
    f"{name}{end}{unit}": value
    for name, unit, middle in (
        ("major", "_mm", 20.2),
        ("minor", "_mm", 19.8),
        ("ovality", "", 0.02),
    )
    for end, value in (("", middle), ("_low", 0.99 * middle), ("_high", 1.01 * middle))
}
RECORD_ARRIVALS_SCRIPT = """
    window.arrivals = {};
    const banner = document.querySelector(".banner");
    new MutationObserver(() => (arrivals[banner.querySelector("h1").textContent] ??= Date.now()))
        .observe(banner, { childList: true, subtree: true });
"""
TIME_STOP_SCRIPT = """() => new Promise((resolve) => {
    const result = document.querySelector("#stop-result");
    const pressedAt = performance.now();
    document.querySelector("#stop").dispatchEvent(new PointerEvent("pointerdown"));
    new MutationObserver(() => resolve([performance.now() - pressedAt, result.className]))
        .observe(result, { childList: true });
})"""


def run() -> Iterator[Metric]:
    with tempfile.TemporaryDirectory() as name, Mosquitto(Path(name)) as broker:
        yield from _measure_cleaning_cell(Path(name) / "cleaning", broker)
        yield from _measure_large_journal(Path(name) / "long", broker)


def _create_console_cell(directory: Path, text: str, broker: Mosquitto) -> CellProcesses:
    text = text.replace("recorder = 1\n", "recorder = 1\nconsole = 1\n")
    set_password(directory)
    return CellProcesses(
        write_cell(directory, f"{text}\n[console]\nport = {find_free_port()}", broker)
    )


def _get_address(cell: CellProcesses) -> str:
    return f"http://127.0.0.1:{cell.cell.console.port}"


def _measure_cleaning_cell(directory: Path, broker: Mosquitto) -> Iterator[Metric]:
    prepared_cell("cleaning", directory)
    with (
        _create_console_cell(directory, read_demo_cell_file("cleaning"), broker) as cell,
        launch_chromium() as browser,
    ):
        processes = [*map(cell.get_process, cell.running), psutil.Process(broker.process.pid)]
        page = browser.new_page()
        log_in(page, _get_address(cell))
        (plate,) = demo.run_parts(cell.client, ["plate"])
        page.goto(f"{_get_address(cell)}/cells/cleaning/part?id={plate['part']}")
        page.frame_locator("iframe").locator("h1").wait_for()
        total_mb = sum(process.memory_info().rss for process in processes) / 1e6
        name = "A simulated cleaning cell's memory, with its broker and console"
        yield Metric(name, f"{total_mb:,.0f} MB", "1.5 GB", total_mb <= 1500)

        page.goto("about:blank")
        idle_loads = cell.measure_cpu_load(IDLE_DURATION_S)
        service_load = sum(idle_loads.values()) - idle_loads["simulator"]
        measured = f"{service_load:.1%} of a core; the simulator {idle_loads['simulator']:.1%}"
        yield Metric("The cell's services' CPU when idle", measured, "3%", service_load <= 0.03)
        page.goto(_get_address(cell))
        page.wait_for_selector(".headline")
        open_page_load = cell.measure_cpu_load(6)["console"]
        measured = f"{idle_loads['console']:.1%} of a core; {open_page_load:.1%} with a page open"
        yield Metric("The console's CPU when idle", measured)

        page.evaluate(f"() => {{ {RECORD_ARRIVALS_SCRIPT} }}")
        yield _measure_latency("From a result to the page", page, _send_single_results(cell, page))
        sent: dict[str, float] = {}
        sender = threading.Thread(target=_send_batches, args=(cell, sent))
        sender.start()
        peak_load = cell.measure_cpu_load(5)["console"]
        sender.join()
        yield _measure_latency("From a result to the page, at 2,000 a second", page, sent)
        yield Metric("The console's CPU at 2,000 results a second", f"{peak_load:.0%} of a core")
        yield _measure_memory("The console's peak memory during these measurements", cell)
        yield from measure_stop(cell, page, broker)


def measure_stop(cell: CellProcesses, page, broker: Mosquitto) -> Iterator[Metric]:
    for name, process, expected in (
        ("From Stop to the machine's confirmation", None, "confirmed"),
        ("From Stop to the warning, with a frozen broker", broker.process, "unconfirmed"),
        (
            "From Stop to the warning, with a frozen console",
            cell.get_process("console"),
            "unconfirmed",
        ),
    ):
        samples = []
        for _ in range(5):
            if process:
                process.send_signal(signal.SIGSTOP)
            samples.append(page.evaluate(TIME_STOP_SCRIPT))
            if process:
                process.send_signal(signal.SIGCONT)
            page.wait_for_timeout(1000)
        delays_ms, states = zip(*samples, strict=True)
        measured = f"{median(delays_ms):.0f} ms; at most {max(delays_ms):.0f} ms"
        yield Metric(name, measured, "1 s", max(delays_ms) <= 1000 and set(states) == {expected})


def _send_single_results(cell: CellProcesses, page) -> dict[str, float]:
    sent = {}
    for number in range(40):
        result = RoughnessMeasured(part=f"single-{number}", **RA)
        sent[result.part] = time.time()
        cell.client.send(result)
        page.wait_for_function("part => part in arrivals", arg=result.part, polling=50)
        time.sleep(0.02 * (number % 7))
    return sent


def _send_batches(cell: CellProcesses, sent: dict[str, float]) -> None:
    started_at = time.monotonic()
    for number in range(100):
        common = {"part": f"tube-{number}", "input_id": generate_id(), "verdict": "pass", **SECTION}
        batch = ResultBatch(
            results=[SectionMeasured(index=index, **common) for index in range(100)]
        )
        time.sleep(max(0, started_at + 0.05 * number - time.monotonic()))
        sent[common["part"]] = time.time()
        cell.client.send(batch)


def _measure_latency(name: str, page, sent: dict[str, float]) -> Metric:
    """A skipped result counts as displayed when a later one is."""
    page.wait_for_function("part => part in arrivals", arg=list(sent)[-1], polling=50)
    arrivals, delays, shown_ms = page.evaluate("arrivals"), [], float("inf")
    for part, sent_at in reversed(sent.items()):
        shown_ms = arrivals.get(part, shown_ms)
        delays.append(shown_ms - 1000 * sent_at)
    p95_ms = quantiles(delays, n=20)[-1]
    return Metric(
        name, f"{median(delays):.0f} ms; 95% within {p95_ms:.0f} ms", "200 ms", p95_ms <= 200
    )


def _measure_memory(name: str, cell: CellProcesses) -> Metric:
    peak_mb = cell.get_peak_memory_mb("console")
    return Metric(name, f"{peak_mb:.0f} MB", "150 MB", peak_mb <= 150)


def _measure_large_journal(directory: Path, broker: Mosquitto) -> Iterator[Metric]:
    directory.mkdir()
    _fill_journal(directory / "state")
    with _create_console_cell(
        directory, 'name = "long"\n[services]\nrecorder = 1\n', broker
    ) as cell:
        http_client = ConsoleClient(_get_address(cell), "long")
        http_client.log_in()
        pages = {
            "the live page's first view": ("live", {"panels": "banner,charts"}),
            "the latest parts": ("parts", {}),
            "the oldest parts": ("parts", {"before": 20_100}),
            "a search": ("parts", {"search": "part-42"}),
            "a report": ("report", {"id": "part-50000"}),
            "the report of a tube with 20,000 sections": ("report", {"id": "part-long"}),
        }
        for name, (path, query) in pages.items():
            started_at = time.monotonic()
            response = http_client.get(path, **query)
            elapsed_ms = 1000 * (time.monotonic() - started_at)
            assert "part-" in response.text and response.status == 200, response.text
            yield Metric(f"With a million results: {name}", f"{elapsed_ms:.0f} ms")
        yield _measure_memory("With a million results: the console's peak memory", cell)


def _fill_journal(state_directory: Path) -> None:
    job = {"part": "part-#", "job": "job-#", "recipe": "steel"}
    results = [
        PartStarted(id="#.0", by="Ana", dry_run=False, **job),
        *(RoughnessMeasured(id=f"#.{index}", **RA, **job) for index in range(1, 9)),
        PartFinished(id="#.9", ending="finished", verdict="pass", summary="Ra 1.2 µm", **job),
    ]
    bodies = json.dumps([result.model_dump(mode="json", exclude_none=True) for result in results])
    insert_query = """
        WITH RECURSIVE parts(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM parts WHERE n < 100000),
        one AS MATERIALIZED (
            SELECT key, json_extract(value, '$.kind') AS kind, value FROM json_each(?)
        )
        INSERT INTO results (id, time_ms, kind, part, body)
        SELECT n || '.' || key, n, kind, 'part-' || n, replace(value, '#', n)
        FROM parts CROSS JOIN one
    """
    with Journal(state_directory, writable=True) as journal, journal.database:
        journal.database.execute("PRAGMA journal_mode = OFF")
        tube = {"part": "part-long", "verdict": "pass", **SECTION}
        journal.commit(SectionMeasured(**tube) for _ in range(20_000))
        journal.database.execute(insert_query, [bodies])
    Journal(state_directory, writable=True).close()  # Computes their statuses, which is not timed.
