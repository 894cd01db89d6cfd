"""Six cells as real processes, on one Mosquitto and one InfluxDB."""

import json
import os
import sys
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np

from burnish.roughness.examples import measure
from burnish.roughness.methods import FAST_FEATURES, Method
from burnish.roughness.training import train
from burnish.sim.beam import Beam, Sensor
from burnish.sim.booth import Booth
from burnish.sim.machine import SimulatedMachine
from burnish.sim.surface import specimen
from burnish.sim.surface_model import simulated_sources
from burnish.sim.world import World
from burnish.spray.training import train as train_spray
from burnish.storage.journal import Journal
from tests.chaos import machine_cell
from tests.chaos.edits import Editor
from tests.chaos.emissions import log_emissions
from tests.chaos.proxy import InfluxProxy
from tools.testbed import lines_job
from tools.testbed.cells import CellProcesses, write_cell
from tools.testbed.servers import Influxd, Mosquitto

SHAPE = 96, 128
LEASE_S = 1
LASER_CELLS = "laser", "machine"  # Their simulators run in this process.
_SETTINGS = """
name = "{name}"
state = "{state}"
[recorder]
image_quota_mb = 20
[arrays]
sockets = "."
hold_mb = 4 # Nearly a minute of these small frames.
[services]
recorder = 1
"""
CELLS = {
    "inspection": f"""
        simulator = 1
        camera-capture = 1
        feature-extractor = 2
        roughness-inference = 1
        job-runner = 1
        [cameras]
        belt = {{ kind = "folder", folder = "frames", play = "loop", rate_hz = 6 }}
        bench = {{ kind = "simulated", size_px = [{SHAPE[1]}, {SHAPE[0]}] }}
        [cameras.drop]
        kind = "folder"
        folder = "inbox"
        rate_hz = 20
        recipe = "pair"
        pattern = "{{part}}_{{view}}.pgm"
        [roughness]
        model = "model.burnish"
        [recipes]
        steel = {{ kind = "inspection", camera = "bench", max_ra_um = 3 }}
        pair = {{ kind = "inspection", camera = "drop", max_ra_um = 3, views = ["front", "back"] }}
    """,
    "spot": """
        camera-capture = 1
        spot-aligner = 1
        console = 1
        [console]
        port = 0
        [cameras]
        beam = { kind = "folder", folder = "frames", play = "loop", rate_hz = 6, task = "spot" }
        inbox = { kind = "folder", folder = "inbox", rate_hz = 20, task = "spot" }
    """,
    "tube": "profile-cleaner = 1",
    "spray": 'spray-predictor = 1\n[spray]\nmodel = "model.burnish"',
    # Only a simulated cell allows these long timeouts, which prevent laser faults under CPU load.
    "laser": f"""
        simulator = 1
        laser-control = 1
        gantry-motion = 1
        job-runner = 1
        [gantry]
        port = "gantry.tty"
        boot_s = 0
        reply_timeout_s = {LEASE_S}
        [laser]
        port = "laser.tty"
        lease_s = {LEASE_S}
        reply_timeout_s = {LEASE_S}
        {lines_job.RECIPE}
    """,
    "machine": machine_cell.SETTINGS,
}


class MonitoredCell(CellProcesses):
    """Logs the cell's broker traffic, for comparison with the journal in the audit."""

    def __init__(self, path, controls):
        super().__init__(
            path, excluded_services=("simulator",) if path.parent.name in LASER_CELLS else ()
        )
        self.name, self.controls = self.cell.name, controls
        self.announced, self.confirmed_at = set(), {}
        self.emissions, self.arm_requests = [], []
        self.lease_times, self.laser_state_times = [], []
        self.downtimes = defaultdict(list)  # By service: each kill's start and end, with recovery.
        self.gap_rows = []  # Ranges of journal rows in which a gap is allowed.

    def build_command(self, name):
        return [sys.executable, "-m", "tests.chaos.fault_controls", "run", name, self.path]

    def build_environment(self, name):
        return {**os.environ, "CHAOS_CONTROLS": str(self.controls.filename)}

    def subscribe_to_traffic(self):
        def create_time_recorder(times):
            return lambda _: times.append(time.monotonic())

        def on_input(packet):
            self.announced.add(json.loads(packet.payload)["input_id"])

        def on_receipt(packet):
            for id in json.loads(packet.payload)["ids"]:
                self.confirmed_at.setdefault(id, time.monotonic())

        bus = self.client.bus
        for topic in ("frame", "work/spray", "work/profiles"):
            bus.subscribe(topic, on_input)
        bus.subscribe("recorded", on_receipt)
        for verb in ("fire", "renew"):
            bus.subscribe(f"command/laser/emission/{verb}", create_time_recorder(self.lease_times))
        bus.subscribe("state/laser", create_time_recorder(self.laser_state_times))

    def query_rows(self, query, *values):
        with Journal(self.cell.state) as journal:
            return journal.database.execute(query, values).fetchall()

    def read_last_row(self):
        return self.query_rows("SELECT coalesce(max(row), 0) FROM results")[0][0]


@contextmanager
def run_factory(directory, disk, controls, excluded_cells):
    """Start the cells, with their state directories on `disk` and other files in `directory`."""
    with ExitStack() as stack:
        factory = SimpleNamespace(disk=disk, controls=controls, cells={}, world=World())
        factory.broker = stack.enter_context(Mosquitto(directory))
        factory.influxd = stack.enter_context(Influxd(directory))
        factory.proxy = stack.enter_context(InfluxProxy(factory.influxd))
        _prepare_inputs(directory)
        for name, text in CELLS.items():
            if name in excluded_cells:
                continue
            text = _SETTINGS.format(name=name, state=disk / name) + text
            cell = MonitoredCell(
                write_cell(directory / name, text, factory.broker, factory.proxy), controls
            )
            if name == "laser":
                machine = SimulatedMachine(factory.world, cell.cell.gantry, cell.cell.laser)
                stack.enter_context(machine)
                log_emissions(cell, factory.world)
            if name == "machine":
                machine_cell.prepare_machine(cell.cell)
                factory.simulator = stack.enter_context(machine_cell.run_simulator(cell.cell))
                log_emissions(cell, factory.simulator.world)
            cell.editor = Editor(cell)
            factory.cells[name] = stack.enter_context(cell)
            cell.subscribe_to_traffic()
        yield factory


def render_spot_image(seed):
    rng = np.random.default_rng(seed)
    return Sensor().capture_image(
        Beam(*rng.uniform(40, 56, 2), 12, 10).render_irradiance(SHAPE, rng), rng
    )


def _prepare_inputs(directory):
    for name in (*CELLS, "inspection/frames", "inspection/inbox", "spot/frames", "spot/inbox"):
        (directory / name).mkdir()
    for seed in range(8):
        cv2.imwrite(directory / f"inspection/frames/{seed}.pgm", specimen(seed, SHAPE).image)
        cv2.imwrite(directory / f"spot/frames/{seed}.pgm", render_spot_image(seed))
    # A directory camera counts as a real camera, which refuses a simulated model.
    sources = replace(simulated_sources(40, SHAPE), simulated=False)
    method = Method(features=FAST_FEATURES)
    train(measure(sources, [method]), directory / "inspection/model.burnish", method)
    train_spray(Booth().trials(36), simulated=False).save(directory / "spray/model.burnish")
