"""Runs each of a cell's services as a child process, and restarts it on failure."""

import logging
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from burnish.errors import BurnishError
from burnish.files.signature import read_signature
from burnish_services.catalog import list_replicas, read_runnable_cell

STOP_TIMEOUT_S = 10
STABLE_UPTIME_S = 10
HEARTBEAT_TIMEOUT_S = 30
POLL_INTERVAL_S = 0.25
log = logging.getLogger("up")


@dataclass
class _Child:
    name: str
    health_file: Path
    process: subprocess.Popen[bytes] | None = None
    start_at: float = 0
    backoff_s: float = 0
    last_heartbeat_ns: int | None = None
    missed_poll_count: int = 0


def supervise_services(path: str, names: list[str], stop_event: threading.Event) -> None:
    """Run the services in `names` for the cell file at `path`, until `stop_event` is set.

    A service that exits or stops sending heartbeats is restarted, with exponential backoff.
    """
    health_directory = tempfile.TemporaryDirectory(prefix="burnish-up-")
    health_files = (Path(health_directory.name, str(index)) for index in count())
    children = [_Child(name, next(health_files)) for name in names]
    signature = read_signature(Path(path))
    try:
        while not stop_event.is_set():
            if (current_signature := read_signature(Path(path))) != signature:
                signature = current_signature
                children = _reconcile_children(children, path, health_files)
            for child in children:
                _poll_child(child, path)
            stop_event.wait(POLL_INTERVAL_S)
    finally:
        for child in reversed(children):
            if child.process:
                _stop_process(child.process)
        health_directory.cleanup()


def _reconcile_children(
    children: list[_Child], path: str, health_files: Iterator[Path]
) -> list[_Child]:
    """Return a child for each replica in the edited cell file, and stop the others."""
    try:
        names = list_replicas(read_runnable_cell(path))
    except BurnishError as error:
        log.warning("%s", error)
        return children
    surplus, retained = list(children), []
    for name in names:
        if child := next((child for child in surplus if child.name == name), None):
            surplus.remove(child)
        retained.append(child or _Child(name, next(health_files)))
    for child in reversed(surplus):
        if child.process:
            _stop_process(child.process)
    return retained


def _poll_child(child: _Child, path: str) -> None:
    now = time.monotonic()
    if child.process and _is_unresponsive(child):
        log.warning("%s sent no heartbeat for %g s; killing it", child.name, HEARTBEAT_TIMEOUT_S)
        child.process.kill()
    if child.process and (exit_status := child.process.poll()) is not None:
        was_stable = now - child.start_at > STABLE_UPTIME_S
        child.backoff_s = 0 if was_stable else min(2 * child.backoff_s + 0.25, 3)
        child.process, child.start_at = None, now + child.backoff_s
        log.warning("%s exited with status %d; restarting it", child.name, exit_status)
    if child.process is None and now >= child.start_at:
        try:
            _start_child(child, path)
            child.start_at = now
        except OSError as error:
            log.warning("%s cannot be started: %s", child.name, error)
            child.start_at = now + 3


def _start_child(child: _Child, path: str) -> None:
    child.health_file.unlink(missing_ok=True)
    command = [sys.executable, "-m", "burnish_services", "run", child.name, path]
    options = ["--supervised", "--health-file", str(child.health_file)]
    # A new session shields the child from Ctrl-C, so that the supervisor stops services in order.
    child.process = subprocess.Popen(
        command + options, stdin=subprocess.PIPE, start_new_session=True
    )


def _is_unresponsive(child: _Child) -> bool:
    """Count polls, not seconds, so that a clock step or a suspended host kills nothing."""
    try:
        heartbeat_ns = child.health_file.stat().st_mtime_ns
    except OSError:
        return False  # It is not online yet.
    child.missed_poll_count = (
        child.missed_poll_count + 1 if heartbeat_ns == child.last_heartbeat_ns else 0
    )
    child.last_heartbeat_ns = heartbeat_ns
    return child.missed_poll_count == round(HEARTBEAT_TIMEOUT_S / POLL_INTERVAL_S)


def _stop_process(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.communicate(timeout=STOP_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        process.kill()
        process.communicate()
