"""Forwards the journal to InfluxDB at least once, so that an outage only delays results."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count

from burnish.errors import BurnishError, format_error
from burnish.messages.status import Status
from burnish.runtime.client import Client
from burnish.runtime.health import HealthMonitor
from burnish.storage.entry import Entry
from burnish.storage.influx_copy import BATCH_SIZE, copy_rows, write_entries, write_statuses
from burnish.storage.journal import Journal

BATCH_DELAY_S = 0.5  # A request's overhead equals the cost of fifty results.
RETRY_DELAY_S = 0.5
HEALTH_INTERVAL_S = 5
_MACHINE_SERVICES = ("gantry-motion", "laser-control")


class Forwarder:
    """Also writes heartbeats and cell health, which are not journalled as they soon expire."""

    def __init__(self, client: Client, log: logging.Logger) -> None:
        from burnish.storage.influx import (
            InfluxClient,  # Saves memory in a cell without InfluxDB.
        )

        self.fault: str | None = None
        self.gauges: dict[str, float] = {}
        self.storage_gauges: dict[str, float] = {}
        self._influx = InfluxClient(client.cell)
        self._journal = Journal(client.cell.state, writable=True)
        self._journal.forwarding.disable_sync()
        self._log = log
        self._health = HealthMonitor(client)
        self._replica_numbers = ReplicaNumbers()
        self._reported_at = 0.0
        self._health_due_at = time.monotonic() + 2  # Allow for every service's heartbeat.
        self._has_work, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name="forwarder", daemon=True)
        self._thread.start()

    def notify_commit(self) -> None:
        self._has_work.set()

    def close(self) -> None:
        self._closing.set()
        self._has_work.set()
        self._thread.join(5)

    def _run_loop(self) -> None:
        with suppress(BurnishError):
            self._journal.forwarding.retry_rejected()  # The cause may have been fixed since.
        while True:
            is_last_iteration = self._closing.is_set()
            self._has_work.clear()
            try:
                self._report_health()
                is_behind = (
                    self._forward_entries(self._journal.forwarding.list_unsent(BATCH_SIZE))
                    == BATCH_SIZE
                )
                is_behind |= self._forward_statuses() == BATCH_SIZE
                is_behind |= self._forward_archives()
                self.fault = None
            except Exception as error:
                self.fault, is_behind = (
                    f"results are queued in the journal: {format_error(error)}",
                    False,
                )
                self._closing.wait(RETRY_DELAY_S)
                self._has_work.set()
            if is_last_iteration:
                break
            if not is_behind:
                self._has_work.wait(self._health_due_at - time.monotonic())
                self._closing.wait(BATCH_DELAY_S)
        self._journal.close()
        self._influx.close()

    def _forward_entries(self, entries: list[Entry]) -> int:
        if entries:
            rejected = write_entries(self._influx, entries)
            for row, reason in rejected.items():
                self._log.warning("InfluxDB rejected journal row %d: %s", row, reason)
            self._journal.forwarding.mark_sent(entries, rejected)
        return len(entries)

    def _forward_statuses(self) -> int:
        parts = self._journal.parts
        if changes := parts.list_changes(parts.get_cursor("influxdb"), BATCH_SIZE):
            for reason in set(write_statuses(self._influx, changes)):
                self._log.warning("InfluxDB rejected a part's status: %s", reason)
            parts.set_cursor("influxdb", changes[-1].sequence)
        return len(changes)

    def _forward_archives(self) -> bool:
        """Forward one batch of what was archived before the cell had InfluxDB, if any remains."""
        rows = self._journal.forwarding.get_backfill_rows()
        if batch := next(copy_rows(self._journal, self._influx, rows), None):
            for reason in set(batch.rejections):
                self._log.warning("InfluxDB rejected an archived result: %s", reason)
            self._journal.forwarding.mark_backfilled(batch.last_row)
        return batch is not None

    def _report_health(self) -> None:
        if time.monotonic() < self._health_due_at:
            return
        self._health_due_at = time.monotonic() + HEALTH_INTERVAL_S
        backlog, rejected = self._journal.forwarding.count_unforwarded()
        self.gauges = {"backlog": backlog, "rejected": rejected}
        since, self._reported_at = self._reported_at, time.monotonic()
        statuses = self._health.list_statuses(since)
        lines = [
            self._format_service_status(status, instance)
            for status, instance in self._replica_numbers.assign_tags(statuses)
        ]
        self._influx.write_points([*lines, self._format_cell_health()])

    def _format_service_status(self, status: Status, instance: str) -> str:
        fields = status.model_dump(exclude={"id", "gauges"}) | status.gauges
        fields |= {"instance": instance, "replica_id": status.instance}
        # An MQTT will carries its service's start time, so use the current time instead.
        seconds = time.time() if status.state == "offline" else status.time.timestamp()
        return self._influx.format_point("status", fields, round(seconds * 1e9))

    def _format_cell_health(self) -> str:
        services = {health.service: health for health in self._health.assess_services()}
        problems = [
            f"{name}: {service_health.problem}"
            for name, service_health in services.items()
            if service_health.problem
        ]
        machine = [services[name] for name in _MACHINE_SERVICES if name in services]
        drift = services["recorder"].activity
        job = services["job-runner"].activity if "job-runner" in services else None
        fields = {
            "level": 2 if problems else 1 if drift else 0,
            "why": "; ".join(problems) or drift or job or "running",
            "machine_faults": sum(bool(service_health.problem) for service_health in machine),
            "drifting": int(bool(drift)),
            "beat_ms": time.time() * 1000,
            **self.gauges,
            **self.storage_gauges,
        }
        return self._influx.format_point("health", fields, time.time_ns())


class ReplicaNumbers:
    """Numbers each service's replicas from 1, and reuses the number of one that has exited.

    A replica without a persistent disk has a new id at each start, which would be a new series.
    """

    def __init__(self) -> None:
        self._numbers: dict[tuple[str, str], int] = {}

    def assign_tags(self, statuses: Sequence[Status]) -> Iterator[tuple[Status, str]]:
        """Yield each status with its `instance` tag. An unknown replica's exit is left out."""
        running = {(s.service, s.instance) for s in statuses if s.state in ("starting", "online")}
        previous = self._numbers
        self._numbers = {key: number for key, number in previous.items() if key in running}
        for key in sorted(running - previous.keys()):
            used = {number for (service, _), number in self._numbers.items() if service == key[0]}
            self._numbers[key] = next(number for number in count(1) if number not in used)
        for status in statuses:
            if status.instance == "main":
                yield status, "main"
            elif tag := (previous | self._numbers).get((status.service, status.instance)):
                yield status, str(tag)
