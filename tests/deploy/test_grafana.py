"""Runs the query of every panel and alert on an InfluxDB server that the demos have populated."""

import json
import re
import shutil
import subprocess
import time
from contextlib import ExitStack
from dataclasses import asdict

import pytest

from burnish.config.cell import read_cell
from burnish.messages.quality import BaselineFrozen
from burnish.messages.records import Gap
from burnish.quality import compute_control_limits
from burnish.records.series import collect_series
from burnish.records.station import StationProcedure
from burnish.sim.station import render_reference
from burnish.storage.influx import InfluxClient
from burnish.storage.journal import Journal
from burnish.storage.quality_queries import Selection
from burnish_services.cell_types import CELL_TYPES
from burnish_services.demo import KINDS, load_demo, read_demo_cell_file
from burnish_services.in_process import running
from tools.dashboards.__main__ import GRAFANA_DIRECTORY, render_files
from tools.testbed.cells import count_unforwarded, read_results, wait_until, write_cell
from tools.testbed.servers import Influxd

BOARDS = {
    path.stem: json.loads(path.read_text()) for path in GRAFANA_DIRECTORY.glob("dashboards/*.json")
}
RULES_PATH = GRAFANA_DIRECTORY / "provisioning/alerting/rules.json"
(GROUP,) = json.loads(RULES_PATH.read_text())["groups"]
RULES = {rule["uid"].removeprefix("burnish-"): rule for rule in GROUP["rules"]}
CELL_BY_DASHBOARD = {manifest.dashboard.uid: name for name, manifest in CELL_TYPES.items()}
# In JSON, an enum member of the schema is a plain string.
SCHEMA = """
import type { Dashboard } from "@grafana/schema";
type Json<T> = unknown extends T ? T : T extends string ? `${T}`
    : T extends object ? { [K in keyof T]: Json<T[K]> } : T;
"""
# Far from every measured value, so that each point is a violation.
LIMITS = compute_control_limits([1000, 1001] * 10)


def record_quality_results(cell):
    """Freeze limits for every series, check each camera, and wait for the recorder's points."""
    with Journal(cell.state, writable=True) as journal:
        keys = list(collect_series(journal, Selection()).series)
        fields = {"limits": asdict(LIMITS), "rules": [1], "last_row": 0, "by": "Ana"}
        journal.commit(BaselineFrozen(recipe=key[0], quantity=key[1], **fields) for key in keys)
        for camera in cell.cameras if cell.roughness else ():
            procedure = StationProcedure(cell, camera, "Ana", lambda r: journal.commit([r]))
            procedure.check_camera(render_reference(cell, camera, "target"))
        wait_until(
            lambda: (
                len(
                    {
                        (e.fields["recipe"], e.fields["quantity"])
                        for e in journal.iter_entries(kind="control")
                    }
                )
                == len(keys)
            )
        )


@pytest.fixture(scope="module")
def influx(tmp_path_factory, copy_demo_models):
    directory = tmp_path_factory.mktemp("plant")
    with Influxd(directory) as influxd, ExitStack() as cells:
        for cell_type in KINDS:
            cell_toml = read_demo_cell_file(cell_type).replace(
                "max_ra_um", "min_ra_um = 0.4\nmax_ra_um"
            )
            cell = read_cell(
                write_cell(copy_demo_models(cell_type, directory / cell_type), cell_toml, influxd)
            )
            client = cells.enter_context(running(cell))
            demo = load_demo(cell_type)
            parts = [f"{cell_type}-{index + 1}" for index in range(max(2, demo.PART_COUNT))]
            list(demo.run_parts(client, parts))
            job_results = read_results(cell, kind="part")
            assert [result.summary for result in job_results if result.ending != "finished"] == []
            record_quality_results(cell)
            client.record(Gap(stream="camera", first=1, last=3, reason="a test"))
            wait_until(lambda cell=cell: count_unforwarded(cell) == (0, 0))
        influx = InfluxClient(cell)
        query = "SELECT last(level) FROM health GROUP BY cell"
        wait_until(lambda: len(influx.run_query(query)) == len(KINDS))
        cells.close()
        for minutes in (61, 62, 63):  # A cell whose last heartbeat was an hour ago.
            seconds = time.time() - 60 * minutes
            fields = {"level": 0, "why": "idle", "beat_ms": seconds * 1000}
            line = influx.format_point("health", fields, round(seconds * 1e9))
            influx.write_points([line.replace("cell=spray", "cell=offline")])
        for minutes in (2, 3):  # A growing backlog.
            line = influx.format_point(
                "health", {"backlog": 100 / minutes}, time.time_ns() - minutes * 60 * 10**9
            )
            influx.write_points([line])
        gauges = "triggers_accepted", "triggers_refused", "results_queued", "result_latency_ms"
        plc = dict.fromkeys([*gauges, "plc_heartbeat_age_s"], 1) | {"service": "plc-gateway"}
        # The demos have no PLC, and run too briefly to forecast the disk.
        for measurement, fields in ("status", plc), ("health", {"disk_days_left": 90}):
            line = influx.format_point(measurement, fields, time.time_ns())
            influx.write_points([line, line.replace("cell=spray", "cell=inspection")])
        yield influx


def run_query(influx, query, cell="", window_s=8 * 3600, offset_s=0):
    """Substitute Grafana's variables in `query`, and run it."""
    to_ms = round((time.time() + offset_s) * 1000)
    values = {
        "$timeFilter": f"time >= {to_ms - window_s * 1000}ms AND time <= {to_ms}ms",
        "$__interval": "5s",
        "${__to}": str(to_ms),
        "${target:regex}": "thickness_um",
        "$site": "plant",
        "$cell": cell,
    }
    pattern = "|".join(map(re.escape, values))
    return influx.run_query(re.sub(pattern, lambda match: values[match[0]], query))


def test_committed_files_match_generator():
    assert {path: path.read_text() for path in render_files()} == render_files()


@pytest.mark.integration
@pytest.mark.parametrize("name", sorted(BOARDS))
def test_every_query_returns_rows(influx, name):
    board = BOARDS[name]
    queries = [target["query"] for panel in board["panels"] for target in panel["targets"]]
    queries += [variable["query"] for variable in board["templating"].get("list", ())]
    for query in queries:
        rows = run_query(influx, query, CELL_BY_DASHBOARD.get(name, "inspection"), window_s=1800)
        # For a misspelt field, InfluxDB returns an empty column instead of an error.
        empty = {key for key in (rows or [{}])[0] if all(row[key] is None for row in rows)}
        assert rows and empty <= {"refused", "reason", "rq_um", "rz_um", "sa_um"}, query


@pytest.mark.integration
def test_control_limits_are_frozen_and_violations_alert(influx):
    (panel,) = (p for p in BOARDS["inspection"]["panels"] if "control chart" in p["title"])
    points = run_query(influx, panel["targets"][0]["query"], "inspection", window_s=1800)
    assert {(point["lower"], point["upper"]) for point in points} == {(LIMITS.lower, LIMITS.upper)}
    rows = run_query(influx, RULES["control"]["data"][0]["model"]["query"])
    assert {row["cell"] for row in rows if row["max"] > 0} == set(KINDS)


def test_no_window_exceeds_the_limit_of_influxdb_3_core():
    seconds = {"m": 60, "h": 3600, "d": 86400, "w": 604800}
    text = "".join(render_files().values())
    durations = re.findall(r'(?:now(?:\(\))? ?- ?|time\(|"timeFrom": ")(\d+)([mhdw])', text)
    windows_s = [int(count) * seconds[unit] for count, unit in durations]
    windows_s += [rule["data"][0]["relativeTimeRange"]["from"] for rule in RULES.values()]
    assert durations and max(windows_s) <= 72 * 3600


@pytest.mark.integration
def test_silent_cell_is_not_shown_healthy(influx):
    query = BOARDS["fleet"]["panels"][1]["targets"][0]["query"]
    states = {row["cell"]: row["state"] for row in run_query(influx, query)}
    assert states.keys() == {*KINDS, "offline"} and states["offline"] >= 3
    assert all(row["state"] >= 3 for row in run_query(influx, query, offset_s=60))


@pytest.mark.integration
@pytest.mark.parametrize("name", sorted(RULES))
def test_alert_query_returns_value(influx, name):
    source = RULES[name]["data"][0]
    rows = run_query(influx, source["model"]["query"], window_s=source["relativeTimeRange"]["from"])
    last = {row["cell"]: list(row.values())[-1] for row in rows}
    assert last["spray"] is not None
    if name == "silent":
        assert last["offline"] == 0 < last["spray"]


@pytest.mark.integration
def test_dashboards_match_grafana_schema(tmp_path):
    if not shutil.which("npm"):
        pytest.skip("npm is not installed")
    boards = (f"const {name}: Json<Dashboard> = {json.dumps(BOARDS[name])};" for name in BOARDS)
    (tmp_path / "boards.ts").write_text("\n".join([SCHEMA, *boards]))
    packages = ["@grafana/schema@13.2.3", "typescript@7.1.2"]
    npm_options = [
        "--silent",
        "--no-audit",
        "--no-fund",
        "--ignore-scripts",
        "--no-update-notifier",
    ]
    subprocess.run(["npm", "install", "--prefix", tmp_path, *npm_options, *packages], check=True)
    tsc = ["node_modules/.bin/tsc", "--noEmit", "--strict", "--skipLibCheck", "boards.ts"]
    process = subprocess.run(tsc, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
