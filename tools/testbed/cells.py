"""Writes cell files, runs their services as processes, and reads their results."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import psutil

from burnish.config.cell import read_cell
from burnish.messages.records import AnyResult
from burnish.messages.status import Status
from burnish.runtime.client import connected
from burnish.storage.influx import InfluxClient
from burnish.storage.journal import Journal
from burnish_services.catalog import list_replicas
from tools.testbed.servers import wait_until

__all__ = [
    "CellProcesses",
    "format_directory_cell",
    "query_forwarded_readings",
    "read_results",
    "wait_until",
    "write_cell",
]

BURNISH = [sys.executable, "-m", "burnish_services"]


def format_directory_cell(services, **camera):
    """Return a cell file with `services`, and a directory camera `top` with the keys `camera`."""
    tables = {
        "services": {"recorder": 1, "camera-capture": 1, **services},
        "cameras.top": {"kind": "folder", "folder": "frames", **camera},
    }
    lines = ['name = "test"']
    for name, keys in tables.items():
        lines += [f"[{name}]", *(f"{k} = {json.dumps(v, default=str)}" for k, v in keys.items())]
    return "\n".join([*lines, ""])


def write_cell(directory, text, *servers):
    path = directory / "cell.toml"
    path.write_text("\n".join([text, *(server.toml for server in servers if server)]))
    return path


def read_results(cell, **filters):
    """Return the journal's results that match the `filters` of `Journal.iter_entries`."""
    with Journal(cell.state) as journal:
        return [AnyResult.from_payload(entry.body) for entry in journal.iter_entries(**filters)]


def count_unforwarded(cell):
    """Return the number of results not yet sent to InfluxDB, and the number that it rejected."""
    with Journal(cell.state) as journal:
        return journal.forwarding.count_unforwarded()


def query_forwarded_readings(cell, rejected_count=0):
    """Return InfluxDB's readings after forwarding ends; a query during a write is incomplete."""
    wait_until(lambda: count_unforwarded(cell) == (0, rejected_count))
    return InfluxClient(cell).run_query("SELECT * FROM reading")


class CellProcesses:
    """Starts the cell's services, except `excluded_services`, and waits until they are online."""

    def __init__(self, path, excluded_services=()):
        self.path = path
        self.cell = read_cell(path)
        self.excluded_services = excluded_services
        self.running = {}

    def __enter__(self):
        with ExitStack() as stack:
            self.client = stack.enter_context(connected(self.cell))
            stack.callback(self._kill_all)
            for name in list_replicas(self.cell):
                if name not in self.excluded_services:
                    self.start(name)
            self.wait_online()
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._exit_stack.close()

    def build_command(self, name):
        return [*BURNISH, "run", name, self.path]

    def build_environment(self, name):
        return os.environ

    def start(self, name):
        with (self.path.parent / f"{name}.log").open("a") as log:
            process = psutil.Popen(
                [*self.build_command(name), "--supervised"],
                env=self.build_environment(name),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )
        self.running.setdefault(name, []).append(process)

    def get_process(self, name):
        return self.running[name][0]

    def get_cpu_time_s(self, name):
        """Return the total CPU time of the service's replicas."""
        return sum(sum(process.cpu_times()[:2]) for process in self.running[name])

    def measure_cpu_load(self, duration_s):
        """Return each service's CPU load over the next `duration_s`, as a fraction of one core."""
        before = {name: self.get_cpu_time_s(name) for name in self.running}
        time.sleep(duration_s)
        return {
            name: (self.get_cpu_time_s(name) - cpu_time_s) / duration_s
            for name, cpu_time_s in before.items()
        }

    def get_peak_memory_mb(self, name):
        """Return the peak resident memory of the service's first replica."""
        status = Path(f"/proc/{self.get_process(name).pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6

    def send_signal(self, name, signal_number):
        self.get_process(name).send_signal(signal_number)

    def kill(self, name):
        process = self.running[name].pop(0)
        if process.poll() is None:
            process.kill()
        process.communicate()

    def stop(self, name):
        """Send SIGTERM to the service's first replica, and return its exit code."""
        process = self.running[name].pop(0)
        process.terminate()
        process.communicate(timeout=30)
        return process.returncode

    def read_log(self, name):
        return (self.path.parent / f"{name}.log").read_text()

    def wait_for_status(self, name, predicate=bool, timeout_s=60):
        with self.client.subscribe_to(Status) as statuses:
            return statuses.get(
                timeout_s, lambda status: status.service == name and predicate(status)
            )

    def wait_online(self, timeout_s=180):
        online = {name: set() for name in self.running}
        with self.client.subscribe_to(Status) as statuses:
            while statuses.poll_message(0):  # These may be from processes that have since died.
                pass

            def is_every_replica_online():
                while status := statuses.poll_message(0):
                    if status.state == "online":
                        online.get(status.service, set()).add(status.instance)
                for name, processes in self.running.items():
                    assert all(process.poll() is None for process in processes), self.read_log(name)
                return all(len(online[name]) >= len(self.running[name]) for name in online)

            wait_until(is_every_replica_online, timeout_s)

    def _kill_all(self):
        for name, processes in self.running.items():
            while processes:
                self.kill(name)
