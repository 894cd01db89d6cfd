"""Service health, derived from heartbeats. A service with no recent heartbeat is unhealthy."""

import time
from contextlib import suppress
from dataclasses import dataclass

from burnish.errors import BurnishError
from burnish.messages.base import get_utc_now
from burnish.messages.status import Status
from burnish.runtime.bus import Packet
from burnish.runtime.client import Client, unpack_message

HEARTBEAT_TIMEOUT_S = 5
HANDLER_TIMEOUT_S = 60
MAX_STATUS_AGE_S = 60  # A retained heartbeat can be arbitrarily old.


@dataclass(frozen=True)
class ServiceHealth:
    """`online` and `expected` count replicas. `problem` is None if all are online and healthy."""

    service: str
    online: int
    expected: int
    problem: str | None
    activity: str | None
    disk_days_left: float | None = None


class HealthMonitor:
    """Stores each replica's latest heartbeat, and parses it only on demand."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._received: dict[str, tuple[Packet, float]] = {}
        client.bus.subscribe(Status.topic, self._record_heartbeat, replay=True)

    def list_statuses(self, since: float) -> list[Status]:
        """Return each replica's latest status, if received after the monotonic time `since`."""
        statuses = []
        for packet, received_at in self._received.values():
            with suppress(BurnishError):
                statuses += [unpack_message(packet, Status)] if received_at > since else []
        return [
            status
            for status in statuses
            if status.state != "online"
            or (get_utc_now() - status.time).total_seconds() < MAX_STATUS_AGE_S
        ]

    def assess_services(self) -> list[ServiceHealth]:
        """Return the health of every service in the cell file."""
        recent_statuses = self.list_statuses(time.monotonic() - HEARTBEAT_TIMEOUT_S)
        return [
            _assess_service(
                name, expected, [status for status in recent_statuses if status.service == name]
            )
            for name, expected in self._client.cell.services.items()
        ]

    def _record_heartbeat(self, packet: Packet) -> None:
        received_at = time.monotonic()
        retained = {
            topic: entry
            for topic, entry in self._received.items()
            if received_at - entry[1] < MAX_STATUS_AGE_S
        }
        self._received = retained | {packet.topic: (packet, received_at)}


def _assess_service(name: str, expected: int, statuses: list[Status]) -> ServiceHealth:
    online = [status for status in statuses if status.state == "online"]
    problems = [status.problem for status in online if status.problem]
    problems += [s.problem for s in statuses if s.problem and s.state == "starting"]
    problems += [
        f"stuck for {status.busy_s:.0f} s" for status in online if status.busy_s > HANDLER_TIMEOUT_S
    ]
    if not online:
        problems.append(statuses[-1].state if statuses else "silent")
    elif len(online) < expected:
        problems.append(f"{len(online)} of {expected} replicas are online")
    activity = next((status.activity for status in online if status.activity), None)
    days_left = online[0].gauges.get("disk_days_left") if online else None
    problem = next(iter(problems), None)
    return ServiceHealth(name, len(online), expected, problem, activity, days_left)
