"""A snapshot of a cell's state, with its problems and the controls that apply."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from burnish.calibration.state import StationStatus
from burnish.config.cell import Cell
from burnish.messages.drift import DriftWarning
from burnish.messages.jobs import JobState
from burnish.messages.machine import GantryState, LaserState
from burnish.runtime.health import ServiceHealth
from burnish_services.console.advice import name_station_recipes
from burnish_services.console.cell_monitor import CellMonitor

LOW_DISK_DAYS = 30


@dataclass(frozen=True)
class CellState:
    """`job`, `gantry` and `laser` are None if the cell has none, or if their state timed out.

    `stations` is keyed by camera. `configurations` holds the versions that the services run.
    """

    job: JobState | None
    gantry: GantryState | None
    laser: LaserState | None
    services: list[ServiceHealth]
    connection_error: str | None
    stations: Mapping[str, StationStatus] = field(default_factory=dict)
    drift: Sequence[DriftWarning] = ()
    configurations: Sequence[str] = ()
    overdue_image_count: int = 0

    @classmethod
    def from_monitor(cls, monitor: CellMonitor) -> Self:
        services = monitor.health.assess_services()
        # The broker retains the last state of a job-runner that has exited.
        is_job_runner_online = any(
            health.service == "job-runner" and health.online for health in services
        )
        return cls(
            job=monitor.get_state(JobState) if is_job_runner_online else None,
            gantry=monitor.get_state(GantryState),
            laser=monitor.get_state(LaserState),
            services=services,
            connection_error=monitor.client.bus.get_connection_error(),
            stations={
                camera: _adapt_advice(status, monitor.cell, camera)
                for camera, status in monitor.read_stations().items()
            },
            drift=monitor.drift.warnings,
            configurations=monitor.list_configurations(),
            overdue_image_count=monitor.count_overdue_images(),
        )

    @property
    def is_recorder_down(self) -> bool:
        """Whether the recorder is offline, or unreachable because the broker is."""
        return any(
            health.service == "recorder" and (self.connection_error or not health.online)
            for health in self.services
        )

    @property
    def disk_days_left(self) -> float | None:
        """The recorder's estimate, if it is online."""
        return next((h.disk_days_left for h in self.services if h.service == "recorder"), None)

    @property
    def is_disk_low(self) -> bool:
        return self.disk_days_left is not None and self.disk_days_left < LOW_DISK_DAYS

    def format_disk_days(self) -> str:
        days = int(self.disk_days_left or 0)
        return "over a year left" if days > 365 else f"{days} day{'s' * (days != 1)} left"

    @property
    def common_configuration(self) -> str | None:
        """The configuration version, if every service is online with the same one."""
        is_consistent = len(self.configurations) == 1 and all(
            health.online for health in self.services
        )
        return self.configurations[0] if is_consistent else None

    @property
    def problems(self) -> list[str]:
        """The messages that are shown at the top of every page."""
        if self.connection_error:
            return [f"No control can be sent, including Stop: {self.connection_error}"]
        lines = (
            ["Results are not being recorded. Start the recorder."] if self.is_recorder_down else []
        )
        # Every service reports an invalid cell file, which is listed once.
        reporters: dict[str, list[str]] = {}
        for health in self.services:
            if health.problem:
                reporters.setdefault(health.problem, []).append(health.service)
        for problem, names in reporters.items():
            is_cell_wide = len(names) == len(self.services) > 1
            lines.append(f"{'Every service' if is_cell_wide else ', '.join(names)}: {problem}")
        if self.is_disk_low:
            lines.append(
                f"The disk is filling: {self.format_disk_days()}. "
                "Free some space, or set recorder.retention_days."
            )
        for camera, station in self.stations.items():
            if station.check == "failed" and station.reason:
                lines.append(f"No part can pass on camera {camera}. {station.reason.message}")
        if self.overdue_image_count and not (self.job and self.job.stage == "running"):
            lines.append(
                "A trigger's image is overdue, and could be mistaken for another part's. "
                "If the camera has no image left to save, press Resynchronize."
            )
        for warning in self.drift:
            lines.append(f"Drift blocks a pass: {warning.summary}")
        return lines

    @property
    def badge(self) -> tuple[str, str]:
        """The label and the CSS class of the cell's indicator in the header."""
        stage = self.job.stage if self.job else "idle"
        if self.connection_error:
            return "offline", "alarm"
        if self.laser and self.laser.state in ("armed", "emitting"):
            return self.laser.state + ", needs attention" * bool(self.problems), "hazard"
        if self.problems and stage != "interrupted":
            return "needs attention", "alarm"
        if stage == "idle":
            return "ready", "ok"
        if self.job and self.job.dry_run:
            return f"dry run, {stage}", "idle" if stage == "running" else "waiting"
        return stage, "busy" if stage == "running" else "waiting"

    @property
    def allowed_actions(self) -> list[str]:
        """The controls to enable. The services still validate each command."""
        stage = self.job.stage if self.job else None
        awaits = self.job.awaits if self.job else None
        laser = self.laser.state if self.laser else None
        is_job_running = stage in ("running", "paused", "waiting")
        can_start = stage == "idle" and not self.is_recorder_down
        availability = {
            "start": can_start,
            "dry-run": can_start,
            "pause": stage == "running",
            "resume": stage == "paused",
            "abort": stage != "idle",
            "confirm": awaits == "confirmation",
            "arm": laser == "disarmed" and (awaits == "arming" or not is_job_running),
            "disarm": True,
            "resynchronize": bool(self.overdue_image_count) and not is_job_running,
            "reset-laser": laser == "fault",
            "reset-gantry": bool(self.gantry and self.gantry.state == "fault"),
        }
        return [action for action, is_allowed in availability.items() if is_allowed]


def _adapt_advice(status: StationStatus, cell: Cell, camera: str) -> StationStatus:
    if not status.reason or "job-runner" not in cell.services:
        return status
    message = name_station_recipes(status.reason.message, cell, camera)
    return replace(status, reason=replace(status.reason, message=message))
