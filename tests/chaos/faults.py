"""Schedules and injects faults, and measures the time until results resume."""

import os
import random
import shutil
import signal
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from burnish.runtime.ledger import read_ledger
from burnish.storage.journal import Journal
from tests.chaos.factory import LASER_CELLS
from tests.chaos.fault_controls import BELT_RATE_HZ, CLOCK_OFFSET_S
from tools.testbed.cells import wait_until

STALL_TIMEOUT_S = 90
_FREE_RUN = "kind = '{}' AND body ->> 'source' = '{}'"
_FINISHED = "kind = 'part' AND body ->> 'ending' = 'finished'"
FLOWS = {
    "inspection": {
        "belt": _FREE_RUN.format("roughness", "belt"),
        "watched parts": _FREE_RUN.format("roughness", "drop"),
        "parts": _FINISHED,
    },
    "spot": {name: _FREE_RUN.format("spot", name) for name in ("beam", "inbox")},
    "tube": {"profiles": "kind = 'section'"},
    "spray": {"runs": "kind = 'spray'"},
    "laser": {"laser jobs": _FINISHED},
    "machine": {
        f"{recipe} jobs": f"{_FINISHED} AND body ->> 'recipe' = '{recipe}'"
        for recipe in ("cleaning", "alignment", "tube")
    },
}


@dataclass(frozen=True)
class Fault:
    """`inject(factory, duration_s)` returns when the fault ends, with an overload ratio or None."""

    kind: str
    inject: Callable
    cell: str | None = None
    service: str | None = None
    paired_service: str | None = None  # An edit waits for the same job step as this one's fault.

    def __str__(self):
        return " ".join(filter(None, (self.cell, self.service, self.kind)))


def kill_service(name, service, factory, duration_s):
    """The fault ends at the relaunch, so the start-up time counts as recovery."""
    cell = factory.cells[name]
    cell.kill(service)
    time.sleep(duration_s / 4)
    cell.start(service)


def freeze_service(name, service, factory, duration_s):
    _freeze_process(factory.cells[name].get_process(service), duration_s)


def kill_server(name, factory, duration_s):
    getattr(factory, name).kill()
    time.sleep(duration_s)
    getattr(factory, name).start()


def freeze_server(name, factory, duration_s):
    _freeze_process(getattr(factory, name).process, duration_s)


def inject_http_status(status, factory, duration_s):
    rejected_count, factory.proxy.status = factory.proxy.rejected_count, status
    time.sleep(duration_s)
    wait_until(lambda: factory.proxy.rejected_count > rejected_count)
    factory.proxy.status = None


def step_clock(step_s, factory, _):
    factory.controls[CLOCK_OFFSET_S] += step_s


def fill_disk(factory, duration_s):
    """Keep the disk full until a recorder reports a write failure, and for `duration_s` more."""
    assert factory.disk.is_mount(), "only a private tmpfs may be filled"
    filler_path, deadline = factory.disk / "filler", time.monotonic() + STALL_TIMEOUT_S
    monitored_cell = factory.cells["inspection"]
    reported = monitored_cell.read_log("recorder").count("cannot be recorded")
    for cell in factory.cells.values():  # Release the preallocated space of the WAL.
        with Journal(cell.cell.state, writable=True) as journal:
            journal.database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with filler_path.open("wb") as file:
        while time.monotonic() < deadline:
            if free := shutil.disk_usage(factory.disk).free:
                with suppress(OSError):
                    os.posix_fallocate(
                        file.fileno(), filler_path.stat().st_size, max(free // 2, 4096)
                    )
                continue
            time.sleep(0.05)
            if monitored_cell.read_log("recorder").count("cannot be recorded") > reported:
                deadline = min(deadline, time.monotonic() + duration_s)
    filler_path.unlink()


def overload_camera(factory, duration_s):
    """Send frames at three times the result rate until some are dropped. Return the ratio."""
    cell, rate_hz = factory.cells["inspection"], 100
    first_row, offered, recorded = cell.read_last_row(), 0, 0
    gap = "SELECT 1 FROM results WHERE row > ? AND kind = 'gap'"
    deadline = time.monotonic() + STALL_TIMEOUT_S
    while time.monotonic() < deadline:
        factory.controls[BELT_RATE_HZ] = rate_hz
        row, number = cell.read_last_row(), read_last_sequence_number(cell, "belt")
        started_at = time.monotonic()
        time.sleep(0.5)
        offered = read_last_sequence_number(cell, "belt") - number
        recorded = cell.read_last_row() - row
        rate_hz = max(3 * recorded / (time.monotonic() - started_at), 30)
        if cell.query_rows(gap, first_row):
            deadline = min(deadline, time.monotonic() + duration_s)
    factory.controls[BELT_RATE_HZ] = 0
    return offered / max(recorded, 1)


def edit_limits(name, factory, _):
    factory.cells[name].editor.edit_limits()


def edit_limits_temporarily(name, factory, duration_s):
    factory.cells[name].editor.edit_limits_temporarily(duration_s + 1)


def invalidate_cell_file(name, factory, duration_s):
    factory.cells[name].editor.invalidate_temporarily(duration_s + 1)


def copy_model(name, factory, _):
    factory.cells[name].editor.copy_model()


def read_last_sequence_number(cell, source):
    ledgers = (cell.cell.state / "inputs" / source).iterdir()
    return max(read_ledger(ledger)[0] for ledger in ledgers)


def _freeze_process(process, duration_s):
    process.send_signal(signal.SIGSTOP)
    try:
        time.sleep(duration_s)
    finally:
        process.send_signal(signal.SIGCONT)


def create_edit_rounds(factory, rng):
    """Pair each edit with a fault of a service in the same cell."""

    def create_round(kind, edit, name, service_fault, service=None):
        if name not in factory.cells:
            return []
        service = service or rng.choice(list(factory.cells[name].running))
        service_kind = "killed" if service_fault is kill_service else "frozen"
        return [
            Fault(kind, partial(edit, name), name, paired_service=service),
            Fault(service_kind, partial(service_fault, name, service), name, service),
        ]

    # No service starts while the cell file is invalid, so those rounds kill none.
    return [
        create_round("limits edited", edit_limits, "machine", kill_service),
        create_round("invalid edit", invalidate_cell_file, "inspection", freeze_service),
        create_round("model copied", copy_model, "inspection", kill_service),
        create_round("limits edited", edit_limits, "inspection", kill_service),
        create_round("invalid edit", invalidate_cell_file, "machine", freeze_service),
        create_round(
            "edit reverted", edit_limits_temporarily, "inspection", freeze_service, "recorder"
        ),
        create_round("limits edited", edit_limits, "inspection", freeze_service),
        create_round("limits edited", edit_limits, "machine", freeze_service),
    ]


def generate_rounds(factory, fault_count, rng):
    """Yield lists of concurrent faults: one that affects all cells, or two in different cells.

    A configuration edit counts as a fault, and is paired with another in the same cell.
    """
    shared = [
        Fault("broker killed", partial(kill_server, "broker")),
        Fault("disk full", fill_disk),
        Fault("clock stepped back", partial(step_clock, -3600)),
        Fault("camera overloaded", overload_camera),
        Fault("InfluxDB killed", partial(kill_server, "influxd")),
        *(
            Fault(f"InfluxDB returns {code}", partial(inject_http_status, code))
            for code in (400, 503)
        ),
        Fault("broker frozen", partial(freeze_server, "broker")),
        Fault("clock stepped forward", partial(step_clock, 1800)),
        Fault("InfluxDB frozen", partial(freeze_server, "influxd")),
        *(
            Fault(f"InfluxDB returns {code}", partial(inject_http_status, code))
            for code in (200, 401)
        ),
    ]
    shared = [item for item in shared if item.inject is not fill_disk or factory.disk.is_mount()]
    services = [(name, service) for name, cell in factory.cells.items() for service in cell.running]
    while True:
        rng.shuffle(services)
        freezes, schedule = rng.sample(services, len(services)), []
        for killed in services:
            schedule.append([Fault("killed", partial(kill_service, *killed), *killed)])
            if frozen := next((item for item in freezes if item[0] != killed[0]), None):
                freezes.remove(frozen)
                schedule[-1].append(Fault("frozen", partial(freeze_service, *frozen), *frozen))
        schedule += [[Fault("frozen", partial(freeze_service, *item), *item)] for item in freezes]
        for position, fault in enumerate(shared):
            schedule.insert(2 * position, [fault])
        for index, concurrent in enumerate(filter(None, create_edit_rounds(factory, rng))):
            schedule.insert(3 * index + 1, concurrent)
        for concurrent in schedule:
            if fault_count <= 0:
                return
            yield concurrent[:fault_count]
            fault_count -= len(concurrent)


@dataclass(frozen=True)
class FaultOutcome:
    fault: Fault
    recovery_s: dict[str, float]
    overload_ratio: float | None


def inject_faults(factory, operators, fault_count, seed, log_progress):
    rng, outcomes = random.Random(seed), []
    wait_for_results(factory, factory.cells)
    with ThreadPoolExecutor(2) as pool:
        for concurrent in generate_rounds(factory, fault_count, rng):
            # One fault in twelve exceeds the MQTT keep-alive interval.
            durations_s = [
                9 if rng.random() < 1 / 12 else rng.uniform(0.3, 1.5) for _ in concurrent
            ]
            for outcome in pool.map(partial(_inject_fault, factory), concurrent, durations_s):
                outcomes.append(outcome)
                recovery_text = ", ".join(
                    f"{flow} {s:.1f} s" for flow, s in outcome.recovery_s.items()
                )
                log_progress(f"{len(outcomes)}/{fault_count} {outcome.fault}: {recovery_text}")
            operators.raise_worker_errors()
    wait_for_results(factory, factory.cells)
    return outcomes


def _inject_fault(factory, fault, duration_s):
    if "laser" in factory.cells and (fault.cell == "laser" or fault.kind.startswith("broker")):
        wait_until(lambda: factory.world.lit.on, STALL_TIMEOUT_S)
    elif fault.cell == "machine":
        _wait_for_job_step(factory, fault.service or fault.paired_service)
    # Laser cells need a reset, so recovery is checked only before its next fault and the audit.
    names = [
        name for name in factory.cells if fault.cell in (None, name) and name not in LASER_CELLS
    ]
    started_at = time.monotonic()
    with _allow_gaps(factory, fault):
        overload_ratio = fault.inject(factory, duration_s)
        recovery_s = wait_for_results(factory, names)
    if fault.kind == "killed":
        factory.cells[fault.cell].wait_online()
        factory.cells[fault.cell].downtimes[fault.service].append((started_at, time.monotonic()))
    return FaultOutcome(fault, recovery_s, overload_ratio)


def _wait_for_job_step(factory, service):
    """Wait for a job to finish, and then for the step at which `service` matters most."""
    cell, simulator = factory.cells["machine"], factory.simulator
    last_row = cell.read_last_row()
    query = f"SELECT 1 FROM results WHERE row > ? AND {_FINISHED}"
    wait_until(lambda: cell.query_rows(query, last_row), STALL_TIMEOUT_S)
    count_events = {
        "recorder": lambda: len(cell.arm_requests),
        "spot-aligner": lambda: simulator.frame_counts["spot"],
        "profile-cleaner": lambda: simulator.frame_counts["stripe"],
        "camera-capture": simulator.frame_counts.total,
    }.get(service, lambda: len(cell.emissions))
    event_count = count_events()
    wait_until(lambda: count_events() > event_count, STALL_TIMEOUT_S)


@contextmanager
def _allow_gaps(factory, fault):
    names = {"disk full": ("inspection", "spot"), "camera overloaded": ("inspection",)}
    cells = [factory.cells[name] for name in names.get(fault.kind, ()) if name in factory.cells]
    first_rows = [cell.read_last_row() for cell in cells]
    yield
    for cell, first_row in zip(cells, first_rows, strict=True):
        cell.wait_for_status(
            "camera-capture", lambda s: s.gauges.get("held_frames", 99) < 30, STALL_TIMEOUT_S
        )
        cell.gap_rows.append(range(first_row, cell.read_last_row() + 1))


def wait_for_results(factory, names):
    """Return, by flow, the seconds until it has a new result in the journal and in InfluxDB."""
    started_at, recovery_s = time.monotonic(), {}
    awaited = {
        flow: (factory.cells[name], factory.cells[name].read_last_row(), condition)
        for name in names
        for flow, condition in FLOWS[name].items()
    }
    while awaited:
        time.sleep(0.1)
        for flow, (cell, row, condition) in list(awaited.items()):
            new = f"row > ? AND +{condition} AND row NOT IN (SELECT row FROM unsent)"
            if cell.query_rows(f"SELECT 1 FROM results WHERE {new} LIMIT 1", row):
                recovery_s[flow] = time.monotonic() - started_at
                del awaited[flow]
        assert time.monotonic() - started_at < STALL_TIMEOUT_S, (
            f"stalled: no new results from {', '.join(awaited)}"
        )
    return recovery_s
