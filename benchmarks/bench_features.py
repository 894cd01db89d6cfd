"""Each production feature through each interface, at its usual size and at ten times that size.

The usual inputs are a journal of 4,300 generated parts with 110 gauge readings, 6 golden parts, a
map of 730 x 590 points, references of 1,100 x 830 pixels and a drawing with 60 holes. A command
runs as a new process: its figures are CPU time, including start-up, and peak resident memory. A
Python call has its minimum CPU time and the peak of its traced allocations. A request to a running
cell on Mosquitto has the minimum CPU time and peak resident memory of the service that answers.
"Reading" is the CPU time to load the large input with SQLite and `json`, NumPy, OpenCV or ezdxf.
"""

import json
import math
import sqlite3
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

import cv2
import ezdxf
import numpy as np

from benchmarks import bench_plc, bench_quality
from benchmarks.bench_sizes import measure_command
from benchmarks.bench_topography import write_map
from burnish import quality
from burnish.calibration.measurement import calibrate_station, check_station
from burnish.config.cell import read_cell
from burnish.messages.jobs import GetJob, JobReply
from burnish.messages.parts import GetPartStatus, PartStatusReply
from burnish.records.gauging import gauge_reading
from burnish.records.recipe_editing import CellFile
from burnish.sim.references import ReferenceCamera
from burnish.storage.journal import JOURNAL_FILE
from burnish.topography import measure_topography
from burnish_services.demo import read_demo_cell_file
from tools.testbed.cells import CellProcesses, format_directory_cell, read_results, write_cell
from tools.testbed.console import ConsoleClient, set_password
from tools.testbed.metrics import Metric, format_duration, measure_min_times
from tools.testbed.plc import Plc, format_plc_sections
from tools.testbed.servers import Mosquitto, find_free_port

SCALES = 1, 10
# Each command's input, and its arguments. `@` is the working directory. They run in this order.
COMMANDS = [
    ("gauge.csv", "gauge @cell.toml @gauge.csv --by Ana"),
    ("", "gauge @cell.toml P3 1.2 --by Ana"),
    ("", "rework @cell.toml P5 --reason polished --by Ana"),
    ("", "parts @cell.toml --status pass"),
    ("journal", "parts @cell.toml --out @parts.csv"),
    ("", "report @cell.toml P3 --out @part.html"),
    ("journal", "export @cell.toml --kind roughness --out @results.csv"),
    ("journal", "export @cell.toml --out @results.dfq"),
    ("journal", "quality capability @cell.toml --recipe steel"),
    ("journal", "quality baseline @cell.toml --recipe steel --by Ana"),
    ("journal", "quality chart @cell.toml --recipe steel"),
    ("", "quality bias @cell.toml --recipe steel"),
    ("journal", "quality report @cell.toml --since 2025-12-31 --out @shift.html"),
    ("journal", "quality qualify @cell.toml --recipe steel --since 2025-12-31 --out @station.html"),
    ("study.csv", "quality grr @study.csv --tolerance 2"),
    ("", "quality golden add @cell.toml GOLDEN --by Ana"),
    ("", "quality golden check @cell.toml"),
    ("map.sdf", "topography measure @map.sdf"),
    ("trace.csv", "topography measure @trace.csv"),
    ("target.png", "station calibrate --card @card.png --target @target.png --out @station.json"),
    ("target.png", "station check --calibration @station.json --target @target.png"),
    ("plate.dxf", "job check @cleaning/cell.toml perforated"),
    ("", "user add @cell.toml Bo --role operator --generate"),
    ("", "support @cell.toml --out @support.zip"),
    ("journal", "backup @cell.toml --out @backup.zip"),
    ("journal", "restore @restored/cell.toml @backup.zip"),
    ("journal", "archive run @cell.toml"),
    ("journal", "archive verify @cell.toml"),
]
PAGES = "parts", "parts?search=77", "parts?format=csv", "part?id=P3", "report?id=P3", "recipes"


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def run() -> Iterator[Metric]:
    with tempfile.TemporaryDirectory() as name:
        bench_plc.prepare_inputs(Path(name), (120, 160))
        directories = [write_inputs(Path(name) / f"x{scale}", scale) for scale in SCALES]
        for measure_costs in measure_calls, measure_requests, measure_commands:
            usual, large = (list(measure_costs(directory)) for directory in directories)
            for (feature, usual_cost, _), (_, large_cost, read_s) in zip(usual, large, strict=True):
                yield _create_metric(feature, usual_cost, large_cost, read_s)


def write_inputs(directory: Path, scale: int) -> Path:
    (directory / "cleaning").mkdir(parents=True)
    random, part_count, side = np.random.default_rng(scale), 4300 * scale, math.sqrt(scale)
    bench_quality.write_journal(directory, part_count)
    rows = (f"P{part},{random.uniform(1, 1.5):.3f}" for part in range(10, part_count, 39))
    (directory / "gauge.csv").write_text("\n".join(["part,ra_um", *rows]))
    rows = (
        f"{part},{operator},{math.sin(part) + random.normal(2, 0.03):.4f}"
        for part in range(13 * scale)
        for operator in "AAABBBCCC"
    )
    (directory / "study.csv").write_text("\n".join(["part,operator,value", *rows]))
    write_map(directory / "map.sdf", random.normal(size=(round(590 * side), round(730 * side))))
    trace = np.linspace(0, 5.6, 11_200 * scale), random.normal(size=11_200 * scale)
    header = {"header": "x_mm,z_um", "comments": ""}
    np.savetxt(directory / "trace.csv", np.transpose(trace), "%.7f", ",", **header)
    camera = ReferenceCamera((round(1100 * side), round(830 * side)), 0.01 / side)
    for reference in "card", "target":
        cv2.imwrite(directory / f"{reference}.png", camera.render_reference(reference, random))
    _write_drawing(directory / "plate.dxf", 60 * scale, 95 * side)
    recipe = 'kind = "cleaning"\norigin_mm = [100, 100]\nregion.dxf = "../plate.dxf"'
    write_cell(
        directory / "cleaning", f"{read_demo_cell_file('cleaning')}\n[recipes.perforated]\n{recipe}"
    )
    return directory


def measure_calls(directory: Path) -> Iterator[tuple[str, Cost, float | None]]:
    cell = read_cell(directory / "cell.toml")
    values = np.array([result.ra_um for result in read_results(cell, kind="roughness")])
    card, target = (cv2.imread(directory / f"{name}.png", -1) for name in ("card", "target"))
    calibration = calibrate_station(card, target)
    calls = {
        "gauge_reading": ("", lambda: gauge_reading(cell, "P3", 1.2, by="Ana")),
        "compute_capability": ("", lambda: quality.compute_capability(values, maximum=2)),
        "compute_control_chart": (
            "",
            lambda: quality.compute_control_chart(values, quality.compute_control_limits(values)),
        ),
        "measure_topography": ("map.sdf", lambda: measure_topography(directory / "map.sdf")),
        "check_station": ("target.png", lambda: check_station(calibration, target)),
    }
    for name, (input_name, call) in calls.items():
        (seconds,) = measure_min_times(call, runs=1)
        tracemalloc.start()
        call()
        cost = Cost(seconds, tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
        yield f"Python `{name}`", cost, _measure_read_time_s(directory, input_name)


def measure_requests(directory: Path) -> Iterator[tuple[str, Cost, float | None]]:
    """Run the cell, which also records the parts of the golden set."""
    services = {**bench_plc.SERVICES, "console": 1}
    text = format_directory_cell(services, folder=directory.parent / "frames", play="loop")
    text += '[roughness]\nmodel = "../roughness.burnish"\n[recorder]\narchive_after_days = 3650\n'
    text += '[recipes.steel]\nkind = "inspection"\ncamera = "top"\nmax_ra_um = 2\n'
    text += f"[console]\nport = {find_free_port()}" + format_plc_sections(find_free_port(), "top")
    set_password(directory)
    with (
        Mosquitto(directory) as broker,
        CellProcesses(write_cell(directory, text, broker)) as processes,
        Plc(processes.cell.modbus.port) as plc,
    ):
        cell, send_command, part_numbers = processes.cell, processes.client.send_command, count()
        for part in (golden_parts := _list_golden_parts(directory)):
            plc.run_part(part)
            processes.client.record(gauge_reading(cell, part, 1.0, by="Ana"))
        (job,) = {result.job for result in read_results(cell, part=golden_parts[0])}
        console = ConsoleClient(f"http://127.0.0.1:{cell.console.port}", cell.name)
        edit = {"name": "steel", "revision": CellFile(cell.source.path).get_revision("steel")}

        def send_http(method: str, path: str, **body: object) -> None:
            response = console.send_request(method, path, json.dumps(body) if body else None)
            assert response.status == 200, response.text

        requests: dict[str, tuple[str, Callable[[], object]]] = {
            "Modbus, a part": ("plc-gateway", lambda: plc.run_part(f"M{next(part_numbers)}")),
            "Modbus, a scan": ("plc-gateway", plc.run_scan),
            "MQTT `request/part`": (
                "recorder",
                lambda: send_command(GetPartStatus(part="P3"), PartStatusReply),
            ),
            "MQTT `request/job`": ("job-runner", lambda: send_command(GetJob(job=job), JobReply)),
            "Console login": ("console", console.log_in),
            **{
                f"Console `{page}`": ("console", lambda page=page: send_http("GET", page))
                for page in PAGES
            },
            "Console recipe preview": (
                "console",
                lambda: send_http("POST", "recipe/preview", **edit, limits={"max_ra_um": "1.4"}),
            ),
        }
        for name, (service, request) in requests.items():
            clock_id = ~processes.get_process(service).pid << 3 | 2  # As clock_getcpuclockid(3).
            clock = partial(time.clock_gettime, clock_id)
            (seconds,) = measure_min_times(request, runs=2, clock=clock)
            yield name, Cost(seconds, processes.get_peak_memory_mb(service)), None
    write_cell(directory, text.replace("archive_after_days = 3650", "archive_after_days = 1"))


def measure_commands(directory: Path) -> Iterator[tuple[str, Cost, float | None]]:
    for input_name, command in COMMANDS:
        words = command.replace("GOLDEN", " ".join(_list_golden_parts(directory))).split()
        # The station has no gauge study, so it does not qualify.
        arguments = (word.replace("@", f"{directory}/") for word in words)
        measurement = measure_command(*arguments, expected_status=int("qualify" in words))
        name = command.replace(" @cell.toml", "").replace("@", "").partition(" --by")[0]
        cost = Cost(measurement.cpu_s, measurement.megabytes)
        yield f"`{name}`", cost, _measure_read_time_s(directory, input_name)


def _list_golden_parts(directory: Path) -> list[str]:
    return [f"G{number}" for number in range(6 * int(directory.name.removeprefix("x")))]


def _write_drawing(path: Path, hole_count: int, side_mm: float) -> None:
    drawing, column_count = ezdxf.new(units=ezdxf.units.MM), math.ceil(math.sqrt(hole_count))
    corners = [(0, 0), (side_mm, 0), (side_mm, side_mm), (0, side_mm)]
    drawing.modelspace().add_lwpolyline(corners, close=True)
    for index in range(hole_count):
        centre = (np.array(divmod(index, column_count)) + 0.5) * side_mm / column_count
        drawing.modelspace().add_circle(centre.tolist(), 2)
    drawing.saveas(path)


@cache
def _measure_read_time_s(directory: Path, input_name: str) -> float | None:
    """Cached, so that the journal is read before it is archived."""

    def read_journal(_: Path) -> None:
        with closing(sqlite3.connect(directory / "state" / JOURNAL_FILE)) as database:
            for (body,) in database.execute("SELECT body FROM results"):
                json.loads(body)

    readers = {
        "": read_journal,
        ".csv": lambda path: np.loadtxt(path, str, delimiter=","),
        ".sdf": np.fromfile,
        ".png": cv2.imread,
        ".dxf": ezdxf.readfile,
    }
    path = directory / input_name
    return measure_min_times(lambda: readers[path.suffix](path), runs=1)[0] if input_name else None


def _create_metric(feature: str, usual: Cost, large: Cost, read_s: float | None) -> Metric:
    costs = [f"{format_duration(cost.seconds)}, {cost.megabytes:.0f} MB" for cost in (usual, large)]
    reading = f"; reading {format_duration(read_s)}" if read_s else ""
    growth = max(np.divide(large, usual))
    return Metric(feature, "; ".join(costs) + reading, "10x growth", bool(growth <= 10))
