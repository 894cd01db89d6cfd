"""Starts a recorder with a large InfluxDB backlog, while new results continue to arrive."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from burnish.config.cell import read_cell
from burnish.messages.base import get_utc_now
from burnish.messages.records import AnyResult
from burnish.storage.influx import InfluxClient
from burnish.storage.journal import Journal
from tools.testbed.cells import CellProcesses, wait_until, write_cell
from tools.testbed.metrics import Metric
from tools.testbed.servers import Influxd, Mosquitto

TIMEOUT_S = 1800
_READING = {"ra_um": 2.5, "low_um": 2.2, "high_um": 2.8, "max_ra_um": 3.2, "model": "0" * 16}


def run_backlog(directory, disk, controls, options, log_progress):
    with Mosquitto(directory) as broker, Influxd(directory) as influxd:
        path = write_cell(directory, 'name = "backlog"\n[services]\nrecorder = 1', broker, influxd)
        cell = read_cell(path)
        with Journal(cell.state, writable=True) as journal:
            _fill_journal(journal, options.backlog)
            log_progress(f"{options.backlog:,} unforwarded results are in the journal")
            with CellProcesses(path) as processes:
                started_at = time.monotonic()
                confirm_s, stored_s, memory_mb = _record_live(
                    processes, journal, started_at + TIMEOUT_S
                )
                seconds = time.monotonic() - started_at
            rejected = journal.forwarding.count_unforwarded()[1]
        stored = InfluxClient(cell).run_query("SELECT count(ra_um) FROM old")[0]["count"]
    measured = (
        f"{stored:,} stored in {seconds:.0f} s, and {rejected} rejected, in {memory_mb:.0f} MB"
    )
    is_complete = (stored, rejected) == (options.backlog - 1, 1)
    yield Metric(
        f"Backlog of {options.backlog:,}, one invalid",
        measured,
        "all valid results stored",
        is_complete,
    )
    for name, times, limit_s in ("confirmed", confirm_s, 1), ("in InfluxDB", stored_s, 5):
        measured = f"median {statistics.median(times):.3f} s, worst {max(times):.2f} s"
        yield Metric(
            f"Live results during the backlog, {name}",
            measured,
            f"{limit_s} s",
            max(times) < limit_s,
        )


def _fill_journal(journal, count):
    """Insert `count` results. The oldest has text in a numeric field, which InfluxDB rejects."""
    sample = AnyResult(kind="old", id="@", part="P@", recipe="steel", verdict="pass", **_READING)
    body = sample.model_dump_json(exclude_none=True)
    first_ms = get_utc_now().timestamp() * 1000 - count
    rows = ((str(n), round(first_ms) + n, body.replace("@", str(n))) for n in range(count))
    with journal.database as database:
        database.executemany("INSERT INTO results VALUES (NULL, ?, ?, 'old', NULL, NULL, ?)", rows)
        invalid_body = "json_set(body, '$.ra_um', 'rough')"
        database.execute(f"UPDATE results SET body = {invalid_body} WHERE row = 1")
        database.execute("INSERT INTO unsent SELECT row FROM results")


def _record_live(processes, journal, deadline):
    """Use eight concurrent senders, to match a camera's eight frames in flight."""
    confirm_s, stored_s, memory_mb = [], [], 0

    def is_sent(condition):
        return not journal.database.execute(
            f"SELECT 1 FROM unsent WHERE {condition} LIMIT 1"
        ).fetchall()

    with ThreadPoolExecutor(8) as senders:
        while time.monotonic() < deadline:
            started_at = time.monotonic()
            results = [AnyResult(kind="live", **_READING) for _ in range(8)]
            list(senders.map(lambda result: processes.client.record(result, timeout_s=60), results))
            confirm_s.append(time.monotonic() - started_at)
            live = "row IN (SELECT row FROM results WHERE kind = 'live')"
            wait_until(lambda live=live: is_sent(live))
            stored_s.append(time.monotonic() - started_at)
            memory_mb = max(memory_mb, processes.get_process("recorder").memory_info().rss / 1e6)
            if is_sent("true"):
                break
    return confirm_s, stored_s, memory_mb
