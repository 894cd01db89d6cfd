"""Simulated operators and programs that supply the cells with work during the faults."""

import itertools
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np

from burnish.errors import BurnishError
from burnish.messages.jobs import ControlJob, StartJob
from burnish.messages.machine import Arm, GantryState, LaserState, ResetGantry, ResetLaser
from burnish.messages.records import Recorded
from burnish.messages.spray import SprayRun
from burnish.reasons import ReasonCode
from burnish.runtime.client import ReplyTimeoutError
from burnish.runtime.profiles import sending_profiles
from burnish.sim.booth import RANGES
from burnish.sim.plate import Faults
from burnish.sim.station import prepare_simulated_station
from burnish_services.cell_types.cleaning.trial_store import get_trials_path
from burnish_services.clients.machine import query_state
from burnish_services.job_runner.operating import run_part
from tests.chaos.emissions import ArmRequest
from tests.chaos.factory import SHAPE, render_spot_image
from tests.chaos.specimens import generate_clear_parts
from tests.chaos.watched import PartWriter

PROFILES_PER_BATCH = 3
SEND_TIMEOUT_S = 120


@dataclass
class StartRequest:
    """The job began between these monotonic times, if it began at all."""

    sent_at: float
    accepted_by: float = math.inf


class Operators:
    """`job_results` has each reported result, and `lit_mm` each job's true emitted path length."""

    def __init__(self, factory, pause_s):
        self.factory, self.pause_s = factory, pause_s
        self.job_results, self.lit_mm, self.files = [], {}, []
        self.starts, self.true_ra_um = {}, {}  # By job id, and by part.
        self.part_writer = PartWriter(factory.cells["inspection"], SHAPE)
        self._stop_requested = threading.Event()

    def __enter__(self):
        tasks_by_cell = {
            "inspection": (self._run_inspections, self._write_parts),
            "spot": (self._drop_files,),
            "tube": (self._send_profiles,),
            "spray": (self._announce_spray_runs,),
            "laser": (self._run_laser_jobs,),
            "machine": (self._run_machine_jobs,),
        }
        tasks = [task for name in self.factory.cells for task in tasks_by_cell[name]]
        self._pool = ThreadPoolExecutor(len(tasks))
        self._futures = [self._pool.submit(task) for task in tasks]
        return self

    def __exit__(self, *_):
        self._stop_requested.set()
        self._pool.shutdown()
        self.raise_worker_errors()

    def raise_worker_errors(self):
        for future in self._futures:
            if future.done():
                future.result()

    def _iter_cycles(self):
        return itertools.takewhile(
            lambda _: not self._stop_requested.wait(self.pause_s), range(10**7)
        )

    def _run_inspections(self):
        parts = generate_clear_parts(self.factory.cells["inspection"].cell, "bench", "ra_um")
        for _ in self._iter_cycles():
            part, self.true_ra_um[part] = next(parts)
            self._run_part("inspection", StartJob(recipe="steel", part=part))

    def _drop_files(self):
        inbox = self.factory.cells["spot"].path.parent / "inbox"
        content = cv2.imencode(".pgm", render_spot_image(0))[1].tobytes()
        for cycle in self._iter_cycles():
            (inbox / f"{cycle}.pgm").write_bytes(content)
            self.files.append(f"{cycle}.pgm")
            self._stop_requested.wait(0.3)

    def _write_parts(self):
        for _ in self._iter_cycles():
            self.part_writer.write_part()
            self._stop_requested.wait(0.3)

    def _send_profiles(self):
        rng, angles = np.random.default_rng(0), np.linspace(0.2, 2.9, 200)
        with sending_profiles(
            self.factory.cells["tube"].client, timeout_s=SEND_TIMEOUT_S
        ) as sender:
            for _ in self._iter_cycles():
                noise = rng.normal(0, 0.01, (PROFILES_PER_BATCH, len(angles)))
                sender.send(-10 * np.cos(angles), 9.8 * np.sin(angles) + noise)

    def _announce_spray_runs(self):
        client = self.factory.cells["spray"].client
        settings = {name: sum(limits) / 2 for name, limits in RANGES.items()}
        with client.subscribe_to(Recorded) as receipts:
            for cycle in self._iter_cycles():
                run = SprayRun(input_id=f"run{cycle}", part=f"P{cycle}", settings=settings)
                for _ in range(SEND_TIMEOUT_S):
                    client.send(run)
                    if receipts.poll_message(
                        1, lambda recorded, run=run: run.input_id in recorded.ids
                    ):
                        break

    def _run_laser_jobs(self):
        world = self.factory.world
        for _ in self._iter_cycles():
            before_mm = world.lit_mm
            if job_result := self._operate_machine("laser", StartJob(recipe="lines", part="tile")):
                self.lit_mm[job_result.job] = world.lit_mm - before_mm

    def _run_machine_jobs(self):
        """Every third plate is tinted all over, which no cleaning can correct."""
        tubes = generate_clear_parts(self.factory.cells["machine"].cell, "stripe", "worst_ovality")
        for cycle in self._iter_cycles():
            recipe = ("cleaning", "tube", "alignment")[cycle % 3]
            part = next(tubes)[0] if recipe == "tube" else f"{recipe}-{cycle}"
            if recipe == "cleaning":
                self._renew_station_check()
                # After the tinted plates, the model would predict damage at every setting.
                get_trials_path(self.factory.cells["machine"].cell, "steel", coupon=False).unlink(
                    missing_ok=True
                )
                self.factory.simulator.plate_faults[part] = Faults(straw_tint=float(cycle % 9 == 3))
            self._operate_machine("machine", StartJob(recipe=recipe, part=part))

    def _renew_station_check(self):
        """Setting the clock back expires the check, and cleaning needs a valid one."""
        cell = self.factory.cells["machine"].cell
        with suppress(BurnishError):  # The disk may be full.
            if cell.open_station("plate").get_status().reason:
                prepare_simulated_station(cell, "plate")

    def _operate_machine(self, name, start_job):
        """Reset any latched fault, run the job, and arm the laser when the job asks for it."""
        cell = self.factory.cells[name]

        def arm_if_awaited(state):
            if state.awaits == "arming":
                command = Arm(by="chaos")
                cell.arm_requests.append(request := ArmRequest(command.id, time.monotonic()))
                try:
                    cell.client.send_command(command, timeout_s=2)
                except BurnishError as error:
                    request.is_accepted = None if isinstance(error, ReplyTimeoutError) else False
                    raise
                request.is_accepted = True

        with suppress(BurnishError):
            for state, reset in (LaserState, ResetLaser), (GantryState, ResetGantry):
                if query_state(cell.client, state, timeout_s=2).state == "fault":
                    cell.client.send_command(reset(by="chaos"), timeout_s=2)
            return self._run_part(name, start_job, arm_if_awaited)

    def _run_part(self, name, start_job, on_state=bool):
        client = self.factory.cells[name].client
        self.starts[start_job.job_id] = start = StartRequest(time.monotonic())

        def record_state(state):
            start.accepted_by = min(start.accepted_by, time.monotonic())
            on_state(state)

        try:
            job_result = run_part(client, start_job, record_state)
        except BurnishError as error:
            if error.code == ReasonCode.BUSY:  # An earlier job is interrupted, or still waiting.
                client.send(ControlJob(action="abort", by="chaos"))
            return None
        start.accepted_by = min(start.accepted_by, time.monotonic())
        self.job_results.append((name, job_result))
        return job_result
