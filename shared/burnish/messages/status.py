"""Service heartbeats."""

from typing import Literal

from pydantic import Field

from burnish import __version__
from burnish.messages.base import Message

HEARTBEAT_S = 1.0


class Status(Message):
    """A service's heartbeat, once a second. The last will reports `offline` after a crash.

    `handled` counts completed messages. `busy_s` is the time spent on the current one, which
    reveals a hung handler. `configuration` is the active configuration version.
    """

    topic = "status"
    retained = True

    service: str = Field(pattern="^[a-z-]+$")
    instance: str = Field(pattern="^[a-z0-9]+$")
    state: Literal["starting", "online", "stopped", "offline"]
    version: str = __version__
    configuration: str | None = None
    problem: str | None = None
    activity: str | None = None
    handled: int = 0
    errors: int = 0
    dropped: int = 0
    waiting: int = 0
    unconfirmed: int = 0
    busy_s: float = 0
    gauges: dict[str, float] = Field(default_factory=dict)

    def get_topic(self) -> str:
        return f"{self.topic}/{self.service}/{self.instance}"
