"""Subscribes to one cell's state messages, and retains the latest of each type."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import cast

from burnish.calibration.state import CameraStation, StationStatus
from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.messages.base import Message
from burnish.messages.drift import DriftState
from burnish.messages.frames import Frame
from burnish.messages.jobs import JobState
from burnish.messages.machine import GantryState, LaserState
from burnish.messages.parts import PartStatusChanged
from burnish.messages.records import Recorded
from burnish.messages.status import Status
from burnish.runtime.bus import Packet
from burnish.runtime.client import Client, unpack_message
from burnish.runtime.health import HEARTBEAT_TIMEOUT_S, HealthMonitor
from burnish_services.console.previews import PreviewCache
from burnish_services.console.stop_sender import StopSender

_ENVELOPE_FIELDS = {"id", "time"}


class CellMonitor:
    """Tracks a cell's state. `version` is incremented at each change.

    Results are not subscribed to. They are read from the journal when a browser polls, so the
    console's load is independent of their rate.
    """

    def __init__(self, client: Client) -> None:
        self.client = client
        self.stop_sender = StopSender(client)
        self.health = HealthMonitor(client)
        self.previews = PreviewCache(client, self._notify_change)
        self.version = 0
        self.drift = DriftState()
        self.last_job: JobState | None = None  # Retained after it ends, to look up its result.
        self._stations: tuple[Cell | None, dict[str, CameraStation]] = None, {}
        self._states: dict[type[Message], tuple[Message, float]] = {}
        self._waiters: set[Callable[[], object]] = set()
        self._subscribe_to(Frame, self.previews.on_frame)
        self._subscribe_to(DriftState, self._set_drift)
        self._subscribe_to(JobState, self._set_job)
        self._subscribe_to(GantryState, self._update_state)
        self._subscribe_to(LaserState, self._update_state)
        for topic in Recorded.topic, PartStatusChanged.topic:
            client.bus.subscribe(topic, lambda _: self._notify_change())

    @property
    def cell(self) -> Cell:
        """The active configuration. An edit of the cell file replaces it."""
        return self.client.cell

    def read_stations(self) -> dict[str, StationStatus]:
        """Return the state of each camera's station check, by camera."""
        cell, (cached_cell, stations) = self.cell, self._stations
        if cell is not cached_cell:
            stations = {name: cell.open_station(name) for name in cell.cameras}
            self._stations = cell, stations
        return {name: station.get_status() for name, station in stations.items()}

    def list_configurations(self) -> list[str]:
        """Return the distinct configuration versions of the online services."""
        statuses = self._list_online_statuses()
        return sorted({status.configuration for status in statuses if status.configuration})

    def count_overdue_images(self) -> int:
        """Return the number of images that watched directories still expect from past triggers."""
        statuses = self._list_online_statuses()
        return int(sum(status.gauges.get("overdue_images", 0) for status in statuses))

    def get_state[M: Message](self, message_type: type[M]) -> M | None:
        """Return the latest state, or None if it has timed out or the broker is disconnected."""
        state, received_at = self._states.get(message_type, (None, 0))
        is_current = (
            time.monotonic() - received_at < HEARTBEAT_TIMEOUT_S
            and not self.client.bus.get_connection_error()
        )
        return cast(M, state) if state and is_current else None

    async def wait_for_change(self, version: int, timeout_s: float) -> None:
        """Return when `self.version` differs from `version`, or after `timeout_s`."""
        changed = asyncio.Event()
        wake = partial(asyncio.get_running_loop().call_soon_threadsafe, changed.set)
        self._waiters.add(wake)
        try:
            if version == self.version:
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), timeout_s)
        finally:
            self._waiters.discard(wake)

    def close(self) -> None:
        self.previews.close()

    def _list_online_statuses(self) -> list[Status]:
        statuses = self.health.list_statuses(time.monotonic() - HEARTBEAT_TIMEOUT_S)
        return [status for status in statuses if status.state == "online"]

    def _subscribe_to[M: Message](
        self, message_type: type[M], handler: Callable[[M], None]
    ) -> None:
        def on_packet(packet: Packet) -> None:
            with suppress(BurnishError):
                handler(unpack_message(packet, message_type))

        self.client.bus.subscribe(message_type.topic, on_packet, replay=message_type.retained)

    def _set_drift(self, drift: DriftState) -> None:
        self.drift = drift

    def _set_job(self, job: JobState) -> None:
        if job.job:
            self.last_job = job
        self._update_state(job)

    def _update_state(self, state: Message) -> None:
        previous, _ = self._states.get(type(state), (None, 0))
        self._states[type(state)] = state, time.monotonic()
        if not previous or previous.model_dump(exclude=_ENVELOPE_FIELDS) != state.model_dump(
            exclude=_ENVELOPE_FIELDS
        ):
            self._notify_change()

    def _notify_change(self) -> None:
        self.version += 1
        for wake in list(self._waiters):
            self._waiters.discard(wake)
            with suppress(RuntimeError):  # The server has just closed.
                wake()
